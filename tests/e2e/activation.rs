//! Socket activation, by systemd's own tool.

use crate::harness::{Done, Sandbox};

/// Answers one connection, as sd_listen_fds(3) allows it to. With `fail`, it fails the first time.
const SERVER: &str = r#"
import os, socket, sys, time
assert os.environ["LISTEN_PID"] == str(os.getpid()) and os.environ["LISTEN_FDS"] == "2"
assert os.environ["LISTEN_FDNAMES"] == "main:spare"
if "fail" in sys.argv and not os.path.exists("failed"):
    open("failed", "w")
    sys.exit(1)
main, spare = socket.socket(fileno=3), socket.socket(fileno=4)
spare.close()
while "close" in sys.argv and socket.socket(socket.AF_UNIX).connect_ex("spare") == 0: time.sleep(0.01)
main.accept()[0].sendall(b"served")
"#;
const CLIENT: &str = r#"
import socket, time
client = socket.socket(socket.AF_UNIX)
while client.connect_ex("main"): time.sleep(0.01)
print(client.recv(9).decode())
"#;

fn activate(line: &str) -> Done {
    let script = format!(
        r#"for name in tini dumb-init; do ln -s "$(command -v unwedge)" $name; done
        systemd-socket-activate -l "$PWD/main" -l "$PWD/spare" --fdname=main:spare {line} &
        python3 client.py; wait $!"#
    );
    Sandbox::new().file("server.py", SERVER).file("client.py", CLIENT).file("both.sh", script).run("sh both.sh")
}

#[test]
fn the_child_gets_the_sockets_and_we_keep_no_copy() {
    for init in
        ["unwedge", "unwedge --capture", "unwedge --exec", "-E UNWEDGE_DISABLE=1 unwedge", "./tini", "./dumb-init"]
    {
        activate(&format!("{init} python3 server.py close")).exits(0).prints("served\n");
    }
}

#[test]
fn a_connection_waits_through_a_restart() {
    activate("unwedge --restart on-failure python3 server.py fail").exits(0).prints("served\n").says("restart 1");
}

#[test]
fn a_probe_gets_neither_the_sockets_nor_their_variables() {
    let probe = r#"'exec:sh -c "! test -e /dev/fd/3 -o -e /dev/fd/4 && ! env | grep LISTEN_"'"#;
    activate(&format!("unwedge --wait-for {probe} --wait-timeout 10s python3 server.py")).exits(0).prints("served\n");
}

#[test]
fn the_pidfd_id_names_the_child_and_another_process_s_variables_are_left_alone() {
    let start = "import os, sys
own = os.fstat(os.pidfd_open(os.getpid())).st_ino
pid, pidfd = os.getpid() + int(sys.argv[1]), own + int(sys.argv[2])
os.environ.update(LISTEN_PID=str(pid), LISTEN_PIDFDID=str(pidfd), LISTEN_FDS='2000000000')
os.execvp('unwedge', ['unwedge', 'python3', 'look.py'])";
    let look = "import os
own = os.fstat(os.pidfd_open(os.getpid())).st_ino
print(os.environ['LISTEN_PID'].replace(str(os.getpid()), 'mine'))
assert 'LISTEN_PIDFDID' in os.environ
assert os.environ['LISTEN_PID'] != str(os.getpid()) or os.environ['LISTEN_PIDFDID'] == str(own)";
    let sandbox = Sandbox::new().file("start.py", start).file("look.py", look);
    for (offsets, named) in [("0 0", "mine\n"), ("-1 0", "0\n"), ("0 1", "1\n")] {
        sandbox.run(&format!("python3 start.py {offsets} 3</dev/null")).exits(0).prints(named);
    }
}
