//! Values that no plan can beat.

use itertools::Itertools;

use super::Context;
use crate::model::{DatasetId, Pool, PoolId, SiteId, TaskId};

/// How many of a producer's best sites are tried one by one. The others share one estimate.
const EXACT_SITES: usize = 4;
/// Leaves room for the rounding of long sums.
const MARGIN: f64 = 1.0 - 1e-9;

/// The pools of a class of tasks that no other one at the same site beats on both measures.
fn undominated(
    cx: &Context,
    pools: &[PoolId],
    measures: impl Fn(PoolId) -> (f64, f64),
) -> Vec<(SiteId, f64, f64)> {
    let mut all = pools.iter().map(|&pool| (cx.machines[pool].site, measures(pool))).collect_vec();
    all.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.0.total_cmp(&b.1.0)).then(a.1.1.total_cmp(&b.1.1)));
    all.dedup_by(|next, kept| next.0 == kept.0 && next.1.1 >= kept.1.1);
    all.into_iter().map(|(site, (first, second))| (site, first, second)).collect()
}

/// The bytes that a run of `task` stages wherever it is: its outputs, and sources that it alone reads.
fn surely_staged(cx: &Context, task: TaskId) -> f64 {
    let own = cx.problem.tasks[task].inputs.iter().filter(|&&input| {
        let data = &cx.problem.datasets[input];
        data.producer.is_none() && data.readers.len() == 1
    });
    own.fold(cx.jobs[task].written, |bytes, &input| bytes + cx.sizes[input])
}

/// The larger of the longest path at the best speeds, and all the work on all the instances.
pub fn makespan(cx: &Context) -> f64 {
    let (problem, now) = (cx.problem, cx.start.now);
    let mut up = problem.pools.iter().map(|pool| now + pool.startup).collect_vec();
    for lease in &cx.start.leases {
        up[lease.pool] = up[lease.pool].min(now.max(lease.start + problem.pools[lease.pool].startup));
    }
    let best = |pools: &[PoolId], of: &dyn Fn(PoolId) -> f64| {
        pools.iter().map(|&pool| of(pool)).fold(f64::INFINITY, f64::min)
    };
    let classes = cx.eligibility.classes.iter().map(|class| {
        let seconds = |runtime, bytes| best(&class.pools, &|pool| cx.machines[pool].seconds(runtime, bytes));
        (best(&class.pools, &|pool| up[pool]), seconds(1.0, 0.0), seconds(0.0, 1.0))
    });
    let classes = classes.collect_vec();
    let (mut ends, mut work) = (cx.ends.clone(), 0.0);
    for &task in &cx.tasks {
        let (job, (up, per_second, per_byte)) = (&cx.jobs[task], classes[cx.eligibility.class_of[task]]);
        let start = problem.tasks[task].parents.iter().fold(up, |start, &parent| start.max(ends[parent]));
        ends[task] = start + job.runtime * per_second + surely_staged(cx, task) * per_byte;
        work += job.runtime * job.cpu;
    }
    let used = cx
        .eligibility
        .classes
        .iter()
        .flat_map(|class| class.pools.iter().copied())
        .sorted_unstable()
        .dedup()
        .collect_vec();
    let power: f64 = used
        .iter()
        .map(|&pool| cx.limits[pool] as f64 * cx.machines[pool].cpu * problem.pools[pool].speed)
        .sum();
    let all_busy = if work > 0.0 { best(&used, &|pool| up[pool]) + work / power } else { now };
    ends.into_iter().filter(|end| end.is_finite()).fold(all_busy, f64::max) * MARGIN
}

/// The least price of a second in which an instance of `pool` can work, if it has `window` seconds to do so.
pub fn working_price(pool: &Pool, window: f64) -> f64 {
    let overhead = pool.startup + pool.idle;
    if window.is_infinite() {
        return pool.price_per_hour / 3600.0;
    }
    // The best lease is the longest, or the longest that ends with an increment.
    let whole = ((window + overhead) / pool.increment).floor() * pool.increment - overhead;
    let windows = [window, whole].into_iter().filter(|&window| window > 0.0);
    windows.map(|window| pool.price(window + overhead) / window).fold(f64::INFINITY, f64::min)
}

/// The larger of two bounds, less the time that open leases have already paid for.
pub fn cost(cx: &Context) -> f64 {
    let prepaid = cx.start.leases.iter().map(|lease| {
        let (pool, age) = (&cx.problem.pools[lease.pool], cx.start.now - lease.start);
        (pool.billed(age) - age).max(0.0) * pool.price_per_hour / 3600.0
    });
    let bound = (placement_cost(cx).max(chain_cost(cx)) - prepaid.sum::<f64>()) * MARGIN;
    if bound.is_finite() { bound.max(0.0) } else { 0.0 }
}

