//! How full the heap is, how long the JVM has spent collecting, and how often it has run out of memory.
//! The first two are the counters that `jstat` shows, which are in memory even where their file is turned off.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::{Tables, number_in};
use crate::diagnose::elf::Image;

const MAX_COUNTER_BYTES: u64 = 256 << 10;
const FREQUENCY: &str = "sun.os.hrt.frequency";
const MAX_COLLECTORS: usize = 4;
/// libjvm does not export these, so they are found only if it has its symbol table.
const ERROR_COUNTS: [&str; 3] = [
    "_ZN10Exceptions37_out_of_memory_error_java_heap_errorsE",
    "_ZN10Exceptions37_out_of_memory_error_metaspace_errorsE",
    "_ZN10Exceptions43_out_of_memory_error_class_metaspace_errorsE",
];
const ERROR_COUNTS_PREFIX: &str = "_ZN10Exceptions";

/// The addresses of the counters.
#[derive(Default)]
pub struct Counters {
    collectors: Vec<Collector>,
    /// The bytes that are used in the space of long-lived objects, and the most that it may have.
    old_space: Option<[u64; 2]>,
    ticks_per_second: u64,
    error_counts: [Option<u64>; 3],
    /// The moment at which the JVM's clock was 0. It is never too early, and gets better with each collection.
    epoch: Option<Instant>,
}

/// The total time of a collector's finished pauses, and when its last one began and ended.
struct Collector([u64; 3]);

/// The counters at one moment.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub at: Instant,
    /// The time for which collections have paused the program, the present one included.
    pub paused: Duration,
    pub used_bytes: u64,
    pub limit_bytes: u64,
    pub heap_errors: u64,
    pub metaspace_errors: u64,
}

impl Counters {
    pub fn find(library: Option<&Image>, deadline: Instant) -> Self {
        let symbols = library
            .map(|library| library.addresses_of(ERROR_COUNTS_PREFIX, &ERROR_COUNTS, deadline))
            .unwrap_or_default();
        Self { error_counts: ERROR_COUNTS.map(|name| symbols.get(name).copied()), ..Self::default() }
    }

    fn find_heap_figures(&mut self, tables: &Tables) {
        let all = addresses(tables).unwrap_or_default();
        // A starting JVM adds its counters one by one, and that of its clock after those of its heap.
        if !all.contains_key(FREQUENCY) {
            return;
        }
        let collector = |index| {
            let counter = |name| all.get(&format!("sun.gc.collector.{index}.{name}")).copied();
            // Shenandoah also counts the time for which it collects beside the running program.
            if tables.memory.string(counter("name")?)?.starts_with("Shenandoah") {
                return None;
            }
            Some(Collector([counter("time")?, counter("lastEntryTime")?, counter("lastExitTime")?]))
        };
        // A collector with no generations may call its only space the first.
        let old_space = [1, 0].into_iter().find_map(|generation| {
            let counter = |name| all.get(&format!("sun.gc.generation.{generation}.space.0.{name}")).copied();
            Some([counter("used")?, counter("maxCapacity")?])
        });
        self.collectors = (0..MAX_COLLECTORS).filter_map(collector).collect();
        self.old_space = old_space;
        self.ticks_per_second = all.get(FREQUENCY).and_then(|&at| tables.memory.word(at)).unwrap_or(0);
    }

    pub fn has_error_counts(&self) -> bool {
        self.error_counts[0].is_some()
    }

    /// A counter that the JVM lacks reads as 0.
    pub fn read(&mut self, tables: &Tables) -> Option<Reading> {
        if self.ticks_per_second == 0 {
            self.find_heap_figures(tables);
        }
        let memory = &tables.memory;
        let [used, limit] = self.old_space.map_or([Some(0); 2], |space| space.map(|at| memory.word(at)));
        let [heap, metaspace, class_space] = self.error_counts.map(|at| at.map_or(Some(0), |at| memory.number(at, 4)));
        Some(Reading {
            paused: self.paused(tables)?,
            at: Instant::now(),
            used_bytes: used?,
            limit_bytes: limit?,
            heap_errors: heap?,
            metaspace_errors: metaspace? + class_space?,
        })
    }

    /// The JVM adds a pause to its total only when that pause ends, and one pause may outlast many looks.
    fn paused(&mut self, tables: &Tables) -> Option<Duration> {
        let time = |address| {
            Duration::try_from_secs_f64(tables.memory.word(address)? as f64 / self.ticks_per_second as f64).ok()
        };
        let mut total = Duration::ZERO;
        let mut present = Duration::ZERO;
        for Collector(addresses) in &self.collectors {
            let [finished, entry, exit] = addresses.map(time);
            let now = Instant::now();
            let epoch = now.checked_sub(entry?.max(exit?))?;
            let epoch = *self.epoch.insert(self.epoch.map_or(epoch, |known| known.min(epoch)));
            total = total.checked_add(finished?)?;
            if entry > exit {
                present = present.max((now - epoch).saturating_sub(entry?));
            }
        }
        total.checked_add(present)
    }
}

/// The address of the value of each counter of the collectors and the clock.
fn addresses(tables: &Tables) -> Option<HashMap<String, u64>> {
    let start = tables.word(0, "PerfMemory::_start")?;
    let length = tables.word(0, "PerfMemory::_top")?.checked_sub(start)?.min(MAX_COUNTER_BYTES);
    let block = tables.memory.bytes(start, length as usize)?;
    let field = |base: u64, name| number_in(&block, base.checked_add(tables.place(name)?)?, 4);
    let next = |&entry: &u64| Some(entry + field(entry, "PerfDataEntry::entry_length").filter(|&length| length > 0)?);
    let counter = |entry: u64| {
        let name = block.get((entry + field(entry, "PerfDataEntry::name_offset")?) as usize..)?;
        let name = std::ffi::CStr::from_bytes_until_nul(name).ok()?.to_str().ok()?;
        let address = start.checked_add(entry + field(entry, "PerfDataEntry::data_offset")?)?;
        (name.starts_with("sun.gc.") || name.starts_with("sun.os.")).then(|| (name.to_owned(), address))
    };
    Some(std::iter::successors(field(0, "PerfDataPrologue::entry_offset"), next).filter_map(counter).collect())
}
