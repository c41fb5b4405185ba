use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::edit::Edit;
use super::*;

fn read(format: Format, text: &str) -> Vec<Document> {
    let context = Context { variable: &|_| Lookup::Unset, reads_files: false, resolves: true };
    Stream::new(text.as_bytes(), "f", None, format).map(|source| format.parse(source.unwrap(), &context)).collect()
}

fn value(format: Format, text: &str) -> Json {
    let document = read(format, text).remove(0);
    assert_eq!(document.problems, [], "{text}");
    serde_json::to_value(document.root).unwrap()
}

/// Each problem as "line flaw key".
fn problems(format: Format, text: &str) -> Vec<String> {
    let describe = |document: &Document, problem: &Problem| {
        let flaw = format!("{:?}", problem.flaw);
        let key = problem.key.as_ref().map_or("", |(path, _)| path);
        let line = document.sources[0].line_at(problem.span.start as usize).0;
        format!("{line} {} {key}", flaw.split('(').next().unwrap()).trim().to_owned()
    };
    read(format, text).iter().flat_map(|document| document.problems.iter().map(|p| describe(document, p))).collect()
}

#[test]
fn yaml_scalars_mean_what_kubernetes_reads() {
    let text =
        "[yes, n, 'no', !!str on, ~, 0755, 0x1F, 1_000, -0, 08, 1.10, 1e3, 1.2.3, 12:30, 2025-01-01, !Ref a, -inf]";
    let meant = json!([
        true,
        false,
        "no",
        "on",
        null,
        493,
        31,
        1000,
        0,
        8.0,
        1.1,
        1e3,
        "1.2.3",
        "12:30",
        "2025-01-01",
        null,
        "-inf"
    ]);
    assert_eq!(value(Format::Yaml, text), meant);
}

#[test]
fn own_keys_win_over_merged_ones_and_the_first_merge_over_the_second() {
    let text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  <<: [*a, *b]\n  x: 3\n";
    assert_eq!(value(Format::Yaml, text)["c"], json!({"x": 3, "y": 1, "z": 2}));
}

#[test]
fn a_fault_in_one_yaml_document_hides_none_in_the_next() {
    let text = "# c\n%YAML 1.1\n---\na: [1\n---\r\nb:\r\n- c: 1\r\n  c: 2\r\n...\n\u{feff}---\nd: {{ x }}\n";
    assert_eq!(problems(Format::Yaml, text), ["4 Syntax", "8 Duplicate b[0].c", "11 Syntax"]);
}

#[test]
fn each_format_places_a_repeated_key_and_a_syntax_error() {
    assert_eq!(problems(Format::Json, "{\"a\": [{\"b\": 1,\n\"b\": 2}]}"), ["2 Duplicate a[0].b"]);
    assert_eq!(problems(Format::Json, "{\n\"a\": 1,\n}\n"), ["3 Syntax"]);
    assert_eq!(problems(Format::Json, "\u{feff}{}"), ["1 Surprise"]);
    assert_eq!(problems(Format::Toml, "a = 1\n\na = 2\n"), ["3 Syntax a"]);
    assert_eq!(
        problems(Format::Dotenv, "A=1\nnot a line\nB='x'y\nA=2\nC=\"open\nD=1\n"),
        ["2 Syntax", "3 Syntax", "4 Duplicate A", "5 Syntax"]
    );
}

#[test]
fn depth_and_expansion_are_refused_past_their_limits() {
    let laughs: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    let chain: String = (1..300).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    for (format, text) in [
        (Format::Yaml, format!("a0: &a0 x\n{laughs}")),
        (Format::Yaml, format!("a0: &a0 x\n{chain}")),
        (Format::Yaml, "- ".repeat(100_000)),
        (Format::Yaml, nested.clone()),
        (Format::Json, nested.clone()),
        (Format::Toml, format!("a = {nested}")),
        (Format::Toml, format!("{}a = 1", "a.".repeat(100_000))),
    ] {
        assert!(
            problems(format, &text)[0].ends_with("Limit"),
            "{format:?} {:.20}: {:?}",
            text,
            read(format, &text)[0].problems
        );
    }
}

