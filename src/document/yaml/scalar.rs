//! What an unquoted YAML scalar means: YAML 1.1, as the Go library behind Kubernetes and Helm has it.

use base64::Engine;

use crate::document::Value;

pub const BINARY_TAG: &str = "tag:yaml.org,2002:binary";

pub fn binary(text: &str) -> Option<Vec<u8>> {
    base64::engine::general_purpose::STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
}

pub fn fits_tag(text: &str, tag: Option<&str>) -> bool {
    let value = || resolve(text.to_owned());
    match tag.and_then(|tag| tag.strip_prefix("tag:yaml.org,2002:")) {
        Some("binary") => binary(text).is_some(),
        Some("bool") => matches!(value(), Value::Bool(_)),
        Some("int") => matches!(value(), Value::Int(_)),
        Some("float") => matches!(value(), Value::Int(_) | Value::Float(_)),
        Some("null") => value() == Value::Null,
        _ => true,
    }
}

pub fn resolve(text: String) -> Value {
    typed(&text).unwrap_or(Value::String(text))
}

/// The value of a scalar that is not a string.
pub fn typed(text: &str) -> Option<Value> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Value::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Value::Bool(false),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Value::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Value::Float(f64::NEG_INFINITY),
        ".nan" | ".NaN" | ".NAN" => Value::Float(f64::NAN),
        _ => number(text)?,
    })
}

fn number(text: &str) -> Option<Value> {
    let may_be_part =
        |byte: u8| byte.is_ascii_hexdigit() || matches!(byte, b'+' | b'-' | b'.' | b'_' | b'x' | b'X' | b'o' | b'O');
    if !matches!(text.as_bytes().first(), Some(b'0'..=b'9' | b'+' | b'-' | b'.')) || !text.bytes().all(may_be_part) {
        return None;
    }
    let plain = text.replace('_', "").to_ascii_lowercase();
    let digits = plain.strip_prefix(['+', '-']).unwrap_or(&plain);
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let whole = prefixed.iter().find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, *radix)));
    let whole = whole.filter(|(rest, _)| !rest.starts_with(['+', '-']));
    let whole = whole.and_then(|(rest, radix)| u64::from_str_radix(rest, radix).ok()).or((digits == "0").then_some(0));
    match whole {
        Some(whole) => Some(Value::Int(i128::from(whole) * if plain.starts_with('-') { -1 } else { 1 })),
        None => plain.parse().ok().filter(|real: &f64| real.is_finite()).map(Value::Float),
    }
}