/// The tasks of a path run one after another, and some whole instance is paid for during each.
fn chain_cost(cx: &Context) -> f64 {
    let per_second = cx.eligibility.classes.iter().map(|class| {
        let machines = class.pools.iter().map(|&pool| &cx.machines[pool]);
        machines.map(|machine| machine.price * machine.seconds(1.0, 0.0)).fold(f64::INFINITY, f64::min)
    });
    let (per_second, mut costs) = (per_second.collect_vec(), vec![0.0; cx.jobs.len()]);
    for &task in &cx.tasks {
        let before = cx.parents(task).map(|parent| costs[parent]).fold(0.0, f64::max);
        costs[task] = before + cx.jobs[task].runtime * per_second[cx.eligibility.class_of[task]];
    }
    costs.into_iter().fold(0.0, f64::max)
}

/// The cost of the best placement if time is ignored and each task pays only for its share of an instance.
///
/// Placement is relaxed further to make it a dynamic programme. Each reader pays an equal share of the way
/// from its input's origin, and each edge out of a task takes its own view of where that task runs.
fn placement_cost(cx: &Context) -> f64 {
    let (problem, sites, now) = (cx.problem, cx.problem.sites.len(), cx.start.now);
    let deadline = problem.goal.deadline.map_or(f64::INFINITY, |deadline| deadline.seconds());
    let open = cx.start.leases.iter().map(|lease| lease.pool).collect_vec();
    let per_cpu = problem.pools.iter().enumerate().map(|(id, pool)| {
        let window = deadline - now - pool.startup;
        let window = if window > 0.0 && !open.contains(&id) { window } else { f64::INFINITY };
        working_price(pool, window) / (pool.cpu as f64).max(1.0)
    });
    let per_cpu = per_cpu.collect_vec();
    let offers = cx.eligibility.classes.iter().map(|class| {
        let price = |pool: PoolId, runtime, bytes| per_cpu[pool] * cx.machines[pool].seconds(runtime, bytes);
        undominated(cx, &class.pools, |pool| (price(pool, 1.0, 0.0), price(pool, 0.0, 1.0)))
    });
    let offers = offers.collect_vec();

    let origins = cx.origins();
    let way = |dataset: DatasetId, from, to| match cx.paths(dataset).cheapest(from, to) {
        path if path.exists() => path.price * cx.sizes[dataset],
        _ => {
            if from == to {
                0.0
            } else {
                f64::INFINITY
            }
        }
    };

    let shares = |dataset: DatasetId| {
        f64::from(cx.readers_left[dataset]) + f64::from(cx.destination(dataset).is_some())
    };
    // What one reader of each dataset takes on at each site, its share of all the work upstream included.
    let mut charges = vec![Vec::new(); cx.sizes.len()];
    let (mut total, mut readers_left) = (0.0, cx.readers_left.clone());
    let from_origins = |dataset: DatasetId, to| {
        origins[dataset].iter().map(|&from| way(dataset, from, to)).fold(f64::INFINITY, f64::min)
    };
    for &task in &cx.tasks {
        let (job, staged) = (&cx.jobs[task], surely_staged(cx, task));
        let mut here = vec![f64::INFINITY; sites];
        for &(site, per_second, per_byte) in &offers[cx.eligibility.class_of[task]] {
            here[site] = here[site].min(job.cpu * (job.runtime * per_second + staged * per_byte));
        }
        for &input in problem.tasks[task].inputs.iter().filter(|&&input| !cx.is_free(input)) {
            if !origins[input].is_empty() && charges[input].is_empty() {
                charges[input] = (0..sites).map(|site| from_origins(input, site) / shares(input)).collect();
            }
            here.iter_mut().zip(&charges[input]).for_each(|(cost, charge)| *cost += charge);
            readers_left[input] -= 1;
            if readers_left[input] == 0 {
                charges[input] = Vec::new();
            }
        }
        // A task that can run in two places need not send its outputs anywhere.
        let outputs = problem.tasks[task]
            .outputs
            .iter()
            .copied()
            .filter(|&output| !problem.tasks[task].deterministic && origins[output].is_empty());
        for (output, to) in outputs.clone().filter_map(|output| Some((output, cx.destination(output)?))) {
            here.iter_mut()
                .enumerate()
                .for_each(|(site, cost)| *cost += way(output, site, to) / shares(output));
        }
        let ranked =
            (0..sites).k_smallest_by(EXACT_SITES + 1, |&a, &b| here[a].total_cmp(&here[b])).collect_vec();
        let least = here[ranked[0]];
        total += least;
        let read = outputs.filter(|&output| cx.readers_left[output] > 0);
        let bytes: f64 = read.clone().map(|output| cx.sizes[output]).sum();
        for output in read.filter(|&output| cx.sizes[output] > 0.0 && least.is_finite()) {
            let part = cx.sizes[output] / bytes / f64::from(cx.readers_left[output]);
            let regret = |site: SiteId| (here[site] - least) * part;
            let elsewhere = ranked.get(EXACT_SITES).map_or(f64::INFINITY, |&site| regret(site));
            let charge = |to| {
                let best = ranked
                    .iter()
                    .take(EXACT_SITES)
                    .map(|&from| regret(from) + way(output, from, to) / shares(output));
                best.fold(regret(to).min(elsewhere), f64::min)
            };
            charges[output] = (0..sites).map(charge).collect();
        }
    }
    total
}
