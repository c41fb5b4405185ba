//! The hangs that only a JVM has: an exit that waits for a hook, and a `main` that is gone.

use super::frames::without_package;
use crate::diagnose::graph::NOTABLE;
use crate::diagnose::{Clue, Occasion, Process, Situation, Thread, Wait};
use crate::text;

const MAX_TEXT_BYTES: usize = 400;
const MAX_CHAIN: usize = 8;
const MAX_LISTED: usize = 4;

pub fn explain(process: &Process, situation: &Situation) -> Option<Clue> {
    let clue = if process.threads.iter().all(|thread| thread.stack.is_empty()) {
        without_dump(process, situation)
    } else if let Some(runner) = process.threads.iter().find(|thread| calls(thread, "Shutdown.runHooks")) {
        Some(exiting(process, runner))
    } else {
        main_ended(process, situation)
    }?;
    Some(Clue { text: text::clip(&clue.text, MAX_TEXT_BYTES), ..clue })
}

fn calls(thread: &Thread, function: &str) -> bool {
    thread.stack.iter().any(|frame| frame.is_library && frame.function == function)
}

fn name(thread: &Thread) -> String {
    text::quote(&text::clip(&thread.name, 60))
}

fn names<'a>(threads: impl IntoIterator<Item = &'a Thread>) -> String {
    let names: indexmap::IndexSet<String> = threads.into_iter().map(name).collect();
    text::some_of(&Vec::from_iter(names), MAX_LISTED)
}

fn place(thread: &Thread) -> String {
    thread.own_frame().map(|frame| format!(" at {frame}")).unwrap_or_default()
}

fn blocker<'a>(process: &'a Process, thread: &Thread) -> Option<&'a Thread> {
    match thread.wait.as_ref().filter(|_| !thread.is_timed)? {
        Wait::Lock { owner, .. } => process.thread((*owner)?),
        Wait::Join { thread } => process.thread(*thread),
        _ => None,
    }
}

fn exit_call(thread: &Thread) -> Option<&'static str> {
    ["System.exit", "Runtime.exit"].into_iter().find(|function| calls(thread, function))
}

/// With no stack, a thread that the program named can only have come to the hooks by a call.
fn began_by(process: &Process, runner: &Thread) -> Option<&'static str> {
    let is_own = runner.name != process.name && runner.name != "DestroyJavaVM" && !runner.name.ends_with(" handler");
    exit_call(runner).or((runner.stack.is_empty() && is_own).then_some("System.exit"))
}

/// Why the thread that runs the hooks does so.
fn beginning(process: &Process, runner: &Thread) -> String {
    match (began_by(process, runner), runner.name.strip_suffix(" handler")) {
        (Some(call), _) => format!("{} called {call}{}", name(runner), place(runner)),
        (None, Some(signal)) => format!("the JVM began to exit on {}", text::escape(signal)),
        (None, None) if runner.stack.is_empty() => "the JVM's main thread began to exit".to_owned(),
        (None, None) => "the JVM began to exit when its last non-daemon thread ended".to_owned(),
    }
}

fn exiting(process: &Process, runner: &Thread) -> Clue {
    let began = beginning(process, runner);
    if !calls(runner, "ApplicationShutdownHooks.runHooks") || matches!(runner.wait, Some(Wait::Lock { .. })) {
        return Clue {
            text: format!("{began}, and the exit has not finished"),
            chain: vec![runner.tid],
            is_open: true,
        };
    }
    awaiting_hook(process, runner)
}

fn awaiting_hook(process: &Process, runner: &Thread) -> Clue {
    let Some(hook) = blocker(process, runner) else { return unknown_hook(process, runner) };
    let began = beginning(process, runner);
    let onward =
        std::iter::successors(Some(hook), |thread| blocker(process, thread).filter(|next| next.tid != runner.tid));
    let chain: Vec<&Thread> = onward.take(MAX_CHAIN).collect();
    match chain.last().filter(|last| blocker(process, last).is_some_and(|next| next.tid == runner.tid)) {
        Some(last) => Clue {
            text: cycle(process, runner, &chain, last),
            chain: [runner].iter().chain(&chain).map(|thread| thread.tid).collect(),
            is_open: false,
        },
        None => Clue {
            text: format!("{began}, and shutdown hook {} has not finished", name(hook)),
            chain: vec![runner.tid, hook.tid],
            is_open: true,
        },
    }
}

