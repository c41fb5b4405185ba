//! The watchdog in virtual time.

use super::Action::*;
use super::*;

const SIGTERM: Stop = Stop::Requested(15);
const EXIT: Stop = Stop::Exiting { pid: 7, on_signal: false };
const READY: Event = Event::Health(Observation::Ready);
const STANDBY: Event = Event::Health(Observation::Standby);
const ACTIVE: Event = Event::Health(Observation::Active);
const FATAL: Event = Event::Health(Observation::Fatal);
const RECOVERED: Event = Event::Health(Observation::Recovered);
const HEARTBEAT: Event = Event::Health(Observation::Heartbeat);
const TRIGGERED: Event = Event::Health(Observation::Triggered);
const DAY: u64 = 86_400;

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const DEFAULTS: Limits = Limits {
    startup: None,
    fatal: Some(secs(5)),
    stop_timeout: None,
    announced_stop: Some(secs(60)),
    proof: Some(secs(60)),
    wedge_timeout: Some(secs(60)),
    end_on: SignSet::NONE,
    grace_period: None,
    kill_after: Some(secs(5)),
    heartbeat: None,
    probe_failures: 3,
    restart: super::Restart::Never,
    max_restarts: 5,
    awaits_ready: false,
    awaits_active_line: false,
    wait_all: false,
    observe: false,
    is_sidecar: false,
};
const STARTUP_30: Limits = Limits { startup: Some(secs(30)), awaits_ready: true, ..DEFAULTS };
const STOP_20: Limits =
    Limits { stop_timeout: Some(secs(20)), announced_stop: Some(secs(20)), proof: None, ..DEFAULTS };

/// Plays `events` at their seconds, lets a day pass, and returns each action with its second. A diagnosis takes no time.
pub fn play(limits: Limits, events: &[(u64, Event)]) -> Vec<(u64, Action)> {
    play_with_diagnosis(limits, events, Event::Diagnosed { wants_dump: false })
}

/// `answer` is the event that follows the start of each diagnosis at once.
fn play_with_diagnosis(limits: Limits, events: &[(u64, Event)], answer: Event) -> Vec<(u64, Action)> {
    let start = Instant::now();
    let mut lifecycle = Lifecycle::new(limits, Streak::default(), start);
    let mut log = Vec::new();
    let mut handle = |lifecycle: &mut Lifecycle, event, now| {
        let mut actions = lifecycle.handle(event, now);
        if matches!(actions[..], [Diagnose(_) | DiagnoseByDump(_)]) {
            actions.extend(lifecycle.handle(answer, now));
        }
        log.extend(actions.into_iter().map(|action| ((now - start).as_secs(), action)));
    };
    let mut now = start;
    for &(second, event) in events.iter().chain([&(DAY, Event::Tick)]) {
        let at = start + secs(second);
        while let Some(due) = lifecycle.next_deadline().filter(|due| *due <= at) {
            now = now.max(due);
            handle(&mut lifecycle, Event::Tick, now);
        }
        now = at;
        handle(&mut lifecycle, event, now);
    }
    log
}

/// An exit that begins at `first`, and is looked at each second. It is at work until `works_until`.
fn exit_looked_at(stop: Stop, first: u64, works_until: u64) -> Vec<(u64, Event)> {
    let look = |second| (second, if second <= works_until { Event::ExitAtWork } else { Event::ExitStandsStill });
    [(first, Event::Stopping(stop))].into_iter().chain((first + 1..1000).map(look)).collect()
}

fn slow(stop: Stop, waited: u64) -> Action {
    ReportSlowStop { stop, waited: secs(waited), within: EVIDENCE_LIMIT }
}

fn stuck_exit(stop: Stop, waited: u64) -> Verdict {
    Verdict::StuckExit { stop, waited: secs(waited), still: secs(60) }
}

/// The first verdict, with its second.
pub fn verdict(limits: Limits, events: &[(u64, Event)]) -> Option<(u64, Verdict)> {
    play(limits, events).into_iter().find_map(|(second, action)| match action {
        Diagnose(verdict) => Some((second, verdict)),
        _ => None,
    })
}

fn ending(limits: Limits, events: &[(u64, Event)]) -> Option<(u64, Action)> {
    play(limits, events).pop()
}

#[test]
fn silence_alone_sets_no_deadline() {
    assert_eq!(Lifecycle::new(DEFAULTS, Streak::default(), Instant::now()).next_deadline(), None);
}

