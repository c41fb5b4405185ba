//! A secret is planted in every kind of input, and every output is searched for it.

use base64::Engine;

use crate::harness::Sandbox;

const SECRET: &str = "hunter2-made-up";
const OUTPUTS: &str = "--report r.json --termination-log t -v";

fn encoded(text: &str) -> String {
    base64::engine::general_purpose::STANDARD.encode(text)
}

/// Runs `line`, with `@` for the secret, and returns its exit code.
fn leaks_nothing(sandbox: &Sandbox, line: &str) -> i32 {
    let done = sandbox.run(&line.replace('@', SECRET));
    let all = [done.stdout, done.stderr, sandbox.read("r.json"), sandbox.read("t")].concat();
    assert!(!all.is_empty(), "{line} said nothing");
    assert!(!all.contains("hunter2") && !all.contains(&encoded(SECRET)[..12]), "{line}\n{all}");
    done.code
}

fn every_format_refuses(sandbox: &Sandbox, arguments: &str) {
    for format in ["text", "json", "sarif", "github"] {
        assert_eq!(
            leaks_nothing(sandbox, &format!("unwedge check {OUTPUTS} --format {format} {arguments}")),
            78,
            "{arguments}"
        );
    }
}

#[test]
fn in_a_variable_of_any_type() {
    let types = "token int float port quantity duration date bool host url ip cidr name selector image semver json base64 regex map";
    let flags: String = types.split(' ').map(|kind| format!(" --require {}:{kind}", kind.to_uppercase())).collect();
    for value in ["(@ !", "@\n", "\"@\"", "$(@)", "{{ @ }}", "x://user:@\u{40}host:port"] {
        let value = value.replacen('@', SECRET, 1);
        let sandbox = types.split(' ').fold(Sandbox::new(), |sandbox, kind| sandbox.env(&kind.to_uppercase(), &value));
        let sandbox = sandbox
            .env("HTTPS_PROXY", &format!("http://user:{SECRET}@proxy.example"))
            .env("KUBERNETES_SERVICE_HOST", "192.0.2.1");
        every_format_refuses(&sandbox, &flags);
        assert_eq!(leaks_nothing(&sandbox, &format!("unwedge {OUTPUTS} --log-format json --repair {flags} true")), 78);
        assert_eq!(leaks_nothing(&sandbox, "unwedge draft"), 0);
    }
}

#[test]
fn in_a_file_of_any_format_whether_it_parses_or_not() {
    let files = [
        ("a.yaml", "port: @ # @\nport: [@]\n", "other: @\nport: \"@\n  - @: {\n"),
        ("a.json", r#"{"other": "@", "port": "@"}"#, r#"{"other": "@", "port": @}"#),
        ("a.toml", "port = '@' # @\n", "other = '@'\nport = @\n"),
        ("application.conf", "port = \"@\" // @\n", "other = \"@\"\nport = @ $ @ }\n"),
        ("a.properties", "port=@\\\n  @\n", "port=@\\u12@\n"),
        ("a.env", "port=\"@\" # @\n", "port=\"@\n@ @\n"),
    ];
    for (name, wrong, broken) in files {
        let policy = format!("[[file]]\npath = '{name}'\nexpect.port = {{ type = 'port', required = true }}");
        for text in [wrong, broken] {
            let sandbox = Sandbox::new().file("p.toml", &policy).file(name, text.replace('@', SECRET));
            every_format_refuses(&sandbox, &format!("--policy p.toml {name}"));
            assert_eq!(leaks_nothing(&sandbox, &format!("unwedge {OUTPUTS} --policy p.toml true")), 78);
            leaks_nothing(&sandbox, &format!("unwedge draft {name}"));
        }
    }
    let key = format!("-----BEGIN PRIVATE KEY-----\n{}\n{SECRET}\n-----END PRIVATE KEY-----\n", encoded(SECRET));
    every_format_refuses(&Sandbox::new().file("a.pem", key), "a.pem");
    let schema = Sandbox::new()
        .file("p.toml", "[[file]]\npath = 'a.yaml'\nschema = 's.json'")
        .file("a.yaml", format!("a: {SECRET}\nb: {SECRET}"));
    let schema =
        schema.file("s.json", r#"{"properties": {"a": {"pattern": "^x"}, "b": {"format": "ipv4", "enum": [1]}}}"#);
    every_format_refuses(&schema, "--policy p.toml");
}

#[test]
fn in_a_manifest_even_under_a_public_rule() {
    let manifest = format!(
        "apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\nstringData: {{A: {SECRET}}}\ndata: {{B: {}, a.json: {}}}\n---
apiVersion: v1\nkind: Pod\nmetadata: {{name: p}}\nspec:\n  containers:\n  - name: c\n    image: i\n    envFrom: [{{secretRef: {{name: s}}}}]
    env: [{{name: C, value: $(A)}}, {{name: D, value: {SECRET}}}]\n    args: [--password, {SECRET}]\n",
        encoded(SECRET),
        encoded(&format!("{{\"a\": {SECRET}")),
    );
    let policy = "[env]\nA = { type = 'port', public = true }\nB = { type = 'port', public = true }\nC = { type = 'port', public = true }\nD.type = 'port'";
    let sandbox = Sandbox::new().file("m.yaml", manifest).file("p.toml", policy);
    every_format_refuses(&sandbox, "--policy p.toml m.yaml");
    assert_eq!(leaks_nothing(&sandbox, "unwedge draft m.yaml"), 0);
    assert_eq!(leaks_nothing(&sandbox, "unwedge inject m.yaml"), 125);
}

#[test]
fn in_a_probe_an_argument_or_what_the_child_says() {
    let sandbox = Sandbox::new().env("DB_PASSWORD", SECRET);
    let stall = format!("unwedge {OUTPUTS} --startup-timeout 1s");
    let lines = [
        (format!("{stall} --ready 'http://127.0.0.1:1/?token=@' sh -c 'sleep 600' @"), 121),
        (format!("{stall} --ready notify sh -c 'systemd-notify --status=@; sleep 600'"), 121),
        (format!("{stall} --ready-log ^ready sh -c 'echo using @; sleep 600' >/dev/null"), 121),
        (format!("{stall} --ready-log ^ready python3 -c 'import time; time.sleep(600) # @' @"), 121),
        (format!("unwedge {OUTPUTS} --live 'exec:grep -q @ /dev/null' --probe-interval 100ms sleep 600"), 124),
        (format!("unwedge {OUTPUTS} --live 'exec:curl -u @ | cat' true"), 125),
        (format!("unwedge {OUTPUTS} --wait-for 'postgres://db/?password=@' true"), 125),
        (format!("unwedge {OUTPUTS} 'app --password @'"), 127),
        ("sh -c 'sh -c \"sleep 600; : @\" @ & unwedge explain --format json $!'".to_owned(), 0),
    ];
    for (line, code) in lines {
        assert_eq!(leaks_nothing(&sandbox, &line), code, "{line}");
    }
}

#[test]
fn a_short_value_is_masked_where_its_name_suggests_a_secret() {
    let sandbox = Sandbox::new().env("DB_PWD", "hunter2").env("CARD_PIN", "4711");
    let child = "sh -c 'echo $DB_PWD $CARD_PIN; exec sleep 600'";
    sandbox.run(&format!("unwedge --ready-log never --startup-timeout 1s {child}")).says("${DB_PWD} ${CARD_PIN}");
}
