//! Checks a document against the `[[file]]` rules that are for it.

mod compared;
mod declared;
mod env_file;
pub mod expect;
pub mod pasted;
mod schema;
mod set_string;

pub use compared::Compared;
pub(super) use declared::check_declared;

use std::collections::BTreeSet;

use super::{Finding, host, suspicions};
use crate::document::{Context, Document, Environment, Flaw, Format, Location, Place, Problem, Source, Span, Value};
use crate::policy::{FileRule, RuleId, Severity};

/// How a document came to be checked, which says how much can be known about it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    /// At the path where the program will read it.
    Live,
    /// Named on the command line.
    Given,
    /// In a directory that was named on the command line. It may be a template, or only look like its
    /// format.
    Found,
    /// In a ConfigMap or Secret. It too may be a template, and the files that it includes cannot be read.
    Embedded { is_secret: bool },
}

/// A document, and all that is known about how it will be read.
pub struct Reading<'a> {
    pub document: Document,
    pub format: Format,
    pub origin: Origin,
    pub env: &'a Environment,
    pub rules: Vec<&'a FileRule>,
}

impl<'a> Reading<'a> {
    pub fn new(source: Source, format: Format, origin: Origin, env: &'a Environment, rules: Vec<&'a FileRule>) -> Self {
        let context = Context {
            variable: &|name| env.lookup(name),
            reads_files: !matches!(origin, Origin::Embedded { .. }),
            resolves: rules.iter().all(|rule| rule.resolve != Some(false)),
        };
        Self { document: format.parse(source, &context), format, origin, env, rules }
    }

