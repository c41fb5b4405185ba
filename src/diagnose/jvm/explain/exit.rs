//! An exit that waits for a shutdown hook.

use super::{calls, culprit, name, names};
use crate::diagnose::{Explanation, MAIN_THREAD, Process, Thread, Wait};
use crate::text;

const MAX_CHAIN: usize = 8;

fn blocker<'a>(process: &'a Process, thread: &Thread) -> Option<&'a Thread> {
    match thread.wait.as_ref()? {
        // A hook that tries a lock again and again is held up as surely as one that waits for it.
        Wait::Lock { owner, .. } => process.thread((*owner)?),
        Wait::Join { thread: joined } if !thread.is_timed => process.thread(*joined),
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

pub fn exiting(process: &Process, runner: &Thread) -> Explanation {
    let began = beginning(process, runner);
    if !calls(runner, "ApplicationShutdownHooks.runHooks") || matches!(runner.wait, Some(Wait::Lock { .. })) {
        return Explanation::continued(format!("{began}, and the exit has not finished"), vec![runner.tid]);
    }
    awaiting_hook(process, runner)
}

pub fn awaiting_hook(process: &Process, runner: &Thread) -> Explanation {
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
        None => {
            let lead = format!("{began}, and shutdown hook {} has not finished", name(hook));
            let findings = culprit::findings_from(process, hook, runner.tid).filter(|_| !hook.stack.is_empty());
            let told = findings.and_then(|findings| culprit::tell(process, Some(lead.clone()), &findings));
            let mut explanation = told.unwrap_or_else(|| Explanation::continued(lead, vec![hook.tid]));
            explanation.chain.insert(0, runner.tid);
            explanation
        }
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
