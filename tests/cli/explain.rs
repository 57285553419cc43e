//! `explain`, on a case whose figures can be worked out by hand.

use serde_json::{Value, json};

use crate::stowage;

/// A task of one hour reads 10 GiB that lie in `near`. An hour costs 5 there and 1 in `far`, and the copy costs 1
/// and takes 859 s.
fn explain(arguments: &str, goal: Value, pinned: bool) -> crate::Output {
    let object = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "stowage.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let site = |name: &str, price: f64| {
        let pools = json!([{"instanceType": "m", "maxInstances": 2, "pricePerHour": price}]);
        let storage = json!({"url": format!("s3://{name}"), "secretRef": {"name": "s"}});
        object(
            "DataCenter",
            name,
            json!({"provider": "p", "storage": storage, "pools": pools, "bandwidthMbps": 100}),
        )
    };
    let manifests = [
        object(
            "CloudProvider",
            "p",
            json!({
                "transfer": {"interRegionPricePerGiB": 0.1},
                "instanceTypes": [{"name": "m", "cpu": 1, "memory": "1Gi", "pricePerHour": 1}],
            }),
        ),
        site("near", 5.0),
        site("far", 1.0),
        object(
            "Workflow",
            "w",
            json!({
                "goal": goal,
                "datasets": [{"name": "in", "size": "10Gi", "source": {"dataCenter": "near"}, "pinned": pinned}],
                "tasks": [{"name": "work", "runtime": "1h", "inputs": ["in"]}],
            }),
        ),
    ];
    stowage(&format!("explain {arguments} -f -"), manifests.map(|it| format!("---\n{it}\n")).concat())
}

#[track_caller]
fn assert_says(output: &crate::Output, sentences: &[&str]) {
    for sentence in sentences {
        assert!(output.success().contains(sentence), "no {sentence:?} in\n{}", output.stdout);
    }
}

#[test]
fn a_task_is_explained_with_the_price_of_the_next_best_place() {
    assert_says(
        &explain("--task work", json!({"deadline": "2h"}), false),
        &[
            "is planned in far",
            "copied from near to far for 1.00",
            "The next best place is near: the plan would cost 3.00 more.",
            "Limits that bind: none.",
        ],
    );
}

#[test]
fn a_deadline_that_costs_money_binds() {
    let output = explain("--task work -o json", json!({"deadline": "65m"}), false);
    let explanation: Value = serde_json::from_str(output.success()).unwrap();
    let (limit, far) = (&explanation["limits"][0], &explanation["alternatives"][0]);
    assert_eq!((&limit["name"], &limit["binds"]), (&json!("goal.deadline"), &json!(true)));
    assert!((limit["without"]["cost"].as_f64().unwrap() - 2.0).abs() < 1e-6);
    assert!(far["dataCenter"] == "far" && far["obstacle"].as_str().unwrap().contains("goal.deadline"));
}

#[test]
fn a_pin_that_costs_money_binds() {
    assert_says(
        &explain("--task work", json!({}), true),
        &["keeps \"in\" in near", "Limits that bind: pins and residency."],
    );
}

#[test]
fn a_copy_is_explained_by_its_reader_and_by_the_plan_without_it() {
    assert_says(
        &explain("--dataset in", json!({}), false),
        &["where task \"work\" reads it", "kept out of far", "+150.0%"],
    );
}

#[test]
fn a_misspelt_name_gets_a_suggestion() {
    explain("--task wrok", json!({}), false).assert_refused("\"work\"");
}
