//! `unwedge inject`: adds unwedge to a manifest's workloads, or removes it. All of the input is
//! rewritten before any of it is printed, so that a pipe into kubectl never applies half.

use std::io::Read;

use super::{deliver, files};
use crate::cli::{Exported, InjectOptions, Settings, Usage};
use crate::document::{self, Document, Format, Stream, yaml};
use crate::kube::inject::{self, Entrypoint, Plan, Remarks, Resources, Selector};
use crate::policy::Policy;
use crate::report::{log, sink};
use crate::sys::Invocation;
use crate::text;

/// What images/ builds. No registry answers to this name, so nobody else can publish under it.
const DEFAULT_IMAGE: &str = "localhost/unwedge";
/// The whole file is in memory, before and after.
const MAX_BYTES: u64 = 512 << 20;

pub fn inject(invocation: &Invocation, settings: &Settings, options: &InjectOptions) -> Result<u8, Usage> {
    invocation.signals.interruptible(|| rewrite(settings, options))?;
    Ok(deliver(invocation, 0))
}

fn rewrite(settings: &Settings, options: &InjectOptions) -> Result<(), Usage> {
    let selectors = Vec::from_iter(options.containers.iter().map(|name| Selector::new(name)));
    let mut plan = if options.undo { None } else { Some(plan(settings, options)?) };
    let (name, old) = read(options)?;
    if let Some(plan) = &mut plan {
        meet_limit_ranges(&mut plan.resources, &old);
    }
    let mut remarks = Remarks::default();
    let new = each_document(&name, &old, &mut remarks, |document, remarks| match &plan {
        Some(plan) => inject::inject(document, plan, remarks),
        None => inject::undo(document, &selectors, remarks),
    })?;

    remarks.notes.iter().chain(&remarks.faults).for_each(|remark| log::warn(remark));
    if !remarks.faults.is_empty() {
        return Err(Usage(format!("found {}, and wrote nothing", text::count(remarks.faults.len(), "problem"))));
    }
    let unselected = || selectors.iter().find(|one| !one.has_matched.get()).map(|one| ("--container", &*one.given));
    if let Some((flag, given)) = plan.as_ref().map_or_else(unselected, Plan::unmatched) {
        return Err(Usage(format!("{flag}: found no container called {} in {name}", text::quote(given))));
    }
    match remarks.changed {
        0 if options.undo => log::warn(&format!("found nothing to undo in {name}")),
        0 if remarks.workloads == 0 => log::warn(&format!("found no workload in {name}")),
        0 if remarks.not_in_profile > 0 => {
            return Err(Usage(format!("the profile is for no container in {name}; name one with --container")));
        }
        1.. if !options.undo && options.image.is_none() => {
            log::warn(&format!("no --image was given, so each node must already have {DEFAULT_IMAGE}"));
        }
        _ => {}
    }

    if !options.write {
        sink::STDOUT.push(new.as_bytes());
    } else if new.as_bytes() != old {
        let refusal = |error| Usage(format!("cannot replace {name}: {}", text::reason(&error)));
        document::replace_file(&options.file, new.as_bytes(), None).map_err(refusal)?;
    }
    Ok(())
}

fn plan(settings: &Settings, options: &InjectOptions) -> Result<Plan, Usage> {
    settings.warnings.iter().for_each(|warning| log::warn(warning));
    let image = options.image.clone().unwrap_or(DEFAULT_IMAGE.to_owned());
    if image.is_empty() || image.contains(char::is_whitespace) {
        return Err(Usage(format!("--image: {} is not the name of an image", text::quote(&image))));
    }
    let Exported { variables, layers } = settings.export()?;
    let policy = layers.resolve(|_| None)?;
    if let Some(path) = layers.files().find(|path| !path.starts_with('/')) {
        return Err(Usage(format!(
            "the policy needs {path}, which cannot travel in a variable; give the absolute path that it has in the \
             container, or give a profile's file with --policy"
        )));
    }
    let entrypoints = options.entrypoints.iter().map(|given| Entrypoint::parse(given).map_err(Usage));
    let selectors = options.containers.iter().map(|name| Selector::new(name)).collect();
    let entrypoints = entrypoints.collect::<Result<_, _>>()?;
    let mut resources = Resources::default();
    for list in &options.init_resources {
        resources.set(list).map_err(Usage)?;
    }
    Ok(Plan { image, resources, selectors, entrypoints, variables, layers, policy })
}

/// A LimitRange may come after the workloads that it is for, so it is looked for first.
fn meet_limit_ranges(resources: &mut Resources, manifest: &[u8]) {
    let sources = Stream::new(manifest, "", None, Format::Yaml).map_while(Result::ok);
    for source in sources.filter(|source| source.text.contains("LimitRange")) {
        resources.meet_limit_ranges(&yaml::parse(source));
    }
}

fn read(options: &InjectOptions) -> Result<(String, Vec<u8>), Usage> {
    let path = &options.file;
    if path.is_dir() {
        return Err(Usage(format!("{} is a directory; name one file", path.display())));
    }
    let input = files::one(path, Some(Format::Yaml), &Policy::default())?.ok_or_else(|| files::cannot_tell(path))?;
    if options.write && !input.path.as_ref().is_some_and(|path| path.is_file()) {
        return Err(Usage("--write replaces a file; for a pipe, leave it out".to_owned()));
    }
    let (mut bytes, refusal) = (Vec::new(), |error| files::cannot_read(input.name.as_ref(), &error));
    if files::open(&input)?.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(refusal)? as u64 > MAX_BYTES {
        return Err(refusal(document::too_large(MAX_BYTES)));
    }
    Ok((input.name, bytes))
}

/// JSON is read as the YAML that it also is.
fn each_document(
    name: &str,
    old: &[u8],
    remarks: &mut Remarks,
    change: impl Fn(&Document, &mut Remarks) -> Option<String>,
) -> Result<String, Usage> {
    let mut new = String::new();
    for source in Stream::new(old, name, None, Format::Yaml) {
        let document = yaml::parse(source.map_err(|error| files::cannot_read(name.as_ref(), &error))?);
        let source = &document.sources[0];
        if let Some(problem) = document.problems.last().filter(|_| document.root.is_none()) {
            let (line, _) = source.line_at(problem.span.start as usize);
            let fix = problem.fix.as_ref().map(|fix| format!("; {fix}")).unwrap_or_default();
            remarks.faults.push(format!("{name}:{line}: {}{fix}", problem.message));
        }
        new.extend(source.has_bom.then_some('\u{feff}'));
        new += change(&document, remarks).as_ref().unwrap_or(&source.text);
    }
    Ok(new)
}
