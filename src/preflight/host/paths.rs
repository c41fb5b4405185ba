//! Whether this user may read, write or execute a path, and if not, the real reason. Nothing is
//! opened or created.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, access, faccessat};

use crate::document::Lookup;
use crate::policy::RuleId;
use crate::preflight::{Environment, Finding};
use crate::sys::user;

/// Where programs are looked for when PATH is not set.
pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Read,
    Write,
    Execute,
}

pub struct Obstacle {
    pub cause: String,
    pub fix: Option<&'static str>,
}

impl Obstacle {
    pub fn explain(self, finding: Finding) -> Finding {
        finding.cause(self.cause).or_advice(&None, &self.fix.map(str::to_owned))
    }
}

pub fn check(path: &Path, need: Need) -> Option<Finding> {
    let message = match need {
        Need::Read => "is not readable",
        Need::Write => "is not writable",
        Need::Execute => "is not executable",
    };
    Some(obstacle(path, need)?.explain(Finding::new(RuleId::HostPath, &path.to_string_lossy(), message)))
}

pub fn command(name: &str, env: &Environment, visiting: &dyn Fn(&Path)) -> Option<Finding> {
    let directories = match env.lookup("PATH") {
        _ if name.contains('/') => "",
        Lookup::Set(path) => path,
        Lookup::Unset => DEFAULT_PATH,
        Lookup::Unknown => return None,
    };
    let mut nearest = None;
    for path in directories.split(':').map(|directory| Path::new(directory).join(name)) {
        visiting(&path);
        let obstacle = obstacle(&path, Need::Execute)?;
        nearest = nearest.or(path.symlink_metadata().is_ok().then_some(obstacle));
    }
    let finding = |message| Finding::new(RuleId::HostCommand, name, message);
    Some(match nearest {
        Some(obstacle) => obstacle.explain(finding("cannot be executed")),
        None => finding("is not on PATH").fix("install it in the image, or add its directory to PATH"),
    })
}

pub fn obstacle(path: &Path, need: Need) -> Option<Obstacle> {
    let shown = path.display();
    let because = |cause: String, fix| Some(Obstacle { cause, fix });
    let wanted = match (need, path.is_dir()) {
        (Need::Execute, _) if path.exists() && !path.is_file() => {
            return because(format!("{shown} is not a regular file"), None);
        }
        (Need::Execute, _) => AccessFlags::X_OK,
        (Need::Read, false) => AccessFlags::R_OK,
        (Need::Read, true) => AccessFlags::R_OK | AccessFlags::X_OK,
        (Need::Write, false) => AccessFlags::W_OK,
        (Need::Write, true) => AccessFlags::W_OK | AccessFlags::X_OK,
    };
    let is_mounted = |flag| statvfs(path).is_ok_and(|mount| mount.flags().contains(flag));
    match may(path, wanted).err()? {
        Errno::ENOENT if need == Need::Write && !path.as_os_str().is_empty() => {
            let Obstacle { cause, fix } = obstacle(existing_ancestor(path)?, need)?;
            because(format!("it does not exist and cannot be created: {cause}"), fix)
        }
        Errno::ENOENT => match path.read_link() {
            Ok(target) => because(format!("{shown} is a link to {}, which does not exist", target.display()), None),
            Err(_) => because(format!("{shown} does not exist"), None),
        },
        _ if need == Need::Write && is_mounted(FsFlags::ST_RDONLY) => because(
            format!("{shown} is on a read-only mount"),
            Some("mount a writable volume there, such as an emptyDir or a tmpfs"),
        ),
        _ if need == Need::Execute && is_mounted(FsFlags::ST_NOEXEC) => because(
            format!("{shown} is on a file system that is mounted noexec"),
            Some("move it to another volume, or mount this one with exec"),
        ),
        Errno::EACCES => {
            let barrier = if path.exists() { path } else { existing_ancestor(path)? };
            let (metadata, (uid, gid)) = (barrier.metadata().ok()?, user::ids());
            let (owner, group, mode) = (metadata.uid(), metadata.gid(), metadata.mode() & 0o7777);
            let fix = match need {
                Need::Execute if mode & 0o111 == 0 => "set the execute bit with chmod +x",
                _ => "change its owner or mode; for a volume, set the pod's fsGroup",
            };
            let barrier = barrier.display();
            because(
                format!("{barrier} has owner {owner}:{group} and mode {mode:03o}, and we run as {uid}:{gid}"),
                Some(fix),
            )
        }
        errno => because(format!("{shown}: {}", errno.desc().to_lowercase()), None),
    }
}

/// Either may wrongly refuse: access ignores capabilities, and old seccomp filters bar faccessat2.
fn may(path: &Path, wanted: AccessFlags) -> nix::Result<()> {
    access(path, wanted).or_else(|errno| faccessat(AT_FDCWD, path, wanted, AtFlags::AT_EACCESS).map_err(|_| errno))
}

fn existing_ancestor(path: &Path) -> Option<&Path> {
    let ancestors = path.ancestors().skip(1);
    ancestors
        .map(|above| if above.as_os_str().is_empty() { Path::new(".") } else { above })
        .find(|above| above.exists())
}
