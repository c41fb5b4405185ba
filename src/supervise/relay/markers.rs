//! Turns the child's lines into events.

use memchr::memmem::Finder;

use super::lines::{self, Piece};
use super::needles;
use crate::lifecycle::{Event, Stop};
use crate::policy::{List, Pattern, Policy};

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
        self.may_be_in(line) && self.pattern.anywhere().is_ok_and(|regex| regex.is_match(line))
    }
}

#[derive(Default)]
pub struct Markers<'a> {
    /// A line that matches several gives its events in this order, so the milder has the last word.
    all: Vec<Marker<'a>>,
    /// Whether a child that was ready can go back to standby, and that matters.
    can_relapse: bool,
    /// Whether a stopping line may have come, before which there is no stop to take back.
    may_be_stopping: bool,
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
            (&policy.fatal.log, Event::Fatal, true),
            (&policy.fatal.recovered_log, Event::Recovered, has_fatal),
            (&startup.active_log, Event::Active, has_standby),
            (&startup.standby_log, Event::Standby, has_standby),
            (&startup.ready_log, Event::Ready, limits.awaits_ready),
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

    pub fn scan(&mut self, piece: Piece, events: &mut Vec<Event>) {
        let (text, is_whole) = match piece {
            _ if self.all.is_empty() => return,
            Piece::Lines(text) => (text, true),
            Piece::Fragment(text) => (text, false),
        };
        // `^` means nothing in part of a line, so a part may spare the child but never doom it.
        let counts = |marker: &&Marker| {
            is_whole || matches!(marker.event, Event::Ready | Event::Standby | Event::Recovered | Event::Revived)
        };
        let text = lines::without_colour(text);
        let is_likely = |marker: &&Marker| {
            let is_likely = (marker.event != Event::Revived || self.may_be_stopping) && marker.may_be_in(&text);
            self.may_be_stopping |= is_likely && matches!(marker.event, Event::Stopping(_));
            is_likely
        };
        let likely: Vec<&Marker> = self.all.iter().filter(counts).filter(is_likely).collect();
        for line in lines::split(&text).take_while(|_| !likely.is_empty()) {
            for marker @ &&Marker { event, .. } in &likely {
                if events.last() != Some(&event) && marker.is_in(line) {
                    events.push(event);
                    match event {
                        Event::Fatal => _ = self.fatal_line.get_or_insert_with(|| line.to_vec()),
                        Event::Recovered => self.fatal_line = None,
                        _ => {}
                    }
                }
            }
        }
        if !self.can_relapse && events.contains(&Event::Ready) {
            self.all.retain(|marker| !matches!(marker.event, Event::Ready | Event::Standby | Event::Active));
        }
    }
}
