//! Two hub replicas, of which one leads.

use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::admin::{Undo, change_hub, crash, leader};
use crate::harness::specs::{GATE, anchor, result, task};
use crate::harness::{HUB, SITES, Tenant, eventually, kubectl, sandbox, wait_until};

fn name(pod: &Value) -> &str {
    pod["metadata"]["name"].as_str().unwrap()
}

/// Prints how long that took.
fn await_takeover(from: &Value, since: Instant) -> Value {
    let next = eventually("another leader", || leader().filter(|pod| name(pod) != name(from)));
    eprintln!("takeover after {:.1?}", since.elapsed());
    next
}

/// Keeps a pod from its own cluster's API server, and from nothing else.
fn cut_from_api_server(pod: &Value) -> Undo {
    let nft = || sandbox(&format!("enter {} nft", SITES[0]));
    let address = pod["status"]["podIP"].as_str().unwrap();
    let rule = format!("type filter hook input priority 0; ip saddr {address} tcp dport 6443 drop;");
    nft().arg(format!("table ip cut {{ chain input {{ {rule} }}; }}")).text();
    Undo::with([nft().words("delete table ip cut")])
}

#[test]
fn a_standby_takes_over_from_a_leader_that_is_cut_off_or_killed_and_the_bill_stays_right() {
    let tenant = Tenant::exclusive("takeover");
    let _replicas = change_hub("scale", "--replicas 2", "--replicas 1");
    tenant.put("us-west", "here", "");
    let script = format!("{GATE}; echo once >/stowage/out/out");
    let run = tenant.submit(
        "w",
        json!({
            "datasets": [anchor("here", "us-west"), result("out", "eu-central")],
            "tasks": [task("a", &script, json!({"inputs": ["here"], "outputs": ["out"]}))],
        }),
    );
    run.running(1);

    let first = leader().unwrap();
    let cut = cut_from_api_server(&first);
    let second = await_takeover(&first, Instant::now());
    let log = || kubectl(HUB, &format!("--namespace stowage logs {}", name(&first))).text();
    wait_until("the old leader to stand down", || log().contains("standing down"));
    drop(cut);

    let killed = Instant::now();
    assert!(crash(SITES[0], &second));
    await_takeover(&second, killed);
    tenant.open_gate("us-west");
    let status = run.succeeded();
    assert_eq!(tenant.get("eu-central", "out"), b"once\n");
    assert_eq!(tenant.member("us-west", "get events --field-selector reason=Scheduled").items().len(), 1);
    tenant.await_cost_metric(status.cost.unwrap().total);
}
