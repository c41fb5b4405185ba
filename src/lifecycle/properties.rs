//! What holds whatever the limits are, and in whatever order events come.

use std::collections::{BTreeSet, HashSet};
use std::mem::discriminant;

use fastrand::Rng;

use super::Observation::*;
use super::tests::{DEFAULTS, secs};
use super::*;

type History = [(Duration, Event)];

fn limits(random: &mut Rng) -> Limits {
    let mut limit = || (random.u8(..3) > 0).then(|| secs(random.u64(..40)));
    let [startup, fatal, stop_timeout, announced_stop, proof, grace_period, heartbeat] = [(); 7].map(|()| limit());
    let limit_of_signs = limit();
    Limits {
        startup,
        fatal,
        stop_timeout,
        announced_stop,
        proof,
        wedge_timeout: proof.or(limit_of_signs),
        end_on: Sign::ALL.into_iter().filter(|_| random.u8(..3) == 0).collect(),
        grace_period,
        heartbeat,
        probe_failures: random.u32(1..4),
        restart: [Restart::Never, Restart::OnWedge, Restart::OnFailure][random.usize(..3)],
        max_restarts: random.u32(..3),
        awaits_ready: startup.is_some() || random.bool(),
        wait_all: random.u8(..4) == 0,
        observe: random.u8(..8) == 0,
        is_sidecar: random.u8(..8) == 0,
        ..DEFAULTS
    }
}

/// Every kind of event, each as often as it is listed.
fn all_events(random: &mut Rng) -> Vec<Event> {
    let probed = Probed { index: random.usize(..2), has_passed: random.u8(..4) == 0 };
    let span = secs(random.u64(..60));
    let observations = [Ready, Standby, Active, Fatal, Recovered, Heartbeat, Triggered, OutputUnreadable, ErrorLine];
    let observations = observations
        .into_iter()
        .chain([LastingErrorLine, ErrorsOver, HeartbeatLimit(span), Extend(span)])
        .chain([probed; 8]);
    let stops = [Stop::Requested(15), Stop::Exiting { pid: 7, on_signal: random.bool() }, Stop::Logged, Stop::Notified];
    let others = [
        Event::Revived,
        Event::ExitAtWork,
        Event::ExitStandsStill,
        Event::ExitStandsStill,
        Event::ExitOver,
        Event::Mirrored { index: random.usize(..2), has_passed: random.u8(..4) == 0 },
        Event::Diagnosed { wants_dump: random.bool() },
        Event::ChildExited(random.u8(..2)),
        Event::AllExited,
        Event::Dismissed,
        Event::Tick,
    ];
    let signs = Sign::ALL.into_iter().filter(|_| random.u8(..4) > 0).collect();
    let looks = [Event::Looked(Look { signs, is_wholly_deadlocked: random.u8(..4) == 0 }); 3];
    observations.map(Event::Health).chain(stops.map(Event::Stopping)).chain(others).chain(looks).collect()
}

/// A number for each kind of event. A new kind does not compile until it has one.
fn kind(event: Event) -> u8 {
    match event {
        Event::Health(Ready) => 0,
        Event::Health(Standby) => 1,
        Event::Health(Active) => 2,
        Event::Health(Fatal) => 3,
        Event::Health(Recovered) => 4,
        Event::Health(Probed { .. }) => 5,
        Event::Health(Heartbeat) => 6,
        Event::Health(Triggered) => 7,
        Event::Health(HeartbeatLimit(_)) => 8,
        Event::Health(Extend(_)) => 9,
        Event::Health(OutputUnreadable) => 10,
        Event::Stopping(Stop::Requested(_)) => 11,
        Event::Stopping(Stop::Exiting { .. }) => 12,
        Event::Stopping(Stop::Logged) => 13,
        Event::Stopping(Stop::Notified) => 14,
        Event::Revived => 15,
        Event::ExitAtWork => 16,
        Event::ExitStandsStill => 17,
        Event::ExitOver => 18,
        Event::Diagnosed { .. } => 19,
        Event::ChildExited(_) => 20,
        Event::AllExited => 21,
        Event::Dismissed => 22,
        Event::Health(ErrorLine) => 23,
        Event::Looked(_) => 24,
        Event::Mirrored { .. } => 25,
        Event::Health(LastingErrorLine) => 26,
        Event::Health(ErrorsOver) => 27,
        Event::Tick => KINDS - 1,
    }
}

