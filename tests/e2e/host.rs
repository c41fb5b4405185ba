//! Host rules, and waiting for dependencies.

use std::io::Read;
use std::net::{TcpListener, TcpStream, UdpSocket};

use crate::harness::{Done, Sandbox, run};

fn under(sandbox: &Sandbox, rules: &str) -> Done {
    std::fs::write(sandbox.path("p.toml"), format!("[host]\n{rules}")).unwrap();
    sandbox.run("unwedge --policy p.toml true")
}

#[test]
fn paths_and_commands_that_serve_pass_and_nothing_is_made() {
    let sandbox = Sandbox::new().prepare("mkfifo -m 644 fifo");
    let rules = "readable = ['/etc', 'fifo']\nwritable = ['/tmp', '/dev/null', 'new/file']\nexecutable = '/bin/sh'\n";
    under(&sandbox, &format!("{rules}commands = ['sh', '/bin/sh']")).exits(0).quietly();
    assert!(!sandbox.path("new").exists());
}

#[test]
fn each_path_gets_its_real_reason() {
    let sandbox = Sandbox::new()
        .prepare("mkdir -m 0 shut; mkdir -m 555 fixed; touch plain; chmod 644 plain; ln -s gone link")
        .mounting("mount -t tmpfs -o noexec none /tmp && cp /bin/true /tmp");
    let rules = "readable = ['absent', 'link', 'shut/file']\nwritable = 'fixed/new'\n\
                 executable = ['plain', '/tmp/true', '/etc']\ncommands = ['absent', './plain']";
    let said = under(&sandbox, rules).exits(78).stderr;
    insta::assert_snapshot!(regex::Regex::new(r"\d+:\d+").unwrap().replace_all(&said, "UID:GID"));
    sandbox.run("unwedge --policy p.toml --no-check true").exits(0).quietly();
}

#[test]
fn a_port_is_taken_while_something_listens_and_free_in_time_wait() {
    // With no SO_REUSEADDR, so that its old connection stands in the way of a bind.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let (_context, socket) = (runtime.enter(), tokio::net::TcpSocket::new_v4().unwrap());
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let listener: TcpListener = socket.listen(1).unwrap().into_std().unwrap();
    listener.set_nonblocking(false).unwrap();
    let (address, sandbox) = (listener.local_addr().unwrap(), Sandbox::new());
    let rules = format!("free_ports = [{}, '{address}']", address.port());
    under(&sandbox, &rules).exits(78).says("already in use").says("2 errors");

    let mut client = TcpStream::connect(address).unwrap();
    drop((listener.accept().unwrap(), listener));
    assert_eq!(client.read(&mut [0]).unwrap(), 0);
    drop(client);
    under(&sandbox, &rules).exits(0).quietly();

    let datagrams = UdpSocket::bind("127.0.0.1:0").unwrap();
    under(&sandbox, &format!("free_ports = '{}/udp'", datagrams.local_addr().unwrap())).exits(78).says("in use");
}

/// Makes NAME.crt and NAME.key.
fn pair(name: &str, algorithm: &str) -> String {
    format!(
        "openssl req -x509 -nodes -days 2 -subj /CN=a.example -newkey {algorithm} -out {name}.crt -keyout {name}.key"
    )
}

fn certificate(sandbox: &Sandbox, path: &str, key: &str) -> Done {
    under(sandbox, &format!("certificate = {{ path = '{path}', key = '{key}' }}"))
}

#[test]
fn every_common_kind_of_key_is_held_against_its_certificate() {
    for algorithm in
        ["rsa:2048", "ec -pkeyopt ec_paramgen_curve:P-256", "ec -pkeyopt ec_paramgen_curve:P-384", "ed25519"]
    {
        let older = if algorithm == "ed25519" { "" } else { "-traditional" };
        let sandbox = Sandbox::new().prepare(&pair("a", algorithm)).prepare(&pair("b", algorithm));
        let sandbox = sandbox.prepare(&format!("openssl pkey {older} -in a.key >old.key; cat a.* >both; chmod 644 *"));
        for key in ["a.key", "old.key", "both"] {
            certificate(&sandbox, "a.crt", key).exits(0).quietly();
            certificate(&sandbox, "b.crt", key).exits(78).says("does not match");
        }
    }
}

#[test]
fn what_cannot_be_judged_is_not_refused() {
    let sandbox = Sandbox::new()
        .prepare(&pair("big", "ec -pkeyopt ec_paramgen_curve:P-521"))
        .prepare(&pair("small", "rsa:1024"))
        .prepare(&pair("a", "ec -pkeyopt ec_paramgen_curve:P-256"))
        .prepare("openssl pkey -in a.key -aes128 -passout pass:made-up >locked.key")
        .prepare("openssl pkey -traditional -in a.key -aes128 -passout pass:made-up >old-locked.key")
        .prepare("openssl ec -in a.key -conv_form compressed >c.key; openssl req -x509 -key c.key -subj /CN=a >c.crt")
        .prepare("openssl req -new -key a.key -subj /CN=a | openssl x509 -req -key a.key >v1.crt")
        .prepare("openssl x509 -in a.crt -outform der >a.der; chmod 644 *");
    for (path, key) in [
        ("big.crt", "big.key"),
        ("small.crt", "small.key"),
        ("a.crt", "locked.key"),
        ("a.crt", "old-locked.key"),
        ("c.crt", "a.key"),
        ("v1.crt", "a.key"),
        ("a.der", "a.key"),
    ] {
        certificate(&sandbox, path, key).exits(0).quietly();
    }
}

