//! Reads what keeps a libuv loop alive. Its structures are public, and fixed for all of version 1.

use std::ops::Range;

const LOOP_HANDLES: u64 = 16;
const LOOP_REQUESTS: u64 = 32;
const LOOP_EPOLL: u64 = 64;
const HANDLE_LOOP: u64 = 8;
const HANDLE_TYPE: u64 = 16;
const HANDLE_LINK: u64 = 32;
const HANDLE_FLAGS: u64 = 88;
/// A process's pid, or a signal's number.
const HANDLE_SUBJECT: u64 = 104;
const UDP_FD: u64 = 176;
const STREAM_FD: u64 = 184;
const STREAM_ON_CONNECTION: u64 = 224;

const ACTIVE: i32 = 4;
const REFERENCED: i32 = 8;
const MAX_HANDLES: usize = 20_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Handle {
    Timer,
    Immediate,
    /// Another thread wakes the loop through this handle.
    Wakeup,
    Watcher,
    Child(i32),
    Signal(i32),
    Tcp {
        fd: i32,
        is_listening: bool,
    },
    Pipe {
        fd: i32,
        is_listening: bool,
    },
    Udp {
        fd: i32,
    },
    Terminal,
    Other,
}

#[derive(Debug, Default, PartialEq)]
pub struct Loop {
    pub epoll: i32,
    pub requests: usize,
    /// The handles that are active and referenced, and so keep the loop alive.
    pub holding: Vec<Handle>,
    /// The handles that are active, but do not keep the loop alive.
    pub unreferenced: Vec<Handle>,
}

/// Finds the default loop, whose name is not exported, among libuv's `variables`, which are the words
/// in `range`. One of them points to it, and each of its handles points back.
pub fn find(
    variables: impl Iterator<Item = u64>,
    range: Range<u64>,
    word: &impl Fn(u64) -> Option<u64>,
) -> Option<Loop> {
    variables.filter(|pointer| range.contains(pointer)).find_map(|address| read(address, word))
}

fn read(address: u64, word: &impl Fn(u64) -> Option<u64>) -> Option<Loop> {
    let field = |base: u64, offset| word(base.checked_add(offset)?);
    let int = |base, offset| field(base, offset).map(|word| word as i32);
    let head = address.checked_add(LOOP_HANDLES)?;
    // Even a loop with no work has handles of its own.
    let mut link = word(head).filter(|&link| link != head)?;
    let mut found = Loop::default();
    for _ in 0..MAX_HANDLES {
        let at = link.checked_sub(HANDLE_LINK).filter(|&at| field(at, HANDLE_LOOP) == Some(address))?;
        let flags = int(at, HANDLE_FLAGS)?;
        if flags & ACTIVE != 0 {
            let is_listening = field(at, STREAM_ON_CONNECTION).is_some_and(|callback| callback != 0);
            // The numbers are those of `uv_handle_type`.
            let handle = match int(at, HANDLE_TYPE)? {
                1 => Handle::Wakeup,
                3 | 4 => Handle::Watcher,
                6 => Handle::Immediate,
                7 => Handle::Pipe { fd: int(at, STREAM_FD)?, is_listening },
                10 => Handle::Child(int(at, HANDLE_SUBJECT)?),
                12 => Handle::Tcp { fd: int(at, STREAM_FD)?, is_listening },
                13 => Handle::Timer,
                14 => Handle::Terminal,
                15 => Handle::Udp { fd: int(at, UDP_FD)? },
                16 => Handle::Signal(int(at, HANDLE_SUBJECT)?),
                _ => Handle::Other,
            };
            if flags & REFERENCED != 0 {
                found.holding.push(handle);
            } else {
                found.unreferenced.push(handle);
            }
        }
        link = word(link)?;
        if link == head {
            break;
        }
    }
    Some(Loop { epoll: int(address, LOOP_EPOLL)?, requests: int(address, LOOP_REQUESTS)?.try_into().ok()?, ..found })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A pointer at 0 to a loop at 64, with a timer at 256.
    fn memory() -> Vec<u64> {
        let mut words = vec![0; 64];
        for (address, value) in [(0, 64), (80, 288), (128, 13), (264, 64), (272, 13), (288, 80), (344, 12)] {
            words[address / 8] = value;
        }
        words
    }

    fn search(words: &[u64]) -> Option<Loop> {
        find(words[..32].iter().copied(), 0..256, &|address| words.get(address as usize / 8).copied())
    }

    #[test]
    fn the_loop_is_found_by_the_handles_that_point_back() {
        assert_eq!(search(&memory()), Some(Loop { epoll: 13, holding: vec![Handle::Timer], ..Loop::default() }));
    }

    #[test]
    fn damaged_memory_gives_a_bounded_answer() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..2000 {
            let mut words = memory();
            words[random.usize(..64)] = [random.u64(..), random.u64(..64) * 8, u64::MAX][random.usize(..3)];
            assert!(search(&words).is_none_or(|found| found.holding.len() <= MAX_HANDLES));
        }
    }
}
