//! The watchdog as a state machine: events and `now` in, actions and the next deadline out.
//! It does no I/O and reads no clock, so every deadline is testable in virtual time.

mod liveness;
mod restart;
mod stage;
mod verdict;
mod watch;

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

pub use restart::{Restart, Streak};
pub use stage::Stage;
pub use verdict::{Ending, Stop, Symptom, Verdict};
use watch::{Alarm, Watch};

/// How long a process gets to vanish after SIGKILL. One in uninterruptible I/O never does.
const KILL_WAIT: Duration = Duration::from_secs(5);

/// The limits in force. `None` is "never".
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub startup: Option<Duration>,
    pub fatal: Option<Duration>,
    pub stop_from_outside: Option<Duration>,
    pub stop_from_inside: Option<Duration>,
    pub kill_after: Option<Duration>,
    /// Between one WATCHDOG=1 and the next.
    pub heartbeat: Option<Duration>,
    pub probe_failures: u32,
    pub restart: Restart,
    pub max_restarts: u32,
    /// Whether the child is ready only once an event says so.
    pub awaits_ready: bool,
    pub wait_all: bool,
    pub observe: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Event {
    Ready,
    Standby,
    Active,
    Fatal,
    Recovered,
    /// The liveness probe at `index` was tried.
    Probed {
        index: usize,
        has_passed: bool,
    },
    /// sd_notify's WATCHDOG=1, WATCHDOG=trigger, WATCHDOG_USEC and EXTEND_TIMEOUT_USEC.
    Heartbeat,
    Triggered,
    HeartbeatLimit(Duration),
    Extend(Duration),
    /// Somebody asked for a stop, or the child began one.
    Stopping(Stop),
    /// The child says that it is ready, and so takes back a stop that it announced.
    Revived,
    /// The JVM that was exiting has ended, or was not exiting after all.
    JvmSettled,
    /// With the code that passes through: its own, or 128 + the signal.
    ChildExited(u8),
    /// The child and all its descendants have ended.
    AllExited,
    /// The child's lines can no longer be read, so no deadline may wait for one.
    Deaf,
    /// A sidecar was told to stop, which is no concern of its target's.
    Dismissed,
    /// Time has passed.
    Tick,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    /// Gather evidence and report it, before the actions that follow.
    Condemn(Verdict),
    /// Report what would have been killed.
    Observe(Verdict),
    /// Report a stop whose deadline is the sender's, before the sender's SIGKILL.
    ReportSlowStop(Stop, Duration),
    /// Say that descendants outlived the child and their time.
    ReportLeftovers,
    TerminateChild,
    TerminateDescendants,
    KillAll,
    /// Say that restart number `count` follows this pause.
    ReportRestart {
        ending: Ending,
        count: u32,
        pause: Duration,
    },
    /// Say why no restart follows: the limit is reached, or we only observe.
    ReportNoRestart,
    /// Run preflight again, and start the child anew.
    Restart(Streak),
    Exit(Ending),
}

#[derive(Debug, Clone, Copy)]
enum Phase {
    Running,
    /// The child has ended, and under `--wait-all` its descendants are the program.
    Lingering(Ending),
    /// The child has ended on a stop from outside, whose deadline the descendants inherit.
    Finishing(Ending),
    /// SIGTERM has been sent.
    Terminating(Ending, Option<Instant>),
    /// SIGKILL has been sent.
    Killing(Ending, Instant),
    /// Nothing is left of the child, and a restart is due.
    BackingOff(Ending, Instant),
    Over,
}

/// Decides what happens next.
pub struct Lifecycle {
    limits: Limits,
    phase: Phase,
    watch: Watch,
    streak: Streak,
}

impl Lifecycle {
    pub fn new(limits: Limits, streak: Streak, now: Instant) -> Self {
        Self { limits, phase: Phase::Running, watch: Watch::new(limits, now), streak }
    }

