//! Splits a program's arguments into flags, values and operands, as its parser does.

use super::names::{Declared, Names, bare};
use crate::kube::Word;
use crate::policy::{Command, Parser, Takes, is_flag_name};

#[derive(Default)]
pub struct Line<'a> {
    pub uses: Vec<Use<'a>>,
    pub strays: Vec<Stray<'a>>,
    /// Some word may stand for flags that cannot be seen here.
    pub is_partial: bool,
    /// A subcommand was named, and the policy does not have its flags.
    pub has_subcommand: bool,
    /// The line is for another subcommand than the policy is.
    pub is_for_another: bool,
}

/// One use of a declared flag.
pub struct Use<'a> {
    pub flag: Declared<'a>,
    pub word: &'a Word,
    pub value: Given<'a>,
    /// The word after it, if that is not its value.
    pub next: Option<&'a Word>,
    /// It comes after a subcommand, which may give the name another meaning.
    pub is_beyond: bool,
}

#[derive(Clone, Copy)]
pub enum Given<'a> {
    Nothing,
    Value(&'a str, &'a Word),
    /// It needs a value, and the line ends or another flag follows.
    Missing,
    /// It needs a value, and gets a word that looks like a flag but may be meant as one.
    Doubtful,
}

/// A flag that has no rule.
pub struct Stray<'a> {
    /// What stands before any `=`, or the one unknown letter of a cluster.
    pub written: String,
    pub word: &'a Word,
    pub is_beyond: bool,
}

struct Scanner<'a, 'n> {
    command: &'a Command,
    names: &'n Names<'a>,
    rest: &'a [Word],
    /// What is still to come of the subcommand that the policy is for.
    path: Vec<&'a str>,
    is_beyond: bool,
    line: Line<'a>,
}

pub fn scan<'a>(command: &'a Command, names: &Names<'a>, words: &'a [Word]) -> Line<'a> {
    let path = command.path().collect();
    let mut scanner = Scanner { command, names, rest: words, path, is_beyond: false, line: Line::default() };
    while let Some(word) = scanner.take() {
        let (written, attached) = split(&word.text);
        if word.text == "--" {
            break;
        } else if !word.is_known && written.contains(['$', '`', '*', '{']) && !scanner.has_short_name(written) {
            scanner.line.is_partial = true;
            scanner.is_beyond = true;
        } else if scanner.is_flag(&word.text) {
            scanner.flag(word, written, attached);
        } else {
            scanner.operand(word);
        }
    }
    scanner.line
}

fn split(word: &str) -> (&str, Option<&str>) {
    word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)))
}

