//! Finds out which image a tag names now, by asking a kubelet. So Stowage needs no client for registries, and a
//! pull secret or a node's own credentials work as they do for tasks.
//!
//! The pod has two containers, and neither runs anything. The first always asks the registry. The second takes
//! what the node has, and counts only if the first cannot be pulled, as where images are loaded by hand.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::api::PostParams;
use kube::runtime::wait::await_condition;
use kube::{Api, Resource, ResourceExt};
use serde_json::json;
use tokio::time::timeout;

use super::{Site, pod};
use crate::agent::Batch;
use crate::agent::patch::API_TIMEOUT;
use crate::api::{Done, NodeSpan, TaskBinding, labels};
use crate::service::now_ms;

const REGISTRY: &str = "registry";
const NODE: &str = "node";
const NOBODY: u32 = 65532;

/// The digest of the image that a container was made from, once the kubelet tells it.
pub fn digest(status: &ContainerStatus) -> Option<String> {
    status.image_id.rsplit('@').next().filter(|digest| !digest.is_empty()).map(str::to_owned)
}

/// Reports the binding's one task as done, with the digest if there is one to be had.
pub async fn look_up(site: &Site, mut batch: Batch<TaskBinding>) -> anyhow::Result<()> {
    let binding = batch.object.borrow_and_update().clone();
    let api = Api::<Pod>::namespaced(site.client.clone(), &binding.namespace().unwrap_or_default());
    let (name, start) = (pod::name(&binding, 0), now_ms());
    if batch.report.current().done.is_empty() {
        let patience =
            Duration::from(site.limits.start_timeout) + Duration::from(binding.spec.instance.startup_time);
        let asked = tokio::select! {
            biased;
            _ = batch.object.wait_for(|binding| !binding.spec.orders.revoked.is_empty()) => None,
            asked = timeout(patience, ask(&api, &name, &binding)) => asked.ok().transpose()?.flatten(),
        };
        batch.report.update(|report| {
            let (end, id) = (now_ms(), binding.spec.tasks.first().map_or(0, |task| task.id));
            report.images.extend(asked.as_ref().and_then(answer).flatten());
            report.usage.spans.extend(asked.and_then(|pod| {
                let start = pod.status?.start_time?.0.as_millisecond().clamp(start, end);
                Some(NodeSpan { node: pod.spec?.node_name?, start, end })
            }));
            (report.done, report.progress) = (vec![Done { id, start, end, ..Done::default() }], "1/1".into());
        });
    }
    super::delete(&api, &name).await?;
    loop {
        let generation = batch.object.borrow_and_update().metadata.generation.unwrap_or_default();
        batch.report.update(|report| (report.settled, report.observed_generation) = (true, generation));
        batch.object.changed().await?;
    }
}

/// The pod once it has an answer, or `None` if the namespace refuses it or it is deleted.
async fn ask(api: &Api<Pod>, name: &str, binding: &TaskBinding) -> anyhow::Result<Option<Pod>> {
    match timeout(API_TIMEOUT, api.create(&PostParams::default(), &blueprint(name, binding)?)).await? {
        Err(kube::Error::Api(status)) if [400, 403, 422].contains(&status.code) => {
            tracing::warn!("cannot look an image up, so its tasks will run again: {}", status.message);
            return Ok(None);
        }
        Err(kube::Error::Api(status)) if status.code == 409 => {}
        created => drop(created?),
    }
    let has_ended = |pod: Option<&Pod>| pod.is_none_or(|pod| answer(pod).is_some());
    Ok(await_condition(api.clone(), name, has_ended).await?)
}

/// `None` while there is none yet, and `Some(None)` if there will be none.
fn answer(pod: &Pod) -> Option<Option<String>> {
    let status = pod.status.as_ref()?;
    for name in [REGISTRY, NODE] {
        let container = status.container_statuses.iter().flatten().find(|it| it.name == name);
        let waiting = container.and_then(|it| it.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
        match container.and_then(digest) {
            Some(digest) => return Some(Some(digest)),
            None if waiting.is_some_and(|reason| reason != "ContainerCreating") => {}
            None => return (status.phase.as_deref() == Some("Failed")).then_some(None),
        }
    }
    Some(None)
}

fn blueprint(name: &str, binding: &TaskBinding) -> serde_json::Result<Pod> {
    let spec = &binding.spec;
    let container = |name: &str, policy: &str| {
        json!({
            "name": name,
            "image": spec.lanes.image,
            "imagePullPolicy": policy,
            "command": ["/stowage/nothing-to-run"],
            "resources": {"requests": {"cpu": "0", "memory": "0"}},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        })
    };
    serde_json::from_value(json!({
        "metadata": {
            "name": name,
            "labels": {labels::RUN: spec.run.uid, pod::BINDING: binding.uid()},
            "annotations": spec.instance.pod_annotations,
            "ownerReferences": [binding.controller_owner_ref(&())],
        },
        "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {"runAsUser": NOBODY, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "imagePullSecrets": spec.lanes.image_pull_secrets,
            "nodeSelector": spec.instance.node_selector,
            "tolerations": spec.instance.tolerations,
            "containers": [container(REGISTRY, "Always"), container(NODE, "IfNotPresent")],
        },
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nodes_own_image_counts_only_once_the_registry_has_failed() {
        let of = |registry: (&str, &str), node: (&str, &str)| {
            let container = |name, (id, reason): (&str, &str)| {
                json!({
                    "name": name, "image": "i", "imageID": id, "ready": false, "restartCount": 0,
                    "state": {"waiting": {"reason": reason}},
                })
            };
            let status = json!({"containerStatuses": [container(NODE, node), container(REGISTRY, registry)]});
            answer(&serde_json::from_value(json!({"status": status})).unwrap())
        };
        let (creating, failed) = (("", "ContainerCreating"), ("", "ErrImagePull"));
        assert_eq!(of(("host/i@sha256:new", ""), ("sha256:old", "")), Some(Some("sha256:new".into())));
        assert_eq!(of(creating, ("sha256:old", "")), None);
        assert_eq!(of(failed, creating), None);
        assert_eq!(of(failed, ("sha256:old", "")), Some(Some("sha256:old".into())));
        assert_eq!(of(failed, failed), Some(None));
    }
}
