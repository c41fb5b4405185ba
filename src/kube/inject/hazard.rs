//! Finds the containers that any wrapper would break.

use serde_json::Value;

use super::{shell, words};
use crate::text;

/// `/init` is s6-overlay's. Elsewhere, a program of that name is probably the image's own.
const INIT_PATHS: [&str; 6] = ["init", "/init", "/sbin/init", "/usr/sbin/init", "/bin/init", "/usr/bin/init"];
const INIT_NAMES: [&str; 7] =
    ["systemd", "s6-overlay-suexec", "s6-linux-init", "openrc-init", "runit", "runit-init", "finit"];
const MAX_WRAPPERS: usize = 8;

/// The runtime hands its capabilities to the first program that it executes, which keeps those that
/// its file has. A wrapper's file has none, and with no new privileges the kernel never gives them
/// back. Root keeps them regardless, and a container that names no user may not be root.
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
