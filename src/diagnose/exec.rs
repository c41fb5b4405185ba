//! Why a program could not be executed. The kernel's error often blames the wrong file.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, access};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, ReadCache};

use crate::text::{self, quote};

/// As deep as the kernel follows one interpreter to the next.
const MAX_INTERPRETERS: u8 = 5;

pub struct ExecFailure {
    /// ENOENT if the program, or a file that it needs, is not there. None if it never came to an exec.
    pub errno: Option<Errno>,
    pub reason: String,
}

impl ExecFailure {
    /// `paths` are the files that were tried, and `blamed` is the one that gave `errno`.
    pub fn explain(errno: Errno, paths: &[PathBuf], blamed: usize) -> Self {
        let is_visible = |path: &&PathBuf| path.symlink_metadata().is_ok();
        // A directory on PATH that we may not enter says nothing about the program.
        let is_noise = errno == Errno::EACCES && paths.len() > 1 && !paths.get(blamed).iter().any(is_visible);
        let path = if errno == Errno::ENOENT || is_noise { paths.iter().find(is_visible) } else { paths.get(blamed) };
        let errno = match path {
            _ if !is_noise => errno,
            Some(path) if access(path, AccessFlags::X_OK) == Err(Errno::EACCES) => Errno::EACCES,
            _ => Errno::ENOENT,
        };
        let reason = match (path, paths) {
            (Some(path), _) if is_visible(&path) => fault(path, MAX_INTERPRETERS).map_or_else(
                || format!("{}: {}", path.display(), errno.desc().to_lowercase()),
                |fault| format!("{} {fault}", path.display()),
            ),
            (_, [first, ..]) if is_assignment(first) => ASSIGNMENT.to_owned(),
            (Some(path), _) => fault(path, MAX_INTERPRETERS).map_or_else(
                || format!("{}: {}", shown(path), errno.desc().to_lowercase()),
                |fault| format!("{} {fault}", shown(path)),
            ),
            (None, [only]) if !only.as_os_str().as_bytes().contains(&b' ') => format!("{} does not exist", shown(only)),
            (None, [only]) => format!("no such file exists{SPACES}: {}", shown(only)),
            (None, _) if paths.iter().all(|path| path.as_os_str().as_bytes().contains(&b' ')) => {
                format!("it is not on PATH{SPACES}")
            }
            (None, _) => "it is in none of the directories on PATH".to_owned(),
        };
        Self { errno: Some(errno), reason }
    }

    pub fn of_setup(what: &str, error: impl std::fmt::Display) -> Self {
        Self { errno: None, reason: format!("cannot {what}: {error}") }
    }
}

const SPACES: &str = "; its name has a space in it, so the arguments may need to be separate words";
const ASSIGNMENT: &str =
    "only a shell takes NAME=value for a variable; put `env` before it, with each as a word of its own";

/// Whether the command, which may have a directory of PATH before it, is `NAME=value`.
fn is_assignment(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    text::is_assignment(&path.to_string_lossy()) || text::is_assignment(&name.to_string_lossy())
}

/// A path that names no file may be a whole command line, with secrets in it.
fn shown(path: &Path) -> String {
    text::without_values(&path.to_string_lossy())
}

/// What is wrong with `path`, in words that follow its name.
fn fault(path: &Path, depth: u8) -> Option<String> {
    let metadata = match path.metadata() {
        Ok(metadata) => metadata,
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            return Some("is in a directory that this user may not enter".to_owned());
        }
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => return None,
        Err(_) => {
            let link = path.read_link().map(|target| format!("is a link to {}, which ", target.display()));
            return Some(link.unwrap_or_default() + "does not exist");
        }
    };
    if !metadata.is_file() {
        return Some(if metadata.is_dir() { "is a directory" } else { "is not a regular file" }.to_owned());
    }
    if statvfs(path).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOEXEC)) {
        return Some("is on a file system that is mounted noexec".to_owned());
    }
    if access(path, AccessFlags::X_OK).is_err() {
        let mode = metadata.mode() & 0o777;
        return Some(format!(
            "has no execute permission for this user (mode {mode:o}); set the execute bit with chmod +x"
        ));
    }
    match head(path)?.as_slice() {
        [b'#', b'!', line @ ..] => script_fault(line, depth),
        [0xef, 0xbb, 0xbf, b'#', b'!', ..] => {
            Some("has a byte order mark (BOM) before its #! line; save it without one".to_owned())
        }
        [0x7f, b'E', b'L', b'F', ..] => elf_fault(path),
        [0xcf, 0xfa, 0xed, 0xfe, ..] => Some("is a macOS program, not a Linux one".to_owned()),
        [b'M', b'Z', ..] => Some("is a Windows program, not a Linux one".to_owned()),
        text if !text.contains(&0) => Some("has no #! line, and there is no /bin/sh to run it".to_owned()),
        _ => Some("is neither a program nor a script".to_owned()),
    }
}

fn script_fault(after_mark: &[u8], depth: u8) -> Option<String> {
    let line = after_mark.split(|&byte| byte == b'\n').next()?;
    let word = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty())?;
    if word.ends_with(b"\r") {
        let wanted = quote(&String::from_utf8_lossy(word));
        return Some(format!("has CRLF line endings, so its #! line asks for {wanted}; save it with LF endings"));
    }
    let interpreter = Path::new(OsStr::from_bytes(word));
    let fault = fault(interpreter, depth.checked_sub(1)?)?;
    Some(format!("names the interpreter {} in its #! line, which {fault}", interpreter.display()))
}

fn elf_fault(path: &Path) -> Option<String> {
    let cache = ReadCache::new(File::open(path).ok()?);
    let machine = if cfg!(target_arch = "x86_64") { "x86-64" } else { std::env::consts::ARCH };
    // Only the header is sure to be readable in a file for another machine.
    let header = head(path)?;
    let number = *header.get(18..20)?.first_chunk()?;
    let built_for =
        match if header.get(5) == Some(&2) { u16::from_be_bytes(number) } else { u16::from_le_bytes(number) } {
            3 => "32-bit x86",
            20 | 21 => "powerpc64",
            22 => "s390x",
            40 => "32-bit ARM",
            62 => "x86-64",
            183 => "aarch64",
            243 => "riscv64",
            _ => "another architecture",
        };
    if built_for != machine {
        return Some(format!("is built for {built_for}, and this machine is {machine}"));
    }
    let Ok(elf) = ElfFile64::<Endianness, _>::parse(&cache) else {
        return Some("is a damaged or truncated ELF file".to_owned());
    };
    let loader =
        elf.elf_program_headers().iter().find_map(|segment| segment.interpreter(elf.endian(), &cache).ok()?)?;
    let loader = Path::new(OsStr::from_bytes(loader));
    let advice = "it was built for another C library or base image";
    (!loader.exists()).then(|| format!("is there, but its ELF loader {} is missing; {advice}", loader.display()))
}

fn head(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    file.take(256).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// Whether a file that the kernel refused should go to /bin/sh, as execvp would send it.
pub fn is_script_without_shebang(path: &Path) -> bool {
    let first_line = |head: &[u8]| head.split(|&byte| byte == b'\n').next().unwrap_or_default().to_vec();
    head(path).is_some_and(|head| !head.starts_with(b"\x7fELF") && !first_line(&head).contains(&0))
}

/// `#!/usr/bin/env bash\r` executes, and it is `env` that then fails.
pub fn has_crlf_shebang(path: &Path) -> bool {
    head(path).is_some_and(|head| {
        head.starts_with(b"#!") && head.split(|&byte| byte == b'\n').next().is_some_and(|line| line.ends_with(b"\r"))
    })
}
