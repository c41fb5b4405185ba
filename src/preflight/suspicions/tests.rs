use super::*;
use crate::document::Location;
use crate::policy::{Layer, Layers};

/// A name with no `=` has a value that cannot be known.
fn findings(toml: &str, variables: &[&str], setting: &Setting) -> Vec<Finding> {
    let mut env = Environment::default();
    for entry in variables {
        let (name, value) =
            entry.split_once('=').map_or((*entry, None), |(name, value)| (name, Some(value.to_owned())));
        env.set(name.to_owned(), Variable::new(value, Location::default()));
    }
    let layers = Layers::new(vec![Layer::from_toml("test", toml.to_owned()).unwrap()]).unwrap();
    check(&layers.resolve(|_| None).unwrap(), &env, setting)
}

fn rules(variables: &[&str], setting: &Setting) -> String {
    findings("", variables, setting).iter().map(|found| found.rule.name()).collect()
}

#[test]
fn each_kind_of_damage_is_found() {
    for (entry, rule) in [
        ("API_TOKEN=abc=\n", "value-newline"),
        ("DB_PASS=a,b=c\r\n", "value-newline"),
        ("DB_HOST=db\n", "value-newline"),
        ("N=1.048576e+06", "value-exponent"),
        ("HOST=<nil>", "value-unrendered"),
        ("URL=http://<no value>:80", "value-unrendered"),
        ("IMAGE=app:%!s(<nil>)", "value-unrendered"),
        ("JAVA_OPTS=-Da=<nil> -Db=1", "value-unrendered"),
        ("HOST={{ .Values.db.host }}", "value-unrendered"),
        ("HOST={{- .Release.Name }}-db", "value-unrendered"),
        ("ADDRESS=$(POD_IP):80", "value-unexpanded"),
        ("HOST=\"db\"", "value-quoted"),
        ("DEBUG='true'", "value-quoted"),
        ("URL=postgres://shop:made@up#77@db.example:5432/shop", "url-password"),
        ("URL=postgres://shop:made@up@db.example/shop", "url-password"),
        ("URL=jdbc:mysql://shop:made/up@db.example/shop", "url-password"),
        ("URL=redis://:made?up@db.example:6379", "url-password"),
        ("URL=amqp://shop:100%made@db.example", "url-password"),
        ("NODE_OPTIONS=max-old-space-size=300", "node-option"),
        ("NODE_OPTIONS='--max-old-space-size=300 --no-warnings'", "node-option"),
        ("ES_JAVA_OPTS=-Xms2g -Xmx1g", "jvm-option"),
    ] {
        assert_eq!(rules(&[entry], &Setting::default()), rule, "{entry}");
    }
}

#[test]
fn what_a_program_may_mean_is_left_alone() {
    for entry in [
        "IMAGE=1.0=app:1.0\n",
        "NAMESPACES=a\n",
        "PEER=a,b\n",
        "HOOK=echo hi\n",
        "X={\"a\":1}\n",
        "X=-Xmx1g\n",
        "X=\n",
        "X=1e-06",
        "X=1e+03",
        "X=1.0e+06",
        "X=1.2345678e+06",
        "X=1e+100",
        "X=12e+06",
        "X=1234e56",
        "RULE=Host(`{{ .Name }}`)",
        "X={{ .Namespace }}",
        "X={{ .Values.B }}",
        "X={{ values.a }}",
        "X={{ if eq .a \"<no value>\" }}",
        "NOTE=Fix <nil> in logs",
        "X=^(<nil>|none)$",
        "LOG_FORMAT=<nil>",
        "X=$(hostname)",
        "X=$(cat /a)",
        "X=$((A_B))",
        "X=$$(POD_IP)",
        "X=$(Build.Id)",
        "X=é$(",
        "PASSWORD=a$(B_CD)",
        "PS1=$(GIT_PS1)",
        "BASH_FUNC_f%%=() { $(A_B); }",
        "LDFLAGS=-L$(PREFIX)",
        "UNWEDGE_READY=a\n",
        "X=\"a\" \"b\"",
        "X=\"a b\"",
        "X=\"",
        "X=\"\"",
        "X=','",
        "X='self'",
        "NAME_JSON=\"a\"",
        "URL=postgres://shop:made%40up%2377@db.example:5432/shop",
        "URL=postgres://shop@server:made-up@db.example/shop?user=a@b",
        "URL=https://shop:made-up@git.example/a/b@v1",
        "URL=oci://registry.example:5000/app@sha256:ab",
        "URL=mongodb://a.example:1,b.example:2/shop?user=a@b",
        "URL=redis://a:b@one.example,redis://a:b@two.example",
        "URL=http://[::1]:80/a@b",
        "URL=jdbc:sqlserver://db.example:1433;user=shop;password=made@up#1%",
        "URL=postgres://shop:%s@db.example/shop",
        "JAVA_OPTS=-Xmx${HEAP}m -Xmso256k",
        "X",
    ] {
        assert_eq!(rules(&[entry], &Setting::default()), "", "{entry}");
    }
}

