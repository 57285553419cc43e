//! Reads the Secrets and ConfigMaps that tasks name, to copy just those keys into member clusters.

use std::collections::BTreeSet;
use std::fmt::Debug;

use anyhow::Context;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ObjectMeta;
use kube::core::NamespaceResourceScope;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use super::calls::{FORBIDDEN, NOT_FOUND, timely, unless};
use crate::api::{KeyRef, WorkflowSpec, labels};
use crate::run::{SecretCopy, SecretOrigin};

/// A token of the tenant's on the hub's cluster has no business in a member's.
const PULL_TYPES: [&str; 2] = ["kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg"];

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Missing(String);

/// Refuses a Workflow that names any, in a namespace that holds Stowage's credentials or other tenants' copies.
pub fn permit(namespace: &str, hub_namespace: &str, spec: &WorkflowSpec) -> Result<(), String> {
    let reserved = namespace == hub_namespace || namespace.starts_with(&labels::member_namespace(""));
    match spec.tasks.iter().find(|task| reserved && SecretOrigin::of(task).next().is_some()) {
        Some(task) => Err(format!(
            "task {:?}: namespace {namespace} is Stowage's own, so its Workflows cannot name Secrets or ConfigMaps",
            task.name
        )),
        None => Ok(()),
    }
}

/// Checks that all that a Workflow names exists, and gives the version of each.
pub async fn check(
    client: &Client,
    namespace: &str,
    spec: &WorkflowSpec,
) -> anyhow::Result<Vec<(SecretOrigin, String)>> {
    let (mut checked, mut versions) = (BTreeSet::new(), Vec::new());
    for task in &spec.tasks {
        for origin in
            SecretOrigin::of(task).filter(|origin| checked.insert(origin.clone())).collect::<Vec<_>>()
        {
            let found =
                fetch(client, namespace, &origin).await.with_context(|| format!("task {:?}", task.name))?;
            let ObjectMeta { uid, resource_version, .. } = found.metadata;
            versions.push((origin, uid.into_iter().chain(resource_version).collect()));
        }
    }
    Ok(versions)
}

pub async fn read(client: &Client, namespace: &str, copy: &SecretCopy) -> anyhow::Result<Secret> {
    let metadata = ObjectMeta { name: Some(copy.name.clone()), ..ObjectMeta::default() };
    Ok(Secret { metadata, immutable: Some(true), ..fetch(client, namespace, &copy.origin).await? })
}

/// Just the data that is named, with the metadata of the object that holds it.
async fn fetch(client: &Client, namespace: &str, origin: &SecretOrigin) -> anyhow::Result<Secret> {
    let missing = |what: String| anyhow::Error::new(Missing(format!("{what} in namespace {namespace}")));
    let secret = async |name: &str| get::<Secret>(client, namespace, name).await;
    let only = |kind: &str, KeyRef { name, key }: &KeyRef, metadata, value: Option<ByteString>| {
        let value = value.ok_or_else(|| missing(format!("there is no key {key:?} in {kind} {name:?}")))?;
        Ok(Secret { metadata, data: Some([(key.clone(), value)].into()), ..Secret::default() })
    };
    match origin {
        SecretOrigin::SecretKey(key) => {
            let found = secret(&key.name).await?;
            only("Secret", key, found.metadata, found.data.and_then(|mut data| data.remove(&key.key)))
        }
        SecretOrigin::ConfigMapKey(key) => {
            let found = get::<ConfigMap>(client, namespace, &key.name).await?;
            let text = found.data.and_then(|mut data| data.remove(&key.key));
            only("ConfigMap", key, found.metadata, text.map(|text| ByteString(text.into_bytes())))
        }
        SecretOrigin::PullSecret(name) => match secret(name).await? {
            found if found.type_.as_deref().is_some_and(|kind| PULL_TYPES.contains(&kind)) => Ok(found),
            _ => Err(missing(format!("Secret {name:?} is not of type {}", PULL_TYPES[0]))),
        },
    }
}

async fn get<K>(client: &Client, namespace: &str, name: &str) -> anyhow::Result<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
{
    let what = format!("{} {name:?} in namespace {namespace}", K::kind(&()));
    let answer = timely(Api::namespaced(client.clone(), namespace).get(name)).await;
    let cause = match unless(FORBIDDEN, unless(NOT_FOUND, answer))? {
        Some(Some(found)) => return Ok(found),
        Some(None) => format!("there is no {what}"),
        None => format!("the hub may not get {what}: see the chart's hub.secretNamespaces"),
    };
    Err(Missing(cause).into())
}
