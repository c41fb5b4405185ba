//! Checks the values in a document against rules, with the same types as for variables.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::Reading;
use crate::document::{Format, KeyPath, Place, Reach, Value, keypath};
use crate::policy::{Condition, Dialect, Empty, Rule, RuleId, Severity, Type};
use crate::preflight::Finding;
use crate::{text, types};

pub fn check(reading: &Reading, expect: &IndexMap<KeyPath, Rule>, root: &Place, ignores_case: bool) -> Vec<Finding> {
    let mut judge = Judge { reading, root, ignores_case, findings: Vec::new() };
    for (path, rule) in expect {
        for reach in path.follow(root.clone(), ignores_case) {
            judge.reach(rule, reach);
        }
    }
    judge.findings
}

struct Judge<'a> {
    reading: &'a Reading<'a>,
    root: &'a Place<'a>,
    ignores_case: bool,
    findings: Vec<Finding>,
}

impl<'a> Judge<'a> {
    fn reach(&mut self, rule: &Rule, reach: Reach<'a>) {
        let is_empty = |place: &Place| rule.empty == Empty::Unset && place.node.as_str() == Some("");
        match reach {
            Reach::Whole(place) if place.node.is_null() => self.absent(rule, &place, &[], "is null"),
            Reach::Whole(place) if is_empty(&place) => self.absent(rule, &place, &[], "is empty"),
            Reach::Whole(place) => self.present(rule, &place),
            Reach::Short { at, .. } if at.node.value == Value::Unknown => self.unknown(rule, &at),
            Reach::Short { at, rest: Some(rest) } if !self.reading.document.is_partial => {
                self.absent(rule, &at, &rest, "is not set")
            }
            Reach::Short { .. } => {}
        }
    }

