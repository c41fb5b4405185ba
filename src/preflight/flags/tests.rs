use crate::document::Environment;
use crate::policy::{Layer, Layers};
use crate::preflight::check_command;

const FLAGS: &str = r#"
flag."--port" = { type = "port", aliases = "-p" }
flag."--debug" = { type = "bool", aliases = "-d" }
flag."--config" = { type = "string", repeats = false }
flag."--password" = { type = "token" }
flag."--extra-args" = { type = "string" }
flag."--anything" = {}
"#;

/// Each finding as `rule subject`, with a `?` after a warning.
fn found(policy: &str, line: &str) -> String {
    let layer = Layer::from_toml("test", format!("{policy}\n{FLAGS}")).unwrap();
    let policy = Layers::new(vec![layer]).unwrap().resolve(|_| None).unwrap();
    let findings = check_command(&policy, &Environment::default(), shlex::split(line).unwrap());
    assert!(!format!("{findings:?}").contains("hunter2"), "{findings:?}");
    let each = findings
        .iter()
        .map(|one| format!("{} {}{}", one.rule.name(), one.subject, if one.is_error() { "" } else { "?" }));
    Vec::from_iter(each).join(", ")
}

#[test]
fn with_no_parser_named_every_common_spelling_is_read() {
    for (line, wanted) in [
        ("a --port=80 --port 80 -p 80 -p80 -p=80 -dp80 -port 80 --debug --debug=false --anything --anything x", ""),
        ("a --other hunter2 -profile x -- --port=x", ""),
        ("a --port hunter2", "flag-type --port"),
        ("a -dp 99999", "flag-type --port"),
        ("a --port=1 --port=x --port=2", "flag-type --port"),
        ("a --debug=hunter2", "flag-type --debug"),
        ("a --config --admin-port 1", "flag-value --config"),
        ("a --config", "flag-value --config"),
        ("a --config - --extra-args --debug", ""),
        ("a --config a --config b", "flag-repeated --config"),
        ("a --confg=hunter2", "flag-unknown --confg?"),
    ] {
        assert_eq!(found("", line), wanted, "{line}");
    }
}

#[test]
fn each_parser_takes_its_own_spellings() {
    for (parser, line, wanted) in [
        ("go", "a -port 80 --p=80 -debug file -other", ""),
        ("go", "a -dp 80", "flag-unknown -dp"),
        ("go", "a -debug true -port=1", "flag-value --debug?"),
        ("pflag", "a file --port 80 -v=2", "flag-unknown -v?"),
        ("pflag", "a -debug", "flag-unknown -debug"),
        ("pflag", "a --conf x", "flag-unknown --conf"),
        ("pflag", "a --extra_args x", "flag-unknown --extra_args?"),
        ("pflag", "a --config --odd-name", "flag-value --config?"),
        ("pflag", "a '--password hunter2'", "flag-unknown --password..."),
        ("pflag", "a --passwordhunter2 -Phunter2", "flag-unknown --password..., flag-unknown -P"),
        ("kingpin", "a --no-debug --help-long", ""),
        ("kingpin", "a --no-port", "flag-unknown --no-port"),
        ("argparse", "a --conf x --deb -5 '-x y'", ""),
        ("argparse", "a --p 80", "flag-unknown --p"),
        ("clap", "a --no-debug", "flag-unknown --no-debug"),
    ] {
        let policy = format!("command = {{ parser = '{parser}', unknown_flags = 'refuse' }}");
        assert_eq!(found(&policy, line), wanted, "{parser}: {line}");
    }
}

#[test]
fn the_flags_of_wrappers_and_of_other_subcommands_are_not_judged() {
    let policy = "command = { program = 'app serve', parser = 'pflag', unknown_flags = 'refuse', subcommands = 'all' }";
    for (line, wanted) in [
        ("runner --log=x /bin/app serve --bad", "flag-unknown --bad"),
        ("tini -g -- env -i A=1 python3 -X dev -m thing --bad", "flag-unknown --bad"),
        ("java -Xmx1g -cp lib -jar a.jar --port=x", "flag-type --port"),
        ("sh -ec 'ls -la; exec app serve --port=$PORT --bad'", "flag-unknown --bad"),
        ("sh -c 'app serve $OPTIONS --own'", ""),
        ("sh -c 'exec app \"$@\"' sh --port=x", "flag-type --port"),
        ("app migrate --own --port=x", ""),
        ("app serve --own all --other -p x", ""),
    ] {
        assert_eq!(found(policy, line), wanted, "{line}");
    }
}

#[test]
fn flags_are_required_excluded_and_compared_as_variables_are() {
    let policy = "compare = [{ var = '--lease', above = '--renew', when = '--debug' }]\n\
        flag.'--lease' = { type = 'duration', default = '15s' }\n\
        flag.'--renew' = { type = 'duration', conflicts_with = '--anything' }\n\
        flag.'--key' = { required_if = '--port=443' }";
    assert_eq!(found(policy, "a --renew=20s --debug"), "flag-compare --renew");
    assert_eq!(found(policy, "a --renew=20s --anything"), "flag-conflict --renew");
    assert_eq!(found(policy, "a -p 443"), "flag-required --key");
    assert_eq!(found(policy, "a --renew=20s --debug=false -p 80"), "");
}
