//! What the loop needs from the processes that it watches: our own child, or a sidecar's target.

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::time::Instant;

use nix::sys::signalfd::siginfo;

use super::relay::Relay;
use crate::diagnose::Permission;
use crate::lifecycle::Event;
use crate::sys::Pid;
use crate::sys::proc::Descendants;

pub trait Program {
    fn pid(&self) -> Pid;
    /// The name to use when /proc no longer gives one.
    fn name(&self) -> String;
    fn is_alive(&self) -> bool;
    /// None while it runs, or where it is not ours to know.
    fn exit_status(&self) -> Option<ExitStatus>;
    /// The first signal that asked for it to stop.
    fn stop_signal(&self) -> Option<i32>;
    fn descendants(&self) -> &Descendants;
    /// What a diagnosis may do while it is left running.
    fn permission(&self) -> Permission;

    /// Whether this signal would be the first to ask the program to stop.
    fn is_first_stop(&self, _info: &siginfo) -> bool {
        false
    }
    /// Acts on a signal that we were sent.
    fn on_signal(&mut self, info: &siginfo, relay: &mut Relay, events: &mut VecDeque<Event>);
    /// When [`Program::catch_up`] has work, if nothing wakes the loop before.
    fn due(&self) -> Option<Instant>;
    fn catch_up(&mut self, relay: &mut Relay, events: &mut VecDeque<Event>);

    /// A verdict was reached, and the evidence is about to be gathered.
    fn note_verdict(&mut self);
    fn send_stop_signal(&mut self);
    fn terminate_descendants(&mut self);
    /// Passes a further stop signal from outside on to what the child has left behind.
    fn repeat_stop(&mut self, _number: i32) {}
    fn kill_all(&mut self);
}
