//! PEM files: their blocks, and what a certificate says of itself. No key material enters the tree.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use x509_cert::Certificate;
use x509_cert::der::{Any, Decode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use super::{Document, Entry, Flaw, Node, Problem, Source, Span, Value};

const BEGIN: &str = "-----BEGIN ";
const DASHES: &str = "-----";
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

pub struct Block<'a> {
    pub label: &'a str,
    /// The span of its BEGIN line.
    pub span: Span,
    pub der: Vec<u8>,
}

impl Block<'_> {
    pub fn is_certificate(&self) -> bool {
        self.label == "CERTIFICATE"
    }

    /// Returns None for any other kind of block. It does so too for a certificate that departs from RFC 5280,
    /// which is not reported, since most programs accept those.
    pub fn certificate(&self) -> Option<Certificate> {
        self.is_certificate().then(|| Certificate::from_der(&self.der).ok()).flatten()
    }
}

pub fn parse(source: Source) -> Document {
    let (blocks, problems) = blocks(&source.text);
    let root = blocks.first().map(|first| Node::new(Value::List(blocks.iter().map(node).collect()), first.span));
    Document::new(source, root, problems)
}

/// The blocks that can be read, and what is wrong with the others.
pub fn blocks(text: &str) -> (Vec<Block<'_>>, Vec<Problem>) {
    let mut blocks = Vec::new();
    let mut problems = Vec::new();
    let mut lines = lines(text).peekable();
    while let Some((start, line)) = lines.next() {
        let Some(rest) = line.strip_prefix(BEGIN) else { continue };
        let Some(label) = rest.strip_suffix(DASHES).filter(|label| is_label(label)) else {
            problems.push(bad_begin_line(line, Span::new(start, start + BEGIN.trim_end().len())));
            continue;
        };
        let body = std::iter::from_fn(|| lines.next_if(|(_, line)| !line.starts_with(DASHES)));
        // An encrypted key has headers, such as Proc-Type.
        let body = body.map(|(_, line)| line).skip_while(|line| line.contains(": "));
        let body: String = body.flat_map(str::split_whitespace).collect();
        let end = lines.next_if(|(_, line)| line.starts_with("-----END ")).map(|(_, line)| line);
        match block(label, Span::new(start, start + line.len()), &body, end) {
            Ok(block) => blocks.push(block),
            Err(problem) => problems.push(problem),
        }
    }
    if blocks.is_empty() && problems.is_empty() {
        problems.push(no_block(text));
    }
    (blocks, problems)
}

/// Each line, trimmed, with its offset.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        let rest = line.trim_start_matches('\u{feff}').trim_start();
        Some((*end - rest.len(), rest.trim_end()))
    })
}

fn is_label(label: &str) -> bool {
    label.len() <= 64 && label.chars().all(|c| c.is_ascii_alphanumeric() || " #._".contains(c))
}

fn block<'a>(label: &'a str, span: Span, body: &str, end: Option<&str>) -> Result<Block<'a>, Problem> {
    let problem = |what: &str| Problem::new(Flaw::Syntax, span, format!("the {label} block {what}"));
    match end.and_then(|end| end.strip_prefix(&format!("-----END {label}{DASHES}"))) {
        None => return Err(problem("has no END line").fix("copy the whole block again")),
        Some("") => {}
        Some(_) => return Err(problem("has more text on its END line").fix("put a line break after the END line")),
    }
    // OpenPGP's armour ends in a checksum.
    let decoded = if label.starts_with("PGP ") { Ok(Vec::new()) } else { BASE64.decode(body) };
    let block = Block { label, span, der: decoded.map_err(|_| problem("is not valid base64"))? };
    // A certificate has three parts: its content, an algorithm and a signature.
    if block.is_certificate() && !Vec::<Any>::from_der(&block.der).is_ok_and(|parts| parts.len() == 3) {
        return Err(problem("does not hold a readable certificate").fix("copy the whole block again"));
    }
    Ok(block)
}

fn bad_begin_line(text: &str, span: Span) -> Problem {
    if text.contains(r"\n") {
        return Problem::new(Flaw::Syntax, span, r"it has the two characters \n in place of line breaks")
            .fix("write real line breaks; in YAML, use a | block");
    }
    Problem::new(Flaw::Syntax, span, "a BEGIN line is damaged, or does not stand on a line of its own")
        .fix("keep the line breaks; in YAML, use a | block and not >")
}

