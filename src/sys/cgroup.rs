//! A process's control groups, in either version.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use super::proc::Task;

const MOUNT: &str = "/sys/fs/cgroup";
/// Version 1 writes "no limit" as a number just below 2^63.
const NO_LIMIT: u64 = 1 << 62;

#[derive(PartialEq)]
pub struct Cgroup {
    mount: PathBuf,
    membership: String,
}

impl Cgroup {
    pub fn own() -> Self {
        Self { mount: MOUNT.into(), membership: read_to_string("/proc/self/cgroup").unwrap_or_default() }
    }

    pub fn of(task: Task) -> Self {
        Self { mount: MOUNT.into(), membership: task.text("cgroup").unwrap_or_default() }
    }

    /// A process's groups, read through that process's own cgroup mount.
    pub fn as_mounted_by(task: Task) -> Self {
        Self { mount: task.path(&format!("root{MOUNT}")), ..Self::of(task) }
    }

    /// Whether the path of one of the groups has this text in it.
    pub fn mentions(&self, text: &str) -> bool {
        self.membership.contains(text)
    }

    /// A container with a cgroup namespace of its own sees each of its groups as `/`.
    pub fn is_root_of_namespace(&self) -> bool {
        self.membership.lines().all(|line| line.ends_with(":/"))
    }

    /// The directories of this group and its ancestors. `controller` is empty for version 2. A container may see its
    /// group at the root of the mount, whatever path /proc gives for that group.
    fn directories(&self, controller: &'static str) -> impl Iterator<Item = PathBuf> {
        let mut groups = self.membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let own = groups.find(|(controllers, _)| controllers.split(',').any(|name| name == controller));
        let own = Path::new(own.map_or("", |(_, path)| path.trim_start_matches('/')));
        own.ancestors().map(move |group| self.mount.join(controller).join(group))
    }

    /// The text of one file in this group and in each of its ancestors.
    fn files(
        &self,
        version_2: &'static str,
        controller: &'static str,
        version_1: &'static str,
    ) -> impl Iterator<Item = String> {
        let paths = [("", version_2), (controller, version_1)]
            .into_iter()
            .flat_map(move |(controller, file)| self.directories(controller).map(move |group| group.join(file)));
        paths.filter_map(|path| read_to_string(path).ok())
    }

    /// The bytes that can be added before the tightest limit, in this group or one above it, is met.
    pub fn spare_memory(&self) -> Option<u64> {
        let limits = [
            ("", "memory.max", "memory.current"),
            ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
            ("memory", "memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes"),
        ];
        let spare = |(controller, limit, usage)| {
            self.directories(controller).filter_map(move |group| {
                let limit = number(&group, limit).filter(|limit| *limit < NO_LIMIT)?;
                let cache = reclaimable(&read_to_string(group.join("memory.stat")).unwrap_or_default());
                Some(limit.saturating_sub(number(&group, usage)?.saturating_sub(cache)))
            })
        };
        limits.into_iter().flat_map(spare).min()
    }

    /// The threads that can be started before the tightest limit, in this group or one above it, is met.
    pub fn spare_pids(&self) -> Option<u64> {
        let groups = self.directories("").chain(self.directories("pids"));
        groups
            .filter_map(|group| Some(number(&group, "pids.max")?.saturating_sub(number(&group, "pids.current")?)))
            .min()
    }

    /// The lowest memory limit of this group and its ancestors, in bytes.
    pub fn memory_limit(&self) -> Option<u64> {
        let limits =
            self.files("memory.max", "memory", "memory.limit_in_bytes").filter_map(|text| text.trim().parse().ok());
        limits.filter(|limit| *limit < NO_LIMIT).min()
    }

    pub fn oom_kills(&self) -> Option<u64> {
        counter(&self.files("memory.events", "memory", "memory.oom_control").next()?, "oom_kill")
    }

    /// How often this group or one of its ancestors has run out of CPU time.
    pub fn throttlings(&self) -> u64 {
        self.files("cpu.stat", "cpu", "cpu.stat")
            .filter_map(|text| counter(&text, "nr_throttled"))
            .fold(0, u64::saturating_add)
    }

    pub fn is_frozen(&self) -> bool {
        self.files("cgroup.events", "freezer", "freezer.state")
            .any(|text| counter(&text, "frozen") == Some(1) || text.trim() == "FROZEN")
    }
}

