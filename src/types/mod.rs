//! Checks whether a value fits a rule, and says why if it does not.

mod collection;
mod correction;
mod java_regex;
mod kube;
mod mismatch;
mod net;
mod number;
pub mod rule;
pub mod stop_signal;
mod time;
pub mod values;

#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

pub use correction::{correction, repair};
pub use mismatch::Mismatch;
pub use number::Number;
use rule::{Dialect, Empty, Rule, Type};
pub use time::go as go_seconds;
use values::Scalar;

use crate::text;

/// The result of a check. If the type is ordered, a value that passes comes with its number.
type Checked = Result<Option<Number>, Mismatch>;

pub fn check(rule: &Rule, value: &str) -> Checked {
    check_part(rule, value, false)
}

/// The bytes in a Kubernetes quantity such as 512Mi.
pub fn bytes(quantity: &str) -> Option<u64> {
    number::quantity(quantity).ok().map(|number| number.approximate() as u64)
}

/// A `min` or `max` of `rule`, as a number.
pub fn bound(rule: &Rule, given: &str) -> Option<Number> {
    let read = |dialect| of_type(&Rule { kind: rule.kind, dialect, ..Rule::default() }, given).ok().flatten();
    read(rule.dialect).or_else(|| read(None))
}

/// Checks a value or a part of one. `trims` applies if the rule has no `trim` key, and is true for the
/// parts of a list or map.
fn check_part(rule: &Rule, value: &str, trims: bool) -> Checked {
    let alone = || {
        let value = if rule.trim.unwrap_or(trims) { trim(value) } else { value };
        match rule.empty {
            Empty::Allow | Empty::Unset if value.is_empty() => Ok(None),
            Empty::Reject if value.is_empty() => Err(Mismatch::new(value, "is not allowed")),
            _ => {
                let core = core(rule, value)?;
                of_type(rule, core)?.map(|number| in_range(rule, core, number)).transpose()
            }
        }
    };
    alone().or_else(|first| rule.or.iter().find_map(|other| check_part(other, value, trims).ok()).ok_or(first))
}

/// Trims as Java does: the space and every control character below it.
fn trim(value: &str) -> &str {
    value.trim_matches(|c| c <= ' ')
}

/// The part of `value` that the rule's pattern hands on to its type.
fn core<'a>(rule: &Rule, value: &'a str) -> Result<&'a str, Mismatch> {
    let Some((pattern, Ok(regex))) = rule.pattern.as_ref().map(|pattern| (pattern, pattern.whole())) else {
        return Ok(value);
    };
    let groups = regex.captures(value.as_bytes()).ok_or_else(|| match &rule.description {
        Some(description) => Mismatch::not(value, description),
        None => Mismatch::new(value, format!("does not match the pattern {}", pattern.source())),
    })?;
    Ok(groups.name("value").and_then(|group| value.get(group.range())).unwrap_or(value))
}

fn in_range(rule: &Rule, value: &str, number: Number) -> Result<Number, Mismatch> {
    for (limit, wrong, words) in
        [(&rule.min, Ordering::Less, "below the minimum"), (&rule.max, Ordering::Greater, "above the maximum")]
    {
        if let Some(Scalar(limit)) = limit
            && bound(rule, limit).is_some_and(|limit| number.compare(limit) == Some(wrong))
        {
            return Err(Mismatch::new(value, format!("is {words} of {limit}")));
        }
    }
    Ok(number)
}

