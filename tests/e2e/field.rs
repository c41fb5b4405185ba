//! Failures that people really reported, and healthy settings that look like them.

use crate::harness::{Sandbox, source};

const LINK: [(&str, &str); 3] = [
    ("DIRECTORY_PORT", "tcp://192.0.2.20:389"),
    ("DIRECTORY_SERVICE_HOST", "192.0.2.20"),
    ("DIRECTORY_SERVICE_PORT", "389"),
];
const PROXY: [(&str, &str); 2] =
    [("HTTPS_PROXY", "http://proxy.example:3128"), ("KUBERNETES_SERVICE_HOST", "192.0.2.1")];

/// The machine's own limit on open files may be a huge one.
fn with(variables: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new().mounting("ulimit -Sn 1024");
    variables.iter().fold(sandbox, |sandbox, (name, value)| sandbox.env(name, value))
}

/// With a memory limit of 512 MiB in `file`.
fn limited(sandbox: Sandbox, file: &str) -> Sandbox {
    sandbox.copy("tests/cases/field/a14-memory.max").mounting(&format!(
        "mount -t tmpfs none /sys/fs/cgroup && install -D -m 644 a14-memory.max /sys/fs/cgroup/{file}"
    ))
}

/// What a failed run says, where a healthy one says nothing and a strict one is refused.
fn suspicion(sandbox: &Sandbox) -> String {
    sandbox.run("unwedge true").exits(0).quietly();
    sandbox.run("unwedge --strict echo ran").exits(78).prints("");
    sandbox.run("unwedge false").exits(1).stderr
}

fn refusal(sandbox: &Sandbox, rule: &str) -> String {
    sandbox.run(&format!("unwedge --require {rule} echo ran")).exits(78).prints("").stderr
}

#[test]
fn a_mangled_value_is_a_suspicion_until_it_is_declared() {
    let cases = [
        (with(&[("API_TOKEN", "made-up-token\n")]), "API_TOKEN:token"),
        (with(&[("MAX_ITEMS", "1e+06")]), "MAX_ITEMS:int"),
        (with(&[("NODE_IP", "192.0.2.7"), ("TRACE_URL", "http://$(NODE_IP):4317")]), "TRACE_URL:url"),
        (with(&[("DB_HOST", "<no value>")]), "DB_HOST:host"),
        (with(&[("DB_HOST", "\"made-up\"")]), "DB_HOST:host"),
    ];
    let said = cases.map(|(sandbox, rule)| suspicion(&sandbox) + &refusal(&sandbox, rule)).join("\n");
    assert!(!said.contains("made-up"));
    insta::assert_snapshot!(said);
}

#[test]
fn a_declared_variable_is_refused_with_the_reason() {
    let said = [
        refusal(&with(&LINK), "DIRECTORY_PORT:port"),
        refusal(&with(&[("CALL_TIMEOUT", "15")]), "CALL_TIMEOUT:duration"),
        refusal(&with(&[("WATCH_NAMESPACES", "team-a")]), "WATCH_NAMESPACE"),
    ];
    insta::assert_snapshot!(said.join("\n"));
}

