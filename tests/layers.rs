//! Each layer of `src/` uses only the layers below it.
#![allow(clippy::unwrap_used)]

use std::path::{Path, PathBuf};

use regex::Regex;

/// From the top down. A module may use those on its own line that come after it, and all on later lines.
const LAYERS: [&[&str]; 9] = [
    &["cluster", "commands", "cli"],
    &["supervise"],
    &["report"],
    &["preflight", "kube", "diagnose"],
    &["policy"],
    &["types", "document"],
    &["lifecycle"],
    &["sys"],
    &["text", "fault"],
];
/// These pairs stand side by side in the layout, so neither uses the other.
const APART: [(&str, &str); 2] = [("preflight", "diagnose"), ("kube", "diagnose")];

fn rank(module: &str) -> Option<usize> {
    LAYERS.concat().iter().position(|known| *known == module)
}

/// The modules that `text`, a file at `depth` below `src/`, uses against the layout.
fn upward_imports(module: &str, depth: usize, text: &str) -> Vec<String> {
    let from_root = format!(r"\b(?:crate::|(?:super::){{{depth},}})(\{{[^;]*|\w+)");
    let paths: Vec<&str> =
        Regex::new(&from_root).unwrap().captures_iter(text).map(|path| path.get(1).unwrap().as_str()).collect();
    let names = paths.into_iter().flat_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let is_upward = |name: &&str| rank(name).is_some() && rank(name) < rank(module) || APART.contains(&(module, name));
    names.filter(is_upward).map(str::to_owned).collect()
}

/// Each file below `src/`, with its top-level module and how many `super`s lead from it to the crate's root.
fn files() -> Vec<(PathBuf, String, usize)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let describe = |path: PathBuf| {
        let relative = path.strip_prefix(&root).unwrap().with_extension("");
        let parts: Vec<&str> =
            relative.iter().map(|part| part.to_str().unwrap()).filter(|&part| part != "mod").collect();
        (path.clone(), parts[0].to_owned(), parts.len())
    };
    let all = glob::glob(root.join("**/*.rs").to_str().unwrap()).unwrap().map(Result::unwrap).map(describe);
    all.filter(|(_, module, _)| !["lib", "main", "bin"].contains(&module.as_str())).collect()
}

/// The files outside `allowed` that have a match of `pattern`, other than in a comment.
fn files_with(pattern: &str, is_allowed: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let pattern = Regex::new(pattern).unwrap();
    let has_it = |path: &PathBuf| {
        let text = std::fs::read_to_string(path).unwrap();
        text.lines().any(|line| !line.trim_start().starts_with("//") && pattern.is_match(line))
    };
    files().into_iter().filter(|(_, module, _)| !is_allowed(module)).map(|(path, ..)| path).filter(has_it).collect()
}

#[test]
fn no_import_points_upward() {
    let files = files();
    assert!(files.len() > 100);
    for (path, module, depth) in files {
        assert!(rank(&module).is_some(), "{module} has no place in the layout");
        let upward = upward_imports(&module, depth, &std::fs::read_to_string(&path).unwrap());
        assert!(upward.is_empty(), "{} uses {upward:?}", path.display());
    }
}

#[test]
fn an_upward_import_is_seen_however_it_is_written() {
    for text in ["use crate::report::log;", "use crate::{text,\n report};", "super::super::report::log::warn()"] {
        assert_eq!(upward_imports("policy", 2, text), ["report"], "{text}");
    }
    assert!(upward_imports("policy", 2, "use crate::{document, text}; use super::report;").is_empty());
}

#[test]
fn only_sys_opens_proc_and_starts_threads() {
    let none: [PathBuf; 0] = [];
    assert_eq!(files_with(r#"(read\w*|open|lines)\((&?format!\()?"/proc|"/proc/net"#, |module| module == "sys"), none);
    let mut starters = files_with(r"thread::Builder", |module| module == "sys");
    starters.retain(|path| !path.parent().unwrap().ends_with("tests"));
    assert_eq!(starters, none);
}

#[test]
fn diagnosis_sends_no_signal_and_the_lifecycle_reads_no_clock_and_knows_no_runtime() {
    let none: [PathBuf; 0] = [];
    assert_eq!(files_with(r"signal::send|\.signal\(|libc::kill", |module| module != "diagnose"), none);
    let mut impure = files_with(r"Instant::now|\.elapsed\(|std::fs|(?i)jvm", |module| module != "lifecycle");
    impure.retain(|path| !path.to_string_lossy().ends_with("tests.rs") && !path.ends_with("properties.rs"));
    assert_eq!(impure, none);
}
