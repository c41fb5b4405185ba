//! The documents inside ConfigMaps and Secrets, with their findings placed in the user's file.

use std::collections::HashSet;

use crate::document::{Environment, Format, Location, Stream};
use crate::kube::{Container, Item, Store, Stores};
use crate::policy::{FileRule, Holder, Policy, RuleId};
use crate::preflight::files::{self, Origin, Reading};
use crate::preflight::{Finding, host};

/// The ConfigMaps and Secrets that the containers of the input mount, each by its index in [`Stores`].
#[derive(Default)]
pub struct Mounted {
    stores: HashSet<usize>,
    /// The keys that a rule has checked, by their index in the store.
    claimed: HashSet<(usize, usize)>,
}

/// Checks the files that the container will find at the paths which its policy names.
pub fn check_mounts(
    policy: &Policy,
    container: &Container,
    env: &Environment,
    stores: &Stores,
    mounted: &mut Mounted,
) -> Vec<Finding> {
    let mounts: Vec<_> = container.mounts.iter().map(|mount| (mount, container.store(&mount.from, stores))).collect();
    mounted.stores.extend(mounts.iter().filter_map(|(_, index)| *index));
    let mut findings = Vec::new();
    for (rule, glob) in policy.file.iter().filter_map(|rule| Some((rule, rule.path()?))) {
        let mut is_found = false;
        let mut lacking = None;
        for (mount, index) in &mounts {
            let source = index.map(|index| (index, &stores.all[index]));
            let is_promised = glob.is_literal() && mount.promises(glob.as_str());
            let is_closed = source.is_some_and(|(_, store)| !store.may_be_filled);
            is_found |= glob.as_str() == mount.directory && !(is_promised && is_closed);
            let Some((index, store)) = source else { continue };
            for (at, (key, item)) in store.items.iter().enumerate() {
                if mount.paths_of(key).iter().any(|path| glob.matches(path)) {
                    is_found = true;
                    mounted.claimed.insert((index, at));
                    findings.extend(check_item(store, key, item, vec![rule], env));
                }
            }
            let is_here = glob.is_literal()
                && glob.as_str().rsplit_once('/').is_some_and(|(directory, _)| directory == mount.directory);
            lacking = lacking.or(((is_promised || is_here && mount.is_alone) && is_closed).then_some(store));
        }
        if let Some(store) = lacking.filter(|_| !is_found && !rule.optional) {
            let message = format!("{} is mounted there, and gives no such file", store.title);
            findings.push(
                Finding::new(RuleId::FileMissing, glob.as_str(), message)
                    .at(container.location.clone())
                    .within(&container.title),
            );
        }
    }
    findings
}

/// Checks every other key that a rule names, or whose name tells its format.
pub fn check_unclaimed(policy: &Policy, index: usize, store: &Store, mounted: &Mounted) -> Vec<Finding> {
    let mut unknown = Environment::default();
    unknown.open("");
    let mut findings = Vec::new();
    for (at, (key, item)) in store.items.iter().enumerate() {
        // If no container in the input mounts the store, a rule can be matched only by the key's name.
        let is_for = |rule: &&FileRule| match rule.inside.is_empty() {
            true => !mounted.stores.contains(&index) && rule.has_name(key),
            false => rule.inside.iter().any(|holder| holds(holder, store, key)),
        };
        if !mounted.claimed.contains(&(index, at)) {
            findings.extend(check_item(store, key, item, policy.file.iter().filter(is_for).collect(), &unknown));
        }
    }
    findings.extend(mismatched_key(store));
    findings
}

fn holds(holder: &Holder, store: &Store, key: &str) -> bool {
    holder.key.matches(key)
        && holder.kind.is_none_or(|kind| kind == store.kind)
        && holder.name.as_ref().is_none_or(|name| name.matches(&store.name))
        && holder
            .label
            .as_ref()
            .is_none_or(|label| label.accepts(store.labels.get(&label.key).map(|value| value.as_str())))
}

fn mismatched_key(store: &Store) -> Option<Finding> {
    let certificate = store.items.get("tls.crt")?;
    let key = store.items.get("tls.key")?;
    let finding =
        Finding::new(RuleId::HostCertificate, "tls.key", "is not the key of tls.crt").at(key.location.clone());
    (!host::key_matches(certificate.text.as_ref()?, key.text.as_ref()?)?).then(|| finding.within(&store.title))
}

fn check_item(store: &Store, key: &str, item: &Item, rules: Vec<&FileRule>, env: &Environment) -> Vec<Finding> {
    let format = rules.iter().find_map(|rule| rule.format()).or_else(|| Format::of_name(key));
    let (Some(text), Some(format)) = (&item.text, format) else { return Vec::new() };
    let origin = Origin::Embedded { is_secret: store.is_secret() };
    let each = Stream::new(text.as_bytes(), key, None, format).map(|source| match source {
        Ok(source) => Reading::new(source, format, origin, env, rules.clone()).check(),
        Err(error) => vec![files::unreadable(key, format, &error)],
    });
    let may_be_lenient = rules.is_empty() && format == Format::Json;
    let soften = |finding: Finding| match finding.rule {
        RuleId::FileSyntax if may_be_lenient && has_trailing_comma(text) => {
            finding.suspicion().cause("it has a trailing comma, which only some readers of JSON take")
        }
        _ => finding,
    };
    each.flatten().map(|finding| place(soften(finding), store, key, item)).collect()
}

fn has_trailing_comma(json: &str) -> bool {
    json.split(',').skip(1).any(|after| after.trim_start().starts_with([']', '}']))
}

/// Moves a finding from its line in the embedded document to the matching line of the manifest.
fn place(finding: Finding, store: &Store, key: &str, item: &Item) -> Finding {
    let inner = finding.location.clone();
    let Some((first, indentation)) = item.block else {
        let line = inner.line.map(|line| format!("line {line} of ")).unwrap_or_default();
        let location = Location { excerpt: inner.excerpt, is_public: inner.is_public, ..item.location.clone() };
        return Finding { earlier_line: None, ..finding.at(location) }
            .within(&format!("{line}{key} of {}", store.title));
    };
    let outer = |line: usize| first + line - 1;
    let location = Location {
        file: item.location.file.clone(),
        line: inner.line.map(outer).or(item.location.line),
        column: inner.column.map(|column| column + indentation),
        ..inner
    };
    Finding { earlier_line: finding.earlier_line.map(outer), ..finding.at(location) }
        .within(&format!("{key} of {}", store.title))
}
