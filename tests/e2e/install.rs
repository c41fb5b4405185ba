//! What packaging needs: the self-copy, the completion scripts and the manual page.

use crate::harness::{Sandbox, run};

fn script(text: &str) -> crate::harness::Done {
    Sandbox::new().file("script.sh", text).run("bash -e script.sh")
}

#[test]
fn the_copy_is_whole_and_any_user_can_run_it() {
    let text = r#"umask 077; unwedge install a/b; cmp a/b/unwedge "$(command -v unwedge)"
        stat -c %a a/b/unwedge; ls -A a/b; a/b/unwedge echo ran"#;
    script(text).exits(0).quietly().prints("755\nunwedge\nran\n");
}

#[test]
fn it_can_be_repeated_over_a_running_copy_and_by_that_copy() {
    script("unwedge install d; d/unwedge -- unwedge install d; d/unwedge install d; d/unwedge -- ls -A d")
        .exits(0)
        .prints("unwedge\n");
}

#[test]
fn a_link_is_replaced_and_its_target_is_kept() {
    script("mkdir d; echo mine >other; ln -s ../other d/unwedge; unwedge install d; d/unwedge cat other")
        .exits(0)
        .prints("mine\n");
}

#[test]
fn a_full_volume_keeps_the_old_copy_and_no_draft() {
    let sandbox =
        Sandbox::new().mounting("mkdir d && mount -t tmpfs -o size=64k,mode=777 none d && echo old >d/unwedge");
    let done = sandbox.run("sh -c 'unwedge install d; echo $?; ls -A d; cat d/unwedge'");
    done.says("cannot install d/unwedge: no space left").prints("125\nunwedge\nold\n");
}

#[test]
fn a_bad_directory_gets_its_reason() {
    run("unwedge install /usr").exits(125).says("cannot install /usr/unwedge: permission denied");
    run("unwedge install /etc/passwd").exits(125).says("it is not a directory");
}

#[test]
fn bash_completes_subcommands_and_their_flags() {
    let text = r#". <(unwedge completions bash)
        try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _unwedge unwedge "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"; }
        try unwedge inj; try unwedge --stop-t; try unwedge inject --und"#;
    script(text).exits(0).prints("inject\n--stop-timeout\n--undo\n");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(run(&format!("unwedge completions {shell}")).exits(0).stdout.contains("entrypoint"), "{shell}");
    }
    run("unwedge completions csh").exits(125).says("bash");
}

#[test]
fn the_manual_page_has_every_flag_that_any_help_has() {
    let page = run("unwedge man").exits(0).stdout.replace(r"\-", "-");
    assert!(page.contains(".TH unwedge 1") && page.contains("Exit codes"));
    let help =
        script("unwedge --help; for one in check show explain inject draft; do unwedge $one --help; done").stdout;
    let flags: Vec<_> = regex::Regex::new("--[a-z-]+").unwrap().find_iter(&help).map(|flag| flag.as_str()).collect();
    assert!(flags.contains(&"--undo"));
    flags.iter().for_each(|flag| assert!(page.contains(flag), "{flag}"));
}
