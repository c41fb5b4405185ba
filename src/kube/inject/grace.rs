//! How long a container has between the kubelet's SIGTERM and its SIGKILL.

use std::time::Duration;

use serde_json::Value;

use super::words;

const DEFAULT_GRACE_SECONDS: u64 = 30;
/// Two seconds for the diagnosis, and one to report it.
pub const RESERVE: Duration = Duration::from_secs(3);

pub struct Grace {
    pub period: Duration,
    /// What the preStop hook is sure to take of it.
    pub sleep: Duration,
    /// The hook may take longer.
    pub has_other_hook: bool,
}

impl Grace {
    pub fn of(pod: &Value, container: &Value) -> Self {
        let period = pod["terminationGracePeriodSeconds"].as_u64().unwrap_or(DEFAULT_GRACE_SECONDS);
        let hook = &container["lifecycle"]["preStop"];
        let (sleep, is_all) = match hook["sleep"]["seconds"].as_u64() {
            Some(seconds) => (Duration::from_secs(seconds), true),
            None if hook.is_null() => (Duration::ZERO, true),
            None => sleep_in_command(&words(&hook["exec"], "command")),
        };
        Self { period: Duration::from_secs(period), sleep, has_other_hook: !is_all }
    }

    /// The longest stop timeout that fits, in whole seconds.
    pub fn longest_timeout(&self) -> Option<Duration> {
        let seconds = self.period.saturating_sub(self.sleep).saturating_sub(RESERVE).as_secs();
        (seconds > 0).then_some(Duration::from_secs(seconds))
    }
}

/// The time that it surely sleeps, and whether it does nothing else. Too high a figure would have a
/// healthy child killed early, so a sleep that may not run does not count.
fn sleep_in_command(words: &[String]) -> (Duration, bool) {
    let is_script_flag = |flag: &String| flag.starts_with('-') && !flag.starts_with("--") && flag.contains('c');
    match words.split_first().map(|(program, rest)| (program.rsplit('/').next().unwrap_or_default(), rest)) {
        Some(("exec" | "env" | "busybox", rest)) => sleep_in_command(rest),
        Some(("sleep", operands)) => match operands.iter().map(|operand| interval(operand)).collect::<Option<Vec<_>>>()
        {
            Some(spans) => (spans.into_iter().fold(Duration::ZERO, Duration::saturating_add), true),
            None => (Duration::ZERO, false),
        },
        Some(("sh" | "bash" | "ash" | "dash" | "zsh", rest)) => match rest.iter().position(is_script_flag) {
            Some(flag) => sleep_in_script(rest.get(flag + 1).map_or("", String::as_str)),
            None => (Duration::ZERO, false),
        },
        _ => (Duration::ZERO, false),
    }
}

fn sleep_in_script(script: &str) -> (Duration, bool) {
    let (mut total, mut is_all, mut depth) = (Duration::ZERO, true, 0_usize);
    let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    for statement in lines.flat_map(|line| line.split(';')).flat_map(|list| list.split("&&")) {
        let mut words = shlex::split(statement.split("||").next().unwrap_or_default()).unwrap_or_default();
        words.retain(|word| !matches!(word.as_str(), "then" | "else" | "do"));
        match words.first().map(String::as_str) {
            None => continue,
            Some("if" | "case" | "while" | "until" | "for") => depth += 1,
            Some("fi" | "esac" | "done") => depth = depth.saturating_sub(1),
            _ => {}
        }
        let (sleep, is_sleep) = if depth == 0 { sleep_in_command(&words) } else { (Duration::ZERO, false) };
        (total, is_all) = (total.saturating_add(sleep), is_all && is_sleep);
    }
    (total, is_all)
}

/// As sleep(1) reads it: `5`, `0.5`, `2m`.
fn interval(operand: &str) -> Option<Duration> {
    let units = [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86400.0), ("", 1.0)];
    let (number, unit) = units.iter().find_map(|(suffix, unit)| Some((operand.strip_suffix(suffix)?, unit)))?;
    Duration::try_from_secs_f64(number.parse::<f64>().ok()? * unit).ok()
}
