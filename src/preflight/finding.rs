//! One thing that preflight found wrong.

use serde::Serialize;

use crate::document::Location;
use crate::document::edit::Edit;
use crate::policy::{RuleId, Severity};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    pub rule: RuleId,
    pub severity: Severity,
    pub subject: String,
    #[serde(flatten)]
    pub location: Location,
    pub message: String,
    pub cause: Option<String>,
    pub fix: Option<String>,
    /// The object or embedded file that it is in. [`super::settle`] moves this into the message.
    #[serde(skip)]
    pub within: String,
    /// The line on which the same key was given before. [`super::settle`] moves this into the message too.
    #[serde(skip)]
    pub earlier_line: Option<usize>,
    /// What `--fix` does about it.
    #[serde(skip)]
    pub edit: Option<Edit>,
    /// It merely looks wrong, so a supervised run mentions it only if the child fails.
    #[serde(skip)]
    pub(super) is_suspicion: bool,
}

impl Finding {
    pub fn new(rule: RuleId, subject: &str, message: impl Into<String>) -> Self {
        Self {
            rule,
            severity: Severity::Error,
            subject: subject.to_owned(),
            location: Location::default(),
            message: message.into(),
            cause: None,
            fix: None,
            within: String::new(),
            earlier_line: None,
            edit: None,
            is_suspicion: false,
        }
    }

    pub fn at(self, location: Location) -> Self {
        Self { location, ..self }
    }

    pub fn within(self, within: &str) -> Self {
        Self { within: within.to_owned(), ..self }
    }

    pub fn edit(self, edit: Edit) -> Self {
        Self { edit: Some(edit), ..self }
    }

    pub fn severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub fn suspicion(self) -> Self {
        Self { severity: Severity::Warning, is_suspicion: true, ..self }
    }

    pub fn cause(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    /// Fills in the cause and the fix where there is none yet.
    pub fn or_advice(self, cause: &Option<String>, fix: &Option<String>) -> Self {
        Self { cause: self.cause.or_else(|| cause.clone()), fix: self.fix.or_else(|| fix.clone()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn is_quiet(&self) -> bool {
        self.is_suspicion && !self.is_error()
    }
}
