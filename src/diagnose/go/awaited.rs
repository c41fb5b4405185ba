//! Finds the lock, channel or WaitGroup that a goroutine waits on, and the other goroutines that refer to it.
//!
//! The runtime keeps a record, `sudog`, for each wait. Its first word points to the goroutine.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use super::roles::{self, Primitive};
use crate::diagnose::{State, Thread, Wait};
use crate::sys::memory::Memory;

/// `g` points to the record of a wait on a channel from within this many bytes.
const GOROUTINE_BYTES: u64 = 400;
/// The innermost frames point to the record of a wait on a semaphore from within this many bytes.
const INNERMOST_BYTES: u64 = 256;
const MAX_STACK_BYTES: u64 = 32 << 10;
const MAX_CASES: usize = 16;
const MAX_REFERRERS: usize = 16;
const RECORD_SEMAPHORE: u64 = 24;
const TYPE_NAME: u64 = 40;

/// One goroutine, by the addresses of its `g` and of the live part of its stack.
pub struct Located {
    /// The index of the thread that stands for it.
    pub group: usize,
    pub record: u64,
    pub stack: Range<u64>,
}

pub struct Finder<'a> {
    pub memory: &'a Memory,
    /// The minor version of Go.
    pub minor: u32,
    /// The address that the names of types count from.
    pub types: u64,
    pub deadline: Instant,
}

