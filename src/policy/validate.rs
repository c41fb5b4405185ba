//! Mistakes that are well-typed TOML: a range on a string, a timeout that nothing could meet.

use std::cmp::Ordering;

use indexmap::IndexMap;

use super::{Fault, Marker, Match, Part, Pattern, Probe, Recognise, Rule, Tables, Type, parts};
use crate::document::{Format, KeyPath};
use crate::text;
use crate::types::{self, Number};

/// Checks the merged policy. Of the rules for variables, it checks only those that `is_own` says the user
/// wrote.
pub fn policy(policy: &Tables, is_own: impl Fn(&str) -> bool) -> Result<(), Fault> {
    if policy.has_unmeetable_startup_timeout() && !policy.auto {
        let message = "nothing could meet this start-up timeout; add --ready-log RE or --ready PROBE";
        return Err(Fault::new(&["startup", "timeout"], message));
    }
    if policy.wait.probes.contains(&Probe::Notify) {
        return Err(Fault::new(&["wait", "for"], "only the child can notify, and it has not started yet; use --ready"));
    }
    if policy.live.diagnose_on.contains(&Probe::Notify) {
        return Err(Fault::new(&["live", "diagnose_on"], "nobody else hears what the child notifies; use --live"));
    }
    for (name, own) in policy.env.iter().filter(|(name, _)| is_own(name)) {
        rule(own).map_err(|fault| fault.under(&["env", name]))?;
    }
    for (name, own) in &policy.flag {
        flag(name, own).map_err(|fault| fault.under(&["flag", name]))?;
    }
    for (index, comparison) in policy.compare.iter().enumerate() {
        let fault = |key, message| Err(Fault::new(&["compare", &index.to_string(), key], message));
        let ordered = |name: &str| policy.rule_for(name).filter(|rule| rule.kind.is_ordered());
        let Some(left) = ordered(&comparison.var) else {
            return fault(
                "var",
                format!(
                    "{} needs an [env] rule with a numeric type, or a [flag] or `expect` rule with one",
                    comparison.var
                ),
            );
        };
        let above = &comparison.above.0;
        if ordered(above).is_none() && types::bound(left, above).is_none() {
            return fault(
                "above",
                format!("{above} is neither a number nor a variable, flag or key with a numeric type"),
            );
        }
        for (key, name) in [("var", &comparison.var), ("above", above)] {
            if !policy.is_variable(name) && policy.keys(name).nth(1).is_some() {
                return fault(key, format!("several [[file]] rules have {name}; write PATH:{name}"));
            }
            if !policy.is_variable(name) && policy.keys(name).any(|key| key.path.to_string().contains('*')) {
                return fault(key, format!("{name} has a wildcard, and a comparison needs one value"));
            }
        }
    }
    Ok(())
}

/// Checks one layer's rules for documents. Layers add such rules and never amend them, so each can be
/// checked alone.
pub fn documents(policy: &Tables) -> Result<(), Fault> {
    let expects = |expect: &IndexMap<KeyPath, Rule>| {
        expect.iter().try_for_each(|(path, own)| rule(own).map_err(|fault| fault.under(&["expect", &path.to_string()])))
    };
    each("file", &policy.file, |file| match file.format() {
        _ if file.path.is_none() && file.names.is_empty() && file.having.is_empty() && file.inside.is_empty() => {
            Err(Fault::new(&[], "it is for no file; add a path"))
        }
        None => {
            let message = format!(
                "the name does not tell the format; add format = {}",
                text::list(Format::NAMES.map(text::quote), "or")
            );
            Err(Fault::new(&["path"], message))
        }
        Some(_) => expects(&file.expect),
    })?;
    each("object", &policy.object, |object| expects(&object.expect))?;
    each("version", &policy.version, |version| {
        version.comment.iter().try_for_each(|pattern| whole_pattern(pattern, "comment"))?;
        // `--fix` writes this version into the user's file, so it must hold nothing else.
        if !version.expected.chars().all(|c| c.is_ascii_alphanumeric() || ".+-_".contains(c)) {
            return Err(Fault::new(&["expected"], format!("{} is not a version", text::quote(&version.expected))));
        }
        match version.releases.iter().find(|(_, tags)| tags.split_whitespace().count() != version.images.len()) {
            Some((release, _)) => Err(Fault::new(&["releases", release], "expected one tag for each of `images`")),
            None => Ok(()),
        }
    })
}

