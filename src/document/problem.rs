//! What a parser found wrong.

use super::{MAX_DEPTH, Span};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flaw {
    /// The program that reads the file fails on it.
    Syntax,
    /// A key that is given again. The span is the first one's.
    Duplicate(Span),
    /// A substitution that nothing here defines.
    Unresolved,
    /// It is read without complaint, but hardly as it was meant.
    Surprise,
    /// Past one of our limits, so not checked.
    Limit,
}

/// Its words name keys and punctuation, and never a value, which may be a secret.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    pub flaw: Flaw,
    /// Where a person should look.
    pub span: Span,
    /// The path of the key at fault, and its span. Set only for text that is surely a key, since it
    /// is printed.
    pub key: Option<(String, Span)>,
    pub message: String,
    pub fix: Option<String>,
}

impl Problem {
    pub fn new(flaw: Flaw, span: Span, message: impl Into<String>) -> Self {
        Self { flaw, span, key: None, message: message.into(), fix: None }
    }

    pub fn too_deep(span: Span) -> Self {
        Self::new(Flaw::Limit, span, format!("it is nested deeper than the limit of {MAX_DEPTH} levels"))
    }

    pub fn duplicate(path: impl Into<String>, first: Span, again: Span) -> Self {
        Self::new(Flaw::Duplicate(first), again, "is given twice").about(path, again)
    }

    pub fn about(self, path: impl Into<String>, key: Span) -> Self {
        Self { key: Some((path.into(), key)), ..self }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}
