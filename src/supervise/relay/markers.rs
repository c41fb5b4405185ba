//! Turns the child's lines into events, and keeps the lines that a verdict may rest on.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use memchr::memmem::Finder;

use super::lines::{self, Piece};
use super::needles;
use crate::lifecycle::{Event, Observation, Stop};
use crate::policy::{List, Marker, Pattern, Policy};

const FATAL: Event = Event::Health(Observation::Fatal);
const RECOVERED: Event = Event::Health(Observation::Recovered);
const ERROR: Event = Event::Health(Observation::ErrorLine);
const LASTING_ERROR: Event = Event::Health(Observation::LastingErrorLine);
const ERRORS_OVER: Event = Event::Health(Observation::ErrorsOver);
const ACTIVE: Event = Event::Health(Observation::Active);
const STANDBY: Event = Event::Health(Observation::Standby);
const READY: Event = Event::Health(Observation::Ready);
const STOPPING: Event = Event::Stopping(Stop::Logged);

/// Error lines that come this close together are about one failure, as the lines of a stack trace are.
const SAME_FAILURE: Duration = Duration::from_secs(15);

/// The harsher events that `event` takes back, if it spares the child.
pub fn taken_back_by(event: Event) -> &'static [Event] {
    match event {
        RECOVERED => &[FATAL],
        ERRORS_OVER => &[ERROR, LASTING_ERROR],
        STANDBY => &[ACTIVE],
        READY => &[STANDBY],
        Event::Revived => &[STOPPING],
        _ => &[],
    }
}

/// A line that has not been taken back, and the marker that it matched.
pub type Witness<'a> = (&'a Marker, &'a [u8]);

struct Matcher<'a> {
    marker: &'a Marker,
    needles: Option<Vec<Finder<'static>>>,
    event: Event,
    /// The last error line, or the first fatal or stopping line, and when it came.
    seen: Option<(Vec<u8>, Instant)>,
}

fn finds(pattern: &Pattern, line: &[u8]) -> bool {
    let Ok(regex) = pattern.anywhere() else { return false };
    // A dot matches no byte that is not UTF-8, but it does match the character that stands in for one.
    regex.is_match(line) || matches!(String::from_utf8_lossy(line), Cow::Owned(text) if regex.is_match(text.as_bytes()))
}

impl Matcher<'_> {
    fn may_be_in(&self, text: &[u8]) -> bool {
        self.needles.as_ref().is_none_or(|needles| needles.iter().any(|needle| needle.find(text).is_some()))
    }

    fn is_in(&self, line: &[u8]) -> bool {
        self.may_be_in(line)
            && finds(&self.marker.pattern, line)
            && !self.marker.unless.as_ref().is_some_and(|unless| finds(unless, line))
    }

    fn is_error(&self) -> bool {
        matches!(self.event, ERROR | LASTING_ERROR)
    }

    fn witness(&self) -> Option<(Witness<'_>, Instant)> {
        self.seen.as_ref().map(|(line, at)| ((self.marker, line.as_slice()), *at))
    }
}

#[derive(Default)]
pub struct Markers<'a> {
    /// A line that matches several gives its events in this order, so the milder has the last word.
    all: Vec<Matcher<'a>>,
    /// Whether a child that was ready can go back to standby, and that matters.
    can_relapse: bool,
    /// Whether a stopping line may have come, before which there is no stop to take back.
    pub may_be_stopping: bool,
}

