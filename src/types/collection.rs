//! Lists and maps written on one line or several.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::rule::{EmptyItems, Rule};
use super::{Mismatch, check_part, core, trim};
use crate::text;

pub fn list(rule: &Rule, value: &str) -> Result<(), Mismatch> {
    let separators = rule.separators.as_deref().unwrap_or(",");
    let is_separator = |c| separators.contains(c);
    let items = if rule.empty_items == EmptyItems::Check { value } else { value.trim_end_matches(is_separator) };
    let any = Rule::default();
    let item_rule = rule.item.as_deref().unwrap_or(&any);
    let mut seen = HashSet::new();
    for (item, number) in items.split(is_separator).zip(1..).filter(|_| !items.is_empty()) {
        if rule.empty_items == EmptyItems::Skip && trim(item).is_empty() {
            continue;
        }
        let place = |mismatch: Mismatch| mismatch.within(format!("item {number}"));
        check_part(item_rule, item, true).map_err(place)?;
        if rule.unique && !seen.insert(core(item_rule, trim(item)).unwrap_or(item)) {
            return Err(place(Mismatch::new(item, "repeats an earlier item")));
        }
    }
    Ok(())
}

pub fn map(rule: &Rule, value: &str) -> Result<(), Mismatch> {
    let separators = rule.separators.as_deref().unwrap_or(",\n");
    let mut entries = IndexMap::new();
    for (entry, number) in value.split(|c| separators.contains(c)).filter(|entry| !trim(entry).is_empty()).zip(1..) {
        let Some((key, inner)) = entry.split_once('=') else {
            return Err(match entry == value {
                true => Mismatch::not(value, "a map of key=value pairs"),
                false => Mismatch::not(entry, "a key=value pair").within(format!("entry {number}")),
            });
        };
        // The last of two entries with one key wins, so the first is never read.
        if entries.insert(trim(key), (inner, number)).is_some() && rule.unique {
            return Err(Mismatch::new(key, "repeats an earlier key").within(format!("key {number}")));
        }
    }
    let missing: Vec<_> = rule.required_keys.iter().filter(|key| !entries.contains_key(key.as_str())).collect();
    if !missing.is_empty() {
        return Err(Mismatch::new(value, format!("has no entry for {}", text::list(missing, "or"))));
    }
    entries.into_iter().try_for_each(|(key, (inner, number))| entry(rule, key, inner, number))
}

fn entry(rule: &Rule, key: &str, value: &str, number: usize) -> Result<(), Mismatch> {
    let named = || rule.required_keys.iter().chain(rule.fields.keys());
    let is_named = named().any(|known| known == key);
    let in_key = |mismatch: Mismatch| mismatch.within(format!("key {number}"));
    if !is_named && rule.other_keys == Some(false) {
        return Err(in_key(Mismatch::not(key, &text::list(named().collect::<indexmap::IndexSet<_>>(), "or"))));
    }
    if let Some(key_rule) = &rule.key {
        check_part(key_rule, key, true).map_err(in_key)?;
    }
    if let Some(value_rule) = rule.fields.get(key).or(rule.value.as_deref()) {
        // A key that the rule does not name is part of the value and may be secret, so it is given by its
        // number.
        let place = if is_named { key.to_owned() } else { format!("value {number}") };
        check_part(value_rule, value, true).map_err(|mismatch| mismatch.within(place))?;
    }
    Ok(())
}
