//! The recorded verdicts of the library, and the behaviour that they leave open.

mod limits;
mod random;

use serde_json::{Value as Json, json};

use crate::document::{Context, Document, Flaw, Lookup, Source, Value};

const UNSET: Context = Context { variable: &|_| Lookup::Unset, reads_files: true, resolves: true };

fn read_in(text: &str, context: &Context) -> Document {
    super::parse(Source::new("main.conf", None, text.to_owned()), context)
}

fn read(text: &str) -> Document {
    read_in(text, &UNSET)
}

fn read_beside(text: &str, files: &Json, context: &Context) -> Document {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files.as_object().into_iter().flatten() {
        let path = directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text.as_str().unwrap()).unwrap();
    }
    // Tests share a working directory, which is where `file(...)` looks.
    let text = text.replace("file(\"", &format!("file(\"{}/", directory.path().display()));
    super::parse(Source::new("main.conf", Some(directory.path().join("main.conf")), text), context)
}

/// Each problem's flaw, line and key.
fn faults(document: &Document) -> Vec<(Flaw, usize, &str)> {
    let faults = document.problems.iter().map(|problem| {
        let line = document.sources[problem.span.source as usize].line_at(problem.span.start as usize).0;
        (problem.flaw, line, problem.key.as_ref().map_or("", |(path, _)| path))
    });
    faults.collect()
}

#[test]
fn every_recorded_verdict_is_matched() {
    for line in include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/hocon/verdicts.jsonl")).lines() {
        let case: Json = serde_json::from_str(line).unwrap();
        let variable = |name: &str| case["env"][name].as_str().map_or(Lookup::Unset, Lookup::Set);
        let context = Context { variable: &variable, reads_files: true, resolves: true };
        let document = read_beside(case["text"].as_str().unwrap(), &case["files"], &context);
        let fault = document.problems.first().filter(|problem| problem.flaw != Flaw::Surprise);
        assert_eq!(fault.is_none(), case["verdict"] == "accept", "{line}\n{fault:?}");
        let Some(fault) = fault else {
            assert_eq!(json!(document.root), case["value"], "{line}");
            continue;
        };
        assert_eq!(faults(&document)[0].1, case["fault_line"], "{line}\n{fault:?}");
        let file = &document.sources[fault.span.source as usize].name;
        assert!(file.ends_with(case["fault_file"].as_str().unwrap_or("main.conf")), "{line}");
        assert!(fault.fix.is_some(), "{line}");
        assert_eq!(document.root.is_some(), fault.flaw == Flaw::Unresolved, "{line}");
    }
}

#[test]
fn each_empty_value_is_named() {
    let document = read("k {\n partitions = \n replicas = \n config = {\n }\n}");
    assert_eq!(faults(&document), [(Flaw::Syntax, 2, "k.partitions"), (Flaw::Syntax, 3, "k.replicas")]);
}

#[test]
fn the_line_at_fault_is_the_one_to_change() {
    for (text, line, key) in [
        ("a {\n  b {\n    c = 1\n}\n", 2, "a.b"),
        ("a = [\n  x:1,\n  y\n]", 2, "a"),
        ("a {\n  b = [\n  1\n}\nc = [2]", 2, "a.b"),
        ("a = [\n  { b = 1\n]", 2, "a"),
        ("url =\n  http://host", 2, "url"),
    ] {
        assert_eq!(faults(&read(text)), [(Flaw::Syntax, line, key)], "{text}");
    }
}

#[test]
fn no_part_of_a_value_is_named() {
    for value in ["abc,zzz", "abc,zzz=", "abc,zzz=x*", "a,zzz{zzz=*}", "a{zzz=*}", "\"zzz\\q\"", "\n  zzz=\n"] {
        let document = read(&format!("password = {value}"));
        assert_eq!(faults(&document)[0].2, "password", "{value}");
        assert!(!format!("{:?}", document.problems).contains("zzz"), "{value}");
    }
}

#[test]
fn what_is_silently_lost_is_a_surprise() {
    for text in ["a = b#c", "a = /b//c", "a =\ninclude \"b\""] {
        assert_eq!(faults(&read(text)), [(Flaw::Surprise, 1, "a")], "{text}");
    }
    assert_eq!(faults(&read("a = b #c\nd = e# f\ng = \"h\"#i\nj =\n  include")), []);
}

#[test]
fn an_unresolved_substitution_leaves_the_rest() {
    let document = read("a = ${a} [x]\nb = ${c}\nd = ${b}\ne = 1");
    assert_eq!(faults(&document), [(Flaw::Unresolved, 1, "a"), (Flaw::Unresolved, 2, "b")]);
    assert_eq!(json!(document.root), json!({"a": null, "b": null, "d": null, "e": 1}));
}

#[test]
fn what_cannot_be_known_is_no_problem() {
    for context in [Context { resolves: false, ..UNSET }, Context { variable: &|_| Lookup::Unknown, ..UNSET }] {
        let document = read_in("x = 1\nx = ${?X}", &context);
        assert_eq!(faults(&document), []);
        assert_eq!(document.root.unwrap().get("x").unwrap().value, Value::Unknown);
    }
}

#[test]
fn an_include_out_of_reach_makes_the_document_partial() {
    let no_files = Context { reads_files: false, ..UNSET };
    for (name, context) in [("classpath(\"a\")", UNSET), ("url(\"https://a.invalid\")", UNSET), ("\"a\"", no_files)] {
        let document = read_in(&format!("include required({name})"), &context);
        let flaws: Vec<_> = document.problems.iter().map(|problem| problem.flaw).collect();
        assert!(document.is_partial, "{name}");
        assert_eq!(flaws, Vec::from_iter(context.reads_files.then_some(Flaw::Unresolved)), "{name}");
    }
}

#[test]
fn a_substituted_value_has_the_span_of_its_use() {
    let text = "x = 1\na.b = ${x}";
    let root = read(text).root.unwrap();
    let entry = root.get("a").unwrap().entry("b").unwrap();
    assert_eq!((&text[entry.key.range()], &text[entry.node.span.range()]), ("a.b", "${x}"));
}

#[test]
fn a_cycle_breaks_where_the_library_breaks_it() {
    let document = read("c = ${?a}\na.c = q\na.c = ${c}");
    assert_eq!(json!(document.root), json!({"a": {"c": {"c": "q"}}, "c": {"c": "q"}}));
}

#[test]
fn an_object_that_replaced_a_plain_value_shows_only_plain_fields() {
    let text = |port| format!("p = 1\nssl = off\nssl {{ port = {port}, x = ${{ssl.port}} }}");
    assert_eq!(faults(&read(&text("1"))), []);
    assert_eq!(faults(&read(&text("${p}"))), [(Flaw::Unresolved, 3, "ssl.x")]);
    assert_eq!(json!(read("a = null\na { b = [1], b += 2 }").root), json!({"a": {"b": [1, 2]}}));
}

#[test]
fn an_override_inside_a_joined_object_fails_as_in_the_library() {
    assert_eq!(faults(&read("b {}\na = ${b} {\n k = 1\n k = ${?K}\n}")), [(Flaw::Syntax, 4, "a")]);
    assert_eq!(faults(&read("b {}\na = ${b}\na {\n k = 1\n k = ${?K}\n}")), []);
}