#[test]
fn an_expired_leaf_is_refused_but_an_expired_extra_authority_is_not() {
    let sandbox = Sandbox::new().copy("tests/cases/field/expired-leaf.crt").copy("tests/cases/field/expired-ca.crt");
    let sandbox = sandbox.prepare(&pair("a", "ed25519"));
    let sandbox = sandbox.prepare("cat expired-ca.crt a.crt >bundle; cat expired-leaf.crt a.crt >chain");
    for path in ["chain", "expired-ca.crt"] {
        under(&sandbox, &format!("certificate.path = '{path}'")).exits(78).says("the certificate expired at");
    }
    under(&sandbox, "certificate = { path = 'bundle', valid_for = '1d' }").exits(0).quietly();
    under(&sandbox, "certificate = { path = 'a.crt', valid_for = '3d' }").exits(0).says("warning[host-certificate]");
}

#[test]
fn a_file_that_is_no_certificate_is_refused_at_once() {
    let sandbox =
        Sandbox::new().prepare(&pair("a", "ed25519")).prepare("mkfifo fifo; base64 a.crt >twice; chmod 644 *");
    certificate(&sandbox, "fifo", "/dev/zero").exits(78).says("FIFO").says("2 errors");
    certificate(&sandbox, "a.key", "a.crt").exits(78).says("holds no certificate").says("holds no private key");
    certificate(&sandbox, "twice", "absent").exits(78).says("base64-encoded once more").says("absent does not exist");
}

#[test]
fn a_dependency_that_is_up_is_not_mentioned() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("unwedge --wait-for tcp://{} --wait-timeout 0s echo ran", listener.local_addr().unwrap());
    run(&line).exits(0).prints("ran\n").quietly();
}

#[test]
fn host_rules_follow_the_wait_and_nothing_of_it_reaches_the_child() {
    for flags in ["", "--exec"] {
        let sandbox = Sandbox::new().env("UNWEDGE_POLICY_TOML", "host.readable = 'late'");
        let child = "sh -c 'ls /proc/$$/task | wc -l; ls /proc/$$/fd'";
        let line = format!("unwedge {flags} --wait-for file://$PWD/late --wait-timeout never {child}");
        let running = sandbox.start(&line).wait_for("late: no such file or directory");
        std::fs::write(sandbox.path("late"), "").unwrap();
        let done = running.finish().exits(0).says("is up after");
        done.prints(&sandbox.run(child).stdout);
    }
}

#[test]
fn a_wait_that_runs_out_is_69_and_names_what_is_missing() {
    let (sandbox, flags) = (Sandbox::new(), "--wait-for file:///etc --wait-for unix:///tmp/db --wait-timeout 300ms");
    let done = sandbox.run(&format!("unwedge {flags} --report r --termination-log t echo ran"));
    insta::assert_snapshot!(done.exits(69).prints("").stderr);
    assert_eq!(sandbox.json("r")["outcome"], "dependency-timeout");
    assert!(sandbox.read("t").contains("unix:///tmp/db: no such file"));
    sandbox.run(&format!("unwedge {flags} --observe echo ran")).exits(0).prints("ran\n").says("would give up");
}

#[test]
fn a_stop_signal_ends_the_wait() {
    for (signal, code) in [("TERM", 143), ("INT", 130)] {
        let sandbox = Sandbox::new();
        let running = sandbox.start("unwedge --wait-for file:///tmp/never echo ran").wait_for("waiting for");
        running.signal(signal).finish().exits(code).prints("");
    }
}

#[test]
fn a_look_up_that_hangs_neither_holds_the_wait_nor_takes_the_childs_signals() {
    // Nothing writes to this FIFO, so the resolver never gets past it.
    let sandbox = Sandbox::new().prepare("mkfifo -m 644 hosts").mounting("mount --bind hosts /etc/hosts");
    let flags = "--wait-for tcp://db.localhost:1 --wait-timeout 100ms";
    sandbox.run(&format!("unwedge {flags} true")).exits(69).says("no answer");
    let child = r#"sh -c 'trap "exit 7" TERM; echo started; sleep 3600 & wait'"#;
    sandbox.start(&format!("unwedge {flags} --observe {child}")).wait_for("started").signal("TERM").finish().exits(7);
}

#[test]
fn the_environment_is_refused_before_any_wait_and_otherwise_with_the_rest() {
    let sandbox = Sandbox::new().env("UNWEDGE_POLICY_TOML", "host.readable = 'absent'\nenv.A.required = true");
    sandbox.run("unwedge --wait-for file:///tmp/never true").exits(78).says("1 error").never_says("waiting");
    sandbox.run("unwedge true").exits(78).says("2 errors");
}
