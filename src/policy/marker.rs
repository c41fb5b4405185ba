//! A marker: a pattern for one kind of log line, and what such a line means.

use std::fmt;

use schemars::{JsonSchema, Schema, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};

use super::Pattern;

/// It may also be written as its pattern alone.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(remote = "Self", deny_unknown_fields)]
#[schemars(rename = "Marker", transform = or_a_string)]
pub struct Marker {
    pub pattern: Pattern,
    /// A line that also matches this does not count.
    pub unless: Option<Pattern>,
    /// What a report calls the marker. By default, it quotes the pattern.
    pub name: Option<String>,
    /// What the line means. `${GROUP}` stands for a named group of the pattern.
    pub cause: Option<String>,
    /// What to do about it, with groups as in `cause`.
    pub fix: Option<String>,
    /// Of an error line: the program logs it once and does not try again, so it holds until it is taken back.
    #[serde(default)]
    pub lasting: bool,
    /// The profile that `--auto` took it from.
    #[serde(skip)]
    pub profile: Option<String>,
}

/// A part of a `cause` or a `fix`.
#[derive(Debug, PartialEq)]
pub enum Part<'a> {
    Text(&'a str),
    Group(&'a str),
}

pub fn parts(mut template: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    while let Some((text, rest)) = template.split_once("${")
        && let Some((group, rest)) = rest.split_once('}')
    {
        parts.extend([Part::Text(text), Part::Group(group)]);
        template = rest;
    }
    parts.push(Part::Text(template));
    parts
}

impl<'de> Deserialize<'de> for Marker {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct PatternOrTable;

        impl<'de> Visitor<'de> for PatternOrTable {
            type Value = Marker;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a pattern, or a table that has one")
            }

            fn visit_str<E: de::Error>(self, source: &str) -> Result<Marker, E> {
                let pattern = source.to_owned().into();
                Ok(Marker { pattern, unless: None, name: None, cause: None, fix: None, lasting: false, profile: None })
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Marker, A::Error> {
                // This is the derived function, which `remote` keeps apart from the trait's.
                Marker::deserialize(MapAccessDeserializer::new(table))
            }
        }

        deserializer.deserialize_any(PatternOrTable)
    }
}

fn or_a_string(schema: &mut Schema) {
    *schema = json_schema!({ "anyOf": [{ "type": "string" }, schema] });
}