#[test]
fn a_stalled_start_gets_its_stop_signal_and_then_sigkill() {
    let stall = Verdict::StartupStall(secs(30));
    assert_eq!(
        play(STARTUP_30, &[(36, Event::ChildExited(137)), (36, Event::AllExited)]),
        [
            (30, Diagnose(stall)),
            (30, ReportVerdict),
            (30, SendStopSignal),
            (35, KillAll),
            (36, Exit(Ending::Verdict(stall)))
        ]
    );
}

#[test]
fn a_verdict_stands_whatever_the_child_does_next() {
    let events = [(31, READY), (32, Event::ChildExited(0)), (32, Event::AllExited)];
    assert_eq!(ending(STARTUP_30, &events), Some((32, Exit(Ending::Verdict(Verdict::StartupStall(secs(30)))))));
}

#[test]
fn a_process_that_survives_sigkill_does_not_keep_us() {
    assert_eq!(ending(STARTUP_30, &[]), Some((40, Exit(Ending::Verdict(Verdict::StartupStall(secs(30)))))));
}

#[test]
fn a_child_that_was_ready_in_time_is_left_alone() {
    assert_eq!(play(STARTUP_30, &[(29, READY), (40, STANDBY), (50, ACTIVE)]), []);
}

#[test]
fn a_standby_replica_outlives_the_startup_deadline() {
    assert_eq!(play(STARTUP_30, &[(1, STANDBY)]), []);
}

#[test]
fn a_new_leader_gets_the_time_that_was_left() {
    let events = [(10, STANDBY), (500, STANDBY), (1000, ACTIVE), (1010, ACTIVE)];
    assert_eq!(verdict(STARTUP_30, &events), Some((1020, Verdict::StartupStall(secs(30)))));
}

#[test]
fn a_stop_from_outside_is_reported_but_the_sender_owns_its_deadline() {
    let events = [(100, Event::Stopping(SIGTERM)), (101, Event::Stopping(EXIT)), (101, Event::Stopping(Stop::Logged))];
    assert_eq!(play(DEFAULTS, &events), [(108, slow(SIGTERM, 8)), (125, slow(SIGTERM, 25))]);
}

#[test]
fn a_stop_timeout_runs_from_the_first_signal_and_kills_at_once() {
    let stuck = Verdict::StuckShutdown(SIGTERM, secs(20));
    let events = [(10, Event::Stopping(SIGTERM)), (25, Event::Stopping(Stop::Requested(2))), (31, Event::AllExited)];
    assert_eq!(
        play(STOP_20, &events),
        [(30, Diagnose(stuck)), (30, ReportVerdict), (30, KillAll), (31, Exit(Ending::Verdict(stuck)))]
    );
}

#[test]
fn the_cause_is_reported_ahead_of_the_end_of_a_grace_period_and_nothing_is_killed() {
    let actions =
        |grace| play(Limits { grace_period: Some(secs(grace)), ..DEFAULTS }, &[(100, Event::Stopping(SIGTERM))]);
    assert_eq!(actions(300), [(397, slow(SIGTERM, 297))]);
    assert!(matches!(actions(2)[..], [(101, ReportSlowStop { within, .. })] if within < secs(1)));
}

#[test]
fn a_stop_from_inside_has_sixty_seconds_until_a_signal_hands_the_deadline_to_its_sender() {
    assert_eq!(
        verdict(DEFAULTS, &[(10, Event::Stopping(Stop::Logged))]),
        Some((70, Verdict::StuckShutdown(Stop::Logged, secs(60))))
    );
    for stop in [EXIT, Stop::Logged] {
        let mut events = exit_looked_at(stop, 10, 0);
        events.insert(10, (20, Event::Stopping(SIGTERM)));
        assert_eq!(play(DEFAULTS, &events), [(28, slow(SIGTERM, 8)), (45, slow(SIGTERM, 25))]);
    }
}

#[test]
fn an_exit_is_ended_once_it_has_stood_still_for_a_minute_whoever_else_signalled_it() {
    for stop in [EXIT, Stop::Exiting { pid: 7, on_signal: true }] {
        assert_eq!(verdict(DEFAULTS, &exit_looked_at(stop, 10, 0)), Some((70, stuck_exit(stop, 60))));
        assert_eq!(verdict(DEFAULTS, &exit_looked_at(stop, 10, 200)), Some((260, stuck_exit(stop, 250))));
    }
}

#[test]
fn a_sidecar_leaves_an_exit_that_a_signal_began_to_the_sender() {
    let sidecar = Limits { is_sidecar: true, ..DEFAULTS };
    let signalled = Stop::Exiting { pid: 7, on_signal: true };
    assert_eq!(play(sidecar, &exit_looked_at(signalled, 10, 0)), [(18, slow(signalled, 8)), (35, slow(signalled, 25))]);
    assert_eq!(verdict(sidecar, &exit_looked_at(EXIT, 10, 0)), Some((70, stuck_exit(EXIT, 60))));
}

