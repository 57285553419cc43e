use std::io::{self, Write};

use itertools::Itertools;
use serde::Serialize;

use super::output::{self, Format};
use super::planning::{Planning, with_progress};
use crate::api::{CostSummary, Duration};
use crate::model::words::{money, time};
use crate::planner;

/// Show the least cost of a Workflow at each of several deadlines, from the fastest plan to the cheapest.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    planning: Planning,
    /// How many deadlines to try. Those that save nothing are not shown.
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u8).range(2..))]
    points: u8,
    /// How to print the points.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Point {
    makespan: f64,
    cost: CostSummary,
    instances: usize,
    data_centers: usize,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let (problem, options) = self.planning.load()?;
        let plans = planner::frontier(&problem, &with_progress(options)?, self.points.into())?;
        let points = plans.iter().map(|plan| Point {
            makespan: plan.makespan,
            cost: plan.cost.into(),
            instances: plan.leases.len(),
            data_centers: plan.leases.iter().map(|lease| problem.pools[lease.pool].site).unique().count(),
        });
        match self.output {
            Format::Text => output::table(|out| table(out, &points.collect_vec())),
            Format::Json => output::json(&points.collect_vec()),
        }
    }
}

fn table(out: &mut impl Write, points: &[Point]) -> io::Result<()> {
    writeln!(out, "DEADLINE\tCOST\tINSTANCES\tDATACENTERS\tAGAINST THE ROW ABOVE")?;
    for (above, point) in [None].into_iter().chain(points.iter().map(Some)).zip(points) {
        let gain = above.map_or("the fastest".into(), |above| {
            format!(
                "{} longer saves {}",
                time(point.makespan - above.makespan),
                money(above.cost.total - point.cost.total)
            )
        });
        let (deadline, cost) = (Duration::rounded(point.makespan.ceil()), money(point.cost.total));
        writeln!(out, "{deadline}\t{cost}\t{}\t{}\t{gain}", point.instances, point.data_centers)?;
    }
    Ok(())
}
