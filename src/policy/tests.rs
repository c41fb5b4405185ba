use super::*;

fn resolve(layers: &[&str], running: Option<&str>) -> Result<Policy, PolicyError> {
    let layers = layers.iter().map(|text| Layer::from_toml("p.toml", (*text).to_owned())).collect::<Result<_, _>>()?;
    Layers::new(layers)?.resolve(|_| running.map(str::to_owned))
}

#[test]
fn every_built_in_profile_is_valid_for_every_release_that_it_names() {
    for profile::BuiltIn { name, text } in profile::BUILT_IN {
        let table: toml::Table = text.parse().unwrap();
        let releases = table.get("release").and_then(|all| all.as_array()).into_iter().flatten();
        let versions = releases.flat_map(|release| release["versions"].as_array().unwrap()).map(|v| v.as_str());
        for version in versions.collect::<std::collections::BTreeSet<_>>().into_iter().chain([None]) {
            assert_eq!(resolve(&[text], version).err(), None, "{name} {version:?}");
        }
    }
}

#[test]
fn the_release_comes_from_the_pin_and_then_from_the_image() {
    let kafka = |profile: &str, running| {
        let policy = resolve(&[&format!("profile = '{profile}'")], running).unwrap();
        policy.env["STRIMZI_KAFKA_IMAGES"].required_keys.join(" ")
    };
    assert_eq!(kafka("strimzi@0.46", None), "3.9.0 4.0.0");
    assert_eq!(kafka("strimzi@0.46", Some("0.48.0")), "3.9.0 4.0.0");
    assert_eq!(kafka("strimzi", Some("0.48.0")), "4.0.0 4.1.0");
    assert_eq!(kafka("strimzi@0.45", Some("0.45.0")), "3.8.0 3.8.1 3.9.0");
    for (profile, running) in
        [("strimzi@0.45", None), ("strimzi", None), ("strimzi", Some("9.0.0")), ("strimzi@0.4", None)]
    {
        assert_eq!(kafka(profile, running), "", "{profile} {running:?}");
    }
}

#[test]
fn naming_a_profile_again_replaces_its_release() {
    let policy = resolve(&["profile = 'strimzi@0.45.0'", "profile = 'strimzi@0.46'"], None).unwrap();
    assert!(!policy.env.contains_key("STRIMZI_KAFKA_MIRROR_MAKER_IMAGES"));
    assert_eq!(policy.compare.len(), 3);
}

#[test]
fn a_later_layer_changes_only_the_keys_that_it_sets() {
    let first =
        "env.A = { type = 'int', min = 1 }\ncheck.allow = 'env-type'\n[stop]\ntimeout = '1s'\nstopping_log = 'a'";
    let second = "require = 'A'\ncheck.allow = ['env-required']\n[stop]\ntimeout = 'never'\nstopping_log = 'b'";
    let policy = resolve(&[first, second], None).unwrap();
    assert_eq!((policy.env["A"].kind, policy.env["A"].required), (Type::Int, true));
    assert_eq!(policy.check.allow.len(), 2);
    assert_eq!(policy.limits().announced_stop, None);
    assert_eq!(policy.stop.stopping_log.iter().map(|marker| marker.pattern.source()).collect::<Vec<_>>(), ["b"]);
}

