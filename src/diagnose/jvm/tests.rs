use std::collections::HashMap;

use super::dump::{self, Dump};
use super::{HotSpot, waits};
use crate::diagnose::runtime::{self, Explanation, Runtime};
use crate::diagnose::{Occasion, Process, Situation, Thread, Wait};

const DUMP: &str = r#"the program's own line
Full thread dump OpenJDK 64-Bit Server VM (11.0.2+9 mixed mode):

"main" #1 prio=5 tid=0x0a nid=0x1 in Object.wait()  [0x0]
   java.lang.Thread.State: WAITING (on object monitor)
	at java.lang.Object.wait(java.base@11/Native Method)
	- waiting on <no object reference available>
	at java.lang.Thread.join(java.base@11/Thread.java:1300)
	- waiting to re-lock in wait() <0x20> (a java.lang.Thread)
	at com.example.App.main(App.java:9)
	- locked <0x30> (a com.example.App$Index)

"say "hi" now" #2 [2] daemon prio=5 tid=0x0b nid=2 waiting for monitor entry  [0x0]
   java.lang.Thread.State: BLOCKED (on object monitor)
another of the program's lines
	at com.example.App.load(App.java:20)
	- waiting to lock <0x30> (a com.example.App$Index)

"vert.x-eventloop-thread-0" #3 prio=5 tid=0x0c nid=0x3 runnable  [0x0]
   java.lang.Thread.State: RUNNABLE
	at sun.nio.ch.EPoll.wait(java.base@11/Native Method)
	at io.netty.channel.nio.NioEventLoop.select(NioEventLoop.java:879)

"base" #4 prio=5 tid=0x0d nid=0x4 in Object.wait()  [0x0]
   java.lang.Thread.State: RUNNABLE
	at a.Base.<clinit>(Base.java:2)
	- waiting on the Class initialization monitor for a.Derived

"derived" #5 prio=5 tid=0x0e nid=0x5 in Object.wait()  [0x0]
   java.lang.Thread.State: RUNNABLE
	at a.Job.run(Job.java:3)
	- waiting on the Class initialization monitor for a.Base

JNI global refs: 3, weak refs: 0
"#;

fn threads(text: &str) -> Vec<Thread> {
    let dump = Dump::parse(text).unwrap_or_default();
    let tids = dump.threads.iter().map(|java| (java.nid, java.nid)).collect();
    let objects = HashMap::from([(0x20, 2)]);
    let owners = waits::Owners::of(&dump, &tids, &objects);
    let thread = |java: &dump::JavaThread| {
        let mut thread = Thread { tid: java.nid, ..Thread::default() };
        owners.describe(java, &mut thread);
        thread
    };
    dump.threads.iter().map(thread).collect()
}

fn explain(process: &Process, situation: &Situation) -> Option<Explanation> {
    runtime::explain(&Process { runtime: Some(HotSpot::info(None)), ..process.clone() }, situation)
}

fn cause(recorded: &str, occasion: Occasion, output: &str) -> Option<String> {
    let path = format!("{}/tests/cases/snapshots/jvm-{recorded}.json", env!("CARGO_MANIFEST_DIR"));
    let processes: Vec<Process> = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    explain(&processes[0], &Situation { occasion, output: vec![output.to_owned()], ..Situation::default() })
        .map(|explanation| explanation.text)
}

#[test]
fn a_dump_gives_each_edge() {
    let lock = |name: &str, owner| Some(Wait::Lock { name: name.to_owned(), owner: Some(owner) });
    let threads = threads(DUMP);
    let waits: Vec<_> = threads.iter().map(|thread| thread.wait.clone()).collect();
    let classes = [lock("the initialisation of class Derived", 5), lock("the initialisation of class Base", 4)];
    assert_eq!(waits[..3], [Some(Wait::Join { thread: 2 }), lock("an Index monitor", 1), None]);
    assert_eq!(waits[3..], classes);
    assert_eq!((threads[1].name.as_str(), threads[1].is_daemon), ("say \"hi\" now", true));
    assert_eq!(threads.iter().filter(|thread| thread.is_idle).map(|thread| thread.tid).collect::<Vec<_>>(), [3]);
}

