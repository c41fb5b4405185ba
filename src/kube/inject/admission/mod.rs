//! Injects a Pod as an admission webhook does: with no I/O, as a JSON Patch, and never as an error.

#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use super::plan::{Annotate, Config, Mode, Plan};
use super::pod::{Pod, top_directories};
use super::record::{Home, Record, VARIABLE};
use super::select::Selected;
use super::{Error, Problem, Resources, Summary, Workload, hazard, items, name_of, words};
use crate::document::edit::lists::{Change, ListPath, Operation, Origin};
use crate::kube::lock::Lock;
use crate::text;

/// Some of the work for each container is linear in the size of the pod, and the API server limits only that.
const MAX_CONTAINERS: usize = 128;
const MIRROR: &str = "kubernetes.io/config.mirror";
/// The cluster autoscaler never removes the node of a pod with an emptyDir, unless this lists the volume.
const EVICTABLE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

/// The cluster-wide settings. They are parsed once, and shared by all requests.
pub struct Injector {
    plan: Plan,
    workload: Workload,
}

/// An image that is worth looking up.
#[derive(Debug, PartialEq)]
pub struct Needed {
    pub image: String,
    /// A container cannot be wrapped without it. Otherwise it only gives the stop signal, and is not worth a wait.
    pub is_essential: bool,
}

#[derive(Debug, Default)]
pub struct Mutation {
    /// The operations of an RFC 6902 JSON Patch.
    pub patch: Vec<Value>,
    /// Each is one line. None has the value of a variable or an annotation.
    pub warnings: Vec<String>,
    /// How many containers the patch wraps.
    pub wrapped: usize,
    pub skipped: usize,
    /// The pod had an injection already, so an earlier call may have counted the skipped containers.
    pub was_injected: bool,
}

impl Injector {
    /// With no `resources`, the installer has the figures of the first wrapped container. Those are known to pass
    /// the namespace's LimitRange, which the webhook cannot see.
    pub fn new(
        image: String,
        resources: Option<Resources>,
        uses_image_volume: bool,
        config: Config,
        annotate: Annotate,
    ) -> Result<Self, String> {
        if let Some(path) = config.layers.files().next() {
            return Err(format!("the policy needs {path}, which a setting for the whole cluster cannot refer to"));
        }
        let resources = resources.unwrap_or_else(Resources::unlowered);
        let plan = Plan { resources, uses_image_volume, mode: Mode::Admission, ..Plan::new(image, config, annotate)? };
        let workload =
            Workload { title: "unwedge".into(), is_built_in: true, pointer: "/spec".into(), ..Workload::default() };
        Ok(Self { plan, workload })
    }

    /// Returns each image once, as the pod names it.
    pub fn needed_images(&self, object: &Value) -> Vec<Needed> {
        let pod = Pod::new(&self.workload, object, &self.plan, None);
        let (selected, _) = unwrapped(&pod, &mut Summary::default());
        let mut needed = indexmap::IndexMap::<&str, bool>::new();
        for Selected { container, wishes, is_forced, .. } in selected {
            let command = words(container, "command");
            let is_essential = command.is_empty() && wishes.entrypoint.is_none();
            let is_left_alone = hazard::runs_unwedge(&command)
                || !is_forced && hazard::lost_capabilities(pod.spec, container).is_some();
            let is_useful = is_essential || container["lifecycle"]["stopSignal"].is_null();
            if let Some(image) = container["image"].as_str().filter(|_| is_useful && !is_left_alone) {
                *needed.entry(image).or_default() |= is_essential;
            }
        }
        needed.into_iter().map(|(image, is_essential)| Needed { image: image.to_owned(), is_essential }).collect()
    }

    /// An injection that the pod has already is kept, and only gains the containers that it lacks.
    pub fn mutate(&self, object: &Value, lock: &Lock) -> Mutation {
        let pod = Pod::new(&self.workload, object, &self.plan, Some(lock));
        let mut summary = Summary::default();
        let (selected, record) = unwrapped(&pod, &mut summary);
        let was_injected = record.is_some();
        let count = selected.len();
        let origin_of = |path: &ListPath| list_at(object, path).is_none().then_some(Origin::Absent);
        let patch = match record {
            _ if selected.is_empty() => Ok(Vec::new()),
            Some(record) => extend(&pod, object, selected, record, &mut summary),
            None => pod.changes(&selected, None, &origin_of, &mut summary).map(|changes| {
                let evictable = allow_eviction(pod.metadata, &changes);
                operations(object, changes).into_iter().chain(evictable).collect()
            }),
        };
        let patch = patch.unwrap_or_else(|problems| {
            let reasons = problems.iter().map(|problem| problem.error.for_a_pods_author());
            summary.skip(&self.workload.title, count, &text::list(reasons, "and"));
            Vec::new()
        });
        let warnings = summary.warnings.iter().map(|warning| text::escape(warning)).collect();
        Mutation { patch, warnings, wrapped: summary.wrapped, skipped: summary.skipped, was_injected }
    }
}

