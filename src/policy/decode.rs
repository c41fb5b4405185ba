//! Reads a TOML value as one of the policy's types, and rewords serde's errors for a policy's author.

use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use serde_path_to_error::Segment;
use toml::Value;

use super::{Fault, Mistake};

pub fn from_table<T: DeserializeOwned>(table: impl Into<Value>) -> Result<T, Fault> {
    serde_path_to_error::deserialize(&as_json(table.into())).map_err(|error| {
        let path = error.path().iter().filter_map(|step| match step {
            Segment::Seq { index } => Some(index.to_string()),
            Segment::Map { key } => Some(key.clone()),
            Segment::Enum { .. } | Segment::Unknown => None,
        });
        Fault { path: path.collect(), mistake: classify(&error.inner().to_string()) }
    })
}

/// serde generates far less code to read a borrowed JSON value than to read TOML's, which it must take apart.
fn as_json(value: Value) -> Json {
    match value {
        Value::String(text) => text.into(),
        Value::Integer(number) => number.into(),
        Value::Float(number) if number.is_finite() => number.into(),
        Value::Boolean(truth) => truth.into(),
        Value::Float(_) | Value::Datetime(_) => value.to_string().into(),
        Value::Array(items) => items.into_iter().map(as_json).collect(),
        Value::Table(table) => table.into_iter().map(|(key, value)| (key, as_json(value))).collect(),
    }
}

/// serde_json keeps only the text of serde's standard errors. This is the one place that reads that text.
fn classify(message: &str) -> Mistake {
    // The first part may quote the user's text, so the message is split at the last such phrase.
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return Mistake::Other(message.replace("missing field `", "missing key `"));
    };
    let quoted_after = |lead: &str| Some(found.strip_prefix(lead)?.strip_suffix('`')?.to_owned());
    let known = expected.split('`').skip(1).step_by(2).map(str::to_owned).collect();
    if let Some(key) = quoted_after("unknown field `") {
        Mistake::UnknownKey { key, known }
    } else if let Some(value) = quoted_after("unknown variant `") {
        Mistake::UnknownValue { value, known }
    } else if matches!(expected, "string or map" | "map with a single key") {
        // These are serde_json's words for an enum.
        Mistake::Other("invalid type: expected a string".to_owned())
    } else if let Some(found) = found.strip_prefix("invalid type: ") {
        Mistake::Other(wrong_type(found, expected))
    } else {
        Mistake::Other(message.to_owned())
    }
}

/// Names the types as TOML does. It never quotes the value, which may be a password.
fn wrong_type(found: &str, expected: &str) -> String {
    let found = match found.split(' ').next().unwrap_or_default() {
        "sequence" => "array",
        "map" => "table",
        "floating" => "float",
        same => same,
    };
    format!("invalid type: {found}, expected {}", expected.replace("struct ", "a table for "))
}