fn each<T>(key: &str, all: &[T], check: impl Fn(&T) -> Result<(), Fault>) -> Result<(), Fault> {
    all.iter()
        .enumerate()
        .try_for_each(|(index, one)| check(one).map_err(|fault| fault.under(&[key, &index.to_string()])))
}

pub fn matches(all: &[Match]) -> Result<(), Fault> {
    each("match", all, |one| {
        let patterns = [("name", &one.name), ("image", &one.image), ("command", &one.command)];
        patterns.into_iter().try_for_each(|(key, given)| given.iter().try_for_each(|own| whole_pattern(own, key)))
    })
}

pub fn markers(policy: &Tables) -> Result<(), Fault> {
    let all = [
        (["startup", "ready_log"], &policy.startup.ready_log),
        (["startup", "standby_log"], &policy.startup.standby_log),
        (["startup", "active_log"], &policy.startup.active_log),
        (["fatal", "log"], &policy.fatal.log),
        (["fatal", "recovered_log"], &policy.fatal.recovered_log),
        (["error", "log"], &policy.error.log),
        (["error", "recovered_log"], &policy.error.recovered_log),
        (["stop", "stopping_log"], &policy.stop.stopping_log),
    ];
    for (path, markers) in all {
        for (index, one) in markers.iter().enumerate() {
            let index = index.to_string();
            // A marker that stands alone may have been written with no array around it.
            let place = if markers.len() > 1 { vec![path[0], path[1], &index] } else { path.to_vec() };
            marker(one, path == ["error", "log"]).map_err(|fault| fault.under(&place))?;
        }
    }
    Ok(())
}

fn marker(marker: &Marker, is_error_line: bool) -> Result<(), Fault> {
    let compiled = |pattern: &Pattern, key: &[&str]| match pattern.source() {
        "" => Err(Fault::new(key, "an empty pattern would match every line")),
        _ => pattern.anywhere().cloned().map_err(|error| Fault::new(key, regex_problem(error))),
    };
    let regex = compiled(&marker.pattern, &[])?;
    marker.unless.iter().try_for_each(|unless| compiled(unless, &["unless"]).map(drop))?;
    if marker.lasting && !is_error_line {
        return Err(Fault::new(&["lasting"], "only an error line can be lasting"));
    }
    let groups = Vec::from_iter(regex.capture_names().flatten());
    for (key, template) in [("cause", &marker.cause), ("fix", &marker.fix)] {
        for part in template.iter().flat_map(|template| parts(template)) {
            if let Part::Group(name) = part
                && !groups.contains(&name)
            {
                let hint = match groups.is_empty() {
                    true => format!("write one as (?<{name}>...)"),
                    false => text::suggest(name, &groups),
                };
                return Err(Fault::new(&[key], format!("the pattern has no group called `{name}`; {hint}")));
            }
        }
    }
    Ok(())
}

pub fn recognise(all: &[Recognise]) -> Result<(), Fault> {
    each("recognise", all, |one| match one.is_empty() {
        true => Err(Fault::new(&[], "it would fit every program; add program, go_module, jar or python_package")),
        false => Ok(()),
    })
}

/// The regex crate's message draws the pattern over several lines, and ends with the reason.
fn regex_problem(error: &regex::Error) -> String {
    let message = error.to_string();
    let reason = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
    format!("not a valid regular expression: {reason}")
}

fn whole_pattern(pattern: &Pattern, key: &str) -> Result<(), Fault> {
    // The pattern is compiled on its own first, because "a)(b" would be valid inside the group that anchors
    // it.
    pattern.anywhere().and(pattern.whole()).map(drop).map_err(|error| Fault::new(&[key], regex_problem(error)))
}

fn flag(name: &str, own: &Rule) -> Result<(), Fault> {
    let not_a_flag = |name: &str| format!("{} is not a flag's name, such as \"--port\" or \"-p\"", text::quote(name));
    if !super::is_flag_name(name) {
        return Err(Fault::new(&[], not_a_flag(name)));
    }
    match own.aliases.iter().find(|alias| !super::is_flag_name(alias)) {
        Some(alias) => Err(Fault::new(&["aliases"], not_a_flag(alias))),
        None => value_rule(own),
    }
}

