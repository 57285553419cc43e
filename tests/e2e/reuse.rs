//! What a namespace's runs keep for each other: outputs, and copies of sources.

use std::{env, fs};

use serde_json::{Value, json};
use stowage::api::WorkflowStatus;

use crate::harness::specs::{anchor, result, source, task};
use crate::harness::{SITES, Tenant, sandbox, wait_until};

const IMAGE: &str = "localhost/moving-tag:1";

/// Has the tag name an image whose tasks see this `$VERSION`.
fn tag(version: &str) {
    let root = tempfile::tempdir().unwrap();
    let busybox = format!("{}/tools/node/usr/bin/busybox", env::var("STOWAGE_SANDBOX").unwrap());
    fs::create_dir(root.path().join("bin")).unwrap();
    for program in ["bin/sh", "bin/cat"] {
        fs::copy(&busybox, root.path().join(program)).unwrap();
    }
    let config = json!({"Env": ["PATH=/bin", format!("VERSION={version}")]});
    sandbox(&format!("image {IMAGE}")).arg(root.path()).arg(config.to_string()).text();
}

/// Removes what a tenant's runs keep, as an administrator would once the Workflows are gone.
pub fn purge(tenant: &Tenant) {
    tenant.kubectl("delete workflows --all").text();
    for site in SITES {
        tenant.member(site, "delete taskbindings,datasetreplicas --all").text();
    }
}

fn await_clean_stores(tenant: &Tenant) {
    let is_clean = |site: &&str| !tenant.objects(site).iter().any(|path| path.starts_with(".stowage/"));
    wait_until("the stores to be cleared", || SITES.iter().all(is_clean));
}

fn reused(status: &WorkflowStatus) -> u32 {
    status.tasks.unwrap().reused
}

#[test]
fn outputs_outlive_their_workflow_and_are_reused_until_a_source_or_a_tag_changes() {
    let tenant = Tenant::new("reuse");
    // Large enough to lie in objects of its own.
    let input = |letter: &str| letter.repeat(100_000);
    let mut out = result("out", "us-west");
    out["destination"]["overwrite"] = json!(true);
    let spec = |word: &str| -> Value {
        let step = |name, script: &str, input, output| {
            task(name, script, json!({"image": IMAGE, "inputs": [input], "outputs": [output]}))
        };
        let last = format!("{{ cat /stowage/in/mid; echo -n {word}; }} >/stowage/out/out");
        json!({"cacheFor": "10m", "datasets": [anchor("in", "us-west"), out], "tasks": [
            step("first", "{ cat /stowage/in/in; echo -n $VERSION; } >/stowage/out/mid", "in", "mid"),
            step("last", &last, "mid", "out"),
        ]})
    };
    let check = |name, word, reused_tasks, expected: String| {
        let status = tenant.submit(name, spec(word)).succeeded();
        assert_eq!(reused(&status), reused_tasks, "{name}");
        assert!(tenant.get("us-west", "out") == expected.as_bytes(), "{name} has a wrong result");
    };
    tag("1");
    tenant.put("us-west", "in", input("a"));
    check("first", "x", 0, input("a") + "1x");
    tenant.run("first").delete();
    check("first", "y", 1, input("a") + "1y");
    tenant.put("us-west", "in", input("b"));
    check("source", "y", 0, input("b") + "1y");
    tag("2");
    check("image", "y", 0, input("b") + "2y");
    check("same", "y", 2, input("b") + "2y");
    purge(&tenant);
    await_clean_stores(&tenant);
}

#[test]
fn a_kept_copy_of_a_source_is_neither_planned_nor_paid_for_again() {
    let tenant = Tenant::new("kept");
    tenant.put("us-east", "reference", vec![7; 1 << 20]);
    tenant.put("eu-central", "here", "");
    let mut reference = source("reference", "us-east");
    reference["keepFor"] = json!("10m");
    let more = json!({"inputs": ["reference", "here"]});
    let spec = json!({
        "datasets": [reference, anchor("here", "eu-central")],
        "tasks": [task("read", "test $(wc -c </stowage/in/reference) = 1048576", more)],
    });
    let transfer = |name| {
        let status = tenant.submit(name, spec.clone()).succeeded();
        [status.plan.unwrap().cost.transfer, status.cost.unwrap().transfer]
    };
    assert!(transfer("first").iter().all(|&cost| cost > 0.0));
    assert_eq!(transfer("second"), [0.0; 2]);

    let patch = json!({"spec": {"cacheFor": "0s"}}).to_string();
    tenant.run("first").kubectl("patch", "--type merge --patch").arg(patch).text();
    let mut brief = spec.clone();
    brief["datasets"][0]["keepFor"] = json!("8s");
    wait_until("the copy to be freed", || {
        !tenant.objects("eu-central").iter().any(|it| it.contains("/data/"))
    });
    assert!(tenant.submit("brief", brief).succeeded().cost.unwrap().transfer > 0.0);
    tenant.kubectl("delete workflows --all").text();
    await_clean_stores(&tenant);
}

#[test]
fn a_run_that_begins_suspended_reuses_only_what_matches_once_it_is_resumed() {
    let tenant = Tenant::new("reuse-resumed");
    let spec = |out: &str, suspend: bool| {
        let mut result = result("out", "us-west");
        result["destination"]["path"] = json!(out);
        let copy =
            task("copy", "cp /stowage/in/in /stowage/out/out", json!({"inputs": ["in"], "outputs": ["out"]}));
        json!({"cacheFor": "10m", "suspend": suspend, "datasets": [anchor("in", "us-west"), result], "tasks": [copy]})
    };
    tenant.put("us-west", "in", "old");
    tenant.submit("first", spec("one", false)).succeeded();
    tenant.submit("second", spec("two", true));
    wait_until("the source to be looked up", || {
        let batches =
            tenant.member("us-west", "get datasetreplicas --selector stowage.dev/workflow=second").items();
        batches.iter().any(|batch| batch["spec"]["role"] == "Source" && batch["status"]["progress"] == "1/1")
    });
    tenant.put("us-west", "in", "new");
    assert_eq!(reused(&tenant.submit("second", spec("two", false)).succeeded()), 0);
    assert_eq!(tenant.get("us-west", "two"), b"new");
    purge(&tenant);
}
