//! What a real API server accepts and refuses, by the CRDs' schemas and CEL rules.

use crate::harness::{Cmd, HUB, kubectl};

fn dry_run(kind: &str, spec: &str) -> Cmd {
    let manifest =
        format!("apiVersion: stowage.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: dry}}\nspec: {spec}");
    kubectl(HUB, "create --dry-run=server --filename -").stdin(manifest)
}

fn task(fields: &str) -> Cmd {
    dry_run("Workflow", &format!("{{tasks: [{{name: a, {fields}}}]}}"))
}

#[test]
fn numbers_are_accepted_as_people_write_them() {
    task("resources: {requests: {cpu: 0.5, memory: 1000000}}, runtime: 1h30m").text();
    task("resources: {requests: {cpu: 500m, memory: 1.5Gi}}, timeout: 0.25s").text();
}

#[test]
fn a_bad_workflow_is_refused_with_the_field_at_fault() {
    dry_run("Workflow", "{tasks: []}").assert_refused("spec.tasks");
    dry_run("Workflow", "{tasks: [{name: ''}]}").assert_refused("spec.tasks[0].name");
    task("retries: -1").assert_refused("spec.tasks[0].retries");
    task("runtime: soon").assert_refused("spec.tasks[0].runtime");
    task("imgae: busybox").assert_refused("unknown field \"spec.tasks[0].imgae\"");
    for (goal, field) in
        [("budget: -1", "budget"), ("reliability: 1.5", "reliability"), ("minimize: Fun", "minimize")]
    {
        let workflow = dry_run("Workflow", &format!("{{goal: {{{goal}}}, tasks: [{{name: a}}]}}"));
        workflow.assert_refused(&format!("spec.goal.{field}"));
    }
}

#[test]
fn a_task_cannot_ask_for_the_host() {
    for field in ["securityContext: {privileged: true}", "hostNetwork: true", "serviceAccountName: default"] {
        task(field).assert_refused("unknown field");
    }
}

#[test]
fn a_bad_site_is_refused_with_the_field_at_fault() {
    let site = |fields| dry_run("DataCenter", &format!("{{provider: aws, {fields}}}"));
    site("storage: {url: 's3://b', secretRef: {name: s}}").text();
    site("storage: {url: 'file:///data'}").assert_refused("spec.storage.url");
    site("storage: {url: 's3://b', secretRef: {name: s}, workloadIdentity: true}").assert_refused("not both");
    site("storage: {url: 's3://b'}, links: [{to: a}, {to: a}]").assert_refused("spec.links[1]: Duplicate");
    site("storage: {url: 's3://b'}, bandwidthMbps: 0").assert_refused("spec.bandwidthMbps");
    dry_run("CloudProvider", "{transfer: {egressPricePerGiB: -1}}").assert_refused("egressPricePerGiB");
}

#[test]
fn kubectl_explain_describes_fields() {
    assert!(kubectl(HUB, "explain swf.spec.tasks.inputs").text().contains("/stowage/in"));
}