#[test]
fn an_exit_that_is_at_work_is_reported_once_and_left_unless_a_stop_timeout_bounds_it() {
    let events = exit_looked_at(EXIT, 10, DAY);
    let (sign, held, stop) = (Sign::StuckExit, secs(60), Some(EXIT));
    assert_eq!(play(DEFAULTS, &events), [(70, ReportSign { sign, held, stop })]);
    let ending_on_it = Limits { end_on: SignSet::from_iter([sign]), ..DEFAULTS };
    assert_eq!(verdict(ending_on_it, &events), Some((70, Verdict::Sign { sign, held, stop })));
    assert_eq!(verdict(STOP_20, &events), Some((30, Verdict::StuckShutdown(EXIT, secs(20)))));
}

#[test]
fn an_exit_that_cannot_be_looked_at_is_reported_and_never_killed() {
    assert_eq!(play(DEFAULTS, &[(10, Event::Stopping(EXIT))]), [(133, slow(EXIT, 123))]);
}

#[test]
fn a_diagnosis_that_hangs_holds_the_stop_signal_up_for_two_seconds() {
    let actions = play_with_diagnosis(STARTUP_30, &[], Event::Tick);
    assert_eq!(actions[1..4], [(32, ReportVerdict), (32, SendStopSignal), (37, KillAll)]);
}

#[test]
fn a_dump_that_ends_the_program_comes_only_after_the_stop_signal_and_its_time() {
    let stall = Verdict::StartupStall(secs(30));
    let actions = |events: &[_]| play_with_diagnosis(STARTUP_30, events, Event::Diagnosed { wants_dump: true });
    assert_eq!(
        actions(&[])[2..6],
        [(30, SendStopSignal), (35, DiagnoseByDump(stall)), (35, ReportVerdict), (35, KillAll)]
    );
    let obedient = actions(&[(31, Event::ChildExited(0)), (31, Event::AllExited)]);
    assert_eq!(obedient[3..], [(31, TerminateDescendants), (31, Exit(Ending::Verdict(stall)))]);
}

#[test]
fn each_further_stop_signal_is_passed_on_to_what_the_child_left() {
    let stop = Event::Stopping(SIGTERM);
    let actions =
        play(DEFAULTS, &[(1, stop), (1, Event::ChildExited(143)), (2, stop), (3, stop), (4, Event::AllExited)]);
    assert_eq!(actions[..3], [(1, TerminateDescendants), (2, RepeatStop(15)), (3, RepeatStop(15))]);
}

#[test]
fn a_script_that_goes_on_after_its_jvm_is_not_stopping() {
    assert_eq!(play(DEFAULTS, &[(10, Event::Stopping(EXIT)), (15, Event::ExitOver)]), []);
}

#[test]
fn a_stop_suspends_the_startup_deadline() {
    assert_eq!(verdict(STARTUP_30, &[(10, Event::Stopping(SIGTERM))]), None);
    assert_eq!(verdict(STARTUP_30, &exit_looked_at(EXIT, 10, 0)), Some((70, stuck_exit(EXIT, 60))));
}

#[test]
fn more_fatal_lines_buy_no_more_time() {
    assert_eq!(verdict(DEFAULTS, &[(10, FATAL), (14, FATAL)]), Some((15, Verdict::FatalButAlive(secs(5)))));
}

#[test]
fn a_recovery_in_time_answers_a_fatal_line() {
    assert_eq!(play(DEFAULTS, &[(10, FATAL), (14, RECOVERED)]), []);
}

#[test]
fn after_a_fatal_line_a_failure_code_passes_through_but_zero_does_not() {
    let exits = |code| ending(DEFAULTS, &[(1, FATAL), (2, Event::ChildExited(code)), (2, Event::AllExited)]);
    assert_eq!(exits(2), Some((2, Exit(Ending::Exited(2)))));
    assert_eq!(exits(0), Some((2, Exit(Ending::Verdict(Verdict::FatalThenSuccess)))));
}

#[test]
fn a_fatal_line_during_a_requested_stop_changes_nothing() {
    let events = [(1, Event::Stopping(SIGTERM)), (2, FATAL), (8, Event::ChildExited(0)), (8, Event::AllExited)];
    assert_eq!(ending(DEFAULTS, &events), Some((8, Exit(Ending::Exited(0)))));
}

