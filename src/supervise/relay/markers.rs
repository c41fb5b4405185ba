//! Turns the child's lines into events.

use std::borrow::Cow;

use memchr::memmem::Finder;

use super::lines::{self, Piece};
use super::needles;
use crate::lifecycle::{Event, Observation, Stop};
use crate::policy::{List, Pattern, Policy};

const FATAL: Event = Event::Health(Observation::Fatal);
const RECOVERED: Event = Event::Health(Observation::Recovered);
const ACTIVE: Event = Event::Health(Observation::Active);
const STANDBY: Event = Event::Health(Observation::Standby);
const READY: Event = Event::Health(Observation::Ready);

/// The harsher event that `event` takes back, if it spares the child.
pub fn taken_back_by(event: Event) -> Option<Event> {
    match event {
        RECOVERED => Some(FATAL),
        STANDBY => Some(ACTIVE),
        READY => Some(STANDBY),
        Event::Revived => Some(Event::Stopping(Stop::Logged)),
        _ => None,
    }
}

struct Marker<'a> {
    pattern: &'a Pattern,
    needles: Option<Vec<Finder<'static>>>,
    event: Event,
}

impl Marker<'_> {
    fn may_be_in(&self, text: &[u8]) -> bool {
        self.needles.as_ref().is_none_or(|needles| needles.iter().any(|needle| needle.find(text).is_some()))
    }

    fn is_in(&self, line: &[u8]) -> bool {
        let Some(Ok(regex)) = self.may_be_in(line).then(|| self.pattern.anywhere()) else { return false };
        // A dot matches no byte that is not UTF-8, but it does match the character that stands in for one.
        regex.is_match(line)
            || matches!(String::from_utf8_lossy(line), Cow::Owned(text) if regex.is_match(text.as_bytes()))
    }
}

#[derive(Default)]
pub struct Markers<'a> {
    /// A line that matches several gives its events in this order, so the milder has the last word.
    all: Vec<Marker<'a>>,
    /// Whether a child that was ready can go back to standby, and that matters.
    can_relapse: bool,
    /// Whether a stopping line may have come, before which there is no stop to take back.
    pub may_be_stopping: bool,
    /// The first fatal line that has not been taken back.
    pub fatal_line: Option<Vec<u8>>,
}

impl<'a> Markers<'a> {
    /// Only the markers that can change an outcome are kept.
    pub fn of(policy: &'a Policy) -> Self {
        let (limits, startup) = (policy.limits(), &policy.startup);
        let has_standby = limits.startup.is_some() || policy.follows_readiness();
        let has_fatal = !policy.fatal.log.is_empty();
        let kinds: [(&List<Pattern>, Event, bool); 7] = [
            (&policy.fatal.log, FATAL, true),
            (&policy.fatal.recovered_log, RECOVERED, has_fatal),
            (&startup.active_log, ACTIVE, has_standby),
            (&startup.standby_log, STANDBY, has_standby),
            (&startup.ready_log, READY, limits.awaits_ready),
            (&policy.stop.stopping_log, Event::Stopping(Stop::Logged), true),
            (&startup.ready_log, Event::Revived, !policy.stop.stopping_log.is_empty()),
        ];
        let patterns = kinds.into_iter().filter(|(.., matters)| *matters).flat_map(|(patterns, event, _)| {
            patterns.iter().map(move |pattern| Marker { pattern, needles: needles::of(pattern.source()), event })
        });
        let can_relapse = policy.follows_readiness() && !startup.standby_log.is_empty();
        Self { all: patterns.collect(), can_relapse, ..Self::default() }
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
        for marker in &self.all {
            // `^` means nothing in part of a line, so a part may spare the child but never count against it.
            let counts = (is_whole || taken_back_by(marker.event).is_some()) && !muted.contains(&marker.event);
            if counts && (marker.event != Event::Revived || self.may_be_stopping) && marker.may_be_in(&text) {
                self.may_be_stopping |= matches!(marker.event, Event::Stopping(_));
                likely.push(marker);
            }
        }
        for line in lines::split(&text).take_while(|_| !likely.is_empty()) {
            for marker in &likely {
                if events.last() != Some(&marker.event) && marker.is_in(line) {
                    events.push(marker.event);
                    match marker.event {
                        FATAL if self.fatal_line.is_none() => self.fatal_line = Some(line.to_vec()),
                        RECOVERED => self.fatal_line = None,
                        _ => {}
                    }
                }
            }
        }
        if !self.can_relapse && events.contains(&READY) {
            self.all.retain(|marker| !matches!(marker.event, READY | STANDBY | ACTIVE));
        }
    }
}
