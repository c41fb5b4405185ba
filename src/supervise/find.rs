//! Finds processes by name or by container, for `process:NAME`, `watch` and `explain`.

use crate::sys::Pid;
use crate::sys::cgroup::Cgroup;
use crate::sys::identity::Identity;
use crate::sys::proc::{self, SHELLS, Task};

/// What the kernel keeps of a program's name.
const COMM_BYTES: usize = 15;
const INTERPRETERS: [&str; 9] = ["java", "python", "node", "nodejs", "ruby", "perl", "php", "dotnet", "deno"];

/// The live processes called `name`, less those below another of them, which are its workers.
/// Reading a command line can block.
pub fn named(name: &str) -> Vec<Identity> {
    let ours: Vec<Pid> = proc::lineage(Pid::this()).collect();
    let is_match = |&pid: &Pid| {
        let task = Task::main(pid);
        let comm = task.stat().map(|stat| stat.name).unwrap_or_default();
        let line = task.arguments().unwrap_or_default();
        // Whatever started us has the name among its arguments, as we do.
        let words: Vec<&str> =
            line.iter().map(String::as_str).take(if ours.contains(&pid) { 1 } else { usize::MAX }).collect();
        pid != Pid::this() && answers_to(name, &comm, &words)
    };
    let all = proc::processes().into_iter().filter(is_match).filter_map(Identity::of);
    let all: Vec<Identity> = all.filter(|found| found.is_alive()).collect();
    let pids: std::collections::HashSet<Pid> = all.iter().map(|found| found.pid).collect();
    all.into_iter().filter(|found| !proc::lineage(found.pid).skip(1).any(|above| pids.contains(&above))).collect()
}

/// The oldest process whose cgroup has this id in its name. From inside that container the name is
/// hidden, so if there is none, it is the oldest other process of our own cgroup.
pub fn first_in_container(id: &str) -> Option<Pid> {
    let oldest = |is_in: &dyn Fn(Cgroup) -> bool| {
        let members =
            proc::processes().into_iter().filter(|&pid| pid != Pid::this() && is_in(Cgroup::of(Task::main(pid))));
        members.filter_map(|pid| Some((Task::main(pid).stat()?.started, pid))).min().map(|(_, pid)| pid)
    };
    let own = Cgroup::own();
    oldest(&|group| group.mentions(id)).or_else(|| oldest(&|group| own.is_root_of_namespace() && group == own))
}

/// By the program's own name, or by the script, jar or class that an interpreter runs. The
/// arguments of anything else mean nothing: `tail -f app` is not the app.
fn answers_to(name: &str, comm: &str, words: &[&str]) -> bool {
    let ends_in = |word: &str, marks: &[char]| {
        word.strip_suffix(name).is_some_and(|head| head.is_empty() || head.ends_with(marks))
    };
    let program = words.first().copied().unwrap_or_default();
    let is_truncated = comm.len() == COMM_BYTES && name.starts_with(comm);
    let kind =
        program.rsplit('/').next().unwrap_or_default().trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let (marks, operands): (&[char], _) = if kind == "java" { (&['/', '.'], usize::MAX) } else { (&['/'], 1) };
    let runs_it = || {
        let after = words.iter().zip(&words[1..]).filter(|(before, _)| !takes_value(kind, before));
        let options_and_scripts = after.map(|(_, word)| word).take_while(|word| **word != "-c" || kind == "php");
        let mut scripts = options_and_scripts.filter(|word| !word.starts_with('-')).take(operands);
        scripts.any(|word| ends_in(word, marks))
    };
    comm == name
        || ends_in(program, &['/'])
        || (INTERPRETERS.contains(&kind) || SHELLS.contains(&kind)) && runs_it()
        || is_truncated && program.is_empty()
}

/// Whether the word after an interpreter's `option` is that option's value.
fn takes_value(interpreter: &str, option: &str) -> bool {
    let known: &[&str] = match interpreter {
        "python" => &["-W", "-X"],
        "node" | "nodejs" => &["-r", "--require", "--import", "--loader", "--env-file", "-C", "--conditions"],
        "ruby" => &["-I", "-r", "-C"],
        "perl" => &["-I"],
        "php" => &["-d", "-c"],
        _ => &[],
    };
    known.contains(&option) || SHELLS.contains(&interpreter) && option.starts_with('-') && option.ends_with(['o', 'O'])
}

#[cfg(test)]
mod tests {
    use super::answers_to;

    #[test]
    fn a_name_is_a_program_or_what_an_interpreter_runs() {
        let answers = |name, comm, line: &str| answers_to(name, comm, &line.split(' ').collect::<Vec<_>>());
        assert!(answers("java", "java", "/usr/bin/java Main"));
        assert!(answers("a-very-long-program-name", "a-very-long-pro", "/bin/a-very-long-program-name"));
        assert!(answers("cluster.Main", "java", "java -cp lib io.example.cluster.Main"));
        assert!(answers("worker.py", "python3", "/usr/bin/python3.12 -u /app/worker.py"));
        for line in ["python3 -W ignore app", "bash -euo pipefail app", "node -r fs app", "php -c php.ini app"] {
            assert!(answers("app", "other", line), "{line}");
        }
        assert!(!answers("app", "python3", "python3 -X app backup.py"));
        assert!(!answers("app", "tail", "tail -f /var/log/app"));
        assert!(!answers("app", "sh", "sh -c app"));
        assert!(!answers("app", "python3", "python3 backup.py app"));
        assert!(!answers("jav", "java", "java Main"));
    }
}
