//! The five incidents, and every case that has a true verdict.

use serde_json::Value;

use crate::harness::{Done, Sandbox, source};

fn within(directory: &str) -> Sandbox {
    Sandbox::new().copy(&format!("tests/cases/{directory}/."))
}

fn rows(path: &str) -> Vec<Vec<String>> {
    let table = std::fs::read_to_string(source(path)).unwrap();
    table.lines().skip(1).map(|row| row.split('\t').map(str::to_owned).collect()).collect()
}

fn objects(path: &str) -> Vec<Value> {
    std::fs::read_to_string(source(path)).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn with_env(sandbox: Sandbox, case: &Value) -> Sandbox {
    case["env"]
        .as_object()
        .into_iter()
        .flatten()
        .fold(sandbox, |sandbox, (name, value)| sandbox.env(name, value.as_str().unwrap()))
}

fn verdict(done: &Done) -> &'static str {
    match (done.code, done.findings().is_empty()) {
        (78, false) => "reject",
        (0, false) => "warn",
        (0, true) => "clean",
        _ => panic!("{done:#?}"),
    }
}

#[test]
fn each_incident_is_told_with_its_line_and_its_fix() {
    let told = [
        ("strimzi", "deployment.yaml"),
        ("cloudflow", "rendered.yaml"),
        ("cloudflow", "rendered-base64.yaml"),
        ("helm-operator", "watches.yaml"),
        ("kapp", "01-init-containers-null.yaml"),
        ("flux", "02-incident-stale-header-and-labels.yaml"),
    ];
    let told =
        told.map(|(profile, file)| within(profile).run(&format!("unwedge check --profile {profile} {file}")).stderr);
    insta::assert_snapshot!(told.join("\n"));
}