impl Finder<'_> {
    /// Fills in `referrers`, and tells a wait for a signal from other waits on channels. The first goroutine of
    /// each group speaks for it.
    pub fn add_to(&self, threads: &mut [Thread], goroutines: &[Located]) {
        let mut awaited = vec![None; threads.len()];
        for goroutine in self.in_time(goroutines) {
            if awaited[goroutine.group].is_none() {
                awaited[goroutine.group] = Some(self.objects(&mut threads[goroutine.group], goroutine));
            }
        }
        let awaited: Vec<Vec<u64>> = awaited.into_iter().map(Option::unwrap_or_default).collect();
        mark_waits_for_a_stop(threads, &awaited);
        let mut waiters = HashMap::<u64, Vec<usize>>::new();
        for (group, thread) in threads.iter().enumerate() {
            if !thread.is_idle && !thread.is_timed && roles::primitive(thread).is_some() {
                for &address in &awaited[group] {
                    waiters.entry(address).or_default().push(group);
                }
            }
        }
        let (Some(&lowest), Some(&highest)) = (waiters.keys().min(), waiters.keys().max()) else { return };
        for Located { group, stack, .. } in self.in_time(goroutines) {
            let tid = threads[*group].tid;
            let words = self.memory.words(stack.start..stack.end.min(stack.start.saturating_add(MAX_STACK_BYTES)));
            // A goroutine that waits on the same thing only stands in the same queue.
            let addresses = words.filter(|word| (lowest..=highest).contains(word) && !awaited[*group].contains(word));
            for &waiter in addresses.filter_map(|address| waiters.get(&address)).flatten() {
                let referrers = &mut threads[waiter].referrers;
                if referrers.len() < MAX_REFERRERS && !referrers.contains(&tid) {
                    referrers.push(tid);
                }
            }
        }
    }

    fn in_time<'g>(&self, goroutines: &'g [Located]) -> impl Iterator<Item = &'g Located> {
        goroutines.iter().take_while(|_| Instant::now() < self.deadline)
    }

    /// The addresses by which other code would know what the goroutine waits on.
    fn objects(&self, thread: &mut Thread, goroutine: &Located) -> Vec<u64> {
        // How far into each of these its semaphore lies.
        let offset = match roles::primitive(thread) {
            _ if thread.state != State::Sleeping => return Vec::new(),
            Some(Primitive::Mutex) => 4,
            Some(Primitive::WriteLock | Primitive::WaitGroup) => 8,
            Some(Primitive::ReadLock) => 12,
            None if roles::status(thread) != "select" => return Vec::new(),
            Some(Primitive::Channel) | None => return self.channels(thread, goroutine),
        };
        let innermost = goroutine.stack.start..goroutine.stack.start.saturating_add(INNERMOST_BYTES);
        let semaphore = self
            .records(innermost, goroutine)
            .find_map(|record| self.field(record, RECORD_SEMAPHORE).filter(|&it| it != 0));
        let Some(object) = semaphore.and_then(|semaphore| semaphore.checked_sub(offset)) else { return Vec::new() };
        // The members of an errgroup refer to the group, which has its WaitGroup after one word.
        let is_errgroup = thread.own_frame().is_some_and(|frame| frame.function == "errgroup.(*Group).Wait");
        [object].into_iter().chain(is_errgroup.then(|| object.wrapping_sub(8))).collect()
    }

    fn channels(&self, thread: &mut Thread, goroutine: &Located) -> Vec<u64> {
        // In Go 1.26, a field before these two takes another word.
        let (next_case, channel) = if self.minor < 26 { (64, 80) } else { (72, 88) };
        let first = self.records(goroutine.record..goroutine.record.saturating_add(GOROUTINE_BYTES), goroutine).next();
        let cases = std::iter::successors(first, |&record| self.field(record, next_case).filter(|&it| it != 0));
        let channels =
            Vec::from_iter(cases.take(MAX_CASES).filter_map(|it| self.field(it, channel)).filter(|&it| it != 0));
        let elements = Vec::from_iter(channels.iter().filter_map(|&channel| self.element_type(channel)));
        if elements.iter().any(|name| name == b"*os.Signal") && roles::status(thread) != "chan send" {
            thread.wait = Some(Wait::Signal);
        }
        thread.is_timed |= elements.iter().any(|name| name == b"*time.Time");
        channels
    }

    /// The records of the goroutine's waits that the words in `range` point to.
    fn records(&self, range: Range<u64>, goroutine: &Located) -> impl Iterator<Item = u64> {
        let is_record = |&word: &u64| {
            word > 1 << 16 && !goroutine.stack.contains(&word) && self.memory.word(word) == Some(goroutine.record)
        };
        self.memory.words(range).filter(is_record)
    }

    /// The name of what a channel carries. Go stores each name with a star before it.
    fn element_type(&self, channel: u64) -> Option<Vec<u8>> {
        let element = self.field(channel, if self.minor < 23 { 32 } else { 40 })?;
        let name = self.types.checked_add(self.memory.number(element.checked_add(TYPE_NAME)?, 4)?)?;
        self.memory.bytes(name.checked_add(2)?, self.memory.number(name + 1, 1)? as usize)
    }

    fn field(&self, base: u64, offset: u64) -> Option<u64> {
        self.memory.word(base.checked_add(offset)?)
    }
}

/// A channel that goroutines of several kinds receive from, some of them plainly at rest, is closed to stop them all.
/// A goroutine that does nothing but receive from it is idle, whatever its function is called.
fn mark_waits_for_a_stop(threads: &mut [Thread], awaited: &[Vec<u64>]) {
    const LEAST_KINDS: usize = 3;
    let mut receivers = HashMap::<u64, (usize, bool)>::new();
    for (thread, channels) in threads.iter().zip(awaited) {
        let is_at_rest = thread.is_idle || roles::is_parked(thread);
        for &channel in channels {
            let (kinds, has_one_at_rest) = receivers.entry(channel).or_default();
            *kinds += 1;
            *has_one_at_rest |= is_at_rest;
        }
    }
    for (thread, channels) in threads.iter_mut().zip(awaited) {
        let is_for_a_stop = |channel| matches!(receivers.get(channel), Some((LEAST_KINDS.., true)));
        if roles::status(thread) == "chan receive"
            && channels.iter().any(is_for_a_stop)
            && !roles::is_in_progress(thread)
        {
            thread.is_idle = true;
        }
    }
}
