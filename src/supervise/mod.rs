//! The loop that watches a program: it feeds the lifecycle with what happens, and does what the
//! lifecycle says. It never blocks, and it alone sends signals to the program.

mod census;
mod child;
mod clock;
pub mod endpoint;
mod evidence;
pub mod find;
mod launch;
mod lookout;
mod named_signal;
mod notices;
pub mod notify;
mod probe;
mod probes;
mod program;
mod relay;
mod reporting;
mod start_guard;
mod sweep;
mod target;
mod wait;
mod witness;

use std::collections::VecDeque;
use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;
use std::time::{Duration, Instant};

use nix::sys::signalfd::SignalFd;
use tokio::io::unix::AsyncFd;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

pub use self::child::run;
use self::clock::Clock;
use self::endpoint::Status;
use self::evidence::Evidence;
pub use self::launch::{Launch, StartFailure, Surroundings};
use self::lookout::Lookout;
use self::notices::{Notices, Subject};
use self::notify::Notify;
use self::probes::Probes;
use self::program::Program;
use self::relay::Relay;
pub use self::start_guard::StartGuard;
pub use self::target::{ends_a_sidecar, follow};
pub use self::wait::wait_for;
use crate::diagnose::runtime::Sighting;
use crate::diagnose::{self, ExecFailure, Request};
use crate::lifecycle::{Action, Ending, Event, Lifecycle, Limits, Observation, Stage, Streak, Verdict};
use crate::policy::Policy;
use crate::preflight::Finding;
use crate::report::{Report, Reporter, log, sink};
use crate::sys::identity::Identity;
use crate::sys::room::Room;
use crate::sys::{Pid, reactor, signal};

/// How long a deadline may wait for a last look at the child.
const LAST_LOOK: Duration = Duration::from_millis(500);
/// The most signals that are read at once, so that a storm of them cannot keep the loop from its deadlines.
const SIGNAL_BATCH: usize = 256;
const IO_EVENTS: usize = 16;
/// Threads for reports are started ahead of need only if the program has this many pids to spare.
const PIDS_FOR_REPORTS: u64 = 8;

/// What one run starts from.
pub struct Run<'a> {
    pub policy: &'a Policy,
    pub surroundings: &'a Surroundings,
    pub findings: &'a [Finding],
    pub reporter: &'a mut Reporter,
    pub status: &'a Status,
    pub streak: Streak,
}

/// What follows a run.
pub enum Next<T> {
    Exit(T),
    Restart(Streak),
}

/// What the loop listens to. These are set up before the program starts.
struct Inputs<'a> {
    signals: AsyncFd<SignalFd>,
    relay: Relay<'a>,
    notify: Option<Notify>,
    probes: Probes,
    /// Whether [`reserve_threads`] has been called.
    has_reserved: bool,
}

/// What other threads and tasks tell the loop.
enum Message {
    Event(Event),
    NotReady(String),
    NotLive(usize, String),
    /// The `--diagnose-on` probe with this index failed in this way.
    MirrorFailed(usize, String),
    /// What a look for signs found, and in which processes.
    Looked {
        sightings: Vec<(Pid, Sighting)>,
        is_wholly_deadlocked: bool,
    },
    /// The diagnosis with this id wants a signal sent.
    Ask {
        id: u64,
        process: Identity,
        request: Request,
        reply: std::sync::mpsc::Sender<bool>,
    },
    /// The diagnosis with this id has finished, or its time is over.
    Examined {
        id: u64,
        is_complete: bool,
    },
    /// [`Program::catch_up`] may have something to tell.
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
    status: &'a Status,
    /// When threads will be reserved, if they have not been. A program that ends sooner never pays for them.
    reserve_at: Option<Instant>,

    lifecycle: Lifecycle,
    /// Events that the lifecycle has yet to hear of.
    pending: VecDeque<Event>,
    clock: Clock,
    started: Instant,

    program: &'a mut dyn Program,
    signals: AsyncFd<SignalFd>,
    /// Whether signals may be waiting to be read.
    has_more_signals: bool,
    relay: Relay<'a>,
    notify: Option<Notify>,
    lookout: Lookout,
    notices: Notices,
    probes: Probes,
    evidence: Evidence,
    mailbox: Mailbox,
    inbox: mpsc::UnboundedReceiver<Message>,
}

/// Every task ends with `work`, and takes its probe along.
fn on_event_loop<T, E: From<ExecFailure>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_io_events_per_tick(IO_EVENTS).build();
    let result = runtime.map_err(|error| ExecFailure::of_setup("set up the event loop", error))?.block_on(work);
    probe::settle();
    diagnose::remove_attach_triggers();
    result
}

