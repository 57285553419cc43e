//! An administrator's edits reach the runs that are under way.

use serde_json::{Value, json};
use stowage::api::Phase;
use stowage::run::sim::{Conditions, Faults, Trial};

use crate::scenario::{Scenario, chains};

/// Plays a scenario while fields of its first site, which is the cheapest, are replaced.
fn edited(mut scenario: Scenario, edits: &[(f64, &str, Value)]) -> Trial {
    let simulation = scenario.simulation("auto").unwrap();
    let edits = edits.iter().map(|(time, field, value)| {
        scenario.sites[0][field] = value.clone();
        (*time, scenario.cloud())
    });
    let faults = Faults { edits: edits.collect(), ..Faults::default() };
    let trial = simulation.history(Conditions { replan: false, ..Conditions::default() }, &faults, 0);
    assert!(trial.violations.is_empty(), "{trial:?}");
    trial
}

fn with_a_source_at_the_first_site() -> Scenario {
    let mut scenario = chains(1, 6, json!({}));
    let source = json!({"name": "in", "size": "1Mi", "source": {"dataCenter": "s0", "path": "in"}});
    scenario.spec["datasets"].as_array_mut().unwrap().push(source);
    scenario.spec["tasks"][5]["inputs"] = json!(["in", "d0-4"]);
    scenario
}

#[test]
fn a_run_that_loses_its_right_to_a_source_stops_and_then_fails() {
    let trial = edited(with_a_source_at_the_first_site(), &[(150.0, "namespaces", json!(["other"]))]);
    assert!(trial.phase == Phase::Failed && trial.message.starts_with("no longer allowed"), "{trial:?}");
    assert!(trial.cost.compute < 210.0 * 0.05 / 3600.0, "only the running task was let finish: {trial:?}");
}

#[test]
fn it_goes_on_if_the_right_comes_back() {
    let edits = [(150.0, "namespaces", json!(["other"])), (1000.0, "namespaces", json!(["default"]))];
    let trial = edited(with_a_source_at_the_first_site(), &edits);
    assert_eq!((trial.phase, trial.makespan.round()), (Phase::Succeeded, 1400.0));
}

#[test]
fn work_leaves_a_site_that_shuts_the_namespace_out_however_much_dearer_the_next_is() {
    let trial = edited(chains(1, 6, json!({})), &[(150.0, "namespaces", json!(["other"]))]);
    assert!(trial.phase == Phase::Succeeded && trial.replans == 1, "{trial:?}");
    assert!(trial.cost.compute > 1.5 * 600.0 * 0.05 / 3600.0, "{trial:?}");
}
