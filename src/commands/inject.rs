//! `unwedge inject`: adds unwedge to a manifest's workloads, or removes it. The whole input is
//! rewritten before any of it is printed, so that a pipe into kubectl never applies half of it.

use std::path::Path;

use super::{deliver, files};
use crate::cli::{self, InjectOptions, Settings, Usage};
use crate::document::{self, Format, Stream, yaml};
use crate::kube::inject::{self, Entrypoint, Mode, Plan, Resources, Selector, Summary};
use crate::kube::lock::{self, Lock};
use crate::preflight::inputs::Input;
use crate::report::{log, sink};
use crate::sys::Invocation;
use crate::text;

/// `images/build` makes this image. The name is in no registry, so nobody else can publish under it.
pub const DEFAULT_IMAGE: &str = "localhost/unwedge";

enum Job {
    Inject(Box<Plan>),
    Undo(Vec<Selector>),
}

pub fn inject(invocation: &Invocation, settings: &Settings, options: &InjectOptions) -> Result<u8, Usage> {
    invocation.signals.interruptible(|| Injection::prepare(settings, options)?.finish(options))?;
    Ok(deliver(invocation, 0))
}

/// The options and the input, both read. `kubectl unwedge inject` fills the plan's lock before it finishes.
pub struct Injection {
    job: Job,
    input: Input,
    old: Vec<u8>,
}

impl Injection {
    pub fn prepare(settings: &Settings, options: &InjectOptions) -> Result<Self, Usage> {
        let selectors = options.containers.iter().map(|name| Selector::new(name)).collect();
        let mut job =
            if options.undo { Job::Undo(selectors) } else { Job::Inject(plan(settings, options, selectors)?.into()) };
        // JSON is read as YAML, of which it is a subset.
        let input = files::single(&options.file, Some(Format::Yaml))?;
        if options.write && files::replaceable(&input).is_none() {
            return Err(Usage("--write replaces a file; for a pipe, leave it out".to_owned()));
        }
        let old = files::read_whole(&input)?;
        if let Job::Inject(plan) = &mut job {
            meet_limit_ranges(&mut plan.resources, &old);
        }
        Ok(Self { job, input, old })
    }

    /// Returns the plan, and the input's name and bytes. Undoing has no plan.
    #[cfg(feature = "cluster")]
    pub fn plan_and_input(&mut self) -> Option<(&mut Plan, &str, &[u8])> {
        let Job::Inject(plan) = &mut self.job else { return None };
        Some((plan, &self.input.name, &self.old))
    }

    pub fn finish(self, options: &InjectOptions) -> Result<(), Usage> {
        let Self { job, input, old } = self;
        let name = &input.name;
        let (new, summary) = rewrite(&job, name, &old)?;
        if let Some((flag, given)) = unmatched(&job) {
            return Err(Usage(format!("{flag}: found no container called {} in {name}", text::quote(given))));
        }
        match summary.changed {
            0 if options.undo => log::warn(&format!("found nothing to undo in {name}")),
            0 if summary.workloads == 0 => log::warn(&format!("found no workload in {name}")),
            0 if summary.not_in_profile > 0 && !options.skip_unknown => {
                return Err(Usage(format!("the profile is for no container in {name}; name one with --container")));
            }
            1.. if !options.undo && options.image.is_none() => {
                log::warn(&format!("no --image was given, so each node must already have {DEFAULT_IMAGE}"));
            }
            _ => {}
        }

        if !options.write {
            sink::STDOUT.push(new.as_bytes());
            return Ok(());
        }
        let new = document::encode_like(&old, new);
        if new != old {
            files::replace(&input, &options.file, &new)?;
        }
        Ok(())
    }
}

fn plan(settings: &Settings, options: &InjectOptions, selectors: Vec<Selector>) -> Result<Plan, Usage> {
    for warning in &settings.warnings {
        log::warn(warning);
    }
    let image = options.image.clone().unwrap_or(DEFAULT_IMAGE.to_owned());
    let mut plan = Plan::new(image, settings.export()?, cli::annotate).map_err(Usage)?;
    if let Some(path) = plan.config.layers.files().find(|path| !path.starts_with('/')) {
        return Err(Usage(format!(
            "the policy needs {path}, which cannot travel in a variable; give the absolute path that it has in the \
             container, or give a profile's file with --policy"
        )));
    }
    let entrypoints = options.entrypoints.iter().map(|given| Entrypoint::parse(given).map_err(Usage));
    plan.entrypoints = entrypoints.collect::<Result<_, _>>()?;
    for list in &options.init_resources {
        plan.resources.set(list).map_err(Usage)?;
    }
    Ok(Plan {
        selectors,
        lock: options.lock.as_deref().map(read_lock).transpose()?,
        mode: if options.skip_unknown { Mode::SkipUnknown } else { Mode::Strict },
        uses_image_volume: options.image_volume,
        ..plan
    })
}

pub fn read_lock(path: &Path) -> Result<Lock, Usage> {
    let text = document::read_text(path, lock::MAX_BYTES).map_err(|error| files::cannot_read(path, &error))?;
    Lock::parse(&text).map_err(|why| Usage(format!("cannot use the lock {}: {why}", path.display())))
}

/// A LimitRange may come after the workloads that it is for, so the whole input is searched for one first.
fn meet_limit_ranges(resources: &mut Resources, manifest: &[u8]) {
    let sources = Stream::new(manifest, "", None, Format::Yaml).map_while(Result::ok);
    for source in sources.filter(|source| source.text.contains("LimitRange")) {
        resources.meet_limit_ranges(&yaml::parse(source));
    }
}

/// Returns the new text of all the documents, and logs their warnings and problems.
fn rewrite(job: &Job, name: &str, old: &[u8]) -> Result<(String, Summary), Usage> {
    let mut new = String::new();
    let mut summary = Summary::default();
    let mut problems = Vec::new();
    for source in Stream::new(old, name, None, Format::Yaml) {
        let source = source.map_err(|error| files::cannot_read(name.as_ref(), &error))?;
        if source.has_bom {
            new.push('\u{feff}');
        }
        let document = yaml::parse(source);
        let rewritten = match job {
            Job::Inject(plan) => inject::inject(document, plan, &mut summary),
            Job::Undo(selectors) => inject::undo(document, selectors, &mut summary),
        };
        match rewritten {
            Ok(text) if new.is_empty() => new = text,
            Ok(text) => new += &text,
            Err(own) => problems.extend(own.iter().map(ToString::to_string)),
        }
    }
    for line in summary.warnings.iter().chain(&problems) {
        log::warn(line);
    }
    if !problems.is_empty() {
        return Err(Usage(format!("found {}, and wrote nothing", text::count(problems.len(), "problem"))));
    }
    Ok((new, summary))
}

/// Returns the first option that named no container, and the name that it gave.
fn unmatched(job: &Job) -> Option<(&'static str, &str)> {
    let (selectors, entrypoint) = match job {
        Job::Inject(plan) => (&plan.selectors, inject::first_unmatched(plan.entrypoint_selectors())),
        Job::Undo(selectors) => (selectors, None),
    };
    let container = inject::first_unmatched(selectors).map(|name| ("--container", name));
    container.or(entrypoint.map(|name| ("--entrypoint", name)))
}
