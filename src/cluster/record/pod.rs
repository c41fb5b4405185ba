//! The few fields of a pod that tell how its containers ended. Reading no more keeps a large cluster quick.

use k8s_openapi::api::core::v1::Pod as WholePod;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, NotUsed, Object};
use kube::{Api, Client};
use serde::Deserialize;

pub type Pod = Object<NotUsed, Status>;

#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The kubelet's own word on the whole pod, such as `Evicted`.
    pub reason: Option<String>,
    pub message: Option<String>,
    pub init_container_statuses: Option<Vec<Container>>,
    pub container_statuses: Option<Vec<Container>>,
}

#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub restart_count: u32,
    pub state: State,
    pub last_state: State,
}

#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default)]
pub struct State {
    pub terminated: Option<Terminated>,
}

#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terminated {
    pub exit_code: i32,
    pub reason: String,
    pub message: String,
    pub finished_at: Option<Timestamp>,
    #[serde(rename = "containerID")]
    pub container_id: String,
}

/// The pods of one namespace, or of all.
pub fn api(client: &Client, namespace: Option<&str>) -> Api<Pod> {
    let resource = ApiResource::erase::<WholePod>(&());
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}
