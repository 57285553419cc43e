//! Members that go away, for a while or for good.

use serde_json::{Value, json};

use crate::harness::admin::{
    Undo, await_unready, change_hub, crash, cut, data_center, edit, freeze, leader, outage_grace,
};
use crate::harness::specs::{GATE, anchor, result, source, task};
use crate::harness::{HUB, SITES, Tenant, await_sites, kubectl, wait_until};

/// The cheapest, and so where a task goes that nothing draws elsewhere.
const SITE: &str = "us-west";
/// What a lease of the shortest billed length costs there, and at the other sites.
const MINUTE_PRICES: [f64; 2] = [0.134 / 60.0, 0.192 / 60.0];

/// Its result names the pod that made it.
fn gated() -> Value {
    let script = format!("{GATE}; printf %s $(hostname) >/stowage/out/pod");
    let mut pod = result("pod", "us-east");
    // At the default estimate, its copy would cost more than running here saves.
    pod["size"] = json!(100);
    json!({"datasets": [pod], "tasks": [task("a", &script, json!({"outputs": ["pod"]}))]})
}

fn await_no_remains(tenant: &Tenant) {
    wait_until("pods and batches to go", || {
        tenant.member(SITE, "get pods,taskbindings,datasetreplicas").items().is_empty()
    });
    wait_until("the data to go", || tenant.objects(SITE).iter().all(|path| !path.starts_with(".stowage/")));
}

#[test]
fn a_short_outage_moves_nothing_and_stops_no_other_site() {
    let tenant = Tenant::exclusive("short");
    let _grace = outage_grace("10m");
    let run = tenant.submit("w", gated());
    run.running(1);
    let outage = cut(SITE);
    wait_until("the outage to show", || run.status().message.contains(SITE));
    let other = tenant.neighbour("bystander");
    other.put("eu-central", "here", "");
    let tasks = [task("a", "true", json!({"inputs": ["here"]}))];
    other.submit("w", json!({"datasets": [anchor("here", "eu-central")], "tasks": tasks})).succeeded();
    drop(outage);

    let pod = tenant.open_gate(SITE);
    assert_eq!(run.succeeded().plan.unwrap().replans, 0);
    assert_eq!((tenant.get("us-east", "pod"), tenant.sites_with_pods()), (pod.into_bytes(), vec![SITE]));
}

#[test]
fn a_long_outage_moves_the_work_across_a_hub_restart_and_the_old_attempt_changes_nothing() {
    let tenant = Tenant::exclusive("long");
    let _grace = outage_grace("20s");
    let run = tenant.submit("w", gated());
    run.running(1);
    let outage = cut(SITE);
    await_unready(SITE, "AgentSilent");
    assert!(crash(SITES[0], &leader().unwrap()));
    wait_until("a new plan", || run.events("Replanned").iter().any(|why| why.contains(SITE)));
    let pod = tenant.open_gate("us-east");
    let status = run.succeeded();
    assert!(status.cost.unwrap().compute >= MINUTE_PRICES.iter().sum::<f64>() - 1e-6, "{status:?}");

    drop(outage);
    wait_until("the old attempt to be stopped", || tenant.member(SITE, "get pods").items().is_empty());
    assert_eq!(tenant.get("us-east", "pod"), pod.as_bytes());
    run.delete();
    await_no_remains(&tenant);
}

#[test]
fn a_workflow_and_its_data_center_are_deleted_while_it_is_away_and_swept_when_it_returns() {
    let tenant = Tenant::exclusive("gone");
    let _grace = outage_grace("20s");
    let run = tenant.submit("w", gated());
    run.running(1);
    let mut center = data_center(SITE);
    center["metadata"] = json!({"name": SITE, "labels": center["metadata"]["labels"]});
    let rejoin = Undo::with([kubectl(HUB, "create --filename -").stdin(center.to_string())]);
    let outage = cut(SITE);
    run.delete();
    wait_until("word of what was left", || run.events("LeftBehind").iter().any(|what| what.contains(SITE)));
    kubectl(HUB, &format!("delete datacenter {SITE} --timeout 60s")).text();

    drop((outage, rejoin));
    await_sites();
    await_no_remains(&tenant);
}

#[test]
fn a_workflow_is_deleted_while_its_store_hangs_and_swept_when_it_answers() {
    let tenant = Tenant::exclusive("frozen");
    let _grace = outage_grace("20s");
    let run = tenant.submit("w", gated());
    run.running(1);
    let frozen = freeze(SITE, "minio");
    await_unready(SITE, "StoreUnavailable");
    run.delete();
    drop(frozen);
    await_no_remains(&tenant);
}

#[test]
fn a_path_between_ready_sites_that_stays_closed_fails_the_run_which_can_be_retried() {
    let tenant = Tenant::exclusive("closed");
    let _bound = change_hub("set env", "STOWAGE_GIVE_UP_AFTER=15s", "STOWAGE_GIVE_UP_AFTER-");
    let elsewhere = data_center("us-east")["spec"]["storage"]["endpoint"].take();
    let closed = edit(SITE, json!({"storage": {"externalEndpoint": elsewhere}}));
    tenant.put(SITE, "far", "across");
    tenant.put("eu-central", "here", "");
    let datasets = [source("far", SITE), anchor("here", "eu-central"), result("out", "eu-central")];
    let copy = task(
        "a",
        "cp /stowage/in/far /stowage/out/out",
        json!({"inputs": ["far", "here"], "outputs": ["out"]}),
    );
    let run = tenant.submit("w", json!({"datasets": datasets, "tasks": [copy]}));
    let status = run.failed();
    assert_eq!(status.conditions.get("Failed").unwrap().reason, "Stalled");
    assert!(status.message.contains("\"far\" waits in eu-central: cannot read"), "{}", status.message);

    drop(closed);
    run.kubectl("annotate", "stowage.dev/retry=1").text();
    wait_until("the retry to be taken up", || run.status().observed_retry == "1");
    run.succeeded();
    assert_eq!(tenant.get("eu-central", "out"), b"across");
}
