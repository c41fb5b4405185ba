//! Says why a JVM is stuck, from its snapshot alone.

mod carriers;
mod culprit;
mod exit;
mod suspicion;

use self::suspicion::Suspicion;
use super::frames::without_package;
use super::hotspot;
use crate::diagnose::{
    Explanation, MAIN_THREAD, MAX_NAME_BYTES, Occasion, Process, Situation, SocketState, State, Thread, Wait, wording,
};
use crate::text;

const MAX_LISTED: usize = 4;

pub fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
    if let Some(heap) = process.heap.filter(|heap| heap.is_thrashing()) {
        return Some(short_of_memory(process, heap.describe()));
    }
    if process.threads.iter().all(|thread| thread.stack.is_empty()) {
        return without_stacks(process, situation);
    }
    if let Some(runner) = process.threads.iter().find(|thread| calls(thread, "Shutdown.runHooks")) {
        return Some(exit::exiting(process, runner));
    }
    carriers::all_pinned(process).or_else(|| main_threw(process, situation)).or_else(|| running(process, situation))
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

fn is_server(process: &Process) -> bool {
    let listens = |thread: &Thread| match &thread.wait {
        Some(Wait::Socket(socket)) => socket.state == SocketState::Listening,
        Some(Wait::Events { sockets }) => sockets.iter().any(|socket| socket.state == SocketState::Listening),
        _ => false,
    };
    // The JVM's own attach thread listens too.
    process.threads.iter().filter(|thread| !thread.stack.is_empty()).any(listens)
}

/// A thread that waits for a collection is runnable to Java, and waits for nothing that a stack names.
fn short_of_memory(process: &Process, pressure: String) -> Explanation {
    let allocates = |thread: &&Thread| {
        let is_at_rest = thread.stack.first().is_none_or(|frame| frame.file.is_none() && frame.is_library);
        !thread.is_idle && !is_at_rest && !matches!(thread.wait, Some(Wait::Lock { .. })) && thread.tid > 0
    };
    let place = |thread| Some((thread, *suspicion::telling_frames(thread).first()?));
    match process.threads.iter().filter(allocates).find_map(place) {
        Some((thread, frame)) => {
            Explanation::complete(format!("{pressure}; {} needs memory at {frame}", name(thread)), vec![thread.tid])
        }
        None => Explanation::complete(pressure, Vec::new()),
    }
}

/// Explains a JVM that has not begun to exit.
fn running(process: &Process, situation: &Situation) -> Option<Explanation> {
    if process.has_thread_in(State::Uninterruptible) {
        return None;
    }
    let mut findings = culprit::findings(process);
    let is_all_idle = findings.is_empty();
    let most = findings.iter().map(|finding| finding.suspicion).max().unwrap_or(Suspicion::Bystander);
    // The error may have ended the thread that the others now wait for.
    let ran_out = process.heap.filter(|heap| heap.errors() > 0).map(|heap| heap.describe());
    if most >= Suspicion::Interrupted {
        return culprit::tell(process, ran_out, &findings);
    }
    let is_stall = matches!(situation.occasion, Occasion::Stall | Occasion::Exiting);
    // Many healthy servers return from `main`.
    if is_stall
        && !is_server(process)
        && let Some(ended) = main_ended(process, "has ended")
    {
        return Some(ended);
    }
    // The JVM is known to be stuck, so a weak lead is worth giving if it has no rival.
    findings.retain(|finding| finding.suspicion == Suspicion::Slight);
    let main = findings.iter().position(|finding| finding.first().name == MAIN_THREAD);
    let others = Vec::from_iter((0..findings.len()).filter(|&index| Some(index) != main));
    let only = if let [only] = others[..] { Some(only) } else { main };
    if let Some(only) = only.filter(|_| situation.occasion != Occasion::Question) {
        let lead = ran_out.unwrap_or_else(|| "no thread is plainly stuck".to_owned());
        return culprit::tell(process, Some(lead), &findings[only..=only]);
    }
    if let Some(ran_out) = ran_out {
        return Some(Explanation::complete(format!("{ran_out}, and none of its threads stands out"), Vec::new()));
    }
    // Another process may have more to say, and any explanation would outrank it.
    let has_child = process.threads.iter().any(|thread| matches!(thread.wait, Some(Wait::Children { .. })));
    (process.pid == situation.root && !has_child && !is_all_idle).then(|| {
        let text = format!("nothing stands out in {process}: its threads wait for work, or sleep between rounds");
        Explanation::complete(text, Vec::new())
    })
}

fn main_threw(process: &Process, situation: &Situation) -> Option<Explanation> {
    let thrown = thrown_by_main(&situation.output).or(process.has_main_failed.then_some("an exception"));
    let thrown = thrown.filter(|_| !matches!(situation.occasion, Occasion::Signalled(_)))?;
    main_ended(process, &format!("threw {thrown}"))
}

fn main_ended(process: &Process, end: &str) -> Option<Explanation> {
    process.threads.iter().find(|thread| thread.name == "DestroyJavaVM")?;
    let mut non_daemons: Vec<&Thread> =
        process.threads.iter().filter(|thread| !thread.is_daemon && thread.name != "DestroyJavaVM").collect();
    non_daemons.sort_by_key(|thread| std::cmp::Reverse(thread.weight()));
    let first = *non_daemons.first()?;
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

/// Where no stack was read, the names may be the kernel's, which cuts them at 15 bytes.
fn without_stacks(process: &Process, situation: &Situation) -> Option<Explanation> {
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
        return Some(exit::awaiting_hook(process, runner));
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
