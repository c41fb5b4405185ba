//! Writes findings for CI systems, as SARIF 2.1.0 or as GitHub's workflow commands.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::findings::{headline, severity};
use crate::policy::RuleId;
use crate::preflight::Finding;
use crate::text::escape;

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

fn message(finding: &Finding) -> String {
    let details = [("cause", &finding.cause), ("fix", &finding.fix)];
    let details = details.iter().filter_map(|(label, detail)| Some(format!("\n{label}: {}", escape(detail.as_ref()?))));
    headline(finding) + &details.collect::<String>()
}

pub fn sarif(findings: &[Finding]) -> String {
    let rules = RuleId::ALL.iter().filter(|id| findings.iter().any(|finding| finding.rule == **id)).map(|id| {
        let about = id.about();
        let help = format!("{} To allow it, give --allow {}.", about.why, id.name());
        json!({
            "id": id.name(),
            "shortDescription": { "text": about.summary },
            "fullDescription": { "text": about.why },
            "help": { "text": help },
        })
    });
    let driver = json!({ "name": "unwedge", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules) });
    let results = Vec::from_iter(findings.iter().map(result));
    let run = json!({ "tool": { "driver": driver }, "columnKind": "unicodeCodePoints", "results": results });
    let log = json!({ "$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run] });
    format!("{log:#}\n")
}

fn result(finding: &Finding) -> Value {
    let location = &finding.location;
    // GitHub refuses a result that has no file and line, so one about the environment is given a stand-in.
    let file = location.file.as_deref().unwrap_or("environment");
    let path = utf8_percent_encode(file.trim_start_matches("./"), ESCAPED_IN_PATHS);
    let uri = format!("{}{path}", if file.starts_with('/') { "file://" } else { "" });
    let region = json!({ "startLine": location.line.unwrap_or(1), "startColumn": location.column.unwrap_or(1) });
    let physical = json!({ "artifactLocation": { "uri": uri }, "region": region });
    let place = json!({ "logicalLocations": [{ "name": finding.subject }], "physicalLocation": physical });
    // A viewer would take `[a](b)` in a key for a link.
    let text = message(finding).replace("](", "\\](");
    json!({ "ruleId": finding.rule.name(), "level": severity(finding), "message": { "text": text }, "locations": [place] })
}

/// Each finding takes one line, so that text from the user's files can never begin a command of its own.
pub fn github(findings: &[Finding]) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let command = |finding: &Finding| {
        let location = &finding.location;
        let number = |number: Option<usize>| number.map(|number| number.to_string());
        let properties = [
            ("file", location.file.as_deref().map(escape)),
            ("line", number(location.line)),
            ("col", number(location.column)),
            ("title", Some(finding.rule.name().to_owned())),
        ];
        let properties = properties.iter().filter_map(|(name, value)| {
            Some(format!("{name}={}", data(value.as_ref()?).replace(':', "%3A").replace(',', "%2C")))
        });
        format!("::{} {}::{}\n", severity(finding), Vec::from_iter(properties).join(","), data(&message(finding)))
    };
    findings.iter().map(command).collect()
}
