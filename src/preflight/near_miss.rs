//! Finds a variable whose name is one typing mistake away from a declared one.

use crate::document::{Environment, Variable};
use crate::policy::Policy;

/// In a shorter name, changing one letter often makes another real name, as with HOST and POST.
const SHORTEST_WITH_TYPOS: usize = 6;

pub fn find<'a>(declared: &str, policy: &Policy, env: &'a Environment) -> Option<(&'a str, &'a Variable)> {
    env.iter().find(|(name, _)| is_near(declared, name) && !policy.env.contains_key(*name) && !is_link(name, env))
}

pub fn is_near(declared: &str, given: &str) -> bool {
    if declared.len().abs_diff(given.len()) > 1 || differ_widely(declared.as_bytes(), given.as_bytes()) {
        return false;
    }
    let plain = |name: &str| name.to_uppercase().replace(['-', '.'], "_");
    let declared = plain(declared);
    let given = plain(given);
    // Names such as DB1_URL and DB2_URL, or HTTP_PORT and HTTPS_PORT, differ on purpose.
    let family = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "").replace("HTTPS", "HTTP");
    declared == given
        || declared.len() >= SHORTEST_WITH_TYPOS
            && strsim::osa_distance(&declared, &given) == 1
            && family(&declared) != family(&given)
}

/// Rules out most pairs cheaply: one typing mistake changes at most two neighbouring characters.
pub fn differ_widely(left: &[u8], right: &[u8]) -> bool {
    let is_alike =
        |&(a, b): &(&u8, &u8)| a.eq_ignore_ascii_case(b) || !a.is_ascii_alphanumeric() && !b.is_ascii_alphanumeric();
    let before = left.iter().zip(right).take_while(is_alike).count();
    let after = left.iter().rev().zip(right.iter().rev()).take_while(is_alike).count();
    before + after + 2 < left.len().max(right.len())
}

/// Whether `name` is a service link. The kubelet sets NAME_PORT and NAME_SERVICE_* for every Service in the
/// namespace.
pub fn is_link(name: &str, env: &Environment) -> bool {
    let services = ["_SERVICE_", "_PORT"].into_iter().filter_map(|mark| Some(name.rsplit_once(mark)?.0));
    services.into_iter().any(|service| env.get(&format!("{service}_SERVICE_HOST")).is_some())
}
