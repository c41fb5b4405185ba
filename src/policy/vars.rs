//! `--var KEY=VALUE`, which fills in each `${var.KEY}` of a policy or profile.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::{Table, Value};

use super::Scalar;

const OPENING: &str = "${var.";

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a table of values, or KEY=VALUE")]
pub(super) enum Given {
    Table(IndexMap<String, Scalar>),
    Pairs(Vec<String>),
}

impl Given {
    pub fn pairs(&self) -> Result<Vec<(&str, &str)>, &'static str> {
        match self {
            Self::Table(table) => Ok(table.iter().map(|(key, value)| (key.as_str(), value.0.as_str())).collect()),
            Self::Pairs(pairs) => pairs.iter().map(|pair| pair.split_once('=').ok_or("expected KEY=VALUE")).collect(),
        }
    }
}

/// The keys that a policy's text refers to.
pub(super) fn used(text: &str) -> impl Iterator<Item = &str> {
    text.split(OPENING).skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

/// Replaces each `${var.KEY}` in `table`. A key that was given no value becomes the empty string.
pub(super) fn fill(table: &mut Table, values: &IndexMap<&str, &str>) {
    for (_, value) in table.iter_mut() {
        fill_value(value, values);
    }
}

fn fill_value(value: &mut Value, values: &IndexMap<&str, &str>) {
    match value {
        Value::Table(table) => fill(table, values),
        Value::Array(items) => {
            for item in items {
                fill_value(item, values);
            }
        }
        Value::String(text) if text.contains(OPENING) => {
            let mut parts = text.split(OPENING);
            let lead = parts.next().unwrap_or_default().to_owned();
            *text = parts.fold(lead, |filled, part| match part.split_once('}') {
                Some((key, rest)) => filled + values.get(key).unwrap_or(&"") + rest,
                None => filled + OPENING + part,
            });
        }
        _ => {}
    }
}
