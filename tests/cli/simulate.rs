//! `simulate`, on the example sites.

use serde_json::{Value, json};

use crate::stowage;

fn simulate(flags: &str) -> Value {
    let spec = json!({"goal": {"budget": 0.2, "deadline": "2h"}, "tasks": [{"name": "t", "runtime": "1h"}]});
    let workflow = json!({"apiVersion": "stowage.dev/v1alpha1", "kind": "Workflow", "metadata": {"name": "w"}, "spec": spec});
    let output =
        stowage(&format!("simulate --trials 2 {flags} -o json -f examples/sites -"), workflow.to_string());
    serde_json::from_str(output.success()).unwrap()
}

#[test]
fn it_tells_how_often_the_deadline_holds_and_the_budget_stops_the_run() {
    let shares =
        |outcome: Value| ["succeeded", "withinDeadline", "stoppedAtBudget"].map(|it| outcome[it].as_f64());
    assert_eq!(shares(simulate("")), [1.0, 1.0, 0.0].map(Some));
    assert_eq!(shares(simulate("--slowdown 5")), [0.0, 0.0, 1.0].map(Some));
}
