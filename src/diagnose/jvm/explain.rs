//! The hangs that only a JVM has: an exit that waits for a hook, and a `main` that is gone.

use super::frames::without_package;
use super::hotspot;
use crate::diagnose::weight::Weight;
use crate::diagnose::{Explanation, MAIN_THREAD, MAX_NAME_BYTES, Occasion, Process, Situation, Thread, Wait, wording};
use crate::text;

const MAX_CHAIN: usize = 8;
const MAX_LISTED: usize = 4;

pub fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
    if process.threads.iter().all(|thread| thread.stack.is_empty()) {
        without_dump(process, situation)
    } else if let Some(runner) = process.threads.iter().find(|thread| calls(thread, "Shutdown.runHooks")) {
        Some(exiting(process, runner))
    } else {
        main_ended(process, situation)
    }
}

fn calls(thread: &Thread, function: &str) -> bool {
    thread.stack.iter().any(|frame| frame.is_library && frame.function == function)
}

fn name(thread: &Thread) -> String {
    text::quote(&text::clip(&thread.name, 60))
}

fn names<'a>(threads: impl IntoIterator<Item = &'a Thread>) -> String {
    wording::list_distinct(threads.into_iter().map(name), MAX_LISTED).unwrap_or_default()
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

/// The call by which `runner`, the thread that runs the hooks, began the exit. Where there is no stack, a
/// thread that the program named can only have got there by `System.exit`.
fn began_by(process: &Process, runner: &Thread) -> Option<&'static str> {
    let is_own = runner.name != process.name && runner.name != "DestroyJavaVM" && !runner.name.ends_with(" handler");
    exit_call(runner).or((runner.stack.is_empty() && is_own).then_some("System.exit"))
}

/// Why the thread that runs the hooks does so.
fn beginning(process: &Process, runner: &Thread) -> String {
    match (began_by(process, runner), runner.name.strip_suffix(" handler")) {
        (Some(call), _) => format!("{} called {call}{}", name(runner), runner.at_own_frame()),
        (None, Some(signal)) => format!("the JVM began to exit on {}", text::escape(signal)),
        (None, None) if runner.stack.is_empty() => "the JVM's main thread began to exit".to_owned(),
        (None, None) => "the JVM began to exit when its last non-daemon thread ended".to_owned(),
    }
}

fn exiting(process: &Process, runner: &Thread) -> Explanation {
    let began = beginning(process, runner);
    if !calls(runner, "ApplicationShutdownHooks.runHooks") || matches!(runner.wait, Some(Wait::Lock { .. })) {
        return Explanation::continued(format!("{began}, and the exit has not finished"), vec![runner.tid]);
    }
    awaiting_hook(process, runner)
}

fn awaiting_hook(process: &Process, runner: &Thread) -> Explanation {
    let Some(hook) = blocker(process, runner) else { return unknown_hook(process, runner) };
    let began = beginning(process, runner);
    let onward =
        std::iter::successors(Some(hook), |thread| blocker(process, thread).filter(|next| next.tid != runner.tid));
    let chain: Vec<&Thread> = onward.take(MAX_CHAIN).collect();
    match chain.last().filter(|last| blocker(process, last).is_some_and(|next| next.tid == runner.tid)) {
        Some(last) => Explanation::complete(
            cycle(process, runner, &chain, last),
            [runner].iter().chain(&chain).map(|thread| thread.tid).collect(),
        ),
        None => Explanation::continued(
            format!("{began}, and shutdown hook {} has not finished", name(hook)),
            vec![runner.tid, hook.tid],
        ),
    }
}

