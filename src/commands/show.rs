//! `unwedge show`: prints a file as its program will read it.

use serde_json::Value;

use super::{deliver, files};
use crate::cli::{FileOption, Usage};
use crate::document::{Environment, Flaw, Stream};
use crate::policy::{Policy, RuleId, Severity};
use crate::preflight::files::{Reading, unreadable};
use crate::preflight::{self, Finding};
use crate::report::{Report, log, sink};
use crate::sys::Invocation;

pub fn show(invocation: &Invocation, file: &FileOption) -> Result<u8, Usage> {
    let code = invocation.signals.interruptible(|| print_tree(file, &Environment::from_entries(&invocation.env)))?;
    Ok(deliver(invocation, code))
}

fn print_tree(file: &FileOption, env: &Environment) -> Result<u8, Usage> {
    let (readings, mut found) = read(file, env)?;
    let mut flaws = readings.iter().flat_map(|reading| &reading.document.problems).map(|problem| problem.flaw);
    let has_failed =
        !found.is_empty() || flaws.any(|flaw| matches!(flaw, Flaw::Syntax | Flaw::Limit | Flaw::Unresolved));
    found.extend(readings.iter().flat_map(|reading| reading.problems(true)));
    // A tree with an unresolved substitution cannot be shown, so that is an error here.
    let raise =
        |found: Finding| if found.rule == RuleId::FileUnresolved { found.severity(Severity::Error) } else { found };
    let found = preflight::settle(&Policy::default(), found.into_iter().map(raise).collect());
    for finding in &Report::of_check(found, false).findings {
        log::finding(finding);
    }
    if has_failed {
        return Ok(78);
    }
    let trees = readings.into_iter().filter_map(|reading| serde_json::to_value(&reading.document.root).ok());
    let mut trees: Vec<Value> = trees.filter(|tree| !tree.is_null()).collect();
    for tree in &mut trees {
        mask_secrets(tree);
    }
    let whole = if trees.len() > 1 { trees.into() } else { trees.pop().unwrap_or_default() };
    sink::STDOUT.push(format!("{whole:#}\n").as_bytes());
    Ok(0)
}

/// Returns each document of one file, and a finding if the rest of the file could not be read.
pub(super) fn read<'a>(file: &FileOption, env: &'a Environment) -> Result<(Vec<Reading<'a>>, Vec<Finding>), Usage> {
    let input = files::single(&file.path, file.read_as)?;
    let mut readings = Vec::new();
    let mut found = Vec::new();
    for source in Stream::new(files::open(&input)?, &input.name, input.path.clone(), input.format) {
        match source {
            Ok(source) => readings.push(Reading::new(source, input.format, input.origin, env, Vec::new())),
            Err(error) => found.push(unreadable(&input.name, input.format, &error)),
        }
    }
    Ok((readings, found))
}

/// Masks Secrets at any depth, since lists, templates and custom resources hold them too.
fn mask_secrets(tree: &mut Value) {
    match tree["kind"].as_str() {
        Some("Secret") => mask_secret(tree),
        Some("SecretList") => tree.get_mut("items").into_iter().flat_map(children).for_each(mask_secret),
        _ => children(tree).for_each(mask_secrets),
    }
}

fn mask_secret(secret: &mut Value) {
    // kubectl keeps a copy of the whole object in its last-applied-configuration annotation.
    for path in ["/data", "/stringData", "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration"] {
        match secret.pointer_mut(path) {
            Some(Value::Object(section)) => section.values_mut().for_each(|value| *value = "***".into()),
            Some(Value::Null) | None => {}
            Some(other) => *other = "***".into(),
        }
    }
}

fn children(tree: &mut Value) -> Box<dyn Iterator<Item = &mut Value> + '_> {
    match tree {
        Value::Array(items) => Box::new(items.iter_mut()),
        Value::Object(map) => Box::new(map.values_mut()),
        _ => Box::new(std::iter::empty()),
    }
}
