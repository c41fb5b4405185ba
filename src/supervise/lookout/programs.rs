//! Keeps a watch on each process that is the program. A script and what it runs may both be.

use std::time::{Duration, Instant};

use super::MAX_WATCHED;
use crate::diagnose::watch::ProcessWatch;
use crate::lifecycle::tree::is_the_program;
use crate::report::log;
use crate::supervise::census;
use crate::sys::Pid;
use crate::sys::proc::{self, Descendants, Task};

/// Whatever else could be the program is near the top of the tree too.
const MAX_RIVALS: usize = 1024;
/// A process that was passed over is considered again at least this often.
const LONGEST_BETWEEN_SEARCHES: Duration = Duration::from_secs(60);

pub struct Programs {
    descendants: Descendants,
    /// The processes near the top of the tree, at the last look.
    pub nearest: Vec<Pid>,
    pub watches: Vec<ProcessWatch>,
    next_search: Instant,
    between_searches: Duration,
    /// The blind spots that have been logged.
    mentioned: Vec<String>,
}

impl Programs {
    pub fn new(descendants: Descendants) -> Self {
        Self {
            descendants,
            nearest: Vec::new(),
            watches: Vec::new(),
            next_search: Instant::now(),
            between_searches: Duration::ZERO,
            mentioned: Vec::new(),
        }
    }

    /// Catches up with the processes that have started, ended or executed something else.
    pub fn refresh(&mut self) {
        let nearest = self.descendants.nearest(MAX_WATCHED);
        if nearest != self.nearest {
            self.nearest = nearest;
            self.between_searches = Duration::ZERO;
            self.next_search = Instant::now();
        }
        if self.next_search <= Instant::now() {
            self.next_search = Instant::now() + self.between_searches;
            self.between_searches = (self.between_searches * 2).clamp(Duration::from_secs(1), LONGEST_BETWEEN_SEARCHES);
            self.search();
        }
        self.watches.retain_mut(ProcessWatch::recognise);
        if log::is_verbose() {
            self.mention_blind_spots();
        }
    }

    /// This is asked again whenever it matters, since a script may start its server after its helper.
    pub fn is_the_program(&self, pid: Pid) -> bool {
        is_the_program(&census::around(pid, &self.descendants.first(MAX_RIVALS)), pid.as_raw())
    }

    fn search(&mut self) {
        for &pid in &self.nearest {
            let is_watched = self.watches.iter().any(|watch| watch.pid == pid);
            if !is_watched && self.is_waited_for(pid) && self.is_the_program(pid) {
                self.watches.push(ProcessWatch::new(pid));
            }
        }
    }

    /// Whether it would be the program if there were only it and its parent. That is quick to ask of many workers.
    fn is_waited_for(&self, pid: Pid) -> bool {
        let line: Vec<Pid> = proc::lineage(pid).take(2).filter(|pid| self.nearest.contains(pid)).collect();
        line.len() < 2 || is_the_program(&census::around(pid, &line), pid.as_raw())
    }

    fn mention_blind_spots(&mut self) {
        for watch in &self.watches {
            for spot in watch.blind_spots() {
                if !self.mentioned.contains(&spot) {
                    let name = Task::main(watch.pid).summary().map(|summary| summary.name).unwrap_or_default();
                    log::detail!(event = "not-watched", pid = watch.pid.as_raw(); "{name} (pid {}): {spot}", watch.pid);
                    self.mentioned.push(spot);
                }
            }
        }
    }
}
