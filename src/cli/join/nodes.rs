//! Proposes a DataCenter's pools from the nodes that its cluster has now.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Node, Pod, Taint, Toleration};
use k8s_openapi::apimachinery::pkg::api::resource;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::api::{CloudProvider, ExtendedResources, Pool, Quantity, is_extended_resource};
use crate::exchange::plain;

const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

/// Prints each pool, and each kind of node that gets none.
pub async fn propose(member: Client, provider: &CloudProvider) -> anyhow::Result<Vec<Pool>> {
    let nodes = Api::<Node>::all(member.clone()).list(&ListParams::default()).await.map_err(plain);
    let nodes = nodes.context("cannot list the cluster's nodes; --pool states the pools instead")?;
    let usable = nodes.iter().filter(|node| is_usable(node));
    let kinds = usable.into_group_map_by(|node| node.labels().get(INSTANCE_TYPE));
    let mut pools = Vec::new();
    for (kind, nodes) in kinds.into_iter().sorted_by_key(|(kind, _)| *kind) {
        let Some(kind) = kind.filter(|&kind| provider.spec.instance_types.iter().any(|it| it.name == *kind))
        else {
            let cause = match kind {
                Some(kind) => format!("CloudProvider {} has no instance type {kind}", provider.name_any()),
                None => format!("they have no label {INSTANCE_TYPE}"),
            };
            eprintln!("nodes left out: {}, as {cause}", nodes.len());
            continue;
        };
        let on_one = ListParams::default().fields(&format!("spec.nodeName={}", nodes[0].name_any()));
        let pods = Api::<Pod>::all(member.clone()).list(&on_one).await.map_err(plain)?;
        let pool = pool(kind, &nodes, &pods.items);
        let (cpu, memory) = (pool.cpu.unwrap_or_default(), pool.memory.unwrap_or_default());
        eprintln!("pool {kind}: {cpu} CPUs and {memory} of memory, with maxInstances {}", nodes.len());
        pools.push(pool);
    }
    ensure!(!pools.is_empty(), "no node makes a pool: state one with --pool TYPE:MAX, or add --storage-only");
    Ok(pools)
}

/// The taints that keep pods away.
fn taints(node: &Node) -> impl Iterator<Item = &Taint> {
    let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    taints.filter(|taint| taint.effect != "PreferNoSchedule")
}

fn allocatable(node: &Node) -> impl Iterator<Item = (&String, &resource::Quantity)> {
    node.status.iter().flat_map(|status| status.allocatable.iter().flatten())
}

fn amount<'a>(mut all: impl Iterator<Item = (&'a String, &'a resource::Quantity)>, name: &str) -> Quantity {
    all.find(|(key, _)| *key == name).and_then(|(_, amount)| amount.0.parse().ok()).unwrap_or_default()
}

/// A taint for a device only keeps other work off a costly node. Any other reserves the node, or says that it ails.
fn is_usable(node: &Node) -> bool {
    taints(node).all(|taint| {
        is_extended_resource(&taint.key) && allocatable(node).any(|(name, _)| *name == taint.key)
    })
}

/// What the smallest of `nodes` leaves to tasks. `pods` are those of one of them.
fn pool(kind: &str, nodes: &[&Node], pods: &[Pod]) -> Pool {
    let daemons =
        pods.iter().filter(|pod| pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet"));
    let containers = daemons.flat_map(|pod| &pod.spec).flat_map(|spec| &spec.containers);
    let requests =
        containers.filter_map(|container| container.resources.as_ref()?.requests.as_ref()).collect_vec();
    let free = |name: &str, unit: fn(Quantity) -> u64| {
        let least = nodes.iter().map(|node| unit(amount(allocatable(node), name))).min().unwrap_or(0);
        least.saturating_sub(requests.iter().map(|requests| unit(amount(requests.iter(), name))).sum())
    };
    let devices = allocatable(nodes[0]).filter(|(name, _)| is_extended_resource(name));
    let devices = devices.map(|(name, _)| (name.clone(), free(name, Quantity::bytes) as u32));
    let devices: ExtendedResources = devices.filter(|(_, count)| *count > 0).collect();
    let tolerated = nodes.iter().flat_map(|node| taints(node)).map(|taint| taint.key.clone()).unique();
    let tolerate =
        |key| Toleration { key: Some(key), operator: Some("Exists".into()), ..Toleration::default() };
    let whole_mebibytes = |bytes: u64| Quantity::from_bytes(bytes >> 20 << 20);
    Pool {
        instance_type: kind.to_owned(),
        max_instances: nodes.len() as u32,
        cpu: Some(Quantity::from_millis(free("cpu", Quantity::millis))),
        memory: Some(whole_mebibytes(free("memory", Quantity::bytes))),
        disk: Some(free("ephemeral-storage", Quantity::bytes))
            .filter(|&bytes| bytes > 0)
            .map(whole_mebibytes),
        extended_resources: Some(devices).filter(|devices| !devices.is_empty()),
        node_selector: BTreeMap::from([(INSTANCE_TYPE.to_owned(), kind.to_owned())]),
        tolerations: tolerated.map(tolerate).collect(),
        ..Pool::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    fn node(cpu: &str, taint: &str) -> Node {
        let allocatable =
            json!({"cpu": cpu, "memory": "16000000Ki", "nvidia.com/gpu": "4", "hugepages-2Mi": "2Mi"});
        let spec = json!({"taints": [{"key": taint, "effect": "NoSchedule"}]});
        from_value(json!({"spec": spec, "status": {"allocatable": allocatable}})).unwrap()
    }

    fn pod(owner: &str) -> Pod {
        let owners = json!([{"apiVersion": "apps/v1", "kind": owner, "name": "o", "uid": "u"}]);
        let container = json!({"name": "c", "resources": {"requests": {"cpu": "150m", "memory": "25Mi"}}});
        from_value(json!({"metadata": {"ownerReferences": owners}, "spec": {"containers": [container]}}))
            .unwrap()
    }

    #[test]
    fn a_pool_is_its_smallest_node_less_the_daemons() {
        let nodes = [node("4", "nvidia.com/gpu"), node("3920m", "nvidia.com/gpu")];
        assert!(nodes.iter().all(is_usable));
        assert!(!is_usable(&node("4", "node-role.kubernetes.io/control-plane")));
        let expected = json!({
            "instanceType": "g", "maxInstances": 2, "cpu": "3770m", "memory": "15600Mi",
            "extendedResources": {"nvidia.com/gpu": 4}, "nodeSelector": {INSTANCE_TYPE: "g"},
            "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
        });
        let proposed = pool("g", &[&nodes[0], &nodes[1]], &[pod("DaemonSet"), pod("ReplicaSet")]);
        assert_eq!(to_value(proposed).unwrap(), to_value(from_value::<Pool>(expected).unwrap()).unwrap());
    }
}
