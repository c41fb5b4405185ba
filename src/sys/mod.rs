//! System calls and /proc. The only `unsafe` in the crate is in this directory.
#![allow(unsafe_code)]

pub mod activation;
pub mod cgroup;
pub mod children;
pub mod counters;
pub mod descriptors;
pub mod entry;
pub mod file;
pub mod identity;
pub mod memory;
pub mod net;
pub mod pipe;
pub mod proc;
pub mod reactor;
pub mod room;
pub mod signal;
mod sock_diag;
pub mod spawn;
mod stack;
pub mod status;
pub mod syscall;
pub mod tcp;
pub mod terminal;
pub mod user;
pub mod worker;

pub use entry::Invocation;
pub use nix::unistd::Pid;
