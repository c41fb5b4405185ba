//! The variables that a program will see.

use std::ffi::CStr;

use indexmap::IndexMap;

use super::{Finding, Location};
use crate::document::{Lookup, dotenv};
use crate::policy::RuleId;

#[derive(Debug, Clone)]
pub struct Variable {
    /// None where it is set, but to something that cannot be known here.
    pub value: Option<String>,
    pub location: Location,
    /// It comes from a Secret, so no rule can make it public.
    pub is_secret: bool,
}

impl Variable {
    pub fn new(value: Option<String>, location: Location) -> Self {
        Self { value, location, is_secret: false }
    }
}

#[derive(Debug, Default, Clone)]
pub struct Environment {
    variables: IndexMap<String, Variable>,
    /// Any name with one of these prefixes may be set by something that is out of sight.
    open_prefixes: Vec<String>,
}

impl Environment {
    /// From `NAME=value` entries. As with getenv, the first of two with one name counts.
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

    /// From the text of a .env file, with a finding for each line that cannot be read.
    pub fn from_dotenv(file: &str, text: &str, outer: &Self) -> (Self, Vec<Finding>) {
        let place = |line| Location { line: Some(line), column: Some(1), ..Location::of_file(file) };
        let (mut env, mut findings) = (Self::default(), Vec::new());
        for entry in dotenv::parse(text) {
            match entry {
                Ok(entry) => {
                    if let Some(value) = entry.value.or_else(|| outer.value(&entry.name).map(str::to_owned)) {
                        env.variables.insert(entry.name, Variable::new(Some(value), place(entry.line)));
                    }
                }
                Err(error) => {
                    findings.push(Finding::new(RuleId::FileSyntax, file, error.message).at(place(error.line)))
                }
            }
        }
        (env, findings)
    }

    pub fn set(&mut self, name: String, variable: Variable) {
        self.variables.insert(name, variable);
    }

    /// From here on, any name with this prefix may have any value.
    pub fn open(&mut self, prefix: &str) {
        let covered = self.variables.iter_mut().filter(|(name, _)| name.starts_with(prefix));
        covered.for_each(|(_, variable)| variable.value = None);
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
