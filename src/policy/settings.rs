//! Finds the rule behind a name in a comparison or a condition: that of a variable, a flag or a file's key.

use super::{Dialect, FileRule, Rule, Tables, Type};
use crate::document::{Format, KeyPath};
use crate::types::{self, Number};

pub struct Key<'a> {
    pub file: &'a FileRule,
    pub path: &'a KeyPath,
    pub rule: &'a Rule,
}

impl Tables {
    pub fn rule_for(&self, name: &str) -> Option<&Rule> {
        self.env.get(name).or_else(|| self.flag.get(name)).or_else(|| Some(self.keys(name).next()?.rule))
    }

    /// A name with no rule is taken for a variable's.
    pub fn is_variable(&self, name: &str) -> bool {
        self.env.contains_key(name) || self.rule_for(name).is_none()
    }

    /// The `expect` rules that `name` stands for. It is a key path, with `PATH:` before it to choose among files.
    pub fn keys<'a>(&'a self, name: &str) -> impl Iterator<Item = Key<'a>> {
        self.file.iter().filter_map(move |file| {
            let qualified = file.globs().find_map(|glob| name.strip_prefix(glob.as_str())?.strip_prefix(':'));
            let (path, rule) =
                file.expect.get_key_value(&KeyPath::try_from(qualified.unwrap_or(name).to_owned()).ok()?)?;
            Some(Key { file, path, rule })
        })
    }

    /// The number in a HOCON duration, which has spellings of its own.
    pub fn key_number(&self, name: &str, value: &str) -> Option<Number> {
        let Key { file, rule, .. } = self.keys(name).next()?;
        let is_hocon = (file.format(), rule.kind, rule.dialect) == (Some(Format::Hocon), Type::Duration, None);
        types::check(&Rule { dialect: Some(Dialect::Hocon), ..rule.clone() }, value).ok().filter(|_| is_hocon)?
    }
}
