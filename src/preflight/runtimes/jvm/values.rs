//! Options that no JVM takes as they are written.

use super::sources::{FOR_LAUNCHER, Fault, Launch, Opt};
use crate::policy::Severity;
use crate::preflight::Finding;
use crate::preflight::runtimes::{intended_bytes, is_template, may_show, spelled};
use crate::text;

/// Each option that takes a size, and the least that any release starts with.
const SIZES: [(&str, u64); 15] = [
    ("-Xmx", 1 << 20),
    ("-Xms", 1 << 20),
    ("-Xmn", 1),
    ("-Xss", 128 << 10),
    ("-XX:MaxHeapSize=", 1 << 20),
    ("-XX:InitialHeapSize=", 0),
    ("-XX:NewSize=", 0),
    ("-XX:MaxNewSize=", 0),
    ("-XX:MetaspaceSize=", 0),
    ("-XX:MaxMetaspaceSize=", 0),
    ("-XX:CompressedClassSpaceSize=", 0),
    ("-XX:MaxDirectMemorySize=", 0),
    ("-XX:ReservedCodeCacheSize=", 0),
    ("-XX:G1HeapRegionSize=", 0),
    ("-XX:MaxRAM=", 0),
];
const MAX_STACK_BYTES: u64 = 1 << 30;
/// These options of OpenJ9 only begin as a size does.
const LOOK_ALIKES: [&str; 5] = ["-Xmso", "-Xmns", "-Xmnx", "-Xmxcl", "-Xssi"];
pub const PERCENTAGES: [&str; 3] = ["-XX:MaxRAMPercentage=", "-XX:MinRAMPercentage=", "-XX:InitialRAMPercentage="];
/// The launcher acts on these, and the JVM does not know them.
const LAUNCHER_ONLY: [&str; 6] = ["-jar", "-cp", "-classpath", "-server", "-client", "-version"];
/// On a command line these take the next word as their value. The JVM itself needs `=`.
const MODULE_OPTIONS: [&str; 4] = ["--add-opens", "--add-exports", "--add-modules", "--add-reads"];

pub fn check(option: &Opt, launch: &Launch) -> Option<Finding> {
    // The shell that a script runs in may yet expand it.
    if is_template(&option.text) && !option.is_final || option.text.contains('`') {
        return None;
    }
    if let Some(Fault::OpenQuote) = option.fault {
        return Some(option.refused("has a quote that is never closed".to_owned()).fix("close it, or remove it"));
    }
    let finding = size(option).or_else(|| percentage(option)).or_else(|| misspelt(option));
    match finding {
        // JDK 8 can be told to ignore an -XX option whose value it cannot read.
        Some(finding) if launch.is_lenient && option.text.starts_with("-XX:") => {
            Some(finding.severity(Severity::Warning))
        }
        None if !launch.is_lenient => misplaced(option, launch),
        finding => finding,
    }
}

/// Reads a size as the JVM does: a whole number, with one letter for its unit or none.
pub fn bytes(given: &str) -> Option<u64> {
    let hexadecimal = given.strip_prefix("0x").or_else(|| given.strip_prefix("0X"));
    let (given, radix) = hexadecimal.map_or((given, 10), |digits| (digits, 16));
    let (number, unit) = given.split_at(given.find(|c: char| !c.is_digit(radix)).unwrap_or(given.len()));
    let power = ["", "k", "m", "g", "t"].iter().position(|known| known.eq_ignore_ascii_case(unit))?;
    u64::from_str_radix(number, radix).ok()?.checked_mul(1 << (10 * power))
}

/// The option's name, with its value if that may be printed.
pub fn shown(option: &Opt, name: &str) -> String {
    let value = &option.text[name.len()..];
    if may_show(value, option.is_secret) { option.text.clone() } else { name.trim_end_matches('=').to_owned() }
}

