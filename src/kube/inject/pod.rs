//! Which containers of a pod are wrapped, and what is added to the pod for them.

use serde_json::{Value, json};

use super::plan::{self, Plan, literal};
use super::ports::Ports;
use super::record::{Origins, Record, Wrapped};
use super::settings::Settings;
use super::{Remarks, Workload, hazard, installer, items, name_of, words};
use crate::document::lists::{Addition, Editor};
use crate::text;

const NAME: &str = "unwedge";
const INSTALLER: &str = "unwedge-install";
/// Not /unwedge, which is the program in our own image.
const DIRECTORY: &str = "/.unwedge";
const OS_LABELS: [&str; 2] = ["kubernetes.io/os", "beta.kubernetes.io/os"];

pub struct Pod<'a> {
    pub workload: &'a Workload,
    pub spec: &'a Value,
    pub plan: &'a Plan,
}

/// A container, with its JSON pointer.
pub type Chosen<'a> = (String, &'a Value);

impl<'a> Pod<'a> {
    fn containers(&self) -> impl Iterator<Item = (&'static str, usize, &'a Value)> {
        let spec = self.spec;
        let list = move |list| items(spec, list).iter().enumerate().map(move |(index, one)| (list, index, one));
        ["containers", "initContainers"].into_iter().flat_map(list)
    }

    fn about(&self, container: &Value, remark: &str) -> String {
        self.workload.about(&format!("container {}: {remark}", text::clip(name_of(container), 100)))
    }

    /// The containers that the options ask for.
    pub fn chosen(&self, remarks: &mut Remarks) -> Vec<Chosen<'a>> {
        let (workload, selectors) = (self.workload, &self.plan.selectors);
        let mut chosen = Vec::new();
        for (list, index, container) in self.containers().filter(|(.., container)| container.is_object()) {
            let named = selectors.iter().filter(|one| one.selects(&workload.name, name_of(container))).count();
            let is_default = selectors.is_empty() && list == "containers";
            if is_default && !self.plan.layers.is_for(&plan::identity(container)) {
                remarks.not_in_profile += 1;
                remarks.notes.push(self.about(container, "left alone, as the profile is for other containers"));
            } else if is_default || named > 0 {
                chosen.push((format!("{}/{list}/{index}", workload.pod), container));
            }
        }
        let left = |why: &str| workload.about(&format!("left alone, as {why}"));
        match chosen.first() {
            Some(_) if is_for_windows(self.spec) => remarks.notes.push(left("it is for Windows")),
            Some((_, first))
                if !workload.is_built_in && !selectors.iter().any(|one| one.names_workload(&workload.name)) =>
            {
                let option = format!("--container {}/{}", workload.name, name_of(first));
                remarks
                    .notes
                    .push(left(&format!("it is a custom resource; if that is a pod's template, give {option}")));
            }
            _ => return chosen,
        }
        Vec::new()
    }

    /// `earlier` is the injection that this one replaces.
    pub fn additions(&self, editor: &Editor, earlier: Option<&Record>, remarks: &mut Remarks) -> Vec<Addition> {
        let mounts = || self.containers().flat_map(|(.., container)| items(container, "volumeMounts"));
        let directory = unused(DIRECTORY, |path| {
            let is_inside =
                |own: &str| own.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
            mounts().filter_map(|mount| mount["mountPath"].as_str()).any(is_inside)
        });
        // A StatefulSet mounts its claims by name, with no entry in `volumes`.
        let volume =
            unused(NAME, |name| items(self.spec, "volumes").iter().chain(mounts()).any(|one| name_of(one) == name));
        let origins = |map: &str, keys: &[&str]| -> Origins {
            keys.iter().filter_map(|key| Some(((*key).to_owned(), editor.origin(map, key)?))).collect()
        };
        let pointer = &self.workload.pod;
        let mut record = Record::new(
            volume.clone(),
            format!("{directory}/{NAME}"),
            origins(pointer, &["initContainers", "volumes"]),
        );

        let mut ports = Ports::of(self.spec, &self.plan.policy);
        let (mut additions, mut first) = (Vec::new(), None);
        for (map, container) in self.chosen(&mut Remarks::default()) {
            let mut notes = Vec::new();
            let wrapping = self.wrapping(container, earlier, &mut ports, &mut notes);
            remarks.notes.extend(notes.iter().map(|note| self.about(container, note)));
            let wrapping = wrapping.map_err(|fault| remarks.faults.push(self.about(container, &fault)));
            let Ok(Some(Wrapping { entrypoint, variables, port })) = wrapping else { continue };
            let command =
                [record.program.as_str(), "--"].into_iter().chain(entrypoint.iter().flatten().map(String::as_str));
            let mut lists = vec![
                ("command", command.map(Value::from).collect::<Vec<_>>()),
                (
                    "env",
                    variables.iter().map(|(name, value)| json!({ "name": name, "value": literal(value) })).collect(),
                ),
                ("volumeMounts", vec![json!({ "name": volume, "mountPath": directory, "readOnly": true })]),
            ];
            lists.retain(|(_, items)| !items.is_empty());
            let was = origins(&map, &Vec::from_iter(lists.iter().map(|(key, _)| *key)));
            let wrapped = Wrapped { env: variables.into_keys().collect(), entrypoint, port, was };
            if record.containers.insert(name_of(container).to_owned(), wrapped).is_some() {
                remarks.faults.push(self.about(container, "another container has the same name"));
            }
            additions.push(Addition { map, neighbour: "image", lists });
            first = first.or(Some(container));
        }

        let Some(like) = first else { return additions };
        let name = unused(INSTALLER, |name| self.containers().any(|(.., container)| name_of(container) == name));
        let (mount, record) = (json!({ "name": volume, "mountPath": directory }), json!(record).to_string());
        let installer = installer::container(&name, self.plan, &mount, &record, self.spec, like);
        let lists =
            vec![("volumes", vec![json!({ "name": volume, "emptyDir": {} })]), ("initContainers", vec![installer])];
        additions.push(Addition { map: pointer.clone(), neighbour: "containers", lists });
        additions
    }

    /// None for a container that is left alone.
    fn wrapping(
        &self,
        container: &'a Value,
        earlier: Option<&Record>,
        ports: &mut Ports<'a>,
        notes: &mut Vec<String>,
    ) -> Result<Option<Wrapping>, String> {
        if let Some(key) = ["command", "args", "env", "volumeMounts"].into_iter().find(|key| !is_list(&container[key]))
        {
            return Err(format!("its `{key}` is not a list"));
        }
        let (name, command, args) = (name_of(container), words(container, "command"), words(container, "args"));
        let given = self.plan.given_entrypoint(&self.workload.name, name);
        let recorded = || earlier?.containers.get(name)?.entrypoint.clone();
        let entrypoint = match command.is_empty() {
            true => given
                .map(|given| given.words_for(container, notes))
                .or_else(|| self.plan.profile_entrypoint(container))
                .or_else(recorded),
            false => None,
        };
        let is_our_image = command.is_empty() && plan::identity(container).image_and_tag().0 == NAME;
        let line = [entrypoint.clone().unwrap_or_default(), command.clone(), args.clone()].concat();
        if is_our_image || runs_unwedge(&line) {
            notes.push("left alone, as it runs unwedge already".to_owned());
            return Ok(None);
        }
        // With --exec, the program takes unwedge's place as PID 1.
        let may_displace = (entrypoint.is_some() || !command.is_empty()) && !self.plan.policy.process.exec;
        let displaced_init = || hazard::displaced_init(&line).filter(|_| may_displace);
        if let Some(hazard) = hazard::lost_capabilities(self.spec, container).or_else(displaced_init) {
            let workload = &self.workload.name;
            if !self.plan.selectors.iter().any(|selector| selector.names_in_full(workload, name)) {
                notes.push(format!("left alone, as {hazard}; to wrap it anyway, give --container {workload}/{name}"));
                return Ok(None);
            }
            notes.push(format!("wrapped as you asked, although {hazard}"));
        }
        if command.is_empty() && (entrypoint.is_none() || line.is_empty()) {
            let part = if args.is_empty() { "ENTRYPOINT and CMD" } else { "ENTRYPOINT ('' if it has none)" };
            let profile = plan::helpful_profile(container).map(|profile| format!("--profile {profile}, or "));
            return Err(format!(
                "the manifest does not give its command; give {}the image's {part} as --entrypoint {name}=COMMAND",
                profile.unwrap_or_default()
            ));
        }
        let mut settings = Settings::new(self.plan, container)?;
        settings.fit_stop_timeout(self.spec, notes);
        settings.follow_stop_signal(notes);
        settings.follow_termination_message_path(notes);
        let earlier_port = earlier.and_then(|record| record.containers.get(name)?.port);
        let port = settings.choose_port(ports, earlier_port, notes)?;
        Ok(Some(Wrapping { entrypoint, variables: settings.added, port }))
    }
}

