//! Checks the files that `check` is given. They are copies in a repository or a pipe, so nothing on
//! this machine but the files themselves is looked at.

use std::io::{BufRead, ErrorKind};
use std::path::PathBuf;

use super::files::{self, Origin, Reading};
use super::manifests::{Manifests, ReadSettings, Versions};
use super::values::Values;
use super::{Finding, compare};
use crate::document::{Environment, Flaw, Format, Stream};
use crate::kube;
use crate::policy::{FileRule, Layers, Policy, PolicyError};

pub struct Input {
    pub name: String,
    /// None for stdin.
    pub path: Option<PathBuf>,
    pub format: Format,
    pub origin: Origin,
    /// The name does not tell what the file is: it is a pipe, or it got its format from `--as` or a policy.
    pub is_nameless: bool,
}

pub struct Inputs<'a> {
    layers: &'a Layers,
    policy: &'a Policy,
    env: &'a Environment,
    manifests: Manifests<'a>,
    findings: Vec<Finding>,
    /// The name of each file, in the order given.
    names: indexmap::IndexSet<String>,
}

/// The format of the file at `name`, if a rule or its name tells.
pub fn format_of(name: &str, policy: &Policy) -> Option<Format> {
    let named = policy.file.iter().filter(|rule| rule.has_name(name)).find_map(FileRule::format);
    named.or_else(|| Format::of_name(name))
}

/// Guesses the format of a file on the command line from a rule whose file has the same extension. A rule
/// is skipped if its own file is among those `given`.
pub fn likely_format(name: &str, given: &[PathBuf], policy: &Policy) -> Option<Format> {
    let extension = |name: &str| Some(name.rsplit_once('.')?.1.to_lowercase());
    let is_alike = |rule: &&FileRule| {
        rule.globs().any(|own| extension(own.as_str()).is_some_and(|own| Some(own) == extension(name)))
            && !given.iter().any(|other| rule.has_name(&other.to_string_lossy()))
    };
    policy.file.iter().filter(is_alike).find_map(FileRule::format)
}

impl<'a> Inputs<'a> {
    pub fn new(layers: &'a Layers, policy: &'a Policy, env: &'a Environment) -> Self {
        let manifests = Manifests::new(layers, policy);
        Self { layers, policy, env, manifests, findings: Vec::new(), names: indexmap::IndexSet::new() }
    }

    /// Also applies the settings that each container gives the unwedge inside it.
    pub fn with_settings_of_containers(mut self, read: ReadSettings) -> Self {
        self.manifests.read_settings_with(read);
        self
    }

    /// Checks one file. Returns whether more than its syntax was checked.
    pub fn add(&mut self, input: &Input, reader: impl BufRead) -> Result<bool, PolicyError> {
        let rules = self.rules_for(input);
        let mut is_known = false;
        self.names.insert(input.name.clone());
        self.manifests.wiring.add_file(&input.name);
        let mut versions = Versions::of(self.policy);
        for source in Stream::new(reader, &input.name, input.path.clone(), input.format) {
            match source {
                Ok(source) => {
                    for one in &mut versions {
                        one.add_comments(&source);
                    }
                    let reading = Reading::new(source, input.format, input.origin, self.env, rules.clone());
                    let is_refused = reading.document.problems.iter().any(|problem| problem.flaw == Flaw::Limit);
                    is_known |= self.add_document(input, reading, &mut versions)?;
                    if is_refused {
                        break;
                    }
                }
                // A .crt file may just as well be DER, which is no fault unless a rule asks for PEM.
                Err(error)
                    if error.kind() == ErrorKind::InvalidData
                        && input.format == Format::Pem
                        && input.origin == Origin::Found
                        && rules.is_empty() => {}
                Err(error) => self.findings.push(files::unreadable(&input.name, input.format, &error)),
            }
        }
        self.findings.extend(versions.into_iter().flat_map(Versions::finish));
        Ok(is_known)
    }

    /// The rules for an input: those that match its whole path, or else those that match the most of its
    /// end. If there are none, a nameless input gets the policy's only rule for its format.
    fn rules_for(&self, input: &Input) -> Vec<&'a FileRule> {
        let of_format =
            || self.policy.file.iter().filter(|rule| rule.format().map(Format::family) == Some(input.format.family()));
        let by_path = of_format().filter(|rule| rule.path().is_some_and(|glob| glob.matches(&input.name))).collect();
        let named = || of_format().filter(|rule| input.origin == Origin::Given || rule.has_name(&input.name));
        let most = named().map(|rule| rule.likeness(&input.name)).max().filter(|most| *most > 0);
        let by_name = named().filter(|rule| Some(rule.likeness(&input.name)) == most).collect();
        let only = of_format().filter(|_| input.is_nameless && of_format().count() == 1).collect();
        [by_path, by_name, only].into_iter().find(|rules: &Vec<_>| !rules.is_empty()).unwrap_or_default()
    }

    fn add_document(
        &mut self,
        input: &Input,
        mut reading: Reading<'a>,
        versions: &mut [Versions],
    ) -> Result<bool, PolicyError> {
        let source = &reading.document.sources[0];
        let root = reading.document.root.as_ref();
        let is_tree = matches!(reading.format, Format::Yaml | Format::Json);
        let objects = root.filter(|_| is_tree).map(|root| kube::objects(source, root)).unwrap_or_default();
        for object in &objects {
            self.findings.extend(self.manifests.add(&reading, object)?);
            for one in versions.iter_mut() {
                one.add_object(object);
            }
        }
        // A config file may have an apiVersion and a kind too.
        let is_manifest = !objects.is_empty() || root.is_some_and(kube::is_list);
        if is_manifest && !reading.rules.iter().any(|rule| rule.has_name(&source.name)) {
            self.findings.extend(reading.problems(true));
            return Ok(true);
        }
        let is_pipe = || input.path.as_ref().is_none_or(|path| !path.is_file());
        if reading.format == Format::Yaml && root.is_none_or(|root| root.is_null()) && is_pipe() {
            // `helm template` prints an empty document for a template that is switched off.
            reading.rules.clear();
        }
        if let Some(root) = reading.root().filter(|_| reading.rules.is_empty()) {
            let has_shape = |rule: &&FileRule| {
                rule.having.iter().any(|path| path.select(root.clone(), rule.ignore_case).next().is_some())
            };
            reading.rules = self.policy.file.iter().filter(has_shape).collect();
        }
        if reading.format.family() == Format::Dotenv && reading.origin == Origin::Given && reading.rules.is_empty() {
            let env = Environment::from_dotenv(&reading.document, self.env);
            let policy = self.layers.resolve(|name| env.value(name).map(str::to_owned))?;
            self.findings.extend(reading.check_as_environment(&policy, &env));
            return Ok(true);
        }
        self.findings.extend(reading.check());
        let unknown = Environment::unknown();
        self.findings
            .extend(compare::with_keys(&mut Values::new(self.policy, &unknown), &reading.compared(self.policy)));
        Ok(!reading.rules.is_empty())
    }

    /// Returns all findings, in the order of the files and of their lines.
    pub fn finish(mut self) -> Result<Vec<Finding>, PolicyError> {
        self.findings.extend(self.manifests.finish()?);
        let file = |finding: &Finding| finding.location.file.as_deref().and_then(|name| self.names.get_index_of(name));
        self.findings.sort_by_cached_key(|finding| (file(finding), finding.location.line));
        Ok(self.findings)
    }
}
