//! What a program runs with, besides its variables.

use crate::sys::cgroup::Cgroup;
use crate::sys::status;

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
        let open_files = status::own_open_files_limit();
        Self { command, memory_limit: Cgroup::own().memory_limit(), open_files, is_manifest: false }
    }
}
