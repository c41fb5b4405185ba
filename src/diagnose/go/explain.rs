//! Names the goroutine that stands out most, and then those that may hold it up.

use super::dump::MAIN_GOROUTINE;
use super::rank::{self, Ranked, STANDS_OUT, STANDS_OUT_CLEARLY, STOPPING};
use super::roles::{self, Primitive};
use crate::diagnose::runtime::MAX_EXPLANATION_BYTES;
use crate::diagnose::{Explanation, Frame, Process, Situation, State, Thread, Wait};
use crate::text;

const MAX_NAMED: usize = 4;
const LEAST_CLAUSE_BYTES: usize = 60;
/// Many of the best may read the same, or be too long to fit.
const MAX_CONSIDERED: usize = 200;
/// Of the handlers under a shutdown or the members of a WaitGroup, this many kinds are named.
const MAX_AWAITED: usize = 2;

pub fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
    let ranked = rank::rank(process, situation.occasion);
    let threads = || process.threads.iter().filter(|thread| thread.tid > 0 && !thread.is_idle);
    if ranked.is_empty() {
        let text = format!("every goroutine of {process} waits, on another, a timer or the network");
        return threads().next().is_none().then(|| Explanation::complete(text, vec![process.pid]));
    }
    let mut writer = Writer { ranked: &ranked, text: String::new(), named: Vec::new() };
    // A stop that is held up is not the culprit, so the best of the rest is named as if it came first.
    let (stopping, others) = ranked.split_at(ranked.partition_point(|it| it.score >= STOPPING));
    for first in stopping.iter().take(MAX_AWAITED) {
        writer.add(first.goroutine, "");
    }
    let mut is_answered = writer.named.iter().any(|named| others.iter().any(|it| it.goroutine.tid == named.tid));
    is_answered |= process.has_thread_in(State::Spinning) && !stopping.is_empty();
    for &Ranked { goroutine, score } in others.iter().take(MAX_CONSIDERED) {
        if score < if is_answered { STANDS_OUT_CLEARLY } else { STANDS_OUT } {
            break;
        }
        writer.add(goroutine, "");
        is_answered = true;
    }
    // A dump does not show who refers to a WaitGroup, but a sole candidate is worth naming all the same.
    let candidates = Vec::from_iter(others.iter().filter(|it| !it.goroutine.is_idle));
    if !is_answered
        && writer.named.iter().any(|named| roles::primitive(named) == Some(Primitive::WaitGroup))
        && let [only] = candidates[..]
    {
        writer.add(only.goroutine, ", with nothing else of the program left,");
    }
    if writer.named.is_empty() {
        writer.say_that_none_stands_out(process);
    }
    let lead = writer.named.first().map_or(process.pid, |lead| lead.tid);
    // Only the kernel knows what a system call waits for, and it knows the thread, not the goroutine.
    let is_calling = writer.named.iter().any(|goroutine| roles::status(goroutine) == "syscall");
    Some(match threads().filter(|thread| is_calling && thread.wait.is_some()).max_by_key(|thread| thread.weight()) {
        Some(caller) => Explanation::continued(writer.text, vec![lead, caller.tid]),
        None => Explanation::complete(writer.text, vec![lead]),
    })
}

struct Writer<'a> {
    ranked: &'a [Ranked<'a>],
    text: String,
    named: Vec<&'a Thread>,
}

impl<'a> Writer<'a> {
    /// Names a goroutine, and then those that it may wait for. `relation` ties it to the one before.
    fn add(&mut self, goroutine: &'a Thread, relation: &str) {
        if self.named.len() >= MAX_NAMED || self.text.len() + LEAST_CLAUSE_BYTES > MAX_EXPLANATION_BYTES {
            return;
        }
        let place = doing(goroutine, true);
        if self.named.iter().any(|&named| doing(named, true) == place) {
            return;
        }
        // Stacks that differ only in frames which are not shown read the same, and are counted together.
        let is_alike = |other: &Thread| !other.is_idle && other.wait == goroutine.wait && doing(other, true) == place;
        let alike = self.ranked.iter().map(|it| it.goroutine).filter(|other| is_alike(other));
        let count = alike.map(rank::count).fold(0, usize::saturating_add).max(rank::count(goroutine));
        let is_one = count == 1 || goroutine.tid == MAIN_GOROUTINE;
        let who = match goroutine.tid {
            MAIN_GOROUTINE => "the main goroutine".to_owned(),
            _ if is_one => goroutine.name.clone(),
            _ => text::count(count, "goroutine"),
        };
        let relation = relation.replace("(s)", if is_one { "s" } else { "" });
        let separator = if self.text.is_empty() { "" } else { "; " };
        let clause = format!("{separator}{who}{relation} {}", doing(goroutine, is_one));
        if !self.text.is_empty() && self.text.len() + clause.len() > MAX_EXPLANATION_BYTES {
            return;
        }
        self.text += &clause;
        self.named.push(goroutine);
        let (awaited, relation) = self.awaited_by(goroutine);
        for next in awaited {
            self.add(next, &relation);
        }
    }

