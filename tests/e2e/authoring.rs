//! Parameters, lists and scripts, expanded by the hub.

use serde_json::json;

use crate::harness::{Tenant, stowage, wait_until};

#[test]
fn values_reach_a_script_byte_for_byte_where_its_selector_says() {
    let tenant = Tenant::new("values");
    let value = "$(id) `id` \"'; {{item}} $HOME \\n\n é*";
    let spec = json!({
        "parameters": {"text": value},
        "lists": {"item": {"range": "1..2"}},
        "defaults": {"image": "busybox:1.37", "dataCenterSelector": {"matchLabels": {"jurisdiction": "eu"}}},
        "datasets": [{"name": "out-{{item}}", "destination": {"dataCenter": "us-east", "path": "{{item}}.txt"}}],
        "tasks": [{
            "name": "write", "forEach": ["item"], "outputs": ["out-{{item}}"], "args": ["{{text}}"],
            "script": r#"printf '%s|%s' "$text" "$1" >"/stowage/out/out-$item""#,
        }],
    });
    let run = tenant.submit("values", spec);
    run.succeeded();
    assert_eq!(tenant.get("us-east", "2.txt"), format!("{value}|{value}").as_bytes());
    assert_eq!(tenant.sites_with_pods(), ["eu-central"]);
    for (field, edit) in [
        ("parameters", json!({"text": "other"})),
        ("lists", json!({"item": {"range": "1..3"}})),
        ("defaults", json!({"image": "other"})),
        ("templates", json!([{"name": "other"}])),
    ] {
        let patch =
            run.kubectl("patch", "--type merge --patch").arg(json!({"spec": {field: edit}}).to_string());
        patch.assert_refused(&format!("spec.{field} cannot change"));
    }
}

#[test]
fn a_refused_fan_out_is_admitted_once_its_parameter_is_corrected() {
    let tenant = Tenant::new("corrected");
    let spec = |count: &str| {
        json!({
            "parameters": {"count": count},
            "lists": {"item": {"range": "1..{{count}}"}},
            "tasks": [{"name": "nothing", "forEach": ["item"], "image": "busybox:1.37", "script": "true"}],
        })
    };
    assert!(tenant.submit("w", spec("1000000000")).failed().message.contains("at most 200000 items"));
    let run = tenant.submit("w", spec("3"));
    wait_until("the corrected run", || run.status().progress == "3/3");
}

#[test]
fn a_failed_run_expires_though_it_keeps_data_for_a_retry() {
    let tenant = Tenant::new("expiry");
    tenant.apply(
        "w",
        "{ttlAfterFinished: 1s, defaults: {image: 'busybox:1.37'}, tasks: [
            {name: a, outputs: [x], script: 'touch /stowage/out/x'}, {name: b, inputs: [x], script: 'false'}]}",
    );
    wait_until("the Workflow to expire", || tenant.kubectl("get workflows.stowage.dev").items().is_empty());
    wait_until("its failure to be on record", || tenant.run("w").events("Failed").len() == 1);
}

#[test]
fn an_imported_argo_pipeline_passes_its_artifacts_and_values() {
    let tenant = Tenant::new("argo");
    tenant.kubectl("apply --filename -").stdin(stowage("import tests/cli/pipeline.argo.yaml").text()).text();
    assert_eq!(tenant.run("pipeline").succeeded().progress, "6/6");
}

#[test]
fn a_value_that_cannot_be_passed_fails_its_reader_alone() {
    let tenant = Tenant::new("large-value");
    let run = tenant.apply(
        "w",
        "{defaults: {image: 'busybox:1.37'}, tasks: [
            {name: a, outputs: [x], paths: {x: /tmp/a/x}, script: 'head -c 70000 /dev/zero >/tmp/a/x'},
            {name: b, inputs: [x], env: [{name: X, valueFrom: {dataset: x}}], script: 'true'},
            {name: c, inputs: [x], paths: {x: /tmp/x}, command: [no-such-program]},
            {name: d, inputs: [x], paths: {x: /tmp/x}, script: 'test -s /tmp/x'}]}",
    );
    let status = run.failed();
    assert_eq!(status.progress, "2/4");
    assert!(
        status.failures.iter().any(|failure| failure.message.contains("larger than 64 KiB")),
        "{status:#?}"
    );
}
