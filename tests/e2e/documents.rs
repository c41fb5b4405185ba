//! `[[file]]` rules, manifests, and the commands around `check`.

use serde_json::{Value, json};

use crate::harness::{Sandbox, run, source};

const POLICY: &str = r#"
env.HTTP_PORT = { type = "port", required = true, public = true }

[[file]]
path = "/tmp/app/application.conf"
expect."kafka.partitions" = { type = "int", min = 1, required = true, public = true }
"#;

/// Each finding as "line rule subject".
fn found(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    let findings = sandbox.run(&format!("unwedge check --format json {arguments}")).findings();
    findings
        .iter()
        .map(|f| format!("{} {} {}", f["line"], f["rule"].as_str().unwrap(), f["subject"].as_str().unwrap()))
        .collect()
}

fn in_manifest(policy: &str, manifest: &str) -> Vec<String> {
    found(&Sandbox::new().env("UNWEDGE_POLICY_TOML", policy).file("m.yaml", manifest), "- <m.yaml")
}

const NOTHING: [&str; 0] = [];

#[test]
fn one_policy_serves_the_entrypoint_an_init_container_and_a_pipe() {
    let manifest = "\
apiVersion: apps/v1
kind: Deployment
spec:
  template:
    spec:
      containers:
      - name: app
        env: [{name: HTTP_PORT, value: http}]
        volumeMounts: [{name: config, mountPath: /tmp/app/}]
      - name: sidecar
      volumes:
      - {name: config, configMap: {name: app, items: [{key: main, path: application.conf}]}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data:
  main: |

    kafka.partitions = 0
";
    let sandbox = Sandbox::new()
        .file("p.toml", POLICY)
        .file("application.conf", "\nkafka { partitions = 0 }\n")
        .env("HTTP_PORT", "http");
    let sandbox = sandbox.mounting("mkdir /tmp/app && cp application.conf /tmp/app");
    sandbox
        .run("unwedge --policy p.toml -- echo ran")
        .exits(78)
        .says("HTTP_PORT")
        .says("/tmp/app/application.conf:2")
        .prints("");
    assert_eq!(found(&sandbox, "--policy p.toml"), ["null env-type HTTP_PORT", "2 key-type kafka.partitions"]);
    assert_eq!(found(&sandbox, "--policy p.toml application.conf"), ["2 key-type kafka.partitions"]);
    assert_eq!(in_manifest(POLICY, manifest), ["8 env-type HTTP_PORT", "20 key-type kafka.partitions"]);
    let lacking = manifest.replace("HTTP_PORT", "OTHER").replace("path: application", "path: other");
    assert_eq!(in_manifest(POLICY, &lacking), ["7 file-missing /tmp/app/application.conf", "7 env-required HTTP_PORT"]);
}

#[test]
fn every_format_is_held_against_the_same_rules() {
    for (name, text) in [
        ("a.yaml", "db:\n  port: 99999\n"),
        ("a.json", "{\"db\":\n {\"port\": 99999}}"),
        ("a.toml", "[db]\nport = 99_999\n"),
        ("a.properties", "# c\ndb.port: 99999\n"),
        ("a.env", "\ndb.port=99999\n"),
        ("a.hocon", "db {\n port = 99999 }"),
    ] {
        let policy = format!(
            "[[file]]\npath = '*{}'\nexpect.'db.port'.type = 'port'\nexpect.'db.host'.required_if = 'db.port'",
            &name[1..]
        );
        for text in [text.to_owned(), text.replace('\n', "\r\n")] {
            let mut all = found(&Sandbox::new().env("UNWEDGE_POLICY_TOML", &policy).file(name, text), "");
            assert!(all.pop().unwrap().ends_with("key-required db.host"), "{name}");
            assert_eq!(all, ["2 key-type db.port"], "{name}");
        }
    }
}

#[test]
fn a_container_has_the_environment_that_the_kubelet_would_give_it() {
    let policy = "env.A.type = 'int'\nenv.X_B.type = 'int'\nenv.C = { type = 'int', required = true }\nenv.DB_PORT.type = 'port'";
    let pod = |container: &str| {
        let stores = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {B: x, C: '1'}}\n\
                      ---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {k: eA==}}\n\
                      ---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: b}, data: {A: x}}\n";
        let cron = format!(
            "{{apiVersion: batch/v1, kind: CronJob, metadata: {{namespace: a}}, spec: {{jobTemplate: {{spec: {{template: {{spec: {{containers: [{{{container}}}]}}}}}}}}}}}}"
        );
        format!("{{kind: List, items: [{cron}]}}\n{stores}")
    };
    let c = "{name: C, value: '1'}";
    for (container, wanted) in [
        ("envFrom: [{configMapRef: {name: m}}]".to_owned(), &NOTHING[..]),
        ("envFrom: [{configMapRef: {name: m}, prefix: X_}]".to_owned(), &["1 env-required C", "3 env-type X_B"]),
        ("envFrom: [{configMapRef: {name: far}}]".to_owned(), &[]),
        (format!("env: [{c}, {{name: A, valueFrom: {{secretKeyRef: {{name: s, key: k}}}}}}]"), &["5 env-type A"]),
        (format!("env: [{c}, {{name: A, value: '$(C)0'}}]"), &[]),
        (format!("env: [{{name: A, value: '$(C)0'}}, {c}]"), &["1 env-type A"]),
        ("env: [{name: C, valueFrom: {fieldRef: {fieldPath: x}}}, {name: A, value: 'x$(C)'}]".to_owned(), &[]),
        (format!("env: [{c}, {{name: D, value: '$$(LATER)'}}]"), &[]),
        ("env: [{name: C, value: 1}]".to_owned(), &["1 manifest-type C"]),
    ] {
        assert_eq!(in_manifest(policy, &pod(&container)), wanted, "{container}");
    }
    let linked =
        pod(&format!("env: [{c}]")) + "---\n{apiVersion: v1, kind: Service, metadata: {name: db, namespace: a}}";
    assert_eq!(in_manifest(policy, &linked), ["9 env-type DB_PORT"]);
}

