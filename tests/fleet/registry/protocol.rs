//! Tokens, rate limits, redirects, mirrors and answers that are wrong.

use std::time::{Duration, Instant};

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::images::Blobs;
use super::mock::{Mock, Seen, reply};
use super::{Home, PASSWORD, docker_config, login, pod, pull_secret};

/// The registry is its own token server, unless `realm` names another.
fn demand_token(request: &Seen, realm: Option<&str>) -> Option<Response> {
    if request.line.contains("/token") {
        let has_password = request.authorization == format!("Basic {}", login(PASSWORD));
        let is_known = has_password || request.body.contains("refresh_token=hunter2");
        let is_for_image =
            (request.line.clone() + &request.body).contains("service=a%2Cb&scope=repository%3Ateam%2Fapp%3Apull");
        let grant = if has_password { r#"{"token":"T"}"# } else { r#"{"access_token":"T"}"# };
        return Some(if is_known && is_for_image { grant.into_response() } else { reply(401, "x", "hunter2") });
    }
    let challenge = format!("Bearer realm=\"http://{}/token\",service=\"a,b\"", realm.unwrap_or(&request.host));
    (request.authorization != "Bearer T").then(|| reply(401, "www-authenticate", &challenge))
}

#[test]
fn a_password_or_an_identity_token_buys_one_token() {
    for is_password in [true, false] {
        let mock = Mock::start(|request| demand_token(request, None));
        let of_token = json!({ "auths": { &mock.host: { "identitytoken": "hunter2" } } });
        let config = if is_password { docker_config(&mock.host, PASSWORD) } else { of_token };
        let done = Home::new().file(".docker/config.json", format!("\u{feff}{config}\r\n")).lock(&mock.image(), "");
        assert_eq!(done.entry(&mock.image())["cmd"], json!(["run"]));
        let methods =
            Vec::from_iter(mock.seen().iter().map(|request| request.line.split(' ').next().unwrap().to_owned()));
        assert_eq!(methods, ["HEAD", if is_password { "GET" } else { "POST" }, "HEAD", "GET", "GET"]);
    }
}

#[test]
fn a_credential_helper_is_asked_and_what_it_prints_is_never_shown() {
    let mock = Mock::start(|request| demand_token(request, None));
    let home = |script: String| {
        let config = json!({ "credHelpers": { &mock.host: "own" } });
        Home::new().file(".docker/config.json", config).file("docker-credential-own", format!("#!/bin/sh\n{script}"))
    };
    let answer = json!({ "Username": "user", "Secret": PASSWORD });
    home(format!("test \"$(cat)\" = {} && echo '{answer}'", mock.host)).lock(&mock.image(), "").exits(0);
    let failing = home("cat; echo hunter2; echo hunter2 >&2; exit 1".into());
    failing.lock(&mock.image(), "").exits(69).says("docker-credential-own failed");
}

#[test]
fn a_429_is_retried_no_sooner_than_it_asks() {
    let mock = Mock::start(|request| match request.number {
        0 => Some(reply(429, "retry-after", "2")),
        2 => Some(reply(503, "x", "")),
        _ => None,
    });
    let began = Instant::now();
    Home::new().lock(&mock.image(), "").exits(0);
    assert!(began.elapsed() >= Duration::from_secs(2));
    assert_eq!(mock.seen().len(), 5);
}

#[test]
fn a_rate_limit_that_lasts_is_reported_at_once() {
    for until in ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"] {
        let mock = Mock::start(move |_| Some(reply(429, "retry-after", until)));
        Home::new().lock(&mock.image(), "").exits(69).says("rate limit is used up for another");
        assert_eq!(mock.seen().len(), 1);
    }
}

#[test]
fn a_registry_that_does_not_answer_head_is_still_read() {
    for status in [200, 405] {
        let mock = Mock::start(move |request| request.line.starts_with("HEAD").then(|| reply(status, "x", "")));
        let done = Home::new().lock(&mock.image(), "");
        assert!(done.entry(&mock.image())["digest"].as_str().unwrap().starts_with("sha256:"));
    }
}

