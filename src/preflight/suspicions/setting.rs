//! What a program runs with, besides its variables.

use crate::kube::Word;
use crate::sys::cgroup::Cgroup;
use crate::sys::status;

#[derive(Debug, Default, Clone)]
pub struct Setting {
    pub command: Vec<Word>,
    /// In bytes.
    pub memory_limit: Option<u64>,
    pub open_files: Option<u64>,
    /// The variables come from a manifest, and so lack what the kubelet adds.
    pub is_manifest: bool,
    pub image: Option<String>,
    /// The program runs on this machine, so its files may be read.
    pub is_here: bool,
}

impl Setting {
    /// The setting that a child of this process would run in.
    pub fn here(command: Vec<String>) -> Self {
        let open_files = status::own_open_files_limit();
        let command = command.into_iter().map(Word::from).collect();
        Self { command, memory_limit: Cgroup::own().memory_limit(), open_files, is_here: true, ..Self::default() }
    }
}
