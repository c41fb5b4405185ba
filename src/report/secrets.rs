//! Keeps the values of variables out of the child's lines that we quote.

use crate::document::Environment;
use crate::policy::Policy;
use crate::preflight::suspicions::is_secret_name;

/// Shorter values are mostly ordinary words and numbers, which would be masked all over a line.
const SHORTEST: usize = 8;
const SHORTEST_SECRET: usize = 3;
/// These say where things are, and masking them would hide the paths in a stack trace.
const PLACES: [&str; 11] =
    ["PATH", "HOME", "PWD", "OLDPWD", "SHELL", "TERM", "LANG", "HOSTNAME", "TMPDIR", "JAVA_HOME", "_"];

pub struct Secrets {
    /// Each value with its variable's name, longest first.
    values: Vec<(String, String)>,
}

impl Secrets {
    pub fn of(policy: &Policy, env: &Environment) -> Self {
        let mut values = Vec::new();
        for (name, variable) in env.iter() {
            if !PLACES.contains(&name) && !policy.env.get(name).is_some_and(|rule| rule.public) {
                let shortest = if is_secret_name(name) { SHORTEST_SECRET } else { SHORTEST };
                let parts = variable.value.iter().flat_map(|value| value.lines()).map(str::trim);
                values
                    .extend(parts.filter(|part| part.len() >= shortest).map(|part| (part.to_owned(), name.to_owned())));
            }
        }
        values.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        Self { values }
    }

    /// Puts `${NAME}` in the place of each value.
    pub fn mask(&self, line: &str) -> String {
        let present: Vec<_> = self.values.iter().filter(|(value, _)| line.contains(value)).collect();
        let (mut masked, mut rest) = (String::new(), line);
        while let Some(next) = rest.chars().next() {
            let (shown, length) = match present.iter().find(|(value, _)| rest.starts_with(value)) {
                Some((value, name)) => (format!("${{{name}}}"), value.len()),
                None => (next.to_string(), next.len_utf8()),
            };
            masked += &shown;
            rest = &rest[length..];
        }
        masked
    }
}
