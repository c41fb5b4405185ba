//! The credentials in pull secrets, and which of them the kubelet would try for an image.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::name::{DOCKER_HUB, Pattern, Source};

/// It has no `Debug`, so that no log can show it.
#[derive(Clone, PartialEq)]
pub enum Credential {
    Password {
        user: String,
        password: String,
    },
    /// An OAuth 2 refresh token, as `docker login` stores for some registries.
    IdentityToken(String),
}

#[derive(Default, Clone)]
pub struct Keyring(Vec<(Pattern, Credential)>);

#[derive(Deserialize)]
struct Entry {
    #[serde(alias = "Username")]
    username: Option<String>,
    #[serde(alias = "Password")]
    password: Option<String>,
    #[serde(alias = "Auth")]
    auth: Option<String>,
}

impl Keyring {
    /// Adds the credentials of a Secret, given as JSON. An error says what is wrong with it, without quoting it.
    pub fn add_secret(&mut self, secret: &Value) -> Result<(), &'static str> {
        let (key, pointer) = match secret["type"].as_str() {
            Some("kubernetes.io/dockerconfigjson") => (".dockerconfigjson", "/auths"),
            Some("kubernetes.io/dockercfg") => (".dockercfg", ""),
            _ => return Err("its type is not kubernetes.io/dockerconfigjson"),
        };
        let bytes = match secret["stringData"][key].as_str() {
            Some(text) => Some(text.as_bytes().to_vec()),
            None => secret["data"][key].as_str().and_then(crate::kube::decode_secret),
        };
        let text = bytes.ok_or("its data is missing, or is not base64")?;
        let config = serde_json::from_slice::<Value>(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text)).ok();
        let entries = config.and_then(|config| BTreeMap::<String, Entry>::deserialize(config.pointer(pointer)?).ok());
        for (registry, entry) in entries.ok_or("it does not hold Docker's config as JSON")? {
            self.0.extend(entry.credential().map(|credential| (Pattern::new(&registry), credential)));
        }
        Ok(())
    }

    /// The most exact come first, and those for the same place are in the order of their secrets.
    pub(super) fn matching(&self, source: &Source) -> Vec<Credential> {
        let fits = |pattern: &Pattern| {
            let is_hubs_old_name = source.host == DOCKER_HUB && pattern.host == "index.docker.io";
            (is_hubs_old_name || pattern.has_host(&source.host)) && source.repository.starts_with(&pattern.path)
        };
        let mut fitting = Vec::from_iter(self.0.iter().filter(|(pattern, _)| fits(pattern)));
        fitting.sort_by(|(one, _), (other, _)| other.cmp(one));
        fitting.into_iter().map(|(_, credential)| credential.clone()).collect()
    }
}

impl Entry {
    fn credential(self) -> Option<Credential> {
        let Some(auth) = self.auth.filter(|auth| !auth.is_empty()) else {
            return Some(Credential::Password { user: self.username?, password: self.password? });
        };
        let bytes = BASE64_STANDARD_NO_PAD.decode(auth.replace(['\r', '\n', '='], "")).ok()?;
        let (user, password) = str::from_utf8(&bytes).ok()?.split_once(':')?;
        Some(Credential::Password { user: user.to_owned(), password: password.to_owned() })
    }
}

/// Stands for the credentials in a cache's key, which then need not hold them.
pub fn fingerprint(credentials: &[Credential]) -> [u8; 32] {
    let mut hash = Sha256::new();
    for credential in credentials {
        let parts = match credential {
            Credential::Password { user, password } => ["password", user, password],
            Credential::IdentityToken(token) => ["token", "", token],
        };
        for part in parts {
            hash.update(part.len().to_le_bytes());
            hash.update(part);
        }
    }
    hash.finalize().into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn users(keys: &[&str], host: &str, repository: &str) -> Vec<String> {
        let mut keyring = Keyring::default();
        for (index, key) in keys.iter().enumerate() {
            let config = json!({ "auths": { *key: { "username": index.to_string(), "password": "p" } } }).to_string();
            let secret =
                json!({ "type": "kubernetes.io/dockerconfigjson", "stringData": { ".dockerconfigjson": config } });
            keyring.add_secret(&secret).unwrap();
        }
        let user = |credential| if let Credential::Password { user, .. } = credential { user } else { String::new() };
        keyring.matching(&Source::new(None, host, repository.into())).into_iter().map(user).collect()
    }

    #[test]
    fn secrets_are_matched_and_ordered_as_by_the_kubelet() {
        let keys =
            ["*.example", "r.example", "https://R.example/v2/", "r.example/team", "r.example/other", "r.example:5000"];
        assert_eq!(users(&keys, "r.example", "team/app"), ["3", "1", "2", "0"]);
        assert_eq!(users(&keys, "r.example:5000", "app"), ["5"]);
        assert_eq!(users(&keys, "a.r.example", "app"), [""; 0]);
        assert_eq!(users(&["https://index.docker.io/v1/", "docker.io"], "docker.io", "library/nginx"), ["0", "1"]);
        assert_eq!(users(&["https://index.docker.io/v1/"], "r.example", "app"), [""; 0]);
    }
}
