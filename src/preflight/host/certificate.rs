//! Whether a certificate is valid now, and belongs to its key. What cannot be judged passes.

use std::io::Read;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustls::pki_types::PrivateKeyDer;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::BasicConstraints;
use x509_cert::{Certificate, SubjectPublicKeyInfo};

use super::paths::{self, Need};
use crate::document::pem::{self, Block};
use crate::document::{self, Document, Location, Span};
use crate::policy::{RuleId, Severity, host};
use crate::preflight::Finding;
use crate::text;

const MAX_BYTES: u64 = 16 << 20;
/// How far our clock may be from the issuer's.
const SKEW: Duration = Duration::from_secs(5 * 60);

pub fn check(rule: &host::Certificate) -> Vec<Finding> {
    let mut findings = Vec::new();
    let certificate = load(&rule.path, rule.optional, &mut findings);
    let key = rule.key.as_ref().and_then(|path| Some((path, load(path, rule.optional, &mut findings)?)));
    let name = rule.path.to_string_lossy();
    if let Some(certificate) = &certificate {
        let blocks = pem::blocks(certificate).0;
        if !blocks.iter().any(|block| block.label.ends_with("CERTIFICATE") || block.label == "PKCS7") {
            findings.push(finding(&rule.path, format!("holds no certificate, only {}", labels(&blocks))));
        }
        let margin = rule.valid_for.and_then(|margin| margin.0).unwrap_or_default();
        findings.extend(untimely(&name, &blocks, SystemTime::now(), margin).map(|(_, finding)| finding));
    }
    if let Some((path, key)) = &key {
        let blocks = pem::blocks(key).0;
        if blocks.iter().all(|block| block.label.contains("CERTIFICATE") || block.label.ends_with("PUBLIC KEY")) {
            findings.push(finding(path, format!("holds no private key, only {}", labels(&blocks))));
        } else if certificate.is_some_and(|certificate| key_matches(&certificate, key) == Some(false)) {
            let mismatch = finding(&rule.path, format!("does not match the private key in {}", path.display()));
            findings.push(mismatch.fix("use the key that this certificate was issued for, or renew both together"));
        }
    }
    findings.dedup();
    findings
}

/// Checks the dates in a PEM document that no `[host]` rule describes.
pub fn check_certificates(document: &Document) -> Vec<Finding> {
    let Some(source) = document.sources.first() else { return vec![] };
    let found = untimely(&source.name, &pem::blocks(&source.text).0, SystemTime::now(), Duration::ZERO);
    let place = |span: Span| {
        let line = source.line_at(span.range().start).0;
        Location { line: Some(line), column: Some(1), ..Location::of_file(&source.name) }
    };
    found.into_iter().map(|(span, finding)| finding.at(place(span))).collect()
}

/// Whether the key belongs to a certificate, or None if that cannot be told. Programs differ on the order
/// of a chain, so a match with any certificate counts.
pub fn key_matches(certificate_pem: &str, key_pem: &str) -> Option<bool> {
    let certificates = pem::blocks(certificate_pem).0;
    let keys = pem::blocks(key_pem).0;
    let theirs: Vec<_> = certificates.iter().filter(|block| block.is_certificate()).map(certified_key).collect();
    let ours: Vec<_> = keys.iter().filter(|block| block.label.ends_with("PRIVATE KEY")).map(public_half).collect();
    if ours.iter().any(|key| key.is_some() && theirs.contains(key)) {
        return Some(true);
    }
    [ours, theirs].iter().all(|keys| !keys.is_empty() && !keys.contains(&None)).then_some(false)
}

fn certified_key(block: &Block) -> Option<Vec<u8>> {
    let certificate = block.certificate()?;
    let key = certificate.tbs_certificate().subject_public_key_info().subject_public_key.raw_bytes();
    // A compressed or hybrid point is another spelling of the key, which we do not derive.
    let is_respelled = matches!((key.len(), key.first()), (33 | 49, Some(2 | 3)) | (65 | 97, Some(6 | 7)));
    (!is_respelled).then(|| key.to_vec())
}

fn public_half(block: &Block) -> Option<Vec<u8>> {
    let private = PrivateKeyDer::try_from(block.der.as_slice()).ok()?;
    let key = rustls::crypto::ring::sign::any_supported_type(&private).ok()?;
    Some(SubjectPublicKeyInfo::from_der(&key.public_key()?).ok()?.subject_public_key.raw_bytes().to_vec())
}

fn finding(path: &Path, message: impl Into<String>) -> Finding {
    Finding::new(RuleId::HostCertificate, &path.to_string_lossy(), message)
}

fn labels(blocks: &[Block]) -> String {
    text::some_of(&blocks.iter().map(|block| block.label).collect::<Vec<_>>(), 3)
}

