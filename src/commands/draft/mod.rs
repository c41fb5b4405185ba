//! `unwedge draft`: prints a starter policy for a file or the environment. The input always passes its own
//! draft. A draft holds names and types, and never a value.

mod help;

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;
use toml::Value as Toml;

use super::{deliver, files, print, show};
use crate::cli::{FileOption, Usage};
use crate::document::{self, Environment, Flaw, Format, Narrower, Node, Span, Value};
use crate::kube::{self, Store, Stores};
use crate::policy::{Policy, Rule, Type};
use crate::preflight::files::{Reading, pasted};
use crate::preflight::{self, suspicions};
use crate::report::log;
use crate::sys::Invocation;
use crate::{text, types};

const PREAMBLE: &str = "# A starter policy. Keep what the program reads, and check each guess.\n\
    # `required` refuses to start without it. `public` lets a bad value be printed.\n";
/// A shell, a runtime or the kubelet sets these variables, so they get no rules.
const AMBIENT: &str = "PATH HOME HOSTNAME PWD OLDPWD SHELL SHLVL TERM USER LOGNAME LANG TMPDIR LS_COLORS _";
const AMBIENT_PREFIXES: [&str; 6] = ["UNWEDGE_", "KUBERNETES_", "LC_", "XDG_", "SSH_", "BASH_FUNC_"];

const MAX_HELP_BYTES: u64 = 4 << 20;

pub fn draft(invocation: &Invocation, file: Option<&FileOption>) -> Result<u8, Usage> {
    let env = Environment::from_entries(&invocation.env);
    let Some(file) = file else { return Ok(print(invocation, &(PREAMBLE.to_owned() + &variables(&[env])))) };
    let (mut readings, mut found) = invocation.signals.interruptible(|| show::read(file, &env))?;
    let broken = readings.iter().filter(|reading| {
        reading.document.problems.iter().any(|problem| matches!(problem.flaw, Flaw::Syntax | Flaw::Limit))
    });
    found.extend(broken.flat_map(|reading| reading.problems(true)));
    if !found.is_empty() {
        for finding in &preflight::settle(&Policy::default(), found) {
            log::finding(finding);
        }
        return Ok(deliver(invocation, 78));
    }
    for reading in &mut readings {
        drop_pasted_lines(reading);
    }
    let body = match (readings.first(), workloads(&readings)) {
        (_, Some(drafted)) => drafted,
        (Some(first), _) if first.format.family() == Format::Dotenv => {
            variables(&[Environment::from_dotenv(&first.document, &env)])
        }
        _ => config(file, &readings),
    };
    Ok(print(invocation, &(PREAMBLE.to_owned() + &body)))
}

pub fn draft_flags(invocation: &Invocation, path: &Path) -> Result<u8, Usage> {
    let read = || match path == "-" {
        true => document::read_all(std::io::stdin(), MAX_HELP_BYTES),
        false => document::read_text(path, MAX_HELP_BYTES),
    };
    let text = invocation.signals.interruptible(read).map_err(|error| files::cannot_read(path, &error))?;
    let advice = "found no flag in the help text; many programs print theirs on stderr, so try PROGRAM --help 2>&1";
    Ok(print(invocation, &help::draft(&text).ok_or(Usage(advice.to_owned()))?))
}

/// The lines of a pasted value are read as keys, and a draft would print them as names.
fn drop_pasted_lines(reading: &mut Reading) {
    let lines = reading.pasted_lines();
    let source = &reading.document.sources[0];
    let Some(Node { value: Value::Map(map), .. }) = &mut reading.document.root else { return };
    let line_of = |key: Span| source.line_at(key.start as usize).0;
    let dropped = Vec::from_iter(map.values().map(|entry| line_of(entry.key)).filter(|line| lines.contains(line)));
    map.retain(|_, entry| !lines.contains(&line_of(entry.key)));
    if let Some(first) = dropped.iter().min() {
        log::warn(&format!(
            "{}:{first}: left out {} that may be part of a value, and not a key; {}",
            source.name,
            text::count(dropped.len(), "line"),
            pasted::remedy(reading.format)
        ));
    }
}