#[test]
fn a_mistake_gets_its_line_and_a_suggestion() {
    let mistakes = [
        "[env.A]\ntyp = 'int'",
        "[env.A]\n\ntype = 'integer'",
        "[stop]\ntimeout = 25",
        "[stop]\ntimeout = '0'",
        "\n[startpu]",
        "profiles = ['strimzi']",
        "\nprofile = ['strimzy@0.46']",
        "[env.A]\ntype = 'string'\nmin = 1",
        "[env.A]\ntype = 'int'\nmin = 5\nmax = 1",
        "[env.A]\ntype = 'list'\nitem.pattern = '(a'",
        "[env.A]\ntype = 'bool'\ndialect = 'millis'",
        "[env.A]\nrequired = 'yes'",
        "[define.text]\n[env.A]\nuse = 'txet'",
        "[startup]\n\ntimeout = '1m'",
        "[startup]\nready = ['tcp://localhost:1',\n  'localhost:2']",
        "[fatal]\nlog = '(?!a)'",
        "[check]\nallow = 'env-typ'",
        "[[release]]\nversions = '1'\nstop.timout = '1s'",
        "[[compare]]\nvar = 'A'\nabove = 1",
        "env.A = 'int'",
        "[[error.log]]\npattern = '(?<kind>a)'\ncause = '${knid}'",
        "[[error.log]]\npattern = 'a'\n[[error.log]]\npattern = 'b'\nfix = '${b}'",
        "[error]\nlog = { patern = 'a' }",
        "[fatal]\nlog = { pattern = 'a', lasting = true }",
        "[[recognise]]",
        "[[auto_profile]]\nerror.log = 'a'",
        "[[auto_profile]]\nrecognise.program = 'a'\nerror.log = '('",
        "a = 1\nb = \n",
    ];
    let messages = mistakes.map(|text| resolve(&[text], None).unwrap_err().0);
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_string_in_the_wrong_place_is_not_quoted() {
    for text in ["wait = 'hunter2'", "env.A = 'hunter2'", "env.A.or = 'hunter2'", "observe = 'hunter2'"] {
        let PolicyError(message) = resolve(&[text], None).unwrap_err();
        assert!(message.contains("invalid type: string") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_string_that_looks_like_an_error_message_is_not_quoted_either() {
    let PolicyError(message) = resolve(&["wait = 'a\", expected hunter2'"], None).unwrap_err();
    assert_eq!(message, "p.toml, line 1: wait: invalid type: string, expected a table for Wait");
}

#[test]
fn an_array_is_never_read_as_a_table() {
    for (text, path) in [
        ("[[stop]]\ntimeout = '1s'", "stop"),
        ("stop = ['1s']", "stop"),
        ("env.A = []", "env.A"),
        ("define.a = ['int']", "define.a"),
        ("env.A = { type = 'list', item = ['int'] }", "env.A.item"),
        ("env.A.or = [['int']]", "env.A.or.0"),
        ("env.A.or = { item = [] }", "env.A.or.item"),
        ("file = [['a.yaml']]", "file.0"),
        ("file = [{ path = 'a.yaml', expect.b = ['int'] }]", "file.0.expect.b"),
        ("release = [{ versions = '1', live = [] }]", "release.0.live"),
        ("about = ['a']", "about"),
    ] {
        let PolicyError(message) = resolve(&[text], None).unwrap_err();
        assert_eq!(message, format!("p.toml, line 1: {path}: invalid type: array, expected a table"));
    }
}

#[test]
fn a_wrong_type_is_named_as_toml_names_it() {
    for (text, wanted) in [
        ("observe = [true]", "observe: invalid type: array, expected a boolean"),
        ("observe.a = true", "observe: invalid type: table, expected a boolean"),
        ("env.A.cause = 1.5", "env.A.cause: invalid type: float, expected a string"),
        ("env.A.type = 1", "env.A.type: invalid type: expected a string"),
        ("startup.log_level.var = 'A'", "startup.log_level: missing key `shows`"),
    ] {
        assert_eq!(resolve(&[text], None).unwrap_err().0, format!("p.toml, line 1: {wanted}"));
    }
}

#[test]
fn an_exec_probe_refuses_only_the_operators_that_a_shell_would_act_on() {
    let is_valid = |command: &str| from_table::<Probe>(format!("exec:{command}")).is_ok();
    for command in ["sh -c '2>/dev/null a && b'", "grep -q '>' f", r"find . -exec a {} \;", r#"a "\" | b""#] {
        assert!(is_valid(command), "{command}");
    }
    for command in ["a && b", "a 'x' | b", "a >/dev/null", r#"a "it's" ; b"#] {
        assert!(!is_valid(command), "{command}");
    }
}
