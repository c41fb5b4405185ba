//! Tells which lock a futex belongs to, and who holds that lock. A futex has no owner, but the C
//! library keeps one beside it.

use crate::diagnose::Wait;

const WAIT: u64 = 0;
const WAIT_BITSET: u64 = 9;
const LOCK_PI: [u64; 2] = [6, 13];
const PRIVATE: u64 = 128;
const HAS_WAITERS: u64 = 1 << 31;
const TID_BITS: u64 = (1 << 30) - 1;
const MAX_TID: u64 = 1 << 22;

pub fn is_timed(args: [u64; 6]) -> bool {
    args[3] != 0
}

/// Whether only a thread of the same process can end the wait.
pub fn is_private(args: [u64; 6]) -> bool {
    args[1] & PRIVATE != 0
}

/// False for the waits of idle threads, in condition variables and semaphores, which [`decode`] has no owner for.
pub fn may_name_an_owner(args: [u64; 6]) -> bool {
    LOCK_PI.contains(&(args[1] & 0x7f)) || args[2] as u32 != 0
}

/// `word` reads 32 bits of the process. `thread` turns a tid as the process knows it into ours, and
/// says whether that thread is one of its own.
pub fn decode(args: [u64; 6], word: impl Fn(u64) -> Option<u64>, thread: impl Fn(u64) -> Option<(i32, bool)>) -> Wait {
    let [address, operation, expected, ..] = args;
    let is_private = is_private(args);
    let expected = expected & u64::from(u32::MAX);
    let at = |offset| word(address.checked_add(offset)?);
    let holder = |tid: Option<u64>| thread(tid?).filter(|(_, is_own)| *is_own || !is_private).map(|(tid, _)| tid);
    let mutex = |owner| Wait::Mutex { address, name: None, owner };
    let wait = match operation & 0x7f {
        // A priority-inheriting or robust mutex, or one of musl's, has its owner in the word itself.
        operation if LOCK_PI.contains(&operation) || expected & HAS_WAITERS != 0 => {
            holder(at(0).map(|word| word & TID_BITS)).map(mutex)
        }
        // A glibc mutex has the fields lock, count, owner, users and kind. An owner that is not among the
        // threads has exited with the mutex held.
        WAIT if expected == 2
            && at(12).is_some_and(|users| users > 0)
            && at(16).is_some_and(|kind| kind & !PRIVATE < 4) =>
        {
            let gone = || at(8).filter(|owner| (1..MAX_TID).contains(owner) && at(4) < Some(2) && at(12) == Some(1));
            holder(at(8)).or_else(|| i32::try_from(gone()?).ok()).map(mutex)
        }
        // The kernel clears a thread's tid when it exits, and wakes the joiner.
        WAIT | WAIT_BITSET if !is_private => {
            thread(expected).filter(|(_, is_own)| *is_own).map(|(thread, _)| Wait::Join { thread })
        }
        // glibc's rwlock keeps its writer 16 bytes after the readers' futex, and 12 after the writers'.
        WAIT_BITSET if expected == 3 => {
            let writer = [(12, 4), (16, 8)].into_iter().find(|&(_, pad)| at(pad) == Some(0) && at(pad + 4) == Some(0));
            writer
                .and_then(|(offset, _)| holder(at(offset)))
                .map(|owner| Wait::Lock { name: "a read-write lock".to_owned(), owner: Some(owner) })
        }
        _ => None,
    };
    wait.unwrap_or(Wait::Futex)
}