/// The most threads that are read, in pairs that wait for each other.
fn pairs(stack: impl Fn(i32, i32) -> String) -> String {
    let thread = |nid| format!("\"t{nid}\" #1 tid=0x0 nid={nid}\n{}\n", stack(nid, nid ^ 1));
    format!("Full thread dump VM\n{}", (0..20_000).map(thread).collect::<String>())
}

fn each_waits_for_its_partner(dump: &str) -> bool {
    let is_paired = |it: &&Thread| matches!(it.wait, Some(Wait::Lock { owner, .. }) if owner == Some(it.tid ^ 1));
    threads(dump).iter().filter(is_paired).count() == 20_000
}

#[test]
fn each_of_thousands_of_classes_has_its_initialiser() {
    assert!(each_waits_for_its_partner(&pairs(|own, other| {
        format!("\tat C{own}.<clinit>(C.java:1)\n\t- waiting on the Class initialization monitor for C{other}")
    })));
}

#[test]
fn each_of_thousands_of_reported_locks_has_its_owner() {
    let parked =
        pairs(|_, lock| format!("\t- parking to wait for <{lock:#x}> (a java.util.concurrent.locks.ReentrantLock)"));
    let held = |nid| format!("waiting for ownable synchronizer {nid:#x},\nwhich is held by \"t{nid}\"\n");
    let reported = format!("{parked}JNI global refs\n{}", (0..20_000).map(held).collect::<String>());
    assert!(each_waits_for_its_partner(&reported));
    assert_eq!([parked, reported].map(|text| Dump::parse(&text).unwrap().lacks_lock_owners()), [true, false]);
}

#[test]
fn jdk_8_is_not_taken_for_25() {
    let versions = ["25.472-b08", "25.0.2+10", "25+36", "17.0.15+6-Debian"].map(|text| dump::version(text).unwrap());
    assert_eq!(versions, ["8", "25", "25", "17"]);
}

#[test]
fn a_mangled_dump_gives_bounded_names_and_no_panic() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..2000 {
        let mut bytes = DUMP.as_bytes().to_vec();
        for _ in 0..random.usize(1..8) {
            let (at, from) = (random.usize(..bytes.len()), random.usize(..DUMP.len() - 40));
            let piece = DUMP.as_bytes()[from..from + random.usize(..40)].repeat(random.usize(..20));
            bytes.splice(at..at + 1, piece.into_iter().chain([random.u8(..)]));
        }
        let process = Process { threads: threads(&String::from_utf8_lossy(&bytes)), ..Process::default() };
        assert!(process.threads.iter().all(|thread| thread.name.len() <= 200 && thread.stack.len() <= 64));
        assert!(explain(&process, &Situation::default()).is_none_or(|explanation| explanation.text.len() <= 400));
    }
}

#[test]
fn the_exit_and_hook_cycle_names_both_threads_and_the_monitor() {
    let expected = "deadlock: \"leader-elector\" called System.exit while holding a LeaderElector monitor, and waits for \
        hook \"shutdown-hook\", which needs that monitor at Operator$LeaderElector.release(Operator.java:47)";
    assert_eq!(cause("operator", Occasion::Exiting, "").unwrap(), expected);
}

#[test]
fn a_hook_that_exits_is_a_deadlock() {
    assert!(cause("hook-exits", Occasion::Exiting, "").unwrap().ends_with("a second exit blocks forever"));
}

#[test]
fn a_main_that_returned_is_a_cause_only_in_a_stall() {
    assert_eq!(cause("main-ended", Occasion::Question, ""), None);
    assert!(cause("main-ended", Occasion::Stall, "").unwrap().starts_with("\"main\" has ended"));
}

#[test]
fn only_the_class_of_what_main_threw_is_told() {
    let cause = cause("main-ended", Occasion::Stall, "Exception in thread \"main\" a.b.LoginError: hunter2").unwrap();
    assert!(cause.starts_with("\"main\" threw LoginError, and") && !cause.contains("hunter2"), "{cause}");
}
