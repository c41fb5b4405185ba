//! Virtual threads that cannot run, since others have pinned every carrier thread.

use super::culprit::doing;
use super::name;
use crate::diagnose::jvm::direct::{QUEUE_FOR_CARRIER, VIRTUAL};
use crate::diagnose::{Explanation, Process, State, Thread, Wait};
use crate::text;

pub fn all_pinned(process: &Process) -> Option<Explanation> {
    let wants_carrier =
        |thread: &Thread| matches!(&thread.wait, Some(Wait::Runtime { what }) if what == QUEUE_FOR_CARRIER);
    let queued: usize =
        process.threads.iter().filter(|it| wants_carrier(it)).map(|it| 1 + it.copies.unwrap_or(0)).sum();
    let mounted: Vec<&Thread> = process.threads.iter().filter(|it| it.tid > 0 && it.name.ends_with(VIRTUAL)).collect();
    let is_pinned = |thread: &&Thread| thread.state == State::Sleeping && !thread.stack.is_empty();
    if queued == 0 || !mounted.iter().all(is_pinned) {
        return None;
    }
    let owner = |thread: &Thread| match thread.wait {
        Some(Wait::Lock { owner, .. }) => process.thread(owner?),
        _ => None,
    };
    // A carrier that waits for another carrier says less than that other one does.
    let pinned = *mounted.iter().min_by_key(|thread| {
        owner(thread).map(|owner| (owner.tid > 0, !wants_carrier(owner))).unwrap_or((false, true))
    })?;
    let carriers = match mounted.len() {
        1 => "the only carrier thread is".to_owned(),
        count => format!("all {count} carrier threads are"),
    };
    let holder = owner(pinned);
    let holder_waits = match holder {
        Some(holder) if wants_carrier(holder) => ", which needs a carrier to go on".to_owned(),
        Some(holder) => format!(", which {}", doing(holder, owner(holder))),
        None => String::new(),
    };
    let text = format!(
        "{carriers} pinned, so {} cannot run; {} {}{holder_waits}",
        text::count(queued, "virtual thread"),
        name(pinned),
        doing(pinned, holder)
    );
    Some(Explanation::complete(text, [pinned].into_iter().chain(holder).map(|thread| thread.tid).collect()))
}
