//! Workflows that are refused before anything is spent.

use serde_json::{Value, json};

use crate::harness::specs::{anchor, result, source, task};
use crate::harness::{SITES, Tenant, stowage, wait_until};

fn plain(name: &str, more: Value) -> Value {
    task(name, "true", more)
}

#[test]
fn each_fault_is_named_as_the_command_line_names_it() {
    let tenant = Tenant::new("refusals");
    let cases = [
        (
            "there is a cycle",
            json!({"tasks": [plain("a", json!({"after": ["b"]})), plain("b", json!({"after": ["a"]}))]}),
        ),
        ("there is no task \"ghost\"", json!({"tasks": [plain("a", json!({"after": ["ghost"]}))]})),
        ("there is no dataset \"ghost\"", json!({"tasks": [plain("a", json!({"inputs": ["ghost"]}))]})),
        (
            "two writers",
            json!({"tasks": [plain("a", json!({"outputs": ["x"]})), plain("b", json!({"outputs": ["x"]}))]}),
        ),
        ("fits no pool", json!({"tasks": [plain("a", json!({"resources": {"requests": {"cpu": 999}}}))]})),
        (
            "leaves the namespace",
            json!({
                "datasets": [{"name": "x", "source": {"dataCenter": "us-east", "path": "../other/x"}}],
                "tasks": [plain("a", json!({"inputs": ["x"]}))],
            }),
        ),
        (
            "there is no DataCenter \"mars\"",
            json!({"datasets": [source("x", "mars")], "tasks": [plain("a", json!({"inputs": ["x"]}))]}),
        ),
        (
            "goal.deadline of 1m cannot be met",
            json!({"goal": {"deadline": "1m"}, "tasks": [plain("a", json!({"runtime": "1h"}))]}),
        ),
        (
            "goal.budget of 0.0001 cannot be met",
            json!({"goal": {"budget": 0.0001}, "tasks": [plain("a", json!({"runtime": "1h"}))]}),
        ),
        ("there is no strategy", json!({"strategy": "luck", "tasks": [plain("a", json!({}))]})),
    ];
    for (index, (cause, spec)) in cases.into_iter().enumerate() {
        let run = tenant.submit(&format!("w{index}"), spec);
        let status = run.failed();
        assert!(status.message.contains(cause), "{status:?}");
        assert_eq!(status.cost.unwrap().total, 0.0);
        stowage("plan -f examples/sites -f -")
            .stdin(run.kubectl("get", "--output yaml").bytes())
            .assert_refused(cause);
    }
    assert!(tenant.sites_with_pods().is_empty());
}

#[test]
fn a_missing_source_is_refused_and_the_mended_workflow_runs() {
    let tenant = Tenant::new("missing");
    tenant.put("eu-central", "right", "here");
    let spec = |path: &str| {
        json!({
            "datasets": [{"name": "reads", "source": {"dataCenter": "eu-central", "path": path}}],
            "tasks": [plain("a", json!({"inputs": ["reads"]}))],
        })
    };
    let run = tenant.submit("w", spec("wrong"));
    let message = run.failed().message;
    assert!(message.contains("\"reads\": its source is missing in eu-central"), "{message}");
    assert!(SITES.iter().all(|site| tenant.member(site, "get taskbindings").items().is_empty()));

    tenant.submit("w", spec("right"));
    wait_until("the edit to be taken up", || run.status().observed_generation == Some(2));
    run.succeeded();
}

#[test]
fn a_destination_that_is_taken_is_replaced_only_when_asked() {
    let tenant = Tenant::new("taken");
    tenant.put("us-west", "out", "precious");
    let spec = |overwrite: bool| {
        json!({
            "datasets": [{"name": "out", "destination": {"dataCenter": "us-west", "path": "out", "overwrite": overwrite}}],
            "tasks": [task("a", "printf new >/stowage/out/out", json!({"outputs": ["out"]}))],
        })
    };
    let message = tenant.submit("careful", spec(false)).failed().message;
    for once in ["dataset \"out\"", "already taken", "overwrite: true"] {
        assert_eq!(message.matches(once).count(), 1, "{message}");
    }
    assert_eq!((tenant.get("us-west", "out"), tenant.sites_with_pods()), (b"precious".to_vec(), vec![]));
    tenant.submit("bold", spec(true)).succeeded();
    assert_eq!(tenant.get("us-west", "out"), b"new");
}

#[test]
fn a_live_run_keeps_others_off_its_destination_and_its_source() {
    let tenant = Tenant::new("clash");
    tenant.put("us-east", "in", "x");
    let slow = task("slow", "sleep 600", json!({"inputs": ["in"], "outputs": ["out"]}));
    tenant
        .submit(
            "first",
            json!({"datasets": [anchor("in", "us-east"), result("out", "us-east")], "tasks": [slow]}),
        )
        .running(1);
    for (name, path) in [("same", "out"), ("below", "out/part"), ("source", "in")] {
        let message = tenant.submit(name, json!({
            "datasets": [{"name": "x", "destination": {"dataCenter": "us-east", "path": path, "overwrite": true}}],
            "tasks": [plain("a", json!({"outputs": ["x"]}))],
        })).failed().message;
        assert!(message.contains("already taken") && message.contains("Workflow first"), "{message}");
    }
}

#[test]
fn a_workflow_that_cannot_be_parsed_is_refused_and_stalls_no_other() {
    let tenant = Tenant::new("malformed");
    let run = tenant.submit(
        "bad",
        json!({"datasets": [{"name": "x", "size": {"a": 1}}], "tasks": [plain("a", json!({}))]}),
    );
    assert!(run.failed().message.contains("quantity"));
    tenant.submit("good", json!({"tasks": [plain("a", json!({}))]})).succeeded();
}
