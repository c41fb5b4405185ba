//! `unwedge check`: preflight with nothing run.

use super::deliver;
use crate::cli::{CheckOptions, Settings, Usage};
use crate::document;
use crate::policy::Policy;
use crate::preflight::{self, Environment, Finding};
use crate::report::{Format, Report, Reporter, findings, log, sink};
use crate::sys::Invocation;

const MAX_ENV_FILE_BYTES: u64 = 16 << 20;

pub fn check(invocation: &Invocation, settings: &Settings, options: &CheckOptions) -> Result<u8, Usage> {
    let (policy, found) = invocation.signals.interruptible(|| examine(invocation, settings, options))?;
    let mut reporter = Reporter::new(policy.output.clone());
    settings.warnings.iter().for_each(|warning| log::warn(warning));
    match options.format {
        Format::Text => found.iter().for_each(log::finding),
        Format::Json => sink::STDOUT.push(findings::json(&found).as_bytes()),
    }
    let report = Report::of_check(found, policy.observe);
    if options.format == Format::Text && !report.findings.is_empty() {
        log::report(&report);
    }
    reporter.record(&report);
    Ok(deliver(invocation, report.code()))
}

fn examine(
    invocation: &Invocation,
    settings: &Settings,
    options: &CheckOptions,
) -> Result<(Policy, Vec<Finding>), Usage> {
    let layers = settings.layers()?;
    let own = Environment::from_entries(&invocation.env);
    let (env, mut found) = match &options.env_file {
        None => (own, Vec::new()),
        Some(path) => {
            let name = path.display().to_string();
            let text = document::read_text(path, MAX_ENV_FILE_BYTES)
                .map_err(|error| Usage(format!("cannot read {name}: {}", crate::text::reason(&error))))?;
            Environment::from_dotenv(&name, &text, &own)
        }
    };
    let policy = layers.resolve(|name| env.value(name).map(str::to_owned))?;
    found.extend(preflight::check_environment(&policy, &env));
    let found = preflight::settle(&policy, found);
    Ok((policy, found))
}
