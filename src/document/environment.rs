//! The variables that a program will see.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;

use super::{Document, Location, Lookup, Node};

#[derive(Debug, Clone)]
pub struct Variable {
    /// None if the variable is set, but to something that cannot be known here.
    pub value: Option<String>,
    pub location: Location,
    /// The value comes from a Secret, so no rule can make it public.
    pub is_secret: bool,
    /// The manifest escapes a reference as `$$(NAME)`, so a `$(NAME)` in the value is intended.
    pub is_escaped: bool,
}

impl Variable {
    pub fn new(value: Option<String>, location: Location) -> Self {
        Self { value, location, is_secret: false, is_escaped: false }
    }
}

pub type Variables = IndexMap<String, Variable>;

/// Each lookup searches the shared sets in turn, so any further ones are copied.
const MAX_SHARED: usize = 16;

/// Variables that many environments have, such as the keys of one ConfigMap.
#[derive(Debug, Clone)]
struct Shared {
    variables: Arc<Variables>,
    /// The indices of those that `iter` gives, if not all.
    listed: Option<Arc<[usize]>>,
    /// How many open prefixes came before it. The later ones may override its variables.
    opened: usize,
}

#[derive(Debug, Default, Clone)]
pub struct Environment {
    /// These override the shared ones, of which a later set overrides an earlier one.
    variables: Variables,
    shared: Vec<Shared>,
    /// Any name with one of these prefixes may be set by a source that cannot be read here.
    open_prefixes: Vec<String>,
}

impl Environment {
    /// An environment in which any variable may be set.
    pub fn unknown() -> Self {
        Self { open_prefixes: vec![String::new()], ..Self::default() }
    }

    /// Reads `NAME=value` entries. As with getenv, the first counts if a name is given twice.
    pub fn from_entries(entries: &[&CStr]) -> Self {
        let mut env = Self::default();
        for entry in entries {
            if let Some((name, value)) = entry.to_string_lossy().split_once('=') {
                let variable = Variable::new(Some(value.to_owned()), Location::default());
                env.variables.entry(name.to_owned()).or_insert(variable);
            }
        }
        env
    }

    /// Reads a .env file. A name with no value takes the one that it has in `outer`.
    pub fn from_dotenv(document: &Document, outer: &Self) -> Self {
        let mut env = Self::default();
        for (name, entry) in document.root.iter().flat_map(Node::entries) {
            let value = if entry.node.is_null() { outer.value(name) } else { entry.node.as_str() };
            if value.is_some() || !entry.node.is_null() {
                let source = &document.sources[0];
                let location = Location::new(source, entry.node.span, Some(entry.key));
                // What a reference was replaced with may have been a secret.
                let is_secret =
                    source.text[entry.node.span.range()].contains('$') && !value.is_some_and(|own| own.contains('$'));
                env.set(name.to_owned(), Variable { is_secret, ..Variable::new(value.map(str::to_owned), location) });
            }
        }
        env
    }

    pub fn set(&mut self, name: String, variable: Variable) {
        self.variables.insert(name, variable);
    }

    /// Sets all of `variables` without copying them.
    pub fn share(&mut self, variables: Arc<Variables>) {
        if self.shared.len() >= MAX_SHARED {
            return self.variables.extend(Variables::clone(&variables));
        }
        self.variables.retain(|name, _| !variables.contains_key(name));
        self.shared.push(Shared { variables, listed: None, opened: self.open_prefixes.len() });
    }

    /// Tells apart the environments that do not share the same sets.
    pub fn shared_sets(&self) -> Vec<usize> {
        self.shared.iter().map(|shared| Arc::as_ptr(&shared.variables).addr()).collect()
    }

    pub fn is_shared(&self, name: &str) -> bool {
        self.shared.iter().any(|shared| shared.variables.contains_key(name))
    }

    /// Records that an unreadable source may set any name with this prefix, overriding what is known so far.
    pub fn open(&mut self, prefix: &str) {
        for (_, variable) in self.variables.iter_mut().filter(|(name, _)| name.starts_with(prefix)) {
            variable.value = None;
        }
        self.open_prefixes.push(prefix.to_owned());
    }

    pub fn lookup(&self, name: &str) -> Lookup<'_> {
        match self.get(name) {
            Some(variable) => variable.value.as_deref().map_or(Lookup::Unknown, Lookup::Set),
            None if self.open_prefixes.iter().any(|prefix| name.starts_with(prefix)) => Lookup::Unknown,
            None => Lookup::Unset,
        }
    }

    pub fn get(&self, name: &str) -> Option<&Variable> {
        static UNKNOWN: LazyLock<Variable> = LazyLock::new(|| Variable::new(None, Location::default()));
        self.variables.get(name).or_else(|| {
            let (shared, variable) = self.shared.iter().rev().find_map(|set| Some((set, set.variables.get(name)?)))?;
            let may_be_overridden = self.open_prefixes[shared.opened..].iter().any(|prefix| name.starts_with(prefix));
            Some(if may_be_overridden { &UNKNOWN } else { variable })
        })
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.get(name)?.value.as_deref()
    }

    /// Gives each variable, except for those that a [`Narrower`] has left out.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Variable)> {
        let shared = self.shared.iter().enumerate().flat_map(move |(rank, shared)| {
            let all = 0..if shared.listed.is_none() { shared.variables.len() } else { 0 };
            let listed = shared.listed.iter().flat_map(|listed| listed.iter().copied());
            let names = all.chain(listed).filter_map(|index| Some(shared.variables.get_index(index)?.0));
            names.filter(move |name| !self.overrides(rank, name)).filter_map(|name| Some((name, self.get(name)?)))
        });
        shared.chain(&self.variables).map(|(name, variable)| (name.as_str(), variable))
    }

    /// Whether something overrides a variable of the shared set of this rank.
    fn overrides(&self, rank: usize, name: &str) -> bool {
        self.variables.contains_key(name) || self.shared[rank + 1..].iter().any(|set| set.variables.contains_key(name))
    }
}

/// Keeps a set of variables from being gone through again for each environment that shares it.
#[derive(Default)]
pub struct Narrower {
    /// By the address of a set, and the purpose for which it was seen.
    seen: HashMap<(usize, usize), Arc<[usize]>>,
}

impl Narrower {
    /// The first environment that has a set lists all of it. Later ones list only the variables that pass
    /// `matters_again`, and those that the first overrode.
    pub fn narrow(&mut self, env: &mut Environment, purpose: usize, matters_again: impl Fn(&str, &Variable) -> bool) {
        for (rank, address) in env.shared_sets().into_iter().enumerate() {
            env.shared[rank].listed = self.seen.get(&(address, purpose)).cloned();
            self.seen.entry((address, purpose)).or_insert_with(|| {
                let is_listed =
                    |(name, variable): (&String, &Variable)| env.overrides(rank, name) || matters_again(name, variable);
                let all = env.shared[rank].variables.iter().enumerate();
                all.filter(|(_, entry)| is_listed(*entry)).map(|(index, _)| index).collect()
            });
        }
    }
}
