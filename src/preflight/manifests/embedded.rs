//! The documents inside ConfigMaps and Secrets, with their findings placed in the user's file.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use crate::document::{Environment, Format, Location, Stream};
use crate::kube::{Container, Item, Store, Stores};
use crate::policy::{FileRule, Holder, Policy, RuleId};
use crate::preflight::files::{self, Compared, Origin, Reading};
use crate::preflight::values::Values;
use crate::preflight::{Finding, compare, host};

/// The ConfigMaps and Secrets that the containers of the input mount, each by its index in [`Stores`].
#[derive(Default)]
pub struct Mounted {
    stores: HashSet<usize>,
    /// The keys that a rule has checked, by their index in the store.
    claimed: HashSet<(usize, usize)>,
    /// The keys that a mount puts at a rule's path, by the rule's address, the store and the mount's layout.
    matches: HashMap<(usize, usize, String), Rc<[usize]>>,
    /// By the rule's address, the store and the key. Many pods may mount one file, which is checked once.
    checked: HashMap<(usize, usize, usize), Checked>,
}

struct Checked {
    /// The variables that the file may refer to.
    names: Vec<String>,
    /// For each set of their values, the keys that comparisons need.
    keys: HashMap<String, Vec<Compared>>,
}

impl Mounted {
    pub fn forget_checks(&mut self) {
        self.matches.clear();
        self.checked.clear();
    }
}

impl Checked {
    fn new(text: &str) -> Self {
        let name = |after: &str| {
            let name = after
                .trim_start_matches(['{', '?', ' ', '"'])
                .split(|c: char| !c.is_alphanumeric() && !"_.-".contains(c));
            let whole = { name }.next().unwrap_or_default();
            [whole, whole.split(['.', '-']).next().unwrap_or_default()].map(str::to_owned)
        };
        let names: indexmap::IndexSet<_> = text.split('$').skip(1).flat_map(name).collect();
        Self { names: names.into_iter().collect(), keys: HashMap::new() }
    }
}

/// Checks the files that the container will find at the paths which its policy names.
pub fn check_mounts(
    container: &Container,
    values: &mut Values,
    stores: &Stores,
    mounted: &mut Mounted,
) -> Vec<Finding> {
    let (policy, env) = (values.policy, values.env());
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
            let address = std::ptr::from_ref(rule).addr();
            let matching = mounted.matches.entry((address, index, mount.layout())).or_insert_with(|| {
                let is_at_path = |key: &str| mount.paths_of(key).iter().any(|path| glob.matches(path));
                store.items.keys().enumerate().filter(|(_, key)| is_at_path(key)).map(|(at, _)| at).collect()
            });
            for &at in Rc::clone(matching).iter() {
                is_found = true;
                mounted.claimed.insert((index, at));
                let Some((key, item)) = store.items.get_index(at) else { continue };
                let new = || Checked::new(item.text.as_deref().unwrap_or_default());
                let checked = mounted.checked.entry((address, index, at)).or_insert_with(new);
                let state = checked.names.iter().map(|name| format!("{:?}", env.lookup(name))).collect();
                let keys = checked.keys.entry(state).or_insert_with(|| {
                    let (found, keys) = check_item(policy, store, key, item, vec![rule], env);
                    findings.extend(found);
                    keys
                });
                findings
                    .extend(compare::with_keys(values, keys).into_iter().map(|found| found.within(&container.title)));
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
    let unknown = Environment::unknown();
    let mut findings = Vec::new();
    for (at, (key, item)) in store.items.iter().enumerate() {
        // If no container in the input mounts the store, a rule can be matched only by the key's name.
        let is_for = |rule: &&FileRule| match rule.inside.is_empty() {
            true => !mounted.stores.contains(&index) && rule.has_name(key),
            false => rule.inside.iter().any(|holder| holds(holder, store, key)),
        };
        if !mounted.claimed.contains(&(index, at)) {
            let (found, keys) =
                check_item(policy, store, key, item, policy.file.iter().filter(is_for).collect(), &unknown);
            findings.extend(found);
            let compared = compare::with_keys(&mut Values::new(policy, &unknown), &keys);
            findings.extend(compared.into_iter().map(|found| found.within(&store.title)));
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

/// Also returns the keys that comparisons need.
fn check_item(
    policy: &Policy,
    store: &Store,
    key: &str,
    item: &Item,
    rules: Vec<&FileRule>,
    env: &Environment,
) -> (Vec<Finding>, Vec<Compared>) {
    let format = rules.iter().find_map(|rule| rule.format()).or_else(|| Format::of_name(key));
    let (Some(text), Some(format)) = (&item.text, format) else { return Default::default() };
    let mut keys = Vec::new();
    let origin = Origin::Embedded { is_secret: store.is_secret() };
    let each = Stream::new(text.as_bytes(), key, None, format).map(|source| match source {
        Ok(source) => {
            let reading = Reading::new(source, format, origin, env, rules.clone());
            keys.extend(reading.compared(policy));
            reading.check()
        }
        Err(error) => vec![files::unreadable(key, format, &error)],
    });
    let may_be_lenient = rules.is_empty() && format == Format::Json;
    let soften = |finding: Finding| match finding.rule {
        RuleId::FileSyntax if may_be_lenient && has_trailing_comma(text) => {
            finding.suspicion().cause("it has a trailing comma, which only some readers of JSON take")
        }
        _ => finding,
    };
    let findings = each.flatten().map(|finding| place(soften(finding), store, key, item)).collect();
    for variable in keys.iter_mut().filter_map(|(_, variable)| variable.as_mut()) {
        variable.location = outer_location(&variable.location, item);
    }
    (findings, keys)
}

fn has_trailing_comma(json: &str) -> bool {
    json.split(',').skip(1).any(|after| after.trim_start().starts_with([']', '}']))
}

/// Moves a finding from its line in the embedded document to the matching line of the manifest.
fn place(finding: Finding, store: &Store, key: &str, item: &Item) -> Finding {
    let location = outer_location(&finding.location, item);
    let line = finding.location.line.filter(|_| item.block.is_none()).map(|line| format!("line {line} of "));
    let earlier_line = finding.earlier_line.zip(item.block).map(|(line, (first, _))| first + line - 1);
    let within = format!("{}{key} of {}", line.unwrap_or_default(), store.title);
    Finding { earlier_line, ..finding.at(location) }.within(&within)
}

fn outer_location(inner: &Location, item: &Item) -> Location {
    let inner = inner.clone();
    let Some((first, indentation)) = item.block else {
        return Location { excerpt: inner.excerpt, is_public: inner.is_public, ..item.location.clone() };
    };
    Location {
        file: item.location.file.clone(),
        line: inner.line.map(|line| first + line - 1).or(item.location.line),
        column: inner.column.map(|column| column + indentation),
        ..inner
    }
}
