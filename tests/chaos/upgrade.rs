//! `helm upgrade` to a new image, under a running Workflow.

use std::io::Write;
use std::path::Path;
use std::{env, fs};

use serde_json::json;

use crate::harness::admin::{Undo, data_center, leader, stop_agent};
use crate::harness::specs::{GATE, anchor, result, task};
use crate::harness::{Cmd, Tenant, eventually, kubectl, sandbox};

/// Has Helm roll `part` over to an image of this binary.
fn upgrade(binary: &Path, part: &str) -> Cmd {
    sandbox("reload").arg(binary).words(part)
}

#[test]
fn upgrading_the_hub_and_later_the_agents_restarts_no_task_and_keeps_the_bill() {
    let tenant = Tenant::exclusive("upgrade");
    let directory = tempfile::tempdir().unwrap();
    let [old, new] = ["old", "new"].map(|name| directory.path().join(name));
    let installed = Path::new(&env::var("STOWAGE_SANDBOX").unwrap()).join("bin/stowage");
    [&old, &new].iter().for_each(|copy| _ = fs::copy(&installed, copy).unwrap());
    // An image is tagged with its binary's hash.
    fs::File::options().append(true).open(&new).unwrap().write_all(b"newer").unwrap();
    let _downgrade = Undo::with([upgrade(&old, "")]);

    tenant.put("us-west", "west", "");
    tenant.put("eu-central", "eu", "");
    let first = format!("{GATE}; yes | head -c 100000 >/stowage/out/bulk");
    let second = format!("{GATE}; wc -c </stowage/in/bulk >/stowage/out/size");
    let run = tenant.submit(
        "w",
        json!({
            "datasets": [anchor("west", "us-west"), anchor("eu", "eu-central"), result("size", "eu-central")],
            "tasks": [
                task("first", &first, json!({"inputs": ["west"], "outputs": ["bulk"]})),
                task("second", &second, json!({"inputs": ["eu", "bulk"], "outputs": ["size"]})),
            ],
        }),
    );
    run.running(1);
    let hub_image = || eventually("a leader", leader)["spec"]["containers"][0]["image"].take();
    let before = hub_image();
    upgrade(&new, "hub").text();
    assert_ne!(hub_image(), before);
    tenant.open_gate("us-west");
    run.wait("the second task", |status| status.progress == "1/2" && status.tasks.unwrap().running == 1);
    upgrade(&new, "agent").text();
    tenant.open_gate("eu-central");

    let status = run.succeeded();
    assert_eq!(tenant.get("eu-central", "size"), b"100000\n");
    for site in ["us-west", "eu-central"] {
        let bindings = tenant.member(site, "get taskbindings").items();
        assert!(bindings.iter().all(|binding| binding["status"]["retries"].is_null()), "{bindings:#?}");
    }
    assert_eq!(status.plan.unwrap().replans, 0);
    tenant.await_cost_metric(status.cost.unwrap().total);
}

#[test]
fn an_agent_of_another_version_is_named() {
    let _turn = Tenant::exclusive("version");
    let _stopped = stop_agent("us-west");
    let in_site = |arguments: &str| kubectl("us-west", &format!("--namespace stowage {arguments}"));
    let probe = in_site("get datasetreplicas").items().remove(0);
    let name = probe["metadata"]["name"].as_str().unwrap();
    let mut sequences = probe["status"]["sequence"].as_u64().unwrap() + 1..;
    let message = eventually("the mismatch to show", || {
        let beat = json!({"status": {"agentVersion": "0.0.1", "sequence": sequences.next()}});
        in_site(&format!("patch datasetreplica {name} --subresource status --type merge --patch {beat}"))
            .text();
        let conditions = data_center("us-west")["status"]["conditions"].take();
        Some(
            conditions.as_array()?.iter().find(|it| it["reason"] == "VersionMismatch")?["message"]
                .to_string(),
        )
    });
    assert!(message.contains("the agent runs 0.0.1 and the hub"), "{message}");
}
