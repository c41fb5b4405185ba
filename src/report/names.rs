//! Keeps secrets out of our own sentences. Those quote names that others chose, such as a thread's name, a
//! process's title or the path of a probe.

use std::sync::LazyLock;

use super::Secrets;
use crate::diagnose::{Process, Wait};

pub fn mask(text: &str) -> String {
    static SECRETS: LazyLock<Secrets> = LazyLock::new(|| {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        Secrets::unlike_names(std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))))
    });
    SECRETS.mask_with_logins(text)
}

pub fn mask_process(process: &mut Process) {
    process.name = mask(&process.name);
    for handle in &mut process.handles {
        *handle = mask(handle);
    }
    let mut others = Vec::from_iter(&mut process.pipe_writers);
    others.extend(process.clients.iter_mut().flat_map(|socket| &mut socket.peer));
    for thread in &mut process.threads {
        thread.name = mask(&thread.name);
        match &mut thread.wait {
            Some(Wait::FileLock { holder, .. }) => others.extend(holder),
            Some(Wait::Pipe { others: ends, .. }) => others.extend(ends),
            Some(Wait::Socket(socket)) => others.extend(&mut socket.peer),
            Some(Wait::Events { sockets }) => others.extend(sockets.iter_mut().flat_map(|socket| &mut socket.peer)),
            _ => {}
        }
    }
    for other in others {
        other.name = mask(&other.name);
    }
}
