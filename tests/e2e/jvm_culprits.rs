//! The cause of a JVM's hang names the culprit first and no bystander, with a thread dump or from memory alone.

use serde_json::Value;

use crate::harness::{Sandbox, source};
use crate::jvm_signs::{Classes, DEFAULT_JDK};

const STALL: &str =
    "unwedge --fatal-log '^ready$' --fatal-timeout 2s --stop-timeout 2s --kill-after 100ms --report r.json";
/// Without this, the stacks come from a thread dump.
const FROM_MEMORY: &str = "-XX:+DisableAttachMechanism";
/// Each shape, and the words of its cause in their order.
const SERVICES: [(&str, &[&str]); 12] = [
    (
        "leak",
        &["\"request-1\"", "exportReport", "11 threads", "Semaphore.acquire", "listOrders", "no thread of that pool"],
    ),
    ("abandoned", &["3 threads", "\"importer\" took", "postEntry", "has exited"]),
    ("readers", &["\"route-scanner\"", "TCP connection", "scanRoutes", "\"route-reloader\"", "ReentrantReadWriteLock"]),
    ("queue", &["12 threads", "ArrayBlockingQueue.put", "recordAudit"]),
    ("backlog", &["\"mailer-1\"", "at Services.uploadBacklog", "3 tasks"]),
    ("notify", &["\"publisher\"", "Object.wait", "awaitAck", "publishBatch"]),
    ("retry", &["\"broker-link\"", "at Services.connectWithRetry"]),
    ("future", &["\"migration-1\"", "at Services.migrateSchema", "\"main\""]),
    ("child", &["renderThumbnail", "yes (pid", "full"]),
    ("periodic", &["\"price-refresh\"", "CompletableFuture.get", "lookUpPrice"]),
    ("hook", &["System.exit", "\"closer\"", "awaitTermination", "\"uploader-1\"", "uploadBacklog"]),
    ("returned", &["nothing stands out"]),
];
const VIRTUAL: [(&str, &[&str]); 3] = [
    ("locks", &["deadlock", "\"debit (virtual)\"", "Virtual.transfer"]),
    ("permits", &["60 threads", "(virtual)", "Semaphore", "callBackend", "handleRequest"]),
    (
        "initialiser",
        &["carrier thread is pinned", "1 virtual thread cannot run", "\"loader (virtual)\"", "fetchSettings"],
    ),
];

fn cause(sandbox: &Sandbox) -> String {
    sandbox.json("r.json")["cause"].as_str().unwrap().to_owned()
}

/// A program that has said "ready" may still be on its way to its hang, so it is asked until it has got there.
fn explain_until(sandbox: Sandbox, java: &str, last_word: &str) -> Sandbox {
    let script = format!(
        "{java} >out & until [ -s out ]; do sleep 0.05; done
        for try in $(seq 20); do
            sleep 0.3; unwedge explain --format json $! >r.json; grep '\"cause\"' r.json | grep -qF -- \"$WORD\" && break
        done"
    );
    let sandbox = sandbox.file("script", script).env("WORD", last_word.trim_matches('"'));
    sandbox.run("sh script").exits(0);
    sandbox
}

fn names_in_order(classes: &Classes, java: &str, shapes: &[(&str, &[&str])]) {
    for (shape, words) in shapes {
        let cause = cause(&explain_until(classes.sandbox(), &format!("{java} {shape}"), words[words.len() - 1]));
        let rest = words.iter().try_fold(cause.as_str(), |rest, word| Some(rest.split_once(word)?.1));
        assert!(
            rest.is_some() && !cause.contains("bystander"),
            "{java} {shape}: {words:?} are not in order in: {cause}"
        );
    }
}

#[test]
fn each_culprit_is_named_among_bystanders() {
    let classes = Classes::on_default_jdk("more/Services");
    names_in_order(&classes, "java Services", &SERVICES);
    names_in_order(&classes, "java Services", &[("healthy", &["nothing stands out"])]);
}

