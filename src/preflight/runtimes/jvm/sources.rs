//! Gathers the options that a JVM will get, in the order in which it reads them.

use std::collections::HashSet;

use crate::document::{Environment, Location, Lookup};
use crate::kube::Word;
use crate::preflight::runtimes::{is_final, is_template};
use crate::preflight::suspicions::Setting;

/// Only the `java` launcher reads this variable, and only from JDK 9 on.
pub const FOR_LAUNCHER: &str = "JDK_JAVA_OPTIONS";
/// The JVM reads these ahead of its command line, in this order, and [`LAST`] after it.
pub const FIRST: [&str; 2] = ["JAVA_TOOL_OPTIONS", FOR_LAUNCHER];
pub const LAST: &str = "_JAVA_OPTIONS";
/// The subject of a finding about an option that is in no variable.
pub const COMMAND: &str = "the command line";
/// Each script's variable is read together with the JVM's own, so only this many are.
const MAX_SCRIPT_VARIABLES: usize = 16;

#[derive(Clone)]
pub struct Opt<'a> {
    pub text: String,
    /// The name of its variable, or [`COMMAND`].
    pub source: &'a str,
    pub location: &'a Location,
    pub is_secret: bool,
    /// The JVM gets it as it is: no script or template engine comes between.
    pub is_final: bool,
    pub fault: Option<Fault>,
}

impl Opt<'_> {
    /// Whether the JVM reads it from a variable itself, so that the launcher never sees it.
    pub fn is_read_by_jvm(&self) -> bool {
        self.source == FIRST[0] || self.source == LAST
    }
}

/// What is wrong with the way in which a variable is split into options.
#[derive(Clone, Copy)]
pub enum Fault {
    OpenQuote,
    NotAnOption,
}

/// The options of one JVM.
pub struct Launch<'a> {
    pub options: Vec<Opt<'a>>,
    /// The JVM gets no other option.
    pub is_complete: bool,
    /// It is told to ignore the options that it does not know, or may be told so in a file.
    pub is_lenient: bool,
}

pub fn is_java(word: &str) -> bool {
    word == "java" || word.ends_with("bin/java")
}

/// The index of `java`, if that is the program and no shell reads its arguments first.
pub fn java_in(command: &[Word]) -> Option<usize> {
    command.iter().position(|word| is_java(&word.text)).filter(|&at| at == 0 || command[at - 1].text == "--")
}

pub fn takes_value(option: &str) -> bool {
    const SWITCHES: [&str; 4] = ["--enable-preview", "--show-version", "--show-module-resolution", "--dry-run"];
    ["-cp", "-classpath", "-p"].contains(&option)
        || option.starts_with("--") && !option.contains('=') && option != "--module" && !SWITCHES.contains(&option)
}

/// There is one launch if the command names `java`. If a script starts it, each variable that such scripts
/// read may be for a JVM of its own.
pub fn launches<'a>(env: &'a Environment, setting: &'a Setting) -> Vec<Launch<'a>> {
    let command = &setting.command;
    let lines = match java_in(command) {
        Some(at) => vec![of_arguments(command[at + 1..].iter().map(|word| argument(word, &word.text, true)))],
        None => of_shell(env, setting).map_or_else(|| of_scripts(env, setting), |line| vec![line]),
    };
    let launch = |line: Vec<Opt<'a>>| {
        let own = |name| of_variable(name, env, setting, true);
        let options: Vec<Opt> = FIRST.into_iter().flat_map(own).chain(line).chain(own(LAST)).collect();
        let has_file =
            options.iter().any(|option| option.text.starts_with('@') || option.text.starts_with("-XX:VMOptionsFile="));
        let is_complete = java_in(command).is_some()
            && !has_file
            && options.iter().all(|option| option.is_final)
            && FIRST.into_iter().chain([LAST]).all(|name| env.lookup(name) != Lookup::Unknown);
        let is_lenient = has_file || options.iter().any(|option| option.text == "-XX:+IgnoreUnrecognizedVMOptions");
        Launch { options, is_complete, is_lenient }
    };
    lines.into_iter().map(launch).collect()
}

fn argument<'a>(word: &'a Word, text: &str, is_direct: bool) -> Opt<'a> {
    let is_final = is_direct && word.is_known && !(word.location.file.is_some() && is_template(text));
    Opt {
        text: text.to_owned(),
        source: COMMAND,
        location: &word.location,
        is_secret: word.is_secret,
        is_final,
        fault: None,
    }
}

