use std::io::{self, Write};

use indicatif::HumanBytes;
use itertools::Itertools;

use super::output::{self, Format};
use super::planning::{Planning, with_progress};
use crate::api::Objective;
use crate::model::words::{count, money, time};
use crate::model::{DEFAULT_RUNTIME, DEFAULT_SIZE, Origin, Plan, Problem};
use crate::planner::{self, Start};

/// Show where a Workflow would run, how long it would take and what it would cost.
///
/// With DataCenters in the files it needs no cluster. Without, it plans for the hub's, and applies nothing.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    planning: Planning,
    /// A summary, or the whole plan as JSON.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let (problem, options) = self.planning.load()?;
        let strategy = options.strategy.clone();
        let plan = planner::plan(&problem, &Start::default(), &with_progress(options)?)?;
        match self.output {
            Format::Json => Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&plan.named(&problem))?)?),
            Format::Text => output::table(|out| {
                let tasks = count(problem.tasks.len(), "task");
                writeln!(out, "Workflow:\t{} ({tasks}), planned by {strategy}", problem.name)?;
                totals(out, &problem, &plan)?;
                instances(out, &problem, &plan)?;
                copies(out, &problem, &plan)
            }),
        }
    }
}

fn totals(out: &mut impl Write, problem: &Problem, plan: &Plan) -> io::Result<()> {
    let (goal, cost) = (problem.goal, plan.cost);
    let budget = goal.budget.map(|budget| format!(", of a budget of {budget}")).unwrap_or_default();
    let [total, compute, transfer, storage] =
        [cost.total(), cost.compute, cost.transfer, cost.storage].map(money);
    writeln!(out, "Cost:\t{total} (compute {compute}, transfer {transfer}, storage {storage}){budget}")?;
    let deadline = goal.deadline.map(|deadline| format!(", of a deadline of {deadline}")).unwrap_or_default();
    writeln!(out, "Makespan:\t{}{deadline}", time(plan.makespan))?;
    if plan.reliability < 1.0 {
        writeln!(
            out,
            "Reliability:\t{:.6}, with {} backups",
            plan.reliability,
            plan.runs.len() - problem.tasks.len()
        )?;
    }
    match goal.minimize {
        Objective::Cost => {
            writeln!(out, "Lower bound:\tno plan costs less than {}", money(plan.lower_bound))?
        }
        Objective::Time => writeln!(out, "Lower bound:\tno plan takes less than {}", time(plan.lower_bound))?,
    }
    if let Some(single) = plan.best_single_site {
        let (site, cost) = (&problem.sites[single.site].name, money(single.cost));
        writeln!(out, "In one DataCenter:\tat best {cost} and {}, in {site}", time(single.makespan))?;
    }
    if plan.guessed_share > 0.0 {
        let (share, runtime, size) =
            (plan.guessed_share * 100.0, time(DEFAULT_RUNTIME), HumanBytes(DEFAULT_SIZE));
        writeln!(
            out,
            "Guessed:\t{share:.0}% of the cost rests on a runtime of {runtime} or a size of {size}"
        )?;
    }
    Ok(())
}

fn instances(out: &mut impl Write, problem: &Problem, plan: &Plan) -> io::Result<()> {
    writeln!(out, "\nDATACENTER\tPOOL\tINSTANCES\tTASKS\tFROM\tUNTIL\tCOST")?;
    let runs = plan.runs.iter().counts_by(|run| plan.leases[run.lease].pool);
    let by_pool = plan.leases.iter().into_group_map_by(|lease| lease.pool);
    for (id, leases) in by_pool.into_iter().sorted_by_key(|&(pool, _)| pool) {
        let (pool, count, runs) = (&problem.pools[id], leases.len(), runs[&id]);
        let from = time(leases.iter().map(|lease| lease.start).fold(f64::INFINITY, f64::min));
        let until = time(leases.iter().map(|lease| lease.end).fold(0.0, f64::max));
        let cost = money(leases.iter().map(|lease| pool.price(lease.end - lease.start)).sum());
        writeln!(
            out,
            "{}\t{}\t{count}\t{runs}\t{from}\t{until}\t{cost}",
            problem.sites[pool.site].name, pool.name
        )?;
    }
    Ok(())
}

fn copies(out: &mut impl Write, problem: &Problem, plan: &Plan) -> io::Result<()> {
    let copies = plan.replicas.iter().filter_map(|replica| match replica.origin {
        Origin::Copy(from) => Some(((from, replica.site), problem.datasets[replica.dataset].size)),
        _ => None,
    });
    let by_link = copies.into_group_map();
    if !by_link.is_empty() {
        writeln!(out, "\nCOPY FROM\tTO\tDATASETS\tSIZE\tCOST")?;
    }
    for ((from, to), sizes) in by_link.into_iter().sorted() {
        let bytes = sizes.iter().fold(0, |sum: u64, &size| sum.saturating_add(size));
        let cost = money(problem.copy_price(from, to, bytes));
        let (from, to) = (&problem.sites[from].name, &problem.sites[to].name);
        writeln!(out, "{from}\t{to}\t{}\t{}\t{cost}", sizes.len(), HumanBytes(bytes))?;
    }
    Ok(())
}
