//! CPython's proofs and signs, on every Python row of tests/specimens/signs/specimens.tsv.

use std::time::Duration;

use crate::harness::{Sandbox, source};
use crate::python_hangs::on_each_python;

const SOON: &str = "unwedge --wedge-timeout 1s --kill-after 200ms --report r.json";
/// That nothing happens can only be seen by letting several wedge timeouts pass.
const LONG_ENOUGH: Duration = Duration::from_secs(4);

enum Evidence {
    /// The exit code, and words of the cause.
    Proof(i32, &'static str),
    /// The sign's name, and what is said to have been seen.
    Sign(&'static str, &'static str),
    None,
}

fn evidence(program: &str) -> Evidence {
    let failed = |detail| Evidence::Sign("failed-exit", detail);
    match program {
        "py_exit.py del" => Evidence::Proof(122, "__del__"),
        "py_waits.py rlock" => Evidence::Proof(124, "deadlock: "),
        "py_exit.py raise" => failed("main ended with RuntimeError"),
        "py_exit.py interrupt" => failed("main ended with KeyboardInterrupt"),
        "py_exit.py input" => failed("main ended with EOFError"),
        "py_exit.py exit3" | "py_exit.py atexit_c" => failed("main ended with exit code 3"),
        "py_exit.py exitmsg" | "py_exit.py entry" => failed("main ended with exit code 1"),
        "py_exit.py atexit" => Evidence::Sign("stuck-exit", "exit handler forever"),
        _ => Evidence::None,
    }
}

fn sandbox() -> Sandbox {
    Sandbox::new().copy("tests/specimens/signs/.")
}

fn gives_no_sign(sandbox: &Sandbox, command: &str) {
    gives_no_sign_after(sandbox, command, "ready");
}

pub fn gives_no_sign_after(sandbox: &Sandbox, command: &str, ready: &str) {
    let mut running = sandbox.start(&format!("{SOON} --end-on all -- {command}")).wait_for(ready);
    std::thread::sleep(LONG_ENOUGH);
    assert!(
        running.is_running() && !sandbox.read("stderr").contains("unwedge:"),
        "{command}: {}",
        sandbox.read("stderr")
    );
}

fn gives_the_sign(sandbox: &Sandbox, command: &str, sign: &str, detail: &str, code: i32) {
    let mut running = sandbox.start(&format!("{SOON} -- {command}")).wait_for(&format!("--end-on {sign} would end it"));
    assert!(running.is_running(), "{command}");
    drop(running);
    sandbox.run(&format!("{SOON} --end-on {sign} -- {command}")).exits(code).says(detail);
    assert_eq!(sandbox.json("r.json")["sign"], sign);
}

fn each_specimen_gets_its_proof_or_its_sign_or_is_left_alone(python: &str) {
    let table = std::fs::read_to_string(source("tests/specimens/signs/specimens.tsv")).unwrap();
    let rows = Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split('\t'))));
    let rows = Vec::from_iter(rows.iter().filter_map(|row| Some((row[2].strip_prefix("python3 ")?, row[3]))));
    assert!(rows.len() > 20);
    let check = |program: &str, state: &str| {
        let (sandbox, command) = (sandbox(), format!("{python} {program}"));
        match evidence(program) {
            Evidence::Proof(code, cause) => {
                assert_eq!(state, "wedged");
                sandbox.run(&format!("{SOON} -- {command}")).exits(code).says(cause);
            }
            Evidence::Sign(sign, detail) => gives_the_sign(&sandbox, &command, sign, detail, 122),
            Evidence::None => gives_no_sign(&sandbox, &command),
        }
    };
    std::thread::scope(|scope| {
        for &(program, state) in &rows {
            std::thread::Builder::new()
                .name(program.to_owned())
                .spawn_scoped(scope, move || check(program, state))
                .unwrap();
        }
    });
}

