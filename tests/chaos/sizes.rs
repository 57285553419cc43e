//! Datasets at the edge of what is supported.

use serde_json::json;

use crate::harness::Tenant;
use crate::harness::specs::{anchor, result, task};

#[test]
fn a_dataset_of_100_000_files_crosses_clusters_as_a_few_objects() {
    let tenant = Tenant::exclusive("files");
    tenant.put("us-west", "west", "");
    tenant.put("eu-central", "eu", "");
    let make = "mkdir /stowage/out/tree; for i in $(seq 100000); do echo $i >/stowage/out/tree/$i; done";
    let add = "find /stowage/in/tree/ -type f | xargs cat | awk '{s += $1} END {printf \"%d %.0f\", NR, s}' >/stowage/out/sum";
    let run = tenant.submit(
        "w",
        json!({
            "datasets": [anchor("west", "us-west"), anchor("eu", "eu-central"), result("sum", "eu-central")],
            "tasks": [
                task("make", make, json!({"inputs": ["west"], "outputs": ["tree"]})),
                task("add", add, json!({"inputs": ["eu", "tree"], "outputs": ["sum"]})),
            ],
        }),
    );
    run.wait("the tree", |status| status.tasks.is_some_and(|tasks| tasks.succeeded > 0));
    assert!(tenant.objects("us-west").len() < 50);
    run.succeeded();
    assert_eq!(tenant.get("eu-central", "sum"), b"100000 5000050000");
}
