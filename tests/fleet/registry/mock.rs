//! A registry with one image under every name, whose answers a test can replace.

use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::images::Blobs;

#[derive(Clone)]
pub struct Seen {
    /// The method, the path and the query, as in `GET /v2/`.
    pub line: String,
    pub authorization: String,
    pub body: String,
    pub host: String,
    /// How many requests came before this one.
    pub number: usize,
}

pub struct Mock {
    pub host: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Mock {
    /// The image's command is `run`.
    pub fn start(interfere: impl Fn(&Seen) -> Option<Response> + Send + Sync + 'static) -> Self {
        let mut blobs = Blobs::default();
        let image = blobs.image("linux/amd64", json!({ "Cmd": ["run"] }));
        Self::serving(blobs, image, interfere)
    }

    pub fn serving(
        blobs: Blobs,
        root: Value,
        interfere: impl Fn(&Seen) -> Option<Response> + Send + Sync + 'static,
    ) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let seen = Arc::new(Mutex::new(Vec::new()));
        let state = Arc::new((blobs, root, interfere, seen.clone()));
        let answer = async move |request: Request| {
            let (blobs, root, interfere, seen) = &*state;
            let (head, body) = request.into_parts();
            let body = String::from_utf8(axum::body::to_bytes(body, 1 << 20).await.unwrap().to_vec()).unwrap();
            let header = |name| head.headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned();
            let mut seen = seen.lock().unwrap();
            let line = format!("{} {}", head.method, head.uri);
            let request =
                Seen { line, authorization: header("authorization"), body, host: header("host"), number: seen.len() };
            seen.push(request.clone());
            let version = head.uri.path().rsplit('/').next().unwrap();
            let digest = if version.contains(':') { version } else { root["digest"].as_str().unwrap() };
            interfere(&request).unwrap_or_else(|| match blobs.0.get(digest) {
                Some(text) => ([("docker-content-digest", digest)], text.clone()).into_response(),
                None => StatusCode::NOT_FOUND.into_response(),
            })
        };
        let answer = Arc::new(answer);
        let router = axum::Router::new().fallback(move |request| async move { answer(request).await });
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { host, seen, _runtime: runtime }
    }

    pub fn image(&self) -> String {
        format!("{}/team/app:1", self.host)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

pub fn reply(status: u16, header: &'static str, value: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), [(header, value)]).into_response()
}
