//! Asks registries what images run, and remembers the answers.
//!
//! oci-client supplies the manifests' types. Its client cannot limit the size of an answer, see Retry-After, or be kept
//! from a redirect or a token server, so `transport` and `session` send the requests.

mod docker;
mod error;
mod keyring;
mod manifest;
mod name;
mod options;
mod session;
mod transport;

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use moka::future::Cache;
use moka::policy::EvictionPolicy;
use tokio::sync::Semaphore;

pub use error::Error;
pub use keyring::Keyring;
pub use options::arguments;

use crate::cli::Usage;
use crate::kube::lock::{Image, Runs};
use keyring::Credential;
use name::{Name, Source};
use options::Options;
use session::Session;
use transport::Transport;

/// After this long, a HEAD request asks whether a tag has moved.
const TAG_LIFETIME: Duration = Duration::from_secs(30);
/// A digest never moves, but the right to pull it can be taken away.
const DIGEST_LIFETIME: Duration = Duration::from_secs(600);
const FAILURE_LIFETIME: Duration = Duration::from_secs(5);
/// The time for one source of an image, with all its retries.
const PATIENCE: Duration = Duration::from_secs(90);
const CACHE_BYTES: u64 = 4 << 20;
const MAX_WAITING: usize = 4096;
/// The limit is for each host, so that a slow registry does not hold up the others.
const MAX_LOOK_UPS_PER_HOST: usize = 8;

type Answer = Result<Arc<Image>, Error>;

/// Clones share their connections and caches.
#[derive(Clone)]
pub struct Registry(Arc<Shared>);

struct Shared {
    options: Options,
    transport: Transport,
    docker: docker::Logins,
    by_name: Cache<Key, Answer>,
    by_digest: Cache<Key, Arc<Image>>,
    turns: Cache<String, Arc<Semaphore>>,
    waiting: Arc<Semaphore>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    image: String,
    /// The scope, and a hash of its credentials. What was fetched without a scope's credentials has no owner, and
    /// serves everybody.
    owner: Option<(String, [u8; 32])>,
}

impl Key {
    fn new(image: String, scope: &str, credentials: &[Credential]) -> Self {
        Self { image, owner: (!credentials.is_empty()).then(|| (scope.to_owned(), keyring::fingerprint(credentials))) }
    }

    /// Roughly how many bytes an entry takes.
    fn weight(&self, image: Option<&Image>) -> u32 {
        let processes = match image.map(|image| &image.runs) {
            Some(Runs::Everywhere(process)) => vec![process],
            Some(Runs::ByPlatform(platforms)) => platforms.values().collect(),
            None => Vec::new(),
        };
        let words = processes.iter().flat_map(|own| own.entrypoint.iter().chain(&own.cmd).chain(&own.stop_signal));
        let bytes = 1024 + self.image.len() + processes.len() * 256 + words.map(|word| word.len() + 48).sum::<usize>();
        bytes.try_into().unwrap_or(u32::MAX)
    }
}

struct Lifetimes;

impl moka::Expiry<Key, Answer> for Lifetimes {
    fn expire_after_create(&self, key: &Key, answer: &Answer, _: Instant) -> Option<Duration> {
        Some(match answer {
            Ok(_) if key.image.contains('@') => DIGEST_LIFETIME,
            Ok(_) => TAG_LIFETIME,
            Err(Error::RateLimited(Some(wait))) => (*wait).clamp(FAILURE_LIFETIME, DIGEST_LIFETIME),
            Err(_) => FAILURE_LIFETIME,
        })
    }
}

impl Registry {
    /// `matches` are those of a command that has `arguments`.
    pub fn new(matches: &clap::ArgMatches) -> Result<Self, Usage> {
        let options = Options::read(matches)?;
        // With the default policy, a full cache would turn away the image of a new rollout.
        let by_name =
            Cache::builder().eviction_policy(EvictionPolicy::lru()).max_capacity(CACHE_BYTES).expire_after(Lifetimes);
        let by_digest = Cache::builder().eviction_policy(EvictionPolicy::lru()).max_capacity(CACHE_BYTES);
        Ok(Self(Arc::new(Shared {
            transport: Transport::new(&options)?,
            options,
            docker: docker::Logins::new(),
            by_name: by_name.weigher(|key: &Key, answer: &Answer| key.weight(answer.as_deref().ok())).build(),
            by_digest: by_digest.weigher(|key: &Key, image: &Arc<Image>| key.weight(Some(image))).build(),
            turns: Cache::new(1024),
            waiting: Arc::new(Semaphore::new(MAX_WAITING)),
        })))
    }

