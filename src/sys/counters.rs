//! The kernel's counts of what a thread or process has done.

use std::time::Duration;

use nix::time::ClockId;

use super::Pid;
use super::proc::{self, Task};

/// The scheduler's counts for a thread since it started.
#[derive(Debug, Default, Clone, Copy)]
pub struct Scheduling {
    pub on_cpu: Duration,
    /// The time for which the thread was runnable but got no CPU, as under a CPU limit.
    pub held_back: Duration,
    /// How often it was put on a CPU.
    pub turns: u64,
}

impl Task {
    pub fn scheduling(self) -> Option<Scheduling> {
        let text = self.text("schedstat")?;
        let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
        Some(Scheduling {
            on_cpu: Duration::from_nanos(numbers.next()??),
            held_back: Duration::from_nanos(numbers.next()??),
            turns: numbers.next()??,
        })
    }

    /// The time since it started.
    pub fn age(self) -> Option<Duration> {
        const TICK: Duration = Duration::from_millis(10);
        let since_boot = Duration::from(ClockId::CLOCK_BOOTTIME.now().ok()?);
        since_boot.checked_sub(TICK.mul_f64(self.stat()?.started as f64))
    }

    /// The bytes that the thread has read and written. `send` and `recv` are not counted.
    pub fn io_bytes(self) -> Option<u64> {
        io_bytes(&self.text("io")?)
    }
}

/// The CPU time of all its threads, to the nanosecond. It stands exactly still while none of them runs.
pub fn process_cpu_time(pid: Pid) -> Option<Duration> {
    ClockId::pid_cpu_clock_id(pid).ok()?.now().ok().map(Duration::from)
}

/// The bytes that a whole process has read and written. That includes its ended threads and its reaped children.
pub fn process_io_bytes(pid: Pid) -> Option<u64> {
    io_bytes(&std::fs::read_to_string(format!("/proc/{pid}/io")).ok()?)
}

fn io_bytes(text: &str) -> Option<u64> {
    let counts =
        ["rchar", "wchar", "read_bytes", "write_bytes"].map(|name| proc::field(text, name)?.parse::<u64>().ok());
    counts.into_iter().try_fold(0, |sum: u64, count| Some(sum.saturating_add(count?)))
}
