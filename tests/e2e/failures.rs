//! Tasks that fail, and what the user can do to a run.

use serde_json::json;
use stowage::api::{FailureReason, Phase};

use crate::harness::specs::{anchor, result, task};
use crate::harness::{SITES, Tenant, wait_until};

fn has_no_pods(tenant: &Tenant) -> bool {
    SITES.iter().all(|site| tenant.member(site, "get pods").items().is_empty())
}

#[test]
fn a_failure_is_named_once_the_other_branches_have_finished() {
    let tenant = Tenant::new("failure");
    let run = tenant.submit("w", json!({
        "datasets": [result("kept", "us-east"), result("never", "us-east")],
        "tasks": [
            task("broken step", "echo first; echo the last words >&2; exit 7", json!({"outputs": ["half"]})),
            task("dependant", "touch /stowage/out/never", json!({"inputs": ["half"], "outputs": ["never"]})),
            task("bystander", "sleep 4; echo done >/stowage/out/kept", json!({"outputs": ["kept"]})),
        ],
    }));
    let status = run.failed();
    let (failure, tasks) = (&status.failures[0], status.tasks.unwrap());
    assert_eq!(
        (&*failure.task, failure.reason, failure.exit_code),
        ("broken step", FailureReason::Error, Some(7))
    );
    assert!(
        failure.last_lines.contains("first") && failure.last_lines.contains("the last words"),
        "{failure:?}"
    );
    assert!(
        ["\"broken step\"", "exit code 7"].iter().all(|part| status.message.contains(part)),
        "{status:?}"
    );
    assert_eq!((tasks.succeeded, tasks.failed, tasks.skipped), (1, 1, 1));
    assert_eq!(tenant.get("us-east", "kept"), b"done\n");
    assert!(!tenant.objects("us-east").contains(&"never".to_owned()));
    assert!(status.conditions.is_true("Failed") && status.cost.unwrap().compute > 0.0);
}

#[test]
fn fail_fast_stops_the_other_branches() {
    let tenant = Tenant::new("fail-fast");
    let tasks = [task("broken", "sleep 1; exit 1", json!({})), task("long", "sleep 600", json!({}))];
    let status = tenant.submit("w", json!({"failFast": true, "tasks": tasks})).failed();
    assert_eq!(status.progress, "0/2");
    wait_until("the pods to go", || has_no_pods(&tenant));
}

