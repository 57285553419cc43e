//! A Workflow's budget and its namespace's, with real pods.

use serde_json::{Value, json};
use stowage::api::{Phase, WorkflowStatus, labels};

use crate::harness::specs::{anchor, result, task};
use crate::harness::{HUB, Run, Tenant, await_sites, kubectl, wait_until};

#[track_caller]
pub fn suspended(run: &Run, reason: &str) -> WorkflowStatus {
    run.wait(reason, |status| {
        status.phase == Some(Phase::Suspended)
            && status.conditions.get("Succeeded").is_some_and(|condition| condition.reason == reason)
    })
}

pub fn set_monthly_budget(tenant: &Tenant, budget: impl std::fmt::Display) {
    let annotation = format!("{}={budget}", labels::MONTHLY_BUDGET);
    kubectl(HUB, &format!("annotate --overwrite namespace {} {annotation}", tenant.namespace)).text();
}

fn one_task(script: &str) -> Value {
    json!({"tasks": [task("a", script, json!({}))]})
}

#[test]
fn a_task_that_overruns_is_stopped_within_the_budget_and_a_raise_resumes_the_run() {
    let tenant = Tenant::new("budget");
    tenant.put("us-west", "west", "");
    // A running pod keeps the environment that it started with, so only the attempt after the raise ends.
    let set_pause = |seconds: u32| {
        tenant.kubectl("delete secret pause --ignore-not-found").text();
        tenant.kubectl(&format!("create secret generic pause --from-literal PAUSE={seconds}")).text();
    };
    set_pause(3600);
    let stamp = "cat /proc/sys/kernel/random/uuid | tee /stowage/out/early >/stowage/out/id";
    let env = json!([{"name": "PAUSE", "valueFrom": {"secretKeyRef": {"name": "pause", "key": "PAUSE"}}}]);
    let mut spec = json!({
        "datasets": [anchor("west", "us-west"), result("early", "us-west"), result("late", "us-west")],
        "tasks": [
            task("stamp", stamp, json!({"inputs": ["west"], "outputs": ["early", "id"]})),
            task("pause", "sleep $PAUSE; cp /stowage/in/id /stowage/out/late", json!({"inputs": ["id", "west"], "outputs": ["late"], "env": env})),
        ],
    });
    let planned = tenant.submit("w", spec.clone()).running(1).plan.unwrap().cost.total;
    // The plan pays for the billing minimum of a minute.
    let budget = planned * 1.25;
    spec["goal"] = json!({"budget": budget});
    let run = tenant.submit("w", spec.clone());

    assert!(suspended(&run, "OverBudget").message.contains("raise spec.goal.budget"));
    wait_until("the pods to go", || tenant.member("us-west", "get pods").items().is_empty());
    let status = run.wait("no running task", |status| status.tasks.unwrap().running == 0);
    assert!(status.cost.unwrap().total <= budget, "{status:#?} is above {budget}");
    assert_eq!(status.tasks.unwrap().succeeded, 1);
    let early = tenant.get("us-west", "early");

    set_pause(0);
    spec["goal"] = json!({"budget": 1});
    tenant.submit("w", spec).succeeded();
    assert_eq!(tenant.get("us-west", "late"), early);
}

#[test]
fn a_monthly_budget_counts_deleted_workflows_across_a_restart() {
    let tenant = Tenant::exclusive("monthly");
    let first = tenant.submit("first", one_task("true"));
    let cost = first.succeeded().cost.unwrap().total;
    first.delete();
    set_monthly_budget(&tenant, cost * 1.5);
    kubectl(HUB, "--namespace stowage rollout restart deployment stowage-hub").text();
    kubectl(HUB, "--namespace stowage rollout status deployment stowage-hub").text();

    let second = tenant.submit("second", one_task("true"));
    let status = suspended(&second, "OverMonthlyBudget");
    assert!(status.message.contains("monthly budget"), "{}", status.message);
    tenant.neighbour("other").submit("w", one_task("true")).succeeded();
    assert_eq!(second.status().cost.unwrap().total, 0.0);

    set_monthly_budget(&tenant, cost * 2.5);
    second.succeeded();
    await_sites();
}

#[test]
fn a_run_waits_while_another_has_set_the_months_money_aside() {
    let tenant = Tenant::new("reserve");
    set_monthly_budget(&tenant, "lots");
    let long = tenant.submit("long", json!({"tasks": [task("a", "sleep 3600", json!({"runtime": "1h"}))]}));
    let status = suspended(&long, "OverMonthlyBudget");
    assert!(status.message.contains(labels::MONTHLY_BUDGET), "{}", status.message);

    set_monthly_budget(&tenant, status.plan.unwrap().cost.total * 1.01);
    long.running(1);
    let short = tenant.submit("short", one_task("true"));
    suspended(&short, "OverMonthlyBudget");
    long.delete();
    short.succeeded();
}
