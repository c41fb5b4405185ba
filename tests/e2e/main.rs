//! The real binary on real processes, each test in a PID namespace of its own and unprivileged.
#![allow(clippy::unwrap_used)]

mod cgroup;
mod harness;

mod activation;
mod cases;
mod deadlines;
mod docs;
mod documents;
mod drop_in;
mod endpoint;
mod environment;
mod exec;
mod faults;
mod field;
mod field_hangs;
mod go_hangs;
mod hangs;
mod healing;
mod healthy;
mod host;
mod init;
mod inject;
mod inject_fleet;
mod inject_harm;
mod install;
mod jvm;
mod jvm_exits;
mod jvm_hangs;
mod liveness;
mod native_hangs;
mod node_hangs;
mod pod_probes;
mod python_hangs;
mod python_signs;
mod relay;
mod room;
mod secrets;
mod servers;
mod sidecar;
mod signs;
mod specimens;
mod stops;
mod terminal;
mod watchdog;
