//! The static release binary in the images and examples of images/, under podman, on a kubelet and on a cluster.
//! These tests need root, so they are ignored unless `tests/run` finds that it can run them.
#![allow(clippy::unwrap_used)]

#[cfg(feature = "cluster")]
mod cluster;
mod node;
#[cfg(feature = "cluster")]
mod on_cluster;
mod on_kubelet;
mod on_podman;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Far above what any test needs, so that only a hang reaches it.
const PATIENCE: Duration = Duration::from_secs(300);

/// An archive of every image. First use builds them, and leaves them in podman's store as well.
/// `UNWEDGE_TEST_IMAGES` names a directory that tests/containers/prepare has filled already.
static IMAGES: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(directory) = std::env::var_os("UNWEDGE_TEST_IMAGES") {
        return Path::new(&directory).join("images.tar");
    }
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("containers");
    let mut prepare = command(source("tests/containers/prepare"));
    // Build scripts watch these, so the inner cargo would rebuild what a user's own run has built.
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.contains("_MANIFEST_"))
    {
        prepare.env_remove(name);
    }
    output(prepare.arg(&directory));
    directory.join("images.tar")
});

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env("CONTAINERS_CONF", source("tests/containers/containers.conf"));
    command
}

/// The stdout of a command that must succeed.
#[track_caller]
fn output(command: &mut Command) -> String {
    let done = command.output().unwrap();
    assert!(done.status.success(), "{command:?}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

#[track_caller]
fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(500));
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
