//! The formats of configuration files, and the editing of manifests.

use unwedge::internals::document::{
    Context, Document, Flaw, Format, Lookup, MAX_DEPTH, Node, Source, Span, Value, yaml,
};
use unwedge::internals::kube::inject::{self, Entrypoint, Plan, Summary};
use unwedge::internals::policy::Layers;

use crate::input;

pub fn hocon(input: &[u8]) {
    let text = input::text(input);
    for resolves in [true, false] {
        read(Format::Hocon, &text, resolves);
    }
}

pub fn dotenv(input: &[u8]) {
    let document = read(Format::Dotenv, &input::text(input), true);
    for (name, entry) in document.root.iter().flat_map(Node::entries) {
        assert_eq!(name, &document.sources[0].text[entry.key.range()]);
    }
}

pub fn properties(input: &[u8]) {
    let document = read(Format::Properties, &input::text(input), true);
    for (name, entry) in document.root.iter().flat_map(Node::entries) {
        for (meant, span) in [(name, entry.key), (entry.node.as_str().unwrap(), entry.node.span)] {
            let written = &document.sources[0].text[span.range()];
            assert!(written.contains('\\') || meant == written, "{written:?} was read as {meant:?}");
        }
    }
}

pub fn pem(input: &[u8]) {
    read(Format::Pem, &input::text(input), true);
}

fn read(format: Format, text: &str, resolves: bool) -> Document {
    let variable = |name: &str| [Lookup::Set("1"), Lookup::Unset, Lookup::Unknown][name.len() % 3];
    let context = Context { variable: &variable, reads_files: false, resolves };
    let document = format.parse(Source::new("input", None, text.to_owned()), &context);
    for problem in &document.problems {
        let first = if let Flaw::Duplicate(first) = problem.flaw { Some(first) } else { None };
        let key = problem.key.as_ref().map(|(_, key)| *key);
        [problem.span].into_iter().chain(first).chain(key).for_each(|span| check_span(&document, span));
    }
    match &document.root {
        Some(root) => check_tree(&document, root, 0),
        None => assert!(!document.problems.is_empty() || document.is_partial, "refused with no reason"),
    }
    document
}

fn check_span(document: &Document, span: Span) {
    assert!(document.sources[span.source as usize].text.get(span.range()).is_some(), "{span:?} is not in the text");
}

fn check_tree(document: &Document, node: &Node, depth: usize) {
    assert!(depth <= MAX_DEPTH + 1);
    check_span(document, node.span);
    match &node.value {
        Value::List(items) => items.iter().for_each(|item| check_tree(document, item, depth + 1)),
        Value::Map(map) => map.values().for_each(|entry| {
            check_span(document, entry.key);
            check_tree(document, &entry.node, depth + 1);
        }),
        _ => {}
    }
}

/// A second injection changes nothing, and undoing gives back the same bytes.
pub fn inject(input: &[u8]) {
    let Ok(original) = str::from_utf8(input) else { return };
    let layers = Layers::new(Vec::new()).unwrap();
    let variables = [("UNWEDGE_STARTUP_TIMEOUT".to_owned(), "30s".to_owned())].into();
    let config = inject::Config { variables, policy: layers.resolve(|_| None).unwrap(), layers };
    let mut plan = Plan::new("localhost/unwedge".to_owned(), config, unwedge::internals::cli::annotate).unwrap();
    plan.entrypoints.push(Entrypoint::parse("/app serve").unwrap());
    plan.uses_image_volume = input.len() % 2 == 1;
    let parse = |text: &str| yaml::parse(Source::new("input", None, text.to_owned()));
    let injected = |text: &str| inject::inject(parse(text), &plan, &mut Summary::default()).ok();
    let undone = |text: &str| inject::undo(parse(text), &[], &mut Summary::default()).ok();
    // The input may hold an injection already.
    let Some(clean) = undone(original) else { return };
    let Some(once) = injected(&clean) else { return };
    assert_eq!(undone(&once), Some(clean));
    assert_eq!(injected(&once), Some(once));
}
