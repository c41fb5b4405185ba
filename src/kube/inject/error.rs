//! The reasons why a workload cannot be injected or undone.

use std::fmt::{self, Display, Formatter};

use super::image::Unknown;
use super::record::VARIABLE;
use super::settings::LISTEN;
use crate::text::quote;

#[derive(Debug)]
pub struct Problem {
    /// The file and line, and the workload and container if there are any.
    pub place: String,
    pub error: Error,
}

#[derive(Debug, PartialEq)]
pub enum Error {
    Syntax(String),
    LoneCarriageReturns,
    SharedNode,
    NotAList(&'static str),
    DuplicateName,
    UnknownCommand { container: String, has_args: bool, helpful_profile: Option<&'static str> },
    UnknownImage { image: String, why: Unknown },
    ConflictingVariable(String),
    SharedPort { port: u16, other: String },
    HostPortInUse(u16),
    NoFreePort(u16),
    DamagedRecord,
    NewerRecord,
    RecordFull,
    UnrecordedMount { container: String },
    EditedCommand { container: String, program: String },
}

impl Display for Problem {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.error)
    }
}

impl Error {
    /// Words the error for someone who cannot give options, and without any figure that came from a variable.
    pub fn for_a_pods_author(&self) -> String {
        match self {
            Self::UnknownImage { image, why: Unknown::NotInLock } => {
                format!("it has no command, and its image {} was not looked up", quote(image))
            }
            Self::UnknownCommand { .. } => "its command is not known".to_owned(),
            Self::SharedPort { other, .. } => format!("it has unwedge listen on a port of container {}", quote(other)),
            Self::HostPortInUse(_) | Self::NoFreePort(_) => "the port for unwedge to listen on is in use".to_owned(),
            other => other.to_string(),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Syntax(message) => write!(f, "{message}"),
            Self::LoneCarriageReturns => {
                write!(f, "cannot be changed in place, as its lines end with CR alone; save it with LF or CRLF")
            }
            Self::SharedNode => write!(
                f,
                "cannot be changed in place without changing something else, such as a node that shares an anchor \
                 with it; write that node out in full"
            ),
            Self::NotAList(key) => write!(f, "its `{key}` is not a list"),
            Self::DuplicateName => write!(f, "another container has the same name"),
            Self::UnknownCommand { container, has_args, helpful_profile } => {
                let part = if *has_args { "ENTRYPOINT ('' if it has none)" } else { "ENTRYPOINT and CMD" };
                let profile = helpful_profile.map(|name| format!("--profile {name}, or ")).unwrap_or_default();
                write!(
                    f,
                    "the manifest does not give its command; give {profile}the image's {part} as \
                     --entrypoint {container}=COMMAND"
                )
            }
            Self::UnknownImage { image, why } => {
                let image = quote(image);
                match why {
                    Unknown::NotInLock => write!(f, "it has no command, and the lock does not have its image {image}"),
                    Unknown::LookUpFailed(reason) => {
                        write!(f, "it has no command, and {image} could not be looked up: {reason}")
                    }
                    Unknown::PlatformsDiffer => write!(
                        f,
                        "the command of {image} depends on the platform; \
                         fix that with a nodeSelector for kubernetes.io/os and kubernetes.io/arch"
                    ),
                    Unknown::NotForLinux => write!(f, "its image {image} is not for Linux"),
                    Unknown::NoCommand => write!(f, "neither it nor its image {image} has a command"),
                    Unknown::TooLong => write!(f, "the command of {image} is longer than 16 KiB"),
                }
            }
            Self::RecordFull => write!(f, "the pod has too many containers for {VARIABLE} to record"),
            Self::ConflictingVariable(name) => {
                write!(f, "it sets {name} to something else; remove that, or the option")
            }
            Self::SharedPort { port, other } => {
                write!(f, "it has unwedge listen on port {port}, which container {other} uses too")
            }
            Self::HostPortInUse(port) => write!(
                f,
                "port {port} is in use in the pod, and on the host's network no other is known to be free; \
                 give --listen another port, or give each container its own {LISTEN}"
            ),
            Self::NoFreePort(port) => write!(f, "no port from {port} up is free in the pod; give --listen a lower one"),
            Self::DamagedRecord => write!(f, "its {VARIABLE} is damaged; restore it, or take unwedge out by hand"),
            Self::NewerRecord => write!(f, "a later release of unwedge injected it; use that one"),
            Self::UnrecordedMount { container } => write!(
                f,
                "container {} mounts unwedge's volume, but inject did not wrap it under that name; \
                 take unwedge out of it by hand",
                quote(container)
            ),
            Self::EditedCommand { container, program } => write!(
                f,
                "the command of container {} was changed; begin it with {program} and -- again, \
                 or take unwedge out of it",
                quote(container)
            ),
        }
    }
}
