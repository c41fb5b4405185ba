//! Another process's memory, read with no pause and no signal. Its content is untrusted.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::proc::Task;

pub struct Memory(File);

/// A file that is mapped into a process.
#[derive(Debug, Clone, PartialEq)]
pub struct Mapping {
    pub range: std::ops::Range<u64>,
    pub offset: u64,
    pub path: String,
}

impl Memory {
    pub fn open(task: Task) -> Option<Self> {
        File::open(task.path("mem")).ok().map(Self)
    }

    pub fn is_refused(task: Task) -> bool {
        File::open(task.path("mem")).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
    }

    pub fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    }

    /// An unsigned little-endian number of up to eight bytes.
    pub fn number(&self, address: u64, length: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        self.0.read_exact_at(bytes.get_mut(..length)?, address).ok().map(|()| u64::from_le_bytes(bytes))
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.number(address, 8)
    }

    /// A C string, cut at 256 bytes.
    pub fn string(&self, address: u64) -> Option<String> {
        let mut bytes = [0; 256];
        let length = self.0.read_at(&mut bytes, address).ok().filter(|&length| length > 0)?;
        Some(String::from_utf8_lossy(bytes[..length].split(|&byte| byte == 0).next()?).into_owned())
    }
}

impl Mapping {
    pub fn all(task: Task) -> Vec<Self> {
        task.text("maps").unwrap_or_default().lines().filter_map(Self::parse).collect()
    }

    fn parse(line: &str) -> Option<Self> {
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let mut fields = line.split(' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let offset = hex(fields.nth(1)?)?;
        Some(Self { range: hex(start)?..hex(end)?, offset, path: line[line.find('/')?..].to_owned() })
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The file as we can reach it, whatever the process's root is.
    pub fn file(&self, task: Task) -> PathBuf {
        task.path(&format!("root{}", self.path))
    }
}
