//! The agent's writes to a batch. Each tests the object's UID, so none can reach a namesake.

use std::time::Duration;

use anyhow::Context;
use http::header::{ACCEPT, CONTENT_TYPE};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Client, Resource};
use serde_json::{Value, json};

use crate::api::Report;
use crate::api::labels::FINALIZER;

/// kube sets no limit on the wait for an answer.
pub const API_TIMEOUT: Duration = Duration::from_secs(15);
/// Spares the API server from sending a thousand tasks back.
const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

/// One batch on the API server.
#[derive(Clone)]
pub struct Target {
    client: Client,
    path: String,
    uid: String,
}

impl Target {
    pub fn new<K: Resource<DynamicType = ()>>(client: &Client, meta: &ObjectMeta) -> Self {
        let path = format!(
            "{}/{}",
            K::url_path(&(), meta.namespace.as_deref()),
            meta.name.as_deref().unwrap_or_default()
        );
        Self { client: client.clone(), path, uid: meta.uid.clone().unwrap_or_default() }
    }

    pub async fn set_status(&self, report: &Report) -> anyhow::Result<()> {
        self.patch("/status", vec![json!({"op": "add", "path": "/status", "value": report})]).await
    }

    /// Leaves the rest of the status as it is.
    pub async fn set_obstacle(&self, obstacle: &str) -> anyhow::Result<()> {
        let patch = json!({"metadata": {"uid": self.uid}, "status": {"obstacle": obstacle}});
        self.send("/status", "application/merge-patch+json", patch).await
    }

    /// Fails if the object has changed since `meta`, since its finalizers may have too.
    pub async fn add_finalizer(&self, meta: &ObjectMeta) -> anyhow::Result<()> {
        let finalizers: Vec<&str> =
            meta.finalizers.iter().flatten().map(String::as_str).chain([FINALIZER]).collect();
        let unchanged =
            json!({"op": "test", "path": "/metadata/resourceVersion", "value": meta.resource_version});
        self.patch(
            "",
            vec![unchanged, json!({"op": "add", "path": "/metadata/finalizers", "value": finalizers})],
        )
        .await
    }

    pub async fn remove_finalizer(&self, meta: &ObjectMeta) -> anyhow::Result<()> {
        let Some(index) = finalizer(meta) else { return Ok(()) };
        let path = format!("/metadata/finalizers/{index}");
        let ours = json!({"op": "test", "path": path, "value": FINALIZER});
        self.patch("", vec![ours, json!({"op": "remove", "path": path})]).await
    }

    async fn patch(&self, subresource: &str, mut operations: Vec<Value>) -> anyhow::Result<()> {
        operations.insert(0, json!({"op": "test", "path": "/metadata/uid", "value": self.uid}));
        self.send(subresource, "application/json-patch+json", operations.into()).await
    }

    /// An object that is gone counts as patched: the watch will say so.
    async fn send(&self, subresource: &str, content_type: &str, patch: Value) -> anyhow::Result<()> {
        let request = http::Request::patch(format!("{}{subresource}?fieldManager=stowage-agent", self.path))
            .header(CONTENT_TYPE, content_type)
            .header(ACCEPT, ONLY_METADATA)
            .body(serde_json::to_vec(&patch)?)?;
        match tokio::time::timeout(API_TIMEOUT, self.client.request_text(request)).await? {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            outcome => outcome.map(drop).with_context(|| format!("cannot patch {}{subresource}", self.path)),
        }
    }
}

/// The place of our finalizer among the object's.
pub fn finalizer(meta: &ObjectMeta) -> Option<usize> {
    meta.finalizers.iter().flatten().position(|name| name == FINALIZER)
}
