//! Decides which containers of a pod are wrapped, and yields the changes that wrap them.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::plan::{self, Plan, literal};
use super::ports::Ports;
use super::record::{Origins, Record, Wrapped};
use super::settings::Settings;
use super::{Error, Problem, Summary, Workload, hazard, installer, items, name_of, words};
use crate::document::edit::lists::{Change, ListPath, Operation, Origin};
use crate::text;

const NAME: &str = "unwedge";
const INSTALLER: &str = "unwedge-install";
/// The volume cannot be mounted at /unwedge, because that is the program in our own image.
const DIRECTORY: &str = "/.unwedge";

pub struct Pod<'a> {
    pub workload: &'a Workload,
    pub spec: &'a Value,
    pub plan: &'a Plan,
}

/// What one container gets.
struct Wrapping {
    entrypoint: Option<Vec<String>>,
    variables: IndexMap<String, String>,
    port: Option<u16>,
}

impl<'a> Pod<'a> {
    fn place_of(&self, container: &Value) -> String {
        format!("{}: container {}", self.workload.title, text::clip(name_of(container), 100))
    }

    /// Returns the containers that the options ask for, each with its JSON pointer.
    pub fn select(&self, summary: &mut Summary) -> Vec<(String, &'a Value)> {
        let Workload { name, title, is_built_in, .. } = self.workload;
        let selectors = &self.plan.selectors;
        let mut selected = Vec::new();
        for (index, (pointer, container)) in self.workload.containers(self.spec).into_iter().enumerate() {
            if !container.is_object() {
                continue;
            }
            let is_named = plan::mark_matches(selectors, name, name_of(container));
            let is_default = selectors.is_empty() && index < items(self.spec, "containers").len();
            if is_default && !self.plan.layers.is_for(&plan::identity(container)) {
                let place = self.place_of(container);
                summary.warnings.push(format!("{place}: left alone, as the profile is for other containers"));
                summary.not_in_profile += 1;
            } else if is_default || is_named {
                selected.push((pointer, container));
            }
        }
        let Some((_, first)) = selected.first() else { return selected };
        let reason = if hazard::is_for_windows(self.spec) {
            "it is for Windows".to_owned()
        } else if !is_built_in && !selectors.iter().any(|selector| selector.names_workload(name)) {
            format!("it is a custom resource; if that is a pod's template, give --container {name}/{}", name_of(first))
        } else {
            return selected;
        };
        summary.warnings.push(format!("{title}: left alone, as {reason}"));
        Vec::new()
    }

