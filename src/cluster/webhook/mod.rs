//! `kubectl-unwedge webhook`: injects each new pod as `kubectl unwedge inject` would, and never denies one.

mod certificate;
mod images;
mod metrics;
mod pull_secrets;
mod review;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::RustlsAcceptor;
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command};
use kube::Client;

use self::certificate::{Own, Source};
use self::images::Images;
use self::metrics::Metrics;
use self::pull_secrets::PullSecrets;
use self::review::Reviewer;
use super::api;
use super::registry::{self, Registry};
use super::status::{self, Status};
use crate::cli::{self, Usage};
use crate::commands;
use crate::kube::inject::{Injector, Resources};
use crate::report::log;

/// The API server takes a request of 3 MiB, and a review has the pod and more.
const MAX_REVIEW_BYTES: usize = 8 << 20;
/// The API server goes on calling a replica for a moment after it is told to stop.
const LINGER: Duration = Duration::from_secs(3);
const LAST_ANSWERS: Duration = Duration::from_secs(5);

pub fn command() -> Command {
    let option = |name, value, help| Arg::new(name).long(name).value_name(value).help(help);
    let switch = |name, help| Arg::new(name).long(name).action(ArgAction::SetTrue).help(help);
    let resources = "What the init container asks for at most [default: as the first wrapped container]";
    Command::new("webhook")
        .about("Serve POST /mutate, which puts unwedge in front of each new pod")
        .args([
            option("address", "ADDR", "Where to serve HTTPS").long("listen").default_value(":8443"),
            option("status-listen", "ADDR", "Serve /livez, /readyz and /metrics over plain HTTP too"),
            option("image", "IMAGE", "The image that has /unwedge").required(true),
            option("tls-cert", "FILE", "The certificate chain, in PEM; it is read again when it changes")
                .requires("tls-key"),
            option("tls-key", "FILE", "Its key").requires("tls-cert"),
            option("tls-secret", "NAME", "Make and renew a certificate in this Secret")
                .requires("webhook-configuration"),
            option("webhook-configuration", "NAME", "The MutatingWebhookConfiguration that is to trust it")
                .requires("tls-secret"),
            option("tls-lifetime", "D", "How long such a certificate is valid").default_value("365d"),
            option("lookup-timeout", "D", "How long a pod waits for a registry").default_value("3s"),
            option("lock", "FILE", "Never look up the images in this lock"),
            option("init-resources", "NAME=QUANTITY,...", resources).action(ArgAction::Append),
            switch("image-volume", "Mount the image as a volume, in place of an init container"),
            switch("no-pull-secrets", "Read no Secret of a pod's, and no service account"),
        ])
        .group(ArgGroup::new("certificate").args(["tls-cert", "tls-secret"]).required(true))
        .args(api::arguments())
        .args(registry::arguments())
        // Here --listen is the webhook's own. A pod asks for unwedge's with an annotation.
        .args(cli::setting_arguments().filter(|setting| setting.get_id() != "listen"))
}

pub async fn run(matches: &ArgMatches) -> Result<u8, Usage> {
    let stop = status::stop_request()?;
    let given = |name| matches.get_one::<String>(name).map(String::as_str);
    let mut registry = prometheus_client::registry::Registry::with_prefix("unwedge_webhook");
    let metrics = Metrics::register(&mut registry);
    let status = Status::new(registry);
    let client = connect(matches).await?;
    let reviewer = Reviewer {
        injector: injector(matches)?,
        images: Images {
            lock: given("lock").map(|path| commands::read_lock(path.as_ref())).transpose()?.unwrap_or_default(),
            registry: Registry::new(matches)?,
            pull_secrets: client.clone().filter(|_| !matches.get_flag("no-pull-secrets")).map(PullSecrets::new),
            metrics: metrics.clone(),
        },
        metrics: metrics.clone(),
        patience: duration(matches, "lookup-timeout")?,
    };
    if let Some(address) = given("status-listen") {
        status.serve("--status-listen", address)?;
    }

    let source = match (client, given("tls-secret").zip(given("webhook-configuration"))) {
        (Some(client), Some((secret, configuration))) => Source::Own(Box::new(Own {
            client,
            secret: api::name("Secret", secret)?.to_owned(),
            configuration: api::name("webhook configuration", configuration)?.to_owned(),
            lifetime: duration(matches, "tls-lifetime")?,
        })),
        _ => Source::Files {
            certificate: given("tls-cert").unwrap_or_default().into(),
            key: given("tls-key").unwrap_or_default().into(),
        },
    };
    let mut stop = Box::pin(stop);
    let tls = tokio::select! {
        tls = source.follow(metrics.certificate_expiry) => tls.map_err(Usage)?,
        () = &mut stop => return Ok(0),
    };

    let routes = Router::new().route("/mutate", post(review::answer)).with_state(Arc::new(reviewer));
    let routes = routes.merge(status.routes()).layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES));
    let failed = |error| Usage(format!("cannot serve: {error}"));
    let server =
        axum_server::from_tcp(status::listen("--listen", given("address").unwrap_or_default())?).map_err(failed)?;
    let handle = Handle::new();
    let server = server.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor::new())).handle(handle.clone());
    status.set_ready(true);
    tokio::spawn(async move {
        stop.await;
        status.set_ready(false);
        tokio::time::sleep(LINGER).await;
        handle.graceful_shutdown(Some(LAST_ANSWERS));
    });
    server.serve(routes.into_make_service()).await.map_err(failed)?;
    Ok(0)
}

/// The webhook can do without a cluster, unless it is to keep its certificate there.
async fn connect(matches: &ArgMatches) -> Result<Option<Client>, Usage> {
    let needs_one =
        matches.contains_id("tls-secret") || matches.contains_id("kubeconfig") || matches.contains_id("context");
    if !needs_one && matches.get_flag("no-pull-secrets") {
        return Ok(None);
    }
    match api::connect(matches).await {
        Err(Usage(why)) if !needs_one => {
            log::warn(&format!("no pull secret will be read, as there is no cluster to ask: {why}"));
            Ok(None)
        }
        client => client.map(Some),
    }
}

fn injector(matches: &ArgMatches) -> Result<Injector, Usage> {
    let mut resources = None::<Resources>;
    for list in matches.get_many::<String>("init-resources").into_iter().flatten() {
        resources.get_or_insert_default().set(list).map_err(Usage)?;
    }
    let image = matches.get_one::<String>("image").cloned().unwrap_or_default();
    let settings = cli::settings_for_any_pod(matches);
    settings.warnings.iter().for_each(|warning| log::warn(warning));
    Injector::new(image, resources, matches.get_flag("image-volume"), settings.export()?, cli::annotate).map_err(Usage)
}

fn duration(matches: &ArgMatches, flag: &str) -> Result<Duration, Usage> {
    /// A deadline much further off would overflow the clock.
    const LONGEST: Duration = Duration::from_secs(20 * 365 * 86_400);
    let given = matches.get_one::<String>(flag).map_or("", String::as_str);
    let span = humantime::parse_duration(given).ok().filter(|span| !span.is_zero() && *span <= LONGEST);
    span.ok_or_else(|| Usage(format!("--{flag} takes a duration such as 30s, of at most 20 years")))
}