    /// When the next [`Event::Tick`] is due. None: sleep until an event.
    pub fn next_deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Running | Phase::Lingering(_) | Phase::Finishing(_) => self.watch.next().map(|(at, _)| at),
            Phase::Terminating(_, until) => until,
            Phase::Killing(_, until) | Phase::BackingOff(_, until) => Some(until),
            Phase::Over => None,
        }
    }

    /// Whether the child is still being judged, so that its markers matter.
    pub fn is_watching(&self) -> bool {
        matches!(self.phase, Phase::Running | Phase::Lingering(_))
    }

    /// Whether the child has yet to be ready.
    pub fn is_starting(&self) -> bool {
        self.is_watching() && self.watch.is_starting()
    }

    /// Whether liveness probes count now.
    pub fn is_probing(&self) -> bool {
        self.is_watching() && self.watch.is_probing()
    }

    pub fn stage(&self) -> Stage {
        match self.phase {
            Phase::Running | Phase::Lingering(_) | Phase::Finishing(_) => self.watch.stage(),
            Phase::Terminating(Ending::Verdict(_), _) | Phase::Killing(Ending::Verdict(_), _) => Stage::Wedged,
            Phase::Terminating(..) | Phase::Killing(..) | Phase::Over => Stage::Stopping,
            Phase::BackingOff(..) => Stage::BackingOff,
        }
    }

    pub fn handle(&mut self, event: Event, now: Instant) -> Vec<Action> {
        use Phase::*;
        if self.is_watching() {
            self.watch.note_health(now);
        }
        match (self.phase, event) {
            (Over, _) => vec![],
            (_, Event::Tick) if self.next_deadline().is_none_or(|due| now < due) => vec![],

            (Running, Event::Dismissed) => self.exit(Ending::Exited(0)),
            (
                Lingering(ending)
                | Finishing(ending)
                | Terminating(ending, _)
                | Killing(ending, _)
                | BackingOff(ending, _),
                Event::Dismissed,
            ) => self.exit(ending),

            (Running, Event::ChildExited(code)) => self.child_exited(code, now),
            (Running | Lingering(_) | Finishing(_), Event::Tick) => self.ring(now),
            (Running, _) => self.note(event, now),

            (Lingering(ending) | Finishing(ending), Event::AllExited) => self.conclude(ending, now),
            (Lingering(ending), Event::Stopping(Stop::Requested(_))) => {
                self.watch.note(event, now);
                self.enter(Finishing(ending), [Action::TerminateDescendants])
            }
            (Lingering(_), _) => self.note(event, now),
            (Finishing(_), _) => vec![],

            (Terminating(ending, _) | Killing(ending, _), Event::AllExited) => self.conclude(ending, now),
            (Terminating(..) | Killing(..), Event::Stopping(Stop::Requested(_))) => self.note(event, now),
            (Terminating(..), Event::ChildExited(_)) => vec![Action::TerminateDescendants],
            (Terminating(ending, _), Event::Tick) => self.time_is_up(ending, now),
            (Terminating(..), _) => vec![],

            // What SIGKILL could not end may hold a port or a lock, so no restart follows.
            (Killing(ending, _), Event::Tick) => self.exit(ending),
            (Killing(..), _) => vec![],

            (BackingOff(ending, _), Event::Stopping(Stop::Requested(_))) => self.exit(ending),
            (BackingOff(..), Event::Tick) => self.enter(Over, [Action::Restart(self.streak)]),
            (BackingOff(..), _) => vec![],
        }
    }

    fn note(&mut self, event: Event, now: Instant) -> Vec<Action> {
        self.watch.note(event, now);
        vec![]
    }

    fn child_exited(&mut self, code: u8, now: Instant) -> Vec<Action> {
        let ending = Ending::Exited(code);
        if self.watch.is_stop_requested() {
            self.watch.note(Event::JvmSettled, now);
            return self.enter(Phase::Finishing(ending), [Action::TerminateDescendants]);
        }
        if self.limits.wait_all {
            return self.enter(Phase::Lingering(ending), []);
        }
        let (ending, report) = match (code == 0 && self.watch.is_failing(now), self.limits.observe) {
            (false, _) => (ending, None),
            (true, true) => (ending, Some(Action::Observe(Verdict::FatalThenSuccess))),
            (true, false) => {
                (Ending::Verdict(Verdict::FatalThenSuccess), Some(Action::Condemn(Verdict::FatalThenSuccess)))
            }
        };
        self.enter(self.terminating(ending, now), report.into_iter().chain([Action::TerminateDescendants]))
    }

    fn ring(&mut self, now: Instant) -> Vec<Action> {
        let verdict = match self.watch.take_next() {
            None => return vec![],
            Some(Alarm::SlowStop(stop, waited)) => return vec![Action::ReportSlowStop(stop, waited)],
            Some(Alarm::Verdict(verdict)) if self.limits.observe => return vec![Action::Observe(verdict)],
            Some(Alarm::Verdict(verdict)) => verdict,
        };
        let ending = Ending::Verdict(verdict);
        let (phase, signal) = match (verdict, self.phase) {
            (Verdict::StuckShutdown(..), _) => (Phase::Killing(ending, now + KILL_WAIT), Action::KillAll),
            (_, Phase::Running) => (self.terminating(ending, now), Action::TerminateChild),
            _ => (self.terminating(ending, now), Action::TerminateDescendants),
        };
        self.enter(phase, [Action::Condemn(verdict), signal])
    }

    fn time_is_up(&mut self, ending: Ending, now: Instant) -> Vec<Action> {
        let killing = Phase::Killing(ending, now + KILL_WAIT);
        match ending {
            Ending::Verdict(_) => self.enter(killing, [Action::KillAll]),
            _ if self.limits.observe => self.enter(Phase::Over, [Action::ReportLeftovers, Action::Exit(ending)]),
            Ending::Exited(_) => self.enter(killing, [Action::ReportLeftovers, Action::KillAll]),
        }
    }

    fn terminating(&self, ending: Ending, now: Instant) -> Phase {
        Phase::Terminating(ending, after(now, self.limits.kill_after))
    }

    /// Nothing is left of the child.
    fn conclude(&mut self, ending: Ending, now: Instant) -> Vec<Action> {
        if self.watch.has_had_healthy_spell() {
            self.streak.restarts = 0;
        }
        let was_signalled = matches!(ending, Ending::Verdict(Verdict::StuckShutdown(Stop::JvmSignalled(_), _)));
        if !self.limits.restart.covers(ending) || self.watch.is_stop_requested() || was_signalled {
            return self.exit(ending);
        }
        if self.limits.observe || self.streak.restarts >= self.limits.max_restarts {
            return self.enter(Phase::Over, [Action::ReportNoRestart, Action::Exit(ending)]);
        }
        let (streak, pause) = self.streak.next();
        self.streak = streak;
        self.enter(
            Phase::BackingOff(ending, now + pause),
            [Action::ReportRestart { ending, count: streak.restarts, pause }],
        )
    }

    fn exit(&mut self, ending: Ending) -> Vec<Action> {
        self.enter(Phase::Over, [Action::Exit(ending)])
    }

    fn enter(&mut self, phase: Phase, actions: impl IntoIterator<Item = Action>) -> Vec<Action> {
        self.phase = phase;
        actions.into_iter().collect()
    }
}

/// A limit too long for the clock is the same as none.
fn after(start: Instant, limit: Option<Duration>) -> Option<Instant> {
    start.checked_add(limit?)
}
