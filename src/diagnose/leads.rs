//! What accounts for a hang although no thread waits for it: a worker that has died, a command that a
//! script keeps retrying, an orphan that holds a pipe open, or the clients of a server that is stopping.

use std::sync::LazyLock;

use regex::Regex;

use super::{NamedProcess, Process, wording};
use crate::sys::signal;
use crate::text;

const MAX_LISTED: usize = 3;
const MAX_LINES_BETWEEN: usize = 4;

/// How Python, the JVM and Rust print an exception that ended a thread or a child. Output may hold
/// secrets, so each group takes no more than a name.
static DEATH: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let name = r"(?<name>[A-Za-z0-9_.#() -]{1,60})";
    let forms = [
        format!(r"(?:Exception in thread|^Process) {name}:$"),
        format!(r#"^Exception in thread "{}" (?<type>[A-Za-z0-9_.$]{{1,120}})"#, name.replace("name", "quoted")),
        format!(r"^thread '{}'(?: \([0-9]+\))? panicked at", name.replace("name", "panicked")),
    ];
    Regex::new(&forms.join("|")).ok()
});

/// The last thread that the output shows to have died, unless a live one has taken its place.
pub fn dead_thread(processes: &[Process], output: &[String]) -> Option<String> {
    let may_tell = |line: &&String| ["Exception in thread ", "Process ", "thread '"].iter().any(|it| line.contains(it));
    output.iter().enumerate().rev().filter(|(_, line)| may_tell(line)).find_map(|(index, line)| {
        let found = DEATH.as_ref()?.captures(line.trim_end())?;
        let name = found.name("name").or(found.name("quoted")).or(found.name("panicked"))?.as_str();
        let how = match found.name("type") {
            Some(thrown) => format!("died of {}", thrown.as_str()),
            None if found.name("panicked").is_some() => "panicked".to_owned(),
            None => format!("died of {}", raised_in(&output[index + 1..])?),
        };
        let stem = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
        let is_replaced = processes.iter().flat_map(|it| &it.threads).any(|live| stem(&live.name) == stem(name));
        let kind = if line.starts_with("Process") { "process" } else { "thread" };
        (!is_replaced && name != "main").then(|| format!("its {kind} {} {how}", text::quote(name)))
    })
}

/// The type on the line that ends a Python traceback. Lines of other threads may come in between.
fn raised_in(lines: &[String]) -> Option<&str> {
    let start = lines.iter().take(MAX_LINES_BETWEEN).position(|line| line.contains("Traceback (most recent call"))?;
    let is_a_type = |name: &&str| {
        let is_identifier = name.len() <= 120 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
        let last = name.rsplit('.').next().unwrap_or_default();
        is_identifier && last.starts_with(char::is_uppercase) && last.contains(char::is_lowercase)
    };
    let unindented = lines[start + 1..].iter().filter(|line| !line.starts_with(' ')).take(MAX_LINES_BETWEEN);
    unindented.filter_map(|line| line.trim_end().split(':').next()).find(is_a_type)
}

/// The children of `parent` that have failed, and that it has not reaped.
pub fn dead_children(parent: &Process, processes: &[Process]) -> Option<String> {
    let failed = |child: &Process| {
        let status = child.wait_status.filter(|&status| child.parent == parent.pid && status != 0)?;
        Some(match libc::WIFSIGNALED(status) {
            true => format!("{child} was ended by {}", signal::name(libc::WTERMSIG(status))),
            false => format!("{child} exited with code {}", libc::WEXITSTATUS(status)),
        })
    };
    Some(format!("its child {}", wording::list_distinct(processes.iter().filter_map(failed), MAX_LISTED)?))
}

/// The loop that a shell is in.
pub fn retry(shell: &Process) -> Option<String> {
    let retried = &shell.script.as_ref()?.retried;
    let commands = text::list(retried.iter().take(MAX_LISTED), "or");
    (!retried.is_empty()).then(|| format!("{} keeps retrying {commands} in a loop", shell.with_script()))
}

pub fn ended_jobs(shell: &Process) -> Option<String> {
    let ended = &shell.script.as_ref()?.ended_jobs;
    let jobs = wording::list_distinct(ended.iter().cloned(), MAX_LISTED)?;
    let (has, it) = if ended.len() == 1 { ("has", "it") } else { ("have", "them") };
    Some(format!("{jobs} {has} ended, but {}, which started {it} in the background, goes on", shell.with_script()))
}

/// What a child that has ended has left behind, and that still has the output which an event loop reads to its end.
pub fn orphans_with_a_pipe(reader: &Process, processes: &[Process]) -> Option<String> {
    let parent_of = |&pid: &i32| processes.iter().find(|it| it.pid == pid).map(|it| it.parent);
    // The workers of one server share pipes, and have one name.
    let is_orphan = |writer: &&NamedProcess| {
        let mut line = std::iter::successors(Some(writer.pid), parent_of).take(processes.len() + 1);
        writer.pid > reader.pid && writer.name != reader.name && line.all(|pid| pid != reader.pid)
    };
    let orphans = reader.pipe_writers.iter().filter(is_orphan).map(NamedProcess::to_string);
    let orphans = wording::list_distinct(orphans, MAX_LISTED)?;
    Some(format!("the output of a child that has ended is still held open by {orphans}"))
}

/// The connections that keep a stopping server from ending.
pub fn clients(processes: &[Process]) -> Option<String> {
    let serving = processes.iter().filter(|process| process.client_count > 0);
    let count = serving.clone().map(|process| process.client_count).sum();
    let each = serving.flat_map(|process| {
        process.clients.iter().map(move |it| format!("{}{} with {process}", it.address, it.peer_after(" of")))
    });
    Some(format!("it still has {}: {}", text::count(count, "client"), wording::list_distinct(each, MAX_LISTED)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::Thread;

    #[test]
    fn a_dead_thread_is_named_with_its_exceptions_type_and_never_its_message() {
        let threads = vec![Thread { name: "pool-1-thread-4".into(), ..Thread::default() }];
        let told = |output: &str| {
            let process = Process { threads: threads.clone(), ..Process::default() };
            dead_thread(&[process], &Vec::from_iter(output.lines().map(str::to_owned)))
        };
        let python = "Exception in thread Thread-1 (run):\nTraceback (most recent call last):\n  File x\nKeyError: 'secret'\nmore";
        assert_eq!(told(python).unwrap(), "its thread \"Thread-1 (run)\" died of KeyError");
        assert_eq!(
            told("Exception in thread \"poller\" a.BadThing: secret").unwrap(),
            "its thread \"poller\" died of a.BadThing"
        );
        assert_eq!(
            told("thread 'writer' (12) panicked at a.rs:1:1:\nsecret").unwrap(),
            "its thread \"writer\" panicked"
        );
        assert_eq!(told("Exception in thread \"pool-1-thread-3\" a.BadThing"), None);
        assert_eq!(told("Process finished:\nall well"), None);
    }
}
