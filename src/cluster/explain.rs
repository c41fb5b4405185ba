//! `kubectl unwedge explain`: a live diagnosis of a container, by the injected unwedge or by an ephemeral container.

use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Command};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, ListParams, LogParams, Patch, PatchParams};
use kube::runtime::wait::await_condition;
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use super::api;
use crate::cli::Usage;
use crate::commands::DEFAULT_IMAGE;
use crate::report::{log, sink};
use crate::text;

/// It includes the time to pull the image.
const PATIENCE: Duration = Duration::from_secs(120);
const MAX_OUTPUT_BYTES: u64 = 16 << 20;
/// Our image runs as this user.
const OWN_USER: u64 = 65532;
/// A container that waits for one of these reasons will not start soon.
const FAILURES: [&str; 6] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];

pub fn command() -> Command {
    let option = |name, short, value| Arg::new(name).long(name).short(short).value_name(value);
    let ptrace = "Look as root with SYS_PTRACE, for a node or a program that lets nobody else read its memory";
    Command::new("explain")
        .about("Say why a pod's program is stuck, and leave it running")
        .arg(Arg::new("pod").value_name("POD").required(true))
        .arg(option("container", Some('c'), "NAME").help("The container [default: as kubectl]"))
        .arg(api::namespace_argument())
        .arg(option("output", Some('o'), "FORMAT").value_parser(["text", "json"]).help("How to print it"))
        .arg(
            option("image", None, "IMAGE")
                .help("unwedge's image, for a pod that was not injected [default: the webhook's]"),
        )
        .arg(Arg::new("ptrace").long("ptrace").action(ArgAction::SetTrue).help(ptrace))
        .args(api::arguments())
}

/// A running container.
struct Target {
    pods: Api<Pod>,
    name: String,
    pod: Value,
    container: Value,
    status: Value,
}

pub async fn run(matches: &ArgMatches) -> Result<u8, Usage> {
    let client = api::connect(matches).await?;
    let target = Target::find(matches, &client).await?;
    let format = matches.get_one::<String>("output").map_or("text", String::as_str);
    let wants_ptrace = matches.get_flag("ptrace");
    let look = async {
        if let Some(program) = target.injected_program().filter(|_| !wants_ptrace) {
            return target.execute(target.command_line(program, format)).await;
        }
        let image = match matches.get_one::<String>("image") {
            Some(image) => image.clone(),
            None => installed_image(&client).await.unwrap_or(DEFAULT_IMAGE.to_owned()),
        };
        let context = if wants_ptrace { tracing_context() } else { target.context_of_its_user(&image).await? };
        target.run_ephemeral(&image, format, context).await
    };
    let late = |_| Usage(format!("there was no answer from pod {} in {}", target.name, text::duration(PATIENCE)));
    let output = tokio::time::timeout(PATIENCE, look).await.map_err(late)??;
    // It comes from the pod, which may have put another program in unwedge's place.
    for line in output.lines() {
        sink::STDOUT.push((text::escape(line) + "\n").as_bytes());
    }
    if output.contains("we may not trace it") && !wants_ptrace {
        log::warn("the node lets nobody but root read the program's memory; --ptrace would see more");
    }
    Ok(0)
}

/// The chart notes the init's image on its webhook configuration.
async fn installed_image(client: &Client) -> Option<String> {
    let ours = ListParams::default().labels("app.kubernetes.io/name=unwedge");
    let found = Api::<MutatingWebhookConfiguration>::all(client.clone()).list_metadata(&ours).await.ok()?;
    found.items.into_iter().find_map(|configuration| configuration.metadata.annotations?.remove("unwedge/image"))
}

fn tracing_context() -> Value {
    json!({ "runAsUser": 0, "runAsNonRoot": false, "capabilities": { "add": ["SYS_PTRACE"] } })
}

/// The least that a container of this user can have. It meets the restricted Pod Security level, unless the user is root.
fn restricted_context(user: u64, group: u64) -> Value {
    json!({
        "runAsUser": user,
        "runAsGroup": group,
        "runAsNonRoot": user != 0,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": { "drop": ["ALL"] },
        "seccompProfile": { "type": "RuntimeDefault" },
    })
}

fn named<'a>(parent: &'a Value, lists: &[&str], name: &str) -> Option<&'a Value> {
    lists.iter().filter_map(|&list| parent[list].as_array()).flatten().find(|item| item["name"] == name)
}

impl Target {
    async fn find(matches: &ArgMatches, client: &Client) -> Result<Self, Usage> {
        let given = matches.get_one::<String>("pod").map_or("", |name| name.trim_start_matches("pod/"));
        let name = api::name("pod", given)?.to_owned();
        let pods = Api::<Pod>::namespaced(client.clone(), &api::namespace(matches, client)?);
        let pod = json!(pods.get(&name).await.map_err(api::cannot(format!("read pod {name}")))?);
        let default = pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"].as_str();
        let chosen = matches.get_one::<String>("container").map(String::as_str).or(default);
        let chosen = chosen.or(pod["spec"]["containers"][0]["name"].as_str()).unwrap_or_default();
        let Some(container) = named(&pod["spec"], &["containers", "initContainers"], chosen).cloned() else {
            return Err(Usage(format!("pod {name} has no container called {}", text::quote(chosen))));
        };
        let status = named(&pod["status"], &["containerStatuses", "initContainerStatuses"], chosen);
        let Some(status) = status.filter(|status| status["state"]["running"].is_object()).cloned() else {
            return Err(Usage(format!(
                "container {chosen} is not running; `kubectl unwedge why {name}` says what ended it"
            )));
        };
        Ok(Self { pods, name, pod, container, status })
    }

