//! The worker that looks at the program, and tells the loop what it finds.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Instant;

use tokio::sync::oneshot;

use super::pace::Pace;
use super::programs::Programs;
use crate::diagnose::ExitState;
use crate::diagnose::watch::TreeWatch;
use crate::lifecycle::{Event, Stop};
use crate::supervise::{Mailbox, Message};
use crate::sys::Pid;
use crate::sys::proc::Descendants;

pub struct Watcher {
    mailbox: Mailbox,
    pace: Pace,
    programs: Programs,
    tree: TreeWatch,
    /// The process whose exit the lifecycle has been told of.
    exiting: Option<Pid>,
    /// Whether the last look found anything. While none does, the loop is left to sleep.
    has_found: bool,
}

impl Watcher {
    pub fn new(descendants: Descendants, mailbox: Mailbox, pace: Pace) -> Self {
        let programs = Programs::new(descendants);
        Self { mailbox, pace, programs, tree: TreeWatch::default(), exiting: None, has_found: false }
    }

    pub fn run(mut self, requests: &mpsc::Receiver<oneshot::Sender<()>>) {
        let mut asker = None::<oneshot::Sender<()>>;
        let mut next_look = Instant::now();
        loop {
            let is_look_due = Instant::now() >= next_look;
            if is_look_due || asker.is_some() {
                self.programs.refresh();
            }
            self.poll_exits();
            drop(asker.take());
            if is_look_due {
                self.look_for_signs();
                next_look = Instant::now() + self.pace.look;
            }
            let pause = if self.exiting.is_some() { self.pace.exit } else { self.pace.poll };
            match requests.recv_timeout(pause.min(next_look.saturating_duration_since(Instant::now()))) {
                Err(RecvTimeoutError::Disconnected) => return,
                request => asker = request.ok(),
            }
        }
    }

    fn poll_exits(&mut self) {
        let mut exiting = None;
        for index in 0..self.programs.watches.len() {
            let pid = self.programs.watches[index].pid;
            let is_followed = self.exiting == Some(pid);
            match self.programs.watches[index].exit_state() {
                ExitState::Unknown if is_followed => return,
                ExitState::Exiting { on_signal }
                    if (is_followed || self.exiting.is_none()) && self.programs.is_the_program(pid) =>
                {
                    exiting = Some((index, on_signal));
                    break;
                }
                ExitState::Exiting { .. } | ExitState::Running | ExitState::Unknown | ExitState::Gone => {}
            }
        }
        match exiting {
            Some((index, on_signal)) => self.follow_exit(index, on_signal),
            None if self.exiting.take().is_some() => self.send(Event::ExitOver),
            None => {}
        }
    }

    fn follow_exit(&mut self, index: usize, on_signal: bool) {
        let pid = self.programs.watches[index].pid;
        if self.exiting.replace(pid).is_none() {
            self.send(Event::Stopping(Stop::Exiting { pid: pid.as_raw(), on_signal }));
        }
        if let Some(has_worked) = self.programs.watches[index].has_exit_worked() {
            self.send(if has_worked { Event::ExitAtWork } else { Event::ExitStandsStill });
        }
    }

    fn look_for_signs(&mut self) {
        if !self.pace.wants_signs || self.exiting.is_some() {
            return;
        }
        let mut sightings = Vec::new();
        let mut wholly_deadlocked = None;
        for index in 0..self.programs.watches.len() {
            let pid = self.programs.watches[index].pid;
            let seen = self.programs.watches[index].look();
            if !seen.sightings.is_empty() && self.programs.is_the_program(pid) {
                wholly_deadlocked = wholly_deadlocked.or(seen.is_wholly_deadlocked.then_some(pid));
                sightings.extend(seen.sightings.into_iter().map(|sighting| (pid, sighting)));
            }
        }
        sightings.extend(self.tree.look(&self.programs.nearest));
        let had_found = std::mem::replace(&mut self.has_found, !sightings.is_empty());
        if had_found || self.has_found {
            let _ = self.mailbox.send(Message::Looked { sightings, is_wholly_deadlocked: wholly_deadlocked.is_some() });
        }
    }

    fn send(&self, event: Event) {
        let _ = self.mailbox.send(Message::Event(event));
    }
}
