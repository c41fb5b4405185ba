//! Reads the pull secrets of a pod and of its service account, and keeps them for a short while.

use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kube::{Api, Client};
use moka::future::Cache;
use serde_json::{Value, json};

use crate::cluster::api;
use crate::cluster::registry::Keyring;

const LIFETIME: Duration = Duration::from_secs(30);
/// A Secret is often made a moment after the pod that names it.
const LIFETIME_OF_A_PROBLEM: Duration = Duration::from_secs(3);
/// How long the API server has for all of a pod's secrets, whether or not the pod's request still waits.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_SECRETS: usize = 16;
const CACHE_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub struct Credentials {
    pub keyring: Keyring,
    /// Why a secret is not in the keyring.
    pub problem: Option<String>,
    /// Roughly how much memory the keyring takes.
    bytes: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    namespace: String,
    account: String,
    secrets: Vec<String>,
}

struct Lifetimes;

impl moka::Expiry<Key, Arc<Credentials>> for Lifetimes {
    fn expire_after_create(&self, _: &Key, credentials: &Arc<Credentials>, _: Instant) -> Option<Duration> {
        Some(if credentials.problem.is_some() { LIFETIME_OF_A_PROBLEM } else { LIFETIME })
    }
}

pub struct PullSecrets {
    client: Client,
    cache: Cache<Key, Arc<Credentials>>,
}

impl Credentials {
    pub fn none(why: &str) -> Self {
        Self { problem: Some(why.to_owned()), ..Self::default() }
    }
}

impl PullSecrets {
    pub fn new(client: Client) -> Self {
        let weight =
            |_: &Key, credentials: &Arc<Credentials>| u32::try_from(credentials.bytes + 4096).unwrap_or(u32::MAX);
        Self {
            client,
            cache: Cache::builder().max_capacity(CACHE_BYTES).weigher(weight).expire_after(Lifetimes).build(),
        }
    }

    /// If the caller stops waiting, the reading still ends and is remembered. None if it was given up.
    pub async fn of(&self, namespace: &str, spec: &Value) -> Option<Arc<Credentials>> {
        let account = spec["serviceAccountName"].as_str().and_then(valid_name).unwrap_or("default").to_owned();
        let key =
            Key { namespace: valid_name(namespace)?.to_owned(), account, secrets: secrets_named_by(spec).collect() };
        if let Some(known) = self.cache.get(&key).await {
            return Some(known);
        }
        let (cache, client) = (self.cache.clone(), self.client.clone());
        let read = async move {
            let read = async { tokio::time::timeout(PATIENCE, Box::pin(read(client, &key))).await.ok().map(Arc::new) };
            cache.optionally_get_with_by_ref(&key, read).await
        };
        tokio::spawn(read).await.ok().flatten()
    }
}

/// The pod has not been validated yet, and a name becomes part of a URL.
fn valid_name(name: &str) -> Option<&str> {
    api::name("object", name).ok().filter(|name| name.len() <= 253)
}

fn secrets_named_by(object: &Value) -> impl Iterator<Item = String> {
    let listed = object["imagePullSecrets"].as_array().into_iter().flatten().take(MAX_SECRETS);
    listed.filter_map(|one| Some(valid_name(one["name"].as_str()?)?.to_owned()))
}

async fn read(client: Client, key: &Key) -> Credentials {
    // The API server has usually copied the account's secrets into the pod already, so a failure here is no news.
    let account = Api::<ServiceAccount>::namespaced(client.clone(), &key.namespace).get(&key.account).await;
    let account = json!(account.ok());
    let names: IndexSet<String> = key.secrets.iter().cloned().chain(secrets_named_by(&account)).collect();
    let secrets = Api::<Secret>::namespaced(client, &key.namespace);
    let mut credentials = Credentials::default();
    for name in names {
        let added = match secrets.get(&name).await {
            Ok(secret) => {
                credentials.bytes += secret.data.iter().flatten().map(|(_, value)| value.0.len()).sum::<usize>();
                credentials.keyring.add_secret(&json!(secret))
            }
            Err(error) if api::has_status(&error, 403) => Err("the webhook may not read it"),
            Err(error) if api::has_status(&error, 404) => Err("there is no such Secret"),
            // The parser's message could quote the secret.
            Err(_) => Err("the API server did not give it"),
        };
        if let Err(why) = added {
            credentials.problem.get_or_insert(format!("cannot use the pull secret {name}: {why}"));
        }
    }
    credentials
}
