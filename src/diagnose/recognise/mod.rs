//! Finds out what a command will run, before it runs: its names, Go modules, jars and Python packages.
//! It follows launchers and scripts by reading them, so it may find too much or too little. It executes nothing.

mod go;
mod java;
mod python;
mod shell;

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::document::{self, Environment};
use crate::policy::Traits;
use crate::sys::proc::SHELLS;
use crate::text;

/// Programs, and words of the shell, that run one of their arguments.
const LAUNCHERS: &str = "exec env nice ionice nohup setsid stdbuf taskset timeout time flock chroot gosu su-exec \
    setpriv chpst setuidgid s6-setuidgid su runuser sudo tini tini-static docker-init dumb-init catatonit \
    uv poetry pipenv eval if then elif else while until do ! {";
/// How far one command may lead to another.
const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 256;
const MAX_TEXT_BYTES: u64 = 256 << 10;
const MAX_NAMES: usize = 4096;
const MAX_NAME_BYTES: usize = 256;
const MAX_PLACES: usize = 16;
const FIRST_LINE_BYTES: u64 = 256;

struct Search {
    traits: Traits,
    /// The environment, and then what scripts assign.
    variables: HashMap<String, String>,
    /// The working directory, and the others that a script may have moved to.
    places: Vec<PathBuf>,
    visited: HashSet<PathBuf>,
    opened_jars: usize,
    depth: usize,
    deadline: Instant,
}

/// What has been found by `deadline`. It may block on a file, so it belongs on a worker.
pub fn traits_of(command: &[String], env: &Environment, directory: &Path, deadline: Instant) -> Traits {
    let variables = env.iter().filter_map(|(name, variable)| Some((name.to_owned(), variable.value.clone()?)));
    let mut search = Search {
        traits: Traits::default(),
        variables: variables.collect(),
        places: vec![directory.to_owned()],
        visited: HashSet::new(),
        opened_jars: 0,
        depth: 0,
        deadline,
    };
    search.command(command);
    search.traits
}

fn note(names: &mut BTreeSet<String>, name: &str) {
    if names.len() < MAX_NAMES && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        names.insert(name.to_owned());
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The start of a regular file.
fn read_start(path: &Path, limit: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = document::open_regular(path).and_then(|file| file.take(limit).read_to_end(&mut bytes));
    bytes
}

impl Search {
    fn is_in_time(&self) -> bool {
        Instant::now() < self.deadline
    }

    /// Whether `path` is new to the search, and there is room and time for it.
    fn visits(&mut self, path: &Path) -> bool {
        self.is_in_time() && self.visited.len() < MAX_FILES && self.visited.insert(path.to_owned())
    }

    fn text(&mut self, path: &Path) -> Option<String> {
        self.visits(path).then(|| String::from_utf8_lossy(&read_start(path, MAX_TEXT_BYTES)).into_owned())
    }

    fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    fn add_place(&mut self, directory: &Path) {
        if self.places.len() < MAX_PLACES && !self.places.iter().any(|known| known == directory) {
            self.places.push(directory.to_owned());
        }
    }

    /// The file that a word names. Where only a shell could tell how the path begins, each known place is tried.
    fn locate(&self, word: &str) -> Option<PathBuf> {
        let path = word.rsplit_once(shell::UNKNOWN).map_or(word, |(_, end)| end.trim_start_matches('/'));
        self.places.iter().map(|place| place.join(path)).find(|path| self.is_in_time() && path.exists())
    }

    fn executable(&self, word: &str) -> Option<PathBuf> {
        let can_run =
            |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        if word.contains('/') {
            return self.locate(word).filter(can_run);
        }
        let path = self.variables.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", String::as_str);
        let directories = path.split(':').take_while(|_| self.is_in_time());
        directories.map(|directory| self.places[0].join(directory).join(word)).find(can_run)
    }

    fn command(&mut self, words: &[String]) {
        let (assignments, words) = words.split_at(words.iter().take_while(|word| text::is_assignment(word)).count());
        for assignment in assignments {
            self.assign(assignment);
        }
        if let Some((program, arguments)) = words.split_first()
            && self.depth < MAX_DEPTH
            && self.is_in_time()
        {
            self.depth += 1;
            self.program(program, arguments);
            self.depth -= 1;
        }
    }

    fn program(&mut self, word: &str, arguments: &[String]) {
        let name = file_name(word);
        note(&mut self.traits.programs, name);
        if SHELLS.contains(&name) {
            self.shell(arguments);
        } else if LAUNCHERS.split_whitespace().any(|launcher| launcher == name) {
            self.launched(arguments);
        } else if name == "java" || word.contains(shell::UNKNOWN) && java::has_class_path(arguments) {
            self.java(arguments);
        } else if python::is_interpreter(name) {
            self.python(self.executable(word).as_deref(), arguments);
        } else if let Some(path) = self.executable(word) {
            self.file(&path, arguments);
        }
    }

    /// A launcher's own arguments come first, and few of them name a program.
    fn launched(&mut self, arguments: &[String]) {
        let is_command = |word: &String| {
            let is_unknown_program = word.contains(shell::UNKNOWN) && java::has_class_path(arguments);
            text::is_assignment(word) || is_unknown_program || word == "exec" || self.executable(word).is_some()
        };
        if let Some(start) = arguments.iter().position(is_command) {
            self.command(&arguments[start..]);
        }
    }

    fn file(&mut self, path: &Path, arguments: &[String]) {
        let start = read_start(path, FIRST_LINE_BYTES);
        if start.starts_with(b"\x7fELF") {
            return self.go_modules(path);
        }
        let start = String::from_utf8_lossy(&start);
        let line = start.strip_prefix("#!").map_or("sh", |rest| rest.lines().next().unwrap_or_default());
        let mut words = Vec::from_iter(line.split_whitespace().map(str::to_owned));
        // A jar may begin with a script that runs it.
        let file = path.to_string_lossy().into_owned();
        self.jars_named_in(&file);
        words.push(file);
        words.extend_from_slice(arguments);
        self.command(&words);
    }
}