/// Words a deadlock in which `chain` leads from a hook to `last`, which waits for `runner`.
fn cycle(process: &Process, runner: &Thread, chain: &[&Thread], last: &Thread) -> String {
    let path = chain.iter().map(|thread| name(thread)).collect::<Vec<_>>().join(", which waits for ");
    let began = beginning(process, runner);
    let at = last.at_own_frame();
    match (&last.wait, exit_call(last), began_by(process, runner)) {
        (_, Some(call), _) => {
            format!(
                "deadlock: {began}, and waits for hook {path}, which called {call}{at}; a second exit blocks forever"
            )
        }
        (Some(Wait::Lock { name: lock, .. }), _, Some(call)) => {
            let (relation, it) = match lock.split_once(' ') {
                _ if lock.contains("monitor") => ("holding", "that monitor"),
                Some(("the", _)) => ("in", "that class"),
                _ => ("holding", "that lock"),
            };
            let caller = name(runner);
            format!(
                "deadlock: {caller} called {call} while {relation} {lock}, and waits for hook {path}, \
                 which needs {it}{at}"
            )
        }
        _ => format!("deadlock: {began}, and waits for hook {path}, which waits for {}{at}", name(runner)),
    }
}

/// Explains an exit whose hook is not known. Only memory shows which thread a join is for, and we may be refused it.
fn unknown_hook(process: &Process, runner: &Thread) -> Explanation {
    let mut busy: Vec<&Thread> =
        process.threads.iter().filter(|thread| !thread.is_idle && thread.tid != runner.tid).collect();
    let began = format!("{}, and waits for a shutdown hook", beginning(process, runner));
    let is_held_up = |thread: &&&Thread| blocker(process, thread).is_some_and(|owner| owner.tid == runner.tid);
    if let Some(thread) = busy.iter().find(is_held_up)
        && let Some(Wait::Lock { name: lock, .. }) = &thread.wait
    {
        let text = format!("{began}; it holds {lock}, which {} needs{}", name(thread), thread.at_own_frame());
        return Explanation::complete(text, vec![runner.tid, thread.tid]);
    }
    busy.retain(|thread| thread.name != MAIN_THREAD);
    // Hooks are the last threads to start.
    busy.reverse();
    match busy.as_slice() {
        [] => Explanation::complete(began, vec![runner.tid]),
        [only] => Explanation::continued(format!("{began}, probably {}", name(only)), vec![only.tid]),
        _ => Explanation::complete(format!("{began}, one of {}", names(busy)), vec![runner.tid]),
    }
}

fn main_ended(process: &Process, situation: &Situation) -> Option<Explanation> {
    process.threads.iter().find(|thread| thread.name == "DestroyJavaVM")?;
    let mut non_daemons: Vec<&Thread> =
        process.threads.iter().filter(|thread| !thread.is_daemon && thread.name != "DestroyJavaVM").collect();
    non_daemons.sort_by_key(|thread| std::cmp::Reverse(thread.weight()));
    let first = *non_daemons.first()?;
    let has_better_lead = process.threads.iter().any(|thread| thread.weight() > Weight::NOTABLE);
    let end = match (thrown_by_main(&situation.output), situation.occasion) {
        (_, Occasion::Signalled(_)) => return None,
        (Some(class), _) => format!("threw {class}"),
        // Many healthy servers return from `main`.
        (None, Occasion::Question) => return None,
        (None, _) if has_better_lead => return None,
        (None, _) => "has ended".to_owned(),
    };
    let idle = if first.is_idle { "idle " } else { "" };
    let (noun, verb) = if non_daemons.len() == 1 { ("thread", "keeps") } else { ("threads", "keep") };
    Some(Explanation {
        text: format!("\"main\" {end}, and the {idle}non-daemon {noun} {} {verb} the JVM alive", names(non_daemons)),
        chain: vec![first.tid],
        continues: !first.is_idle,
    })
}

/// The class of the exception that ended `main`. Its message is left out, since it may hold a secret.
fn thrown_by_main(output: &[String]) -> Option<&str> {
    output.iter().rev().find_map(|line| {
        let class = line.split_once("Exception in thread \"main\" ")?.1.split(':').next()?.trim_end();
        let is_name = class.len() <= MAX_NAME_BYTES && class.chars().all(|c| c.is_alphanumeric() || "._$".contains(c));
        Some(without_package(class)).filter(|class| is_name && class.starts_with(char::is_uppercase))
    })
}

/// Without a dump there are no stacks, and the kernel cuts the names of threads at 15 bytes.
fn without_dump(process: &Process, situation: &Situation) -> Option<Explanation> {
    if hotspot::is_suspended(process) {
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
    Some(Explanation::complete(state + &threads, Vec::new()))
}
