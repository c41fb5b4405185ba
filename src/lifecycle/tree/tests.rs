//! Trees as scripts really make them.

use libc::{SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};

use super::*;

/// One process a line: `PID PARENT NAME`, and then any of `&` (in the background), `waits`, `busy`,
/// `inherited`, `interactive`, `traps` (catches the usual stop signals), `sigint` (catches that alone), `<PIPE` and `>PIPE`.
fn tree(lines: &str) -> Tree {
    let member = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        let has = |word| words.contains(&word);
        let mask = |word, signals: &[i32]| if has(word) { signals.iter().map(|&number| bit(number)).sum() } else { 0 };
        let pipes = |mark| words.iter().filter_map(|word| word.strip_prefix(mark)).map(str::to_owned).collect();
        Member {
            pid: words[0].parse().unwrap(),
            parent: words[1].parse().unwrap(),
            group: if has("interactive") { 1 } else { 2 },
            name: words[2].to_owned(),
            threads: 1,
            ignored: mask("&", &[SIGINT]) | mask("interactive", &[SIGTSTP]),
            caught: mask("traps", &[SIGINT, SIGQUIT, SIGTERM, SIGWINCH]) | mask("sigint", &[SIGINT]),
            is_waiting: (has("waits") || has("busy")).then_some(has("waits")),
            was_inherited: has("inherited"),
            inputs: pipes('<'),
            outputs: pipes('>'),
            ..Member::default()
        }
    };
    Tree::new(lines.split(';').map(member).collect())
}

#[test]
fn a_process_behind_scripts_and_wrappers_is_the_program() {
    for lines in [
        "9 1 java",
        "9 1 java; 10 9 helm",
        "2 1 sh waits; 3 2 tini; 9 3 java",
        "2 1 sh waits; 9 2 java &",
        "2 1 launcher waits; 9 2 java",
        "2 1 bash waits; 9 2 java >p; 10 2 tee <p",
        "2 1 sh waits; 3 2 tail &; 9 2 java",
        "9 1 java; 3 9 tail & inherited",
    ] {
        assert!(is_the_program(&tree(lines), 9), "{lines}");
    }
}

#[test]
fn no_process_is_the_program_while_another_could_be() {
    for lines in [
        "2 1 sh waits; 3 2 timeout; 9 3 java; 4 2 server",
        "2 1 sh waits; 3 2 java &; 9 2 java",
        "9 1 java; 3 9 server inherited",
        "9 1 java; 3 9 python3 &",
        "2 1 server; 9 2 java",
        "2 1 sleep; 9 1 java &",
        "2 1 sleep; 9 2 java &",
        "2 1 sh waits; 9 2 java &; 3 2 sleep",
        "2 1 sh busy; 9 2 java &",
        "2 1 sh waits; 3 2 sh & waits; 4 3 sleep &; 9 2 java",
        "2 1 bash interactive waits; 9 2 java",
        "2 1 server",
    ] {
        assert!(!is_the_program(&tree(lines), 9), "{lines}");
    }
}

#[test]
fn the_images_signal_reaches_the_program_behind_a_shell_and_not_its_workers_or_helpers() {
    let recipients = |lines, number, is_verdict| programs_behind_shells(&tree(lines), number, is_verdict);
    assert_eq!(recipients("2 1 bash; 3 2 java &; 4 2 nginx traps; 5 4 nginx traps; 6 2 tee", SIGQUIT, false), [4]);
    assert_eq!(recipients("2 1 sh; 3 2 server &; 4 2 sleep", SIGQUIT, false), [4, 3]);
    assert_eq!(recipients("2 1 sh; 3 2 httpd traps; 4 2 helper", SIGWINCH, false), [3]);
    assert_eq!(recipients("2 1 nginx traps; 3 2 nginx traps", SIGQUIT, true), [2]);
    assert_eq!(recipients("2 1 sh traps; 3 2 nginx traps", SIGQUIT, true), [2]);
    assert_eq!(recipients("2 1 sh traps; 3 2 postgres traps", SIGINT, false), [2]);
    assert_eq!(recipients("2 1 sh traps; 3 2 postgres traps", SIGINT, true), [3]);
    assert_eq!(recipients("2 1 sh sigint; 3 2 postgres traps", SIGINT, false), [3]);
}

#[test]
fn a_reader_is_left_to_the_end_of_its_input_only_if_that_end_will_come() {
    let kinds = |lines| {
        let readers = readers(&tree(lines));
        [2, 3, 4].map(|pid| readers.get(&pid).copied())
    };
    assert_eq!(kinds("2 1 app >p; 3 1 shipper <p >q; 4 1 tee <q"), [None, Some(Reader::Fed), Some(Reader::Fed)]);
    assert_eq!(kinds("3 1 server <p; 4 1 tee <q"), [None, Some(Reader::Unfed), Some(Reader::Filter)]);
    assert_eq!(kinds("2 1 tail >p; 3 1 server <p >q; 4 1 tee <q"), [None, None, Some(Reader::Fed)]);
    assert_eq!(kinds("2 1 a <q >p; 3 1 b <p >q; 4 1 cat <r >r"), [None; 3]);
}
