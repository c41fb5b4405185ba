//! Values that reach a Helm chart as strings, whatever they were written as.

mod chart;
mod syntax;

use std::path::{Path, PathBuf};

use self::chart::{Chart, Role};
use self::syntax::{Damage, Expanded};
use super::{Origin, Reading};
use crate::document::{Place, Value};
use crate::policy::{RuleId, SetString, Severity};
use crate::preflight::Finding;
use crate::types;

pub fn check(reading: &Reading, rule: &SetString, root: &Place, ignores_case: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    // The chart is checked even if no value is overridden, so the walk stops at the owner of each map.
    let (owners, last) = rule.at.split_last();
    for owner in owners.select(root.clone(), ignores_case) {
        let named = rule.chart.as_ref().and_then(|path| path.select(owner.clone(), ignores_case).next());
        let chart = match named.map(|named| open_chart(reading, &named)) {
            Some(Ok(chart)) => chart,
            Some(Err(Some(missing))) => {
                findings.push(*missing);
                Chart::default()
            }
            Some(Err(None)) | None => Chart::default(),
        };
        for map in last.select(owner, ignores_case) {
            let entries = map.node.entries().map(|(key, _)| key).zip(map.children());
            let judged =
                entries.filter_map(|(key, place)| Override { reading, rule, key, place: &place }.judge(&chart));
            findings.extend(judged);
        }
    }
    findings
}

/// Opens the chart that `named` points to. In CI it may be elsewhere than in the image, so a chart that is
/// not found is not always a finding.
fn open_chart(reading: &Reading, named: &Place) -> Result<Chart, Option<Box<Finding>>> {
    let is_embedded = matches!(reading.origin, Origin::Embedded { .. });
    let given = Path::new(named.node.as_str().filter(|path| !path.is_empty() && !is_embedded).ok_or(None)?);
    let beside = reading.document.sources[0].path.as_ref().filter(|_| reading.origin != Origin::Live);
    let candidates: Vec<PathBuf> =
        [given.to_owned()].into_iter().chain(beside.map(|file| file.with_file_name("").join(given))).collect();
    candidates.iter().find_map(|directory| Chart::open(directory)).ok_or_else(|| {
        let is_in_sight = |path: &PathBuf| {
            given.is_relative()
                && (path.exists() || given.components().count() > 1 && path.parent().is_some_and(Path::exists))
        };
        let finding =
            Finding::new(RuleId::FileMissing, &named.path, "is not a directory with a Chart.yaml that has a name");
        let finding =
            finding.at(reading.point_at(named).public(true)).fix("give the path from the program's working directory");
        (reading.origin == Origin::Live || candidates.iter().any(is_in_sight)).then(|| Box::new(finding))
    })
}

struct Override<'a> {
    reading: &'a Reading<'a>,
    rule: &'a SetString,
    key: &'a str,
    place: &'a Place<'a>,
}

