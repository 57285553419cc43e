//! The first drafts: a few placements, each with the fleet and order that suit it best, and greedy ones.

use itertools::Itertools;

use super::aim::Score;
use super::draft::{Berth, Draft, Step};
use super::guide::{Guide, Taste};
use super::moves;
use super::packer::Packer;
use super::placement::{Placement, Tariff};
use crate::api::Objective;
use crate::model::{SiteId, TaskId};
use crate::planner::builder::Way;

/// A draft that has been scored.
#[derive(Clone)]
pub struct Candidate {
    pub draft: Draft,
    pub score: Score,
}

/// Where a first draft puts its tasks.
#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    /// Wherever the packer likes, with this thrift.
    Greedy(f64),
    Placed {
        sites: Vec<Option<SiteId>>,
        twins: Vec<(TaskId, SiteId)>,
    },
}

impl Layout {
    pub fn single(guide: &Guide, site: SiteId) -> Self {
        Self::Placed {
            sites: (0..guide.cx.jobs.len()).map(|task| guide.cx.is_pending(task).then_some(site)).collect(),
            twins: Vec::new(),
        }
    }

    /// The best placement found from `hub` within `limit` work, its estimated cost, and the work spent.
    pub fn searched(tariff: &Tariff, hub: Option<SiteId>, limit: u64) -> (Self, f64, u64) {
        let mut placement = Placement::new(tariff, hub);
        placement.descend(limit);
        let (cost, work) = (placement.cost(), placement.work);
        (Self::Placed { sites: placement.sites().to_vec(), twins: placement.twins() }, cost, work)
    }
}

/// The settings from which a draft is made for a layout.
#[derive(Clone, Copy, PartialEq)]
struct Recipe {
    /// The fleet is sized to do the work in this many seconds. With none, the packer grows it.
    span: Option<f64>,
    taste: Taste,
    depth: f64,
    thrift: f64,
    way: Way,
}

pub const DEPTHS: [f64; 5] = [0.0, 0.15, 0.5, 1.5, 100.0];
pub const THRIFTS: [f64; 5] = [0.0, 0.01, 0.05, 0.3, 2.0];

struct Sower<'a, 'p> {
    guide: &'a Guide<'a>,
    packer: &'p mut Packer<'a>,
    layout: &'p Layout,
    limit: u64,
    best: Option<(Recipe, Candidate)>,
}

/// The best draft for `layout` that tuning one setting at a time finds within `budget` work.
pub fn sow<'a>(guide: &'a Guide<'a>, packer: &mut Packer<'a>, layout: &Layout, budget: u64) -> Candidate {
    let way = if packer.aim.minimize == Objective::Time { Way::Fastest } else { Way::Cheapest };
    let mut sower = Sower { guide, limit: packer.work + budget, packer, layout, best: None };
    let recipe = Recipe { span: None, taste: Taste::Cheap, depth: 0.0, thrift: THRIFTS[1], way };
    match *layout {
        Layout::Greedy(thrift) => drop(sower.attempt(Recipe { thrift, ..recipe })),
        Layout::Placed { .. } => sower.size_fleet(recipe),
    }
    sower.vary([Way::Cheapest, Way::Fastest], |recipe, way| Recipe { way, ..recipe });
    sower.vary(DEPTHS, |recipe, depth| Recipe { depth, ..recipe });
    if let Layout::Placed { .. } = layout {
        sower.vary(THRIFTS, |recipe, thrift| Recipe { thrift, ..recipe });
        let safe = Some(Taste::Safe).filter(|_| guide.cx.can_fail);
        for taste in [Taste::Cheap, Taste::Fast, Taste::Large].into_iter().chain(safe) {
            if let Some((recipe, _)) = sower.best.as_ref().filter(|_| !sower.is_done()) {
                sower.size_fleet(Recipe { taste, ..*recipe });
            }
        }
        sower.vary([0.0, 0.3, 3.0, 100.0], |recipe, thrift| Recipe { thrift, span: None, ..recipe });
    }
    sower.best.expect("the first recipe is always tried").1
}

impl Sower<'_, '_> {
    fn is_done(&self) -> bool {
        self.best.as_ref().is_some_and(|(_, best)| {
            let allowance = if self.packer.aim.miss(&best.score) > 0.0 { 2 } else { 1 };
            self.packer.work > self.limit * allowance || self.packer.aim.is_reached(&best.score)
        })
    }

    fn vary<T>(&mut self, values: impl IntoIterator<Item = T>, change: impl Fn(Recipe, T) -> Recipe) {
        for value in values {
            if let Some(&(best, _)) = self.best.as_ref().filter(|_| !self.is_done()) {
                Some(change(best, value)).filter(|&recipe| recipe != best).map(|recipe| self.attempt(recipe));
            }
        }
    }

