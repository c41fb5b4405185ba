//! Every asyncio task, as a thread that only the runtime knows. Tasks that wait alike are listed once.

mod awaits;
mod coroutines;
pub mod explain;
mod interest;
mod read;
mod tasks;

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use self::awaits::{Awaited, QUEUED_JOB};
use self::interest::Interest;
use self::read::Task;
pub use self::read::{Tasks, read};
use crate::diagnose::budget::{Budget, FRAME_BYTES, THREAD_BYTES};
use crate::diagnose::{State, Thread, Wait};

/// The tid of the task that the main thread's event loop was started for. Those of the other tasks are lower.
pub const MAIN_TASK: i32 = -1;
/// How the wait for a lock ends, where no task is seen to hold it.
pub const ACQUIRE: &str = ".acquire";
const SOME_TASKS: &str = "some asyncio tasks";
const MAX_CHAIN: usize = 32;

/// What makes tasks alike: how each waits, and how the tasks that it waits for do in turn.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    /// Each one's stack, whether it was cancelled, and whether its wait is timed.
    chain: Vec<(usize, bool, bool)>,
    last_wait: Option<Wait>,
    failure: Option<String>,
    /// It is set for a task that must be listed by itself.
    index: Option<usize>,
}

impl Tasks {
    /// `workers` has the tid of the thread that runs each job of an executor.
    pub fn into_threads(self, workers: &HashMap<u64, i32>, budget: &Budget) -> Vec<Thread> {
        let interest = |index| Interest::of(&self.thread(index, None, workers));
        let interests = Vec::from_iter((0..self.all.len()).map(interest));
        let blockers = self.blockers(&interests);
        let mut groups = IndexMap::<Likeness, Vec<usize>>::new();
        let mut group_of = Vec::new();
        for index in 0..self.all.len() {
            let group = groups.entry(self.likeness(index, &blockers, workers));
            group_of.push(group.index());
            group.or_default().push(index);
        }
        let tid =
            |index: usize| if self.main == Some(index) { MAIN_TASK } else { MAIN_TASK - 1 - group_of[index] as i32 };
        // Where memory is short, the rare tasks are the ones to keep.
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by_key(|members| (self.main != Some(members[0]), members.len()));
        let is_affordable = |members: &&Vec<usize>| {
            budget.take(SOME_TASKS, THREAD_BYTES + self.stacks[self.all[members[0]].stack].len() as u64 * FRAME_BYTES)
        };
        let kept = Vec::from_iter(groups.iter().take_while(is_affordable));
        let kept_tids: IndexSet<i32> = kept.iter().map(|members| tid(members[0])).collect();
        let thread = |members: &Vec<usize>| {
            let blocker = blockers[members[0]].map(tid).filter(|tid| kept_tids.contains(tid));
            let mut thread = self.thread(members[0], blocker, workers);
            thread.tid = tid(members[0]);
            thread.copies = Some(members.len() - 1).filter(|&copies| copies > 0);
            thread.is_idle = chain(members[0], &blockers).iter().all(|&link| interests[link] <= Interest::Waiting);
            thread
        };
        kept.into_iter().map(thread).collect()
    }

    fn thread(&self, index: usize, blocker: Option<i32>, workers: &HashMap<u64, i32>) -> Thread {
        let task = &self.all[index];
        Thread {
            tid: if self.main == Some(index) { MAIN_TASK } else { MAIN_TASK - 1 },
            name: if self.main == Some(index) { "main task".to_owned() } else { task.name.clone() },
            state: if task.failure.is_some() { State::Exited } else { State::Sleeping },
            wait: wait(task, blocker, workers),
            is_timed: task.is_timed,
            is_cancelled: task.is_cancelled,
            failure: task.failure.clone(),
            stack: self.stacks[task.stack].clone(),
            ..Thread::default()
        }
    }

    /// For each task, the one task that best accounts for its wait.
    fn blockers(&self, interests: &[Interest]) -> Vec<Option<usize>> {
        let by_address = self.by_address();
        // A semaphore has several holders, and is part of a deadlock only if none of them can go on.
        let mut holders = HashMap::<u64, usize>::new();
        for (index, task) in self.all.iter().enumerate() {
            for &lock in &task.entered {
                let holder = holders.entry(lock).or_insert(index);
                if !matches!(task.awaited, Some(Awaited::Lock { .. })) {
                    *holder = index;
                }
            }
        }
        let mut blockers = Vec::from_iter(self.all.iter().map(|task| match &task.awaited {
            Some(Awaited::Lock { object, .. }) => holders.get(object).copied(),
            Some(Awaited::Tasks(members)) => members.iter().find_map(|member| by_address.get(member).copied()),
            _ => None,
        }));
        // Of several awaited tasks, the blocker is the one whose own chain says the most.
        for (index, task) in self.all.iter().enumerate() {
            let Some(Awaited::Tasks(members)) = &task.awaited else { continue };
            let rank = |member: usize| (chain(member, &blockers).iter().map(|&link| interests[link]).max(), member);
            let ranked = Vec::from_iter(members.iter().filter_map(|member| by_address.get(member).copied().map(rank)));
            let Some(&(most, best)) = ranked.iter().max() else { continue };
            let is_rival =
                |&(interest, other): &(_, usize)| interest == most && self.all[other].stack != self.all[best].stack;
            // To pick one of several tasks that only wait for work would be to name a bystander.
            let stands_out = most > Some(Interest::Routine) || !ranked.iter().any(is_rival);
            blockers[index] = stands_out.then_some(best);
        }
        blockers
    }

    fn likeness(&self, index: usize, blockers: &[Option<usize>], workers: &HashMap<u64, i32>) -> Likeness {
        let chain = chain(index, blockers);
        let last = chain.last().copied().unwrap_or(index);
        let is_alone = self.main == Some(index) || blockers[last] == Some(index);
        let link = |&index: &usize| (self.all[index].stack, self.all[index].is_cancelled, self.all[index].is_timed);
        Likeness {
            chain: chain.iter().map(link).collect(),
            last_wait: wait(&self.all[last], None, workers),
            failure: self.all[index].failure.clone(),
            index: is_alone.then_some(index),
        }
    }
}

/// The tasks that `first` waits for in turn, itself included.
fn chain(first: usize, blockers: &[Option<usize>]) -> IndexSet<usize> {
    std::iter::successors(Some(first), |&index| blockers[index]).take(MAX_CHAIN).collect()
}

fn wait(task: &Task, blocker: Option<i32>, workers: &HashMap<u64, i32>) -> Option<Wait> {
    let named = |what: &str| Wait::Runtime { what: what.to_owned() };
    Some(match task.awaited.as_ref()? {
        Awaited::Lock { class, .. } => match blocker {
            Some(_) => Wait::Lock { name: format!("an asyncio {class}"), owner: blocker },
            None => named(&format!("{class}{ACQUIRE}")),
        },
        Awaited::Tasks(_) => blocker.map_or_else(|| named(interest::OTHER_TASK), |thread| Wait::Join { thread }),
        Awaited::Job(job) => workers.get(job).map_or_else(|| named(QUEUED_JOB), |&thread| Wait::Result { thread }),
        Awaited::Call(what) => named(what),
    })
}
