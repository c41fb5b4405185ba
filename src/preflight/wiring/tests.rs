//! Each test starts from one sound set of manifests, and changes it.

use std::io::Cursor;

use crate::document::{Environment, Format};
use crate::policy::{Layer, Layers};
use crate::preflight::files::Origin;
use crate::preflight::inputs::{Input, Inputs};
use crate::preflight::{Finding, settle};

const SOUND: &str = include_str!("../../../tests/cases/wiring/sound.yaml");

fn findings(policy: &str, files: &[(&str, &str)], origin: Origin) -> Vec<Finding> {
    let layers = Layers::new(vec![Layer::from_toml("test", policy.to_owned()).unwrap()]).unwrap();
    let policy = layers.resolve(|_| None).unwrap();
    let env = Environment::default();
    let mut inputs = Inputs::new(&layers, &policy, &env);
    for (name, text) in files {
        let input = Input { name: (*name).to_owned(), path: None, format: Format::Yaml, origin, is_nameless: false };
        inputs.add(&input, Cursor::new(text)).unwrap();
    }
    settle(&policy, inputs.finish().unwrap())
}

/// The distinct rules of the findings, with `!` after those of errors.
fn summary(findings: &[Finding]) -> String {
    let each = findings.iter().map(|found| format!("{}{}", found.rule.name(), if found.is_error() { "!" } else { "" }));
    Vec::from_iter(std::collections::BTreeSet::from_iter(each)).join(" ")
}

/// Applies changes of the form `OLD => NEW && OLD => NEW`.
fn changed(changes: &str) -> String {
    changes.split(" && ").fold(SOUND.to_owned(), |text, change| {
        let (old, new) = change.split_once(" =>").unwrap();
        assert_eq!(text.matches(old).count(), 1, "{old}");
        text.replace(old, &new.trim_start().replace("\\n", "\n"))
    })
}

#[test]
fn each_change_gets_its_findings_in_either_order_of_the_objects() {
    let table = include_str!("../../../tests/cases/wiring/changes.tsv");
    let mut wrong = Vec::new();
    for row in table.lines().skip(1) {
        let [wanted, api_server, changes] = row.split('\t').collect::<Vec<_>>().try_into().unwrap();
        assert!(api_server == "accepts" || wanted.ends_with('!'), "{changes}");
        let text = changed(changes);
        let reversed = Vec::from_iter(text.rsplit("---\n")).join("---\n");
        for text in [text, reversed] {
            let found = summary(&findings("", &[("app.yaml", &text)], Origin::Given));
            if found != wanted.trim_start_matches("none") {
                wrong.push(format!("{changes}: {found:?}, and not {wanted}"));
            }
        }
    }
    assert!(wrong.is_empty() && table.lines().count() > 1, "{}", wrong.join("\n"));
}

#[test]
fn a_declared_variable_or_file_whose_source_lacks_the_key_is_missing() {
    let policy = "env.PASSWORD.required = true\nfile = [{ path = '/etc/one.conf', format = 'hocon' }, \
                  { path = '/all/token', format = 'yaml' }]";
    for (changes, wanted) in [
        ("key: password} => key: password, optional: true}", ""),
        ("key: password} => key: other, optional: true}", "env-required!"),
        ("key: password} => key: other, optional: true} && {password: made-up, token: made-up} => {}", ""),
        ("subPath: app.conf => subPath: other.conf", "file-missing! missing-key"),
        ("{key: token, path: token}] => {key: other, path: token}], optional: true", "file-missing!"),
    ] {
        assert_eq!(summary(&findings(policy, &[("app.yaml", &changed(changes))], Origin::Given)), wanted, "{changes}");
    }
}

#[test]
fn a_patch_in_a_directory_is_not_blamed_for_what_its_base_has() {
    let patch = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [\
                 {name: app, image: app, volumeMounts: [{name: data}], readinessProbe: {httpGet: {port: http}}}]}}}}";
    assert_eq!(summary(&findings("", &[("patch.yaml", patch)], Origin::Found)), "");
    assert_eq!(summary(&findings("", &[("patch.yaml", patch)], Origin::Given)), "missing-port missing-volume");
}

#[test]
fn what_kustomize_or_another_file_may_complete_is_no_error() {
    let text =
        changed("key: password} => key: other} && name: web, namespace: shop}] => name: web, namespace: system}]");
    let beside = |name, other| summary(&findings("", &[("base/app.yaml", &text), (name, other)], Origin::Found));
    assert_eq!(beside("other/kustomization.yaml", "resources: []"), "binding-namespace missing-key!");
    assert_eq!(beside("base/kustomization.yaml", "resources: []"), "missing-key");
    let patch = "{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: shop}, stringData: {other: a}}";
    assert_eq!(beside("patch.yaml", patch), "binding-namespace missing-key");
}

#[test]
fn a_secret_in_another_directory_of_a_tree_may_be_for_another_program() {
    let text = changed("{name: login, key: password} => {name: db, key: password}");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {other: a}}";
    let with = |name, origin| summary(&findings("", &[("shop/app.yaml", &text), (name, secret)], origin));
    assert_eq!(with("shop/db.yaml", Origin::Found), "missing-key!");
    assert_eq!(with("blog/db.yaml", Origin::Found), "missing-key");
    assert_eq!(with("blog/db.yaml", Origin::Given), "missing-key!");
}