    /// Tries ever larger fleets, for as long as they do better.
    fn size_fleet(&mut self, recipe: Recipe) {
        let (guide, aim, now) = (self.guide, self.packer.aim, self.guide.cx.start.now);
        let loads = self.loads();
        let alone = loads.iter().enumerate().filter_map(|(site, &(work, _))| {
            let pool = *guide.ranked(site, recipe.taste, f64::INFINITY).first()?;
            Some(work / guide.power(pool) + guide.cx.problem.pools[pool].startup)
        });
        let shortest = (guide.cx.makespan_bound() - now).max(1e-3);
        let longest = (alone.fold(0.0, f64::max) * 1.001).min(aim.deadline - now).max(shortest);
        let (mut span, mut ratio) = (longest, if longest < aim.deadline - now { 0.6 } else { 0.92 });
        let (mut fleet, mut best, mut failures) = (Vec::new(), None, 0);
        while failures < 2 && span > shortest * 0.02 && !self.is_done() {
            let recipe = Recipe { span: Some(span), ..recipe };
            let larger = self.fleet(&loads, recipe.taste, span);
            if larger != fleet || best.is_none() {
                let score = self.attempt(recipe);
                let better = best.is_none_or(|best| aim.prefers(&score, &best));
                (best, failures) = if better { (Some(score), 0) } else { (best, failures + 1) };
                ratio = (ratio * 0.96_f64).max(0.6);
            }
            (fleet, span) = (larger, span * ratio);
        }
    }

    /// The work at each site, and the CPU that all its tasks request together.
    fn loads(&self) -> Vec<(f64, f64)> {
        let (cx, mut loads) = (self.guide.cx, vec![(0.0, 0.0); self.guide.pools.len()]);
        let Layout::Placed { sites, twins } = self.layout else { return loads };
        let runs = sites.iter().enumerate().filter_map(|(task, site)| Some((task, (*site)?)));
        for (task, site) in runs.chain(twins.iter().copied()) {
            let (job, (work, cpu)) = (&cx.jobs[task], &mut loads[site]);
            *work += job.cpu * (job.runtime + job.always_staged / cx.problem.sites[site].staging_speed);
            *cpu += job.cpu;
        }
        loads
    }

    /// The open leases, and enough new instances to do each site's work in `span` seconds.
    fn fleet(&self, loads: &[(f64, f64)], taste: Taste, span: f64) -> Vec<Berth> {
        let (guide, cx) = (self.guide, self.guide.cx);
        let mut fleet = Draft::new(cx, Vec::new(), Way::Direct, 0.0).fleet;
        for (site, &(mut work, mut cpu)) in loads.iter().enumerate().filter(|(_, load)| load.1 > 0.0) {
            let open = cx.start.leases.iter().filter(|lease| cx.machines[lease.pool].site == site);
            work -= open.clone().map(|lease| guide.power(lease.pool) * span).sum::<f64>();
            let mut chosen = Vec::new();
            let output = |pool| guide.power(pool) * guide.window(pool, span);
            for pool in guide.ranked(site, taste, span) {
                let left = cx.limits[pool] - open.clone().filter(|lease| lease.pool == pool).count();
                let count =
                    (work / output(pool)).min(cpu / cx.machines[pool].cpu).ceil().clamp(0.0, left as f64);
                chosen.extend(std::iter::repeat_n(pool, count as usize));
                (work, cpu) = (work - count * output(pool), cpu - count * cx.machines[pool].cpu);
            }
            // A large last instance can make some smaller ones needless.
            chosen.retain(|&pool| {
                let needless = work + output(pool) <= 0.0;
                work += if needless { output(pool) } else { 0.0 };
                !needless
            });
            fleet.extend(chosen.into_iter().rev().map(Berth::new));
        }
        fleet
    }

    fn attempt(&mut self, recipe: Recipe) -> Score {
        let (guide, aim) = (self.guide, self.packer.aim);
        let (sites, twins) = match self.layout {
            Layout::Placed { sites, twins } => (&sites[..], &twins[..]),
            Layout::Greedy(_) => (&[][..], &[][..]),
        };
        let steps = guide
            .order(recipe.depth)
            .into_iter()
            .map(|task| Step::new(task, sites.get(task).copied().flatten()));
        let mut draft = Draft::new(guide.cx, steps.collect(), recipe.way, recipe.thrift);
        draft.spares = twins.iter().map(|&(task, site)| Step::new(task, Some(site))).collect_vec();
        match recipe.span {
            Some(span) => draft.fleet = self.fleet(&self.loads(), recipe.taste, span),
            None => draft.grow = true,
        }
        self.packer.work += 10 * draft.steps.len() as u64;
        let fleet = draft.fleet.clone();
        let mut score = self.packer.score(&mut draft);
        for _ in 1..Draft::MOST_RUNS {
            if !moves::insure(guide.cx, self.packer.schedule(), &mut draft, aim.reliability) {
                break;
            }
            draft.fleet.clone_from(&fleet);
            draft.runs_mut().for_each(Step::release);
            score = self.packer.score(&mut draft);
        }
        let mut split = draft.clone();
        if moves::split_at_pauses(guide.cx, &mut split) {
            let other = self.packer.score(&mut split);
            if aim.prefers(&other, &score) {
                (draft, score) = (split, other);
            }
        }
        draft.grow = false;
        if self.best.as_ref().is_none_or(|(_, best)| aim.prefers(&score, &best.score)) {
            self.best = Some((recipe, Candidate { draft, score }));
        }
        score
    }
}
