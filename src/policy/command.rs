//! How the program reads its command line, which the `[flag]` rules need to know.

use schemars::JsonSchema;
use serde::Deserialize;

use super::List;

#[derive(Debug, Default, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Command {
    /// The program's file name, and then the subcommand that the flags are for, if any.
    pub program: String,
    pub parser: Option<Parser>,
    pub unknown_flags: UnknownFlags,
    /// Subcommands that have flags of their own.
    pub subcommands: List<String>,
    /// The first operand begins another command line.
    pub stops_at_operand: bool,
}

impl Command {
    pub fn name(&self) -> Option<&str> {
        self.program.split_whitespace().next()
    }

    /// The words that choose the subcommand which the flags are for.
    pub fn path(&self) -> impl Iterator<Item = &str> {
        self.program.split_whitespace().skip(1)
    }
}

/// The library with which the program reads its flags. With none, every common spelling counts.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Parser {
    Go,
    Pflag,
    Kingpin,
    Argparse,
    Clap,
    Getopt,
}

/// What a flag with no rule is.
#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum UnknownFlags {
    #[default]
    Allow,
    /// It is an error only if it is one typing mistake away from a declared flag.
    RefuseMisspelt,
    Refuse,
}

/// Whether `name` is written as a flag is: one or two dashes, and then a word.
pub fn is_flag_name(name: &str) -> bool {
    let word = name.strip_prefix("--").or_else(|| name.strip_prefix('-')).unwrap_or_default();
    !word.is_empty() && !word.starts_with('-') && !word.contains(|c: char| c == '=' || c.is_whitespace())
}
