//! Findings in words, and as JSON.

use crate::preflight::Finding;
use crate::text::{self, escape};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
}

pub fn text(finding: &Finding) -> String {
    let severity = if finding.is_error() { "error" } else { "warning" };
    let mut lines = vec![format!("{severity}[{}] {}", finding.rule.name(), headline(finding))];
    let details = [("at:", &place(finding)), ("cause:", &finding.cause), ("fix:", &finding.fix)];
    lines
        .extend(details.iter().filter_map(|(label, detail)| Some(format!("  {label:6} {}", escape(detail.as_ref()?)))));
    lines.join("\n")
}

pub fn headline(finding: &Finding) -> String {
    escape(&format!("{}: {}", finding.subject, finding.message))
}

fn place(finding: &Finding) -> Option<String> {
    let file = finding.location.file.as_ref()?;
    Some(finding.location.line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
}

pub fn json(findings: &[Finding]) -> String {
    format!("{:#}\n", serde_json::json!({ "findings": findings }))
}

/// "2 errors and 1 warning".
pub fn tally(findings: &[Finding]) -> String {
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    let counts = [(errors, "error"), (findings.len() - errors, "warning")];
    match text::list(counts.iter().filter(|(n, _)| *n > 0).map(|(n, noun)| text::count(*n, noun)), "and") {
        none if none.is_empty() => "nothing wrong".to_owned(),
        some => some,
    }
}
