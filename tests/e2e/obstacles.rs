//! What clusters and stores put in a run's way, as the Workflow shows it.

use serde_json::json;
use stowage::api::labels;

use crate::harness::admin::Undo;
use crate::harness::specs::{GATE, anchor, result, source, task};
use crate::harness::{Tenant, kubectl, rclone, wait_until};

const SITE: &str = "us-west";

/// A tenant whose member namespace exists.
fn settled_tenant(name: &str) -> Tenant {
    let tenant = Tenant::new(name);
    tenant.put(SITE, "here", "");
    let first = json!({"suspend": true, "datasets": [anchor("here", SITE)], "tasks": [task("a", "true", json!({"inputs": ["here"]}))]});
    let run = tenant.submit("w", first);
    wait_until("the member namespace", || {
        tenant.member(SITE, "get serviceaccount default").outcome().is_ok()
    });
    run.delete();
    tenant
}

/// Starts a run, sees it wait for `cause`, and sees it succeed once the obstacle is gone.
fn is_waited_out(tenant: &Tenant, obstacle: Undo, cause: &str) {
    let once = task("a", "test $STOWAGE_ATTEMPT = 1", json!({"inputs": ["here"]}));
    let run = tenant.submit("w", json!({"datasets": [anchor("here", SITE)], "tasks": [once]}));
    let waiting = run.wait(cause, |status| status.message.contains(cause));
    assert_eq!(waiting.cost.unwrap_or_default().compute, 0.0);
    drop(obstacle);
    run.succeeded();
}

#[test]
fn a_policy_that_refuses_pods_is_shown_and_waited_out() {
    let tenant = settled_tenant("policy");
    let (name, cause) = (&tenant.namespace, "no pods today");
    let object = |kind: &str, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let scope =
        json!({"resourceRules": [rule], "namespaceSelector": {"matchLabels": {labels::TENANT: name}}});
    let policy =
        json!({"matchConstraints": scope, "validations": [{"expression": "false", "message": cause}]});
    let objects = format!(
        "{}\n{}",
        object("ValidatingAdmissionPolicy", policy),
        object(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": name, "validationActions": ["Deny"]})
        )
    );
    kubectl(SITE, "create --filename -").stdin(&objects).text();
    let policy = Undo::with([kubectl(SITE, "delete --filename -").stdin(&objects)]);
    wait_until("the policy to hold", || {
        tenant.member(SITE, "run p --image i --dry-run=server").outcome().is_err()
    });
    is_waited_out(&tenant, policy, cause);
}

#[test]
fn a_quota_that_refuses_the_hubs_writes_is_shown_and_waited_out() {
    let tenant = settled_tenant("quota");
    tenant.member(SITE, "create quota none --hard count/taskbindings.stowage.dev=0").text();
    let counted = "get quota none --output jsonpath={.status.hard}";
    wait_until("the quota to hold", || !tenant.member(SITE, counted).text().is_empty());
    is_waited_out(&tenant, Undo::with([tenant.member(SITE, "delete quota none")]), "quota");
}

#[test]
fn an_evicted_pod_uses_no_retry() {
    let tenant = Tenant::new("evicted");
    tenant.put(SITE, "here", "");
    let gated = task("a", &format!("{GATE}; test $STOWAGE_ATTEMPT = 1"), json!({"inputs": ["here"]}));
    let run = tenant.submit("w", json!({"datasets": [anchor("here", SITE)], "tasks": [gated]}));
    run.running(1);
    let pod = tenant.member(SITE, "get pods --output jsonpath={.items[0].metadata.name}").text();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    let path =
        format!("/api/v1/namespaces/{}/pods/{pod}/eviction", labels::member_namespace(&tenant.namespace));
    kubectl(SITE, &format!("create --raw {path} --filename -")).stdin(eviction.to_string()).text();
    tenant.member(SITE, &format!("wait pod/{pod} --for delete --timeout 240s")).text();
    tenant.open_gate(SITE);
    run.succeeded();
}

#[test]
fn a_replica_whose_objects_were_deleted_is_made_again() {
    let tenant = Tenant::new("remade");
    tenant.put(SITE, "here", "");
    tenant.put("us-east", "there", "");
    let run = tenant.submit("w", json!({
        "datasets": [anchor("here", SITE), anchor("there", "us-east"), result("size", SITE)],
        "tasks": [
            task("make", "yes | head -c 100000 >/stowage/out/bulk", json!({"inputs": ["here"], "outputs": ["bulk"]})),
            task("hold", GATE, json!({"inputs": ["there"], "after": ["make"]})),
            task("count", "wc -c </stowage/in/bulk >/stowage/out/size",
                json!({"inputs": ["here", "bulk"], "outputs": ["size"], "after": ["hold"], "isolate": true})),
        ],
    }));
    run.wait("the dataset", |status| status.progress == "1/3");
    rclone(&format!("delete --min-size 100000B {SITE}:{}/.stowage", tenant.namespace)).text();
    tenant.open_gate("us-east");
    run.succeeded();
    assert_eq!(tenant.get(SITE, "size"), b"100000\n");
    assert!(run.events("DataLost")[0].contains("bulk"));
}

#[test]
fn data_stays_for_a_reader_that_retries_and_a_source_that_was_replaced_is_read_anew() {
    let tenant = Tenant::new("reread");
    tenant.put("us-east", "here", "");
    // The retry has a fresh pod, and so reads both inputs from the store.
    let last = "test $STOWAGE_ATTEMPT = 2; cmp /stowage/in/far /stowage/in/made; head -c 3 /stowage/in/far";
    for text in ["old", "new"] {
        tenant.put(SITE, "far", text.repeat(10_000));
        let retrying =
            json!({"inputs": ["here", "far", "made"], "outputs": [text], "retries": 1, "isolate": true});
        let spec = json!({
            "datasets": [source("far", SITE), anchor("here", "us-east"), result(text, "us-east")],
            "tasks": [
                task("make", "cp /stowage/in/far /stowage/out/made", json!({"inputs": ["far"], "outputs": ["made"]})),
                task("read", &format!("{last} >/stowage/out/{text}"), retrying),
            ],
        });
        tenant.submit(text, spec).succeeded();
        assert_eq!(tenant.get("us-east", text), text.as_bytes());
    }
}

#[test]
fn the_status_stays_small_however_many_tasks_fail_and_whatever_they_print() {
    let tenant = Tenant::new("bounds");
    let names: Vec<_> = (0..2000).map(|index| format!("d{index}")).collect();
    let loud = "head -c 100000 /dev/zero | tr '\\0' x; exit 1";
    let mut tasks: Vec<_> = (0..40)
        .map(|index| task(&format!("loud-{index}"), loud, json!({"retries": 1, "runtime": "10ms"})))
        .collect();
    tasks.extend([
        task("many", "cd /stowage/out; seq 0 1999 | sed s/^/d/ | xargs touch", json!({"outputs": names})),
        task(
            "count",
            "ls /stowage/in | wc -l >/stowage/out/count",
            json!({"inputs": names, "outputs": ["count"]}),
        ),
    ]);
    let status = tenant.submit("w", json!({"datasets": [result("count", SITE)], "tasks": tasks})).failed();
    assert_eq!((status.tasks.unwrap().failed, tenant.get(SITE, "count")), (40, b"2000\n".to_vec()));
    let size = serde_json::to_vec(&status).unwrap().len();
    assert!(size < 16 << 10, "the status takes {size} bytes");
}
