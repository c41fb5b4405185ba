//! Notices a JVM that does little but collect, or keeps running out of memory.

use std::collections::VecDeque;

use crate::diagnose::jvm::memory::Reading;
use crate::diagnose::jvm::pressure::Pressure;

/// A thrashing JVM has its better moments, so a look is also held against this many earlier ones.
const LOOKS_KEPT: usize = 3;

#[derive(Default)]
pub struct Thrash {
    /// The newest comes first.
    earlier: VecDeque<Reading>,
}

impl Thrash {
    pub fn look(&mut self, now: Reading) -> Option<String> {
        let found = self.earlier.iter().map(|earlier| Pressure::between(earlier, &now)).find(Pressure::is_thrashing);
        self.earlier.push_front(now);
        self.earlier.truncate(LOOKS_KEPT);
        let habit =
            if found?.new_errors > 0 { "keeps running out of memory" } else { "does little but collect garbage" };
        Some(format!("the JVM {habit}"))
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    /// Each look is a second after the last: the milliseconds paused in it, the percent of the heap that is
    /// used, and the errors so far. A look with the sign gives '#'.
    fn signs(looks: &[(u64, u64, u64)]) -> String {
        let mut thrash = Thrash::default();
        let mut at = Instant::now();
        let mut paused = Duration::ZERO;
        let mut look = |&(millis, used, heap_errors): &(u64, u64, u64)| {
            at += Duration::from_secs(1);
            paused += Duration::from_millis(millis);
            let reading = Reading {
                at,
                paused,
                used_bytes: used << 20,
                limit_bytes: 100 << 20,
                heap_errors,
                metaspace_errors: 0,
            };
            if thrash.look(reading).is_some() { '#' } else { '.' }
        };
        looks.iter().map(&mut look).collect()
    }

    #[test]
    fn collecting_with_a_full_heap_is_seen_at_once_and_through_a_better_moment() {
        let looks = [(0, 50, 0), (10, 60, 0), (990, 99, 0), (990, 99, 0), (800, 99, 0), (990, 99, 0), (20, 30, 0)];
        assert_eq!(signs(&looks), "..####.");
    }

    #[test]
    fn a_full_heap_alone_collecting_alone_and_one_error_are_no_sign() {
        assert_eq!(signs(&[(0, 100, 0); 4]), "....");
        assert_eq!(signs(&[(990, 10, 0); 4]), "....");
        assert_eq!(signs(&[(0, 10, 0), (500, 100, 1), (0, 100, 1), (0, 100, 1)]), "....");
    }

    #[test]
    fn errors_are_a_sign_only_while_they_keep_coming() {
        assert_eq!(signs(&[7, 7, 8, 8, 9, 9, 9, 9].map(|errors| (0, 100, errors))), "..#####.");
    }
}
