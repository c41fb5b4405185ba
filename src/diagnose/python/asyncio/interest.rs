//! Ranks the tasks and threads beside an idle event loop by how much each says about a hang.

use super::super::roles::{is_call, is_in, is_programs};
use super::awaits::{BARE_FUTURE, QUEUED_JOB};
use super::{ACQUIRE, MAIN_TASK};
use crate::diagnose::weight::Weight;
use crate::diagnose::{Thread, Wait};

/// What a task waits in when none of the tasks that it awaits can be named.
pub const OTHER_TASK: &str = "an await of other tasks";

/// From least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// None of its code is the program's own.
    None,
    /// It sleeps or waits for work, as the background tasks of a healthy program do.
    Routine,
    /// It waits for an event, which may be the program's end.
    Waiting,
    /// It is a handler that a framework or an executor has called, and it sleeps.
    SleepingHandler,
    /// It waits for an answer, for room, or for others to finish.
    Stalled,
    /// It is a handler, and waits for anything but a timer.
    StalledHandler,
    Died,
    Locked,
    /// It has been cancelled, and goes on.
    Cancelled,
}

impl Interest {
    pub fn of(thread: &Thread) -> Self {
        let is_own = thread.stack.iter().any(is_programs);
        let state = if thread.is_cancelled {
            Some(Self::Cancelled)
        } else if waits_for_a_lock(thread) {
            Some(Self::Locked)
        } else {
            thread.failure.as_ref().map(|_| Self::Died)
        };
        match state {
            Some(state) if is_own => state,
            // A program that is installed as a package has no frame that we can tell for its own.
            Some(_) if thread.own_frame().is_some() => Self::Waiting,
            _ if !is_own => Self::None,
            _ => match (Self::of_wait(thread), is_handler(thread)) {
                (Self::Routine, true) => Self::SleepingHandler,
                (_, true) => Self::StalledHandler,
                (interest, false) => interest,
            },
        }
    }

    fn of_wait(thread: &Thread) -> Self {
        let is_task = thread.tid < 0;
        match &thread.wait {
            Some(Wait::Runtime { what }) => match what.rsplit('.').next().unwrap_or_default() {
                "sleep" | "serve_forever" | "sock_accept" | OTHER_TASK => Self::Routine,
                "get" if what.contains("Queue") => Self::Routine,
                // A wait for an event with a time limit is a sleep that can be cut short.
                "wait" if what.starts_with("Event") || what.starts_with("Condition") => {
                    if thread.is_timed {
                        Self::Routine
                    } else {
                        Self::Waiting
                    }
                }
                // Awaiting a future that nobody has is the usual way for a server to run for ever.
                BARE_FUTURE if thread.tid == MAIN_TASK => Self::Waiting,
                QUEUED_JOB => Self::Waiting,
                _ => Self::Stalled,
            },
            // What such a task says depends on the one that it waits for.
            Some(Wait::Join { .. }) if is_task => Self::Routine,
            Some(Wait::Result { .. }) => Self::Stalled,
            _ if thread.weight() >= Weight::NOTABLE => Self::Stalled,
            Some(Wait::Futex) if !thread.is_timed && !is_in_a_queues_get(thread) => Self::Waiting,
            _ => Self::Routine,
        }
    }
}

pub fn waits_for_a_lock(thread: &Thread) -> bool {
    match &thread.wait {
        Some(Wait::Runtime { what }) => what.ends_with(ACQUIRE),
        wait => matches!(wait, Some(Wait::Lock { .. } | Wait::Mutex { .. })),
    }
}

fn is_in_a_queues_get(thread: &Thread) -> bool {
    is_in(thread, "queue.py", "get")
}

/// A task or thread that the program started begins in its own code. A handler is called from a package or by an
/// executor, and is expected to return.
fn is_handler(thread: &Thread) -> bool {
    let mut callers = thread.stack.iter().rev().take_while(|frame| !is_programs(frame));
    thread.tid != MAIN_TASK && callers.any(|frame| frame.is_dependency || is_call(frame, "thread.py", "_worker"))
}
