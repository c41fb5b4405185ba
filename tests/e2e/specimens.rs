//! Every row of tests/specimens/specimens.tsv.

use crate::harness::{Sandbox, source};

pub struct Specimen {
    pub file: String,
    pub run: String,
    build: String,
    pub phase: String,
    pub needs_sigterm: bool,
    cause: String,
}

impl Specimen {
    pub fn all() -> Vec<Self> {
        let table = std::fs::read_to_string(source("tests/specimens/specimens.tsv")).unwrap();
        let row = |line: &str| {
            let cells: Vec<String> = line.split('\t').map(str::to_owned).collect();
            let [file, run, build, phase, trigger, cause, _] = cells.try_into().unwrap();
            Self { file, run, build, phase, needs_sigterm: trigger == "SIGTERM", cause }
        };
        table.lines().skip(1).map(row).collect()
    }

    pub fn built(&self, sandbox: Sandbox) -> Sandbox {
        sandbox.copy(&format!("tests/specimens/{}", self.file)).prepare(&self.build)
    }

    /// The flags that should end it, and the code that they should end it with.
    fn deadline(&self) -> (&'static str, i32) {
        if self.needs_sigterm || self.phase == "self-exit" && self.file.ends_with(".java") {
            ("--stop-timeout 1s", 122)
        } else {
            ("--startup-timeout 4s --ready-log '^never$' --kill-after 500ms", 121)
        }
    }
}

#[test]
fn every_hang_ends_with_its_code_and_leaves_no_process() {
    for specimen in Specimen::all().iter().filter(|specimen| specimen.phase != "healthy") {
        let (sandbox, (flags, code)) = (specimen.built(Sandbox::new().with_census()), specimen.deadline());
        let mut running = sandbox.start(&format!("unwedge {flags} --report r.json -- {}", specimen.run));
        if specimen.needs_sigterm {
            running = running.wait_for("ready").signal("TERM");
        }
        let done = running.finish();
        assert_eq!(done.code, code, "{}: {done:#?}", specimen.run);
        assert!(sandbox.json("r.json")["processes"][0]["threads"][0]["name"].is_string(), "{}", specimen.run);
    }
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
