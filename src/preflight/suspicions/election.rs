//! The durations of a leader election, in an order that Kubernetes' client libraries refuse.

use indexmap::IndexMap;

use super::Setting;
use crate::document::{Environment, Location};
use crate::policy::{Policy, RuleId};
use crate::preflight::Finding;
use crate::preflight::arguments::{election_switch, flags};
use crate::types;

/// How the names end, from the longest duration to the shortest.
const ENDINGS: [&str; 3] = ["leaseduration", "renewdeadline", "retryperiod"];
/// A retry may come this much later than its period.
const JITTER: f64 = 1.2;

struct Timing<'a> {
    name: &'a str,
    written: &'a str,
    amount: f64,
    location: &'a Location,
}

pub fn check(policy: &Policy, env: &Environment, setting: &Setting) -> Vec<Finding> {
    // If the policy declares a variable, its own comparisons decide.
    let variables = env.iter().filter(|(name, variable)| !variable.is_secret && !policy.env.contains_key(*name));
    let variables =
        variables.filter_map(|(name, variable)| Some((name, variable.value.as_deref()?, &variable.location)));
    let arguments = flags(&setting.command).filter_map(|flag| {
        let word = Some(&setting.command[flag.index]).filter(|word| !word.is_secret)?;
        Some((flag.written, flag.value?, &word.location))
    });
    // The settings of one election share the beginning of their names.
    let mut elections = IndexMap::<String, [Option<Timing>; 3]>::new();
    for (name, written, location) in variables.chain(arguments) {
        if !written.starts_with(|c: char| c.is_ascii_digit()) || written.len() > 24 {
            continue;
        }
        let plain = name.to_ascii_lowercase().replace(['-', '_', '.'], "");
        let Some((rank, at)) = ENDINGS.iter().enumerate().find_map(|(rank, ending)| Some((rank, plain.find(ending)?)))
        else {
            continue;
        };
        let unit = plain[at + ENDINGS[rank].len()..].trim_start_matches("duration");
        let amount = types::go_seconds(written).or_else(|| written.parse().ok());
        // A bare number is in a unit that only the program knows, so it is compared only with its like.
        let election = format!("{} {unit} {}", &plain[..at], written.ends_with(char::is_alphabetic));
        elections.entry(election).or_default()[rank] = amount.map(|amount| Timing { name, written, amount, location });
    }
    if elections.is_empty() || election_switch(&setting.command).is_some_and(|switch| switch.is_off()) {
        return Vec::new();
    }
    let check = |[lease, renew, retry]: &[Option<Timing>; 3]| [order(lease, renew, 1.0), order(renew, retry, JITTER)];
    elections.values().flat_map(check).flatten().collect()
}

fn order(longer: &Option<Timing>, shorter: &Option<Timing>, factor: f64) -> Option<Finding> {
    let (longer, shorter) = longer.as_ref().zip(shorter.as_ref())?;
    // Zero often asks for the default.
    if longer.amount > shorter.amount * factor || longer.amount == 0.0 {
        return None;
    }
    let times = if factor > 1.0 { format!("{factor} times ") } else { String::new() };
    let message =
        format!("is {}, but must be longer than {times}{}, which is {}", longer.written, shorter.name, shorter.written);
    let finding = Finding::new(RuleId::LeaseOrder, longer.name, message).at(longer.location.clone());
    let fix = "make the lease the longest and the retry period the shortest, as in 15s, 10s and 2s";
    Some(finding.cause("leader election refuses to start").fix(fix))
}
