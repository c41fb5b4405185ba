//! Under the names of tini and dumb-init. Each row of the table runs against the original and us.

mod table;
mod terminal;
mod watchdog;

use crate::harness::Sandbox;
use table::Row;

/// Shell functions for the rows, each of which waits for a condition.
const PRELUDE: &str = r#"
await() { until eval "$1"; do sleep 0.01; done; }
state() { cut -d' ' -f3 "/proc/$1/stat" 2>/dev/null; }
is_gone() { [ "$(state "$1")" = Z ] || [ ! -e "/proc/$1" ]; }
"#;
/// Sends its parent the signals that its arguments number, and prints what arrives. A real-time
/// signal goes last, so once that is back there is no more to come.
const ECHO: &str = "import os, signal, sys
every = signal.valid_signals()
signal.pthread_sigmask(signal.SIG_BLOCK, every)
for number in [*sys.argv[1:], 40]: os.kill(os.getppid(), int(number))
while (number := signal.sigwait(every)) != 40: print(int(number))";
/// Says how it stands to its parent, and who adopts its orphans.
const PLACE: &str = "import os
me, parent = os.getpid(), os.getppid()
print('session' if os.getsid(0) == me else 'group' if os.getpgrp() == me else 'shared')
if (middle := os.fork()) == 0:
    middle = os.getpid()
    if os.fork() == 0:
        while os.getppid() == middle: pass
        print('adopted' if os.getppid() == parent else 'not adopted', flush=True)
        open('told', 'w')
    os._exit(0)
while not os.path.exists('told'): pass";
/// `worker.py NAME [SIGNAL]` writes its pid to NAME. It takes a moment to drain on SIGNAL, and tells
/// of SIGUSR1.
const WORKER: &str = "import os, signal, sys, time
name, stop = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 15
signal.pthread_sigmask(signal.SIG_BLOCK, [stop, 10])
signal.signal(stop, signal.SIG_DFL)
with open(name, 'w') as file: file.write(str(os.getpid()))
if signal.sigwait([stop, 10]) == 10: sys.exit(print(name, 'got USR1'))
time.sleep(0.5)
print(name, 'drained')";

fn with_originals() -> Sandbox {
    let files = [("echo.py", ECHO), ("place.py", PLACE), ("worker.py", WORKER)];
    let sandbox = Sandbox::new().env("PYTHONUNBUFFERED", "1").prepare("command -v tini && command -v dumb-init");
    files.into_iter().fold(sandbox, |sandbox, (name, text)| sandbox.file(name, text))
}

fn with_us() -> Sandbox {
    let link = r#"mkdir bin; for name in tini dumb-init; do ln -s "$(command -v unwedge)" bin/$name; done"#;
    let sandbox = with_originals().prepare(link);
    let bin = sandbox.path("bin");
    sandbox.first_on_path(bin.to_str().unwrap())
}

/// The script is PID 1. Returns its stdout and exit code, on one line.
fn outcome(sandbox: Sandbox, script: &str) -> String {
    let done = sandbox.file("row.sh", format!("{PRELUDE}{script}")).run("sh row.sh");
    eprintln!("{script}\n{}", done.stderr);
    format!("{}=> {}", done.stdout.replace('\n', "; "), done.code)
}

fn hold(rows: &[Row]) {
    let mut wrong = Vec::new();
    for Row { behaviour, script, ours, original } in rows {
        for (who, sandbox, wanted) in [("original", with_originals(), original), ("unwedge", with_us(), ours)] {
            let found = outcome(sandbox, script);
            if found != *wanted {
                wrong.push(format!("{behaviour}: {who} gave {found:?}, not {wanted:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn as_tini_it_does_what_tini_does() {
    hold(table::TINI);
}

#[test]
fn as_dumb_init_it_does_what_dumb_init_does() {
    hold(table::DUMB_INIT);
}

#[test]
fn it_has_none_of_the_originals_faults() {
    hold(table::FAULTS);
}

#[test]
fn the_personality_comes_from_the_file_name() {
    let tini = ["tini-static", "docker-init", "tini-amd64", "tini-static-arm64", "tini_0.19.0"];
    let dumb_init = ["dumb-init_1.2.5_x86_64", "dumb-init.real"];
    let neither = ["tinier", "init", "my-tini"];
    // Only tini takes -l, and only dumb-init takes -c.
    for (names, codes) in [(&tini[..], "0 1"), (&dumb_init, "1 0"), (&neither, "125 125")] {
        for name in names {
            let script = format!(
                r#"mkdir tini; ln -s "$(command -v unwedge)" tini/{name}
                tini/{name} -l true >/dev/null; first=$?; tini/{name} -c true; echo $first $?"#
            );
            assert_eq!(outcome(Sandbox::new(), &script), format!("{codes}; => 0"), "{name}");
        }
    }
}
