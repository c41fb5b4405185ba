//! A sidecar's run: following a process that somebody else started. It gets a signal from us only
//! after a verdict.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use nix::errno::Errno;
use nix::sys::signalfd::siginfo;

use super::named_signal;
use super::probes::Probes;
use super::program::Program;
use super::relay::Relay;
use super::sweep::{Processes, Sweep};
use super::{Inputs, Message, Next, Run, Supervisor, catch_panic, listen_for_signals, on_event_loop};
use crate::diagnose::{ExecFailure, Permission};
use crate::lifecycle::{Ending, Event};
use crate::policy::NamedSignal;
use crate::sys::children::{self, Reaped};
use crate::sys::identity::Identity;
use crate::sys::proc::{self, Descendants};
use crate::sys::signal::{self, Inherited};
use crate::sys::{Pid, reactor};

/// How often we look whether the target is still there, where pidfds are refused.
const POLL: Duration = Duration::from_secs(1);
const POLL_AFTER_VERDICT: Duration = Duration::from_millis(100);

struct Target {
    root: Identity,
    name: String,
    descendants: Descendants,
    signals: Inherited,
    /// The stop signal that the target's image names.
    image_signal: c_int,
    named_signals: Vec<NamedSignal>,
    is_alive: bool,
    has_pidfd: bool,
    is_dismissed: bool,
    condemned: Condemned,
    sweep: Sweep,
}

/// The target's tree at the verdict and since. An orphan goes to another parent, where we would lose it.
#[derive(Default)]
struct Condemned(IndexMap<Pid, Identity>);

/// How the run ended, and whether we were told to stop.
pub fn follow(run: Run, root: Identity, name: &str) -> Result<(Ending, bool), ExecFailure> {
    on_event_loop(async {
        let pidfd = root.pidfd().and_then(|pidfd| reactor::readable(pidfd).ok());
        let mut target = Target {
            root,
            name: name.to_owned(),
            descendants: Descendants::Of(root),
            signals: run.surroundings.signals,
            image_signal: run.policy.stop_signal(),
            named_signals: run.policy.stop.signals_by_name.clone(),
            is_alive: true,
            has_pidfd: pidfd.is_some(),
            is_dismissed: false,
            condemned: Condemned::default(),
            sweep: Sweep::default(),
        };
        let inputs = Inputs {
            signals: listen_for_signals()?,
            relay: Relay::idle(),
            notify: None,
            probes: Probes::new(run.policy, run.surroundings),
            has_reserved: false,
        };
        let mut supervisor = Supervisor::new(run, &mut target, None, inputs);
        if let Some(pidfd) = pidfd {
            let mailbox = supervisor.mailbox.clone();
            tokio::spawn(async move { pidfd.readable().await.is_ok() && mailbox.send(Message::Changed).is_ok() });
        }
        let ending = match catch_panic(supervisor.watch()).await {
            Some(Next::Exit(ending)) => ending,
            Some(Next::Restart(_)) => Ending::Exited(0),
            None => {
                let failure = ExecFailure::of_setup("go on watching", "an internal error");
                Ending::Verdict(supervisor.give_up_watching().await.ok_or(failure)?)
            }
        };
        Ok((ending, target.is_dismissed))
    })
}

impl Condemned {
    /// Adds what the known processes have started, and returns all that are alive.
    fn gather(&mut self) -> Vec<Pid> {
        self.0.retain(|_, known| known.is_alive());
        for pid in proc::family_of(self.0.keys().copied().collect(), usize::MAX) {
            if let Some(identity) = Identity::of(pid) {
                self.0.entry(pid).or_insert(identity);
            }
        }
        self.0.keys().copied().collect()
    }
}

impl Processes for Condemned {
    fn to_stop(&mut self) -> Vec<Pid> {
        self.gather()
    }

    /// Children come first, since those that a dying parent has just started could no longer be found.
    fn to_kill(&mut self) -> Vec<Pid> {
        self.gather().into_iter().rev().collect()
    }

    fn send(&self, pid: Pid, number: c_int) -> nix::Result<()> {
        self.0.get(&pid).ok_or(Errno::ESRCH)?.signal(number)
    }
}

impl Program for Target {
    fn pid(&self) -> Pid {
        self.root.pid
    }

    fn name(&self) -> String {
        self.name.clone()
    }

    fn is_alive(&self) -> bool {
        self.is_alive
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        None
    }

    fn stop_signal(&self) -> Option<i32> {
        None
    }

    fn descendants(&self) -> &Descendants {
        &self.descendants
    }

    fn permission(&self) -> Permission {
        Permission::NotOurChild
    }

    fn on_signal(&mut self, info: &siginfo, _: &mut Relay, events: &mut VecDeque<Event>) {
        if ends_a_sidecar(info, self.signals) {
            self.is_dismissed = true;
            // It goes ahead of any verdict that is about to be reached.
            events.push_front(Event::Dismissed);
        }
    }

    fn due(&self) -> Option<Instant> {
        let pause =
            if self.condemned.0.is_empty() { (!self.has_pidfd).then_some(POLL) } else { Some(POLL_AFTER_VERDICT) };
        pause.map(|pause| Instant::now() + pause)
    }

    fn catch_up(&mut self, _: &mut Relay, events: &mut VecDeque<Event>) {
        if self.is_alive && !self.root.is_alive() {
            self.is_alive = false;
            events.push_back(Event::ChildExited(0));
        }
        if !self.is_alive && !self.condemned.0.values().any(|member| member.is_alive()) {
            events.push_back(Event::AllExited);
        } else if self.sweep.due().is_some_and(|due| due <= Instant::now()) {
            self.sweep.stop_the_rest(&mut self.condemned);
        }
    }

    fn note_verdict(&mut self) {
        self.condemned.0.insert(self.root.pid, self.root);
        self.condemned.gather();
    }

    fn send_stop_signal(&mut self) {
        self.condemned.gather();
        let mut recipients = vec![self.root.pid];
        self.image_signal = named_signal::of(&self.named_signals, recipients.clone()).unwrap_or(self.image_signal);
        if self.image_signal != libc::SIGTERM {
            recipients.extend(self.sweep.entrust_programs(self.root.pid, self.image_signal, true));
        }
        for pid in recipients {
            self.sweep.tell(&self.condemned, pid, self.image_signal);
        }
    }

    fn terminate_descendants(&mut self) {
        self.sweep.stop_all(&mut self.condemned);
    }

    fn kill_all(&mut self) {
        self.sweep.kill_all(&mut self.condemned);
    }
}

/// Takes a signal that a sidecar was sent. A sidecar passes none on, and reaps in case it is PID 1.
pub fn ends_a_sidecar(info: &siginfo, inherited: Inherited) -> bool {
    while matches!(children::reap(), Reaped::Changed(..)) {}
    let number = info.ssi_signo as c_int;
    inherited.is_stop_request(number) || [libc::SIGHUP, libc::SIGQUIT].contains(&number) && !signal::is_ignored(number)
}