#[test]
fn a_failed_run_is_retried_from_where_it_stopped() {
    let tenant = Tenant::new("retry");
    tenant.kubectl("create configmap switch --from-literal code=1").text();
    let env = json!([{"name": "CODE", "valueFrom": {"configMapKeyRef": {"name": "switch", "key": "code"}}}]);
    let run = tenant.submit("w", json!({
        "datasets": [result("stamp", "us-east"), result("echo", "us-east")],
        "tasks": [
            task("first", "cat /proc/sys/kernel/random/uuid | tee /stowage/out/stamp >/stowage/out/id", json!({"outputs": ["stamp", "id"]})),
            task("second", "cp /stowage/in/id /stowage/out/echo; exit $CODE", json!({"inputs": ["id"], "outputs": ["echo"], "env": env})),
        ],
    }));
    run.failed();
    let stamp = tenant.get("us-east", "stamp");
    tenant.kubectl(r#"patch configmap switch --patch {"data":{"code":"0"}}"#).text();
    run.kubectl("annotate", "stowage.dev/retry=1").text();
    wait_until("the retry to be taken up", || run.status().observed_retry == "1");
    run.succeeded();
    assert_eq!((tenant.get("us-east", "stamp"), tenant.get("us-east", "echo")), (stamp.clone(), stamp));
}

#[test]
fn a_cancelled_run_stops_and_keeps_its_status() {
    let tenant = Tenant::new("cancel");
    let run = tenant.submit("w", json!({"tasks": [task("quick", "true", json!({})), task("long", "sleep 600", json!({"after": ["quick"]}))]}));
    run.wait("the long task", |status| status.progress == "1/2");
    run.kubectl("annotate", "stowage.dev/cancel=true").text();
    let status = run.wait("its end", |status| status.phase == Some(Phase::Cancelled));
    assert!(status.progress == "1/2" && status.cost.unwrap().total > 0.0, "{status:?}");
    wait_until("the pods to go", || has_no_pods(&tenant));

    // A retry that is asked for first waits until the cancellation is lifted.
    run.kubectl("annotate", "stowage.dev/retry=1").text();
    run.kubectl("patch", r#"--type merge --patch {"spec":{"priority":1}}"#).text();
    wait_until("the hub to see both", || run.status().observed_generation == Some(2));
    run.kubectl("annotate", "stowage.dev/cancel-").text();
    wait_until("the retry to be taken up", || run.status().observed_retry == "1");
    assert_eq!(run.running(1).progress, "1/2");
}

#[test]
fn a_retry_does_not_replace_what_someone_else_has_put_at_the_destination() {
    let tenant = Tenant::new("retry-taken");
    let run = tenant.submit(
        "w",
        json!({
            "datasets": [result("out", "us-east")],
            "tasks": [task("only", "sleep 3; echo ours >/stowage/out/out", json!({"outputs": ["out"]}))],
        }),
    );
    run.wait("a plan", |status| status.plan.is_some());
    tenant.put("us-east", "out", "theirs");
    run.failed();
    run.kubectl("annotate", "stowage.dev/retry=1").text();
    wait_until("the retry to be taken up", || run.status().observed_retry == "1");
    assert!(run.failed().message.contains("already taken"));
    assert_eq!(tenant.get("us-east", "out"), b"theirs");
}

#[test]
fn a_secret_that_goes_missing_is_waited_for_and_not_held_against_the_site() {
    let tenant = Tenant::new("secret-gone");
    let create = || tenant.kubectl("create secret generic key --from-literal value=1").text();
    create();
    let env = json!([{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "key", "key": "value"}}}]);
    let tasks = [task("only", "test $KEY = 1", json!({"env": env}))];
    let run = tenant.submit("w", json!({"suspend": true, "tasks": tasks}));
    run.wait("admission", |status| status.phase == Some(Phase::Suspended));
    tenant.kubectl("delete secret key").text();
    run.kubectl("patch", r#"--type merge --patch {"spec":{"suspend":false}}"#).text();
    wait_until("a warning", || run.events("MissingSecret").iter().any(|note| note.contains("\"key\"")));
    assert!(!run.status().message.contains("is not ready"));
    create();
    assert_eq!(run.succeeded().plan.unwrap().replans, 0);
}

#[test]
fn a_suspended_run_lets_its_tasks_finish_gives_up_its_pods_and_resumes() {
    let tenant = Tenant::new("suspend");
    tenant.put("us-west", "here", "");
    let run = tenant.submit("w", json!({
        "datasets": [anchor("here", "us-west"), result("end", "us-west")],
        "tasks": [
            task("first", "sleep 8; echo kept >/stowage/out/middle", json!({"inputs": ["here"], "outputs": ["middle"]})),
            task("second", "cp /stowage/in/middle /stowage/out/end", json!({"inputs": ["middle"], "outputs": ["end"]})),
        ],
    }));
    run.running(1);
    run.kubectl("patch", r#"--type merge --patch {"spec":{"suspend":true}}"#).text();
    run.wait("a pause", |status| status.phase == Some(Phase::Suspended) && status.progress == "1/2");
    wait_until("the pods to go", || has_no_pods(&tenant));
    assert_eq!(run.status().progress, "1/2");

    let edit = r#"--type json --patch [{"op":"replace","path":"/spec/tasks/1/image","value":"other"}]"#;
    run.kubectl("patch", edit).assert_refused("spec.tasks cannot change once the run has started");
    run.kubectl("patch", r#"--type merge --patch {"spec":{"suspend":false,"goal":{"deadline":"1h"}}}"#)
        .text();
    run.succeeded();
    assert_eq!(tenant.get("us-west", "end"), b"kept\n");
}
