//! A URL whose password holds a character that has a meaning of its own in URLs.

use super::Suspect;
use crate::policy::RuleId;
use crate::preflight::Finding;

pub fn check(suspect: &Suspect) -> Option<Finding> {
    let (scheme, rest) = suspect.value.trim_end().split_once("://")?;
    let is_scheme = scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:_".contains(c));
    // Only the first URL of a list is read.
    let rest = rest.split("://").next()?;
    let is_template = ["${", "$(", "{{"].iter().any(|mark| rest.contains(mark));
    if !is_scheme || is_template || rest.contains(char::is_whitespace) || !needs_escaping(rest)? {
        return None;
    }
    // The message does not say which character it is, since that is part of the password.
    let finding = Finding::new(RuleId::UrlPassword, suspect.name, "the password in this URL needs escaping");
    let fix = "percent-encode it: write @ as %40, # as %23, / as %2F, ? as %3F and % as %25";
    Some(finding.cause("a client reads the wrong host or password from it, or refuses it").fix(fix))
}

/// `rest` is what follows the scheme.
fn needs_escaping(rest: &str) -> Option<bool> {
    let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (user, after) = authority.split_once(':')?;
    // These begin an IPv6 address, a list of hosts, or a driver's properties.
    if user.contains(['[', ',', ';', '(']) {
        return None;
    }
    let digits = after.bytes().take_while(u8::is_ascii_digit).count();
    let is_port = digits > 0 && (digits == after.len() || after[digits..].starts_with([',', ';']));
    Some(match after.rsplit_once('@') {
        _ if is_port => false,
        // The password has ended the authority early, so what a client takes for the port is no number.
        None => {
            tail.contains('@') && !user.contains('@') && !after.starts_with(['$', '{', '%', '<']) && !after.is_empty()
        }
        Some((password, _)) => {
            let goes_on =
                tail.split_once('@').is_some_and(|(before, _)| before.starts_with(['#', '?']) && !before.contains('='));
            goes_on || password.contains('@') && !password.contains(',') || has_bad_escape(password)
        }
    })
}

fn has_bad_escape(password: &str) -> bool {
    let is_template =
        password == "%s" || password.starts_with('%') && password.ends_with('%') || password.contains("%(");
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    !is_template && !password.split('%').skip(1).all(is_escape)
}
