//! Files are read as their real readers take them. kubectl and Compose are asked, and give the truth.

use serde_json::{Value, json};

use crate::harness::{Sandbox, run};
use crate::pod_probes::with_cluster_programs;

/// Each text is the value of the key `x` in a manifest. `␄` marks a text that ends the file with no line break.
const TEXTS: &str = include_str!("../cases/yaml-texts.txt");
const HEAD: &str = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n";
const POD: &str = r#"{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p"},"spec":{"containers":[{"name":"a","image":"x","command":["a"]}]}}"#;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

/// The `x` of each object, from a stream of JSON values or one array of them.
fn values(printed: &str) -> Vec<Value> {
    let all = serde_json::Deserializer::from_str(printed).into_iter::<Value>().map(Result::unwrap);
    let objects = all.flat_map(|value| value.as_array().cloned().unwrap_or(vec![value]));
    objects.map(|object| numbers_as_floats(&object["x"])).collect()
}

fn numbers_as_floats(value: &Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) => items.iter().map(numbers_as_floats).collect(),
        Value::Object(map) => map.iter().map(|(key, value)| (key.clone(), numbers_as_floats(value))).collect(),
        other => other.clone(),
    }
}

#[test]
#[ignore = "needs kubectl, which tests/run installs"]
fn kubectl_takes_the_same_manifests_and_reads_the_same_values() {
    let unescape = |line: &str| {
        let text =
            line.replace('␤', "\n").replace('␉', "\t").replace('␍', "\r").replace("␛", "\x1b").replace("«head»", HEAD);
        let text = format!("{HEAD}{text}\n");
        text.strip_suffix("␄\n").unwrap_or(&text).as_bytes().to_vec()
    };
    let mut files = Vec::from_iter(TEXTS.lines().map(unescape));
    let plain = format!("{HEAD}x: é世😀\n---\n{HEAD}x: 2\n").replace('\n', "\r\n");
    files.extend([utf16(&plain, u16::to_le_bytes), utf16(&plain, u16::to_be_bytes), utf16(POD, u16::to_le_bytes)]);
    let streams =
        [format!("{POD}\n{POD}\n"), format!("{POD}{POD}"), format!("{POD}\n---\n{POD}"), format!("{POD}\n{POD}\n{{")];
    files.extend(streams.map(String::into_bytes));

    let mut sandbox = with_cluster_programs();
    for (index, bytes) in files.iter().enumerate() {
        sandbox = sandbox.file(&format!("{index}.yaml"), bytes);
    }
    let script = r#"for file in *.yaml; do
        kubectl label --local -f $file a=b -o json >$file.theirs 2>/dev/null || echo refused >$file.theirs
        unwedge check $file 2>/dev/null && unwedge show $file >$file.ours 2>/dev/null || echo refused >$file.ours
    done"#;
    let sandbox = sandbox.file("compare", script);
    sandbox.run("sh compare").exits(0);
    let mut differences = Vec::new();
    let mut refusals = 0;
    for (index, bytes) in files.iter().enumerate() {
        let [theirs, ours] = ["theirs", "ours"].map(|side| sandbox.read(&format!("{index}.yaml.{side}")));
        let [theirs, ours] = [theirs, ours].map(|printed| (printed != "refused\n").then(|| values(&printed)));
        refusals += usize::from(theirs.is_none());
        if theirs != ours {
            let text = String::from_utf8_lossy(bytes).replace(HEAD, "");
            differences.push(format!("{text:?}: kubectl {}, unwedge {}", json!(theirs), json!(ours)));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(refusals > 20 && refusals < files.len() / 2, "kubectl refused {refusals} of {}", files.len());
}

#[test]
#[ignore = "needs docker-compose, or micromamba to install it"]
fn compose_reads_the_same_values_from_an_env_file() {
    let text = r#"BASE=80
EMPTY=
QUOTED="8080" # note
COMMENT=9090 # admin
HASH=a#b
LEADING= # note
export SPACED = a b
COLON: value
a[0]=1
APOSTROPHE='it\'s'
LITERAL='$BASE \n \\'
ESCAPES="a\tb\n\"c\" \$BASE \\ \d"
LINES="one
two"
PLAIN=$BASE/${BASE}$$ $1 $
DEFAULT=${ABSENT:-8080} ${EMPTY:-a} ${EMPTY-b} ${BASE:-c}
ALTERNATIVE=${BASE:+a}${EMPTY:+b}${EMPTY+c}${ABSENT+d}
NESTED=${ABSENT:-${BASE:-1}}
JSON=${ABSENT:-{"a":1}}
NEEDED=${BASE:?give it}
"#;
    let compose =
        std::process::Command::new(crate::harness::source("tools/need-conda")).arg("docker-compose").output().unwrap();
    let directory = String::from_utf8(compose.stdout).unwrap();
    let sandbox = Sandbox::new()
        .file("app.env", text)
        .file("compose.yaml", "name: a\nservices: {a: {image: x, env_file: app.env}}")
        .prepare(&format!("env -i PATH=\"$PATH:{}\" docker-compose config --format json >theirs", directory.trim()));
    let ours: Value =
        serde_json::from_str(&sandbox.run("unwedge show --as compose-env app.env").exits(0).stdout).unwrap();
    // Compose prints a file that it could read again, so it doubles each dollar sign.
    let theirs: Value = serde_json::from_str(&sandbox.read("theirs").replace("$$", "$")).unwrap();
    assert_eq!(ours, theirs["services"]["a"]["environment"]);
}

#[test]
fn a_declared_value_is_judged_as_the_named_reader_takes_it() {
    let sandbox = Sandbox::new().file("a.env", "PORT=\"8080\"\nADMIN=9090 # admin\nOTHER='x'\n");
    let check = |more: &str| sandbox.run(&format!("unwedge check --require PORT:port --require ADMIN:port {more}"));
    check("--as compose-env a.env").exits(0).quietly();
    check("--as docker-env a.env").exits(78).says("error[env-type] PORT").says("error[env-type] ADMIN");
    check("--as docker-env --env-file a.env").exits(78);
    check("a.env").exits(0).says("warning[env-reader] PORT").says("keep the comment").never_says("OTHER");
}

#[test]
fn a_reference_in_an_env_file_is_refused_only_if_compose_makes_no_right_value_of_it() {
    let check = |line: &str| Sandbox::new().file("a.env", line).run("unwedge check --require PORT:port a.env");
    check("PORT=${BASE:-8080}\nA='it\\'s'\na[0]=1").exits(0).says("env-reader");
    check("PORT=${BASE}").exits(0);
    check("PORT=${BASE:-http}").exits(78);
}

#[test]
fn a_latin_1_byte_does_not_switch_off_the_rules_of_a_properties_file() {
    let policy = "file = [{ path = 'a.properties', expect.port.type = 'port', expect.name.pattern = 'caf[é]' }]";
    let start =
        |text: &[u8]| Sandbox::new().env("UNWEDGE_POLICY_TOML", policy).file("a.properties", text).run("unwedge true");
    start(b"# caf\xe9\nport=http\n").exits(78).says("key-type");
    start(b"name=caf\xe9\nport=80\n").exits(0).quietly();
}

#[test]
fn files_that_their_readers_misread_or_refuse_are_not_passed_in_silence() {
    let check = |name: &str, text: &str| Sandbox::new().file(name, text).run(&format!("unwedge check {name}"));
    check("a.env", "# note\rA=1\r").says("carriage return alone");
    check("a.hocon", "# note\ra = 1\r").says("carriage return alone");
    check("a.toml", "a = 0x\n").exits(78).says("not valid TOML");
    check("values.yaml", "a: 1\n<<: {a: 2}\n").exits(0).says("move the `<<`");
    check("app.yaml", "a: [http://a/b?c=d, \"\\/\"]\n").exits(0).quietly();
    check("app.json", "{}\n{}\n").exits(78);
}

#[test]
fn a_file_in_another_dialect_is_passed_over_unless_it_is_named() {
    let jsonc = "{\n  // note\n  \"a\": 1,\n}";
    let sandbox =
        Sandbox::new().file("d/a.crt", b"\x30\x82\x01\xff").file("d/tsconfig.json", jsonc).file("d/b.json", jsonc);
    sandbox.run("unwedge check d").exits(0).quietly();
    sandbox.run("unwedge check d/tsconfig.json").exits(0).quietly();
    sandbox.run("unwedge check --lenient d/b.json").exits(0).quietly();
    sandbox.run("unwedge check d/b.json").exits(78);
    sandbox.run("unwedge check d/a.crt").exits(78).says("DER").never_says("UTF-8");
}

#[test]
fn each_sarif_result_has_a_file_and_each_rule_has_help() {
    let sandbox = Sandbox::new().file("a.env", "OTHER=1\n");
    for (file, uri) in [("a.env", "a.env"), ("--env-file a.env", "a.env"), ("", "environment")] {
        let done = sandbox.run(&format!("unwedge check --require HTTP_PORT --format sarif {file}")).exits(78);
        let run = &serde_json::from_str::<Value>(&done.stdout).unwrap()["runs"][0];
        assert_eq!(run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], uri);
        assert!(run["tool"]["driver"]["rules"][0]["help"]["text"].is_string());
    }
}

#[test]
fn values_are_judged_as_their_programs_read_them() {
    let check =
        |name: &str, value: &str, more: &str| Sandbox::new().env(name, value).run(&format!("unwedge check {more}"));
    check("STRIMZI_IMAGE_PULL_POLICY", " ", "--profile strimzi").says("error[env-type] STRIMZI_IMAGE_PULL_POLICY");
    check("APP_CONFIG_app_title", "\"Portal\"", "").exits(0).quietly();
    for url in ["postgres://shop:made@up#77@db.example:5432/shop", "postgres://:@:5432/", "amqp://a:12/b@mq:5672"] {
        check("DB", url, "--require DB:url").exits(78).never_says("up#77");
    }
    for url in
        ["postgres://a:b@db/c?user=d@e:1", "postgres://:5432/a", "docker://hub:5000/a@sha256:ab", "redis://:a@db"]
    {
        check("DB", url, "--require DB:url").exits(0);
    }
    run("unwedge rules env-reader").exits(0);
}

fn injects_and_undoes(bytes: &[u8], pods: usize) -> Sandbox {
    let sandbox = Sandbox::new().file("old", bytes).prepare("cp old new && chmod 666 new");
    let printed = sandbox.run("unwedge inject --image u:1 old").exits(0).stdout;
    let sandbox = sandbox.file("printed.yaml", printed);
    let shown = sandbox.run("unwedge show printed.yaml").exits(0).stdout;
    assert_eq!(shown.matches("\"/.unwedge/unwedge\",").count(), pods, "{shown}");
    sandbox.run("unwedge inject --image u:1 --write new").exits(0);
    sandbox.run("cmp -s old new").exits(1);
    sandbox.run("unwedge inject --undo --write new").exits(0);
    sandbox.run("cmp old new").exits(0);
    sandbox
}

#[test]
fn inject_keeps_utf_16_and_a_stream_of_json_objects() {
    injects_and_undoes(&utf16(POD, u16::to_le_bytes), 1);
    injects_and_undoes(format!("{POD}\n{POD}{POD}\n").as_bytes(), 3);
}

#[test]
fn inject_wraps_a_container_whose_merge_key_overrides_its_command() {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  initContainers:\n  - &base\n    image: x\n    \
        command: [app]\n    name: a\n  containers:\n  - command: [app, serve]\n    <<: *base\n    name: web\n";
    injects_and_undoes(pod.as_bytes(), 1).run("grep -c 'unwedge/unwedge.*serve' printed.yaml").prints("0\n");
}

#[test]
fn inject_rewrites_a_long_list_in_any_style() {
    let list =
        json!({ "apiVersion": "v1", "items": vec![serde_json::from_str::<Value>(POD).unwrap(); 300], "kind": "List" });
    let item = "- apiVersion: v1\n  kind: Pod\n  metadata: {name: p}\n  spec:\n    containers:\n    - name: a\n      command: [a]\n# note\n";
    let block = format!("apiVersion: v1\nitems:\n{}kind: List\n", item.repeat(300));
    let aliased = block.replacen("{name: p}", "&m {name: p}", 1).replace("metadata: {name: p}", "metadata: *m");
    for text in [list.to_string(), format!("{list:#}"), block.replace('\n', "\r\n"), block, aliased] {
        injects_and_undoes(text.as_bytes(), 300);
    }
}
