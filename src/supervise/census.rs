//! Reads a process tree from /proc, for the pure functions of [`crate::lifecycle::tree`].

use nix::errno::Errno;

use crate::lifecycle::tree::{Member, Tree};
use crate::sys::proc::{self, Task};
use crate::sys::{Pid, signal, syscall};

/// A pipe to a log reader is among the first descriptors of a process.
const MAX_DESCRIPTORS: usize = 256;

/// Who is whose child, and what each does with signals. It reads no file that can block.
pub fn signals_of(pids: &[Pid]) -> Tree {
    Tree::new(members(pids))
}

/// The same, and who reads whose output. It reads no file that can block.
pub fn pipes_of(pids: &[Pid]) -> Tree {
    let mut members = members(pids);
    add_inputs(&mut members);
    if members.iter().any(|member| !member.inputs.is_empty()) {
        for member in &mut members {
            member.outputs = open_files(task(member), true);
        }
    }
    Tree::new(members)
}

/// What is needed to tell whether `candidate` is the program. It may block, so it belongs on a worker.
pub fn around(candidate: Pid, pids: &[Pid]) -> Tree {
    let mut members = members(pids);
    add_inputs(&mut members);
    let age = |task: Task| Some((task.stat()?.started, task.tid));
    // A runtime starts its second thread before it runs any of the program's code.
    let runtime_began = proc::oldest_threads(candidate, 2).into_iter().nth(1).and_then(age);
    let ancestors: Vec<Pid> = proc::lineage(candidate).skip(1).collect();
    for member in &mut members {
        let task = task(member);
        if member.parent == candidate.as_raw() {
            member.was_inherited = age(task).is_some_and(|age| Some(age) < runtime_began);
        } else if ancestors.contains(&task.pid) {
            member.is_waiting = task.syscall().map(|call| is_wait_for_children(syscall::name(call.number)));
        }
    }
    Tree::new(members)
}

fn is_wait_for_children(call: Option<&str>) -> bool {
    matches!(call, Some("wait4" | "waitid" | "rt_sigtimedwait" | "rt_sigsuspend"))
}

fn task(member: &Member) -> Task {
    Task::main(Pid::from_raw(member.pid))
}

fn members(pids: &[Pid]) -> Vec<Member> {
    pids.iter().filter_map(|&pid| member(pid)).collect()
}

/// None if it has ended.
fn member(pid: Pid) -> Option<Member> {
    let task = Task::main(pid);
    let Some(summary) = task.summary() else {
        // /proc may hide another user's process.
        let exists = signal::send(pid, 0) != Err(Errno::ESRCH);
        return exists.then(|| Member { pid: pid.as_raw(), ..Member::default() });
    };
    if summary.is_zombie {
        return None;
    }
    Some(Member {
        pid: pid.as_raw(),
        parent: summary.parent,
        group: summary.group,
        name: summary.name,
        executable: task.executable_name().unwrap_or_default(),
        threads: summary.threads,
        ignored: summary.signals.ignored,
        caught: summary.signals.caught,
        blocked: summary.signals.blocked,
        ..Member::default()
    })
}

fn add_inputs(members: &mut [Member]) {
    let our_stdin = Task::main(Pid::this()).descriptor(0);
    for member in members {
        // A filter may have been given the name of a FIFO. Of any other program, only stdin counts.
        let mut inputs = match member.is_filter() {
            true => open_files(task(member), false),
            false => task(member).descriptor(0).into_iter().filter(|input| is_pipe_or_file(input)).collect(),
        };
        inputs.retain(|input| Some(input) != our_stdin.as_ref());
        member.inputs = inputs;
    }
}

fn open_files(task: Task, for_writing: bool) -> Vec<String> {
    let descriptors = task.descriptors().take(MAX_DESCRIPTORS);
    let descriptors = descriptors.filter(|&fd| task.is_open_for_writing(fd) == for_writing);
    descriptors.filter_map(|fd| task.descriptor(fd)).filter(|target| is_pipe_or_file(target)).collect()
}

fn is_pipe_or_file(target: &str) -> bool {
    let is_device = target.starts_with("/dev/") && !target.starts_with("/dev/shm/");
    target.starts_with("pipe:") || target.starts_with('/') && !is_device
}
