//! A run outlives the processes that drive it.

use serde_json::json;

use crate::harness::specs::{anchor, result, task};
use crate::harness::{HUB, Tenant, await_sites, kubectl};

#[test]
fn a_restarted_hub_and_agent_run_no_finished_task_again_and_count_no_cost_twice() {
    let tenant = Tenant::exclusive("restarts");
    tenant.put("us-west", "west", "");
    tenant.put("eu-central", "eu", "");
    let stamp = "cat /proc/sys/kernel/random/uuid | tee /stowage/out/early >/stowage/out/id";
    let run = tenant.submit("w", json!({
        "datasets": [anchor("west", "us-west"), anchor("eu", "eu-central"), result("early", "us-west"), result("late", "eu-central")],
        "tasks": [
            task("stamp", stamp, json!({"inputs": ["west"], "outputs": ["early", "id"]})),
            task("wait", "sleep 12; cp /stowage/in/id /stowage/out/held", json!({"inputs": ["id", "west"], "outputs": ["held"]})),
            task("pass", "cp /stowage/in/held /stowage/out/late", json!({"inputs": ["held", "eu"], "outputs": ["late"]})),
        ],
    }));
    run.wait("the first result", |status| !status.results.is_empty());
    let early = tenant.get("us-west", "early");
    for (context, component) in [(HUB, "hub"), ("us-west", "agent")] {
        let selector = format!("--selector app.kubernetes.io/component={component}");
        kubectl(context, &format!("--namespace stowage delete pods {selector} --grace-period 0 --force"))
            .text();
    }

    let status = run.succeeded();
    assert_eq!((tenant.get("us-west", "early"), tenant.get("eu-central", "late")), (early.clone(), early));
    assert_eq!(status.plan.unwrap().replans, 0);
    let bindings = tenant.member("us-west", "get taskbindings").items();
    let done: usize =
        bindings.iter().map(|binding| binding["status"]["done"].as_array().map_or(0, Vec::len)).sum();
    assert_eq!(done, 2);
    tenant.await_cost_metric(status.cost.unwrap().total);

    // The counter also keeps a deleted Workflow's cost across a restart.
    run.delete();
    kubectl(HUB, "--namespace stowage rollout restart deployment stowage-hub").text();
    kubectl(HUB, "--namespace stowage rollout status deployment stowage-hub").text();
    let second = tenant.submit("next", json!({"tasks": [task("a", "true", json!({}))]})).succeeded();
    tenant.await_cost_metric(status.cost.unwrap().total + second.cost.unwrap().total);
    await_sites();
}
