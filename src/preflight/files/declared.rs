//! The files that a policy names, read from where the program will read them.

use std::io::{BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use super::{Origin, Reading, unreadable};
use crate::document::{self, Format, Location, Stream};
use crate::policy::{FileRule, RuleId};
use crate::preflight::values::Values;
use crate::preflight::{Finding, compare};

pub fn check_declared(values: &mut Values, visiting: &dyn Fn(&Path)) -> Vec<Finding> {
    let mut findings = Vec::new();
    let policy = values.policy;
    for rule in &policy.file {
        let (Some(glob), Some(format)) = (rule.path(), rule.format()) else { continue };
        visiting(Path::new(glob.as_str()));
        let paths: Vec<PathBuf> = if glob.is_literal() {
            vec![glob.as_str().into()]
        } else {
            // A mounted ConfigMap keeps a second copy of each file under `..data`.
            let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
            glob::glob_with(glob.as_str(), options)
                .into_iter()
                .flatten()
                .flatten()
                .filter(|path| !path.is_dir())
                .collect()
        };
        if paths.is_empty() && !rule.optional {
            let finding = Finding::new(RuleId::FileMissing, glob.as_str(), "no file matches");
            findings.push(finding.at(Location::of_file(glob.as_str())));
        }
        findings.extend(paths.iter().flat_map(|path| check_file(path, format, rule, values)));
    }
    findings
}

fn check_file(path: &Path, format: Format, rule: &FileRule, values: &mut Values) -> Vec<Finding> {
    let name = path.display().to_string();
    let file = match document::open_regular(path) {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::NotFound && rule.optional => return Vec::new(),
        Err(error) => return vec![unreadable(&name, format, &error)],
    };
    let each = Stream::new(BufReader::new(file), &name, Some(path.to_owned()), format).map(|source| match source {
        Ok(source) => {
            let reading = Reading::new(source, format, Origin::Live, values.env(), vec![rule]);
            let keys = reading.compared(values.policy);
            [reading.check(), compare::with_keys(values, &keys)].concat()
        }
        Err(error) => vec![unreadable(&name, format, &error)],
    });
    each.flatten().collect()
}
