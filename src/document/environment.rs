//! The variables that a program will see.

use std::ffi::CStr;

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

#[derive(Debug, Default, Clone)]
pub struct Environment {
    variables: IndexMap<String, Variable>,
    /// Any name with one of these prefixes may be set by a source that cannot be read here.
    open_prefixes: Vec<String>,
}

impl Environment {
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
        self.variables.get(name)
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.get(name)?.value.as_deref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Variable)> {
        self.variables.iter().map(|(name, variable)| (name.as_str(), variable))
    }
}
