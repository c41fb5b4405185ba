//! HotSpot's attach socket, as jcmd uses it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, fchown};
use std::path::PathBuf;
use std::time::Instant;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::target::Target;
use crate::sys::user;

const MAX_REPLY_BYTES: u64 = 32 << 20;
pub const SILENT: &str = "the JVM did not answer in time, and may be unable to reach a safepoint";
const FOREIGN: &str = "its attach socket is not its own";

fn socket_name(target: &Target) -> String {
    format!(".java_pid{}", target.own_pid)
}

pub fn is_offered(target: &Target) -> bool {
    target.tmp().join(socket_name(target)).exists()
}

/// The thread dump, or None if nothing listens. `option` is "-l" or empty.
pub fn ask(target: &Target, option: &str, deadline: Instant) -> Result<Option<String>, &'static str> {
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
            let _ = stream.take(MAX_REPLY_BYTES).read_to_end(&mut reply).await;
        }
        let dump = reply.strip_prefix(b"0\n").ok_or("the JVM refused to be attached to")?;
        Ok(Some(String::from_utf8_lossy(dump).into_owned()))
    };
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|_| "we are out of descriptors")?;
    runtime.block_on(async { tokio::time::timeout_at(deadline.into(), exchange).await.unwrap_or(Err(SILENT)) })
}

/// While this file exists, SIGQUIT opens the socket and prints nothing.
pub struct Trigger(PathBuf);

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
        if target
            .task
            .text("net/unix")
            .unwrap_or_default()
            .lines()
            .filter(|line| line.ends_with(&bound))
            .any(|line| holds(target, line))
        {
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
        let path = target.tmp().join(name);
        let file = File::create_new(&path).map_err(|error| match error.kind() {
            io::ErrorKind::ReadOnlyFilesystem => "/tmp is read-only",
            io::ErrorKind::AlreadyExists => "another tool is attaching to it",
            _ => "/tmp is not writable",
        })?;
        let trigger = Self(path);
        if !file.metadata().is_ok_and(|file| file.uid() == uid) {
            fchown(&file, Some(uid), Some(gid)).map_err(|_| "the JVM belongs to another user or group")?;
        }
        Ok(trigger)
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Whether the JVM has the socket of a line of /proc/net/unix open.
fn holds(target: &Target, line: &str) -> bool {
    let link = PathBuf::from(format!("socket:[{}]", line.split_whitespace().nth(6).unwrap_or_default()));
    let mut descriptors = fs::read_dir(target.task.path("fd")).into_iter().flatten().flatten();
    descriptors.any(|fd| fs::read_link(fd.path()).is_ok_and(|to| to == link))
}