fn a_module_that_fails_is_a_sign_as_a_script_is(python: &str) {
    let ends = |mode| sandbox().run(&format!("{SOON} --end-on all -- {python} -m py_exit {mode}")).exits(122);
    ends("raise").says("main ended with RuntimeError").says("the main thread raised RuntimeError");
    ends("exit3").says("main ended with exit code 3");
}

const CYCLE: &str = r#"
import sys, threading, time
timeout, both = float(sys.argv[1]), threading.Barrier(2)
def cross(first, second):
    with first:
        both.wait()
        second.acquire(timeout=timeout)
a, b = threading.RLock(), threading.RLock()
threading.Thread(target=cross, args=(a, b), name="payer").start()
threading.Thread(target=cross, args=(b, a), name="payee").start()
print("ready", flush=True)
while True:
    time.sleep(0.1)
"#;

fn a_cycle_of_rlocks_beside_a_thread_that_runs_is_a_sign_unless_it_is_timed(python: &str) {
    let sandbox = Sandbox::new().file("cycle.py", CYCLE);
    gives_the_sign(&sandbox, &format!("{python} cycle.py -1"), "deadlock", "held by \"payer\"", 124);
    gives_no_sign(&sandbox, &format!("{python} cycle.py 600"));
}

on_each_python!(each_specimen_gets_its_proof_or_its_sign_or_is_left_alone);
on_each_python!(a_module_that_fails_is_a_sign_as_a_script_is);
on_each_python!(a_cycle_of_rlocks_beside_a_thread_that_runs_is_a_sign_unless_it_is_timed);

#[test]
fn rlocks_that_keep_changing_hands_give_no_sign() {
    let program = r#"
import threading, time
locks = [threading.RLock() for _ in range(4)]
def work(index):
    while True:
        with locks[index % 3], locks[index % 3 + 1]:
            time.sleep(0.002)
for index in range(9):
    threading.Thread(target=work, args=(index,)).start()
print("ready", flush=True)
"#;
    gives_no_sign(&Sandbox::new().file("busy.py", program), "python3 busy.py");
}

#[test]
fn a_destructor_that_works_past_the_exit_handlers_is_left_to_finish() {
    let program = r#"
import os, time
class Journal:
    def __del__(self, write=os.write, sleep=time.sleep, file=os.open("journal", os.O_WRONLY | os.O_CREAT)):
        for _ in range(80):
            write(file, b"entry")
            sleep(0.05)
journal = Journal()
"#;
    Sandbox::new().file("slow.py", program).run(&format!("{SOON} python3 slow.py")).exits(0).says("sign stuck-exit");
}

#[test]
fn a_native_exit_handler_that_hangs_after_the_interpreter_has_gone_is_ended() {
    let program = "import ctypes\nlibc = ctypes.CDLL(None)\nlibc.__cxa_atexit(libc.pause, None, None)";
    Sandbox::new().file("native.py", program).run(&format!("{SOON} python3 native.py")).exits(122);
}

#[test]
fn a_prompt_that_follows_a_failed_script_gives_no_sign() {
    let sandbox = Sandbox::new().file("fails.py", "print('ready', flush=True)\n1 / 0").prepare("mkfifo -m 666 keys");
    gives_no_sign(&sandbox, "python3 -i fails.py <>keys");
}

#[test]
#[ignore = "tests/run installs this Python, and says where in UNWEDGE_TEST_PYTHONS"]
fn a_program_that_embeds_python_may_outlive_it() {
    let program = r#"
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char **arguments) {
    void *python = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
    ((void (*)(void))dlsym(python, "Py_Initialize"))();
    ((void (*)(void))dlsym(python, "Py_Finalize"))();
    puts("ready");
    fflush(stdout);
    pause();
}"#;
    let sandbox = Sandbox::new().file("host.c", program).prepare("cc host.c -o host -ldl");
    let home = format!("{}/3.12", std::env::var("UNWEDGE_TEST_PYTHONS").unwrap());
    gives_no_sign(&sandbox.env("PYTHONHOME", &home), &format!("./host {home}/lib/libpython3.12.so"));
}
