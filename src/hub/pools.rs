//! Checks a pool's stated size against its real nodes.

use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::calls::timely;
use crate::api::Quantity;

/// A pool's nodes are alike, so a few tell about all.
const SAMPLE: u32 = 20;

/// What a pool promises to tasks.
#[derive(Clone, Debug, PartialEq)]
pub struct Promise {
    pub pool: String,
    /// A label selector.
    pub nodes: String,
    pub cpu: Quantity,
    pub memory: Quantity,
}

/// Describes the first pool none of whose nodes is as large as stated. One that is scaled to zero passes.
pub async fn first_overstated(client: &Client, promises: &[Promise]) -> anyhow::Result<Option<String>> {
    for Promise { pool, nodes, cpu, memory } in promises {
        let nodes =
            timely(Api::<Node>::all(client.clone()).list(&ListParams::default().labels(nodes).limit(SAMPLE)))
                .await?;
        let size = |node: &Node| (allocatable(node, "cpu"), allocatable(node, "memory"));
        let fits = nodes.iter().map(size).any(|size| size.0 >= *cpu && size.1 >= *memory);
        if let Some(node) = nodes.items.first().filter(|_| !fits) {
            let (name, (has_cpu, has_memory)) = (node.name_any(), size(node));
            return Ok(Some(format!(
                "pool {pool} states {cpu} CPUs and {memory} of memory, but its node {name} can allocate {has_cpu} and {has_memory}"
            )));
        }
    }
    Ok(None)
}

fn allocatable(node: &Node, resource: &str) -> Quantity {
    let amount = node.status.as_ref().and_then(|status| status.allocatable.as_ref()?.get(resource));
    amount.and_then(|amount| amount.0.parse().ok()).unwrap_or_default()
}
