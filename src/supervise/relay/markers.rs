//! Turns the child's lines into events.

use regex::bytes::Regex;

use super::lines::{self, Piece};
use crate::lifecycle::{Event, Stop};
use crate::policy::{List, Pattern, Policy};

#[derive(Default)]
pub struct Markers<'a> {
    /// A line that matches several gives its events in this order, so the milder has the last word.
    patterns: Vec<(&'a Regex, Event)>,
    /// Whether a child that was ready can go back to standby, and that matters.
    can_relapse: bool,
    /// The first fatal line that has not been taken back.
    pub fatal_line: Option<Vec<u8>>,
}

impl<'a> Markers<'a> {
    /// Only the markers that can change an outcome are compiled.
    pub fn of(policy: &'a Policy) -> Self {
        let (limits, startup) = (policy.limits(), &policy.startup);
        let has_standby = limits.startup.is_some() || policy.follows_readiness();
        let has_fatal = !policy.fatal.log.is_empty();
        let kinds: [(&List<Pattern>, Event, bool); 6] = [
            (&policy.fatal.log, Event::Fatal, true),
            (&policy.fatal.recovered_log, Event::Recovered, has_fatal),
            (&startup.active_log, Event::Active, has_standby),
            (&startup.standby_log, Event::Standby, has_standby),
            (&startup.ready_log, Event::Ready, limits.awaits_ready),
            (&policy.stop.stopping_log, Event::Stopping(Stop::Logged), true),
        ];
        let patterns = kinds.into_iter().filter(|(.., matters)| *matters).flat_map(|(patterns, event, _)| {
            patterns.iter().filter_map(move |pattern| Some((pattern.anywhere().ok()?, event)))
        });
        let can_relapse = policy.follows_readiness() && !startup.standby_log.is_empty();
        Self { patterns: patterns.collect(), can_relapse, fatal_line: None }
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn scan(&mut self, piece: Piece, events: &mut Vec<Event>) {
        let (text, is_whole) = match piece {
            _ if self.patterns.is_empty() => return,
            Piece::Lines(text) => (text, true),
            Piece::Fragment(text) => (text, false),
        };
        for line in lines::plain(text) {
            for &(pattern, event) in &self.patterns {
                // `^` means nothing in part of a line, so a part may spare the child but never doom it.
                let spares = matches!(event, Event::Ready | Event::Standby | Event::Recovered);
                if (is_whole || spares) && events.last() != Some(&event) && pattern.is_match(&line) {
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
            self.patterns.retain(|(_, event)| !matches!(event, Event::Ready | Event::Standby | Event::Active));
        }
    }
}
