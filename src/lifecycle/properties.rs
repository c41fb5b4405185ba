//! What holds whatever the limits are, and in whatever order events come.

use fastrand::Rng;

use super::tests::{DEFAULTS, secs};
use super::*;
use crate::report::Outcome;

fn limits(random: &mut Rng) -> Limits {
    let mut limit = || (random.u8(..4) > 0).then(|| secs(random.u64(..40)));
    let [startup, fatal, stop_from_outside, stop_from_inside, heartbeat] = [(); 5].map(|()| limit());
    Limits {
        startup,
        fatal,
        stop_from_outside,
        stop_from_inside,
        heartbeat,
        probe_failures: random.u32(1..4),
        restart: [Restart::Never, Restart::OnWedge, Restart::OnFailure][random.usize(..3)],
        max_restarts: random.u32(..3),
        awaits_ready: startup.is_some() || random.bool(),
        wait_all: random.u8(..4) == 0,
        observe: random.u8(..8) == 0,
        ..DEFAULTS
    }
}

fn event(random: &mut Rng) -> Event {
    let stops = [Stop::Requested(15), Stop::JvmExiting(7), Stop::JvmSignalled(7), Stop::Logged, Stop::Notified];
    let plain = [Event::Ready, Event::Standby, Event::Active, Event::Fatal, Event::Recovered, Event::JvmSettled];
    match random.u8(..20) {
        0..7 => plain[random.usize(..plain.len())],
        7..13 => Event::Probed { index: random.usize(..2), has_passed: random.u8(..4) == 0 },
        13 => Event::Heartbeat,
        14 => Event::Extend(secs(random.u64(..60))),
        15 | 16 => Event::Stopping(stops[random.usize(..stops.len())]),
        17 => Event::ChildExited(random.u8(..2)),
        18 => Event::AllExited,
        _ => Event::Tick,
    }
}

/// Whether the events so far give grounds for `verdict`. It reads the history, not the machine.
fn is_due(verdict: Verdict, limits: &Limits, history: &[(Duration, Event)], now: Duration) -> bool {
    let since_last = |ends: Event| history.rsplit(|(_, event)| *event == ends).next().unwrap();
    let has_lasted = |events: &[(Duration, Event)], limit: Option<Duration>, begins: &dyn Fn(Event) -> bool| {
        limit.is_some_and(|limit| events.iter().any(|&(at, event)| begins(event) && at + limit <= now))
    };
    let was_ready = !limits.awaits_ready || history.iter().any(|(_, event)| *event == Event::Ready);
    let is_stop = |event| matches!(event, Event::Stopping(_));
    match verdict {
        Verdict::StartupStall(_) => {
            let (mut standby, mut since) = (Duration::ZERO, None);
            for &(at, event) in history {
                match event {
                    Event::Standby => since = since.or(Some(at)),
                    Event::Active => standby += since.take().map_or(Duration::ZERO, |since| at - since),
                    _ => {}
                }
            }
            !was_ready && since.is_none() && limits.startup.is_some_and(|limit| limit + standby <= now)
        }
        Verdict::StuckShutdown(Stop::Requested(_) | Stop::JvmSignalled(_), _) => {
            has_lasted(history, limits.stop_from_outside, &is_stop)
        }
        Verdict::StuckShutdown(..) => has_lasted(history, limits.stop_from_inside, &is_stop),
        Verdict::FatalButAlive(_) => has_lasted(since_last(Event::Recovered), limits.fatal, &|e| e == Event::Fatal),
        Verdict::FatalThenSuccess => since_last(Event::Recovered).iter().any(|(_, event)| *event == Event::Fatal),
        Verdict::Unhealthy(Symptom::Probe { index, .. }) => {
            let since_pass = since_last(Event::Probed { index, has_passed: true }).iter();
            let failures = since_pass.filter(|(_, event)| *event == Event::Probed { index, has_passed: false });
            was_ready && failures.count() >= limits.probe_failures as usize
        }
        Verdict::Unhealthy(_) => {
            let last = history.iter().rfind(|(_, event)| *event == Event::Heartbeat).map_or(secs(0), |(at, _)| *at);
            was_ready && limits.heartbeat.is_some_and(|limit| last + limit <= now)
        }
    }
}

/// Plays one random run, checks each action as it comes, and returns the verdict if there was one.
fn run(seed: u64) -> Option<Verdict> {
    let mut random = Rng::with_seed(seed);
    let (limits, start, streak) = (limits(&mut random), Instant::now(), Streak { restarts: random.u32(..3), seed });
    let mut lifecycle = Lifecycle::new(limits, streak, start);
    let (mut history, mut now, mut left) = (Vec::new(), Duration::ZERO, random.usize(..40));
    let (mut verdict, mut terminated, mut has_ended) = (None, None, false);
    while !has_ended {
        let due = lifecycle.next_deadline().map(|due| due - start);
        let next = (left > 0).then(|| now + Duration::from_millis(random.u64(..15_000)));
        let event;
        (now, event) = match (due, next) {
            (Some(due), _) if next.is_none_or(|next| due <= next) => (now.max(due), Event::Tick),
            (_, Some(next)) => (next, self::event(&mut random)),
            _ => break,
        };
        left = left.saturating_sub(1);
        history.push((now, event));
        let has = |wanted: fn(Event) -> bool| history.iter().any(|&(_, event)| wanted(event));
        for action in lifecycle.handle(event, start + now) {
            let holds = match action {
                Action::Condemn(new) => {
                    !limits.observe && verdict.replace(new).is_none() && is_due(new, &limits, &history, now)
                }
                Action::Observe(new) => limits.observe && is_due(new, &limits, &history, now),
                Action::TerminateChild | Action::TerminateDescendants => {
                    terminated.get_or_insert(now);
                    verdict.is_some() || has(|event| matches!(event, Event::ChildExited(_)))
                }
                Action::KillAll => {
                    let has_had_time = terminated.zip(limits.kill_after).is_some_and(|(at, limit)| at + limit <= now);
                    !limits.observe && (has_had_time || matches!(verdict, Some(Verdict::StuckShutdown(..))))
                }
                Action::Restart(next) => {
                    let was_asked = has(|event| event == Event::Stopping(Stop::Requested(15)));
                    !limits.observe
                        && !was_asked
                        && has(|e| e == Event::AllExited)
                        && next.restarts <= limits.max_restarts
                }
                Action::Exit(Ending::Verdict(last)) => Some(last) == verdict && Outcome::of(last).1 != 0,
                Action::Exit(Ending::Exited(_)) => verdict.is_none(),
                _ => true,
            };
            assert!(holds, "seed {seed}: {action:?} at {now:?} under {limits:?} after {history:?}");
            has_ended |= matches!(action, Action::Exit(_) | Action::Restart(_));
        }
    }
    assert!(has_ended || verdict.is_none(), "seed {seed}: {verdict:?} led to no end, after {history:?}");
    verdict
}

#[test]
fn no_kill_comes_early_and_every_verdict_ends_in_a_failure_code_or_a_restart() {
    let codes: std::collections::BTreeSet<u8> =
        (0..50_000).filter_map(run).map(|verdict| Outcome::of(verdict).1).collect();
    assert_eq!(Vec::from_iter(codes), [121, 122, 123, 124], "the runs must reach every verdict");
}
