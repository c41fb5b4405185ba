//! Under an interactive shell on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::Command;

use nix::fcntl::{OFlag, open};
use nix::pty::{posix_openpt, ptsname_r, unlockpt};
use nix::sys::stat::Mode;

use crate::harness::{Running, Sandbox, eventually};

/// Tells of each signal from the terminal, and echoes each line.
const PROGRAM: &str = r#"
import itertools, os, signal, sys
count = itertools.count(1)
say = lambda text: os.write(1, f"<{text}>\n".encode())
signal.signal(signal.SIGINT, lambda *_: say(f"interrupt {next(count)}"))
signal.signal(signal.SIGWINCH, lambda *_: say(f"{os.get_terminal_size().columns} columns"))
say(f"terminal {sys.stdin.isatty()} {sys.stdout.isatty()}")
for line in sys.stdin: say(line.strip())
sys.exit(next(count) + 40)
"#;

/// Our end, and the program's.
pub struct Terminal(File, OwnedFd);

impl Terminal {
    /// Makes `line` PID 1, and the leader of a session on a new terminal.
    pub fn running<'a>(sandbox: &'a Sandbox, line: &str) -> (Self, Running<'a>) {
        // openpty's ends would leak into the processes of other tests.
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC).unwrap();
        unlockpt(&master).unwrap();
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let slave = open(ptsname_r(&master).unwrap().as_str(), flags, Mode::empty()).unwrap();
        let end = || slave.try_clone().unwrap();
        let running =
            sandbox.spawn(sandbox.command(&format!("setsid -c {line}")).stdin(end()).stdout(end()).stderr(end()));
        (Self(OwnedFd::from(master).into(), slave), running)
    }

    pub fn type_and_see(&mut self, keys: &str, wanted: &str) {
        self.0.write_all(keys.as_bytes()).unwrap();
        let mut screen = Vec::new();
        eventually(wanted, || {
            let _ = self.0.read_to_end(&mut screen);
            String::from_utf8_lossy(&screen).contains(wanted).then_some(())
        });
    }
}

#[test]
fn ctrl_c_ctrl_z_fg_and_the_window_size_work() {
    for flags in ["", "--capture", "-g"] {
        let sandbox = Sandbox::new().file("program.py", PROGRAM).env("PS1", "prompt$ ").env("TERM", "dumb");
        let (mut terminal, _shell) = Terminal::running(&sandbox, "bash --norc -i");

        terminal.type_and_see("", "prompt$ ");
        terminal.type_and_see(&format!("unwedge {flags} python3 program.py\n"), "<terminal True True>");
        terminal.type_and_see("\x03", "<interrupt 1>");
        terminal.type_and_see("\x1a", "prompt$ ");
        terminal.type_and_see("fg\n", "program.py");
        terminal.type_and_see("hello\n", "<hello>");
        assert!(
            Command::new("stty")
                .args(["cols", "101"])
                .stdin(terminal.1.try_clone().unwrap())
                .status()
                .unwrap()
                .success()
        );
        terminal.type_and_see("", "<101 columns>");
        terminal.type_and_see("\x04", "prompt$ ");
        // 42: Ctrl-C arrived once, not twice.
        terminal.type_and_see("echo status $?\n", "status 42");
    }
}
