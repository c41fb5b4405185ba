//! HotSpot's attach socket, as jcmd uses it.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, fchown};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use nix::fcntl::{self, OFlag};
use nix::sys::stat::Mode;
use nix::unistd::{self, UnlinkatFlags};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::target::Target;
use crate::diagnose::budget::{BYTES_PER_DUMP_BYTE, Budget};
use crate::sys::{net, user};

const MAX_REPLY_BYTES: u64 = 32 << 20;
pub const SILENT: &str = "the JVM did not answer in time, and may be unable to reach a safepoint";
pub const TOO_LARGE: &str = "it is too large for the memory that is left below the limit";
const FOREIGN: &str = "its attach socket is not its own";

fn socket_name(target: &Target) -> String {
    format!(".java_pid{}", target.own_pid)
}

pub fn is_offered(target: &Target) -> bool {
    target.tmp().join(socket_name(target)).exists()
}

/// The thread dump, or None if nothing listens. `option` is "-l" or empty.
pub fn ask(target: &Target, option: &str, budget: &Budget, deadline: Instant) -> Result<Option<String>, &'static str> {
    let path = target.tmp().join(socket_name(target));
    let Ok(socket) = fs::symlink_metadata(&path) else { return Ok(None) };
    if !socket.file_type().is_socket() || socket.uid() != target.ids.0 {
        return Err(FOREIGN);
    }
    let exchange = async {
        let mut stream = match UnixStream::connect(&path).await {
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => return Ok(None),
            stream => stream.map_err(|_| "its attach socket cannot be reached")?,
        };
        // Containers that share a /tmp may have JVMs of one pid and one user.
        if stream.peer_cred().ok().and_then(|peer| peer.pid()) != Some(target.task.pid.as_raw()) {
            return Err(FOREIGN);
        }
        let mut reply = Vec::new();
        if stream.write_all(format!("1\0threaddump\0{option}\0\0\0").as_bytes()).await.is_ok() {
            let limit = MAX_REPLY_BYTES.min(budget.dump_limit() as u64 + 1);
            let _ = stream.take(limit).read_to_end(&mut reply).await;
        }
        if !budget.share().take("a thread dump", reply.len() as u64 * BYTES_PER_DUMP_BYTE) {
            return Err(TOO_LARGE);
        }
        let dump = reply.strip_prefix(b"0\n").ok_or("the JVM refused to be attached to")?;
        Ok(Some(String::from_utf8_lossy(dump).into_owned()))
    };
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|_| "we are out of descriptors")?;
    runtime.block_on(async { tokio::time::timeout_at(deadline.into(), exchange).await.unwrap_or(Err(SILENT)) })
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
    /// Fails unless the JVM will take it, and can then make its socket.
    pub fn place(target: &Target) -> Result<Self, &'static str> {
        let (us, (uid, gid)) = (user::ids(), target.ids);
        if us.0 != 0 && us != target.ids {
            return Err("the JVM belongs to another user or group");
        }
        if !target.allows_attach().ok_or("attach may be disabled")? {
            return Err("attach is disabled");
        }
        // An old JVM opens its socket once only, even if a cleaner of /tmp has removed it since.
        let bound = format!("/{}.tmp", socket_name(target));
        let mut sockets = net::unix_sockets(target.task);
        if sockets.any(|socket| socket.path.is_some_and(|path| path.ends_with(&bound)) && holds(target, socket.inode)) {
            return Err("its attach socket was removed");
        }
        // A link would be followed in our root, not in the JVM's.
        let tmp =
            fs::symlink_metadata(target.tmp()).ok().filter(|tmp| tmp.is_dir()).ok_or("it has no /tmp directory")?;
        let access = tmp.mode()
            >> if tmp.uid() == uid {
                6
            } else if tmp.gid() == gid {
                3
            } else {
                0
            };
        if uid != 0 && access & 0o3 != 0o3 {
            return Err("/tmp is not writable");
        }
        // The JVM looks in its working directory first, and no further if the file there is not its user's.
        let name = format!(".attach_pid{}", target.own_pid);
        if fs::metadata(target.task.path("cwd").join(&name)).is_ok_and(|file| file.uid() != uid) {
            return Err("another user is attaching to it");
        }
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let directory = fcntl::open(&target.tmp(), flags, Mode::empty()).map_err(|_| "it has no /tmp directory")?;
        let file = File::create_new(target.tmp().join(&name)).map_err(|error| match error.kind() {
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
fn holds(target: &Target, inode: u64) -> bool {
    let mut links = target.task.descriptors().filter_map(|fd| target.task.descriptor(fd));
    links.any(|link| net::socket_inode(&link) == Some(inode))
}
