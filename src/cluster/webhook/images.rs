//! Finds out what a pod's images run, with that pod's own credentials and within the time of its request.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, timeout_at};

use super::metrics::Metrics;
use super::pull_secrets::{Credentials, PullSecrets};
use crate::cluster::registry::{self, Registry};
use crate::kube::inject::Needed;
use crate::kube::lock::Lock;

/// A container that has a `command` needs no more of its image than the stop signal, which is not worth a longer wait.
const PATIENCE_FOR_A_STOP_SIGNAL: Duration = Duration::from_secs(1);
/// One pod cannot make us ask more than this of registries.
const MAX_IMAGES: usize = 32;

pub struct Images {
    /// What the user has locked is never looked up.
    pub lock: Lock,
    pub registry: Registry,
    /// None if they may not be read.
    pub pull_secrets: Option<PullSecrets>,
    pub metrics: Metrics,
}

impl Images {
    /// Returns each image, or the reason why it is not known.
    pub async fn look_up(
        &self,
        namespace: &str,
        spec: &serde_json::Value,
        needed: Vec<Needed>,
        deadline: Instant,
    ) -> Lock {
        let mut found = Lock::default();
        let mut unknown = Vec::new();
        for one in needed.into_iter().take(MAX_IMAGES) {
            match self.lock.get(&one.image) {
                Some(image) => found.insert(&one.image, image.clone()),
                None => unknown.push(one),
            }
        }
        if unknown.is_empty() {
            return found;
        }
        let began = Instant::now();
        let deadline_of =
            |one: &Needed| if one.is_essential { deadline } else { deadline.min(began + PATIENCE_FOR_A_STOP_SIGNAL) };
        // Half of the time is kept for the registry, since most images need no credential.
        let for_secrets =
            began + unknown.iter().map(deadline_of).max().unwrap_or(began).saturating_duration_since(began) / 2;
        let credentials = match &self.pull_secrets {
            Some(secrets) => timeout_at(for_secrets, secrets.of(namespace, spec)).await.ok().flatten(),
            None => Some(Arc::new(Credentials::none("the webhook does not read pull secrets"))),
        };
        let credentials =
            credentials.unwrap_or_else(|| Arc::new(Credentials::none("its pull secrets were not read in time")));

        let mut look_ups = Vec::new();
        for one in &unknown {
            look_ups
                .push(timeout_at(deadline_of(one), self.registry.look_up(&one.image, &credentials.keyring, namespace)));
        }
        let answers = join_all(look_ups).await;
        for (Needed { image, .. }, answer) in unknown.iter().zip(answers) {
            self.metrics.count_lookup(match answer {
                Ok(Ok(_)) => "found",
                Ok(Err(_)) => "failed",
                Err(_) => "late",
            });
            match (answer, &credentials.problem) {
                (Ok(Ok(runs)), _) => found.insert(image, runs),
                (Ok(Err(error @ registry::Error::Denied { .. })), Some(problem)) => {
                    found.insert_failure(image, format!("{error}; {problem}"));
                }
                (Ok(Err(error)), _) => found.insert_failure(image, error.to_string()),
                (Err(_), _) => found.insert_failure(image, "its registry did not answer in time".to_owned()),
            }
        }
        found
    }
}