const KINDS: u8 = 29;

fn has(history: &History, wanted: Event) -> bool {
    history.iter().any(|(_, event)| *event == wanted)
}

fn since_last(history: &History, wanted: Event) -> &History {
    history.rsplit(|(_, event)| *event == wanted).next().unwrap()
}

fn is_error(event: Event) -> bool {
    matches!(event, Event::Health(ErrorLine | LastingErrorLine))
}

fn was_requested(history: &History) -> bool {
    has(history, Event::Stopping(Stop::Requested(15)))
}

fn time_in_standby(history: &History) -> Option<Duration> {
    let mut total = Duration::ZERO;
    let mut since = None;
    for &(at, event) in history {
        match event {
            Event::Health(Standby) => since = since.or(Some(at)),
            Event::Health(Active) => total += since.take().map_or(Duration::ZERO, |since| at - since),
            _ => {}
        }
    }
    since.is_none().then_some(total)
}

/// Whether a look has just found it, and so has each look for the wedge timeout.
fn is_in_every_look(limits: &Limits, history: &History, now: Duration, finds: impl Fn(Look) -> bool) -> bool {
    let is_found = |event| matches!(event, Event::Looked(look) if finds(look));
    // A look during a stop counts for nothing, and after one the time starts again.
    let looks = history.iter().rev().filter(|(_, event)| matches!(event, Event::Looked(_)));
    let first = looks.take_while(|&&(_, event)| is_found(event)).last();
    history.last().is_some_and(|&(_, event)| is_found(event))
        && first.zip(limits.wedge_timeout).is_some_and(|(&(at, _), limit)| at + limit <= now)
}

fn has_sign_lasted(sign: Sign, stop: Option<Stop>, limits: &Limits, history: &History, now: Duration) -> bool {
    let began_in_time = |begins: &dyn Fn(Event) -> bool| {
        limits.wedge_timeout.is_some_and(|limit| history.iter().any(|&(at, event)| begins(event) && at + limit <= now))
    };
    match (sign, stop) {
        (_, Some(stop)) => !limits.is_from_outside(stop) && began_in_time(&|event| matches!(event, Event::Stopping(_))),
        (Sign::ErrorLoop, None) => {
            let has_given_up = history.last() == Some(&(now, Event::Health(LastingErrorLine)));
            let limit = limits.wedge_timeout.map(|limit| if has_given_up { limit - limit / 4 } else { limit });
            limit.is_some_and(|limit| history.iter().any(|&(at, event)| is_error(event) && at + limit <= now))
        }
        (_, None) => is_in_every_look(limits, history, now, |look| look.signs.has(sign)),
    }
}

