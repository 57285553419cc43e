//! What the search and the backups of RNSGA-II each buy. The patent has no experiment, so this one is ours.

use anyhow::Result;
use serde_json::json;
use stowage::api::Duration;
use stowage::formats::generate::{Shape, generate};

use crate::{Sites, header, means, options, plan, row};

const SEEDS: u64 = 10;

/// One provider bills by the hour and one by the minute. Each has steady instances, and cheap frail ones.
fn sites() -> Result<Sites> {
    let mut sites = Sites::default();
    for (name, increment, markup) in [("hourly", "1h", 1.0), ("by-minute", "1m", 1.2)] {
        let kind = |name, price: f64, scale| {
            let failures = json!({"scale": scale, "shape": 1.2});
            json!({"name": name, "cpu": 1, "memory": "1Gi", "pricePerHour": price * markup, "failures": failures})
        };
        let types = [kind("steady", 0.40, "100h"), kind("frail", 0.12, "5h")];
        let prices = json!({"billing": {"increment": increment}, "transfer": {"egressPricePerGiB": 0}, "instanceTypes": types});
        sites.add_provider(name, prices)?;
        sites.add_site(
            1000.0,
            json!(["steady", "frail"].map(|kind| json!({"instanceType": kind, "maxInstances": 10}))),
        )?;
    }
    Ok(sites)
}

pub fn run() -> Result<()> {
    let caption = format!(
        "Means over {SEEDS} random workflows of 100 tasks, with twice `heft`'s makespan as the deadline."
    );
    header(&caption, &["Strategy", "Cost", "Reliability", "Backups", "Makespan"]);
    let sites = sites()?;
    let variants = [
        ("`heft`", "heft", None, None),
        ("`rnsga2`, `maxRisk: 1` (no backups)", "rnsga2", Some(1.0), None),
        ("`rnsga2`", "rnsga2", None, None),
        ("`rnsga2`, `goal.reliability: 0.99`", "rnsga2", None, Some(0.99)),
    ];
    for (label, strategy, max_risk, goal) in variants {
        let [cost, reliability, backups, makespan] = means(SEEDS, |seed| {
            let mut problem = sites.problem(&generate(Shape::Random, 100, None, seed)?.spec)?;
            problem.goal.deadline =
                Some(Duration::rounded(2.0 * plan(&problem, &options("heft", 0))?.makespan));
            problem.goal.reliability = goal;
            let mut options = options(strategy, seed);
            options.parameters.extend(max_risk.map(|risk| ("maxRisk".into(), risk)));
            let plan = plan(&problem, &options)?;
            Ok([
                plan.cost.total(),
                plan.reliability,
                (plan.runs.len() - problem.tasks.len()) as f64,
                plan.makespan,
            ])
        })?;
        row(
            label,
            [
                format!("${cost:.2}"),
                format!("{reliability:.3}"),
                format!("{backups:.0}"),
                format!("{makespan:.0} s"),
            ],
        );
    }
    Ok(())
}
