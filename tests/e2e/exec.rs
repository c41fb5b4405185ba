//! A failed exec gives the real reason.

use crate::harness::Sandbox;

#[test]
fn each_failure_names_its_cause() {
    let sandbox = Sandbox::new()
        .copy("tests/cases/field/.")
        .file("no-interpreter", "#!/bin/absent -e\n")
        .file("mounted/.keep", "")
        .prepare("chmod +x a1* no-interpreter && ln -s gone dangling")
        .mounting("mount -t tmpfs -o noexec none mounted && cp /bin/true mounted/");
    let programs = [
        "./a11-entrypoint.sh",
        "./a12-no-loader.elf",
        "./no-interpreter",
        "./worker.py",
        "./dangling",
        "./mounted",
        "mounted/true",
        "absent",
        "'absent --password hunter2'",
    ];
    let tell = |program| {
        let done = sandbox.run(&format!("unwedge {program}"));
        assert!(done.stderr.contains(&format!("exit code {}", done.code)), "{done:?}");
        done.stderr
    };
    insta::assert_snapshot!(programs.map(tell).concat());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_program_for_another_machine_is_not_handed_to_a_shell() {
    // No emulator is registered for s390x, as one may be for aarch64.
    let mut elf = std::fs::read(crate::harness::source("tests/cases/field/a13-aarch64.elf")).unwrap();
    elf[18] = 22;
    let sandbox = Sandbox::new().file("foreign", elf).prepare("chmod +x foreign");
    sandbox.run("unwedge ./foreign").exits(126).says("built for s390x, and this machine is x86-64");
}

#[test]
fn a_closed_directory_on_path_is_not_blamed() {
    let sandbox = Sandbox::new().prepare("mkdir -m 0 closed").first_on_path("closed");
    sandbox.run("unwedge absent").exits(127).says("none of the directories on PATH");
}

#[test]
fn crlf_behind_env_is_named_though_the_exec_succeeds() {
    let sandbox = Sandbox::new().file("start", "#!/usr/bin/env sh\r\ntrue\r\n").prepare("chmod +x start");
    sandbox.run("unwedge ./start").exits(127).says("CRLF");
}
