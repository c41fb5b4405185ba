//! How long a container has between the kubelet's SIGTERM and its SIGKILL.

use std::time::Duration;

use serde_json::Value;

use super::shell::{self, Operator};
use super::words;
use crate::text;

const MAX_NESTED_SHELLS: usize = 4;
const DEFAULT_GRACE_SECONDS: u64 = 30;
/// The diagnosis takes up to two seconds, and its report one more.
pub const RESERVE: Duration = Duration::from_secs(3);

pub struct Grace {
    pub period: Duration,
    /// The part of the period that the preStop hook is sure to take.
    pub sleep: Duration,
    /// The hook does more than sleep, so it may take longer.
    pub has_other_hook: bool,
}

impl Grace {
    pub fn of(pod: &Value, container: &Value) -> Self {
        let period = pod["terminationGracePeriodSeconds"].as_u64().unwrap_or(DEFAULT_GRACE_SECONDS);
        let hook = &container["lifecycle"]["preStop"];
        let hook = match hook["sleep"]["seconds"].as_u64() {
            Some(seconds) => Forecast::sleeping(Duration::from_secs(seconds)),
            None if hook.is_null() => Forecast::sleeping(Duration::ZERO),
            None => forecast_command(&words(&hook["exec"], "command"), 0),
        };
        Self { period: Duration::from_secs(period), sleep: hook.sleep, has_other_hook: !hook.only_sleeps }
    }

    /// What is left of the period for the program to stop in.
    pub fn time_left(&self) -> Duration {
        self.period.saturating_sub(self.sleep).saturating_sub(RESERVE)
    }

    /// The longest stop timeout that fits, in whole seconds.
    pub fn longest_timeout(&self) -> Option<Duration> {
        let seconds = self.time_left().as_secs();
        (seconds > 0).then_some(Duration::from_secs(seconds))
    }
}

/// What is known about a command before it runs.
#[derive(Default, Clone, Copy)]
struct Forecast {
    /// Too high a figure would have a healthy child killed early, so a sleep that may not run is left out.
    sleep: Duration,
    only_sleeps: bool,
    succeeds: bool,
}

impl Forecast {
    fn sleeping(sleep: Duration) -> Self {
        Self { sleep, only_sleeps: true, succeeds: true }
    }
}

fn forecast_command(words: &[String], depth: usize) -> Forecast {
    let words = shell::without_prefixes(words);
    if let Some((options, script)) = shell::inline_script(words).filter(|_| depth < MAX_NESTED_SHELLS) {
        return forecast_script(options, script, depth + 1);
    }
    let Some((program, operands)) = words.split_first() else { return Forecast::default() };
    let intervals: Option<Vec<Duration>> = operands.iter().map(|operand| interval(operand)).collect();
    match (shell::file_name(program), intervals) {
        ("sleep", Some(intervals)) if !intervals.is_empty() => {
            Forecast::sleeping(intervals.into_iter().fold(Duration::ZERO, Duration::saturating_add))
        }
        ("true" | ":" | "echo" | "set", _) => Forecast { succeeds: true, ..Forecast::default() },
        _ => Forecast::default(),
    }
}

fn forecast_script(options: &[String], script: &str, depth: usize) -> Forecast {
    let mut whole = Forecast { only_sleeps: true, ..Forecast::default() };
    let mut options = Options::default().with(options);
    let steps = shell::steps(script);
    for list in steps.split_inclusive(|step| matches!(step.operator, Operator::Then | Operator::Background)) {
        let is_background = list.last().is_some_and(|step| step.operator == Operator::Background);
        // These two variables say whether the steps so far are sure to succeed, and which operator joins the next step
        // to them.
        let mut succeeds = true;
        let mut operator = Operator::And;
        for step in list {
            let own = match step.commands.as_slice() {
                [words] if !step.is_compound && !options.runs_nothing => forecast_command(words, depth),
                _ => Forecast::default(),
            };
            let surely_runs = succeeds && operator == Operator::And && !is_background;
            if surely_runs {
                whole.sleep = whole.sleep.saturating_add(own.sleep);
            }
            whole.only_sleeps &= surely_runs && own.only_sleeps;
            if step.has_here_document || step.commands.iter().any(|words| options.may_end_script(words)) {
                return whole;
            }
            for words in step.commands.iter().filter(|words| words[0] == "set") {
                options = options.with(words);
            }
            succeeds = if operator == Operator::Or { succeeds || own.succeeds } else { succeeds && own.succeeds };
            operator = step.operator;
        }
        if options.exits_on_failure && !succeeds && !is_background {
            return whole;
        }
    }
    whole
}

/// The shell's options that can keep a later command from running.
#[derive(Default, Clone, Copy)]
struct Options {
    exits_on_failure: bool,
    exits_on_unset_variable: bool,
    runs_nothing: bool,
}

impl Options {
    fn with(self, words: &[String]) -> Self {
        let has = |letter, name: &str| shell::has_option(words, letter) || words.iter().any(|word| word == name);
        Self {
            exits_on_failure: self.exits_on_failure || has('e', "errexit"),
            exits_on_unset_variable: self.exits_on_unset_variable || has('u', "nounset"),
            runs_nothing: self.runs_nothing || has('n', "noexec"),
        }
    }

    /// Whether the command may end the script, or change what a later `sleep` means.
    fn may_end_script(self, words: &[String]) -> bool {
        let may_be_unset = |word: &String| {
            word.contains('$') && self.exits_on_unset_variable || word.contains("${") && word.contains('?')
        };
        let is_builtin_prefix = |word: &&String| text::is_assignment(word) || *word == "command" || *word == "builtin";
        let command = Vec::from_iter(words.iter().skip_while(is_builtin_prefix).map(String::as_str));
        let may_end = match command.as_slice() {
            ["exit" | "exec" | "return" | "eval" | "." | "source" | "trap" | "alias", ..] => true,
            ["sleep"] | ["function", "sleep"] => true,
            ["kill", targets @ ..] => targets.iter().any(|target| matches!(*target, "$$" | "0")),
            [program, ..] => program.starts_with('$'),
            [] => false,
        };
        may_end || words.iter().any(may_be_unset)
    }
}

/// Reads an operand such as `5`, `0.5` or `2m` as sleep(1) does.
fn interval(operand: &str) -> Option<Duration> {
    let units = [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86400.0), ("", 1.0)];
    let (number, unit) = units.iter().find_map(|(suffix, unit)| Some((operand.strip_suffix(suffix)?, unit)))?;
    Duration::try_from_secs_f64(number.parse::<f64>().ok()? * unit).ok()
}