impl Override<'_> {
    fn error(&self, id: RuleId, message: impl Into<String>) -> Finding {
        let is_public = matches!(self.place.node.value, Value::Bool(_)) && !self.reading.is_secret();
        Finding::new(id, &self.place.path, message).at(self.reading.point_at(self.place).public(is_public))
    }

    fn warning(&self, id: RuleId, message: impl Into<String>) -> Finding {
        self.error(id, message).severity(Severity::Warning)
    }

    fn judge(&self, chart: &Chart) -> Option<Finding> {
        let node = self.place.node;
        let text = match &node.value {
            Value::List(_) | Value::Map(_) => {
                let finding =
                    self.error(RuleId::OverrideType, format!("is {}, and only single values can be set", node.kind()));
                return Some(finding.fix("write a dotted key for each value, and a list as '{a,b}'"));
            }
            Value::Null => String::new(),
            // Go prints a float with 32 bits of precision.
            Value::Float(real) => (*real as f32).to_string(),
            _ => node.text()?.into_owned(),
        };
        let expanded = match self.rule.expand_env {
            true => syntax::expand(&text, self.reading.env)?,
            false => Expanded { text, unset: Vec::new() },
        };
        if self.rule.templates && expanded.text.contains("{{") {
            return None;
        }
        let (errors, warnings): (Vec<_>, Vec<_>) =
            [self.damaged(&expanded.text), self.lost(&expanded), self.retyped(&expanded.text, chart.role(self.key))]
                .into_iter()
                .flatten()
                .partition(Finding::is_error);
        errors.into_iter().chain(warnings).next()
    }

    fn damaged(&self, text: &str) -> Option<Finding> {
        let id = RuleId::OverrideValue;
        let comma = r"write each comma as \, inside single quotes";
        let fails = "the operator stays up and looks healthy, while every reconcile fails";
        Some(match syntax::damage(text)? {
            Damage::BareKey => self
                .error(id, "has a comma or brace, and what follows it is read as a key with no value")
                .cause(fails)
                .fix(comma),
            Damage::UnclosedList => {
                self.error(id, "begins a list with { and never closes it").cause(fails).fix(r"close it, or write \{")
            }
            Damage::CutAtComma => self.warning(id, "is cut at a comma, and the rest sets other keys").fix(comma),
            Damage::LostBackslash => self.warning(id, "loses a backslash").fix(r"write it twice, as \\"),
        })
    }

    /// Reports a variable that is not set. It is named only if it is the whole value, since in `pa$word` it
    /// is part of a password.
    fn lost(&self, expanded: &Expanded) -> Option<Finding> {
        let first = expanded.unset.first()?;
        let is_name = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || "${}_".contains(c);
        let is_whole =
            self.place.node.as_str() == Some(first) && first.chars().all(is_name) && !self.reading.is_secret();
        let finding = self.warning(
            RuleId::OverrideValue,
            format!("{} is not set, so it gives an empty string", if is_whole { first } else { "a $NAME in it" }),
        );
        Some(finding.fix(match first.contains(':') {
            true => r#"${NAME:-default} is not understood; write '{{ default "x" (env "NAME") }}'"#,
            false => "set the variable; a literal $ cannot be written here",
        }))
    }

    fn retyped(&self, text: &str, role: Role) -> Option<Finding> {
        let id = RuleId::OverrideType;
        let node = self.place.node;
        let truth = types::truth(text, None);
        let place = self.rule.elsewhere.as_deref().unwrap_or("the chart's values.yaml");
        let remedy = |truth: bool| format!("remove it here, and set {} to the boolean {truth} in {place}", self.key);
        let is_false = text.eq_ignore_ascii_case("false");
        let as_string = if is_false { r#"the string "false""# } else { "a string" };
        let written = self.reading.written(node.span);
        Some(match (role, truth) {
            (Role::Condition, _) if truth == Some(false) || text.is_empty() => self
                .error(id, format!("reaches the chart as {as_string}, which cannot switch a subchart off"))
                .cause("Helm ignores a condition that is not a boolean, and installs the subchart")
                .fix(remedy(false)),
            (Role::Switch | Role::Unknown, Some(false)) if role == Role::Switch || is_false => self
                .error(id, format!("reaches the chart as {as_string}, which a template takes for true"))
                .cause("every override is passed as a string, quoted or not")
                .fix(remedy(false)),
            (Role::Condition, _) | (Role::Switch, Some(true)) => {
                self.warning(id, "reaches the chart as a string, and not as a boolean").fix(remedy(true))
            }
            _ if node.as_str().is_some() => return None,
            _ if node.is_null() => self
                .warning(id, "reaches the chart as an empty string, and does not delete the key")
                .fix(r#"write "" if that is meant"#),
            _ if written != text => self
                .warning(
                    RuleId::OverrideValue,
                    format!("is read as {}, and reaches the chart spelled otherwise", node.kind()),
                )
                .fix("put it in quotes"),
            _ => self
                .warning(id, format!("is {}, and reaches the chart as a string", node.kind()))
                .fix(format!("put it in quotes, or move it to {place}")),
        })
    }
}
