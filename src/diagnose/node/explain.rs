//! Says whether a Node process's event loop is spinning, blocked, or idle and kept alive.

use super::{ATOMICS_WAIT, EVENT_LOOP};
use crate::diagnose::{Explanation, Occasion, Process, Situation, State, Thread, Wait};
use crate::sys::signal;
use crate::text;

const MAX_HANDLES_SHOWN: usize = 4;

pub fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
    let main = process.thread(process.pid)?;
    // A program may set its title, and Node 24 calls itself "MainThread".
    let node = match process.name.as_str() {
        "node" | "MainThread" | "node-MainThread" => format!("node (pid {})", process.pid),
        name => format!("node ({name}, pid {})", process.pid),
    };
    let signal = handled_signal(process, situation);
    let after = signal.as_ref().map(|name| format!(", and it has not exited after {name}")).unwrap_or_default();
    let site = main.at_own_frame();
    let blocked = |call: &str| format!("the event loop of {node} is blocked in {call}{after}");
    let chain = vec![main.tid];
    Some(match (main.state, &main.wait) {
        (State::Spinning, _) => {
            Explanation::complete(format!("the event loop of {node} is spinning on the CPU{site}{after}"), chain)
        }
        (State::Sleeping, Some(Wait::Runtime { what })) if what == EVENT_LOOP => idle_loop(process, &node, signal),
        (State::Sleeping, Some(Wait::Runtime { what })) if what == ATOMICS_WAIT => {
            Explanation::complete(blocked(&format!("{what}{site}")), chain)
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

/// An idle loop may be waiting for another thread's work, so the explanation goes on to a busy thread if there is one.
fn idle_loop(process: &Process, node: &str, handled_signal: Option<String>) -> Explanation {
    let mut text = match handled_signal {
        Some(name) => format!("{node} handled {name} but did not exit: its event loop is idle"),
        None => format!("the event loop of {node} is idle"),
    };
    if !process.handles.is_empty() {
        text += &format!(", kept alive by {}", text::some_of(&process.handles, MAX_HANDLES_SHOWN));
    }
    let is_busy =
        |it: &&Thread| it.tid != process.pid && !it.is_idle && (it.state == State::Spinning || it.wait.is_some());
    match process.threads.iter().find(is_busy) {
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