    fn injected_program(&self) -> Option<&str> {
        self.container["command"][0].as_str().filter(|program| program.ends_with("/unwedge"))
    }

    /// In a PID namespace of its own, a container's first process is number 1.
    fn command_line(&self, program: &str, format: &str) -> Vec<String> {
        let spec = &self.pod["spec"];
        let id = self.status["containerID"].as_str().and_then(|id| id.split_once("://")).map_or("", |(_, id)| id);
        let is_shared = spec["shareProcessNamespace"] == true || spec["hostPID"] == true;
        let process = if is_shared { format!("--container-id={id}") } else { "1".to_owned() };
        [program, "explain", "--format", format, &process].map(str::to_owned).into()
    }

    async fn execute(&self, command: Vec<String>) -> Result<String, Usage> {
        let container = self.container["name"].as_str().unwrap_or_default();
        let started = self.pods.exec(&self.name, command, &AttachParams::default().container(container)).await;
        let mut process = started.map_err(api::cannot(format!("run unwedge in pod {}", self.name)))?;
        let read = async |stream: Option<tokio::io::ReadHalf<_>>| {
            let mut bytes = Vec::new();
            stream?.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await.ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let (output, errors) = tokio::join!(read(process.stdout()), read(process.stderr()));
        let status = match process.take_status() {
            Some(status) => status.await.unwrap_or_default(),
            None => Default::default(),
        };
        if status.status.as_deref() == Some("Success") {
            return Ok(output.unwrap_or_default());
        }
        let why = errors.filter(|errors| !errors.is_empty()).or(status.message).unwrap_or_default();
        Err(Usage(format!("unwedge failed in pod {}: {}", self.name, text::clip(why.trim(), 1000))))
    }

    /// A process may read another's memory only as the same user and group, and with all of its capabilities.
    async fn context_of_its_user(&self, image: &str) -> Result<Value, Usage> {
        let own = &self.container["securityContext"];
        let given = |key: &str| own[key].as_u64().or(self.pod["spec"]["securityContext"][key].as_u64());
        let of_runtime = &self.status["user"]["linux"];
        let known = of_runtime["uid"].as_u64().zip(of_runtime["gid"].as_u64());
        let (user, group) = match known.or(given("runAsUser").zip(given("runAsGroup"))) {
            Some(known) => known,
            None => self.ask_for_its_user(image).await?,
        };
        let mut context = restricted_context(user, group);
        let is_root = user == 0;
        if is_root && own["privileged"] == true {
            return Ok(tracing_context());
        } else if is_root {
            context["capabilities"] = own["capabilities"].clone();
        }
        Ok(context)
    }

    /// Only the image says who it runs as. Any user may see that in /proc, though.
    async fn ask_for_its_user(&self, image: &str) -> Result<(u64, u64), Usage> {
        let report = self.run_ephemeral(image, "json", restricted_context(OWN_USER, OWN_USER)).await?;
        let report: Value = serde_json::from_str(&report).unwrap_or_default();
        let user = &report["processes"][0]["user"];
        let unknown = || Usage(format!("cannot tell which user pod {} runs as; --ptrace needs none", self.name));
        user["uid"].as_u64().zip(user["gid"].as_u64()).ok_or_else(unknown)
    }

    /// Returns the container's log.
    async fn run_ephemeral(&self, image: &str, format: &str, context: Value) -> Result<String, Usage> {
        let name = format!("unwedge-{}", String::from_iter(std::iter::repeat_with(fastrand::lowercase).take(5)));
        log::warn(&format!("adding the ephemeral container {name} to pod {}, from {image}", self.name));
        let container = json!({
            "name": name,
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "command": self.command_line("/unwedge", format),
            "targetContainerName": self.container["name"],
            "securityContext": context,
        });
        let patch = Patch::Strategic(json!({ "spec": { "ephemeralContainers": [container] } }));
        let added = self.pods.patch_ephemeral_containers(&self.name, &PatchParams::default(), &patch).await;
        added.map_err(api::cannot("add an ephemeral container"))?;

        let state = |pod: Option<&Pod>| {
            let status = json!(pod.and_then(|pod| pod.status.as_ref()));
            named(&status, &["ephemeralContainerStatuses"], &name).map(|own| own["state"].clone()).unwrap_or_default()
        };
        let has_failed = |state: &Value| FAILURES.iter().any(|&reason| state["waiting"]["reason"] == reason);
        let is_over =
            |pod: Option<&Pod>| pod.is_none() || state(pod)["terminated"].is_object() || has_failed(&state(pod));
        let pod = await_condition(self.pods.clone(), &self.name, is_over).await;
        let state = state(pod.map_err(|error| Usage(format!("cannot watch pod {}: {error}", self.name)))?.as_ref());
        if !state["terminated"].is_object() {
            let why = state["waiting"]["message"].as_str().unwrap_or("the pod is gone");
            return Err(Usage(format!("the ephemeral container did not start: {why}; --image names unwedge's image")));
        }
        let own =
            LogParams { container: Some(name), limit_bytes: Some(MAX_OUTPUT_BYTES as i64), ..LogParams::default() };
        let log = self.pods.logs(&self.name, &own).await.map_err(api::cannot("read the ephemeral container's log"))?;
        if state["terminated"]["exitCode"] != 0 {
            let why = state["terminated"]["message"].as_str().unwrap_or(&log);
            return Err(Usage(format!("unwedge failed in pod {}: {}", self.name, text::clip(why.trim(), 1000))));
        }
        Ok(log)
    }
}
