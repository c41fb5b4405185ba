//! The hangs of Python that a wait-for graph does not show: an exit that waits, and an event loop.

use super::asyncio;
use super::roles::{FINALIZE, is_call, is_in};
use crate::diagnose::{Explanation, Process, Situation, Thread, Wait, ownerless};
use crate::text;

/// How many lines of other output may come between two lines of a traceback.
const MAX_OTHER_LINES: usize = 4;

pub fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
    let main = process.thread(process.pid)?;
    exit(process, main, situation)
        .or_else(|| ownerless::explain(process, situation))
        .or_else(|| asyncio::explain::explain(process))
}

fn exit(process: &Process, main: &Thread, situation: &Situation) -> Option<Explanation> {
    let raised = main.failure.as_deref().or_else(|| exception(&situation.output).filter(|_| !is_pool_child(main)));
    let ended = raised.map_or("has ended".to_owned(), |name| format!("raised {name}"));
    if let [.., handler, last] = main.stack.as_slice()
        && last.function == FINALIZE
    {
        let text = format!("the main program {ended}, and its exit handler {} has not finished", handler.function);
        return Some(Explanation::continued(text, vec![main.tid]));
    }
    if !is_in(main, "threading.py", "_shutdown") {
        return None;
    }
    let mut awaited: Vec<&Thread> = others(process).filter(|thread| !thread.is_daemon).collect();
    // An executor's workers are joined first, even if they are daemons.
    if let Some(Wait::Join { thread }) = main.wait {
        awaited.retain(|other| other.tid != thread);
        awaited.splice(..0, process.thread(thread));
    }
    let names: Vec<String> = awaited.iter().map(|thread| with_function(thread)).collect();
    let names = text::some_of(&names, 3);
    let noun = if awaited.len() == 1 { "thread" } else { "threads" };
    let text = format!("the main thread {ended}, and Python waits to exit for the non-daemon {noun} {names}");
    Some(Explanation::continued(text, vec![main.tid, awaited.first()?.tid]))
}

/// A child that `multiprocessing` forked shares its parent's output, and so the tracebacks in it.
fn is_pool_child(main: &Thread) -> bool {
    main.stack.iter().any(|frame| is_call(frame, "process.py", "_bootstrap"))
}

/// The busy threads of Python, other than the main one.
fn others(process: &Process) -> impl Iterator<Item = &Thread> {
    let threads = process.threads.iter().filter(|thread| thread.tid > 0 && thread.tid != process.pid);
    threads.filter(|thread| !thread.is_idle && !thread.stack.is_empty())
}

fn with_function(thread: &Thread) -> String {
    let name = text::quote(&thread.name);
    match thread.stack.iter().rfind(|frame| !frame.is_library) {
        Some(frame) if !name.contains(&format!("({})", frame.function)) => format!("{name} ({})", frame.function),
        _ => name,
    }
}

/// The type that ends the last traceback to have come up through the main module.
fn exception(output: &[String]) -> Option<&str> {
    // An exception group is drawn in a box.
    let lines: Vec<&str> = output.iter().map(|line| line.strip_prefix("  | ").unwrap_or(line)).collect();
    // Lines of other threads, and of the other stream, may come between.
    let start = (0..lines.len()).rfind(|&at| {
        let first_frame = lines[at..].iter().skip(1).take(MAX_OTHER_LINES).find(|line| line.starts_with("  File "));
        lines[at].ends_with("Traceback (most recent call last):")
            && first_frame.is_some_and(|it| it.ends_with(", in <module>") || it.ends_with(", in _run_module_as_main"))
    })?;
    let unindented = lines.iter().skip(start + 1).filter(|line| !line.starts_with(' '));
    unindented.take(MAX_OTHER_LINES).filter_map(|line| line.split(':').next()).find(|name| is_class(name))
}

/// Whether a word looks like the name of a class, rather than like a secret token or a log level.
fn is_class(name: &str) -> bool {
    let is_name = name.len() <= 100 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.');
    let is_capitalised = name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase);
    is_name
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && (name.contains('.') || is_capitalised && (!name.contains(char::is_numeric) || name.ends_with("Error")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::Occasion;

    fn lines(text: &str) -> Vec<String> {
        text.lines().map(str::to_owned).collect()
    }

    #[test]
    fn only_the_type_is_taken_and_only_from_the_main_thread() {
        let main =
            "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n    f()\na.Bad: hunter2\n";
        let other = "Traceback (most recent call last):\n  File \"threading.py\", line 9, in _bootstrap_inner\nOSError";
        assert_eq!(exception(&lines(&format!("{main}{other}"))), Some("a.Bad"));
        assert_eq!(exception(&lines(other)), None);
        assert_eq!(exception(&lines(&main.replace("a.Bad", "the key is"))), None);
        assert_eq!(exception(&lines(&main.replace("a.Bad", "Hunter2"))), None);
        let mixed = main.replace("):\n", "):\nready\n").replace("f()\n", "f()\nINFO: up\n");
        assert_eq!(exception(&lines(&mixed)), Some("a.Bad"));
    }

    fn recorded(json: &str, occasion: Occasion) -> String {
        let process: Process = serde_json::from_str(json).unwrap();
        explain(&process, &Situation { occasion, ..Situation::default() }).unwrap().text
    }

    #[test]
    fn locks_with_no_owner_are_no_deadlock_in_a_process_that_may_be_healthy() {
        let json = include_str!("../../../tests/cases/snapshots/python-locks.json");
        assert!(recorded(json, Occasion::Stall).starts_with("likely deadlock: 2 threads"));
        assert!(recorded(json, Occasion::Question).starts_with("2 threads each wait for a lock"));
    }
}
