//! Finds the pods and containers that must be left alone, because wrapping them would do harm.

use serde_json::Value;

use super::{items, shell, words};
use crate::policy::{self, StopSignal};
use crate::text;

/// `/init` belongs to s6-overlay. In any other directory, `init` is probably a program of the image's own.
const INIT_PATHS: [&str; 6] = ["init", "/init", "/sbin/init", "/usr/sbin/init", "/bin/init", "/usr/bin/init"];
const INIT_NAMES: [&str; 7] =
    ["systemd", "s6-overlay-suexec", "s6-linux-init", "openrc-init", "runit", "runit-init", "finit"];
const MAX_WRAPPERS: usize = 8;
const OS_LABELS: [&str; 2] = ["kubernetes.io/os", "beta.kubernetes.io/os"];

pub fn is_for_windows(spec: &Value) -> bool {
    let affinity = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let mut tests = items(affinity, "nodeSelectorTerms").iter().flat_map(|term| items(term, "matchExpressions"));
    let demands_windows = |test: &Value| {
        OS_LABELS.iter().any(|label| test["key"] == *label)
            && test["operator"] == "In"
            && words(test, "values").iter().any(|os| os == "windows")
    };
    spec["os"]["name"] == "windows"
        || OS_LABELS.iter().any(|label| spec["nodeSelector"][label] == "windows")
        || spec["securityContext"]["windowsOptions"]["hostProcess"] == true
        || tests.any(demands_windows)
}

/// Whether the command line starts unwedge, also behind another init or in a script. An option's value does not count.
pub fn runs_unwedge(line: &[String]) -> bool {
    let statements = line.iter().flat_map(|word| word.split_inclusive(['\n', ';']));
    let words = statements.flat_map(|statement| statement.split([' ', '\t'])).filter(|word| !word.is_empty());
    let words_before = std::iter::once("--").chain(words.clone());
    words_before.zip(words).any(|(before, word)| {
        let is_script = before.starts_with('-') && !before.starts_with("--") && before.ends_with('c');
        let begins_command = is_script
            || matches!(before, "--" | "exec" | "&&" | "env")
            || [";", "\n", "tini", "init", ".sh"].iter().any(|end| before.ends_with(end));
        let word = word.trim_matches(['"', '\'', '\n']);
        match word.strip_suffix("/unwedge") {
            Some(directory) => !directory.contains('=') && (begins_command || !before.starts_with('-')),
            None => begins_command && word == "unwedge",
        }
    })
}

/// Whether wrapping may cost the program a file capability. The first program that the container runtime executes keeps
/// only the capabilities that its file has. A wrapper's file has none, and without privilege escalation the kernel
/// never gives them back. Root keeps them regardless, but a container that names no user might not be root.
pub fn lost_capabilities(pod: &Value, container: &Value) -> Option<String> {
    let context = &container["securityContext"];
    let user = context["runAsUser"].as_u64().or(pod["securityContext"]["runAsUser"].as_u64());
    let added = words(&context["capabilities"], "add");
    if context["allowPrivilegeEscalation"] != false || user == Some(0) || added.is_empty() {
        return None;
    }
    Some(format!(
        "behind a wrapper, a non-root program with allowPrivilegeEscalation: false loses its file capability ({})",
        text::clip(&text::list(added, "and"), 200)
    ))
}

/// Says which init the command line starts, if that init works only as PID 1.
pub fn displaced_init(line: &[String]) -> Option<String> {
    let init = init_in(line, 0)?;
    Some(format!("{} is an init that must be PID 1", text::clip(&init, 200)))
}

/// systemd halts on SIGRTMIN+3, so an image with that STOPSIGNAL runs it, even if only a script starts it.
pub fn stops_as_systemd(stop_signal: &str) -> Option<String> {
    let parse = |name| policy::from_table::<StopSignal>(name).ok();
    (parse(stop_signal) == parse("SIGRTMIN+3"))
        .then(|| "its image has the STOPSIGNAL of systemd, which must be PID 1".into())
}

fn init_in(words: &[String], depth: usize) -> Option<String> {
    let words = shell::without_prefixes(words);
    let (program, arguments) = words.split_first().filter(|_| depth < MAX_WRAPPERS)?;
    let name = shell::file_name(program);
    if INIT_PATHS.contains(&program.as_str()) || INIT_NAMES.contains(&name) {
        return Some(program.clone());
    }
    if let Some((options, script)) = shell::inline_script(words) {
        // Most shells also exec a script's last command, so one without `exec` counts too.
        let mut commands = shell::steps(script).into_iter().flat_map(|step| step.commands);
        let passed_on = arguments.get(options.len() + 1..).filter(|_| script.contains("$@")).unwrap_or_default();
        return commands
            .find_map(|command| init_in(&command, depth + 1))
            .or_else(|| passed_on.iter().take(2).find_map(|word| init_in(std::slice::from_ref(word), depth + 1)));
    }
    // An entrypoint script usually ends by executing its arguments. A bare `init` there is a subcommand.
    let passes_on = name.ends_with("sh") || name.contains("entrypoint") || program.starts_with('-');
    if passes_on && arguments.first().is_some_and(|next| next != "init") { init_in(arguments, depth + 1) } else { None }
}
