//! Reruns the experiments of the four papers, and prints the tables of `docs/strategies.md`.
//!
//! `make papers ONLY=slicing` runs one. Every figure but those of `speed` depends only on the seeds here.

mod critical_path;
mod layout;
mod reliability;
mod slicing;
mod speed;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::{Value, from_value};
use stowage::api::{CloudProvider, DataCenter, WorkflowSpec};
use stowage::model::{Plan, Problem};
use stowage::planner::{self, Options, Start};

type Experiment = fn() -> Result<()>;

const EXPERIMENTS: [(&str, Experiment); 6] = [
    ("layout", layout::run),
    ("slicing", slicing::run),
    ("reliability", reliability::run),
    ("static", critical_path::unloaded),
    ("dynamic", critical_path::under_load),
    ("speed", speed::run),
];

fn main() -> Result<()> {
    // Cargo adds flags of its own.
    let chosen = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect_vec();
    let names = EXPERIMENTS.map(|(name, _)| name);
    ensure!(chosen.iter().all(|name| names.contains(&name.as_str())), "choose from {}", names.join(", "));
    for (name, run) in
        EXPERIMENTS.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.contains(&name.to_string()))
    {
        println!("\n## {name}");
        run()?;
    }
    Ok(())
}

/// The providers and DataCenters of one experiment.
#[derive(Default)]
struct Sites {
    providers: Vec<CloudProvider>,
    data_centers: Vec<DataCenter>,
}

impl Sites {
    fn add_provider(&mut self, name: &str, spec: Value) -> Result<()> {
        self.providers.push(CloudProvider::new(name, from_value(spec)?));
        Ok(())
    }

    /// Adds a DataCenter of the latest provider.
    fn add_site(&mut self, mbps: f64, pools: Value) -> Result<()> {
        let name = format!("site-{:03}", self.data_centers.len());
        let spec = serde_json::json!({
            "provider": self.providers.last().map(|provider| &provider.metadata.name),
            "storage": {"url": format!("s3://{name}")},
            "bandwidthMbps": mbps,
            "pools": pools,
        });
        self.data_centers.push(DataCenter::new(&name, from_value(spec)?));
        Ok(())
    }

    fn problem(&self, spec: &WorkflowSpec) -> Result<Problem> {
        Ok(Problem::new(&self.providers, &self.data_centers, spec, "default", "experiment")?)
    }
}

fn options(strategy: &str, seed: u64) -> Options {
    Options { strategy: strategy.into(), seed, ..Options::default() }
}

fn plan(problem: &Problem, options: &Options) -> Result<Plan> {
    Ok(planner::plan(problem, &Start::default(), options)?)
}

/// The mean of each figure that `measure` gives, over the first `seeds` seeds.
fn means<const N: usize>(seeds: u64, mut measure: impl FnMut(u64) -> Result<[f64; N]>) -> Result<[f64; N]> {
    let mut means = [0.0; N];
    for seed in 0..seeds {
        means.iter_mut().zip(measure(seed)?).for_each(|(mean, figure)| *mean += figure / seeds as f64);
    }
    Ok(means)
}

fn header(caption: &str, columns: &[&str]) {
    println!("\n{caption}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn row(label: &str, cells: impl IntoIterator<Item = String>) {
    println!("| {label} | {} |", cells.into_iter().join(" | "));
}