#[test]
fn dotenv_reads_each_way_of_writing_a_value() {
    for (line, meant) in [
        ("A=b c", "b c"),
        ("export A = b # note", "b"),
        ("A=b#c", "b#c"),
        ("A= # note", ""),
        ("A=$HOME", "$HOME"),
        (r#"A="x\n\"y\" \d" # note"#, "x\n\"y\" \\d"),
        (r"A='x\n #y'", r"x\n #y"),
        ("# note\r\n\r\nA=\"1\r\n2\"\r\n", "1\n2"),
    ] {
        assert_eq!(value(Format::Dotenv, line), json!({"A": meant}), "{line}");
    }
}

#[test]
fn key_paths_take_wildcards_quotes_and_dotted_keys() {
    let document = read(Format::Yaml, "a: [{b: 1}, {c: 2}]\nx.y.z: 3\nx: {w: {db_url: 4}}\n").remove(0);
    let reach = |path: &str| {
        let from = Place::new("", document.root.as_ref().unwrap());
        let reached =
            KeyPath::try_from(path.to_owned()).unwrap().follow(from, false).into_iter().map(|reach| match reach {
                Reach::Whole(place) => place.path,
                Reach::Short { at, rest } => format!("{}!{}", at.path, rest.unwrap_or_default().join(".")),
            });
        reached.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(reach("a[*].b"), "a[0].b a[1]!b");
    assert_eq!(reach("$.a[1].c"), "a[1].c");
    assert_eq!(reach("x.y.z"), "x.y.z");
    assert_eq!(reach("'x.y.z'"), "x.y.z");
    assert_eq!(reach("x.q.r"), "x!q.r");
    assert_eq!(reach("**.*_url"), "x.w.db_url");
    assert!(KeyPath::try_from("a..b".to_owned()).is_err());
}

fn random_text(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..most)).map(|_| *rng.choice(pieces).unwrap()).collect()
}

fn random_tree(rng: &mut Rng, depth: usize) -> Json {
    match rng.usize(..if depth == 0 { 4 } else { 8 }) {
        0 | 1 => Json::Null,
        2 => json!(rng.i32(..)),
        3 => json!(random_text(rng, &["a", " ", "\"", "\\", ",", "]", "é", "\n", "#", ": "], 5)),
        4 => (0..rng.usize(..4)).map(|_| random_tree(rng, depth - 1)).collect(),
        _ => Json::Object((0..rng.usize(..4)).map(|n| (format!("k{n}"), random_tree(rng, depth - 1))).collect()),
    }
}

#[test]
fn random_json_and_dotenv_files_read_back_as_written() {
    for seed in 0..2000 {
        let rng = &mut Rng::with_seed(seed);
        let tree = random_tree(rng, 4);
        assert_eq!(value(Format::Json, &if rng.bool() { format!("{tree:#}") } else { tree.to_string() }), tree);

        let meant = random_text(rng, &["a", " ", "\"", "\\", "'", "=", "é", "\n", " #", "$"], 8);
        let line = format!(
            "{}A={meant:?}{}",
            rng.choice(["", "export ", "\n  "]).unwrap(),
            rng.choice(["", " # c", "\r\n"]).unwrap()
        );
        assert_eq!(value(Format::Dotenv, &line), json!({"A": meant}), "seed {seed}");
    }
}

