//! Signs, the proof of a deadlock, and probes that are somebody else's, in virtual time.

use super::Action::*;
use super::tests::{DEFAULTS, play, secs, verdict};
use super::*;

const NOTHING: Event = Event::Looked(Look { signs: SignSet::NONE, is_wholly_deadlocked: false });

fn seen(sign: Sign) -> Event {
    Event::Looked(Look { signs: SignSet::from_iter([sign]), is_wholly_deadlocked: false })
}

fn whole_deadlock() -> Event {
    Event::Looked(Look { signs: SignSet::from_iter([Sign::Deadlock]), is_wholly_deadlocked: true })
}

fn every_five_seconds(seconds: std::ops::RangeInclusive<u64>, event: Event) -> Vec<(u64, Event)> {
    seconds.step_by(5).map(|second| (second, event)).collect()
}

fn ending_on(sign: Sign) -> Limits {
    Limits { end_on: SignSet::from_iter([sign]), ..DEFAULTS }
}

fn reported(sign: Sign) -> Action {
    ReportSign { sign, held: secs(60), stop: None }
}

fn mirrored(results: &[bool]) -> Vec<(u64, Event)> {
    results.iter().zip(1..).map(|(&has_passed, second)| (second, Event::Mirrored { index: 0, has_passed })).collect()
}

#[test]
fn a_sign_is_reported_once_and_withdrawn_when_it_passes() {
    let looks = [every_five_seconds(10..=500, seen(Sign::GcThrash)), vec![(505, NOTHING), (510, NOTHING)]].concat();
    assert_eq!(play(DEFAULTS, &looks), [(70, reported(Sign::GcThrash)), (505, WithdrawSign(Sign::GcThrash))]);
}

#[test]
fn only_the_sign_that_the_user_named_ends_the_program() {
    let looks = every_five_seconds(10..=500, seen(Sign::NoAccept));
    let ended = Verdict::Sign { sign: Sign::NoAccept, held: secs(60), stop: None };
    assert_eq!(verdict(ending_on(Sign::NoAccept), &looks), Some((70, ended)));
    assert_eq!(verdict(ending_on(Sign::Deadlock), &looks), None);
    assert_eq!(verdict(Limits { stop_timeout: Some(secs(1)), proof: None, ..DEFAULTS }, &looks), None);
}

#[test]
fn one_look_without_the_sign_starts_its_time_again() {
    let sign = seen(Sign::NoAccept);
    let looks = [every_five_seconds(0..=55, sign), vec![(58, NOTHING)], every_five_seconds(60..=200, sign)].concat();
    assert_eq!(play(DEFAULTS, &looks), [(120, reported(Sign::NoAccept))]);
}

#[test]
fn a_sign_of_which_nothing_more_is_heard_ends_nothing() {
    assert_eq!(play(ending_on(Sign::Deadlock), &every_five_seconds(0..=55, whole_deadlock())), []);
}

#[test]
fn no_sign_counts_once_a_stop_has_come_from_outside() {
    let mut looks = every_five_seconds(0..=200, whole_deadlock());
    looks.insert(10, (46, Event::Stopping(Stop::Requested(15))));
    assert_eq!(verdict(ending_on(Sign::Deadlock), &looks), None);
}

#[test]
fn a_deadlock_that_leaves_no_thread_able_to_run_is_a_proof_and_no_sign() {
    let looks = [vec![(5, seen(Sign::Deadlock))], every_five_seconds(10..=200, whole_deadlock())].concat();
    assert_eq!(play(DEFAULTS, &looks)[0], (70, Diagnose(Verdict::Deadlock(secs(60)))));
}

#[test]
fn an_observed_sign_is_told_once() {
    let limits = Limits { observe: true, ..ending_on(Sign::Deadlock) };
    let ended = Verdict::Sign { sign: Sign::Deadlock, held: secs(60), stop: None };
    assert_eq!(play(limits, &every_five_seconds(0..=500, seen(Sign::Deadlock))), [(60, Observe(ended))]);
}

#[test]
fn a_mirrored_probe_that_has_passed_is_explained_once_and_never_ends_anything() {
    let results = [true, false, false, true, false, false, false, false, false, true];
    assert_eq!(
        play(DEFAULTS, &mirrored(&results)),
        [(7, ReportFailingProbe { index: 0, failures: 3 }), (10, WithdrawFailingProbe { index: 0 })]
    );
}

#[test]
fn a_mirrored_probe_that_never_passed_is_explained_only_at_a_stop() {
    let mut lifecycle = Lifecycle::new(DEFAULTS, Streak::default(), Instant::now());
    assert_eq!(lifecycle.unexplained_probe(), None);
    for (_, event) in mirrored(&[false; 5]) {
        assert_eq!(lifecycle.handle(event, Instant::now()), []);
    }
    assert_eq!(lifecycle.unexplained_probe(), Some((0, 5)));
}