fn size(option: &Opt) -> Option<Finding> {
    let (name, least) = SIZES.into_iter().find(|(name, _)| option.text.starts_with(name))?;
    if LOOK_ALIKES.iter().any(|other| option.text.starts_with(other)) {
        return None;
    }
    let value = &option.text[name.len()..];
    let shown = shown(option, name);
    let example = format!("write it as in {name}512{}", if name == "-Xss" { "k" } else { "m" });
    match bytes(value) {
        // For an initial size or a stack, zero asks for the default.
        Some(0) if matches!(name, "-Xms" | "-Xss") => None,
        Some(bytes) if bytes < least => {
            let reason =
                if value.ends_with(char::is_numeric) { ", since a number with no unit counts bytes" } else { "" };
            Some(option.refused(format!("{shown} is too small{reason}")).fix(example))
        }
        Some(bytes) if name == "-Xss" && bytes > MAX_STACK_BYTES => {
            Some(option.refused(format!("{shown} is too large")).fix(example))
        }
        Some(_) => None,
        None => {
            let meant = intended_bytes(value).filter(|bytes| *bytes >= least && may_show(value, option.is_secret));
            let fix = meant.map_or(example, |bytes| format!("write {name}{}", spelled(bytes, ["", "k", "m", "g"])));
            Some(option.refused(format!("{shown} needs a whole number, with k, m, g or t as its unit")).fix(fix))
        }
    }
}

fn percentage(option: &Opt) -> Option<Finding> {
    let name = PERCENTAGES.into_iter().find(|name| option.text.starts_with(name))?;
    let value = &option.text[name.len()..];
    let number = value.parse::<f64>().ok().or_else(|| Some(bytes(value)? as f64));
    if number.is_some_and(|number| (0.0..=100.0).contains(&number)) {
        return None;
    }
    let message = format!("{} needs a number from 0 to 100, with no % sign", shown(option, name));
    Some(option.refused(message).fix(format!("write it as in {name}75.0")))
}

/// Finds an -XX option that is neither `+NAME`, `-NAME` nor `NAME=VALUE`.
fn misspelt(option: &Opt) -> Option<Finding> {
    let rest = option.text.strip_prefix("-XX:")?;
    let unsigned = rest.strip_prefix(['+', '-']);
    let body = unsigned.unwrap_or(rest);
    let (name, value) = body.split_once('=').map_or((body, None), |(name, value)| (name, Some(value)));
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric()) {
        return None;
    }
    let name = text::clip(name, 60);
    let (message, fix) = match (unsigned, value) {
        (Some(_), Some(_)) => {
            ("has both a sign and a value", "a switch takes only + or -, and any other option only =".to_owned())
        }
        (None, None) => {
            ("has neither a sign nor a value", format!("write -XX:+{name} for a switch, or else give it a value"))
        }
        (None, Some("true" | "false")) if name.starts_with("Use") => {
            ("is a switch", format!("write -XX:+{name} or -XX:-{name}"))
        }
        _ => return None,
    };
    Some(option.refused(format!("-XX:{name} {message}")).fix(fix))
}

/// Finds a word that does not belong in one of the JVM's own variables.
fn misplaced(option: &Opt, launch: &Launch) -> Option<Finding> {
    let text = option.text.as_str();
    let is_read_by_jvm = option.is_read_by_jvm();
    let (message, fix) = if is_read_by_jvm && MODULE_OPTIONS.contains(&text) {
        (format!("{text} needs = before its value here"), format!("write {text}=VALUE"))
    } else if is_read_by_jvm && LAUNCHER_ONLY.contains(&text) || option.source == FOR_LAUNCHER && text == "-jar" {
        (format!("{text} is not allowed in this variable"), "give it on the command line".to_owned())
    } else if option.fault.is_some() {
        let fix = "begin each option with -, and put a value that has a space in it in quotes";
        ("has a word that is not an option".to_owned(), fix.to_owned())
    } else {
        return None;
    };
    // A start script may tell the JVM to ignore what it does not know.
    Some(launch.unless_overridden(option.refused(message).fix(fix)))
}
