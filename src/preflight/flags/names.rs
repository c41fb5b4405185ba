//! Finds the declared flag that a word names, in any spelling that the program's parser takes.

use std::collections::HashMap;

use crate::policy::{Parser, Policy, Rule, Takes};
use crate::text;

/// In a shorter name, changing one letter often makes another real name.
const SHORTEST_WITH_TYPOS: usize = 4;
/// A longer name may have two mistakes and still be recognised.
const LONG_NAME: usize = 16;

#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub name: &'a str,
    pub rule: &'a Rule,
    /// It is a switch that was written as `--no-NAME`.
    pub is_negated: bool,
}

pub struct Names<'a> {
    /// Each name and alias, as it is declared.
    all: HashMap<&'a str, Declared<'a>>,
    parser: Option<Parser>,
}

impl<'a> Names<'a> {
    pub fn of(policy: &'a Policy) -> Self {
        let mut all = HashMap::new();
        for (name, rule) in &policy.flag {
            let declared = Declared { name, rule, is_negated: false };
            for alias in rule.aliases.iter() {
                all.entry(alias.as_str()).or_insert(declared);
            }
            all.insert(name.as_str(), declared);
        }
        Self { all, parser: policy.command.parser }
    }

    pub fn exact(&self, written: &str) -> Option<Declared<'a>> {
        self.all.get(written).copied()
    }

    pub fn find(&self, written: &str) -> Option<Declared<'a>> {
        self.exact(written).or_else(|| match self.parser {
            Some(Parser::Go) => self.with_other_dashes(written),
            None => self.with_other_dashes(written).filter(|_| bare(written).len() > 1),
            Some(Parser::Kingpin) => self.negated(written),
            Some(Parser::Argparse | Parser::Getopt) => self.abbreviated(written),
            Some(Parser::Pflag | Parser::Clap) => None,
        })
    }

    pub fn with_other_dashes(&self, written: &str) -> Option<Declared<'a>> {
        match written.strip_prefix("--") {
            Some(_) => self.exact(&written[1..]),
            None => self.exact(&format!("-{written}")),
        }
    }

    fn negated(&self, written: &str) -> Option<Declared<'a>> {
        let switch = self.exact(&format!("--{}", written.strip_prefix("--no-")?))?;
        (switch.rule.takes() != Takes::Value).then_some(Declared { is_negated: true, ..switch })
    }

    fn abbreviated(&self, written: &str) -> Option<Declared<'a>> {
        if written.len() <= 2 {
            return None;
        }
        // A flag that the help only mentions may not exist, so it makes no abbreviation ambiguous.
        let fitting = || self.all.iter().filter(|(name, _)| name.starts_with(written)).map(|(_, declared)| *declared);
        let mut sure = fitting().filter(|declared| declared.rule.takes() != Takes::Optional);
        match sure.next() {
            Some(first) => sure.all(|other| other.name == first.name).then_some(first),
            None => fitting().min_by_key(|declared| declared.name),
        }
    }

    /// The declared name that `written` is a typing mistake away from.
    pub fn misspelt(&self, written: &str) -> Option<&'a str> {
        let plain = |name: &str| bare(name).to_lowercase().replace(['_', '.'], "-");
        let given = plain(written);
        // Names such as --ipv4 and --ipv6, or --http-port and --https-port, differ on purpose.
        let family = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "").replace("https", "http");
        let distance = |name: &str| {
            let own = plain(name);
            let distance = strsim::osa_distance(&own, &given);
            let is_typo = distance <= 1 + usize::from(own.len() >= LONG_NAME) && family(&own) != family(&given);
            (own.len() >= SHORTEST_WITH_TYPOS && (distance == 0 || is_typo)).then_some(distance)
        };
        let alike = self.all.keys().filter(|name| name.len().abs_diff(written.len()) <= 3);
        alike.filter_map(|name| Some((distance(name)?, *name))).min().map(|(_, name)| name)
    }

    /// The declared name that is most like `written`, if any is like it at all.
    pub fn nearest(&self, written: &str) -> Option<&'a str> {
        let given = bare(written);
        let mut names = Vec::from_iter(self.all.keys().copied().filter(|name| bare(name).len() > 1));
        names.sort_unstable();
        let is_part = |name: &&&str| {
            given.ends_with(&format!("-{}", bare(name)))
                || given.len() > 2 && bare(name).ends_with(&format!("-{given}"))
        };
        let similar = || {
            let near = text::nearest(given, names.iter().map(|name| bare(name)))?;
            names.iter().copied().find(|name| bare(name) == near)
        };
        let by_dashes = || Some(self.with_other_dashes(written)?.name);
        let by_part = || names.iter().filter(is_part).max_by_key(|name| name.len()).copied();
        self.misspelt(written).or_else(by_dashes).or_else(by_part).or_else(similar)
    }
}

pub fn bare(name: &str) -> &str {
    name.trim_start_matches('-')
}