/// Whether the events so far give grounds for `verdict`. It reads the history, not the machine.
fn is_due(verdict: Verdict, limits: &Limits, history: &History, now: Duration) -> bool {
    let has_lasted = |events: &History, limit: Option<Duration>, begins: &dyn Fn(Event) -> bool| {
        limit.is_some_and(|limit| events.iter().any(|&(at, event)| begins(event) && at + limit <= now))
    };
    let was_ready = !limits.awaits_ready || has(history, Event::Health(Ready));
    let is_stop = |event| matches!(event, Event::Stopping(_));
    let since_recovery = since_last(history, Event::Health(Recovered));
    match verdict {
        Verdict::StuckShutdown(stop @ Stop::Requested(_), _) => {
            has_lasted(history, limits.stop_timeout, &|event| event == Event::Stopping(stop))
        }
        // Once a stop has come from outside, its sender owns the deadline.
        _ if was_requested(history) => false,
        Verdict::StartupStall(_) => {
            let has_errors = history.iter().any(|&(_, event)| is_error(event));
            let standby = if has_errors { Some(Duration::ZERO) } else { time_in_standby(history) };
            let due = limits.startup.zip(standby).map(|(limit, standby)| limit + standby);
            !was_ready && !has(history, Event::Health(OutputUnreadable)) && due.is_some_and(|due| due <= now)
        }
        Verdict::StuckShutdown(Stop::Exiting { .. }, _) => has_lasted(history, limits.stop_timeout, &is_stop),
        Verdict::StuckShutdown(..) => has_lasted(history, limits.announced_stop, &is_stop),
        Verdict::StuckExit { stop, .. } => {
            let mut work = history.iter().filter(|(_, event)| *event == Event::ExitAtWork);
            history.last() == Some(&(now, Event::ExitStandsStill))
                && has_lasted(history, limits.proof, &|event| event == Event::Stopping(stop))
                && work.all(|&(at, _)| limits.proof.is_some_and(|proof| at + proof <= now))
        }
        Verdict::Deadlock(_) => is_in_every_look(limits, history, now, |look| look.is_wholly_deadlocked),
        Verdict::Sign { sign, stop, .. } => {
            limits.end_on.has(sign) && has_sign_lasted(sign, stop, limits, history, now)
        }
        Verdict::FatalButAlive(_) => has_lasted(since_recovery, limits.fatal, &|event| event == Event::Health(Fatal)),
        Verdict::FatalThenSuccess => has(since_recovery, Event::Health(Fatal)),
        Verdict::Unhealthy(Symptom::Probe { index, .. }) => {
            let since_pass = since_last(history, Event::Health(Probed { index, has_passed: true })).iter();
            let failures = since_pass.filter(|(_, event)| *event == Event::Health(Probed { index, has_passed: false }));
            was_ready && failures.count() >= limits.probe_failures as usize
        }
        Verdict::Unhealthy(Symptom::Triggered) => {
            was_ready && limits.heartbeat.is_some() && has(history, Event::Health(Triggered))
        }
        Verdict::Unhealthy(Symptom::Silent(limit)) => {
            let last = history.iter().rfind(|(_, event)| *event == Event::Health(Heartbeat));
            let is_agreed = limits.heartbeat == Some(limit) || has(history, Event::Health(HeartbeatLimit(limit)));
            was_ready && limits.heartbeat.is_some() && is_agreed && last.map_or(secs(0), |(at, _)| *at) + limit <= now
        }
    }
}

/// One random run, and what has come of it so far.
struct Run {
    limits: Limits,
    history: Vec<(Duration, Event)>,
    verdict: Option<Verdict>,
    /// When the verdict was reached, and when the first signal after it or after the child's exit was sent.
    condemned_at: Option<Duration>,
    signalled_at: Option<Duration>,
    /// A stop that has begun, and has been neither finished, reported nor ended.
    open_stop: Option<Stop>,
    has_reported_stop: bool,
    has_ended: bool,
}

impl Run {
    fn note(&mut self, now: Duration, event: Event) {
        match (event, self.open_stop) {
            // A sender is owed a report on its own stop, whatever was reported before.
            (Event::Stopping(stop @ Stop::Requested(_)), _) if !was_requested(&self.history) => {
                self.open_stop = Some(stop)
            }
            (Event::Stopping(stop), None) if !self.has_reported_stop => self.open_stop = Some(stop),
            (Event::Stopping(stop @ Stop::Exiting { .. }), Some(Stop::Logged | Stop::Notified)) => {
                self.open_stop = Some(stop)
            }
            (Event::Revived, Some(Stop::Logged | Stop::Notified)) | (Event::ExitOver, Some(Stop::Exiting { .. })) => {
                self.open_stop = None;
            }
            _ => {}
        }
        self.history.push((now, event));
    }

    fn allows(&self, action: Action, now: Duration) -> bool {
        let Self { limits, history, verdict, .. } = self;
        let has_child_exited = history.iter().any(|(_, event)| matches!(event, Event::ChildExited(_)));
        let has_waited = |limit: Duration| self.signalled_at.is_some_and(|at| at + limit <= now);
        let has_had_time = limits.kill_after.is_some_and(has_waited);
        let stop = verdict.and_then(Verdict::stop);
        match action {
            Action::Diagnose(new) => !limits.observe && verdict.is_none() && is_due(new, limits, history, now),
            Action::Observe(new) => limits.observe && is_due(new, limits, history, now),
            Action::ReportVerdict => verdict.is_some(),
            Action::SendStopSignal => self.condemned_at.is_some_and(|at| now <= at + EVIDENCE_LIMIT),
            Action::TerminateDescendants => has_child_exited,
            Action::RepeatStop(_) => has_child_exited && was_requested(&history[..history.len() - 1]),
            Action::KillAll | Action::DiagnoseByDump(_) => {
                let has_had_signal = matches!(stop, Some(Stop::Requested(_))) || stop.is_some() && has_waited(secs(0));
                !limits.observe && (has_had_time || has_had_signal)
            }
            Action::Restart(next) => {
                let is_gone = has(history, Event::AllExited);
                !limits.observe && !was_requested(history) && is_gone && next.restarts <= limits.max_restarts
            }
            Action::Exit(Ending::Verdict(last)) => Some(last) == *verdict,
            Action::Exit(Ending::Exited(_)) => verdict.is_none(),
            Action::ReportSign { sign, stop, .. } => {
                !limits.end_on.has(sign) && has_sign_lasted(sign, stop, limits, history, now)
            }
            Action::ReportSlowStop { .. }
            | Action::WithdrawSign(_)
            | Action::ReportFailingProbe { .. }
            | Action::WithdrawFailingProbe { .. }
            | Action::ReportLeftovers
            | Action::ReportRestart { .. }
            | Action::ReportNoRestart => true,
        }
    }

