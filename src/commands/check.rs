//! `unwedge check`: runs the preflight checks, and starts no program.

use std::path::Path;

use super::{deliver, fail, files, fix};
use crate::cli::{CheckOptions, Fix, Settings, Usage};
use crate::document::{self, Environment, Format, MAX_BYTES, Source};
use crate::policy::{Layers, Policy};
use crate::preflight::files::{Origin, Reading};
use crate::preflight::inputs::{Input, Inputs};
use crate::preflight::suspicions::{self, Setting};
use crate::preflight::{self, Finding};
use crate::report::{self, Report, Reporter, log, sink};
use crate::supervise::{self, Surroundings};
use crate::sys::Invocation;

/// Holds the policy and the environment that files are checked against.
pub(super) struct Checker {
    pub layers: Layers,
    pub policy: Policy,
    pub env: Environment,
}

pub fn check(invocation: &Invocation, settings: &Settings, options: &CheckOptions) -> Result<u8, Usage> {
    let signals = invocation.signals;
    let (checker, mut found) = signals.interruptible(|| checker(invocation, settings, options))?;
    let policy = &checker.policy;
    let mut reporter = Reporter::new(policy.output.clone());
    for warning in &settings.warnings {
        log::warn(warning);
    }

    if options.files.is_empty() {
        // As in a real start, an error in the environment skips the wait, because waiting cannot fix it.
        let has_error = preflight::settle(policy, found.clone()).iter().any(Finding::is_error);
        if !has_error && let Err(report) = supervise::wait_for(policy, &Surroundings::of(invocation, policy)) {
            return Ok(fail(&mut reporter, &report));
        }
        found.extend(signals.interruptible(|| preflight::check_machine(policy, &checker.env, None, &|_| {})));
    } else {
        found.extend(signals.interruptible(|| {
            let mut inputs = files::list(&options.files, options.read_as, policy)?;
            // A .env file that is merely found is not held against the rules for variables.
            for input in inputs.iter_mut().filter(|input| options.is_lenient && input.format.family() != Format::Dotenv)
            {
                input.origin = Origin::Found;
            }
            match options.fix {
                Fix::No => checker.check(&inputs),
                Fix::Print => fix::print(&checker, &inputs),
                Fix::Write => fix::write(&checker, &inputs),
            }
        })?);
    }

    let found = preflight::settle(policy, found);
    match report::findings::for_machines(options.format, &found) {
        Some(printed) => sink::STDOUT.push(printed.as_bytes()),
        None => found.iter().for_each(log::finding),
    }
    let report = Report::of_check(found, policy.observe);
    if options.format == report::Format::Text && !report.findings.is_empty() {
        log::report(&report);
    }
    reporter.record(&report);
    reporter.finish();
    Ok(deliver(invocation, report.code()))
}

/// Also returns the findings about the environment. When files are checked, the caller's own environment
/// is not the program's, so only an `--env-file` is judged.
fn checker(
    invocation: &Invocation,
    settings: &Settings,
    options: &CheckOptions,
) -> Result<(Checker, Vec<Finding>), Usage> {
    let layers = settings.layers()?;
    let own = Environment::from_entries(&invocation.env);
    let file = options.env_file.as_ref().map(|path| read_env_file(path, options.read_as, &own)).transpose()?;
    let env = file.as_ref().map_or_else(|| own.clone(), |file| Environment::from_dotenv(&file.document, &own));
    let policy = layers.resolve(|name| env.value(name).map(str::to_owned))?;
    let mut found = Vec::new();
    if let Some(file) = file {
        found = file.check_as_environment(&policy, &env);
    } else if options.files.is_empty() {
        found.extend(preflight::check_environment(&policy, &env));
        found.extend(suspicions::judge(&policy, &env, &Setting::here(Vec::new())));
    }
    Ok((Checker { layers, policy, env }, found))
}

fn read_env_file<'a>(path: &Path, format: Option<Format>, own: &'a Environment) -> Result<Reading<'a>, Usage> {
    let text = document::read_text(path, MAX_BYTES).map_err(|error| files::cannot_read(path, &error))?;
    let source = Source::new(&path.display().to_string(), None, text);
    let format = format.filter(|format| format.family() == Format::Dotenv).unwrap_or(Format::Dotenv);
    Ok(Reading::new(source, format, Origin::Given, own, Vec::new()))
}

impl Checker {
    pub fn inputs(&self) -> Inputs<'_> {
        Inputs::new(&self.layers, &self.policy, &self.env).with_settings_of_containers(crate::cli::contained)
    }

    pub fn check(&self, given: &[Input]) -> Result<Vec<Finding>, Usage> {
        let mut inputs = self.inputs();
        let mut is_any_known = false;
        for input in given {
            is_any_known |= inputs.add(input, files::open(input)?)?;
        }
        // Without this warning, the user would believe that the files had passed the rules.
        if let Some(first) = given.first().filter(|_| !is_any_known && !self.policy.file.is_empty()) {
            log::warn(&format!(
                "no [[file]] rule is for {}, so only its syntax was checked; give it the rule's name, or --as FORMAT",
                first.name
            ));
        }
        Ok(inputs.finish()?)
    }
}
