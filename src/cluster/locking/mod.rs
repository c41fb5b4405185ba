//! `kubectl unwedge lock` and `kubectl unwedge inject`, which look up the images of manifests.

mod secrets;

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};

use super::registry::{self, Keyring, Registry};
use crate::cli::{self, Usage};
use crate::commands;
use crate::document::{Document, Format, Stream, yaml};
use crate::kube::inject::{self, Plan, Pull};
use crate::kube::lock::{self, Lock};
use crate::report::{log, sink};
use crate::text;
use secrets::Secrets;

const AT_ONCE: usize = 32;
/// As for a dependency that never came up.
const UNAVAILABLE: u8 = 69;

pub fn lock_command() -> Command {
    let files = Arg::new("file").value_name("FILE").value_parser(value_parser!(PathBuf)).action(ArgAction::Append);
    Command::new("lock")
        .about("Print each image's digest, entrypoint, command and stop signal")
        .arg(files.default_value("-").help("Manifests, directories of them, or - for stdin"))
        .arg(Arg::new("strict").long("strict").action(ArgAction::SetTrue).help("Fail if any image cannot be read"))
        .args(secrets::arguments())
        .args(registry::arguments())
}

pub fn inject_command() -> Command {
    let about = "As `unwedge inject --auto --skip-unknown`, looking images up as it goes";
    cli::inject_arguments(Command::new("inject").about(about)).args(secrets::arguments()).args(registry::arguments())
}

pub async fn lock(matches: &ArgMatches) -> Result<u8, Usage> {
    let registry = Registry::new(matches)?;
    let paths = Vec::from_iter(matches.get_many("file").into_iter().flatten().cloned());
    let mut input = Input::default();
    for (name, bytes) in commands::read_manifests(&paths)? {
        input.read(&name, &bytes, None)?;
    }
    let mut lock = Lock::default();
    let images = input.look_up(&registry, matches, &mut lock).await?;
    let mut failures = 0;
    for image in &images {
        if let Some(reason) = lock.failure(image) {
            log::warn(&format!("cannot read {}: {reason}", text::clip(image, 300)));
            failures += 1;
        }
    }
    if images.is_empty() {
        log::warn("found no workload with an image");
    }
    // A lock without a single image must not take the place of a good one.
    if failures > 0 && (failures == images.len() || matches.get_flag("strict")) {
        log::warn(&format!("could not read {failures} of {}, and wrote nothing", text::count(images.len(), "image")));
        return Ok(UNAVAILABLE);
    }
    sink::STDOUT.push(lock.to_text().map_err(|error| Usage(format!("cannot write the lock: {error}")))?.as_bytes());
    Ok(0)
}

pub async fn inject(matches: &ArgMatches) -> Result<u8, Usage> {
    let registry = Registry::new(matches)?;
    let (settings, options) = cli::inject_for_any_pod(matches);
    let mut job = commands::Injection::prepare(&settings, &options)?;
    if let Some((plan, name, manifest)) = job.plan_and_input() {
        let mut input = Input::default();
        input.read(name, manifest, Some(plan))?;
        input.look_up(&registry, matches, plan.lock.get_or_insert_default()).await?;
    }
    job.finish(&options)?;
    Ok(0)
}

/// What the manifests pull, and the credentials that are among them.
#[derive(Default)]
struct Input {
    pulls: Vec<Pull>,
    secrets: Secrets,
}

impl Input {
    /// With a plan, only the containers that it selects count.
    fn read(&mut self, name: &str, manifest: &[u8], plan: Option<&Plan>) -> Result<(), Usage> {
        for source in Stream::new(manifest, name, None, Format::Yaml) {
            let source = source.map_err(|error| Usage(format!("cannot read {name}: {}", text::reason(&error))))?;
            let document: Document = yaml::parse(source);
            self.pulls.extend(inject::pulls(&document, plan).map_err(|problem| Usage(problem.to_string()))?);
            self.secrets.add(&document);
        }
        Ok(())
    }

    /// Adds each image that the lock lacks, or the reason why it cannot. Returns the full names of those images.
    async fn look_up(
        mut self,
        registry: &Registry,
        matches: &ArgMatches,
        lock: &mut Lock,
    ) -> Result<Vec<String>, Usage> {
        self.pulls.retain(|pull| lock.get(&pull.image).is_none());
        self.secrets.read_from_cluster(matches, &self.pulls).await?;
        let mut pulls = BTreeMap::<String, Vec<&Pull>>::new();
        for pull in &self.pulls {
            pulls.entry(lock::full_name(&pull.image)).or_default().push(pull);
        }
        let keyrings = Vec::from_iter(pulls.iter().map(|(image, pulls)| (image, self.secrets.keyring(pulls))));
        // The bar draws nothing unless stderr is a terminal.
        let style = ProgressStyle::with_template("{spinner} looked up {pos} of {len} images  {wide_msg}");
        let bar = ProgressBar::new(pulls.len() as u64).with_style(style.unwrap_or(ProgressStyle::default_bar()));
        bar.enable_steady_tick(std::time::Duration::from_millis(120));
        let look_up =
            async |(image, keyring): (&String, Keyring)| (image.clone(), registry.look_up(image, &keyring, "").await);
        let mut answers = stream::iter(keyrings).map(look_up).buffer_unordered(AT_ONCE);
        while let Some((image, answer)) = answers.next().await {
            bar.inc(1);
            bar.set_message(text::escape(&image));
            match answer {
                Ok(found) => lock.insert(&image, found),
                Err(error) => lock.insert_failure(&image, error.to_string()),
            }
        }
        bar.finish_and_clear();
        Ok(pulls.keys().cloned().collect())
    }
}
