//! The loop that runs the child: it feeds the lifecycle with what happens, and does what it says.

mod evidence;
mod jvm_watch;
mod launch;
mod probe;
mod relay;
mod signals;
mod tree;
mod wait;

use std::collections::VecDeque;
use std::future::pending;
use std::os::fd::AsFd;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::sys::prctl;
use nix::sys::signalfd::SignalFd;
use tokio::io::unix::AsyncFd;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::jvm_watch::JvmWatch;
pub use self::launch::Launch;
use self::relay::Relay;
use self::tree::Tree;
pub use self::wait::wait_for;
use crate::diagnose::{Diagnosis, ExecFailure};
use crate::lifecycle::{Action, Ending, Event, Lifecycle};
use crate::policy::Policy;
use crate::preflight::Finding;
use crate::report::{Report, Reporter, log};
use crate::sys::spawn::Setup;
use crate::sys::{Pid, reactor, signal, terminal};

/// How long a deadline may wait for a last look at the child.
const LAST_LOOK: Duration = Duration::from_millis(500);
/// For name look-ups and file probes, any of which may hang.
const BLOCKING_THREADS: usize = 16;

/// What other threads and tasks tell the loop.
enum Message {
    Event(Event),
    ProbeFailed(String),
    Evidence(Box<Report>, Diagnosis),
}

type Mailbox = mpsc::UnboundedSender<Message>;

struct Supervisor<'a> {
    policy: &'a Policy,
    launch: &'a Launch<'a>,
    findings: Vec<Finding>,
    has_mentioned_suspicions: bool,
    reporter: &'a mut Reporter,

    lifecycle: Lifecycle,
    /// Events that the lifecycle has yet to hear of.
    pending: VecDeque<Event>,
    started: Instant,
    /// Time spent stopped by Ctrl-Z, which counts against no deadline.
    suspended: Duration,

    own_pid: Pid,
    tree: Tree,
    signals: AsyncFd<SignalFd>,
    job: signals::JobControl,
    /// Whether signals may be waiting to be read.
    has_more_signals: bool,
    has_more_to_reap: bool,
    stop_signal: Option<i32>,
    status: Option<ExitStatus>,

    relay: Relay<'a>,
    jvm: JvmWatch,
    probes: JoinSet<()>,
    probe_failure: Option<String>,
    mailbox: Mailbox,
    inbox: mpsc::UnboundedReceiver<Message>,
}

/// Runs the child to its end, and returns our exit code.
pub fn run(policy: &Policy, launch: &Launch, findings: &[Finding], reporter: &mut Reporter) -> Result<u8, ExecFailure> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(BLOCKING_THREADS).build();
    let runtime = runtime.map_err(|error| ExecFailure::of_setup("set up the event loop", error))?;
    let code = runtime.block_on(async {
        let mut supervisor = Supervisor::start(policy, launch, findings, reporter)?;
        let ending = supervisor.watch().await;
        Ok(supervisor.finish(ending))
    });
    // Dropping it would wait for a look-up that hangs.
    std::mem::forget(runtime);
    code
}

impl<'a> Supervisor<'a> {
    fn start(
        policy: &'a Policy,
        launch: &'a Launch,
        findings: &[Finding],
        reporter: &'a mut Reporter,
    ) -> Result<Self, ExecFailure> {
        let signals = signal::open().and_then(reactor::readable);
        let signals = signals.map_err(|error| ExecFailure::of_setup("listen for signals", error))?;
        let (relay, output) = Relay::open(policy).map_err(|error| ExecFailure::of_setup("relay its output", error))?;
        // Emulators refuse these, and the child is still worth running.
        let _ = prctl::set_child_subreaper(policy.process.subreaper.unwrap_or(true));
        let _ = policy.process.parent_death_signal.map(|name| prctl::set_pdeathsig(name.0));

        // At a terminal the child stays in our group, so that the shell's job control covers both.
        let own_group = !terminal::is_attached();
        let strangers = tree::strangers();
        let child =
            launch.spawn(Setup { own_group, output: output.as_ref().map(|ends| ends.each_ref().map(AsFd::as_fd)) })?;
        log::detail(|| format!("started {} (pid {child})", launch.name()));

        let (started, (mailbox, inbox)) = (Instant::now(), mpsc::unbounded_channel());
        let mut supervisor = Self {
            policy,
            launch,
            findings: findings.to_vec(),
            has_mentioned_suspicions: false,
            reporter,
            lifecycle: Lifecycle::new(policy.limits(), started),
            pending: VecDeque::new(),
            started,
            suspended: Duration::ZERO,
            own_pid: Pid::this(),
            tree: Tree::new(child, strangers, own_group),
            signals,
            job: signals::JobControl::default(),
            has_more_signals: false,
            has_more_to_reap: false,
            stop_signal: None,
            status: None,
            relay,
            jvm: JvmWatch::new(),
            probes: JoinSet::new(),
            probe_failure: None,
            mailbox,
            inbox,
        };
        supervisor.start_probes();
        Ok(supervisor)
    }

