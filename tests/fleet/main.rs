//! `kubectl-unwedge` against real servers on loopback.
#![allow(clippy::unwrap_used)]

mod packaging;
mod registry;
mod webhook;

#[test]
fn a_mistake_in_the_command_line_is_125() {
    let done = std::process::Command::new(env!("CARGO_BIN_EXE_kubectl-unwedge")).arg("--nonsense").output().unwrap();
    assert_eq!(done.status.code(), Some(125));
    assert!(String::from_utf8_lossy(&done.stderr).contains("unexpected argument"));
}
