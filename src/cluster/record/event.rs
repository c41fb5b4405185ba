//! An ending as a Kubernetes Event, which outlives its pod.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::ending::Ending;
use crate::text;

const COMPONENT: &str = "unwedge";
/// The field selector that finds our Events.
pub const SELECTOR: &str = "source=unwedge";
const ANNOTATION: &str = "unwedge/ending";
const VERSION: u64 = 1;
const MAX_MESSAGE_BYTES: usize = 1024;
/// An object's name has at most 253 bytes, and ours ends in a dot and 16 digits.
const MAX_POD_NAME_BYTES: usize = 236;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u64,
    #[serde(flatten)]
    ending: Ending,
}

/// The name follows from the ending alone, so the API server refuses a second Event for it, whoever sends one.
pub fn name(ending: &Ending) -> String {
    let identity = serde_json::json!(ending.identity()).to_string();
    let digest = Sha256::digest(identity);
    let digits: String = digest.iter().take(8).map(|byte| format!("{byte:02x}")).collect();
    let pod: String = ending.pod.chars().take(MAX_POD_NAME_BYTES).collect();
    format!("{}.{digits}", pod.trim_end_matches(['-', '.']))
}

pub fn of(ending: &Ending) -> Event {
    let Ending { container, exit_code, cause, summary, .. } = ending;
    let summary = summary.as_ref().filter(|&summary| summary != cause).map(|summary| format!(" ({summary})"));
    let message = format!("Container {container} ended with {exit_code}: {cause}{}", summary.unwrap_or_default());
    let stored = serde_json::json!(Stored { version: VERSION, ending: ending.clone() }).to_string();
    let time = Time(ending.finished_at.unwrap_or_else(Timestamp::now));
    Event {
        metadata: ObjectMeta {
            name: Some(name(ending)),
            namespace: Some(ending.namespace.clone()),
            annotations: Some(BTreeMap::from([(ANNOTATION.to_owned(), stored)])),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some("v1".to_owned()),
            kind: Some("Pod".to_owned()),
            namespace: Some(ending.namespace.clone()),
            name: Some(ending.pod.clone()),
            uid: Some(ending.pod_uid.clone()),
            ..ObjectReference::default()
        },
        type_: Some("Warning".to_owned()),
        reason: Some(format!("{:?}", ending.outcome)),
        message: Some(text::clip(&message, MAX_MESSAGE_BYTES)),
        source: Some(EventSource { component: Some(COMPONENT.to_owned()), host: None }),
        reporting_component: Some(COMPONENT.to_owned()),
        count: Some(1),
        first_timestamp: Some(time.clone()),
        last_timestamp: Some(time),
        ..Event::default()
    }
}

/// Whoever may create an Event in a namespace can write one of these, so it counts for that namespace alone.
pub fn read(event: &Event) -> Option<Ending> {
    let stored: Stored = serde_json::from_str(event.metadata.annotations.as_ref()?.get(ANNOTATION)?).ok()?;
    Some(Ending { namespace: event.metadata.namespace.clone()?, ..stored.ending })
}
