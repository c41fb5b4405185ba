//! The count of failed probes, and the wait for the next heartbeat.

use std::time::{Duration, Instant};

use super::{Limits, Symptom, after};

pub struct Liveness {
    threshold: u32,
    /// For each probe: its failures in a row, and when they reached the threshold.
    probes: Vec<(u32, Option<Instant>)>,
    heartbeat_limit: Option<Duration>,
    last_heartbeat: Option<Instant>,
    triggered: Option<Instant>,
}

impl Liveness {
    pub fn new(limits: &Limits, now: Instant) -> Self {
        Self {
            threshold: limits.probe_failures,
            probes: Vec::new(),
            heartbeat_limit: limits.heartbeat,
            last_heartbeat: Some(now),
            triggered: None,
        }
    }

    /// Forgets every failure.
    pub fn reset(&mut self, now: Instant) {
        self.probes.clear();
        (self.last_heartbeat, self.triggered) = (Some(now), None);
    }

    pub fn probed(&mut self, index: usize, has_passed: bool, now: Instant) {
        self.probes.resize(self.probes.len().max(index + 1), (0, None));
        let (failures, reached) = &mut self.probes[index];
        *failures = if has_passed { 0 } else { failures.saturating_add(1) };
        *reached = if *failures == self.threshold { Some(now) } else { reached.filter(|_| !has_passed) };
    }

    pub fn beat(&mut self, now: Instant) {
        self.last_heartbeat = Some(now);
    }

    pub fn trigger(&mut self, now: Instant) {
        self.triggered = self.triggered.or(self.heartbeat_limit.map(|_| now));
    }

    /// Only a heartbeat that the policy asked for can be given another limit. Zero turns it off.
    pub fn set_heartbeat_limit(&mut self, limit: Duration, now: Instant) {
        self.heartbeat_limit = self.heartbeat_limit.map(|_| if limit.is_zero() { Duration::MAX } else { limit });
        self.beat(now);
    }

    /// The earliest symptom, which for a heartbeat lies ahead.
    pub fn next(&self) -> Option<(Instant, Symptom)> {
        let failed = |(index, &(_, reached)): (usize, &(u32, Option<Instant>))| {
            Some((reached?, Symptom::Probe { index, failures: self.threshold }))
        };
        let silent =
            || Some((after(self.last_heartbeat?, self.heartbeat_limit)?, Symptom::Silent(self.heartbeat_limit?)));
        let triggered = self.triggered.map(|at| (at, Symptom::Triggered));
        self.probes.iter().enumerate().filter_map(failed).chain(silent()).chain(triggered).min_by_key(|(at, _)| *at)
    }

    /// So that a symptom is told once, until the child has recovered from it.
    pub fn disarm(&mut self, symptom: Symptom) {
        match symptom {
            Symptom::Probe { index, .. } => self.probes[index].1 = None,
            Symptom::Silent(_) => self.last_heartbeat = None,
            Symptom::Triggered => (self.triggered, self.last_heartbeat) = (None, None),
        }
    }

    pub fn has_recovered(&self) -> bool {
        self.last_heartbeat.is_some() && self.probes.iter().all(|&(failures, _)| failures < self.threshold)
    }

    pub fn is_failing(&self) -> bool {
        self.probes.iter().any(|&(failures, _)| failures > 0)
    }
}
