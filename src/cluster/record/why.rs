//! `kubectl unwedge why`: what ended containers, grouped by workload and cause.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::io::stdout;

use clap::{Arg, ArgAction, ArgMatches, Command};
use indexmap::IndexMap;
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, Client};
use regex::Regex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ending::{Ending, Outcome};
use super::{event, pod};
use crate::cli::Usage;
use crate::cluster::api;
use crate::report::{log, sink};
use crate::text::{self, escape};

const VERSION: u64 = 1;
const PAGE: u32 = 500;
const MAX_PODS_SHOWN: usize = 3;

pub fn command() -> Command {
    let all = Arg::new("all").short('A').long("all-namespaces").action(ArgAction::SetTrue).help("Every namespace");
    let output = Arg::new("output").short('o').long("output").value_name("FORMAT").value_parser(["text", "json"]);
    Command::new("why")
        .about("Say what ended containers, grouped by workload and cause")
        .arg(Arg::new("pod").value_name("POD").help("Only this pod, which need not exist any more"))
        .args([api::namespace_argument(), all.conflicts_with("namespace"), output.help("How to print it")])
        .args(api::arguments())
}

/// The endings of one workload's container that have the same cause.
#[derive(Serialize)]
struct Group {
    namespace: String,
    workload: String,
    container: String,
    outcome: Outcome,
    exit_code: i32,
    /// These two are of the latest ending.
    summary: Option<String>,
    cause: String,
    count: usize,
    /// The most restarts that any of the pods has had. The status of a pod keeps only its last two endings.
    restarts: u32,
    last: Option<Timestamp>,
    pods: BTreeSet<String>,
}

pub async fn run(matches: &ArgMatches) -> Result<u8, Usage> {
    let client = api::connect(matches).await?;
    let namespace = if matches.get_flag("all") { None } else { Some(api::namespace(matches, &client)?) };
    let pod = matches.get_one::<String>("pod").map(|name| api::name("pod", name.trim_start_matches("pod/")));
    let pod = pod.transpose()?;
    let groups = group(read(&client, namespace.as_deref(), pod).await?);
    if matches.get_one::<String>("output").is_some_and(|format| format == "json") {
        sink::STDOUT.push(format!("{:#}\n", serde_json::json!({ "version": VERSION, "groups": groups })).as_bytes());
    } else if groups.is_empty() {
        let of_pod = pod.map(|pod| format!(" of pod {pod}")).unwrap_or_default();
        let place = namespace.map_or("any namespace".to_owned(), |name| format!("namespace {name}"));
        sink::STDOUT.push(format!("No container{of_pod} in {place} has ended badly of late.\n").as_bytes());
    } else {
        let has_colour = log::has_colour(stdout());
        let texts = Vec::from_iter(groups.iter().map(|group| group.text(has_colour)));
        sink::STDOUT.push(texts.join("\n").as_bytes());
    }
    Ok(0)
}

/// The endings in the status of pods, and those that only an Event still tells of.
async fn read(client: &Client, namespace: Option<&str>, name: Option<&str>) -> Result<Vec<Ending>, Usage> {
    let events: Api<Event> =
        namespace.map_or_else(|| Api::all(client.clone()), |it| Api::namespaced(client.clone(), it));
    let pod_fields = name.map(|name| format!("metadata.name={name}")).unwrap_or_default();
    let event_fields = name.map(|name| format!(",involvedObject.name={name}")).unwrap_or_default();
    let (of_pods, of_events) = tokio::join!(
        list(pod::api(client, namespace), pod_fields, Ending::all_of),
        list(events, format!("{}{event_fields}", event::SELECTOR), |event| Vec::from_iter(event::read(event))),
    );
    let (pod_count, mut endings) = of_pods.map_err(api::cannot("list pods"))?;
    match of_events {
        Ok((_, recorded)) => endings.extend(recorded),
        Err(error) => log::warn(&format!("pods that are gone are left out: {}", api::reason(&error))),
    }
    endings.retain(|ending| name.is_none_or(|name| ending.pod == name));
    match name {
        Some(name) if pod_count == 0 && endings.is_empty() => {
            let place = namespace.map(|name| format!(" in namespace {name}")).unwrap_or_default();
            Err(Usage(format!("there is no pod {name}{place}, and no record of one")))
        }
        _ => Ok(endings),
    }
}

/// Reads a page at a time, and keeps only the endings. Returns how many objects there were too.
async fn list<T: Clone + DeserializeOwned + Debug>(
    objects: Api<T>,
    fields: String,
    endings_of: impl Fn(&T) -> Vec<Ending>,
) -> Result<(usize, Vec<Ending>), kube::Error> {
    let mut params = ListParams { field_selector: Some(fields).filter(|it| !it.is_empty()), ..ListParams::default() };
    let mut count = 0;
    let mut endings = Vec::new();
    loop {
        let page = objects.list(&params.clone().limit(PAGE)).await?;
        count += page.items.len();
        endings.extend(page.items.iter().flat_map(&endings_of));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok((count, endings));
        }
    }
}

/// The group whose last ending is the latest comes first.
fn group(mut endings: Vec<Ending>) -> Vec<Group> {
    endings.sort_by(|one, other| {
        (Reverse(one.finished_at), one.identity()).cmp(&(Reverse(other.finished_at), other.identity()))
    });
    endings.dedup_by(|one, other| one.identity() == other.identity());
    // Two runs of one fault differ in their pids, ports, addresses and times.
    let numbers = Regex::new("0x[0-9a-f]+|[0-9]+").ok();
    let mut groups = IndexMap::new();
    for ending in endings {
        let Ending { namespace, workload, container, outcome, exit_code, summary, cause, .. } = ending;
        let gist = numbers.as_ref().map_or(cause.clone(), |numbers| numbers.replace_all(&cause, "0").into_owned());
        let key = (namespace.clone(), workload.clone(), container.clone(), outcome, exit_code, gist);
        let group = groups.entry(key).or_insert(Group {
            namespace,
            workload,
            container,
            outcome,
            exit_code,
            summary,
            cause,
            count: 0,
            restarts: 0,
            last: ending.finished_at,
            pods: BTreeSet::new(),
        });
        group.count += 1;
        group.restarts = group.restarts.max(ending.restarts);
        group.pods.insert(ending.pod);
    }
    groups.into_values().collect()
}

impl Group {
    fn text(&self, has_colour: bool) -> String {
        let Self { namespace, workload, container, exit_code, .. } = self;
        let title = escape(&format!("{namespace}: {workload}, container {container}"));
        let title = if has_colour { format!("\x1b[1m{title}\x1b[0m") } else { title };
        let mut facts =
            vec![format!("{} (exit code {exit_code})", self.outcome.name()), text::count(self.count, "time")];
        facts.extend((self.restarts > 0).then(|| text::count(self.restarts as usize, "restart")));
        facts.extend(self.last.map(|last| format!("last {} ago", age(last))));
        let pods = text::some_of(&Vec::from_iter(&self.pods), MAX_PODS_SHOWN);
        let mut lines = vec![facts.join(", "), format!("cause: {}", self.cause)];
        lines.extend(self.summary.iter().filter(|&summary| *summary != self.cause).map(|it| format!("unwedge: {it}")));
        lines.push(format!("{}: {pods}", if self.pods.len() == 1 { "pod" } else { "pods" }));
        lines.iter().fold(title + "\n", |text, line| format!("{text}  {}\n", escape(line)))
    }
}

/// In its largest unit, as kubectl gives an age.
fn age(since: Timestamp) -> String {
    match Timestamp::now().duration_since(since).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
