//! Checks a document against a JSON Schema. The library's messages quote values, so we write our own.

use std::error::Error;
use std::path::Path;

use boon::{CompileError, Compiler, Draft, ErrorKind, InstanceToken, Schemas, UrlLoader, ValidationError};

use super::Reading;
use crate::document::{self, Location, MAX_BYTES, Place, Value, keypath};
use crate::policy::RuleId;
use crate::preflight::Finding;
use crate::text;

/// Reads local files, and nothing else.
struct Local;

impl UrlLoader for Local {
    fn load(&self, url: &str) -> Result<serde_json::Value, Box<dyn Error>> {
        let path = url::Url::parse(url)?.to_file_path().map_err(|()| "only local files are read")?;
        let text = document::read_regular(&path, MAX_BYTES).map_err(|error| text::reason(&error))?;
        Ok(serde_json::from_str(&text)?)
    }
}

pub fn check(reading: &Reading, path: &Path, root: &Place) -> Vec<Finding> {
    let mut schemas = Schemas::new();
    let mut compiler = Compiler::new();
    compiler.use_loader(Box::new(Local));
    // Helm also assumes draft 7 for a schema that names none.
    compiler.set_default_draft(Draft::V7);
    // The library checks the part before the @ as a domain name, and so would refuse a+b@example.com.
    compiler.register_format(boon::Format { name: "idn-email", func: idn_email });
    let url = std::path::absolute(path).ok().and_then(|path| url::Url::from_file_path(path).ok());
    let schema = match compiler.compile(url.as_ref().map_or("", url::Url::as_str), &mut schemas) {
        Ok(schema) => schema,
        Err(error) => return vec![unusable(path, &error)],
    };
    let empty = root.node.is_null().then(|| serde_json::json!({}));
    let instance = empty.unwrap_or_else(|| serde_json::to_value(root.node).unwrap_or_default());
    let mut findings = Vec::new();
    if let Err(error) = schemas.validate(&instance, schema) {
        collect(reading, root, &error, &mut findings);
    }
    findings
}

/// Judges the domain only, since nearly any text may come before the `@`.
fn idn_email(value: &serde_json::Value) -> Result<(), Box<dyn Error>> {
    let Some(address) = value.as_str() else { return Ok(()) };
    let (_, domain) = address.rsplit_once('@').filter(|(user, _)| !user.is_empty()).ok_or("no user name")?;
    let is_address_literal = domain.starts_with('[') && domain.ends_with(']');
    if !is_address_literal {
        url::Host::parse(domain)?;
    }
    Ok(())
}

fn unusable(path: &Path, error: &CompileError) -> Finding {
    let name = path.display().to_string();
    let message = text::clip(&format!("the schema cannot be used: {error:#}"), 400);
    let finding = Finding::new(RuleId::FileSchema, &name, message).at(Location::of_file(&name));
    match error {
        // A remote schema is never fetched, and the document may be valid, so this is only a warning.
        CompileError::LoadUrlError { url, .. } if !url.starts_with("file:") => finding.suspicion(),
        _ => finding,
    }
}

fn collect(reading: &Reading, root: &Place, error: &ValidationError, findings: &mut Vec<Finding>) {
    let is_group = matches!(
        error.kind,
        ErrorKind::Group | ErrorKind::Schema { .. } | ErrorKind::Reference { .. } | ErrorKind::AllOf
    );
    if is_group && !error.causes.is_empty() {
        for cause in &error.causes {
            collect(reading, root, cause, findings);
        }
        return;
    }
    let place = error.instance_location.tokens.iter().try_fold(root.clone(), |place, token| match token {
        InstanceToken::Prop(key) => place.get(key),
        InstanceToken::Item(index) => place.item(*index),
    });
    let Some(place) = place.filter(|place| place.node.value != Value::Unknown) else { return };
    let mut add = |path: &str, location, message: &str| {
        findings.push(Finding::new(RuleId::FileSchema, reading.subject(path), text::clip(message, 400)).at(location));
    };
    match &error.kind {
        ErrorKind::Required { .. } if reading.document.is_partial => {}
        ErrorKind::Required { want } => {
            let location = reading.locate(place.head(), place.key);
            for key in want {
                add(&keypath::join(&place.path, key), location.clone(), "is required by the schema, and is not set");
            }
        }
        ErrorKind::AdditionalProperties { got } => {
            for extra in got.iter().filter_map(|key| place.get(key)) {
                add(&extra.path, reading.locate(extra.head(), extra.key), "is not a key that the schema allows");
            }
        }
        kind => add(&place.path, reading.point_at(&place), &complaint(kind, &place)),
    }
}

fn complaint(kind: &ErrorKind, place: &Place) -> String {
    match kind {
        ErrorKind::Type { want, .. } => {
            format!("is {}, and the schema wants {}", place.node.kind(), text::list(want.iter(), "or"))
        }
        ErrorKind::Enum { want } => format!("is not {}", text::list(*want, "or")),
        ErrorKind::Const { want } => format!("is not {want}"),
        ErrorKind::Pattern { want, .. } => format!("does not match the pattern {want}"),
        ErrorKind::Format { want, .. } => format!("is not in the format {want}"),
        ErrorKind::Minimum { want, .. } => format!("is below the minimum of {want}"),
        ErrorKind::Maximum { want, .. } => format!("is above the maximum of {want}"),
        ErrorKind::MinLength { want, .. } => format!("is shorter than {}", text::count(*want, "character")),
        ErrorKind::MinItems { want, .. } => format!("has fewer than {}", text::count(*want, "item")),
        _ => match kind.keyword_path() {
            Some(path) => format!("does not meet the schema's `{}`", path.keyword),
            None => "is not allowed by the schema".to_owned(),
        },
    }
}
