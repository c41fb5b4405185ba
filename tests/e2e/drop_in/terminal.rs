//! On a real pseudo-terminal.

use super::{with_originals, with_us};
use crate::harness::eventually;
use crate::terminal::Terminal;

const PROGRAM: &str = r#"
import os, signal, sys
say = lambda text: os.write(1, f"<{text}>\n".encode())
signal.signal(signal.SIGINT, lambda *_: say("interrupt"))
say(f"foreground {os.tcgetpgrp(0) == os.getpid()}" if sys.argv[1:] else "ready")
for line in sys.stdin: say(line.strip())
sys.exit(42)
"#;

#[test]
fn the_child_of_a_session_leader_takes_the_terminal() {
    for init in ["tini", "dumb-init"] {
        for sandbox in [with_originals(), with_us()] {
            let sandbox = sandbox.file("program.py", PROGRAM);
            let (mut terminal, running) = Terminal::running(&sandbox, &format!("{init} python3 program.py where"));
            terminal.type_and_see("", "<foreground True>");
            terminal.type_and_see("\x03", "<interrupt>");
            terminal.type_and_see("hello\n\x04", "<hello>");
            running.finish().exits(42);
        }
    }
}

#[test]
fn ctrl_z_gives_a_prompt_and_fg_resumes() {
    for init in ["tini -s", "dumb-init", "dumb-init -c"] {
        let sandbox = with_us().file("program.py", PROGRAM).env("PS1", "prompt$ ").env("TERM", "dumb");
        let (mut terminal, shell) = Terminal::running(&sandbox, "bash --norc -i");
        terminal.type_and_see("", "prompt$ ");
        terminal.type_and_see(&format!("{init} python3 program.py\n"), "<ready>");
        for _ in 0..2 {
            terminal.type_and_see("\x1a", "prompt$ ");
            // dumb-init does not wait for the child to stop, which until then may take the next line.
            let stat = format!("/proc/{}/stat", shell.pid_of("python3"));
            eventually("it to stop", || std::fs::read_to_string(&stat).unwrap().contains(") T ").then_some(()));
            terminal.type_and_see("fg\n", "program.py");
            terminal.type_and_see("hello\n", "<hello>");
        }
        terminal.type_and_see("\x04", "prompt$ ");
        terminal.type_and_see("echo status $?\n", "status 42");
    }
}

#[test]
fn with_no_shell_above_tini_ctrl_z_freezes_nothing() {
    let sandbox = with_us().file("program.py", PROGRAM);
    let (mut terminal, _running) = Terminal::running(&sandbox, "tini python3 program.py");
    terminal.type_and_see("", "<ready>");
    terminal.type_and_see("\x1a", "^Z");
    terminal.type_and_see("hello\n", "<hello>");
}

#[test]
fn a_script_gets_its_terminal_back_from_tini() {
    let sandbox = with_us().file("script.sh", r#"tini -s true; tini -s absent; read -r line; echo "<$line>""#);
    let (mut terminal, _running) = Terminal::running(&sandbox, "sh script.sh");
    terminal.type_and_see("hello\n", "<hello>");
}
