//! Works out from a flag's placeholder, default and description what it takes.

use std::sync::LazyLock;

use regex::Regex;
use toml::Value as Toml;

use super::entries::Entry;
use super::regex;
use super::usage::Style;
use crate::policy::{Dialect, Rule, Type};
use crate::preflight::suspicions::is_secret_name;
use crate::types;

/// Placeholders that can only stand for a number.
const COUNTS: &str = "n num number int integer float count";
/// Words that, in a placeholder, make a number for a default more than a coincidence.
const MEASURES: &str = "n num number int integer float count port seconds secs retries workers threads jobs";

#[derive(PartialEq)]
enum Kind {
    Text,
    Bool(&'static str),
    Int {
        is_signed: bool,
    },
    Number,
    /// A number that may have a unit.
    Amount,
    Duration,
    Ip,
    Choice(Vec<String>),
}

pub struct Guesser {
    style: Style,
    /// Some duration is printed as Go's own type never is, so the program has a type with further units.
    has_other_durations: bool,
}

impl Guesser {
    pub fn new(style: Style, entries: &[Entry]) -> Self {
        let is_foreign = |entry: &Entry| {
            entry.placeholder == " duration"
                && default_of(entry).is_some_and(|value| value.ends_with(['m', 'h', 'd', 'w', 'y']))
        };
        Self { style, has_other_durations: entries.iter().any(is_foreign) }
    }

    /// The lines of the flag's rule.
    pub fn settings(&self, entry: &Entry) -> Vec<String> {
        let (takes, kind) = match self.style {
            Style::Go | Style::Pflag => by_type(entry),
            Style::Kingpin | Style::Kubectl | Style::GoByHand => by_default(entry, self.style),
            Style::Argparse | Style::Clap | Style::Other => by_placeholder(entry, self.style),
        };
        let is_public = kind != Kind::Text && !is_secret_name(&entry.names[0]);
        let implied = match kind {
            Kind::Text => "optional",
            Kind::Bool(_) => "attached",
            _ => "value",
        };
        let mut lines = self.type_settings(kind);
        if takes != implied {
            lines.push(format!("takes = \"{takes}\""));
        }
        if self.style == Style::Kingpin && takes == "value" && !entry.placeholder.ends_with("...") {
            lines.push("repeats = false".to_owned());
        }
        lines.extend(is_public.then(|| "public = true".to_owned()));
        lines
    }

    fn type_settings(&self, kind: Kind) -> Vec<String> {
        let is_typed = matches!(self.style, Style::Go | Style::Pflag);
        let text = match kind {
            Kind::Text => return Vec::new(),
            Kind::Bool("") => "type = \"bool\"".to_owned(),
            Kind::Bool(dialect) => format!("type = \"bool\"\ndialect = \"{dialect}\""),
            Kind::Int { is_signed: true } => "type = \"int\"\ndialect = \"go\"".to_owned(),
            Kind::Int { is_signed: false } => "type = \"int\"\ndialect = \"go\"\nmin = 0".to_owned(),
            Kind::Number => "type = \"float\"\ndialect = \"go\"".to_owned(),
            Kind::Amount => "pattern = '[-+]?\\.?\\d.*'\ndescription = \"a number, with or without a unit\"".to_owned(),
            Kind::Duration if is_typed && !self.has_other_durations => {
                "type = \"duration\"\ndialect = \"go\"".to_owned()
            }
            Kind::Duration => "type = \"duration\"".to_owned(),
            Kind::Ip => "type = \"ip\"\nempty = \"allow\"".to_owned(),
            Kind::Choice(values) => {
                let keys = [
                    "type = \"enum\"".to_owned(),
                    format!("values = {}", Toml::from(values)),
                    "ignore_case = true".to_owned(),
                ];
                // clap's help does not show that a flag takes several values with commas between them.
                let list = format!("or = {{ type = \"list\", item = {{ {} }} }}", keys.join(", "));
                keys.into_iter().chain((self.style == Style::Clap).then_some(list)).collect::<Vec<_>>().join("\n")
            }
        };
        text.lines().map(str::to_owned).collect()
    }
}

fn default_of(entry: &Entry) -> Option<&str> {
    static DEFAULT: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?i)[(\[]default[:=]?\s+([^\s)\];]+)[)\];]"#));
    Some(DEFAULT.captures_iter(&entry.description).last()?.get(1)?.as_str())
}

/// Go's flag package and pflag print the name of the type, unless the description has a word in backquotes.
fn by_type(entry: &Entry) -> (&'static str, Kind) {
    let (name, takes) = match entry.placeholder.trim().split_once("[=") {
        Some((name, _)) => (name, "attached"),
        None => (entry.placeholder.trim(), "value"),
    };
    let is_text = default_of(entry).is_some_and(|value| value.starts_with('"'));
    match name {
        "" if takes == "value" => ("attached", Kind::Bool("go")),
        "count" => (if entry.description.contains(name) { "optional" } else { "attached" }, Kind::Text),
        _ if is_text => (takes, Kind::Text),
        "int" | "int8" | "int16" | "int32" | "int64" => (takes, Kind::Int { is_signed: true }),
        "uint" | "uint8" | "uint16" | "uint32" | "uint64" => (takes, Kind::Int { is_signed: false }),
        "float" | "float32" | "float64" => (takes, Kind::Number),
        "duration" => (takes, Kind::Duration),
        "ip" if !entry.description.split_whitespace().any(|word| word == name) => (takes, Kind::Ip),
        "string" | "strings" | "stringArray" | "value" => (takes, Kind::Text),
        // A word from the description stands there even for a switch.
        _ if takes == "value" && entry.description.contains(name) => ("optional", Kind::Text),
        _ => (takes, Kind::Text),
    }
}

