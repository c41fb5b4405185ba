use super::*;

fn rule(toml: &str) -> Rule {
    toml::from_str(toml).unwrap()
}

#[track_caller]
fn assert_type(toml: &str, good: &[&str], bad: &[&str]) {
    let rule = rule(toml);
    for value in good {
        assert!(check(&rule, value).is_ok(), "{toml} refused {value:?}: {:?}", check(&rule, value));
    }
    for value in bad {
        assert!(check(&rule, value).is_err(), "{toml} accepted {value:?}");
    }
}

#[test]
fn strings_and_patterns() {
    assert_type("", &["", "any\nthing"], &[]);
    assert_type("empty = 'reject'", &[" "], &[""]);
    assert_type("pattern = 'a|bc'", &["a", "bc"], &["abc", "a\n", ""]);
    assert_type("type = 'token'", &["abc.DEF-1"], &["", "abc\n", "a b"]);
    assert_type("type = 'enum'\nvalues = ['a', 2]", &["a", "2"], &["A", " a", ""]);
    assert_type("type = 'enum'\nvalues = ['a']\nignore_case = true\ntrim = true", &[" A\n"], &["b"]);
}

#[test]
fn numbers_and_their_ranges() {
    assert_type(
        "type = 'int'",
        &["0", "-5", "+007", "18446744073709551615"],
        &["", "1e+06", "1.0", " 1", "1_0", "-", "18446744073709551616"],
    );
    assert_type(
        "type = 'int'\nmin = 1\nmax = 9223372036854775807",
        &["1", "9223372036854775807"],
        &["0", "9223372036854775808"],
    );
    assert_type("type = 'int'\ndialect = 'java'", &["١٢"], &["x"]);
    assert_type(
        "type = 'float'\nmin = 0\nmax = 1.5",
        &["0", "1e-06", ".5", "1.5"],
        &["-0.1", "1.51", "NaN", "inf", "1,5"],
    );
    assert_type("type = 'port'", &["0", "80", "65535"], &["65536", "-1", "http", "tcp://192.0.2.1:80", ""]);
    assert_type(
        "type = 'quantity'",
        &["1", "500m", "1.5Gi", "1e3", "1E", "2E-3", ".5", "+1k"],
        &["", "1GB", "1K", "Mi", "1 Gi", "1e", "1.2.3"],
    );
    assert_type("type = 'quantity'\nmin = '100m'\nmax = '1Gi'", &["0.1", "1024Mi", "1G"], &["99m", "1025Mi"]);
}

#[test]
fn booleans_in_each_runtimes_spelling() {
    assert_type("type = 'bool'", &["true", "No", "1", "OFF"], &["", "2", "true ", "é"]);
    assert_type("type = 'bool'\ndialect = 'java'", &["tRuE", "false"], &["1", "yes"]);
    assert_type("type = 'bool'\ndialect = 'go'", &["1", "t", "F", "True", "FALSE"], &["tRuE", "yes", "on"]);
    assert_type("type = 'bool'\ndialect = 'rust'", &["true"], &["True", "1"]);
    assert_type("type = 'bool'\ndialect = 'yaml'", &["yes", "Off", "N"], &["1", "t", "yEs"]);
    assert_type("type = 'bool'\ndialect = 'python'", &["yEs", "0"], &["maybe"]);
}

#[test]
fn durations_in_each_spelling() {
    let of = |dialect| format!("type = 'duration'\ndialect = '{dialect}'");
    assert_type(
        &of("go"),
        &["0", "15s", "1h30m", "-1.5h", ".5s", "1µs"],
        &["", "-", "15", "1d", "1h 30m", "s", ".s", "1h30", "9999999h"],
    );
    assert_type(&of("humantime"), &["15s", "2h 30min", "1day"], &["15", "-1s"]);
    assert_type(
        &of("iso8601"),
        &["PT15S", "P1DT2H", "pt0.5s", "-PT6H", "P2W"],
        &["P", "PT", "P1DT", "15s", "PT1S1H", "P1H", "PT5"],
    );
    assert_type(&of("millis"), &["1500", "-1"], &["15s", "1.5"]);
    assert_type("type = 'duration'", &["0", "15s", "2days", "PT1M"], &["15", "soon", "15s\n"]);
    assert_type(&format!("{}\nmin = 100\nmax = '1m'", of("millis")), &["100", "60000"], &["99", "60001"]);
}

#[test]
fn dates() {
    assert_type(
        "type = 'date'",
        &["2024-02-29", "2025-04-23T12:00:00.5+02:00"],
        &["2025-02-29", "23/04/2025", "12:00:00", "2025-13-01"],
    );
    assert_type(
        "type = 'date'\ndialect = 'rfc3339'",
        &["2025-04-23T12:00:00Z"],
        &["2025-04-23", "2025-04-23T12:00:00", "2025-04-23T12:00Z"],
    );
}

#[test]
fn hosts_and_addresses() {
    assert_type(
        "type = 'host'",
        &["db", "my_db", "a.example.", "192.0.2.1", "::1", "[::1]", "fe80::1%eth0"],
        &["", "a..b", "-a", "db:5432", "http://db", "192.0.2.256", "a b", "$(HOST)"],
    );
    assert_type("type = 'ip'", &["192.0.2.1", "2001:db8::1"], &["192.0.2", "db", "192.0.2.0/24"]);
    assert_type("type = 'ip'\ndialect = 'v4'", &["192.0.2.1"], &["::1"]);
    assert_type("type = 'cidr'", &["192.0.2.7/24", "2001:db8::/32"], &["192.0.2.0", "192.0.2.0/33"]);
}

