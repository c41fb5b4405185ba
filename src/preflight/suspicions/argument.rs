//! The damage that a variable's value can suffer, in the value of a flag.

use super::{Setting, Suspect, reference, template, url, value};
use crate::document::{Environment, Lookup};
use crate::policy::RuleId;
use crate::preflight::Finding;
use crate::preflight::arguments::flags;

pub fn check(env: &Environment, setting: &Setting) -> Vec<Finding> {
    let mut findings = Vec::new();
    for flag in flags(&setting.command) {
        let word = &setting.command[flag.index];
        let Some(value) = flag.value.filter(|_| word.is_known) else { continue };
        // A short flag may have its value joined to it, as in -pSECRET, and one such as -c takes a script.
        if !flag.written.starts_with("--") && (flag.written.len() == 2 || !word.text.starts_with(flag.written)) {
            continue;
        }
        let suspect = Suspect {
            name: flag.written,
            value,
            is_public: false,
            is_secret: word.is_secret,
            is_escaped: word.is_escaped,
        };
        let found = damage(&suspect).or_else(|| unexpanded(&suspect, env, setting));
        findings.extend(found.filter(|_| !suspect.is_free_text()).map(|finding| finding.at(word.location.clone())));
    }
    findings
}

pub fn damage(suspect: &Suspect) -> Option<Finding> {
    template::check(suspect)
        .or_else(|| Some(value::exponent(suspect)?.fix("quote the number in the chart's values")))
        .or_else(|| Some(value::quotes(suspect)?.fix("remove them; no shell reads this argument")))
        .or_else(|| url::check(suspect))
        .or_else(|| value::newline(suspect))
}

/// In arguments, the kubelet expands every variable that the manifest sets, whatever their order.
fn unexpanded(suspect: &Suspect, env: &Environment, setting: &Setting) -> Option<Finding> {
    if suspect.is_escaped || suspect.seems_secret() || suspect.value.contains(char::is_whitespace) {
        return None;
    }
    let name =
        reference::references(suspect.value).find(|name| !setting.is_manifest || env.lookup(name) == Lookup::Unset)?;
    let finding = Finding::new(
        RuleId::ValueUnexpanded,
        suspect.name,
        format!("the value holds $({name}), which was not expanded"),
    );
    Some(finding.fix(format!("set {name} in the container's env list; the kubelet cannot see what the image sets")))
}
