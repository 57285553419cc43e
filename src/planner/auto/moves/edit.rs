//! What moves share: ways to pick tasks, instances and sites at random, and small changes.

use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand_pcg::Pcg64Mcg;

use super::Phase;
use crate::api::Objective;
use crate::model::{EPSILON, PoolId, SiteId, TaskId};
use crate::planner::Context;
use crate::planner::auto::aim::{Aim, Score};
use crate::planner::auto::draft::{Berth, Draft, Step};
use crate::planner::auto::guide::Guide;
use crate::planner::auto::packer::Offers;
use crate::planner::builder::InstanceId;

/// A draft under change, and all that a move may want to know.
pub struct Edit<'e> {
    pub cx: &'e Context<'e>,
    pub guide: &'e Guide<'e>,
    pub offers: &'e Offers,
    pub aim: &'e Aim,
    pub phase: Phase,
    pub only: Option<SiteId>,
    /// Valid until the steps are reordered.
    pub positions: &'e [usize],
    pub marks: &'e mut [bool],
    pub draft: &'e mut Draft,
    pub score: &'e Score,
    pub rng: &'e mut Pcg64Mcg,
}

impl Edit<'_> {
    pub fn chance(&mut self, chance: f64) -> bool {
        self.rng.random_bool(chance)
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.rng.random_range(0..count)
    }

    /// A number below `count`, with each order of magnitude as likely as the next.
    pub fn small(&mut self, count: usize) -> usize {
        (((count + 1) as f64).powf(self.rng.random()) as usize - 1).min(count.saturating_sub(1))
    }

    pub fn any_step(&mut self) -> usize {
        self.below(self.draft.steps.len())
    }

    /// A step that may well matter: often one that holds up the end of the workflow or of a lease.
    pub fn pressing_step(&mut self) -> usize {
        if self.chance(0.4) {
            return self.any_step();
        }
        let is_late = self.aim.minimize == Objective::Time || self.score.outcome.makespan > self.aim.deadline;
        let berth = (!is_late).then(|| self.below(self.draft.fleet.len()));
        let steps = self
            .draft
            .steps
            .iter()
            .enumerate()
            .filter(|(_, step)| berth.is_none_or(|berth| step.berth() == berth));
        let Some((last, _)) = steps.max_by(|a, b| a.1.end.total_cmp(&b.1.end)) else {
            return self.any_step();
        };
        let chain: Vec<_> =
            std::iter::successors(Some(last), |&index| self.held_up_by(index)).take(64).collect();
        chain[if is_late { self.below(chain.len()) } else { self.small(chain.len()) }]
    }

    /// The step whose end the one at `index` seems to have waited for.
    fn held_up_by(&self, index: usize) -> Option<usize> {
        let (steps, step) = (&self.draft.steps, self.draft.steps[index]);
        let made_room =
            |other: &Step| other.berth() == step.berth() && (other.end - step.start).abs() < EPSILON;
        let elsewhere = |index: usize| (steps[index].site() != step.site(), steps[index].end);
        (index.saturating_sub(256)..index).rfind(|&other| made_room(&steps[other])).or_else(|| {
            let parents = self.cx.parents(step.task()).map(|parent| self.positions[parent]);
            let waited = |index: usize| steps[index].end >= step.start - EPSILON;
            parents.max_by(|&a, &b| {
                (waited(a), elsewhere(a)).partial_cmp(&(waited(b), elsewhere(b))).unwrap_or(a.cmp(&b))
            })
        })
    }

    /// A parent or child of `task`, or another reader of one of its inputs.
    pub fn neighbour(&mut self, task: TaskId) -> Option<TaskId> {
        let task = &self.cx.problem.tasks[task];
        let other = match self.below(task.parents.len() + task.children.len() + 1) {
            0 => self.cx.problem.datasets[*task.inputs.choose(self.rng)?].readers.choose(self.rng)?,
            index => {
                task.parents.get(index - 1).or_else(|| task.children.get(index - 1 - task.parents.len()))?
            }
        };
        Some(*other).filter(|&other| self.cx.is_pending(other))
    }

    /// The positions of some tasks that belong together, at one site.
    pub fn cluster(&mut self) -> Vec<usize> {
        let groups = &self.guide.groups;
        let mut tasks = Vec::new();
        if groups.plural > 0 && self.chance(0.5) {
            tasks.extend(groups.get(self.rng.random_range(0..groups.plural)));
        } else {
            let first = self.pressing_step();
            tasks.push(self.draft.steps[first].task());
            for _ in 0..self.small(12) {
                let from = tasks[self.below(tasks.len())];
                tasks.extend(self.neighbour(from).filter(|task| !tasks.contains(task)));
            }
        }
        let site_of = |edit: &Self, task: TaskId| edit.draft.steps[edit.positions[task]].site();
        let member = tasks[self.small(tasks.len())];
        let (site, all) = (site_of(self, member), self.chance(0.3));
        tasks
            .into_iter()
            .filter(|&task| all || site_of(self, task) == site)
            .map(|task| self.positions[task])
            .collect()
    }

    pub fn site_of(&self, berth: InstanceId) -> SiteId {
        self.cx.machines[self.draft.fleet[berth].pool].site
    }

    pub fn berth_at(&mut self, site: SiteId) -> Option<InstanceId> {
        let (machines, fleet) = (&self.cx.machines, &self.draft.fleet);
        (0..fleet.len()).filter(|&berth| machines[fleet[berth].pool].site == site).choose(self.rng)
    }

    /// A berth that is not an open lease, and so can be changed.
    pub fn own_berth(&mut self) -> Option<InstanceId> {
        (self.cx.start.leases.len()..self.draft.fleet.len()).choose(self.rng)
    }

    /// Another site for `task`: mostly one that has a neighbour of it, or some other task.
    pub fn other_site(&mut self, task: TaskId) -> Option<SiteId> {
        let data = &self.cx.problem.datasets;
        let site = match self.below(5) {
            _ if self.only.is_some() => return None,
            0 | 1 => self.neighbour(task).map(|other| self.draft.steps[self.positions[other]].site()),
            2 => Some(self.any_step()).map(|index| self.draft.steps[index].site()),
            3 => (self.cx.problem.tasks[task].datasets().choose(self.rng))
                .and_then(|dataset| data[dataset].source_site().or(data[dataset].destination_site())),
            _ => None,
        };
        let (own, sites) = (self.draft.steps[self.positions[task]].site(), self.cx.sites_for(task));
        site.filter(|&site| site != own && sites.contains(site))
            .or_else(|| sites.iter().filter(|&site| site != own).choose(self.rng))
    }

    /// A pool of `site` that has an instance to spare, mostly one of the better ones.
    pub fn spare_pool(&mut self, site: SiteId) -> Option<PoolId> {
        let pools = self.offers.at(site).choose(self.rng)?;
        let first = self.small(pools.len());
        let mut pools = pools.iter().cycle().skip(first).take(pools.len()).copied();
        pools.find(|&pool| {
            self.draft.fleet.iter().filter(|berth| berth.pool == pool).count() < self.cx.limits[pool]
        })
    }

    pub fn add_berth(&mut self, pool: PoolId) -> InstanceId {
        self.draft.fleet.push(Berth::new(pool));
        self.draft.fleet.len() - 1
    }

    /// When the tasks of `berth` first start and last end.
    pub fn extent(&self, berth: InstanceId) -> Option<(f64, f64)> {
        let runs = self.draft.runs().filter(|run| run.berth() == berth);
        runs.map(|run| (run.start, run.end)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    /// Moves the step at `from` to about `to`, and takes along the ancestors or descendants that it passes.
    pub fn shift(&mut self, from: usize, to: usize) {
        let (tasks, steps) = (&self.cx.problem.tasks, &mut self.draft.steps[from.min(to)..=from.max(to)]);
        let earlier = to < from;
        if earlier {
            steps.reverse();
        }
        let (mut carried, mut passed) = (Vec::new(), 0);
        for index in 0..steps.len() {
            let (step, task) = (steps[index], &tasks[steps[index].task()]);
            if index == 0
                || if earlier { &task.children } else { &task.parents }.iter().any(|&other| self.marks[other])
            {
                self.marks[step.task()] = true;
                carried.push(step);
            } else {
                steps[passed] = step;
                passed += 1;
            }
        }
        carried.iter().for_each(|step| self.marks[step.task()] = false);
        steps[passed..].copy_from_slice(&carried);
        if earlier {
            steps.reverse();
        }
    }

    /// A position near `index`, or sometimes far from it.
    pub fn near(&mut self, index: usize) -> usize {
        let count = self.draft.steps.len();
        let distance = 1 + self.small(count);
        if self.chance(0.5) { index.saturating_sub(distance) } else { (index + distance).min(count - 1) }
    }

    /// The first and last positions that the step at `index` can take without passing a parent or child.
    pub fn leeway(&self, index: usize) -> (usize, usize) {
        let task = self.draft.steps[index].task();
        let first = self.cx.parents(task).map(|parent| self.positions[parent] + 1).max();
        let last = self.cx.children(task).map(|child| self.positions[child] - 1).min();
        (first.unwrap_or(0), last.unwrap_or(self.draft.steps.len() - 1))
    }

    /// Leaves every run at `site` to the packer.
    pub fn repack(&mut self, site: SiteId) -> Option<()> {
        self.draft.runs_mut().filter(|run| run.site() == site).for_each(Step::release);
        Some(())
    }

    /// Makes `berth` close earlier: where its last increment of billing begins, or a little before its end.
    pub fn close_earlier(&mut self, berth: InstanceId) -> Option<()> {
        let ((first, last), pool) =
            (self.extent(berth)?, &self.cx.problem.pools[self.draft.fleet[berth].pool]);
        let length = last - first + pool.startup + pool.idle;
        let cut = (last - first) * self.rng.random::<f64>().powi(3);
        let paid = pool.billed((length - cut - pool.increment * self.rng.random::<f64>()).max(0.0));
        self.draft.fleet[berth].closes = last + paid - length;
        Some(())
    }

    /// Makes `berth` open later, or as early as it can.
    pub fn reopen(&mut self, berth: InstanceId) -> Option<()> {
        let (first, last) = self.extent(berth)?;
        let slack = (self.aim.deadline.min(2.0 * self.score.outcome.makespan) - last).max(0.0);
        let (opens, share) = (self.draft.fleet[berth].opens, self.rng.random::<f64>().powi(3));
        self.draft.fleet[berth].opens = match self.below(5) {
            0 if opens > 0.0 => 0.0,
            1 if opens > 0.0 => opens * (1.0 - share),
            2 => first + slack * share,
            3 => {
                self.draft.runs().filter(|run| run.berth() == berth).choose(self.rng)?.start
                    - (last - first) * share
            }
            _ => first + (last - first) * share,
        };
        Some(())
    }
}
