//! Chooses each task's site for the least cost, with time reduced to how much work a site can do in a span.

use itertools::Itertools;

use super::guide::{Guide, Taste};
use crate::model::{DatasetId, SiteId, SiteSet, TaskId};
use crate::planner::Context;

/// The price of a copy that has no way, and so the most that anything costs here.
const FORBIDDEN: f64 = 1e9;
/// How many times dearer work is that a site cannot finish within the span.
const OVERLOAD: f64 = 50.0;
/// How many of the cheapest sites are tried for a group, beside those that hold its data.
const CHEAP_SITES: usize = 4;
/// How many sites of a dataset's copy tree are tried as the origin of the next.
const TREE_ORIGINS: usize = 8;
const PASSES: usize = 4;

/// What work and copies cost.
pub struct Tariff<'a> {
    guide: &'a Guide<'a>,
    cx: &'a Context<'a>,
    origins: Vec<Vec<SiteId>>,
    /// For each site, amounts of work and their prices, from the cheapest pool to overload.
    tiers: Vec<Vec<(f64, f64)>>,
    /// For each site, the waste that comes with using it at all.
    entry_fees: Vec<f64>,
    /// The price put on each second that a copy takes.
    impatience: f64,
}

impl<'a> Tariff<'a> {
    /// Prices for work that must end within `span` seconds, when a second of copying weighs as much as
    /// `impatience` CPUs.
    pub fn new(guide: &'a Guide<'a>, span: f64, impatience: f64) -> Self {
        let (cx, cpu_price) = (guide.cx, guide.cpu_price.min(1.0));
        let tiers = (0..guide.pools.len()).map(|site| {
            let pools = guide.ranked(site, Taste::Cheap, span).into_iter().map(|pool| {
                let window = guide.window(pool, span);
                (cx.limits[pool] as f64 * guide.power(pool) * window, guide.unit_price(pool, window))
            });
            let mut tiers = pools.collect_vec();
            tiers.push((
                f64::INFINITY,
                OVERLOAD * tiers.last().map_or(0.0, |tier| tier.1).max(cpu_price / 1e3),
            ));
            tiers
        });
        let entry_fees = guide.pools.iter().map(|pools| {
            let fees = pools.iter().map(|&id| match &cx.problem.pools[id] {
                _ if cx.start.leases.iter().any(|lease| lease.pool == id) => 0.0,
                pool => pool.price(pool.startup + pool.idle) * 0.75,
            });
            fees.fold(FORBIDDEN, f64::min)
        });
        let (tiers, entry_fees) = (tiers.collect(), entry_fees.collect());
        Self { guide, cx, origins: cx.origins(), tiers, entry_fees, impatience: impatience * cpu_price }
    }

    fn compute(&self, site: SiteId, load: Load) -> f64 {
        let (mut left, mut cost) = (load.work, if load.tasks > 0 { self.entry_fees[site] } else { 0.0 });
        for &(amount, price) in &self.tiers[site] {
            cost += left.min(amount) * price;
            left -= amount;
            if left <= 0.0 {
                break;
            }
        }
        cost
    }

    fn copy(&self, dataset: DatasetId, from: SiteId, to: SiteId) -> f64 {
        match self.cx.paths(dataset).cheapest(from, to) {
            path if path.exists() => self.cx.sizes[dataset] * (path.price + self.impatience * path.pace),
            _ => FORBIDDEN,
        }
    }

    /// The price of a copy to `to` from the best of `holders`, or nothing if there are none.
    fn attach(&self, dataset: DatasetId, holders: impl Iterator<Item = SiteId>, to: SiteId) -> f64 {
        holders.map(|from| self.copy(dataset, from, to)).reduce(f64::min).unwrap_or(0.0)
    }
}

#[derive(Clone, Copy, Default)]
struct Load {
    work: f64,
    tasks: usize,
}

/// A site for each task, with the counts that make a move quick to price.
pub struct Placement<'a> {
    tariff: &'a Tariff<'a>,
    sites: Vec<Option<SiteId>>,
    loads: Vec<Load>,
    /// For each dataset, the sites that need it and how many readers each has. A destination counts as one.
    needs: Vec<Vec<(SiteId, u32)>>,
    /// The sites that can run tasks, by the price of work.
    by_price: Vec<SiteId>,
    pub work: u64,
}

