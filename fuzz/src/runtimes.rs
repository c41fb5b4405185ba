//! The structures of virtual machines, read from running specimens through [`crate::damage`].

use std::cell::RefCell;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use unwedge::internals::diagnose::target::Target;
use unwedge::internals::diagnose::{self, ExitState, HotSpot, Process};
use unwedge::internals::sys::Pid;

use crate::damage::Recording;
use crate::{dumps, files};

/// Each look takes at least a tenth of a second.
const MAX_LOOKS: usize = 100;

pub struct Runtime {
    program: &'static str,
    /// The variable that names a directory of more versions, as for the tests.
    versions: Option<&'static str>,
    /// Each specimen's arguments, in the directory that `fuzz/run` builds them in.
    specimens: &'static [&'static str],
    /// True if it got all the way through.
    look: fn(Process) -> bool,
}

pub const HOTSPOT: Runtime = Runtime {
    program: "java",
    versions: Some("UNWEDGE_TEST_JDKS"),
    specimens: &["MonitorDeadlock", "StuckHook"],
    look: hotspot,
};
pub const CPYTHON: Runtime = Runtime {
    program: "python3",
    versions: Some("UNWEDGE_TEST_PYTHONS"),
    specimens: &["lock_order.py", "async_stall.py"],
    look: inspect,
};
pub const GO_MEMORY: Runtime =
    Runtime { program: "./waitgroup_stuck", versions: None, specimens: &["--"], look: inspect };
pub const NODE: Runtime =
    Runtime { program: "node", versions: None, specimens: &["sigterm_ignored.js", "unread_child.js"], look: inspect };

struct Specimen {
    _child: Child,
    process: Process,
    recording: Recording,
}

thread_local!(static SPECIMENS: RefCell<Vec<Specimen>> = RefCell::default());

impl Runtime {
    pub fn start(&self) {
        std::os::unix::fs::symlink("/proc", files::enter_scratch_directory().join("proc")).unwrap();
        let versions = self.versions.and_then(std::env::var_os).and_then(|all| std::fs::read_dir(all).ok());
        let others = versions.into_iter().flatten().flatten().map(|home| home.path().join("bin").join(self.program));
        let mut programs: Vec<PathBuf> = others.chain([self.program.into()]).collect();
        programs.sort();
        let all = programs.iter().flat_map(|program| self.specimens.iter().map(|name| self.run(program, name)));
        SPECIMENS.set(all.collect());
    }

    fn run(&self, program: &Path, argument: &str) -> Specimen {
        let mut child = Command::new("setpriv")
            .args(["--pdeathsig".as_ref(), "KILL".as_ref(), program, argument.as_ref()])
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/target/specimens"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "ready"), "{} {argument} did not start", program.display());
        let pid = Pid::from_raw(child.id().cast_signed());
        let look = |_| {
            let process = diagnose::take(&[pid], &files::budget()).pop()?;
            let (recording, is_whole) = Recording::of(|| (self.look)(process.clone()));
            is_whole.then_some((process, recording))
        };
        let (process, recording) = (0..MAX_LOOKS).find_map(look).expect("an undamaged specimen could not be read");
        Specimen { _child: child, process, recording }
    }

    /// The first byte picks the specimen.
    pub fn read_damaged(&self, input: &[u8]) {
        let Some((&choice, damage)) = input.split_first() else { return };
        SPECIMENS.with_borrow_mut(|all| {
            let index = usize::from(choice) % all.len();
            let Specimen { process, recording, .. } = &mut all[index];
            recording.damaged(damage, || _ = (self.look)(process.clone()));
        });
    }
}

fn inspect(mut process: Process) -> bool {
    diagnose::runtime::inspect(&mut process, &files::scope(), &files::budget());
    let has_stack = process.threads.iter().any(|thread| !thread.stack.is_empty());
    let is_whole =
        process.runtime.is_some() && process.missing.is_empty() && (has_stack || !process.handles.is_empty());
    dumps::check(process);
    is_whole
}

/// All but the request for a dump, which would signal it.
fn hotspot(mut process: Process) -> bool {
    let scope = files::scope();
    let Some(target) = process.live_task().map(|task| Target::open(task, scope.deadline)) else { return false };
    let Some(jvm) = HotSpot::find(&target) else { return false };
    diagnose::inspect_jvm(&jvm, &target, &mut process, &scope, &files::budget(), |_| Err(String::new()));
    dumps::check(process);
    let state = diagnose::runtime::watch(jvm.task.pid, usize::MAX).map(|(_, mut watch)| {
        std::hint::black_box((watch.signs(), watch.signs(), watch.blind_spots()));
        watch.exit_state()
    });
    state.is_some_and(|state| state != ExitState::Gone) & jvm.release().is_some() & jvm.allows_attach().is_some()
}
