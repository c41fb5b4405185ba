//! What kubectl 1.34 takes and refuses, where each node is reported, and that no text breaks the parser.

use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::document::{Document, Flaw, Format, MAX_DEPTH, Node, Source, Span, Stream, Value};

fn parse(text: &str) -> Document {
    super::parse(Source::new("f", None, text.to_owned()))
}

fn value(text: &str) -> Json {
    let document = parse(text);
    assert_eq!(document.problems, [], "{text:?}");
    serde_json::to_value(document.root).unwrap()
}

#[test]
fn what_kubectl_takes_means_the_same_here() {
    for (written, meant) in [
        ("[kubectl, apply, -f, -]", json!(["kubectl", "apply", "-f", "-"])),
        ("\"a\"#c", json!("a")),
        ("|#c\n  a\n", json!("a\n")),
        ("[a,#c\n  b]", json!(["a", "b"])),
        ("[a,\n\tb]", json!(["a", "b"])),
        ("[a,\nb]", json!(["a", "b"])),
        ("[a:, b:]", json!(["a:", "b:"])),
        ("{\"a\":[1]}", json!({"a": [1]})),
        ("[\"a:, b\", '!,']", json!(["a:, b", "!,"])),
        ("{\"<<\": 1}", json!({"<<": 1})),
        ("|+\n  a\n\n", json!("a\n\n")),
        ("|", json!("")),
    ] {
        assert_eq!(value(&format!("x: {written}")), json!({"x": meant}), "{written:?}");
    }
}

#[test]
fn what_kubectl_refuses_is_explained_on_the_line_at_fault() {
    for (text, line, words) in [
        ("x: a\n\t\ny: 1", 2, "a tab"),
        ("x:\n-\ta", 2, "a tab"),
        ("x: @a", 1, "cannot begin with"),
        ("x: \"a\ny: 1\n", 1, "quote that opens here"),
        ("x: \"a\\", 1, "quote that opens here"),
        ("x: \"\\q\"", 1, "no valid escape"),
        ("x: [a\ny: 1\n", 1, "`[` that opens here"),
        ("x: 1\ny\nz: 1\n", 2, "not `key: value`"),
        ("x: a: b", 1, "a key cannot stand here"),
        ("x:\n  - a\n b: 1\n", 3, "does not belong"),
        ("x: 1\ny: a\x1bb", 2, "control character"),
        ("x: &a.b 1", 1, "the name after"),
        ("x: *a", 1, "names no anchor"),
        ("x: &a [*a]", 1, "inside the node"),
    ] {
        let document = parse(text);
        let [problem] = &document.problems[..] else { panic!("{text:?}: {:?}", document.problems) };
        assert_eq!(document.sources[0].line_at(problem.span.start as usize).0, line, "{text:?}");
        assert!(problem.flaw == Flaw::Syntax && problem.message.contains(words), "{text:?}: {problem:?}");
    }
}

#[test]
fn a_comment_may_touch_a_separator_and_each_document_may_have_a_byte_order_mark() {
    let text = "\u{feff}a: 1\r\n---# c\r\nb: 2\r\n---\r\n# Source: c.yaml\r\n\u{feff}c: 3\r\n";
    let stream = Stream::new(text.as_bytes(), "f", None, Format::Yaml);
    let values: Json = stream.map(|source| value(&source.unwrap().text)).collect();
    assert_eq!(values, json!([{"a": 1}, {"b": 2}, {"c": 3}]));
}

#[test]
fn documents_parted_by_carriage_returns_alone_are_not_dropped_in_silence() {
    assert_eq!(value("# c\r---\ra: 1\rb: 2\r"), json!({"a": 1, "b": 2}));
    assert!(parse("a: 1\r---\rb: 2\r").problems[0].message.contains("a second document"));
}

#[test]
fn json_is_read_as_json_even_where_yaml_would_refuse_it() {
    assert_eq!(value(r#"{"a": "\ud83d\ude00"}"#), json!({"a": "😀"}));
}

#[test]
fn a_scalar_is_located_without_its_anchor_and_tag() {
    let text = "é: [世:, &a !!str one, !, 'two']\r\nb: !!str &b # c\r\n  three\r\nc: |\r\n  four";
    let root = parse(text).root.unwrap();
    let scalars = root.items_at(&["é"]).iter().chain(root.get("b")).chain(root.get("c"));
    let written: Vec<_> = scalars.map(|node| &text[node.span.range()]).collect();
    assert_eq!(written, ["世:", "one", "!", "'two'", "three", "four"]);
}

#[test]
fn nesting_is_taken_up_to_the_limit() {
    for (open, close) in [("- ", ""), ("[", "]"), ("{a: ", "}")] {
        let nested = |depth| parse(&format!("{}x{}", open.repeat(depth), close.repeat(depth)));
        assert_eq!(nested(MAX_DEPTH).problems, []);
        assert_eq!(nested(MAX_DEPTH + 1).problems[0].flaw, Flaw::Limit);
    }
}

#[test]
fn long_tag_directives_are_refused() {
    let text = format!("%TAG !a! {}\n---\nx: !a!b 1\n", "a".repeat(5000));
    assert_eq!(parse(&text).problems[0].flaw, Flaw::Limit);
}

fn spans(node: &Node) -> Vec<Span> {
    let mut all = vec![node.span];
    match &node.value {
        Value::List(items) => all.extend(items.iter().flat_map(spans)),
        Value::Map(map) => all.extend(map.values().flat_map(|entry| [vec![entry.key], spans(&entry.node)].concat())),
        _ => {}
    }
    all
}

/// libyaml-safer panics on some texts, which `events` and `mask` must keep from it.
#[test]
fn any_text_is_read_or_refused_with_every_span_inside_it() {
    let pieces = [
        "a", "é", " ", "\n", "\n ", "\t", "\r", ":", ": ", "- ", "#", "? ", ",", "[", "]", "{", "}", "\"", "'", "\\",
        "\\u", "|", "|+", ">", "&a", "*a", "!", "!!", "!<", "%", "%c3", "%a9", "%TAG ", "%YAML ", "<<: ", "---", "...",
        "\0", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}",
    ];
    for seed in 0..20_000 {
        let mut rng = Rng::with_seed(seed);
        let mut text = rng.choice(["", "a: ", "- ", "[", "{a: "]).unwrap().to_owned();
        text.extend((0..rng.usize(..8)).map(|_| rng.choice(pieces).unwrap()));
        let document = std::panic::catch_unwind(|| parse(&text)).unwrap_or_else(|_| panic!("{text:?}"));
        assert!(document.root.is_some() || !document.problems.is_empty(), "{text:?}");
        let problems = document.problems.iter().map(|problem| problem.span);
        for span in document.root.iter().flat_map(spans).chain(problems) {
            assert!(text.get(span.range()).is_some(), "{text:?}: {span:?}");
        }
    }
}
