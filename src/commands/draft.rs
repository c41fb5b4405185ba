//! `unwedge draft`: a starter policy that what it was drafted from passes. It holds names and
//! types, and never a value.

use indexmap::IndexMap;
use toml::Value as Toml;

use super::{deliver, print, show};
use crate::cli::{FileOption, Usage};
use crate::document::{Flaw, Format, Node, Value};
use crate::kube::{self, Store, Stores};
use crate::policy::{Policy, Rule, Type};
use crate::preflight::files::{Reading, pasted};
use crate::preflight::{self, Environment, suspicions, types};
use crate::report::log;
use crate::sys::Invocation;
use crate::text;

const PREAMBLE: &str = "# A starter policy. Keep what the program reads, and check each guess.\n\
    # `required` refuses to start without it. `public` lets a bad value be printed.\n";
/// What a shell, a runtime or the kubelet sets.
const AMBIENT: [&str; 14] = [
    "PATH",
    "HOME",
    "HOSTNAME",
    "PWD",
    "OLDPWD",
    "SHELL",
    "SHLVL",
    "TERM",
    "USER",
    "LOGNAME",
    "LANG",
    "TMPDIR",
    "LS_COLORS",
    "_",
];
const AMBIENT_PREFIXES: [&str; 6] = ["UNWEDGE_", "KUBERNETES_", "LC_", "XDG_", "SSH_", "BASH_FUNC_"];

pub fn draft(invocation: &Invocation, file: Option<&FileOption>) -> Result<u8, Usage> {
    let env = Environment::from_entries(&invocation.env);
    let Some(file) = file else { return Ok(print(invocation, &(PREAMBLE.to_owned() + &variables(&[env])))) };
    let (mut readings, mut found) = invocation.signals.interruptible(|| show::read(file, &env))?;
    let broken = readings.iter().filter(|reading| {
        reading.document.problems.iter().any(|problem| matches!(problem.flaw, Flaw::Syntax | Flaw::Limit))
    });
    found.extend(broken.flat_map(|reading| reading.problems(true)));
    if !found.is_empty() {
        preflight::settle(&Policy::default(), found).iter().for_each(log::finding);
        return Ok(deliver(invocation, 78));
    }
    readings.iter_mut().for_each(drop_pasted_lines);
    let body = match (readings.first(), workloads(&readings)) {
        (_, Some(drafted)) => drafted,
        (Some(first), _) if first.format == Format::Dotenv => {
            variables(&[Environment::from_dotenv(&first.document, &env)])
        }
        _ => config(file, &readings),
    };
    Ok(print(invocation, &(PREAMBLE.to_owned() + &body)))
}

/// The lines of a pasted value are read as keys, and a draft would print them as names.
fn drop_pasted_lines(reading: &mut Reading) {
    let lines = reading.pasted_lines();
    let source = &reading.document.sources[0];
    let Some(Node { value: Value::Map(map), .. }) = &mut reading.document.root else { return };
    let mut dropped: Vec<usize> = Vec::new();
    map.retain(|_, entry| {
        let (line, _) = source.line_at(entry.key.start as usize);
        dropped.extend(lines.get(&line));
        !lines.contains(&line)
    });
    if let Some(first) = dropped.iter().min() {
        log::warn(&format!(
            "{}:{first}: left out {} that may be part of a value, and not a key; {}",
            source.name,
            text::count(dropped.len(), "line"),
            pasted::remedy(reading.format)
        ));
    }
}

/// For the first container of each pod, since the others are mostly sidecars.
fn workloads(readings: &[Reading]) -> Option<String> {
    let (mut stores, mut containers) = (Stores::default(), Vec::new());
    for document in readings.iter().map(|reading| &reading.document) {
        for object in document.root.iter().flat_map(|root| kube::objects(&document.sources[0], root)) {
            containers.extend(kube::containers(&object).into_iter().next());
            Store::of(&object).into_iter().for_each(|store| stores.add(&object, store));
        }
    }
    let names: indexmap::IndexSet<String> =
        containers.iter().map(|container| regex::escape(&container.identity.name)).collect();
    let pattern = Toml::from(format!("^({})$", Vec::from_iter(names).join("|")));
    let envs: Vec<_> = containers.iter().map(|container| container.environment(&stores)).collect();
    (!envs.is_empty()).then(|| format!("\n[[match]]\nname = {pattern}\n{}", variables(&envs)))
}

