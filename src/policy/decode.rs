//! A TOML value into the policy's types, with the path to any mistake.
//!
//! toml's own deserializer under serde_path_to_error would do the same, but adds much code to the binary.

use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Unexpected, Visitor};
use toml::Value;

use super::Fault;
use crate::text;

pub fn from_table<T: DeserializeOwned>(table: impl Into<Value>) -> Result<T, Fault> {
    T::deserialize(Node(&table.into()))
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(&[], message.to_string().replace("struct ", "a table for "))
    }

    /// A string in the wrong place may be a password, or a probe's URL with one.
    fn invalid_type(found: Unexpected, expected: &dyn de::Expected) -> Self {
        let found = if let Unexpected::Str(_) = found { Unexpected::Other("string") } else { found };
        Self::custom(format_args!("invalid type: {found}, expected {expected}"))
    }

    fn unknown_field(word: &str, known: &[&str]) -> Self {
        Self::new(&[], format!("unknown key `{word}`; {}", text::suggest(word, known)))
    }

    fn unknown_variant(word: &str, known: &[&str]) -> Self {
        Self::new(&[], format!("unknown value `{word}`; {}", text::suggest(word, known)))
    }

    fn missing_field(key: &str) -> Self {
        Self::new(&[], format!("missing key `{key}`"))
    }
}

#[derive(Clone, Copy)]
struct Node<'a>(&'a Value);

impl Node<'_> {
    fn is_not(self, expected: &dyn de::Expected) -> Fault {
        de::Error::invalid_type(Unexpected::Other(self.0.type_str()), expected)
    }
}

type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for Node<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.0 {
            Value::Integer(number) => visitor.visit_i64(*number),
            Value::Float(number) => visitor.visit_f64(*number),
            Value::Boolean(truth) => visitor.visit_bool(*truth),
            Value::String(_) | Value::Datetime(_) => self.deserialize_string(visitor),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Table(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.0 {
            Value::String(text) => visitor.visit_str(text),
            Value::Datetime(time) => visitor.visit_str(&time.to_string()),
            _ => Err(self.is_not(&visitor)),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let items = self.0.as_array().ok_or_else(|| self.is_not(&visitor))?;
        visitor.visit_seq(Items(items.iter().enumerate()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let table = self.0.as_table().ok_or_else(|| self.is_not(&visitor))?;
        visitor.visit_map(Entries { rest: table.iter(), current: ("", self) })
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: Names, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: Names, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_enum(StrDeserializer::new(self.0.as_str().ok_or_else(|| self.is_not(&"a string"))?))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct tuple tuple_struct
        identifier ignored_any
    }
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Value>>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Fault;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Fault> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        seed.deserialize(Node(item)).map(Some).map_err(|fault| fault.under(&[&index.to_string()]))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

struct Entries<'a> {
    rest: toml::map::Iter<'a, String, Value>,
    current: (&'a str, Node<'a>),
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Fault;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Fault> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        self.current = (key, Node(value));
        seed.deserialize(StrDeserializer::new(key)).map(Some).map_err(|fault: Fault| fault.under(&[key]))
    }

    #[inline(never)]
    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value, Fault> {
        let (key, value) = self.current;
        seed.deserialize(value).map_err(|fault| fault.under(&[key]))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}