#[test]
fn a_redirect_is_followed_without_the_credential_and_only_to_an_allowed_host() {
    let store = Mock::start(|_| None);
    let elsewhere = store.host.clone();
    let mock = Mock::start(move |request| {
        let path = request.line.split(' ').nth(1).unwrap();
        let redirect = || reply(307, "location", &format!("http://{elsewhere}{path}?signature=hunter2"));
        demand_token(request, None).or_else(|| path.contains("blobs").then(redirect))
    });
    let home = || Home::new().file(".docker/config.json", docker_config(&mock.host, PASSWORD));
    let only_registry = format!("--allow-registry {}/team", mock.host);
    home().lock(&mock.image(), &only_registry).exits(69).says(&format!("does not list {}", store.host));
    assert_eq!(store.seen().len(), 0);
    home().lock(&mock.image(), &format!("{only_registry},{}", store.host)).exits(0);
    assert_eq!(Vec::from_iter(store.seen().into_iter().map(|request| request.authorization)), [""]);
}

#[test]
fn neither_a_registry_nor_a_token_server_that_is_not_listed_is_asked() {
    let other = Mock::start(|request| demand_token(request, None));
    let realm = other.host.clone();
    let mock = Mock::start(move |request| demand_token(request, Some(&realm)));
    Home::new().lock(&mock.image(), &format!("--allow-registry {}/te", mock.host)).exits(69).says("does not list");
    assert_eq!(mock.seen().len(), 0);
    for image in [mock.image(), other.image()] {
        Home::new().lock(&image, &format!("--allow-registry {}", mock.host)).exits(69).says("does not list");
    }
    assert_eq!(other.seen().len(), 0);
}

#[test]
fn mirrors_are_asked_first_and_never_get_the_registrys_credential() {
    let registry = Mock::start(|_| None);
    let locked = Mock::start(|_| Some(reply(401, "www-authenticate", "Basic realm=\"r\"")));
    let mirror = Mock::start(|_| None);
    let home = || Home::new().file(".docker/config.json", docker_config(&registry.host, PASSWORD));
    let option = |mirror: &Mock| format!("--registry-mirror {}=http://{}/cache/", registry.host, mirror.host);
    let done = home().lock(&registry.image(), &format!("{} {}", option(&locked), option(&mirror)));
    assert_eq!(done.entry(&registry.image())["cmd"], json!(["run"]));
    assert_eq!((&*mirror.seen()[0].line, registry.seen().len()), ("HEAD /v2/cache/team/app/manifests/1", 0));
    home().lock(&registry.image(), &option(&locked)).exits(0);
    assert!(locked.seen().iter().all(|request| request.authorization.is_empty()));
}

#[test]
fn an_answer_that_is_too_large_or_is_not_what_was_asked_for_is_refused() {
    let endless = || {
        let chunks = futures_util::stream::repeat(Ok::<_, std::convert::Infallible>(vec![b' '; 1 << 16]));
        axum::body::Body::from_stream(chunks).into_response()
    };
    let cases: [(_, fn() -> _, _); 5] = [
        ("GET /v2/team/app/manifests", endless, "more than"),
        ("/blobs/", endless, "more than"),
        ("/blobs/", || "hunter2".into_response(), "does not match its digest"),
        ("/manifests/", || "hunter2".into_response(), "no manifest"),
        ("/manifests/", || reply(302, "location", "again"), "too many redirects"),
    ];
    for (part, answer, reason) in cases {
        let mock = Mock::start(move |request| request.line.contains(part).then(answer));
        assert_eq!(Home::new().lock(&mock.image(), "").exits(69).says(reason).stdout, "");
    }
    let mut blobs = Blobs::default();
    let image = blobs.image("linux/amd64", json!({}));
    let index = blobs.index(&vec![image; 65]);
    let mock = Mock::serving(blobs, index, |_| None);
    Home::new().lock(&mock.image(), "").exits(69).says("more than");
}

