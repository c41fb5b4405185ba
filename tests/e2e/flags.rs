//! Rules for flags, at the entrypoint and in manifests, and policies drafted from the help of real programs.

use crate::harness::Sandbox;
use crate::pod_probes::with_cluster_programs;

const POLICY: &str = r#"
command = { program = "manager", unknown_flags = "refuse" }
flag."--port" = { type = "port", required = true }
flag."--verbosity" = { type = "token" }
flag."--lease" = { type = "duration", public = true }
file = [{ path = "app.yaml", optional = true, expect.renew = { type = "duration", default = "10s" } }]
compare = [{ var = "--lease", above = "renew" }]
"#;

fn pod(containers: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Pod\nmetadata: {{name: p}}\nspec:\n  volumes: [{{name: v, configMap: {{name: c}}}}]\n  containers: [{containers}]\n"
    )
}

fn store(data: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\ndata: {{{data}}}\n")
}

/// Each finding as `rule subject`.
fn found(policy: &str, manifest: &str) -> Vec<String> {
    let sandbox = Sandbox::new().file("p.toml", policy).file("m.yaml", manifest);
    let findings = sandbox.run("unwedge check --policy p.toml --format json m.yaml").findings();
    findings
        .iter()
        .map(|one| format!("{} {}", one["rule"].as_str().unwrap(), one["subject"].as_str().unwrap()))
        .collect()
}

/// Each line has the command that prints a help, and then arguments that are right, misspelt and mistyped.
#[test]
#[ignore = "needs Kubernetes' programs, which tests/run installs"]
fn a_policy_drafted_from_a_real_help_takes_a_right_line_and_refuses_a_wrong_one() {
    let mut wrong = Vec::new();
    for line in include_str!("../cases/command-lines.tsv").lines() {
        let [help, right, misspelt, mistyped] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let program = help.split(' ').next().unwrap();
        // A stand-in of the same name is what gets started, so that no server ever runs.
        let sandbox = with_cluster_programs().prepare(&format!("ln -s /bin/true {program}"));
        sandbox.run(&format!("sh -c '{help} 2>&1 | unwedge draft --as help - >p.toml'")).exits(0);
        for (arguments, code, rule) in
            [(right, 0, ""), (misspelt, 78, "error[flag-unknown]"), (mistyped, 78, "error[flag-")]
        {
            let quoted = shlex::try_join(arguments.split(' ')).unwrap();
            let done = sandbox.run(&format!("unwedge --policy p.toml -- ./{program} {quoted}"));
            if done.code != code || !done.stderr.contains(rule) || code == 0 && !done.stderr.is_empty() {
                wrong.push(format!("{program} {arguments}: exit code {}\n{}", done.code, done.stderr));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_help_with_no_break_spaces_gives_the_same_policy() {
    let drafted = |help: &str| Sandbox::new().file("help", help).run("unwedge draft --as help help").exits(0).stdout;
    let help = "Flags:\n      --port int      where to listen\n  -n, --name string   what it is called\n";
    assert!(drafted(help).contains("[flag.\"--name\"]"));
    assert_eq!(drafted(&help.replace(' ', "\u{a0}")), drafted(help));
}

#[test]
fn a_text_with_no_flags_is_no_help() {
    Sandbox::new().file("a", "no such option").run("unwedge draft --as help a").exits(125).says("2>&1");
}

#[test]
fn a_bad_flag_keeps_the_program_from_starting_and_its_value_is_not_shown() {
    let sandbox = Sandbox::new().file("p.toml", POLICY).file("app.yaml", "renew: 20s");
    let start = |arguments: &str| sandbox.run(&format!("unwedge --policy p.toml -- echo {arguments}"));
    start("--port 80 --lease=30s").exits(0).quietly().prints("--port 80 --lease=30s\n");
    start("--port=hunter2").exits(78).says("error[flag-type] --port").never_says("hunter2");
    start("--port='<no value>'").exits(78).says("which a Go template prints");
    start("--port 80 --lease=15s").exits(78).says("--lease (15s) must be greater than renew");
    start("--port 80 --log-verbosity=hunter2").exits(78).says("did you mean `--verbosity`?").never_says("hunter2");
}

#[test]
fn only_the_containers_that_run_the_program_are_held_to_its_flags() {
    let sidecar = "{name: proxy, image: proxy, args: [--port=http, --upstream=a, --other]}";
    let with = |own: &str| found(POLICY, &(pod(sidecar) + &pod(&format!("{sidecar}, {{name: a, image: a, {own}}}"))));
    assert!(with("command: [/manager], args: [--port, '80']").is_empty());
    assert!(with("args: ['--port=$(P)'], env: [{name: P, valueFrom: {fieldRef: {fieldPath: a}}}]").is_empty());
    assert_eq!(with("args: ['--port=$(P)'], env: [{name: P, value: http}]"), ["flag-type --port"]);
    assert_eq!(with("command: [/manager]"), ["flag-required --port"]);
    assert_eq!(with("args: [--verbosity, --port, '80']"), ["flag-value --verbosity"]);
}

#[test]
fn a_flag_is_compared_with_a_key_of_the_file_that_its_container_mounts() {
    let mounting = |lease| {
        pod(&format!("{{name: a, args: [--port=1, --lease={lease}], volumeMounts: [{{name: v, mountPath: /etc/a}}]}}"))
    };
    let manifest = store("app.yaml: 'renew: 20s'") + &mounting("30s");
    assert!(found(POLICY, &manifest).is_empty());
    assert_eq!(found(POLICY, &(manifest + &mounting("15s"))), ["key-compare renew", "flag-compare --lease"]);
}

#[test]
fn a_policy_can_require_a_definition_and_a_permission() {
    let policy = "object = [{ kinds = 'CustomResourceDefinition', name = 'gadgets.parts.example', required = true },\
        { grants = { group = 'parts.example', resources = 'gadgets', verbs = ['list', 'watch'] } }]";
    let objects = |name: &str, verbs: &str| {
        format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {name}}}}}\n---\n\
            {{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: [{{apiGroups: [parts.example], resources: ['*'], verbs: [{verbs}]}}]}}"
        )
    };
    assert!(found(policy, &objects("gadgets.parts.example", "list, watch")).is_empty());
    assert_eq!(found(policy, &objects("widgets.parts.example", "'*'")), ["object-required gadgets.parts.example"]);
    assert_eq!(found(policy, &objects("gadgets.parts.example", "list")), ["object-required gadgets.parts.example"]);
}

