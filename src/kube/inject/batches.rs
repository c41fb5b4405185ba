//! Cuts a long List into short ones. Rewriting takes hundreds of times a document's size in memory, so the
//! items are rewritten a few at a time.

use std::ops::Range;

use crate::document::{Document, Node, Source, yaml};
use crate::kube;

const BATCH_BYTES: usize = 16 << 10;

/// Some neighbouring items of a List, and the text that makes them a List of their own.
pub struct Batch {
    pub range: Range<usize>,
    head: String,
    tail: &'static str,
}

impl Batch {
    pub fn document(&self, whole: &Source) -> Document {
        let text = [&self.head, &whole.text[self.range.clone()], self.tail].concat();
        let mut source = Source::new(&whole.name, None, text);
        source.lines_before = whole.line_at(self.range.start).0.saturating_sub(1 + self.head.matches('\n').count());
        yaml::parse(source)
    }

    /// Takes the items out of the rewritten document.
    pub fn items<'a>(&self, rewritten: &'a str) -> Option<&'a str> {
        rewritten.strip_prefix(&self.head)?.strip_suffix(self.tail)
    }
}

/// Returns None for a short document, for one that is no List, and for items that mean something else once
/// they are parted, as when one has an alias of another.
pub fn of(document: &Document) -> Option<Vec<Batch>> {
    let source = &document.sources[0];
    let root = document.root.as_ref().filter(|root| source.text.len() > 2 * BATCH_BYTES && kube::is_list(root))?;
    let items = root.items_at(&["items"]);
    let is_flow = source.text.get(root.get("items")?.span.start as usize..)?.starts_with('[');
    let start = |item: &Node| {
        let at = item.span.start as usize;
        let line = source.line_at(at).1.start;
        if is_flow { Some(at) } else { (source.text.get(line..at)?.trim_ascii() == "-").then_some(line) }
    };
    let mut cuts = vec![(0, start(items.first()?)?)];
    for (index, item) in items.iter().enumerate() {
        if item.span.start as usize >= cuts.last()?.1 + BATCH_BYTES {
            cuts.extend(start(item).map(|at| (index, at)));
        }
    }
    let last = items.last()?.span.start;
    let next_key = root.entries().map(|(_, entry)| entry.key.start).filter(|key| *key > last).min();
    let end = next_key.map_or(source.text.len(), |key| key as usize);
    cuts.push((items.len(), end));

    let [version, kind] = ["apiVersion", "kind"].map(|key| serde_json::json!(root.get(key)));
    let batch = |((first, start), (next, end)): ((usize, usize), (usize, usize))| {
        let text = source.text.get(start..end)?;
        let batch = if is_flow {
            // After the last item stand the list's bracket, and perhaps the document's own brace.
            let text = if next == items.len() { &text[..text.rfind(']')?] } else { text };
            let indentation = source.text[..start].rsplit(|c| c != ' ').next()?;
            let head = format!("{{\"apiVersion\": {version}, \"kind\": {kind}, \"items\": [\n{indentation}");
            Batch { range: start..start + text.rfind('}')? + 1, head, tail: "]}" }
        } else {
            Batch { range: start..end, head: format!("apiVersion: {version}\nkind: {kind}\nitems:\n"), tail: "" }
        };
        let has_crlf = source.text[source.line_at(start).1.end..].starts_with('\r');
        let batch = if has_crlf { Batch { head: batch.head.replace('\n', "\r\n"), ..batch } } else { batch };
        let alone = batch.document(source).root?;
        (serde_json::json!(alone.get("items")) == serde_json::json!(items[first..next])).then_some(batch)
    };
    cuts.iter().copied().zip(cuts.iter().copied().skip(1)).map(batch).collect()
}
