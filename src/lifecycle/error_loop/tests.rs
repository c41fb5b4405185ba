use super::super::tests::{DEFAULTS, play, secs};
use super::super::{Event, Limits, Stage, Streak, Verdict};
use super::Observation::*;
use super::*;

const WITHDRAWN: Action = Action::WithdrawSign(Sign::ErrorLoop);
const STARTUP_30: Limits = Limits { startup: Some(secs(30)), awaits_ready: true, ..DEFAULTS };

fn reported(after: u64) -> Action {
    Action::ReportSign { sign: Sign::ErrorLoop, held: secs(after), stop: None }
}

fn lines(seconds: impl IntoIterator<Item = u64>) -> Vec<(u64, Event)> {
    seconds.into_iter().map(|second| (second, Event::Health(ErrorLine))).collect()
}

fn at(second: u64, observation: Observation) -> Vec<(u64, Event)> {
    vec![(second, Event::Health(observation))]
}

#[test]
fn lines_that_keep_coming_are_a_sign_until_they_stop_or_are_taken_back() {
    let steady = lines((0..=100).step_by(5));
    assert_eq!(play(DEFAULTS, &steady), [(60, reported(60)), (130, WITHDRAWN)]);
    assert_eq!(play(DEFAULTS, &[steady, at(101, ErrorsOver)].concat()), [(60, reported(60)), (101, WITHDRAWN)]);
}

#[test]
fn an_outage_that_passes_is_no_sign_and_neither_are_two() {
    assert_eq!(play(DEFAULTS, &lines([0, 1, 2, 4, 7, 12, 20, 33, 54])), []);
    assert_eq!(play(DEFAULTS, &lines((0..=20).chain(55..=75))), []);
    assert_eq!(play(DEFAULTS, &lines((0..6000).step_by(100))), []);
}

#[test]
fn retries_that_back_off_or_are_slow_from_the_start_keep_coming() {
    assert_eq!(play(DEFAULTS, &lines([0, 1, 3, 7, 14, 27, 78]))[0], (78, reported(60)));
    assert_eq!(play(DEFAULTS, &lines([0, 35, 94, 130]))[0], (130, reported(60)));
}

#[test]
fn a_lasting_line_holds_through_silence_until_it_is_taken_back() {
    assert_eq!(play(DEFAULTS, &at(5, LastingErrorLine)), [(65, reported(60))]);
    assert_eq!(play(DEFAULTS, &[at(5, LastingErrorLine), at(64, ErrorsOver)].concat()), []);
}

#[test]
fn giving_up_late_in_a_loop_makes_the_sign_at_once() {
    let retries = |last| [lines([0, 1, 2, 4, 7, 12, 20, 33]), at(last, LastingErrorLine)].concat();
    assert_eq!(play(DEFAULTS, &retries(54)), [(54, reported(54))]);
    assert_eq!(play(DEFAULTS, &retries(34)), [(60, reported(60))]);
}

#[test]
fn error_lines_end_a_standby_and_one_that_passes_gives_it_back() {
    let stalled = Action::Diagnose(Verdict::StartupStall(secs(30)));
    assert_eq!(play(STARTUP_30, &[at(5, Standby), lines(100..=130)].concat())[0], (125, stalled));
    assert_eq!(play(STARTUP_30, &[at(5, Standby), at(100, LastingErrorLine)].concat())[0], (125, stalled));
    assert_eq!(play(STARTUP_30, &[at(5, Standby), lines((100..=120).chain(300..=320))].concat()), []);

    let now = Instant::now();
    let mut lifecycle = Lifecycle::new(DEFAULTS, Streak::default(), now);
    let events = [(0, Event::Health(Standby)), (1, Event::Health(ErrorLine)), (31, Event::Tick)];
    let stages = events.map(|(second, event)| {
        lifecycle.handle(event, now + secs(second));
        lifecycle.stage()
    });
    assert_eq!(stages, [Stage::Standby, Stage::Starting, Stage::Standby]);
}

#[test]
fn a_deadline_that_awaits_an_active_line_never_fires_on_silence() {
    let limits = Limits { awaits_active_line: true, ..STARTUP_30 };
    assert_eq!(play(limits, &lines(0..=40)), []);
    assert_eq!(play(limits, &at(100, Active))[0], (130, Action::Diagnose(Verdict::StartupStall(secs(30)))));
    assert_eq!(play(limits, &[at(100, Active), at(129, Ready)].concat()), []);
}