    /// Any one success meets the start-up deadline.
    fn start_probes(&mut self) {
        for probe in self.policy.startup.ready.iter().filter(|_| self.lifecycle.is_starting()) {
            let (probe, mailbox) = (probe.clone(), self.mailbox.clone());
            self.probes.spawn(async move {
                probe::until_up(&probe, |failure| _ = mailbox.send(Message::ProbeFailed(failure))).await;
                let _ = mailbox.send(Message::Event(Event::Ready));
            });
        }
    }

    async fn watch(&mut self) -> Ending {
        loop {
            self.wait().await;
            if self.deadline().is_some_and(|due| due <= Instant::now()) {
                self.look_again().await;
                self.pending.push_back(Event::Tick);
            }
            while let Some(event) = self.pending.pop_front() {
                if event != Event::Tick {
                    log::detail(|| format!("event: {event:?}"));
                }
                for action in self.lifecycle.handle(event, Instant::now() - self.suspended) {
                    if let Some(ending) = self.act(action).await {
                        return ending;
                    }
                }
            }
            if !self.lifecycle.is_starting() {
                self.probes.abort_all();
            }
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.lifecycle.next_deadline()?.checked_add(self.suspended)
    }

    /// Sleeps until something happens.
    async fn wait(&mut self) {
        let (deadline, search) = (self.deadline(), self.jvm.due().filter(|_| self.watches_jvms()));
        tokio::select! {
            biased;
            Ok(mut ready) = self.signals.readable() => {
                ready.clear_ready();
                self.has_more_signals = true;
            }
            Some(message) = self.inbox.recv() => self.on_message(message),
            () = until(deadline) => {}
            () = until(search) => self.jvm.search(self.tree.child, &self.tree.descendants, &self.mailbox),
            events = self.relay.pump() => {
                self.pending.extend(events);
                // The runtime notices signals and timers only when we give way.
                tokio::task::yield_now().await;
            }
            () = tokio::task::yield_now(), if self.has_more_signals || self.has_more_to_reap => {}
        }
        if self.has_more_signals {
            self.has_more_signals = self.take_signals();
        }
        if self.has_more_to_reap {
            self.reap();
        }
    }

    fn watches_jvms(&self) -> bool {
        self.lifecycle.is_watching() && self.policy.limits().stop_from_inside.is_some()
    }

    fn on_message(&mut self, message: Message) {
        match message {
            Message::Event(event) => {
                // A JVM's hooks may be the effect of a signal that we have yet to read.
                self.has_more_signals = self.take_signals();
                self.pending.push_back(event);
            }
            Message::ProbeFailed(failure) => self.probe_failure = Some(failure),
            Message::Evidence(report, diagnosis) => self.report_now(*report, diagnosis),
        }
    }

    /// A verdict must not rest on stale news: the child may have met its deadline since we last polled.
    async fn look_again(&mut self) {
        if self.watches_jvms() {
            self.jvm.search(self.tree.child, &self.tree.descendants, &self.mailbox);
        }
        let mut looks = JoinSet::new();
        looks.spawn(self.jvm.look_now());
        for probe in self.policy.startup.ready.iter().filter(|_| self.lifecycle.is_starting()) {
            let (probe, mailbox) = (probe.clone(), self.mailbox.clone());
            looks.spawn(async move {
                let _ = mailbox.send(
                    probe::attempt(&probe).await.map_or_else(Message::ProbeFailed, |()| Message::Event(Event::Ready)),
                );
            });
        }
        let all = async { while looks.join_next().await.is_some() {} };
        let _ = self.while_relaying(tokio::time::timeout(LAST_LOOK, all)).await;
        self.pending.extend(self.relay.drain());
        self.has_more_signals = self.take_signals();
        while let Ok(message) = self.inbox.try_recv() {
            self.on_message(message);
        }
    }

    async fn while_relaying<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                done = &mut work => return done,
                events = self.relay.pump() => self.pending.extend(events),
            }
            tokio::task::yield_now().await;
        }
    }

    async fn act(&mut self, action: Action) -> Option<Ending> {
        match action {
            Action::Condemn(verdict) => self.condemn(verdict).await,
            Action::Observe(verdict) if !self.tree.is_child_alive() => {
                self.report_now(Report::observed(&self.accused(verdict), verdict), Diagnosis::unknown("it has exited"));
            }
            Action::Observe(verdict) => {
                self.report_later(Report::observed(&self.accused(verdict), verdict), Some(verdict))
            }
            Action::ReportSlowStop(stop, waited) => {
                self.report_later(Report::slow_stop(&self.child_name(), stop, waited), None)
            }
            Action::ReportLeftovers => self.report_leftovers(),
            Action::TerminateChild => self.tree.terminate_child(self.policy.process.signal_group),
            Action::TerminateDescendants => self.tree.terminate_descendants(),
            Action::KillAll => self.tree.kill_all(),
            Action::Exit(ending) => return Some(ending),
        }
        None
    }
}

async fn until(due: Option<Instant>) {
    match due {
        Some(due) => tokio::time::sleep_until(due.into()).await,
        None => pending().await,
    }
}
