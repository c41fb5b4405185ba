//! Sends one request to a registry: with retries, only to the hosts that are allowed, and for an answer of bounded size.

use std::time::{Duration, SystemTime};

use reqwest::header::{AUTHORIZATION, LOCATION, RETRY_AFTER};
use reqwest::{Client, Method, Request, Response, StatusCode, redirect};
use tokio::sync::{Semaphore, SemaphorePermit};
use url::{Host, Url};

use super::Error;
use super::name::{host_of, is_loopback};
use super::options::{Allowed, Options};
use crate::cli::Usage;
use crate::text;

const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A registry that asks for a longer pause gets it, but nobody waits for its end.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;
/// The distribution specification expects registries to accept a manifest of this size.
const MAX_BODY_BYTES: usize = 4 << 20;
const MAX_BYTES_IN_FLIGHT: usize = 16 << 20;

pub struct Transport {
    remote: Client,
    /// As in Docker, no proxy is used for loopback.
    local: Client,
    allowed: Allowed,
    memory: Semaphore,
}

impl Transport {
    pub fn new(options: &Options) -> Result<Self, Usage> {
        let client = |is_local: bool| {
            let builder = || {
                let builder = Client::builder()
                    .user_agent(concat!("unwedge/", env!("CARGO_PKG_VERSION")))
                    .redirect(redirect::Policy::none())
                    .connect_timeout(Duration::from_secs(10))
                    .timeout(Duration::from_secs(20))
                    .pool_max_idle_per_host(4);
                if is_local { builder.no_proxy() } else { builder }
            };
            // The first fails on a machine with no certificate authorities of its own.
            let client = builder().tls_certs_merge(options.authorities.clone()).build();
            let client = client.or_else(|_| builder().tls_certs_only(options.authorities.clone()).build());
            client.map_err(|error| Usage(format!("cannot set up TLS: {}", reason(&error))))
        };
        let memory = Semaphore::new(MAX_BYTES_IN_FLIGHT);
        Ok(Self { remote: client(false)?, local: client(true)?, allowed: options.allowed.clone(), memory })
    }

    /// `base` is the registry's own URL. The answer is neither a redirect nor one that is worth a retry.
    pub async fn send(&self, base: &Url, mut request: Request) -> Result<Response, Error> {
        for _ in 0..=MAX_REDIRECTS {
            self.check(base, request.url())?;
            let response = self.send_with_retries(&request).await?;
            // The body of a POST is a credential.
            if !response.status().is_redirection() || request.method() == Method::POST {
                return Ok(response);
            }
            let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            let next = location.and_then(|location| request.url().join(location).ok());
            let next = next.ok_or(Error::Malformed("a redirect to nowhere"))?;
            if next.origin() != request.url().origin() {
                request.headers_mut().remove(AUTHORIZATION);
            }
            *request.url_mut() = next;
        }
        Err(Error::Malformed("too many redirects"))
    }

    fn check(&self, base: &Url, url: &Url) -> Result<(), Error> {
        if url.origin() == base.origin() {
            Ok(())
        } else if !is_safe_referral(base, url) {
            Err(Error::UnsafeReferral(host_of(url)))
        } else if !self.allowed.has_host(&host_of(url)) {
            Err(Error::NotAllowed(host_of(url)))
        } else {
            Ok(())
        }
    }

    async fn send_with_retries(&self, request: &Request) -> Result<Response, Error> {
        let client = if is_loopback(request.url()) { &self.local } else { &self.remote };
        let mut attempt = 0;
        loop {
            let outcome = client.execute(request.try_clone().ok_or(Error::Interrupted)?).await;
            let (error, asked) = match outcome {
                Ok(response) if response.status() == StatusCode::TOO_MANY_REQUESTS => {
                    (Error::RateLimited(retry_after(&response)), retry_after(&response))
                }
                Ok(response) if matches!(response.status().as_u16(), 500 | 502..=504) => {
                    (unexpected(&response), retry_after(&response))
                }
                Ok(response) => return Ok(response),
                // A connection that was kept open may have been closed meanwhile. Any other failure would only recur.
                Err(error) if attempt == 0 && !error.is_connect() && !error.is_timeout() => {
                    attempt += 1;
                    continue;
                }
                Err(error) => return Err(failure(request.url(), error)),
            };
            let pause =
                asked.unwrap_or_default().max((FIRST_PAUSE * (1 << attempt)).mul_f64(1.0 + fastrand::f64() / 2.0));
            attempt += 1;
            if attempt == ATTEMPTS || pause > LONGEST_PAUSE {
                return Err(error);
            }
            tokio::time::sleep(pause).await;
        }
    }

    pub async fn body(&self, mut response: Response) -> Result<Vec<u8>, Error> {
        if response.content_length().is_some_and(|length| length > MAX_BODY_BYTES as u64) {
            return Err(Error::TooLarge);
        }
        let mut body = Vec::new();
        let mut held: SemaphorePermit = self.memory.try_acquire_many(0).map_err(|_| Error::Busy)?;
        while let Some(chunk) = response.chunk().await.map_err(|error| failure(response.url(), error))? {
            if body.len() + chunk.len() > MAX_BODY_BYTES {
                return Err(Error::TooLarge);
            }
            held.merge(self.memory.try_acquire_many(chunk.len() as u32).map_err(|_| Error::Busy)?);
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

/// A registry must not have us send a credential in the clear, or reach what only this machine or its link can.
fn is_safe_referral(base: &Url, url: &Url) -> bool {
    let is_on_link = |address: std::net::IpAddr| match address {
        std::net::IpAddr::V4(address) => address.is_link_local() || address.is_unspecified(),
        std::net::IpAddr::V6(address) => address.is_unicast_link_local() || address.is_unspecified(),
    };
    match url.host() {
        _ if is_loopback(url) => is_loopback(base),
        Some(Host::Ipv4(address)) if is_on_link(address.into()) => false,
        Some(Host::Ipv6(address)) if is_on_link(address.to_canonical()) => false,
        _ => url.scheme() == "https" || base.scheme() == "http" && !is_loopback(base),
    }
}

/// The header is a number of seconds, or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into())).or_else(until)
}

pub fn unexpected(response: &Response) -> Error {
    Error::Status { host: host_of(response.url()), status: response.status().as_u16() }
}

fn failure(url: &Url, error: reqwest::Error) -> Error {
    if error.is_timeout() {
        return Error::TimedOut(host_of(url));
    }
    Error::Unreachable { host: host_of(url), reason: reason(&error.without_url()) }
}

fn reason(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    text::clip(cause.split(" (os error").next().unwrap_or_default(), 200)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_cannot_send_us_to_plain_http_or_to_this_machine() {
        let is_safe = |base: &str, url: &str| is_safe_referral(&base.parse().unwrap(), &url.parse().unwrap());
        assert!(is_safe("https://r.example", "https://blobs.example"));
        assert!(is_safe("http://127.0.0.1:1", "http://localhost:2"));
        assert!(is_safe("http://mirror.example", "http://blobs.example"));
        assert!(!is_safe("http://127.0.0.1:1", "http://blobs.example"));
        for url in
            ["http://r.example", "https://localhost", "https://[::ffff:127.0.0.1]", "https://[fe80::1]", "file:///a"]
        {
            assert!(!is_safe("https://r.example", url), "{url}");
        }
    }
}
