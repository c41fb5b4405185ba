//! What a program runs with, besides its variables.

use std::fs::read_to_string;

use crate::sys::cgroup::Cgroup;

#[derive(Debug, Default, Clone)]
pub struct Setting {
    pub command: Vec<String>,
    /// In bytes.
    pub memory_limit: Option<u64>,
    pub open_files: Option<u64>,
    /// The variables come from a manifest, and so lack what the kubelet adds.
    pub is_manifest: bool,
}

impl Setting {
    /// The setting that a child of this process would run in.
    pub fn here(command: Vec<String>) -> Self {
        let open_files = open_files(&read_to_string("/proc/self/limits").unwrap_or_default());
        Self { command, memory_limit: Cgroup::own().memory_limit(), open_files, is_manifest: false }
    }
}

/// The soft limit on open files, which is the one that programs loop up to.
fn open_files(limits: &str) -> Option<u64> {
    limits.lines().find_map(|line| line.strip_prefix("Max open files"))?.split_whitespace().next()?.parse().ok()
}
