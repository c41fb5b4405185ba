//! Yields the changes that wrap the selected containers of a pod.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::plan::{Mode, Plan, literal};
use super::ports::Ports;
use super::record::{Home, Origins, Record, Wrapped};
use super::select::Selected;
use super::wrap::{Decision, Wrapping};
use super::{Error, Problem, Summary, Workload, installer, items, name_of};
use crate::document::edit::lists::{Change, ListPath, Operation, Origin};
use crate::kube::lock::Lock;
use crate::text;

pub const NAME: &str = "unwedge";
const INSTALLER: &str = "unwedge-install";
/// The volume cannot be mounted at /unwedge, because that is the program in our own image.
const DIRECTORY: &str = "/.unwedge";
/// Linux would refuse to start the installer with a variable of 128 KiB.
const MAX_RECORD_BYTES: usize = 100 << 10;

pub struct Pod<'a> {
    pub workload: &'a Workload,
    pub metadata: &'a Value,
    pub spec: &'a Value,
    pub plan: &'a Plan,
    pub lock: Option<&'a Lock>,
}

/// Tells how a list is written, which is recorded so that undoing can restore it.
pub type OriginOf<'a> = &'a dyn Fn(&ListPath) -> Option<Origin>;

impl<'a> Pod<'a> {
    /// `object` is the JSON in which the workload's pointer starts.
    pub fn new(workload: &'a Workload, object: &'a Value, plan: &'a Plan, lock: Option<&'a Lock>) -> Self {
        let template = object.pointer(workload.pointer.trim_end_matches("spec").trim_end_matches('/'));
        let template = template.unwrap_or(&Value::Null);
        Self { workload, metadata: &template["metadata"], spec: &template["spec"], plan, lock }
    }

    pub fn place_of(&self, container: &Value) -> String {
        format!("{}: container {}", self.workload.title, text::clip(name_of(container), 100))
    }

