//! Shang and Liu's only experiment: their worked example, under their own measure of cost.

use anyhow::Result;
use itertools::Itertools;
use stowage::formats::manifests;
use stowage::planner::strategies::{Settings, published_cost};
use stowage::planner::{Context, Start};

use crate::{Sites, header, options, row};

const SEEDS: u64 = 100;

pub fn run() -> Result<()> {
    let files = manifests::parse(include_str!("../../examples/papers/data-layout.yaml"))?;
    let sites = Sites { providers: files.providers, data_centers: files.data_centers };
    let (problem, start) = (sites.problem(&files.workflows[0].spec)?, Start::default());
    let cx = Context::new(&problem, &start)?;
    let cost = |strategy, seed| anyhow::Ok(published_cost(&cx, &Settings::new(&options(strategy, seed))?));
    let show = |label: &str, [initial, generated]: [f64; 2]| {
        row(label, [initial, generated, initial + generated].map(|cost| format!("{cost:.2}")));
    };
    header("The paper's Cost, in dollars.", &["Strategy", "Initial data", "Generated data", "Total"]);
    show("`two-stage`", cost("two-stage", 0)?);
    let mut swarms: Vec<_> = (0..SEEDS).map(|seed| cost("pso", seed)).try_collect()?;
    swarms.sort_by(|a, b| (a[0] + a[1]).total_cmp(&(b[0] + b[1])));
    show(&format!("`pso`, the median of {SEEDS} seeds"), swarms[swarms.len() / 2]);
    show("`pso`, the worst of them", swarms[swarms.len() - 1]);
    Ok(())
}
