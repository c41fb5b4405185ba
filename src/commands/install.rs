//! `unwedge install DIR`: copies this program, for an image that has no shell and no `cp`.

use std::fs::{self, File};
use std::path::Path;

use crate::cli::Usage;
use crate::sys::Invocation;
use crate::{document, text};

/// This link can be read even after the file that we were started from has been deleted.
const OWN_PROGRAM: &str = "/proc/self/exe";

pub fn install(invocation: &Invocation, directory: &Path) -> Result<u8, Usage> {
    let program = File::open(OWN_PROGRAM)
        .map_err(|error| Usage(format!("cannot read this program at {OWN_PROGRAM}: {}", text::reason(&error))))?;
    if directory.exists() && !directory.is_dir() {
        return Err(Usage(format!("cannot install in {}: it is not a directory", directory.display())));
    }
    let target = directory.join("unwedge");
    // Everyone may execute the copy, since the container that runs it may have any user.
    let copy = || {
        fs::create_dir_all(directory)?;
        document::replace_entry(&target, program, Some(0o755))
    };
    let copied = invocation.signals.interruptible(copy);
    copied.map_err(|error| Usage(format!("cannot install {}: {}", target.display(), text::reason(&error))))?;
    Ok(0)
}
