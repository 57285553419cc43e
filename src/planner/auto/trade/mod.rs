//! Annealing by trades of tasks between two instances, each judged in about a microsecond.
//!
//! Every task gets a window of time that keeps it clear of its parents and children, so a trade needs only its
//! two instances timed again. The builder checks the result after each batch of trades.

mod market;
mod roster;
mod windows;

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use self::market::Market;
use super::aim::Aim;
use super::anneal::Stage;
use super::draft::Draft;
use super::packer::Packer;
use super::seeds::Candidate;
use super::tariff::Tariff;
use crate::api::Objective;

/// The usual temperature, as a share of an average task's part of the cost that is above the lower bound.
const TEMPERATURE: f64 = 0.3;
/// The least and the most of the cost that is taken to be above it.
const GAPS: (f64, f64) = (0.02, 0.2);
/// A round has one set of windows, and this many trades for each task.
const TRADES_PER_TASK: usize = 2;
/// The most rounds between two checks by the builder.
const MOST_ROUNDS: usize = 16;

/// How well trades suit `draft`, from 0 to 1. They only lower cost, know nothing of spare runs, and are the quicker the more
/// instances there are and the fewer tasks each has.
pub fn suitability(aim: &Aim, draft: &Draft) -> f64 {
    let (instances, tasks) = (draft.fleet.len() as f64, draft.steps.len() as f64);
    let applies = aim.minimize == Objective::Cost && draft.spares.is_empty();
    match applies && instances >= 3.0 && tasks / instances < 400.0 {
        true => (instances / 12.0).min(1.0),
        false => 0.0,
    }
}

/// The cheapest draft that a walk of trades from `from` meets.
pub fn trade(
    tariff: &Tariff,
    packer: &mut Packer,
    from: &Candidate,
    stage: Stage,
    rng: &mut Pcg64Mcg,
) -> Candidate {
    let (guide, aim, began) = (tariff.guide, packer.aim, packer.work);
    let tasks = guide.cx.tasks.len();
    let gap = (1.0 - aim.bound / from.score.expected_cost.max(f64::MIN_POSITIVE)).clamp(GAPS.0, GAPS.1);
    let usual = TEMPERATURE * gap * from.score.outcome.cost.compute / tasks as f64;
    let deadline = aim.deadline.min(guide.cx.start.now + 2.0 * from.score.span + guide.shortest);
    let (mut best, mut current, mut rounds) = (from.clone(), from.clone(), 1);
    if suitability(&aim, &from.draft) == 0.0 || from.score.outcome.faults > 0.0 {
        return best;
    }
    packer.score(&mut current.draft);
    while packer.work - began < stage.work && !aim.is_reached(&best.score) {
        let mut draft = current.draft.clone();
        draft.sort_by_start();
        let mut market = Market::new(tariff, &draft, packer.schedule(), deadline);
        let done = |market: &Market| (packer.work - began + market.work()) as f64 / stage.work as f64;
        for _ in 0..rounds {
            let temperature = usual * stage.heat_at(done(&market));
            // Soft prices lead the way, but the real ones must have the last word.
            market.redraw((4.0 * (0.95 - done(&market))).clamp(0.0, 1.0), rng);
            let mut trades = 0..TRADES_PER_TASK * tasks;
            while done(&market) < 1.0 && trades.next().is_some() {
                market.trade(-temperature * rng.random::<f64>().ln(), rng);
            }
            if done(&market) >= 1.0 {
                break;
            }
        }
        packer.work += market.work() + guide.packing_work / 2;
        market.settle(&mut draft);
        let score = packer.score(&mut draft);
        if aim.prefers(&score, &best.score) {
            best = Candidate { draft: draft.clone(), score };
        }
        if aim.miss(&score) <= aim.miss(&current.score) && score.outcome.faults == 0.0 {
            (current, rounds) = (Candidate { draft, score }, MOST_ROUNDS.min(2 * rounds));
        } else {
            // An estimate was wrong, and a shorter batch is less likely to hold another such.
            rounds = rounds.div_ceil(2);
            packer.score(&mut current.draft);
        }
    }
    best
}
