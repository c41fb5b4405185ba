//! Ranks goroutines by how unlike an idle one each is. Go does not record who would end a wait, so this is all
//! that tells the culprit from a thousand bystanders.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::dump::MAIN_GOROUTINE;
use super::roles::{self, Primitive};
use crate::diagnose::{Occasion, Process, State, Thread};

/// With a lower score, a goroutine may as well be idle, and is not named for its own sake.
pub const STANDS_OUT: i32 = 35;
/// The score that a goroutine needs to be named beside a better one.
pub const STANDS_OUT_CLEARLY: i32 = 60;

const SPINNING: i32 = 300;
/// No bonus lifts the scores below as far as this.
pub const STOPPING: i32 = 200;
const LOCKED_OUT: i32 = 80;
const IN_A_CALL: i32 = 60;
const SENDING: i32 = 55;
const EXPECTING: i32 = 55;
const AT_WORK: i32 = 40;
const JOINING: i32 = 30;
const READING: i32 = 20;
const WAITING: i32 = 15;

/// Added for the main goroutine, whose progress is the program's.
const MAIN: i32 = 25;
/// Added where the others that run the same function wait somewhere else.
const ODD_ONE_OUT: i32 = 20;
/// Added for each of the first two calls of its own, since an idle loop mostly waits in its outermost function.
const EACH_CALL: i32 = 10;
const ALONE: i32 = 5;
const OWN_CODE: i32 = 5;

#[derive(Clone, Copy)]
pub struct Ranked<'a> {
    pub goroutine: &'a Thread,
    pub score: i32,
}

pub fn count(goroutine: &Thread) -> usize {
    goroutine.copies.unwrap_or(0).saturating_add(1)
}

/// Every goroutine of the process, the most telling first.
pub fn rank(process: &Process, occasion: Occasion) -> Vec<Ranked<'_>> {
    let goroutines = || process.threads.iter().filter(|thread| thread.tid < 0);
    let mut largest_groups = HashMap::<&str, usize>::new();
    for goroutine in goroutines() {
        if let Some(entry) = entry(goroutine) {
            let largest = largest_groups.entry(entry).or_default();
            *largest = count(goroutine).max(*largest);
        }
    }
    let context = Context {
        is_ending: matches!(occasion, Occasion::Signalled(_) | Occasion::Exiting),
        is_spinning: process.has_thread_in(State::Spinning),
        largest_groups,
    };
    let mut ranked =
        Vec::from_iter(goroutines().map(|goroutine| Ranked { goroutine, score: context.score(goroutine) }));
    ranked.sort_by_key(|it| Reverse(it.score));
    ranked
}

/// The function that the goroutine was started to run.
fn entry(goroutine: &Thread) -> Option<&str> {
    let frames = || roles::telling_frames(goroutine);
    frames().rfind(|frame| !frame.is_closure()).or(frames().next_back()).map(|frame| frame.function.as_str())
}

struct Context<'a> {
    is_ending: bool,
    is_spinning: bool,
    /// For each entry function, the most goroutines that run it and have one stack.
    largest_groups: HashMap<&'a str, usize>,
}

impl Context<'_> {
    fn score(&self, goroutine: &Thread) -> i32 {
        let is_main = goroutine.tid == MAIN_GOROUTINE;
        let is_stopping = self.is_ending && roles::is_stopping(goroutine) || roles::is_draining(goroutine);
        if goroutine.is_idle {
            return 0;
        }
        if goroutine.state == State::Running {
            return if self.is_spinning { SPINNING } else { WAITING };
        }
        if is_stopping {
            return STOPPING + if roles::is_draining(goroutine) { 2 } else { is_main.into() };
        }
        if roles::is_parked(goroutine) {
            // A program ends when its main goroutine returns, and a WaitGroup with few members says who prevents that.
            let has_few_members = roles::primitive(goroutine) == Some(Primitive::WaitGroup)
                && (1..=2).contains(&goroutine.referrers.len());
            let is_held_up = self.is_ending && !goroutine.referrers.is_empty() || has_few_members;
            return if is_main && is_held_up { STANDS_OUT } else { ALONE };
        }
        let own_frames = roles::own_frames(goroutine).count();
        // A closure mostly only hands the arguments on, as the one does that the compiler makes for `go f(x)`.
        let depth = roles::own_frames(goroutine).filter(|frame| !frame.is_closure()).count() as i32;
        let largest_group = entry(goroutine).and_then(|entry| self.largest_groups.get(entry)).copied().unwrap_or(0);
        let bonuses = [
            (is_main, MAIN),
            (own_frames > 0 && largest_group >= count(goroutine).saturating_mul(3), ODD_ONE_OUT),
            (count(goroutine) == 1, ALONE),
            (own_frames > 0, OWN_CODE),
        ];
        let bonus: i32 = bonuses.iter().filter(|(applies, _)| *applies).map(|(_, points)| points).sum();
        weigh_wait(goroutine) + bonus + EACH_CALL * (depth - 1).clamp(0, 2)
    }
}

/// The less usual a wait is in a healthy program, the more it weighs.
fn weigh_wait(goroutine: &Thread) -> i32 {
    let status = roles::status(goroutine);
    let is_lock =
        matches!(roles::primitive(goroutine), Some(Primitive::Mutex | Primitive::ReadLock | Primitive::WriteLock));
    if is_lock || status == "chan send (nil chan)" {
        LOCKED_OUT
    } else if roles::awaited_result(goroutine).is_some() {
        IN_A_CALL
    } else if status == "chan send" {
        SENDING
    } else if roles::expecting_frame(goroutine).is_some() || roles::is_retrying(goroutine) {
        EXPECTING
    } else if roles::is_handler(goroutine) || roles::is_reconciling(goroutine) {
        AT_WORK
    } else if roles::primitive(goroutine) == Some(Primitive::WaitGroup) {
        JOINING
    } else if matches!(status, "IO wait" | "syscall") {
        READING
    } else {
        WAITING
    }
}
