//! The watchdog in virtual time.

use super::Action::*;
use super::*;

const SIGTERM: Stop = Stop::Requested(15);
const JVM: Stop = Stop::JvmExiting(7);
const DAY: u64 = 86_400;

const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

const DEFAULTS: Limits = Limits {
    startup: None,
    fatal: Some(secs(5)),
    stop_from_outside: None,
    stop_from_inside: Some(secs(60)),
    kill_after: Some(secs(5)),
    wait_all: false,
    observe: false,
};
const STARTUP_30: Limits = Limits { startup: Some(secs(30)), ..DEFAULTS };
const STOP_20: Limits = Limits { stop_from_outside: Some(secs(20)), stop_from_inside: Some(secs(20)), ..DEFAULTS };

/// Plays `events` at their seconds, lets a day pass, and returns each action with its second.
fn play(limits: Limits, events: &[(u64, Event)]) -> Vec<(u64, Action)> {
    let start = Instant::now();
    let mut lifecycle = Lifecycle::new(limits, start);
    let mut log = Vec::new();
    let mut now = start;
    for &(second, event) in events.iter().chain([&(DAY, Event::Tick)]) {
        let at = start + secs(second);
        while let Some(due) = lifecycle.next_deadline().filter(|due| *due <= at) {
            now = now.max(due);
            log.extend(lifecycle.handle(Event::Tick, now).into_iter().map(|action| ((now - start).as_secs(), action)));
        }
        now = at;
        log.extend(lifecycle.handle(event, now).into_iter().map(|action| (second, action)));
    }
    log
}

/// The first verdict, with its second.
fn verdict(limits: Limits, events: &[(u64, Event)]) -> Option<(u64, Verdict)> {
    play(limits, events).into_iter().find_map(|(second, action)| match action {
        Condemn(verdict) => Some((second, verdict)),
        _ => None,
    })
}

fn ending(limits: Limits, events: &[(u64, Event)]) -> Option<(u64, Action)> {
    play(limits, events).pop()
}

#[test]
fn silence_alone_sets_no_deadline() {
    assert_eq!(Lifecycle::new(DEFAULTS, Instant::now()).next_deadline(), None);
}

#[test]
fn a_stalled_start_gets_sigterm_and_then_sigkill() {
    let stall = Verdict::StartupStall(secs(30));
    assert_eq!(
        play(STARTUP_30, &[(36, Event::ChildExited(137)), (36, Event::AllExited)]),
        [(30, Condemn(stall)), (30, TerminateChild), (35, KillAll), (36, Exit(Ending::Verdict(stall)))]
    );
}

#[test]
fn a_verdict_stands_whatever_the_child_does_next() {
    let events = [(31, Event::Ready), (32, Event::ChildExited(0)), (32, Event::AllExited)];
    assert_eq!(ending(STARTUP_30, &events), Some((32, Exit(Ending::Verdict(Verdict::StartupStall(secs(30)))))));
}

#[test]
fn a_process_that_survives_sigkill_does_not_keep_us() {
    assert_eq!(ending(STARTUP_30, &[]), Some((40, Exit(Ending::Verdict(Verdict::StartupStall(secs(30)))))));
}

#[test]
fn a_child_that_was_ready_in_time_is_left_alone() {
    assert_eq!(play(STARTUP_30, &[(29, Event::Ready), (40, Event::Standby), (50, Event::Active)]), []);
}

#[test]
fn a_standby_replica_outlives_the_startup_deadline() {
    assert_eq!(play(STARTUP_30, &[(1, Event::Standby)]), []);
}

#[test]
fn a_new_leader_gets_the_time_that_was_left() {
    let events = [(10, Event::Standby), (500, Event::Standby), (1000, Event::Active), (1010, Event::Active)];
    assert_eq!(verdict(STARTUP_30, &events), Some((1020, Verdict::StartupStall(secs(30)))));
}

#[test]
fn a_stop_from_outside_is_reported_but_the_sender_owns_its_deadline() {
    let events = [(100, Event::Stopping(SIGTERM)), (101, Event::Stopping(JVM)), (101, Event::Stopping(Stop::Logged))];
    assert_eq!(
        play(DEFAULTS, &events),
        [(108, ReportSlowStop(SIGTERM, secs(8))), (125, ReportSlowStop(SIGTERM, secs(25)))]
    );
}

