//! The connection to an API server, chosen as kubectl chooses it.

use clap::{Arg, ArgMatches};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::cli::Usage;

/// The options of kubectl that choose a cluster.
pub fn arguments() -> [Arg; 2] {
    [
        Arg::new("kubeconfig").long("kubeconfig").value_name("FILE").help("The kubeconfig file [default: as kubectl]"),
        Arg::new("context").long("context").value_name("NAME").help("The kubeconfig's context"),
    ]
}

pub fn namespace_argument() -> Arg {
    Arg::new("namespace").short('n').long("namespace").value_name("NS").help("The namespace [default: the context's]")
}

/// With no option it follows KUBECONFIG, then ~/.kube/config, and then the pod's service account.
pub async fn connect(matches: &ArgMatches) -> Result<Client, Usage> {
    let options = KubeConfigOptions { context: matches.get_one("context").cloned(), ..KubeConfigOptions::default() };
    let unusable = |error: &dyn std::error::Error| Usage(format!("cannot find a cluster to talk to: {error}"));
    let config = match matches.get_one::<String>("kubeconfig") {
        Some(path) => {
            let file = Kubeconfig::read_from(path).map_err(|error| unusable(&error))?;
            Config::from_custom_kubeconfig(file, &options).await.map_err(|error| unusable(&error))?
        }
        None if options.context.is_some() => {
            Config::from_kubeconfig(&options).await.map_err(|error| unusable(&error))?
        }
        None => Config::infer().await.map_err(|error| unusable(&error))?,
    };
    Client::try_from(config).map_err(|error| unusable(&error))
}

pub fn namespace(matches: &ArgMatches, client: &Client) -> Result<String, Usage> {
    let namespace = matches.get_one::<String>("namespace").map_or(client.default_namespace(), String::as_str);
    Ok(name("namespace", namespace)?.to_owned())
}

/// A name becomes part of a URL, so one that Kubernetes would not give an object is refused first.
pub fn name<'a>(kind: &str, given: &'a str) -> Result<&'a str, Usage> {
    let is_valid = given.starts_with(|c: char| c.is_ascii_alphanumeric())
        && given.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c));
    is_valid.then_some(given).ok_or_else(|| Usage(format!("{} is not the name of a {kind}", crate::text::quote(given))))
}

/// What went wrong, in the API server's own words if it answered.
pub fn reason(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return status.message.clone();
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    format!("no answer from the API server: {}", causes.last().map(ToString::to_string).unwrap_or_default())
}

pub fn has_status(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// Makes the error of a command that could not do `what`.
pub fn cannot(what: impl std::fmt::Display) -> impl FnOnce(kube::Error) -> Usage {
    move |error| Usage(format!("cannot {what}: {}", reason(&error)))
}