#[test]
fn the_stop_deadline_takes_over_from_a_fatal_line() {
    let events = [vec![(10, FATAL)], exit_looked_at(EXIT, 12, 0)].concat();
    assert_eq!(verdict(DEFAULTS, &events), Some((72, stuck_exit(EXIT, 60))));
}

#[test]
fn leftovers_get_kill_after_and_the_childs_code_stands() {
    assert_eq!(
        play(DEFAULTS, &[(10, Event::ChildExited(3)), (16, Event::AllExited)]),
        [(10, TerminateDescendants), (15, ReportLeftovers), (15, KillAll), (16, Exit(Ending::Exited(3)))]
    );
}

#[test]
fn descendants_get_what_is_left_of_a_requested_stop() {
    let events = [(10, Event::Stopping(SIGTERM)), (11, Event::ChildExited(143))];
    assert_eq!(verdict(STOP_20, &events), Some((30, Verdict::StuckShutdown(SIGTERM, secs(20)))));
    assert!(!play(DEFAULTS, &events).iter().any(|(_, action)| *action == KillAll));
}

#[test]
fn wait_all_leaves_a_daemon_alone_until_a_stop_is_requested() {
    let events = [(1, Event::ChildExited(0)), (900, Event::Stopping(SIGTERM)), (901, Event::AllExited)];
    let actions = play(Limits { wait_all: true, ..DEFAULTS }, &events);
    assert_eq!(actions, [(900, TerminateDescendants), (901, Exit(Ending::Exited(0)))]);
}

#[test]
fn observing_reports_each_verdict_once_and_kills_nothing() {
    let limits = Limits { observe: true, startup: Some(secs(30)), ..STOP_20 };
    let events = [(40, FATAL), (50, Event::Stopping(EXIT)), (900, Event::ChildExited(0))];
    assert_eq!(
        play(limits, &events),
        [
            (30, Observe(Verdict::StartupStall(secs(30)))),
            (45, Observe(Verdict::FatalButAlive(secs(5)))),
            (70, Observe(Verdict::StuckShutdown(EXIT, secs(20)))),
            (900, TerminateDescendants),
            (905, ReportLeftovers),
            (905, Exit(Ending::Exited(0))),
        ]
    );
}

#[test]
fn a_limit_beyond_the_clock_never_fires() {
    assert_eq!(play(Limits { startup: Some(Duration::MAX), ..DEFAULTS }, &[]), []);
}

const FAILED: Event = Event::Health(Observation::Probed { index: 0, has_passed: false });
const PASSED: Event = Event::Health(Observation::Probed { index: 0, has_passed: true });
const UNHEALTHY: Verdict = Verdict::Unhealthy(Symptom::Probe { index: 0, failures: 3 });
const ON_WEDGE: Limits = Limits { restart: super::Restart::OnWedge, ..STARTUP_30 };
const ON_FAILURE: Limits = Limits { restart: super::Restart::OnFailure, ..DEFAULTS };

#[test]
fn only_failures_of_one_probe_in_a_row_count() {
    let other = Event::Health(Observation::Probed { index: 1, has_passed: false });
    let events = [(1, FAILED), (2, FAILED), (2, other), (3, PASSED), (4, FAILED), (5, FAILED)];
    assert_eq!(verdict(DEFAULTS, &events), None);
    assert_eq!(verdict(DEFAULTS, &[&events[..], &[(6, FAILED)]].concat()), Some((6, UNHEALTHY)));
}

#[test]
fn probes_do_not_count_before_readiness_in_standby_or_in_a_stop() {
    let waiting = Limits { awaits_ready: true, ..DEFAULTS };
    for (limits, first) in [(waiting, Event::Tick), (DEFAULTS, STANDBY), (DEFAULTS, Event::Stopping(SIGTERM))] {
        assert_eq!(verdict(limits, &[(1, first), (2, FAILED), (3, FAILED), (4, FAILED)]), None);
    }
    let back = [(1, FAILED), (2, STANDBY), (3, ACTIVE), (4, FAILED), (5, FAILED), (6, FAILED)];
    assert_eq!(verdict(DEFAULTS, &back), Some((6, UNHEALTHY)));
}

