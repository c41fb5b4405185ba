//! The JSON Schema of a policy file, for editors.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::profile::Extras;
use super::{Policy, Rule};

pub fn schema() -> Value {
    let mut generator = SchemaSettings::draft07().into_generator();
    let rule = generator.subschema_for::<Rule>();
    let extras = generator.root_schema_for::<Extras>().to_value();
    let mut schema = generator.root_schema_for::<Policy>().to_value();
    schema["title"] = "unwedge policy".into();
    if let (Some(own), Some(more)) = (schema["properties"].as_object_mut(), extras["properties"].as_object()) {
        own.extend(more.clone());
        own.insert("define".to_owned(), json!({ "type": "object", "additionalProperties": rule }));
    }
    schema["definitions"]["Rule"]["properties"]["use"] =
        json!({ "type": "string", "description": "A rule under [define]." });
    schema
}
