use std::io::{self, Write};
use std::sync::Arc;
use std::time::Instant;

use anyhow::ensure;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use itertools::Itertools;
use serde::Serialize;

use super::input::Input;
use super::output::{self, TableFormat};
use super::planning::problem;
use crate::api::Objective;
use crate::model::Problem;
use crate::model::words::{money, time};
use crate::planner::strategies::{ALL, Settings};
use crate::planner::{self, Options, Refusal, Start};

/// Plan a Workflow with each strategy, and list the plans best first.
///
/// Exits 1 if no strategy meets the goal.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// The strategies to compare [default: all].
    #[arg(long, alias = "strategy", value_name = "NAME,...", value_delimiter = ',')]
    strategies: Vec<String>,
    /// Seeds the strategies' random choices, in place of spec.seed.
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How to print the comparison.
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: TableFormat,
}

/// What one strategy came to. The figures are absent if it found no plan that obeys the rules.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    strategy: &'static str,
    meets_goal: bool,
    cost: Option<f64>,
    compute: Option<f64>,
    transfer: Option<f64>,
    storage: Option<f64>,
    makespan_seconds: Option<f64>,
    reliability: Option<f64>,
    bytes_moved: Option<u64>,
    planning_seconds: f64,
    refusal: Option<String>,
    /// The limit that it misses, in a word.
    #[serde(skip)]
    verdict: &'static str,
}

/// Of the progress bar, for each strategy.
const STEPS: u64 = 100;

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let loaded = self.input.load()?;
        let (problem, own) = (problem(&loaded)?, Options::from(&loaded.workflow.spec));
        let own_strategy = Settings::new(&own)?.strategy.name;
        let mut names: Vec<_> = self.strategies.into_iter().map(canonical).try_collect()?;
        if names.is_empty() {
            names.extend(ALL.iter().map(|strategy| strategy.name));
        }
        let names = names.into_iter().unique().collect_vec();

        let style = ProgressStyle::with_template("Planning with {msg:12} {wide_bar} {percent}%")?;
        let bar = ProgressBar::new(names.len() as u64 * STEPS).with_style(style);
        let rows = names.into_iter().zip(0..).map(|(name, index)| {
            bar.set_message(name);
            bar.set_position(index * STEPS);
            let bar = bar.clone();
            let options = Options {
                strategy: name.into(),
                parameters: if name == own_strategy { own.parameters.clone() } else { Default::default() },
                seed: self.seed.unwrap_or(own.seed),
                progress: Some(Arc::new(move |done| {
                    bar.set_position(index * STEPS + (done * STEPS as f64) as u64)
                })),
                ..Options::default()
            };
            Row::new(&problem, name, &options)
        });
        let mut rows = rows.collect_vec();
        bar.finish_and_clear();
        rows.sort_by_key(|row| row.rank(problem.goal.minimize));

        match self.output {
            TableFormat::Table => output::table(|out| table(out, &rows))?,
            TableFormat::Json => output::json(&rows)?,
            TableFormat::Csv => output::csv(|csv| rows.iter().try_for_each(|row| csv.serialize(row)))?,
        }
        let best = &rows[0];
        ensure!(
            best.meets_goal,
            "no strategy meets the goal; {}: {}",
            best.strategy,
            best.refusal.iter().format("")
        );
        Ok(())
    }
}

/// The strategy's own name, for it or for an alias.
fn canonical(strategy: String) -> Result<&'static str, Refusal> {
    Settings::new(&Options { strategy, ..Options::default() }).map(|settings| settings.strategy.name)
}

impl Row {
    fn new(problem: &Problem, strategy: &'static str, options: &Options) -> Self {
        let began = Instant::now();
        let result = planner::plan(problem, &Start::default(), options);
        let planning_seconds = began.elapsed().as_secs_f64();
        let (plan, verdict) = match &result {
            Ok(plan) => (Some(plan), "met"),
            Err(Refusal::GoalMissed { limit, nearest }) => {
                let verdict = match limit {
                    planner::Missed::Deadline { .. } => "MISSES deadline",
                    planner::Missed::Budget { .. } => "MISSES budget",
                    planner::Missed::Reliability { .. } => "MISSES reliability",
                };
                (Some(&**nearest), verdict)
            }
            Err(_) => (None, "NO PLAN"),
        };
        Self {
            strategy,
            meets_goal: result.is_ok(),
            cost: plan.map(|plan| plan.cost.total()),
            compute: plan.map(|plan| plan.cost.compute),
            transfer: plan.map(|plan| plan.cost.transfer),
            storage: plan.map(|plan| plan.cost.storage),
            makespan_seconds: plan.map(|plan| plan.makespan),
            reliability: plan.map(|plan| plan.reliability),
            bytes_moved: plan.map(|plan| plan.bytes_moved(problem)),
            planning_seconds,
            refusal: result.as_ref().err().map(Refusal::to_string),
            verdict,
        }
    }

    /// Those that meet the goal come first, by what it minimises and then by the other of cost and time.
    fn rank(&self, minimize: Objective) -> (bool, [u128; 2]) {
        let whole = |value: Option<f64>| value.map_or(u128::MAX, |value| (value * 1e9).round() as u128);
        let [cost, time] = [self.cost, self.makespan_seconds].map(whole);
        (!self.meets_goal, if minimize == Objective::Cost { [cost, time] } else { [time, cost] })
    }
}

fn table(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    writeln!(
        out,
        "STRATEGY\tCOST\tCOMPUTE\tTRANSFER\tSTORAGE\tMAKESPAN\tRELIABILITY\tMOVED\tPLANNING\tGOAL"
    )?;
    for row in rows {
        let figures = [row.cost, row.compute, row.transfer, row.storage].map(|amount| amount.map(money));
        let figures = figures.into_iter().chain([
            row.makespan_seconds.map(|seconds| time(seconds).to_string()),
            row.reliability.map(|chance| format!("{:.6}", (chance * 1e6).floor() / 1e6)),
            row.bytes_moved.map(|bytes| HumanBytes(bytes).to_string()),
        ]);
        let figures = figures.map(|figure| figure.unwrap_or_else(|| "-".into())).join("\t");
        writeln!(out, "{}\t{figures}\t{}\t{}", row.strategy, time(row.planning_seconds), row.verdict)?;
    }
    for row in rows.iter().filter(|row| row.cost.is_none()).unique_by(|row| &row.refusal) {
        writeln!(out, "\n{}: {}", row.strategy, row.refusal.iter().format(""))?;
    }
    Ok(())
}