#[test]
fn a_profile_is_only_for_the_containers_that_it_matches() {
    let operator = std::fs::read_to_string(source("tests/cases/strimzi/deployment.yaml")).unwrap();
    let other = operator
        .replace("cluster_operator", "topic_operator")
        .replace("- name: strimzi-cluster-operator", "- name: topics");
    assert_eq!(
        in_manifest(
            "profile = 'strimzi'\nenv.STRIMZI_NAMESPACE.required = true",
            &other.replace("STRIMZI_NAMESPACE", "X")
        ),
        NOTHING
    );
    // The image's tag names the release, which has other Kafka versions.
    assert!(in_manifest("profile = 'strimzi'", &operator.replace("operator:0.46.0", "operator:0.48.0")).len() > 1);
}

#[test]
fn an_embedded_file_is_judged_only_where_its_format_is_sure() {
    let config_map =
        |key: &str, text: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {key: text}}).to_string();
    for (key, text, count) in [
        ("application.conf", "a = b@c", 1),
        ("application-log.conf", "[INPUT]\n  Name tail", 0),
        ("nginx.conf", "location ~ \\.php$ { }", 0),
        ("a.json", "{\"a\": 1,}", 1),
        ("a.json", "{\n// comment\n}", 0),
        ("a.yaml", "a: [1", 1),
        ("a.yaml", "a: {{ .Name }}", 0),
        ("a.properties", "a=<no value>", 1),
        ("application.conf", "a = ${FROM_THE_POD}", 0),
    ] {
        assert_eq!(in_manifest("", &config_map(key, text)).len(), count, "{key}: {text}");
    }
}

#[test]
fn an_unresolved_substitution_is_an_error_only_in_a_complete_file() {
    let sandbox = Sandbox::new().file("application.conf", "a = ${nope}\n").file("nginx.conf", "a ~ b");
    sandbox.run("unwedge check .").exits(0).says("warning[file-unresolved]").never_says("nginx");
    sandbox.run("unwedge check nginx.conf").exits(125).says("--as");
    let policy = |more: &str| format!("UNWEDGE_POLICY_TOML='file = [{{path = \"application.conf\"{more}}}]'");
    sandbox.run(&format!("env {} unwedge true", policy(""))).exits(0).quietly();
    sandbox.run(&format!("env {} unwedge true", policy(", complete = true"))).exits(78);
}

