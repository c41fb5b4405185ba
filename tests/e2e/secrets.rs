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

#[test]
fn in_a_word_that_is_taken_for_the_program_or_a_flag() {
    let sandbox = Sandbox::new().prepare("for name in tini dumb-init; do ln -s \"$(command -v unwedge)\" $name; done");
    let long = format!("DB_PASSWORD=@{}", "x".repeat(300));
    for words in [
        "DB_PASSWORD=@ app",
        "'DB_PASSWORD=@ app'",
        "DB_PASSWORD=a/@ app",
        "'db.password=/@ ./app'",
        "'./app\t--password\t@'",
        "./app,--password,@",
        "postgres://app:@/db",
        "-p@ app",
        &long,
    ] {
        for init in [
            &format!("unwedge {OUTPUTS}"),
            "unwedge --exec",
            "env UNWEDGE_DISABLE=1 unwedge",
            "./tini -s",
            "./dumb-init",
        ] {
            assert_ne!(leaks_nothing(&sandbox, &format!("{init} -- {words}")), 0);
        }
    }
    for line in [
        "unwedge -e DB_PASSWORD=@ app",
        "unwedge --stop-timeout DB_PASSWORD=@ app",
        "unwedge '--password @' app",
        "unwedge watch DB_PASSWORD=@",
        "unwedge --wait-for 'exec:PGPASSWORD=a/@ psql' --wait-timeout 1s app",
        "./tini -e DB_PASSWORD=@ app",
        "./dumb-init --password=@ app",
    ] {
        assert_ne!(leaks_nothing(&sandbox, line), 0);
    }
    sandbox.run("unwedge -- DB_PASSWORD=x app").exits(127).says("\"DB_PASSWORD=...\"").says("put `env` before it");
}

/// The report's quotation of a child that prints `lines`, which has `arguments` that it ignores.
fn quoted(sandbox: Sandbox, options: &str, arguments: &str, lines: &[&str]) -> Vec<String> {
    let sandbox = sandbox.file("lines", lines.join("\n") + "\nfailed\n").file("child", "cat lines; exec sleep 600");
    let watch = format!("unwedge {OUTPUTS} --fatal-log ^failed --fatal-timeout 10ms {options}");
    let done = sandbox.run(&format!("{watch} sh child {arguments}")).exits(123);
    let mut quoted: Vec<String> = serde_json::from_value(sandbox.json("r.json")["last_output"].take()).unwrap();
    assert_eq!(quoted.pop().unwrap(), "failed");
    assert!(quoted.iter().all(|line| done.stderr.contains(line)), "{}", done.stderr);
    quoted
}

