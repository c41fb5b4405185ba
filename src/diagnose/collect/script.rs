//! Reads the script that a shell is running, to tell which command it keeps retrying and which of its
//! background jobs have ended. Only the names of programs are kept, never an argument.

use indexmap::IndexSet;

use crate::diagnose::{Process, Script, State, clip_name};
use crate::document;
use crate::document::shell::{self, Operator, Step, file_name};
use crate::sys::Pid;
use crate::sys::proc::{SHELLS, Task};

const MAX_SCRIPT_BYTES: u64 = 64 << 10;
/// The descriptor on which bash reads its script. It keeps that at the end of the command that it is running.
const BASH_SCRIPT: i32 = 255;
/// What a loop does between its tries.
const FILLERS: &str = ": true false sleep echo printf break continue exit return date wait let expr seq local logger";

/// The name and the arguments of a process that the shell has started.
type Child = (String, Vec<String>);

pub fn read(shell: &Process, all: &[Process]) -> Option<Script> {
    let task = shell.live_task()?;
    let executable = task.executable_name().filter(|name| SHELLS.contains(&name.as_str()))?;
    let words = task.arguments()?;
    let (name, text) = match shell::inline_script(&words) {
        Some((_, text)) => (None, text.to_owned()),
        None => {
            let path = shell::script_file(&words)?;
            let base = if path.starts_with('/') { "root" } else { "cwd" };
            let text = document::read_regular(&task.path(&format!("{base}/{path}")), MAX_SCRIPT_BYTES);
            (Some(clip_name(file_name(path))), text.unwrap_or_default())
        }
    };
    let read_so_far = task.descriptor_offset(BASH_SCRIPT).filter(|_| executable == "bash" && name.is_some());
    let steps = shell::steps(read_so_far.and_then(|offset| text.get(..offset)).unwrap_or(&text));
    // What follows a here-document is not read right.
    let steps = steps.split_inclusive(|step| step.has_here_document).next().unwrap_or_default();

    let is_live_child = |other: &&Process| other.parent == shell.pid && !other.has_thread_in(State::Exited);
    let child = |other: &Process| (other.name.clone(), other.live_task().and_then(Task::arguments).unwrap_or_default());
    let children = Vec::from_iter(all.iter().filter(is_live_child).map(child));
    // The script's jobs are not children of a subshell, which has the same arguments as its parent.
    let is_subshell = Task::main(Pid::from_raw(shell.parent)).arguments().is_some_and(|parents| parents == words);
    Some(Script {
        name,
        retried: retried(steps, &children, read_so_far.is_some()),
        ended_jobs: if is_subshell { Vec::new() } else { ended_jobs(steps, &children) },
    })
}

fn program(command: &[String]) -> Option<&str> {
    shell::without_prefixes(command).iter().map(|word| file_name(word)).find(|&word| word != "nohup")
}

/// A script that is run by an interpreter has its name among the first arguments.
fn is_running(command: &[String], (name, arguments): &Child) -> bool {
    let is_it = |wanted: &str| wanted == name || arguments.iter().take(2).any(|word| file_name(word) == wanted);
    program(command).is_some_and(is_it)
}

/// What each loop that the shell may be in keeps trying. It is in a loop only while it runs that loop's `sleep`.
fn retried(steps: &[Step], children: &[Child], is_last_step_current: bool) -> Vec<String> {
    let is_pause = |command: &Vec<String>, (name, arguments): &Child| {
        let has_same_time = command.get(1).is_some_and(|time| time.contains('$') || arguments.get(1) == Some(time));
        // A pause that ends during the look leaves no arguments to read.
        name == "sleep" && program(command) == Some("sleep") && (has_same_time || arguments.is_empty())
    };
    let is_current = |body: &&[Vec<String>]| {
        body.iter().any(|command| match children {
            [] => program(command) == Some("sleep"),
            _ => children.iter().any(|child| is_pause(command, child)),
        })
    };
    let tried_in = |steps: &[Step]| -> IndexSet<String> {
        let foreground = steps.iter().filter(|step| step.operator != Operator::Background);
        let loops = foreground.flat_map(|step| step.loops.iter().filter_map(|range| step.commands.get(range.clone())));
        loops.filter(is_current).filter_map(|body| body.iter().find_map(|command| attempt(command))).collect()
    };
    // The last step may only call a function that has the loop.
    let in_last = tried_in(steps.last().filter(|_| is_last_step_current).map_or(&[], std::slice::from_ref));
    Vec::from_iter(if in_last.is_empty() { tried_in(steps) } else { in_last })
}

