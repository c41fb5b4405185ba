//! What a policy asks of the machine.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{List, Scalar, Timeout};
use crate::text;

/// What the program needs of the machine that it starts on.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Host {
    /// Files or directories that this user must be able to read.
    pub readable: List<PathBuf>,
    /// Files or directories that this user must be able to write, or to create.
    pub writable: List<PathBuf>,
    /// Files that this user must be able to execute.
    pub executable: List<PathBuf>,
    /// Programs that must be on PATH.
    pub commands: List<String>,
    /// Ports that nothing may be listening on: 8080, "127.0.0.1:8080" or "53/udp".
    pub free_ports: List<Port>,
    /// PEM certificates that must be valid now.
    pub certificate: List<Certificate>,
}

impl Host {
    pub fn is_empty(&self) -> bool {
        let Self { readable, writable, executable, commands, free_ports, certificate } = self;
        [readable.len(), writable.len(), executable.len(), commands.len(), free_ports.len(), certificate.len()]
            == [0; 6]
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Certificate {
    /// A PEM file: one certificate, a chain or a bundle.
    pub path: PathBuf,
    /// The PEM file of the private key that it must match.
    pub key: Option<PathBuf>,
    /// Warn if it expires within this time, such as "14d".
    pub valid_for: Option<Timeout>,
    /// The files may be absent or empty, for a program that makes them once it runs.
    #[serde(default)]
    pub optional: bool,
}

/// `[ADDRESS:]PORT[/udp]`.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Scalar")]
pub struct Port {
    pub address: Option<IpAddr>,
    pub number: u16,
    pub is_udp: bool,
}

impl TryFrom<Scalar> for Port {
    type Error = String;

    fn try_from(Scalar(given): Scalar) -> Result<Self, String> {
        let (place, protocol) = given.split_once('/').unwrap_or((&given, "tcp"));
        let socket = place.parse::<SocketAddr>().ok();
        match (socket.map(|socket| socket.port()).or_else(|| place.parse().ok()), protocol) {
            (Some(number @ 1..), "tcp" | "udp") => {
                Ok(Self { address: socket.map(|socket| socket.ip()), number, is_udp: protocol == "udp" })
            }
            _ => Err(format!("{} is not a port such as 8080, \"127.0.0.1:8080\" or \"53/udp\"", text::quote(&given))),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let protocol = if self.is_udp { "/udp" } else { "" };
        match self.address {
            Some(address) => write!(formatter, "{}{protocol}", SocketAddr::new(address, self.number)),
            None => write!(formatter, "{}{protocol}", self.number),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_shown_as_it_is_written() {
        let read = |given: &str| Port::try_from(Scalar(given.to_owned())).ok().map(|port| port.to_string());
        for given in ["80", "53/udp", "127.0.0.1:80", "[::1]:53/udp"] {
            assert_eq!(read(given).as_deref(), Some(given));
        }
        for given in ["0", "65536", "http", "localhost:80", "80/sctp"] {
            assert_eq!(read(given), None);
        }
    }
}