#[test]
fn a_schema_is_found_beside_its_policy_and_quotes_no_value() {
    let schema = json!({"required": ["image"], "additionalProperties": false, "properties": {"image": {}, "password": {"pattern": "^x"}, "n": {"type": "integer"}}});
    let sandbox = Sandbox::new()
        .file("chart/values.schema.json", schema.to_string())
        .file("values.yaml", "password: hunter2\nn: '1'\nnn: 1\n");
    let sandbox = sandbox.file("chart/p.toml", "[[file]]\npath = 'values.yaml'\nschema = 'values.schema.json'");
    let mut all = found(&sandbox, "--policy chart/p.toml values.yaml");
    all.sort();
    assert_eq!(all, ["1 file-schema image", "1 file-schema password", "2 file-schema n", "3 file-schema nn"]);
    sandbox.run("unwedge check --policy chart/p.toml").exits(78).never_says("hunter2");
}

#[test]
fn a_schema_judges_international_names() {
    let list_of = |format| json!({"items": {"format": format}});
    let schema = json!({"properties": {
        "hosts": list_of("idn-hostname"), "mail": list_of("idn-email"),
        "links": list_of("iri"), "paths": list_of("iri-reference"),
    }});
    let good = json!({
        "hosts": ["bücher.example", "例え.テスト", "xn--bcher-kva.example", "localhost"],
        "mail": ["jörg@bücher.example", "first_last+tag@example.com", "root@[127.0.0.1]"],
        "links": ["https://bücher.example/straße?q=ü"],
        "paths": ["/straße", "//bücher.example/"],
    });
    let bad = json!({
        "hosts": ["bü cher.example"], "mail": ["jörg.example", "jörg@bü cher.example"],
        "links": ["/straße"], "paths": ["//bü cher.example/"],
    });
    let sandbox = Sandbox::new()
        .file("schema.json", schema.to_string())
        .file("good.json", good.to_string())
        .file("bad.json", bad.to_string())
        .file("p.toml", "[[file]]\nnames = ['good.json', 'bad.json']\nformat = 'json'\nschema = 'schema.json'");
    sandbox.run("unwedge check --policy p.toml good.json").exits(0);
    let mut all = found(&sandbox, "--policy p.toml bad.json");
    all.sort();
    let wanted = ["hosts[0]", "links[0]", "mail[0]", "mail[1]", "paths[0]"];
    assert_eq!(all, wanted.map(|subject| format!("1 file-schema {subject}")));
}

#[test]
fn no_format_of_output_has_a_secret_or_a_forged_line() {
    let manifest = "\
apiVersion: v1
kind: Secret
metadata: {name: s}
stringData:
  HTTP_PORT: hunter2
  application.conf: |
    password = hunter2,hunter2
  a.json: '{\"password\": hunter2}'
  a.yaml: \"\\\"k\\\\n::error::\\\": hunter2\\n\\\"k\\\\n::error::\\\": hunter2\"
data: {token: hunter2!}
---
{apiVersion: v1, kind: Pod, spec: {containers: [{envFrom: [{secretRef: {name: s}}], env: [{name: P, value: hunter2}, {name: NUMBER, value: 1}]}]}}
";
    let sandbox = Sandbox::new().file("p.toml", POLICY).file("m.yaml", manifest);
    assert_eq!(found(&sandbox, "--policy p.toml m.yaml").len(), 6);
    for format in ["text", "json", "sarif", "github"] {
        let done = sandbox.run(&format!("unwedge check --policy p.toml --report /dev/stderr --format {format} m.yaml"));
        done.exits(78).never_says("hunter").never_says("\n::error::");
    }
    assert!(!sandbox.run("unwedge show m.yaml").exits(0).stdout.contains("hunter2!"));
    sandbox.run("unwedge draft m.yaml").exits(0).never_says("hunter");
}

