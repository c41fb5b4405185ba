//! What a parser found wrong.

use super::{MAX_DEPTH, Span};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flaw {
    /// The program that reads the file fails on it.
    Syntax,
    /// The document is a manifest that other readers take, and kubectl fails on.
    NotForKubectl,
    /// A key that is given again. The span is that of its first use.
    Duplicate(Span),
    /// A substitution that nothing here defines.
    Unresolved,
    /// The program reads it without complaint, but probably not as the writer meant.
    Surprise,
    /// The document is past one of our limits, so it is not checked.
    Limit,
}

/// A message or a fix may quote keys and punctuation. It never quotes a value, which may be a secret.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    pub flaw: Flaw,
    /// Where a person should look.
    pub span: Span,
    /// The path of the key at fault, and its span. The path is printed, so this is set only for
    /// text that is certainly a key.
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