#[test]
fn check_applies_the_settings_that_inject_put_in_a_container() {
    let container =
        "{name: a, image: a, command: [/manager, --port=http], volumeMounts: [{name: v, mountPath: /etc/a}]}";
    let sandbox =
        Sandbox::new().file("p.toml", POLICY).file("m.yaml", store("app.yaml: 'renew: soon'") + &pod(container));
    let check =
        |options: &str| sandbox.run(&format!("sh -c 'unwedge inject --image u:1 {options} m.yaml | unwedge check -'"));
    check("").exits(0).quietly();
    check("--require TOKEN").exits(78).says("error[env-required] TOKEN");
    check("--require TOKEN --allow env-required").exits(0).quietly();
    check("--require TOKEN --observe").exits(0).says("warning[env-required]");
    check("--policy p.toml").exits(78).says("error[flag-type] --port").says("error[key-type] renew");
    let own =
        |name: &str, value: &str| found("", &pod(&format!("{{name: a, env: [{{name: {name}, value: {value}}}]}}")));
    assert_eq!(own("UNWEDGE_STOP_TIMEOUT", "soon"), ["container-settings unwedge"]);
    assert!(own("UNWEDGE_POLICY", "/etc/in-the-image.toml").is_empty());
}

#[test]
fn pods_that_share_a_large_store_are_each_checked_in_their_own_setting() {
    let keys = String::from_iter((0..40).map(|index| format!("K{index}: a, ")));
    let taking = |own: &str| pod(&format!("{{name: a, envFrom: [{{configMapRef: {{name: c}}}}], env: [{own}]}}"));
    let manifest = store(&format!("{keys}PORT: http, SIZE: '1e+06'"))
        + &taking("{name: PORT, value: '1'}, {name: SIZE, value: a}");
    assert!(found("env.PORT.type = 'port'", &manifest).is_empty());
    let manifest = manifest + &taking("");
    assert_eq!(found("env.PORT.type = 'port'", &manifest).len(), 2);
    let drafted =
        Sandbox::new().file("m.yaml", manifest + &taking("{name: OWN, value: a}")).run("unwedge draft m.yaml").stdout;
    assert!(
        drafted.contains("[env.K39]\nrequired = true") && drafted.contains("[env.OWN]\nrequired = false"),
        "{drafted}"
    );
}

#[test]
fn a_jvm_size_needs_no_pattern() {
    let check = |size: &str| {
        Sandbox::new()
            .env("HEAP", size)
            .env("UNWEDGE_POLICY_TOML", "env.HEAP = { type = 'quantity', dialect = 'java' }")
            .run("unwedge check")
    };
    check("1536M").exits(0);
    check("1536Mw").exits(78).says("k, m, g, t");
    check("1Gi").exits(78);
}