fn number(group: &Path, file: &str) -> Option<u64> {
    read_to_string(group.join(file)).ok()?.trim().parse().ok()
}

/// The page cache that the kernel can surely drop, from a group's `memory.stat`. That is half of the pages that are
/// clean, and either inactive or unmapped. Files on a tmpfs are in none of these counters.
fn reclaimable(stat: &str) -> u64 {
    let bytes = |version_2, version_1| counter(stat, version_1).or(counter(stat, version_2)).unwrap_or(0);
    let inactive = bytes("inactive_file", "total_inactive_file");
    let all = inactive.saturating_add(bytes("active_file", "total_active_file"));
    let unmapped = all.saturating_sub(bytes("file_mapped", "total_mapped_file"));
    let unwritten = bytes("file_dirty", "total_dirty").saturating_add(bytes("file_writeback", "total_writeback"));
    inactive.max(unmapped).saturating_sub(unwritten) / 2
}

fn counter(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with<T>(membership: &str, files: &[(&str, &str)], read: fn(&Cgroup) -> T) -> T {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        read(&Cgroup { mount: mount.path().to_owned(), membership: membership.to_owned() })
    }

    #[test]
    fn the_lowest_limit_above_us_counts_in_either_version() {
        let limit = |membership, files| with(membership, files, Cgroup::memory_limit);
        let nested =
            [("a/b/memory.max", "max\n"), ("a/memory.max", "5\n"), ("memory.max", "9\n"), ("c/memory.max", "1")];
        assert_eq!(limit("0::/a/b\n", &nested), Some(5));
        assert_eq!(limit("", &nested), Some(9));
        assert_eq!(limit("4:cpu,memory:/a\n0::/\n", &[("memory/a/memory.limit_in_bytes", "7\n")]), Some(7));
        assert_eq!(limit("4:memory:/docker/a\n", &[("memory/memory.limit_in_bytes", "7\n")]), Some(7));
        assert_eq!(limit("4:memory:/\n", &[("memory/memory.limit_in_bytes", "9223372036854771712\n")]), None);
    }

    #[test]
    fn the_tightest_group_decides_what_is_spare_and_only_clean_cache_is_added() {
        let version_2 = [
            ("a/b/memory.max", "1000\n"),
            ("a/b/memory.current", "100\n"),
            ("a/memory.max", "2000\n"),
            ("a/memory.current", "1990\n"),
            ("a/memory.stat", "shmem 900\nfile_mapped 300\nfile_dirty 40\ninactive_file 100\nactive_file 400\n"),
            ("a/b/pids.max", "max\n"),
            ("a/b/pids.current", "3\n"),
            ("a/pids.max", "10\n"),
            ("a/pids.current", "12\n"),
        ];
        let spare = |group: &Cgroup| (group.spare_memory(), group.spare_pids());
        assert_eq!(with("0::/a/b\n", &version_2, spare), (Some(10 + 80), Some(0)));
        let version_1 = [
            ("memory/memory.limit_in_bytes", "1000\n"),
            ("memory/memory.usage_in_bytes", "900\n"),
            ("memory/memory.stat", "inactive_file 0\ntotal_inactive_file 60\ntotal_writeback 20\n"),
            ("pids/pids.max", "10\n"),
            ("pids/pids.current", "8\n"),
        ];
        assert_eq!(with("4:memory:/docker/a\n3:pids:/docker/a\n", &version_1, spare), (Some(100 + 20), Some(2)));
        assert_eq!(with("0::/\n", &[], spare), (None, None));
    }

    #[test]
    fn counters_are_read_in_either_version() {
        let version_1 =
            [("memory/memory.oom_control", "oom_kill_disable 0\noom_kill 2\n"), ("freezer/freezer.state", "FROZEN\n")];
        assert_eq!(with("", &version_1, |group| (group.oom_kills(), group.is_frozen())), (Some(2), true));
        let version_2 = [("a/cgroup.events", "populated 1\nfrozen 0\n"), ("a/cpu.stat", "nr_throttled 3\n")];
        assert_eq!(with("0::/a", &version_2, |group| (group.throttlings(), group.is_frozen())), (3, false));
    }
}
