//! Hosts, URLs and addresses, judged from the text alone.

use std::net::{IpAddr, Ipv6Addr};

use url::Url;

use super::Mismatch;
use super::rule::Dialect;
use crate::text;

const WEB_SCHEMES: [&str; 5] = ["http", "https", "ws", "wss", "ftp"];

/// Whether `value` is a host name or address. Underscores pass, since Compose service names have them and
/// resolvers accept them.
pub fn is_host(value: &str) -> bool {
    let unbracketed = value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(value);
    let unzoned = unbracketed.split_once('%').map_or(unbracketed, |(address, _)| address);
    let name = value.strip_suffix('.').unwrap_or(value);
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_')
    };
    let is_bad_address = name.contains('.') && name.chars().all(|c| c.is_ascii_digit() || c == '.');
    value.parse::<IpAddr>().is_ok()
        || unzoned.parse::<Ipv6Addr>().is_ok()
        || name.len() <= 253 && !is_bad_address && name.split('.').all(is_label)
}

pub fn url(value: &str, schemes: &[String]) -> Result<(), Mismatch> {
    let scheme = scheme_of_url(value).ok_or_else(|| {
        let hint = (!value.contains("://")).then_some("begin it with a scheme, such as https://");
        Mismatch::not(value, "a URL").hinting(hint)
    })?;
    if let Some((complaint, hint)) = misplaced_host(value, &scheme) {
        return Err(Mismatch::new(value, complaint).hinting(Some(hint)));
    }
    if schemes.is_empty() || schemes.iter().any(|allowed| allowed.eq_ignore_ascii_case(&scheme)) {
        return Ok(());
    }
    Err(Mismatch::not(value, &format!("a URL whose scheme is {}", text::list(schemes, "or"))))
}

/// Finds a URL that is well formed, and from which a driver gets another host than was meant, or none.
fn misplaced_host(value: &str, scheme: &str) -> Option<(&'static str, &'static str)> {
    let (_, rest) = value.split_once("://")?;
    let (authority, after) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (credentials, endpoint) = authority.rsplit_once('@').map_or((None, authority), |(own, rest)| (Some(own), rest));
    if credentials.is_some_and(|own| own.trim_matches(':').is_empty())
        && endpoint.split(':').next() == Some("")
        && !after.contains("host=")
    {
        return Some(("is a URL with no user and no host", "set the values that it is made of"));
    }
    // The web has addresses with an @ in their path, and any scheme may have one in the value of a parameter.
    let (_, later) =
        after.split_once('@').filter(|(before, _)| !before.contains('=') && !WEB_SCHEMES.contains(&scheme))?;
    let (host, port) = later.split(['/', '?']).next()?.split_once(':').unwrap_or((later, ""));
    let is_cut_short = after.starts_with('#') || is_host(host) && port.parse::<u16>().is_ok();
    (authority.contains(':') && is_cut_short)
        .then_some(("is a URL whose host is cut off by a #, / or ? in its password", "write them as %23, %2F and %3F"))
}

/// The scheme of `value`, if it is a URL. The URL standard cannot be the only judge. It accepts too much:
/// it drops line breaks, and takes `$(HOST)` as a host and `localhost:80` as a scheme. It also refuses
/// database URLs, which may list several hosts or none.
fn scheme_of_url(value: &str) -> Option<String> {
    if value.contains(char::is_control) || value.trim() != value {
        return None;
    }
    let (scheme, rest) = value.split_once(':')?;
    let scheme = Url::parse(&format!("{scheme}://host")).ok()?.scheme().to_owned();
    let is_web = WEB_SCHEMES.contains(&scheme.as_str());
    let Some(rest) = rest.strip_prefix("//") else {
        let is_opaque = !is_web && !value.contains(' ') && rest.starts_with(|c: char| !c.is_ascii_digit());
        return is_opaque.then_some(scheme);
    };
    let authority = rest.split(['/', '?', '#']).next()?;
    let is_endpoint = |endpoint: &str| {
        let port = endpoint.rsplit_once(':').filter(|(_, port)| !port.contains(']'));
        let (host, port) = port.unwrap_or((endpoint, ""));
        let is_socket_path = !is_web && (host.is_empty() || host.contains('%'));
        (is_host(host) || is_socket_path) && (port.is_empty() || port.parse::<u16>().is_ok())
    };
    authority.rsplit('@').next()?.split([',', ';']).all(is_endpoint).then_some(scheme)
}

fn of_family(value: &str, address: Option<IpAddr>, dialect: Option<Dialect>, what: &str) -> Result<(), Mismatch> {
    match (address, dialect) {
        (Some(IpAddr::V4(_)), Some(Dialect::V4)) | (Some(IpAddr::V6(_)), Some(Dialect::V6)) | (Some(_), None) => Ok(()),
        (_, Some(Dialect::V4)) => Err(Mismatch::not(value, &format!("an IPv4 {what}"))),
        (_, Some(_)) => Err(Mismatch::not(value, &format!("an IPv6 {what}"))),
        (_, None) => Err(Mismatch::not(value, &format!("an IP {what}"))),
    }
}

pub fn ip(value: &str, dialect: Option<Dialect>) -> Result<(), Mismatch> {
    of_family(value, value.parse().ok(), dialect, "address")
}

pub fn cidr(value: &str, dialect: Option<Dialect>) -> Result<(), Mismatch> {
    of_family(value, value.parse::<ipnet::IpNet>().ok().map(|net| net.addr()), dialect, "range: ADDRESS/BITS")
}