#[test]
fn a_stop_timeout_runs_from_the_first_signal_and_kills_at_once() {
    let stuck = Verdict::StuckShutdown(SIGTERM, secs(20));
    let events = [(10, Event::Stopping(SIGTERM)), (25, Event::Stopping(Stop::Requested(2))), (31, Event::AllExited)];
    assert_eq!(play(STOP_20, &events), [(30, Condemn(stuck)), (30, KillAll), (31, Exit(Ending::Verdict(stuck)))]);
}

#[test]
fn a_stop_from_inside_has_sixty_seconds_even_if_a_signal_follows() {
    for stop in [JVM, Stop::Logged] {
        let events = [(10, Event::Stopping(stop)), (20, Event::Stopping(SIGTERM))];
        assert_eq!(verdict(DEFAULTS, &events), Some((70, Verdict::StuckShutdown(stop, secs(60)))));
    }
}

#[test]
fn a_jvm_that_was_signalled_directly_is_stopping_from_outside() {
    let stop = Stop::JvmSignalled(7);
    let events = [(10, Event::Stopping(Stop::Logged)), (11, Event::Stopping(stop))];
    assert_eq!(play(DEFAULTS, &events), []);
    assert_eq!(verdict(STOP_20, &events), Some((30, Verdict::StuckShutdown(stop, secs(20)))));
}

#[test]
fn a_script_that_goes_on_after_its_jvm_is_not_stopping() {
    assert_eq!(play(DEFAULTS, &[(10, Event::Stopping(JVM)), (15, Event::JvmSettled)]), []);
}

#[test]
fn a_stop_suspends_the_startup_deadline() {
    assert_eq!(verdict(STARTUP_30, &[(10, Event::Stopping(SIGTERM))]), None);
    assert_eq!(verdict(STARTUP_30, &[(10, Event::Stopping(JVM))]), Some((70, Verdict::StuckShutdown(JVM, secs(60)))));
}

#[test]
fn more_fatal_lines_buy_no_more_time() {
    assert_eq!(
        verdict(DEFAULTS, &[(10, Event::Fatal), (14, Event::Fatal)]),
        Some((15, Verdict::FatalButAlive(secs(5))))
    );
}

#[test]
fn a_recovery_in_time_answers_a_fatal_line() {
    assert_eq!(play(DEFAULTS, &[(10, Event::Fatal), (14, Event::Recovered)]), []);
}

#[test]
fn after_a_fatal_line_a_failure_code_passes_through_but_zero_does_not() {
    let exits = |code| ending(DEFAULTS, &[(1, Event::Fatal), (2, Event::ChildExited(code)), (2, Event::AllExited)]);
    assert_eq!(exits(2), Some((2, Exit(Ending::Exited(2)))));
    assert_eq!(exits(0), Some((2, Exit(Ending::Verdict(Verdict::FatalThenSuccess)))));
}

#[test]
fn a_fatal_line_during_a_requested_stop_changes_nothing() {
    let events = [(1, Event::Stopping(SIGTERM)), (2, Event::Fatal), (8, Event::ChildExited(0)), (8, Event::AllExited)];
    assert_eq!(ending(DEFAULTS, &events), Some((8, Exit(Ending::Exited(0)))));
}

#[test]
fn the_stop_deadline_takes_over_from_a_fatal_line() {
    let events = [(10, Event::Fatal), (12, Event::Stopping(JVM))];
    assert_eq!(verdict(DEFAULTS, &events), Some((72, Verdict::StuckShutdown(JVM, secs(60)))));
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
    let events = [(40, Event::Fatal), (50, Event::Stopping(JVM)), (900, Event::ChildExited(0))];
    assert_eq!(
        play(limits, &events),
        [
            (30, Observe(Verdict::StartupStall(secs(30)))),
            (45, Observe(Verdict::FatalButAlive(secs(5)))),
            (70, Observe(Verdict::StuckShutdown(JVM, secs(20)))),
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
