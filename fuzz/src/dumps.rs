//! Thread dumps and recorded snapshots, each as far as the cause that is told.

use std::collections::HashSet;

use unwedge::internals::diagnose::{self, Occasion, Owners, Process, RuntimeInfo, Situation, Thread, ThreadDump};

use crate::{files, input};

const MAX_FRAMES: usize = 64;
const MAX_NAME_BYTES: usize = 200;

pub fn jvm_dump(input: &[u8]) {
    let text = input::text(input);
    let is_printed = ThreadDump::is_printed_in(&text);
    let Some(dump) = ThreadDump::parse(&text) else { return };
    std::hint::black_box((is_printed, dump.lacks_lock_owners()));
    let tids = dump.threads.iter().map(|java| (java.nid, java.nid)).collect();
    let objects = dump.threads.iter().map(|java| (java.address, java.nid)).collect();
    let owners = Owners::of(&dump, &tids, &objects);
    // As in /proc, no two threads have one id.
    let mut seen = HashSet::new();
    let distinct = dump.threads.iter().filter(|java| seen.insert(java.nid));
    let threads = distinct.map(|java| {
        let mut thread = Thread { tid: java.nid, ..Thread::default() };
        owners.describe(java, &mut thread);
        thread
    });
    check(process("jvm", threads.collect()));
}

pub fn go_dump(input: &[u8]) {
    let threads = diagnose::go_dump::parse(&input::text(input), &files::budget());
    assert!(threads.iter().all(|thread| thread.tid < 0), "a goroutine could pass for a thread");
    check(process("go", threads));
}

pub fn snapshot(input: &[u8]) {
    let one = || serde_json::from_slice(input).map(|process| vec![process]);
    if let Ok(processes) = serde_json::from_slice::<Vec<Process>>(input).or_else(|_| one()) {
        check_cause(&processes);
    }
}

fn process(kind: &str, threads: Vec<Thread>) -> Process {
    Process {
        pid: 1,
        runtime: Some(RuntimeInfo { kind: kind.to_owned(), version: None }),
        threads,
        ..Process::default()
    }
}

/// Whatever was read from a program, the report of it is bounded.
pub(crate) fn check(process: Process) {
    for thread in &process.threads {
        assert!(thread.name.len() <= MAX_NAME_BYTES && thread.stack.len() <= MAX_FRAMES, "{thread:?}");
        let mut names = thread.stack.iter().flat_map(|frame| frame.file.iter().chain([&frame.function]));
        assert!(names.all(|name| name.len() <= MAX_NAME_BYTES), "{thread:?}");
    }
    check_cause(&[process]);
}

fn check_cause(processes: &[Process]) {
    let root = processes.first().map_or(1, |process| process.pid);
    for occasion in [Occasion::Question, Occasion::Stall, Occasion::Signalled(libc::SIGTERM), Occasion::Exiting] {
        let (cause, chain) = diagnose::cause_of(processes, &Situation { occasion, root, output: Vec::new() });
        assert!(!cause.is_empty() && cause.len() <= diagnose::MAX_CAUSE_BYTES, "{cause}");
        assert!(chain.iter().all(|step| processes.iter().any(|process| process.pid == step.pid)));
    }
}
