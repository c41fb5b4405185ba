//! A run of our own child: starting it, and being its init.

mod ending;
mod job;
mod plain;
mod signals;
mod stop;
mod tree;

use std::collections::{BTreeSet, VecDeque};
use std::ffi::c_int;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::sys::prctl;
use nix::sys::signalfd::siginfo;

use self::stop::Orphans;
use self::tree::Tree;
use super::launch::StartFailure;
use super::notify::Notify;
use super::probes::Probes;
use super::program::Program;
use super::relay::Relay;
use super::sweep::Sweep;
use super::{Inputs, Launch, Next, Run, Supervisor, catch_panic, listen_for_signals, on_event_loop};
use crate::diagnose::{ExecFailure, Permission};
use crate::lifecycle::{Event, Restart};
use crate::policy::{NamedSignal, Placement, Policy, Process};
use crate::report::log;
use crate::sys::proc::Descendants;
use crate::sys::spawn::Setup;
use crate::sys::{Pid, terminal};

/// An exec that has taken this long is given up when a stop signal comes. A quicker one gets the signal forwarded.
const SLOW_EXEC: Duration = Duration::from_secs(1);

struct Child<'a> {
    settings: &'a Process,
    launch: &'a Launch<'a>,
    own_pid: Pid,
    /// The stop signal that the image names.
    image_signal: c_int,
    /// The stop signals of the programs that `--auto` knows. One of them may take the place of `image_signal`.
    named_signals: &'a [NamedSignal],
    tree: Tree<'a>,
    sweep: Sweep,
    orphans: Orphans,
    has_group_been_told: bool,
    /// Whether the last signal came from a terminal, which sent it to the program as well.
    has_terminal_delivered: bool,
    may_restart: bool,
    /// The signals that came between two runs.
    dropped: BTreeSet<c_int>,
    job: job::JobControl,
    /// The directory that we left to the child.
    directory: Option<PathBuf>,
    has_more_to_reap: bool,
    stop_signal: Option<c_int>,
    status: Option<ExitStatus>,
}

/// Runs the child to its end.
pub fn run(run: Run, launch: &Launch) -> Result<Next<u8>, StartFailure> {
    on_event_loop(async {
        let policy = run.policy;
        let signals = listen_for_signals()?;
        let (relay, output) = Relay::open(policy).map_err(|error| ExecFailure::of_setup("relay its output", error))?;
        let notify = Notify::open(policy, run.surroundings);
        let notify = notify.map_err(|error| ExecFailure::of_setup("open a notify socket", error))?;
        let probes = Probes::new(policy, run.surroundings);
        let has_reserved = policy.expects_reports() || relay.is_active();
        if has_reserved {
            super::reserve_threads(run.reporter, &relay, &probes);
        }

        let setup = Setup {
            output: output.as_ref().map(|ends| ends.each_ref().map(AsFd::as_fd)),
            takes_watchdog: notify.is_none(),
            ..Setup::default()
        };
        let mut child = Child::start(policy, launch, setup, notify.as_ref().map_or(&[], Notify::variables))?;
        drop(output);
        // For a restart they stay open, and connections queue meanwhile.
        if let Some(sockets) = run.surroundings.sockets.filter(|_| policy.restart.when == Restart::Never) {
            sockets.close();
        }

        let inputs = Inputs { signals, relay, notify, probes, has_reserved };
        let mut supervisor = Supervisor::new(run, &mut child, Some(launch), inputs);
        let ending = match catch_panic(supervisor.watch()).await {
            Some(Next::Restart(streak)) => return Ok(Next::Restart(streak)),
            Some(Next::Exit(ending)) => ending,
            None => supervisor.be_a_plain_init().await,
        };
        let code = catch_panic(async { supervisor.finish(ending, launch) }).await;
        Ok(Next::Exit(code.unwrap_or(crate::report::Outcome::code_of(ending))))
    })
}

