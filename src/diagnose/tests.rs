//! The reasoning, on snapshots.

use serde_json::{Value, json};

use super::*;

fn cause(occasion: Occasion, processes: Value) -> String {
    let processes: Vec<Process> = serde_json::from_value(processes).unwrap();
    cause::of(&processes, &Situation { occasion, root: processes[0].pid, output: Vec::new() }).0
}

fn single(pid: i32, parent: i32, name: &str, wait: Value) -> Value {
    json!({"pid": pid, "parent": parent, "name": name, "threads": [{"tid": pid, "name": name, "syscall": "read", "wait": wait}]})
}

fn locking(tid: i32, owner: i32) -> Value {
    json!({"tid": tid, "name": format!("t{tid}"), "wait": {"for": "mutex", "address": 0, "name": null, "owner": owner}})
}

#[test]
fn a_cycle_is_found_behind_an_idle_main_thread_unless_a_wait_in_it_is_timed() {
    let mut app = json!([{"pid": 1, "name": "app", "threads": [{"tid": 1, "wait": {"for": "sleep"}}, locking(2, 3), locking(3, 4), locking(4, 3)]}]);
    let wanted =
        r#"deadlock: "t3" of app (pid 1) waits for a mutex, held by "t4"; "t4" waits for a mutex, held by "t3""#;
    assert_eq!(cause(Occasion::Question, app.clone()), wanted);
    app[0]["threads"][3]["is_timed"] = true.into();
    assert!(!cause(Occasion::Stall, app).contains("deadlock"));
}

#[test]
fn a_cycle_may_cross_processes_but_an_idle_pair_is_no_deadlock_unasked() {
    let pair = |is_writing| {
        let pipe = json!({"for": "pipe", "path": null, "fd": 5, "is_writing": is_writing, "others": [{"pid": 1, "name": "parent"}]});
        json!([single(1, 0, "parent", json!({"for": "children", "pids": [2]})), single(2, 1, "child", pipe)])
    };
    assert!(
        cause(Occasion::Question, pair(true))
            .starts_with("deadlock: parent (pid 1) waits for its child child (pid 2); child")
    );
    assert!(!cause(Occasion::Question, pair(false)).contains("deadlock"));
    assert!(cause(Occasion::Stall, pair(false)).contains("deadlock"));
}

#[test]
fn the_chain_passes_wrappers_and_bystanders_to_the_root_blocker() {
    let tree = json!([
        single(1, 0, "sh", json!({"for": "children", "pids": [2, 3]})),
        single(2, 1, "app", json!({"for": "fifo", "path": "in", "is_writing": false})),
        single(3, 1, "sleep", json!({"for": "sleep"})),
    ]);
    assert_eq!(cause(Occasion::Stall, tree), "app (pid 2) waits to open the FIFO in, which nobody opens for writing");
}

