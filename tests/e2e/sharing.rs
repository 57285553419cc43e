//! Runs that share DataCenters, and what an administrator can keep from them.

use serde_json::{Value, json};
use stowage::api::Phase;

use crate::harness::admin::edit;
use crate::harness::specs::{GATE, anchor, result, task};
use crate::harness::{SITES, Tenant, wait_until};

const SITE: &str = "us-west";

/// Queues three runs behind a fourth, at a site that has room for one.
fn runs_take_turns(limit: Value, size: &str, shortage: &str) {
    let tenant = Tenant::exclusive("turns");
    let _limit = edit(SITE, limit);
    tenant.put(SITE, "here", "");
    let submit = |name: &str, priority: i32, work: &str| {
        let now = format!("cut -d' ' -f1 /proc/uptime >>/stowage/out/{name}");
        let script = format!("{now}; touch /stowage/out/bulk; {work}; {now}");
        tenant.submit(
            name,
            json!({
                "priority": priority,
                "datasets": [anchor("here", SITE), result(name, SITE), {"name": "bulk", "size": size}],
                "tasks": [
                    task("make", &script, json!({"inputs": ["here"], "outputs": [name, "bulk"]})),
                    task("read", "true", json!({"inputs": ["here", "bulk"]})),
                ],
            }),
        )
    };
    submit("holder", 0, GATE).running(1);
    for (name, priority) in [("old", 0), ("young", 0), ("urgent", 5)] {
        let status =
            submit(name, priority, "sleep 1").wait("its turn", |status| status.message.contains(shortage));
        assert_eq!(status.phase, Some(Phase::Pending));
    }
    tenant.open_gate(SITE);

    let times = ["holder", "urgent", "old", "young"].into_iter().flat_map(|name| {
        tenant.run(name).succeeded();
        let text = String::from_utf8(tenant.get(SITE, name)).unwrap();
        text.lines().map(|line| line.parse().unwrap()).collect::<Vec<f64>>()
    });
    let times = Vec::from_iter(times);
    assert!(times.len() == 8 && times.is_sorted(), "{times:?}");
}

#[test]
fn runs_wait_for_a_pools_instances_by_priority_and_then_age() {
    let pools = json!({"pools": [{"name": "one", "instanceType": "e2-standard-4", "maxInstances": 1}]});
    runs_take_turns(pools, "1Ki", "1 of the 1 instances of pool one in us-west");
}

#[test]
fn runs_wait_for_a_stores_capacity_by_priority_and_then_age() {
    runs_take_turns(json!({"storage": {"capacity": "1Gi"}}), "600Mi", "of the 1Gi of storage in us-west");
}

/// Left to itself, this runs in us-west, which is the cheapest.
fn anywhere() -> Value {
    json!({"tasks": [task("a", "true", json!({}))]})
}

#[test]
fn a_data_center_serves_only_the_namespaces_that_it_lists() {
    let invited = Tenant::exclusive("invited");
    let other = invited.neighbour("uninvited");
    let _limit = edit(SITE, json!({"namespaces": [invited.namespace]}));
    other.put(SITE, "here", "");
    let reader = json!({"datasets": [anchor("here", SITE)], "tasks": [task("a", "true", json!({"inputs": ["here"]}))]});
    let runs = [invited.submit("w", anywhere()), other.submit("w", anywhere())];
    let message = other.submit("reader", reader).failed().message;
    assert!(message.contains(SITE) && message.contains("namespace"), "{message}");
    runs.iter().for_each(|run| _ = run.succeeded());
    assert_eq!(invited.sites_with_pods(), [SITE]);
    assert!(other.member(SITE, "get taskbindings,datasetreplicas").items().is_empty());
}

#[test]
fn a_cordon_keeps_new_runs_away_and_a_drain_also_moves_what_has_not_started() {
    let tenant = Tenant::exclusive("drain");
    let run = tenant.submit("w", json!({
        "datasets": [result("end", SITE)],
        "tasks": [
            task("first", &format!("{GATE}; echo kept >/stowage/out/middle"), json!({"outputs": ["middle"]})),
            task("second", "cp /stowage/in/middle /stowage/out/end", json!({"inputs": ["middle"], "outputs": ["end"]})),
        ],
    }));
    run.running(1);

    let _cordon = edit(SITE, json!({"cordon": true}));
    let newcomer = tenant.neighbour("cordon");
    newcomer.submit("w", anywhere()).succeeded();
    assert!(!newcomer.sites_with_pods().contains(&SITE));
    assert_eq!((run.status().plan.unwrap().replans, tenant.sites_with_pods()), (0, vec![SITE]));

    let _drain = edit(SITE, json!({"drain": true}));
    wait_until("a new plan", || run.events("Replanned").iter().any(|why| why.contains("drain")));
    tenant.open_gate(SITE);
    run.succeeded();
    assert_eq!(tenant.get(SITE, "end"), b"kept\n");
    assert_eq!(tenant.sites_with_pods().len(), 2);
}

#[test]
fn of_a_task_and_its_backup_the_first_to_finish_wins_and_the_other_is_stopped() {
    let tenant = Tenant::exclusive("backup");
    // One run of 20 s succeeds with a chance of 0.82, and one of two with 0.97.
    let spot = json!({"instanceType": "e2-standard-4", "maxInstances": 2, "failures": {"scale": "100s", "shape": 1}});
    let _spot = edit(SITE, json!({"pools": [spot]}));
    tenant.put(SITE, "here", "");
    let more = json!({"inputs": ["here"], "outputs": ["winner"], "runtime": "20s"});
    let run = tenant.submit(
        "w",
        json!({
            "goal": {"reliability": 0.93},
            "datasets": [anchor("here", SITE), result("winner", SITE)],
            "tasks": [task("race", &format!("{GATE}; printf %s $(hostname) >/stowage/out/winner"), more)],
        }),
    );
    let running = "get pods --field-selector status.phase=Running";
    wait_until("the task and its backup", || tenant.member(SITE, running).items().len() == 2);
    let winner = tenant.open_gate(SITE);
    let cost = run.succeeded().cost.unwrap();
    assert_eq!(tenant.get(SITE, "winner"), winner.as_bytes());
    assert!(cost.compute >= 2.0 * 0.134 / 60.0 - 1e-6, "both instances are billed for a minute: {cost:?}");
    wait_until("the loser to go", || {
        SITES.iter().all(|site| tenant.member(site, "get pods").items().is_empty())
    });
}