#[test]
fn a_service_link_is_blamed_when_the_program_that_reads_it_fails() {
    let done = with(&LINK).run(r#"unwedge python3 -c 'import os; int(os.environ["DIRECTORY_PORT"])'"#);
    done.exits(1).says("warning[service-link] DIRECTORY_PORT").says("enableServiceLinks: false");
}

#[test]
fn a_heap_above_the_limit_is_found_with_either_cgroup_version() {
    for file in ["memory.max", "memory/memory.limit_in_bytes"] {
        let said = suspicion(&limited(with(&[("JAVA_TOOL_OPTIONS", "-Xmx1g")]), file));
        let wanted = "JAVA_TOOL_OPTIONS: the JVM's heap may grow to 1 GiB, above the memory limit of 512 MiB";
        assert!(said.contains(wanted), "{said}");
    }
}

#[test]
fn a_proxy_that_captures_the_api_server_is_named() {
    let said = suspicion(&with(&PROXY).env("NO_PROXY", "localhost,.svc"));
    assert!(said.contains("[proxy-api] HTTPS_PROXY") && said.contains("add 192.0.2.1 to NO_PROXY"), "{said}");
}

#[test]
fn a_stall_mentions_a_huge_open_files_limit() {
    // Only a privileged process could raise the real one.
    let sandbox = with(&[]).file("limits", "Max open files  1073741816  1073741816  files\n");
    let sandbox = sandbox.mounting("mount --bind limits /proc/1/limits");
    let done = sandbox.run("unwedge --startup-timeout 100ms --ready-log ready --report r sleep 3600");
    done.exits(121).says("warning[open-files] nofile: the limit on open files is 1073741816");
    assert_eq!(sandbox.json("r")["findings"][0]["rule"], "open-files");
}

#[test]
fn a_suspicion_reaches_the_report_once_and_can_be_dropped() {
    let sandbox = with(&[("N", "1e+06")]);
    for flags in ["", "--strict --observe"] {
        let done = sandbox.run(&format!("unwedge {flags} --report r false")).exits(1);
        assert_eq!(done.stderr.matches("[value-exponent]").count(), 1);
        assert_eq!(sandbox.json("r")["findings"].as_array().unwrap().len(), 1);
    }
    for flags in ["--allow value-exponent:N", "--no-check", "--strict --allow value-exponent"] {
        sandbox.run(&format!("unwedge {flags} false")).exits(1).quietly();
    }
}

#[test]
fn a_key_that_is_not_the_certificates_names_both_files() {
    let sandbox = with(&[("UNWEDGE_POLICY_TOML", "host.certificate = { path = 'a18-tls.crt', key = 'a18-tls.key' }")])
        .copy("tests/cases/field/a18-tls.crt")
        .prepare("openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 >a18-tls.key; chmod 644 a18-tls.key");
    let done = sandbox.run("unwedge true").exits(78).never_says(sandbox.read("a18-tls.key").lines().nth(1).unwrap());
    done.says("a18-tls.crt: does not match the private key in a18-tls.key");
}

#[test]
fn a_read_only_mount_is_named_as_the_reason() {
    let sandbox = with(&[("UNWEDGE_POLICY_TOML", "host.writable = '/tmp'")]).mounting("mount -t tmpfs -o ro none /tmp");
    sandbox.run("unwedge mktemp").exits(78).says("/tmp is on a read-only mount").says("mount a writable volume");
}

#[test]
fn healthy_look_alikes_pass_in_silence_even_when_strict() {
    let certificate = std::fs::read_to_string(source("tests/cases/field/a18-tls.crt")).unwrap();
    let later = "host.certificate = { path = 'certs/tls.crt', key = 'certs/tls.key', optional = true }";
    let cases = [
        with(&LINK).env("KUBERNETES_PORT", "tcp://192.0.2.1:443"),
        with(&[("CA_CERT", &certificate)]),
        with(&[("HOOK", r#"echo "started at $(date) on $(hostname)""#)]),
        with(&[("UNWEDGE_POLICY_TOML", later)]),
        with(&[("TIMEOUT_SECONDS", "15"), ("RETRY_DELAY", "0")]),
        limited(with(&[("JAVA_TOOL_OPTIONS", "-Xmx4g -Xmx256m")]), "memory.max"),
        with(&PROXY).env("NO_PROXY", "192.0.2.0/24"),
        with(&[("TOLERANCE", "1e-06"), ("GIT_COMMIT", "1234e56"), ("LABELS", r#"{"team":"a"}"#)]),
        with(&[("IMAGE_MAP", "1.0=app:1.0\n1.1=app:1.1\n")]),
        with(&[
            ("WATCH_NAMESPACE", ""),
            ("WATCH_NAMESPACE_SELECTOR", "tier=dev"),
            ("UNWEDGE_REQUIRE", "WATCH_NAMESPACE"),
        ]),
    ];
    for sandbox in cases {
        sandbox.run("unwedge --strict true").exits(0).quietly();
        sandbox.run("unwedge false").exits(1).quietly();
    }
}
