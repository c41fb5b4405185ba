//! The JSON Schema of a policy file. Editors use it, and it tells us where an array may stand.

use serde_json::Value as Json;
use toml::{Table, Value};

use super::Fault;

/// The schema is a committed file, so that a change to it shows in a diff. A test keeps it current.
pub fn schema() -> Json {
    serde_json::from_str(include_str!("schema.json")).unwrap_or_default()
}

/// Refuses an array where a table belongs, as in `[[stop]]` or `env.A = ["int"]`. serde would take
/// its items for the table's fields, in the order in which the struct declares them.
pub fn refuse_misplaced_arrays(policy: &Table) -> Result<(), Fault> {
    let root = schema();
    check_entries(policy, &[&root], &root)
}

fn check_entries(table: &Table, schemas: &[&Json], root: &Json) -> Result<(), Fault> {
    for (key, value) in table {
        let inner = schemas.iter().flat_map(|schema| match (*schema, schema["properties"].get(key)) {
            (_, Some(property)) => alternatives(property, root),
            // A release holds the same settings as a whole policy.
            (release, None) if std::ptr::eq(release, &root["definitions"]["Release"]) => {
                alternatives(&root["properties"][key], root)
            }
            (_, None) => alternatives(&schema["additionalProperties"], root),
        });
        check_value(value, &inner.collect::<Vec<_>>(), root).map_err(|fault| fault.under(&[key]))?;
    }
    Ok(())
}

fn check_value(value: &Value, schemas: &[&Json], root: &Json) -> Result<(), Fault> {
    let allows = |kind: &str| schemas.iter().any(|schema| schema["type"] == kind);
    match value {
        Value::Table(table) => check_entries(table, schemas, root),
        Value::Array(_) if allows("object") && !allows("array") => {
            Err(Fault::new(&[], "invalid type: array, expected a table"))
        }
        Value::Array(items) => {
            let inner: Vec<_> = schemas.iter().flat_map(|schema| alternatives(&schema["items"], root)).collect();
            for (index, item) in items.iter().enumerate() {
                check_value(item, &inner, root).map_err(|fault| fault.under(&[&index.to_string()]))?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// The schemas that `schema` stands for, once each `$ref`, `anyOf` and `allOf` is followed.
fn alternatives<'a>(schema: &'a Json, root: &'a Json) -> Vec<&'a Json> {
    if let Some(target) = schema["$ref"].as_str().and_then(|link| root.pointer(link.strip_prefix('#')?)) {
        return alternatives(target, root);
    }
    match schema["anyOf"].as_array().or(schema["allOf"].as_array()) {
        Some(parts) => parts.iter().flat_map(|part| alternatives(part, root)).collect(),
        None => vec![schema],
    }
}

#[cfg(test)]
mod tests {
    use schemars::generate::SchemaSettings;
    use serde_json::{Value, json};

    use crate::policy::profile::Extras;
    use crate::policy::{Rule, Tables};

    fn derived() -> Value {
        let mut generator = SchemaSettings::draft07().into_generator();
        let rule = generator.subschema_for::<Rule>();
        let extras = generator.root_schema_for::<Extras>().to_value();
        let mut schema = generator.root_schema_for::<Tables>().to_value();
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
