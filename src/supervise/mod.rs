//! The loop that watches a program: it feeds the lifecycle with what happens, and does what it says.

mod child;
mod clock;
pub mod endpoint;
mod evidence;
pub mod find;
mod jvm_watch;
mod launch;
pub mod notify;
mod probe;
mod probes;
mod relay;
mod subject;
mod target;
mod wait;

use std::collections::VecDeque;
use std::future::pending;
use std::time::{Duration, Instant};

use nix::sys::signalfd::SignalFd;
use tokio::io::unix::AsyncFd;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

pub use self::child::run;
use self::clock::Clock;
use self::endpoint::Board;
use self::jvm_watch::JvmWatch;
pub use self::launch::{Launch, Surroundings};
use self::notify::Notify;
use self::probes::Probes;
use self::relay::Relay;
use self::subject::Subject;
pub use self::target::{ends_a_sidecar, follow};
pub use self::wait::wait_for;
use crate::diagnose::{Diagnosis, ExecFailure};
use crate::lifecycle::{Action, Ending, Event, Lifecycle, Stage, Streak, Verdict};
use crate::policy::Policy;
use crate::preflight::Finding;
use crate::report::{Report, Reporter, log};
use crate::sys::{reactor, signal};

/// How long a deadline may wait for a last look at the child.
const LAST_LOOK: Duration = Duration::from_millis(500);
/// So that a storm of signals cannot keep the loop from its deadlines.
const SIGNAL_BATCH: usize = 256;
const IO_EVENTS: usize = 16;

/// What one run starts from.
pub struct Run<'a> {
    pub policy: &'a Policy,
    pub surroundings: &'a Surroundings,
    pub findings: &'a [Finding],
    pub reporter: &'a mut Reporter,
    pub board: &'a Board,
    pub streak: Streak,
}

/// What follows a run.
pub enum Next<T> {
    Exit(T),
    Restart(Streak),
}

/// What other threads and tasks tell the loop.
enum Message {
    Event(Event),
    NotReady(String),
    NotLive(usize, String),
    Evidence(Box<Report>, Option<Verdict>, Diagnosis),
    /// The subject may have something to tell.
    Changed,
}

type Mailbox = mpsc::UnboundedSender<Message>;

struct Supervisor<'a> {
    policy: &'a Policy,
    surroundings: &'a Surroundings,
    /// None for a sidecar.
    launch: Option<&'a Launch<'a>>,
    findings: Vec<Finding>,
    has_mentioned_suspicions: bool,
    reporter: &'a mut Reporter,
    board: &'a Board,

    lifecycle: Lifecycle,
    /// Events that the lifecycle has yet to hear of.
    pending: VecDeque<Event>,
    clock: Clock,
    started: Instant,

    subject: &'a mut dyn Subject,
    signals: AsyncFd<SignalFd>,
    /// Whether signals may be waiting to be read.
    has_more_signals: bool,
    relay: Relay<'a>,
    notify: Option<Notify>,
    jvm: JvmWatch,
    probes: Probes,
    mailbox: Mailbox,
    inbox: mpsc::UnboundedReceiver<Message>,
}

/// Every task ends with `work`, and takes its probe along.
fn on_event_loop<T>(work: impl Future<Output = Result<T, ExecFailure>>) -> Result<T, ExecFailure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_io_events_per_tick(IO_EVENTS).build();
    let result = runtime.map_err(|error| ExecFailure::of_setup("set up the event loop", error))?.block_on(work);
    probe::settle();
    result
}

fn listen_for_signals() -> Result<AsyncFd<SignalFd>, ExecFailure> {
    signal::open().and_then(reactor::readable).map_err(|error| ExecFailure::of_setup("listen for signals", error))
}

impl<'a> Supervisor<'a> {
    fn new<'run: 'a>(
        run: Run<'run>,
        subject: &'a mut dyn Subject,
        launch: Option<&'a Launch<'a>>,
        signals: AsyncFd<SignalFd>,
        relay: Relay<'a>,
        notify: Option<Notify>,
    ) -> Self {
        let (started, (mailbox, inbox)) = (Instant::now(), mpsc::unbounded_channel());
        run.board.set_findings(run.findings);
        Self {
            policy: run.policy,
            surroundings: run.surroundings,
            launch,
            findings: run.findings.to_vec(),
            has_mentioned_suspicions: false,
            reporter: run.reporter,
            board: run.board,
            lifecycle: Lifecycle::new(run.policy.limits(), run.streak, started),
            pending: VecDeque::new(),
            clock: Clock::default(),
            started,
            subject,
            signals,
            has_more_signals: false,
            relay,
            notify,
            jvm: JvmWatch::new(),
            probes: Probes::new(run.policy, run.surroundings),
            mailbox,
            inbox,
        }
    }

    async fn watch(&mut self) -> Next<Ending> {
        self.publish();
        loop {
            self.wait().await;
            if self.lifecycle.next_deadline().is_some_and(|due| due <= self.clock.now()) {
                self.look_again().await;
                self.pending.push_back(Event::Tick);
            }
            while let Some(event) = self.pending.pop_front() {
                if !matches!(event, Event::Tick | Event::Heartbeat | Event::Probed { .. }) {
                    log::detail(|| match event {
                        // The static build's Debug gives no fields.
                        Event::ChildExited(code) => format!("event: ChildExited({code})"),
                        Event::Stopping(stop) => format!("event: Stopping({stop:?})"),
                        _ => format!("event: {event:?}"),
                    });
                }
                let actions = self.lifecycle.handle(event, self.clock.now());
                self.publish();
                for action in actions {
                    if let Some(next) = self.act(action).await {
                        return next;
                    }
                }
            }
        }
    }

