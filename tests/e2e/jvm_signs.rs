//! A JVM's proofs and signs, which are read from its memory, and the healthy JVMs that look like them.

use std::time::Duration;

use crate::harness::{Sandbox, source};
use crate::jvm::with_jdk;

const SOON: &str = "unwedge --wedge-timeout 1s --kill-after 100ms --report r.json";
/// A thrashing JVM that shares its cores may go for a second without an error.
const SOON_FOR_THRASHING: &str = "unwedge --wedge-timeout 6s --kill-after 100ms --report r.json";
/// Debian's JDK, which is on the PATH.
pub const DEFAULT_JDK: u8 = 0;
const OTHER_JDKS: [u8; 4] = [8, 11, 21, 25];

/// Compiles a specimen once, and gives each run a sandbox with its classes.
pub struct Classes {
    jdk: u8,
    built: Sandbox,
}

impl Classes {
    pub fn of(path: &str, jdk: u8) -> Self {
        let built = Self::empty(jdk).copy(&format!("tests/specimens/{path}.java")).prepare("javac *.java");
        Self { jdk, built }
    }

    pub fn on_default_jdk(path: &str) -> Self {
        Self::of(path, DEFAULT_JDK)
    }

    fn empty(jdk: u8) -> Sandbox {
        if jdk == DEFAULT_JDK { Sandbox::new() } else { with_jdk(jdk) }
    }

    pub fn sandbox(&self) -> Sandbox {
        Self::empty(self.jdk).prepare(&format!("cp '{}'/*.class .", self.built.path("").display()))
    }

    /// With no `--end-on`, only a proof ends a program.
    fn is_proven_stuck(&self, java: &str) {
        self.sandbox().run(&format!("{SOON} {java}")).exits(122).says("began to exit");
    }

    fn gives(&self, sign: &str, java: &str) -> String {
        let (sandbox, soon) = (self.sandbox(), if sign == "gc-thrash" { SOON_FOR_THRASHING } else { SOON });
        let code = if sign == "failed-exit" { 122 } else { 124 };
        let done = sandbox.run(&format!("{soon} --end-on all {java}")).exits(code);
        assert_eq!(sandbox.json("r.json")["sign"], sign, "JDK {}: {java}", self.jdk);
        done.stderr
    }

    /// Runs the commands side by side for several wedge timeouts, and returns what each printed on stderr.
    fn outlive(&self, commands: &[String]) -> Vec<String> {
        let sandboxes = Vec::from_iter(commands.iter().map(|_| self.sandbox()));
        let running = Vec::from_iter(
            sandboxes
                .iter()
                .zip(commands)
                .map(|(sandbox, java)| sandbox.start(&format!("{SOON} {java}")).wait_for("ready")),
        );
        // Nothing is to happen, so there is no condition to wait for.
        std::thread::sleep(Duration::from_secs(3));
        running.into_iter().map(|running| running.signal("TERM").finish().exits(143).stderr).collect()
    }

    fn give_no_sign(&self, commands: &[String]) {
        for (stderr, java) in self.outlive(commands).iter().zip(commands) {
            assert!(!stderr.contains("unwedge:"), "JDK {}: {java}: {stderr}", self.jdk);
        }
    }
}

/// The command of each JVM row of the table that is in this state.
fn rows(state: &str) -> Vec<String> {
    let table = std::fs::read_to_string(source("tests/specimens/signs/specimens.tsv")).unwrap();
    let cells = table.lines().map(|line| Vec::from_iter(line.split('\t')));
    let rows =
        Vec::from_iter(cells.filter(|row| row[0] == "JvmEnds.java" && row[3] == state).map(|row| row[2].to_owned()));
    assert!(!rows.is_empty());
    rows
}

fn each_wedged_row_is_noticed(jdk: u8) {
    let classes = Classes::of("signs/JvmEnds", jdk);
    for java in rows("wedged") {
        let (sign, words) = match java.split_once("JvmEnds ").unwrap().1 {
            // The exit may be waiting for the thread that allocates without pause, so this is no proof.
            "hook-exit churn" => {
                classes.sandbox().run(&format!("{SOON} --end-on stuck-exit {java}")).exits(122).says("stuck-exit");
                continue;
            }
            "hook-exit" | "hook-return" => {
                classes.is_proven_stuck(&java);
                continue;
            }
            "throw" | "handler" => ("failed-exit", "\"main\" threw an exception"),
            "monitors" => ("deadlock", "at JvmEnds.both"),
            "thrash" => ("gc-thrash", "the JVM has a full heap"),
            mode => panic!("nothing is expected of {mode}"),
        };
        let stderr = classes.gives(sign, &java);
        assert!(stderr.contains(words), "JDK {jdk}: no {words:?} in {stderr}");
    }
}

