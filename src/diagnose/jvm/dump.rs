//! Parses a HotSpot thread dump. The text is untrusted, and may have the program's own lines in it.

use std::collections::HashSet;

use crate::diagnose::clip_name;

const START: &str = "Full thread dump ";
const MAX_THREADS: usize = 20_000;
/// HotSpot's own default limit.
pub const MAX_CALLS: usize = 1024;

#[derive(Debug, Default)]
pub struct Dump {
    pub version: Option<String>,
    pub threads: Vec<JavaThread>,
    /// From HotSpot's deadlock report: a lock, and the name of the thread that holds it.
    pub held_by: Vec<(u64, String)>,
}

#[derive(Debug, Default)]
pub struct JavaThread {
    pub name: String,
    /// Its id in the JVM's PID namespace.
    pub nid: i32,
    /// The address of HotSpot's structure for it.
    pub address: u64,
    pub is_daemon: bool,
    pub status: Status,
    pub calls: Vec<Call>,
    pub waits_for: Option<WaitsFor>,
    pub holds: Vec<u64>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Status {
    #[default]
    Runnable,
    Blocked,
    Waiting,
    TimedWaiting,
    Sleeping,
}

#[derive(Debug, Clone)]
pub struct Call {
    /// The method's name, with its class and package.
    pub method: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Debug, PartialEq)]