/// A variable is required if each environment has it, and typed if all its values agree.
fn variables(envs: &[Environment]) -> String {
    let mut values: IndexMap<&str, Vec<Option<&str>>> = IndexMap::new();
    for env in envs {
        let is_own = |name: &str| {
            !AMBIENT.contains(&name)
                && !AMBIENT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                && !preflight::is_link(name, env)
                && !env.value(name).is_some_and(|value| pasted::is_encoded(name, value))
        };
        env.iter()
            .filter(|(name, _)| is_own(name))
            .for_each(|(name, variable)| values.entry(name).or_default().push(variable.value.as_deref()));
    }
    values.sort_keys();
    let rules = values.iter().map(|(name, values)| {
        let kind = guess(name, &values.iter().flatten().copied().collect::<Vec<_>>());
        format!("\n[env.{}]\n{}\n", key(name), settings(name, kind, values.len() == envs.len()).join("\n"))
    });
    rules.collect()
}

fn config(file: &FileOption, readings: &[Reading]) -> String {
    let mut lines = Vec::new();
    let roots: Vec<&Node> =
        readings.iter().filter_map(|reading| reading.document.root.as_ref()).filter(|root| !root.is_null()).collect();
    // Rules hold for every document of a file, so several have none in common that we could know.
    if let [root] = roots[..] {
        leaves(root, "", &mut lines);
    }
    let format = readings.first().map(|reading| format!("{:?}", reading.format).to_lowercase()).unwrap_or_default();
    let path = Toml::from(glob::Pattern::escape(&file.path.display().to_string()));
    format!("\n[[file]]\npath = {path}\nformat = \"{format}\"\n{}", lines.concat())
}

fn leaves(node: &Node, path: &str, lines: &mut Vec<String>) {
    for (name, entry) in node.entries().filter(|(name, _)| !name.contains(['\'', '"'])) {
        let is_plain = !name.is_empty() && !name.contains(['*', '[', '$']) && !name.split('.').any(str::is_empty);
        let step = if is_plain { name.to_owned() } else { format!("'{name}'") };
        let path = if path.is_empty() { step } else { format!("{path}.{step}") };
        let kind = match &entry.node.value {
            Value::Map(_) => {
                leaves(&entry.node, &path, lines);
                continue;
            }
            Value::Null | Value::Unknown => continue,
            Value::List(_) => "list",
            Value::Float(_) => "float",
            _ => guess(name, &[&entry.node.text().unwrap_or_default()]),
        };
        lines.push(format!("expect.{} = {{ {} }}\n", key(&path), settings(name, kind, true).join(", ")));
    }
}

fn guess(name: &str, values: &[&str]) -> &'static str {
    let all = |fits: &dyn Fn(&str) -> bool| !values.is_empty() && values.iter().all(|value| fits(value));
    let are = |kind| all(&|value| types::check(&Rule { kind, ..Rule::default() }, value).is_ok());
    let name = name.to_uppercase();
    match () {
        () if suspicions::is_secret_name(&name) || name.contains("VERSION") || name.ends_with("TAG") => "any",
        () if name.ends_with("PORT") && are(Type::Port) => "port",
        () if are(Type::Int) => "int",
        () if are(Type::Bool) => "bool",
        () if are(Type::Duration) => "duration",
        () if are(Type::Url) && all(&|value| value.contains("://")) => "url",
        () if are(Type::Cidr) => "cidr",
        () if name.ends_with("HOST") && are(Type::Host) => "host",
        () if name.ends_with("IMAGE") && are(Type::Image) => "image",
        () => "any",
    }
}

fn settings(name: &str, kind: &str, is_required: bool) -> Vec<String> {
    let is_public = matches!(kind, "port" | "int" | "float" | "bool" | "duration") && !suspicions::is_secret_name(name);
    let all = [
        (kind != "any").then(|| format!("type = \"{kind}\"")),
        Some(format!("required = {is_required}")),
        is_public.then(|| "public = true".to_owned()),
    ];
    all.into_iter().flatten().collect()
}

fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_bare { name.to_owned() } else { serde_json::Value::from(name).to_string() }
}
