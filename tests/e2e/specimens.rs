//! Every row of the two specimens.tsv under tests/specimens/.

use crate::hangs::sandbox;
use crate::harness::{Sandbox, source};

pub struct Specimen {
    directory: &'static str,
    pub file: String,
    pub run: String,
    pub build: String,
    pub phase: String,
    pub needs_sigterm: bool,
    cause: String,
    pub must_name: String,
}

impl Specimen {
    pub fn all() -> Vec<Self> {
        Self::of("tests/specimens")
    }

    /// The models of public hang reports whose files have one of these endings.
    pub fn reported(endings: &[&str]) -> Vec<Self> {
        let mut rows = Self::of("tests/specimens/reported");
        rows.retain(|row| endings.iter().any(|ending| row.file.ends_with(ending)));
        assert!(!rows.is_empty());
        rows
    }

    fn of(directory: &'static str) -> Vec<Self> {
        let table = std::fs::read_to_string(source(directory).join("specimens.tsv")).unwrap();
        let row = |line: &str| {
            let cells: Vec<String> = line.split('\t').map(str::to_owned).collect();
            let [file, run, build, phase, trigger, cause, must_name] = cells.try_into().unwrap();
            Self { directory, file, run, build, phase, needs_sigterm: trigger == "SIGTERM", cause, must_name }
        };
        table.lines().skip(1).map(row).collect()
    }

    pub fn built(&self, sandbox: Sandbox) -> Sandbox {
        let rustc = std::path::Path::new(env!("CARGO")).with_file_name("rustc");
        let build = self.build.replace("$RUSTC", &format!("'{}'", rustc.display()));
        sandbox.copy(&format!("{}/{}", self.directory, self.file)).prepare(&build)
    }

    /// The flags that should end it, and the code that they should end it with.
    fn deadline(&self) -> (&'static str, i32) {
        if self.needs_sigterm || self.phase == "self-exit" && self.file.ends_with(".java") {
            ("--stop-timeout 1s", 122)
        } else if self.directory.ends_with("field") {
            ("--fatal-log '^ready$' --fatal-timeout 2s --kill-after 200ms", 123)
        } else {
            ("--startup-timeout 4s --ready-log '^never$' --kill-after 500ms", 121)
        }
    }
}

fn names_each_cause(specimens: &[Specimen]) {
    let mut misses = Vec::new();
    for specimen in specimens.iter().filter(|specimen| specimen.phase != "healthy") {
        let (sandbox, (flags, code)) = (specimen.built(sandbox().with_census()), specimen.deadline());
        let mut running = sandbox.start(&format!("unwedge {flags} --capture --report r.json -- {}", specimen.run));
        if specimen.needs_sigterm {
            running = running.wait_for("ready").signal("TERM");
        }
        let done = running.finish();
        assert_eq!(done.code, code, "{}: {done:#?}", specimen.run);
        let cause = sandbox.json("r.json")["cause"].as_str().unwrap().to_owned();
        println!("{}: {cause}", specimen.file);
        let lacking = specimen.must_name.split('|').filter(|word| !cause.contains(word));
        misses.extend(lacking.map(|word| format!("{} lacks {word:?}", specimen.file)));
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn every_hang_ends_with_its_code_and_its_cause_and_leaves_no_process() {
    names_each_cause(&Specimen::all());
}

#[test]
fn every_hang_from_the_field_has_its_culprit_named() {
    names_each_cause(&Specimen::of("tests/specimens/field"));
}

#[test]
fn no_healthy_specimen_is_touched() {
    for specimen in Specimen::all().iter().filter(|specimen| specimen.phase == "healthy") {
        let sandbox = specimen.built(Sandbox::new());
        let flags = "--startup-timeout 60s --ready-log '^ready$' --stop-timeout 30s";
        let mut running = sandbox.start(&format!("unwedge {flags} -- {}", specimen.run)).wait_for("ready");
        if specimen.needs_sigterm {
            running = running.signal("TERM");
        }
        let code = specimen.cause.split("exits with ").nth(1).unwrap().split([' ', '.']).next().unwrap();
        running.finish().exits(code.parse().unwrap()).quietly();
    }
}

#[test]
fn explain_leaves_each_specimen_running_and_calls_no_healthy_one_deadlocked() {
    for specimen in Specimen::all().iter().filter(|specimen| specimen.file != "SlowHook.java") {
        let stops = if specimen.needs_sigterm && specimen.phase != "healthy" { "kill $!" } else { "" };
        let awaited = if specimen.needs_sigterm { "grep -q ready out" } else { "[ $((n += 1)) -gt 20 ]" };
        let script = format!(
            "{} >out 2>&1 & until {awaited}; do sleep 0.1; done; {stops}
            unwedge explain $! >text && unwedge explain --format json $! >r.json && kill -0 $! && ! grep -i 'thread dump' out",
            specimen.run
        );
        let sandbox = specimen.built(Sandbox::new()).file("script.sh", script);
        sandbox.run("sh script.sh").exits(0);
        let (report, text) = (sandbox.json("r.json"), sandbox.read("text"));
        assert!(report["processes"][0]["threads"].as_array().unwrap().iter().any(|thread| thread["state"] != "exited"));
        assert!(text.contains("└─") && (specimen.phase != "healthy" || !text.contains("deadlock")), "{text}");
    }
}
