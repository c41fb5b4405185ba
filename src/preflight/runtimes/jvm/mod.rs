//! The options of a HotSpot JVM, in its variables and on its command line.

mod conflicts;
mod release;
mod removed;
pub mod sources;
mod values;

use std::cell::LazyCell;

use self::release::Jdk;
use self::sources::{Launch, Opt};
pub use self::values::bytes;
use crate::document::Environment;
use crate::policy::{RuleId, Severity};
use crate::preflight::Finding;
use crate::preflight::suspicions::Setting;

pub fn check(env: &Environment, setting: &Setting) -> Vec<Finding> {
    let launches = sources::launches(env, setting);
    // Finding the JDK may read files, so that waits until an option is in doubt.
    let jdk = LazyCell::new(|| Jdk::find(env, setting));
    let mut findings = Vec::new();
    for launch in &launches {
        let mut found = conflicts::check(launch);
        for option in &launch.options {
            found.extend(values::check(option, launch));
            if !launch.is_lenient || removed::is_never_ignored(&option.text) {
                found.extend(removed::check(option, launch, || *jdk));
            }
        }
        findings.extend(found);
    }
    match findings.first().and_then(|_| *jdk) {
        Some(Jdk::OpenJ9) => findings.clear(),
        Some(Jdk::HotSpot { release: ..=8, .. }) => findings.retain(|finding| finding.subject != sources::FOR_LAUNCHER),
        _ => {}
    }
    findings
}

impl Opt<'_> {
    /// A finding about this option. It is an error if the JVM is sure to get the option.
    fn refused(&self, message: String) -> Finding {
        let finding = Finding::new(RuleId::JvmOption, self.source, message).at(self.location.clone());
        finding.cause("the JVM refuses to start").severity(if self.is_final {
            Severity::Error
        } else {
            Severity::Warning
        })
    }
}

impl Launch<'_> {
    /// Lowers a finding to a warning if an option that cannot be seen could put the matter right.
    fn unless_overridden(&self, finding: Finding) -> Finding {
        if self.is_complete { finding } else { finding.severity(Severity::Warning) }
    }
}
