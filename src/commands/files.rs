//! Finds, reads and replaces the files that a command line names.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use crate::cli::Usage;
use crate::document::{self, Format};
use crate::policy::Policy;
use crate::preflight::files::Origin;
use crate::preflight::inputs::{self, Input};
use crate::report::log;
use crate::text;

const STDIN: &str = "<stdin>";
const BUFFER_BYTES: usize = 64 << 10;
/// A file that is rewritten is held in memory twice, in its old and its new form.
const MAX_REWRITTEN_BYTES: u64 = 512 << 20;

pub fn cannot_read(path: &Path, error: &io::Error) -> Usage {
    Usage(format!("cannot read {}: {}", path.display(), text::reason(error)))
}

/// A file of unknown format is skipped with a warning. It is an error if that leaves no file to read.
pub fn list(given: &[PathBuf], format: Option<Format>, policy: &Policy) -> Result<Vec<Input>, Usage> {
    let mut all = Vec::new();
    let mut skipped = Vec::new();
    for path in given {
        if path.is_dir() {
            walk(path, format, policy, &mut all)?;
            continue;
        }
        match input(path, given, format, policy)? {
            Some(input) => all.push(input),
            None => skipped.push(unknown_format(path)),
        }
    }
    if all.is_empty() && !given.is_empty() {
        let nothing = Usage("found no file of a format that unwedge reads".to_owned());
        return Err(skipped.into_iter().next().unwrap_or(nothing));
    }
    for Usage(reason) in skipped {
        log::warn(&format!("skipped: {reason}"));
    }
    Ok(all)
}

fn unknown_format(path: &Path) -> Usage {
    Usage(format!(
        "the name of {} does not tell its format; give --as {}",
        path.display(),
        text::list(Format::NAMES, "or")
    ))
}

/// Returns the input of a command that takes exactly one file.
pub fn single(path: &Path, format: Option<Format>) -> Result<Input, Usage> {
    if path.is_dir() {
        return Err(Usage(format!("{} is a directory; name one file", path.display())));
    }
    input(path, &[], format, &Policy::default())?.ok_or_else(|| unknown_format(path))
}

/// Returns None if the format is unknown. A pipe is taken for YAML, since it mostly comes from `helm template`.
fn input(path: &Path, given: &[PathBuf], format: Option<Format>, policy: &Policy) -> Result<Option<Input>, Usage> {
    let origin = Origin::Given;
    if path == Path::new("-") {
        let format = format.unwrap_or(Format::Yaml);
        return Ok(Some(Input { name: STDIN.to_owned(), path: None, format, origin, is_nameless: true }));
    }
    let name = path.display().to_string();
    let is_file = path.metadata().map_err(|error| cannot_read(path, &error))?.is_file();
    let is_nameless = format.is_some() || Format::of_name(&name).is_none();
    let format = format
        .or_else(|| inputs::format_of(&name, policy))
        .or_else(|| inputs::likely_format(&name, given, policy))
        .or((!is_file).then_some(Format::Yaml));
    Ok(format.map(|format| Input { name, path: Some(path.to_owned()), format, origin, is_nameless }))
}

/// Adds the files under a directory. With `--as`, only those that may be of that format are taken.
/// Links to directories are not followed, since they could form a loop.
fn walk(directory: &Path, only: Option<Format>, policy: &Policy, all: &mut Vec<Input>) -> Result<(), Usage> {
    let entries = directory.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(|error| cannot_read(directory, &error))?;
    entries.sort_by_key(|entry| entry.file_name());
    for entry in entries {
        let path = entry.path();
        let file_name = entry.file_name().to_string_lossy().into_owned();
        let name = path.strip_prefix(".").unwrap_or(&path).display().to_string();
        let is_hocon = only == Some(Format::Hocon) && file_name.ends_with(".conf");
        let format = inputs::format_of(&name, policy).or(is_hocon.then_some(Format::Hocon));
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            let is_unrendered = file_name == "templates" && directory.join("Chart.yaml").exists();
            if !file_name.starts_with('.') && file_name != "node_modules" && !is_unrendered {
                walk(&path, only, policy, all)?;
            }
        } else if let Some(format) =
            format.filter(|format| path.is_file() && only.is_none_or(|only| only.family() == format.family()))
        {
            let format = only.unwrap_or(format);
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

pub fn read_whole(input: &Input) -> Result<Vec<u8>, Usage> {
    let refusal = |error| cannot_read(input.name.as_ref(), &error);
    let mut bytes = Vec::new();
    open(input)?.take(MAX_REWRITTEN_BYTES + 1).read_to_end(&mut bytes).map_err(refusal)?;
    if bytes.len() as u64 > MAX_REWRITTEN_BYTES {
        return Err(refusal(document::too_large(MAX_REWRITTEN_BYTES)));
    }
    Ok(bytes)
}

/// Returns the name and the bytes of each file that is named, and of each YAML or JSON file under a directory that is.
#[cfg(feature = "cluster")]
pub fn read_manifests(paths: &[PathBuf]) -> Result<Vec<(String, Vec<u8>)>, Usage> {
    let mut inputs = Vec::new();
    for path in paths {
        if path.is_dir() {
            walk(path, None, &Policy::default(), &mut inputs)?;
        } else {
            inputs.push(single(path, Some(Format::Yaml))?);
        }
    }
    inputs.retain(|input| matches!(input.format, Format::Yaml | Format::Json));
    inputs.iter().map(|input| Ok((input.name.clone(), read_whole(input)?))).collect()
}

/// Returns the path of an input that can be replaced, which a pipe cannot.
pub fn replaceable(input: &Input) -> Option<&Path> {
    input.path.as_deref().filter(|path| path.is_file())
}

pub fn replace(input: &Input, path: &Path, bytes: &[u8]) -> Result<(), Usage> {
    document::replace_file(path, bytes, None)
        .map_err(|error| Usage(format!("cannot replace {}: {}", input.name, text::reason(&error))))
}
