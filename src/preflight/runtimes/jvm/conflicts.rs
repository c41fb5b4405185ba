//! Options that are each valid, but that the JVM refuses together.

use indexmap::IndexMap;

use super::sources::{Launch, Opt};
use super::values::{bytes, shown};
use crate::preflight::Finding;

const COLLECTORS: [&str; 7] =
    ["UseSerialGC", "UseParallelGC", "UseG1GC", "UseZGC", "UseShenandoahGC", "UseEpsilonGC", "UseConcMarkSweepGC"];

pub fn check(launch: &Launch) -> Vec<Finding> {
    let found = heap_order(launch).into_iter().chain(two_collectors(launch));
    found.map(|finding| launch.unless_overridden(finding)).collect()
}

fn heap_order(launch: &Launch) -> Option<Finding> {
    let last = |names: [&'static str; 2]| {
        let mut options = launch.options.iter().rev();
        let (option, name) =
            options.find_map(|option| Some((option, names.into_iter().find(|name| option.text.starts_with(name))?)))?;
        Some((option, shown(option, name), bytes(&option.text[name.len()..])?))
    };
    let (initial, initial_text, initial_bytes) = last(["-Xms", "-XX:InitialHeapSize="])?;
    let (most, most_text, most_bytes) = last(["-Xmx", "-XX:MaxHeapSize="])?;
    // The JVM adjusts a size that an -XX option in one of its variables gives, but never goes below -Xms.
    let is_adjusted = |option: &Opt| option.text.starts_with("-XX:") && option.is_read_by_jvm();
    if !initial.text.starts_with("-Xms") && (is_adjusted(initial) || is_adjusted(most)) {
        return None;
    }
    // A maximum that is too small for any heap has a finding of its own.
    (initial_bytes > most_bytes && most_bytes >= 1 << 20).then(|| {
        let message =
            format!("the initial heap, {initial_text}, is above the maximum, {most_text}{}", elsewhere(most, initial));
        initial.refused(message).fix("lower the first, or raise the second")
    })
}

fn two_collectors(launch: &Launch) -> Option<Finding> {
    let mut chosen = IndexMap::new();
    for option in &launch.options {
        let switch = |sign: &str| option.text.strip_prefix(sign).filter(|name| COLLECTORS.contains(name));
        if let Some(name) = switch("-XX:+") {
            chosen.insert(name, option);
        } else if let Some(name) = switch("-XX:-") {
            chosen.shift_remove(name);
        }
    }
    // A lenient JVM passes over the collector that it no longer has.
    if launch.is_lenient {
        chosen.shift_remove("UseConcMarkSweepGC");
    }
    let (first, second) = (chosen.get_index(0)?.1, chosen.get_index(1)?.1);
    let message = format!(
        "{} chooses a second garbage collector, beside {}{}",
        second.text,
        first.text,
        elsewhere(first, second)
    );
    Some(second.refused(message).fix("keep one of them"))
}

/// Says where `other` is, unless that is the place which the finding about `blamed` names anyway.
fn elsewhere(other: &Opt, blamed: &Opt) -> String {
    if other.source == blamed.source { String::new() } else { format!(" in {}", other.source) }
}
