//! A JVM heap that may grow past the container's memory limit.

use super::Setting;
use crate::document::{Environment, Lookup};
use crate::policy::RuleId;
use crate::preflight::Finding;
use crate::preflight::runtimes::jvm::bytes;
use crate::preflight::runtimes::jvm::sources::{COMMAND, FIRST, LAST, is_java, takes_value};

/// The variables that start scripts commonly put on the JVM's command line.
const FOR_SCRIPTS: [&str; 12] = [
    "JAVA_OPTS",
    "JAVA_OPTIONS",
    "JAVA_ARGS",
    "JAVA_OPTS_APPEND",
    "JVM_OPTS",
    "JVM_OPTIONS",
    "JVM_ARGS",
    "CATALINA_OPTS",
    "ES_JAVA_OPTS",
    "OPENSEARCH_JAVA_OPTS",
    "LS_JAVA_OPTS",
    "KAFKA_HEAP_OPTS",
];

/// What one source of options says of the heap.
#[derive(Clone, Copy)]
enum Heap<'a> {
    Of { bytes: u64, source: &'a str },
    Unknown,
}

pub fn check(env: &Environment, setting: &Setting) -> Option<Finding> {
    let limit = setting.memory_limit?;
    let heap = of_variable(LAST, env)
        .or_else(|| of_command(env, setting))
        .or_else(|| FIRST.iter().rev().find_map(|name| of_variable(name, env)));
    let Heap::Of { bytes, source } = heap? else { return None };
    (bytes > limit).then(|| {
        let message = format!("the JVM's heap may grow to {}, above the memory limit of {}", size(bytes), size(limit));
        Finding::new(RuleId::JvmHeap, source, message)
            .at(env.get(source).map(|variable| variable.location.clone()).unwrap_or_default())
            .cause("the kernel kills it once the heap has grown, with no OutOfMemoryError")
            .fix("replace -Xmx with -XX:MaxRAMPercentage=75, or raise the limit")
    })
}

fn of_variable<'a>(name: &'a str, env: &Environment) -> Option<Heap<'a>> {
    match env.lookup(name) {
        Lookup::Set(options) => words(options).rev().find_map(|option| of_option(option, name)),
        Lookup::Unset => None,
        Lookup::Unknown => Some(Heap::Unknown),
    }
}

fn of_command<'a>(env: &'a Environment, setting: &'a Setting) -> Option<Heap<'a>> {
    let all: Vec<&str> = setting.command.iter().flat_map(|argument| words(&argument.text)).collect();
    let Some(java) = all.iter().rposition(|word| is_java(word)) else {
        return of_script(env, &all);
    };
    let mut heap = None;
    let mut rest = all[java + 1..].iter();
    while let Some(word) = rest.next() {
        let name = word.strip_prefix('$').map(|name| name.trim_matches(['{', '}', '(', ')']));
        match name {
            Some(name) if env.get(name).is_some() => heap = of_variable(name, env).or(heap),
            None if takes_value(word) => {
                rest.next();
            }
            // What follows the jar or the main class is for the program.
            None if !word.starts_with(['-', '@', '\\']) => break,
            _ => heap = of_option(word, COMMAND).or(heap),
        }
    }
    heap
}

/// The heap of a JVM that a script starts. We cannot know which option the script lets win, so the smallest
/// counts.
fn of_script<'a>(env: &'a Environment, command: &[&str]) -> Option<Heap<'a>> {
    // The command sets the heap in a way that we do not follow, as in `export JAVA_OPTS=-Xmx256m; start`.
    if command.iter().any(|word| word.contains("-Xmx") && !word.starts_with("-Xmx")) {
        return Some(Heap::Unknown);
    }
    let passed = command.iter().rev().filter(|word| word.starts_with("-X")).find_map(|word| of_option(word, COMMAND));
    let usual: Vec<_> = FOR_SCRIPTS.iter().filter_map(|name| of_variable(name, env)).chain(passed).collect();
    let others = env.iter().filter(|(name, _)| !FIRST.contains(name)).filter_map(|(name, _)| of_variable(name, env));
    let bytes = |heap: &Heap| if let Heap::Of { bytes, .. } = heap { Some(*bytes) } else { None };
    let usual = usual.into_iter().min_by_key(bytes);
    let other = others.filter_map(|heap| bytes(&heap)).min();
    match (usual, other) {
        // A variable that we do not know of may be the one that this script reads.
        (Some(heap), Some(other)) if Some(other) < bytes(&heap) => Some(Heap::Unknown),
        (None, Some(_)) => Some(Heap::Unknown),
        _ => usual,
    }
}

fn words(options: &str) -> impl DoubleEndedIterator<Item = &str> {
    options.split_whitespace().map(|word| word.trim_matches(['"', '\'']))
}

fn of_option<'a>(option: &str, source: &'a str) -> Option<Heap<'a>> {
    if option.starts_with(['@', '$']) || option.starts_with("-XX:VMOptionsFile=") {
        return Some(Heap::Unknown);
    }
    let given = option.strip_prefix("-Xmx").or_else(|| option.strip_prefix("-XX:MaxHeapSize="))?;
    Some(bytes(given).map_or(Heap::Unknown, |bytes| Heap::Of { bytes, source }))
}

fn size(bytes: u64) -> String {
    if bytes.is_multiple_of(1 << 30) { format!("{} GiB", bytes >> 30) } else { format!("{} MiB", bytes >> 20) }
}
