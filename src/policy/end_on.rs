//! The value of `--end-on`.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::lifecycle::Sign;
use crate::text;

/// One sign, or all of them.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct EndOn(Option<Sign>);

impl EndOn {
    pub fn signs(&self) -> impl Iterator<Item = Sign> {
        Sign::ALL.into_iter().filter(|&sign| self.0.is_none_or(|named| named == sign))
    }

    fn names() -> Vec<&'static str> {
        Sign::ALL.map(Sign::name).into_iter().chain(["all"]).collect()
    }
}

impl TryFrom<String> for EndOn {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        let is_given = |name: &str| given.trim().eq_ignore_ascii_case(name);
        match Sign::ALL.into_iter().find(|sign| is_given(sign.name())) {
            None if !is_given("all") => {
                Err(format!("{} is not a sign; use {}", text::quote(&given), text::list(Self::names(), "or")))
            }
            sign => Ok(Self(sign)),
        }
    }
}

impl JsonSchema for EndOn {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "EndOn".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": Self::names() })
    }
}
