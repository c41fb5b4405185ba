//! What each init does. A script starts as PID 1, so `exec` makes the init PID 1.

pub struct Row {
    pub behaviour: &'static str,
    pub script: &'static str,
    /// Each line of stdout, and the exit code.
    pub ours: &'static str,
    pub original: &'static str,
}

const fn same(behaviour: &'static str, script: &'static str, outcome: &'static str) -> Row {
    Row { behaviour, script, ours: outcome, original: outcome }
}

const fn fixed(behaviour: &'static str, script: &'static str, original: &'static str, ours: &'static str) -> Row {
    Row { behaviour, script, ours, original }
}

#[rustfmt::skip]
pub const TINI: &[Row] = &[
    same("the exit code passes through", "exec tini -- sh -c 'exit 42'", "=> 42"),
    same("a signal is 128+n", "exec tini -- sh -c 'kill -9 $$'", "=> 137"),
    same("-e maps a code, after 128+n", "exec tini -e3 -swe 143 -- sh -c 'kill $$'", "=> 0"),
    same("-e leaves other codes", "exec tini -e 3 -- sh -c 'exit 4'", "=> 4"),
    same("bad usage is 1",
        "for flags in -x --help '-e 256' '-e 1x' '-p TERM' '-p 15' --version; do tini $flags true; echo $?; done; tini -s",
        "1; 1; 1; 1; 1; 1; 1; => 1"),
    same("the version goes to stdout", "tini --version | cut -c1-19", "tini version 0.19.0; => 0"),
    same("help and licence go to stdout", "tini -h >h && tini -l >l && test -s h -a -s l", "=> 0"),
    same("the first -- is removed", "exec tini echo a -- -g -- b", "a -g -- b; => 0"),
    same("a second -- stays", "exec tini -- echo a -- b", "a -- b; => 0"),
    same("POSIXLY_CORRECT keeps a later --", "POSIXLY_CORRECT= exec tini echo a -- b", "a -- b; => 0"),
    same("no word is a subcommand", "echo 'echo mine' >check; chmod +x check; PATH=.:$PATH; exec tini check", "mine; => 0"),
    same("a failed exec is 127, 126 or 1",
        "touch plain; ln -s loop loop; for file in absent ./plain ./loop; do tini $file; echo $?; done",
        "127; 126; 1; => 0"),
    same("the child leads a group, and there is no subreaper", "tini python3 place.py; :", "group; not adopted; => 0"),
    same("-s adopts orphans", "tini -s python3 place.py; :", "group; adopted; => 0"),
    same("an empty TINI_SUBREAPER counts", "TINI_SUBREAPER= tini python3 place.py; :", "group; adopted; => 0"),
    same("only a tini that cannot reap warns",
        "for start in tini 'tini -s' 'env TINI_VERBOSITY=0 tini -v'; do $start true 2>&1 | grep -c \"reaping won't work\"; done; :",
        "1; 0; 0; => 0"),
    same("-w tells of an orphan",
        r#"tini -sw -- sh -c '(sleep 0.1 & echo $! >pid); while [ -e /proc/$(cat pid) ]; do :; done' 2>&1 | grep -c 'Reaped zombie'"#,
        "1; => 0"),
    same("signals are forwarded, less CHLD, TTIN and TTOU", "exec tini python3 echo.py 1 15 17 21 22 28", "1; 15; 28; => 0"),
    same("the child gets the blocked and ignored signals",
        "exec env --block-signal=USR1 --ignore-signal=HUP tini -- grep -oE '(Blk.*200|Ign.*1)$' -c /proc/self/status", "2; => 0"),
    same("-g signals the group",
        "tini -sg -- sh -c 'trap : USR1; python3 worker.py w; :' & await '[ -s w ]'; kill -USR1 $!; wait $!", "w got USR1; => 0"),
    same("an empty TINI_KILL_PROCESS_GROUP counts",
        "TINI_KILL_PROCESS_GROUP= tini -- sh -c 'trap : USR1; python3 worker.py w; :' & await '[ -s w ]'; kill -USR1 $!; wait $!",
        "w got USR1; => 0"),
    same("-p comes when the parent dies",
        "sh -c 'tini -p SIGUSR1 python3 worker.py w; :' & await '[ -s w ]'; kill -9 $!; await 'is_gone $(cat w)'", "w got USR1; => 0"),
    same("outside PID 1, what the child leaves runs on",
        "tini -s -- sh -c 'python3 worker.py w & until [ -s w ]; do :; done'; kill -USR1 $(cat w); await 'is_gone $(cat w)'",
        "w got USR1; => 0"),
    same("outside PID 1, a daemon outlives a stop",
        "tini -s -- sh -c 'setsid python3 worker.py w & wait' & await '[ -s w ]'; kill $!; wait $!; echo $?
        kill -USR1 $(cat w); await 'is_gone $(cat w)'",
        "143; w got USR1; => 0"),
];

