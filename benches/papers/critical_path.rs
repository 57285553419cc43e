//! Liu et al.'s comparison of seven methods on eight resources, first idle and then under a changing load.

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::json;
use stowage::api::{Objective, Phase, WorkflowSpec};
use stowage::formats::generate::{Shape, generate};
use stowage::run::Cloud;
use stowage::run::sim::{Conditions, Simulation};

use crate::{Sites, header, means, options, plan, row};

const HEURISTICS: [&str; 5] = ["dcp", "heft", "myopic", "min-min", "max-min"];
const SEARCHES: [&str; 2] = ["grasp", "ga"];
const SHAPES: [Shape; 3] = [Shape::Parallel, Shape::ForkJoin, Shape::Random];
const SEEDS: u64 = 5;
/// Speeds, and bandwidths in Mbit/s. The paper's own table is lost.
const RESOURCES: [(f64, f64); 8] = [
    (1.0, 100.0),
    (1.0, 1000.0),
    (1.1, 200.0),
    (1.15, 500.0),
    (1.2, 100.0),
    (1.25, 1000.0),
    (1.3, 200.0),
    (1.5, 500.0),
];

/// Each resource is a DataCenter with one instance of four CPUs. Nothing has a price.
pub fn sites() -> Result<Sites> {
    let mut sites = Sites::default();
    let resource = json!({"name": "resource", "cpu": 4, "memory": "1Gi", "pricePerHour": 0});
    sites.add_provider(
        "grid",
        json!({"transfer": {"interRegionPricePerGiB": 0}, "instanceTypes": [resource]}),
    )?;
    for (speed, mbps) in RESOURCES {
        sites.add_site(mbps, json!([{"instanceType": "resource", "maxInstances": 1, "speed": speed}]))?;
    }
    Ok(sites)
}

/// Prints the mean makespans of `dcp`, and those of the others as multiples of them.
fn compare(sizes: &[usize], makespan: impl Fn(WorkflowSpec, &str, u64) -> Result<f64>) -> Result<()> {
    let caption = format!("Mean makespan over {SEEDS} workflows each of {} tasks.", sizes.iter().join(", "));
    header(&caption, &["Strategy", "Parallel", "Fork-join", "Random"]);
    let mut reference = None;
    for strategy in HEURISTICS.into_iter().chain(SEARCHES) {
        let mean = means(SEEDS, |seed| {
            let mut means = [0.0; 3];
            for ((index, shape), &tasks) in SHAPES.into_iter().enumerate().cartesian_product(sizes) {
                let mut spec = generate(shape, tasks, None, seed)?.spec;
                spec.goal.minimize = Objective::Time;
                means[index] += makespan(spec, strategy, seed)? / sizes.len() as f64;
            }
            Ok(means)
        })?;
        let cell = |index: usize| match reference {
            None => format!("{:.0} s", mean[index]),
            Some::<[f64; 3]>(dcp) => format!("× {:.2}", mean[index] / dcp[index]),
        };
        row(&format!("`{strategy}`"), [0, 1, 2].map(cell));
        reference.get_or_insert(mean);
    }
    Ok(())
}

pub fn unloaded() -> Result<()> {
    let sites = sites()?;
    compare(&[50, 100, 200, 300], |spec, strategy, seed| {
        Ok(plan(&sites.problem(&spec)?, &options(strategy, seed))?.makespan)
    })
}

/// The heuristics plan the rest again as the load changes, and the searches keep their first plan.
pub fn under_load() -> Result<()> {
    compare(&[50, 100], |spec, strategy, seed| {
        let Sites { providers, data_centers } = sites()?;
        let cloud = Cloud::new(providers, data_centers);
        let simulation = Simulation::new("default", "experiment", spec, cloud, options(strategy, seed))?;
        let conditions = Conditions {
            load_period: Some(50.0),
            replan: HEURISTICS.contains(&strategy),
            ..Conditions::default()
        };
        let trial = simulation.trial(conditions, seed);
        ensure!(trial.phase == Phase::Succeeded, "a run under {strategy} did not succeed: {}", trial.message);
        Ok(trial.makespan)
    })
}