fn no_healthy_row_is_ended(jdk: u8) {
    let classes = Classes::of("signs/JvmEnds", jdk);
    for commands in rows("healthy").chunks(4) {
        for (stderr, java) in classes.outlive(commands).iter().zip(commands) {
            // One main threw too. The other really thrashes while it fills its heap, which may take a second.
            let is_look_alike = java.ends_with("scanner") || java.ends_with("oom-once");
            assert!(is_look_alike || !stderr.contains("unwedge:"), "JDK {jdk}: {java}: {stderr}");
        }
    }
}

fn each_cycle_is_a_sign(jdk: u8) {
    let classes = Classes::of("more/Cycles", jdk);
    for shape in ["locks", "mixed", "join", "task", "upgrade"] {
        let stderr = classes.gives("deadlock", &format!("java Cycles {shape}"));
        assert!(stderr.contains("deadlock: \"") && stderr.contains("\"left\""), "JDK {jdk}: {stderr}");
    }
    classes.give_no_sign(&["timed", "contended"].map(|shape| format!("java Cycles {shape}")));
}

#[test]
fn each_wedged_jvm_gets_its_proof_or_sign() {
    each_wedged_row_is_noticed(DEFAULT_JDK);
}

#[test]
fn no_healthy_jvm_is_ended() {
    no_healthy_row_is_ended(DEFAULT_JDK);
}

#[test]
fn a_cycle_of_any_locks_is_a_sign_but_one_with_a_time_limit_and_mere_contention_are_not() {
    each_cycle_is_a_sign(DEFAULT_JDK);
}

#[test]
#[ignore = "needs the JDKs that tests/run installs"]
fn all_of_that_holds_on_jdk_8_to_25() {
    for jdk in OTHER_JDKS {
        each_wedged_row_is_noticed(jdk);
        no_healthy_row_is_ended(jdk);
        each_cycle_is_a_sign(jdk);
    }
}

#[test]
#[ignore = "needs the JDKs that tests/run installs"]
fn an_exit_and_a_cycle_are_seen_however_the_jvm_lays_out_its_heap_or_runs_its_code() {
    let variants: [(u8, &[&str]); 3] = [
        (8, &["-Xint", "-XX:+UseG1GC -XX:-UseCompressedOops"]),
        (21, &["-XX:+UseZGC", "-XX:+UseZGC -XX:+ZGenerational -Xint"]),
        (25, &["-XX:+UseZGC", "-XX:+UseZGC -XX:+UseCompactObjectHeaders -Xint", "-XX:+UseShenandoahGC"]),
    ];
    for (jdk, all_options) in variants {
        let (ends, cycles) = (Classes::of("signs/JvmEnds", jdk), Classes::of("more/Cycles", jdk));
        for options in all_options {
            ends.is_proven_stuck(&format!("java -Xmx64m {options} JvmEnds hook-exit"));
            cycles.gives("deadlock", &format!("java -Xmx64m {options} Cycles mixed"));
            ends.give_no_sign(&[format!("java -Xmx64m {options} JvmEnds running churn")]);
        }
    }
}

#[test]
#[ignore = "needs the JDKs that tests/run installs"]
fn a_collector_that_never_pauses_the_program_is_seen_to_thrash_by_its_errors() {
    let stderr = Classes::of("signs/JvmEnds", 25).gives("gc-thrash", "java -Xmx32m -XX:+UseZGC JvmEnds thrash");
    assert!(stderr.contains("OutOfMemoryError"), "{stderr}");
}

#[test]
fn a_jvm_with_no_counters_says_what_is_not_watched() {
    let sandbox = Classes::on_default_jdk("signs/JvmEnds").sandbox();
    sandbox.start(&format!("{SOON} -v java -XX:-UsePerfData JvmEnds running")).wait_for("as it keeps no counters");
}

#[test]
fn explain_names_the_sign_that_holds_in_a_jvm() {
    let classes = Classes::on_default_jdk("signs/JvmEnds");
    for (mode, sign) in [("monitors", "deadlock"), ("handler", "failed-exit"), ("thrash", "gc-thrash")] {
        let script = format!(
            "java -Xmx32m JvmEnds {mode} >out & until [ -s out ]; do sleep 0.05; done
            until unwedge explain --format json $! >r.json && grep -q '\"sign\"' r.json; do sleep 0.2; done"
        );
        let sandbox = classes.sandbox().file("script", script);
        sandbox.run("sh script").exits(0);
        assert_eq!(sandbox.json("r.json")["sign"], sign);
    }
}