fn listen_for_signals() -> Result<AsyncFd<SignalFd>, ExecFailure> {
    signal::open().and_then(reactor::readable).map_err(|error| ExecFailure::of_setup("listen for signals", error))
}

/// Starts the threads that will be needed later, since a stuck program may have used up its pids by then.
fn reserve_threads(reporter: &Reporter, relay: &Relay, probes: &Probes) {
    // One pid is for the program itself.
    let spare = Room::own().pids.saturating_sub(1);
    probes.reserve_threads(spare / 2);
    if spare >= PIDS_FOR_REPORTS {
        reporter.reserve_threads();
        relay.reserve_threads();
    }
}

/// None if `work` panics.
async fn catch_panic<T>(work: impl Future<Output = T>) -> Option<T> {
    let mut work = std::pin::pin!(work);
    poll_fn(|context| match catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(context))) {
        Ok(progress) => progress.map(Some),
        Err(_) => Poll::Ready(None),
    })
    .await
}

impl<'a> Supervisor<'a> {
    fn new<'run: 'a>(
        run: Run<'run>,
        program: &'a mut dyn Program,
        launch: Option<&'a Launch<'a>>,
        inputs: Inputs<'a>,
    ) -> Self {
        let started = Instant::now();
        let (mailbox, inbox) = mpsc::unbounded_channel();
        let limits = Limits { is_sidecar: launch.is_none(), ..run.policy.limits() };
        run.status.set_findings(run.findings);
        Self {
            policy: run.policy,
            surroundings: run.surroundings,
            launch,
            findings: run.findings.to_vec(),
            has_mentioned_suspicions: false,
            reporter: run.reporter,
            status: run.status,
            reserve_at: (!inputs.has_reserved).then(|| started + lookout::FIRST_LOOK),
            lifecycle: Lifecycle::new(limits, run.streak, started),
            pending: VecDeque::new(),
            clock: Clock::default(),
            started,
            program,
            signals: inputs.signals,
            has_more_signals: false,
            relay: inputs.relay,
            notify: inputs.notify,
            lookout: Lookout::new(&limits),
            notices: Notices::default(),
            probes: inputs.probes,
            evidence: Evidence::default(),
            mailbox,
            inbox,
        }
    }

    async fn watch(&mut self) -> Next<Ending> {
        self.publish();
        loop {
            self.wait().await;
            crate::fault::inject("loop");
            if !self.is_holding_a_stop() && self.lifecycle.next_deadline().is_some_and(|due| due <= self.clock.now()) {
                if self.lifecycle.is_judging() {
                    self.look_again().await;
                }
                self.pending.push_back(Event::Tick);
            }
            while !self.is_holding_a_stop()
                && let Some(event) = self.pending.pop_front()
            {
                let actions = self.lifecycle.handle(event, self.clock.now());
                log::event(event, self.lifecycle.stage());
                self.publish();
                for action in actions {
                    if let Some(next) = self.act(action) {
                        return next;
                    }
                }
                self.evidence.resume_if_done();
            }
        }
    }

    /// After a panic in [`Supervisor::watch`]. A verdict that had been reached is carried out at once, and returned.
    async fn give_up_watching(&mut self) -> Option<Verdict> {
        self.probes.stop();
        self.lookout.stop();
        self.release_stop();
        self.evidence.abandon();
        let Some(verdict) = self.lifecycle.verdict() else {
            log::warn("no longer watching the program after that error; it is left running, with no deadline");
            return None;
        };
        catch_panic(async { self.program.kill_all() }).await;
        let report = Report::condemned(&self.program.name(), verdict).because("unknown: an internal error");
        catch_panic(async { self.reporter.announce(&report) }).await;
        Some(verdict)
    }

    /// While a stop signal waits for a diagnosis, nothing is decided and no further signal is read.
    fn is_holding_a_stop(&self) -> bool {
        self.notices.awaited_inquiry().is_some()
    }

    /// Brings the endpoint and the probes into line with the lifecycle.
    fn publish(&mut self) {
        self.status.enter(self.lifecycle.stage());
        self.probes.follow(&self.lifecycle, &self.mailbox);
    }

    /// Sleeps until something happens.
    async fn wait(&mut self) {
        let search = self.lookout.due().filter(|_| self.lifecycle.follows_exits());
        // Both calls must be made, since each goes on with writes that found no thread before.
        let has_unwritten = sink::retry() | self.reporter.retry();
        let due = [
            self.clock.alarm(self.lifecycle.next_deadline().filter(|_| !self.is_holding_a_stop())),
            search,
            self.reserve_at,
            self.program.due(),
            self.has_more_signals.then(Instant::now),
            has_unwritten.then(|| Instant::now() + sink::RETRY),
        ];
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
        self.program.catch_up(&mut self.relay, &mut self.pending);
        if self.reserve_at.take_if(|due| *due <= Instant::now()).is_some() {
            reserve_threads(self.reporter, &self.relay, &self.probes);
        }
        if search.is_some_and(|due| due <= Instant::now()) {
            self.lookout.start(self.program.descendants(), &self.mailbox);
        }
    }

