//! Changes a YAML or JSON document in place, and leaves every other byte as it is.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::{Document, Node, Source, Span, Value, yaml};

/// Where edits do not work together, each is tried alone. This many are, so that cost stays linear.
const MAX_TRIED_ALONE: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Edit {
    /// Drops the null entry whose key is here, or the null item that is.
    RemoveNull(Span),
    /// Puts a word in the place of a scalar, inside its quotes, or of part of a comment.
    Replace(Span, String),
}

/// The new text, and the edits that are in it. An edit is left out unless the text then reads as
/// exactly the intended tree: removing a null may uncover a merged key, for one.
pub fn apply<'a>(document: &Document, edits: &[&'a Edit]) -> (String, Vec<&'a Edit>) {
    if let Some(text) = verified(document, edits) {
        return (text, edits.to_vec());
    }
    let sound = edits.iter().copied().take(MAX_TRIED_ALONE).filter(|edit| verified(document, &[edit]).is_some());
    let sound: Vec<_> = sound.collect();
    verified(document, &sound).map_or_else(|| (document.sources[0].text.clone(), Vec::new()), |text| (text, sound))
}

fn verified(document: &Document, edits: &[&Edit]) -> Option<String> {
    let text = document.sources[0].text.as_str();
    let mut plan = Plan { text, doomed: HashSet::new(), words: HashMap::new(), cuts: Vec::new() };
    for edit in edits {
        match edit {
            Edit::RemoveNull(span) => _ = plan.doomed.insert(*span),
            Edit::Replace(span, word) => {
                let quote = usize::from(text.get(span.range())?.starts_with(['"', '\'']));
                plan.cuts.push((span.start as usize + quote..span.end as usize - quote, word.clone()));
                plan.words.insert(*span, word);
            }
        }
    }
    let mut intended = document.root.clone()?;
    plan.prune(&mut intended);
    let new = splice(text, plan.cuts)?;
    let reread = yaml::parse(Source::new("", None, new.clone())).root?;
    (serde_json::to_value(reread).ok()? == serde_json::to_value(intended).ok()?).then_some(new)
}

/// None where two cuts overlap. An alias makes one cut come twice.
pub fn splice(text: &str, mut cuts: Vec<(Range<usize>, String)>) -> Option<String> {
    cuts.sort_by_key(|(range, _)| (range.start, range.end));
    cuts.dedup();
    let (mut new, mut at) = (String::new(), 0);
    for (range, put) in cuts {
        new += text.get(at..range.start)?;
        new += &put;
        at = range.end;
    }
    Some(new + text.get(at..)?)
}

struct Plan<'a> {
    text: &'a str,
    doomed: HashSet<Span>,
    words: HashMap<Span, &'a String>,
    cuts: Vec<(Range<usize>, String)>,
}

/// An entry or an item: where it starts and, if it is to go, where it ends.
type Child = (usize, Option<usize>);

impl Plan<'_> {
    /// Makes the tree what the edits intend, and notes the cuts that should do the same to the text.
    fn prune(&mut self, node: &mut Node) {
        let mut children = Vec::new();
        let empty = match &mut node.value {
            Value::Map(map) => {
                children.extend(map.values().map(|entry| self.entry(entry.key, entry.node.span)));
                map.retain(|_, entry| !self.doomed.contains(&entry.key));
                map.values_mut().for_each(|entry| self.prune(&mut entry.node));
                "{}"
            }
            Value::List(items) => {
                children.extend(items.iter().map(|item| self.item(item.span)));
                items.retain(|item| !(item.is_null() && self.doomed.contains(&item.span)));
                items.iter_mut().for_each(|item| self.prune(item));
                "  []"
            }
            value => {
                return self.words.get(&node.span).into_iter().for_each(|word| *value = Value::String((*word).clone()));
            }
        };
        children.sort_unstable();
        let Some(&(first, _)) = children.first().filter(|_| children.iter().any(|(_, end)| end.is_some())) else {
            return;
        };
        if self.text[..first].trim_end().ends_with(['{', '['])
            || self.text[node.span.start as usize..].starts_with(['{', '['])
        {
            self.cut_flow(&children);
        } else {
            self.cut_block(&children, empty);
        }
    }

    fn entry(&self, key: Span, value: Span) -> Child {
        let after_key = self.text[key.end as usize..].trim_start_matches([' ', '\t']);
        let colon = after_key.strip_prefix(':').map_or(key.end as usize, |rest| self.text.len() - rest.len());
        let end = if value.range().is_empty() { colon } else { value.end as usize };
        (key.start as usize, self.doomed.contains(&key).then_some(end))
    }

    fn item(&self, span: Span) -> Child {
        let before = self.text[..span.start as usize].trim_end();
        let start = before.strip_suffix('-').map_or(span.start as usize, str::len);
        let end = if span.range().is_empty() { start + 1 } else { span.end as usize };
        (start, self.doomed.contains(&span).then_some(end))
    }

    /// Each goes with the comma after it, and those at the end with the comma before them.
    fn cut_flow(&mut self, children: &[Child]) {
        let kept = children.iter().rposition(|(_, end)| end.is_none()).map_or(0, |last| last + 1);
        let doomed = children[..kept].windows(2).filter(|pair| pair[0].1.is_some());
        self.cuts.extend(doomed.map(|pair| (pair[0].0..pair[1].0, String::new())));
        if let (Some(&(start, _)), Some(&(_, Some(end)))) = (children.get(kept), children.last()) {
            let start = self.text[..start].trim_end().strip_suffix(',').map_or(start, str::len);
            let comma = usize::from(kept == 0 && self.text[end..].starts_with(','));
            self.cuts.push((start..end + comma, String::new()));
        }
    }

    fn cut_block(&mut self, children: &[Child], empty: &str) {
        let is_emptied = children.iter().all(|(_, end)| end.is_some());
        for (index, &(start, end)) in children.iter().enumerate() {
            let Some(end) = end else { continue };
            let line_start = self.text[..start].rfind('\n').map_or(0, |at| at + 1);
            let line_end = self.text[end..].find('\n').map_or(self.text.len(), |at| end + at + 1);
            let (lead, comment) = (&self.text[line_start..start], self.text[end..line_end].trim_start());
            let next = children.get(index + 1).filter(|next| next.1.is_none());
            let next = next.and_then(|next| self.text.get(end..next.0)).filter(|gap| gap.trim().is_empty());
            self.cuts.push(match next {
                _ if is_emptied && index == 0 => (start..end, empty.to_owned()),
                _ if !comment.is_empty() => (start..line_end - comment.len(), String::new()),
                _ if lead.trim().is_empty() => (line_start..line_end, String::new()),
                // It shares its line with a dash, which the next entry takes over.
                Some(gap) => (start..end + gap.len(), String::new()),
                None => (line_start + lead.trim_end().len()..end, String::new()),
            });
        }
    }
}
