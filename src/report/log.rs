//! Our own lines on stderr, as text or JSON. A healthy run has none, so the subscriber is set up
//! only for the first.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, Once, PoisonError};

use super::{Report, findings, sink};
use crate::lifecycle::{Event, Observation};
use crate::policy::{LogFormat, Output};
use crate::preflight::Finding;
use crate::text::escape;

#[derive(Clone, Copy)]
struct Style {
    format: LogFormat,
    is_verbose: bool,
}

static STYLE: Mutex<Style> = Mutex::new(Style { format: LogFormat::Text, is_verbose: false });

pub(super) fn configure(output: &Output) {
    *STYLE.lock().unwrap_or_else(PoisonError::into_inner) =
        Style { format: output.log_format, is_verbose: output.verbose };
}

fn style() -> Style {
    *STYLE.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Queue;

impl io::Write for Queue {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        sink::STDERR.push_lines(lines);
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes sure of a subscriber, and says whether it writes JSON.
fn is_json() -> bool {
    static INSTALLED: Once = Once::new();
    let is_json = style().format == LogFormat::Json;
    INSTALLED.call_once(|| {
        let builder = tracing_subscriber::fmt().with_writer(|| Queue);
        let _ = if is_json {
            builder.json().flatten_event(true).with_current_span(false).with_span_list(false).try_init()
        } else {
            builder.without_time().with_level(false).with_target(false).try_init()
        };
    });
    is_json
}

pub fn has_colour(stream: impl IsTerminal) -> bool {
    let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    stream.is_terminal() && !is_refused && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

fn line(message: &str) -> String {
    if is_json() { escape(message) } else { format!("unwedge: {}", escape(message)) }
}

pub fn warn(message: &str) {
    let line = line(message);
    tracing::warn!(target: "unwedge", "{line}");
}

/// Logs under `--verbose` only.
pub fn detail(message: impl FnOnce() -> String) {
    if style().is_verbose {
        let line = line(&message());
        tracing::info!(target: "unwedge", "{line}");
    }
}

/// Logs an event of the lifecycle under `--verbose`, unless it is of a kind that comes all the time.
pub fn event(event: Event) {
    let is_routine = matches!(
        event,
        Event::Tick
            | Event::ExitAtWork
            | Event::ExitStandsStill
            | Event::Health(Observation::Heartbeat | Observation::Probed { .. })
    );
    match event {
        _ if is_routine => {}
        Event::Health(observation) => detail(|| format!("event: {observation:?}")),
        Event::ChildExited(code) => detail(|| format!("event: ChildExited({code})")),
        Event::Stopping(stop) => detail(|| format!("event: Stopping({stop:?})")),
        _ => detail(|| format!("event: {event:?}")),
    }
}

macro_rules! failure_or_warning {
    ($is_failure:expr, $($fields:tt)+) => {
        if $is_failure {
            tracing::error!(target: "unwedge", $($fields)+)
        } else {
            tracing::warn!(target: "unwedge", $($fields)+)
        }
    };
}

pub fn finding(finding: &Finding) {
    let Finding { subject, message, cause, fix, location, .. } = finding;
    if is_json() {
        let (rule, file, line) = (finding.rule.name(), location.file.as_deref(), location.line);
        failure_or_warning!(finding.is_error(), rule, subject, file, line, cause, fix, "{}", escape(message));
    } else {
        // Not through the subscriber, which would escape our own colours.
        sink::STDERR.push_lines((findings::text(finding, has_colour(io::stderr())) + "\n").as_bytes());
    }
}

pub fn report(report: &Report) {
    let Report { exit_code, summary, cause, last_output, .. } = report;
    let is_failure = exit_code.is_some_and(|code| code != 0);
    if is_json() {
        let last_output = (!last_output.is_empty()).then(|| last_output.join("\n"));
        failure_or_warning!(is_failure, outcome = report.outcome.name(), exit_code, cause, last_output, "{summary}");
    } else {
        failure_or_warning!(is_failure, "{}", report.log_text(io::stderr().is_terminal()));
    }
}

/// The default hook writes straight to stderr, which may block, and its message may quote a secret.
pub fn route_panics() {
    std::panic::set_hook(Box::new(|panic| {
        // The static build keeps no places, so there the thread is all that can be told.
        let place = panic.location().filter(|place| place.line() > 0).map(|place| format!(" at {place}"));
        let (thread, place) = (std::thread::current(), place.unwrap_or_default());
        let name = thread.name().unwrap_or("main");
        sink::STDERR
            .push_lines(format!("unwedge: internal error in thread {name}{place}; please report it\n").as_bytes());
    }));
}
