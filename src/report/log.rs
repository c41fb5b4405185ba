//! Logs our own lines on stderr, as text or JSON, through `tracing`. A healthy run logs nothing, so without `--verbose`
//! the subscriber is not set up until the first line.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, OnceLock, PoisonError};

use tracing::Level;
use tracing_subscriber::fmt::format::debug_fn;

use super::{Report, findings, names, sink};
use crate::lifecycle::{Event, Observation, Stage, Stop};
use crate::policy::{LogFormat, Output};
use crate::preflight::Finding;
use crate::text::escape;

static STYLE: Mutex<(LogFormat, Level)> = Mutex::new((LogFormat::Text, Level::WARN));

pub(super) fn configure(output: &Output) {
    let level = if output.verbose { Level::INFO } else { Level::WARN };
    *STYLE.lock().unwrap_or_else(PoisonError::into_inner) = (output.log_format, level);
    if output.verbose {
        subscribe();
    }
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

/// Sets the subscriber up if that has not been done, and returns its format. Text shows only the message of each event,
/// and JSON also shows its fields.
fn subscribe() -> LogFormat {
    static FORMAT: OnceLock<LogFormat> = OnceLock::new();
    *FORMAT.get_or_init(|| {
        let (format, level) = *STYLE.lock().unwrap_or_else(PoisonError::into_inner);
        let builder = tracing_subscriber::fmt().with_max_level(level).with_writer(|| Queue);
        let message_only = debug_fn(|line, field, value| match field.name() {
            "message" => write!(line, "{value:?}"),
            _ => Ok(()),
        });
        let _ = match format {
            LogFormat::Json => {
                builder.json().flatten_event(true).with_current_span(false).with_span_list(false).try_init()
            }
            LogFormat::Text => {
                builder.without_time().with_level(false).with_target(false).fmt_fields(message_only).try_init()
            }
        };
        format
    })
}

pub fn is_verbose() -> bool {
    STYLE.lock().unwrap_or_else(PoisonError::into_inner).1 == Level::INFO
}

fn is_json() -> bool {
    subscribe() == LogFormat::Json
}

pub fn has_colour(stream: impl IsTerminal) -> bool {
    let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    stream.is_terminal() && !is_refused && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Masks and escapes a message, and in the text format puts our name before it.
pub fn line(message: &str) -> String {
    let message = escape(&names::mask(message));
    if is_json() { message } else { format!("unwedge: {message}") }
}

pub fn warn(message: &str) {
    let line = line(message);
    tracing::warn!(target: "unwedge", "{line}");
}

/// Logs under `--verbose` only. The fields come first, as in `detail!(pid = 7; "started {name}")`.
macro_rules! detail {
    ($($field:ident = $value:expr),+; $($message:tt)+) => {
        tracing::info!(target: "unwedge", $($field = $value,)+ "{}", $crate::report::log::line(&format!($($message)+)))
    };
}
pub(crate) use detail;

/// Logs an event of the lifecycle and the phase that it led to. Periodic events, such as ticks, are left out.
pub fn event(event: Event, phase: Stage) {
    let phase = phase.name();
    match event {
        Event::Tick | Event::ExitAtWork | Event::ExitStandsStill | Event::Looked(_) | Event::Mirrored { .. } => {}
        Event::Health(Observation::Heartbeat | Observation::Probed { .. } | Observation::ErrorsOver) => {}
        Event::Health(observation) => detail!(event = "health", phase = phase; "event: {observation:?}"),
        Event::ChildExited(code) => detail!(event = "child-exited", phase = phase, code = code; "event: {event:?}"),
        Event::Stopping(Stop::Requested(signal)) => {
            detail!(event = "stop-from-outside", phase = phase, signal = signal; "event: {event:?}")
        }
        Event::Stopping(_) => detail!(event = "stop-from-inside", phase = phase; "event: {event:?}"),
        Event::Revived | Event::ExitOver => detail!(event = "stop-withdrawn", phase = phase; "event: {event:?}"),
        Event::Diagnosed { .. } => detail!(event = "diagnosed", phase = phase; "event: {event:?}"),
        Event::AllExited => detail!(event = "all-exited", phase = phase; "event: {event:?}"),
        Event::Dismissed => detail!(event = "dismissed", phase = phase; "event: {event:?}"),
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
        // This bypasses the subscriber, which would escape our colour codes.
        sink::STDERR.push_lines((findings::text(finding, has_colour(io::stderr())) + "\n").as_bytes());
    }
}

pub fn report(report: &Report) {
    let Report { exit_code, summary, cause, last_output, .. } = report;
    let is_failure = exit_code.is_some_and(|code| code != 0);
    if is_json() {
        let last_output = (!last_output.is_empty()).then(|| last_output.join("\n"));
        let sign = report.sign.map(|sign| sign.name());
        failure_or_warning!(
            is_failure,
            outcome = report.outcome.name(),
            exit_code,
            sign,
            cause,
            last_output,
            "{summary}"
        );
    } else {
        failure_or_warning!(is_failure, "{}", report.log_text(io::stderr().is_terminal()));
    }
}

/// Logs a panic by its thread and place only. The default hook writes straight to stderr, which may block, and prints
/// the panic's message, which may quote a secret.
pub fn route_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        let thread = std::thread::current();
        let name = thread.name().unwrap_or("main");
        sink::STDERR
            .push_lines(format!("unwedge: internal error in thread {name}{place}; please report it\n").as_bytes());
    }));
}
