//! One search for one aim: first drafts, a race among the best, then packing and polishing.

use std::sync::atomic::{AtomicU64, Ordering};

use itertools::Itertools;
use rand_pcg::Pcg64Mcg;

use super::aim::Aim;
use super::anneal::{Stage, anneal};
use super::guide::Guide;
use super::moves::Phase;
use super::packer::{Offers, Packer};
use super::placement::{Tariff, single_sites};
use super::seeds::{Candidate, Layout, sow};
use super::tune;
use crate::api::Objective;
use crate::model::SiteId;
use crate::planner::strategies::Settings;

/// Work is always split into this many lanes, so that the plan does not depend on the machine.
const LANES: usize = 2;
/// A lane with less work than this is not worth a thread.
const THREAD_WORTHY: u64 = 100_000;

/// What all searches of one planning share.
pub struct Searcher<'a> {
    pub guide: &'a Guide<'a>,
    pub settings: &'a Settings<'a>,
    /// The work of each lane that makes up all of the planning.
    pub budget: u64,
    /// The work done by the first lane.
    pub spent: AtomicU64,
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

impl Searcher<'_> {
    /// The best draft for `aim` that `share` of the budget finds, from those `known` and new ones. There is
    /// none only if no one site can run every task.
    pub fn search(&self, aim: Aim, scope: Scope, share: f64, known: &[&Candidate]) -> Option<Candidate> {
        let offers = Offers::new(self.guide, &aim);
        let stream = self.spent.load(Ordering::Relaxed) * LANES as u64;
        let lanes = (0..LANES as u64)
            .map(|lane| (Packer::new(self.guide, &offers, aim), self.settings.rng(stream + lane)));
        let budget = (self.budget as f64 * share) as u64;
        let mut search =
            Search { searcher: self, guide: self.guide, aim, scope, budget, lanes: lanes.collect() };
        let mut field = search.first_drafts();
        field.extend(known.iter().copied().cloned());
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
        LANES * (self.share(share) / (passes * super::packing_work(self.guide.cx))).max(1) as usize
    }

    fn layouts(&mut self) -> Vec<Layout> {
        let (guide, aim, now) = (self.guide, self.aim, self.guide.cx.start.now);
        let shortest = guide.cx.makespan_bound() - now;
        // The spans and impatience of each tariff.
        let terms = match aim.minimize {
            Objective::Cost => [(0.9, 0.0), (0.5, 0.3)]
                .map(|(share, haste)| (share * (aim.deadline - now).max(shortest), haste)),
            Objective::Time if aim.budget.min(aim.expected_budget).is_finite() => {
                [(f64::INFINITY, 0.0), (2.0 * shortest, 1.0)]
            }
            Objective::Time => [(1.2 * shortest, 30.0), (2.0 * shortest, 3.0)],
        };
        let tariffs = terms.map(|(span, impatience)| Tariff::new(guide, span, impatience));
        let singles = single_sites(&tariffs[0]);
        if self.scope == Scope::OneSite {
            return singles
                .into_iter()
                .take(self.affordable(0.3, 20).min(4))
                .map(|site| Layout::single(guide, site))
                .collect();
        }
        let hubs = [None].into_iter().chain(singles.iter().copied().map(Some)).take(4);
        let starts = hubs.map(|hub| (0, hub)).interleave([
            (0, singles.last().copied()),
            (1, None),
            (1, singles.first().copied()),
        ]);
        let starts =
            starts.sorted_by_key(|&(tariff, hub)| (tariff, hub.is_some() && hub != singles.first().copied()));
        let starts = starts.unique().take(self.affordable(0.08, 10)).collect_vec();
        let limit = self.share(0.2).max(8 * super::packing_work(guide.cx));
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
        distinct.into_iter().take(self.affordable(0.25, 15)).collect()
    }

    fn first_drafts(&mut self) -> Vec<Candidate> {
        let (guide, layouts) = (self.guide, self.layouts());
        let work = (self.share(0.3) / layouts.len().div_ceil(LANES).max(1) as u64)
            .max(6 * super::packing_work(guide.cx));
        self.run(&layouts, |layout, packer, _| sow(guide, packer, layout, work))
    }

    /// The best of `field` first, without those that score the same.
    fn ranked(&self, mut field: Vec<Candidate>) -> Vec<Candidate> {
        let mut ranked: Vec<Candidate> = Vec::new();
        while let Some(best) = (0..field.len())
            .reduce(|a, b| if self.aim.prefers(&field[b].score, &field[a].score) { b } else { a })
        {
            let best = field.remove(best);
            if ranked.last().is_none_or(|last| self.aim.prefers(&last.score, &best.score)) {
                ranked.push(best);
            }
        }
        ranked
    }

    fn improve(&mut self, field: Vec<Candidate>) -> Option<Candidate> {
        let (guide, scope, mut field) = (self.guide, self.scope, self.ranked(field));
        let left = self.budget.saturating_sub(self.lanes[0].0.work) as f64;
        let pack = tune(if self.aim.minimize == Objective::Cost { "PACKC" } else { "PACKT" }, 0.5);
        // Each round: the phase, how many walks there are, from how many drafts, the heat, and its share.
        let rounds = [
            (Phase::Pack, 4, 4, (1.0, 0.2), 0.4 * pack),
            (Phase::Pack, 2, 2, (1.0, 0.3), 0.3 * pack),
            (Phase::Pack, 2, 1, (0.3, 0.05), 0.3 * pack),
            (Phase::Polish, 2, 2, (1.0, 0.1), 0.7 * (1.0 - pack)),
            (Phase::Polish, 2, 1, (0.15, 0.02), 0.3 * (1.0 - pack)),
        ];
        super::trace("seeds", &field, self.lanes[0].0.work);
        for (phase, walks, drafts, heat, share) in rounds {
            if self.aim.is_reached(&field.first()?.score) {
                break;
            }
            let starts = field.iter().take(drafts).cycle().take(walks).collect_vec();
            let work = (left * share) as u64 / (walks / LANES) as u64;
            let found = self.run(&starts, |from, packer, rng| {
                let only: Option<SiteId> = from.draft.only_site().filter(|_| scope == Scope::OneSite);
                anneal(guide, packer, from, Stage { phase, heat, work, only }, rng)
            });
            field = self.ranked(found);
            super::trace("round", &field, self.lanes[0].0.work);
        }
        field.into_iter().next()
    }
}
