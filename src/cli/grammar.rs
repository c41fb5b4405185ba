//! The command line as clap sees it.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Arg, ArgAction, ArgGroup, Command, value_parser};
use clap_complete::Shell;

use super::flags;
use crate::document::Format;

/// The names of the subcommands. A program of such a name runs only if `--` comes before it.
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
PROBE is tcp://HOST:PORT, http(s)://HOST:PORT/PATH [-H 'NAME: VALUE']..., grpc://HOST:PORT[/SERVICE],
unix:///PATH, file:///PATH[?max-age=30s], exec:COMMAND, process:NAME, pidfile:PATH or notify.

Exit codes: the child's own; 69 a dependency never came up; 74 output was lost; 78 rejected by
preflight; 121 not ready in time; 122 stuck shutdown; 123 fatal line; 124 unhealthy;
125 wrong flags or policy; 126 cannot execute; 127 not found.";

pub fn command() -> Command {
    let program = Arg::new("command").value_name("COMMAND").help("The program to run, and its arguments");
    let program = program.num_args(1..).trailing_var_arg(true).value_parser(value_parser!(OsString));
    Command::new("unwedge")
        .no_binary_name(true)
        .args_override_self(true)
        .arg(program)
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .override_usage("unwedge [OPTIONS] [--] COMMAND [ARG]...\n       unwedge SUBCOMMAND ...")
        .after_help(AFTER_HELP)
        .bin_name("unwedge")
        .disable_help_subcommand(true)
        .subcommand_help_heading("Subcommands")
        .args(flags::arguments())
        .subcommand(
            Command::new("check").about("Check the environment, or files and manifests, and run nothing").defer(check),
        )
        .subcommand(Command::new("show").about("Print a config file as its program will read it, in JSON").defer(show))
        .subcommand(
            Command::new("explain").about("Say why a process tree is stuck, and leave it running").defer(explain),
        )
        .subcommand(Command::new("watch").about("Supervise a process that something else started").defer(watch))
        .subcommand(Command::new("install").about("Copy this program to DIR/unwedge").defer(install))
        .subcommand(Command::new("inject").about("Add unwedge to a manifest's workloads, or remove it").defer(inject))
        .subcommand(Command::new("draft").about("Print a starter policy").defer(draft))
        .subcommand(Command::new("profiles").about("List the built-in profiles, or print one").arg(name("NAME")))
        .subcommand(Command::new("rules").about("List the rules, or explain one").arg(name("ID")))
        .subcommand(Command::new("schema").about("Print the JSON Schema of a policy, for editors"))
        .subcommand(Command::new("completions").about("Print a shell's completion script").defer(completions))
        .subcommand(Command::new("man").about("Print the manual page, in roff"))
}

fn name(value: &'static str) -> Arg {
    Arg::new("name").value_name(value)
}

fn file(help: &'static str) -> Arg {
    Arg::new("file").value_name("FILE").value_parser(value_parser!(PathBuf)).help(help)
}

fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

fn read_as() -> Arg {
    option("as", "FORMAT", "Read FILE in this format, whatever its name").value_parser(Format::NAMES).ignore_case(true)
}

fn check(command: Command) -> Command {
    let env_file = option("env-file", "FILE", "Take the variables from a .env file, in place of our own");
    command
        .arg(
            file("Files, directories, or - for stdin; with none, the environment and the policy's files")
                .num_args(1..)
                .action(ArgAction::Append),
        )
        .arg(read_as())
        .arg(env_file.value_parser(value_parser!(PathBuf)))
        .arg(option("format", "FORMAT", "How to print the findings").value_parser(["text", "json", "sarif", "github"]))
        .arg(switch("lenient", "Pass over a FILE that may be a template or a dialect, as in a directory"))
        .arg(switch("fix", "Print FILE with the faults corrected that have one remedy").requires("file"))
        .arg(switch("write", "With --fix, replace each file").requires("fix"))
        .args(flags::arguments())
}

fn show(command: Command) -> Command {
    command.arg(file("A file, or - for stdin").required(true)).arg(read_as())
}

fn explain(command: Command) -> Command {
    command
        .arg(Arg::new("process").value_name("PID|NAME").help("Its pid, or its program, script, jar or main class"))
        .arg(option("pid", "N", "The process, as `watch` takes it"))
        .arg(option("name", "NAME", "Its name, as `watch` takes it"))
        .arg(
            option("container-id", "ID", "The first process of this container")
                .value_parser(NonEmptyStringValueParser::new()),
        )
        .group(ArgGroup::new("subject").args(["process", "pid", "name", "container-id"]).required(true))
        .arg(option("format", "FORMAT", "How to print it").value_parser(["text", "json"]))
}

fn watch(command: Command) -> Command {
    command
        .arg(option("pid", "N", "The process to watch"))
        .arg(option("name", "NAME", "Its program, script, jar or main class; the next of that name is watched too"))
        .args(flags::arguments())
}

fn install(command: Command) -> Command {
    let directory = Arg::new("directory").value_name("DIR").help("The directory, which is made if it is missing");
    command.arg(directory.required(true).value_parser(value_parser!(PathBuf)))
}

pub fn inject(command: Command) -> Command {
    let container = "Wrap only the containers of this name [default: all but init containers]";
    let entrypoint = "What the image runs, as words or a JSON array, for a container with no `command`";
    let resources = "What the init container asks for at most [default: cpu=50m,memory=32Mi]";
    command
        .arg(file("A manifest in YAML or JSON; with - or none, stdin"))
        .arg(option("image", "IMAGE", "The init container's image, with /unwedge in it [default: localhost/unwedge]"))
        .arg(option("container", "[WORKLOAD/]NAME", container).action(ArgAction::Append))
        .arg(option("entrypoint", "[NAME=]COMMAND", entrypoint).action(ArgAction::Append))
        .arg(option("init-resources", "NAME=QUANTITY,...", resources).action(ArgAction::Append))
        .arg(option("lock", "FILE", "Take entrypoints and stop signals from what `kubectl unwedge lock` printed"))
        .arg(switch("skip-unknown", "Leave alone, with a warning, what cannot be wrapped"))
        .arg(switch("image-volume", "Mount the image as a volume, in place of an init container"))
        .arg(switch("undo", "Remove what inject added"))
        .arg(switch("write", "Replace FILE, and print nothing").requires("file"))
        .args(flags::arguments())
}

fn completions(command: Command) -> Command {
    command.arg(Arg::new("shell").value_name("SHELL").required(true).value_parser(value_parser!(Shell)))
}

fn draft(command: Command) -> Command {
    let formats = Vec::from_iter(Format::NAMES.into_iter().chain(["help"]));
    let read_as = read_as().help("Read FILE in this format, or as the --help of a program").value_parser(formats);
    command.arg(file("A .env file, a manifest, a config file or a help text; with none, the environment")).arg(read_as)
}