#[test]
fn any_text_is_cut_without_loss_and_has_its_problems_in_bounds() {
    let pieces = [
        "a", "é", "=", ": ", "- ", "\n", "\r\n", "\"", "'", "[", "]", "{", "}", ",", "---\n", "...\n", "&a ", "*a",
        "#", "|", " ",
    ];
    for seed in 0..5000 {
        let text = random_text(&mut Rng::with_seed(seed), &pieces, 16);
        for format in [Format::Yaml, Format::Json, Format::Toml, Format::Dotenv] {
            let documents = read(format, &text);
            assert_eq!(documents.iter().map(|document| document.sources[0].text.as_str()).collect::<String>(), text);
            for document in documents {
                assert!(document.root.is_some() || !document.problems.is_empty());
                assert!(
                    document.problems.iter().all(|problem| problem.span.end as usize <= document.sources[0].text.len())
                );
            }
        }
    }
}

/// Writes what follows a key's colon or an item's dash, in a random style.
fn write_yaml(rng: &mut Rng, tree: &Json, indent: usize, is_item: bool) -> String {
    let (pad, comment) = (" ".repeat(indent), *rng.choice(&["", "", " # note"]).unwrap());
    let lines: Vec<String> = match tree {
        Json::Null => return format!("{}{comment}\n", rng.choice(["", " ~", " null"]).unwrap()),
        _ if rng.usize(..5) == 0 => vec![],
        Json::Array(items) => {
            items.iter().map(|item| format!("{pad}-{}", write_yaml(rng, item, indent + 2, true))).collect()
        }
        Json::Object(map) => {
            map.iter().map(|(key, inner)| format!("{pad}{key}:{}", write_yaml(rng, inner, indent + 2, false))).collect()
        }
        _ => vec![],
    };
    match lines.concat() {
        none if none.is_empty() => format!(" {tree}{comment}\n"),
        block if is_item && rng.bool() => format!(" {}", block.trim_start()),
        block => format!("{comment}\n{block}"),
    }
}

/// Picks some nulls, and returns the tree without them.
fn pick_nulls(rng: &mut Rng, place: &Place, edits: &mut Vec<Edit>) -> Json {
    let mut kept = Vec::new();
    for child in place.children() {
        match child.node.is_null() && rng.bool() {
            true => edits.push(Edit::RemoveNull(child.head())),
            false => kept.push((child.path.rsplit('.').next().unwrap().to_owned(), pick_nulls(rng, &child, edits))),
        }
    }
    match place.node.value {
        Value::List(_) => kept.into_iter().map(|(_, item)| item).collect(),
        Value::Map(_) => Json::Object(kept.into_iter().collect()),
        _ => serde_json::to_value(place.node).unwrap(),
    }
}

#[test]
fn removing_nulls_changes_no_other_node_and_keeps_every_comment() {
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let tree = random_tree(rng, 4);
        let text = format!("root:{}end: 1\n", write_yaml(rng, &tree, 2, false));
        let text = if rng.bool() { text.replace('\n', "\r\n") } else { text };
        let (document, mut edits) = (read(Format::Yaml, &text).remove(0), Vec::new());
        let intended = pick_nulls(rng, &Place::new("", document.root.as_ref().unwrap()), &mut edits);
        let (new, applied) = edit::apply(&document, &edits.iter().collect::<Vec<_>>());
        assert_eq!((applied.len(), value(Format::Yaml, &new)), (edits.len(), intended), "seed {seed}:\n{text}");
        assert_eq!(new.matches("# note").count(), text.matches("# note").count(), "seed {seed}");
        assert!(!edits.is_empty() || new == text);
    }
}

#[test]
fn a_null_that_hides_a_merged_key_is_not_removed() {
    let document = read(Format::Yaml, "a: &a {x: 1}\nb:\n  <<: *a\n  x:\n  y:\n  z: 1\n").remove(0);
    let key = |name| Edit::RemoveNull(document.root.as_ref().unwrap().get("b").unwrap().entry(name).unwrap().key);
    assert_eq!(edit::apply(&document, &[&key("x"), &key("y")]).0, "a: &a {x: 1}\nb:\n  <<: *a\n  x:\n  z: 1\n");
}

#[test]
fn a_json_integer_past_64_bits_is_read_as_a_float() {
    assert_eq!(value(Format::Json, "[100000000000000000000000]"), json!([1e23]));
}
