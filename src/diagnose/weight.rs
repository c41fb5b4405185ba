//! Ranks threads by how much they say about a hang.

use super::{SocketState, State, Thread, Wait, runtime};

/// From least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// The thread has exited, or waits for work.
    Idle,
    /// It sleeps, or waits for a signal, a child or input on a pipe.
    Routine,
    /// It runs, or is in a wait that no other weight covers.
    Ordinary,
    /// It waits with no time limit for a futex, a thread, a file or its runtime.
    Untimed,
    /// It waits on a connection.
    Connection,
    /// It waits for a lock, a FIFO or a full pipe.
    Blocked,
    Spinning,
    /// It is stopped, or in uninterruptible I/O.
    Halted,
    /// A runtime has explained the chain. No single thread has this weight.
    Explained,
}

impl Weight {
    /// A thread of this weight is worth reporting even when the wait chain does not lead to it.
    pub const NOTABLE: Self = Self::Connection;
}

impl Thread {
    pub fn weight(&self) -> Weight {
        match self.state {
            State::Exited => Weight::Idle,
            State::Uninterruptible | State::Stopped => Weight::Halted,
            _ if self.is_idle => Weight::Idle,
            State::Spinning => Weight::Spinning,
            State::Running | State::Sleeping => self.wait.as_ref().map_or(Weight::Ordinary, |wait| self.weigh(wait)),
        }
    }

    fn weigh(&self, wait: &Wait) -> Weight {
        match wait {
            Wait::Lock { .. } | Wait::Mutex { .. } | Wait::FileLock { .. } | Wait::Fifo { .. } => Weight::Blocked,
            Wait::Pipe { is_writing: true, .. } => Weight::Blocked,
            Wait::Runtime { what } if runtime::is_lock_wait(what) => Weight::Blocked,
            Wait::Socket(socket) if socket.state != SocketState::Listening => Weight::Connection,
            Wait::Sleep | Wait::Signal | Wait::Pipe { .. } | Wait::Children { .. } => Weight::Routine,
            Wait::Futex | Wait::Runtime { .. } | Wait::Join { .. } | Wait::Result { .. } | Wait::File { .. }
                if !self.is_timed =>
            {
                Weight::Untimed
            }
            _ => Weight::Ordinary,
        }
    }

    /// Whether it waits as a server or a master does when all is well: for work, clients, events or a signal.
    pub fn is_serving(&self) -> bool {
        let is_listening = matches!(&self.wait, Some(Wait::Socket(socket)) if socket.state == SocketState::Listening);
        self.weight() <= Weight::Ordinary
            && (self.is_idle || is_listening || matches!(self.wait, Some(Wait::Events { .. } | Wait::Signal)))
    }

    /// Whether the thread is worth reporting where nothing better is known.
    pub fn is_worth_reporting(&self) -> bool {
        self.weight() >= Weight::NOTABLE || self.weight() > Weight::Idle && self.own_frame().is_some()
    }
}
