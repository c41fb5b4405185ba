//! The real binary on real processes, each test in a PID namespace of its own and unprivileged.
#![allow(clippy::unwrap_used)]

mod harness;

mod cases;
mod docs;
mod documents;
mod environment;
mod exec;
mod field;
mod host;
mod init;
mod jvm;
mod relay;
mod specimens;
mod terminal;
mod watchdog;