    /// Brings the endpoint and the probes into line with the lifecycle.
    fn publish(&mut self) {
        self.board.enter(self.lifecycle.stage());
        self.probes.follow(&self.lifecycle, &self.mailbox);
    }

    /// Sleeps until something happens.
    async fn wait(&mut self) {
        let search = self.jvm.due().filter(|_| self.watches_jvms());
        let backlog = self.has_more_signals.then(Instant::now);
        let due = [self.clock.alarm(self.lifecycle.next_deadline()), search, self.subject.due(), backlog];
        tokio::select! {
            biased;
            Ok(mut ready) = self.signals.readable() => {
                ready.clear_ready();
                self.has_more_signals = true;
            }
            Some(message) = self.inbox.recv() => self.on_message(message),
            events = hear(&mut self.relay, self.notify.as_mut()) => {
                self.pending.extend(events);
                // The runtime notices signals and timers only when we give way.
                tokio::task::yield_now().await;
            }
            () = until(due.into_iter().flatten().min()) => {}
        }
        if self.has_more_signals {
            self.take_signals();
        }
        self.subject.catch_up(&mut self.relay, &mut self.pending);
        if search.is_some_and(|due| due <= Instant::now()) {
            self.jvm.search(self.subject.pid(), self.subject.descendants(), &self.mailbox);
        }
    }

    fn take_signals(&mut self) {
        self.has_more_signals = (0..SIGNAL_BATCH).all(|_| {
            let info = self.signals.get_ref().read_signal().ok().flatten();
            info.inspect(|info| self.subject.on_signal(info, &mut self.relay, &mut self.pending)).is_some()
        });
    }

    fn watches_jvms(&self) -> bool {
        self.lifecycle.is_watching()
            && (self.policy.limits().stop_from_inside.is_some() || self.policy.follows_readiness())
    }

    fn on_message(&mut self, message: Message) {
        // A JVM's hooks, or a failed probe, may be the effect of a signal that we have yet to read.
        self.take_signals();
        match message {
            Message::Event(event) => self.pending.push_back(event),
            Message::NotReady(failure) => self.probes.note_not_ready(failure),
            Message::NotLive(index, failure) => {
                self.probes.note_not_live(index, failure);
                self.board.count_probe_failure();
                self.pending.push_back(Event::Probed { index, has_passed: false });
            }
            Message::Evidence(report, verdict, diagnosis) => self.report_now(*report, verdict, diagnosis),
            Message::Changed => {}
        }
    }

    /// A verdict must not rest on stale news: the child may have met its deadline since we last polled.
    async fn look_again(&mut self) {
        let mut looks = JoinSet::new();
        if self.watches_jvms() {
            self.jvm.search(self.subject.pid(), self.subject.descendants(), &self.mailbox);
            looks.spawn(self.jvm.look_now());
        }
        self.probes.look_now(&mut looks, &self.mailbox);
        let all = async { while looks.join_next().await.is_some() {} };
        let _ = self.while_relaying(tokio::time::timeout(LAST_LOOK, all)).await;
        self.pending.extend(self.relay.drain());
        self.pending.extend(self.notify.iter_mut().flat_map(Notify::drain));
        self.take_signals();
        self.subject.catch_up(&mut self.relay, &mut self.pending);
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

    async fn act(&mut self, action: Action) -> Option<Next<Ending>> {
        match action {
            Action::Condemn(verdict) => self.condemn(verdict).await,
            Action::Observe(verdict) => self.observe(verdict),
            Action::ReportSlowStop(stop, waited) => {
                self.report_later(Report::slow_stop(&self.child_name(), stop, waited), None)
            }
            Action::ReportLeftovers => self.report_leftovers(),
            Action::TerminateChild => self.subject.terminate(),
            Action::TerminateDescendants => self.subject.terminate_descendants(),
            Action::KillAll => self.subject.kill_all(),
            Action::ReportRestart { ending, count, pause } => self.report_restart(ending, count, pause),
            Action::ReportNoRestart => self.report_no_restart(),
            Action::Restart(streak) => {
                self.reporter.withdraw();
                self.board.count_restart();
                self.board.enter(Stage::Waiting);
                return Some(Next::Restart(streak));
            }
            Action::Exit(ending) => return Some(Next::Exit(ending)),
        }
        None
    }
}

/// What the child says next, in its output or by sd_notify. Cancel-safe.
async fn hear(relay: &mut Relay<'_>, notify: Option<&mut Notify>) -> Vec<Event> {
    match notify {
        None => relay.pump().await,
        Some(notify) => tokio::select! {
            events = relay.pump() => events,
            events = notify.next() => events,
        },
    }
}

async fn until(due: Option<Instant>) {
    match due {
        // A timer would take a millisecond even so.
        Some(due) if due <= Instant::now() => tokio::task::yield_now().await,
        Some(due) => tokio::time::sleep_until(due.into()).await,
        None => pending().await,
    }
}
