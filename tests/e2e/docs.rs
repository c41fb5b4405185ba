//! The examples in the README and docs/ are run, and their links are followed.

use crate::harness::{Sandbox, source};

fn pages() -> impl Iterator<Item = std::path::PathBuf> {
    std::fs::read_dir(source("docs")).unwrap().map(|entry| entry.unwrap().path()).chain([source("README.md")])
}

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
    let mut commands = 0;
    for path in pages() {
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

/// The anchors that GitHub gives to the headings of a page.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    let is_dropped = |c: char| !c.is_alphanumeric() && !" -_".contains(c);
    headings.map(|heading| heading.to_lowercase().replace(is_dropped, "").replace(' ', "-")).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let link = regex::Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap();
    let mut links = 0;
    for path in pages() {
        let page = std::fs::read_to_string(&path).unwrap();
        for (written, [file, anchor]) in link.captures_iter(&page).map(|found| found.extract()) {
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || anchors(&std::fs::read_to_string(&target).unwrap()).iter().any(|one| one == anchor);
            assert!(target.exists() && (anchor.is_empty() || has_heading()), "{}: {written}", path.display());
            links += 1;
        }
    }
    assert!(links > 0);
}
