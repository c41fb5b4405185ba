//! The flags, variables and defaults of tini 0.19, which is also Docker's docker-init.

use super::getopt::{Getopt, is_flag, leading_number};
use super::{ABOUT_US, Parsed, Personality, Reply, VERSION, shown, variable};
use crate::cli::CommandLine;
use crate::policy::{ExecCodes, ExitCode, Leftovers, Manner, Placement, Process, SignalName};
use crate::sys::Invocation;
use crate::text;

const NO_REAPER: &str = "not PID 1 and not a subreaper, so zombie reaping won't work; pass -s or set TINI_SUBREAPER";
const FLAGS: &str = "  -s         Adopt orphans when not PID 1 [TINI_SUBREAPER]
  -g         Forward signals to the child's process group [TINI_KILL_PROCESS_GROUP]
  -e N       Exit with 0 when the child exits with N
  -p SIGNAL  Receive SIGNAL, such as SIGTERM, when our parent dies
  -w         Log each orphan that is reaped
  -v         Log each event [TINI_VERBOSITY]
  -l         Print the licence
  -h         Print this help
  --version  Print the version";

pub fn parse(invocation: &Invocation) -> Parsed<'_> {
    let answer = |text| Err(Reply { text, is_for_stderr: false, code: 0 });
    let help = || {
        let usage = format!("Usage: {} [OPTIONS] [--] PROGRAM [ARGS]", shown(invocation.name));
        format!("{usage}\n\nThis is unwedge {VERSION}, standing in for tini.\n\n{FLAGS}\n\n{ABOUT_US}\n")
    };
    let mistake = |what: String| Reply::mistake(format!("{}: {what}\n{}", shown(invocation.name), help()));
    if invocation.args == [c"--version"] {
        // Docker reads the part before " - ".
        return answer(format!("tini version 0.19.0 - unwedge {VERSION}\n"));
    }

    let (mut process, mut verbosity) = (Process { manner: manner(), ..Process::default() }, 1);
    let mut flags = Getopt::new("sgwvlhe:p:", &[], &invocation.args);
    for flag in &mut flags {
        let (letter, value) = flag.map_err(mistake)?;
        let given = text::quote(&text::without_values(&String::from_utf8_lossy(value)));
        let not = |what| mistake(format!("-{letter}: {given} is not {what}"));
        match letter {
            's' => process.subreaper = Some(true),
            'g' => process.signal_group = true,
            'w' => process.warn_reaped = true,
            'v' => verbosity += 1,
            'e' => process.success_codes.0.push(exit_code(value).ok_or_else(|| not("an exit code from 0 to 255"))?),
            'p' => process.parent_death_signal = Some(signal(value).ok_or_else(|| not("a name such as SIGTERM"))?),
            'l' => {
                return answer(format!("This is unwedge {VERSION}, licensed under {}.\n", env!("CARGO_PKG_LICENSE")));
            }
            _ => return answer(help()),
        }
    }
    if flags.rest.is_empty() {
        return Err(mistake("no program was given".to_owned()));
    }

    let is_set = |name| variable(invocation, name).is_some();
    process.subreaper = process.subreaper.or(is_set("TINI_SUBREAPER").then_some(true));
    process.signal_group |= is_set("TINI_KILL_PROCESS_GROUP");
    if let Some(level) = variable(invocation, "TINI_VERBOSITY") {
        verbosity = leading_number(level).map_or(0, |(number, _)| number.cast_unsigned());
    }
    process.warn_reaped &= verbosity > 0;
    let command = if flags.has_met_dashes || is_set("POSIXLY_CORRECT") { flags.rest } else { less_dashes(flags.rest) };
    let no_reaper_warning = (verbosity > 0).then_some(NO_REAPER);
    Ok((command, Personality { process, is_verbose: verbosity > 1, no_reaper_warning }))
}

fn manner() -> Manner {
    Manner {
        placement: Placement::Foreground,
        rewrites: vec![(libc::SIGCHLD, 0), (libc::SIGTTIN, 0), (libc::SIGTTOU, 0)],
        leftovers: Leftovers::Spare,
        exec_codes: ExecCodes { missing: 127, denied: 126, other: 1, no_process: 1 },
        ..Manner::default()
    }
}

/// tini's documented form is `PROGRAM -- ARGS`. After a flag of the program's own, which tini would
/// have swallowed or refused, the `--` is the program's too.
fn less_dashes(command: CommandLine<'_>) -> CommandLine<'_> {
    match command.iter().position(|word| is_flag(word)) {
        Some(at) if command[at] == c"--" => [&command[..at], &command[at + 1..]].concat().leak(),
        _ => command,
    }
}

fn exit_code(value: &[u8]) -> Option<ExitCode> {
    match leading_number(value) {
        Some((number, b"")) => number.try_into().ok().map(ExitCode),
        _ => value.is_empty().then_some(ExitCode(0)),
    }
}

fn signal(name: &[u8]) -> Option<SignalName> {
    str::from_utf8(name).ok()?.parse().ok().map(SignalName)
}