#[test]
fn urls_as_programs_take_them() {
    assert_type(
        "type = 'url'",
        &[
            "https://a.example/x?y#z",
            "HTTP://[::1]:80",
            "mongodb://u:p%40@a:1,b:2/db",
            "postgres://u@/db?host=/run",
            "jdbc:postgresql://db/x",
            "unix:///run/a.sock",
            "redis://:pw@cache",
        ],
        &[
            "",
            "a.example",
            "localhost:8080",
            "http://",
            "http:/a",
            "http://$(NODE_IP):4317",
            "http://a:99999",
            "http://a\n",
            "http://a b",
            "://a",
            "\"http://a\"",
        ],
    );
    assert_type("type = 'url'\nschemes = ['https']", &["https://a"], &["http://a"]);
}

#[test]
fn kubernetes_names_selectors_and_images() {
    assert_type("type = 'name'", &["a", "a-1.b"], &["", "A", "-a", "a_b", "a..b", &"a".repeat(254)]);
    assert_type("type = 'name'\ndialect = 'label'", &["a-1"], &["a.b", &"a".repeat(64)]);
    assert_type(
        "type = 'selector'",
        &["", "a", "!a", "a=b, c != d", "a==", "x.example/a in (b, c),d notin(e)", "n>1"],
        &["a=b,", "=b", "a=b=c", "a in b", "a in (b", "a b", "a=b c", "X.example/a", "!a=b"],
    );
    let digest = format!("app:1@sha256:{}", "3c".repeat(32));
    assert_type(
        "type = 'image'",
        &["app", "r.example:5000/a/b__c:V1.2", &digest],
        &["", "App", "app:", "app:-1", "a b", "app@sha256:3c", "https://r.example/a", "app:1\n"],
    );
}

#[test]
fn versions_json_and_base64() {
    assert_type("type = 'semver'", &["1.2.3", "v1.2.3-rc.1+b"], &["1.2", "01.2.3", "latest"]);
    assert_type("type = 'semver'\ndialect = 'strict'", &["1.2.3"], &["v1.2.3"]);
    assert_type("type = 'json'", &["{\"a\": [1]}\n", "2"], &["", "{a: 1}", "[1,]", &"[".repeat(100_000)]);
    assert_type("type = 'base64'", &["", "YQ==", "YQ", "-_-_", "YWJj\nZA==\n"], &["Y", "a b!", "YQ==YQ=="]);
    assert_type("type = 'base64'\ndialect = 'standard'", &["YQ=="], &["YQ", "-_-_"]);
}

#[test]
fn regular_expressions() {
    assert_type("type = 'regex'", &["a+"], &["(a"]);
    assert_type(
        "type = 'regex'\ndialect = 'java'",
        &["", "^a/(?!keep).*+", r"[(\]]\(", r"\Q(\E", "[]a]", "(?<n>a)|[a-z&&[^b]]", "(?x)a # (", "a]"],
        &["(a", "a)", "[a", "*a", "a|+", "a\\"],
    );
}

#[test]
fn lists_and_maps_check_their_parts() {
    assert_type("type = 'list'\nitem.type = 'port'\nunique = true", &["", "80, 443,"], &["80,,443", "80,x", "80, 80"]);
    assert_type(
        "type = 'map'\nkey.type = 'semver'\nvalue.type = 'image'",
        &["", "1.0.0=app:1\n1.1.0 = app:2\n"],
        &["1.0.0", "one=app", "1.0.0=App"],
    );
    assert_type(
        "type = 'map'\nrequired_keys = ['a']\nfields.b.type = 'int'\nother_keys = false",
        &["a=", "a=x,b=x,b=1"],
        &["b=1", "a=1,b=x", "a=1,c=1"],
    );
}

#[test]
fn a_correction_is_offered_only_if_it_passes() {
    for (toml, wrong, right) in [
        ("type = 'int'", "1e+06", Some("1000000")),
        ("type = 'int'\nmax = 10", "1e+06", None),
        ("type = 'int'", "\"5\"\n", Some("5")),
        ("type = 'duration'", "15", Some("15s")),
        ("type = 'bool'\ndialect = 'java'", "yes", Some("true")),
        ("type = 'enum'\nvalues = ['Always', 'Never']", "allways", Some("Always")),
        ("type = 'int'\nrewrite = { from = '([0-9]+)s', to = '${1}000' }", "15s", Some("15000")),
    ] {
        assert_eq!(correction(&rule(toml), wrong).as_deref(), right, "{toml} on {wrong:?}");
    }
}

#[test]
fn no_message_repeats_a_private_value() {
    for toml in [
        "type = 'list'\nitem.type = 'int'",
        "type = 'map'\nvalue.type = 'int'",
        "type = 'map'\nother_keys = false",
        "type = 'json'",
    ] {
        let mismatch = check(&rule(toml), "hunter2=hunter2").unwrap_err();
        assert!(!mismatch.describe(false).contains("hunter2"), "{toml}");
        assert!(mismatch.describe(true).contains("hunter2"), "{toml}");
    }
}
