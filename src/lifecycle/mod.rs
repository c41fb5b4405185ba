//! The watchdog as a state machine: events and `now` in, actions and the next deadline out.
//! It does no I/O and reads no clock, so every deadline is testable in virtual time.

mod ending;
mod error_loop;
mod health;
mod lasting;
mod mirror;
mod restart;
mod signs;
mod stage;
mod stopping;
mod timers;
pub mod tree;
mod verdict;

#[cfg(test)]
mod properties;
#[cfg(test)]
mod sign_tests;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use error_loop::ErrorLoop;
use health::Health;
pub use health::Observation;
use lasting::Lasting;
use mirror::Mirrors;
use restart::HEALTHY_SPELL;
pub use restart::{Restart, Streak};
pub use signs::{Look, Sign, SignSet};
pub use stage::Stage;
use timers::{Timer, Timers};
pub use verdict::{Ending, Stop, Symptom, Verdict};

/// The longest that a diagnosis may hold up a verdict.
pub const EVIDENCE_LIMIT: Duration = Duration::from_secs(2);

/// The limits in force. `None` is "never".
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub startup: Option<Duration>,
    pub fatal: Option<Duration>,
    /// For a stop from outside, and for a runtime's own exit whether or not it is at work.
    pub stop_timeout: Option<Duration>,
    /// For a stop that a line or STOPPING=1 announced.
    pub announced_stop: Option<Duration>,
    /// How long a runtime's own exit must stand still to be proven stuck.
    pub proof: Option<Duration>,
    /// How long a sign, or the proof of a deadlock, must hold.
    pub wedge_timeout: Option<Duration>,
    /// The signs that end the program.
    pub end_on: SignSet,
    /// When the sender of a stop will send SIGKILL.
    pub grace_period: Option<Duration>,
    pub kill_after: Option<Duration>,
    /// Between one WATCHDOG=1 and the next.
    pub heartbeat: Option<Duration>,
    pub probe_failures: u32,
    pub restart: Restart,
    pub max_restarts: u32,
    /// Whether the program is ready only once an event says so.
    pub awaits_ready: bool,
    /// Whether the start-up deadline begins only with an active line, which shows that a ready line will be logged.
    pub awaits_active_line: bool,
    pub wait_all: bool,
    pub observe: bool,
    /// No stop signal comes through a sidecar, so to it an exit that a signal began may be a stop from outside.
    pub is_sidecar: bool,
}

impl Limits {
    /// Whether somebody else owns the deadline of this stop.
    pub fn is_from_outside(&self, stop: Stop) -> bool {
        match stop {
            Stop::Requested(_) => true,
            Stop::Exiting { on_signal, .. } => on_signal && self.is_sidecar,
            Stop::Logged | Stop::Notified => false,
        }
    }

