//! What a Go template leaves behind: the mark of a missing value, or the template itself.

use super::Suspect;
use crate::policy::RuleId;
use crate::preflight::Finding;

const LEFTOVERS: [&str; 3] = ["%!s(<nil>)", "<no value>", "<nil>"];

pub(super) fn check(suspect: &Suspect) -> Option<Finding> {
    let finding = |message: String| Finding::new(RuleId::ValueUnrendered, suspect.name, message);
    if let Some(leftover) = unrendered(suspect.value) {
        let finding = finding(format!("the value holds {leftover}, which a Go template prints for a missing value"));
        return Some(finding.fix("set that value in the chart, or give it a default"));
    }
    is_helm_template(suspect.value).then(|| {
        finding("the value holds a Helm template, {{ ... }}, that was never rendered".to_owned())
            .fix("pass it through tpl in the chart; Helm renders nothing in a values file")
    })
}

/// The mark of a missing value in `text`, if it is surely one. Prose, scripts, patterns and templates may
/// only mention such a mark.
pub fn unrendered(text: &str) -> Option<&'static str> {
    memchr::memchr(b'<', text.as_bytes())?;
    let leftover = LEFTOVERS.into_iter().find(|leftover| text.contains(leftover))?;
    let text = text.trim();
    let rest = LEFTOVERS.iter().fold(text.to_owned(), |rest, leftover| rest.replace(leftover, ""));
    if rest.contains(['\n', '"', '\'', '`', '|', '{', '^', '\\', '<', '(']) {
        return None;
    }
    let is_an_option = |word: &str| word.starts_with('-');
    (!rest.contains(char::is_whitespace) || rest.split_whitespace().all(is_an_option)).then_some(leftover)
}

/// Many programs render Go templates themselves, so only Helm's own objects count.
fn is_helm_template(value: &str) -> bool {
    let names_helm = |action: &str| {
        let action = action.trim_start_matches(['-', ' ', '$']);
        // Grafana's alert templates have .Values too, with keys such as A and B.
        action.strip_prefix(".Values.").is_some_and(|key| key.starts_with(char::is_lowercase))
            || [".Release.Name", ".Chart.Name", ".Chart.Version", ".Chart.AppVersion"]
                .iter()
                .any(|object| action.starts_with(object))
    };
    value.contains('{')
        && !value.trim().contains('\n')
        && value.split("{{").skip(1).any(|action| action.contains("}}") && names_helm(action))
}
