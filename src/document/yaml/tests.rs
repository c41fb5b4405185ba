//! The shortcut, held against the full parser.

use fastrand::Rng;

use super::{Builder, Value, shortcut};
use crate::document::{Format, MAX_DEPTH, Node, Stream};

const KEYS: [&str; 12] = [
    "a",
    "name",
    "b c",
    "x.y/z",
    "1",
    "é",
    "\"q\"",
    "'s t'",
    "-k",
    "u:v",
    "null",
    "a-rather-long-key-that-is-not-inline",
];
/// A `>` at the start of a line stands for the indentation of what is inside.
const VALUES: [&str; 34] = [
    "",
    "x",
    "two words",
    "12",
    "-1.5",
    "no",
    "~",
    "--flag=a,b",
    "http://h:1/#f",
    "é 世 [a] {b}",
    "\"\"",
    "\"a: #b\"",
    "'it''s'",
    "\"tab\\t\\u00e9\"",
    "'one\n>two\n\n>three'",
    "\"one\\\n>two\"",
    "one\n>two\n\n\n>- three",
    "|\n>text\n",
    "|\n>one\n\n>  two\n>\t# three\n>\n>  ",
    "|-\n>a: b\n>c",
    "|+\n>kept\n\n",
    "|\n\n>late",
    "|1 # c\n>  deep",
    "|",
    ">\n>one\n>two\n\n> three",
    ">-\n>one",
    "[]",
    "{}",
    "[a, \"b\", 'c' , 1, -x, d e,]",
    "{a: 1, \"b\": [c, {d: e:f}], g: h#i }",
    "x # comment",
    "# comment",
    "\n>below",
    "\n>\"below\"",
];
const NOISE: [&str; 40] = [
    " ", " ", "  ", "\n", "\n", "\n ", "\t", "\r", ":", ": ", "-", "- ", "#", " #", "?", "? ", ",", "[", "]", "{", "}",
    "\"", "'", "\\", "|", ">", "&a ", "*a", "!t ", "%", "@", "<<: ", "\n---", "\n...", "---", "a", "\0", "\u{85}",
    "\u{feff}", "\u{a0}",
];

fn write_block(rng: &mut Rng, text: &mut String, column: usize, is_list: bool, depth: usize) {
    let first = rng.usize(..KEYS.len());
    for index in 0..rng.usize(1..4) {
        if text.ends_with('\n') || text.is_empty() {
            *text += ["", "", "", "", "\n", "   \n", "# c\n", "     # c: d\n"][rng.usize(..8)];
            *text += &" ".repeat(column);
        }
        *text += &if is_list { "-".to_owned() } else { format!("{}:", KEYS[(first + index) % KEYS.len()]) };
        let (inner, is_inner_list) = (column + rng.usize(2..5), rng.bool());
        if depth == 0 || rng.bool() {
            let value = VALUES[rng.usize(..VALUES.len())].replace("\n>", &format!("\n{}", " ".repeat(inner)));
            *text += &format!(" {value}\n");
        } else if is_list && rng.u8(..4) > 0 {
            *text += &" ".repeat(inner - column - 1);
            write_block(rng, text, inner, is_inner_list, depth - 1);
        } else {
            *text += ["\n", "\n", "  \n", " # c\n"][rng.usize(..4)];
            let is_level = !is_list && is_inner_list && rng.bool();
            write_block(rng, text, if is_level { column } else { inner }, is_inner_list, depth - 1);
        }
    }
}

fn damage(rng: &mut Rng, text: &mut String) {
    let at = text.floor_char_boundary(rng.usize(..=text.len()));
    match rng.u8(..8) {
        0 => text.truncate(at),
        1..3 if at < text.len() => _ = text.remove(at),
        _ => text.insert_str(at, NOISE[rng.usize(..NOISE.len())]),
    }
}

/// Whether the shortcut reads it. If so, it must agree with the full parser.
fn is_read(text: &str) -> bool {
    let Some(quick) = shortcut::read(text) else { return false };
    let mut builder = Builder { budget: usize::MAX, ..Builder::default() };
    let full = builder.build(text);
    assert_eq!((full.as_ref(), &builder.problems[..]), (Ok(&quick), &[][..]), "{text:?}");
    assert!(full.is_ok_and(|full| keys(&full) == keys(&quick)), "{text:?}");
    true
}

fn keys(node: &Node) -> Vec<&str> {
    match &node.value {
        Value::List(items) => items.iter().flat_map(keys).collect(),
        _ => node.entries().flat_map(|(key, entry)| [vec![key], keys(&entry.node)].concat()).collect(),
    }
}

#[test]
fn the_shortcut_agrees_with_the_full_parser_on_sound_and_damaged_text() {
    const ROUNDS: u64 = 20_000;
    let (mut sound, mut damaged) = (0, 0);
    for seed in 0..ROUNDS {
        let rng = &mut Rng::with_seed(seed);
        let mut text = ["", "---\n", "# c\n--- # d\n"][rng.usize(..3)].to_owned();
        let (column, is_list, depth) = (rng.usize(..2), rng.bool(), rng.usize(..4));
        write_block(rng, &mut text, column, is_list, depth);
        sound += u64::from(is_read(&text));
        for _ in 0..3 {
            damage(rng, &mut text);
            damaged += u64::from(is_read(&text));
        }
    }
    assert!(sound > ROUNDS * 3 / 4 && damaged > ROUNDS / 2, "it read only {sound} and {damaged}");
}

#[test]
fn the_shortcut_agrees_with_the_full_parser_on_every_short_text() {
    const SYMBOLS: [&str; 14] = ["b", " ", "\n", "\n ", ":", "-", "#", "\"", "'", "|", ">", ",", "]", "}"];
    const PLACES: [&str; 7] = ["", "a: ", "- ", "- a: ", "a: [", "a: {b: ", "a: |\n x"];
    let mut texts: Vec<String> = PLACES.map(Into::into).into();
    for _ in 0..4 {
        texts = texts.iter().flat_map(|text| SYMBOLS.map(|symbol| [text, symbol].concat())).collect();
        let read = texts.iter().filter(|text| is_read(text)).count();
        assert!(read > texts.len() / 10, "it read only {read} of {}", texts.len());
    }
}

#[test]
fn the_shortcut_agrees_with_the_full_parser_on_the_cases() {
    let mut read = Vec::new();
    for path in glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/**/*.yaml")).unwrap() {
        let bytes = std::fs::read(path.unwrap()).unwrap();
        read.extend(Stream::new(&bytes[..], "f", None, Format::Yaml).flatten().map(|source| is_read(&source.text)));
    }
    assert!(read.iter().filter(|is_read| **is_read).count() > read.len() / 2, "{read:?}");
}

#[test]
fn the_shortcut_leaves_each_limit_to_the_full_parser() {
    type Shape = fn(usize) -> String;
    let shapes: [(Shape, usize); 4] = [
        (|depth| "- ".repeat(depth) + "x", MAX_DEPTH),
        (|depth| format!("a: {}{}", "[".repeat(depth), "]".repeat(depth)), MAX_DEPTH),
        (|length| "k".repeat(length) + ": x", 1024),
        (|length| format!("a: {{'{}': x}}", "k".repeat(length)), 1024),
    ];
    for (shape, limit) in shapes {
        let read: Vec<_> = (limit - 30..limit + 2).map(|size| is_read(&shape(size))).collect();
        assert_eq!((read.first(), read.last()), (Some(&true), Some(&false)));
    }
}
