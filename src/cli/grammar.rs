//! The command line as clap sees it.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, Command, value_parser};

use super::flags;

/// The words that are never taken for a program, unless `--` comes first.
pub const SUBCOMMANDS: [&str; 12] = [
    "check",
    "show",
    "explain",
    "watch",
    "install",
    "inject",
    "draft",
    "profiles",
    "rules",
    "schema",
    "completions",
    "man",
];

const AFTER_HELP: &str = "\
Each long flag has a variable: --stop-timeout is UNWEDGE_STOP_TIMEOUT. UNWEDGE_POLICY_TOML holds a
policy inline, and UNWEDGE_DISABLE=1 execs COMMAND at once.

D is a duration (25s, 2m) or `never`. RE is matched against each line of stdout and stderr.
PROBE is tcp://HOST:PORT, http://HOST:PORT/PATH, unix:///PATH or file:///PATH[?max-age=30s].

Exit codes: the child's own; 78 rejected by preflight; 121 not ready in time; 122 stuck shutdown;
123 fatal line; 125 wrong flags or policy; 126 cannot execute; 127 not found.";

pub fn command() -> Command {
    let program = Arg::new("command").value_name("COMMAND").help("The program to run, and its arguments");
    Command::new("unwedge")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .override_usage("unwedge [OPTIONS] [--] COMMAND [ARG]...\n       unwedge SUBCOMMAND ...")
        .after_help(AFTER_HELP)
        .no_binary_name(true)
        .bin_name("unwedge")
        .args_override_self(true)
        .disable_help_subcommand(true)
        .subcommand_help_heading("Subcommands")
        .arg(program.num_args(1..).trailing_var_arg(true).value_parser(value_parser!(OsString)))
        .args(flags::arguments())
        .subcommand(Command::new("check").about("Check the environment, and run nothing").defer(check))
}

fn check(command: Command) -> Command {
    let env_file = Arg::new("env-file").long("env-file").value_name("FILE").value_parser(value_parser!(PathBuf));
    let format = Arg::new("format").long("format").value_name("FORMAT").value_parser(["text", "json"]);
    command
        .arg(env_file.help("Check the variables of a .env file, in place of our own"))
        .arg(format.help("How to print the findings"))
        .args(flags::arguments())
}
