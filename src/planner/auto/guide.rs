//! What `auto` works out about a problem once, before it searches.

use itertools::Itertools;

use super::groups::Groups;
use crate::api::ALL_DEVICES;
use crate::model::{Pool, PoolId, SiteId, TaskId};
use crate::planner::Context;
use crate::planner::bound::working_price;

pub struct Guide<'a> {
    pub cx: &'a Context<'a>,
    pub groups: Groups,
    /// For each task, the least time from its end to the end of the workflow.
    pub tails: Vec<f64>,
    /// For each task, the least time from the start of the first task to its own.
    pub heads: Vec<f64>,
    /// The share of all work that a typical move shifts. A few long tasks make it large.
    pub grain: f64,
    /// No plan takes fewer seconds than this, which is never zero.
    pub shortest: f64,
    /// About the work of packing every task once.
    pub packing_work: u64,
    /// For each task, a typical time from its start to the end of the workflow.
    ranks: Vec<f64>,
    /// For each task, the share of all work that comes before it when results are finished one by one.
    depths: Vec<f64>,
    /// For each site, the pools that some task can use.
    pub pools: Vec<Vec<PoolId>>,
    /// The lowest price above zero of one CPU for a second.
    pub cpu_price: f64,
    /// Whether lost work is priced. A goal for reliability already makes it rare.
    pub counts_losses: bool,
    typical_runtime: f64,
    /// The bytes of memory that tasks request with each thousandth of a CPU.
    memory_per_cpu: f64,
    /// By pool.
    devices_per_cpu: Vec<f64>,
    /// The CPU that a typical task requests.
    typical_cpu: f64,
}

/// An order of preference among pools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taste {
    /// The least price for the work done. Of equals the smallest, as it idles least.
    Cheap,
    Fast,
    /// The least price for an hour.
    Small,
    /// As `Cheap`, but of near equals the largest, on which more tasks share what is staged.
    Large,
    Safe,
}

impl<'a> Guide<'a> {
    pub fn new(cx: &'a Context<'a>) -> Self {
        let problem = cx.problem;
        let mut pools = vec![Vec::new(); problem.sites.len()];
        let useful =
            cx.eligibility.classes.iter().flat_map(|class| &class.pools).copied().sorted_unstable().dedup();
        useful.for_each(|pool| pools[problem.pools[pool].site].push(pool));
        let useful = || pools.iter().flatten().map(|&pool| &problem.pools[pool]);
        let prices =
            useful().map(|pool| pool.price_per_hour / 3.6 / pool.cpu as f64).filter(|&price| price > 0.0);
        let total = |of: &dyn Fn(TaskId) -> f64| {
            cx.tasks.iter().map(|&task| of(task)).sum::<f64>().max(f64::MIN_POSITIVE)
        };
        let (seconds, work) =
            (total(&|task| cx.jobs[task].runtime), total(&|task| cx.jobs[task].runtime * cx.jobs[task].cpu));

        let top_speed = useful().map(|pool| pool.speed).fold(0.0, f64::max);
        let staging = useful().map(|pool| problem.sites[pool.site].staging_speed).fold(0.0, f64::max);
        let (mut tails, mut ranks) = (vec![0.0; cx.jobs.len()], vec![0.0; cx.jobs.len()]);
        let shortest = |task: TaskId| cx.jobs[task].runtime / top_speed + cx.jobs[task].written / staging;
        let mut heads = vec![0.0; cx.jobs.len()];
        for &task in &cx.tasks {
            heads[task] = cx.parents(task).map(|parent| heads[parent] + shortest(parent)).fold(0.0, f64::max);
        }
        let typical_runtime = total(&|task| cx.jobs[task].runtime.powi(2)) / seconds;
        for &task in cx.tasks.iter().rev() {
            tails[task] = cx.children(task).map(|child| shortest(child) + tails[child]).fold(0.0, f64::max);
            let onward = cx.children(task).map(|child| ranks[child]).fold(0.0, f64::max);
            ranks[task] = onward + cx.jobs[task].runtime / top_speed + cx.jobs[task].footprint / staging;
        }
        Self {
            cx,
            groups: Groups::new(cx),
            depths: depths(cx, |task| heads[task] + shortest(task)),
            heads,
            packing_work: cx.tasks.iter().fold(40, |work, &task| {
                work + 50 + 4 * (cx.inputs(task).len() + cx.after(task).len()) as u64
            }),
            shortest: (cx.makespan_bound() - cx.start.now).max(1e-3),
            grain: (typical_runtime / seconds / cx.tasks.len() as f64).sqrt().min(0.1),
            tails,
            ranks,
            cpu_price: prices.fold(f64::INFINITY, f64::min),
            counts_losses: cx.can_fail && problem.goal.reliability.is_none(),
            typical_runtime,
            memory_per_cpu: total(&|task| cx.jobs[task].runtime * cx.jobs[task].memory) / work,
            devices_per_cpu: (0..problem.pools.len())
                .map(|pool| {
                    let share =
                        |task| Some(cx.request(task, pool)[2]).filter(|&share| share <= ALL_DEVICES as f64);
                    let has_any = !problem.pools[pool].devices.is_empty();
                    if has_any {
                        total(&|task| cx.jobs[task].runtime * share(task).unwrap_or(0.0)) / work
                    } else {
                        0.0
                    }
                })
                .collect(),
            typical_cpu: (work / seconds).max(1.0),
            pools,
        }
    }