impl<'a> Placement<'a> {
    /// Puts each task at `hub` if it can run there, and otherwise where it adds least to those before it.
    pub fn new(tariff: &'a Tariff<'a>, hub: Option<SiteId>) -> Self {
        let cx = tariff.cx;
        let destination = |dataset: DatasetId| {
            cx.problem.datasets[dataset].destination_site().filter(|_| cx.to_deliver[dataset])
        };
        let working = (0..tariff.tiers.len()).filter(|&site| !tariff.guide.pools[site].is_empty());
        let mut placement = Self {
            tariff,
            sites: vec![None; cx.jobs.len()],
            loads: vec![Load::default(); tariff.tiers.len()],
            needs: (0..cx.sizes.len())
                .map(|dataset| destination(dataset).map(|site| (site, 1)).into_iter().collect())
                .collect(),
            by_price: working
                .sorted_by(|&a, &b| tariff.tiers[a][0].1.total_cmp(&tariff.tiers[b][0].1))
                .collect(),
            work: 0,
        };
        for &task in &cx.tasks {
            let sites = cx.sites_for(task);
            let site =
                hub.filter(|&hub| sites.contains(hub)).or_else(|| placement.best_site(&[task], sites, None));
            placement.set(task, site);
        }
        placement
    }

    pub fn sites(&self) -> &[Option<SiteId>] {
        &self.sites
    }

    fn set(&mut self, task: TaskId, site: Option<SiteId>) {
        let (inputs, work) = (&self.tariff.cx.problem.tasks[task].inputs, self.tariff.guide.work(task));
        if let Some(old) = std::mem::replace(&mut self.sites[task], site) {
            self.loads[old] =
                Load { work: (self.loads[old].work - work).max(0.0), tasks: self.loads[old].tasks - 1 };
            for &input in inputs {
                self.needs[input].retain_mut(|(site, readers)| {
                    *readers -= u32::from(*site == old);
                    *readers > 0
                });
            }
        }
        if let Some(new) = site {
            self.loads[new] = Load { work: self.loads[new].work + work, tasks: self.loads[new].tasks + 1 };
            inputs.iter().for_each(|&input| self.need(input, new));
        }
        self.work += 1 + inputs.len() as u64;
    }

    fn need(&mut self, dataset: DatasetId, site: SiteId) {
        match self.needs[dataset].iter_mut().find(|(needed, _)| *needed == site) {
            Some((_, readers)) => *readers += 1,
            None => self.needs[dataset].push((site, 1)),
        }
    }

    /// The sites where `dataset` is at no cost.
    fn origins(&self, dataset: DatasetId) -> impl Iterator<Item = SiteId> + Clone {
        let written = self.tariff.cx.problem.datasets[dataset].producer.and_then(|task| self.sites[task]);
        self.tariff.origins[dataset].iter().copied().chain(written)
    }

    fn needed_at(&self, dataset: DatasetId) -> impl Iterator<Item = SiteId> + Clone {
        self.needs[dataset].iter().map(|&(site, _)| site)
    }

    fn holders(&self, dataset: DatasetId) -> impl Iterator<Item = SiteId> {
        self.origins(dataset).chain(self.needed_at(dataset))
    }

    /// The price of a tree of copies from `origins` to each site that needs `dataset`.
    fn tree(&self, dataset: DatasetId, origins: impl Iterator<Item = SiteId> + Clone) -> f64 {
        let copies = self.needed_at(dataset).enumerate().map(|(index, site)| {
            let earlier = self.needed_at(dataset).take(index.min(TREE_ORIGINS));
            self.tariff.attach(dataset, origins.clone().chain(earlier), site)
        });
        copies.sum()
    }

    pub fn cost(&self) -> f64 {
        let compute: f64 =
            self.loads.iter().enumerate().map(|(site, &load)| self.tariff.compute(site, load)).sum();
        compute + (0..self.needs.len()).map(|dataset| self.tree(dataset, self.origins(dataset))).sum::<f64>()
    }

