//! The second program, `kubectl-unwedge`. Nothing in the init uses this module.

mod api;
mod explain;
mod locking;
mod record;
mod registry;
mod status;
mod webhook;

use clap::{ArgMatches, Command};

use crate::cli::Usage;
use crate::report::log;
use crate::report::sink::{self, FlushLimit};

/// The exit code for wrong flags, and for work that could not be done.
const FAILED: u8 = 125;

/// Runs `kubectl-unwedge`, and returns its exit code.
pub fn run() -> u8 {
    log::route_panics();
    // Both clients leave the choice of cryptography to the program.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, and the other provider needs a C toolchain for musl"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let done = match command().try_get_matches() {
        Ok(matches) => tokio::runtime::Runtime::new()
            .map_err(|error| Usage(format!("cannot start: {error}")))
            .and_then(|runtime| {
                let done = runtime.block_on(dispatch(&matches));
                runtime.shutdown_background();
                done
            }),
        Err(help) if !help.use_stderr() => {
            sink::STDOUT.push(help.to_string().as_bytes());
            Ok(0)
        }
        Err(mistake) => Err(crate::cli::on_one_line(&mistake)),
    };
    let code = done.unwrap_or_else(|Usage(mistake)| {
        log::warn(&mistake);
        FAILED
    });
    sink::flush(FlushLimit::ENDLESS);
    match sink::STDOUT.failure() {
        Some(error) if code == 0 => {
            log::warn(&format!("cannot write to stdout: {error}"));
            sink::flush(FlushLimit::AFTER_FAILURE);
            FAILED
        }
        _ => code,
    }
}

fn command() -> Command {
    Command::new("kubectl-unwedge")
        .bin_name("kubectl unwedge")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Put unwedge in front of a cluster's pods, and say why any of them died")
        .args_override_self(true)
        .disable_help_subcommand(true)
        .subcommands([locking::lock_command(), locking::inject_command()])
        .subcommands([record::why::command(), explain::command(), webhook::command(), record::controller::command()])
}

/// Each subcommand has a module with a `command` that defines it, and a `run` that returns its exit code.
async fn dispatch(matches: &ArgMatches) -> Result<u8, Usage> {
    match matches.subcommand() {
        Some(("lock", matches)) => locking::lock(matches).await,
        Some(("inject", matches)) => locking::inject(matches).await,
        Some(("why", matches)) => record::why::run(matches).await,
        Some(("explain", matches)) => explain::run(matches).await,
        Some(("webhook", matches)) => webhook::run(matches).await,
        Some(("controller", matches)) => record::controller::run(matches).await,
        Some((name, _)) => Err(Usage(format!("there is no command {name}"))),
        None => Err(Usage("no command was given; see `kubectl unwedge --help`".to_owned())),
    }
}
