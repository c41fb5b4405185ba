//! Integers, floats, ports and Kubernetes quantities.

use std::cmp::Ordering;

use super::rule::Dialect;
use super::{Checked, Mismatch};

/// A number to compare. Integers are kept exact, since a float cannot tell 2^63 from 2^63 - 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    pub fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(left), Self::Int(right)) => Some(left.cmp(&right)),
            _ => self.approximate().partial_cmp(&other.approximate()),
        }
    }

    /// An integer's product is rounded up, and exact for a factor of up to six decimals.
    pub fn times(self, factor: f64) -> Self {
        const SCALE: i128 = 1_000_000;
        match self {
            Self::Int(whole) => {
                let product = whole.saturating_mul((factor * SCALE as f64).round() as i128);
                Self::Int(product.saturating_add(SCALE - 1).div_euclid(SCALE))
            }
            Self::Float(real) => Self::Float(real * factor),
        }
    }

    pub fn approximate(self) -> f64 {
        match self {
            Self::Int(whole) => whole as f64,
            Self::Float(real) => real,
        }
    }
}

pub fn int(value: &str, dialect: Option<Dialect>) -> Checked {
    let digits = value.strip_prefix(['+', '-']).unwrap_or(value);
    if digits.is_empty() || !digits.chars().all(|c| c.is_ascii_digit()) {
        // Java reads the digits of every script.
        if dialect == Some(Dialect::Java) && !digits.is_empty() && digits.chars().all(char::is_numeric) {
            return Ok(None);
        }
        let is_exponent = value.contains(['e', 'E']) && whole_float(value).is_some();
        let hint =
            "write it out in digits (1e+06 is 1000000), and quote it in the chart's values, or Helm renders it so";
        return Err(Mismatch::not(value, "an integer").hinting(is_exponent.then_some(hint)));
    }
    let whole = value.parse().ok().filter(|whole| (i128::from(i64::MIN)..=u64::MAX.into()).contains(whole));
    whole.map(|whole| Some(Number::Int(whole))).ok_or_else(|| Mismatch::new(value, "does not fit in 64 bits"))
}

/// Reads the spellings that Go's flags take besides plain digits, such as 0x1F, 0o17 and 1_000.
pub fn go_int(value: &str) -> Option<Number> {
    let digits = value.strip_prefix(['+', '-']).unwrap_or(value).to_ascii_lowercase();
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let (rest, radix) = prefixes.iter().find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, *radix)))?;
    if digits.split('_').any(str::is_empty) || rest.contains(['+', '-']) {
        return None;
    }
    let whole = i128::from(u64::from_str_radix(&rest.replace('_', ""), radix).ok()?);
    Some(Number::Int(if value.starts_with('-') { -whole } else { whole }))
}

pub fn go_float(value: &str) -> Result<Number, Mismatch> {
    value.parse().ok().map(Number::Float).or_else(|| go_int(value)).ok_or_else(|| Mismatch::not(value, "a number"))
}

/// Reads a size as the JVM reads that of -Xmx.
pub fn jvm_size(value: &str) -> Result<Number, Mismatch> {
    let lower = value.to_ascii_lowercase();
    let units = [("k", 10), ("m", 20), ("g", 30), ("t", 40), ("", 0)];
    let bytes = units.iter().find_map(|(unit, shift)| {
        let digits = lower.strip_suffix(unit).filter(|digits| !digits.contains('+'))?;
        let count = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
        Some(i128::from(count.ok()?) << shift)
    });
    bytes.map(Number::Int).ok_or_else(|| Mismatch::not(value, "a JVM size: a whole number, with k, m, g, t or no unit"))
}

/// The integer that a float such as 1e+06 or 30.0 spells exactly.
pub fn whole_float(value: &str) -> Option<i64> {
    let real: f64 = value.parse().ok()?;
    (real.fract() == 0.0 && real.abs() < 2_f64.powi(53)).then_some(real as i64)
}

pub fn float(value: &str) -> Result<Number, Mismatch> {
    let real = value.parse().ok().filter(|real: &f64| real.is_finite());
    real.map(Number::Float).ok_or_else(|| Mismatch::not(value, "a number"))
}

/// Reads a port number. 0 passes, since to a server it means "any free port".
pub fn port(value: &str) -> Result<Number, Mismatch> {
    let port = value.parse::<u16>().map_err(|_| Mismatch::not(value, "a port number from 0 to 65535"))?;
    Ok(Number::Int(port.into()))
}

pub fn quantity(value: &str) -> Result<Number, Mismatch> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let (digits, suffix) =
        value.split_at(value.find(|c| !matches!(c, '0'..='9' | '.' | '+' | '-')).unwrap_or(value.len()));
    let step = |units: &[&str]| units.iter().position(|unit| *unit == suffix).map(|index| index as i32);
    let real = || -> Option<f64> {
        if let Some(step) = step(&BINARY) {
            return Some(digits.parse::<f64>().ok()? * 1024_f64.powi(step + 1));
        }
        let exponent =
            step(&DECIMAL).map(|step| 3 * (step - 3)).or_else(|| suffix.strip_prefix(['e', 'E'])?.parse().ok())?;
        format!("{digits}e{exponent}").parse().ok()
    };
    real().map(Number::Float).ok_or_else(|| Mismatch::not(value, "a Kubernetes quantity such as 500m or 512Mi"))
}
