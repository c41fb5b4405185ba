//! A sidecar's run: following a process that somebody else started. It gets a signal from us only
//! after a verdict.

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use nix::sys::signalfd::siginfo;

use super::relay::Relay;
use super::subject::Subject;
use super::{Message, Next, Run, Supervisor, listen_for_signals, on_event_loop};
use crate::diagnose::{ExecFailure, Licence};
use crate::lifecycle::{Ending, Event};
use crate::sys::identity::Identity;
use crate::sys::proc::{self, Descendants};
use crate::sys::signal::{self, Reaped};
use crate::sys::{Pid, reactor};

/// Where pidfds are refused.
const POLL: Duration = Duration::from_secs(1);
const POLL_AFTER_VERDICT: Duration = Duration::from_millis(100);
const MAX_SWEEPS: usize = 16;

struct Target {
    root: Identity,
    name: String,
    descendants: Descendants,
    is_alive: bool,
    has_pidfd: bool,
    is_dismissed: bool,
    /// The tree at the verdict and since. An orphan goes to another parent, where we would lose it.
    doomed: IndexSet<Identity>,
    told: IndexSet<Identity>,
}

/// How the run ended, and whether we were told to stop.
pub fn follow(run: Run, root: Identity, name: &str) -> Result<(Ending, bool), ExecFailure> {
    on_event_loop(async {
        let pidfd = root.pidfd().and_then(|pidfd| reactor::readable(pidfd).ok());
        let mut target = Target {
            root,
            name: name.to_owned(),
            descendants: Descendants::Of(root),
            is_alive: true,
            has_pidfd: pidfd.is_some(),
            is_dismissed: false,
            doomed: IndexSet::new(),
            told: IndexSet::new(),
        };
        let mut supervisor = Supervisor::new(run, &mut target, None, listen_for_signals()?, Relay::idle(), None);
        if let Some(pidfd) = pidfd {
            let mailbox = supervisor.mailbox.clone();
            tokio::spawn(async move { pidfd.readable().await.is_ok() && mailbox.send(Message::Changed).is_ok() });
        }
        let ending = match supervisor.watch().await {
            Next::Exit(ending) => ending,
            Next::Restart(_) => Ending::Exited(0),
        };
        Ok((ending, target.is_dismissed))
    })
}

impl Target {
    /// Adds what the doomed have started, and returns it.
    fn gather(&mut self) -> Vec<Identity> {
        let roots = self.doomed.iter().filter(|known| known.is_alive()).map(|known| known.pid).collect();
        let family = proc::family_of(roots, usize::MAX).into_iter().filter_map(Identity::of);
        family.filter(|&member| self.doomed.insert(member)).collect()
    }

    fn tell(&mut self, member: Identity) {
        if self.told.insert(member) {
            let _ = member.signal(libc::SIGTERM);
            let _ = member.signal(libc::SIGCONT);
        }
    }
}

impl Subject for Target {
    fn pid(&self) -> Pid {
        self.root.pid
    }

    fn name(&self) -> String {
        self.name.clone()
    }

    fn is_alive(&self) -> bool {
        self.is_alive
    }

    fn status(&self) -> Option<ExitStatus> {
        None
    }

    fn stop_signal(&self) -> Option<i32> {
        None
    }

    fn descendants(&self) -> &Descendants {
        &self.descendants
    }

    fn licence(&self) -> Licence {
        Licence::Stranger
    }

    fn on_signal(&mut self, info: &siginfo, _: &mut Relay, events: &mut VecDeque<Event>) {
        if ends_a_sidecar(info) {
            self.is_dismissed = true;
            // Ahead of any verdict that is about to be reached.
            events.push_front(Event::Dismissed);
        }
    }

    fn due(&self) -> Option<Instant> {
        let pause = if self.doomed.is_empty() { (!self.has_pidfd).then_some(POLL) } else { Some(POLL_AFTER_VERDICT) };
        pause.map(|pause| Instant::now() + pause)
    }

    fn catch_up(&mut self, _: &mut Relay, events: &mut VecDeque<Event>) {
        if self.is_alive && !self.root.is_alive() {
            self.is_alive = false;
            events.push_back(Event::ChildExited(0));
        }
        if !self.is_alive && !self.doomed.iter().any(|member| member.is_alive()) {
            events.push_back(Event::AllExited);
        }
    }

    fn condemn(&mut self) {
        self.doomed.insert(self.root);
        self.gather();
    }

    fn terminate(&mut self) {
        self.gather();
        self.tell(self.root);
    }

    fn terminate_descendants(&mut self) {
        self.gather();
        self.doomed.clone().into_iter().for_each(|member| self.tell(member));
    }

    fn kill_all(&mut self) {
        self.gather();
        // Children first: a parent that dies would take their names with it.
        let mut fresh: Vec<Identity> = self.doomed.iter().rev().copied().collect();
        for _ in 0..MAX_SWEEPS {
            fresh.iter().for_each(|member| _ = member.signal(libc::SIGKILL));
            fresh = self.gather();
        }
    }
}

/// Takes a signal that a sidecar was sent. It passes none on, and reaps in case it is PID 1.
pub fn ends_a_sidecar(info: &siginfo) -> bool {
    while matches!(signal::reap(), Reaped::Changed(..)) {}
    let number = info.ssi_signo as i32;
    signal::is_stop_request(number) || [libc::SIGHUP, libc::SIGQUIT].contains(&number) && !signal::is_ignored(number)
}
