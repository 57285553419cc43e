//! Workflows that succeed: what they compute, what they cost and what they leave.

use serde_json::json;

use crate::harness::specs::{anchor, result, source, task};
use crate::harness::{SITES, Tenant, rclone, wait_until};

const GIB: f64 = (1u64 << 30) as f64;

#[test]
fn data_crosses_clusters_and_is_metered_at_the_listed_prices() {
    let tenant = Tenant::new("crossing");
    tenant.put("us-west", "seed", "west");
    tenant.put("eu-central", "salt", "eu");
    let size = 3_000_000;
    let make = format!(
        "head -c {size} /dev/urandom >/stowage/out/bulk; md5sum </stowage/out/bulk >/stowage/out/sum"
    );
    let check =
        "md5sum </stowage/in/bulk | cmp - /stowage/in/sum; cat /stowage/in/salt >/stowage/out/verdict";
    let run = tenant.submit("w", json!({
        "goal": {"deadline": "1h"},
        "datasets": [anchor("seed", "us-west"), anchor("salt", "eu-central"), {"name": "bulk", "size": size},
            {"name": "sum", "size": 36}, result("verdict", "eu-central")],
        "tasks": [
            task("make", &make, json!({"inputs": ["seed"], "outputs": ["bulk", "sum"]})),
            task("check", check, json!({"inputs": ["bulk", "sum", "salt"], "outputs": ["verdict"]})),
        ],
    }));
    let status = run.succeeded();
    assert_eq!(tenant.get("eu-central", "verdict"), b"eu");
    assert_eq!(tenant.sites_with_pods(), ["us-west", "eu-central"]);

    // us-west is on gcp, whose egress costs 0.12. Each lease is shorter than the minimum that was planned for.
    let (cost, planned) = (status.cost.unwrap(), status.plan.unwrap().cost);
    let expected = 0.12 * f64::from(size + 36) / GIB;
    assert!((cost.transfer - expected).abs() < 0.01 * expected, "{cost:?}, not {expected}");
    assert!((cost.total - planned.total).abs() < 0.01 * planned.total, "{cost:?}, not {planned:?}");
    tenant.await_cost_metric(cost.total);
    assert_eq!(run.events("Planned").len(), 1);
}

#[test]
fn a_task_waits_for_one_in_another_cluster_that_passes_it_no_data() {
    let tenant = Tenant::new("order");
    tenant.put("us-west", "west", "");
    tenant.put("us-east", "east", "");
    let run = tenant.submit("w", json!({
        "datasets": [anchor("west", "us-west"), anchor("east", "us-east"), result("ended", "us-east"), result("began", "us-east")],
        "tasks": [
            task("first", "sleep 4; date +%s >/stowage/out/ended", json!({"inputs": ["west"], "outputs": ["ended"]})),
            task("second", "date +%s >/stowage/out/began", json!({"inputs": ["east"], "outputs": ["began"], "after": ["first"]})),
        ],
    }));
    run.succeeded();
    assert!(tenant.get("us-east", "began") >= tenant.get("us-east", "ended"));
}

#[test]
fn many_tasks_share_a_few_pods_and_objects() {
    let tenant = Tenant::new("batches");
    let step = |index: usize| {
        let script =
            format!("echo $(($(cat /stowage/in/* 2>/dev/null || echo 0) + 1)) >/stowage/out/n{index}");
        let inputs: Vec<_> =
            (!index.is_multiple_of(100)).then(|| format!("n{}", index - 1)).into_iter().collect();
        task(
            &format!("step-{index}"),
            &script,
            json!({"runtime": "10ms", "inputs": inputs, "outputs": [format!("n{index}")]}),
        )
    };
    let run = tenant.submit(
        "w",
        json!({"datasets": [result("n299", "us-east")], "tasks": (0..300).map(step).collect::<Vec<_>>()}),
    );
    assert_eq!(run.succeeded().progress, "300/300");
    assert_eq!(tenant.get("us-east", "n299"), b"100\n");
    let count = |what: &str| SITES.map(|site| tenant.member(site, what).items().len()).iter().sum::<usize>();
    assert!(count("get taskbindings,datasetreplicas") < 15);
    assert!(count("get events --field-selector reason=Scheduled") < 15);
}

#[test]
fn sources_and_results_can_lie_in_granted_buckets_and_keep_their_shape() {
    let tenant = Tenant::new("grants");
    let (archive, delivery) =
        (format!("archive/{}", tenant.namespace), format!("delivery/{}", tenant.namespace));
    rclone(&format!("rcat us-east-s3:us-east/{archive}/deep/a-b.txt")).stdin("granted").text();
    let spec = json!({
        "datasets": [
            {"name": "tree", "source": {"dataCenter": "us-east", "url": format!("s3://us-east/{archive}/")}},
            {"name": "copy", "destination": {"dataCenter": "us-east", "url": format!("s3://us-east/{delivery}")}},
        ],
        "tasks": [task("copy", "cp -r /stowage/in/tree /stowage/out/copy", json!({"inputs": ["tree"], "outputs": ["copy"]}))],
    });
    assert!(tenant.submit("w", spec.clone()).failed().message.contains("no grant of DataCenter us-east"));

    // The sandbox grants these two prefixes to the namespace `default`.
    let granted = tenant.existing("default");
    let run = granted.submit(&tenant.namespace, spec);
    run.succeeded();
    run.delete();
    assert_eq!(rclone(&format!("cat us-east-s3:us-east/{delivery}/deep/a-b.txt")).text(), "granted");
}

