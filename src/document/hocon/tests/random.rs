//! Seeded properties: any tree reads back from any style, and any text is read safely.

use fastrand::Rng;

use super::*;
use crate::document::{Node, Span};

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn word(random: &mut Rng) -> String {
    pick(random, &["a", "b", "word", "a.b", "", "é😀", "x # y", "\"q\" \\", "${z}", "1\n2"]).to_owned()
}

fn tree(random: &mut Rng, depth: usize) -> Json {
    match if depth == 0 { 5 } else { random.u8(..if depth < 4 { 7 } else { 4 }) } {
        0 => json!(random.i64(..)),
        1 => json!(Some(random.bool()).filter(|_| random.bool())),
        2 | 3 => json!(word(random)),
        4 => (0..random.u8(..4)).map(|_| tree(random, depth + 1)).collect(),
        _ => (0..random.u8(..4)).map(|_| (word(random), tree(random, depth + 1))).collect(),
    }
}

fn fields(tree: &Json, prefix: &str, random: &mut Rng) -> String {
    let mut text = String::new();
    for (key, value) in tree.as_object().unwrap() {
        let key = format!("{prefix}{}", written(&json!(key), random));
        if value.as_object().is_some_and(|inner| !inner.is_empty()) && random.bool() {
            text += &fields(value, &format!("{key}."), random);
        } else {
            let mark = pick(random, &["=", " : ", " =\n", " "][..3 + usize::from(value.is_object())]);
            text += &format!("{key}{mark}{}{}", written(value, random), pick(random, &[",", "\r\n", " # c\n"]));
        }
    }
    text
}

fn written(tree: &Json, random: &mut Rng) -> String {
    match tree {
        Json::Object(_) => format!("{{{}}}", fields(tree, "", random)),
        Json::Array(items) => {
            let items = items.iter().map(|item| written(item, random) + pick(random, &[",", "\n", "] ["]));
            format!("[{}]", items.collect::<String>())
        }
        Json::String(text) if random.bool() => format!("\"\"\"{text}\"\"\""),
        Json::String(text) if !text.is_empty() && text.chars().all(char::is_alphabetic) => text.clone(),
        _ => tree.to_string(),
    }
}

#[test]
fn a_random_tree_in_a_random_style_reads_back_equal() {
    let random = &mut Rng::with_seed(1);
    for _ in 0..2000 {
        let tree = tree(random, 0);
        let text = fields(&tree, "", random);
        assert_eq!(json!(read(&text).root), tree, "{text}");
    }
}

fn spans(node: &Node) -> Vec<Span> {
    let inner = node.items().iter().chain(node.entries().map(|(_, entry)| &entry.node)).flat_map(spans);
    inner.chain(node.entries().map(|(_, entry)| entry.key)).chain([node.span]).collect()
}

#[test]
fn a_mutated_document_gives_spans_within_it() {
    let random = &mut Rng::with_seed(2);
    let parts: Vec<_> = "{ } [ ] , : = += \" \"\"\" \\ \\u . # \n é ${ ${a} ${?b.a} \nb=${?a}\n".split(' ').collect();
    for _ in 0..10_000 {
        let mut text = fields(&tree(random, 0), "", random);
        for _ in 0..random.u8(1..4) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            text.replace_range(start..text.floor_char_boundary(start + random.usize(..3)), pick(random, &parts));
        }
        let document = read(&text);
        let faults = document.problems.iter().map(|problem| problem.span);
        for span in document.root.iter().flat_map(spans).chain(faults) {
            assert!(text.get(span.range()).is_some(), "{text:?}");
        }
    }
}
