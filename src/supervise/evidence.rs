//! Gathers the evidence for a report. The diagnosis runs on a worker while the loop goes on, and
//! the loop sends the signals that the diagnosis asks for.

use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use super::notices::Subject;
use super::{Message, Supervisor};
use crate::diagnose::{self, Diagnosis, Occasion, Permission, Request, Scope, Situation};
use crate::lifecycle::{EVIDENCE_LIMIT, Event, Sign, Stop, Verdict};
use crate::report::{Outcome, Report, sink};
use crate::sys::identity::Identity;

/// A reader of our output that has taken nothing for this long is holding the program up.
pub const STALLED_READER: Duration = Duration::from_millis(250);

/// A report whose diagnosis is under way.
pub struct Inquiry {
    id: u64,
    purpose: Purpose,
    report: Report,
    permission: Permission,
    /// The best result so far. The worker holds it weakly, so what comes too late is dropped.
    best: Arc<Mutex<Option<Diagnosis>>>,
    is_complete: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Verdict(Verdict),
    /// A second look at the same verdict, by a dump that may end the program.
    Dump(Verdict),
    /// The program is left running. The verdict, if there is one, is only observed.
    Notice(Option<Verdict>),
    /// The program is left running, and the report stands until it is withdrawn.
    Standing(Subject),
}

impl Purpose {
    pub fn verdict(self) -> Option<Verdict> {
        match self {
            Self::Verdict(verdict) | Self::Dump(verdict) => Some(verdict),
            Self::Notice(verdict) => verdict,
            Self::Standing(_) => None,
        }
    }

    /// The sign whose sighting the report is about. The proof of a deadlock is seen as that sign too.
    pub fn sign(self) -> Option<Sign> {
        match (self, self.verdict()) {
            (Self::Standing(Subject::Sign(sign)), _) => Some(sign),
            (_, Some(Verdict::Deadlock(_))) => Some(Sign::Deadlock),
            (_, verdict) => verdict?.sign(),
        }
    }
}

/// A process that was paused for a diagnosis. Dropping this resumes it.
pub struct Paused(Identity);

impl Drop for Paused {
    fn drop(&mut self) {
        let _ = self.0.signal(libc::SIGCONT);
    }
}

#[derive(Default)]
pub struct Evidence {
    open: Vec<Inquiry>,
    started: u64,
    paused: Vec<Paused>,
    /// The lines that the last verdict quoted. A dump would bury them, and holds raw memory.
    quoted: Vec<String>,
}

impl Evidence {
    /// Called after the stop signal has gone out, so that the stop signal is the first that the program sees.
    pub fn resume_if_done(&mut self) {
        if self.open.is_empty() {
            self.paused.clear();
        }
    }

    pub fn drop_inquiries(&mut self, purpose: Purpose) {
        self.open.retain(|inquiry| inquiry.purpose != purpose);
    }

    pub fn abandon(&mut self) {
        self.open.clear();
        self.paused.clear();
    }
}