    /// The tasks in a topological order. With `depth` 0 the most urgent come first. As it grows, the work
    /// for one result is finished before that for the next begins, which overlaps stages and frees storage.
    pub fn order(&self, depth: f64) -> Vec<TaskId> {
        let longest = self.ranks.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let key = |task: TaskId| depth * self.depths[task] - self.ranks[task] / longest;
        self.cx.tasks.iter().copied().sorted_by(|&a, &b| key(a).total_cmp(&key(b))).collect()
    }

    /// The CPU time of `task` at speed 1, in thousandths.
    pub fn work(&self, task: TaskId) -> f64 {
        self.cx.jobs[task].runtime * self.cx.jobs[task].cpu
    }

    /// The work that one instance of `pool` does in a second, given what typical tasks request.
    pub fn power(&self, pool: PoolId) -> f64 {
        let Pool { cpu, memory, speed, .. } = self.cx.problem.pools[pool];
        let usable = (cpu as f64).min((memory as f64).max(1.0) / self.memory_per_cpu);
        let usable = usable.min(ALL_DEVICES as f64 / self.devices_per_cpu[pool]);
        (usable / self.typical_cpu + 0.05).floor().max(1.0) * self.typical_cpu * speed
    }

    /// The price of a unit of work in `pool`, if a lease can work for `window` seconds.
    pub fn unit_price(&self, id: PoolId, window: f64) -> f64 {
        let pool = &self.cx.problem.pools[id];
        let seconds = self.typical_runtime / pool.speed;
        let lost = if self.counts_losses && seconds > 0.0 {
            lost_seconds(pool, 0.0, seconds) / seconds
        } else {
            0.0
        };
        working_price(pool, window) * (1.0 + lost) / self.power(id)
    }

    /// The pools of `site` from best to worst, for work that must end within `span` seconds.
    pub fn ranked(&self, site: SiteId, taste: Taste, span: f64) -> Vec<PoolId> {
        let key = |id: PoolId| {
            let pool = &self.cx.problem.pools[id];
            let price = self.unit_price(id, self.window(id, span));
            // Prices that differ only by rounding should tie.
            let (rounded, size) = (|step: f64| (price.ln() / step).round(), pool.cpu as f64);
            match taste {
                Taste::Cheap => [rounded(0.01), size, -pool.speed],
                Taste::Fast => [-pool.speed, pool.startup, rounded(0.01)],
                Taste::Small => [pool.price_per_hour, -pool.speed, -size],
                Taste::Large => [rounded(0.1), -size, price],
                Taste::Safe => {
                    [pool.failures.map_or(0.0, |law| law.hazard(0.0, self.typical_runtime)), price, size]
                }
            }
        };
        let keyed = self.pools[site].iter().map(|&pool| (key(pool), pool));
        let by_key = |a: &[f64; 3], b: &[f64; 3]| {
            a.iter().zip(b).map(|(a, b)| a.total_cmp(b)).find(|order| order.is_ne())
        };
        keyed.sorted_by(|a, b| by_key(&a.0, &b.0).unwrap_or(a.1.cmp(&b.1))).map(|(_, pool)| pool).collect()
    }

    /// The seconds in which a new instance of `pool` can work, out of `span`. It is never zero.
    pub fn window(&self, pool: PoolId, span: f64) -> f64 {
        (span - self.cx.problem.pools[pool].startup).max(span * 0.01).max(1e-3)
    }
}

/// The time that failures are expected to waste on a run between two ages of its instance, if every fault
/// starts it again on a new one.
pub fn lost_seconds(pool: &Pool, from: f64, to: f64) -> f64 {
    /// Past this a run is hopeless, and the exact figure would only overflow.
    const HOPELESS: f64 = 30.0;
    let Some(hazard) =
        pool.failures.map(|law| law.hazard(from, to).min(HOPELESS)).filter(|&hazard| hazard > 0.0)
    else {
        return 0.0;
    };
    (to - from) * (hazard.exp_m1() / hazard - 1.0) + hazard.exp_m1() * pool.startup
}

/// Walks back from each final task in turn, the most urgent parents first, and counts work as it is finished.
fn depths(cx: &Context, earliest_end: impl Fn(TaskId) -> f64) -> Vec<f64> {
    let longest_last = |tasks: &mut dyn Iterator<Item = TaskId>| {
        tasks
            .sorted_by(|&a, &b| earliest_end(a).total_cmp(&earliest_end(b)).then(b.cmp(&a)))
            .map(|task| (task, false))
    };
    let mut stack =
        longest_last(&mut cx.tasks.iter().copied().filter(|&task| cx.children(task).next().is_none()))
            .collect_vec();
    let (mut depths, mut seen, mut done) = (vec![0.0; cx.jobs.len()], vec![false; cx.jobs.len()], 0.0);
    while let Some((task, parents_done)) = stack.pop() {
        if parents_done {
            done += cx.jobs[task].runtime;
            depths[task] = done;
        } else if !std::mem::replace(&mut seen[task], true) {
            stack.push((task, true));
            stack.extend(longest_last(&mut cx.parents(task).filter(|&parent| !seen[parent])));
        }
    }
    depths.iter().map(|depth| depth / done.max(f64::MIN_POSITIVE)).collect()
}
