//! What the two servers have in common: their probes and metrics, and how they are stopped.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus_client::registry::Registry;
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::Usage;
use crate::policy::{self, Address};
use crate::text;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Status {
    metrics: Registry,
    is_ready: AtomicBool,
}

impl Status {
    pub fn new(metrics: Registry) -> Arc<Self> {
        Arc::new(Self { metrics, is_ready: AtomicBool::new(false) })
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Ordering::Relaxed);
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        let ready = |State(status): State<Arc<Self>>| async move {
            if status.is_ready.load(Ordering::Relaxed) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
        };
        let metrics = |State(status): State<Arc<Self>>| async move {
            let mut text = String::new();
            let _ = prometheus_client::encoding::text::encode(&mut text, &status.metrics);
            ([(header::CONTENT_TYPE, OPEN_METRICS)], text)
        };
        Router::new()
            .route("/livez", get(|| async { StatusCode::OK }))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .with_state(Arc::clone(self))
    }

    /// Serves the routes over plain HTTP, for as long as the program runs.
    pub fn serve(self: &Arc<Self>, flag: &str, address: &str) -> Result<(), Usage> {
        let server =
            axum_server::from_tcp(listen(flag, address)?).map_err(|error| Usage(format!("{flag}: {error}")))?;
        tokio::spawn(server.serve(self.routes().into_make_service()));
        Ok(())
    }
}

/// `address` is what the user gave for `flag`, such as `:8443`.
pub fn listen(flag: &str, address: &str) -> Result<TcpListener, Usage> {
    let not_an_address = || Usage(format!("{flag}: {} is not an address such as :8443", text::quote(address)));
    let address @ Address(_, port) = policy::from_table(address).map_err(|_| not_an_address())?;
    let listener = crate::supervise::endpoint::listen(address);
    listener.map_err(|error| Usage(format!("{flag}: cannot listen on port {port}: {}", text::reason(&error))))
}

/// Resolves at SIGTERM or SIGINT. As PID 1, a server would otherwise ignore both.
pub fn stop_request() -> Result<impl Future<Output = ()>, Usage> {
    let listen = |kind| signal(kind).map_err(|error| Usage(format!("cannot listen for signals: {error}")));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
