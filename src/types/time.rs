//! Durations, in each runtime's spelling, and dates.

use super::rule::Dialect;
use super::{Mismatch, Number};

/// Reads a duration, in seconds.
pub fn duration(value: &str, dialect: Option<Dialect>) -> Result<Number, Mismatch> {
    let human = |value| humantime::parse_duration(value).ok().map(|span| span.as_secs_f64());
    let (seconds, what) = match dialect {
        Some(Dialect::Go) => (go(value), "a Go duration such as 15s or 1h30m"),
        Some(Dialect::Humantime) => (human(value), "a duration such as 15s or 2h 30min"),
        Some(Dialect::Iso8601) => (iso8601(value), "an ISO 8601 duration such as PT15S"),
        Some(Dialect::Hocon) => (hocon(value), "a HOCON duration such as 15s or 5 minutes"),
        Some(_) => (value.parse::<i64>().ok().map(|millis| millis as f64 / 1e3), "a whole number of milliseconds"),
        None => {
            let spaced = || human(value).filter(|_| value.trim() == value);
            (go(value).or_else(spaced).or_else(|| iso8601(value)), "a duration such as 15s or 1h30m")
        }
    };
    let lacks_unit = value.parse::<f64>().is_ok() && !matches!(dialect, Some(Dialect::Millis | Dialect::Iso8601));
    let hint = lacks_unit.then_some("add a unit, as in 15s");
    seconds.map(Number::Float).ok_or_else(|| Mismatch::not(value, what).hinting(hint))
}

fn signed(value: &str) -> (f64, &str) {
    value.strip_prefix('-').map_or((1.0, value.strip_prefix('+').unwrap_or(value)), |rest| (-1.0, rest))
}

/// Splits "1h30m" into (1, "h") and (30, "m").
fn terms(mut rest: &str, is_digit: fn(char) -> bool) -> Option<Vec<(f64, &str)>> {
    let mut terms = Vec::new();
    while !rest.is_empty() {
        let (digits, after) = rest.split_at(rest.find(|c| !is_digit(c))?);
        let (unit, after) = after.split_at(after.find(is_digit).unwrap_or(after.len()));
        terms.push((digits.replace(',', ".").parse().ok()?, unit));
        rest = after;
    }
    Some(terms)
}

/// Reads a duration as Go's time.ParseDuration does.
pub fn go(value: &str) -> Option<f64> {
    let (sign, rest) = signed(value);
    if rest == "0" {
        return Some(0.0);
    }
    let nanos = |(count, unit): (f64, &str)| match unit {
        "ns" => Some(count),
        "us" | "µs" | "μs" => Some(count * 1e3),
        "ms" => Some(count * 1e6),
        "s" => Some(count * 1e9),
        "m" => Some(count * 60e9),
        "h" => Some(count * 3600e9),
        _ => None,
    };
    let total: f64 = terms(rest, |c| c.is_ascii_digit() || c == '.')?.into_iter().map(nanos).sum::<Option<_>>()?;
    (!rest.is_empty() && total <= i64::MAX as f64).then_some(sign * total / 1e9)
}

/// Reads a duration as Lightbend Config's getDuration does. A bare number is milliseconds.
fn hocon(value: &str) -> Option<f64> {
    let value = value.trim();
    let (count, unit) = value.split_at(value.trim_end_matches(char::is_alphabetic).len());
    let seconds = match if unit.len() > 2 { unit.strip_suffix('s').unwrap_or(unit) } else { unit } {
        "ns" | "nano" | "nanosecond" => 1e-9,
        "us" | "micro" | "microsecond" => 1e-6,
        "" | "ms" | "milli" | "millisecond" => 1e-3,
        "s" | "second" => 1.0,
        "m" | "minute" => 60.0,
        "h" | "hour" => 3600.0,
        "d" | "day" => 86_400.0,
        _ => return None,
    };
    Some(count.trim().parse::<f64>().ok()? * seconds)
}

/// Reads an ISO 8601 duration, with the signs and lower case that Java's Duration.parse also accepts.
fn iso8601(value: &str) -> Option<f64> {
    const DAY: f64 = 86_400.0;
    let upper = value.to_ascii_uppercase();
    let (sign, rest) = signed(&upper);
    let rest = rest.strip_prefix('P').filter(|rest| !rest.is_empty() && !rest.ends_with('T'))?;
    let (date, time) = rest.split_once('T').unwrap_or((rest, ""));
    let seconds = |part, units: &[(&str, f64)]| -> Option<f64> {
        // Each unit may come once, in order.
        let mut units = units.iter();
        let terms = terms(part, |c| c.is_ascii_digit() || ".,+-".contains(c))?.into_iter();
        terms.map(|(count, unit)| Some(count * units.find(|known| known.0 == unit)?.1)).sum()
    };
    let date = seconds(date, &[("Y", 365.0 * DAY), ("M", 30.0 * DAY), ("W", 7.0 * DAY), ("D", DAY)])?;
    Some(sign * (date + seconds(time, &[("H", 3600.0), ("M", 60.0), ("S", 1.0)])?))
}

pub fn date(value: &str, dialect: Option<Dialect>) -> Result<(), Mismatch> {
    // TOML's dates are RFC 3339's, with the time and the offset optional.
    let parsed = value.parse::<toml::value::Datetime>().ok().filter(|parsed| parsed.date.is_some());
    match (parsed, dialect) {
        (Some(_), None) => Ok(()),
        (Some(parsed), _) if parsed.offset.is_some() && value.as_bytes().get(16) == Some(&b':') => Ok(()),
        (_, None) => Err(Mismatch::not(value, "a date such as 2025-04-23 or 2025-04-23T12:00:00Z")),
        _ => Err(Mismatch::not(value, "an RFC 3339 time such as 2025-04-23T12:00:00Z")),
    }
}