    /// Finds the key `name` beside the key that a rule is for, or else from the root.
    fn neighbour(&self, beside: Option<&'a crate::document::Node>, name: &str) -> Option<Place<'a>> {
        let path = KeyPath::try_from(name.to_owned()).ok()?;
        let starts = beside.map(|node| Place::new("", node)).into_iter().chain([self.root.clone()]);
        starts.flat_map(|start| path.select(start, self.ignores_case)).find(|place| !place.node.is_null())
    }

    fn holds(&self, condition: &Condition, beside: Option<&'a crate::document::Node>) -> bool {
        self.neighbour(beside, &condition.var).is_some_and(|place| match (&condition.value, &place.node.value) {
            (_, Value::Unknown) => false,
            (None, _) => place.node.as_str() != Some(""),
            (Some(wanted), Value::Bool(truth)) => types::truth(wanted, None) == Some(*truth),
            (Some(wanted), _) => place.node.text().is_some_and(|text| text.eq_ignore_ascii_case(wanted)),
        })
    }

    /// Reports a required key that has no value. `rest` is the part of its path that is missing below `at`.
    fn absent(&mut self, rule: &Rule, at: &Place<'a>, rest: &[String], state: &str) {
        let beside = if rest.is_empty() { at.parent } else { Some(at.node) };
        let message = match &rule.required_if {
            _ if rule.required => format!("is required, and {state}"),
            Some(condition) if self.holds(condition, beside) => format!("is required when {condition}, and {state}"),
            _ => return,
        };
        let path = rest.iter().fold(at.path.clone(), |path, key| keypath::join(&path, key));
        let finding = Finding::new(RuleId::KeyRequired, self.reading.subject(&path), message).severity(rule.severity);
        let wanted = rest.first().filter(|key| key.len() > 3).map(|key| key.to_lowercase());
        let is_near = |key: &str| {
            wanted.as_ref().is_some_and(|wanted| {
                key.len().abs_diff(wanted.len()) < 2 && strsim::osa_distance(&key.to_lowercase(), wanted) < 2
            })
        };
        self.findings.push(match at.node.entries().find(|(key, _)| is_near(key)) {
            Some((wrong, entry)) => finding
                .at(self.reading.locate(entry.key, Some(entry.key)))
                .cause(format!("{wrong} is set, which is nearly that name"))
                .fix(format!("rename {wrong} to {}", rest[0])),
            None => finding.at(self.reading.locate(at.head(), at.key)).or_advice(&rule.cause, &rule.fix),
        });
    }

    fn unknown(&mut self, rule: &Rule, place: &Place) {
        if rule.required && self.reading.rules.iter().any(|file| file.resolve == Some(false)) {
            let finding = self.wrong(rule, place, "is a substitution, which the program does not resolve");
            self.findings.push(finding.fix("write the value itself"));
        }
    }

    fn present(&mut self, rule: &Rule, place: &Place<'a>) {
        let before = self.findings.len();
        self.value(rule, place);
        for other in rule.or.iter() {
            let own = self.findings.len();
            self.value(other, place);
            let passes = self.findings.len() == own;
            self.findings.truncate(if passes { before } else { own });
        }
        let new = |id, message: String| {
            Finding::new(id, &place.path, message).at(self.reading.locate(place.head(), place.key))
        };
        let rivals =
            text::list(rule.conflicts_with.iter().filter(|name| self.neighbour(place.parent, name).is_some()), "and");
        if !rivals.is_empty() {
            let finding = new(RuleId::KeyConflict, format!("cannot be set together with {rivals}"));
            self.findings.push(finding.severity(rule.severity).fix("set only one of them"));
        }
        if let Some(message) = rule.deprecation() {
            self.findings
                .push(new(RuleId::KeyDeprecated, message).severity(Severity::Warning).or_advice(&None, &rule.fix));
        }
    }

    fn is_public(&self, rule: &Rule, place: &Place) -> bool {
        // A value from a substitution is never shown, since it may have come from a secret.
        rule.public
            && !self.reading.is_secret()
            && !self.reading.written(place.node.span).contains(if self.reading.format == Format::ComposeEnv {
                "$"
            } else {
                "${"
            })
    }

    fn wrong(&self, rule: &Rule, place: &Place, message: impl Into<String>) -> Finding {
        let location = self.reading.point_at(place).public(self.is_public(rule, place) && place.node.text().is_some());
        let finding = Finding::new(RuleId::KeyType, self.reading.subject(&place.path), message);
        finding.severity(rule.severity).at(location).or_advice(&rule.cause, &rule.fix)
    }

    fn value(&mut self, rule: &Rule, place: &Place<'a>) {
        let kind = place.node.kind();
        let is_anything = rule.kind == Type::Any && rule.pattern.is_none() && rule.empty != Empty::Reject;
        let fault = match (&place.node.value, rule.kind) {
            (Value::Unknown, _) => return self.unknown(rule, place),
            (Value::List(_), Type::List) => return self.list(rule, place),
            (Value::Map(_), Type::Map) => return self.map(rule, place),
            (Value::List(_) | Value::Map(_), Type::Json) => return,
            (Value::List(_) | Value::Map(_), _) if is_anything => return,
            (Value::List(_), Type::Map) | (Value::Map(_), Type::List) => {
                format!("is {kind}, and not {}", rule.kind.noun())
            }
            (Value::List(_) | Value::Map(_), _) => format!("is {kind}, and not a single value"),
            (Value::String(_), Type::Bool | Type::Int | Type::Float | Type::Port) | (_, Type::List | Type::Map)
                if rule.native =>
            {
                format!("is {kind}, and not {}", rule.kind.noun())
            }
            // Lightbend Config hands out any scalar as a string.
            (Value::Bool(_) | Value::Int(_) | Value::Float(_), Type::String)
                if self.reading.format != Format::Hocon =>
            {
                let finding = self.wrong(rule, place, format!("is read as {kind}, and not as a string"));
                return self.findings.push(finding.fix("put it in quotes"));
            }
            _ => return self.scalar(rule, place),
        };
        self.findings.push(self.wrong(rule, place, fault));
    }

    fn scalar(&mut self, rule: &Rule, place: &Place) {
        let mut rule = Cow::Borrowed(rule);
        if (self.reading.format, rule.kind, rule.dialect) == (Format::Hocon, Type::Duration, None) {
            rule.to_mut().dialect = Some(Dialect::Hocon);
        }
        let Some(meant) = place.node.text() else { return };
        // The program may read `1.10` or `off` as a string, so the value also passes if its text as written
        // does.
        let written = Some(self.reading.written(place.node.span)).filter(|_| place.node.as_str().is_none());
        let Err(mismatch) = types::check(&rule, &meant) else { return };
        if written.is_some_and(|written| types::check(&rule, written).is_ok()) {
            return;
        }
        // A byte that is not UTF-8 is some letter to Java, and that letter may be the right one.
        let is_garbled = self.reading.format == Format::Properties && meant.contains(char::REPLACEMENT_CHARACTER);
        if self.reading.may_be_expanded(&meant) || is_garbled && (rule.kind == Type::Enum || rule.pattern.is_some()) {
            return;
        }
        let is_public = self.is_public(&rule, place);
        let mut finding = self.wrong(&rule, place, mismatch.describe(is_public));
        if is_public && let Some(right) = types::correction(&rule, &meant) {
            finding = finding.fix(format!("write {}", text::quote(&right)));
        }
        self.findings.push(finding.or_advice(&None, &mismatch.hint(is_public)));
    }

    fn list(&mut self, rule: &Rule, place: &Place<'a>) {
        let mut seen = HashMap::new();
        for (index, item) in place.children().enumerate() {
            let field =
                |path: &KeyPath| Some(path.select(item.clone(), self.ignores_case).next()?.node.text()?.into_owned());
            let identity: Option<Vec<String>> = match rule.unique_by.is_empty() {
                true => item.node.text().filter(|_| rule.unique).map(|text| vec![text.into_owned()]),
                false => Some(rule.unique_by.iter().map(|path| field(path).unwrap_or_default()).collect()),
            };
            if let Some(identity) = identity
                && let Some(first) = seen.insert(identity, index)
            {
                let what = text::list(rule.unique_by.iter(), "and");
                let what = if what.is_empty() { what } else { format!("the {what} of ") };
                self.findings.push(self.wrong(rule, &item, format!("repeats {what}item {first}")));
            }
            if let Some(own) = &rule.item {
                self.inner(rule, own, Reach::Whole(item));
            }
        }
    }

    fn map(&mut self, rule: &Rule, place: &Place<'a>) {
        let named: indexmap::IndexSet<&str> =
            rule.required_keys.iter().chain(rule.fields.keys()).map(String::as_str).collect();
        let required: HashSet<&String> = rule.required_keys.iter().collect();
        for &key in &named {
            let own = rule.fields.get(key).or(rule.value.as_deref()).cloned().unwrap_or_default();
            let own = Rule { required: own.required || required.contains(&key.to_owned()), ..own };
            let short = || Reach::Short { at: place.clone(), rest: Some(vec![key.to_owned()]) };
            self.inner(rule, &own, place.get(key).map_or_else(short, Reach::Whole));
        }
        for (key, child) in place.node.entries().map(|(key, _)| key).zip(place.children()) {
            let is_named = named.contains(key);
            let fault = match rule.key.as_ref().and_then(|own| types::check(own, key).err()) {
                Some(mismatch) => Some(format!("the key {}", mismatch.describe(true))),
                None if is_named || rule.other_keys != Some(false) => None,
                None => {
                    Some(format!("is not a known key; {}", text::suggest(key, &Vec::from_iter(named.iter().copied()))))
                }
            };
            let at_key = |fault| self.wrong(rule, &child, fault).at(self.reading.locate(child.head(), child.key));
            self.findings.extend(fault.map(at_key));
            if !is_named && let Some(own) = &rule.value {
                self.inner(rule, own, Reach::Whole(child));
            }
        }
    }

    /// Checks a part of a list or map. It inherits `public`, a warning severity and the cause from the
    /// outer rule.
    fn inner(&mut self, outer: &Rule, own: &Rule, reach: Reach<'a>) {
        let severity = if outer.severity == Severity::Warning { outer.severity } else { own.severity };
        let cause = own.cause.clone().or_else(|| outer.cause.clone());
        self.reach(&Rule { public: own.public || outer.public, severity, cause, ..own.clone() }, reach);
    }
}