    fn take_signals(&mut self) {
        for _ in 0..SIGNAL_BATCH {
            let next = if self.is_holding_a_stop() { Ok(None) } else { self.signals.get_ref().read_signal() };
            let Ok(Some(info)) = next else {
                self.has_more_signals = false;
                return;
            };
            if !self.hold_if_unexplained(&info) {
                self.program.on_signal(&info, &mut self.relay, &mut self.pending);
            }
        }
        self.has_more_signals = true;
    }

    fn on_message(&mut self, message: Message) {
        // A runtime's exit, or a failed probe, may be the effect of a signal that we have yet to read.
        self.take_signals();
        match message {
            Message::Event(event) => self.pending.push_back(event),
            Message::NotReady(failure) => self.probes.note_not_ready(failure),
            Message::NotLive(index, failure) => {
                self.probes.note_not_live(index, failure);
                self.status.count_probe_failure();
                self.pending.push_back(Event::Health(Observation::Probed { index, has_passed: false }));
            }
            Message::MirrorFailed(index, failure) => {
                self.probes.note_mirror_failure(index, failure);
                self.pending.push_back(Event::Mirrored { index, has_passed: false });
            }
            Message::Looked { sightings, is_wholly_deadlocked } => self.note_sightings(sightings, is_wholly_deadlocked),
            Message::Ask { id, process, request, reply } => _ = reply.send(self.grant(id, process, request)),
            Message::Examined { id, is_complete } => self.on_examined(id, is_complete),
            Message::Changed => {}
        }
    }

    /// A verdict must not rest on stale news: the child may have met its deadline since we last polled.
    async fn look_again(&mut self) {
        let mut looks = JoinSet::new();
        if self.lifecycle.follows_exits() {
            self.lookout.start(self.program.descendants(), &self.mailbox);
            looks.spawn(self.lookout.look_now());
        }
        self.probes.look_now(&mut looks, &self.mailbox);
        let limit = Instant::now() + LAST_LOOK;
        while !looks.is_empty() && Instant::now() < limit {
            tokio::select! {
                biased;
                _ = looks.join_next() => {}
                () = until(Some(limit)) => {}
                events = self.relay.pump() => {
                    self.pending.extend(events);
                    tokio::task::yield_now().await;
                }
            }
        }
        self.pending.extend(self.relay.drain());
        self.pending.extend(self.notify.iter_mut().flat_map(Notify::drain));
        self.take_signals();
        self.program.catch_up(&mut self.relay, &mut self.pending);
        while let Ok(message) = self.inbox.try_recv() {
            self.on_message(message);
        }
    }

    fn act(&mut self, action: Action) -> Option<Next<Ending>> {
        match action {
            Action::Diagnose(verdict) => self.diagnose_verdict(verdict),
            Action::DiagnoseByDump(verdict) => self.diagnose_by_dump(verdict),
            Action::ReportVerdict => self.report_verdict(),
            Action::Observe(verdict) => self.observe(verdict),
            Action::ReportSlowStop { stop, waited, within } => self.report_slow_stop(stop, waited, within),
            Action::ReportSign { sign, held, stop } => self.report_sign(sign, held, stop),
            Action::WithdrawSign(sign) => self.withdraw_notice(Subject::Sign(sign)),
            Action::ReportFailingProbe { index, failures } => self.report_failing_probe(index, failures),
            Action::WithdrawFailingProbe { index } => self.withdraw_notice(Subject::Probe(index)),
            Action::ReportLeftovers => self.report_leftovers(),
            Action::SendStopSignal => self.program.send_stop_signal(),
            Action::TerminateDescendants => self.program.terminate_descendants(),
            Action::RepeatStop(number) => self.program.repeat_stop(number),
            Action::KillAll => self.program.kill_all(),
            Action::ReportRestart { ending, count, pause } => self.report_restart(ending, count, pause),
            Action::ReportNoRestart => self.report_no_restart(),
            Action::Restart(streak) => {
                self.reporter.withdraw();
                self.status.count_restart();
                self.status.enter(Stage::Waiting);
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
        // A timer that is due already would still take a millisecond.
        Some(due) if due <= Instant::now() => tokio::task::yield_now().await,
        Some(due) => tokio::time::sleep_until(due.into()).await,
        None => pending().await,
    }
}
