use serde_json::Value;

use crate::stowage;

const PLAN: &str = "plan -f examples/sites -";

fn workflow() -> String {
    stowage("generate fork-join --tasks 12 --width 5 --spread us-east,us-west", "").success().to_owned()
}

#[test]
fn the_summary_and_the_json_describe_one_plan() {
    let plan: Value =
        serde_json::from_str(stowage(&format!("{PLAN} -o json"), workflow()).success()).unwrap();
    assert_eq!(plan["tasks"].as_array().unwrap().len(), 12);
    assert!(plan["lowerBound"].as_f64().unwrap() <= plan["cost"]["total"].as_f64().unwrap());
    let summary = stowage(PLAN, workflow());
    for words in ["12 tasks", "Cost:", "Lower bound:", plan["instances"][0]["dataCenter"].as_str().unwrap()] {
        assert!(summary.success().contains(words), "{words}: {}", summary.stdout);
    }
}

#[test]
fn unknown_strategies_and_parameters_are_refused() {
    stowage(&format!("{PLAN} --strategy best"), workflow()).assert_refused("choose from auto");
    stowage(&format!("{PLAN} --set speed=1"), workflow()).assert_refused("has no parameter \"speed\"");
    stowage(&format!("{PLAN} --effort NaN"), workflow()).assert_refused("the effort must be");
}

#[test]
fn the_frontier_gets_cheaper_as_it_gets_slower() {
    let output = stowage("frontier --points 4 -o json -f examples/sites -", workflow());
    let points: Vec<Value> = serde_json::from_str(output.success()).unwrap();
    assert!(points.len() > 1);
    assert!(points.is_sorted_by(|a, b| {
        a["makespan"].as_f64() < b["makespan"].as_f64()
            && a["cost"]["total"].as_f64() > b["cost"]["total"].as_f64()
    }));
}