    /// Returns the changes that inject a pod which has no injection. `earlier` is the record of one that was
    /// just taken out.
    pub fn changes(
        &self,
        selected: &[Selected<'a>],
        earlier: Option<&Record>,
        origin_of: OriginOf,
        summary: &mut Summary,
    ) -> Result<Vec<Change>, Vec<Problem>> {
        let lists: &[_] = if self.plan.uses_image_volume { &["volumes"] } else { &["initContainers", "volumes"] };
        require_lists(self.spec, lists).map_err(|error| vec![self.workload.problem(error)])?;
        let pod = &self.workload.pointer;
        let (volume, directory) = self.unused_volume_and_directory();
        let home = if self.plan.uses_image_volume { Home::Containers } else { Home::Installer(0) };
        let mut record =
            Record::new(home, volume.clone(), format!("{directory}/{NAME}"), origins(origin_of, pod, lists));
        let mut changes = self.wrap_all(selected, &mut record, earlier, origin_of, summary)?;
        let is_wrapped = |one: &&Selected| record.containers.contains_key(name_of(one.container));
        let Some(first) = selected.iter().find(is_wrapped) else { return Ok(changes) };
        if self.plan.uses_image_volume {
            let image = json!({ "reference": self.plan.image, "pullPolicy": "IfNotPresent" });
            changes.push(Change::new(
                pod,
                "volumes",
                Operation::Prepend(vec![json!({ "name": volume, "image": image })]),
            ));
            return Ok(changes);
        }
        let containers = self.workload.containers(self.spec);
        let name = unused(INSTALLER, |name| containers.iter().any(|(_, container)| name_of(container) == name));
        let mount = json!({ "name": volume, "mountPath": directory });
        let installer = installer::container(&name, self.plan, &mount, &record, self.spec, first.container);
        changes.push(Change::new(pod, "volumes", Operation::Prepend(vec![json!({ "name": volume, "emptyDir": {} })])));
        changes.push(Change::new(pod, "initContainers", Operation::Prepend(vec![installer])));
        Ok(changes)
    }

    /// Returns the changes to the containers themselves, and adds each container that is wrapped to the record.
    pub fn wrap_all(
        &self,
        selected: &[Selected<'a>],
        record: &mut Record,
        earlier: Option<&Record>,
        origin_of: OriginOf,
        summary: &mut Summary,
    ) -> Result<Vec<Change>, Vec<Problem>> {
        let mut ports = Ports::of(self.spec, selected.iter().map(|one| &one.wishes.config.policy));
        let mut record_bytes = json!(record).to_string().len();
        let mut changes = Vec::new();
        let mut problems = Vec::new();
        for one in selected {
            let name = name_of(one.container);
            let place = self.place_of(one.container);
            let mut warnings = Vec::new();
            let earlier = earlier.and_then(|record| record.containers.get(name));
            let error = match self.wrap(one, earlier, &mut ports, &mut warnings) {
                Ok(Decision::LeaveAlone(reason)) => {
                    summary.skip(&place, 1, &reason);
                    continue;
                }
                Ok(Decision::Wrap(_)) if record.containers.contains_key(name) => Error::DuplicateName,
                Ok(Decision::Wrap(_)) if record_bytes > MAX_RECORD_BYTES => Error::RecordFull,
                Ok(Decision::Wrap(wrapping)) => {
                    let (wrapped, own) = container_changes(one, wrapping, record, origin_of);
                    if record.home != Home::Containers {
                        record_bytes += name.len() + json!(wrapped).to_string().len();
                    }
                    record.containers.insert(name.to_owned(), wrapped);
                    changes.extend(own);
                    summary.wrapped += 1;
                    summary.warnings.extend(warnings.iter().map(|warning| format!("{place}: {warning}")));
                    continue;
                }
                Err(error) => error,
            };
            match self.plan.mode {
                Mode::Strict => problems.push(Problem { place, error }),
                Mode::SkipUnknown => summary.skip(&place, 1, &error.to_string()),
                Mode::Admission => summary.skip(&place, 1, &error.for_a_pods_author()),
            }
        }
        if problems.is_empty() { Ok(changes) } else { Err(problems) }
    }

    fn unused_volume_and_directory(&self) -> (String, String) {
        let containers = self.workload.containers(self.spec);
        let mounts = containers.iter().flat_map(|(_, container)| items(container, "volumeMounts"));
        // A StatefulSet mounts its claims by name, with no entry in `volumes`.
        let names = HashSet::<_>::from_iter(items(self.spec, "volumes").iter().chain(mounts).map(name_of));
        let directories =
            HashSet::<_>::from_iter(containers.iter().flat_map(|(_, container)| top_directories(container)));
        (unused(NAME, |name| names.contains(name)), unused(DIRECTORY, |directory| directories.contains(directory)))
    }
}

fn container_changes(
    selected: &Selected,
    Wrapping { entrypoint, variables, port }: Wrapping,
    record: &Record,
    origin_of: OriginOf,
) -> (Wrapped, Vec<Change>) {
    let Selected { pointer, container, .. } = selected;
    let command = [record.program.as_str(), "--"].into_iter().chain(entrypoint.iter().flatten().map(String::as_str));
    let command = Vec::from_iter(command.map(Value::from));
    let mut env =
        Vec::from_iter(variables.iter().map(|(name, value)| json!({ "name": name, "value": literal(value) })));
    let is_in_container = record.home == Home::Containers;
    let mut keys = vec!["command", "env", "volumeMounts"];
    keys.retain(|key| *key != "env" || is_in_container || !env.is_empty());
    let wrapped =
        Wrapped { env: variables.into_keys().collect(), entrypoint, port, was: origins(origin_of, pointer, &keys) };
    if is_in_container {
        env.push(record.part(name_of(container), &wrapped).variable());
    }
    // Another injector may have copied a wrapped container's mounts into the one that it added.
    let mount = json!({ "name": record.volume, "mountPath": record.directory(), "readOnly": true });
    let mounts = if record.is_mounted_in(container) { Vec::new() } else { vec![mount] };
    let lists = [("command", command), ("env", env), ("volumeMounts", mounts)].into_iter();
    let lists = lists.filter(|(_, items)| !items.is_empty());
    (wrapped, lists.map(|(key, items)| Change::new(pointer, key, Operation::Prepend(items))).collect())
}

fn origins(origin_of: OriginOf, parent: &str, keys: &[&'static str]) -> Origins {
    let origin = |key| origin_of(&ListPath { parent: parent.to_owned(), key });
    keys.iter().filter_map(|&key| Some((key.to_owned(), origin(key)?))).collect()
}

/// The directories of the root at or below which the container has a mount or a device.
pub fn top_directories(container: &Value) -> impl Iterator<Item = String> {
    let mounts = items(container, "volumeMounts").iter().map(|mount| &mount["mountPath"]);
    let paths = mounts.chain(items(container, "volumeDevices").iter().map(|device| &device["devicePath"]));
    let first_steps = paths.filter_map(|path| path.as_str()?.split('/').find(|step| !matches!(*step, "" | ".")));
    first_steps.map(|step| format!("/{step}"))
}

pub fn require_lists(map: &Value, keys: &[&'static str]) -> Result<(), Error> {
    match keys.iter().find(|key| !map[key].is_null() && !map[key].is_array()) {
        Some(key) => Err(Error::NotAList(key)),
        None => Ok(()),
    }
}

/// Returns the first of `base`, `base-2`, `base-3` and so on that is not taken.
fn unused(base: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{base}-{number}"));
    std::iter::once(base.to_owned()).chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}
