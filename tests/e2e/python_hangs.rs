//! Python's stacks are read from memory, in every version.

use serde_json::Value;

use crate::harness::Sandbox;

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

fn diagnoses(python: &str) {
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

#[test]
fn the_system_python_is_diagnosed() {
    diagnoses("python3");
}

macro_rules! versions {
    ($($name:ident: $version:literal),*) => {$(
        #[test]
        #[ignore = "tests/run installs this Python, and says where in UNWEDGE_TEST_PYTHONS"]
        fn $name() {
            diagnoses(&format!("{}/{}/bin/python3", std::env::var("UNWEDGE_TEST_PYTHONS").unwrap(), $version));
        }
    )*};
}

versions!(
    python_3_10_is_diagnosed: "3.10",
    python_3_11_is_diagnosed: "3.11",
    python_3_12_is_diagnosed: "3.12",
    python_3_13_is_diagnosed: "3.13",
    python_3_14_is_diagnosed: "3.14"
);