#[test]
fn each_corrected_incident_gives_nothing() {
    let strimzi = within("strimzi").prepare(r#"sed -i 's/"1.33.0"/"major=1, minor=33"/' deployment.yaml"#);
    strimzi.run("unwedge check --profile strimzi - <deployment.yaml").exits(0).quietly();
    within("cloudflow").run("unwedge check --profile cloudflow rendered-fixed.yaml fixed.conf").exits(0).quietly();
    within("helm-operator").run("unwedge check --profile helm-operator watches-fixed.yaml").exits(0).quietly();
}

#[test]
fn the_file_incidents_are_refused_at_the_entrypoint_too() {
    let refused = within("cloudflow").run("unwedge --profile cloudflow --var secret=secret.conf -- echo ran");
    refused.exits(78).says("partitions: has no value").says("secret.conf:2").prints("");
    within("cloudflow").run("unwedge --profile cloudflow -- echo ran").exits(0).quietly();
    within("helm-operator")
        .run("unwedge --profile helm-operator -- echo ran")
        .exits(78)
        .says("minio.enabled")
        .prints("");
}

#[test]
fn show_agrees_with_lightbend_config() {
    fn by_value(value: &Value) -> Value {
        match value {
            Value::Number(number) => number.as_f64().into(),
            Value::Array(items) => items.iter().map(by_value).collect(),
            Value::Object(map) => map.iter().map(|(key, inner)| (key.clone(), by_value(inner))).collect(),
            other => other.clone(),
        }
    }
    for case in objects("tests/cases/hocon/verdicts.jsonl") {
        let files = case["files"].as_object().into_iter().flatten();
        let sandbox = files.fold(Sandbox::new(), |sandbox, (name, text)| sandbox.file(name, text.as_str().unwrap()));
        let sandbox = with_env(sandbox, &case).file("main.conf", case["text"].as_str().unwrap());
        let shown = sandbox.run("unwedge show --as hocon main.conf");
        if case["verdict"] == "accept" {
            assert_eq!(
                by_value(&serde_json::from_str(&shown.exits(0).stdout).unwrap()),
                by_value(&case["value"]),
                "{case}"
            );
        } else {
            let place = format!("{}:{}\n", case["fault_file"].as_str().unwrap_or("main.conf"), case["fault_line"]);
            shown.exits(78).says(&place).prints("");
        }
    }
}

#[test]
fn every_override_gets_its_verdict_unless_it_is_a_template() {
    for case in objects("tests/cases/helm-operator/verdicts.jsonl") {
        let yaml = case["yaml"].as_str().unwrap();
        let watch = "- version: v1\n  kind: Tempo\n  chart: helm-charts/tempo-distributed\n  overrideValues:\n    ";
        let sandbox = with_env(within("helm-operator"), &case)
            .file("case.yaml", format!("{watch}{}\n", yaml.replace('\n', "\n    ")));
        let done = sandbox.run("unwedge check --profile helm-operator --format json case.yaml");
        let wanted = if yaml.contains("'{{") { "clean" } else { case["verdict"].as_str().unwrap() };
        assert_eq!(verdict(&done), wanted, "{yaml}: {}", done.stdout);
    }
}

#[test]
fn a_watches_file_that_the_operator_exits_on_is_refused() {
    let watch = "version: v1, kind: A, chart: helm-charts/tempo-distributed";
    for (text, wanted) in [
        (String::new(), "clean"),
        (format!("[{{{watch}, unknown: 1, WatchDependentResources: no, reconcilePeriod: 1m}}]"), "clean"),
        (format!("[{{{watch}}}, {{{watch}, group: other}}]"), "clean"),
        (format!("[{{{watch}, kind: B}}]"), "warn"),
        (format!("{{{watch}}}"), "reject"),
        (format!("[{{{watch}}}, {{{watch}}}]"), "reject"),
        (format!("[{{{watch}, watchDependentResources: 'true'}}]"), "reject"),
        (format!("[{{{watch}, reconcilePeriod: 60}}]"), "reject"),
        (format!("[{{{watch}, selector: {{matchExpressions: [{{key: a, operator: Is}}]}}}}]"), "reject"),
        (format!("[{{{watch}x}}]"), "reject"),
        (format!("[{{{}}}]", watch.replace("v1", "''")), "reject"),
    ] {
        let done = within("helm-operator")
            .file("watches.yaml", &text)
            .run("unwedge check --profile helm-operator --format json watches.yaml");
        assert_eq!(verdict(&done), wanted, "{text}: {}", done.stdout);
    }
}

#[test]
fn every_kapp_null_is_found_and_each_warning_is_fixed_once() {
    let (rows, sandbox) = (rows("tests/cases/kapp/verdicts.tsv"), within("kapp"));
    let check = |more: &str| -> Vec<String> {
        let found = sandbox.run(&format!("unwedge check --profile kapp --format json {more} .")).findings();
        let word = |finding: &Value| if finding["severity"] == "error" { "reject" } else { "warn" };
        found
            .iter()
            .map(|f| {
                format!("{} {} {} {}", f["file"].as_str().unwrap(), word(f), f["line"], f["subject"].as_str().unwrap())
            })
            .collect()
    };
    let wanted = |verdicts: &[&str]| {
        Vec::from_iter(rows.iter().filter(|row| verdicts.contains(&&*row[1])).map(|row| row[..4].join(" ")))
    };
    assert_eq!(check(""), wanted(&["warn", "reject"]));
    assert_eq!(check("--fix --write"), wanted(&["reject"]));
    for file in rows.iter().map(|row| &row[0]) {
        let old = std::fs::read_to_string(source(&format!("tests/cases/kapp/{file}"))).unwrap();
        let is_warned =
            |number: usize| rows.iter().any(|row| row[0] == *file && row[1] == "warn" && row[2] == number.to_string());
        let kept: String = old
            .split_inclusive('\n')
            .zip(1..)
            .filter(|(_, number)| !is_warned(*number))
            .map(|(line, _)| line)
            .collect();
        assert_eq!(
            sandbox.read(file).replace("{}", "").split_whitespace().collect::<String>(),
            kept.replace("{}", "").split_whitespace().collect::<String>()
        );
        sandbox.run(&format!("unwedge check --profile kapp --fix {file}")).prints(&sandbox.read(file));
    }
}

#[test]
fn every_flux_file_gets_its_verdict() {
    let sandbox = within("flux");
    for row in rows("tests/cases/flux/verdicts.tsv") {
        let var = if row[1] == "-" { String::new() } else { format!("--var version={}", row[1]) };
        let done = sandbox.run(&format!("unwedge check --profile flux --format json {var} {}", row[0]));
        assert_eq!(verdict(&done), if row[2] == "accept" { "clean" } else { "reject" }, "{row:?}");
    }
}

#[test]
fn flux_markers_are_corrected_and_no_other_byte() {
    let sandbox = within("flux").prepare("mv 02-* stale.yaml; mv 01-* good.yaml; mv 03-* mixed.yaml");
    let saved = format!(
        "\u{feff}{}",
        sandbox.read("stale.yaml").replace('\n', "\r\n").replacen("version: v2.4.0", "version: 'v2.4.0' # c", 1)
    );
    let sandbox = sandbox.file("stale.yaml", &saved);
    let fix = |line: &str| sandbox.run(&format!("unwedge check --fix --profile {line}"));
    fix("flux --var version=2.5.1 stale.yaml").exits(0).quietly().prints(&saved.replace("v2.4.0", "v2.5.1"));
    fix("flux mixed.yaml").exits(0).prints(&sandbox.read("mixed.yaml").replace("version: v2.4.0", "version: v2.5.1"));
    // Neither a guess from the tags, nor labels that would lie about them.
    fix("flux stale.yaml").exits(78).prints(&saved);
    fix("flux@2.4.0 good.yaml").exits(78).prints(&sandbox.read("good.yaml"));
}

#[test]
fn a_pinned_flux_controller_is_silenced_as_its_finding_says() {
    let sandbox =
        within("flux").prepare("sed 's/source-controller:v1.5.0/source-controller:v1.4.1/' 01-* >pinned.yaml");
    let allow = "--allow version-image:source-controller";
    sandbox.run("unwedge check --profile flux pinned.yaml").exits(78).says(allow);
    sandbox.run(&format!("unwedge check --profile flux {allow} pinned.yaml")).exits(0).quietly();
}

#[test]
fn the_field_files_are_refused_once_declared_and_their_look_alike_is_not() {
    let run = |file: &str, more: &str| {
        let policy = format!("[[file]]\npath = '{file}-config.yaml'\n{more}");
        within("field").env("UNWEDGE_POLICY_TOML", &policy).run("unwedge -- echo ran")
    };
    let string = "expect.'**.pass_client_address'.type = 'string'\nexpect.'backends[*].answer'.type = 'string'";
    run("a09", string).exits(78).says("a09-config.yaml:3").says("listener.pass_client_address").says("quotes");
    run("a16", "").exits(78).says("storage.endpoint: is given twice, on lines 2 and 4").never_says("example");
    run("h16", string).exits(0).quietly().prints("ran\n");
}