    /// Returns the changes that inject a pod which has no injection. `earlier` is the record of one that was
    /// just taken out. `origin_of` tells how a list is written, which is recorded so that undoing can restore it.
    pub fn changes(
        &self,
        earlier: Option<&Record>,
        origin_of: &dyn Fn(&ListPath) -> Option<Origin>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Change>, Vec<Problem>> {
        let mut problems = Vec::new();
        if let Err(error) = require_lists(self.spec, &["initContainers", "volumes"]) {
            problems.push(self.workload.problem(error));
        }
        let origins = |parent: &str, keys: &[&'static str]| -> Origins {
            let origin = |key| origin_of(&ListPath { parent: parent.to_owned(), key });
            keys.iter().filter_map(|&key| Some((key.to_owned(), origin(key)?))).collect()
        };
        let pod = &self.workload.pointer;
        let (volume, directory) = self.unused_volume_and_directory();
        let program = format!("{directory}/{NAME}");
        let mut record = Record::new(volume.clone(), program.clone(), origins(pod, &["initContainers", "volumes"]));
        let mut ports = Ports::of(self.spec, &self.plan.policy);
        let mut changes = Vec::new();
        let mut first_wrapped = None;
        // The caller has selected the containers once already, and has given the warnings about that.
        for (pointer, container) in self.select(&mut Summary::default()) {
            let name = name_of(container);
            let place = self.place_of(container);
            let mut own_warnings = Vec::new();
            let earlier = earlier.and_then(|record| record.containers.get(name));
            let wrapping = self.wrap(container, earlier, &mut ports, &mut own_warnings);
            warnings.extend(own_warnings.iter().map(|warning| format!("{place}: {warning}")));
            let Wrapping { entrypoint, variables, port } = match wrapping {
                Ok(Some(_)) if record.containers.contains_key(name) => {
                    problems.push(Problem { place, error: Error::DuplicateName });
                    continue;
                }
                Ok(Some(wrapping)) => wrapping,
                Ok(None) => continue,
                Err(error) => {
                    problems.push(Problem { place, error });
                    continue;
                }
            };
            let command = [program.as_str(), "--"].into_iter().chain(entrypoint.iter().flatten().map(String::as_str));
            let env = variables.iter().map(|(name, value)| json!({ "name": name, "value": literal(value) }));
            let mount = json!({ "name": volume, "mountPath": directory, "readOnly": true });
            let mut lists = vec![
                ("command", command.map(Value::from).collect()),
                ("env", env.collect()),
                ("volumeMounts", vec![mount]),
            ];
            lists.retain(|(_, items)| !items.is_empty());
            let was = origins(&pointer, &Vec::from_iter(lists.iter().map(|(key, _)| *key)));
            changes.extend(lists.into_iter().map(|(key, items)| Change::new(&pointer, key, Operation::Prepend(items))));
            let wrapped = Wrapped { env: variables.into_keys().collect(), entrypoint, port, was };
            record.containers.insert(name.to_owned(), wrapped);
            first_wrapped.get_or_insert(container);
        }
        if let Some(wrapped) = first_wrapped {
            let containers = self.workload.containers(self.spec);
            let name = unused(INSTALLER, |name| containers.iter().any(|(_, container)| name_of(container) == name));
            let mount = json!({ "name": volume, "mountPath": directory });
            let installer = installer::container(&name, self.plan, &mount, &record, self.spec, wrapped);
            changes.push(Change::new(
                pod,
                "volumes",
                Operation::Prepend(vec![json!({ "name": volume, "emptyDir": {} })]),
            ));
            changes.push(Change::new(pod, "initContainers", Operation::Prepend(vec![installer])));
        }
        if problems.is_empty() { Ok(changes) } else { Err(problems) }
    }

    fn unused_volume_and_directory(&self) -> (String, String) {
        let containers = self.workload.containers(self.spec);
        let mounts = Vec::from_iter(containers.iter().flat_map(|(_, container)| items(container, "volumeMounts")));
        // A StatefulSet mounts its claims by name, with no entry in `volumes`.
        let named = || items(self.spec, "volumes").iter().chain(mounts.iter().copied());
        let volume = unused(NAME, |name| named().any(|other| name_of(other) == name));
        let directory = unused(DIRECTORY, |directory| {
            let mut rests = mounts.iter().filter_map(|mount| mount["mountPath"].as_str()?.strip_prefix(directory));
            rests.any(|rest| rest.is_empty() || rest.starts_with('/'))
        });
        (volume, directory)
    }

    /// Returns None for a container that is left alone, and adds a warning that says why.
    fn wrap(
        &self,
        container: &'a Value,
        earlier: Option<&Wrapped>,
        ports: &mut Ports<'a>,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Wrapping>, Error> {
        require_lists(container, &["command", "args", "env", "volumeMounts"])?;
        let workload = &self.workload.name;
        let name = name_of(container);
        let command = words(container, "command");
        let args = words(container, "args");
        let entrypoint = match self.plan.given_entrypoint(workload, name) {
            _ if !command.is_empty() => None,
            Some(given) => Some(given.use_for(container, warnings)),
            None => self.plan.profile_entrypoint(container).or_else(|| earlier?.entrypoint.clone()),
        };
        let line = [entrypoint.as_deref().unwrap_or_default(), &command, &args].concat();
        let is_our_image = command.is_empty() && plan::identity(container).image_and_tag().0 == NAME;
        if is_our_image || hazard::runs_unwedge(&line) {
            warnings.push("left alone, as it runs unwedge already".to_owned());
            return Ok(None);
        }
        let knows_program = !command.is_empty() || entrypoint.is_some() && !line.is_empty();
        // With --exec, the program takes unwedge's place as PID 1.
        let displaced_init = hazard::displaced_init(&line).filter(|_| knows_program && !self.plan.policy.process.exec);
        if let Some(hazard) = hazard::lost_capabilities(self.spec, container).or(displaced_init) {
            if !self.plan.selectors.iter().any(|selector| selector.names_in_full(workload, name)) {
                warnings
                    .push(format!("left alone, as {hazard}; to wrap it anyway, give --container {workload}/{name}"));
                return Ok(None);
            }
            warnings.push(format!("wrapped as you asked, although {hazard}"));
        }
        if !knows_program {
            let helpful_profile = plan::helpful_profile(container);
            return Err(Error::UnknownCommand {
                container: name.to_owned(),
                has_args: !args.is_empty(),
                helpful_profile,
            });
        }
        let mut settings = Settings::new(self.plan, container)?;
        settings.fit_stop_timeout(self.spec, warnings);
        settings.follow_stop_signal(warnings);
        settings.follow_termination_message_path(warnings);
        let port = settings.choose_port(ports, earlier.and_then(|wrapped| wrapped.port), warnings)?;
        Ok(Some(Wrapping { entrypoint, variables: settings.added, port }))
    }
}

fn require_lists(map: &Value, keys: &[&'static str]) -> Result<(), Error> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::{Layers, Policy};

    fn changes(container: Value) -> Result<Vec<Change>, Vec<Problem>> {
        let plan = Plan {
            image: "unwedge:1".to_owned(),
            resources: Default::default(),
            selectors: Vec::new(),
            entrypoints: Vec::new(),
            variables: IndexMap::new(),
            layers: Layers::new(Vec::new()).expect("no layer can be wrong"),
            policy: Policy::default(),
        };
        let workload = Workload { name: "web".into(), title: "web".into(), is_built_in: true, pointer: "/spec".into() };
        let spec = json!({ "containers": [container] });
        Pod { workload: &workload, spec: &spec, plan: &plan }.changes(None, &|_| None, &mut Vec::new())
    }

    #[test]
    fn a_pod_with_no_text_yields_its_changes_from_the_inside_out() {
        let changes = changes(json!({ "name": "app", "command": ["run"] })).expect("the pod can be wrapped");
        let paths = Vec::from_iter(changes.iter().map(|Change { path, .. }| format!("{}/{}", path.parent, path.key)));
        let container = ["command", "env", "volumeMounts"].map(|key| format!("/spec/containers/0/{key}"));
        assert_eq!(paths, [&container[..], &["/spec/volumes".into(), "/spec/initContainers".into()]].concat());
        assert!(matches!(&changes[0].operation, Operation::Prepend(words) if *words == ["/.unwedge/unwedge", "--"]));
    }

    #[test]
    fn an_unknown_command_can_be_told_from_other_errors() {
        let problems = changes(json!({ "name": "app", "args": ["serve"] })).expect_err("the command is unknown");
        let unknown = Error::UnknownCommand { container: "app".into(), has_args: true, helpful_profile: None };
        assert_eq!(Vec::from_iter(problems.into_iter().map(|problem| problem.error)), [unknown]);
    }
}
