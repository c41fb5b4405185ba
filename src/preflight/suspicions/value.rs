//! Damage that shows in the value alone: a trailing newline, an exponent, quotes.

use super::Suspect;
use crate::policy::RuleId;
use crate::preflight::Finding;
use crate::text;

/// Names that end in one of these words, like plural names, often get a YAML block scalar, whose final
/// newline is harmless.
const COLLECTIONS: [&str; 5] = ["LIST", "MAP", "CONFIG", "CONF", "YAML"];
/// Names whose values have quotes as part of their syntax.
const QUOTING: [&str; 8] = ["ETAG", "MATCH", "CSP", "SRC", "ANCESTORS", "OPTS", "ARGS", "FLAGS"];
/// Libraries that read each variable with their prefix as JSON or TOML, in which quotes make a string.
const TYPED_PREFIXES: [&str; 2] = ["APP_CONFIG_", "DYNACONF_"];
const CSP_KEYWORDS: [&str; 3] = ["'self'", "'none'", "'unsafe-"];

pub fn newline(suspect: &Suspect) -> Option<Finding> {
    let line = suspect.value.trim_end_matches(['\n', '\r']);
    let word = ["Bearer ", "Basic "].iter().find_map(|scheme| line.strip_prefix(scheme)).unwrap_or(line);
    if line == suspect.value
        || word.is_empty()
        || word.contains(char::is_whitespace)
        || word.starts_with(['{', '[', '<'])
    {
        return None;
    }
    let is_plural = suspect.is_named(&["S"]) && !suspect.is_named(&["SS"]);
    let is_structured = word.starts_with('-') || word.trim_end_matches('=').contains([',', ';', '=', '|', '$', '*']);
    if is_plural || suspect.is_named(&COLLECTIONS) || is_structured && !suspect.seems_secret() {
        return None;
    }
    let finding = Finding::new(RuleId::ValueNewline, suspect.name, "the value has a trailing newline");
    Some(finding.fix("remove it; echo -n and printf add none, and nor does |- in YAML"))
}

pub fn exponent(suspect: &Suspect) -> Option<Finding> {
    let whole = spelled_out(suspect.value)?;
    let finding = |message: String| Finding::new(RuleId::ValueExponent, suspect.name, message);
    Some(if suspect.is_public || !suspect.seems_secret() {
        finding(format!("{} is how Helm prints the whole number {whole}", suspect.value))
            .fix(format!("{}=\"{whole}\"; quote the number in the chart's values", suspect.name))
    } else {
        finding("the value has an exponent, as Helm prints a large whole number".to_owned())
            .fix("quote the number in the chart's values")
    })
}

/// The whole number that Go prints as `value`. Go uses an exponent from a million up, and writes no
/// trailing zero.
fn spelled_out(value: &str) -> Option<String> {
    let (mantissa, power) = value.split_once('+')?;
    let mantissa = mantissa.strip_suffix('e')?;
    let (lead, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let is_shaped = matches!((lead.as_bytes(), power.len()), ([b'1'..=b'9'] | [b'-', b'1'..=b'9'], 2))
        && !mantissa.ends_with(['0', '.'])
        && fraction.bytes().chain(power.bytes()).all(|byte| byte.is_ascii_digit());
    let power = power.parse::<usize>().ok().filter(|power| is_shaped && (6..=18).contains(power))?;
    Some(format!("{lead}{fraction}{}", "0".repeat(power.checked_sub(fraction.len())?)))
}

/// Finds quotes around one plain word. Around anything else, they may be meant for a shell or a parser.
pub fn quotes(suspect: &Suspect) -> Option<Finding> {
    let value = suspect.value;
    let inner = ['"', '\''].iter().find_map(|&mark| value.strip_prefix(mark)?.strip_suffix(mark))?;
    let is_plain = inner.contains(char::is_alphanumeric)
        && inner.chars().all(|c| c.is_alphanumeric() || "._-:/@+=?&%!".contains(c));
    let is_typed = TYPED_PREFIXES.iter().any(|prefix| suspect.name.starts_with(prefix));
    if !is_plain
        || is_typed
        || suspect.is_named(&QUOTING)
        || CSP_KEYWORDS.iter().any(|keyword| value.starts_with(keyword))
    {
        return None;
    }
    let fix = match suspect.is_public {
        true => format!("{}={}", suspect.name, text::quote(inner)),
        false => "remove them; docker's --env-file and a Compose list keep quotes as they are".to_owned(),
    };
    Some(Finding::new(RuleId::ValueQuoted, suspect.name, "the quotes around the value are part of it").fix(fix))
}
