//! A container's environment, worked out as the kubelet does. What cannot be known stays unknown.

use std::collections::HashMap;
use std::sync::Arc;

use smol_str::SmolStr;

use super::workload::{Reference, Setting};
use super::{Container, Item, Object, Store, Stores};
use crate::document::{Environment, Location, Lookup, Variable};

/// Linux refuses to execute a program with a longer variable.
const MAX_VALUE_BYTES: usize = 128 << 10;
/// The variables of a store with more keys than this are made once, and shared by the containers that take them.
const MAX_COPIED_KEYS: usize = 16;
/// The runtime or the kubelet gives every container these.
const ALWAYS_SET: [&str; 6] =
    ["PATH", "HOME", "HOSTNAME", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_PORT"];

/// One word of a command line.
#[derive(Debug, Clone)]
pub struct Word {
    /// If it is not known, this is the word as it is written, with its `$(NAME)`.
    pub text: String,
    pub location: Location,
    pub is_known: bool,
    /// Part of it comes from a Secret.
    pub is_secret: bool,
    /// The manifest escapes a reference as `$$(NAME)`, so a `$(NAME)` in the text is intended.
    pub is_escaped: bool,
}

impl From<String> for Word {
    fn from(text: String) -> Self {
        Self { text, location: Location::default(), is_known: true, is_secret: false, is_escaped: false }
    }
}

impl AsRef<str> for Word {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

/// The Services of the input, each of which gives the pods of its namespace a `NAME_PORT`.
#[derive(Default)]
pub struct Services(HashMap<(Option<SmolStr>, SmolStr), Location>);

impl Services {
    pub fn add(&mut self, object: &Object) {
        let spec = |key| object.place.node.str_at(&["spec", key]);
        if (object.group, object.kind) == ("", "Service")
            && spec("clusterIP") != Some("None")
            && spec("type") != Some("ExternalName")
            && let Some(name) = object.place.get("metadata").and_then(|metadata| metadata.get("name"))
        {
            let key = (object.namespace.map(Into::into), object.name.to_uppercase().replace('-', "_").into());
            self.0.insert(key, object.locate(name.node.span, name.key).public(true));
        }
    }

    /// Sets `name` to the link that the kubelet would give it, if the container leaves that variable unset.
    pub fn link(&self, container: &Container, name: &str, env: &mut Environment) {
        let Some(service) = name.strip_suffix("_PORT").filter(|_| container.has_service_links) else { return };
        if let Some(location) = self.0.get(&(container.namespace.clone(), service.into()))
            && env.lookup(name) == Lookup::Unset
        {
            // The address is made up, since only its shape is known. Marking it secret keeps it from being shown.
            let link =
                Variable { is_secret: true, ..Variable::new(Some("tcp://0.0.0.0:1".to_owned()), location.clone()) };
            env.set(name.to_owned(), link);
            env.set(format!("{service}_SERVICE_HOST"), Variable::new(None, location.clone()));
        }
    }
}

impl Container {
    pub fn refers_to_stores(&self) -> bool {
        !self.env_from.is_empty() || self.env.iter().any(|(_, setting, _)| matches!(setting, Setting::Key(_)))
    }

    pub fn store(&self, from: &Reference, stores: &Stores) -> Option<usize> {
        stores.find(from, self.namespace.as_deref(), self.location.file.as_deref().unwrap_or_default())
    }

    pub fn environment(&self, stores: &Stores) -> Environment {
        let store = |from| self.store(from, stores).map(|index| &stores.all[index]);
        let mut env = Environment::default();
        for (prefix, from) in &self.env_from {
            // An empty ConfigMap or Secret is a placeholder, which something in the cluster fills.
            let index = from.as_ref().and_then(|from| self.store(from, stores));
            let Some((index, store)) =
                index.map(|index| (index, &stores.all[index])).filter(|(_, store)| !store.items.is_empty())
            else {
                env.open(prefix);
                continue;
            };
            let variables = store.items.iter().map(|(key, item)| (format!("{prefix}{key}"), stored(store, item)));
            if store.items.len() > MAX_COPIED_KEYS {
                let mut made = stores.variables.borrow_mut();
                env.share(made.entry((index, prefix.clone())).or_insert_with(|| Arc::new(variables.collect())).clone());
            } else {
                variables.for_each(|(name, variable)| env.set(name, variable));
            }
        }
        for (name, setting, location) in &self.env {
            let unknown = || Variable::new(None, location.clone());
            let variable = match setting {
                Setting::Text(text) => expand(text, &env, location),
                Setting::Key(wanted) => match store(&wanted.from).map(|store| (store, store.variable(&wanted.key))) {
                    Some((store, Some(item))) => stored(store, item),
                    Some((store, None)) if !store.may_be_filled => continue,
                    _ => unknown(),
                },
                Setting::Unknown => unknown(),
            };
            env.set(name.as_str().to_owned(), variable);
        }
        for name in ALWAYS_SET {
            if env.get(name).is_none() {
                env.set(name.to_owned(), Variable::new(None, self.location.clone()));
            }
        }
        env
    }

    /// Returns the words of `command` and `args`, expanded as the kubelet does.
    pub fn words(&self, env: &Environment) -> Vec<Word> {
        let word = |(written, line): &(SmolStr, usize)| {
            let location = Location { file: self.location.file.clone(), line: Some(*line), ..Location::default() };
            let Variable { value, location, is_secret, is_escaped } = expand(written, env, &location);
            let is_known = value.is_some();
            Word { text: value.unwrap_or_else(|| written.to_string()), location, is_known, is_secret, is_escaped }
        };
        self.command.iter().map(word).collect()
    }
}

fn stored(store: &Store, item: &Item) -> Variable {
    let value = item.text.as_deref().filter(|text| text.len() <= MAX_VALUE_BYTES).map(str::to_owned);
    Variable { is_secret: store.is_secret(), ..Variable::new(value, item.location.clone()) }
}

/// Expands text as the kubelet does: `$(NAME)` takes an earlier variable's value, and `$$` becomes `$`.
fn expand(text: &str, env: &Environment, location: &Location) -> Variable {
    let mut value = String::new();
    let mut is_secret = false;
    let mut rest = text;
    // Nothing past the last `)` is searched for one, so that many unclosed references take linear time.
    let last_close = text.rfind(')').map_or(text.len(), |at| text.len() - at);
    while let Some((before, after)) = rest.split_once('$') {
        value += before;
        let reference =
            after.strip_prefix('(').filter(|inner| inner.len() >= last_close).and_then(|inner| inner.split_once(')'));
        let Some((name, tail)) = reference else {
            value.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        match env.lookup(name) {
            Lookup::Set(known) if value.len() + known.len() <= MAX_VALUE_BYTES => value += known,
            Lookup::Unset if !may_be_link(name) => value += &format!("$({name})"),
            _ => return Variable::new(None, location.clone()),
        }
        is_secret |= env.get(name).is_some_and(|variable| variable.is_secret);
        rest = tail;
    }
    Variable { is_secret, is_escaped: text.contains("$$("), ..Variable::new(Some(value + rest), location.clone()) }
}

/// Whether a Service may set this variable. The kubelet adds such links, so no manifest shows them.
pub fn may_be_link(name: &str) -> bool {
    name.ends_with("_SERVICE_HOST") || name.ends_with("_PORT") || name.contains("_PORT_")
}
