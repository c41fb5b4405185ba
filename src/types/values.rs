//! The small types that settings are made of. Each reads the same from TOML, a flag or a variable.

use std::fmt;
use std::marker::PhantomData;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::Deref;
use std::sync::OnceLock;
use std::time::Duration;

use regex::bytes::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer};

use crate::text;

/// A TOML string, number or boolean, as text.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Scalar(pub String);

impl TryFrom<toml::Value> for Scalar {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value {
            toml::Value::String(text) => Ok(Self(text)),
            toml::Value::Array(_) | toml::Value::Table(_) => {
                Err(format!("expected one value, found {}", value.type_str()))
            }
            other => Ok(Self(other.to_string())),
        }
    }
}

/// One value, or an array of them.
#[derive(Debug, Clone)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMany<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrMany<T> {
            type Value = Vec<T>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("one value or an array")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                Ok(vec![T::deserialize(text.into_deserializer())?])
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Vec<T>, E> {
                Ok(vec![T::deserialize(number.into_deserializer())?])
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Vec<T>, E> {
                Ok(vec![T::deserialize(number.into_deserializer())?])
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Vec<T>, A::Error> {
                Ok(vec![T::deserialize(MapAccessDeserializer::new(table))?])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items))
            }
        }

        deserializer.deserialize_any(OneOrMany(PhantomData)).map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("List_of_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let one = generator.subschema_for::<T>();
        json_schema!({ "anyOf": [one, { "type": "array", "items": one }] })
    }
}

impl JsonSchema for Scalar {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "boolean"] })
    }
}

/// A duration, or `never`.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Scalar")]
pub struct Timeout(pub Option<Duration>);

impl TryFrom<Scalar> for Timeout {
    type Error = String;

    fn try_from(Scalar(given): Scalar) -> Result<Self, String> {
        let given = given.trim();
        if given.eq_ignore_ascii_case("never") {
            return Ok(Self(None));
        }
        match humantime::parse_duration(given) {
            // 0 is refused, since it often means "no limit" elsewhere, and here it would kill a healthy child at once.
            Ok(_) if given == "0" => Err("0 is ambiguous; write \"0s\" for at once, or \"never\"".to_owned()),
            Ok(span) => Ok(Self(Some(span))),
            Err(_) if given.parse::<u32>().is_ok() => Err(format!("{given} has no unit; did you mean \"{given}s\"?")),
            Err(_) => Err(format!("{} is not a duration such as \"25s\", \"2m\" or \"never\"", text::quote(given))),
        }
    }
}

/// A duration between probes, or for one.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Timeout")]
pub struct Interval(pub Duration);

impl TryFrom<Timeout> for Interval {
    type Error = &'static str;

    fn try_from(Timeout(given): Timeout) -> Result<Self, Self::Error> {
        let range = Duration::from_millis(10)..=Duration::from_secs(24 * 3600);
        given.filter(|span| range.contains(span)).map(Self).ok_or("expected a duration from 10ms to 24h")
    }
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Scalar", bound = "T: std::str::FromStr")]
#[schemars(with = "Scalar", bound = "", rename = "Count")]
pub struct Count<T>(pub T);

impl<T: std::str::FromStr> TryFrom<Scalar> for Count<T> {
    type Error = String;

    fn try_from(Scalar(given): Scalar) -> Result<Self, String> {
        let least = u8::from("0".parse::<T>().is_err());
        let fault = |_| format!("{} is not a whole number of {least} or more", text::quote(&given));
        given.trim().parse().map(Self).map_err(fault)
    }
}

/// Where to listen. With no IP address, on every one.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Scalar")]
pub struct Address(pub Option<IpAddr>, pub u16);

impl TryFrom<Scalar> for Address {
    type Error = String;

    fn try_from(Scalar(given): Scalar) -> Result<Self, String> {
        let (host, port) = given.trim().rsplit_once(':').unwrap_or(("", given.trim()));
        let ip = match host {
            "" => Ok(None),
            "localhost" => Ok(Some(Ipv4Addr::LOCALHOST.into())),
            _ => host.trim_matches(['[', ']']).parse().map(Some),
        };
        let address = ip.ok().zip(port.parse().ok()).map(|(ip, port)| Self(ip, port));
        address.ok_or_else(|| format!("{} is not an address such as :9090 or 127.0.0.1:9090", text::quote(&given)))
    }
}

/// A regular expression, compiled when first used.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(from = "String")]
#[schemars(with = "String")]
pub struct Pattern {
    source: String,
    anywhere: OnceLock<Result<Regex, regex::Error>>,
    whole: OnceLock<Result<Regex, regex::Error>>,
}

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self { source, anywhere: OnceLock::new(), whole: OnceLock::new() }
    }
}

impl Pattern {
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Matches any part of a line.
    pub fn anywhere(&self) -> Result<&Regex, &regex::Error> {
        self.anywhere.get_or_init(|| Regex::new(&self.source)).as_ref()
    }

    pub fn is_found_in(&self, text: &str) -> bool {
        self.anywhere().is_ok_and(|regex| regex.is_match(text.as_bytes()))
    }

    /// Matches a whole value.
    pub fn whole(&self) -> Result<&Regex, &regex::Error> {
        self.whole.get_or_init(|| Regex::new(&format!(r"\A(?:{})\z", self.source))).as_ref()
    }
}

/// A path or name with `*`, `?`, `**` or `[a-z]`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Glob(glob::Pattern);

impl TryFrom<String> for Glob {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        glob::Pattern::new(&given).map(Self).map_err(|error| format!("not a valid wildcard: {}", error.msg))
    }
}

impl Glob {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn is_literal(&self) -> bool {
        !self.as_str().contains(['*', '?', '['])
    }

    /// Matches a whole text that is no path.
    pub fn matches_text(&self, text: &str) -> bool {
        self.0.matches(text)
    }

    /// A relative pattern may match the end of a path, since the working directory is not known.
    pub fn matches(&self, path: &str) -> bool {
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let relative = self.as_str().strip_prefix("./").and_then(|rest| glob::Pattern::new(rest).ok());
        let mut endings = std::iter::once(path).chain(path.match_indices('/').map(|(at, _)| &path[at + 1..]));
        endings.any(|ending| relative.as_ref().unwrap_or(&self.0).matches_with(ending, options))
    }

    /// Compares the last segments only.
    pub fn matches_name(&self, path: &str) -> bool {
        let [own, name] = [self.as_str(), path].map(|whole| whole.rsplit('/').next().unwrap_or(whole));
        glob::Pattern::new(own).is_ok_and(|own| own.matches(name))
    }
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Scalar")]
pub struct ExitCode(pub u8);

impl TryFrom<Scalar> for ExitCode {
    type Error = String;

    fn try_from(Scalar(given): Scalar) -> Result<Self, String> {
        given.parse().map(Self).map_err(|_| format!("{} is not an exit code from 0 to 255", text::quote(&given)))
    }
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct SignalName(pub nix::sys::signal::Signal);

impl TryFrom<String> for SignalName {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        let name = format!("SIG{}", given.to_uppercase().trim_start_matches("SIG"));
        name.parse().map(Self).map_err(|_| format!("{} is not a signal name such as SIGTERM", text::quote(&given)))
    }
}