pub fn rule(own: &Rule) -> Result<(), Fault> {
    let keys =
        [("aliases", !own.aliases.is_empty()), ("takes", own.takes.is_some()), ("repeats", own.repeats.is_some())];
    match keys.into_iter().find(|(_, is_set)| *is_set) {
        Some((key, _)) => Err(Fault::new(&[key], format!("only the rule of a flag takes `{key}`"))),
        None => value_rule(own),
    }
}

fn value_rule(own: &Rule) -> Result<(), Fault> {
    keys_fit_type(own)?;
    bounds(own)?;
    if own.kind == Type::Enum && own.values.is_empty() {
        return Err(Fault::new(&["type"], "an enum needs its values; add values = [\"a\", \"b\"] in a policy"));
    }
    if own.dialect.is_some_and(|dialect| !own.kind.dialects().contains(&dialect)) {
        let known = own.kind.dialects().iter().map(|dialect| format!("{dialect:?}").to_lowercase());
        let message = match text::list(known, "or") {
            none if none.is_empty() => "this type has no dialects".to_owned(),
            known => format!("this type's dialect is {known}"),
        };
        return Err(Fault::new(&["dialect"], message));
    }
    own.pattern.iter().try_for_each(|pattern| whole_pattern(pattern, "pattern"))?;
    own.rewrite.iter().try_for_each(|rewrite| whole_pattern(&rewrite.from, "rewrite"))?;

    for (key, inner) in [("item", &own.item), ("key", &own.key), ("value", &own.value)] {
        inner.iter().try_for_each(|inner| rule(inner)).map_err(|fault| fault.under(&[key]))?;
    }
    for (name, inner) in &own.fields {
        rule(inner).map_err(|fault| fault.under(&["fields", name]))?;
    }
    own.or.iter().try_for_each(rule).map_err(|fault| fault.under(&["or"]))
}

/// Refuses a key that the rule's type ignores, since that check would silently never run.
fn keys_fit_type(rule: &Rule) -> Result<(), Fault> {
    let is_list = rule.kind == Type::List;
    let is_map = rule.kind == Type::Map;
    let ordered = "int, float, port, duration or quantity";
    let keys = [
        ("min", rule.min.is_some(), rule.kind.is_ordered(), ordered),
        ("max", rule.max.is_some(), rule.kind.is_ordered(), ordered),
        ("values", !rule.values.is_empty(), rule.kind == Type::Enum, "enum"),
        ("ignore_case", rule.ignore_case, rule.kind == Type::Enum, "enum"),
        ("schemes", !rule.schemes.is_empty(), rule.kind == Type::Url, "url"),
        ("separators", rule.separators.is_some(), is_list || is_map, "list or map"),
        ("unique", rule.unique, is_list || is_map, "list or map"),
        ("unique_by", !rule.unique_by.is_empty(), is_list, "list"),
        ("item", rule.item.is_some(), is_list, "list"),
        ("key", rule.key.is_some(), is_map, "map"),
        ("value", rule.value.is_some(), is_map, "map"),
        ("fields", !rule.fields.is_empty(), is_map, "map"),
        ("required_keys", !rule.required_keys.is_empty(), is_map, "map"),
        ("other_keys", rule.other_keys.is_some(), is_map, "map"),
    ];
    match keys.into_iter().find(|&(_, is_set, fits, _)| is_set && !fits) {
        Some((key, .., needs)) => Err(Fault::new(&[key], format!("`{key}` needs the type {needs}"))),
        None => Ok(()),
    }
}

fn bounds(rule: &Rule) -> Result<(), Fault> {
    let read = |key: &str, given: &Option<super::Scalar>| -> Result<Option<Number>, Fault> {
        let unreadable = |text: &str| Fault::new(&[key], format!("{} is not of the rule's type", text::quote(text)));
        given.as_ref().map(|given| types::bound(rule, &given.0).ok_or_else(|| unreadable(&given.0))).transpose()
    };
    match (read("min", &rule.min)?, read("max", &rule.max)?) {
        (Some(min), Some(max)) if min.compare(max) == Some(Ordering::Greater) => {
            Err(Fault::new(&["min"], "min is above max, so no value could pass"))
        }
        _ => Ok(()),
    }
}