#[test]
fn intermediates_go_during_the_run_and_deletion_leaves_only_results_and_sources() {
    let tenant = Tenant::new("cleanup");
    tenant.put("us-west", "seed", "seed");
    let run = tenant.submit("w", json!({
        "datasets": [anchor("seed", "us-west"), result("size", "us-west")],
        "tasks": [
            task("make", "head -c 5000000 /dev/urandom >/stowage/out/bulk", json!({"inputs": ["seed"], "outputs": ["bulk"]})),
            task("count", "sleep 3; wc -c </stowage/in/bulk >/stowage/out/size", json!({"inputs": ["bulk", "seed"], "outputs": ["size"]})),
            task("linger", "sleep 600", json!({"inputs": ["seed"], "after": ["count"]})),
        ],
    }));
    let stored = || {
        rclone(&format!("size --json us-west:{}/.stowage", tenant.namespace)).json()["bytes"]
            .as_u64()
            .unwrap()
    };
    wait_until("the intermediate to be stored", || stored() >= 5_000_000);
    wait_until("the intermediate to be deleted", || stored() < 1_000_000);
    let status = run.wait("its result", |status| !status.results.is_empty());
    assert_eq!(status.progress, "2/3");

    run.delete();
    assert_eq!(tenant.objects("us-west"), ["seed", "size"]);
    assert_eq!(tenant.get("us-west", "size"), b"5000000\n");
    wait_until("pods and batches to go", || {
        tenant.member("us-west", "get pods,taskbindings,datasetreplicas").items().is_empty()
    });
    tenant.await_cost_metric(status.plan.unwrap().cost.total);
}

#[test]
fn a_source_is_sized_before_planning() {
    let tenant = Tenant::new("sizing");
    tenant.put("us-west", "small", "x");
    tenant.put("us-east", "large/one", vec![7; 4 << 20]);
    tenant.put("us-east", "large/two", vec![7; 4 << 20]);
    let run = tenant.submit("w", json!({
        "datasets": [anchor("small", "us-west"), source("large", "us-east")],
        "tasks": [task("read", "test $(cat /stowage/in/large/* | wc -c) = 8388608", json!({"inputs": ["small", "large"]}))],
    }));
    let plan = run.succeeded().plan.unwrap();
    assert!((plan.cost.transfer - 0.09 * f64::from(8 << 20) / GIB).abs() < 1e-8, "{plan:?}");
    assert_eq!(plan.guessed_share, 0.0);
}

#[test]
fn only_the_keys_that_a_task_names_reach_its_cluster_and_only_for_the_run() {
    let tenant = Tenant::new("secrets");
    tenant.put("us-west", "here", "");
    tenant
        .kubectl("create secret generic login --from-literal token=dummy$(x) --from-literal other=unnamed")
        .text();
    tenant.kubectl("create configmap settings --from-literal mode=fast").text();
    let env = json!([
        {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "login", "key": "token"}}},
        {"name": "MODE", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "mode"}}},
        {"name": "PLAIN", "value": "$(TOKEN) `a`; \"b\"\n$$"},
    ]);
    let script = r#"sleep 3; printf %s "$TOKEN|$MODE|$PLAIN" >/stowage/out/seen"#;
    let run = tenant.submit(
        "w",
        json!({
            "datasets": [anchor("here", "us-west"), result("seen", "us-west")],
            "tasks": [task("print", script, json!({"inputs": ["here"], "outputs": ["seen"], "env": env}))],
        }),
    );
    let keys = || {
        let secrets = tenant.member("us-west", "get secrets").items();
        itertools::sorted(
            secrets.iter().flat_map(|secret| secret["data"].as_object().unwrap().keys().cloned()),
        )
        .collect::<Vec<_>>()
    };
    wait_until("the named keys to be copied", || keys() == ["mode", "token"]);
    run.succeeded();
    assert_eq!(tenant.get("us-west", "seen"), b"dummy$(x)|fast|$(TOKEN) `a`; \"b\"\n$$");
    wait_until("the copies to be deleted", || keys().is_empty());
}

#[test]
fn a_data_center_shows_what_running_takes() {
    let tenant = Tenant::new("measured");
    tenant.put("us-west", "here", "");
    let tasks = (0..40).map(|index| task(&format!("t{index}"), "true", json!({"inputs": ["here"]})));
    let large = task(
        "large",
        "head -c 70000000 /dev/urandom >/stowage/out/large",
        json!({"inputs": ["here"], "outputs": ["large"]}),
    );
    let tasks: Vec<_> = tasks.chain([large]).collect();
    tenant
        .submit(
            "w",
            json!({"datasets": [anchor("here", "us-west"), result("large", "eu-central")], "tasks": tasks}),
        )
        .succeeded();
    let measured = |site| crate::harness::admin::data_center(site)["status"]["measured"].take();
    wait_until("the measurements", || {
        let (west, central) = (measured("us-west"), measured("eu-central"));
        west["podStart"].is_string()
            && west["taskOverhead"].is_string()
            && central["inboundMbps"]["us-west"].is_number()
    });
}
