//! HotSpot's attach socket, as jcmd uses it.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, fchown};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::{fmt, io};

use nix::fcntl::{self, OFlag};
use nix::sys::stat::Mode;
use nix::unistd::{self, UnlinkatFlags};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::hotspot::HotSpot;
use crate::diagnose::budget::{BYTES_PER_DUMP_BYTE, Budget};
use crate::sys::{net, user};

const MAX_REPLY_BYTES: u64 = 32 << 20;
const FOREIGN: &str = "its attach socket is not its own";

/// Why one way of getting a thread dump gave none.
#[derive(Debug, Clone, Copy)]
pub enum DumpError {
    NoAnswer,
    TooLarge,
    /// This way cannot be used, for the reason given. Another way may still work.
    Unavailable(&'static str),
}

impl From<&'static str> for DumpError {
    fn from(reason: &'static str) -> Self {
        Self::Unavailable(reason)
    }
}

impl fmt::Display for DumpError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::NoAnswer => "the JVM did not answer in time, and may be unable to reach a safepoint",
            Self::TooLarge => "it is too large for the memory that is left below the limit",
            Self::Unavailable(reason) => reason,
        })
    }
}

/// Takes from the budget what a dump of `length` bytes costs. A refusal is reported by the error alone.
pub fn charge(budget: &Budget, length: usize) -> Result<(), DumpError> {
    let is_affordable = budget.share().take("a thread dump", length as u64 * BYTES_PER_DUMP_BYTE);
    if is_affordable { Ok(()) } else { Err(DumpError::TooLarge) }
}

fn socket_name(jvm: &HotSpot) -> String {
    format!(".java_pid{}", jvm.inner_pid)
}

pub fn has_socket(jvm: &HotSpot) -> bool {
    jvm.tmp().join(socket_name(jvm)).exists()
}

/// The thread dump, or None if nothing listens. `option` is "-l" or empty.
pub fn thread_dump(
    jvm: &HotSpot,
    option: &str,
    budget: &Budget,
    deadline: Instant,
) -> Result<Option<String>, DumpError> {
    let path = jvm.tmp().join(socket_name(jvm));
    let Ok(socket) = fs::symlink_metadata(&path) else { return Ok(None) };
    if !socket.file_type().is_socket() || socket.uid() != jvm.ids.0 {
        return Err(FOREIGN.into());
    }
    let exchange = async {
        let mut stream = match UnixStream::connect(&path).await {
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => return Ok(None),
            stream => stream.map_err(|_| "its attach socket cannot be reached")?,
        };
        // Containers that share a /tmp may have JVMs with the same pid and the same user.
        if stream.peer_cred().ok().and_then(|peer| peer.pid()) != Some(jvm.task.pid.as_raw()) {
            return Err(FOREIGN.into());
        }
        let mut reply = Vec::new();
        if stream.write_all(format!("1\0threaddump\0{option}\0\0\0").as_bytes()).await.is_ok() {
            let limit = MAX_REPLY_BYTES.min(budget.dump_limit() as u64 + 1);
            let _ = stream.take(limit).read_to_end(&mut reply).await;
        }
        charge(budget, reply.len())?;
        let dump = reply.strip_prefix(b"0\n").ok_or("the JVM refused to be attached to")?;
        Ok(Some(String::from_utf8_lossy(dump).into_owned()))
    };
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|_| "we are out of descriptors")?;
    runtime.block_on(async {
        tokio::time::timeout_at(deadline.into(), exchange).await.unwrap_or(Err(DumpError::NoAnswer))
    })
}

/// The trigger files that exist now, each as its directory and its name. The directory is held open,
/// since the path to it through /proc goes away with the JVM.
static TRIGGERS: Mutex<Vec<(OwnedFd, String)>> = Mutex::new(Vec::new());

fn triggers() -> MutexGuard<'static, Vec<(OwnedFd, String)>> {
    TRIGGERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the trigger files of diagnoses that are still running. Call it before the process exits.
pub fn remove_attach_triggers() {
    remove_triggers(|_| true);
}

fn remove_triggers(is_chosen: impl Fn(RawFd) -> bool) {
    for (directory, name) in triggers().extract_if(.., |(directory, _)| is_chosen(directory.as_raw_fd())) {
        let _ = unistd::unlinkat(&directory, name.as_str(), UnlinkatFlags::NoRemoveDir);
    }
}

/// While this file exists, SIGQUIT makes the JVM start its attach thread and print nothing. The
/// number is the descriptor of its directory in [`TRIGGERS`].
pub struct Trigger(RawFd);

impl Trigger {
    /// Fails unless the JVM will accept the file, and will then be able to make its socket.
    pub fn place(jvm: &HotSpot) -> Result<Self, &'static str> {
        let (uid, gid) = jvm.ids;
        let our_ids @ (our_uid, _) = user::ids();
        if our_uid != 0 && our_ids != jvm.ids {
            return Err("the JVM belongs to another user or group");
        }
        if !jvm.allows_attach().ok_or("attach may be disabled")? {
            return Err("attach is disabled");
        }
        // An old JVM opens its socket once only, even if a cleaner of /tmp has removed it since.
        let bound = format!("/{}.tmp", socket_name(jvm));
        let mut sockets = net::unix_sockets(jvm.task);
        if sockets.any(|socket| socket.path.is_some_and(|path| path.ends_with(&bound)) && holds(jvm, socket.inode)) {
            return Err("its attach socket was removed");
        }
        // /tmp must not be a link, since we would follow it in our own root and not in the JVM's.
        let tmp = fs::symlink_metadata(jvm.tmp()).ok().filter(|tmp| tmp.is_dir()).ok_or("it has no /tmp directory")?;
        let access = match (tmp.uid() == uid, tmp.gid() == gid) {
            (true, _) => tmp.mode() >> 6,
            (false, true) => tmp.mode() >> 3,
            (false, false) => tmp.mode(),
        };
        if uid != 0 && access & 0o3 != 0o3 {
            return Err("/tmp is not writable");
        }
        // The JVM looks in its working directory first, and no further if the file there is not its user's.
        let name = format!(".attach_pid{}", jvm.inner_pid);
        if fs::metadata(jvm.task.path("cwd").join(&name)).is_ok_and(|file| file.uid() != uid) {
            return Err("another user is attaching to it");
        }
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let directory = fcntl::open(&jvm.tmp(), flags, Mode::empty()).map_err(|_| "it has no /tmp directory")?;
        let file = File::create_new(jvm.tmp().join(&name)).map_err(|error| match error.kind() {
            io::ErrorKind::ReadOnlyFilesystem => "/tmp is read-only",
            io::ErrorKind::AlreadyExists => "another tool is attaching to it",
            _ => "/tmp is not writable",
        })?;
        let trigger = Self(directory.as_raw_fd());
        triggers().push((directory, name));
        if !file.metadata().is_ok_and(|file| file.uid() == uid) {
            fchown(&file, Some(uid), Some(gid)).map_err(|_| "the JVM belongs to another user or group")?;
        }
        Ok(trigger)
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        remove_triggers(|directory| directory == self.0);
    }
}

/// Whether the JVM has this socket open.
fn holds(jvm: &HotSpot, inode: u64) -> bool {
    let mut links = jvm.task.descriptors().filter_map(|fd| jvm.task.descriptor(fd));
    links.any(|link| net::socket_inode(&link) == Some(inode))
}