#[test]
fn sarif_and_github_output_carry_the_place() {
    let sandbox = Sandbox::new().file("a b,c.yaml", "a: 1\na: 2\n");
    let sarif: Value =
        serde_json::from_str(&sandbox.run("unwedge check --format sarif *.yaml").exits(78).stdout).unwrap();
    let (run, place) = (
        &sarif["runs"][0],
        json!({"artifactLocation": {"uri": "a%20b%2Cc.yaml"}, "region": {"startLine": 2, "startColumn": 1}}),
    );
    assert_eq!(
        (&run["results"][0]["locations"][0]["physicalLocation"], &run["tool"]["driver"]["rules"][0]["id"]),
        (&place, &json!("file-duplicate"))
    );
    let line = sandbox.run("env UNWEDGE_FORMAT=github unwedge check *.yaml").stdout;
    assert!(
        line.starts_with("::error file=a b%2Cc.yaml,line=2,col=1,title=file-duplicate::a: is given twice"),
        "{line}"
    );
}

#[test]
fn findings_have_colour_only_at_a_terminal_that_wants_it() {
    let at_terminal = |sandbox: Sandbox| sandbox.run("script -qec 'unwedge check --require A' /dev/null").stdout;
    assert!(at_terminal(Sandbox::new()).contains("\x1b[1;31merror"));
    assert!(at_terminal(Sandbox::new().env("NO_COLOR", "1")).starts_with("error[env-required]"));
}

#[test]
fn a_fifo_a_device_or_an_endless_file_is_refused() {
    let sandbox = Sandbox::new().prepare("mkfifo pipe");
    for path in ["pipe", "/dev/zero"] {
        let line = format!("env UNWEDGE_POLICY_TOML='file = [{{path = \"{path}\", format = \"yaml\"}}]' unwedge true");
        sandbox.run(&line).exits(78).says("not a regular file");
    }
    run("unwedge check - </dev/zero").exits(78).says("limit of 64 MiB");
}

#[test]
fn what_a_policy_was_drafted_from_passes_it() {
    let sandbox =
        Sandbox::new().copy("tests/cases/strimzi/deployment.yaml").env("HTTP_PORT", "80").env("DB_PASSWORD", "1234");
    let sandbox = sandbox.file("a.env", "WAIT=5s\nodd.name=x\n").file("a.yaml", "a: {port: 80, 'b.c': [1], '*': no}\n");
    for file in ["", "deployment.yaml", "a.env", "a.yaml"] {
        let drafted = sandbox.run(&format!("unwedge draft {file}")).exits(0).never_says("1234").stdout;
        assert!(drafted.contains("required = true"), "{drafted}");
        std::fs::write(sandbox.path("p.toml"), &drafted).unwrap();
        sandbox.run(&format!("unwedge check --policy p.toml {file}")).exits(0).quietly();
        if file.is_empty() {
            sandbox.run("env HTTP_PORT=http unwedge check --policy p.toml").exits(78);
        }
    }
}

#[test]
fn the_example_of_each_rule_gives_that_rule() {
    let listed = run("unwedge rules").exits(0).stdout;
    // That example needs a container runtime.
    for id in listed.lines().map(|line| line.split(' ').next().unwrap()).filter(|id| *id != "open-files") {
        let page = run(&format!("unwedge rules {id}")).exits(0).stdout;
        let example = page.split_once("Example:\n").unwrap().1.split_once("\nTo allow").unwrap().0;
        let script: String = example.lines().map(|line| format!("{}\n", &line[4..])).collect();
        Sandbox::new().file("example.sh", script).run("sh example.sh").says(&format!("[{id}]"));
    }
    run("unwedge rules env-typ").exits(125).says("did you mean `env-type`");
}

#[test]
fn each_profile_prints_as_a_policy_that_meets_the_schema() {
    let sandbox = Sandbox::new()
        .file("schema.json", run("unwedge schema").exits(0).stdout)
        .file("wrong.toml", "[env.A]\ntyp = 1");
    let sandbox = sandbox.file("meta.toml", "[[file]]\npath = '*.toml'\nschema = 'schema.json'");
    let listed = run("unwedge profiles").exits(0).stdout;
    assert_eq!(listed.lines().count(), 16);
    for name in listed.lines().map(|line| line.split(' ').next().unwrap()) {
        std::fs::write(sandbox.path("own.toml"), run(&format!("unwedge profiles {name}")).stdout).unwrap();
        sandbox.run("unwedge check --policy meta.toml --profile ./own.toml own.toml").exits(0).quietly();
    }
    sandbox.run("unwedge check --policy meta.toml wrong.toml").exits(78).says("env.A.typ");
}

