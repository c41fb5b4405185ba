//! Documents that are large or hostile, read on a small stack.

use super::*;

fn lines(count: usize, line: impl Fn(usize, usize) -> String) -> String {
    (1..=count).map(|number| line(number, number - 1) + "\n").collect()
}

fn first_flaw(text: String, files: Json) -> Option<Flaw> {
    let read = move || {
        let document = read_beside(&text, &files, &UNSET);
        serde_json::to_string(&document.root).unwrap();
        document.problems.first().map(|problem| problem.flaw)
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(read).unwrap().join().unwrap()
}

#[test]
fn past_a_limit_it_is_refused() {
    let doubling = |first, pattern: &str| {
        format!("a0 = {first}\n{}", lines(80, |n, m| format!("a{n} = {}", pattern.replace('@', &format!("${{a{m}}}")))))
    };
    for text in [
        "a {".repeat(100_000),
        "a = {".repeat(100_000),
        format!("a = {}", "[".repeat(100_000)),
        format!("{}a = 1", "a.".repeat(100_000)),
        lines(5000, |n, m| format!("a{m} = ${{a{n}}}")),
        lines(5000, |n, m| format!("a{m} = 1\na{m} = ${{a{n}.b}} x")),
        format!("x = ${{a0.b}}\n{}", lines(5000, |n, m| format!("a{m} = ${{a{n}}}"))),
        format!("a0 = 1\n{}", lines(300, |n, m| format!("a{n} = [${{a{m}}}]"))),
        doubling("x", "@@"),
        doubling("[x]", "@ @"),
        doubling("x", "{ l = @, r = @ }"),
    ] {
        assert_eq!(first_flaw(text.clone(), json!({})), Some(Flaw::Limit), "{}", &text[..40]);
    }
}

#[test]
fn an_include_bomb_is_refused() {
    let files = (0..30).map(|n| (format!("{n}.conf"), format!("include \"{}.conf\"\n", n + 1).repeat(2)));
    assert_eq!(first_flaw("include \"0.conf\"".into(), files.collect()), Some(Flaw::Limit));
    assert_eq!(first_flaw("include url(\"file:/dev/null\")".into(), json!({})), Some(Flaw::Limit));
}

#[test]
fn long_documents_stay_within_the_limit_on_work() {
    for text in [
        lines(100_000, |n, _| format!("a{n} = {n}")),
        lines(20_000, |n, _| format!("a += {n}")),
        lines(20_000, |n, _| format!("a {{ b{n} = 1 }}")),
        lines(20_000, |n, _| format!("a = ${{?a}} {{ b{n} = 1 }}")),
        lines(20_000, |_, _| "a = ${?a}x".into()),
        lines(20_000, |_, _| "a = ${?X}".into()),
        format!("a0 = 1\n{}", lines(20_000, |n, m| format!("a{n} = ${{a{m}}}"))),
        format!("{}b = 1{}", "a = {".repeat(199), "}".repeat(199)),
    ] {
        assert_eq!(first_flaw(text.clone(), json!({})), None, "{}", &text[..40]);
    }
}