#[test]
fn as_a_part_of_a_variable() {
    for (value, password) in [
        ("postgres://app:hunter2@db:5432/shop", "hunter2"),
        ("redis://:hun%2Fter%402@cache", "hun/ter@2"),
        ("amqp://app:hun@ter2@a,amqp://app:other@b", "hun@ter2"),
        ("app:hunter2@tcp(db:3306)/shop", "hunter2"),
        ("jdbc:oracle:thin:app/hunter2@db", "hunter2"),
        ("jdbc:mysql://db/shop?user=app&password=hunter2&ssl=true", "hunter2"),
        ("Server=db;User Id=app;Password=hunter two;Encrypt=true", "hunter two"),
        ("cache:6379,authenticate=true,password=hunter2,ssl=true", "hunter2"),
        ("host=db password='hunter two' dbname=shop", "hunter two"),
        ("-Xmx1g -Ddb.password=hunter2 -Da=b", "hunter2"),
        (r#"{"db": {"user": "app", "password": "hun\"ter2"}}"#, "hun\"ter2"),
        ("https://hooks.example/services/T0/hunter2AbCdEfGhIjKlMnOp", "hunter2AbCdEfGhIjKlMnOp"),
    ] {
        let line = format!("app cannot open shop with {password} today");
        let quoted = quoted(Sandbox::new().env("DATABASE", value), "", "", &[&line]);
        assert_eq!(quoted, ["app cannot open shop with *** today"], "{value}");
    }
    for (name, value) in [("BASIC_AUTH", "postgres:hunter2"), ("API_KEYS", "another,hunter2")] {
        assert_eq!(quoted(Sandbox::new().env(name, value), "", "", &["postgres hunter2"]), ["postgres ***"], "{value}");
    }
}

#[test]
fn escaped_for_json_or_a_url() {
    let lines = [
        r#"1 hun\"ter\\2 <é😀>/"#,
        r#"2 hun\"ter\\2 \u003c\u00E9\ud83d\ude00\u003e\/"#,
        r#"3 hun\\\"ter\\\\2 <é😀>/"#,
        "4 hun%22ter%5C2%20%3C%C3%A9%F0%9F%98%80%3E%2F",
        "5 hun%22ter%5c2+%3c%c3%a9%f0%9f%98%80%3e/",
    ];
    let quoted = quoted(Sandbox::new().env("DB_PASSWORD", "hun\"ter\\2 <é😀>/"), "", "", &lines);
    assert_eq!(quoted, [1, 2, 3, 4, 5].map(|number| format!("{number} ${{DB_PASSWORD}}")));
}

#[test]
fn from_an_argument_or_a_probe_while_ordinary_arguments_stay() {
    let ordinary = "/etc/app/v2.yaml app-1.2.jar com.example.Main2 --log-level=debugging db1:5432 --tls-key tls.key";
    let line = format!("used hunter2 with {ordinary}");
    for (options, arguments) in [
        ("", "--password=hunter2"),
        ("", "--requirepass hunter2"),
        ("", "-Ddb.password=hunter2"),
        ("", "-phunter2"),
        ("", "-u app:hunter2"),
        ("", "DB_PASSWORD=hunter2"),
        ("", "--db postgres://app:hunter2@db/shop"),
        ("", "'exec app --token hunter2'"),
        ("--ready 'http://app:hunter2@127.0.0.1:1/'", ""),
        ("--ready 'http://127.0.0.1:1/?token=hunter2'", ""),
        ("--ready 'exec:false -a hunter2'", ""),
    ] {
        let quoted = quoted(Sandbox::new(), options, &format!("{arguments} {ordinary}"), &[&line]);
        assert_eq!(quoted, [line.replace("hunter2", "***")], "{options}{arguments}");
    }
    for (option, secret) in [("", SECRET), ("", "correct-horse-battery"), ("--api-key=", "hunter.second")] {
        let line = format!("OrderServerMain has {secret}");
        let quoted = quoted(Sandbox::new(), "", &format!("OrderServerMain {option}{secret}"), &[&line]);
        assert_eq!(quoted, ["OrderServerMain has ***"]);
    }
    let status = "sh -c 'systemd-notify --status=$1; sleep 600' --password @";
    assert_eq!(
        leaks_nothing(&Sandbox::new(), &format!("unwedge {OUTPUTS} --startup-timeout 1s --ready notify {status}")),
        121
    );
}

#[test]
fn in_a_value_that_was_pasted_with_its_line_breaks() {
    let full = "hunter2AbCdEfGhIjKlMnOpQrStUvWxYz0123456789AbCdEfGhIjKlMnOpQrStU";
    let pem = format!("-----BEGIN PRIVATE KEY-----\nhunter2: a\n{full}\nhunter2=\n-----END PRIVATE KEY-----");
    let policy = "[[file]]\npath = '*'\nexpect.'*' = { type = 'port' }";
    for value in [
        pem.clone(),
        format!("\n{pem}").replace('\n', "\r\n"),
        format!("{full}\n{full}\nhunter2AbC=="),
        format!("{full}\nhunter2AbCd="),
        "{\n\"hunter2\": 1,\nhunter2=2\n}".to_owned(),
        "first line\nhunter2 is the second".to_owned(),
    ] {
        for name in ["a.properties", "a.env"] {
            let text = format!("before=1\nfirst={value}\nsecond={value}\nafter=2\n");
            let sandbox = Sandbox::new().file(name, text).file("p.toml", policy);
            if leaks_nothing(&sandbox, &format!("unwedge draft {name}")) == 0 {
                let drafted = sandbox.read("stdout");
                assert!(["before", "first", "second", "after"].iter().all(|key| drafted.contains(key)), "{drafted}");
                assert!(sandbox.read("stderr").contains("may be part of a value"));
            }
            leaks_nothing(&sandbox, &format!("unwedge check --policy p.toml {name}"));
            assert!(!sandbox.run(&format!("unwedge show {name}")).stderr.contains("hunter2"), "{value}");
        }
    }
    let plain = Sandbox::new().file("a.properties", "a=1\nserver.port 80\nempty=\nb=it's\nc=[1]\nd=it's\n");
    assert_eq!(plain.run("unwedge draft a.properties").exits(0).quietly().stdout.matches("expect.").count(), 6);
}

#[test]
fn in_the_name_of_a_thread_or_a_process_or_the_path_of_a_probe() {
    let program = "import os, sys, threading\nopen('/proc/self/comm', 'w').write(os.environ['DB_PASSWORD'])\n\
        for name in ['poll redis://u:hunter2-of-a-file@db', 'as ' + os.environ['DB_PASSWORD']]:\n  \
        threading.Thread(target=threading.Event().wait, name=name).start()\nprint('ready', flush=True)";
    let sandbox = Sandbox::new().env("DB_PASSWORD", SECRET).env("OTHER_PASSWORD", "threading").file("app.py", program);
    let flags = "--fatal-log ready --fatal-timeout 500ms --kill-after 100ms";
    assert_eq!(leaks_nothing(&sandbox, &format!("unwedge {OUTPUTS} {flags} python3 app.py")), 123);
    let report = sandbox.read("r.json");
    assert!(report.contains("poll redis://u:***@db") && report.contains("threading.py"), "{report}");
    let waiting = format!("unwedge {OUTPUTS} --wait-timeout 200ms --wait-for http://127.0.0.1:1/bot@/me true");
    assert_eq!(leaks_nothing(&sandbox, &waiting), 69);
}
