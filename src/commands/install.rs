//! `unwedge install DIR`: copies this program, for an image that has no shell and no `cp`.

use std::fs::{self, File};
use std::path::Path;

use crate::cli::Usage;
use crate::sys::Invocation;
use crate::{document, text};

/// It can be read even once the file that we were started from is gone.
const OWN_PROGRAM: &str = "/proc/self/exe";

pub fn install(invocation: &Invocation, directory: &Path) -> Result<u8, Usage> {
    let program = File::open(OWN_PROGRAM)
        .map_err(|error| Usage(format!("cannot read this program at {OWN_PROGRAM}: {}", text::reason(&error))))?;
    if directory.exists() && !directory.is_dir() {
        return Err(Usage(format!("cannot install in {}: it is not a directory", directory.display())));
    }
    let target = directory.join("unwedge");
    // The container that runs the copy may have any user.
    let copy = || fs::create_dir_all(directory).and_then(|()| document::replace_entry(&target, program, Some(0o755)));
    match invocation.signals.interruptible(copy) {
        Ok(()) => Ok(0),
        Err(error) => Err(Usage(format!("cannot install {}: {}", target.display(), text::reason(&error)))),
    }
}