    fn note_action(&mut self, action: Action, now: Duration) {
        match action {
            Action::Diagnose(verdict) => {
                self.verdict = Some(verdict);
                self.condemned_at = Some(now);
            }
            Action::SendStopSignal | Action::TerminateDescendants => _ = self.signalled_at.get_or_insert(now),
            Action::Exit(_) | Action::Restart(_) => self.has_ended = true,
            _ => {}
        }
        let is_observed_stop = matches!(action, Action::Observe(verdict) if verdict.stop().is_some());
        if is_observed_stop
            || matches!(action, Action::ReportSlowStop { .. } | Action::ReportSign { stop: Some(_), .. })
        {
            self.open_stop = None;
            self.has_reported_stop = true;
        }
    }
}

/// Plays random events, then lets every timer run out, and checks each action as it comes.
fn run(seed: u64) -> Run {
    let mut random = Rng::with_seed(seed);
    let limits = limits(&mut random);
    let start = Instant::now();
    let mut lifecycle = Lifecycle::new(limits, Streak { restarts: random.u32(..3), seed }, start);
    let mut run = Run {
        limits,
        history: Vec::new(),
        verdict: None,
        condemned_at: None,
        signalled_at: None,
        open_stop: None,
        has_reported_stop: false,
        has_ended: false,
    };
    let mut now = Duration::ZERO;
    let mut left = random.usize(..40);
    while !run.has_ended {
        // A heartbeat limit of zero is due in no lifetime.
        let due = lifecycle.next_deadline().map(|due| due - start).filter(|&due| due < secs(1_000_000));
        let next = (left > 0).then(|| now + Duration::from_millis(random.u64(..15_000)));
        let event;
        (now, event) = match (due, next) {
            (Some(due), _) if next.is_none_or(|next| due <= next) => (now.max(due), Event::Tick),
            (_, Some(next)) => {
                let events = all_events(&mut random);
                (next, events[random.usize(..events.len())])
            }
            _ => break,
        };
        left = left.saturating_sub(1);
        run.note(now, event);
        for action in lifecycle.handle(event, start + now) {
            assert!(
                run.allows(action, now),
                "seed {seed}: {action:?} at {now:?} under {limits:?} after {:?}",
                run.history
            );
            run.note_action(action, now);
        }
    }
    let Run { verdict, open_stop, history, .. } = &run;
    assert!(run.has_ended || verdict.is_none(), "seed {seed}: {verdict:?} led to no end, after {history:?}");
    assert!(
        run.has_ended || open_stop.is_none(),
        "seed {seed}: {open_stop:?} was forgotten under {limits:?} after {history:?}"
    );
    run
}

#[test]
fn no_kill_comes_early_every_verdict_ends_the_run_and_every_stop_is_finished_reported_or_ended() {
    let mut kinds = BTreeSet::new();
    let mut verdicts = HashSet::new();
    for run in (0..50_000).map(run) {
        kinds.extend(run.history.iter().map(|&(_, event)| kind(event)));
        verdicts.extend(run.verdict.as_ref().map(discriminant));
    }
    assert_eq!(Vec::from_iter(kinds), Vec::from_iter(0..KINDS), "the runs must draw every event");
    assert_eq!(verdicts.len(), 8, "the runs must reach every verdict");
}