/// `chain` leads from a hook to `last`, which waits for `runner`.
fn cycle(process: &Process, runner: &Thread, chain: &[&Thread], last: &Thread) -> String {
    let path = chain.iter().map(|thread| name(thread)).collect::<Vec<_>>().join(", which waits for ");
    let (began, at) = (beginning(process, runner), place(last));
    match (&last.wait, exit_call(last), began_by(process, runner)) {
        (_, Some(call), _) => {
            format!(
                "deadlock: {began}, and waits for hook {path}, which called {call}{at}; a second exit blocks forever"
            )
        }
        (Some(Wait::Lock { name: lock, .. }), _, Some(call)) => {
            let (deed, it) = match lock.split_once(' ') {
                _ if lock.contains("monitor") => ("holding", "that monitor"),
                Some(("the", _)) => ("in", "that class"),
                _ => ("holding", "that lock"),
            };
            let caller = name(runner);
            format!(
                "deadlock: {caller} called {call} while {deed} {lock}, and waits for hook {path}, which needs {it}{at}"
            )
        }
        _ => format!("deadlock: {began}, and waits for hook {path}, which waits for {}{at}", name(runner)),
    }
}

/// Which thread a join is for is read from memory, which may be closed to us.
fn unknown_hook(process: &Process, runner: &Thread) -> Clue {
    let mut busy: Vec<&Thread> =
        process.threads.iter().filter(|thread| !thread.is_idle && thread.tid != runner.tid).collect();
    let began = format!("{}, and waits for a shutdown hook", beginning(process, runner));
    let is_held_up = |thread: &&&Thread| blocker(process, thread).is_some_and(|owner| owner.tid == runner.tid);
    if let Some(thread) = busy.iter().find(is_held_up)
        && let Some(Wait::Lock { name: lock, .. }) = &thread.wait
    {
        let text = format!("{began}; it holds {lock}, which {} needs{}", name(thread), place(thread));
        return Clue { text, chain: vec![runner.tid, thread.tid], is_open: false };
    }
    busy.retain(|thread| thread.name != "main");
    // Hooks are the last threads to start.
    busy.reverse();
    match busy.as_slice() {
        [] => Clue { text: began, chain: vec![runner.tid], is_open: false },
        [only] => Clue { text: format!("{began}, probably {}", name(only)), chain: vec![only.tid], is_open: true },
        _ => Clue { text: format!("{began}, one of {}", names(busy)), chain: vec![runner.tid], is_open: false },
    }
}

fn main_ended(process: &Process, situation: &Situation) -> Option<Clue> {
    process.threads.iter().find(|thread| thread.name == "DestroyJavaVM")?;
    let mut keepers: Vec<&Thread> =
        process.threads.iter().filter(|thread| !thread.is_daemon && thread.name != "DestroyJavaVM").collect();
    keepers.sort_by_key(|thread| std::cmp::Reverse(thread.weight()));
    let first = *keepers.first()?;
    let has_better_lead = process.threads.iter().any(|thread| thread.weight() > NOTABLE);
    let end = match (thrown_by_main(&situation.output), situation.occasion) {
        (_, Occasion::Signalled(_)) => return None,
        (Some(class), _) => format!("threw {class}"),
        // Many a healthy server returns from `main`.
        (None, Occasion::Question) => return None,
        (None, _) if has_better_lead => return None,
        (None, _) => "has ended".to_owned(),
    };
    let idle = if first.is_idle { "idle " } else { "" };
    let (noun, verb) = if keepers.len() == 1 { ("thread", "keeps") } else { ("threads", "keep") };
    Some(Clue {
        text: format!("\"main\" {end}, and the {idle}non-daemon {noun} {} {verb} the JVM alive", names(keepers)),
        chain: vec![first.tid],
        is_open: !first.is_idle,
    })
}

/// The class alone, as the message may hold a secret.
fn thrown_by_main(output: &[String]) -> Option<&str> {
    output.iter().rev().find_map(|line| {
        let class = line.split_once("Exception in thread \"main\" ")?.1.split(':').next()?.trim_end();
        let is_name = class.len() <= 200 && class.chars().all(|c| c.is_alphanumeric() || "._$".contains(c));
        Some(without_package(class)).filter(|class| is_name && class.starts_with(char::is_uppercase))
    })
}

/// There are no stacks, and the kernel cuts names at 15 bytes.
fn without_dump(process: &Process, situation: &Situation) -> Option<Clue> {
    if super::target::is_suspended(process) {
        return None;
    }
    // The thread that runs the hooks is in a join, so if just one thread is, that is the one.
    let joiners: Vec<&Thread> = process
        .threads
        .iter()
        .filter(|thread| !thread.is_idle && matches!(thread.wait, Some(Wait::Join { .. })))
        .collect();
    if let (true, [runner]) = (process.is_exiting, joiners.as_slice()) {
        return Some(awaiting_hook(process, runner));
    }
    let is_own = |thread: &&Thread| !thread.is_idle && thread.name != process.name && !thread.name.starts_with("SIG");
    let own = names(process.threads.iter().rev().filter(is_own));
    let state = if process.is_exiting {
        "the JVM began to exit, and its shutdown hooks have not finished".to_owned()
    } else {
        format!("\"main\" threw {}, and the JVM lives on", thrown_by_main(&situation.output)?)
    };
    let threads = if own.is_empty() { own } else { format!("; its own threads, newest first, are {own}") };
    Some(Clue { text: state + &threads, chain: Vec::new(), is_open: false })
}
