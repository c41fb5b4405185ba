//! Checks the files that `check` is given. They are copies in a repository or a pipe, so nothing on
//! this machine but the files themselves is looked at.

use std::io::BufRead;
use std::path::PathBuf;

use super::files::{self, Origin, Reading};
use super::manifests::{Manifests, Versions};
use super::suspicions::{self, Setting};
use super::{Environment, Finding};
use crate::document::{Flaw, Format, Stream};
use crate::kube;
use crate::policy::{FileRule, Layers, Policy, PolicyError};

pub struct Input {
    pub name: String,
    /// None for stdin.
    pub path: Option<PathBuf>,
    pub format: Format,
    pub origin: Origin,
}

pub struct Inputs<'a> {
    layers: &'a Layers,
    policy: &'a Policy,
    env: &'a Environment,
    manifests: Manifests<'a>,
    findings: Vec<Finding>,
    /// Of each file, in the order given.
    names: indexmap::IndexSet<String>,
}

/// The format of the file at `name`, if a rule or its name tells.
pub fn format_of(name: &str, policy: &Policy) -> Option<Format> {
    let named = policy.file.iter().filter(|rule| rule.has_name(name)).find_map(FileRule::format);
    named.or_else(|| Format::of_name(name))
}

/// For a file that was named on the command line, whose extension is that of a rule's file.
pub fn likely_format(name: &str, policy: &Policy) -> Option<Format> {
    let extension = |name: &str| Some(name.rsplit_once('.')?.1.to_lowercase());
    let is_alike = |rule: &&FileRule| {
        rule.path()
            .into_iter()
            .chain(rule.names.iter())
            .any(|own| extension(own.as_str()).is_some_and(|own| Some(own) == extension(name)))
    };
    policy.file.iter().filter(is_alike).find_map(FileRule::format)
}

impl<'a> Inputs<'a> {
    pub fn new(layers: &'a Layers, policy: &'a Policy, env: &'a Environment) -> Self {
        let (findings, names) = Default::default();
        Self { layers, policy, env, manifests: Manifests::new(layers, policy), findings, names }
    }

    pub fn add(&mut self, input: &Input, reader: impl BufRead) -> Result<(), PolicyError> {
        self.names.insert(input.name.clone());
        let mut versions = Versions::of(self.policy);
        for source in Stream::new(reader, &input.name, input.path.clone(), input.format) {
            match source {
                Ok(source) => {
                    versions.iter_mut().for_each(|one| one.add_comments(&source));
                    let reading = Reading::new(source, input.format, input.origin, self.env, self.rules_for(input));
                    let is_refused = reading.document.problems.iter().any(|problem| problem.flaw == Flaw::Limit);
                    self.add_document(reading, &mut versions)?;
                    if is_refused {
                        break;
                    }
                }
                Err(error) => self.findings.push(files::unreadable(&input.name, input.format, &error)),
            }
        }
        self.findings.extend(versions.into_iter().flat_map(Versions::finish));
        Ok(())
    }

    /// By the whole path, or else by the file's name. Failing both, a file that was named on the
    /// command line stands in for the policy's only file of its format, unless that has a shape.
    fn rules_for(&self, input: &Input) -> Vec<&'a FileRule> {
        let of_format = || self.policy.file.iter().filter(|rule| rule.format() == Some(input.format));
        let by_path = of_format().filter(|rule| rule.path().is_some_and(|glob| glob.matches(&input.name))).collect();
        let by_name = of_format().filter(|rule| rule.has_name(&input.name)).collect();
        let is_stand_in = input.origin == Origin::Given
            && of_format().count() == 1
            && (input.path.is_none() || Format::of_name(&input.name).is_none());
        let only = of_format().filter(|_| is_stand_in).collect();
        [by_path, by_name, only].into_iter().find(|rules: &Vec<_>| !rules.is_empty()).unwrap_or_default()
    }

    fn add_document(&mut self, mut reading: Reading<'a>, versions: &mut [Versions]) -> Result<(), PolicyError> {
        let (source, root) = (&reading.document.sources[0], reading.document.root.as_ref());
        let is_tree = matches!(reading.format, Format::Yaml | Format::Json);
        let objects = root.filter(|_| is_tree).map(|root| kube::objects(source, root)).unwrap_or_default();
        for object in &objects {
            self.findings.extend(self.manifests.add(&reading, object)?);
            versions.iter_mut().for_each(|one| one.add_object(object));
        }
        // A config file may have an apiVersion and a kind too.
        if !objects.is_empty() && !reading.rules.iter().any(|rule| rule.has_name(&source.name)) {
            self.findings.extend(reading.problems(true));
            return Ok(());
        }
        if source.path.is_none() && reading.format == Format::Yaml && root.is_none_or(|root| root.is_null()) {
            // What `helm template` prints for a template that is switched off.
            reading.rules.clear();
        }
        if let Some(root) = reading.root().filter(|_| reading.rules.is_empty()) {
            let has_shape = |rule: &&FileRule| {
                rule.having.iter().any(|path| path.select(root.clone(), rule.ignore_case).next().is_some())
            };
            reading.rules = self.policy.file.iter().filter(has_shape).collect();
        }
        if reading.format == Format::Dotenv && reading.origin == Origin::Given && reading.rules.is_empty() {
            let env = Environment::from_dotenv(&reading.document, self.env);
            let policy = self.layers.resolve(|name| env.value(name).map(str::to_owned))?;
            self.findings.extend(reading.problems(false));
            self.findings.extend(super::check_environment(&policy, &env));
            self.findings.extend(suspicions::check(&policy, &env, &Setting::default()));
            return Ok(());
        }
        self.findings.extend(reading.check());
        Ok(())
    }

    /// In the order of the files, and of their lines.
    pub fn finish(mut self) -> Result<Vec<Finding>, PolicyError> {
        self.findings.extend(self.manifests.finish()?);
        let file = |finding: &Finding| finding.location.file.as_ref().and_then(|name| self.names.get_index_of(name));
        self.findings.sort_by_cached_key(|finding| (file(finding), finding.location.line));
        Ok(self.findings)
    }
}
