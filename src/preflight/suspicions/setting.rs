//! What a program runs with, besides its variables.

use std::fs::read_to_string;
use std::path::Path;

const CGROUPS: &str = "/sys/fs/cgroup";
/// Version 1 writes "no limit" as a number just below 2^63.
const NO_LIMIT: u64 = 1 << 62;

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
    /// For a child of ours.
    pub fn here(command: Vec<String>) -> Self {
        let read = |path| read_to_string(path).unwrap_or_default();
        let memory_limit = memory_limit(Path::new(CGROUPS), &read("/proc/self/cgroup"));
        Self { command, memory_limit, open_files: open_files(&read("/proc/self/limits")), is_manifest: false }
    }
}

/// The lowest from our own group up. A container may see its group at the root of the mount,
/// whatever `membership` calls it.
fn memory_limit(root: &Path, membership: &str) -> Option<u64> {
    let group = |controller: &str| {
        let mut groups = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let own = groups.find(|(controllers, _)| controllers.split(',').any(|name| name == controller));
        Path::new(own.map_or("", |(_, path)| path.trim_start_matches('/')))
    };
    let files = [("", "memory.max"), ("memory", "memory.limit_in_bytes")].into_iter().flat_map(|(controller, file)| {
        group(controller).ancestors().map(move |group| root.join(controller).join(group).join(file))
    });
    files.filter_map(|file| read_to_string(file).ok()?.trim().parse().ok()).filter(|limit| *limit < NO_LIMIT).min()
}

/// The soft limit, which is the one that programs count up to.
fn open_files(limits: &str) -> Option<u64> {
    limits.lines().find_map(|line| line.strip_prefix("Max open files"))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(membership: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        memory_limit(root.path(), membership)
    }

    #[test]
    fn the_lowest_limit_above_us_counts_in_either_version() {
        let nested =
            [("a/b/memory.max", "max\n"), ("a/memory.max", "5\n"), ("memory.max", "9\n"), ("c/memory.max", "1")];
        assert_eq!(limit("0::/a/b\n", &nested), Some(5));
        assert_eq!(limit("", &nested), Some(9));
        assert_eq!(limit("4:cpu,memory:/a\n0::/\n", &[("memory/a/memory.limit_in_bytes", "7\n")]), Some(7));
        assert_eq!(limit("4:memory:/docker/a\n", &[("memory/memory.limit_in_bytes", "7\n")]), Some(7));
        assert_eq!(limit("4:memory:/\n", &[("memory/memory.limit_in_bytes", "9223372036854771712\n")]), None);
    }
}
