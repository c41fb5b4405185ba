//! Why a value does not fit. The offending text is kept apart from the words, so that it is shown
//! only where the rule is public.

use crate::text;

#[derive(Debug)]
pub struct Mismatch {
    /// The part of a list or map that is at fault, such as "item 2".
    part: Option<String>,
    offender: String,
    /// What is wrong, such as "is not an integer". It quotes nothing from the value.
    complaint: String,
    /// General advice, which quotes nothing from the value.
    hint: Option<&'static str>,
}

impl Mismatch {
    pub(super) fn new(offender: &str, complaint: impl Into<String>) -> Self {
        Self { part: None, offender: offender.to_owned(), complaint: complaint.into(), hint: None }
    }

    pub(super) fn not(offender: &str, what: &str) -> Self {
        Self::new(offender, format!("is not {what}"))
    }

    pub(super) fn hinting(self, hint: Option<&'static str>) -> Self {
        Self { hint, ..self }
    }

    pub(super) fn within(self, outer: String) -> Self {
        Self { part: Some(self.part.map_or(outer.clone(), |inner| format!("{inner} of {outer}"))), ..self }
    }

    pub fn describe(&self, is_public: bool) -> String {
        let complaint = &self.complaint;
        match (&self.part, is_public) {
            (None, _) if self.offender.is_empty() => format!("an empty value {complaint}"),
            (Some(part), _) if self.offender.is_empty() => format!("{part} is empty, which {complaint}"),
            (None, true) => format!("{} {complaint}", text::quote(&self.offender)),
            (Some(part), true) => format!("{part}, {}, {complaint}", text::quote(&self.offender)),
            (None, false) => format!("the value {complaint}"),
            (Some(part), false) => format!("{part} {complaint}"),
        }
    }

    pub fn hint(&self, is_public: bool) -> Option<String> {
        let hint = match &self.offender {
            text if text.ends_with(['\n', '\r']) => Some("remove the trailing newline; echo -n and printf add none"),
            text if text.trim() != text && !is_public => Some("remove the white space around it"),
            _ => self.hint,
        };
        hint.map(str::to_owned)
    }
}
