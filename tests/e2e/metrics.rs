//! What Prometheus has after real runs, and what the dashboards make of it.

use serde_json::{Value, json};

use crate::budgets::{set_monthly_budget, suspended};
use crate::harness::specs::{anchor, result, task};
use crate::harness::{Cmd, HUB, Tenant, eventually, kubectl, prometheus, wait_until};

const MIB: usize = 1 << 20;

/// As the chart has installed them.
fn dashboards() -> Vec<Value> {
    let maps = kubectl(HUB, "--namespace stowage get configmaps --selector grafana_dashboard=1").items();
    let files = maps.iter().flat_map(|map| map["data"].as_object().unwrap().values());
    files.map(|file| serde_json::from_str(file.as_str().unwrap()).unwrap()).collect()
}

/// The queries of a dashboard's panels and variables.
fn queries(dashboard: &Value) -> Vec<String> {
    let list = |value: &Value| value.as_array().unwrap().clone();
    let targets = list(&dashboard["panels"]).into_iter().flat_map(|panel| list(&panel["targets"]));
    let variables = list(&dashboard["templating"]["list"]).into_iter().filter_map(|variable| {
        let arguments = variable["query"].as_str()?.strip_prefix("label_values(")?.strip_suffix(')')?;
        let (series, label) = arguments.rsplit_once(", ")?;
        Some(format!("count(group by ({label}) ({series}) unless on ({label}) vector(1))"))
    });
    targets.map(|target| target["expr"].as_str().unwrap().to_owned()).chain(variables).collect()
}

#[track_caller]
fn await_value(query: &str, expected: f64) {
    let agrees = |value: f64| (value - expected).abs() <= 1e-8;
    wait_until(&format!("{query} to be {expected}"), || prometheus(query).is_some_and(agrees));
}

#[test]
fn every_panel_has_data_after_real_runs_and_agrees_with_their_status() {
    let tenant = Tenant::new("metrics");
    set_monthly_budget(&tenant, 1);
    tenant.put("us-west", "west", "");
    let write = format!("sleep 6; head -c {MIB} /dev/urandom >/stowage/out/out");
    let run = tenant.submit(
        "w",
        json!({
            "goal": {"budget": 0.5, "deadline": "1h"},
            "datasets": [anchor("west", "us-west"), result("out", "eu-central")],
            "tasks": [task("a", &write, json!({"inputs": ["west"], "outputs": ["out"]}))],
        }),
    );
    let failing = tenant.submit("failing", json!({"tasks": [task("a", "false", json!({"retries": 1}))]}));
    let dear = tenant.submit("dear", json!({"tasks": [task("a", "true", json!({"runtime": "100h"}))]}));
    suspended(&dear, "OverMonthlyBudget");
    let (failed, cost) = (failing.failed().cost.unwrap(), run.succeeded().cost.unwrap());

    let own = format!("tenant=\"{}\"", tenant.namespace);
    await_value(&format!("stowage_workflow_metered_cost{{{own}, workflow=\"w\"}}"), cost.total);
    await_value(&format!("stowage_tenant_month_cost{{{own}}}"), cost.total + failed.total);
    await_value(
        &format!("stowage_cost_total{{{own}, kind=\"transfer\", datacenter=\"us-west\"}}"),
        cost.transfer,
    );
    // A new tenant's first spending is a rise from 0, which `increase` can see.
    await_value(
        &format!("resets(stowage_cost_total{{{own}}}[1h]) + min_over_time(stowage_cost_total[1h])"),
        0.0,
    );

    let values = [
        ("$tenant", tenant.namespace.as_str()),
        ("$workflow", "w"),
        ("$datacenter", ".*"),
        ("$__range", "1h"),
        ("$__rate_interval", "10m"),
    ];
    let fill =
        |query: &str| values.iter().fold(query.to_owned(), |query, (name, value)| query.replace(name, value));
    let dashboards = dashboards();
    assert_eq!(dashboards.len(), 3);
    for query in dashboards.iter().flat_map(queries).map(|query| fill(&query)) {
        eventually(&format!("data for {query}"), || prometheus(&query).filter(|value| value.is_finite()));
    }
    let mut panels = dashboards.iter().flat_map(|dashboard| dashboard["panels"].as_array().unwrap());
    let spent = panels.find(|panel| panel["title"] == "Spent").unwrap()["targets"][0]["expr"].as_str();
    await_value(&fill(spent.unwrap()), cost.total + failed.total);

    for run in [run, failing, dear] {
        run.delete();
    }
    wait_until("the Workflows' series to go", || prometheus(&format!("{{{own}, workflow!=\"\"}}")).is_none());
    tenant.await_cost_metric(cost.total + failed.total);
}

#[test]
fn a_kept_log_costs_its_namespace_until_the_workflow_is_deleted() {
    let tenant = Tenant::new("kept");
    let run =
        tenant.submit("w", json!({"tasks": [task("a", "head -c 9000 /dev/urandom | base64", json!({}))]}));
    run.succeeded();
    let query = format!("stowage_cost_total{{tenant=\"{}\", kind=\"storage\"}}", tenant.namespace);
    let first = eventually("the journal to cost something", || prometheus(&query).filter(|&cost| cost > 0.0));
    assert!(prometheus("stowage_datacenter_stored_bytes{content=\"journals\"}").unwrap() >= 9000.0);
    run.delete();
    wait_until("its last seconds to be counted", || prometheus(&query).is_some_and(|cost| cost > first));
}

#[test]
fn the_hubs_metrics_follow_prometheuss_conventions() {
    let tenant = Tenant::new("conventions");
    tenant
        .submit(
            "w",
            json!({"goal": {"budget": 1, "deadline": "1h"}, "tasks": [task("a", "true", json!({}))]}),
        )
        .succeeded();
    let text =
        kubectl(HUB, "get --raw /api/v1/namespaces/stowage/services/stowage-hub:metrics/proxy/metrics")
            .text();
    assert!(text.contains(&tenant.namespace));
    Cmd::new("promtool").words("check metrics").stdin(text).text();
}

#[test]
fn the_chart_can_add_a_service_monitor_and_the_alerts() {
    let values = "monitoring.serviceMonitor.enabled=true,monitoring.alerts.enabled=true";
    let template = format!("template stowage charts/stowage --kube-version 1.34.0 --set {values}");
    let objects: Vec<Value> = serde_saphyr::from_multiple(&Cmd::new("helm").words(&template).text()).unwrap();
    let named = |kind: &str, name: &str| {
        objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()
    };
    let rules: Value =
        serde_saphyr::from_str(include_str!("../../charts/stowage/files/alerts.yaml")).unwrap();
    assert_eq!(named("PrometheusRule", "stowage-alerts")["spec"], rules);

    let (monitor, service) =
        (&named("ServiceMonitor", "stowage-hub")["spec"], named("Service", "stowage-hub"));
    assert_eq!(monitor["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    for (label, value) in monitor["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(service["metadata"]["labels"][label], *value);
    }
}
