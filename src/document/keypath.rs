//! Paths into a document, with wildcards: `spec.containers[*].env`, `servers.*.port`, `**.url`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Node, Span, Value};
use crate::text;

/// A path is cut to this many bytes in a finding.
const MAX_SHOWN: usize = 500;

pub fn join(path: &str, key: &str) -> String {
    let dot = if path.is_empty() { "" } else { "." };
    let joined = [path, dot, &key[..key.floor_char_boundary(MAX_SHOWN)]].concat();
    if joined.len() > MAX_SHOWN { text::clip(&joined, MAX_SHOWN) } else { joined }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Step {
    Key(String),
    Glob(glob::Pattern),
    Index(usize),
    /// `*` or `[*]`: each item or value.
    Each,
    /// `**`: any number of steps.
    Below,
}

#[derive(Debug, Default, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct KeyPath {
    written: String,
    steps: Vec<Step>,
}

impl TryFrom<String> for KeyPath {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let mut steps = Vec::new();
        let mut rest = written.strip_prefix('$').unwrap_or(&written);
        while !rest.is_empty() {
            let wrong = || format!("{} is not a key path such as a.b, a[*].b or a.'b.c'", text::quote(&written));
            let (step, after) = step(rest.strip_prefix('.').unwrap_or(rest)).ok_or_else(wrong)?;
            steps.push(step);
            rest = after;
        }
        if steps.iter().filter(|step| **step == Step::Below).count() > 1 {
            return Err("a key path may have only one **".to_owned());
        }
        Ok(Self { written, steps })
    }
}

fn step(text: &str) -> Option<(Step, &str)> {
    let quoted = |text| ['"', '\''].into_iter().find_map(|mark| str::strip_prefix(text, mark)?.split_once(mark));
    if let Some(inner) = text.strip_prefix('[') {
        if let Some((key, after)) = quoted(inner) {
            return Some((Step::Key(key.to_owned()), after.strip_prefix(']')?));
        }
        let (index, after) = inner.split_once(']')?;
        return Some((if matches!(index, "*" | "") { Step::Each } else { Step::Index(index.parse().ok()?) }, after));
    }
    if let Some((key, after)) = quoted(text) {
        return Some((Step::Key(key.to_owned()), after));
    }
    let (word, after) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    let step = match word {
        "" => return None,
        "*" => Step::Each,
        "**" => Step::Below,
        _ if word.contains('*') => Step::Glob(glob::Pattern::new(word).ok()?),
        _ => Step::Key(word.to_owned()),
    };
    Some((step, after))
}

impl std::fmt::Display for KeyPath {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.written)
    }
}

/// A node, and how it was reached.
#[derive(Clone)]
pub struct Place<'a> {
    pub path: String,
    pub node: &'a Node,
    pub key: Option<Span>,
    pub parent: Option<&'a Node>,
}

impl<'a> Place<'a> {
    pub fn new(path: &str, node: &'a Node) -> Self {
        Self { path: path.to_owned(), node, key: None, parent: None }
    }

    pub fn get(&self, key: &str) -> Option<Self> {
        let entry = self.node.entry(key)?;
        Some(Self { path: join(&self.path, key), node: &entry.node, key: Some(entry.key), parent: Some(self.node) })
    }

    pub fn item(&self, index: usize) -> Option<Self> {
        let node = self.node.items().get(index)?;
        Some(Self { path: format!("{}[{index}]", self.path), node, key: None, parent: Some(self.node) })
    }

    /// Each item of a list, or each value of a map.
    pub fn children(&self) -> impl Iterator<Item = Self> + use<'a, '_> {
        let values = self.node.entries().filter_map(|(key, _)| self.get(key));
        (0..self.node.items().len()).filter_map(|index| self.item(index)).chain(values)
    }

    /// The span for a finding about the entry as a whole: its key, or the node itself if it has no key.
    pub fn head(&self) -> Span {
        self.key.unwrap_or(self.node.span)
    }
}

/// Where one branch of a path ends.
pub enum Reach<'a> {
    Whole(Place<'a>),
    /// The path cannot be followed past `at`. `rest` has the remaining keys, or is None if one is a wildcard.
    Short {
        at: Place<'a>,
        rest: Option<Vec<String>>,
    },
}

