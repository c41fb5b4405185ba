//! Keeps the probes running that the lifecycle wants to hear from, and remembers how they failed.

use tokio::task::JoinSet;

use super::probe::{Miss, Prober};
use super::{Mailbox, Message, Surroundings};
use crate::lifecycle::{Event, Lifecycle, Observation, Symptom, Verdict};
use crate::policy::{Policy, Probe};
use crate::report::log;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Neither,
    Readiness,
    Liveness,
}

pub struct Probes {
    ready: Vec<Prober>,
    /// Each with its last failure.
    live: Vec<(Prober, String)>,
    /// Those of `--diagnose-on`, each with its last failure.
    mirrors: Vec<(Prober, String)>,
    mirror_tasks: JoinSet<()>,
    not_ready: Option<String>,
    running: Kind,
    tasks: JoinSet<()>,
}

impl Probes {
    pub fn new(policy: &Policy, surroundings: &Surroundings) -> Self {
        let live = policy.live.probe.iter().filter(|probe| **probe != Probe::Notify);
        let mirror = |probe| (Prober::mirroring(probe, &policy.live, surroundings), String::new());
        Self {
            ready: policy
                .startup
                .ready
                .iter()
                .map(|probe| Prober::awaiting(probe, &policy.live, surroundings))
                .collect(),
            live: live.map(|probe| (Prober::of_liveness(probe, &policy.live, surroundings), String::new())).collect(),
            mirrors: policy.live.diagnose_on.iter().map(mirror).collect(),
            mirror_tasks: JoinSet::new(),
            not_ready: None,
            running: Kind::Neither,
            tasks: JoinSet::new(),
        }
    }

    /// Gives each probe that needs a thread one of its own, up to `most` in all.
    pub fn reserve_threads(&self, most: u64) {
        let probers = self.ready.iter().chain(self.live.iter().chain(&self.mirrors).map(|(prober, _)| prober));
        for (prober, _) in probers.filter(|prober| prober.may_block()).zip(0..most) {
            prober.worker.reserve();
        }
    }

    pub fn stop(&mut self) {
        self.tasks = JoinSet::new();
        self.mirror_tasks = JoinSet::new();
    }

    /// Whoever else probes does so from the start, whatever we know of the program, and until they stop it.
    fn follow_mirrors(&mut self, lifecycle: &Lifecycle, mailbox: &Mailbox) {
        if !lifecycle.follows_exits() {
            return self.mirror_tasks.abort_all();
        }
        for (index, (prober, _)) in self.mirrors.iter().enumerate().skip(self.mirror_tasks.len()) {
            let (prober, mailbox) = (prober.clone(), mailbox.clone());
            let tell = move |result| match result {
                Ok(()) => _ = mailbox.send(Message::Event(Event::Mirrored { index, has_passed: true })),
                Err(Miss::Failed(why)) => _ = mailbox.send(Message::MirrorFailed(index, why)),
                Err(Miss::Untried(_)) => {}
            };
            self.mirror_tasks.spawn(async move { prober.for_ever(tell).await });
        }
    }

    pub fn follow(&mut self, lifecycle: &Lifecycle, mailbox: &Mailbox) {
        self.follow_mirrors(lifecycle, mailbox);
        let wanted = match (lifecycle.is_starting(), lifecycle.is_probing()) {
            (true, _) => Kind::Readiness,
            (false, true) => Kind::Liveness,
            (false, false) => Kind::Neither,
        };
        if self.running == wanted {
            return;
        }
        self.running = wanted;
        self.tasks = JoinSet::new();
        // Any one success makes the child ready.
        for prober in self.ready.iter().filter(|prober| wanted == Kind::Readiness && prober.probe != Probe::Notify) {
            let (prober, mailbox) = (prober.clone(), mailbox.clone());
            self.tasks.spawn(async move {
                prober.until_up(|failure| _ = mailbox.send(Message::NotReady(failure))).await;
                let _ = mailbox.send(Message::Event(Event::Health(Observation::Ready)));
            });
        }
        for (index, (prober, _)) in self.live.iter().enumerate().filter(|_| wanted == Kind::Liveness) {
            let (prober, mailbox) = (prober.clone(), mailbox.clone());
            let mut has_warned = false;
            let tell = move |result| match result {
                Ok(()) => {
                    _ = mailbox.send(Message::Event(Event::Health(Observation::Probed { index, has_passed: true })))
                }
                Err(Miss::Failed(why)) => _ = mailbox.send(Message::NotLive(index, why)),
                Err(Miss::Untried(_)) if has_warned => {}
                Err(Miss::Untried(why)) => {
                    has_warned = true;
                    log::warn(&format!("cannot try the liveness probe, so it counts for nothing: {why}"))
                }
            };
            self.tasks.spawn(async move { prober.for_ever(tell).await });
        }
    }

    /// Tries each readiness probe once more, since the last try may be a while ago.
    pub fn look_now(&self, looks: &mut JoinSet<()>, mailbox: &Mailbox) {
        for prober in self.ready.iter().filter(|_| self.running == Kind::Readiness) {
            let (prober, mailbox) = (prober.clone(), mailbox.clone());
            looks.spawn(async move {
                let _ = mailbox.send(
                    prober
                        .attempt()
                        .await
                        .map_or_else(Message::NotReady, |()| Message::Event(Event::Health(Observation::Ready))),
                );
            });
        }
    }

    pub fn note_not_ready(&mut self, failure: String) {
        self.not_ready = Some(failure);
    }

    pub fn note_not_live(&mut self, index: usize, failure: String) {
        log::detail!(event = "probe-failed", probe = index; "liveness probe failed: {failure}");
        self.live[index].1 = failure;
    }

    pub fn note_mirror_failure(&mut self, index: usize, failure: String) {
        log::detail!(event = "probe-failed", probe = index; "mirrored probe failed: {failure}");
        self.mirrors[index].1 = failure;
    }

    pub fn mirror_failure(&self, index: usize) -> &str {
        &self.mirrors[index].1
    }

    /// The failure that led to `verdict`.
    pub fn failure(&self, verdict: Verdict) -> Option<&str> {
        match verdict {
            Verdict::StartupStall(_) => self.not_ready.as_deref(),
            Verdict::Unhealthy(Symptom::Probe { index, .. }) => Some(&self.live.get(index)?.1),
            _ => None,
        }
    }
}
