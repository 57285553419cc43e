//! Wang et al.'s comparison of four methods on three workflows of 100 tasks.

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use stowage::formats::generate::{Shape, generate};
use stowage::model::{GIB, Problem};

use crate::{Sites, header, means, options, plan, row};

const SEEDS: u64 = 10;
/// Speeds and prices for an hour. The paper's own table is lost.
const TYPES: [(f64, f64); 6] =
    [(1.0, 0.06), (2.0, 0.12), (4.0, 0.24), (8.0, 0.48), (13.0, 0.50), (26.0, 1.00)];

/// Each instance is a DataCenter of its own, since in the paper any two pay to exchange data.
fn sites(types: &[(f64, f64)], each: usize) -> Result<Sites> {
    let mut sites = Sites::default();
    let prices = json!({
        "billing": {"increment": "1h"},
        "transfer": {"interRegionPricePerGiB": 0.09 * GIB / 1e9},
        "instanceTypes": [{"name": "vm", "cpu": 1, "memory": "1Gi", "pricePerHour": 0}],
    });
    sites.add_provider("ec2", prices)?;
    for ((speed, price), _) in types.iter().cartesian_product(0..each) {
        sites.add_site(
            160.0,
            json!([{"instanceType": "vm", "maxInstances": 1, "speed": speed, "pricePerHour": price}]),
        )?;
    }
    Ok(sites)
}

/// The paper has bytes only on edges, so inputs from outside weigh nothing.
fn problem(sites: &Sites, shape: Shape) -> Result<Problem> {
    let mut problem = sites.problem(&generate(shape, 100, None, 0)?.spec)?;
    problem.datasets.iter_mut().filter(|data| data.producer.is_none()).for_each(|data| data.set_size(0));
    Ok(problem)
}

pub fn run() -> Result<()> {
    let caption = format!("Cost and makespan, as means over {SEEDS} seeds.");
    header(&caption, &["Strategy", "CyberShake", "Montage", "Epigenomics"]);
    let (all, fastest) = (sites(&TYPES, 20)?, sites(&TYPES[5..], 1)?);
    let methods =
        ["cwfs-impso", "cwfs-ga", "plain-impso", "plain-ga"].map(|name| (format!("`{name}`"), name, &all));
    for (label, strategy, sites) in
        methods.into_iter().chain([("One fastest instance".into(), "myopic", &fastest)])
    {
        let cell = |shape| {
            let problem = problem(sites, shape)?;
            let measure = |seed| {
                plan(&problem, &options(strategy, seed)).map(|plan| [plan.cost.total(), plan.makespan])
            };
            means(SEEDS, measure).map(|[cost, makespan]| format!("${cost:.2}, {makespan:.0} s"))
        };
        row(&label, [cell(Shape::Cybershake)?, cell(Shape::Montage)?, cell(Shape::Epigenomics)?]);
    }
    Ok(())
}
