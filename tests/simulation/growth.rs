//! Runs whose graph grows twice, while anything may break.

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;
use serde_json::json;
use stowage::api::Phase;
use stowage::planner::Options;
use stowage::run::sim::{Conditions, Fault, Faults, Simulation};

use crate::histories::faults;
use crate::scenario::Scenario;

/// `index` and `aside` are planned at once, though one is read only by tasks that do not exist yet.
fn simulation(items: usize, goal: serde_json::Value) -> Simulation {
    let at = |site: &str, path: &str| json!({"dataCenter": site, "path": path});
    let spec = json!({
        "goal": goal,
        "lists": {"a": {"files": "shards/*.in"}, "b": {"files": "merged/*"}},
        "defaults": {"image": "i", "runtime": "40s"},
        "datasets": [
            {"name": "raw", "size": "1Gi", "source": at("s0", "raw")},
            {"name": "key-{{a}}", "size": "1Mi", "source": at("s1", "keys/{{a}}")},
            {"name": "out-{{b}}", "destination": at("s2", "out/{{b}}")},
            {"name": "merged", "destination": at("s1", "merged")},
        ],
        "tasks": [
            {"name": "map", "forEach": ["a"], "inputs": ["shards/{{a}}.in", "table", "key-{{a}}"], "outputs": ["{{a}}.out"], "script": "x"},
            {"name": "merge", "inputs": ["{{a}}.out"], "outputs": ["merged"], "script": "x"},
            {"name": "last", "forEach": ["b"], "inputs": ["merged/{{b}}"], "outputs": ["out-{{b}}"], "script": "x"},
            {"name": "cut", "inputs": ["raw"], "outputs": ["shards"], "script": "x"},
            {"name": "index", "outputs": ["table"], "script": "x"},
            {"name": "aside", "runtime": "100s", "outputs": ["other"], "script": "x"},
        ],
    });
    let (spec, items) = (serde_json::from_value(spec).unwrap(), (0..items).map(|n| n.to_string()).collect());
    let options = Options { effort: 0.0, ..Options::default() };
    Simulation::growing("default", "w", spec, items, Scenario::plain().cloud(), options).unwrap()
}

#[test]
fn each_list_takes_one_new_plan_and_nothing_runs_twice() {
    let conditions = Conditions { replan: false, ..Conditions::default() };
    let trial = simulation(5, json!({"deadline": "10m"})).history(conditions, &Faults::default(), 0);
    assert!(trial.violations.is_empty() && trial.makespan <= 600.0, "{trial:?}");
    assert_eq!((&*trial.message, trial.replans), ("all 16 tasks succeeded", 2));
}

#[test]
fn a_growing_run_ends_well_whatever_breaks() {
    let simulations = [1, 4].map(|items| simulation(items, json!({})));
    let history = |seed: u64| {
        let (mut rng, simulation) = (Pcg64::seed_from_u64(seed), &simulations[seed as usize % 2]);
        let faults = faults(&mut rng, simulation.problem().tasks.len(), 400.0);
        let trial = simulation.history(
            Conditions { noise: rng.random_range(1.0..2.0), ..Conditions::default() },
            &faults,
            seed,
        );
        let cancelled = faults.schedule.iter().any(|(_, fault)| *fault == Fault::Cancel);
        let is_well = trial.violations.is_empty() && (trial.phase == Phase::Succeeded || cancelled);
        (!is_well).then(|| format!("seed {seed}: {trial:?} after {faults:?}"))
    };
    let broken: Vec<_> = (0..200).into_par_iter().filter_map(history).collect();
    assert!(broken.is_empty(), "{} histories broke:\n{}", broken.len(), broken.iter().take(8).join("\n\n"));
}