pub enum WaitsFor {
    Monitor(Object),
    /// The thread is in `Object.wait`, and has let go of the monitor. A compiled frame does not name the object.
    Notification(Option<Object>),
    Parked(Object),
    /// The thread waits for a class to be initialised. JDK 8 does not name the class.
    Initialisation(Option<String>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Object {
    pub address: u64,
    /// "java.lang.Thread", or "java.lang.Class for java.lang.Shutdown".
    pub class: String,
}

impl Dump {
    pub fn parse(text: &str) -> Option<Self> {
        let mut lines = text.split_once(START)?.1.lines();
        let version = lines.next()?.split_once("VM (").and_then(|(_, release)| version(release));
        let mut dump = Self { version, ..Self::default() };
        for line in
            lines.by_ref().take_while(|line| !line.starts_with("JNI global ref") && !line.starts_with("Found one Java"))
        {
            match (dump.threads.last_mut(), line.strip_prefix('\t').or(line.strip_prefix("   "))) {
                (Some(thread), Some(detail)) => thread.read(detail),
                _ => dump.threads.extend(JavaThread::parse(line)),
            }
            if dump.threads.len() > MAX_THREADS {
                break;
            }
        }
        for thread in &mut dump.threads {
            thread.correct_wait();
        }
        let mut wanted = None;
        for line in lines.map(str::trim) {
            if let (Some(lock), Some(owner)) = (wanted, line.strip_prefix("which is held by \"")) {
                dump.held_by.push((lock, clip_name(owner.strip_suffix('"').unwrap_or(owner))));
            }
            wanted = line.strip_prefix("waiting for ownable synchronizer ").and_then(hex);
        }
        (!dump.threads.is_empty()).then_some(dump)
    }

    /// After SIGQUIT, a summary of the heap follows the threads and the deadlock report.
    pub fn is_printed_in(output: &str) -> bool {
        let after = output.split_once(START).and_then(|(_, dump)| dump.rsplit_once("\nJNI global ref"));
        after.is_some_and(|(_, rest)| rest.contains("\nHeap"))
    }

    pub fn lacks_lock_owners(&self) -> bool {
        let reported: HashSet<u64> = self.held_by.iter().map(|(lock, _)| *lock).collect();
        self.threads.iter().any(|thread| match &thread.waits_for {
            Some(WaitsFor::Parked(lock)) => super::waits::is_lock(&lock.class) && !reported.contains(&lock.address),
            _ => false,
        })
    }
}

impl JavaThread {
    fn parse(header: &str) -> Option<Self> {
        let (title, rest) = header.rsplit_once("\" ")?;
        let field = |key| rest.split(' ').find_map(|word| word.strip_prefix(key));
        let nid = field("nid=")?;
        // Only a Java thread has a number, and only one of those can keep the JVM alive.
        let is_daemon = !rest.starts_with('#') || rest.contains(" daemon ");
        Some(Self {
            name: clip_name(title.split_once('"').map_or(title, |(_, title)| title)),
            nid: hex(nid).map_or_else(|| nid.parse().ok(), |nid| nid.try_into().ok())?,
            address: hex(field("tid=")?)?,
            is_daemon,
            waits_for: rest.contains(" in Object.wait()").then_some(WaitsFor::Notification(None)),
            ..Self::default()
        })
    }

    fn read(&mut self, line: &str) {
        if let Some(call) = line.strip_prefix("at ") {
            self.calls.extend(Call::parse(call).filter(|_| self.calls.len() < MAX_CALLS));
        } else if let Some(state) = line.strip_prefix("java.lang.Thread.State: ") {
            self.status = match state.split(' ').next() {
                _ if state.ends_with("(sleeping)") => Status::Sleeping,
                Some("BLOCKED") => Status::Blocked,
                Some("WAITING") => Status::Waiting,
                Some("TIMED_WAITING") => Status::TimedWaiting,
                _ => Status::Runnable,
            };
        } else if let Some(class) = line.strip_prefix("- waiting on the Class initialization monitor for ") {
            self.waits_for = Some(WaitsFor::Initialisation(Some(clip_name(class))));
        } else if let Some((verb, object)) = line.strip_prefix("- ").and_then(Object::parse) {
            match verb.trim() {
                "waiting to lock" => self.waits_for = Some(WaitsFor::Monitor(object)),
                // JDK 8 and 11 mix these two up, so the state decides.
                "waiting on" | "waiting to re-lock in wait()" => {
                    self.waits_for = Some(WaitsFor::Notification(Some(object)))
                }
                "parking to wait for" => self.waits_for = Some(WaitsFor::Parked(object)),
                "locked" | "" => {
                    // A thread nearly always waits on the monitor that it took last.
                    if self.waits_for == Some(WaitsFor::Notification(None)) && self.status != Status::Runnable {
                        self.waits_for = Some(WaitsFor::Notification(Some(object.clone())));
                    }
                    self.holds.push(object.address);
                }
                _ => {}
            }
        }
    }

    fn correct_wait(&mut self) {
        let is_in_wait = self.calls.first().is_none_or(|call| call.method.starts_with("java.lang.Object.wait"));
        self.waits_for = match (self.waits_for.take(), self.status) {
            (Some(WaitsFor::Notification(Some(object))), Status::Blocked) => Some(WaitsFor::Monitor(object)),
            (Some(WaitsFor::Notification(None)), Status::Runnable) if !is_in_wait => {
                Some(WaitsFor::Initialisation(None))
            }
            (waits_for, _) => waits_for,
        };
        // The frame that took a monitor still says "locked" while `wait` has given it up.
        if let Some(WaitsFor::Monitor(object) | WaitsFor::Notification(Some(object))) = &self.waits_for {
            self.holds.retain(|&held| held != object.address);
        }
    }

    pub fn calls(&self, method: &str) -> bool {
        self.calls.iter().any(|call| call.method == method)
    }

    pub fn is_joining(&self) -> bool {
        let caller = self.calls.iter().find(|call| !call.method.starts_with("java.lang.Object.wait"));
        caller.is_some_and(|call| call.method == "java.lang.Thread.join")
    }
}

impl Call {
    fn parse(text: &str) -> Option<Self> {
        let (method, place) = text.split_once('(')?;
        let place = place.strip_suffix(')')?.rsplit('/').next()?;
        let (file, line) = place.split_once(':').map_or((place, None), |(file, line)| (file, line.parse().ok()));
        let has_file = !matches!(file, "Native Method" | "Unknown Source");
        Some(Self { method: clip_name(method), file: has_file.then(|| clip_name(file)), line })
    }
}

impl Object {
    /// Returns the words before the object too.
    fn parse(text: &str) -> Option<(&str, Self)> {
        let (verb, rest) = text.split_once('<')?;
        let class = rest.split_once("> (a ")?.1.strip_suffix(')')?;
        Some((verb, Self { address: hex(rest)?, class: clip_name(class) }))
    }
}

/// The major version, such as "17" for "17.0.15+6". JDK 8 gives HotSpot's own number instead, as in "25.472-b08".
pub fn version(release: &str) -> Option<String> {
    let is_number = |text: &str| text.parse::<u16>().is_ok();
    if release.strip_prefix("25.").and_then(|rest| rest.split_once("-b")).is_some_and(|(update, _)| is_number(update)) {
        return Some("8".to_owned());
    }
    release.split(|c: char| !c.is_ascii_digit()).next().filter(|major| is_number(major)).map(str::to_owned)
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?.split(|c: char| !c.is_ascii_hexdigit()).next()?, 16).ok()
}