    fn awaited_by(&self, waiter: &Thread) -> (Vec<&'a Thread>, String) {
        if roles::is_draining(waiter) {
            let handlers = self.ranked.iter().map(|it| it.goroutine).filter(|it| roles::is_handler(it));
            return (handlers.take(MAX_AWAITED).collect(), ", which still serve(s) a request,".to_owned());
        }
        let (noun, most) = match roles::primitive(waiter) {
            Some(Primitive::WaitGroup) => ("WaitGroup", MAX_AWAITED),
            // That channel is the library's own affair.
            Some(Primitive::Channel) if roles::awaited_result(waiter).is_some() => return (Vec::new(), String::new()),
            Some(Primitive::Channel) => ("channel", 1),
            Some(_) => ("mutex", 1),
            None => return (Vec::new(), String::new()),
        };
        let mut referrers =
            Vec::from_iter(self.ranked.iter().filter(|it| waiter.referrers.contains(&it.goroutine.tid)));
        // The main goroutine refers to most things only because it made them.
        if referrers.len() > 1 || referrers.iter().any(|it| it.score < STANDS_OUT) {
            referrers.retain(|it| it.goroutine.tid != MAIN_GOROUTINE || it.score >= STANDS_OUT_CLEARLY);
        }
        // Every user of a struct refers to the mutex that is its first field, so among many only an unusual one counts.
        if referrers.len() > most {
            let is_group = noun == "WaitGroup" && referrers.iter().all(|it| it.score < STANDS_OUT);
            referrers.retain(|it| is_group || it.score >= STANDS_OUT);
        }
        (referrers.iter().take(most).map(|it| it.goroutine).collect(), format!(", which also refer(s) to that {noun},"))
    }

    fn say_that_none_stands_out(&mut self, process: &Process) {
        let all = self.ranked.iter().fold(0, |sum: usize, it| sum.saturating_add(rank::count(it.goroutine)));
        self.text = format!("no goroutine stands out among the {all} of {process}");
        if let Some(main) = process.thread(MAIN_GOROUTINE) {
            self.text += &format!("; the main one {}", doing(main, true));
            self.named.extend(self.ranked.iter().map(|it| it.goroutine).find(|it| it.tid == MAIN_GOROUTINE));
        }
    }
}

/// What a goroutine waits for and where. The words follow its name.
fn doing(goroutine: &Thread, is_one: bool) -> String {
    let stack = &goroutine.stack;
    let ending = if is_one { "s" } else { "" };
    let outside_library = stack.iter().position(|frame| !frame.is_library);
    let callee = outside_library.and_then(|index| stack.get(index.checked_sub(1)?)).map(|frame| &frame.function);
    let result = roles::awaited_result(goroutine);
    let wait = match (callee, roles::status(goroutine), result) {
        (_, "", _) => format!("run{ending} on the CPU"),
        _ if goroutine.wait == Some(Wait::Signal) => format!("wait{ending} for a signal"),
        (Some(callee), _, Some(result)) => format!("wait{ending} for {result} in {callee}"),
        (None, _, Some(result)) => format!("wait{ending} for {result}"),
        (Some(callee), "IO wait", _) => format!("wait{ending} for I/O in {callee}"),
        (Some(callee), ..) => format!("wait{ending} in {callee}"),
        (None, status, _) => format!("wait{ending} in {status}"),
    };
    // A library makes the same call in a hundred ways, as client-go does for each kind of object that it watches.
    if result.is_some()
        && roles::own_frames(goroutine).next().is_none()
        && let Some(purpose) =
            roles::expecting_frame(goroutine).or(roles::telling_frames(goroutine).rfind(|it| !it.is_closure()))
    {
        return format!("{wait}, under {}", purpose.function);
    }
    let Some(frame) = roles::telling_frames(goroutine).next().or(goroutine.own_frame()) else { return wait };
    let callers = Vec::from_iter(callers(goroutine, frame).map(|caller| format!(", under {}", caller.function)));
    format!("{wait} at {frame}{}", callers.concat())
}

/// The one or two callers of `frame` that say most: what it is there for, and the program's own call.
fn callers<'a>(goroutine: &'a Thread, frame: &'a Frame) -> impl Iterator<Item = &'a Frame> {
    let is_other = move |caller: &&Frame| caller.function != frame.function;
    let purpose = roles::expecting_frame(goroutine).filter(is_other);
    let is_news = move |caller: &&Frame| purpose.is_none_or(|purpose| purpose.function != caller.function);
    let own = roles::own_frames(goroutine).filter(is_other).find(is_news);
    let caller = match own {
        // That `main` or a closure called the program's own function goes without saying.
        Some(own) if !frame.is_dependency && (own.function == "main.main" || own.function.contains(".func")) => None,
        Some(own) => Some(own),
        None => roles::telling_frames(goroutine).rfind(is_other).filter(|_| purpose.is_none()),
    };
    let mut both = Vec::from_iter(purpose.into_iter().chain(caller));
    both.sort_by_key(|&caller| goroutine.stack.iter().position(|it| it == caller));
    both.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::Occasion;

    #[test]
    fn the_shutdown_is_named_first_and_then_its_worker() {
        let process: Process =
            serde_json::from_str(include_str!("../../../tests/cases/snapshots/go-waitgroup.json")).unwrap();
        let situation = Situation { occasion: Occasion::Signalled(15), ..Situation::default() };
        let explanation = explain(&process, &situation).unwrap();
        let (first, then) = explanation.text.split_once("; ").unwrap();
        assert_eq!(first, "the main goroutine waits in sync.(*WaitGroup).Wait at main.shutdown(waitgroup_stuck.go:21)");
        assert!(then.ends_with("waits in chan receive at main.worker(waitgroup_stuck.go:14)"), "{then}");
    }
}
