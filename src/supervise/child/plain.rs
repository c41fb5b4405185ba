//! The last resort. After a panic in the loop we go on as a plain init, which forwards signals,
//! carries output and reaps, so that our own fault never takes a healthy child down.

use std::ffi::c_int;

use super::signals::{exit_code, is_our_own};
use crate::lifecycle::{Ending, Stage};
use crate::supervise::{Supervisor, catch_panic, hear};
use crate::sys::children::{self, Reaped};
use crate::sys::{Pid, signal};

impl Supervisor<'_> {
    /// Runs until the child has ended.
    pub(super) async fn be_a_plain_init(&mut self) -> Ending {
        if let Some(verdict) = self.give_up_watching().await {
            return Ending::Verdict(verdict);
        }
        // Nothing is known against the program any more, and a probe of our endpoint must not end it.
        self.status.enter(Stage::Ready);
        let child = self.program.pid();
        let mut code = self.program.exit_status().and_then(exit_code);
        let mut can_hear = true;
        loop {
            while let Ok(Some(info)) = self.signals.get_ref().read_signal() {
                if code.is_none() && !is_our_own(&info, Pid::this()) {
                    let _ = signal::send(child, info.ssi_signo as c_int);
                }
            }
            let has_children = loop {
                match children::reap() {
                    Reaped::Changed(pid, status) if pid == child => code = code.or(exit_code(status)),
                    Reaped::Changed(..) => {}
                    Reaped::NothingYet => break true,
                    Reaped::NoChildren => break false,
                }
            };
            if let Some(code) = code.filter(|_| !(has_children && self.policy.process.wait_all)) {
                return Ending::Exited(self.policy.process.code_for(code));
            }
            tokio::select! {
                Ok(mut ready) = self.signals.readable() => ready.clear_ready(),
                heard = catch_panic(hear(&mut self.relay, self.notify.as_mut())), if can_hear => {
                    can_hear = heard.is_some();
                    tokio::task::yield_now().await;
                }
            }
        }
    }
}
