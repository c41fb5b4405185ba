//! Judges from two readings of its counters whether a JVM is short of memory.

use serde::{Deserialize, Serialize};

use super::memory::Reading;
use crate::text;

/// A JVM that is paused for this much of its time does little but collect.
const THRASHING_PERCENT: u8 = 90;
/// Collectors keep some room for themselves, so a heap that has no room for the program is not quite full.
const FULL_PERCENT: u64 = 85;

/// The state of a JVM's heap over a span of time.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pressure {
    /// What long-lived objects take up, garbage included.
    pub used_bytes: u64,
    /// The most that long-lived objects may take up.
    pub limit_bytes: u64,
    /// The share of the span for which collections paused the program.
    pub percent_collecting: u8,
    /// How often the JVM has thrown `OutOfMemoryError` for its heap since it started.
    pub heap_errors: u64,
    pub metaspace_errors: u64,
    /// How many of those errors came within the span.
    pub new_errors: u64,
}

impl Pressure {
    pub fn between(earlier: &Reading, now: &Reading) -> Self {
        let share = now.paused.saturating_sub(earlier.paused).div_duration_f64(now.at - earlier.at);
        let errors = |reading: &Reading| reading.heap_errors + reading.metaspace_errors;
        Self {
            // In the middle of a collection, the count may be low for a moment.
            used_bytes: now.used_bytes.max(earlier.used_bytes),
            limit_bytes: now.limit_bytes,
            percent_collecting: ((share * 100.0) as u8).min(100),
            heap_errors: now.heap_errors,
            metaspace_errors: now.metaspace_errors,
            new_errors: errors(now).saturating_sub(errors(earlier)),
        }
    }

    pub fn errors(&self) -> u64 {
        self.heap_errors.saturating_add(self.metaspace_errors)
    }

    /// This alone means nothing, since garbage stays until the room is needed.
    pub fn is_full(&self) -> bool {
        self.limit_bytes > 0 && self.used_bytes >= self.limit_bytes / 100 * FULL_PERCENT
    }

    pub fn is_thrashing(&self) -> bool {
        let does_little_but_collect = self.is_full() && self.percent_collecting >= THRASHING_PERCENT;
        does_little_but_collect || self.new_errors > 0 && self.errors() > 1
    }

    /// One clause with whatever is amiss.
    pub fn describe(&self) -> String {
        let mut facts = Vec::new();
        if self.is_full() {
            let percent = (self.used_bytes as f64 / self.limit_bytes as f64 * 100.0).min(100.0);
            facts.push(format!("has a full heap ({percent:.0}% of {} MiB for old objects)", self.limit_bytes >> 20));
        }
        if self.percent_collecting >= THRASHING_PERCENT / 2 {
            facts.push(format!("spends {}% of its time in garbage collection", self.percent_collecting));
        }
        for (count, space) in [(self.heap_errors, "heap space"), (self.metaspace_errors, "Metaspace")] {
            match count {
                0 => {}
                1 => facts.push(format!("has thrown OutOfMemoryError for {space} once")),
                _ => facts.push(format!("has thrown OutOfMemoryError for {space} {count} times")),
            }
        }
        format!("the JVM {}", text::list(facts, "and"))
    }
}
