//! Parses a goroutine dump, of Go 1.19 to 1.25, into one thread for each distinct stack.

use indexmap::IndexMap;

use super::roles;
use crate::diagnose::budget::{Budget, FRAME_BYTES, THREAD_BYTES};
use crate::diagnose::{Frame, MAIN_THREAD, State, Thread, Wait, clip_name};

/// The tid of a goroutine is its id, negated.
pub const MAIN_GOROUTINE: i32 = -1;
const MAX_GROUPS: usize = 2000;
pub const MAX_FRAMES: usize = 64;
/// What is said to be left out when the budget refuses a goroutine.
pub const SOME_GOROUTINES: &str = "some goroutines";

/// The top directories of the standard library. A module's own path need not have a dot in it.
const STANDARD: &str = "archive bufio bytes cmp compress container context crypto database debug embed encoding \
    errors expvar flag fmt go hash html image index internal io iter log maps math mime net os panic path plugin \
    reflect regexp runtime slices sort strconv strings sync syscall testing text time unicode unique vendor weak";

/// A dump ends with the registers.
pub fn is_complete(text: &str) -> bool {
    text.contains("\nrflags ") || text.contains("\nfault   0x")
}

/// Goroutines, with one thread standing for all that have the same status and stack.
pub struct Groups<'a> {
    threads: IndexMap<(bool, String, Vec<Frame>), Thread>,
    budget: &'a Budget,
}

impl<'a> Groups<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        Self { threads: IndexMap::new(), budget }
    }

    /// Returns the index of the goroutine's group, unless it is left out.
    pub fn add(&mut self, id: u64, status: &str, stack: Vec<Frame>) -> Option<usize> {
        // Goroutine 0 is a thread's scheduler, and is left out.
        if id == 0 || status.len() >= 64 || !status.chars().all(|c| c.is_ascii_alphabetic() || " .()".contains(c)) {
            return None;
        }
        // In a long-lived server, an id can be too large for a tid.
        let id = i32::try_from(id).unwrap_or((id % (1 << 30)) as i32 | 1 << 30);
        let key = (id == 1, status.to_owned(), stack);
        if let Some(index) = self.threads.get_index_of(&key) {
            self.add_copy(index);
            return Some(index);
        }
        let (.., stack) = &key;
        let is_full = self.threads.len() >= MAX_GROUPS && id != 1;
        if is_full || !self.budget.take(SOME_GOROUTINES, THREAD_BYTES + stack.len() as u64 * FRAME_BYTES) {
            return None;
        }
        let thread = goroutine(id, status, stack);
        Some(self.threads.insert_full(key, thread).0)
    }

    pub fn add_copy(&mut self, index: usize) {
        *self.threads[index].copies.get_or_insert(0) += 1;
    }

    pub fn into_threads(self) -> Vec<Thread> {
        self.threads.into_values().collect()
    }
}

pub fn parse(text: &str, budget: &Budget) -> Vec<Thread> {
    let mut groups = Groups::new(budget);
    let mut seen = std::collections::HashSet::new();
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        let Some((id, status)) = header(line) else { continue };
        let mut stack = Vec::new();
        let mut call = "";
        while let Some(line) = lines.next_if(|line| !line.is_empty() && header(line).is_none()) {
            match line.strip_prefix('\t') {
                Some(place) if stack.len() < MAX_FRAMES => {
                    stack.extend(frame(call, place));
                    call = "";
                }
                _ => call = line,
            }
        }
        // GOTRACEBACK=crash prints a running goroutine twice.
        if seen.insert(id) {
            groups.add(id, status, stack);
        }
    }
    groups.into_threads()
}

/// The id and the status in a line such as "goroutine 7 gp=0xc0 m=nil [chan receive, 2 minutes]:".
fn header(line: &str) -> Option<(u64, &str)> {
    let (id, rest) = line.strip_prefix("goroutine ")?.strip_suffix("]:")?.split_once(' ')?;
    let status = rest.split_once('[')?.1.split(',').next()?.split(" labels:").next()?.trim_end_matches(" (scan)");
    Some((id.parse().ok()?, status))
}

/// Reads a pair of lines such as "net/http.(*Server).Serve(0xc0, {0x1, 0x2})" and
/// "/go/src/net/http/server.go:3070 +0x385".
fn frame(call: &str, place: &str) -> Option<Frame> {
    let (name, _arguments) = call.strip_suffix(')')?.rsplit_once('(')?;
    let (path, rest) = place.rsplit_once(':')?;
    named(name, path, rest.split(' ').next()?.parse().ok()?, None)
}

