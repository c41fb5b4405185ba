//! The webhook's TLS certificate: taken from files that somebody else renews, or made and renewed in a Secret.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, Client};
use prometheus_client::metrics::gauge::Gauge;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_cert::der::Decode;

use crate::cluster::api;
use crate::report::log;
use crate::text;

const LONGEST_BETWEEN_CHECKS: Duration = Duration::from_secs(20);
const SHORTEST_BETWEEN_CHECKS: Duration = Duration::from_secs(1);
/// The API server's clock may be behind ours.
const BACKDATING: Duration = Duration::from_secs(3600);
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
/// The certificates that the API server is to trust: the current one, and the one before it.
const BUNDLE: &str = "ca.crt";

/// A certificate chain and its key, in PEM.
#[derive(Clone, PartialEq)]
pub struct Pair {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

pub enum Source {
    Files { certificate: PathBuf, key: PathBuf },
    Own(Box<Own>),
}

/// A self-signed certificate that all replicas share. Whichever sees first that it is old renews it.
pub struct Own {
    pub client: Client,
    /// The name of the Secret in our namespace, and of the MutatingWebhookConfiguration.
    pub secret: String,
    pub configuration: String,
    pub lifetime: Duration,
}

impl Source {
    /// Returns the server's configuration, and keeps it up to date from then on.
    pub async fn follow(self, expiry: Gauge) -> Result<RustlsConfig, String> {
        let mut serving = loop {
            match (self.current().await, &self) {
                (Ok(pair), _) => break pair,
                (Err(why), Self::Files { .. }) => return Err(why),
                // Helm makes the webhook's configuration after its pods, and the other replica may have got in first.
                (Err(why), Self::Own(_)) => log::warn(&format!("{why}; trying again")),
            }
            tokio::time::sleep(SHORTEST_BETWEEN_CHECKS).await;
        };
        let unusable = |error| format!("cannot use the TLS certificate and key: {error}");
        let config =
            RustlsConfig::from_pem(serving.certificate.clone(), serving.key.clone()).await.map_err(unusable)?;
        let reloaded = config.clone();
        tokio::spawn(async move {
            loop {
                expiry.set(serving.expiry().map_or(0, |since_1970| since_1970.as_secs() as i64));
                tokio::time::sleep(self.between_checks()).await;
                match self.current().await {
                    Ok(pair) if pair == serving => {}
                    Ok(pair) => {
                        // Each API server needs a moment to see that it is to trust the new one.
                        tokio::time::sleep(self.between_checks() / 4).await;
                        match reloaded.reload_from_pem(pair.certificate.clone(), pair.key.clone()).await {
                            Ok(()) => serving = pair,
                            Err(error) => log::warn(&format!("{}; the old ones are kept", unusable(error))),
                        }
                    }
                    Err(why) => log::warn(&format!("{why}; the old certificate is kept")),
                }
            }
        });
        Ok(config)
    }

    fn between_checks(&self) -> Duration {
        match self {
            Self::Files { .. } => 2 * SHORTEST_BETWEEN_CHECKS,
            Self::Own(own) => (own.lifetime / 20).clamp(SHORTEST_BETWEEN_CHECKS, LONGEST_BETWEEN_CHECKS),
        }
    }

    async fn current(&self) -> Result<Pair, String> {
        let read = |path: &PathBuf| {
            std::fs::read(path).map_err(|error| format!("cannot read {}: {}", path.display(), text::reason(&error)))
        };
        match self {
            Self::Files { certificate, key } => Ok(Pair { certificate: read(certificate)?, key: read(key)? }),
            Self::Own(own) => own.current().await,
        }
    }
}

impl Pair {
    /// As the time since 1970.
    fn expiry(&self) -> Option<Duration> {
        let der = CertificateDer::from_pem_slice(&self.certificate).ok()?;
        Some(x509_cert::Certificate::from_der(&der).ok()?.tbs_certificate().validity().not_after.to_unix_duration())
    }
}

impl Own {
    /// Returns a certificate that the webhook's configuration tells the API server to trust.
    async fn current(&self) -> Result<Pair, String> {
        let failed = |what: String| move |error| format!("cannot {what}: {}", api::reason(&error));
        let configurations = Api::<MutatingWebhookConfiguration>::all(self.client.clone());
        let read = configurations.get(&self.configuration).await;
        let mut configuration =
            read.map_err(failed(format!("read the webhook configuration {}", self.configuration)))?;
        let secrets = Api::<Secret>::default_namespaced(self.client.clone());
        let mut secret = secrets.get(&self.secret).await.map_err(failed(format!("read the Secret {}", self.secret)))?;

        let part =
            |secret: &Secret, key| secret.data.as_ref().and_then(|data| data.get(key)).cloned().unwrap_or_default();
        let mut pair = Pair { certificate: part(&secret, CERTIFICATE).0, key: part(&secret, KEY).0 };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        // One that would outlast a new one was made under a longer lifetime.
        let good = self.lifetime / 3..self.lifetime * 11 / 10;
        if pair.expiry().is_none_or(|expiry| !good.contains(&expiry.saturating_sub(now))) {
            let old = pair.expiry().map(|_| pair.certificate).unwrap_or_default();
            pair = self.make(&configuration, now).map_err(|error| format!("cannot make a certificate: {error}"))?;
            let bundle = [pair.certificate.as_slice(), &old].concat();
            let parts = [(CERTIFICATE, pair.certificate.clone()), (KEY, pair.key.clone()), (BUNDLE, bundle)];
            secret.data = Some(BTreeMap::from(parts.map(|(key, bytes)| (key.to_owned(), ByteString(bytes)))));
            // The Secret's resource version lets only one replica's certificate in.
            let stored = secrets.replace(&self.secret, &PostParams::default(), &secret).await;
            stored.map_err(failed(format!("store a certificate in the Secret {}", self.secret)))?;
        }

        let bundle = Some(part(&secret, BUNDLE));
        let mut is_stale = false;
        for webhook in configuration.webhooks.iter_mut().flatten() {
            is_stale |= std::mem::replace(&mut webhook.client_config.ca_bundle, bundle.clone()) != bundle;
        }
        if is_stale {
            let stored = configurations.replace(&self.configuration, &PostParams::default(), &configuration).await;
            stored.map_err(failed(format!("update the webhook configuration {}", self.configuration)))?;
        }
        Ok(pair)
    }

    /// The certificate is for whatever the configuration tells the API server to call.
    fn make(&self, configuration: &MutatingWebhookConfiguration, now: Duration) -> Result<Pair, rcgen::Error> {
        let names =
            configuration.webhooks.iter().flatten().filter_map(|webhook| match &webhook.client_config.service {
                Some(service) => Some(format!("{}.{}.svc", service.name, service.namespace)),
                None => Some(url::Url::parse(webhook.client_config.url.as_ref()?).ok()?.host_str()?.to_owned()),
            });
        let mut params = rcgen::CertificateParams::new(Vec::from_iter(indexmap::IndexSet::<String>::from_iter(names)))?;
        params.distinguished_name.push(rcgen::DnType::CommonName, format!("unwedge {}", now.as_secs()));
        params.not_before = rcgen::date_time_ymd(1970, 1, 1) + now.saturating_sub(BACKDATING);
        params.not_after = params.not_before + BACKDATING + self.lifetime;
        let key = rcgen::KeyPair::generate()?;
        Ok(Pair { certificate: params.self_signed(&key)?.pem().into(), key: key.serialize_pem().into() })
    }
}
