//! Why an image could not be looked up. A pod's author reads these and chooses the registry, so none holds a
//! credential, a URL's path or query, or anything from the body of an answer.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use crate::text;

/// A lone string is a host, unless it says otherwise.
#[derive(Debug, Clone, PartialEq)]
pub enum Error {
    InvalidName,
    NotAllowed(String),
    /// The registry sent us on to this host, which is plain HTTP or local where the registry is not.
    UnsafeReferral(String),
    Unreachable {
        host: String,
        reason: String,
    },
    TimedOut(String),
    /// `docker` says why Docker's credential could not be had.
    Denied {
        host: String,
        tried: usize,
        docker: Option<String>,
    },
    NotFound(String),
    /// How long the registry asked us to wait.
    RateLimited(Option<Duration>),
    Status {
        host: String,
        status: u16,
    },
    TooLarge,
    /// What is wrong with the answer.
    Malformed(&'static str),
    NoPlatform,
    Busy,
    Interrupted,
}

impl Display for Error {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::InvalidName => write!(f, "that is not the name of an image"),
            Self::NotAllowed(host) => write!(f, "--allow-registry does not list {host}"),
            Self::UnsafeReferral(host) => write!(f, "the registry refers to {host}, which is local or has no TLS"),
            Self::Unreachable { host, reason } if reason.contains("UnknownIssuer") => {
                write!(f, "the certificate of {host} is from an unknown authority; give that as --registry-ca")
            }
            Self::Unreachable { host, reason } => write!(f, "cannot reach {host}: {reason}"),
            Self::TimedOut(host) => write!(f, "{host} did not answer in time"),
            Self::Denied { host, tried, docker } => {
                match tried {
                    0 => write!(f, "{host} wants a credential, and no pull secret or Docker login is for it")?,
                    _ => write!(f, "{host} refused {}", text::count(*tried, "credential"))?,
                }
                docker.iter().try_for_each(|reason| write!(f, "; {reason}"))
            }
            Self::NotFound(host) => write!(f, "{host} has no such image"),
            Self::RateLimited(None) => write!(f, "the registry's rate limit is used up"),
            Self::RateLimited(Some(wait)) => {
                write!(f, "the registry's rate limit is used up for another {}", text::duration(*wait))
            }
            Self::Status { host, status } => write!(f, "{host} answered with status {status}"),
            Self::TooLarge => write!(f, "the registry sent more than an image's description may have"),
            Self::Malformed(what) => write!(f, "the registry sent {what}"),
            Self::NoPlatform => write!(f, "it is no container image, or has no platform that --platform lists"),
            Self::Busy => write!(f, "too many look-ups are under way"),
            Self::Interrupted => write!(f, "the look-up was interrupted"),
        }
    }
}
