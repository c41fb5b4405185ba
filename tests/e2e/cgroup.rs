//! Real control groups for the tests of limits, in either version. Making one needs root.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::harness::{Sandbox, eventually};

const MOUNT: &str = "/sys/fs/cgroup";

/// Declare it before the run that it holds, so that it is removed after that run has ended.
pub struct Cgroup {
    directory: PathBuf,
    is_version_2: bool,
}

impl Cgroup {
    /// `controller` is "pids", "memory", "cpu" or "freezer".
    pub fn new(controller: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("unwedge-test-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let is_version_2 = Path::new(MOUNT).join("cgroup.controllers").exists();
        let parent = if is_version_2 {
            // In version 2, only the root may hold both processes and groups that have limits.
            fs::write(Path::new(MOUNT).join("cgroup.subtree_control"), "+pids +memory +cpu").unwrap();
            PathBuf::from(MOUNT)
        } else {
            let membership = fs::read_to_string("/proc/self/cgroup").unwrap();
            let mut groups = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
            let (_, own) = groups.find(|(controllers, _)| controllers.split(',').any(|it| it == controller)).unwrap();
            Path::new(MOUNT).join(controller).join(own)
        };
        let directory = parent.join(name);
        fs::create_dir(&directory).unwrap();
        Self { directory, is_version_2 }
    }

    /// Puts PID 1 of each run of the sandbox into this group.
    pub fn around(&self, sandbox: Sandbox) -> Sandbox {
        sandbox.mounting(&format!("echo 0 >'{}/cgroup.procs'", self.directory.display()))
    }

    fn write(&self, version_2: (&str, String), version_1: (&str, String)) {
        let (file, value) = if self.is_version_2 { version_2 } else { version_1 };
        fs::write(self.directory.join(file), value).unwrap();
    }

    fn read(&self, version_2: &str, version_1: &str) -> u64 {
        let file = if self.is_version_2 { version_2 } else { version_1 };
        fs::read_to_string(self.directory.join(file)).unwrap().trim().parse().unwrap()
    }

    pub fn limit_pids(&self, count: u64) {
        fs::write(self.directory.join("pids.max"), count.to_string()).unwrap();
    }

    /// Sets the limit to what the group uses now, and `spare` more.
    pub fn leave_pids(&self, spare: u64) {
        self.limit_pids(self.read("pids.current", "pids.current") + spare);
    }

    /// Sets the limit to what the group uses now, and `spare` bytes more.
    pub fn leave_memory(&self, spare: u64) {
        let limit = (self.read("memory.current", "memory.usage_in_bytes") + spare).to_string();
        self.write(("memory.max", limit.clone()), ("memory.limit_in_bytes", limit));
    }

    /// In thousandths of a core, as Kubernetes has it.
    pub fn limit_cpu(&self, millicores: u64) {
        let quota = millicores * 100;
        self.write(("cpu.max", format!("{quota} 100000")), ("cpu.cfs_quota_us", quota.to_string()));
    }

    pub fn freeze(&self, is_frozen: bool) {
        let state = if is_frozen { "FROZEN" } else { "THAWED" };
        self.write(("cgroup.freeze", u8::from(is_frozen).to_string()), ("freezer.state", state.to_owned()));
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        eventually("the cgroup to empty", || fs::remove_dir(&self.directory).ok());
    }
}
