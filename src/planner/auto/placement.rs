//! Chooses each task's site for the least cost, with time reduced to how much work a site can do in a span.

use itertools::Itertools;

use super::draft::Draft;
use super::tariff::{Load, Tariff};
use crate::model::{DatasetId, SiteId, SiteSet, TaskId};

/// How many of the cheapest sites are tried for a group, beside those that hold its data.
const CHEAP_SITES: usize = 4;
/// How many sites of a dataset's copy tree are tried as the origin of the next.
const TREE_ORIGINS: usize = 8;
const PASSES: usize = 4;

/// A site for each task, with the counts that make a move quick to price.
pub struct Placement<'a> {
    tariff: &'a Tariff<'a>,
    sites: Vec<Option<SiteId>>,
    loads: Vec<Load>,
    /// For each dataset, the sites that need it and how many readers each has. A destination counts as one.
    needs: Vec<Vec<(SiteId, u32)>>,

    pub work: u64,
}

impl<'a> Placement<'a> {
    fn empty(tariff: &'a Tariff<'a>) -> Self {
        let cx = tariff.cx;
        Self {
            tariff,
            sites: vec![None; cx.jobs.len()],
            loads: vec![Load::default(); cx.problem.sites.len()],
            needs: (0..cx.sizes.len())
                .map(|dataset| cx.destination(dataset).map(|site| (site, 1)).into_iter().collect())
                .collect(),
            work: 0,
        }
    }

    /// The sites of the steps of `draft`.
    pub fn of(tariff: &'a Tariff<'a>, draft: &Draft) -> Self {
        let mut placement = Self::empty(tariff);
        draft.steps.iter().for_each(|step| placement.set(step.task(), Some(step.site())));
        placement
    }

    /// Puts each task at `hub` if it can run there, and otherwise where it adds least to those before it.
    pub fn new(tariff: &'a Tariff<'a>, hub: Option<SiteId>) -> Self {
        let (cx, mut placement) = (tariff.cx, Self::empty(tariff));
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

    /// Moves `task` to `site`, and gives what that adds to the price of copies.
    pub fn send(&mut self, task: TaskId, site: SiteId) -> f64 {
        let problem = self.tariff.cx.problem;
        let datasets = || problem.tasks[task].datasets();
        let price = |this: &Self| datasets().map(|data| this.tree(data, this.origins(data))).sum::<f64>();
        let before = price(self);
        self.set(task, Some(site));
        self.work += datasets().map(|data| 4 + 2 * self.needs[data].len().pow(2) as u64).sum::<u64>();
        price(self) - before
    }

    pub fn set(&mut self, task: TaskId, site: Option<SiteId>) {
        let (inputs, load) = (&self.tariff.cx.problem.tasks[task].inputs, self.tariff.load(task));
        if let Some(old) = std::mem::replace(&mut self.sites[task], site) {
            self.loads[old] = self.loads[old].plus(load, -1);
            for &input in inputs {
                self.needs[input].retain_mut(|(site, readers)| {
                    *readers -= u32::from(*site == old);
                    *readers > 0
                });
            }
        }
        if let Some(new) = site {
            self.loads[new] = self.loads[new].plus(load, 1);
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
        let has_room = |&site: &SiteId| tariff.has_room(site, self.loads[site]);
        let cheap = tariff.by_price.iter().copied().filter(|&site| allowed.contains(site));
        let cheap = cheap.clone().take(1).chain(cheap.filter(has_room).take(CHEAP_SITES));
        let mut sites = near.chain(cheap).chain(usual).filter(|&site| allowed.contains(site)).collect_vec();
        sites.sort_unstable();
        sites.dedup();
        self.work += 20 + 2 * (sites.len() * (4 + read.len() + written.len())) as u64;

        let added = group.iter().fold(Load::default(), |load, &task| load.plus(tariff.load(task), 1));
        let costs = sites.into_iter().map(|site| {
            let load = self.loads[site];
            let compute = tariff.compute(site, load.plus(added, 1)) - tariff.compute(site, load);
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
                let (before, after) = (self.loads[site], self.loads[site].plus(tariff.load(id), 1));
                if inward + tariff.compute(site, after) - tariff.compute(site, before) < saved {
                    self.loads[site] = after;
                    task.inputs.iter().for_each(|&input| self.need(input, site));
                    twins.push((id, site));
                }
            }
        }
        twins.sort_unstable();
        twins
    }
}