#[rustfmt::skip]
pub const DUMB_INIT: &[Row] = &[
    same("the exit code passes through", "exec dumb-init sh -c 'exit 42'", "=> 42"),
    same("flags end at the command", "exec dumb-init -c echo -c -- -v", "-c -- -v; => 0"),
    same("bad usage is 1",
        "for flags in -x --ver --help=1 '-r 15' '-r 0:1' '-r 1:32' '-r TERM:3'; do dumb-init $flags true; echo $?; done; dumb-init -c",
        "1; 1; 1; 1; 1; 1; 1; => 1"),
    same("version and help go to stderr", "dumb-init -V 2>&1 >out; dumb-init --help 2>h >>out && test -s h -a ! -s out", "dumb-init v1.2.5; => 0"),
    same("no word is a subcommand", "echo 'echo mine' >man; chmod +x man; PATH=.:$PATH; exec dumb-init man", "mine; => 0"),
    same("a failed exec is 2", "touch plain; dumb-init ./plain; echo $?; dumb-init absent", "2; => 2"),
    same("the child leads a session", "DUMB_INIT_SETSID=false dumb-init python3 place.py; :", "session; not adopted; => 0"),
    same("a single child stays in the group", "dumb-init --single python3 place.py; :", "shared; not adopted; => 0"),
    same("DUMB_INIT_SETSID=0 is -c", "DUMB_INIT_SETSID=0 exec dumb-init python3 place.py", "shared; adopted; => 0"),
    same("only DUMB_INIT_DEBUG=1 logs",
        "for value in 1 true; do DUMB_INIT_DEBUG=$value dumb-init true 2>log; test -s log; echo $?; done", "0; 1; => 0"),
    same("the child starts with nothing blocked or ignored",
        "exec env --block-signal=USR1 --ignore-signal=HUP,CHLD dumb-init grep -cE 'Sig(Blk|Ign).*0{7}$' /proc/self/status", "2; => 0"),
    same("the parent moves to /",
        r#"exec dumb-init sh -c 'until [ "$(readlink /proc/$PPID/cwd)" = / ]; do :; done; ls row.sh'"#, "row.sh; => 0"),
    same("signals are rewritten or dropped, and the last rule wins",
        "exec dumb-init -r 15:1 --rewrite=15:12 -r2:0 --rew 1:3 python3 echo.py 1 2 15 17", "3; 12; => 0"),
    same("the group is signalled",
        "dumb-init sh -c 'trap : USR1; python3 worker.py w; :' & await '[ -s w ]'; kill -USR1 $!; wait $!", "w got USR1; => 0"),
    same("TSTP stops both, and CONT resumes both",
        r#"dumb-init python3 worker.py w & await '[ -s w ]'; kill -TSTP $!; await '[ $(state $!)$(state $(cat w)) = TT ]'
        kill -CONT $!; await '[ $(state $(cat w)) != T ]'; kill $!; wait $!"#,
        "w drained; => 0"),
    same("outside PID 1, the group gets the rewritten SIGTERM at the end, and a daemon does not",
        "dumb-init -r 15:12 sh -c 'python3 worker.py w 12 & setsid python3 worker.py d & until [ -s w -a -s d ]; do :; done'
        await 'is_gone $(cat w)'; kill -USR1 $(cat d); await 'is_gone $(cat d)'",
        "w drained; d got USR1; => 0"),
    same("outside PID 1, -c stops the child alone",
        "dumb-init -c sh -c 'python3 worker.py w; :' & await '[ -s w ]'; kill $!; wait $!; echo $?
        kill -USR1 $(cat w); await 'is_gone $(cat w)'",
        "143; w got USR1; => 0"),
];

#[rustfmt::skip]
pub const FAULTS: &[Row] = &[
    fixed("a worker behind a shell drains under tini",
        "(await '[ -s w ]'; kill 1) & exec tini -- sh -c 'python3 worker.py w; :'", "=> 143", "w drained; => 143"),
    fixed("a worker behind a shell drains under tini -g",
        "(await '[ -s w ]'; kill 1) & exec tini -g -- sh -c 'python3 worker.py w; :'", "=> 143", "w drained; => 143"),
    fixed("a worker drains under a tini that is neither PID 1 nor a subreaper",
        "tini -- sh -c 'python3 worker.py w; :' & await '[ -s w ]'; kill $!; wait $!", "=> 143", "w drained; => 143"),
    fixed("a worker drains on the rewritten signal",
        "(await '[ -s w ]'; kill 1) & exec dumb-init -r 15:12 sh -c 'python3 worker.py w 12; :'", "=> 140", "w drained; => 140"),
    fixed("a worker drains on the rewritten signal, though only the child was sent it",
        "(await '[ -s w ]'; kill 1) & exec dumb-init -cr 15:12 sh -c 'python3 worker.py w 12; :'", "=> 140", "w drained; => 140"),
    fixed("a helper that is deaf to the rewritten signal gets SIGTERM",
        "(await '[ -s w -a -s h ]'; kill 1) & exec dumb-init -r 15:3 sh -c 'python3 worker.py h & exec python3 worker.py w 3'",
        "w drained; => 0", "w drained; h drained; => 0"),
    fixed("a helper with no handler for a harmless rewritten signal gets SIGTERM",
        r#"(await '[ -s w -a -s h ]'; kill 1) &
        exec dumb-init -r 15:28 sh -c 'python3 worker.py h & trap "exit 5" WINCH; echo >w; wait'"#,
        "=> 5", "h drained; => 5"),
    fixed("flags after the command are the command's", "tini echo a -g; tini sh -c 'echo $1' -- b", "a; => 1", "a -g; b; => 0"),
    fixed("a closed stdin is no failure", "exec tini echo ran <&-", "=> 1", "ran; => 0"),
    fixed("an ignored SIGCHLD does not lose the exit",
        "timeout -s KILL 5 env --ignore-signal=CHLD tini -- sh -c 'exit 9'", "=> 137", "=> 9"),
    fixed("a CRLF shebang is explained",
        r"printf '#!/bin/sh\r\n' >s; chmod +x s; for init in tini dumb-init; do $init ./s 2>&1 | grep -c CRLF; done; :",
        "0; 0; => 0", "1; 1; => 0"),
    fixed("LISTEN_PID names the child",
        r#"for init in tini dumb-init; do
            sh -c 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"' sh $init -- sh -c '[ $LISTEN_PID = $$ ]' 3</dev/null; echo $?; done"#,
        "1; 1; => 0", "0; 0; => 0"),
];