    pub fn root(&self) -> Option<Place<'_>> {
        Some(Place::new("", self.document.root.as_ref()?))
    }

    pub fn is_secret(&self) -> bool {
        self.origin == Origin::Embedded { is_secret: true }
    }

    pub fn locate(&self, span: Span, key: Option<Span>) -> Location {
        Location::new(&self.document.sources[span.source as usize], span, key)
    }

    /// The location of the value, or of its key if the value is not a scalar on the key's line.
    pub fn point_at(&self, place: &Place) -> Location {
        let span = place.node.span;
        let source = &self.document.sources[place.node.span.source as usize];
        let line = |offset: u32| source.line_at(offset as usize).0;
        let is_beside = |key: Span| key.source == span.source && line(key.start) == line(span.start);
        let is_scalar = place.node.text().is_some() && place.key.is_none_or(is_beside);
        self.locate(if is_scalar { span } else { place.head() }, place.key)
    }

    /// A node's own text, as in the file.
    pub fn written(&self, span: Span) -> &str {
        self.document.sources[span.source as usize].text.get(span.range()).unwrap_or_default()
    }

    /// The key path, or the file's name for its root.
    pub fn subject<'p>(&'p self, path: &'p str) -> &'p str {
        if path.is_empty() { &self.document.sources[0].name } else { path }
    }

    /// Checks the document against its rules, and for the faults that need no rule.
    pub fn check(&self) -> Vec<Finding> {
        let mut findings = self.problems(false);
        let Some(root) = self.root() else { return findings };
        // A YAML stream often has an empty document at either end.
        let source = &self.document.sources[0];
        if root.node.is_null() && (source.lines_before > 0 || source.text.trim() == "---") {
            return findings;
        }
        for rule in &self.rules {
            findings.extend(expect::check(self, &rule.expect, &root, rule.ignore_case));
            findings.extend(rule.schema.iter().flat_map(|path| schema::check(self, path, &root)));
            findings
                .extend(rule.set_string.iter().flat_map(|own| set_string::check(self, own, &root, rule.ignore_case)));
        }
        let expected = || self.rules.iter().flat_map(|rule| rule.expect.keys());
        if self.format == Format::Dotenv {
            let declared: BTreeSet<_> =
                expected().flat_map(|path| path.select(root.clone(), false)).map(|place| place.path).collect();
            findings.extend(self.disagreements(|name| declared.contains(name)));
        }
        if self.format == Format::Pem && (self.origin == Origin::Given || !self.rules.is_empty()) {
            findings.extend(host::check_certificates(&self.document));
        }
        if root.node.has_string(|text| suspicions::unrendered(text).is_some()) {
            let judged = findings.iter().map(|finding| finding.subject.clone()).collect();
            self.leftovers(&root, &judged, &mut findings);
        }
        self.without_pasted_text(findings)
    }

    /// The lines that look like the rest of a value, which the format reads as keys.
    pub fn pasted_lines(&self) -> BTreeSet<usize> {
        pasted::lines(&self.document.sources[0], self.format)
    }

    /// A finding names its key, which on such a line is part of a value.
    fn without_pasted_text(&self, mut findings: Vec<Finding>) -> Vec<Finding> {
        let lines = if findings.is_empty() { BTreeSet::new() } else { self.pasted_lines() };
        for finding in findings.iter_mut().filter(|one| one.location.line.is_some_and(|line| lines.contains(&line))) {
            finding.subject = self.subject("").to_owned();
            finding.location.excerpt = None;
            finding.cause = Some("this line looks like part of a value that runs over several lines".to_owned());
            finding.fix = Some(pasted::remedy(self.format).to_owned());
            if finding.rule != RuleId::FileSyntax {
                finding.message = "has a line that is read as a key, and is not shown".to_owned();
            }
        }
        findings
    }

    /// Adds a finding for each value that holds what a template prints for a missing value.
    fn leftovers(&self, place: &Place, judged: &std::collections::HashSet<String>, findings: &mut Vec<Finding>) {
        if let Value::String(text) = &place.node.value
            && let Some(mark) = suspicions::unrendered(text).filter(|_| !judged.contains(&place.path))
        {
            let message = format!("holds {mark}, which a template prints for a missing value");
            let finding = Finding::new(RuleId::ValueUnrendered, self.subject(&place.path), message);
            findings
                .push(finding.suspicion().at(self.point_at(place)).fix("give the template that value, or a default"));
        }
        for child in place.children() {
            self.leftovers(&child, judged, findings);
        }
    }

    /// The parser's findings. A repeated key in a manifest is by default no error, since kubectl and Helm
    /// take the last.
    pub fn problems(&self, is_manifest: bool) -> Vec<Finding> {
        let allows_comments = self.format == Format::Json && allows_comments(&self.document.sources[0].name);
        let is_sure = !self.rules.is_empty() || self.origin == Origin::Given && !allows_comments;
        let problems = self.document.problems.iter();
        let problems = problems
            .filter(|problem| is_sure || problem.flaw != Flaw::Syntax || !self.may_be_another_language(problem));
        self.without_pasted_text(problems.map(|problem| self.finding(problem, is_sure && !is_manifest)).collect())
    }

    /// Whether the text may be a template or a dialect of its format. That is no fault if nobody declared
    /// the format.
    fn may_be_another_language(&self, problem: &Problem) -> bool {
        let text = &self.document.sources[problem.span.source as usize].text;
        let marks: &[&str] = match self.format.family() {
            // Fluent Bit's application-log.conf, for one, has INI sections.
            Format::Hocon if text.trim_start().starts_with(['[', '<', '@']) || text.contains("\n[") => return true,
            Format::Hocon => &["{%", "<%"],
            Format::Json if allows_comments(&self.document.sources[0].name) => return true,
            Format::Json => &["{{", "{%", "<%", "${", "$(", "\n//", " //", "\t//", "/*", "}\n{"],
            Format::Dotenv | Format::Pem => return true,
            _ => &["{{", "{%", "<%", "${", "$("],
        };
        // An empty key in a ConfigMap is a way to switch a file off.
        text.trim().is_empty() || text.starts_with("//") || marks.iter().any(|mark| text.contains(mark))
    }

    fn finding(&self, problem: &Problem, is_strict: bool) -> Finding {
        let (path, key) = problem.key.as_ref().map_or(("", None), |(path, key)| (path.as_str(), Some(*key)));
        let span = key.filter(|key| key.start == problem.span.start).unwrap_or(problem.span);
        let new = |rule| Finding::new(rule, self.subject(path), &problem.message).at(self.locate(span, key));
        let finding = match problem.flaw {
            Flaw::Syntax => new(RuleId::FileSyntax),
            // A config file may have an apiVersion and a kind too, and another reader.
            Flaw::NotForKubectl if matches!(self.origin, Origin::Live | Origin::Embedded { .. }) => {
                new(RuleId::FileSyntax).suspicion()
            }
            Flaw::NotForKubectl => new(RuleId::FileSyntax),
            Flaw::Limit => new(RuleId::FileLimit),
            Flaw::Surprise => new(RuleId::FileSurprise).suspicion(),
            Flaw::Unresolved if self.rules.iter().any(|rule| rule.complete) => new(RuleId::FileUnresolved),
            Flaw::Unresolved => new(RuleId::FileUnresolved)
                .suspicion()
                .cause("the program fails, unless a reference.conf in its jars defines it"),
            Flaw::Duplicate(first) => {
                let is_legal = matches!(self.format.family(), Format::Properties | Format::Dotenv);
                let chosen = self.rules.iter().find_map(|rule| rule.duplicates);
                let is_error = chosen.map_or(is_strict && !is_legal, |severity| severity == Severity::Error);
                let mut finding =
                    new(RuleId::FileDuplicate).cause("some readers fail, and the rest keep only the last");
                finding.earlier_line = self.locate(first, None).line;
                if is_error { finding.fix("remove one of them") } else { finding.suspicion().fix("remove one of them") }
            }
        };
        finding.or_advice(&None, &problem.fix)
    }
}

/// Whether the tools that read a JSON file of this name take comments and trailing commas.
fn allows_comments(path: &str) -> bool {
    const STEMS: [&str; 6] = ["tsconfig", "jsconfig", "devcontainer", "eslintrc", "appsettings", "launchSettings"];
    let name = path.rsplit('/').next().unwrap_or(path).trim_start_matches('.');
    path.contains(".vscode/") || STEMS.iter().any(|stem| name.split('.').next() == Some(stem))
}

/// A file that could not be read as text.
pub fn unreadable(name: &str, format: Format, error: &std::io::Error) -> Finding {
    let message = format!("cannot be read: {}", crate::text::reason(error));
    let new = |rule| Finding::new(rule, name, &message).at(Location::of_file(name));
    match error.kind() {
        std::io::ErrorKind::InvalidData if format == Format::Pem => {
            let finding = Finding::new(RuleId::FileSyntax, name, "is not PEM text, and may be binary DER");
            finding
                .at(Location::of_file(name))
                .fix("if the program needs PEM, convert it with openssl x509 -inform der")
        }
        // A properties file fails only as UTF-16, which a program may have chosen to read.
        std::io::ErrorKind::InvalidData if format == Format::Properties => new(RuleId::FileSyntax).suspicion(),
        std::io::ErrorKind::InvalidData => new(RuleId::FileSyntax),
        std::io::ErrorKind::FileTooLarge => new(RuleId::FileLimit),
        _ => new(RuleId::FileMissing),
    }
}
