//! Reads from one repository with one credential, which is sent only once the registry has asked for it.

use std::sync::{Mutex, OnceLock, PoisonError};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Method, Request, Response, StatusCode};
use serde::Deserialize;
use sha2::{Digest, Sha256, Sha512};
use url::Url;

use super::Error;
use super::keyring::Credential;
use super::name::{Source, is_digest};
use super::transport::{Transport, unexpected};

const ACCEPTED: [&str; 5] = [
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
    "*/*",
];

pub struct Session<'a> {
    transport: &'a Transport,
    source: &'a Source,
    credential: Option<&'a Credential>,
    /// The one of the source's bases that has answered.
    base: OnceLock<&'a Url>,
    authorization: Mutex<Option<HeaderValue>>,
}

enum Challenge {
    Basic,
    Bearer { realm: Url, service: Option<String> },
}

impl<'a> Session<'a> {
    pub fn new(transport: &'a Transport, source: &'a Source, credential: Option<&'a Credential>) -> Self {
        Self { transport, source, credential, base: OnceLock::new(), authorization: Mutex::new(None) }
    }

    /// Returns None if the registry does not tell the digest without a pull.
    pub async fn digest_of(&self, version: &str) -> Result<Option<String>, Error> {
        let response = match self.request(Method::HEAD, &format!("manifests/{version}")).await {
            Err(Error::Status { status: 405 | 501, .. }) => return Ok(None),
            other => other?,
        };
        let named = response.headers().get("docker-content-digest").and_then(|value| value.to_str().ok());
        Ok([version].into_iter().chain(named).find(|text| is_digest(text)).map(str::to_owned))
    }

    /// `kind` is `manifests` or `blobs`. Returns the digest and the bytes, which match `version` if that is a digest.
    pub async fn fetch(&self, kind: &str, version: &str) -> Result<(String, Vec<u8>), Error> {
        let bytes = self.transport.body(self.request(Method::GET, &format!("{kind}/{version}")).await?).await?;
        let (algorithm, hash) = if version.starts_with("sha512:") {
            ("sha512", Sha512::digest(&bytes).to_vec())
        } else {
            ("sha256", Sha256::digest(&bytes).to_vec())
        };
        let digest = format!("{algorithm}:{}", String::from_iter(hash.iter().map(|byte| format!("{byte:02x}"))));
        if is_digest(version) && digest != version {
            return Err(Error::Malformed("something that does not match its digest"));
        }
        Ok((digest, bytes))
    }

    async fn request(&self, method: Method, path: &str) -> Result<Response, Error> {
        let (base, mut response) = self.reach(&method, path).await?;
        // A challenge from the host that a redirect led to must not be answered with the registry's credential.
        if response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == base.origin() {
            let authorization = self.authorize(base, challenge(&response).ok_or_else(|| self.denied())?).await?;
            *self.authorization.lock().unwrap_or_else(PoisonError::into_inner) = Some(authorization);
            response = self.send(base, &method, path).await?;
        }
        match response.status().as_u16() {
            200 => Ok(response),
            401 | 403 => Err(self.denied()),
            404 => Err(Error::NotFound(self.source.host.clone())),
            _ => Err(unexpected(&response)),
        }
    }

    async fn reach(&self, method: &Method, path: &str) -> Result<(&'a Url, Response), Error> {
        let mut outcome = Err(Error::InvalidName);
        for base in self.source.bases.iter().filter(|base| self.base.get().is_none_or(|known| known == base)) {
            outcome = self.send(base, method, path).await.map(|response| (base, response));
            // A TLS server answers plain HTTP with 400, or hangs up.
            let is_not_spoken = match &outcome {
                Ok((_, response)) => response.status() == StatusCode::BAD_REQUEST,
                Err(error) => matches!(error, Error::Unreachable { .. }),
            };
            if !is_not_spoken {
                self.base.get_or_init(|| base);
                break;
            }
        }
        outcome
    }

    async fn send(&self, base: &Url, method: &Method, path: &str) -> Result<Response, Error> {
        let url = base.join(&format!("{}/{path}", self.source.repository)).map_err(|_| Error::InvalidName)?;
        let mut request = Request::new(method.clone(), url);
        request.headers_mut().extend(HeaderValue::try_from(ACCEPTED.join(", ")).map(|value| (ACCEPT, value)));
        let authorization = self.authorization.lock().unwrap_or_else(PoisonError::into_inner).clone();
        request.headers_mut().extend(authorization.map(|value| (AUTHORIZATION, value)));
        self.transport.send(base, request).await
    }

    async fn authorize(&self, base: &Url, challenge: Challenge) -> Result<HeaderValue, Error> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }
        let Challenge::Bearer { realm, service } = challenge else { return self.basic().ok_or_else(|| self.denied()) };
        let response = self.transport.send(base, self.token_request(realm, service)).await?;
        match response.status().as_u16() {
            200 => {}
            400..=404 => return Err(self.denied()),
            _ => return Err(unexpected(&response)),
        }
        let grant = serde_json::from_slice::<Grant>(&self.transport.body(response).await?).ok();
        let token = grant.and_then(|grant| grant.token.filter(|token| !token.is_empty()).or(grant.access_token));
        token.and_then(|token| secret(format!("Bearer {token}"))).ok_or(Error::Malformed("no token"))
    }

    fn token_request(&self, mut realm: Url, service: Option<String>) -> Request {
        let scope = ("scope", format!("repository:{}:pull", self.source.repository));
        let parameters = service.map(|service| ("service", service)).into_iter().chain([scope]);
        let Some(Credential::IdentityToken(token)) = self.credential else {
            realm.query_pairs_mut().extend_pairs(parameters);
            let mut request = Request::new(Method::GET, realm);
            request.headers_mut().extend(self.basic().map(|value| (AUTHORIZATION, value)));
            return request;
        };
        let grant = [("grant_type", "refresh_token"), ("refresh_token", token), ("client_id", "unwedge")];
        let form =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).extend_pairs(grant).finish();
        let mut request = Request::new(Method::POST, realm);
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        *request.body_mut() = Some(form.into());
        request
    }

    fn basic(&self) -> Option<HeaderValue> {
        let Credential::Password { user, password } = self.credential? else { return None };
        secret(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
    }

    fn denied(&self) -> Error {
        Error::Denied { host: self.source.host.clone(), tried: self.credential.iter().count(), docker: None }
    }
}

fn secret(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn challenge(response: &Response) -> Option<Challenge> {
    let headers = response.headers().get_all(WWW_AUTHENTICATE).into_iter().filter_map(|value| value.to_str().ok());
    let all = Vec::from_iter(headers.flat_map(http_auth::ChallengeParser::new).flatten());
    let of_scheme = |scheme: &str| all.iter().find(|one| one.scheme.eq_ignore_ascii_case(scheme));
    let Some(bearer) = of_scheme("bearer") else { return of_scheme("basic").map(|_| Challenge::Basic) };
    let parameter = |name: &str| {
        bearer.params.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
    };
    Some(Challenge::Bearer { realm: response.url().join(&parameter("realm")?).ok()?, service: parameter("service") })
}
