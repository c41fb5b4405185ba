//! Finds the passwords inside a longer text: a URL, a connection string, JSON or a command line.

use serde_json::Value;

use crate::preflight::suspicions::is_secret_name;

/// The value of a name with one of these endings is a secret. After a name such as `--tls-key`, it may be a file.
const SURE_ENDINGS: [&str; 9] = ["password", "passwd", "pass", "passphrase", "pwd", "pw", "secret", "token", "sig"];
/// The options by which common database clients take a password.
const SHORT_OPTIONS: [&str; 4] = ["-p", "-P", "-a", "-w"];
const SHORTEST_LIKELY: usize = 6;
/// This limit keeps the cost of a long list of passwords linear.
const LONGEST_WITH_SEPARATORS: usize = 128;
const SHORTEST_UNNAMED: usize = 8;
/// A shorter argument of letters alone is taken for an ordinary word.
const SHORTEST_PASSPHRASE: usize = 12;
/// A shorter part of a value that mixes letters with digits is taken for the name of a host or a database.
const SHORTEST_TOKEN: usize = 16;
const LONGEST_EXTENSION: usize = 4;
/// The parts of a token such as a JWT are longer than those of a file's or a class's name.
const LONGEST_NAME_PART: usize = 40;

/// `words` are a program and its arguments.
pub fn in_command(words: &[String]) -> Vec<String> {
    let mut found = after_options(words);
    for word in words.iter().skip(1) {
        found.extend(in_text(word));
        let value =
            word.split_once('=').filter(|(_, value)| !matches!(*value, "" | "=")).map_or(&**word, |(_, value)| value);
        if !value.starts_with('-') && (value.len() >= SHORTEST_UNNAMED && looks_random(value) || is_passphrase(value)) {
            found.push(value.to_owned());
        }
    }
    found
}

/// A variable that is named as a secret may also hold `user:password`, or a list of keys.
pub fn in_variable(name: &str, value: &str) -> Vec<String> {
    let mut found = in_text(value);
    if is_secret(name, value) && !value.contains("://") {
        let items = value.split([',', ';']).map(|item| item.split_once(':').map_or(item, |(_, password)| password));
        found.extend(items.filter(|item| item.len() >= SHORTEST_LIKELY).map(str::to_owned));
    }
    found
}

pub fn in_text(text: &str) -> Vec<String> {
    if text.trim_start().starts_with(['{', '['])
        && let Ok(json) = serde_json::from_str(text)
    {
        return in_json("", &json);
    }
    let mut found = Vec::from_iter(text.split_whitespace().flat_map(|word| word.split("://")).flat_map(before_at_sign));
    found.extend(after_names(text));
    found.extend(tokens(text).map(str::to_owned));
    if text.contains(char::is_whitespace) {
        let words = shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(str::to_owned).collect());
        found.extend(after_options(&words));
    }
    found
}

/// Only the passwords of URLs.
pub fn in_logins(text: &str) -> Vec<String> {
    text.split_whitespace().flat_map(|word| word.split("://").skip(1)).flat_map(before_at_sign).collect()
}

fn in_json(name: &str, json: &Value) -> Vec<String> {
    match json {
        Value::Object(map) => map.iter().flat_map(|(key, value)| in_json(key, value)).collect(),
        Value::Array(items) => items.iter().flat_map(|item| in_json(name, item)).collect(),
        Value::String(text) => {
            let mut found = in_text(text);
            if is_secret(name, text) || text.len() >= SHORTEST_UNNAMED && looks_random(text) {
                found.push(text.clone());
            }
            found
        }
        Value::Number(number) if is_secret(name, &number.to_string()) => vec![number.to_string()],
        _ => Vec::new(),
    }
}

/// The long runs of letters and digits, such as the token at the end of a webhook's URL.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| run.len() >= SHORTEST_TOKEN && looks_random(run))
}

/// The password of `user:password@host` or Oracle's `user/password@host`, or the token of `token@host`.
fn before_at_sign(address: &str) -> Vec<String> {
    // An `@` may be in the password, or further on in the path or the query.
    let splits = [address.split_once('@'), address.rsplit_once('@')].into_iter().flatten();
    let logins = splits.filter(|(_, host)| !host.starts_with("sha256:")).map(|(login, _)| login);
    let mut found = Vec::new();
    for login in logins {
        let separator = if login.contains("jdbc:oracle:") { '/' } else { ':' };
        let (user, password) = login.split_once(separator).unwrap_or((login, ""));
        found.push(password.to_owned());
        if user.len() >= SHORTEST_UNNAMED && looks_random(user) {
            found.push(user.to_owned());
        }
    }
    found
}

