//! Reads a shell script for the commands that it may run. Every branch counts, and nothing is evaluated but variables.

use std::path::Path;

use super::{Search, file_name, note};

/// These stand where the value of a variable or of a command substitution is not known.
pub const UNKNOWN: [char; 3] = ['\0', ')', '`'];
const MAX_VARIABLES: usize = 1024;
const MAX_VALUE_BYTES: usize = 4096;
/// Variables add no more than this to one command.
const MAX_EXPANDED_BYTES: usize = 64 << 10;

impl Search {
    pub(super) fn shell(&mut self, arguments: &[String]) {
        let options = arguments.iter().take_while(|word| word.starts_with('-') || *word == "pipefail").count();
        let (options, operands) = arguments.split_at(options);
        let Some((first, rest)) = operands.split_first() else { return };
        if options.iter().any(|option| !option.starts_with("--") && option.contains('c')) {
            self.script(first);
            self.launched(rest.get(1..).unwrap_or_default());
        } else {
            self.script_file(first);
            // An entrypoint script nearly always ends by running its arguments.
            self.launched(rest);
        }
    }

    fn script_file(&mut self, word: &str) {
        note(&mut self.traits.programs, file_name(word));
        let Some(path) = self.locate(word) else { return };
        let Some(text) = self.text(&path) else { return };
        // A script finds its program by its own path, in its directory or in the one above.
        for directory in path.ancestors().skip(1).take(2) {
            self.add_place(directory);
        }
        self.script(&text);
    }

    fn script(&mut self, text: &str) {
        let text = text.replace("\\\n", " ");
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        for command in lines.flat_map(|line| line.split([';', '|', '&'])) {
            if !self.is_in_time() {
                return;
            }
            let words = words(&self.expand(command));
            for word in words.iter().filter(|word| word.contains(".jar")) {
                self.jars_named_in(word);
            }
            let Some((first, rest)) = words.split_first() else { continue };
            match (first.as_str(), rest.first()) {
                ("export" | "readonly" | "local", _) => rest.iter().for_each(|word| self.assign(word)),
                ("." | "source", Some(file)) => self.command(&["sh".to_owned(), file.clone()]),
                ("cd", Some(directory)) => self.add_place(&self.places[0].join(Path::new(directory))),
                _ => self.command(&words),
            }
        }
    }

    pub(super) fn assign(&mut self, word: &str) {
        if let Some((name, value)) = word.split_once('=')
            && self.variables.len() < MAX_VARIABLES
            && name.len() + value.len() <= MAX_VALUE_BYTES
        {
            self.variables.insert(name.to_owned(), value.to_owned());
        }
    }

    /// Fills in `$NAME`, `${NAME}` and `${NAME:-DEFAULT}`.
    fn expand(&self, command: &str) -> String {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let mut pieces = command.split('$');
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let braced = piece.strip_prefix('{').and_then(|inner| inner.split_once('}'));
            let bare = || piece.split_at(piece.find(|c| !is_in_name(c)).unwrap_or(piece.len()));
            let (reference, rest) = braced.unwrap_or_else(bare);
            let (name, modifier) = reference.split_at(reference.find(|c| !is_in_name(c)).unwrap_or(reference.len()));
            let default = modifier.trim_start_matches(':').strip_prefix(['-', '=']);
            let value = Some(self.variable(name)).filter(|value| !value.is_empty()).or(default);
            expanded += value.filter(|_| expanded.len() < MAX_EXPANDED_BYTES).unwrap_or("\0");
            expanded += rest;
        }
        expanded
    }
}

/// A command substitution stays in one word, so that `$(dirname "$0")/app` is a path with an unknown start.
fn words(command: &str) -> Vec<String> {
    let mut joined = String::new();
    let mut depth = 0_usize;
    for c in command.chars() {
        match c {
            '(' if depth > 0 || joined.ends_with('\0') => depth += 1,
            ')' if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            _ => joined.push(c),
        }
    }
    let loosely = || joined.split_whitespace().map(|word| word.replace(['"', '\''], "")).collect();
    shlex::split(&joined).unwrap_or_else(loosely)
}
