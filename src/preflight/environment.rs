//! The variables that a program will see.

use std::ffi::CStr;

use indexmap::IndexMap;

use super::{Finding, Location};
use crate::document::dotenv;
use crate::policy::RuleId;

#[derive(Debug, Clone)]
pub struct Variable {
    /// None where it is set, but to something that cannot be known here.
    pub value: Option<String>,
    pub location: Location,
}

#[derive(Debug, Default, Clone)]
pub struct Environment {
    variables: IndexMap<String, Variable>,
}

impl Environment {
    /// From `NAME=value` entries. As with getenv, the first of two with one name counts.
    pub fn from_entries(entries: &[&CStr]) -> Self {
        let mut env = Self::default();
        for entry in entries {
            if let Some((name, value)) = entry.to_string_lossy().split_once('=') {
                let variable = Variable { value: Some(value.to_owned()), location: Location::default() };
                env.variables.entry(name.to_owned()).or_insert(variable);
            }
        }
        env
    }

    /// From the text of a .env file, with a finding for each line that cannot be read.
    pub fn from_dotenv(file: &str, text: &str, outer: &Self) -> (Self, Vec<Finding>) {
        let place = |line| Location { file: Some(file.to_owned()), line: Some(line), column: Some(1) };
        let (mut env, mut findings) = (Self::default(), Vec::new());
        for entry in dotenv::parse(text) {
            match entry {
                Ok(entry) => {
                    if let Some(value) = entry.value.or_else(|| outer.value(&entry.name).map(str::to_owned)) {
                        env.variables.insert(entry.name, Variable { value: Some(value), location: place(entry.line) });
                    }
                }
                Err(error) => {
                    findings.push(Finding::new(RuleId::FileSyntax, file, error.message).at(place(error.line)))
                }
            }
        }
        (env, findings)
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
