//! Python's stacks are read from memory, in every version.

use serde_json::Value;

use crate::harness::Sandbox;
use crate::specimens::Specimen;

/// The report on a program that never gets ready.
pub fn stalled(sandbox: &Sandbox, command: &str) -> Value {
    let flags = "--capture --startup-timeout 3s --ready-log '^never$' --kill-after 200ms --report r.json";
    sandbox.run(&format!("unwedge {flags} -- {command}")).exits(121);
    sandbox.json("r.json")
}

#[track_caller]
pub fn names(report: &Value, words: &[&str]) {
    let cause = report["cause"].as_str().unwrap();
    assert!(words.iter().all(|word| cause.contains(word)), "not all of {words:?} in: {cause}\n{report}");
}

fn a_stall_is_diagnosed(python: &str) {
    let sandbox = Sandbox::new().copy("tests/specimens/.");
    let report = |program| stalled(&sandbox, &format!("{python} {program}"));

    let raised = report("main_raised.py");
    names(&raised, &["raised RuntimeError", "non-daemon thread \"consumer\" (consume)"]);
    assert!(!raised["cause"].to_string().contains("database address"));
    names(&report("atexit_stuck.py"), &["exit handler flush_metrics", "atexit_stuck.py:11"]);
    names(&report("more/async_stall.py"), &["event loop is idle", "fetch_token(async_stall.py:11)"]);
    names(&report("more/async_stall.py block"), &["event loop is blocked", "fetch_token(async_stall.py:10)"]);

    let locks = report("more/lock_order.py");
    names(&locks, &["likely deadlock", "transfer(lock_order.py:13)", "audit(lock_order.py:20)"]);
    let threads = locks["processes"][0]["threads"].as_array().unwrap();
    let thread = |name| threads.iter().find(|thread| thread["name"] == name).unwrap_or_else(|| panic!("{locks}"));
    assert_eq!(thread("main")["wait"]["thread"], thread("teller")["tid"]);
    assert_eq!(thread("pool_0")["is_idle"], true);
    assert_eq!(thread("métriques")["is_daemon"], true);
    assert_eq!(thread("auditor")["is_daemon"], Value::Null);
}

/// What `explain` says of a program once it is ready.
fn explained(python: &str, program: &str) -> Value {
    let script = format!(
        "{python} {program} >out & until grep -qs ready out; do kill -0 $! || exit; sleep 0.1; done
        sleep 0.3; unwedge explain --format json $! >r.json"
    );
    let sandbox = Sandbox::new().copy("tests/specimens/more/.").copy("tests/specimens/signs/py_waits.py");
    let sandbox = sandbox.file("script.sh", script);
    sandbox.run("sh script.sh").exits(0);
    sandbox.json("r.json")
}

/// The words must come in this order.
#[track_caller]
pub fn tells(report: &Value, words: &[&str]) {
    let cause = report["cause"].as_str().unwrap();
    let in_order = words.iter().try_fold(cause, |rest, word| Some(rest.split_once(word)?.1));
    assert!(in_order.is_some() && !cause.contains("bystander"), "not just {words:?}, in this order, in: {cause}");
}

fn the_task_that_matters_is_named_first_and_no_bystander_is(python: &str) {
    let report = |mode| explained(python, &format!("async_hangs.py {mode}"));
    tells(&report("idle"), &["main task", "idle(async_hangs.py:33)", "event loop is idle"]);
    tells(&report("gathered"), &["readline at read_reply(async_hangs.py:29)", "main task", "gathered("]);
    tells(&report("waited"), &["read_reply(", "main task", "waited("]);
    tells(&report("generator"), &["main task", "read_reply("]);
    tells(&report("held"), &["\"refresher\"", "read_reply(", "each of 5 tasks", "use_token(", "held by"]);
    tells(&report("reentered"), &["deadlock", "use_token(", "reentered(", "held by itself"]);
    tells(&report("cancelled"), &["\"poller\" was cancelled", "poll_forever("]);
    tells(&report("died"), &["\"indexer\" died of KeyError at index_jobs(", "Queue.join at died("]);
    tells(&report("executor"), &["render_report has not returned", "main task", "\"reports_0\""]);
    if !python.contains("3.10") {
        tells(&report("grouped"), &["read_reply(", "main task", "grouped("]);
    }
    tells(&explained(python, "py_waits.py tasks"), &["deadlock", "asyncio Lock at cross_async(", "held by"]);

    let leaked = report("leaked");
    tells(&leaked, &["each of 1000 tasks", "Semaphore.acquire at take_slot("]);
    let threads = leaked["processes"][0]["threads"].as_array().unwrap();
    let tasks = threads.iter().filter(|thread| thread["tid"].as_i64() < Some(0));
    assert_eq!(tasks.map(|task| 1 + task["copies"].as_u64().unwrap_or(0)).sum::<u64>(), 1005);
}

fn a_threads_wait_is_followed_to_whoever_could_end_it(python: &str) {
    let report = |mode| explained(python, &format!("thread_hangs.py {mode}"));
    names(&report("rlock"), &["RLock at look_up(", "held by \"reloader\"", "read_reply("]);
    names(&report("lock"), &["a lock at look_up(", "held by \"reloader\"", "read_reply("]);
    names(&report("reentered"), &["deadlock", "record(", "held by itself"]);
    assert!(!report("released")["cause"].to_string().contains("held by"));
    names(&report("abandoned"), &["RLock at abandoned(", "held by a thread that has exited"]);
    names(&report("job"), &["a result from \"fetch_0\"", "read_reply("]);
    names(&report("deep"), &["copy.deepcopy", "deep(thread_hangs.py:62)"]);
    names(&explained(python, "py_waits.py rlock"), &["deadlock: ", "held by the main thread"]);
}

fn each_reported_hang_has_its_wait_named(python: &str) {
    for specimen in Specimen::reported(&[".py"]) {
        let sandbox = specimen.built(Sandbox::new());
        let flags = "--fatal-log '^ready$' --fatal-timeout 1s --kill-after 100ms --report r.json";
        sandbox.run(&format!("unwedge {flags} -- {python} {}", specimen.file)).exits(123);
        // A thread that has died leaves its exception only in the output, and nothing in the interpreter's memory.
        let words = specimen.must_name.split('|').filter(|word| !word.ends_with("Error"));
        names(&sandbox.json("r.json"), &Vec::from_iter(words));
    }
}

/// Makes a module of this name, in which the function of this name is a test for each version of Python.
macro_rules! on_each_python {
    ($test:ident) => {
        mod $test {
            #[test]
            fn on_the_systems() {
                super::$test("python3");
            }

            $crate::python_hangs::on_each_python!(
                $test, on_3_10: "3.10", on_3_11: "3.11", on_3_12: "3.12", on_3_13: "3.13", on_3_14: "3.14"
            );
        }
    };
    ($test:ident, $($name:ident: $version:literal),*) => {$(
        #[test]
        #[ignore = "tests/run installs this Python, and says where in UNWEDGE_TEST_PYTHONS"]
        fn $name() {
            super::$test(&format!("{}/{}/bin/python3", std::env::var("UNWEDGE_TEST_PYTHONS").unwrap(), $version));
        }
    )*};
}
pub(crate) use on_each_python;

on_each_python!(a_stall_is_diagnosed);
on_each_python!(each_reported_hang_has_its_wait_named);
on_each_python!(the_task_that_matters_is_named_first_and_no_bystander_is);
on_each_python!(a_threads_wait_is_followed_to_whoever_could_end_it);
