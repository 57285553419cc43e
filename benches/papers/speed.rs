//! How long planning takes, in CPU time on one thread.

use anyhow::{Context, Result};
use stowage::formats::generate::{Shape, generate};

use crate::{critical_path, header, options, plan, row};

const LISTS: [&str; 6] = ["two-stage", "dcp", "heft", "myopic", "min-min", "max-min"];
const SEARCHES: [&str; 8] =
    ["pso", "cwfs-impso", "cwfs-ga", "plain-impso", "plain-ga", "rnsga2", "grasp", "ga"];
/// A plan is repeated for this long, as the kernel's count is coarser than the quickest.
const LEAST_SECONDS: f64 = 0.1;

fn cpu_seconds() -> Result<f64> {
    let counts = std::fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(counts.split(' ').next().context("the kernel gave no CPU time")?.parse::<f64>()? / 1e9)
}

fn time(strategy: &str, shape: Shape, tasks: usize) -> Result<String> {
    let problem = critical_path::sites()?.problem(&generate(shape, tasks, None, 0)?.spec)?;
    let (began, mut plans) = (cpu_seconds()?, 0.0);
    while cpu_seconds()? - began < LEAST_SECONDS {
        plan(&problem, &options(strategy, 0))?;
        plans += 1.0;
    }
    let seconds = (cpu_seconds()? - began) / plans;
    Ok(if seconds < 0.1 { format!("{:.1} ms", seconds * 1e3) } else { format!("{seconds:.1} s") })
}

pub fn run() -> Result<()> {
    let columns = ["Strategy", "Parallel, 300 tasks", "Montage, 1,000 tasks", "Montage, 10,000 tasks"];
    header("CPU time on one thread, with the eight resources of Liu et al.", &columns);
    rayon::ThreadPoolBuilder::new().num_threads(1).build()?.install(|| {
        for strategy in LISTS.into_iter().chain(SEARCHES) {
            let large = if LISTS.contains(&strategy) {
                time(strategy, Shape::Montage, 10_000)?
            } else {
                String::new()
            };
            row(
                &format!("`{strategy}`"),
                [time(strategy, Shape::Parallel, 300)?, time(strategy, Shape::Montage, 1000)?, large],
            );
        }
        Ok(())
    })
}
