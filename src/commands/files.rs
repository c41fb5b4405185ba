//! From the FILEs of a command line to the inputs that they stand for.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use crate::cli::Usage;
use crate::document::Format;
use crate::policy::Policy;
use crate::preflight::files::Origin;
use crate::preflight::inputs::{self, Input};
use crate::report::log;
use crate::text;

const STDIN: &str = "<stdin>";
const BUFFER_BYTES: usize = 64 << 10;

pub fn cannot_read(path: &Path, error: &io::Error) -> Usage {
    Usage(format!("cannot read {}: {}", path.display(), text::reason(error)))
}

/// A file whose format cannot be told is passed over with a word, unless that leaves nothing.
pub fn list(given: &[PathBuf], format: Option<Format>, policy: &Policy) -> Result<Vec<Input>, Usage> {
    let (mut all, mut untold) = (Vec::new(), Vec::new());
    for path in given {
        if path.is_dir() {
            walk(path, format, policy, &mut all)?;
            continue;
        }
        match among(path, given, format, policy)? {
            Some(input) => all.push(input),
            None => untold.push(cannot_tell(path)),
        }
    }
    if all.is_empty() && !given.is_empty() {
        return Err(untold
            .into_iter()
            .next()
            .unwrap_or(Usage("found no file of a format that unwedge reads".to_owned())));
    }
    untold.iter().for_each(|Usage(reason)| log::warn(&format!("skipped: {reason}")));
    Ok(all)
}

pub fn cannot_tell(path: &Path) -> Usage {
    Usage(format!(
        "the name of {} does not tell its format; give --as {}",
        path.display(),
        text::list(Format::NAMES, "or")
    ))
}

pub fn one(path: &Path, format: Option<Format>, policy: &Policy) -> Result<Option<Input>, Usage> {
    among(path, &[], format, policy)
}

/// A pipe has no name to go by, and is mostly `helm template`.
fn among(path: &Path, given: &[PathBuf], format: Option<Format>, policy: &Policy) -> Result<Option<Input>, Usage> {
    let origin = Origin::Given;
    if path == Path::new("-") {
        let format = format.unwrap_or(Format::Yaml);
        return Ok(Some(Input { name: STDIN.to_owned(), path: None, format, origin, is_nameless: true }));
    }
    let (name, is_file) =
        (path.display().to_string(), path.metadata().map_err(|error| cannot_read(path, &error))?.is_file());
    let is_nameless = format.is_some() || Format::of_name(&name).is_none();
    let format = format
        .or_else(|| inputs::format_of(&name, policy))
        .or_else(|| inputs::likely_format(&name, given, policy))
        .or((!is_file).then_some(Format::Yaml));
    Ok(format.map(|format| Input { name, path: Some(path.to_owned()), format, origin, is_nameless }))
}

/// With `--as`, only the files that may be of that format are taken. Links to directories are not
/// followed, so the walk ends.
fn walk(directory: &Path, only: Option<Format>, policy: &Policy, all: &mut Vec<Input>) -> Result<(), Usage> {
    let entries = directory.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(|error| cannot_read(directory, &error))?;
    entries.sort_by_key(|entry| entry.file_name());
    for entry in entries {
        let (path, own) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        let name = path.strip_prefix(".").unwrap_or(&path).display().to_string();
        let is_hocon = only == Some(Format::Hocon) && own.ends_with(".conf");
        let format = inputs::format_of(&name, policy).or(is_hocon.then_some(Format::Hocon));
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            let is_unrendered = own == "templates" && directory.join("Chart.yaml").exists();
            if !own.starts_with('.') && own != "node_modules" && !is_unrendered {
                walk(&path, only, policy, all)?;
            }
        } else if let Some(format) = format.filter(|format| path.is_file() && only.is_none_or(|only| only == *format)) {
            all.push(Input { name, path: Some(path), format, origin: Origin::Found, is_nameless: false });
        }
    }
    Ok(())
}

pub fn open(input: &Input) -> Result<Box<dyn BufRead>, Usage> {
    let Some(path) = &input.path else {
        let mut stdin = BufReader::with_capacity(BUFFER_BYTES, io::stdin());
        if stdin.fill_buf().map_err(|error| cannot_read(STDIN.as_ref(), &error))?.is_empty() {
            log::warn("stdin is empty; did the command before the pipe fail?");
        }
        return Ok(Box::new(stdin));
    };
    let file = File::open(path).map_err(|error| cannot_read(path, &error))?;
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, file)))
}
