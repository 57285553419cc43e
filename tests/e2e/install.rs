//! The chart: its values, and what upgrading and uninstalling keep.

use std::fs;
use std::path::Path;

use crate::harness::{Cmd, HUB, Tenant, await_sites, kubectl};

const CHART: &str = "charts/stowage";

fn helm(arguments: &str) -> Cmd {
    Cmd::new("helm").words(&format!("--kube-context {HUB} --namespace stowage {arguments}"))
}

fn template(values: &str) -> Cmd {
    helm(&format!("template stowage {CHART} --kube-version 1.34.0 --set {values}"))
}

fn install(chart: &Path, values: &str) {
    helm("upgrade --install stowage --force-conflicts --values -").arg(chart).stdin(values).text();
    kubectl(HUB, "--namespace stowage rollout status deployment --timeout 240s").text();
}

#[test]
fn the_chart_installs_the_hub_the_agent_or_both() {
    for (hub, agent) in [(true, true), (true, false), (false, true)] {
        let manifests = template(&format!("hub.enabled={hub},agent.enabled={agent}")).text();
        assert_eq!((manifests.contains("args: [hub]"), manifests.contains("args: [agent]")), (hub, agent));
    }
    template("hub.enabled=false,agent.enabled=false").assert_refused("enable hub.enabled");
}

#[test]
fn only_the_dashboards_go_to_grafanas_namespace() {
    let manifests = template("monitoring.dashboards.namespace=grafana,monitoring.alerts.enabled=true").text();
    let moved = manifests.split("---").filter(|object| object.contains("namespace: \"grafana\""));
    assert_eq!(Vec::from_iter(moved.map(|object| object.contains("kind: ConfigMap"))), [true; 3]);
}

#[test]
fn a_misspelt_or_mistyped_value_is_refused() {
    template("hub.replica=2").assert_refused("replica");
    template("hub.replicas=many").assert_refused("replicas");
    template("image.pullPolicy=Sometimes").assert_refused("pullPolicy");
}

#[test]
fn the_hub_and_the_agent_run_under_restricted_pod_security() {
    let _turn = Tenant::new("restricted");
    let namespace = kubectl(HUB, "get namespace stowage --output json").json();
    assert_eq!(namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"], "restricted");
    kubectl(HUB, "--namespace stowage wait deployment stowage-hub stowage-agent --for condition=Available")
        .text();
}

#[test]
fn an_upgrade_in_mid_run_brings_new_crds_and_uninstalling_keeps_workflows_and_data() {
    let tenant = Tenant::exclusive("upgrade");
    let values = helm("get values stowage --output yaml").text();
    let run = tenant.apply(
        "steady",
        "
        datasets: [{name: out, destination: {dataCenter: us-east, path: out}}]
        tasks: [{name: a, image: 'busybox:1.37', command: [sh, -c, 'sleep 10; echo kept >/stowage/out/out'], outputs: [out]}]
        ",
    );
    run.wait("a running task", |status| {
        status.tasks.is_some_and(|tasks| tasks.running + tasks.succeeded > 0)
    });

    let directory = tempfile::tempdir().unwrap();
    let newer = directory.path().join("chart");
    Cmd::new("cp").arg("-r").arg(CHART).arg(&newer).text();
    let file = newer.join("files/crds/workflows.yaml");
    let mut crd: serde_json::Value = serde_saphyr::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
    let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";
    crd.pointer_mut(status).unwrap()["novelty"] = serde_json::json!({"type": "string"});
    fs::write(file, crd.to_string()).unwrap();
    install(&newer, &values);
    let installed = kubectl(HUB, "get crd workflows.stowage.dev --output json").json();
    assert_eq!(installed.pointer(status).unwrap()["novelty"]["type"], "string");

    helm("uninstall stowage --wait --cascade foreground").text();
    let survived = run.kubectl("get", "").outcome();
    install(Path::new(CHART), &values);
    await_sites();
    survived.unwrap();
    run.succeeded();
    assert_eq!(tenant.get("us-east", "out"), b"kept\n");
}
