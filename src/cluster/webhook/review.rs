//! Answers one AdmissionReview. Whatever happens, the answer allows the pod, and comes in time.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::block_in_place;
use tokio::time::Instant;

use super::images::Images;
use super::metrics::Metrics;
use crate::kube::inject::{Injector, Mutation};
use crate::report::log;
use crate::text;

/// The API server cuts each warning to this, if the warnings of a request have more than 4 KiB in all.
const MAX_WARNING_BYTES: usize = 256;
const MAX_WARNINGS: usize = 12;
/// How long the patch may take once the time for registries is over.
const TIME_TO_PATCH: Duration = Duration::from_millis(400);
const SYSTEM_NAMESPACE: &str = "kube-system";

pub struct Reviewer {
    pub injector: Injector,
    pub images: Images,
    pub metrics: Metrics,
    /// The longest that an answer waits for a registry.
    pub patience: Duration,
}

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    uid: String,
    kind: Value,
    sub_resource: Option<String>,
    operation: String,
    namespace: Option<String>,
    dry_run: Option<bool>,
    object: Value,
}

impl Request {
    fn namespace(&self) -> &str {
        self.namespace.as_deref().or(self.object["metadata"]["namespace"].as_str()).unwrap_or("default")
    }

    /// The chart asks us about no other request, but another configuration may.
    fn is_for_us(&self) -> bool {
        let is_our_own = self.object["metadata"]["labels"]["app.kubernetes.io/name"] == "unwedge";
        self.operation == "CREATE"
            && self.kind["kind"] == "Pod"
            && self.kind["group"].as_str().is_none_or(str::is_empty)
            && self.sub_resource.as_deref().is_none_or(str::is_empty)
            && self.namespace() != SYSTEM_NAMESPACE
            && !is_our_own
    }

    /// A controller's pod gets its name only after admission.
    fn title(&self) -> String {
        let metadata = &self.object["metadata"];
        let name = metadata["name"].as_str().filter(|name| !name.is_empty()).or(metadata["generateName"].as_str());
        text::clip(&format!("{}/{}", self.namespace(), name.unwrap_or_default()), MAX_WARNING_BYTES)
    }
}

pub async fn answer(State(reviewer): State<Arc<Reviewer>>, RawQuery(query): RawQuery, body: Bytes) -> Response {
    let began = Instant::now();
    // The parser's message could quote the pod.
    let Ok(Review { request }) = serde_json::from_slice(&body) else {
        return (StatusCode::BAD_REQUEST, "this is not an AdmissionReview with a request\n").into_response();
    };
    let limit = query.as_deref().and_then(callers_limit).unwrap_or(Duration::MAX);
    let deadline = began + reviewer.patience.min(limit / 5 * 3);
    let mut response = json!({ "uid": request.uid, "allowed": true });
    if request.is_for_us() {
        // On a task of its own, a panic loses only the patch.
        let work = tokio::spawn(Arc::clone(&reviewer).mutate(request, deadline));
        let mutation = match tokio::time::timeout_at(deadline + TIME_TO_PATCH, work).await {
            Ok(done) => done.map_err(|_| "after an internal error"),
            Err(_) => Err("as the webhook is out of time"),
        };
        let left_alone = |why| Mutation { warnings: vec![format!("unwedge: left alone {why}")], ..Mutation::default() };
        let Mutation { patch, warnings, .. } = mutation.unwrap_or_else(left_alone);
        if !patch.is_empty() {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(Value::from(patch).to_string()).into();
        }
        if !warnings.is_empty() {
            response["warnings"] =
                warnings.iter().take(MAX_WARNINGS).map(|it| text::clip(it, MAX_WARNING_BYTES)).collect();
        }
    }
    reviewer.metrics.duration.observe(began.elapsed().as_secs_f64());
    let review = json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response });
    ([(header::CONTENT_TYPE, "application/json")], review.to_string()).into_response()
}

/// The API server says how long it will wait, as in `timeout=5s`.
fn callers_limit(query: &str) -> Option<Duration> {
    let (_, limit) = url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "timeout")?;
    humantime::parse_duration(&limit).ok()
}

impl Reviewer {
    async fn mutate(self: Arc<Self>, request: Request, deadline: Instant) -> Mutation {
        // A pod's annotations may have patterns that are slow to compile, which must not hold up other pods.
        let needed = block_in_place(|| self.injector.needed_images(&request.object));
        let lock = self.images.look_up(request.namespace(), &request.object["spec"], needed, deadline).await;
        let mutation = block_in_place(|| self.injector.mutate(&request.object, &lock));
        if request.dry_run == Some(true) {
            return mutation;
        }
        self.metrics.count_containers("wrapped", mutation.wrapped);
        if !mutation.was_injected {
            self.metrics.count_containers("skipped", mutation.skipped);
            // A controller drops the warnings about the pods that it makes, so only this log has them.
            for warning in mutation.warnings.iter().take(MAX_WARNINGS) {
                log::warn(&format!("{}: {}", request.title(), warning.trim_start_matches("unwedge: ")));
            }
        }
        mutation
    }
}
