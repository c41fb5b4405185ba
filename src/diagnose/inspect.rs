//! Has each process's runtime add to the snapshot, within the pids and the memory that are spare.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::budget::Budget;
use super::{Permission, Process, Scope, runtime};
use crate::sys::worker;

pub const HUNG: &str = "its stacks, as that look hung or failed";
const MAX_INSPECTED: usize = 12;
/// With fewer pids to spare, we start no thread, since the program may be about to need them.
const PIDS_FOR_THREADS: u64 = 64;
/// The buffers and tables that one inspection needs, whatever the size of the program.
const WORKING_BYTES: u64 = 640 << 10;

pub struct Inspector<'a> {
    pub scope: &'a Scope,
    pub budget: &'a Budget,
    pub spare_pids: u64,
    /// The processes that the wait chain leads to, or that spin. They are inspected first.
    pub suspects: Vec<i32>,
    /// How long after the scope's deadline a result is still taken.
    pub grace: Duration,
}

impl Inspector<'_> {
    /// Where the processes are inspected in turn, `progress` gets the snapshot between two of them.
    pub fn run(&self, processes: &mut [Process], progress: &dyn Fn(&[Process])) {
        let mut order: Vec<usize> = (0..processes.len()).collect();
        order.sort_by_key(|&index| !self.suspects.contains(&processes[index].pid));
        order.truncate(MAX_INSPECTED);
        let at_once = order.len() as u64 * WORKING_BYTES;
        let has_room_for_threads = self.spare_pids >= PIDS_FOR_THREADS && at_once <= self.budget.left() / 4;
        let budget = self.budget.share();
        if !budget.take("its stacks", if has_room_for_threads { at_once } else { WORKING_BYTES }) {
            for index in order {
                processes[index].missing.extend(budget.shortfall());
            }
        } else if has_room_for_threads {
            self.side_by_side(processes, &order);
        } else {
            self.in_turn(processes, &order, progress);
        }
    }

    /// Each has a thread of its own, so that one which hangs costs only its own part.
    fn side_by_side(&self, processes: &mut [Process], order: &[usize]) {
        let mut jobs = Vec::new();
        for &index in order {
            jobs.push((index, worker::run("inspect", self.job(&mut processes[index]))));
        }
        for (index, job) in jobs {
            let time_left = (self.scope.deadline + self.grace).saturating_duration_since(Instant::now());
            if let Ok(process) = job.and_then(|mut job| job.wait(time_left)) {
                processes[index] = process;
            }
        }
    }

    fn in_turn(&self, processes: &mut [Process], order: &[usize], progress: &dyn Fn(&[Process])) {
        let mut jobs = Vec::new();
        for &index in order {
            jobs.push((index, self.job(&mut processes[index])));
        }
        for (turn, (index, job)) in jobs.into_iter().enumerate() {
            if Instant::now() >= self.scope.deadline {
                break;
            }
            if turn > 0 {
                progress(processes);
            }
            if let Ok(process) = catch_unwind(AssertUnwindSafe(job)) {
                processes[index] = process;
            }
        }
    }

    /// The job works on a copy. `process` is marked as it should read if that copy never comes back.
    fn job(&self, process: &mut Process) -> impl FnOnce() -> Process + Send + use<> {
        let mut copy = process.clone();
        process.missing.push(HUNG.to_owned());
        let mut scope = self.scope.clone();
        // A verdict says nothing against a bystander, so it is neither paused nor ended for a dump.
        if scope.permission >= Permission::UnderVerdict && !self.suspects.contains(&copy.pid) {
            scope.permission = Permission::LeftRunning;
        }
        let budget = self.budget.share();
        move || {
            runtime::inspect(&mut copy, &scope, &budget);
            copy.missing.extend(budget.shortfall());
            copy
        }
    }
}
