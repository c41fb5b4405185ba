//! The JSON Schema of a policy file, for editors.

/// Kept as text, since the code that derives it is ten times its size.
pub fn schema() -> serde_json::Value {
    serde_json::from_str(include_str!("schema.json")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use schemars::generate::SchemaSettings;
    use serde_json::{Value, json};

    use crate::policy::profile::Extras;
    use crate::policy::{Policy, Rule};

    fn derived() -> Value {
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

    #[test]
    fn the_schema_is_that_of_the_types() {
        let derived = derived();
        if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
            std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/src/policy/schema.json"), format!("{derived}\n"))
                .unwrap();
        }
        assert!(super::schema() == derived, "schema.json is stale; INSTA_UPDATE=always rewrites it");
    }
}
