//! `kubectl-unwedge controller`: turns each verdict and diagnosed kill in a pod's status into one Event and a count.

use std::collections::HashSet;
use std::time::Duration;

use clap::{Arg, ArgMatches, Command};
use futures_util::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use moka::future::Cache;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::ending::Ending;
use super::{event, pod};
use crate::cli::Usage;
use crate::cluster::api;
use crate::cluster::status::{self, Status};
use crate::report::log;

/// The API server keeps an Event for an hour by default. An older ending may have had its Event already.
const NEWS: Duration = Duration::from_secs(55 * 60);
const MAX_REMEMBERED: u64 = 100_000;
/// Past this many series, further workloads are counted under one name.
const MAX_SERIES: usize = 10_000;
const RETRY_PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(4), Duration::from_secs(15)];
/// A page of pods is held in memory whole.
const PAGE: u32 = 200;

type Labels = [(&'static str, String); 4];

pub fn command() -> Command {
    let listen = Arg::new("listen").long("listen").value_name("ADDR").help("Serve /livez, /readyz and /metrics");
    let namespace = api::namespace_argument().help("Watch only this namespace [default: all]");
    Command::new("controller")
        .about("Turn each verdict in a pod's status into an Event and a metric")
        .args([listen, namespace])
        .args(api::arguments())
}

pub async fn run(matches: &ArgMatches) -> Result<u8, Usage> {
    let stop = status::stop_request()?;
    let client = api::connect(matches).await?;
    let namespace = matches.get_one::<String>("namespace").map(|name| api::name("namespace", name)).transpose()?;
    let mut metrics = Registry::with_prefix("unwedge");
    let mut recorder = Recorder::new(client.clone(), &mut metrics);
    let status = Status::new(metrics);
    if let Some(address) = matches.get_one::<String>("listen") {
        status.serve("--listen", address)?;
    }
    let changes = watcher(pod::api(&client, namespace), watcher::Config::default().page_size(PAGE)).default_backoff();
    let follow = async {
        let mut changes = std::pin::pin!(changes);
        while let Some(change) = changes.next().await {
            match change {
                Ok(watcher::Event::InitApply(pod) | watcher::Event::Apply(pod) | watcher::Event::Delete(pod)) => {
                    for ending in Ending::all_of(&pod) {
                        recorder.record(&ending).await;
                    }
                }
                Ok(watcher::Event::Init) => {}
                Ok(watcher::Event::InitDone) => status.set_ready(true),
                Err(error) => log::warn(&format!("cannot watch pods, and will try again: {error}")),
            }
        }
    };
    tokio::select! {
        () = follow => Err(Usage("the watch on pods has ended".to_owned())),
        () = stop => Ok(0),
    }
}

struct Recorder {
    client: Client,
    /// The names of the Events that have been dealt with. A pod's status tells of an ending at each change.
    recorded: Cache<String, ()>,
    endings: Family<Labels, Counter>,
    series: HashSet<Labels>,
    failures: Counter,
}

impl Recorder {
    fn new(client: Client, metrics: &mut Registry) -> Self {
        let endings = Family::default();
        let failures = Counter::default();
        metrics.register("endings", "Containers that ended with a verdict or a diagnosed kill", endings.clone());
        metrics.register("event_failures", "Endings for which no Event could be made", failures.clone());
        let recorded = Cache::builder().max_capacity(MAX_REMEMBERED).time_to_idle(2 * NEWS).build();
        Self { client, recorded, endings, series: HashSet::new(), failures }
    }

    async fn record(&mut self, ending: &Ending) {
        let is_old = ending.finished_at.is_some_and(|at| Timestamp::now().duration_since(at).unsigned_abs() > NEWS);
        if !ending.outcome.is_diagnosed()
            || is_old
            || !self.recorded.entry(event::name(ending)).or_default().await.is_fresh()
        {
            return;
        }
        match self.create_event(ending).await {
            // An earlier run of the controller has recorded it, and counted it.
            Err(error) if api::has_status(&error, 409) => return,
            Err(error) => {
                self.failures.inc();
                let Ending { namespace, pod, .. } = ending;
                log::warn(&format!("cannot make an Event for {namespace}/{pod}: {}", api::reason(&error)));
            }
            Ok(()) => {}
        }
        self.count(ending);
    }

    async fn create_event(&self, ending: &Ending) -> Result<(), kube::Error> {
        let events = Api::namespaced(self.client.clone(), &ending.namespace);
        let event = event::of(ending);
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let Err(error) = events.create(&PostParams::default(), &event).await else { return Ok(()) };
            let is_refusal = matches!(&error, kube::Error::Api(status) if status.code < 500 && status.code != 429);
            match pauses.next().filter(|_| !is_refusal) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return Err(error),
            }
        }
    }

    fn count(&mut self, ending: &Ending) {
        let labels = |workload: &str, container: &str| {
            let names = [ending.namespace.clone(), workload.to_owned(), container.to_owned(), ending.outcome.name()];
            let [namespace, workload, container, outcome] = names;
            // Prometheus gives each series the labels `namespace` and `container` of the pod that it scraped.
            [("pod_namespace", namespace), ("workload", workload), ("pod_container", container), ("outcome", outcome)]
        };
        let mut own = labels(&ending.workload, &ending.container);
        if self.series.len() >= MAX_SERIES && !self.series.contains(&own) {
            own = labels("other", "other");
        }
        self.endings.get_or_create(&own).inc();
        self.series.insert(own);
    }
}
