//! Says whether a Node process is stuck in its exit, or its event loop is spinning, blocked, or idle and kept alive.

use super::{ATOMICS_WAIT, EVENT_LOOP, ORPHANED_WAIT};
use crate::diagnose::{Explanation, Frame, Occasion, Process, Situation, State, Thread, Wait};
use crate::sys::signal;
use crate::text;

const MAX_HANDLES_SHOWN: usize = 4;
const MAX_MODULES_SHOWN: usize = 3;

pub fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
    let main = process.thread(process.pid)?;
    // A program may set its title, and Node 24 calls itself "MainThread".
    let node = match process.name.as_str() {
        "node" | "MainThread" | "node-MainThread" => format!("node (pid {})", process.pid),
        name => format!("node ({name}, pid {})", process.pid),
    };
    if process.is_exiting && main.state != State::Stopped {
        return Some(stuck_exit(main, &node));
    }
    let signal = handled_signal(process, situation);
    let after = signal.as_ref().map(|name| format!(", and it has not exited after {name}")).unwrap_or_default();
    let site = main.at_own_frame();
    let blocked = |call: &str| format!("the event loop of {node} is blocked in {call}{after}");
    let chain = vec![main.tid];
    Some(match (main.state, &main.wait) {
        (State::Spinning, _) => {
            Explanation::complete(format!("the event loop of {node} is spinning on the CPU{site}{after}"), chain)
        }
        (State::Sleeping, Some(Wait::Runtime { what })) if what == EVENT_LOOP => {
            idle_loop(process, &node, signal, situation.occasion)
        }
        (State::Sleeping, Some(Wait::Runtime { what })) if what == ATOMICS_WAIT => {
            let text = blocked(&format!("{what}{site}"));
            match busy_thread(process) {
                Some(busy) => Explanation::continued(text, vec![main.tid, busy.tid]),
                None => Explanation::complete(text, chain),
            }
        }
        (State::Sleeping, Some(Wait::Runtime { what })) if what == ORPHANED_WAIT => {
            let text = blocked(&format!("{ATOMICS_WAIT}{site}"));
            Explanation::complete(format!("{text}; the worker thread that could wake it has ended"), chain)
        }
        (State::Sleeping, Some(Wait::Children { .. })) => {
            Explanation::continued(blocked("execSync or spawnSync"), chain)
        }
        (
            State::Sleeping | State::Uninterruptible,
            Some(Wait::Fifo { .. } | Wait::Pipe { .. } | Wait::Socket(_) | Wait::File { .. } | Wait::FileLock { .. }),
        ) => Explanation::continued(blocked("a synchronous call"), chain),
        (State::Sleeping | State::Running, _) => {
            Explanation::continued(format!("{node} handled {} but did not exit", signal?), chain)
        }
        _ => return None,
    })
}

/// The stack of an exit has its listener, Node's own frames, and then whoever called `process.exit`.
fn stuck_exit(main: &Thread, node: &str) -> Explanation {
    let is_exit = |frame: &Frame| frame.is_library && matches!(frame.function.as_str(), "exit" | "process.exit");
    let call = main.stack.iter().position(is_exit);
    let (inside, callers) = main.stack.split_at(call.unwrap_or(main.stack.len()));
    let mut text = match (call, callers.iter().find(|frame| !frame.is_library)) {
        (Some(_), Some(caller)) => format!("{node} called process.exit at {caller}"),
        (Some(_), None) => format!("{node} called process.exit"),
        (None, _) => format!("{node} has begun to exit"),
    };
    if let Some(listener) = inside.iter().rfind(|frame| !frame.is_library) {
        text += &format!(", and its exit listener {listener} has not returned");
    } else if let Some(Wait::Join { thread }) = main.wait {
        text += ", and waits for its other threads to finish their work";
        return Explanation::continued(text, vec![main.tid, thread]);
    }
    Explanation::continued(text, vec![main.tid])
}

fn busy_thread(process: &Process) -> Option<&Thread> {
    let is_busy =
        |it: &&Thread| it.tid != process.pid && !it.is_idle && (it.state == State::Spinning || it.wait.is_some());
    process.threads.iter().find(is_busy)
}

/// An idle loop may be waiting for another thread's work, so the explanation goes on to a busy thread if there is one.
fn idle_loop(process: &Process, node: &str, handled_signal: Option<String>, occasion: Occasion) -> Explanation {
    let modules = text::some_of(&process.awaiting_modules, MAX_MODULES_SHOWN);
    // Once a stop has begun, the handles are what holds it up.
    let is_awaiting = !process.awaiting_modules.is_empty() && matches!(occasion, Occasion::Question | Occasion::Stall);
    let mut text = match handled_signal {
        Some(name) => format!("{node} handled {name} but did not exit: its event loop is idle"),
        None if is_awaiting => {
            format!("a top-level await in {modules} has not settled, and the event loop of {node} is idle")
        }
        None => format!("the event loop of {node} is idle"),
    };
    if !process.handles.is_empty() {
        text += &format!(", kept alive by {}", text::some_of(&process.handles, MAX_HANDLES_SHOWN));
    }
    match busy_thread(process) {
        Some(busy) => Explanation::continued(text, vec![busy.tid]),
        None => Explanation::complete(text, vec![process.pid]),
    }
}

/// Only the root process is known to have been sent the stop signal, since a shell may not have passed it on.
fn handled_signal(process: &Process, situation: &Situation) -> Option<String> {
    let Occasion::Signalled(number @ 1..=64) = situation.occasion else { return None };
    let unhandled = process.signals.ignored | process.signals.blocked | process.signals.pending;
    (process.pid == situation.root && unhandled & signal::bit(number) == 0).then(|| signal::name(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(occasion: Occasion, is_root: bool) -> String {
        let recorded = include_str!("../../../tests/cases/snapshots/node_timer.json");
        let process = serde_json::from_str::<Vec<Process>>(recorded).unwrap().remove(0);
        let root = if is_root { process.pid } else { 1 };
        explain(&process, &Situation { occasion, root, ..Situation::default() }).unwrap().text
    }

    #[test]
    fn a_handled_signal_is_named_with_what_keeps_the_loop_alive() {
        let text = text(Occasion::Signalled(libc::SIGTERM), true);
        assert!(
            text.ends_with("handled SIGTERM but did not exit: its event loop is idle, kept alive by a timer"),
            "{text}"
        );
    }

    #[test]
    fn no_signal_is_claimed_that_may_never_have_arrived() {
        assert_eq!(text(Occasion::Signalled(libc::SIGTERM), false), text(Occasion::Question, true));
    }
}
