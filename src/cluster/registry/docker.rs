//! The credentials that `docker login` has stored, in Docker's config or with a credential helper.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use moka::future::Cache;

use super::keyring::Credential;
use super::name::DOCKER_HUB;
use crate::{document, text};

/// A helper may ask a person to unlock a keychain.
const PATIENCE: Duration = Duration::from_secs(30);
/// A cloud's helper makes a request each time, and gives a password that expires.
const LIFETIME: Duration = Duration::from_secs(60);

type Login = Result<Option<Credential>, String>;

pub struct Logins(Cache<String, Login>);

impl Logins {
    pub fn new() -> Self {
        Self(Cache::builder().max_capacity(256).time_to_live(LIFETIME).build())
    }

    pub async fn of(&self, host: &str) -> Login {
        let server = if host == DOCKER_HUB { "https://index.docker.io/v1/" } else { host }.to_owned();
        let ask = async {
            match tokio::time::timeout(PATIENCE, tokio::task::spawn_blocking(move || read(&server))).await {
                Ok(Ok(login)) => login,
                _ => Err("Docker's credential helper did not answer".to_owned()),
            }
        };
        self.0.get_with_by_ref(host, ask).await
    }
}

fn read(server: &str) -> Login {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let Some(directory) = variable("DOCKER_CONFIG").or_else(|| Some(variable("HOME")?.join(".docker"))) else {
        return Ok(None);
    };
    let config = match document::read_regular(&directory.join("config.json"), document::MAX_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other.map_err(|error| format!("cannot read Docker's config.json: {}", text::reason(&error)))?,
    };
    // The crate's own messages repeat what a helper printed.
    match docker_credential::get_credential_from_reader(config.as_bytes(), server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(Some(Credential::Password { user, password })),
        Ok(DockerCredential::IdentityToken(token)) => Ok(Some(Credential::IdentityToken(token))),
        Err(CredentialRetrievalError::NoCredentialConfigured) => Ok(None),
        Err(CredentialRetrievalError::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
            Ok(None)
        }
        Err(CredentialRetrievalError::HelperFailure { helper, .. }) => Err(format!("{helper} failed")),
        Err(CredentialRetrievalError::HelperCommunicationError) => Err("cannot run Docker's credential helper".into()),
        Err(CredentialRetrievalError::MalformedHelperResponse) => {
            Err("Docker's credential helper printed no credential".into())
        }
        Err(_) => Err("Docker's config.json is not valid".to_owned()),
    }
}
