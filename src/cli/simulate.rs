use std::io::{self, Write};

use anyhow::{bail, ensure};
use indicatif::{ProgressBar, ProgressFinish};
use itertools::Itertools;
use kube::ResourceExt;
use rayon::prelude::*;
use serde::Serialize;

use super::output::{self, Format};
use super::planning::{self, Planning};
use crate::api::{Duration, Phase};
use crate::model::words::{chance, money, time};
use crate::run::Cloud;
use crate::run::sim::{Conditions, Simulation, Trial};

/// Play a plan many times with the hub's own logic, and show how cost and makespan spread.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    planning: Planning,
    /// How many times to play it.
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    trials: u64,
    /// Make each runtime wrong by up to this factor, either way.
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0)]
    noise: f64,
    /// Multiply all runtimes by this as well.
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0)]
    slowdown: f64,
    /// Let others take a changing share of each instance's CPUs, drawn anew this often.
    #[arg(long, value_name = "PERIOD", num_args = 0..=1, default_missing_value = "50s")]
    load: Option<Duration>,
    /// Keep the first plan, however the run departs from it.
    #[arg(long)]
    no_replan: bool,
    /// Let a task fail for good when its instance does.
    #[arg(long)]
    no_retries: bool,
    /// How to print the outcome.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    trials: usize,
    planned: Planned,
    /// Shares of the trials.
    succeeded: f64,
    within_deadline: Option<f64>,
    stopped_at_budget: Option<f64>,
    /// Of the trials that succeeded.
    makespan: Option<Spread>,
    /// Of all trials.
    cost: Option<Spread>,
    mean_replans: f64,
}

#[derive(Serialize)]
struct Planned {
    makespan: f64,
    cost: f64,
    reliability: f64,
}

#[derive(Serialize)]
struct Spread {
    mean: f64,
    min: f64,
    median: f64,
    p95: f64,
    max: f64,
}

impl Spread {
    fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let values = values.sorted_by(f64::total_cmp).collect_vec();
        let (min, max) = (*values.first()?, *values.last()?);
        let rank = |share: f64| values[((values.len() - 1) as f64 * share).round() as usize];
        Some(Self {
            mean: values.iter().sum::<f64>() / values.len() as f64,
            min,
            median: rank(0.5),
            p95: rank(0.95),
            max,
        })
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        ensure!((1.0..=100.0).contains(&self.noise), "--noise must be from 1 to 100");
        ensure!((0.01..=100.0).contains(&self.slowdown), "--slowdown must be from 0.01 to 100");
        ensure!(self.load.is_none_or(|period| period.seconds() >= 1.0), "--load must be at least 1s");
        let conditions = Conditions {
            noise: self.noise,
            slowdown: self.slowdown,
            load_period: self.load.map(Duration::seconds),
            retries: !self.no_retries,
            replan: !self.no_replan,
        };
        let (loaded, options) = self.planning.load_manifests()?;
        let (seed, namespace, name) =
            (options.seed, planning::namespace(&loaded), loaded.workflow.name_any());
        let cloud = Cloud::new(loaded.providers, loaded.data_centers);
        let simulation = Simulation::new(
            &namespace,
            &name,
            loaded.workflow.spec,
            cloud,
            planning::with_progress(options)?,
        )?;

        let bar = ProgressBar::new(self.trials).with_finish(ProgressFinish::AndClear);
        let play = |trial: u64| {
            let played = simulation.trial(conditions, seed.wrapping_shl(32).wrapping_add(trial));
            bar.inc(1);
            played
        };
        let trials: Vec<Trial> = (0..self.trials).into_par_iter().map(play).collect();
        drop(bar);
        if let Some((number, trial)) = trials.iter().find_position(|trial| !trial.violations.is_empty()) {
            bail!(
                "trial {number} broke a guarantee, which is a fault in Stowage: {}",
                trial.violations.join("; ")
            );
        }

        let outcome = sum_up(&simulation, &trials);
        match self.output {
            Format::Text => output::table(|out| describe(out, &outcome)),
            Format::Json => output::json(&outcome),
        }
    }
}

fn sum_up(simulation: &Simulation, trials: &[Trial]) -> Outcome {
    let (plan, count) = (simulation.plan(), trials.len() as f64);
    let succeeded = || trials.iter().filter(|trial| trial.phase == Phase::Succeeded);
    let in_time =
        |deadline: Duration| succeeded().filter(|trial| trial.makespan <= deadline.seconds() + 1e-3).count();
    // The simulator cancels a run that waits for a raise, and no other.
    let stopped = trials.iter().filter(|trial| trial.phase == Phase::Cancelled).count();
    Outcome {
        trials: trials.len(),
        planned: Planned { makespan: plan.makespan, cost: plan.cost.total(), reliability: plan.reliability },
        succeeded: succeeded().count() as f64 / count,
        within_deadline: simulation.problem().goal.deadline.map(|deadline| in_time(deadline) as f64 / count),
        stopped_at_budget: simulation.problem().goal.budget.map(|_| stopped as f64 / count),
        makespan: Spread::of(succeeded().map(|trial| trial.makespan)),
        cost: Spread::of(trials.iter().map(|trial| trial.cost.total())),
        mean_replans: trials.iter().map(|trial| f64::from(trial.replans)).sum::<f64>() / count,
    }
}

fn describe(out: &mut impl Write, outcome: &Outcome) -> io::Result<()> {
    writeln!(out, "\tPLANNED\tMEAN\tMIN\tMEDIAN\t95%\tMAX")?;
    let duration: fn(f64) -> String = |seconds| time(seconds).to_string();
    let rows = [
        ("Makespan", outcome.planned.makespan, &outcome.makespan, duration),
        ("Cost", outcome.planned.cost, &outcome.cost, money),
    ];
    for (name, planned, spread, show) in rows {
        let measured = spread.as_ref().map(|it| [it.mean, it.min, it.median, it.p95, it.max].map(show));
        writeln!(
            out,
            "{name}\t{}\t{}",
            show(planned),
            measured.unwrap_or(["-"; 5].map(String::from)).join("\t")
        )?;
    }
    writeln!(out, "\nTrials\t{}", outcome.trials)?;
    let reliability = chance(outcome.planned.reliability);
    writeln!(
        out,
        "Succeeded\t{} (the plan's reliability with no retries is {reliability})",
        chance(outcome.succeeded)
    )?;
    if let Some(share) = outcome.within_deadline {
        writeln!(out, "Within the deadline\t{}", chance(share))?;
    }
    if let Some(share) = outcome.stopped_at_budget {
        writeln!(out, "Stopped at the budget\t{}", chance(share))?;
    }
    writeln!(out, "New plans\t{:.1} a trial", outcome.mean_replans)
}
