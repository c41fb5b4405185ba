//! The flags, variables and defaults of dumb-init 1.2.5.

use std::ffi::c_int;

use super::getopt::{Getopt, leading_number};
use super::{ABOUT_US, Parsed, Personality, Reply, VERSION, shown, variable};
use crate::policy::{ExecCodes, InitBehaviour, Leftovers, Placement, Process};
use crate::sys::Invocation;
use crate::sys::signal::{JOB_CONTROL, LAST_STANDARD};

const LONG: &[(&str, char)] =
    &[("single-child", 'c'), ("rewrite", 'r'), ("verbose", 'v'), ("version", 'V'), ("help", 'h')];
const FLAGS: &str = "  -c, --single-child  Start no session, and signal the child alone [DUMB_INIT_SETSID=0]
  -r, --rewrite S:R   Forward signal number S as R, or drop it if R is 0
  -v, --verbose       Log each event [DUMB_INIT_DEBUG=1]
  -V, --version       Print the version of dumb-init that is matched
  -h, --help          Print this help";
const BAD_REWRITE: &str = "Usage: -r option takes <signum>:<signum>, where <signum> is between 1 and 31.
This option can be specified multiple times.
Use --help for full usage.
";

pub fn parse(invocation: &Invocation) -> Parsed<'_> {
    let answer = |text| Err(Reply { text, is_for_stderr: true, code: 0 });
    let name = || shown(invocation.name);
    let usage = || format!("Usage: {} [option] program [args]", name());

    let mut has_session = variable(invocation, "DUMB_INIT_SETSID") != Some(b"0");
    let mut is_verbose = variable(invocation, "DUMB_INIT_DEBUG") == Some(b"1");
    let mut rewrites = Vec::new();
    let mut flags = Getopt::new("cvVhr:", LONG, &invocation.args);
    for flag in &mut flags {
        match flag.map_err(|mistake| Reply::mistake(format!("{}: {mistake}\n", name())))? {
            ('c', _) => has_session = false,
            ('v', _) => is_verbose = true,
            ('r', value) => rewrites.push(rewrite(value).ok_or_else(|| Reply::mistake(BAD_REWRITE.to_owned()))?),
            ('V', _) => return answer("dumb-init v1.2.5\n".to_owned()),
            _ => {
                let about = format!("This is unwedge {VERSION}, standing in for dumb-init.");
                return answer(format!("{}\n\n{about}\n\n{FLAGS}\n\n{ABOUT_US}\n", usage()));
            }
        }
    }
    if flags.rest.is_empty() {
        return Err(Reply::mistake(format!("{}\nTry {} --help for full usage.\n", usage(), name())));
    }

    // In a session of its own, the child's process group is orphaned, and only SIGSTOP can stop such a
    // group.
    let stops = JOB_CONTROL.into_iter().filter(|_| has_session).map(|number| (number, libc::SIGSTOP));
    let behaviour = InitBehaviour {
        placement: if has_session { Placement::Session } else { Placement::Shared },
        rewrites: stops.chain(rewrites).chain([(libc::SIGCHLD, 0)]).collect(),
        leftovers: if has_session { Leftovers::Dismiss } else { Leftovers::Spare },
        resets_signals: true,
        suspends_at_once: true,
        leaves_directory: true,
        exec_codes: ExecCodes { missing: 2, denied: 2, other: 2, no_process: 1 },
        exec_failure_tag: Some("[dumb-init]"),
    };
    let process = Process { signal_group: has_session, behaviour, ..Process::default() };
    Ok((flags.rest, Personality { process, is_verbose, no_reaper_warning: None }))
}

fn rewrite(value: &[u8]) -> Option<(c_int, c_int)> {
    let (from, rest) = leading_number(value)?;
    let (to, _) = leading_number(rest.strip_prefix(b":")?)?;
    ((1..=LAST_STANDARD).contains(&from) && (0..=LAST_STANDARD).contains(&to)).then_some((from, to))
}