fn of_type(rule: &Rule, value: &str) -> Checked {
    let fits = |fits: bool, what: &str| if fits { Ok(None) } else { Err(Mismatch::not(value, what)) };
    let dialect = rule.dialect;
    match rule.kind {
        Type::Any | Type::String => Ok(None),
        Type::Token => {
            let is_token = !value.is_empty() && !value.contains(|c: char| c.is_whitespace() || c.is_control());
            fits(is_token, "a token, which has no space or line break")
        }
        Type::Int if dialect == Some(Dialect::Go) => {
            number::go_int(value).map_or_else(|| number::int(value, None), |whole| Ok(Some(whole)))
        }
        Type::Float if dialect.is_some() => number::go_float(value).map(Some),
        Type::Quantity if dialect.is_some() => number::jvm_size(value).map(Some),
        Type::Int => number::int(value, dialect),
        Type::Float => number::float(value).map(Some),
        Type::Port => number::port(value).map(Some),
        Type::Quantity => number::quantity(value).map(Some),
        Type::Duration => time::duration(value, dialect).map(Some),
        Type::Date => time::date(value, dialect).map(|()| None),
        Type::Bool => fits(truth(value, dialect).is_some(), &format!("a boolean: {}", spellings(dialect))),
        Type::Enum => one_of(rule, value).map(|()| None),
        Type::Host => fits(net::is_host(value), "a host name or IP address"),
        Type::Url => net::url(value, &rule.schemes).map(|()| None),
        Type::Ip => net::ip(value, dialect).map(|()| None),
        Type::Cidr => net::cidr(value, dialect).map(|()| None),
        Type::Name => kube::name(value, dialect).map(|()| None),
        Type::Selector => fits(kube::is_selector(value), "a label selector such as app=web,tier in (a,b)"),
        Type::Image => {
            fits(kube::is_image(value), "an image reference: [HOST/]NAME[:TAG][@DIGEST], with NAME in lower case")
        }
        Type::Semver => {
            let bare = if dialect.is_none() { value.strip_prefix('v').unwrap_or(value) } else { value };
            fits(semver::Version::parse(bare).is_ok(), "a semantic version such as 1.2.3")
        }
        Type::Json => serde_json::from_str::<serde::de::IgnoredAny>(value).map(|_| None).map_err(|error| {
            Mismatch::new(value, format!("is not JSON (line {}, column {})", error.line(), error.column()))
        }),
        Type::Base64 => fits(is_base64(value, dialect), "base64"),
        Type::Regex if dialect.is_some() => java_regex::check(value).map(|()| None),
        Type::Regex => fits(regex::Regex::new(value).is_ok(), "a regular expression"),
        Type::List => collection::list(rule, value).map(|()| None),
        Type::Map => collection::map(rule, value).map(|()| None),
    }
}

/// What `value` means as a boolean, to a runtime that accepts it.
pub fn truth(value: &str, dialect: Option<Dialect>) -> Option<bool> {
    let lower = value.to_ascii_lowercase();
    let truth = match lower.as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => true,
        "false" | "f" | "no" | "n" | "off" | "0" => false,
        _ => return None,
    };
    let is_word = matches!(lower.as_str(), "true" | "false");
    // Go and YAML accept true, True and TRUE, but not tRuE.
    let is_tidy = value[1..] == lower[1..] || value == value.to_ascii_uppercase();
    let accepted = match dialect {
        Some(Dialect::Java) => is_word,
        Some(Dialect::Rust | Dialect::Json) => is_word && value == lower,
        Some(Dialect::Go) => is_tidy && (is_word || matches!(lower.as_str(), "t" | "f" | "1" | "0")),
        Some(Dialect::Yaml) => is_tidy && !matches!(lower.as_str(), "t" | "f" | "1" | "0"),
        _ => true,
    };
    accepted.then_some(truth)
}

fn spellings(dialect: Option<Dialect>) -> &'static str {
    match dialect {
        Some(Dialect::Java | Dialect::Rust | Dialect::Json) => "true or false",
        Some(Dialect::Go) => "true, false, 1 or 0",
        Some(Dialect::Yaml) => "true, false, yes, no, on or off",
        _ => "true, false, yes, no, on, off, 1 or 0",
    }
}

fn one_of(rule: &Rule, value: &str) -> Result<(), Mismatch> {
    let known = || rule.values.iter().map(|Scalar(known)| known.as_str());
    if known().any(|known| known == value || rule.ignore_case && known.eq_ignore_ascii_case(value)) {
        return Ok(());
    }
    Err(Mismatch::not(value, &text::list(known(), "or")))
}

fn is_base64(value: &str, dialect: Option<Dialect>) -> bool {
    let padding = if dialect == Some(Dialect::Standard) {
        DecodePaddingMode::RequireCanonical
    } else {
        DecodePaddingMode::Indifferent
    };
    let config = GeneralPurposeConfig::new().with_decode_padding_mode(padding).with_decode_allow_trailing_bits(true);
    // The base64 command wraps its output, and Go's and Python's decoders skip the breaks.
    let unwrapped = value.replace(['\r', '\n'], "");
    let decodes = |alphabet| GeneralPurpose::new(alphabet, config).decode(&unwrapped).is_ok();
    dialect != Some(Dialect::Url) && decodes(&base64::alphabet::STANDARD)
        || dialect != Some(Dialect::Standard) && decodes(&base64::alphabet::URL_SAFE)
}
