//! GOMEMLIMIT and GOGC, as Go's runtime reads them.

use super::{Given, intended_bytes, may_show, spelled};
use crate::policy::RuleId;
use crate::preflight::Finding;
use crate::text;

const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];

pub(super) fn memory_limit(given: &Given) -> Option<Finding> {
    let value = given.value;
    if matches!(value, "" | "off") || is_size(value) {
        return None;
    }
    let message = format!("{} is not a whole number with one of the units {}", shown(given), text::list(UNITS, "or"));
    let fix = match intended_bytes(value).filter(|_| may_show(value, given.is_secret)) {
        Some(bytes) => format!("{}={}", given.name, spelled(bytes, ["B", "KiB", "MiB", "GiB"])),
        None => "write it as in 512MiB or 2GiB, or as off".to_owned(),
    };
    let finding = Finding::new(RuleId::GoOption, given.name, message).fix(fix);
    Some(match value.strip_prefix('+') {
        Some(rest) if is_size(rest) => finding.suspicion().cause("all but the latest releases of Go refuse the sign"),
        _ => finding.cause("a Go program dies on it before main"),
    })
}

pub(super) fn gc_percent(given: &Given) -> Option<Finding> {
    if matches!(given.value, "" | "off") || whole(given.value).is_some_and(|number| i32::try_from(number).is_ok()) {
        return None;
    }
    let finding = Finding::new(RuleId::GoOption, given.name, format!("{} is not a whole number, or off", shown(given)));
    Some(finding.suspicion().cause("Go ignores it without a word, and uses 100").fix("write it as in 50, or as off"))
}

fn is_size(value: &str) -> bool {
    let number = value.trim_end_matches(char::is_alphabetic);
    let unit = &value[number.len()..];
    let power = if unit.is_empty() { Some(0) } else { UNITS.iter().position(|known| *known == unit) };
    let bytes = whole(number).zip(power).and_then(|(number, power)| number.checked_mul(1 << (10 * power)));
    bytes.is_some_and(|bytes| bytes >= 0)
}

fn whole(number: &str) -> Option<i64> {
    number.parse().ok().filter(|_| !number.starts_with('+'))
}

fn shown(given: &Given) -> String {
    if may_show(given.value, given.is_secret) { text::quote(given.value) } else { "the value".to_owned() }
}
