//! Another process's memory, read with no pause and no signal. Its content is untrusted.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::proc::Task;
use super::status;

const PAGE_BYTES: u64 = 4096;

pub struct Memory(File);

/// Lets a fuzz target change the bytes of each read. It is also given their address, and the line that read.
#[cfg(fuzzing)]
pub static READ_HOOK: std::sync::OnceLock<fn(&mut [u8], u64, std::panic::Location<'static>)> =
    std::sync::OnceLock::new();

/// A file that is mapped into a process.
#[derive(Debug, Clone, PartialEq)]
pub struct Mapping {
    pub range: Range<u64>,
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

    /// Fills as much of `buffer` as is mapped, and returns that length.
    #[cfg_attr(fuzzing, track_caller)]
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<usize> {
        let length = self.0.read_at(buffer, address).ok()?;
        #[cfg(fuzzing)]
        if let Some(hook) = READ_HOOK.get() {
            hook(&mut buffer[..length], address, *std::panic::Location::caller());
        }
        Some(length)
    }

    #[cfg_attr(fuzzing, track_caller)]
    pub fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        (length == 0 || self.read(address, &mut bytes)? == length).then_some(bytes)
    }

    /// An unsigned little-endian number of up to eight bytes.
    #[cfg_attr(fuzzing, track_caller)]
    pub fn number(&self, address: u64, length: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.read(address, bytes.get_mut(..length)?)? == length).then(|| u64::from_le_bytes(bytes))
    }

    #[cfg_attr(fuzzing, track_caller)]
    pub fn word(&self, address: u64) -> Option<u64> {
        self.number(address, 8)
    }

    /// The words in `range`, read a page at a time. They end at the first page that cannot be read.
    pub fn words(&self, range: Range<u64>) -> impl Iterator<Item = u64> {
        let end = range.end;
        let page_end = move |start: u64| (start | (PAGE_BYTES - 1)).saturating_add(1).min(end);
        let starts = std::iter::successors(Some(range.start), move |&start| Some(page_end(start)));
        let pages = starts
            .take_while(move |&start| start < end)
            .map_while(move |start| self.bytes(start, (page_end(start) - start) as usize));
        pages.flat_map(|page| Vec::from_iter(page.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word))))
    }

    /// A C string, cut at 256 bytes.
    #[cfg_attr(fuzzing, track_caller)]
    pub fn string(&self, address: u64) -> Option<String> {
        let mut bytes = [0; 256];
        let length = self.read(address, &mut bytes).filter(|&length| length > 0)?;
        Some(String::from_utf8_lossy(bytes[..length].split(|&byte| byte == 0).next()?).into_owned())
    }
}

impl Mapping {
    /// The first mapping of each program and library, in order of address. Those files are mapped
    /// privately and in several pieces, unlike the data files of which a database may map thousands.
    pub fn all(task: Task) -> Vec<Self> {
        let mut found: Vec<Self> = Vec::new();
        let mut previous: Option<Self> = None;
        for mapping in status::lines(&task.path("maps")).filter_map(|line| Self::parse(&line)) {
            match previous.take() {
                Some(first) if first.offset == 0 && first.path == mapping.path => found.push(first),
                _ => previous = Some(mapping).filter(|it| found.last().is_none_or(|last| last.path != it.path)),
            }
        }
        found
    }

    /// None unless the line is of a private mapping of a file.
    fn parse(line: &str) -> Option<Self> {
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let mut fields = line.split(' ');
        let (start, end) = fields.next()?.split_once('-')?;
        fields.next().filter(|permissions| permissions.ends_with('p'))?;
        let offset = hex(fields.next()?)?;
        Some(Self { range: hex(start)?..hex(end)?, offset, path: line[line.find('/')?..].to_owned() })
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// A path by which we can open the file, even if the process has another root directory.
    pub fn file(&self, task: Task) -> PathBuf {
        task.path(&format!("root{}", self.path))
    }
}
