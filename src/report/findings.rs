//! Writes findings as text, and chooses among the formats for machines.

use super::ci;
use crate::document::Location;
use crate::preflight::Finding;
use crate::text::{self, escape};

const RED: &str = "1;31";
const YELLOW: &str = "1;33";
const BLUE: &str = "1;34";

#[derive(Debug, Default, Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Json,
    Sarif,
    Github,
}

/// Returns what is printed on stdout. The text format has nothing there, because it goes to the log.
pub fn for_machines(format: Format, findings: &[Finding]) -> Option<String> {
    match format {
        Format::Text => None,
        Format::Json => Some(format!("{:#}\n", serde_json::json!({ "findings": findings }))),
        Format::Sarif => Some(ci::sarif(findings)),
        Format::Github => Some(ci::github(findings)),
    }
}

pub fn severity(finding: &Finding) -> &'static str {
    if finding.is_error() { "error" } else { "warning" }
}

/// Writes a finding without its quoted line, for the termination message.
pub fn brief(finding: &Finding) -> String {
    let location = Location { excerpt: None, ..finding.location.clone() };
    text(&finding.clone().at(location), false)
}

pub fn text(finding: &Finding, has_colour: bool) -> String {
    let paint =
        |colour: &str, text: &str| if has_colour { format!("\x1b[{colour}m{text}\x1b[0m") } else { text.to_owned() };
    let tone = if finding.is_error() { RED } else { YELLOW };
    let detail = |label: &str, detail: &Option<String>| {
        Some(format!("  {} {}", paint(BLUE, &format!("{label:6}")), escape(detail.as_ref()?)))
    };
    let title = paint(tone, &format!("{}[{}]", severity(finding), finding.rule.name()));
    let bar = paint(BLUE, "|");
    let quoted = finding
        .location
        .quoted()
        .map(|(line, carets)| format!("       {bar} {line}\n       {bar} {}", paint(tone, &carets)));
    let lines = [
        Some(format!("{title} {}", headline(finding))),
        detail("at:", &place(finding)),
        quoted,
        detail("cause:", &finding.cause),
        detail("fix:", &finding.fix),
    ];
    Vec::from_iter(lines.into_iter().flatten()).join("\n")
}

pub fn headline(finding: &Finding) -> String {
    escape(&format!("{}: {}", finding.subject, finding.message))
}

fn place(finding: &Finding) -> Option<String> {
    let file = finding.location.file.as_ref()?;
    Some(finding.location.line.map_or_else(|| file.to_string(), |line| format!("{file}:{line}")))
}

/// Counts the findings in words, as in "2 errors and 1 warning".
pub fn tally(findings: &[Finding]) -> String {
    if findings.is_empty() {
        return "nothing wrong".to_owned();
    }
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    let counts = [(errors, "error"), (findings.len() - errors, "warning")];
    text::list(counts.iter().filter(|(n, _)| *n > 0).map(|(n, noun)| text::count(*n, noun)), "and")
}
