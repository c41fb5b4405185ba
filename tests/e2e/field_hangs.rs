//! Hangs that people really reported, and healthy programs that look like them. Each command is
//! taken from its row in tests/cases/field/hangs.tsv.

use crate::harness::{Sandbox, source};

/// A fatal line, a lease, a start-up deadline and a stop deadline.
const DECLARED: &str = "--fatal-log '^FATAL' --fatal-log '^Exception in thread .*OutOfMemoryError' --fatal-log '^lease lost' \
    --fatal-log '^ERROR watch closed' --recovered-log '^watch resumed' --recovered-log '^waiting for the lease' \
    --standby-log '^waiting for the lease' --active-log '^became leader' --ready-log '^ready' --fatal-timeout 2s";

fn row(id: &str, flags: &str) -> Sandbox {
    let table = std::fs::read_to_string(source("tests/cases/field/hangs.tsv")).unwrap();
    let command = table.lines().find_map(|line| line.strip_prefix(id)).unwrap();
    let command = format!("exec unwedge {flags} -- {command}");
    Sandbox::new().copy("tests/cases/field/.").prepare("chmod 777 .").file("row.sh", command)
}

#[test]
fn each_hang_gets_its_verdict() {
    let stall = "--startup-timeout 2s --ready-log ^ready";
    let rows = [
        ("B01", DECLARED, 123, "| FATAL cannot parse"),
        ("B02", DECLARED, 123, "| Exception in thread"),
        ("B04", DECLARED, 123, "| lease lost"),
        ("B11", stall, 121, " times]"),
        ("B13", stall, 121, "entropy"),
        ("B14", stall, 121, "spinning"),
        (
            "B15",
            "--live pidfile:proxy.pid --ready-log ^ready --probe-interval 200ms",
            124,
            "pidfile:proxy.pid: process",
        ),
        ("B17", r#"--live "file://$PWD/heartbeat?max-age=2s" --probe-interval 200ms"#, 124, "heartbeat: last changed"),
    ];
    for (id, flags, code, words) in rows {
        row(id, flags).with_census().run("sh row.sh").exits(code).says(words);
    }
}

#[test]
fn each_shutdown_is_drained_or_ended() {
    let rows = [
        ("B06", "--stop-timeout 1s", 122, "stopping"),
        ("B08", "", 143, "drained"),
        ("B10", "-g", 143, "drained"),
        ("H10", "--stop-timeout 60s", 0, "drained"),
    ];
    for (id, flags, code, words) in rows {
        let sandbox = row(id, flags);
        let done = sandbox.start("sh row.sh").wait_for("ready").signal("TERM").finish().exits(code);
        assert!(done.stdout.contains(words), "{id}: {done:?}");
    }
}

#[test]
fn no_healthy_look_alike_is_killed() {
    let all = format!(
        "{DECLARED} --startup-timeout 20s --live exec:true --probe-interval 200ms --probe-timeout 20s --restart on-wedge"
    );
    let rows = [
        ("H04", all.replace("timeout 20s --live", "timeout 3s --live")),
        ("H06", String::new()),
        ("H19", DECLARED.to_owned()),
    ];
    let rest = ["H05", "H07", "H08", "H09", "H11", "B19"].map(|id| (id, all.clone()));
    let sandboxes: Vec<Sandbox> = rows.iter().chain(&rest).map(|(id, flags)| row(id, flags)).collect();
    let running: Vec<_> = sandboxes.iter().map(|sandbox| sandbox.start("sh row.sh")).collect();
    // Nothing is to happen, so there is no condition to wait for.
    std::thread::sleep(std::time::Duration::from_secs(8));
    running.into_iter().for_each(|running| _ = running.signal("TERM").finish().exits(143).never_says("unwedge:"));
    row("H20", &all).run("sh row.sh").exits(2).never_says("unwedge:");
}
