//! Keeps the values of variables, and passwords from anywhere, out of the child's lines that we quote.

use std::ops::Range;

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;

use super::passwords;
use crate::document::Environment;
use crate::policy::{Policy, Probe};
use crate::preflight::suspicions::is_secret_name;

/// Shorter values are mostly ordinary words and numbers, which would be masked all over a line.
const SHORTEST: usize = 8;
const SHORTEST_SECRET: usize = 3;
/// These variables mostly hold paths. Masking them would hide the paths in a stack trace.
const UNMASKED_VARIABLES: [&str; 11] =
    ["PATH", "HOME", "PWD", "OLDPWD", "SHELL", "TERM", "LANG", "HOSTNAME", "TMPDIR", "JAVA_HOME", "_"];

/// This replaces a secret that is not the whole value of a variable.
const MASK: &str = "***";

pub struct Secrets {
    /// Each secret, and what is shown in its place.
    masks: IndexMap<String, String>,
}

impl Secrets {
    /// `command` is the program and its arguments.
    pub fn of(policy: &Policy, env: &Environment, command: &[String]) -> Self {
        let mut secrets = Self { masks: IndexMap::new() };
        let variables = env.iter().filter(|(name, _)| !UNMASKED_VARIABLES.contains(name));
        let variables = Vec::from_iter(variables.filter_map(|(name, variable)| Some((name, variable.value.as_ref()?))));
        for (name, value) in variables.iter().filter(|(name, _)| !policy.env.get(*name).is_some_and(|rule| rule.public))
        {
            let shortest = if is_secret_name(name) { SHORTEST_SECRET } else { SHORTEST };
            secrets.add(value, shortest, &format!("${{{name}}}"));
        }
        let mut found = passwords::in_command(command);
        found.extend(variables.iter().flat_map(|(name, value)| passwords::in_variable(name, value)));
        let probes = [&policy.wait.probes, &policy.startup.ready, &policy.live.probe, &policy.live.diagnose_on];
        for probe in probes.into_iter().flat_map(|list| list.iter()) {
            found.extend(in_probe(probe));
        }
        for password in found {
            secrets.add(&password, SHORTEST_SECRET, MASK);
        }
        secrets
    }

    /// The secrets among these variables that cannot be taken for a word or a path. If the password `postgres` were
    /// masked in a cause, that would spoil the cause and give the password away.
    pub(super) fn unlike_names(variables: impl Iterator<Item = (String, String)>) -> Self {
        let mut secrets = Self { masks: IndexMap::new() };
        for (name, value) in variables {
            let whole = is_secret_name(&name).then(|| value.clone());
            for secret in whole.into_iter().chain(passwords::in_logins(&value)) {
                if !secret.starts_with('/') && !secret.bytes().all(|byte| byte.is_ascii_lowercase()) {
                    secrets.add(&secret, SHORTEST, MASK);
                }
            }
        }
        secrets
    }

    /// Also masks the password of any URL in `text`.
    pub(super) fn mask_with_logins(&self, text: &str) -> String {
        let mut logins = passwords::in_logins(text);
        logins.retain(|password| password.len() >= SHORTEST_SECRET);
        if logins.is_empty() && self.masks.is_empty() {
            return text.to_owned();
        }
        self.mask_within(text, 0..text.len(), &logins)
    }

    /// A program may log a secret as it was given, or after it has taken it out of a URL or put it into a form.
    fn add(&mut self, secret: &str, shortest: usize, mask: &str) {
        for line in secret.lines().map(str::trim) {
            let decoded = percent_decode_str(line).decode_utf8_lossy();
            let from_form = percent_decode_str(&line.replace('+', " ")).decode_utf8_lossy().into_owned();
            for form in [line.to_owned(), decoded.replace(' ', "+"), decoded.into_owned(), from_form] {
                if form.trim().len() >= shortest {
                    self.masks.entry(form).or_insert_with(|| mask.to_owned());
                }
            }
        }
    }

    /// Puts `${NAME}` in the place of a variable's value, and `***` in the place of any other secret.
    pub fn mask(&self, line: &str) -> String {
        self.mask_within(line, 0..line.len(), &[])
    }

    /// One part of a line, for a pod's status. A secret that only reaches into it is masked too, and so is
    /// what looks like a password, wherever the program has it from.
    pub fn mask_part(&self, line: &str, part: Range<usize>) -> String {
        let start = line.get(..part.start).and_then(|before| before.rfind(' ')).unwrap_or(0);
        let end = line.get(part.end..).and_then(|after| after.find(' ')).map_or(line.len(), |at| part.end + at);
        let mut passwords = passwords::in_text(line.get(start..end).unwrap_or_default());
        passwords.retain(|password| password.len() >= SHORTEST_SECRET);
        self.mask_within(line, part, &passwords)
    }

