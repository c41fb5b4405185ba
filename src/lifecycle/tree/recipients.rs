//! Who gets a signal to stop, and who is better left to end by itself.

use std::collections::{HashMap, HashSet};

use super::{Member, Tree};

/// The processes that the image's stop signal is meant for, where a shell stands between us and
/// them. Unlike SIGTERM, such a signal may leave the shell running, and its command unaware.
///
/// A shell that traps the signal is trusted to pass it on. But shells catch SIGINT with no trap
/// too. Where that leaves a doubt, `past_sigint_traps` says to risk a second SIGINT rather than none.
pub fn programs_behind_shells(tree: &Tree, number: i32, past_sigint_traps: bool) -> Vec<i32> {
    let holds_it_back = |member: &Member| {
        let is_no_trap = || number == libc::SIGINT && (past_sigint_traps || !may_trap_sigint(tree, member));
        member.is_shell() && (!member.catches(number) || is_no_trap())
    };
    let is_program = |member: &&Member| {
        !holds_it_back(member)
            && !member.is_filter()
            && !member.is_deaf_to(number)
            && tree.ancestors(member).all(holds_it_back)
    };
    let (background, foreground): (Vec<&Member>, Vec<&Member>) =
        tree.members().iter().filter(is_program).partition(|member| tree.is_background(member));
    // Beside a program in the foreground, a background job is a helper, which expects SIGTERM.
    let has_foreground_program = foreground.iter().any(|member| !member.is_idler());
    let chosen = if has_foreground_program { foreground } else { [foreground, background].concat() };
    chosen.iter().map(|member| member.pid).collect()
}

/// A script that passes SIGINT on nearly always traps SIGTERM too, and it must have started its
/// server in the background, which leaves SIGQUIT ignored.
fn may_trap_sigint(tree: &Tree, shell: &Member) -> bool {
    let mut children = tree.members().iter().filter(|member| member.parent == shell.pid);
    shell.catches(libc::SIGTERM) || children.all(|child| child.ignores(libc::SIGQUIT))
}

/// How a process that reads a pipe will end.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reader {
    /// Another process of the tree still writes to it.
    Fed,
    /// Its writers have ended, and it is known to exit at the end of its input.
    Filter,
    /// Its writers have ended. It may be finishing, or may be a server that was only handed its settings.
    Unfed,
}

/// The processes that read another's output. A signal would cost that output, or break the writer's pipe.
pub fn readers(tree: &Tree) -> HashMap<i32, Reader> {
    let mut writers = HashMap::<&str, Vec<&Member>>::new();
    for member in tree.members() {
        for output in &member.outputs {
            writers.entry(output).or_default().push(member);
        }
    }
    let writers_of = |member: &Member| -> Vec<&Member> {
        member.inputs.iter().filter_map(|input| writers.get(input.as_str())).flatten().copied().collect()
    };
    // Input ends only if its writers do, so a reader counts once each of its writers is known to end.
    let (mut waiting, ending): (Vec<&Member>, Vec<&Member>) =
        tree.members().iter().partition(|member| !member.inputs.is_empty());
    let mut will_end: HashSet<i32> = ending.iter().map(|member| member.pid).collect();
    let mut readers = HashMap::new();
    loop {
        let is_settled = |member: &mut &Member| writers_of(member).iter().all(|writer| will_end.contains(&writer.pid));
        let settled: Vec<&Member> = waiting.extract_if(.., is_settled).collect();
        if settled.is_empty() {
            return readers;
        }
        for member in settled {
            will_end.insert(member.pid);
            let writers = writers_of(member);
            let kind = match (writers.is_empty(), member.is_filter()) {
                (true, true) => Reader::Filter,
                (true, false) => Reader::Unfed,
                // In `tail -f commands | server`, the reader is the program.
                (false, false) if writers.iter().all(|writer| writer.is_idler()) => continue,
                (false, _) => Reader::Fed,
            };
            readers.insert(member.pid, kind);
        }
    }
}