#[test]
fn the_heartbeat_is_due_from_readiness_and_from_each_beat() {
    let limits = Limits { heartbeat: Some(secs(10)), awaits_ready: true, ..DEFAULTS };
    let silent = Verdict::Unhealthy(Symptom::Silent(secs(10)));
    assert_eq!(verdict(limits, &[]), None);
    assert_eq!(verdict(limits, &[(100, READY), (109, HEARTBEAT)]), Some((119, silent)));
    assert_eq!(verdict(limits, &[(1, READY), (2, Event::Health(Observation::HeartbeatLimit(Duration::ZERO)))]), None);
    assert_eq!(verdict(DEFAULTS, &[(1, Event::Health(Observation::HeartbeatLimit(secs(1)))), (2, TRIGGERED)]), None);
}

#[test]
fn an_extension_lengthens_a_deadline_and_never_shortens_it() {
    let second = |limits, events: &[_]| verdict(limits, events).map(|(second, _)| second);
    assert_eq!(second(STARTUP_30, &[(20, Event::Health(Observation::Extend(secs(50))))]), Some(70));
    assert_eq!(second(STARTUP_30, &[(20, Event::Health(Observation::Extend(secs(1))))]), Some(30));
    assert_eq!(
        second(STOP_20, &[(1, Event::Health(Observation::Extend(secs(900)))), (2, Event::Stopping(SIGTERM))]),
        Some(22)
    );
    assert_eq!(
        second(STOP_20, &[(2, Event::Stopping(Stop::Notified)), (3, Event::Health(Observation::Extend(secs(90))))]),
        Some(93)
    );
}

#[test]
fn a_verdict_is_followed_by_a_restart_unless_a_stop_was_asked_for() {
    let gone = [(33, Event::ChildExited(143)), (33, Event::AllExited)];
    assert!(matches!(ending(ON_WEDGE, &gone), Some((33, Action::Restart(Streak { restarts: 1, .. })))));
    let stop = |second| (second, Event::Stopping(SIGTERM));
    for events in [[stop(31), gone[0], gone[1]], [gone[0], gone[1], stop(33)]] {
        assert_eq!(ending(ON_WEDGE, &events), Some((33, Exit(Ending::Verdict(Verdict::StartupStall(secs(30)))))));
    }
}

#[test]
fn a_failure_code_restarts_only_on_failure_and_never_when_observing() {
    let restarts = |limits, code| {
        matches!(ending(limits, &[(1, Event::ChildExited(code)), (1, Event::AllExited)]), Some((_, Action::Restart(_))))
    };
    assert!(restarts(ON_FAILURE, 3));
    assert!(!restarts(ON_FAILURE, 0) && !restarts(ON_WEDGE, 3) && !restarts(Limits { observe: true, ..ON_FAILURE }, 3));
}

#[test]
fn the_pause_doubles_up_to_a_minute_and_differs_by_seed() {
    let pause = |restarts, seed| Streak { restarts, seed }.next().1.as_secs_f64();
    for (restarts, limit) in [(0, 0.5), (1, 1.0), (4, 8.0), (7, 60.0), (u32::MAX, 60.0)] {
        assert!((0..100).all(|seed| (0.75 * limit..=limit).contains(&pause(restarts, seed))));
    }
    assert_ne!(pause(0, 1), pause(0, 2));
}

#[test]
fn a_healthy_spell_ends_the_streak_and_a_long_hang_does_not() {
    let last = |first: Event| {
        let start = Instant::now();
        let limits = Limits { proof: None, ..ON_FAILURE };
        let mut lifecycle = Lifecycle::new(limits, Streak { restarts: 5, seed: 0 }, start);
        lifecycle.handle(first, start);
        lifecycle.handle(Event::ChildExited(1), start + secs(600));
        lifecycle.handle(Event::AllExited, start + secs(600)).pop()
    };
    assert!(matches!(last(PASSED), Some(ReportRestart { count: 1, .. })));
    assert_eq!(last(Event::Stopping(EXIT)), Some(Exit(Ending::Exited(1))));
}

#[test]
fn an_observed_verdict_stands_until_the_child_recovers() {
    let now = Instant::now();
    let mut lifecycle = Lifecycle::new(Limits { observe: true, ..DEFAULTS }, Streak::default(), now);
    let stages = [FAILED, FAILED, FAILED, Event::Tick, FAILED, PASSED].map(|event| {
        lifecycle.handle(event, now);
        lifecycle.stage().name()
    });
    assert_eq!(stages, ["ready", "ready", "ready", "wedged", "wedged", "ready"]);
}

#[test]
fn only_an_announced_stop_can_be_taken_back() {
    let kills = |stop| !play(STOP_20, &[(1, Event::Stopping(stop)), (2, Event::Revived)]).is_empty();
    assert_eq!([Stop::Logged, Stop::Notified, EXIT, SIGTERM].map(kills), [false, false, true, true]);
}
