//! What each fuzz target runs, and what it asserts. unwedge has no library, so its modules are
//! compiled into this one by path.
#![allow(clippy::duplicate_mod)]

pub mod documents;
pub mod dumps;
pub mod files;
mod input;
pub mod messages;
pub mod runtimes;

/// The fuzz targets call only a part of these.
#[path = "../../src"]
#[allow(dead_code, unused_imports)]
mod unwedge {
    pub mod diagnose;
    pub mod document;
    pub mod fault;
    pub mod kube;
    pub mod lifecycle;
    pub mod policy;
    pub mod preflight;
    pub mod report;
    pub mod text;
    pub mod types;

    pub mod supervise {
        pub mod endpoint;
        pub mod notify;
    }

    /// Less the entry point, which would clash with libFuzzer's.
    #[allow(unsafe_code)]
    pub mod sys {
        pub mod cgroup;
        pub mod descriptors;
        pub mod counters;
        pub mod tcp;
        pub mod identity;
        #[path = "memory.rs"]
        pub mod intact_memory;
        pub mod net;
        pub mod pipe;
        pub mod proc;
        pub mod reactor;
        pub mod room;
        pub mod signal;
        pub mod status;
        pub mod syscall;
        pub mod terminal;
        pub mod user;
        pub mod worker;

        pub use nix::unistd::Pid;

        pub(crate) use crate::memory;
    }

    /// A second copy of the parsers that `diagnose` keeps to itself.
    #[path = "diagnose"]
    pub mod parsers {
        pub mod collect {
            pub mod futex;
        }

        pub mod go {
            pub mod dump;
        }

        pub mod jvm {
            pub mod dump;
            pub mod frames;
            pub mod hotspot;
            pub mod monitors;
            pub mod tables;
            pub mod waits;
        }
    }
}

#[allow(dead_code)]
mod memory;

use unwedge::*;
