//! Lists the images of a manifest, each with what its pod would pull it with.

use super::pod::Pod;
use super::record::{Home, Record};
use super::rewrite::{syntax_problem, workloads};
use super::{Plan, Problem, Summary, items, name_of};
use crate::document::Document;

pub struct Pull {
    pub image: String,
    /// It is empty if the workload names none.
    pub namespace: String,
    pub account: String,
    pub secrets: Vec<String>,
}

/// With a plan, only the containers that it selects count. Otherwise all do, but for our installer.
pub fn pulls(document: &Document, plan: Option<&Plan>) -> Result<Vec<Pull>, Problem> {
    syntax_problem(document).map_or(Ok(()), Err)?;
    let workloads = workloads(document);
    let root = document.root.as_ref().filter(|_| !workloads.is_empty());
    let tree = root.and_then(|root| serde_json::to_value(root).ok()).unwrap_or_default();
    let mut pulls = Vec::new();
    for workload in &workloads {
        let Some(spec) = tree.pointer(&workload.pointer) else { continue };
        let mut containers = Vec::from_iter(items(spec, "initContainers").iter().chain(items(spec, "containers")));
        if let Some(plan) = plan {
            let selected = Pod::new(workload, &tree, plan, None).select(&mut Summary::default());
            containers = selected.iter().map(|one| one.container).collect();
        } else if let Some(Home::Installer(index)) = Record::find(spec).ok().flatten().map(|record| record.home) {
            containers.remove(index);
        }
        let account = ["serviceAccountName", "serviceAccount"].into_iter().filter_map(|key| spec[key].as_str());
        let account = account.clone().find(|name| !name.is_empty()).unwrap_or("default");
        let secrets = items(spec, "imagePullSecrets").iter().map(name_of).filter(|name| !name.is_empty());
        let images = containers.iter().filter_map(|container| container["image"].as_str());
        pulls.extend(images.filter(|image| !image.is_empty()).map(|image| Pull {
            image: image.to_owned(),
            namespace: workload.namespace.clone(),
            account: account.to_owned(),
            secrets: secrets.clone().map(str::to_owned).collect(),
        }));
    }
    Ok(pulls)
}
