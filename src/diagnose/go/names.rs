//! What the name of a Go function says of it. Programs keep to few conventions, so this is a good guess and no more.

use crate::diagnose::Frame;

/// Packages that only carry the calls of others, so that their frames say nothing of what a goroutine does.
const CARRIERS: [&str; 8] = ["wait.", "retry.", "backoff.", "errgroup.", "rest.", "gentype.", "http2.", "clock."];

/// The first or last word in the name of a function that runs for as long as the program does, or waits for work.
const LASTING: &str = "main run runner start serve server listen loop watch watcher work worker consume consumer pop next \
    take dequeue recv receive tick monitor execute idle park block stall forever periodically signal signals interrupt";
/// The first word in the name of a function that waits for something which should come.
const EXPECTING: &str = "wait await retry connect reconnect dial acquire init initialize load migrate bootstrap ensure";
/// What a function may be named as waiting for, in a healthy program.
const AWAITED_AT_REST: &str = "shutdown stop exit quit term termination cancel done close event events job jobs message \
    messages task tasks change changes update updates";
/// What a function such as `handleConn` serves for as long as its peer stays.
const SESSIONS: &str = "conn connection client session peer stream socket websocket";
/// What a function such as `readFrame` reads, for an idle loop and for a stuck request alike.
const UNITS: &str = "message msg frame packet line request command event pump";
const STOPPING: &str = "shutdown shut stop close drain terminate cleanup teardown";
const SLEEPING: &str = "sleep pause delay backoff nap snooze";

impl Frame {
    pub(super) fn is_own(&self) -> bool {
        !self.is_library && !self.is_dependency
    }

    pub(super) fn starts_with_any(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.function.starts_with(start))
    }

    /// The words of its name, in lower case. A closure goes by the name of the function around it.
    fn words(&self) -> Vec<String> {
        let is_closure = |part: &&str| part.trim_start_matches("func").chars().all(|c| c.is_ascii_digit());
        let plain = self.function.replace("[...]", "");
        let mut words = Vec::<String>::new();
        let mut previous = '_';
        for c in plain.rsplit('.').find(|part| !is_closure(part)).unwrap_or_default().chars() {
            if c != '_' && (previous == '_' || c.is_uppercase() && !previous.is_uppercase()) {
                words.push(String::new());
            }
            if let Some(word) = words.last_mut().filter(|_| c != '_') {
                word.push(c.to_ascii_lowercase());
            }
            previous = c;
        }
        words
    }

    pub(super) fn is_closure(&self) -> bool {
        self.function.split(".func").skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    }

    pub(super) fn is_lasting(&self) -> bool {
        let words = self.words();
        let is_wait = is_among(words.first(), "wait");
        let is_at_rest = is_wait && words.iter().any(|word| is_among(Some(word), AWAITED_AT_REST));
        let is_session = is_among(words.first(), "handle") && is_among(words.last(), SESSIONS);
        is_at_rest || is_session || is_among(words.last(), LASTING) || is_among(words.first(), LASTING)
    }

    pub(super) fn reads_a_unit(&self) -> bool {
        let words = self.words();
        is_among(words.first(), "read") && is_among(words.last(), UNITS)
    }

    /// The `Wait` of a group and the `Get` of a queue do not say what they wait for.
    pub(super) fn is_bare_wait(&self) -> bool {
        matches!(&self.words()[..], [word] if word == "wait" || word == "get")
    }

    pub(super) fn is_expecting(&self) -> bool {
        // A closure in `init` is often a goroutine that the package started, and no part of the initialisation.
        let may_outlive_it = self.is_closure() && self.is_own();
        !may_outlive_it && is_among(self.words().first(), EXPECTING) && !self.is_lasting() && !self.is_bare_wait()
    }

    pub(super) fn is_stopping(&self) -> bool {
        let words = self.words();
        // A function such as `waitForStopOrTimeout` has not begun to stop.
        let is_waiting = is_among(words.first(), "wait") && !is_among(words.last(), STOPPING);
        !is_waiting && words.iter().any(|word| is_among(Some(word), STOPPING))
    }

    /// Whether it only waits on behalf of its caller, as a library or a helper that sleeps does.
    pub(super) fn is_carrier(&self) -> bool {
        let is_helper = || self.words().iter().any(|word| is_among(Some(word), SLEEPING));
        self.is_library
            || self.is_dependency && self.starts_with_any(&CARRIERS)
            || self.function.ends_with(".RoundTrip")
            || is_helper()
    }
}

fn is_among(word: Option<&String>, list: &str) -> bool {
    word.is_some_and(|word| list.split_whitespace().any(|known| known == word))
}
