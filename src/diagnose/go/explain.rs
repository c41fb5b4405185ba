//! Names the goroutine that should have gone on, and those most likely to hold it up. A dump does
//! not say who would end a wait, so the others are ranked and never blamed.

use super::dump::{self, MAIN_GOROUTINE};
use crate::diagnose::runtime::MAX_EXPLANATION_BYTES;
use crate::diagnose::{Explanation, Frame, Occasion, Process, Situation, State, Thread, Wait};
use crate::text;

const MAX_NAMED: usize = 4;
const STOPPING: [&str; 5] = ["shutdown", "stop", "close", "drain", "terminate"];

pub fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
    let (mut goroutines, threads): (Vec<&Thread>, Vec<&Thread>) =
        process.threads.iter().filter(|thread| !thread.is_idle).partition(|thread| thread.tid < 0);
    if goroutines.is_empty() {
        let text = format!("every goroutine of {process} waits, on another, a timer or the network");
        return threads.is_empty().then(|| Explanation::complete(text, vec![process.pid]));
    }
    let is_ending = matches!(situation.occasion, Occasion::Signalled(_) | Occasion::Exiting);
    goroutines.sort_by_key(|g| {
        (
            !(is_ending && is_stopping(g)),
            dump::is_accepting(&g.stack),
            g.tid != MAIN_GOROUTINE,
            rank(g),
            !is_in_main_package(g),
        )
    });
    let (lead, others) = goroutines.split_first()?;
    let mut text = describe(lead);
    let mut named = 1;
    for other in others.iter().take(MAX_NAMED - 1) {
        let more = format!("{} {}", if named == 1 { "; meanwhile" } else { ";" }, describe(other));
        if text.len() + more.len() > MAX_EXPLANATION_BYTES {
            break;
        }
        text += &more;
        named += 1;
    }
    // Only the kernel knows what a system call waits for, and it knows the thread, not the goroutine.
    let is_calling = goroutines.iter().take(named).any(|goroutine| status(goroutine) == "syscall");
    Some(match threads.iter().find(|thread| is_calling && thread.wait.is_some()) {
        Some(caller) => Explanation::continued(text, vec![lead.tid, caller.tid]),
        None => Explanation::complete(text, vec![lead.tid]),
    })
}

fn status(goroutine: &Thread) -> &str {
    match &goroutine.wait {
        Some(Wait::Runtime { what }) => what,
        _ => "",
    }
}

fn is_stopping(goroutine: &Thread) -> bool {
    let stops = |frame: &Frame| {
        let name = frame.function.rsplit('.').next().unwrap_or_default().to_lowercase();
        STOPPING.iter().any(|word| name.contains(word))
    };
    goroutine.stack.iter().any(stops)
}

fn is_in_main_package(goroutine: &Thread) -> bool {
    goroutine.stack.iter().any(|frame| frame.function.starts_with("main."))
}

/// The less usual a wait is in a healthy program, the earlier it comes.
fn rank(goroutine: &Thread) -> usize {
    let order = ["sync.", "semacquire", "nil chan", "chan send", "syscall", "IO wait", "chan receive", "select"];
    match goroutine.state {
        State::Running => 0,
        _ => 1 + order.iter().position(|word| status(goroutine).contains(word)).unwrap_or(order.len()),
    }
}

fn describe(goroutine: &Thread) -> String {
    let (who, is_one) = match goroutine.copies {
        _ if goroutine.tid == MAIN_GOROUTINE => ("the main goroutine".to_owned(), true),
        Some(copies) => (text::count(copies.saturating_add(1), "goroutine"), false),
        None => (goroutine.name.clone(), true),
    };
    let own = goroutine.stack.iter().position(|frame| !frame.is_library);
    let callee = own.and_then(|own| goroutine.stack.get(own.checked_sub(1)?));
    let ending = if is_one { "s" } else { "" };
    let doing = match (callee, status(goroutine)) {
        (_, "") => format!("run{ending} on the CPU"),
        (Some(callee), "IO wait") => format!("wait{ending} for I/O in {}", callee.function),
        (Some(callee), _) => format!("wait{ending} in {}", callee.function),
        (None, status) => format!("wait{ending} in {status}"),
    };
    let Some(frame) = goroutine.own_frame() else { return format!("{who} {doing}") };
    // A dependency's function says less than the program's own call of it.
    let in_main = || goroutine.stack.iter().find(|frame| frame.function.starts_with("main."));
    let caller = goroutine.dependency_caller().or_else(in_main).filter(|&caller| caller != frame);
    format!(
        "{who} {doing} at {frame}{}",
        caller.map(|caller| format!(", under {}", caller.function)).unwrap_or_default()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shutdown_is_named_first_and_then_its_worker() {
        let process = serde_json::from_str(include_str!("../../../tests/cases/snapshots/go-waitgroup.json")).unwrap();
        let explanation =
            explain(&process, &Situation { occasion: Occasion::Signalled(15), ..Situation::default() }).unwrap();
        let (first, then) = explanation.text.split_once("; meanwhile").unwrap();
        assert_eq!(first, "the main goroutine waits in sync.(*WaitGroup).Wait at main.shutdown(waitgroup_stuck.go:21)");
        assert!(then.ends_with("waits in chan receive at main.worker(waitgroup_stuck.go:14)"), "{then}");
    }
}