#[test]
fn a_given_file_meets_the_rule_that_is_most_like_it() {
    let policy = "file = [{ path = '/etc/a/c.json', expect.a.required = true }, \
                  { path = '/etc/b/c.json', expect.b.required = true }, \
                  { path = '/etc/conf.d/*.yaml', expect.port.type = 'port' }, \
                  { path = '/etc/application.conf' }, { path = '/etc/app.toml', expect.t.required = true }]";
    let sandbox = Sandbox::new()
        .env("UNWEDGE_POLICY_TOML", policy)
        .file("a/c.json", r#"{"a": 1}"#)
        .file("b/c.json", "{}")
        .file("tree/conf.d/x.yaml", "port: x")
        .file("tree/other.yaml", "port: x")
        .file("m.yaml", "{apiVersion: v1, kind: ConfigMap, port: x, data: {y.yaml: 'port: x'}}")
        .file("application.conf", "a = 1")
        .file("nginx.conf", "http { listen 80; }")
        .file("prod.toml", "");
    assert_eq!(found(&sandbox, "a/c.json b/c.json"), ["1 key-required b"]);
    assert_eq!(found(&sandbox, "tree"), ["1 key-type port"]);
    assert_eq!(found(&sandbox, "tree/other.yaml m.yaml"), ["1 key-type port"]);
    assert_eq!(found(&sandbox, "application.conf nginx.conf"), NOTHING);
    assert_eq!(found(&sandbox, "--as toml prod.toml"), ["1 key-required t"]);
    sandbox.run("unwedge check prod.toml").exits(0).says("no [[file]] rule is for prod.toml");
}

#[test]
fn a_list_is_a_manifest_even_when_empty_or_when_its_items_name_no_kind() {
    assert_eq!(in_manifest("profile = 'helm-operator'", "{apiVersion: v1, kind: List, items: []}"), NOTHING);
    let pods = "{apiVersion: v1, kind: PodList, items: [{spec: {containers: [{env: [{name: A, value: 1}]}]}}]}";
    assert_eq!(in_manifest("", pods), ["1 manifest-type A"]);
}

#[test]
fn show_masks_a_secret_wherever_it_lies() {
    for text in [
        "{kind: SecretList, items: [{data: {a: hunter2}}]}",
        "{kind: Template, objects: [{kind: Secret, stringData: {a: hunter2}}]}",
        "[{kind: Secret, stringData: hunter2}]",
    ] {
        let whole = Sandbox::new().file("s.yaml", text);
        whole.run("unwedge show s.yaml | grep -o -e hunter2 -e '[*][*][*]'").prints("***\n");
    }
}

#[test]
fn a_long_file_in_a_config_map_is_checked_and_can_be_a_json_variable() {
    let manifest = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: m}}, data: {{a.json: '[{}'}}}}\n---\n\
         {{apiVersion: v1, kind: Pod, spec: {{containers: [{{env: [{{name: A, valueFrom: \
         {{configMapKeyRef: {{name: m, key: a.json}}}}}}]}}]}}}}",
        "1,".repeat(1000)
    );
    assert_eq!(in_manifest("", &manifest), ["1 file-syntax a.json"]);
    assert_eq!(in_manifest("env.A.type = 'json'", &manifest), ["1 file-syntax a.json", "1 env-type A"]);
}

#[test]
fn a_key_is_found_at_each_path_that_its_volume_gives_it() {
    let manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {k: 'a: 1'}}\n---\n\
        {apiVersion: v1, kind: Pod, spec: {containers: [{volumeMounts: [{name: v, mountPath: /etc}]}], volumes: \
        [{name: v, configMap: {name: m, items: [{key: k, path: old.yaml}, {key: k, path: ./new.yaml}]}}]}}";
    let policy = "file = [{ path = '/etc/new.yaml', expect.b.required = true }]";
    assert_eq!(in_manifest(policy, manifest), ["1 key-required b"]);
}
