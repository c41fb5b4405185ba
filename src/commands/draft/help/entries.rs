//! Finds the flags that a help text lists, each with its placeholder and its description.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::regex;
use super::usage::{Style, is_commands_heading};

/// No library indents a flag further than this, and each indents the rest of a description further.
const MAX_INDENTATION: usize = 8;

#[derive(Debug, Default)]
pub struct Entry {
    /// The first is the longest form.
    pub names: Vec<String>,
    /// What follows the last name, with its separator: ` string`, `=5m`, `[=<WHEN>]` or nothing.
    pub placeholder: String,
    /// Its lines, without their indentation.
    pub description: String,
}

pub fn read(help: &str, style: Style) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    // The indentation of the flag whose description is being read.
    let mut open = None;
    let mut is_skipping = false;
    for line in help.lines().filter(|line| !line.trim().is_empty()) {
        let text = line.trim();
        let lead = &line[..line.len() - line.trim_start().len()];
        if lead.is_empty() && text.ends_with(':') {
            // Kingpin lists the flags of each subcommand under it.
            is_skipping =
                text.to_lowercase().starts_with("example") || style == Style::Kingpin && is_commands_heading(line);
        }
        let is_shallow = lead.len() <= MAX_INDENTATION && (!lead.contains('\t') || style == Style::Other);
        if let Some(entry) = entry(text, style).filter(|_| is_shallow && !is_skipping) {
            entries.push(entry);
            open = Some(lead.len());
        } else if let Some(last) = entries.last_mut()
            && open.is_some_and(|own| lead.len() > own || lead.contains('\t'))
        {
            last.description += &format!("\n{text}");
        } else {
            open = None;
        }
    }
    for entry in &mut entries {
        entry.names.extend(aliases(&entry.description));
    }
    without_repeats(entries)
}

fn entry(line: &str, style: Style) -> Option<Entry> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| regex(r"^(--?)(\[no-\])?([\w?@#](?:[\w./-]*\w)?)"));
    static GAP: LazyLock<Regex> = LazyLock::new(|| regex(r"\s{2,}|\t"));
    static NEXT_NAME: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:, ?| / | \| | or )-"));
    let (mut spec, description) = GAP.find(line).map_or((line, ""), |gap| (&line[..gap.start()], &line[gap.end()..]));
    let mut entry = Entry { description: description.to_owned(), ..Entry::default() };
    loop {
        let found = NAME.captures(spec)?;
        entry.names.push(format!("{}{}", &found[1], &found[3]));
        if found.get(2).is_some() && style != Style::Kingpin {
            entry.names.push(format!("--no-{}", &found[3]));
        }
        let rest = &spec[found[0].len()..];
        // A default may hold anything, so no further name is looked for after one.
        let has_default = rest.starts_with('=') && style != Style::Other;
        let next = NEXT_NAME.find(rest).filter(|next| !has_default && NAME.is_match(&rest[next.end() - 1..]));
        let placeholder = &rest[..next.map_or(rest.len(), |next| next.start())];
        if !placeholder.is_empty() {
            entry.placeholder = placeholder.to_owned();
        }
        match next {
            Some(next) => spec = &rest[next.end() - 1..],
            None => break,
        }
    }
    entry.names.sort_by_key(|name| name.len() == 2);
    (entry.placeholder.is_empty() || entry.placeholder.starts_with([' ', '=', '[', '.', '<'])).then_some(entry)
}

/// The further names that clap lists in a description, as in `[aliases: a, b]`.
fn aliases(description: &str) -> Vec<String> {
    static LISTS: LazyLock<Regex> = LazyLock::new(|| regex(r"\[(short\s+)?alias(?:es)?:\s+([^\]]+)\]"));
    let mut names = Vec::new();
    for found in LISTS.captures_iter(description) {
        let dashes = if found.get(1).is_some() { "-" } else { "--" };
        let written = |name: &str| if name.starts_with('-') { name.to_owned() } else { format!("{dashes}{name}") };
        names.extend(
            found[2].split(',').map(|name| written(name.trim())).filter(|name| crate::policy::is_flag_name(name)),
        );
    }
    names
}

/// A line of prose or of an example may begin with a flag too. Of two entries for one flag, the one with a
/// description is kept, and of two with one, the one that looks less like a sentence.
fn without_repeats(entries: Vec<Entry>) -> Vec<Entry> {
    let rank = |entry: &Entry| (entry.description.is_empty(), entry.placeholder.split_whitespace().count().max(1));
    let mut kept: Vec<Entry> = Vec::new();
    let mut places: HashMap<String, usize> = HashMap::new();
    for entry in entries {
        match entry.names.iter().find_map(|name| places.get(name).copied()) {
            Some(place) if rank(&entry) < rank(&kept[place]) && kept[place].names[0] == entry.names[0] => {
                kept[place] = entry
            }
            Some(_) if places.contains_key(&entry.names[0]) => {}
            _ => {
                places.extend(entry.names.iter().map(|name| (name.clone(), kept.len())));
                kept.push(entry);
            }
        }
    }
    kept
}
