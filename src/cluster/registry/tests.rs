//! What the caches promise a webhook. tests/fleet has the protocol.

use std::sync::Mutex;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::sync::RwLock;

use super::*;

const CONFIG: &str = r#"{"os":"linux","architecture":"amd64","config":{"Cmd":["run"]}}"#;

/// It has the repositories `public` and `private`, and the user `a:b`.
#[derive(Default)]
struct Mock {
    requests: Mutex<Vec<String>>,
    /// No request is answered while a test holds this.
    gate: RwLock<()>,
}

fn digest(text: &str) -> String {
    format!("sha256:{}", String::from_iter(Sha256::digest(text).iter().map(|byte| format!("{byte:02x}"))))
}

async fn answer(State(mock): State<Arc<Mock>>, request: Request) -> Response {
    let _open = mock.gate.read().await;
    let path = request.uri().path();
    mock.requests.lock().unwrap().push(format!("{} {path}", request.method()));
    let config =
        json!({ "mediaType": "application/vnd.oci.image.config.v1+json", "digest": digest(CONFIG), "size": 1 });
    let manifest = json!({ "schemaVersion": 2, "config": config, "layers": [] }).to_string();
    if path.contains("private") && request.headers().get("authorization").is_none_or(|given| given != "Basic YTpi") {
        (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"r\"")]).into_response()
    } else if path.contains("manifests") {
        ([("docker-content-digest", digest(&manifest))], manifest).into_response()
    } else {
        CONFIG.into_response()
    }
}

impl Mock {
    async fn start() -> (Arc<Self>, String, Registry) {
        #[allow(deprecated, reason = "it is the provider that the program installs")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mock = Arc::new(Self::default());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let host = listener.local_addr().unwrap().to_string();
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback(answer).with_state(mock.clone())).into_future(),
        );
        let matches = clap::Command::new("test").args(arguments()).get_matches_from(["test"]);
        (mock, host, Registry::new(&matches).unwrap())
    }

    fn count(&self, start: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|request| request.starts_with(start)).count()
    }
}

fn keyring(host: &str, password: &str) -> Keyring {
    let config = json!({ host: { "username": "a", "password": password } }).to_string();
    let mut keyring = Keyring::default();
    keyring.add_secret(&json!({ "type": "kubernetes.io/dockercfg", "stringData": { ".dockercfg": config } })).unwrap();
    keyring
}

#[tokio::test]
async fn a_thousand_look_ups_of_a_public_image_cost_one_pull_and_another_tag_only_a_head() {
    let (mock, host, registry) = Mock::start().await;
    let (image, none) = (format!("{host}/public:1"), Keyring::default());
    let scopes = Vec::from_iter((0..1000).map(|index| format!("namespace-{index}")));
    let answers = join_all(scopes.iter().map(|scope| registry.look_up(&image, &none, scope))).await;
    assert!(answers.iter().all(|answer| answer.is_ok() && *answer == answers[0]));
    assert_eq!((mock.count("HEAD"), mock.count("GET /v2/public/manifests")), (1, 1));
    assert_eq!(registry.look_up(&format!("{host}/public:2"), &none, "").await, answers[0]);
    assert_eq!((mock.count("HEAD"), mock.count("GET /v2/public/manifests")), (2, 1));
}

#[tokio::test]
async fn what_one_scopes_credentials_fetched_serves_no_other() {
    let (mock, host, registry) = Mock::start().await;
    let image = format!("{host}/private:1");
    let found = registry.look_up(&image, &keyring(&host, "b"), "one").await.unwrap();
    for image in [&image, &format!("{host}/private@{}", found.digest)] {
        for (keyring, scope) in [(Keyring::default(), "two"), (keyring(&host, "x"), "two"), (Keyring::default(), "one")]
        {
            assert!(matches!(registry.look_up(image, &keyring, scope).await, Err(Error::Denied { .. })));
        }
    }
    assert_eq!(registry.look_up(&image, &keyring(&host, "b"), "two").await, Ok(found));
    assert_eq!(mock.count("GET /v2/private/manifests"), 2);
}

#[tokio::test]
async fn a_failure_is_remembered() {
    let (mock, host, registry) = Mock::start().await;
    for _ in 0..3 {
        assert!(registry.look_up(&format!("{host}/private"), &Keyring::default(), "").await.is_err());
    }
    assert_eq!(mock.count(""), 1);
}

#[tokio::test]
async fn a_look_up_that_its_caller_gave_up_on_fills_the_cache() {
    let (mock, host, registry) = Mock::start().await;
    let (image, none) = (format!("{host}/public:1"), Keyring::default());
    let gate = mock.gate.write().await;
    assert!(tokio::time::timeout(Duration::from_millis(20), registry.look_up(&image, &none, "")).await.is_err());
    drop(gate);
    let all_ended = registry.0.waiting.acquire_many(MAX_WAITING as u32).await;
    drop(all_ended);
    assert_eq!(mock.count(""), 3);
    assert!(registry.look_up(&image, &none, "").await.is_ok());
    assert_eq!(mock.count(""), 3);
}
