//! `unwedge check --fix`: applies the edits that findings carry.

use std::collections::HashSet;
use std::io::Read;

use super::check::Ground;
use super::files;
use crate::cli::Usage;
use crate::document::edit::{self, Edit};
use crate::document::{self, Stream, yaml};
use crate::preflight::inputs::Input;
use crate::preflight::{self, Finding};
use crate::report::{log, sink};
use crate::text;

/// The whole file is in memory, before and after.
const MAX_BYTES: u64 = 512 << 20;

struct Mended {
    bytes: Vec<u8>,
    count: usize,
    /// The findings that were not mended, at their lines in the old text.
    left: Vec<Finding>,
}

pub fn print(ground: &Ground, inputs: &[Input]) -> Result<Vec<Finding>, Usage> {
    let [input] = inputs else { return Err(Usage("--fix prints one file; for more, add --write".to_owned())) };
    let mended = mend(ground, input)?;
    sink::STDOUT.push(&mended.bytes);
    Ok(mended.left)
}

/// Returns what is still wrong, at its lines in the new files.
pub fn write(ground: &Ground, inputs: &[Input]) -> Result<Vec<Finding>, Usage> {
    let paths: Option<Vec<_>> = inputs.iter().map(|input| input.path.as_ref().filter(|path| path.is_file())).collect();
    let paths = paths.ok_or(Usage("--write replaces files; for a pipe, use --fix alone".to_owned()))?;
    for (input, path) in inputs.iter().zip(paths) {
        let mended = mend(ground, input)?;
        if mended.count > 0 {
            let refusal = |error| Usage(format!("cannot replace {}: {}", input.name, text::reason(&error)));
            document::replace_file(path, &mended.bytes, None).map_err(refusal)?;
            log::warn(&format!("fixed {} in {}", text::count(mended.count, "finding"), input.name));
        }
    }
    ground.examine(inputs)
}

fn mend(ground: &Ground, input: &Input) -> Result<Mended, Usage> {
    let refusal = |error| files::cannot_read(input.name.as_ref(), &error);
    let mut old = Vec::new();
    if files::open(input)?.take(MAX_BYTES + 1).read_to_end(&mut old).map_err(refusal)? as u64 > MAX_BYTES {
        return Err(refusal(document::too_large(MAX_BYTES)));
    }
    let mut inputs = ground.inputs();
    inputs.add(input, &*old)?;
    let (fixable, mut left): (Vec<_>, Vec<_>) =
        preflight::settle(&ground.policy, inputs.finish()?).into_iter().partition(|found| found.edit.is_some());
    let Ok(sources) = Stream::new(&*old, "", None, input.format).collect::<Result<Vec<_>, _>>() else {
        return Ok(Mended { bytes: old, count: 0, left: [left, fixable].concat() });
    };

    let (mut new, mut count, mut rest) = (String::new(), 0, fixable.as_slice());
    for source in sources {
        // Findings come in the order of their lines, and each edit lies on its finding's line.
        let last_line = source.line_at(source.text.len().saturating_sub(1)).0;
        let own =
            rest.split_off(..rest.partition_point(|found| found.location.line <= Some(last_line))).unwrap_or_default();
        new.extend(source.has_bom.then_some('\u{feff}'));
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
    Ok(Mended { bytes: new.into_bytes(), count, left })
}
