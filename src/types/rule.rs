//! A rule says what one value must look like.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{List, Pattern, Scalar};
use crate::document::KeyPath;

#[derive(Debug, Default, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    #[serde(rename = "type")]
    pub kind: Type,
    pub dialect: Option<Dialect>,
    pub min: Option<Scalar>,
    pub max: Option<Scalar>,
    /// Must match the whole value. If it has a group named `value`, the type checks only that.
    pub pattern: Option<Pattern>,
    /// What a matching value is, in words: "a namespace name".
    pub description: Option<String>,
    pub values: List<Scalar>,
    pub ignore_case: bool,
    pub schemes: List<String>,
    pub trim: Option<bool>,
    pub empty: Empty,
    /// Other rules, any of which also accepts the value.
    pub or: List<Rule>,

    pub separators: Option<String>,
    pub item: Option<Box<Rule>>,
    pub empty_items: EmptyItems,
    pub unique: bool,
    pub key: Option<Box<Rule>>,
    pub value: Option<Box<Rule>>,
    pub fields: IndexMap<String, Rule>,
    pub required_keys: List<String>,
    pub other_keys: Option<bool>,
    /// In a document: keys whose values, together, no two items of the list may share.
    pub unique_by: List<KeyPath>,
    /// In a document: a string that only spells the type, such as "true", will not do.
    pub native: bool,

    /// For a flag: its other names, such as "-p".
    pub aliases: List<String>,
    /// For a flag: how it gets its value. By default, its type decides.
    pub takes: Option<Takes>,
    /// For a flag: false if it may be given only once.
    pub repeats: Option<bool>,

    pub required: bool,
    pub required_if: Option<Condition>,
    pub conflicts_with: List<String>,
    pub deprecated: Option<Scalar>,
    /// What the program uses when the variable is unset. It is never put in the environment.
    pub default: Option<Scalar>,
    pub public: bool,
    pub severity: Severity,
    pub cause: Option<String>,
    pub fix: Option<String>,
    pub rewrite: List<Rewrite>,
}

impl Rule {
    pub fn takes(&self) -> Takes {
        self.takes.unwrap_or(match self.kind {
            Type::Bool => Takes::Attached,
            Type::Any if self.pattern.is_none() => Takes::Optional,
            _ => Takes::Value,
        })
    }

    /// Whether this is the rule of a flag that never takes the next argument.
    pub fn is_switch(&self) -> bool {
        matches!(self.takes(), Takes::Nothing | Takes::Attached)
    }

    /// What to say of a deprecated setting that is in use.
    pub fn deprecation(&self) -> Option<String> {
        match self.deprecated.as_ref()?.0.as_str() {
            "false" => None,
            "true" => Some("is deprecated".to_owned()),
            reason => Some(format!("is deprecated: {reason}")),
        }
    }
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    #[default]
    Any,
    String,
    Token,
    Int,
    Float,
    Bool,
    Enum,
    Port,
    Host,
    Url,
    Ip,
    Cidr,
    Duration,
    Quantity,
    Name,
    Selector,
    Semver,
    Image,
    Date,
    Json,
    Base64,
    Regex,
    List,
    Map,
}

/// How a flag gets its value.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Takes {
    Value,
    /// It may have one, after `=` or as the next argument.
    Optional,
    /// It may have one, but only after `=`.
    Attached,
    Nothing,
    /// All the arguments after it may be its values.
    Rest,
}

/// Whose spelling of a type counts. With none, every common spelling does.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    Go,
    Java,
    Python,
    Rust,
    Json,
    Yaml,
    Humantime,
    Iso8601,
    Millis,
    Hocon,
    Rfc3339,
    Label,
    Standard,
    Url,
    Strict,
    V4,
    V6,
}

impl Type {
    pub fn dialects(self) -> &'static [Dialect] {
        use Dialect::*;
        match self {
            Self::Bool => &[Go, Java, Python, Rust, Json, Yaml],
            Self::Duration => &[Go, Humantime, Iso8601, Millis, Hocon],
            Self::Int => &[Go, Java],
            Self::Float => &[Go],
            Self::Regex | Self::Quantity => &[Java],
            Self::Date => &[Rfc3339],
            Self::Name => &[Label],
            Self::Base64 => &[Standard, Url],
            Self::Semver => &[Strict],
            Self::Ip | Self::Cidr => &[V4, V6],
            _ => &[],
        }
    }

    /// The name that a message gives to one of a document's own types, such as "a list".
    pub fn noun(self) -> &'static str {
        match self {
            Self::Bool => "a boolean",
            Self::List => "a list",
            Self::Map => "a map",
            _ => "a number",
        }
    }

    pub fn is_ordered(self) -> bool {
        matches!(self, Self::Int | Self::Float | Self::Port | Self::Duration | Self::Quantity)
    }
}

/// What a value that is set but empty means.
#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Empty {
    /// It is checked like any other.
    #[default]
    Check,
    Allow,
    Unset,
    Reject,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EmptyItems {
    Check,
    Skip,
    #[default]
    SkipTrailing,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Error,
    Warning,
}

/// Derives the right value from a wrong one.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rewrite {
    pub from: Pattern,
    /// With `${1}` or `${name}` for the groups of `from`.
    pub to: String,
}

/// `VAR` (set and not empty) or `VAR=VALUE`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(from = "String")]
#[schemars(with = "String")]
pub struct Condition {
    pub var: String,
    pub value: Option<String>,
}

impl From<String> for Condition {
    fn from(given: String) -> Self {
        match given.split_once('=') {
            Some((var, value)) => Self { var: var.trim().to_owned(), value: Some(value.trim().to_owned()) },
            None => Self { var: given, value: None },
        }
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} is {}", self.var, self.value.as_deref().unwrap_or("set"))
    }
}

/// `var` must be greater than `factor` times `above`, which may also be a number.
/// Each names a variable, a flag or a key of a file.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Comparison {
    pub var: String,
    pub above: Scalar,
    pub factor: Option<f64>,
    pub when: Option<Condition>,
    pub cause: Option<String>,
}

impl Comparison {
    /// The settings that it reads. `above` is among them even if it is a number.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.var, &self.above.0].into_iter().chain(self.when.iter().map(|when| &when.var)).map(String::as_str)
    }
}