/// Drafts rules for the first container of each pod, since the others are mostly sidecars.
fn workloads(readings: &[Reading]) -> Option<String> {
    let mut stores = Stores::default();
    let mut containers = Vec::new();
    for object in readings.iter().flat_map(|reading| kube::objects_in(&reading.document)) {
        containers.extend(kube::containers(&object).into_iter().next());
        if let Some(store) = Store::of(&object) {
            stores.add(&object, store);
        }
    }
    let names: indexmap::IndexSet<String> =
        containers.iter().map(|container| regex::escape(&container.identity.name)).collect();
    let pattern = Toml::from(format!("^({})$", Vec::from_iter(names).join("|")));
    let mut envs: Vec<_> = containers.iter().map(|container| container.environment(&stores)).collect();
    let mut narrower = Narrower::default();
    for env in &mut envs {
        narrower.narrow(env, 0, |_, _| false);
    }
    (!envs.is_empty()).then(|| format!("\n[[match]]\nname = {pattern}\n{}", variables(&envs)))
}

/// Drafts a rule for each variable. It is required if every environment has it, and typed if all its values agree.
fn variables(envs: &[Environment]) -> String {
    let mut values: IndexMap<&str, Vec<Option<&str>>> = IndexMap::new();
    for env in envs {
        let is_own = |name: &str| {
            !AMBIENT.split(' ').any(|ambient| ambient == name)
                && !AMBIENT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                && !preflight::is_link(name, env)
                && !env.value(name).is_some_and(|value| pasted::is_encoded(name, value))
        };
        for (name, variable) in env.iter().filter(|(name, _)| is_own(name)) {
            values.entry(name).or_default().push(variable.value.as_deref());
        }
    }
    values.sort_keys();
    let mut alike = HashMap::<_, Vec<_>>::new();
    for env in envs {
        alike.entry(env.shared_sets()).or_default().push(env);
    }
    let is_in_all =
        |name| alike.values().all(|group| group[0].is_shared(name) || group.iter().all(|env| env.get(name).is_some()));
    let rules = values.iter().map(|(name, values)| {
        let kind = guess(name, &values.iter().flatten().copied().collect::<Vec<_>>());
        format!("\n[env.{}]\n{}\n", key(name), settings(name, kind, is_in_all(name)).join("\n"))
    });
    rules.collect()
}

fn config(file: &FileOption, readings: &[Reading]) -> String {
    let mut lines = Vec::new();
    let roots: Vec<&Node> =
        readings.iter().filter_map(|reading| reading.document.root.as_ref()).filter(|root| !root.is_null()).collect();
    // A rule must hold for every document of its file, so a file with several documents gets no rules for keys.
    if let [root] = roots[..] {
        leaves(root, "", &mut lines);
    }
    let format = readings.first().map(|reading| reading.format.name()).unwrap_or_default();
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

/// Returns the name of the first type that suits the name and that all the values have.
fn guess(name: &str, values: &[&str]) -> &'static str {
    let name = name.to_uppercase();
    if values.is_empty() || suspicions::is_secret_name(&name) || name.contains("VERSION") || name.ends_with("TAG") {
        return "any";
    }
    let candidates = [
        ("port", Type::Port, name.ends_with("PORT")),
        ("int", Type::Int, true),
        ("bool", Type::Bool, true),
        ("duration", Type::Duration, true),
        ("url", Type::Url, values.iter().all(|value| value.contains("://"))),
        ("cidr", Type::Cidr, true),
        ("host", Type::Host, name.ends_with("HOST")),
        ("image", Type::Image, name.ends_with("IMAGE")),
    ];
    let all_are = |kind| values.iter().all(|value| types::check(&Rule { kind, ..Rule::default() }, value).is_ok());
    candidates.into_iter().find(|&(_, kind, is_likely)| is_likely && all_are(kind)).map_or("any", |(name, ..)| name)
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