impl Supervisor<'_> {
    pub(super) fn diagnose_verdict(&mut self, verdict: Verdict) {
        self.count_verdict(verdict);
        self.program.note_verdict();
        self.evidence.quoted = self.last_output();
        // After a stop from outside, the program has had its stop signal already.
        let is_kill_next = matches!(verdict.stop(), Some(Stop::Requested(_)));
        let permission = if is_kill_next { Permission::AboutToBeKilled } else { Permission::UnderVerdict };
        self.open_verdict(Purpose::Verdict(verdict), verdict, permission);
    }

    pub(super) fn diagnose_by_dump(&mut self, verdict: Verdict) {
        self.open_verdict(Purpose::Dump(verdict), verdict, Permission::AboutToBeKilled);
    }

    fn open_verdict(&mut self, purpose: Purpose, verdict: Verdict, permission: Permission) {
        // A notice that came later would replace the verdict in the termination message.
        self.evidence.open.clear();
        let report = Report::condemned(&self.accused(verdict.stop(), purpose.sign()), verdict);
        let report = Report { last_output: self.evidence.quoted.clone(), ..report };
        self.open(purpose, report, verdict.stop(), permission, EVIDENCE_LIMIT);
    }

    pub(super) fn observe(&mut self, verdict: Verdict) {
        self.count_verdict(verdict);
        let purpose = Purpose::Notice(Some(verdict));
        let report = Report::observed(&self.accused(verdict.stop(), purpose.sign()), verdict);
        if self.program.is_alive() {
            self.open_notice(purpose, report, verdict.stop(), EVIDENCE_LIMIT);
        } else {
            let report = Report { last_output: self.last_output(), ..report };
            self.tell(report, purpose, Diagnosis::unknown("it has exited"));
        }
    }

    fn count_verdict(&self, verdict: Verdict) {
        self.status.count_verdict(Outcome::of(verdict).0);
        if let Some(sign) = verdict.sign() {
            self.status.raise_sign(sign);
        }
    }

    pub(super) fn report_slow_stop(&mut self, stop: Stop, waited: Duration, within: Duration) {
        let report = Report::slow_stop(&self.accused(Some(stop), None), stop, waited, self.lifecycle.limits());
        self.open_notice(Purpose::Notice(None), report, Some(stop), within);
    }

    /// Starts the diagnosis of a program that is left running, and returns its id.
    pub(super) fn open_notice(&mut self, purpose: Purpose, report: Report, stop: Option<Stop>, limit: Duration) -> u64 {
        let report = Report { last_output: self.last_output(), ..report };
        self.open(purpose, report, stop, self.program.permission(), limit);
        self.evidence.started
    }

    fn open(&mut self, purpose: Purpose, report: Report, stop: Option<Stop>, permission: Permission, limit: Duration) {
        self.evidence.started += 1;
        let id = self.evidence.started;
        let best = Arc::new(Mutex::new(None));
        let scope = Scope {
            deadline: Instant::now() + limit,
            permission,
            // A JVM that cannot write its dump stays paused.
            tap: self.relay.tap.clone().filter(|_| sink::stalled(STALLED_READER).is_none()),
            supervisor: self.asker(id),
        };
        let situation = self.situation(stop, purpose.sign());
        let descendants = self.program.descendants().clone();
        let shared = Arc::downgrade(&best);
        let publish = move |diagnosis| {
            if let Some(best) = shared.upgrade() {
                *best.lock().unwrap_or_else(PoisonError::into_inner) = Some(diagnosis);
            }
        };
        let job =
            self.reporter.worker().run(move || diagnose::examine(&descendants.all(), &scope, &situation, &publish));
        if let Err(failure) = &job {
            *best.lock().unwrap_or_else(PoisonError::into_inner) = Some(Diagnosis::unknown(&failure.to_string()));
        }
        self.evidence.open.push(Inquiry { id, purpose, report, permission, best, is_complete: false });
        let mailbox = self.mailbox.clone();
        tokio::spawn(async move {
            let is_complete = matches!(tokio::time::timeout(limit, async { job?.await }).await, Ok(Ok(())));
            let _ = mailbox.send(Message::Examined { id, is_complete });
        });
    }

    fn situation(&self, stop: Option<Stop>, sign: Option<Sign>) -> Situation {
        let occasion = match (stop, self.program.stop_signal()) {
            (Some(Stop::Exiting { .. } | Stop::Logged | Stop::Notified), _) => Occasion::Exiting,
            _ if matches!(sign, Some(Sign::FailedExit | Sign::StuckExit)) => Occasion::Exiting,
            (_, Some(number)) => Occasion::Signalled(number),
            (_, None) => Occasion::Stall,
        };
        let root = self.suspect(stop, sign).unwrap_or(self.program.pid()).as_raw();
        Situation { occasion, root, output: self.relay.recent_lines() }
    }

    /// How the diagnosis with this id asks the loop for a signal.
    fn asker(&self, id: u64) -> diagnose::Supervisor {
        let mailbox = self.mailbox.clone();
        Arc::new(move |process, request| {
            let (reply, answer) = mpsc::channel();
            mailbox.send(Message::Ask { id, process, request, reply }).is_ok() && answer.recv() == Ok(true)
        })
    }

    /// Sends the signal if the inquiry is still open and its permission allows it. True if it was sent.
    pub(super) fn grant(&mut self, id: u64, process: Identity, request: Request) -> bool {
        let inquiry = self.evidence.open.iter().find(|inquiry| inquiry.id == id);
        let Some(number) = inquiry.and_then(|inquiry| inquiry.permission.signal_for(request)) else { return false };
        let is_sent = process.signal(number).is_ok();
        if is_sent && request == Request::Pause {
            self.evidence.paused.push(Paused(process));
        }
        is_sent
    }

    /// The diagnosis with this id has finished, or its time is over.
    pub(super) fn on_examined(&mut self, id: u64, is_complete: bool) {
        if self.notices.awaited_inquiry() == Some(id) {
            self.release_stop();
        }
        let Some(index) = self.evidence.open.iter().position(|inquiry| inquiry.id == id) else { return };
        let inquiry = &mut self.evidence.open[index];
        inquiry.is_complete = is_complete;
        if let Purpose::Notice(_) | Purpose::Standing(_) = inquiry.purpose {
            let inquiry = self.evidence.open.remove(index);
            self.close(inquiry);
        } else {
            let best = inquiry.best.lock().unwrap_or_else(PoisonError::into_inner);
            let wants_dump = best.as_ref().is_some_and(|diagnosis| diagnosis.wants_fatal_dump);
            self.pending.push_back(Event::Diagnosed { wants_dump });
        }
    }

    /// Reports the verdict with the evidence that is in.
    pub(super) fn report_verdict(&mut self) {
        for inquiry in std::mem::take(&mut self.evidence.open) {
            self.close(inquiry);
        }
    }

    /// The program has ended before these diagnoses did, so they are reported with what they have.
    pub(super) fn close_standing_inquiries(&mut self) {
        self.evidence.open.retain(|inquiry| matches!(inquiry.purpose, Purpose::Standing(Subject::Probe(_))));
        self.report_verdict();
    }

    fn close(&mut self, inquiry: Inquiry) {
        let best = inquiry.best.lock().unwrap_or_else(PoisonError::into_inner).take();
        let diagnosis = best.unwrap_or_else(|| Diagnosis::unknown("diagnosis failed"));
        match inquiry.purpose {
            Purpose::Notice(_) | Purpose::Standing(_) => self.tell(inquiry.report, inquiry.purpose, diagnosis),
            // Half of a second look would say less than the first report did.
            Purpose::Dump(_) if !inquiry.is_complete || diagnosis.processes.is_empty() => {}
            Purpose::Verdict(_) | Purpose::Dump(_) => {
                self.mention_suspicions();
                self.tell(inquiry.report, inquiry.purpose, diagnosis);
            }
        }
    }
}