struct Wrapping {
    entrypoint: Option<Vec<String>>,
    variables: indexmap::IndexMap<String, String>,
    port: Option<u16>,
}

pub fn is_list(value: &Value) -> bool {
    value.is_null() || value.is_array()
}

/// `base`, or else `base-2` and so on.
fn unused(base: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{base}-{number}"));
    std::iter::once(base.to_owned()).chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}

/// Also behind another init or in a shell's script, but not as an option's value.
fn runs_unwedge(line: &[String]) -> bool {
    let mut last = "--";
    let lines = line.iter().flat_map(|word| word.split_inclusive(['\n', ';']));
    lines.flat_map(|line| line.split([' ', '\t'])).filter(|word| !word.is_empty()).any(|word| {
        let before = std::mem::replace(&mut last, word);
        let is_script = before.starts_with('-') && !before.starts_with("--") && before.ends_with('c');
        let begins_command = is_script
            || matches!(before, "--" | "exec" | "&&" | "env")
            || [";", "\n", "tini", "init", ".sh"].iter().any(|end| before.ends_with(end));
        match word.trim_matches(['"', '\'', '\n']).rsplit_once('/') {
            Some((directory, NAME)) => !directory.contains('=') && (begins_command || !before.starts_with('-')),
            Some(_) => false,
            None => begins_command && word.trim_matches(['"', '\'', '\n']) == NAME,
        }
    })
}

fn is_for_windows(spec: &Value) -> bool {
    let terms =
        items(&spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"], "nodeSelectorTerms");
    let demands_windows = |term: &Value| {
        items(term, "matchExpressions").iter().any(|test| {
            OS_LABELS.iter().any(|label| test["key"] == *label)
                && test["operator"] == "In"
                && words(test, "values").iter().any(|os| os == "windows")
        })
    };
    spec["os"]["name"] == "windows"
        || OS_LABELS.iter().any(|label| spec["nodeSelector"][label] == "windows")
        || spec["securityContext"]["windowsOptions"]["hostProcess"] == true
        || terms.iter().any(demands_windows)
}
