//! Rounds of walks from the best drafts so far: packing, then trading, then polishing.

use std::sync::OnceLock;

use itertools::Itertools;

use super::{FAR_BEHIND, LANES, Scope, Search};
use crate::api::Objective;
use crate::planner::auto::aim::Aim;
use crate::planner::auto::anneal::{Stage, anneal};
use crate::planner::auto::moves::Phase;
use crate::planner::auto::seeds::Candidate;
use crate::planner::auto::tariff::{Tariff, Terms};
use crate::planner::auto::trade::{suitability, trade};

/// A kind of walk from one draft to better ones.
#[derive(Clone, Copy)]
enum Walk {
    Anneal(Phase),
    Trade,
}

impl Walk {
    /// How much hotter than its neighbour a walk starts.
    fn spread(self) -> f64 {
        match self {
            Self::Anneal(_) => 3.0,
            Self::Trade => 5.0,
        }
    }
}

/// Walks side by side, from the best drafts of the round before.
struct Round {
    walk: Walk,
    /// How many drafts the walks start from, for each repeat.
    drafts: usize,
    heat: (f64, f64),
    /// Its share of the race's work.
    share: f64,
}

/// The drafts still in the race, and the best that was ever in it.
struct Race {
    field: Vec<Candidate>,
    best: Candidate,
    /// The work of each lane in all rounds.
    work: f64,
    /// Small problems are done with sooner, and gain more from several walks than from a long one.
    repeats: usize,
}

impl Race {
    /// A narrow miss of the goal is worth a try at first, but the later rounds must count.
    fn drop_misses(&mut self, aim: &Aim) {
        self.field.retain(|candidate| aim.miss(&candidate.score) <= aim.miss(&self.best.score));
        self.field.push(self.best.clone());
    }
}

impl Search<'_> {
    /// The most promising of `field` first, without those that are alike or far behind.
    fn contenders<'f>(&self, field: &'f [Candidate], most: usize) -> Vec<&'f Candidate> {
        let promise = |candidate: &Candidate| self.aim.promise(&candidate.score);
        let sorted = field
            .iter()
            .sorted_by(|a, b| promise(a).total_cmp(&promise(b)))
            .dedup_by(|a, b| promise(a) == promise(b));
        let sorted = sorted.take(most).collect_vec();
        sorted
            .iter()
            .copied()
            .filter(|candidate| promise(candidate) <= promise(sorted[0]) + FAR_BEHIND)
            .collect()
    }

    /// The best draft that the rest of the budget makes of `field`.
    pub(super) fn improve(&mut self, field: Vec<Candidate>) -> Option<Candidate> {
        let best = field.iter().cloned().reduce(|a, b| self.better(a, b))?;
        let (work, tasks) =
            (self.budget.saturating_sub(self.lanes[0].0.work) as f64, best.draft.steps.len() as f64);
        let repeats =
            (work / (self.guide.packing_work as f64 * 3.0 * tasks * tasks)).clamp(1.0, 8.0) as usize;
        let mut race = Race { field, best, work, repeats };
        let left = 1.0 - self.pack(&mut race);
        let trades = 0.9 * left * suitability(&self.aim, &race.best.draft);
        let (polishing, polish) = (Walk::Anneal(Phase::Polish), left - trades);
        for round in [
            Round { walk: Walk::Trade, drafts: 2, heat: (1.0, 0.2), share: 0.75 * trades },
            Round { walk: Walk::Trade, drafts: 1, heat: (0.2, 0.05), share: 0.25 * trades },
            Round { walk: polishing, drafts: 2, heat: (1.0, 0.1), share: 0.7 * polish },
        ] {
            race.drop_misses(&self.aim);
            self.race(&mut race, round);
        }
        (race.field, race.repeats) = (vec![race.best.clone()], 1);
        self.race(&mut race, Round { walk: polishing, drafts: 1, heat: (0.15, 0.01), share: 0.3 * polish });
        Some(self.without_delays(race.best))
    }

    /// Runs the rounds that choose sites and fleets, and gives the share of the work that they took.
    fn pack(&mut self, race: &mut Race) -> f64 {
        let walk = Walk::Anneal(Phase::Pack);
        let (hot, cold) = if self.aim.minimize == Objective::Cost { (0.225, 0.25) } else { (0.075, 0.05) };
        self.race(race, Round { walk, drafts: 4, heat: (1.0, 0.2), share: hot });
        self.race(race, Round { walk, drafts: 2, heat: (1.0, 0.3), share: hot });
        // Where trades can take over, they do the fine work better.
        let cold = cold * (1.0 - 0.7 * suitability(&self.aim, &race.best.draft));
        race.drop_misses(&self.aim);
        self.race(race, Round { walk, drafts: 1, heat: (0.3, 0.05), share: cold });
        2.0 * hot + cold
    }

    fn better(&self, a: Candidate, b: Candidate) -> Candidate {
        if self.aim.prefers(&b.score, &a.score) { b } else { a }
    }

    fn race(&mut self, race: &mut Race, round: Round) {
        if round.share == 0.0 || self.aim.is_reached(&race.best.score) {
            return;
        }
        let (guide, scope, aim) = (self.guide, self.scope, self.aim);
        let tariff = OnceLock::new();
        let starts = self.contenders(&race.field, round.drafts * race.repeats);
        let walks = starts.len().div_ceil(LANES).max(race.repeats);
        let starts = starts.into_iter().cycle().take(walks * LANES).enumerate().collect_vec();
        let work = (race.work * round.share) as u64 / walks as u64;
        race.field = self.run(&starts, |&(walk, from), packer, rng| {
            let only = from.draft.only_site().filter(|_| scope == Scope::OneSite);
            // No one temperature suits every problem.
            let heat =
                (round.heat.0 * round.walk.spread().powi((walk % 2 + walk / 2 % 2) as i32), round.heat.1);
            let stage = Stage { heat, work, only };
            match round.walk {
                Walk::Anneal(phase) => anneal(guide, packer, from, phase, stage, rng),
                Walk::Trade => {
                    let tariff = tariff.get_or_init(|| Tariff::new(guide, Terms::for_aim(guide, &aim)[0]));
                    trade(tariff, packer, from, stage, rng)
                }
            }
        });
        race.best = race.field.iter().cloned().fold(race.best.clone(), |a, b| self.better(a, b));
    }

    /// Opens earlier the berths that wait for no gain: first all together, then one by one.
    fn without_delays(&mut self, mut best: Candidate) -> Candidate {
        let (cx, fleet) = (self.guide.cx, &best.draft.fleet);
        let waits = best
            .draft
            .runs()
            .map(|run| run.start - cx.start.now - cx.problem.pools[fleet[run.berth()].pool].startup);
        let common = waits.fold(f64::INFINITY, f64::min);
        let together = (common > 0.0).then_some((0..fleet.len(), common));
        let alone =
            fleet.iter().positions(|berth| berth.opens > 0.0).map(|berth| (berth..berth + 1, f64::INFINITY));
        for (berths, seconds) in
            together.into_iter().chain(alone).take(4 + self.affordable(0.01, 1)).collect_vec()
        {
            let mut draft = best.draft.clone();
            for berth in &mut draft.fleet[berths] {
                berth.opens = (berth.opens - seconds).max(0.0);
            }
            let score = self.lanes[0].0.score(&mut draft);
            if !self.aim.prefers(&best.score, &score) {
                best = Candidate { draft, score };
            }
        }
        best
    }
}