    /// The site among `allowed` where `group`, which is nowhere now, adds least. Ties go to `usual`.
    fn best_site(&mut self, group: &[TaskId], allowed: &SiteSet, usual: Option<SiteId>) -> Option<SiteId> {
        let (tariff, problem) = (self.tariff, self.tariff.cx.problem);
        let tasks = || group.iter().map(|&task| &problem.tasks[task]);
        let written = tasks()
            .flat_map(|task| &task.outputs)
            .copied()
            .filter(|&data| !self.needs[data].is_empty())
            .collect_vec();
        let mut read = tasks().flat_map(|task| &task.inputs).copied().collect_vec();
        // What the group writes itself has no origin now.
        read.retain(|&data| self.origins(data).next().is_some() || tariff.cx.is_free(data));
        read.sort_unstable();
        read.dedup();
        let near = read.iter().chain(&written).flat_map(|&data| self.holders(data).take(TREE_ORIGINS));
        let has_room = |&site: &SiteId| {
            self.loads[site].work < tariff.tiers[site].iter().rev().skip(1).map(|tier| tier.0).sum()
        };
        let cheap = self.by_price.iter().copied().filter(|&site| allowed.contains(site));
        let cheap = cheap.clone().take(1).chain(cheap.filter(has_room).take(CHEAP_SITES));
        let mut sites = near.chain(cheap).chain(usual).filter(|&site| allowed.contains(site)).collect_vec();
        sites.sort_unstable();
        sites.dedup();
        self.work += 20 + 2 * (sites.len() * (2 + read.len() + written.len())) as u64;

        let work: f64 = group.iter().map(|&task| tariff.guide.work(task)).sum();
        let costs = sites.into_iter().map(|site| {
            let load = self.loads[site];
            let compute =
                tariff.compute(site, Load { work: load.work + work, tasks: 1 }) - tariff.compute(site, load);
            let inward: f64 = read.iter().map(|&data| tariff.attach(data, self.holders(data), site)).sum();
            let outward: f64 = written.iter().map(|&data| self.tree(data, [site].into_iter())).sum();
            (site, (compute + inward + outward) * if Some(site) == usual { 1.0 - 1e-9 } else { 1.0 })
        });
        costs.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(site, _)| site)
    }

    /// Moves those of `tasks` that are at `from` to their best site, and says whether that is another.
    fn improve(&mut self, tasks: &[TaskId], from: SiteId) -> bool {
        let cx = self.tariff.cx;
        let movable =
            |&task: &TaskId| self.sites[task] == Some(from) && cx.sites_for(task).iter().nth(1).is_some();
        let group = tasks.iter().copied().filter(movable).collect_vec();
        let allowed = group.iter().map(|&task| cx.sites_for(task).clone()).reduce(|a, b| a.intersection(&b));
        let Some(allowed) = allowed else { return false };
        group.iter().for_each(|&task| self.set(task, None));
        let site = self.best_site(&group, &allowed, Some(from));
        group.iter().for_each(|&task| self.set(task, site));
        site != Some(from)
    }

    /// Moves groups, from the largest to single tasks, until none gains or `work` reaches `limit`.
    pub fn descend(&mut self, limit: u64) {
        let groups = &self.tariff.guide.groups;
        for _ in 0..PASSES {
            let mut moved = false;
            for tasks in (0..groups.count()).map(|group| groups.get(group)) {
                for from in
                    tasks.iter().filter_map(|&task| self.sites[task]).dedup().sorted_unstable().dedup()
                {
                    moved |= self.improve(tasks, from);
                }
                if self.work > limit {
                    return;
                }
            }
            if !moved {
                return;
            }
        }
    }

    /// The further sites where running a deterministic task costs less than copying its outputs there.
    pub fn twins(mut self) -> Vec<(TaskId, SiteId)> {
        let (tariff, cx, mut twins) = (self.tariff, self.tariff.cx, Vec::new());
        for &id in cx.tasks.iter().rev().filter(|&&task| cx.problem.tasks[task].deterministic) {
            let task = &cx.problem.tasks[id];
            let sites =
                task.outputs.iter().flat_map(|&output| self.needed_at(output)).sorted_unstable().dedup();
            let own = self.sites[id];
            for site in sites.filter(|&site| Some(site) != own && cx.sites_for(id).contains(site)) {
                let wanted = task.outputs.iter().filter(|&&output| self.needed_at(output).contains(&site));
                let saved: f64 =
                    wanted.map(|&output| tariff.attach(output, self.origins(output), site)).sum();
                let inward: f64 =
                    task.inputs.iter().map(|&input| tariff.attach(input, self.holders(input), site)).sum();
                if inward + tariff.guide.work(id) * tariff.tiers[site][0].1 < saved {
                    task.inputs.iter().for_each(|&input| self.need(input, site));
                    twins.push((id, site));
                }
            }
        }
        twins.sort_unstable();
        twins
    }
}

/// The sites that could run every task, from the one that seems cheapest.
pub fn single_sites(tariff: &Tariff) -> Vec<SiteId> {
    let cx = tariff.cx;
    let all =
        cx.eligibility.classes.iter().map(|class| class.sites.clone()).reduce(|a, b| a.intersection(&b));
    let load = Load { work: cx.tasks.iter().map(|&task| tariff.guide.work(task)).sum(), tasks: 1 };
    let inputs = (0..cx.sizes.len())
        .filter(|&data| cx.readers_left[data] > 0 && !tariff.origins[data].is_empty())
        .collect_vec();
    let results = (0..cx.sizes.len()).filter(|&data| cx.to_deliver[data]);
    let results =
        results.filter_map(|data| Some((data, cx.problem.datasets[data].destination_site()?))).collect_vec();
    let costs = all.iter().flat_map(SiteSet::iter).map(|site| {
        let inward: f64 =
            inputs.iter().map(|&data| tariff.attach(data, tariff.origins[data].iter().copied(), site)).sum();
        let outward: f64 = results.iter().map(|&(data, to)| tariff.copy(data, site, to)).sum();
        (tariff.compute(site, load) + inward + outward, site)
    });
    costs.sorted_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, site)| site).collect()
}