impl KeyPath {
    pub fn follow<'a>(&self, from: Place<'a>, ignores_case: bool) -> Vec<Reach<'a>> {
        let mut reached = Vec::new();
        follow(&self.steps, from, ignores_case, &mut reached);
        reached
    }

    /// Splits the path into all but its last step, and that step.
    pub fn split_last(&self) -> (Self, Self) {
        let (most, last) = self.steps.split_at(self.steps.len().saturating_sub(1));
        [most, last].map(|steps| Self { written: String::new(), steps: steps.to_vec() }).into()
    }

    /// The nodes that the whole path leads to.
    pub fn select<'a>(&self, from: Place<'a>, ignores_case: bool) -> impl Iterator<Item = Place<'a>> + use<'a> {
        let whole = |reach| if let Reach::Whole(place) = reach { Some(place) } else { None };
        self.follow(from, ignores_case).into_iter().filter_map(whole)
    }
}

impl Step {
    fn matches(&self, key: &str, ignores_case: bool) -> bool {
        match self {
            Self::Key(own) => own == key || ignores_case && own.eq_ignore_ascii_case(key),
            Self::Glob(pattern) => pattern.matches(key),
            Self::Each => true,
            Self::Index(_) | Self::Below => false,
        }
    }
}

/// The steps that remain after `key`, if it matches. Properties files, and many YAML ones, write several
/// steps as one dotted key.
fn steps_after_key<'s>(steps: &'s [Step], key: &str, ignores_case: bool) -> Option<&'s [Step]> {
    let parts = key.split('.');
    match steps.split_at_checked(parts.clone().count()) {
        Some((own, rest)) if own.iter().zip(parts).all(|(step, part)| step.matches(part, ignores_case)) => Some(rest),
        _ => steps.first()?.matches(key, ignores_case).then(|| &steps[1..]),
    }
}

fn follow<'a>(steps: &[Step], at: Place<'a>, ignores_case: bool, reached: &mut Vec<Reach<'a>>) {
    let Some((first, rest)) = steps.split_first() else { return reached.push(Reach::Whole(at)) };
    let mut next: Vec<(&[Step], Place)> = Vec::with_capacity(1);
    match (first, &at.node.value) {
        (Step::Below, _) => {
            let mut here = Vec::new();
            follow(rest, at.clone(), ignores_case, &mut here);
            reached.extend(here.into_iter().filter(|reach| matches!(reach, Reach::Whole(_))));
            for child in at.children() {
                follow(steps, child, ignores_case, reached);
            }
            return;
        }
        (Step::Each, Value::List(_)) => next.extend(at.children().map(|child| (rest, child))),
        (Step::Index(index), _) => next.extend(at.item(*index).map(|item| (rest, item))),
        (Step::Key(index), Value::List(_)) => {
            next.extend(index.parse().ok().and_then(|i| at.item(i)).map(|i| (rest, i)))
        }
        _ => {
            for (key, _) in at.node.entries() {
                let Some(left) = steps_after_key(steps, key, ignores_case) else { continue };
                next.extend(at.get(key).map(|child| (left, child)));
            }
        }
    }
    let literal = |step: &Step| match step {
        Step::Key(key) => Some(key.clone()),
        Step::Index(index) => Some(index.to_string()),
        _ => None,
    };
    if next.is_empty() {
        return reached.push(Reach::Short { at, rest: steps.iter().map(literal).collect() });
    }
    let is_ambiguous = next.len() > 1;
    let mut found = Vec::new();
    for (left, place) in next {
        follow(left, place, ignores_case, &mut found);
    }
    // A key may be spelled in several ways, such as `a.b` and `a: {b}`. It is missing only if all of them fail.
    if is_ambiguous
        && matches!(first, Step::Key(_))
        && steps.iter().all(|step| matches!(step, Step::Key(_) | Step::Index(_)))
    {
        let is_whole = |reach: &Reach| matches!(reach, Reach::Whole(_));
        if found.iter().any(is_whole) { found.retain(is_whole) } else { found.truncate(1) }
    }
    reached.append(&mut found);
}