#[test]
fn a_manifest_may_refer_to_what_the_kubelet_adds() {
    let manifest = Setting { is_manifest: true, ..Setting::default() };
    assert_eq!(rules(&["A=$(DB_SERVICE_HOST):$(DB_SERVICE_PORT)", "B=$(DB_PORT_80_TCP)"], &manifest), "");
    assert_eq!(rules(&["A=$(POD_IP)", "POD_IP"], &manifest), "value-unexpanded");
}

#[test]
fn a_typed_rule_has_the_last_word() {
    for (rule, count) in [("type = 'float'", 0), ("type = 'int'", 0), ("required = true", 1)] {
        assert_eq!(findings(&format!("env.N.{rule}"), &["N=1e+06"], &Setting::default()).len(), count, "{rule}");
    }
}

#[test]
fn a_number_that_may_be_a_secret_is_not_spelled_out() {
    let found = format!("{:?}", findings("", &["DB_PASSWORD=1.234567e+06"], &Setting::default()));
    assert!(found.contains("ValueExponent") && !found.contains("234567"), "{found}");
}

#[test]
fn a_link_matters_only_where_the_program_seems_to_read_it() {
    let link = ["DB_PORT=tcp://192.0.2.1:1", "DB_SERVICE_HOST=192.0.2.1"];
    let running = |line: &str| Setting { command: vec![line.to_owned().into()], ..Setting::default() };
    assert_eq!(rules(&link, &running("app $DB_PORT_1_TCP ${DB_PORT##*:}")), "");
    assert_eq!(rules(&link, &running("app --port=$DB_PORT")), "service-link");
    assert_eq!(rules(&[link[0], link[1], "DB_HOST=db"], &running("app")), "service-link");
}

#[test]
fn the_heap_that_the_jvm_would_use_counts() {
    let cases: [(&[&str], &str, &str); 16] = [
        (&["JAVA_TOOL_OPTIONS=-Xmx1g"], "java -jar a.jar -Xmx1m", "JAVA_TOOL_OPTIONS"),
        (&["JAVA_TOOL_OPTIONS=-Xmx1g"], "java -cp a -Xmx1m Main", ""),
        (&["JAVA_TOOL_OPTIONS=-Xmx1g"], "java @options Main", ""),
        (&["JAVA_TOOL_OPTIONS=-Xmx1g", "JDK_JAVA_OPTIONS=-Xmx512m"], "java Main", ""),
        (&["JAVA_TOOL_OPTIONS=-Xmx1g", "JAVA_OPTS"], "start", ""),
        (&["JAVA_TOOL_OPTIONS=-Xmx1g", "APP_OPTS=-Xmx1m"], "start", ""),
        (&["JAVA_TOOL_OPTIONS=-Xmx1m", "JAVA_OPTS=-Xmx1G", "OTHER"], "start", "JAVA_OPTS"),
        (&["JAVA_OPTS=-Xmx1g", "CATALINA_OPTS=-Xmx1m"], "start", ""),
        (&["JAVA_OPTS=-Xmx1g"], "java Main", ""),
        (&["JAVA_OPTS=-Xmx1g"], "sh -c java -Xmx1m ${JAVA_OPTS} Main", "JAVA_OPTS"),
        (&["JAVA_OPTS=-Xmx1g"], "sh -c JAVA_OPTS=-Xmx1m start", ""),
        (&["WORKER_OPTS=-Xmx1g"], "start", ""),
        (&["_JAVA_OPTIONS=-Xmx1m"], "java -Xmx1g Main", ""),
        (&[], "/usr/bin/java -XX:MaxHeapSize=600m Main", "the command line"),
        (&[], "java -Xmx1g -Xmx${HEAP} Main", ""),
        (&[], "java -Xmx99999999999999t Main", ""),
    ];
    for (variables, line, blamed) in cases {
        let command = line.split(' ').map(|word| word.to_owned().into()).collect();
        let found = findings("", variables, &Setting { command, memory_limit: Some(512 << 20), ..Setting::default() });
        let found = found.into_iter().filter(|found| found.rule == RuleId::JvmHeap);
        assert_eq!(found.map(|found| found.subject).collect::<String>(), blamed, "{variables:?} {line}");
    }
}

#[test]
fn any_spelling_of_an_exemption_from_the_proxy_counts() {
    let with = |list: &str| {
        rules(&["https_proxy=http://proxy.example", "KUBERNETES_SERVICE_HOST=192.0.2.1", list], &Setting::default())
    };
    for list in ["*", "a, 192.0.2.1", "192.0.2.1:443", "192.0.0.0/16", "192.0.*"] {
        assert_eq!(with(&format!("no_proxy={list}")), "", "{list}");
    }
    assert_eq!(with("NO_PROXY"), "");
    for list in ["", "192.0.2.10,.svc,", "198.51.100.0/24"] {
        assert_eq!(with(&format!("NO_PROXY={list}")), "proxy-api", "{list}");
    }
}
