//! `unwedge check --fix`: applies the edits that findings carry.

use std::collections::HashSet;

use super::check::Checker;
use super::files;
use crate::cli::Usage;
use crate::document::edit::{self, Edit};
use crate::document::{self, Stream, yaml};
use crate::preflight::inputs::Input;
use crate::preflight::{self, Finding};
use crate::report::{log, sink};
use crate::text;

struct Fixed {
    bytes: Vec<u8>,
    count: usize,
    /// The findings that were not fixed. Their line numbers are those of the old text.
    left: Vec<Finding>,
}

pub fn print(checker: &Checker, inputs: &[Input]) -> Result<Vec<Finding>, Usage> {
    let [input] = inputs else { return Err(Usage("--fix prints one file; for more, add --write".to_owned())) };
    let fixed = fix(checker, input)?;
    sink::STDOUT.push(&fixed.bytes);
    Ok(fixed.left)
}

/// Returns the findings that remain, with the line numbers of the new files.
pub fn write(checker: &Checker, inputs: &[Input]) -> Result<Vec<Finding>, Usage> {
    let paths: Option<Vec<_>> = inputs.iter().map(files::replaceable).collect();
    let paths = paths.ok_or(Usage("--write replaces files; for a pipe, use --fix alone".to_owned()))?;
    for (input, path) in inputs.iter().zip(paths) {
        let fixed = fix(checker, input)?;
        if fixed.count > 0 {
            files::replace(input, path, &fixed.bytes)?;
            log::warn(&format!("fixed {} in {}", text::count(fixed.count, "finding"), input.name));
        }
    }
    checker.check(inputs)
}

fn fix(checker: &Checker, input: &Input) -> Result<Fixed, Usage> {
    let old = files::read_whole(input)?;
    let mut inputs = checker.inputs();
    inputs.add(input, &*old)?;
    let (fixable, mut left): (Vec<_>, Vec<_>) =
        preflight::settle(&checker.policy, inputs.finish()?).into_iter().partition(|found| found.edit.is_some());
    let Ok(sources) = Stream::new(&*old, "", None, input.format).collect::<Result<Vec<_>, _>>() else {
        return Ok(Fixed { bytes: old, count: 0, left: [left, fixable].concat() });
    };

    let mut new = String::new();
    let mut count = 0;
    let mut rest = fixable.as_slice();
    for source in sources {
        // Findings come in the order of their lines, and each edit lies on its finding's line.
        let last_line = source.line_at(source.text.len().saturating_sub(1)).0;
        let (own, later) = rest.split_at(rest.partition_point(|found| found.location.line <= Some(last_line)));
        rest = later;
        if source.has_bom {
            new.push('\u{feff}');
        }
        if own.is_empty() {
            new += &source.text;
            continue;
        }
        let edits: Vec<&Edit> = own.iter().filter_map(|found| found.edit.as_ref()).collect();
        let (text, applied) = edit::apply(&yaml::parse(source), &edits);
        let applied: HashSet<_> = applied.into_iter().collect();
        let failed = own.iter().filter(|found| found.edit.as_ref().is_some_and(|edit| !applied.contains(edit)));
        left.extend(failed.map(|found| {
            found.clone().fix("change it by hand; through an anchor or a merge key, --fix would change other nodes too")
        }));
        count += applied.len();
        new += &text;
    }
    Ok(Fixed { bytes: if count == 0 { old } else { document::encode_like(&old, new) }, count, left })
}