/// The file's text, if it is PEM that can be judged.
fn load(path: &Path, is_optional: bool, findings: &mut Vec<Finding>) -> Option<String> {
    let mut bytes = Vec::new();
    let read = document::open_regular(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    let text = String::from_utf8_lossy(&bytes);
    let fault = match read {
        Err(error) if is_optional && error.kind() == std::io::ErrorKind::NotFound => return None,
        Err(error) => match paths::obstacle(path, Need::Read) {
            Some(obstacle) => obstacle.explain(finding(path, "cannot be read")),
            None => finding(path, "cannot be read").cause(text::reason(&error)),
        },
        Ok(size) if size as u64 > MAX_BYTES => finding(path, format!("is over the limit of {} MiB", MAX_BYTES >> 20)),
        Ok(_) if is_optional && text.trim().is_empty() => return None,
        // DER or PKCS#12, which open with an ASN.1 sequence.
        Ok(_) if bytes.starts_with(&[0x30]) && str::from_utf8(&bytes).is_err() => return None,
        Ok(_) => match pem::blocks(&text).1.into_iter().next() {
            Some(problem) => finding(path, problem.message).or_advice(&None, &problem.fix),
            None => return Some(text.into_owned()),
        },
    };
    findings.push(fault);
    None
}

/// Finds a certificate that is expired, not yet valid or about to expire. Only the first one is judged. If
/// it is an authority, the file is a bundle, which passes as long as any of its certificates does.
fn untimely(name: &str, blocks: &[Block], now: SystemTime, margin: Duration) -> Option<(Span, Finding)> {
    let mut certificates = blocks.iter().filter(|block| block.is_certificate());
    let first = certificates.next()?;
    let leaf = first.certificate()?;
    let finding = dates(name, &leaf, now, margin)?;
    let serves = |block: &Block| {
        let found = block.certificate().and_then(|other| dates(name, &other, now, margin));
        found.is_none_or(|found| finding.is_error() && !found.is_error())
    };
    let is_excused = is_authority(&leaf) && certificates.any(serves);
    (!is_excused).then_some((first.span, finding))
}

fn is_authority(certificate: &Certificate) -> bool {
    let content = certificate.tbs_certificate();
    match content.get_extension::<BasicConstraints>() {
        Ok(Some((_, constraints))) => constraints.ca,
        // Old root certificates have no extensions, and are known by being self-signed.
        _ => content.subject() == content.issuer(),
    }
}

fn dates(name: &str, certificate: &Certificate, now: SystemTime, margin: Duration) -> Option<Finding> {
    let validity = certificate.tbs_certificate().validity();
    let from = validity.not_before.to_date_time();
    let until = validity.not_after.to_date_time();
    let finding = |message: String| Finding::new(RuleId::HostCertificate, name, message);
    let left = until.to_system_time().duration_since(now);
    if left.as_ref().is_err_and(|past| past.duration() > SKEW) {
        Some(finding(format!("the certificate expired at {until}")).fix("renew it"))
    } else if from.to_system_time().duration_since(now).is_ok_and(|ahead| ahead > SKEW) {
        Some(finding(format!("the certificate is not valid until {from}")).fix("check this machine's clock"))
    } else {
        // This is only a warning: the certificate still works, and refusing to start would bring the outage
        // forward.
        let soon = || format!("the certificate expires at {until}, in less than {}", text::duration(margin));
        (left.unwrap_or_default() < margin).then(|| finding(soon()).severity(Severity::Warning).fix("renew it"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::Source;

    const CERTIFICATE: &str = include_str!("../../../tests/cases/field/a18-tls.crt");

    #[test]
    fn a_little_clock_skew_is_allowed_at_either_end() {
        let at = |time: &str| {
            let now = humantime::parse_rfc3339(time).unwrap();
            untimely("c", &pem::blocks(CERTIFICATE).0, now, Duration::ZERO).map(|(_, finding)| finding.message)
        };
        assert_eq!(at("2019-12-31T23:58:00Z"), None);
        assert_eq!(at("2099-01-01T00:02:00Z"), None);
        assert_eq!(at("2019-12-31T23:00:00Z").unwrap(), "the certificate is not valid until 2020-01-01T00:00:00Z");
        assert_eq!(at("2099-01-01T01:00:00Z").unwrap(), "the certificate expired at 2099-01-01T00:00:00Z");
    }

    #[test]
    fn a_document_is_judged_by_its_leaf() {
        let lines = |text: String| -> Vec<_> {
            let found = check_certificates(&pem::parse(Source::new("c", None, text)));
            found.iter().map(|finding| finding.location.line).collect()
        };
        let expired = include_str!("../../../tests/cases/field/expired-leaf.crt");
        assert_eq!(lines(format!("# chain\n{expired}{CERTIFICATE}")), [Some(2)]);
        assert_eq!(lines(format!("{CERTIFICATE}{expired}")), []);
    }
}