    /// Tries each credential of the keyring that fits the image, then Docker's, and then none. What the keyring fetches
    /// serves only the same `scope`, such as a namespace. If the caller stops waiting, the look-up still ends and is
    /// remembered.
    pub async fn look_up(&self, image: &str, keyring: &Keyring, scope: &str) -> Result<Image, Error> {
        let name = Name::parse(image).ok_or(Error::InvalidName)?;
        let sources = self.0.options.sources(&name)?;
        let sources = Vec::from_iter(sources.into_iter().map(|source| (keyring.matching(&source), source)));
        let credentials = Vec::from_iter(sources.iter().flat_map(|(credentials, _)| credentials.clone()));
        let key = Key::new(name.to_string(), scope, &credentials);
        let answer = match self.0.by_name.get(&key).await {
            Some(answer) => answer,
            None => {
                let place = Arc::clone(&self.0.waiting).try_acquire_owned().map_err(|_| Error::Busy)?;
                let shared = Arc::clone(&self.0);
                let scope = scope.to_owned();
                let task = tokio::spawn(async move {
                    // The future is large, and of all the callers that wait for one image only one needs it.
                    let fetch = async { Box::pin(shared.fetch(&name, &sources, &scope)).await };
                    let answer = shared.by_name.get_with(key, fetch).await;
                    drop(place);
                    answer
                });
                task.await.unwrap_or(Err(Error::Interrupted))
            }
        };
        answer.map(Arc::unwrap_or_clone)
    }
}

impl Shared {
    /// The error is that of the first source, since where there is a mirror the registry is often out of reach.
    async fn fetch(&self, name: &Name, sources: &[(Vec<Credential>, Source)], scope: &str) -> Answer {
        let mut first_error = None;
        for (credentials, source) in sources {
            let fetch = self.fetch_from(source, &name.version, credentials, scope);
            match tokio::time::timeout(PATIENCE, fetch).await.unwrap_or(Err(Error::TimedOut(source.host.clone()))) {
                Ok(image) => return Ok(image),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or(Error::InvalidName))
    }

    async fn fetch_from(&self, source: &Source, version: &str, credentials: &[Credential], scope: &str) -> Answer {
        let turns =
            self.turns.get_with_by_ref(&source.host, async { Semaphore::new(MAX_LOOK_UPS_PER_HOST).into() }).await;
        let _turn = turns.acquire().await;
        let login = self.docker.of(&source.host).await;
        let mut attempts = Vec::from_iter(credentials.iter().map(|own| (Some(own), std::slice::from_ref(own))));
        if let Ok(Some(credential)) = &login {
            attempts.push((Some(credential), &[]));
        }
        let tried = attempts.len();
        attempts.push((None, &[]));
        let mut is_missing = false;
        for (credential, of_scope) in attempts {
            let session = Session::new(&self.transport, source, credential);
            match self.fetch_with(&session, version, Key::new(source.to_string(), scope, of_scope)).await {
                Err(Error::Denied { .. }) => {}
                // A registry may hide a repository from a credential by saying that there is none.
                Err(Error::NotFound(_)) => is_missing = true,
                other => return other,
            }
        }
        let host = source.host.clone();
        Err(if is_missing { Error::NotFound(host) } else { Error::Denied { host, tried, docker: login.err() } })
    }

    /// Registries count a GET of a manifest against their rate limits, and not a HEAD.
    async fn fetch_with(&self, session: &Session<'_>, version: &str, repository: Key) -> Answer {
        let platforms = &self.options.platforms;
        let Some(digest) = session.digest_of(version).await? else {
            return manifest::read(session, version, platforms).await.map(Arc::new);
        };
        let read = async { manifest::read(session, &digest, platforms).await.map(Arc::new) };
        let key = Key { image: format!("{}@{digest}", repository.image), ..repository };
        self.by_digest.try_get_with(key, read).await.map_err(Arc::unwrap_or_clone)
    }
}
