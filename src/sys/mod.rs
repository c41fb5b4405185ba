//! System calls and /proc. The only `unsafe` in the crate is in this directory.
#![allow(unsafe_code)]

pub mod activation;
pub mod cgroup;
mod entry;
pub mod identity;
pub mod memory;
pub mod net;
pub mod pipe;
pub mod proc;
pub mod reactor;
pub mod signal;
pub mod spawn;
pub mod syscall;
pub mod terminal;
pub mod user;

pub use entry::Invocation;
pub use nix::unistd::Pid;