fn no_block(text: &str) -> Problem {
    if let Some(start) = text.find(BEGIN) {
        return bad_begin_line(text, Span::new(start, start + BEGIN.trim_end().len()));
    }
    let decoded = BASE64.decode(text.trim_start_matches('\u{feff}').split_whitespace().collect::<String>());
    if decoded.is_ok_and(|inner| memchr::memmem::find(&inner, BEGIN.as_bytes()).is_some()) {
        return Problem::new(Flaw::Syntax, Span::default(), "it is PEM that was base64-encoded once more")
            .fix("decode it once; a Secret's stringData takes plain text");
    }
    Problem::new(Flaw::Syntax, Span::default(), "it has no PEM block: no line starts with -----BEGIN")
}

fn node(block: &Block) -> Node {
    let at = |value| Node::new(value, block.span);
    let mut fields = vec![("label", Value::String(block.label.to_owned()))];
    if let Some(certificate) = block.certificate() {
        let content = certificate.tbs_certificate();
        let names = content.get_extension::<SubjectAltName>().ok().flatten().into_iter().flat_map(|(_, names)| names.0);
        let names = names.filter_map(|name| match name {
            GeneralName::DnsName(name) => Some(at(Value::String(name.to_string()))),
            _ => None,
        });
        fields.extend([
            ("subject", Value::String(content.subject().to_string())),
            ("issuer", Value::String(content.issuer().to_string())),
            ("not_before", Value::String(content.validity().not_before.to_date_time().to_string())),
            ("not_after", Value::String(content.validity().not_after.to_date_time().to_string())),
            ("dns_names", Value::List(names.collect())),
        ]);
    }
    let entries = fields.into_iter().map(|(key, value)| (key.to_owned(), Entry { key: block.span, node: at(value) }));
    at(Value::Map(entries.collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CERTIFICATE: &str = include_str!("../../tests/cases/field/a18-tls.crt");

    fn read(text: &str) -> Document {
        parse(Source::new("test", None, text.to_owned()))
    }

    #[test]
    fn a_bundle_from_windows_is_read_and_shows_no_key() {
        let key = "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\nAAAA\n-----END RSA PRIVATE KEY-----";
        let document = read(&format!("\u{feff}{CERTIFICATE}Bag Attributes\n{key}").replace('\n', "\r\n"));
        assert_eq!(document.problems, []);
        let wanted = serde_json::json!([
            {
                "label": "CERTIFICATE", "subject": "CN=webhook.example", "issuer": "CN=webhook.example",
                "not_before": "2020-01-01T00:00:00Z", "not_after": "2099-01-01T00:00:00Z",
                "dns_names": ["webhook.example"],
            },
            { "label": "RSA PRIVATE KEY" },
        ]);
        assert_eq!(serde_json::to_value(&document.root).unwrap(), wanted);
        let span = document.root.unwrap().items()[1].span;
        assert_eq!(&document.sources[0].text[span.range()], "-----BEGIN RSA PRIVATE KEY-----");
    }

    #[test]
    fn each_kind_of_damage_is_named() {
        let second_line = CERTIFICATE.lines().nth(2).unwrap();
        for (text, words) in [
            (String::new(), "no PEM block"),
            (BASE64.encode(CERTIFICATE), "once more"),
            (CERTIFICATE.replace('\n', r"\n"), r"\n in place"),
            (format!("{CERTIFICATE:?}"), r"\n in place"),
            (CERTIFICATE.replace('\n', " "), "line of its own"),
            (CERTIFICATE.replace("-----END CERTIFICATE-----", ""), "no END line"),
            (CERTIFICATE.trim_end().repeat(2), "more text on its END line"),
            (CERTIFICATE.replace(second_line, "!"), "not valid base64"),
            (CERTIFICATE.replace(second_line, ""), "readable certificate"),
        ] {
            let problems = read(&text).problems;
            assert!(matches!(&problems[..], [only] if only.message.contains(words)), "{words}: {problems:?}");
        }
    }

    #[test]
    fn any_damage_leaves_spans_within_the_text() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let mut text = CERTIFICATE.to_owned();
            let at = random.usize(..text.len());
            text.replace_range(at..=at, random.choice(["", "é", "\n", "A", "/", BEGIN, DASHES]).unwrap());
            let document = read(&text);
            assert!(document.root.is_some() || !document.problems.is_empty());
            assert!(document.problems.iter().all(|problem| text.get(problem.span.range()).is_some()));
        }
    }
}