impl<'a> Child<'a> {
    fn start(
        policy: &'a Policy,
        launch: &'a Launch<'a>,
        setup: Setup,
        variables: &[(&str, Option<String>)],
    ) -> Result<Self, StartFailure> {
        let settings = &policy.process;
        // Emulators refuse these two calls, and the child is still worth running.
        if settings.subreaper.unwrap_or(true) {
            let _ = prctl::set_child_subreaper(true);
        }
        if let Some(name) = settings.parent_death_signal {
            let _ = prctl::set_pdeathsig(name.0);
        }

        let behaviour = &settings.behaviour;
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
        let unrelated = tree::unrelated_children();
        let began = Instant::now();
        let gives_up = || {
            let is_stopped = began.elapsed() >= SLOW_EXEC && launch.signals().pending_stop_request().is_some();
            is_stopped || policy.enforced_startup_timeout().is_some_and(|limit| began.elapsed() >= limit)
        };
        let setup = Setup {
            own_group,
            own_session,
            takes_foreground: behaviour.placement == Placement::Foreground
                && terminal::foreground() == Some(nix::unistd::getpgrp()),
            takes_directory: behaviour.leaves_directory,
            gives_up: Some(&gives_up),
            ..setup
        };
        let spawned = launch.spawn(setup, variables);
        if spawned.is_err() {
            // We may now exec the program in our own place, and it would inherit the role of a subreaper.
            let _ = prctl::set_child_subreaper(false);
        }
        let pid = spawned?;
        log::detail!(event = "started", pid = pid.as_raw(); "started {} (pid {pid})", launch.name());

        Ok(Self {
            settings,
            launch,
            own_pid: Pid::this(),
            image_signal: policy.stop_signal(),
            named_signals: &policy.stop.signals_by_name,
            tree: Tree::new(pid, unrelated, own_group, behaviour),
            sweep: Sweep::default(),
            orphans: Orphans::Left,
            has_group_been_told: false,
            has_terminal_delivered: false,
            may_restart: policy.restart.when != Restart::Never,
            dropped: BTreeSet::new(),
            job: job::JobControl::default(),
            directory,
            has_more_to_reap: false,
            stop_signal: None,
            status: None,
        })
    }
}

impl Program for Child<'_> {
    fn pid(&self) -> Pid {
        self.tree.child
    }

    fn name(&self) -> String {
        self.launch.name()
    }

    fn is_alive(&self) -> bool {
        self.tree.is_child_alive()
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.status
    }

    fn stop_signal(&self) -> Option<i32> {
        self.stop_signal
    }

    fn descendants(&self) -> &Descendants {
        &self.tree.descendants
    }

    fn permission(&self) -> Permission {
        Permission::LeftRunning
    }

    fn is_first_stop(&self, info: &siginfo) -> bool {
        // What a terminal sends has reached the child already.
        let is_sent = info.ssi_code != libc::SI_KERNEL && !signals::is_our_own(info, self.own_pid);
        is_sent
            && self.stop_signal.is_none()
            && self.is_alive()
            && self.stop_meant_by(info.ssi_signo as c_int).is_some()
    }

    fn on_signal(&mut self, info: &siginfo, relay: &mut Relay, events: &mut VecDeque<Event>) {
        self.pass_on(info, relay, events);
    }

    fn due(&self) -> Option<Instant> {
        if self.has_more_to_reap { Some(Instant::now()) } else { self.sweep.due() }
    }

    fn catch_up(&mut self, relay: &mut Relay, events: &mut VecDeque<Event>) {
        if self.has_more_to_reap {
            self.reap(relay, events);
        }
        if self.sweep.due().is_some_and(|due| due <= Instant::now()) {
            self.sweep.stop_the_rest(&mut self.tree);
        }
    }

    fn note_verdict(&mut self) {
        // A diagnosis may pause the child, and we must not follow it.
        self.job.asked = None;
        self.tree.reach_everyone();
    }

    fn send_stop_signal(&mut self) {
        self.send_first_signal();
    }

    fn terminate_descendants(&mut self) {
        self.stop_leftovers();
    }

    fn repeat_stop(&mut self, number: c_int) {
        if !self.has_terminal_delivered && !self.tree.is_empty() {
            self.sweep.repeat(&mut self.tree, number);
        }
    }

    fn kill_all(&mut self) {
        self.kill_tree();
    }
}
