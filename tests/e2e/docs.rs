//! The examples in the README and docs/ are run.

use crate::harness::{Sandbox, source};

/// Each fenced block of a page: its info string and its text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// `...` in `pattern` stands for any text.
fn fits(pattern: &str, text: &str) -> bool {
    let parts: Vec<_> = pattern.split("...").map(regex::escape).collect();
    regex::Regex::new(&format!(r"(?s)\A{}\z", parts.join(".*"))).unwrap().is_match(text)
}

/// A block marked `LANGUAGE file=NAME` is saved under that name. In a `console` block, each `$` line
/// is run and must print what follows it. Any other `toml` block must be a valid policy.
#[test]
fn every_example_does_what_its_page_says() {
    let pages = std::fs::read_dir(source("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut commands = 0;
    for path in pages.chain([source("README.md")]) {
        let (page, mut sandbox) = (std::fs::read_to_string(&path).unwrap(), Sandbox::new());
        for (info, text) in blocks(&page) {
            if let Some((_, name)) = info.split_once(" file=") {
                sandbox = sandbox.file(name, text);
            } else if info == "toml" {
                let done = Sandbox::new().file("p.toml", text).run("unwedge check --policy p.toml");
                assert_ne!(done.code, 125, "{}: {}", path.display(), done.stderr);
            } else if info == "console" {
                for example in format!("\n{text}").split("\n$ ").skip(1) {
                    let (command, wanted) = example.split_once('\n').unwrap_or((example, ""));
                    sandbox = sandbox.file("example.sh", command);
                    let printed = sandbox.run("sh example.sh 2>&1").stdout;
                    assert!(fits(wanted.trim_end(), printed.trim_end()), "{}: {command}\n{printed}", path.display());
                    commands += 1;
                }
            }
        }
    }
    assert!(commands > 0);
}