impl<'a> Scanner<'a, '_> {
    fn take(&mut self) -> Option<&'a Word> {
        self.rest.split_off_first()
    }

    fn has_short_name(&self, written: &str) -> bool {
        written.get(..2).is_some_and(|short| self.names.exact(short).is_some())
    }

    fn is_flag(&self, word: &str) -> bool {
        let is_declared = || self.names.find(split(word).0).is_some() || self.has_short_name(word);
        let is_number = word.starts_with('-') && word[1..].starts_with(|c: char| c.is_ascii_digit() || c == '.');
        // To argparse, a word with a space in it is an operand.
        let is_prose = self.command.parser == Some(Parser::Argparse) && word.contains(' ');
        word.starts_with('-') && word.len() > 1 && (!(is_number || is_prose) || is_declared())
    }

    fn is_subcommand(&self, word: &str) -> bool {
        self.path.first() == Some(&word) || self.command.subcommands.iter().any(|name| name == word)
    }

    fn operand(&mut self, word: &Word) {
        let command = self.command;
        if word.text.starts_with('@') && matches!(command.parser, Some(Parser::Argparse | Parser::Kingpin)) {
            self.line.is_partial = true;
        } else if !self.path.is_empty() {
            self.line.is_for_another |= self.path.remove(0) != word.text;
        } else if command.stops_at_operand || !command.subcommands.is_empty() || command.parser == Some(Parser::Go) {
            self.line.has_subcommand |= !command.subcommands.is_empty();
            self.is_beyond = true;
        }
    }

    fn flag(&mut self, word: &'a Word, written: &'a str, attached: Option<&'a str>) {
        let is_cluster = !written.starts_with("--") && self.command.parser != Some(Parser::Go);
        match self.names.find(written) {
            // A subcommand is free to give a letter another meaning.
            Some(_) if self.is_beyond && bare(written).len() == 1 => {}
            Some(flag) => self.add(flag, word, attached),
            None if is_cluster && !self.is_beyond => self.cluster(word, written, attached),
            None => self.stray(word, written.to_owned(), attached.is_some()),
        }
    }

    /// Reads one-letter flags that share a dash, as in `-vv` or `-vp8080`.
    fn cluster(&mut self, word: &'a Word, written: &str, attached: Option<&str>) {
        let mut found = Vec::new();
        let letters = &word.text[1..];
        for (at, letter) in letters.char_indices() {
            let rest = &letters[at + letter.len_utf8()..];
            let flag = self.names.exact(&format!("-{letter}"));
            let takes_rest = flag.is_some_and(|flag| !flag.rule.is_switch()) || rest.starts_with('=');
            // With no parser named, `-profile` is more likely a long flag than `-p` with a value.
            let is_word = self.command.parser.is_none() && takes_rest && rest.starts_with(char::is_alphabetic);
            let Some(flag) = flag.filter(|_| !is_word) else {
                let is_long = self.command.parser.is_none() || self.names.misspelt(written).is_some();
                let name = if is_long { written.to_owned() } else { format!("-{letter}") };
                return self.stray(word, name, attached.is_some());
            };
            found.push((flag, Some(rest.strip_prefix('=').unwrap_or(rest)).filter(|_| takes_rest && !rest.is_empty())));
            if takes_rest {
                break;
            }
        }
        for (flag, value) in found {
            self.add(flag, word, value);
        }
    }

    fn stray(&mut self, word: &'a Word, written: String, has_value: bool) {
        self.line.strays.push(Stray { written, word, is_beyond: self.is_beyond });
        if !has_value {
            self.take_plain_word();
        }
    }

    /// Takes the next word unless it is a flag or a subcommand.
    fn take_plain_word(&mut self) -> Option<&'a Word> {
        let next = self.rest.first()?;
        if self.is_flag(&next.text) || self.is_subcommand(&next.text) { None } else { self.take() }
    }

    fn add(&mut self, flag: Declared<'a>, word: &'a Word, attached: Option<&'a str>) {
        let of = |word: &'a Word| Given::Value(&word.text, word);
        let value = match (attached, flag.rule.takes()) {
            (Some(value), _) => Given::Value(value, word),
            (None, Takes::Nothing | Takes::Attached) => Given::Nothing,
            (None, Takes::Optional) => self.take_plain_word().map_or(Given::Nothing, of),
            (None, Takes::Value) => self.next_value(flag),
            (None, Takes::Rest) => {
                let value = self.take().map_or(Given::Missing, of);
                self.line.is_partial = true;
                self.rest = &[];
                value
            }
        };
        let next = self.rest.first().filter(|_| !matches!(value, Given::Value(..)));
        self.line.uses.push(Use { flag, word, value, next, is_beyond: self.is_beyond });
    }

    fn next_value(&mut self, flag: Declared) -> Given<'a> {
        let Some(next) = self.rest.first() else { return Given::Missing };
        let written = split(&next.text).0;
        let takes_any_word =
            matches!(self.command.parser, Some(Parser::Go | Parser::Pflag | Parser::Clap | Parser::Getopt));
        // A flag such as --extra-args exists to carry other flags.
        let carries_flags = ["arg", "args", "flag", "flags", "opt", "opts", "option", "options"]
            .iter()
            .any(|end| flag.name.rsplit(['-', '.', '_']).next() == Some(end));
        let is_declared = is_flag_name(written) && self.names.find(written).is_some();
        let looks_long = written.starts_with("--") && is_flag_name(written);
        if !(is_declared || looks_long) || carries_flags && (takes_any_word || self.command.parser.is_none()) {
            self.take();
            return Given::Value(&next.text, next);
        }
        // A pattern or an offset may well begin with a dash, and equal a one-letter flag by chance.
        if takes_any_word && (!is_declared || bare(written).len() == 1) {
            self.take();
            return Given::Doubtful;
        }
        Given::Missing
    }
}
