//! A run of our own child: starting it, and being its init.

mod ending;
mod job;
mod signals;
mod tree;

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Instant;

use nix::sys::prctl;
use nix::sys::signalfd::siginfo;

use self::tree::Tree;
use super::notify::Notify;
use super::relay::Relay;
use super::subject::Subject;
use super::{Launch, Next, Run, Supervisor, listen_for_signals, on_event_loop};
use crate::diagnose::{ExecFailure, Licence};
use crate::lifecycle::{Event, Restart};
use crate::policy::{Placement, Process};
use crate::report::log;
use crate::sys::proc::Descendants;
use crate::sys::spawn::Setup;
use crate::sys::{Pid, terminal};

struct Child<'a> {
    settings: &'a Process,
    launch: &'a Launch<'a>,
    own_pid: Pid,
    tree: Tree<'a>,
    job: job::JobControl,
    /// The directory that we left to the child.
    directory: Option<PathBuf>,
    has_more_to_reap: bool,
    stop_signal: Option<i32>,
    status: Option<ExitStatus>,
}

/// Runs the child to its end.
pub fn run(run: Run, launch: &Launch) -> Result<Next<u8>, ExecFailure> {
    on_event_loop(async {
        let (policy, signals) = (run.policy, listen_for_signals()?);
        let (relay, output) = Relay::open(policy).map_err(|error| ExecFailure::of_setup("relay its output", error))?;
        let notify = Notify::open(policy).map_err(|error| ExecFailure::of_setup("open a notify socket", error))?;
        // Emulators refuse these, and the child is still worth running.
        let _ = policy.process.subreaper.unwrap_or(true).then(|| prctl::set_child_subreaper(true));
        let _ = policy.process.parent_death_signal.map(|name| prctl::set_pdeathsig(name.0));

        let behaviour = &policy.process.behaviour;
        let own_group = match behaviour.placement {
            Placement::Auto => !terminal::is_attached(),
            Placement::Shared => false,
            Placement::Foreground | Placement::Session => true,
        };
        let own_session = behaviour.placement == Placement::Session;
        if own_session {
            terminal::give_up();
        }
        let directory = behaviour.leaves_directory.then(std::env::current_dir).and_then(Result::ok);
        let strangers = tree::strangers();
        let setup = Setup {
            own_group,
            own_session,
            takes_foreground: behaviour.placement == Placement::Foreground
                && terminal::foreground() == Some(nix::unistd::getpgrp()),
            takes_directory: behaviour.leaves_directory,
            output: output.as_ref().map(|ends| ends.each_ref().map(AsFd::as_fd)),
            ..Setup::default()
        };
        let spawned = launch.spawn(setup, notify.as_ref().map_or(&[], Notify::variables));
        // It would outlast an exec.
        let pid = spawned.inspect_err(|_| _ = prctl::set_child_subreaper(false))?;
        drop(output);
        // For a restart they stay open, and connections queue meanwhile.
        if let Some(sockets) = run.surroundings.sockets.filter(|_| policy.restart.when == Restart::Never) {
            sockets.close();
        }
        log::detail(|| format!("started {} (pid {pid})", launch.name()));

        let mut child = Child {
            settings: &policy.process,
            launch,
            own_pid: Pid::this(),
            tree: Tree::new(pid, strangers, own_group, behaviour),
            job: job::JobControl::default(),
            directory,
            has_more_to_reap: false,
            stop_signal: None,
            status: None,
        };
        let mut supervisor = Supervisor::new(run, &mut child, Some(launch), signals, relay, notify);
        Ok(match supervisor.watch().await {
            Next::Exit(ending) => Next::Exit(supervisor.finish(ending, launch)),
            Next::Restart(streak) => Next::Restart(streak),
        })
    })
}

impl Subject for Child<'_> {
    fn pid(&self) -> Pid {
        self.tree.child
    }

    fn name(&self) -> String {
        self.launch.name()
    }

    fn is_alive(&self) -> bool {
        self.tree.is_child_alive()
    }

    fn status(&self) -> Option<ExitStatus> {
        self.status
    }

    fn stop_signal(&self) -> Option<i32> {
        self.stop_signal
    }

    fn descendants(&self) -> &Descendants {
        &self.tree.descendants
    }

    fn licence(&self) -> Licence {
        Licence::Ward
    }

    fn on_signal(&mut self, info: &siginfo, relay: &mut Relay, events: &mut VecDeque<Event>) {
        self.pass_on(info, relay, events);
    }

    fn due(&self) -> Option<Instant> {
        self.has_more_to_reap.then(Instant::now)
    }

    fn catch_up(&mut self, relay: &mut Relay, events: &mut VecDeque<Event>) {
        if self.has_more_to_reap {
            self.reap(relay, events);
        }
    }

    fn condemn(&mut self) {
        self.tree.reach_everyone();
    }

    fn terminate(&mut self) {
        self.tree.terminate_child(self.settings.signal_group);
    }

    fn terminate_descendants(&mut self) {
        self.tree.terminate_descendants();
    }

    fn kill_all(&mut self) {
        self.tree.kill_all();
    }
}
