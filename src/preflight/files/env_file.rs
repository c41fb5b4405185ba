//! .env files whose reader nobody has named, and which Docker and Compose would read differently.

use super::Reading;
use crate::document::{Document, Environment, Format, Source, Value, Variable};
use crate::policy::{Policy, RuleId};
use crate::preflight::{self, Finding, suspicions};
use crate::types;

impl Reading<'_> {
    /// The same text, as another reader takes it.
    fn read_as(&self, format: Format) -> Document {
        let source = &self.document.sources[0];
        let copy = Source::new(&source.name, None, source.text.clone());
        Reading::new(copy, format, self.origin, self.env, Vec::new()).document
    }

    /// Warns of each declared value that depends on who reads the file.
    pub fn disagreements(&self, is_declared: impl Fn(&str) -> bool) -> Vec<Finding> {
        let entries = self.document.root.iter().flat_map(|root| root.entries());
        let declared = Vec::from_iter(entries.filter(|(name, _)| self.format == Format::Dotenv && is_declared(name)));
        if declared.is_empty() {
            return Vec::new();
        }
        let [docker, compose] = [Format::DockerEnv, Format::ComposeEnv].map(|format| self.read_as(format).root);
        let mut findings = Vec::new();
        for (name, entry) in declared {
            let [kept, read] = [&docker, &compose].map(|root| Some(&root.as_ref()?.get(name)?.value));
            let cause = match kept {
                _ if kept == read => continue,
                Some(Value::String(kept)) if kept.trim_start().starts_with(['"', '\'']) => {
                    "Docker and kubectl keep the quotes, and Compose removes them"
                }
                Some(Value::String(kept)) if kept.contains(" #") => {
                    "Docker and kubectl keep the comment, and Compose removes it"
                }
                Some(Value::String(kept)) if kept.contains('$') => {
                    "Compose replaces what follows a $, and Docker and kubectl do not"
                }
                Some(_) => "Docker and kubectl keep the spaces around it, and Compose removes them",
                None => "Docker and kubectl refuse `export`, and a space before the `=`",
            };
            let finding = Finding::new(RuleId::EnvReader, name, "the value depends on who reads this file");
            let finding = finding.at(self.locate(entry.node.span, Some(entry.key))).cause(cause).suspicion();
            findings.push(finding.fix("name the reader, with the format docker-env or compose-env"));
        }
        findings
    }

    /// Whether Compose would replace a reference in this value, in a file that it may be the one to read.
    pub fn may_be_expanded(&self, value: &str) -> bool {
        let begins_reference = |after: &str| after.starts_with(|c: char| c.is_ascii_alphabetic() || "{_".contains(c));
        self.format == Format::Dotenv && value.split('$').skip(1).any(begins_reference)
    }

    /// Checks the file as a program's whole environment. `env` is what the file sets.
    pub fn check_as_environment(&self, policy: &Policy, env: &Environment) -> Vec<Finding> {
        let mut env = env.clone();
        let mut expanded = None;
        for (name, rule) in &policy.env {
            // A value is refused only if neither reader makes a right one of it.
            if let Some(variable) = env.get(name).cloned()
                && variable
                    .value
                    .as_deref()
                    .is_some_and(|own| self.may_be_expanded(own) && types::check(rule, own).is_err())
            {
                let root = expanded.get_or_insert_with(|| self.read_as(Format::ComposeEnv).root);
                let value = root.as_ref().and_then(|root| root.str_at(&[name])).map(str::to_owned);
                env.set(name.clone(), Variable { value, is_secret: true, ..variable });
            }
        }
        let mut findings = self.problems(false);
        findings.extend(self.disagreements(|name| policy.env.contains_key(name)));
        findings.extend(preflight::check_environment(policy, &env));
        findings.extend(suspicions::judge(policy, &env, &suspicions::Setting::default()));
        for finding in &mut findings {
            finding.location.file.get_or_insert_with(|| self.document.sources[0].name.clone());
        }
        findings
    }
}