#[test]
fn platforms_that_a_mirror_lacks_or_that_no_node_has_are_passed_over() {
    let mut blobs = Blobs::default();
    let linux = blobs.image("linux/amd64", json!({ "Cmd": ["run"], "Entrypoint": null }));
    let windows = blobs.image("windows/amd64", json!({ "Cmd": ["run.exe"] }));
    let absent = Blobs::default().image("linux/s390x", json!({ "Cmd": ["other"] }));
    let inner = blobs.index(&[linux]);
    let index = blobs.index(&[absent, windows, inner]);
    let mock = Mock::serving(blobs, index, |_| None);
    let platforms = Home::new().lock(&mock.image(), "").entry(&mock.image())["platforms"].take();
    assert_eq!(platforms, json!({ "linux/amd64": { "cmd": ["run"] }, "windows/amd64": { "cmd": ["run.exe"] } }));
    assert_eq!(Home::new().lock(&mock.image(), "--platform linux").entry(&mock.image())["cmd"], json!(["run"]));
}

#[test]
fn pull_secrets_are_read_from_the_cluster_only_when_asked() {
    let registry = Mock::start(|request| demand_token(request, None));
    let secret = pull_secret("pull", &registry.host, PASSWORD).to_string();
    let api = Mock::start(move |request| {
        let account = json!({ "metadata": {}, "imagePullSecrets": [{ "name": "gone" }, { "name": "pull" }] });
        Some(match request.line.trim_end_matches('?') {
            "GET /api/v1/namespaces/shop/serviceaccounts/default" => account.to_string().into_response(),
            "GET /api/v1/namespaces/shop/secrets/pull" => secret.clone().into_response(),
            _ => reply(404, "x", ""),
        })
    });
    let config = json!({
        "current-context": "c",
        "contexts": [{ "name": "c", "context": { "cluster": "c" } }],
        "clusters": [{ "name": "c", "cluster": { "server": format!("http://{}", api.host) } }],
    });
    let home = || Home::new().file("kubeconfig", &config);
    home().lock(&registry.image(), "--kubeconfig kubeconfig -n shop").exits(69).says("wants a credential");
    assert_eq!(api.seen().len(), 0);
    home()
        .lock(&registry.image(), "--kubeconfig kubeconfig -n shop --cluster-secrets")
        .exits(0)
        .says("Secret shop/gone");
}

#[test]
fn inject_asks_only_about_what_it_may_wrap_and_its_lock_lacks() {
    let mock = Mock::start(|_| None);
    let images = ["locked", "new"].map(|name| format!("{}/{name}", mock.host));
    let setup = json!({ "initContainers": [{ "name": "i", "image": format!("{}/setup", mock.host) }] });
    let lock = format!("version = 1\n[images.'{}']\ndigest = ''\ncmd = ['old']", images[0]);
    let home = Home::new().file("pod.json", pod(&[&images[0], &images[1]], setup)).file("lock", lock);
    let injected: Value =
        serde_json::from_str(&home.run("kubectl-unwedge inject --lock lock pod.json").exits(0).stdout).unwrap();
    assert_eq!([0, 1].map(|index| &injected["spec"]["containers"][index]["command"][2]), ["old", "run"]);
    assert!(mock.seen().iter().all(|request| request.line.contains("/v2/new/")));
}

#[test]
fn progress_shows_only_at_a_terminal() {
    let mock = Mock::start(|_| None);
    let home = Home::new().file("pod.json", pod(&[&mock.image()], json!({})));
    assert_eq!(home.run("kubectl-unwedge lock <pod.json").exits(0).stderr, "");
    let at_terminal =
        home.run("TERM=xterm script -qec 'stty cols 80 rows 24; kubectl-unwedge lock pod.json >lock' /dev/null");
    assert!(at_terminal.stdout.contains("of 1 images"), "{}", at_terminal.stdout);
}

#[test]
fn a_wrong_option_or_manifest_is_125() {
    for (options, reason) in [
        ("--registry-mirror docker.io=https://user:hunter2@127.0.0.1", "REGISTRY="),
        ("--allow-registry ''", "takes a host"),
        ("--registry-ca pod.json", "no certificate"),
        ("missing.yaml", "cannot read missing.yaml"),
        ("broken.yaml", "broken.yaml:"),
    ] {
        Home::new().file("broken.yaml", "a: [").lock("not a name", options).exits(125).says(reason);
    }
    Home::new().lock("not a name", "").exits(69).says("not the name of an image");
}
