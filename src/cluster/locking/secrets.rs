//! The pull secrets and service accounts of manifests: those in the input and, when asked, those in the cluster.

use std::collections::{HashMap, HashSet};

use clap::{Arg, ArgAction, ArgMatches};
use indexmap::IndexSet;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kube::Api;
use serde_json::{Value, json};

use crate::cli::Usage;
use crate::cluster::api;
use crate::cluster::registry::Keyring;
use crate::document::Document;
use crate::kube::inject::Pull;
use crate::report::log;
use crate::text;

const ACCOUNT: &str = "ServiceAccount";
const SECRET: &str = "Secret";

pub fn arguments() -> impl Iterator<Item = Arg> {
    let help = "Read the pull secrets and service accounts that the input lacks from the cluster";
    let switch = Arg::new("cluster-secrets").long("cluster-secrets").action(ArgAction::SetTrue).help(help);
    let all = [switch, api::namespace_argument()].into_iter().chain(api::arguments());
    all.map(|argument| argument.help_heading("Pull secrets"))
}

#[derive(Default)]
pub struct Secrets {
    /// By kind and name, and then by namespace. An empty namespace is the one that the manifests are applied to.
    objects: HashMap<(&'static str, String), HashMap<String, Value>>,
    /// The secrets that there has been a warning about.
    unusable: HashSet<String>,
}

impl Secrets {
    pub fn add(&mut self, document: &Document) {
        for object in crate::kube::objects_in(document).iter().filter(|object| object.group.is_empty()) {
            if let Some(kind) = [ACCOUNT, SECRET].into_iter().find(|kind| *kind == object.kind) {
                let value = serde_json::to_value(object.place.node).unwrap_or_default();
                self.insert(kind, object.name, object.namespace.unwrap_or_default(), value);
            }
        }
    }

    fn insert(&mut self, kind: &'static str, name: &str, namespace: &str, object: Value) {
        self.objects.entry((kind, name.to_owned())).or_default().insert(namespace.to_owned(), object);
    }

    /// Charts name the namespace in some objects and not in others.
    fn get(&self, kind: &'static str, name: &str, namespace: &str) -> Option<&Value> {
        let all = self.objects.get(&(kind, name.to_owned()))?;
        let only = all.values().next().filter(|_| all.len() == 1 && namespace.is_empty());
        all.get(namespace).or(all.get("")).or(only)
    }

    fn secrets_of(&self, pull: &Pull) -> Vec<String> {
        let account = self.get(ACCOUNT, &pull.account, &pull.namespace);
        let listed = account.and_then(|account| account["imagePullSecrets"].as_array()).into_iter().flatten();
        pull.secrets.iter().cloned().chain(listed.filter_map(|one| Some(one["name"].as_str()?.to_owned()))).collect()
    }

    /// Returns the credentials of all the pods that pull one image.
    pub fn keyring(&mut self, pulls: &[&Pull]) -> Keyring {
        let each = pulls.iter().flat_map(|pull| self.secrets_of(pull).into_iter().map(|name| (name, &pull.namespace)));
        let mut keyring = Keyring::default();
        for (name, namespace) in IndexSet::<_>::from_iter(each) {
            if let Some(Err(reason)) = self.get(SECRET, &name, namespace).map(|secret| keyring.add_secret(secret))
                && self.unusable.insert(name.clone())
            {
                log::warn(&format!("cannot use the pull secret {}: {reason}", text::quote(&name)));
            }
        }
        keyring
    }

    pub async fn read_from_cluster(&mut self, matches: &ArgMatches, pulls: &[Pull]) -> Result<(), Usage> {
        if !matches.get_flag("cluster-secrets") || pulls.is_empty() {
            return Ok(());
        }
        let client = api::connect(matches).await?;
        let default = api::namespace(matches, &client)?;
        // The accounts come first, since they name more secrets.
        for kind in [ACCOUNT, SECRET] {
            let names = |pull: &Pull| if kind == ACCOUNT { vec![pull.account.clone()] } else { self.secrets_of(pull) };
            let each = pulls.iter().flat_map(|pull| names(pull).into_iter().map(|name| (name, &pull.namespace)));
            let mut missing = IndexSet::<_>::from_iter(each);
            missing.retain(|(name, namespace)| self.get(kind, name, namespace).is_none());
            for (name, written) in missing {
                let namespace = if written.is_empty() { &default } else { api::name("namespace", written)? };
                let name = api::name(kind, &name)?;
                let object = if kind == ACCOUNT {
                    Api::<ServiceAccount>::namespaced(client.clone(), namespace).get(name).await.map(|one| json!(one))
                } else {
                    Api::<Secret>::namespaced(client.clone(), namespace).get(name).await.map(|one| json!(one))
                };
                match object {
                    Ok(object) => self.insert(kind, name, written, object),
                    Err(error) if api::has_status(&error, 403) || api::has_status(&error, 404) => {
                        log::warn(&format!("cannot read {kind} {namespace}/{name}: {}", api::reason(&error)));
                    }
                    // The parser's message could quote the secret.
                    Err(kube::Error::SerdeError(_)) => return Err(Usage(format!("{kind} {name} is not valid"))),
                    Err(error) => return Err(api::cannot(format!("read {kind} {namespace}/{name}"))(error)),
                }
            }
        }
        Ok(())
    }
}