impl<'a> Markers<'a> {
    /// Only the markers that can change an outcome are kept.
    pub fn of(policy: &'a Policy) -> Self {
        let (limits, startup) = (policy.limits(), &policy.startup);
        let has_standby = limits.startup.is_some() || policy.follows_readiness();
        let has_fatal = !policy.fatal.log.is_empty();
        let has_errors = !policy.error.log.is_empty();
        let kinds: [(&List<Marker>, Event, bool); 12] = [
            (&policy.fatal.log, FATAL, true),
            (&policy.fatal.recovered_log, RECOVERED, has_fatal),
            (&policy.error.log, ERROR, true),
            (&policy.error.recovered_log, ERRORS_OVER, has_errors),
            (&policy.fatal.recovered_log, ERRORS_OVER, has_errors),
            (&startup.active_log, ERRORS_OVER, has_errors),
            (&startup.ready_log, ERRORS_OVER, has_errors),
            (&startup.active_log, ACTIVE, has_standby),
            (&startup.standby_log, STANDBY, has_standby),
            (&startup.ready_log, READY, limits.awaits_ready),
            (&policy.stop.stopping_log, STOPPING, true),
            (&startup.ready_log, Event::Revived, !policy.stop.stopping_log.is_empty()),
        ];
        let matchers = kinds.into_iter().filter(|(.., matters)| *matters).flat_map(|(markers, event, _)| {
            markers.iter().map(move |marker| Matcher {
                marker,
                needles: needles::of(marker.pattern.source()),
                event: if event == ERROR && marker.lasting { LASTING_ERROR } else { event },
                seen: None,
            })
        });
        let can_relapse = policy.follows_readiness() && !startup.standby_log.is_empty();
        Self { all: matchers.collect(), can_relapse, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Adds the events of `piece` to `events`, less those that are `muted`.
    pub fn scan(&mut self, piece: Piece, muted: &[Event], events: &mut Vec<Event>) {
        let (text, is_whole) = match piece {
            _ if self.all.is_empty() => return,
            Piece::Lines(text) => (text, true),
            Piece::Fragment(text) => (text, false),
        };
        let text = lines::without_colour(text);
        let mut likely = Vec::new();
        for (index, matcher) in self.all.iter().enumerate() {
            // `^` means nothing in part of a line, so a part may spare the child but never count against it.
            let counts = (is_whole || !taken_back_by(matcher.event).is_empty()) && !muted.contains(&matcher.event);
            if counts && (matcher.event != Event::Revived || self.may_be_stopping) && matcher.may_be_in(&text) {
                self.may_be_stopping |= matcher.event == STOPPING;
                likely.push(index);
            }
        }
        for line in lines::split(&text).take_while(|_| !likely.is_empty()) {
            for &index in &likely {
                let matcher = &self.all[index];
                let is_news = events.last() != Some(&matcher.event);
                if (is_news || matcher.is_error()) && matcher.is_in(line) {
                    events.extend(is_news.then_some(matcher.event));
                    self.note(index, line);
                }
            }
        }
        if !self.can_relapse && events.contains(&READY) {
            self.all.retain(|matcher| !matches!(matcher.event, READY | STANDBY | ACTIVE));
        }
    }

    fn note(&mut self, index: usize, line: &[u8]) {
        let matcher = &mut self.all[index];
        if matcher.is_error() || matches!(matcher.event, FATAL | STOPPING) && matcher.seen.is_none() {
            matcher.seen = Some((line.to_vec(), Instant::now()));
        }
        let harsher = taken_back_by(matcher.event);
        for other in self.all.iter_mut().filter(|other| harsher.contains(&other.event)) {
            other.seen = None;
        }
    }

    fn first(&self, event: Event) -> Option<Witness<'_>> {
        let seen = self.all.iter().filter(|matcher| matcher.event == event).filter_map(Matcher::witness);
        seen.min_by_key(|(_, at)| *at).map(|(witness, _)| witness)
    }

    pub fn fatal_line(&self) -> Option<Witness<'_>> {
        self.first(FATAL)
    }

    pub fn stopping_line(&self) -> Option<Witness<'_>> {
        self.first(STOPPING)
    }

    /// Of the lines about the latest failure, the one whose marker is listed first, since that one says the most.
    pub fn error_line(&self) -> Option<Witness<'_>> {
        let seen = || self.all.iter().filter(|matcher| matcher.is_error()).filter_map(Matcher::witness);
        let latest = seen().map(|(_, at)| at).max()?;
        seen().find(|((marker, _), at)| marker.lasting || latest - *at <= SAME_FAILURE).map(|(witness, _)| witness)
    }
}
