//! NODE_OPTIONS, as Node reads it.

use super::{Given, intended_bytes, may_show};
use crate::policy::RuleId;
use crate::preflight::Finding;
use crate::text;

const REFUSED: &str = "Node exits with code 9 before it runs anything";
/// V8's options that take a number of megabytes.
const SIZES: &str = "max-old-space-size max-semi-space-size";
/// The options that take a value, after `=` or as the next word.
const WITH_VALUE: &str = "require import loader experimental-loader conditions diagnostic-dir disable-proto \
    disable-warning dns-result-order heapsnapshot-near-heap-limit heapsnapshot-signal icu-data-dir input-type \
    inspect-port debug-port inspect-publish-uid max-http-header-size openssl-config redirect-warnings report-dir \
    report-directory report-filename report-signal secure-heap secure-heap-min title tls-cipher-list tls-keylog \
    unhandled-rejections use-largepages v8-pool-size";
/// The other options that some release from 18 to 24 takes in the variable, less those of [`FAMILIES`].
const OTHERS: &str = "abort-on-uncaught-exception addons async-context-frame debug-arraybuffer-allocations \
    deprecation disable-sigusr1 disable-wasm-trap-handler disallow-code-generation-from-strings \
    enable-etw-stack-walking enable-fips enable-network-family-autoselection enable-source-maps entry-url \
    es-module-specifier-resolution expose-gc extra-info-on-fatal-exception frozen-intrinsics global-search-paths \
    http-parser huge-max-old-generation-size insecure-http-parser inspect inspect-brk inspect-wait \
    interpreted-frames-native-stack jitless localstorage-file max-heap-size max-old-space-size-percentage \
    napi-modules network-family-autoselection network-family-autoselection-attempt-timeout node-memory-debug \
    node-snapshot openssl-legacy-provider openssl-shared-config pending-deprecation permission policy-integrity \
    preserve-symlinks preserve-symlinks-main prof-process require-module snapshot-blob stack-trace-limit \
    strip-types throw-deprecation track-heap-objects use-bundled-ca use-env-proxy use-openssl-ca use-system-ca \
    verify-base-objects warnings zero-fill-buffers";
/// Nearly every release adds options that begin so.
const FAMILIES: &str = "experimental- allow- cpu-prof force- heap-prof perf- report- test- tls-m trace- watch";
/// Options that are common on Node's command line, and that it refuses in the variable.
const COMMAND_LINE_ONLY: &str = "eval print check interactive help version v8-options test run env-file \
    env-file-if-exists expose-internals harmony optimize-for-size gc-interval stack-size trace-gc max-executable-size";

fn has(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

pub(super) fn check(given: &Given) -> Option<Finding> {
    let Some(words) = words(given.value) else {
        return Some(
            refused(given, "has a double quote that is never closed".to_owned()).fix("close it, or remove it"),
        );
    };
    let mut doubt = None;
    let mut rest = words.iter().map(String::as_str).peekable();
    while let Some(word) = rest.next() {
        if !word.starts_with('-') || word == "-" {
            let finding = Finding::new(RuleId::NodeOption, given.name, "has a word that is not an option").suspicion();
            let fix = "begin each option with --, and use no quotes but double ones";
            return doubt.or(Some(finding.cause("Node ignores it, and all that follows it").fix(fix)));
        }
        let (written, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let name = match written {
            "-r" => "require".to_owned(),
            "-C" => "conditions".to_owned(),
            _ => written.strip_prefix("--").unwrap_or_default().replace('_', "-"),
        };
        let is_plain = written.len() <= 60 && written.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let shown = match written.starts_with("--") {
            _ if !is_plain || given.is_secret => "an option".to_owned(),
            true => written.to_owned(),
            false => text::without_values(written),
        };
        let next = rest.next_if(|next| value.is_none() && !next.starts_with('-') && may_take_value(&name));
        if has(SIZES, &name) {
            if let Some(finding) = size(given, &name, value) {
                return Some(finding);
            }
        } else if name.contains(char::is_whitespace) {
            let message = "has a line break, a tab or a quoted space in the name of an option".to_owned();
            return Some(refused(given, message).fix("separate options with plain spaces; in YAML, use >- and not |"));
        } else if name.is_empty() || has(COMMAND_LINE_ONLY, &name) {
            let message = format!("has {shown}, which Node does not allow in this variable");
            return Some(refused(given, message).fix("remove it, or give it on Node's command line"));
        } else if has(WITH_VALUE, &name) && value.or(next).is_none_or(str::is_empty) {
            return Some(refused(given, format!("has {shown} with no value")).fix("give it one, or remove it"));
        } else if doubt.is_none() && !is_known(name.strip_prefix("no-").unwrap_or(&name)) {
            doubt = Some(unknown(given, &shown, &name));
        }
    }
    doubt
}

fn refused(given: &Given, message: String) -> Finding {
    Finding::new(RuleId::NodeOption, given.name, message).cause(REFUSED)
}

fn known() -> impl Iterator<Item = &'static str> {
    [SIZES, WITH_VALUE, OTHERS].into_iter().flat_map(|list| list.split(' '))
}

fn is_known(name: &str) -> bool {
    known().any(|known| known == name) || FAMILIES.split(' ').any(|family| name.starts_with(family))
}

fn may_take_value(name: &str) -> bool {
    !name.starts_with("no-") && !has("enable-source-maps openssl-legacy-provider inspect", name)
}

fn unknown(given: &Given, shown: &str, name: &str) -> Finding {
    let message = format!("has {shown}, which no Node from 18 to 24 allows in this variable");
    let near = text::nearest(name, known()).filter(|_| !given.is_secret);
    let fix = near.map_or_else(|| "remove it".to_owned(), |near| format!("did you mean `--{near}`?"));
    refused(given, message).suspicion().fix(fix)
}

fn size(given: &Given, name: &str, value: Option<&str>) -> Option<Finding> {
    let Some(value) = value else {
        return Some(refused(given, format!("has --{name} with no `=`")).fix(format!("write it as in --{name}=512")));
    };
    let digits = value.trim_start().strip_prefix(['+', '-']).unwrap_or(value.trim_start());
    if value.is_empty() || !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let fix = match intended_bytes(value).filter(|bytes| *bytes >= 1 << 20 && may_show(value, given.is_secret)) {
        _ if value.contains(['\n', '\t']) => "separate options with plain spaces; in YAML, use >- and not |".to_owned(),
        Some(bytes) => format!("write --{name}={}", bytes >> 20),
        None => format!("write it as in --{name}=512"),
    };
    Some(refused(given, format!("the value of --{name} is not a whole number of megabytes, with no unit")).fix(fix))
}

/// Only a space separates words, and only double quotes group them. There are none if a quote is left open.
fn words(value: &str) -> Option<Vec<String>> {
    let mut words = vec![String::new()];
    let mut is_quoted = false;
    let mut rest = value.chars();
    while let Some(c) = rest.next() {
        match c {
            '"' => is_quoted = !is_quoted,
            ' ' if !is_quoted => words.push(String::new()),
            '\\' if is_quoted => words.last_mut()?.push(rest.next()?),
            _ => words.last_mut()?.push(c),
        }
    }
    words.retain(|word| !word.is_empty());
    (!is_quoted).then_some(words)
}