/// The program that a command tries, also inside `$(...)`. None if it only passes the time.
fn attempt(command: &[String]) -> Option<String> {
    let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    let is_work = |name: &&str| is_name(name) && !FILLERS.split(' ').any(|filler| filler == *name);
    let substituted = command.iter().filter_map(|word| word.split_once("$(")?.1.split([' ', ')']).next());
    match (substituted.map(file_name).find(is_work), program(command)) {
        (Some(name), _) => Some(clip_name(name)),
        (None, Some("[" | "[[" | "test")) => {
            let is_file_test = command.iter().any(|word| matches!(word.as_str(), "-e" | "-f" | "-d" | "-s" | "-S"));
            is_file_test.then(|| "a test for a file".to_owned())
        }
        (None, name) => name.filter(is_work).map(clip_name),
    }
}

/// The programs that the script has put in the background, and that are no longer there. A job may have become
/// another program, so nothing is said unless each child is accounted for.
fn ended_jobs(steps: &[Step], children: &[Child]) -> Vec<String> {
    let has_started = |step: &Step, child: &Child| step.commands.iter().any(|command| is_running(command, child));
    let places = children.iter().map(|child| steps.iter().position(|step| has_started(step, child)));
    let Some(Some(reached)) = places.collect::<Option<Vec<usize>>>().map(|places| places.into_iter().max()) else {
        return Vec::new();
    };
    // A job does not hold up the jobs that follow it directly.
    let run_on = steps[reached..].iter().take_while(|step| step.operator == Operator::Background).count();
    let jobs = steps[..reached + run_on].iter().filter(|step| step.operator == Operator::Background);
    let ended = jobs.filter(|job| job.commands.len() == 1 && !children.iter().any(|child| has_started(job, child)));
    ended.filter_map(|job| attempt(job.commands.first()?)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn children(lines: &[&str]) -> Vec<Child> {
        let child = |line: &&str| {
            let words = Vec::from_iter(line.split(' ').map(str::to_owned));
            (words[0].clone(), words)
        };
        lines.iter().map(child).collect()
    }

    #[test]
    fn the_retried_command_is_that_of_the_loop_whose_pause_is_running() {
        let retried = |script, running: &[&str]| retried(&shell::steps(script), &children(running), false);
        let two = "until pg_isready -h db; do sleep 1; done\nwhile ! /bin/nc -z cache 1; do echo no; sleep 2; done";
        assert_eq!(retried(two, &["sleep 2"]), ["nc"]);
        assert_eq!(retried(two, &[]), ["pg_isready", "nc"]);
        assert_eq!(retried("for i in $(seq 99); do sleep 1; curl -u a:b x && break; done", &["sleep 1"]), ["curl"]);
        assert_eq!(retried(r#"while [ "$(curl -s x)" != ok ]; do sleep $D; done"#, &["sleep 5"]), ["curl"]);
        assert_eq!(retried("while true; do sleep 60; done", &["sleep 60"]), [""; 0]);
        assert_eq!(retried("until up; do sleep 1; done; exec_it", &["server"]), [""; 0]);
    }

    #[test]
    fn a_job_has_ended_only_if_every_child_is_accounted_for() {
        let ended = |script, running: &[&str]| ended_jobs(&shell::steps(script), &children(running));
        assert_eq!(ended("./app >log &\n./proxy 1 &\nwait", &["proxy 1"]), ["app"]);
        assert_eq!(ended("./proxy &\n./app &\nwait", &["proxy"]), ["app"]);
        assert_eq!(ended("./start.sh &\n./proxy &\nwait", &["java Main", "proxy"]), [""; 0]);
        assert_eq!(ended("./migrate\n./app &\nwait", &["migrate"]), [""; 0]);
    }
}