/// These styles print the default in place of a type. Kingpin and kubectl put only a string in quotes.
fn by_default(entry: &Entry, style: Style) -> (&'static str, Kind) {
    static ONE_OF: LazyLock<Regex> = LazyLock::new(|| regex(r"One\s+of:\s+\[([\w\s,-]+)\]"));
    let written = entry.placeholder.trim_end_matches("...").trim_end_matches(':').trim();
    let written = written.strip_prefix('=').unwrap_or(written);
    let value = if style == Style::GoByHand { written.trim_matches('\'') } else { written };
    let is_duration = types::check(&Rule { kind: Type::Duration, ..Rule::default() }, value).is_ok();
    let is_number = types::check(&Rule { kind: Type::Float, dialect: Some(Dialect::Go), ..Rule::default() }, value)
        .is_ok()
        && value.ends_with(|c: char| c.is_ascii_digit());
    let is_switch = entry.placeholder.trim_matches(['.', ' ']).is_empty();
    match style {
        _ if matches!(value, "[=false]" | "[=true]") => ("attached", Kind::Bool("go")),
        _ if value.starts_with("[=") => ("attached", Kind::Text),
        Style::Kingpin if is_switch => ("nothing", Kind::Text),
        Style::Kingpin if matches!(value, "true" | "false") => ("value", Kind::Text),
        Style::GoByHand if is_switch || value.is_empty() => ("optional", Kind::Text),
        _ if matches!(value, "true" | "false") => ("attached", Kind::Bool("go")),
        _ if is_number && (value == "0" || style == Style::GoByHand) => ("value", Kind::Amount),
        _ if is_number => ("value", Kind::Number),
        _ if is_duration && style == Style::GoByHand => ("value", Kind::Amount),
        _ if is_duration => ("value", Kind::Duration),
        // kubectl does not show that a flag such as --dry-run may go without its value.
        Style::Kubectl if !matches!(value, "''" | "\"\"" | "[]") => ("optional", Kind::Text),
        Style::Kingpin => ("value", ONE_OF.captures(&entry.description).map_or(Kind::Text, |found| choice(&found[1]))),
        _ => ("value", Kind::Text),
    }
}

fn choice(list: &str) -> Kind {
    let values = Vec::from_iter(list.split(',').map(|value| value.trim().trim_matches('"').to_owned()));
    match &values[..] {
        [first, second] if first == "true" && second == "false" => Kind::Bool(""),
        _ if values.iter().any(|value| value.contains(['\n', '.'])) || values.len() < 2 => Kind::Text,
        _ => Kind::Choice(values),
    }
}

/// argparse and clap print a name for the value, and its choices if it has any.
fn by_placeholder(entry: &Entry, style: Style) -> (&'static str, Kind) {
    static POSSIBLE: LazyLock<Regex> = LazyLock::new(|| regex(r"\[possible\s+values:\s+([^\]]+)\]"));
    static EXPLAINED: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^- ([\w-]+)(?::|$)"));
    static OTHER_FORMS: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r#"(?i)['"`]|\b(or|auto|all|none|max|off|unlimited|inf|infinit\w+|suffix\w*|units?|percent\w*|ranges?|commas?|list)\b"#,
        )
    });
    let written = entry.placeholder.trim();
    let name = written.trim_matches(|c| "[]<>=. ".contains(c)).to_lowercase();
    let is_many = written.ends_with("...");
    let takes = match written {
        "" | "..." if style == Style::Other => return ("attached", Kind::Text),
        "" | "..." => return ("nothing", Kind::Text),
        _ if entry.placeholder.starts_with("[=") => "attached",
        _ if written.starts_with('[') && (style != Style::Other || !written.contains('|')) => "optional",
        _ if is_many
            && (style == Style::Argparse || ["cmd", "command", "arg"].iter().any(|word| name.contains(word))) =>
        {
            "rest"
        }
        // What follows the name may be the description, after a single space.
        _ if style == Style::Other && name.contains(' ') => "optional",
        _ => "value",
    };
    let description = &entry.description;
    let explained = description.split_once("Possible values:").map(|(_, list)| list);
    let braced = written.trim_start_matches('[').strip_prefix('{').and_then(|rest| rest.split_once('}'));
    let kind = if let Some((list, _)) = braced.filter(|(_, rest)| !rest.starts_with([':', '=', ','])) {
        choice(list)
    } else if let Some(found) = POSSIBLE.captures(description) {
        choice(&found[1])
    } else if let Some(list) = explained {
        choice(&Vec::from_iter(EXPLAINED.captures_iter(list).map(|found| found[1].to_owned())).join(","))
    } else {
        let has_number = default_of(entry).is_some_and(|value| value.parse::<u32>().is_ok());
        let is_measure = name.split(['_', '-']).any(|word| MEASURES.split(' ').any(|known| known == word));
        let is_count = COUNTS.split(' ').any(|known| known == name) && default_of(entry).is_none_or(|_| has_number);
        if (is_count || has_number && is_measure) && !OTHER_FORMS.is_match(description) {
            Kind::Amount
        } else {
            Kind::Text
        }
    };
    (takes, kind)
}
