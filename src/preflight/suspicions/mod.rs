//! Checks that need no policy. Each finds something that merely looks wrong, and keeps silent
//! wherever a healthy program might mean it.

mod argument;
mod election;
mod heap;
mod link;
mod proxy;
mod reference;
mod setting;
mod template;
mod url;
mod value;

#[cfg(test)]
mod tests;

pub use setting::Setting;
pub use template::unrendered;

use super::{Finding, runtimes, variables};
use crate::document::{Environment, Variable};
use crate::policy::{Policy, RuleId, Type};
use crate::types;

/// A limit on open files that is far above the usual 1048576, and far below the billion that "infinity"
/// gives.
const HUGE_OPEN_FILES: u64 = 1 << 26;
/// Our own settings, and what shells, build tools and CI services export for themselves.
const FOREIGN_PREFIXES: [&str; 12] = [
    "UNWEDGE_",
    "BASH_FUNC_",
    "PROMPT",
    "RPROMPT",
    "LESS",
    "FZF_",
    "MAKE",
    "npm_",
    "TF_VAR_",
    "CI_COMMIT_",
    "CI_MERGE_REQUEST_",
    "_",
];
const FOREIGN_NAMES: [&str; 7] = ["PS0", "PS1", "PS2", "PS3", "PS4", "IFS", "MFLAGS"];
/// A name that ends in one of these holds prose, code or a pattern, in which anything may stand.
const FREE_TEXT: [&str; 17] = [
    "MESSAGE",
    "MSG",
    "TITLE",
    "DESCRIPTION",
    "BODY",
    "TEMPLATE",
    "TPL",
    "FORMAT",
    "PATTERN",
    "REGEX",
    "REGEXP",
    "SCRIPT",
    "COMMAND",
    "CMD",
    "JSON",
    "EXPR",
    "EXPRESSION",
];
const SECRET_WORDS: [&str; 9] = ["PASS", "PWD", "SECRET", "TOKEN", "KEY", "CREDENTIAL", "AUTH", "PIN", "SALT"];

/// A variable whose value is known.
struct Suspect<'a> {
    name: &'a str,
    value: &'a str,
    is_public: bool,
    is_secret: bool,
    is_escaped: bool,
}

impl<'a> Suspect<'a> {
    fn new(name: &'a str, variable: &'a Variable, policy: &Policy) -> Option<Self> {
        Some(Self {
            name,
            value: variable.value.as_deref()?,
            is_public: policy.env.get(name).is_some_and(|rule| variables::is_public(rule, variable)),
            is_secret: variable.is_secret,
            is_escaped: variable.is_escaped,
        })
    }

    /// It comes from a Secret, or its name says that it is one.
    fn seems_secret(&self) -> bool {
        self.is_secret || is_secret_name(self.name)
    }

    fn is_named(&self, endings: &[&str]) -> bool {
        let upper = self.name.to_uppercase();
        endings.iter().any(|ending| upper.ends_with(ending))
    }

    fn is_free_text(&self) -> bool {
        FOREIGN_NAMES.contains(&self.name)
            || FOREIGN_PREFIXES.iter().any(|prefix| self.name.starts_with(prefix))
            || self.is_named(&FREE_TEXT)
    }

    /// What went wrong with the value on its way here.
    fn damage(&self, env: &Environment, is_manifest: bool) -> Option<Finding> {
        template::check(self)
            .or_else(|| reference::check(self, env, is_manifest))
            .or_else(|| value::exponent(self))
            .or_else(|| value::quotes(self))
            .or_else(|| url::check(self))
    }
}

pub fn is_secret_name(name: &str) -> bool {
    let upper = name.to_uppercase();
    SECRET_WORDS.iter().any(|word| upper.contains(word))
}

/// For a program that is being run. Every finding is a suspicion, so none refuses the start.
pub fn check(policy: &Policy, env: &Environment, setting: &Setting) -> Vec<Finding> {
    judge(policy, env, setting).into_iter().map(Finding::suspicion).collect()
}

/// For `unwedge check`. An option that its runtime is sure to refuse is an error.
pub fn judge(policy: &Policy, env: &Environment, setting: &Setting) -> Vec<Finding> {
    let mut findings: Vec<_> =
        env.iter().filter_map(|(name, variable)| of_variable(name, variable, policy, env, setting)).collect();
    findings.extend([heap::check(env, setting), proxy::check(env), open_files(setting)].into_iter().flatten());
    findings.extend(argument::check(env, setting));
    findings.extend(election::check(policy, env, setting));
    findings.into_iter().map(Finding::suspicion).chain(runtimes::check(env, setting)).collect()
}

/// The likely reason why a variable fails its rule.
pub(super) fn explain(name: &str, policy: &Policy, env: &Environment) -> Option<Finding> {
    let suspect = Suspect::new(name, env.get(name)?, policy)?;
    link::check(&suspect, env).or_else(|| suspect.damage(env, false))
}

/// The likely reason why the value of a flag fails its rule.
pub(super) fn explain_argument(name: &str, value: &str, word: &crate::kube::Word) -> Option<Finding> {
    argument::damage(&Suspect { name, value, is_public: false, is_secret: word.is_secret, is_escaped: word.is_escaped })
}

/// Whether what is found of a variable may depend on the rest of its container.
pub fn depends_on_container(name: &str, variable: &Variable) -> bool {
    const NAMES: [&str; 7] = ["JAVA", "JVM", "HEAP", "CATALINA", "LEASE", "RENEW", "RETRY"];
    let upper = name.to_uppercase();
    let value = variable.value.as_deref().unwrap_or_default();
    NAMES.iter().any(|word| upper.contains(word))
        || ["$(", "-X"].iter().any(|mark| value.contains(mark))
        || name.ends_with("_PORT") && value.contains("://")
}

fn of_variable(
    name: &str,
    variable: &Variable,
    policy: &Policy,
    env: &Environment,
    setting: &Setting,
) -> Option<Finding> {
    let suspect = Suspect::new(name, variable, policy)?;
    let rule = policy.env.get(name);
    let is_judged = rule.is_some_and(|rule| {
        !matches!(rule.kind, Type::Any | Type::String)
            || rule.pattern.is_some()
            || types::check(rule, suspect.value).is_err()
    });
    if is_judged {
        return None;
    }
    let is_trimmed = rule.is_some_and(|rule| rule.trim == Some(true));
    let finding = link::check(&suspect, env)
        .filter(|_| rule.is_some() || link::seems_read(name, env, &setting.command))
        .or_else(|| suspect.damage(env, setting.is_manifest))
        .or_else(|| value::newline(&suspect).filter(|_| !is_trimmed))
        .filter(|_| !suspect.is_free_text())?;
    Some(finding.at(variable.location.clone().public(suspect.is_public)))
}

fn open_files(setting: &Setting) -> Option<Finding> {
    let limit = setting.open_files.filter(|limit| *limit >= HUGE_OPEN_FILES)?;
    let finding = Finding::new(RuleId::OpenFiles, "nofile", format!("the limit on open files is {limit}")).cause(
        "a program that visits or allocates for every possible descriptor spins for minutes, or runs out of memory",
    );
    Some(finding.fix("lower it with ulimit -n 1048576, docker's --ulimit nofile, or the runtime's LimitNOFILE"))
}
