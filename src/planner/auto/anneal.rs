//! Simulated annealing over drafts.

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use super::guide::Guide;
use super::moves::{Mover, Phase};
use super::packer::Packer;
use super::seeds::Candidate;
use crate::api::Objective;
use crate::model::SiteId;

/// One stretch of annealing.
#[derive(Clone, Copy)]
pub struct Stage {
    /// The temperatures at its start and its end, as shares of the usual one.
    pub heat: (f64, f64),
    pub work: u64,
    /// The site to which all tasks are confined.
    pub only: Option<SiteId>,
}

impl Stage {
    /// The share of the usual temperature when `done` of the work is done.
    pub fn heat_at(&self, done: f64) -> f64 {
        self.heat.0 * (self.heat.1 / self.heat.0).powf(done)
    }
}

/// Missing a limit by some share first weighs like this many times that share of the objective. The weight
/// rises while the search is outside the limits and falls while it is inside, so that it follows their edge.
const FIRST_PENALTY: f64 = 3.0;
/// The logarithm of the factor by which it can rise in one walk.
const PENALTY_PACE: f64 = 60.0;
const PENALTIES: (f64, f64) = (0.3, 1e4);

/// The best draft that a walk from `from` meets.
pub fn anneal<'a>(
    guide: &'a Guide<'a>,
    packer: &mut Packer<'a>,
    from: &Candidate,
    phase: Phase,
    stage: Stage,
    rng: &mut Pcg64Mcg,
) -> Candidate {
    let (aim, began) = (packer.aim, packer.work);
    let (mut best, mut current, mut next) = (from.clone(), from.clone(), from.clone());
    // A move shifts about one task's share of the objective.
    let usual = match (aim.minimize, phase) {
        (Objective::Cost, Phase::Pack) => 0.5,
        (Objective::Cost, Phase::Polish) => 0.15,
        (Objective::Time, Phase::Pack) => 0.5,
        (Objective::Time, Phase::Polish) => 1.0,
    } * guide.grain;
    // A walk that is too short to repair what heat undoes should stay cold.
    let packings = stage.work as f64 / guide.packing_work as f64;
    let length = (packings / (3.0 * from.draft.steps.len() as f64)).min(1.0);
    let usual = usual * if aim.minimize == Objective::Cost { length } else { length.sqrt() };
    let mut mover = Mover::new(guide, packer.offers, aim, phase, stage.only);
    mover.adopt(&mut current.draft);
    let mut penalty = FIRST_PENALTY;
    while packer.work - began < stage.work && !aim.is_reached(&best.score) {
        let before = packer.work;
        next.draft.clone_from(&current.draft);
        packer.work += 10 + next.draft.steps.len() as u64 / 4;
        if mover.change(&mut next.draft, &current.score, rng).is_none() {
            continue;
        }
        next.score = packer.score(&mut next.draft);
        if aim.prefers(&next.score, &best.score) {
            best.draft.clone_from(&next.draft);
            best.score = next.score;
        }
        let done = (packer.work - began) as f64 / stage.work as f64;
        let temperature = usual * stage.heat_at(done);
        let rise = aim.energy(&next.score) - aim.energy(&current.score)
            + penalty * (aim.strain(&next.score) - aim.strain(&current.score));
        if rise <= -temperature * rng.random::<f64>().ln() {
            std::mem::swap(&mut current, &mut next);
            mover.adopt(&mut current.draft);
            packer.work += current.draft.steps.len() as u64;
        }
        let pace = (PENALTY_PACE * (packer.work - before) as f64 / stage.work as f64).min(0.05);
        penalty = (penalty * if aim.miss(&current.score) > 0.0 { 1.0 + pace } else { 1.0 - pace * 0.5 })
            .clamp(PENALTIES.0, PENALTIES.1);
    }
    best
}