    fn mask_within(&self, line: &str, part: Range<usize>, more: &[String]) -> String {
        let mut found: Vec<(Range<usize>, &str)> = Vec::new();
        for form in Unescaped::all(line) {
            let known = self.masks.iter().map(|(secret, mask)| (secret, &**mask));
            for (secret, mask) in known.chain(more.iter().map(|secret| (secret, MASK))) {
                let starts = memchr::memmem::find_iter(&form.bytes, secret);
                found.extend(starts.map(|start| (form.offsets[start]..form.offsets[start + secret.len()], mask)));
            }
        }
        found.retain(|(range, _)| range.start < part.end);
        found.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
        let mut masked = String::new();
        let mut done = part.start;
        for (range, mask) in found {
            if range.end > done {
                masked += line.get(done..range.start).unwrap_or_default();
                masked += mask;
                done = range.end;
            }
        }
        masked + line.get(done..part.end).unwrap_or_default()
    }
}

fn in_probe(probe: &Probe) -> Vec<String> {
    match probe {
        Probe::Http { url, headers } => {
            let in_query = url.query_pairs().map(|(_, value)| value.into_owned());
            // A program may log only the token of `Bearer TOKEN`, or one of several cookies.
            let in_headers =
                headers.iter().flat_map(|header| header.value.split([' ', '=', ';', ','])).map(str::to_owned);
            let parts = in_query.chain(in_headers).filter(|part| part.len() >= SHORTEST);
            parts
                .chain(headers.iter().map(|header| header.value.clone()))
                .chain(passwords::in_text(url.as_str()))
                .collect()
        }
        Probe::Exec(words) => {
            passwords::in_command(&Vec::from_iter(words.iter().map(|word| word.to_string_lossy().into_owned())))
        }
        _ => Vec::new(),
    }
}

/// A line with some of its escapes undone.
struct Unescaped {
    bytes: Vec<u8>,
    /// The offset in the original line of each byte, followed by that line's length.
    offsets: Vec<usize>,
}

/// The bytes that the escape at the start of a text stands for, and the escape's length.
type Escape = Option<(Vec<u8>, usize)>;

impl Unescaped {
    /// Decodes the line in each way that may hide a secret: as it is, as a JSON string, and as JSON inside JSON. Each
    /// of those is also decoded as part of a URL.
    fn all(line: &str) -> Vec<Self> {
        let mut all = vec![Self { bytes: line.into(), offsets: (0..=line.len()).collect() }];
        for _ in 0..2 {
            let unescaped = all.last().and_then(|last| last.decoded(backslash_escape));
            all.extend(unescaped);
        }
        let from_urls = Vec::from_iter(all.iter().filter_map(|form| form.decoded(percent_escape)));
        all.extend(from_urls);
        all
    }

    /// Undoes one kind of escape, or returns None if the text has none of that kind.
    fn decoded(&self, escape: fn(&[u8]) -> Escape) -> Option<Self> {
        let mut new = Self { bytes: Vec::new(), offsets: Vec::new() };
        let mut at = 0;
        while let Some(&byte) = self.bytes.get(at) {
            let (meant, length) = escape(&self.bytes[at..]).unwrap_or((vec![byte], 1));
            new.offsets.extend(meant.iter().map(|_| self.offsets[at]));
            new.bytes.extend(meant);
            at += length;
        }
        new.offsets.push(self.offsets[at]);
        (new.bytes != self.bytes).then_some(new)
    }
}

fn hex(digits: Option<&[u8]>) -> Option<u16> {
    u16::from_str_radix(str::from_utf8(digits?).ok()?, 16).ok()
}

fn percent_escape(text: &[u8]) -> Escape {
    Some((vec![hex(text.strip_prefix(b"%")?.get(..2))? as u8], 3))
}

/// Reads the escapes of JSON, and those that Python, Go and shells add to them.
fn backslash_escape(text: &[u8]) -> Escape {
    match text.strip_prefix(b"\\")? {
        [b'u', ..] => {
            let unit = |at: usize| hex(text.get(at..)?.strip_prefix(b"\\u")?.get(..4));
            let meant = char::decode_utf16([unit(0)?].into_iter().chain(unit(6))).next()?.ok()?;
            Some((meant.to_string().into_bytes(), 6 * meant.len_utf16()))
        }
        [b'x', digits @ ..] => Some((vec![hex(digits.get(..2))? as u8], 4)),
        [b'n', ..] => Some((vec![b'\n'], 2)),
        [b'r', ..] => Some((vec![b'\r'], 2)),
        [b't', ..] => Some((vec![b'\t'], 2)),
        [mark, ..] if mark.is_ascii_punctuation() || *mark == b' ' => Some((vec![*mark], 2)),
        _ => None,
    }
}