/// None for a wrapper that the compiler made, or for what is no function's name. `module` is the path of the
/// program's own module.
pub fn named(name: &str, path: &str, line: u32, module: Option<&str>) -> Option<Frame> {
    // The table has the type arguments of a generic function, which a dump leaves out.
    let name = &match (name.split_once('['), name.rsplit_once(']')) {
        (Some((before, _)), Some((_, after))) => format!("{before}[...]{after}"),
        _ => name.to_owned(),
    };
    let function = name.rsplit('/').next()?;
    let is_wrapper = function.contains(".gowrap") || function.contains(".deferwrap") || path == "<autogenerated>";
    if is_wrapper || !name.chars().all(|c| c.is_alphanumeric() || "_./()*[]%-~·".contains(c)) {
        return None;
    }
    let root = name.split_once('/').map_or_else(|| name.split('.').next(), |(root, _)| Some(root))?;
    let is_library = STANDARD.split(' ').any(|standard| standard == root);
    let is_dependency = match module {
        Some(module) => root != "main" && !name.strip_prefix(module).is_some_and(|rest| rest.starts_with(['/', '.'])),
        None => path.contains("@v") || path.contains("/vendor/"),
    };
    Some(Frame {
        function: clip_name(function),
        file: path.rsplit('/').next().map(clip_name),
        line: Some(line),
        is_library,
        is_dependency: is_dependency && !is_library,
    })
}

fn goroutine(id: i32, status: &str, stack: &[Frame]) -> Thread {
    let mut stack = stack.to_vec();
    let is_runtime = |frame: &Frame| frame.is_library && frame.function.starts_with("runtime.");
    if !stack.iter().all(is_runtime) {
        stack.retain(|frame| !is_runtime(frame));
    }
    // Before Go 1.20, a wait for a lock has the same status as one for a WaitGroup.
    let is_lock = |frame: &Frame| frame.is_library && frame.function.ends_with("Lock");
    let is_locked_out = status == "semacquire" && stack.iter().take_while(|frame| frame.is_library).any(is_lock);
    let status = if is_locked_out { "sync.Mutex.Lock" } else { status };
    let is_running = matches!(status, "running" | "runnable" | "preempted");
    let goroutine = Thread {
        tid: -id,
        name: if id == 1 { MAIN_THREAD.to_owned() } else { format!("goroutine {id}") },
        state: if is_running { State::Running } else { State::Sleeping },
        wait: (!is_running).then(|| Wait::Runtime { what: status.to_owned() }),
        is_timed: status == "sleep",
        is_daemon: id != 1,
        stack,
        ..Thread::default()
    };
    Thread { is_idle: id != 1 && roles::is_idle(&goroutine), ..goroutine }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text;

    fn parse(text: &str) -> Vec<Thread> {
        super::parse(text, &Budget::within(u64::MAX))
    }

    const DUMP: &str = "goroutine 0 gp=0x1 m=0 mp=0x2 [idle]:\nruntime.futex(0x5ec2e7)\n\t/go/src/runtime/sys.s:5 +0x21\n\n\
        goroutine 1 gp=0xc0 m=nil [chan receive, 2 minutes, locked to thread]:\n\
        runtime.gopark(0x5ec2e7?)\n\t/go/src/runtime/proc.go:4 +0xce fp=0x1 sp=0x2 pc=0x3\n\
        app/store.(*DB[...]).Open({0x5ec2e7, 0x2}, ...)\n\t/src/store/db.go:12 +0x1d\n\n\
        goroutine 7 [select]:\nmain.work(...)\n\t/src/main.go:3\ncreated by main.(*A).b in goroutine 1\n\t/src/main.go:9\n\n\
        goroutine 8 [select, 9 minutes]:\nmain.work(0x5ec2e7)\n\t/src/main.go:3\n\n\
        goroutine 9 [syscall]:\nos/signal.loop()\n\t/go/src/os/signal/signal_unix.go:23 +0x13\n";

    #[test]
    fn equal_stacks_are_folded_and_the_runtime_is_left_out() {
        let brief = |thread: &Thread| (thread.tid, thread.copies, thread.is_idle, text::list(&thread.stack, "<"));
        let expected = [
            (-1, None, false, "store.(*DB[...]).Open(db.go:12)".to_owned()),
            (-7, Some(1), false, "main.work(main.go:3)".to_owned()),
            (-9, None, true, "signal.loop(signal_unix.go:23)".to_owned()),
        ];
        assert_eq!(parse(DUMP).iter().map(brief).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn no_argument_survives_however_the_lines_are_cut_and_mixed() {
        let mut random = fastrand::Rng::with_seed(3);
        let lines: Vec<&str> = DUMP.lines().collect();
        for _ in 0..2000 {
            let mut line = || {
                let line = lines[random.usize(..lines.len())];
                if random.u8(..4) == 0 { &line[..random.usize(..=line.len())] } else { line }
            };
            let text = (0..30).map(|_| line()).collect::<Vec<_>>().join("\n");
            assert!(!format!("{:?}", parse(&text)).contains("5ec2e7"), "{text}");
        }
    }
}
