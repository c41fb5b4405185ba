//! What a help text says of the command as a whole: who printed it, for which program, and with which subcommands.

use std::sync::LazyLock;

use regex::Regex;
use toml::Value as Toml;

use super::regex;

/// The layout of a help text, which tells the library that reads the flags.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    Go,
    /// Go's flag package behind a text of the program's own, as in etcd and with urfave/cli.
    GoByHand,
    Pflag,
    /// pflag as kubectl and etcdctl print it, with each default and no type.
    Kubectl,
    Kingpin,
    Argparse,
    Clap,
    Other,
}

/// The first style whose pattern is found is taken.
const MARKS: [(Style, &str); 9] = [
    (Style::Kingpin, r"(?m)^usage: .*\[<flags>\]|Show context-sensitive help \(also"),
    (Style::Kubectl, r"(?m)^\s+(-\w, )?--[\w-]+(=.*:\r?\n|\[=false\])\t"),
    (Style::Go, r"(?m)^  -[\w.-]+( \S.*)?\r?\n    \t|^  -\w\t"),
    (Style::GoByHand, r"(?m)^(GLOBAL )?OPTIONS:\r?\n\s+--[\w-]+( value)?, -\w|^NAME:\r?\n(?s:.*)^USAGE:"),
    (Style::Argparse, r"(?m)^usage: .*\[-h\]|show this help message and exit|^(positional|optional) arguments:"),
    (Style::Pflag, r"(?m)^(Global )?Flags:\s*$|help for \S+\s*$|^\s+(-\w, )?--[\w.-]+ (string|int|duration|strings)  "),
    (Style::Clap, r"(?mi)Prints? help( information)?\b|^\s+(-\w, )?--[\w-]+ <[\w-]+>"),
    (Style::GoByHand, r"(?m)^  --[\w-]+ '.*'\r?\n    \S"),
    (Style::Go, r"(?m)^Usage of .*:\r?\n\s+-\w"),
];

pub struct Usage {
    pub style: Style,
    program: Vec<String>,
    subcommands: Vec<String>,
    stops_at_operand: bool,
    /// The help says that the program takes flags which it does not list.
    is_partial: bool,
}

impl Usage {
    pub fn of(help: &str) -> Self {
        static LINES: LazyLock<Regex> =
            LazyLock::new(|| regex(r"(?mi)^[ \t]*usage(?: of |:\s*)(\S.*(?:\n[ \t]+\S.*)*)"));
        static COMMAND: LazyLock<Regex> =
            LazyLock::new(|| regex(r"(?i)[ \[<](sub)?(command|cmd|prog|program|script|args?)\b|[\]}\n] +\.\.\.\s*$"));
        static PARTIAL: LazyLock<Regex> = LazyLock::new(|| {
            regex(r#"(?mi)^Use "\S+ options" for|^\s*[a-z][\w -]*\*( \[| <|\s*$)|--help-all|--help-hidden|--helpfull"#)
        });
        let style = MARKS.iter().find(|(_, mark)| regex(mark).is_match(help)).map_or(Style::Other, |(style, _)| *style);
        let lines = LINES.captures(help).and_then(|found| found.get(1)).map_or("", |lines| lines.as_str());
        let subcommands = subcommands(help, lines, style);
        let has_global_options = help.contains("options can be passed to any command");
        Self {
            style,
            program: program(lines.lines().next().unwrap_or_default()),
            stops_at_operand: subcommands.is_empty()
                && style != Style::Kingpin
                && COMMAND.is_match(&without_flags(lines)),
            subcommands,
            is_partial: PARTIAL.is_match(help) && !has_global_options,
        }
    }

    /// The lines of the policy's `[command]` table.
    pub fn settings(&self) -> Vec<String> {
        let parser = match self.style {
            Style::Go | Style::GoByHand => "go",
            Style::Pflag | Style::Kubectl => "pflag",
            Style::Kingpin => "kingpin",
            Style::Argparse => "argparse",
            Style::Clap => "clap",
            Style::Other => "getopt",
        };
        let all = [
            (!self.program.is_empty()).then(|| format!("program = {}", Toml::from(self.program.join(" ")))),
            Some(format!("parser = \"{parser}\"")),
            Some(format!("unknown_flags = \"{}\"", if self.is_partial { "refuse-misspelt" } else { "refuse" })),
            (!self.subcommands.is_empty()).then(|| format!("subcommands = {}", Toml::from(self.subcommands.clone()))),
            self.stops_at_operand.then(|| "stops_at_operand = true".to_owned()),
        ];
        all.into_iter().flatten().collect()
    }
}

/// A usage line without its flags, whose placeholders would be taken for operands.
fn without_flags(lines: &str) -> String {
    static FLAGS: LazyLock<Regex> = LazyLock::new(|| regex(r"\[-[^\[\]]*(\[[^\]]*\])?\]"));
    FLAGS.replace_all(lines, "[]").into_owned()
}

/// The program's file name, and the subcommand that the help is for.
fn program(line: &str) -> Vec<String> {
    let mut words = Vec::from_iter(
        line.split_whitespace().skip_while(|word| word.starts_with('[') && word.ends_with(']') && line.ends_with(':')),
    );
    if words.get(1) == Some(&"-m") {
        words.drain(..2);
    }
    let Some((first, rest)) = words.split_first() else { return Vec::new() };
    let name = first.trim_end_matches(':').rsplit('/').next().unwrap_or_default();
    if !name.starts_with(|c: char| c.is_alphanumeric() || c == '_') {
        return Vec::new();
    }
    let is_subcommand = |word: &&&str| is_command_name(word) && !matches!(**word, "command" | "options" | "flags");
    [name].into_iter().chain(rest.iter().take_while(is_subcommand).copied()).map(str::to_owned).collect()
}

fn is_command_name(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_lowercase())
        && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c))
}

pub fn is_commands_heading(line: &str) -> bool {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)^(\w[\w ]* )?(sub)?commands\b[^.]{0,40}:\s*$"));
    HEADING.is_match(line)
}

fn subcommands(help: &str, usage: &str, style: Style) -> Vec<String> {
    static CHOICES: LazyLock<Regex> = LazyLock::new(|| regex(r"\{([\w,-]+)\}\s+\.\.\."));
    let mut names = indexmap::IndexSet::new();
    if let Some(choices) = CHOICES.captures(usage).and_then(|found| found.get(1)) {
        names.extend(choices.as_str().split(','));
    }
    // The names are on the least indented lines of each list. Kingpin does not indent them at all.
    let mut list_indentation = None;
    let mut is_in_list = false;
    for line in help.lines().filter(|line| !line.trim().is_empty()) {
        let indentation = line.len() - line.trim_start().len();
        if indentation == 0 && line.trim_end().ends_with(':') {
            is_in_list = is_commands_heading(line);
            list_indentation = None;
        } else if is_in_list && indentation == *list_indentation.get_or_insert(indentation) {
            let spec = line.trim().split("  ").next().unwrap_or_default();
            let own = spec.split(", ").filter_map(|one| one.split([' ', '\t', '*']).next());
            names.extend(own.filter(|name| is_command_name(name) && (indentation > 0 || style == Style::Kingpin)));
        }
    }
    names.into_iter().map(str::to_owned).collect()
}
