//! One search for one aim: first drafts, and then a [`race`] among the best.

mod race;

use std::sync::atomic::{AtomicU64, Ordering};

use itertools::Itertools;
use rand_pcg::Pcg64Mcg;

use super::aim::Aim;
use super::guide::Guide;
use super::layout::Layout;
use super::packer::{Offers, Packer};
use super::previous::carry_on;
use super::seeds::{Candidate, sow};
use super::tariff::{Tariff, Terms};
use crate::planner::strategies::Settings;

/// Work is always split into this many lanes, so that the plan does not depend on the machine.
const LANES: usize = 2;
/// A lane with less work than this is not worth a thread.
const THREAD_WORTHY: u64 = 500_000;

/// A draft whose promise is this much worse than the best, in logarithms, is not worth a walk.
const FAR_BEHIND: f64 = 0.3;

/// What all searches of one planning share.
pub struct Searcher<'a> {
    pub guide: &'a Guide<'a>,
    settings: &'a Settings<'a>,
    /// The work of each lane that makes up all of the planning.
    budget: u64,
    /// The work done by the first lane.
    spent: AtomicU64,
}

/// Where tasks may run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Anywhere,
    OneSite,
}

struct Search<'a> {
    searcher: &'a Searcher<'a>,
    guide: &'a Guide<'a>,
    aim: Aim,
    scope: Scope,
    budget: u64,
    lanes: Vec<(Packer<'a>, Pcg64Mcg)>,
}

impl<'a> Searcher<'a> {
    pub fn new(guide: &'a Guide<'a>, settings: &'a Settings<'a>, budget: u64) -> Self {
        Self { guide, settings, budget, spent: AtomicU64::new(0) }
    }

    /// The best draft for `aim` that `share` of the budget finds, from one that is `known` and new ones. There is
    /// none only if no one site can run every task.
    pub fn search(&self, aim: Aim, scope: Scope, share: f64, known: Option<&Candidate>) -> Option<Candidate> {
        let offers = Offers::new(self.guide, &aim);
        let stream = self.spent.load(Ordering::Relaxed) * LANES as u64;
        let lanes = (0..LANES as u64)
            .map(|lane| (Packer::new(self.guide, &offers, aim), self.settings.rng(stream + lane)));
        let budget = (self.budget as f64 * share) as u64;
        let mut search =
            Search { searcher: self, guide: self.guide, aim, scope, budget, lanes: lanes.collect() };
        let mut field = search.first_drafts();
        field.extend(known.cloned());
        if let Some(plan) = self.guide.cx.start.previous.as_ref().filter(|_| scope == Scope::Anywhere) {
            field.extend(carry_on(self.guide.cx, &mut search.lanes[0].0, plan));
        }
        search.improve(field)
    }
}

impl<'a> Search<'a> {
    fn share(&self, share: f64) -> u64 {
        (self.budget as f64 * share) as u64
    }

    /// Does each job in a lane, with `work` to spend in each lane, and gives the results in order.
    fn run<J: Sync, R: Send>(
        &mut self,
        jobs: &[J],
        job: impl Fn(&J, &mut Packer<'a>, &mut Pcg64Mcg) -> R + Sync,
    ) -> Vec<R> {
        let before = self.lanes[0].0.work;
        let lane = |(index, (packer, rng)): (usize, &mut (Packer<'a>, Pcg64Mcg))| {
            jobs.iter().skip(index).step_by(LANES).map(|each| job(each, packer, rng)).collect_vec()
        };
        let results = match self.budget < THREAD_WORTHY {
            true => self.lanes.iter_mut().enumerate().map(lane).collect_vec(),
            // Threads of its own, as a shared pool would make a small plan wait for a large one.
            false => std::thread::scope(|scope| {
                let threads =
                    self.lanes.iter_mut().enumerate().map(|each| scope.spawn(|| lane(each))).collect_vec();
                threads
                    .into_iter()
                    .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                    .collect()
            }),
        };
        let work = self.lanes[0].0.work - before;
        let spent = self.searcher.spent.fetch_add(work, Ordering::Relaxed) + work;
        self.searcher.settings.report((spent as f64 / self.searcher.budget.max(1) as f64).min(1.0));
        let mut results = results.into_iter().map(Vec::into_iter).collect_vec();
        (0..jobs.len()).filter_map(|index| results[index % LANES].next()).collect()
    }

    /// How many jobs of about `passes` packings each fit in `share` of the budget, from one for each lane.
    fn affordable(&self, share: f64, passes: u64) -> usize {
        LANES * (self.share(share) / (passes * self.guide.packing_work)).max(1) as usize
    }

    fn layouts(&mut self) -> Vec<Layout> {
        let guide = self.guide;
        let tariffs = Terms::for_aim(guide, &self.aim).map(|terms| Tariff::new(guide, terms));
        let singles = tariffs[0].single_sites();
        if self.scope == Scope::OneSite {
            return singles
                .into_iter()
                .take(self.affordable(0.3, 20).min(4))
                .map(|site| Layout::single(guide, site))
                .collect();
        }
        // Each search of placements has a tariff, and a site where all tasks start or none.
        let hub = |rank: usize| singles.get(rank).copied();
        let starts = [
            (0, None),
            (0, hub(0)),
            (1, None),
            (2, None),
            (0, hub(1)),
            (1, hub(0)),
            (0, hub(2)),
            (2, hub(0)),
        ];
        let starts = starts.into_iter().unique().take(self.affordable(0.1, 20)).collect_vec();
        let limit = self.share(0.2).max(8 * guide.packing_work);
        let placed = self.run(&starts, |&(tariff, hub), packer, _| {
            let (layout, cost, work) = Layout::searched(&tariffs[tariff], hub, limit);
            packer.work += work;
            (tariff, cost, layout)
        });
        let mut placed = placed
            .into_iter()
            .sorted_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))
            .map(|(.., layout)| layout);
        let (best, greedy) = (placed.next(), [0.0, 1.0, 0.1, 30.0].map(Layout::Greedy));
        let singles = singles.into_iter().take(2).map(|site| Layout::single(guide, site));
        let all = best
            .into_iter()
            .chain([greedy[0].clone()])
            .chain(singles.interleave(placed))
            .chain(greedy.into_iter().skip(1));
        let distinct = all.fold(Vec::new(), |mut distinct, layout| {
            distinct.extend((!distinct.contains(&layout)).then_some(layout));
            distinct
        });
        distinct.into_iter().take(self.affordable(0.2, 8)).collect()
    }

    fn first_drafts(&mut self) -> Vec<Candidate> {
        let (guide, layouts) = (self.guide, self.layouts());
        let rough = self.run(&layouts, |layout, packer, _| sow(guide, packer, layout, 0));
        let promise = |drafts: &[Candidate]| {
            drafts.iter().map(|draft| self.aim.promise(&draft.score)).fold(f64::INFINITY, f64::min)
        };
        let ranked = rough
            .iter()
            .map(|drafts| promise(drafts))
            .zip(&layouts)
            .sorted_by(|a, b| a.0.total_cmp(&b.0))
            .collect_vec();
        let close = ranked.iter().take_while(|(promise, _)| *promise <= ranked[0].0 + 2.0 * FAR_BEHIND);
        let chosen = close.map(|&(_, layout)| layout).take(self.affordable(0.2, 50)).collect_vec();
        let work = self.share(0.3) / chosen.len().div_ceil(LANES).max(1) as u64;
        let tuned = self.run(&chosen, |layout, packer, _| sow(guide, packer, layout, work.max(1)));
        rough.into_iter().chain(tuned).flatten().collect()
    }
}
