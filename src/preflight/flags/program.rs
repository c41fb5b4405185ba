//! Finds the program's own arguments in a command line, behind any init, interpreter or shell.

use crate::document::shell::{self, file_name};
use crate::kube::Word;
use crate::policy::Policy;
use crate::text;

/// Each of these runs the command that follows its own options.
const INITS: [&str; 6] = ["unwedge", "tini", "tini-static", "dumb-init", "catatonit", "docker-init"];
const PREFIXES: [&str; 4] = ["env", "exec", "nohup", "busybox"];
/// Each of these takes one operand before its command.
const SWITCHERS: [&str; 3] = ["gosu", "su-exec", "timeout"];
/// The options of Python, Java and Node whose value is the next word.
const VALUED_OPTIONS: &str = "-W -X -cp -classpath --class-path -p --module-path --add-opens --add-exports \
    --add-modules --add-reads -r --require --import --loader";
const MAX_WRAPPERS: usize = 8;

#[derive(Default)]
pub struct Arguments {
    pub words: Vec<Word>,
    /// The file name of what gets these arguments, if the command line tells.
    pub program: Option<String>,
    /// A script that may give the program further flags.
    pub script: Option<String>,
}

/// `words` may lack the program, as a container's `args` do when the image has the entrypoint.
pub fn arguments(policy: &Policy, words: &[Word], has_program: bool) -> Arguments {
    let is_launcher = |name: &str| {
        INITS.contains(&name) || PREFIXES.contains(&name) || is_interpreter(name) || shell::SHELLS.contains(&name)
    };
    let is_command = |word: &Word| word.text.starts_with('/') || is_launcher(&word.text);
    let begins_with_program = has_program || words.first().is_some_and(is_command);
    match by_name(policy, words) {
        Some(found) => found,
        None if begins_with_program => unwrap(policy, words, 0),
        None => Arguments { words: words.to_vec(), ..Arguments::default() },
    }
}

fn after(program: &Word, rest: &[Word]) -> Arguments {
    Arguments { words: rest.to_vec(), program: Some(file_name(&program.text).to_owned()), script: None }
}

fn by_name(policy: &Policy, words: &[Word]) -> Option<Arguments> {
    let name = policy.command.name()?;
    // In `--name etcd`, the program's name is only a value.
    let is_value = |index: usize| {
        index.checked_sub(1).is_some_and(|before| {
            let flag = &words[before].text;
            policy.flag.contains_key(flag) && flag.len() > 2 || before == 0 && flag.starts_with('-') && flag != "--"
        })
    };
    let is_program = |word: &Word| file_name(&word.text) == name && !word.text.contains(['=', ' ']);
    let index = (0..words.len()).find(|&index| is_program(&words[index]) && !is_value(index))?;
    Some(after(&words[index], &words[index + 1..]))
}

fn is_interpreter(name: &str) -> bool {
    matches!(name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'), "python" | "java" | "node" | "nodejs")
}

fn unwrap(policy: &Policy, words: &[Word], depth: usize) -> Arguments {
    let Some((first, rest)) = words.split_first() else { return Arguments::default() };
    let name = file_name(&first.text);
    let options = rest.iter().take_while(|word| word.text.starts_with('-')).count();
    let inner = match name {
        _ if depth > MAX_WRAPPERS => None,
        _ if text::is_assignment(&first.text) => Some(rest),
        _ if INITS.contains(&name) => {
            Some(&rest[rest.iter().position(|word| word.text == "--" && options > 0).map_or(options, |at| at + 1)..])
        }
        _ if PREFIXES.contains(&name) => Some(&rest[options..]),
        _ if SWITCHERS.contains(&name) => rest.get(options + 1..),
        _ if is_interpreter(name) => return interpreted(policy, first, rest),
        _ if shell::SHELLS.contains(&name) => return scripted(policy, words, depth),
        _ => None,
    };
    inner.map_or_else(|| after(first, rest), |inner| unwrap(policy, inner, depth + 1))
}

/// The program is the script, module, jar or class that follows the interpreter's own options.
fn interpreted(policy: &Policy, interpreter: &Word, rest: &[Word]) -> Arguments {
    let mut index = 0;
    while let Some(option) = rest.get(index).map(|word| word.text.as_str()).filter(|word| word.starts_with('-')) {
        // A policy may be about the interpreter itself.
        if option.starts_with("--") && policy.flag.contains_key(option.split('=').next().unwrap_or(option)) {
            return after(interpreter, rest);
        }
        if option.len() > 2 && option.starts_with("-m") && interpreter.text.contains("python") {
            break;
        }
        index += if VALUED_OPTIONS.split_whitespace().any(|valued| valued == option) { 2 } else { 1 };
    }
    match rest.get(index..) {
        Some([script, own @ ..]) => after(script, own),
        _ => after(interpreter, &[]),
    }
}

fn scripted(policy: &Policy, words: &[Word], depth: usize) -> Arguments {
    let texts = Vec::from_iter(words.iter().map(|word| word.text.clone()));
    let Some((options, script)) = shell::inline_script(&texts) else {
        return interpreted(policy, &words[0], &words[1..]);
    };
    let source = &words[options.len() + 1];
    let passed = &words[options.len() + 2..];
    // The first word after a script becomes its `$0`, unless it was plainly meant as a flag.
    let is_name = |word: &&Word| !word.text.starts_with('-') || word.text.trim_matches('-').is_empty();
    let passed = &passed[usize::from(passed.first().filter(is_name).is_some())..];
    let unread = Arguments { words: passed.to_vec(), program: None, script: Some(script.to_owned()) };
    let steps = shell::steps(script);
    if !passed.is_empty() || steps.iter().any(|step| step.has_here_document) {
        return unread;
    }
    let word = |text: &String| Word {
        text: text.clone(),
        is_known: !text.contains(['$', '`', '*', '{', '~']),
        ..source.clone()
    };
    let commands = Vec::from_iter(steps.iter().flat_map(|step| &step.commands).filter(|command| !command.is_empty()));
    let is_named = |command: &&&Vec<String>| {
        shell::without_prefixes(command).first().is_some_and(|first| Some(file_name(first)) == policy.command.name())
    };
    let last = commands.last().filter(|last| commands.len() == 1 || last[0] == "exec");
    match last.filter(is_named).or_else(|| commands.iter().rfind(is_named)).or(last) {
        Some(command) if !script.contains("$(") && !script.contains('`') => {
            unwrap(policy, &Vec::from_iter(command.iter().map(word)), depth + 1)
        }
        _ => unread,
    }
}