/// Returns the selected containers that the pod's injection lacks, and the record of that injection if there is one.
fn unwrapped<'a>(pod: &Pod<'a>, summary: &mut Summary) -> (Vec<Selected<'a>>, Option<Record>) {
    let containers = items(pod.spec, "containers").len();
    if containers + items(pod.spec, "initContainers").len() > MAX_CONTAINERS {
        summary.skip(&pod.workload.title, containers, &format!("it has more than {MAX_CONTAINERS} containers"));
        return (Vec::new(), None);
    }
    let mut selected = pod.select(summary);
    let reason = match Record::find(pod.spec) {
        _ if selected.is_empty() => return (selected, None),
        _ if !pod.metadata["annotations"][MIRROR].is_null() => "it only mirrors a static pod".to_owned(),
        Ok(None) => return (selected, None),
        Ok(Some(record)) => {
            selected.retain(|one| !record.containers.contains_key(name_of(one.container)));
            return (selected, Some(record));
        }
        Err(error) => error.for_a_pods_author(),
    };
    summary.skip(&pod.workload.title, selected.len(), &reason);
    (Vec::new(), None)
}

fn extend<'a>(
    pod: &Pod<'a>,
    object: &Value,
    selected: Vec<Selected<'a>>,
    mut record: Record,
    summary: &mut Summary,
) -> Result<Vec<Value>, Vec<Problem>> {
    if !items(pod.spec, "volumes").iter().any(|volume| name_of(volume) == record.volume) {
        return Err(vec![pod.workload.problem(Error::DamagedRecord)]);
    }
    let mut possible = Vec::new();
    for one in selected {
        let index = one.pointer.strip_prefix("/spec/initContainers/").and_then(|index| index.parse::<usize>().ok());
        if matches!((index, record.home), (Some(own), Home::Installer(installer)) if own <= installer) {
            summary.skip(&pod.place_of(one.container), 1, "it runs before unwedge is installed");
        } else if top_directories(one.container).any(|own| own == record.directory())
            && !record.is_mounted_in(one.container)
        {
            summary.skip(&pod.place_of(one.container), 1, "it has a mount of its own where unwedge would be");
        } else {
            possible.push(one);
        }
    }
    let origin_of = |path: &ListPath| list_at(object, path).is_none().then_some(Origin::Absent);
    let mut patch = operations(object, pod.wrap_all(&possible, &mut record, None, &origin_of, summary)?);
    if let Home::Installer(index) = record.home
        && !patch.is_empty()
        && let Some(at) =
            items(&pod.spec["initContainers"][index], "env").iter().position(|one| name_of(one) == VARIABLE)
    {
        let path = format!("/spec/initContainers/{index}/env/{at}");
        patch.push(json!({ "op": "replace", "path": path, "value": record.variable() }));
    }
    Ok(patch)
}

fn list_at<'a>(object: &'a Value, path: &ListPath) -> Option<&'a Vec<Value>> {
    object.pointer(&path.parent)?[path.key].as_array()
}

fn operations(object: &Value, changes: Vec<Change>) -> Vec<Value> {
    let mut patch = Vec::new();
    for Change { path, operation } in changes {
        let Operation::Prepend(items) = operation else { continue };
        let list = format!("{}/{}", path.parent, path.key);
        if list_at(object, &path).is_some() {
            patch.extend(items.into_iter().enumerate().map(|(index, item)| add(format!("{list}/{index}"), item)));
        } else {
            patch.push(add(list, items.into()));
        }
    }
    patch
}

fn add(path: String, value: Value) -> Value {
    json!({ "op": "add", "path": path, "value": value })
}

fn allow_eviction(metadata: &Value, changes: &[Change]) -> Option<Value> {
    let Operation::Prepend(volumes) = &changes.iter().find(|change| change.path.key == "volumes")?.operation else {
        return None;
    };
    let volume = name_of(volumes.iter().find(|volume| volume["emptyDir"].is_object())?);
    let Some(annotations) = metadata.as_object()?.get("annotations").and_then(Value::as_object) else {
        return Some(add("/metadata/annotations".to_owned(), json!({ EVICTABLE: volume })));
    };
    // The API server refuses a pod whose annotations have more than 256 KiB in all.
    let bytes: usize = annotations.iter().map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
    let value = match annotations.get(EVICTABLE).and_then(Value::as_str) {
        _ if bytes > 255 << 10 => return None,
        None | Some("") => volume.to_owned(),
        Some(others) => format!("{others},{volume}"),
    };
    Some(add(format!("/metadata/annotations/{}", EVICTABLE.replace('/', "~1")), value.into()))
}