/// The values of `password=x` and `password: x`, in a query, a connection string or a list of options.
fn after_names(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once(['=', ':']) {
        rest = after;
        let before = before.trim_end_matches([' ', '"', '\'']);
        let lead = before.trim_end_matches(|c: char| c.is_alphanumeric() || "_.-".contains(c));
        let name = &before[lead.len()..];
        // The name before a `:` may also be a scheme or a host, as in `//keycloak:8080`.
        if !is_surely_secret(name) && !is_secret_name(name) || after.starts_with("//") || lead.ends_with(['/', '@']) {
            continue;
        }
        let after = after.trim_start_matches(' ');
        let forms = match quoted_value(after) {
            Some(value) => [value.to_owned(), value.replace('\\', "")],
            None => unquoted_values(after, lead.trim_end().chars().next_back()).map(str::to_owned),
        };
        rest = after.get(forms[0].len()..).unwrap_or(after);
        if is_secret(name, &forms[0]) {
            found.extend(forms);
        }
    }
    found
}

/// The text inside the quotes or braces that `text` begins with. If they are never closed, it is all the rest.
fn quoted_value(text: &str) -> Option<&str> {
    let inner = text.strip_prefix(['"', '\'', '{'])?;
    let closer = if text.starts_with('{') { "}" } else { &text[..1] };
    let end = inner.match_indices(closer).map(|(at, _)| at).find(|at| !inner[..*at].ends_with('\\'));
    Some(&inner[..end.unwrap_or(inner.len())])
}

/// A value ends at the first separator, or at the kind of separator that came before its name.
fn unquoted_values(text: &str, mark_before: Option<char>) -> [&str; 2] {
    let ends: &[char] = match mark_before {
        Some(';') => &[';', '\n'],
        Some('?' | '&') => &['&', '#', ' ', '\n', '"', '\''],
        _ => &[' ', '\t', '\n'],
    };
    let near = &text[..text.floor_char_boundary(LONGEST_WITH_SEPARATORS)];
    [text.split([';', '&', ',', ' ', '\t', '\n']).next(), near.split(ends).next()].map(Option::unwrap_or_default)
}

/// Finds the words that follow `--password`, `-p`, `--user` or `Bearer`.
fn after_options(words: &[String]) -> Vec<String> {
    let mut found = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let next = words.get(index + 1).map_or("", String::as_str);
        let (name, value) = word.split_once('=').unwrap_or((word, next));
        let is_option = name.starts_with('-') && !value.starts_with("--");
        let may_be_password = value.len() >= SHORTEST_LIKELY && value.contains(char::is_alphabetic);
        if (is_option || word.contains('=')) && !name.contains(' ') && is_secret(name, value)
            || SHORT_OPTIONS.contains(&name) && may_be_password && !is_file_or_class(value)
            || matches!(name, "Bearer" | "Basic") && may_be_password
        {
            found.push(value.to_owned());
        } else if let ("-u" | "--user", Some((_, password))) = (name, value.split_once(':')) {
            found.push(password.to_owned());
        } else if let Some(attached) = word.strip_prefix("-p").filter(|rest| rest.len() >= SHORTEST_LIKELY)
            && (looks_random(attached) || words[0].contains("mysql") || words[0].contains("mariadb"))
        {
            found.push(attached.to_owned());
        }
    }
    found
}

fn is_surely_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    SURE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn is_secret(name: &str, value: &str) -> bool {
    let is_switch = ["true", "false", "yes", "off", "none"].contains(&value.to_lowercase().as_str());
    !is_switch && (is_surely_secret(name) || is_secret_name(name) && !is_file_or_host(value))
}

fn is_file_or_host(word: &str) -> bool {
    let has_short_ending = word.rsplit_once('.').is_some_and(|(_, last)| last.len() <= LONGEST_EXTENSION);
    is_file_or_class(word) && (has_short_ending || word.contains(['/', ':']))
}

/// Whether a word is too long to be an ordinary one. A Java class with no package, such as `OrderServer`, is not.
fn is_passphrase(word: &str) -> bool {
    let has_adjacent_capitals = word.as_bytes().windows(2).any(|pair| pair.iter().all(u8::is_ascii_uppercase));
    let is_class =
        word.starts_with(char::is_uppercase) && word.chars().all(char::is_alphabetic) && !has_adjacent_capitals;
    let is_word = word.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    word.len() >= SHORTEST_PASSPHRASE && is_word && !is_class
}

/// Whether the word looks like the name of a file, a class, or a host with or without a port.
fn is_file_or_class(word: &str) -> bool {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-:$*".contains(c));
    let has_short_parts = word.split(['/', '.']).all(|part| part.len() <= LONGEST_NAME_PART);
    let has_extension = word.rsplit_once('.').is_some_and(|(_, last)| last.starts_with(char::is_alphabetic));
    let has_port = word.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let is_path = word.starts_with(['/', '.']) || word.contains('/') && !word.contains(char::is_uppercase);
    is_plain && has_short_parts && (is_path || has_extension || has_port)
}

/// Whether a word that nothing calls a password still looks like one: it mixes letters with digits or signs.
fn looks_random(word: &str) -> bool {
    word.contains(char::is_alphabetic)
        && word.contains(|c: char| c.is_ascii_digit() || "!#%&+@^~".contains(c))
        && !word.contains(char::is_whitespace)
        && !word.contains("://")
        && !is_file_or_class(word)
}