#[test]
fn idle_threads_are_left_out_and_a_long_chain_keeps_both_ends() {
    let mut threads: Vec<Value> = (1..50).map(|tid| locking(tid, tid + 1)).collect();
    threads.extend([
        json!({"tid": 50, "name": "last", "state": "spinning"}),
        json!({"tid": 51, "name": "gc", "state": "spinning", "is_idle": true}),
    ]);
    let told = cause(Occasion::Stall, json!([{"pid": 1, "name": "app", "threads": threads}]));
    assert!(
        told.len() <= 600
            && told.starts_with("the main thread of app")
            && told.ends_with(r#""last" is spinning on the CPU"#),
        "{told}"
    );
}

#[test]
fn a_cgroup_or_a_signal_mask_that_holds_it_back_comes_first() {
    let with = |key: &str, value: Value| {
        let mut process = single(1, 0, "app", json!({"for": "sleep"}));
        process[key] = value;
        cause(Occasion::Signalled(libc::SIGTERM), json!([process]))
    };
    assert!(with("held_back", "frozen".into()).starts_with("its cgroup is frozen; "));
    assert!(with("held_back", "throttled".into()).starts_with("its cgroup is throttled"));
    assert!(with("signals", json!({"ignored": 1 << 14})).starts_with("app (pid 1) ignores SIGTERM; "));
    assert!(with("signals", json!({"blocked": 1 << 14})).starts_with("app (pid 1) has SIGTERM blocked"));
    assert!(with("missing", json!(["a reason"])).ends_with("(not seen: a reason)"));
}

#[test]
fn an_idle_event_loop_leads_on_to_its_stuck_child_and_yields_to_a_stuck_sibling() {
    let idle = |pid, parent| {
        let wait = json!({"for": "runtime", "what": "its event loop"});
        json!({"pid": pid, "parent": parent, "name": "npm", "runtime": {"kind": "node"},
            "threads": [{"tid": pid, "syscall": "epoll_pwait", "wait": wait}]})
    };
    let stuck = |parent| single(3, parent, "app", json!({"for": "fifo", "path": "in", "is_writing": false}));
    let shell = |pid, parent, pids: &[i32]| single(pid, parent, "sh", json!({"for": "children", "pids": pids}));
    let blocked = "app (pid 3) waits to open the FIFO in, which nobody opens for writing";
    assert_eq!(
        cause(Occasion::Stall, json!([idle(1, 0), shell(2, 1, &[3]), stuck(2)])),
        format!("the event loop of node (npm, pid 1) is idle; meanwhile {blocked}")
    );
    assert_eq!(cause(Occasion::Stall, json!([shell(1, 0, &[2, 3]), idle(2, 1), stuck(1)])), blocked);
}

#[test]
fn a_wait_inside_a_dependency_names_the_call_that_led_there() {
    let mut app = single(1, 0, "app", json!({"for": "futex"}));
    app["threads"][0]["stack"] = json!([
        {"function": "Condition.wait", "is_library": true},
        {"function": "Pool.get", "is_dependency": true},
        {"function": "Engine.connect", "is_dependency": true},
        {"function": "migrate"},
    ]);
    let wanted = "app (pid 1) waits in Condition.wait, called from Pool.get, under migrate";
    assert_eq!(cause(Occasion::Stall, json!([app])), wanted);
}

#[test]
fn locks_with_no_owner_are_no_deadlock_while_their_holder_may_be_at_work() {
    let lock = json!({"for": "lock", "name": "a Mutex", "owner": null});
    let waiter = |tid, function| json!({"tid": tid, "wait": lock, "stack": [{"function": function}]});
    let app = |state| json!([{"pid": 1, "name": "app", "threads": [{"tid": 1, "state": state}, waiter(2, "a"), waiter(3, "b")]}]);
    assert!(cause(Occasion::Stall, app("sleeping")).starts_with("likely deadlock"));
    assert!(!cause(Occasion::Stall, app("spinning")).contains("deadlock"));
}

#[test]
fn a_shell_whose_child_is_too_new_to_be_listed_may_be_in_a_loop() {
    let shell = single(1, 0, "sh", json!({"for": "children", "pids": []}));
    assert!(cause(Occasion::Stall, json!([shell])).ends_with("began during this look, as in a retry loop"));
}

#[test]
fn any_snapshot_gets_a_cause_within_the_limit() {
    for seed in 0..2000 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut any = || rng.i32(0..8);
        let processes = (1..4).map(|pid| {
            let threads = (0..any() % 3).map(|n| match any() % 3 {
                0 => locking(pid + 3 * n, any()),
                1 => json!({"tid": pid + 3 * n, "wait": {"for": "children", "pids": [any(), any()]}}),
                _ => json!({"tid": pid + 3 * n, "name": "x".repeat(300), "state": "exited"}),
            });
            json!({"pid": pid, "threads": Vec::from_iter(threads), "parent": any()})
        });
        assert!((1..=600).contains(&cause(Occasion::Stall, processes.collect()).len()), "seed {seed}");
    }
}