#[test]
#[ignore = "needs the JDKs that tests/run installs"]
fn each_culprit_is_named_from_memory_alone_on_jdk_8_to_25() {
    for jdk in [8, 11, 21, 25] {
        names_in_order(&Classes::of("more/Services", jdk), &format!("java {FROM_MEMORY} Services"), &SERVICES);
    }
}

#[test]
fn a_server_that_stalls_is_not_blamed_for_a_main_that_returned() {
    let sandbox = Classes::on_default_jdk("more/Services").sandbox();
    sandbox.run(&format!("{STALL} java Services returned")).exits(123);
    assert!(cause(&sandbox).starts_with("nothing stands out"), "{}", cause(&sandbox));
}

#[test]
#[ignore = "needs the JDKs that tests/run installs"]
fn virtual_threads_and_pinned_carriers_are_named() {
    for jdk in [21, 25] {
        names_in_order(&Classes::of("more/Virtual", jdk), "java Virtual", &VIRTUAL);
    }
}

/// The stack of each thread of the program's pools, by name.
fn stacks(report: &Value) -> Vec<(String, String)> {
    let threads = report["processes"][0]["threads"].as_array().unwrap().iter();
    let stacks = threads.map(|thread| (thread["name"].as_str().unwrap().to_owned(), thread["stack"].to_string()));
    stacks.filter(|(name, _)| name.starts_with("request-") || name.starts_with("bystander-")).collect()
}

#[test]
#[ignore = "needs the JDKs that tests/run installs"]
fn stacks_from_memory_are_those_of_a_dump_whether_interpreted_or_compiled() {
    let compile = "-Xcomp -XX:CompileCommand=quiet '-XX:CompileCommand=compileonly,Services::*' \
        '-XX:CompileCommand=compileonly,java.util.concurrent.*::*'";
    for jdk in [8, 11, DEFAULT_JDK, 21, 25] {
        let classes = Classes::of("more/Services", jdk);
        for options in ["", compile] {
            let [dumped, read] = ["", FROM_MEMORY].map(|source| {
                let java = format!("java {options} {source} Services queue");
                stacks(&explain_until(classes.sandbox(), &java, "each of 12 threads").json("r.json"))
            });
            assert!(dumped.len() > 20 && dumped.iter().all(|(_, stack)| stack.contains("\"line\"")), "{dumped:?}");
            for (dumped, read) in dumped.iter().zip(&read) {
                assert_eq!(dumped, read, "JDK {jdk} {options}");
            }
            assert_eq!(dumped.len(), read.len());
        }
    }
}

#[test]
#[ignore = "needs the JDKs that tests/run installs"]
fn each_reported_hang_has_its_culprit_named() {
    let table = std::fs::read_to_string(source("tests/specimens/reported/specimens.tsv")).unwrap();
    let rows = table.lines().map(|line| Vec::from_iter(line.split('\t'))).filter(|row| row[0].ends_with(".java"));
    let rows = Vec::from_iter(rows);
    assert!(!rows.is_empty());
    let with_paths = |command: &str| {
        [21, 25].iter().fold(command.to_owned(), |command, jdk| {
            command.replace(&format!("$JDK{jdk}"), &format!("{}/{jdk}", std::env::var("UNWEDGE_TEST_JDKS").unwrap()))
        })
    };
    for row in rows {
        let [file, run, build, phase, _, _, must_name] = row[..] else { panic!("{row:?}") };
        let sandbox = Sandbox::new().copy(&format!("tests/specimens/reported/{file}")).prepare(&with_paths(build));
        let (flags, code) =
            if phase == "self-exit" { ("unwedge --wedge-timeout 2s --report r.json", 122) } else { (STALL, 123) };
        sandbox.run(&format!("{flags} {}", with_paths(run))).exits(code);
        let cause = cause(&sandbox);
        assert!(must_name.split('|').all(|word| cause.contains(word)), "{file} lacks one of {must_name}: {cause}");
    }
}