    /// How long this stop must stand still to be ended without a stop timeout.
    pub fn proof_for(&self, stop: Stop) -> Option<Duration> {
        self.proof.filter(|_| matches!(stop, Stop::Exiting { .. }) && !self.is_from_outside(stop))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Event {
    Health(Observation),
    /// Somebody asked for a stop, or the program began one.
    Stopping(Stop),
    /// The program says that it is ready, and so takes back a stop that it announced.
    Revived,
    /// Since the last look, what a runtime's exit waits for has done some work, or may have.
    ExitAtWork,
    /// Since the last look, it has done none.
    ExitStandsStill,
    /// The runtime that was exiting has gone, or is not the program after all.
    ExitOver,
    /// The running program was looked at for signs.
    Looked(Look),
    /// The `--diagnose-on` probe at `index` was tried.
    Mirrored {
        index: usize,
        has_passed: bool,
    },
    /// The diagnosis of a verdict has finished. `wants_dump` says that a dump which ends the program would say more.
    Diagnosed {
        wants_dump: bool,
    },
    /// With the code that passes through: the child's own, or 128 + the signal.
    ChildExited(u8),
    /// The child and all its descendants have ended.
    AllExited,
    /// A sidecar was told to stop, which is no concern of its target's.
    Dismissed,
    /// Time has passed.
    Tick,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    /// Start gathering the evidence for a verdict.
    Diagnose(Verdict),
    /// Gather it again, by a dump that may end the program.
    DiagnoseByDump(Verdict),
    /// Report the verdict, with the evidence that is in.
    ReportVerdict,
    /// Report what would have been killed.
    Observe(Verdict),
    /// Report a stop that is left to go on, with the evidence that can be had `within` that time.
    ReportSlowStop {
        stop: Stop,
        waited: Duration,
        within: Duration,
    },
    /// Report a sign that has held for this long, and leave the program running.
    ReportSign {
        sign: Sign,
        held: Duration,
        stop: Option<Stop>,
    },
    WithdrawSign(Sign),
    /// Explain why the `--diagnose-on` probe at `index` fails.
    ReportFailingProbe {
        index: usize,
        failures: u32,
    },
    WithdrawFailingProbe {
        index: usize,
    },
    /// Say that descendants outlived the child and their time.
    ReportLeftovers,
    /// Send the program its stop signal.
    SendStopSignal,
    /// Tell the descendants of a child that has ended to stop.
    TerminateDescendants,
    /// Pass a further stop signal on to the descendants of a child that has ended.
    RepeatStop(i32),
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

/// Where a run is. The verdict or ending that a state carries says why it ends.
#[derive(Debug, Clone, Copy)]
enum State {
    /// No stop is under way.
    Running,
    /// A stop from inside, which a line or STOPPING=1 announced. It can be taken back.
    Announced {
        stop: Stop,
        since: Instant,
    },
    /// A stop from inside, which is the runtime's own exit. It was last seen at work at `still_since`.
    Exiting {
        stop: Stop,
        since: Instant,
        still_since: Instant,
    },
    /// A stop from outside. If the child ends, its descendants inherit what is left of it.
    Requested {
        signal: i32,
        since: Instant,
    },
    /// A verdict is reached, and its evidence is being gathered.
    Diagnosing(Verdict),
    /// The stop signal has been sent.
    Terminating {
        ending: Ending,
        wants_dump: bool,
    },
    /// The stop signal did not end it, and it has been asked for a dump.
    Dumping(Verdict),
    /// SIGKILL has been sent.
    Killing(Ending),
    /// Nothing is left of the program, and a restart is due.
    BackingOff(Ending),
    Over,
}

impl State {
    /// The timers that count in this state. A program that is stopping answers to the stop's timers alone.
    fn timers(self) -> &'static [Timer] {
        match self {
            Self::Running => &[
                Timer::Fatal,
                Timer::Startup,
                Timer::Symptom,
                Timer::Heartbeat,
                Timer::Sign,
                Timer::NoMoreErrors,
                Timer::LastingError,
            ],
            Self::Announced { .. } | Self::Requested { .. } => &[Timer::Stop, Timer::SlowStop],
            Self::Exiting { .. } => &[Timer::Stop, Timer::Proof, Timer::SlowStop],
            Self::Diagnosing(_) | Self::Dumping(_) => &[Timer::Evidence],
            Self::Terminating { .. } => &[Timer::KillAfter],
            Self::Killing(_) => &[Timer::GiveUp],
            Self::BackingOff(_) => &[Timer::Restart],
            Self::Over => &[],
        }
    }
}

/// Decides what happens next.
pub struct Lifecycle {
    limits: Limits,
    state: State,
    timers: Timers,
    health: Health,
    lasting: Lasting,
    errors: ErrorLoop,
    mirrors: Mirrors,
    /// Set once the child has ended. Under `--wait-all`, its descendants are then the program.
    child_code: Option<u8>,
    have_all_exited: bool,
    was_stop_requested: bool,
    streak: Streak,
    /// Since when the program has been ready or in standby, with nothing amiss.
    well_since: Option<Instant>,
}

impl Lifecycle {
    pub fn new(limits: Limits, streak: Streak, now: Instant) -> Self {
        let mut timers = Timers::default();
        let health = Health::new(limits, &mut timers, now);
        Self {
            limits,
            state: State::Running,
            timers,
            health,
            lasting: Lasting::default(),
            errors: ErrorLoop::default(),
            mirrors: Mirrors::default(),
            child_code: None,
            have_all_exited: false,
            was_stop_requested: false,
            streak,
            well_since: (!limits.awaits_ready).then_some(now),
        }
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// When the next [`Event::Tick`] is due. None: sleep until an event.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.next(self.state.timers()).map(|(due, _)| due)
    }

    /// Whether it matters that the program's runtime begins to exit.
    pub fn follows_exits(&self) -> bool {
        matches!(self.state, State::Running | State::Announced { .. } | State::Exiting { .. })
    }

    /// Whether the next deadline may be a verdict, so that the latest news matters.
    pub fn is_judging(&self) -> bool {
        self.follows_exits() || matches!(self.state, State::Requested { .. })
    }

    /// Whether readiness probes count now.
    pub fn is_starting(&self) -> bool {
        self.follows_exits() && self.health.is_starting()
    }

    /// Whether liveness probes count now.
    pub fn is_probing(&self) -> bool {
        matches!(self.state, State::Running) && self.health.is_probing()
    }

    /// A `--diagnose-on` probe that is failing with no cause given yet, and its failures in a row.
    pub fn unexplained_probe(&self) -> Option<(usize, u32)> {
        self.mirrors.unexplained().filter(|_| self.follows_exits())
    }

    /// The verdict that is being carried out.
    pub fn verdict(&self) -> Option<Verdict> {
        match self.state {
            State::Diagnosing(verdict)
            | State::Dumping(verdict)
            | State::Terminating { ending: Ending::Verdict(verdict), .. }
            | State::Killing(Ending::Verdict(verdict)) => Some(verdict),
            _ => None,
        }
    }

    pub fn stage(&self) -> Stage {
        match self.state {
            _ if self.verdict().is_some() || self.is_judging() && self.health.observed().is_some() => Stage::Wedged,
            State::Running => self.health.stage(),
            State::Announced { .. } | State::Exiting { .. } => Stage::Exiting,
            State::BackingOff(_) => Stage::BackingOff,
            _ => Stage::Stopping,
        }
    }

    pub fn handle(&mut self, event: Event, now: Instant) -> Vec<Action> {
        if self.well_since.is_some_and(|since| now - since >= HEALTHY_SPELL) {
            self.streak.restarts = 0;
        }
        let actions = self.transition(event, now);
        let is_well = matches!(self.stage(), Stage::Ready | Stage::Standby) && !self.health.has_failing_probe();
        self.well_since = is_well.then(|| self.well_since.unwrap_or(now));
        actions
    }

    /// The whole table, by event and then by state.
    fn transition(&mut self, event: Event, now: Instant) -> Vec<Action> {
        use State::*;
        match (event, self.state) {
            (_, Over) => {}

            (Event::Tick, _) => return self.fire_timer(now),

            (Event::Health(observation), Running) => {
                self.health.note(observation, &mut self.timers, now);
                return self.follow_error_lines(observation, now);
            }
            (Event::Health(observation), Announced { .. } | Exiting { .. } | Requested { .. }) => {
                self.health.note(observation, &mut self.timers, now);
            }
            (Event::Health(_), Diagnosing(_) | Terminating { .. } | Dumping(_) | Killing(_) | BackingOff(_)) => {}

            (Event::Stopping(Stop::Requested(signal)), state) => match state {
                // While the child lives, the init forwards each signal to it without asking us.
                _ if self.was_stop_requested && self.child_code.is_some() => return vec![Action::RepeatStop(signal)],
                Running | Announced { .. } | Exiting { .. } | Terminating { ending: Ending::Exited(_), .. } => {
                    return self.note_request(signal, now);
                }
                Requested { .. } | Over => {}
                Diagnosing(_) | Terminating { .. } | Dumping(_) | Killing(_) => self.was_stop_requested = true,
                BackingOff(ending) => return self.exit(ending),
            },

            (Event::Stopping(stop @ Stop::Exiting { .. }), Running) => self.note_exit(stop, now, now),
            (Event::Stopping(stop @ Stop::Exiting { .. }), Announced { since, .. }) => self.note_exit(stop, since, now),
            (Event::Stopping(stop @ (Stop::Logged | Stop::Notified)), Running) => self.note_announcement(stop, now),
            // An exit or a line that follows the start of a stop is its effect, and no new stop.
            (Event::Stopping(Stop::Exiting { .. } | Stop::Logged | Stop::Notified), _) => {}

            (Event::Revived, Announced { .. }) => self.resume(now),
            (Event::ExitAtWork, Exiting { stop, since, .. }) => return self.note_work(stop, since, now),
            (Event::ExitStandsStill, Exiting { stop, since, still_since }) => {
                return self.note_standstill(stop, since, still_since, now);
            }
            (Event::ExitOver, Exiting { .. }) => {
                self.resume(now);
                self.health.restart_fatal_timer(&mut self.timers, now);
                return self.withdraw_sign(Sign::StuckExit);
            }
            (Event::Looked(look), Running) => return self.note_look(look, now),
            (Event::Mirrored { index, has_passed }, Running | Announced { .. } | Exiting { .. }) => {
                return Vec::from_iter(self.mirrors.note(index, has_passed, self.limits.probe_failures));
            }
            (Event::Diagnosed { wants_dump }, Diagnosing(verdict)) => return self.enforce(verdict, wants_dump, now),
            (Event::Diagnosed { .. }, Dumping(verdict)) => return self.finish_dump(verdict, now),
            // Each of these answers one state, and comes too late in any other.
            (Event::Revived | Event::ExitAtWork | Event::ExitStandsStill | Event::ExitOver, _) => {}
            (Event::Looked(_) | Event::Mirrored { .. } | Event::Diagnosed { .. }, _) => {}

            (Event::ChildExited(_), _) if self.child_code.is_some() => {}
            (Event::ChildExited(code), Running | Announced { .. } | Exiting { .. }) => {
                return self.note_child_exited(code, now);
            }
            (Event::ChildExited(code), Requested { .. } | Terminating { .. }) => {
                self.child_code = Some(code);
                return vec![Action::TerminateDescendants];
            }
            (Event::ChildExited(code), Diagnosing(_) | Dumping(_) | Killing(_) | BackingOff(_)) => {
                self.child_code = Some(code);
            }

            (Event::AllExited, Running | Announced { .. } | Exiting { .. } | Requested { .. }) => {
                if let Some(code) = self.child_code {
                    return self.conclude(Ending::Exited(code), now);
                }
            }
            (Event::AllExited, Terminating { ending, .. } | Killing(ending)) => return self.conclude(ending, now),
            (Event::AllExited, Diagnosing(_) | Dumping(_) | BackingOff(_)) => self.have_all_exited = true,

            (Event::Dismissed, Running | Announced { .. } | Exiting { .. } | Requested { .. }) => {
                return self.exit(Ending::Exited(self.child_code.unwrap_or(0)));
            }
            (Event::Dismissed, Diagnosing(verdict) | Dumping(verdict)) => {
                return [vec![Action::ReportVerdict], self.exit(Ending::Verdict(verdict))].concat();
            }
            (Event::Dismissed, Terminating { ending, .. } | Killing(ending) | BackingOff(ending)) => {
                return self.exit(ending);
            }
        }
        vec![]
    }

    /// Fires the earliest timer, if it is due. A timer fires once.
    fn fire_timer(&mut self, now: Instant) -> Vec<Action> {
        let Some((due, timer)) = self.timers.next(self.state.timers()).filter(|(due, _)| *due <= now) else {
            return vec![];
        };
        self.timers.disarm(timer);
        let verdict = match (timer, self.state) {
            (Timer::Fatal, _) => self.health.take_fatal_verdict(),
            (Timer::Startup, _) => self.health.startup_verdict(),
            (Timer::Symptom, _) => self.health.take_symptom_verdict(&mut self.timers),
            (Timer::Heartbeat, _) => self.health.take_heartbeat_verdict(),
            (Timer::Stop, _) => self.stop_verdict(),
            // It only has the loop look at the exit once more. The verdict follows from what that look finds.
            (Timer::Proof, _) => None,
            // While it is armed, the clock leaves out the time for which the container is frozen.
            (Timer::Sign, _) => None,
            (Timer::NoMoreErrors, _) => return self.end_error_loop(),
            (Timer::LastingError, _) => return self.conclude_error_loop(now),
            (Timer::SlowStop, _) => return self.report_slow_stop(due),
            (Timer::Evidence, State::Diagnosing(verdict)) => return self.enforce(verdict, false, now),
            (Timer::Evidence, State::Dumping(verdict)) => return self.finish_dump(verdict, now),
            (Timer::KillAfter, State::Terminating { ending, wants_dump }) => {
                return self.escalate(ending, wants_dump, now);
            }
            // What SIGKILL could not end may hold a port or a lock, so no restart follows.
            (Timer::GiveUp, State::Killing(ending)) => return self.exit(ending),
            (Timer::Restart, _) => {
                self.state = State::Over;
                return vec![Action::Restart(self.streak)];
            }
            // These count only in the states above.
            (Timer::Evidence | Timer::KillAfter | Timer::GiveUp, _) => None,
        };
        verdict.map_or_else(Vec::new, |verdict| self.reach_verdict(verdict, now))
    }
}
