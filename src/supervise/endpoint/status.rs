//! What the endpoint tells: the stage, and counts and times. It holds no text, so nothing private.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::lifecycle::{Sign, Stage};
use crate::preflight::Finding;
use crate::report::Outcome;

const VERDICTS: [Outcome; 4] = [Outcome::StartupStall, Outcome::StuckShutdown, Outcome::FatalLog, Outcome::Unhealthy];

#[derive(Clone, Default)]
pub struct Status(Arc<Mutex<Figures>>);

#[derive(Default)]
struct Figures {
    stage: Stage,
    startup: Stopwatch,
    stop: Stopwatch,
    restarts: u64,
    probe_failures: u64,
    verdicts: [u64; VERDICTS.len()],
    /// How often each sign has held, and whether it stands now.
    signs: [(u64, bool); Sign::ALL.len()],
    errors: usize,
    warnings: usize,
}

#[derive(Default)]
struct Stopwatch {
    counted: Duration,
    since: Option<Instant>,
}

impl Stopwatch {
    fn run(&mut self, is_running: bool) {
        *self = Self { counted: self.read(), since: is_running.then(Instant::now) };
    }

    fn read(&self) -> Duration {
        self.counted + self.since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

impl Status {
    fn figures(&self) -> MutexGuard<'_, Figures> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stage(&self) -> Stage {
        self.figures().stage
    }

    pub fn enter(&self, stage: Stage) {
        let mut figures = self.figures();
        let last = std::mem::replace(&mut figures.stage, stage);
        if last == stage {
            return;
        }
        if last == Stage::Waiting {
            figures.startup = Stopwatch::default();
        }
        figures.startup.run(stage == Stage::Starting);
        let was_stopping = figures.stop.since.is_some();
        let is_stopping = matches!(stage, Stage::Stopping | Stage::Exiting) || was_stopping && stage == Stage::Wedged;
        if is_stopping && !was_stopping {
            figures.stop = Stopwatch::default();
        }
        figures.stop.run(is_stopping);
    }

    pub fn count_restart(&self) {
        self.figures().restarts += 1;
        Sign::ALL.into_iter().for_each(|sign| self.lower_sign(sign));
    }

    pub fn raise_sign(&self, sign: Sign) {
        let (count, stands) = &mut self.figures().signs[sign as usize];
        *count += u64::from(!*stands);
        *stands = true;
    }

    pub fn lower_sign(&self, sign: Sign) {
        self.figures().signs[sign as usize].1 = false;
    }

    pub fn count_probe_failure(&self) {
        self.figures().probe_failures += 1;
    }

    pub fn count_verdict(&self, outcome: Outcome) {
        VERDICTS.iter().position(|known| *known == outcome).inspect(|&at| self.figures().verdicts[at] += 1);
    }

    pub fn set_findings(&self, findings: &[Finding]) {
        let (mut figures, errors) = (self.figures(), findings.iter().filter(|finding| finding.is_error()).count());
        (figures.errors, figures.warnings) = (errors, findings.len() - errors);
    }

    /// In Prometheus' text format.
    pub fn metrics(&self) -> String {
        let figures = self.figures();
        let labelled = |label: &str, name: &str, value: u64| format!("{{{label}=\"{name}\"}} {value}");
        let seconds = |watch: &Stopwatch| [format!(" {:.3}", watch.read().as_secs_f64())];
        let phases = Stage::ALL.map(|(stage, name)| labelled("phase", name, (stage == figures.stage).into()));
        let verdicts =
            VERDICTS.iter().zip(figures.verdicts).map(|(outcome, count)| labelled("outcome", outcome.name(), count));
        let findings = [("error", figures.errors), ("warning", figures.warnings)];
        let per_sign = |value: fn((u64, bool)) -> u64| {
            Sign::ALL.map(|sign| labelled("sign", sign.name(), value(figures.signs[sign as usize])))
        };
        [
            family("build_info", "The version of unwedge.", &[labelled("version", env!("CARGO_PKG_VERSION"), 1)]),
            family("phase", "1 for the phase that the program is in.", &phases),
            family(
                "startup_duration_seconds",
                "The latest start-up, or as much as has passed, less standby.",
                &seconds(&figures.startup),
            ),
            family("stop_duration_seconds", "The latest stop, or as much as has passed.", &seconds(&figures.stop)),
            family(
                "restarts_total",
                "Restarts in place, or new targets of a sidecar.",
                &[format!(" {}", figures.restarts)],
            ),
            family("probe_failures_total", "Failed liveness probes.", &[format!(" {}", figures.probe_failures)]),
            family("verdicts_total", "Verdicts, observed ones included.", &verdicts.collect::<Vec<_>>()),
            family("signs_total", "Signs that have held for the wedge timeout.", &per_sign(|(count, _)| count)),
            family("sign", "1 for each sign that stands now.", &per_sign(|(_, stands)| stands.into())),
            family(
                "findings",
                "What the latest preflight found.",
                &findings.map(|(name, count)| labelled("severity", name, count as u64)),
            ),
        ]
        .concat()
    }
}

fn family(name: &str, help: &str, samples: &[String]) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let samples: String = samples.iter().map(|sample| format!("unwedge_{name}{sample}\n")).collect();
    format!("# HELP unwedge_{name} {help}\n# TYPE unwedge_{name} {kind}\n{samples}")
}