/// Keeps what is for the JVM. What follows the jar or the main class is for the program.
fn of_arguments<'a>(mut words: impl Iterator<Item = Opt<'a>>) -> Vec<Opt<'a>> {
    let mut options = Vec::new();
    while let Some(word) = words.next() {
        let text = word.text.as_str();
        if !text.starts_with(['-', '@', '$'])
            || text.starts_with("--module=")
            || ["-version", "--version"].contains(&text)
        {
            break;
        }
        if takes_value(text) {
            words.next();
        }
        options.push(word);
    }
    options
}

/// The options after the last `java` of a shell's script, with those of each variable that it names there.
fn of_shell<'a>(env: &'a Environment, setting: &'a Setting) -> Option<Vec<Opt<'a>>> {
    let pieces = setting.command.iter().flat_map(|word| word.text.split_whitespace().map(move |piece| (word, piece)));
    let pieces: Vec<_> = pieces.map(|(word, piece)| (word, piece.trim_matches(['"', '\'', ';']))).collect();
    let java = pieces.iter().rposition(|(_, piece)| is_java(piece))?;
    let mut expanded = HashSet::new();
    let words = pieces[java + 1..].iter().filter(|(_, piece)| *piece != "\\").flat_map(|(word, piece)| {
        let name = piece.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
        match name.filter(|name| env.value(name).is_some()) {
            Some(name) if expanded.insert(name) => of_variable(name, env, setting, false),
            _ => vec![argument(word, piece, false)],
        }
    });
    Some(of_arguments(words))
}

fn of_scripts<'a>(env: &'a Environment, setting: &'a Setting) -> Vec<Vec<Opt<'a>>> {
    let is_for_scripts = |name: &&str| {
        ["_OPTS", "_OPTIONS", "_ARGS", "_FLAGS", "_MEM", "_OPTS_APPEND"].iter().any(|ending| name.ends_with(ending))
            && ["JAVA", "JVM", "HEAP", "CATALINA"].iter().any(|word| name.contains(word))
            && !FIRST.contains(name)
            && *name != LAST
    };
    let names = env.iter().map(|(name, _)| name).filter(is_for_scripts).take(MAX_SCRIPT_VARIABLES);
    let mut lines: Vec<_> = names.map(|name| of_variable(name, env, setting, false)).collect();
    // The image's entrypoint may be `java`, or pass its arguments on to it.
    let is_for_jvm = |word: &&Word| ["-Xm", "-Xss", "-XX:"].iter().any(|start| word.text.starts_with(start));
    let passed = setting.command.iter().filter(is_for_jvm).filter(|word| !word.text.contains(char::is_whitespace));
    lines.push(passed.map(|word| argument(word, &word.text, false)).collect());
    lines.retain(|line| !line.is_empty());
    if lines.is_empty() { vec![Vec::new()] } else { lines }
}

/// Splits a variable as the JVM does: at any white space that is in neither single nor double quotes.
fn of_variable<'a>(name: &'a str, env: &'a Environment, setting: &Setting, is_own: bool) -> Vec<Opt<'a>> {
    let Some((variable, value)) = env.get(name).zip(env.value(name)) else { return Vec::new() };
    let mut words = vec![String::new()];
    let mut quote = None;
    for c in value.chars() {
        match quote {
            None if c.is_ascii_whitespace() => words.push(String::new()),
            None if matches!(c, '"' | '\'') => quote = Some(c),
            Some(open) if c == open => quote = None,
            _ => words.last_mut().into_iter().for_each(|word| word.push(c)),
        }
    }
    // What a script makes of quotes is not known. Most of them split at every space all the same.
    if !is_own {
        words = words.iter().flat_map(|word| word.split_whitespace()).map(str::to_owned).collect();
    }
    let is_final = is_own && is_final(name, variable, setting);
    let option = |text, fault| Opt {
        text,
        source: name,
        location: &variable.location,
        is_secret: variable.is_secret,
        is_final,
        fault,
    };
    if is_own && quote.is_some() {
        return vec![option(String::new(), Some(Fault::OpenQuote))];
    }
    let mut options: Vec<Opt> = Vec::new();
    for word in words.into_iter().filter(|word| !word.is_empty()) {
        let is_value = options.last().is_some_and(|last| takes_value(&last.text));
        let is_for_launcher = name == FOR_LAUNCHER && (is_value || word.starts_with('@'));
        let is_stray = is_own && !word.starts_with('-') && !is_for_launcher && !is_template(&word);
        options.push(option(word, is_stray.then_some(Fault::NotAnOption)));
    }
    options
}
