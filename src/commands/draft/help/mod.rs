//! `draft --as help`: turns a program's `--help` into rules for its flags. A help text says less than the
//! parser knows, so each guess leans towards accepting.

mod entries;
mod guess;
mod usage;

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use toml::Value as Toml;

use self::entries::Entry;
use self::usage::{Style, Usage};

const PREAMBLE: &str = "# A starter policy, from the program's help. `public` lets a bad value be printed.\n\
    # If the program has a flag that its help hides, add an empty [flag.\"--NAME\"] table for it.\n";

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

/// Returns None if the text lists no flag.
pub fn draft(help: &str) -> Option<String> {
    static COLOURS: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b\[[0-9;]*m|.\x08"));
    // A help text that was copied from a web page has no-break spaces.
    let help = COLOURS.replace_all(help, "").replace('\u{a0}', " ");
    let usage = Usage::of(&help);
    let entries = entries::read(&help, usage.style);
    if entries.is_empty() {
        return None;
    }
    let guesser = guess::Guesser::new(usage.style, &entries);
    let mut rules: IndexMap<&str, Vec<String>> = IndexMap::new();
    for entry in &entries {
        let aliases = Toml::from(entry.names[1..].to_vec());
        let aliases = (entry.names.len() > 1).then(|| format!("aliases = {aliases}"));
        rules.insert(&entry.names[0], aliases.into_iter().chain(guesser.settings(entry)).collect());
    }
    let mut policy = format!("{PREAMBLE}\n[command]\n{}\n", usage.settings().join("\n"));
    for (name, settings) in rules {
        policy += &format!("\n[flag.{}]\n", Toml::from(name));
        policy.extend(settings.iter().map(|line| format!("{line}\n")));
    }
    let mentioned = mentioned(&help, &entries, usage.style);
    if !mentioned.is_empty() {
        policy += "\n# The help mentions these without listing them, so they may be hidden flags.\n";
        policy.extend(mentioned.iter().map(|name| format!("[flag.{}]\n", Toml::from(*name))));
    }
    Some(policy)
}

fn mentioned<'a>(help: &'a str, entries: &[Entry], style: Style) -> indexmap::IndexSet<&'a str> {
    static LONG: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:^|[^\w-])(--[A-Za-z](?:[\w.-]*\w)?)"));
    let listed: std::collections::HashSet<&str> =
        entries.iter().flat_map(|entry| &entry.names).map(|name| name.trim_start_matches('-')).collect();
    let is_listed = |name: &str| {
        let name = &name[2..];
        listed.contains(name)
            || style == Style::Kingpin && name.strip_prefix("no-").is_some_and(|on| listed.contains(on))
    };
    LONG.captures_iter(help).filter_map(|found| Some(found.get(1)?.as_str())).filter(|name| !is_listed(name)).collect()
}
