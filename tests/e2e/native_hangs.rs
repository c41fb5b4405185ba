//! The stacks of C, C++ and Rust programs, however they were built.

use serde_json::Value;

use crate::go_hangs::cause_once_ready;
use crate::harness::{Sandbox, eventually};
use crate::specimens::Specimen;

/// The report on `command` once it has stalled. A busy machine may need several tries to get it as far as `is_there`.
pub fn stalled(sandbox: &Sandbox, command: &str, is_there: impl Fn(&Value) -> bool) -> Value {
    let flags = "--startup-timeout 1s --ready-log '^never$' --kill-after 100ms --report r.json";
    let mut tries = 0;
    eventually("the stall", || {
        sandbox.run(&format!("unwedge {flags} -- {command}")).exits(121);
        let report = sandbox.json("r.json");
        tries += 1;
        assert!(is_there(&report) || tries < 4, "{command}: {report:#}");
        is_there(&report).then_some(report)
    })
}

fn threads(report: &Value) -> impl Iterator<Item = &Value> {
    report["processes"][0]["threads"].as_array().into_iter().flatten()
}

/// Each thread's own functions, innermost first.
fn own_stacks(report: &Value) -> Vec<String> {
    let own = |thread: &Value| {
        let frames = thread["stack"].as_array().into_iter().flatten().filter(|frame| frame["is_library"] != true);
        frames.map(|frame| frame["function"].as_str().unwrap()).collect::<Vec<_>>().join(" < ")
    };
    threads(report).map(own).collect()
}

fn built(file: &str, compiler: &str) -> Sandbox {
    let name = file.rsplit('/').next().unwrap();
    Sandbox::new().copy(&format!("tests/specimens/{file}")).prepare(&format!("{compiler} -o app {name}"))
}

fn has_stacks(sandbox: &Sandbox, starts: &[&str]) -> Value {
    let has = |report: &Value, start: &str| own_stacks(report).iter().any(|stack| stack.starts_with(start));
    stalled(sandbox, "./app", |report| starts.iter().all(|start| has(report, start)))
}

#[test]
fn a_c_deadlock_names_its_functions_and_its_mutexes() {
    let optimised = "-O2 -fno-inline -fno-optimize-sibling-calls";
    for flags in ["-O0", "-O0 -static", "-O0 -no-pie", optimised, &format!("{optimised} -fno-omit-frame-pointer")] {
        let sandbox = built("mutex_deadlock.c", &format!("cc -pthread {flags}"));
        let report = has_stacks(&sandbox, &["load_config < main", "build_index"]);
        let cause = report["cause"].as_str().unwrap();
        assert!(cause.contains("config_lock") && cause.contains("index_lock"), "{flags}: {cause}");
    }
}

#[test]
fn cpp_waits_are_demangled() {
    for flags in ["-O0", "-O2", "-O2 -static"] {
        let sandbox = built("more/std_waits.cpp", &format!("c++ -pthread {flags}"));
        let report = has_stacks(&sandbox, &["store::close < main", "store::compact", "store::drain"]);
        assert!(report["cause"].as_str().unwrap().contains("store::table_lock"), "{flags}: {}", report["cause"]);
    }
}

#[test]
fn rust_waits_are_demangled() {
    let rustc = std::path::Path::new(env!("CARGO")).with_file_name("rustc");
    for flags in ["", "-O -C force-frame-pointers"] {
        let sandbox = built("more/std_waits.rs", &format!("'{}' --edition 2021 {flags}", rustc.display()));
        has_stacks(&sandbox, &["std_waits::close < std_waits::main", "std_waits::compact", "std_waits::drain"]);
    }
}

#[test]
fn a_stripped_program_gets_no_stack() {
    let sandbox = built("mutex_deadlock.c", "cc -pthread -s");
    for command in ["./app", "sleep 1000", "bash -c 'sleep 1000; :'"] {
        let report = stalled(&sandbox, command, |report| threads(report).any(|thread| thread["wait"].is_object()));
        assert!(threads(&report).all(|thread| thread["stack"].is_null()), "{report:#}");
    }
}

#[test]
fn a_doomed_spinner_is_named_and_its_pool_is_idle() {
    let sandbox = built("more/native_spin.c", "cc -O0 -fopenmp").env("OMP_WAIT_POLICY", "passive");
    let report = has_stacks(&sandbox, &["await_config < main"]);
    assert_eq!(threads(&report).filter(|thread| thread["is_idle"] == true).count(), 2, "{report:#}");
}

#[test]
fn a_musl_program_has_its_stacks_read_though_musl_has_no_unwind_tables() {
    for flags in ["-O0", "-O0 -static", "-O2 -fno-inline -fno-optimize-sibling-calls"] {
        let sandbox = built("mutex_deadlock.c", &format!("musl-gcc {flags}"));
        let report = has_stacks(&sandbox, &["load_config < main", "build_index"]);
        let cause = report["cause"].as_str().unwrap();
        assert!(cause.starts_with("likely deadlock") && cause.contains("pthread_mutex_lock"), "{flags}: {cause}");
    }
}

#[test]
fn a_destroyed_condition_variable_is_named_with_its_waiter_even_in_a_stripped_program() {
    for (flags, waiter) in [("", "called from wait_for_jobs"), ("-s", "; thread ")] {
        let cause =
            cause_once_ready(&built("more/condition_destroyed.cpp", &format!("c++ -O2 -pthread {flags}")), "./app");
        assert!(cause.contains("is stuck in pthread_cond_destroy inside exit") && cause.contains(waiter), "{cause}");
    }
}

#[test]
fn a_tokio_runtime_that_is_dropped_leads_to_its_blocking_task() {
    let mut specimen = Specimen::reported(&[".rs"]).remove(0);
    specimen.build = specimen.build.replace("cargo build", &format!("RUSTC=$RUSTC '{}' build", env!("CARGO")));
    let sandbox = specimen.built(Sandbox::new());
    let running = sandbox.start("unwedge --stop-timeout 1s --kill-after 100ms ./app").wait_for("ready");
    let done = running.signal("TERM").finish().exits(122).says("is dropping its Tokio runtime").never_says("meanwhile");
    assert!(specimen.must_name.split('|').all(|word| done.stderr.contains(word)), "{done:?}");
}
