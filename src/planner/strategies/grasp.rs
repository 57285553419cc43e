//! The greedy randomised adaptive search of Blythe et al.: the shortest of many nearly greedy schedules.

use std::sync::atomic::{AtomicUsize, Ordering};

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use rayon::prelude::*;

use super::mapping::Boards;
use super::parameters::{iterations, share};
use super::walk::{Waiting, ticks};
use super::{Parameter, Settings, Strategy};
use crate::model::{EPSILON, Plan};
use crate::planner::slots::{Board, Candidate, Gaps, Slots};
use crate::planner::{Context, Refusal};

pub const STRATEGY: Strategy = Strategy {
    name: "grasp",
    aliases: &[],
    summary: "The shortest of 600 randomised greedy schedules",
    parameters: &[ITERATIONS, ALPHA],
    plan,
};

const ITERATIONS: Parameter = iterations(600.0);
const ALPHA: Parameter = share("alpha", 0.25, "How far from the best finish towards the worst a slot may be");

fn plan(cx: &Context, settings: &Settings) -> Result<Plan, Refusal> {
    let slots = Slots::new(cx);
    let (boards, waiting) = (Boards::new(&slots, Gaps::Skip), Waiting::new(cx));
    let build = |board: &mut Board, round: usize| {
        construct(board, waiting.clone(), settings.get(&ALPHA), &mut settings.rng(round as u64));
    };
    let (rounds, done) = (settings.count(&ITERATIONS), AtomicUsize::new(0));
    let shortest = (0..rounds).into_par_iter().min_by_key(|&round| {
        settings.report(done.fetch_add(1, Ordering::Relaxed) as f64 / rounds as f64);
        boards.with(|board| {
            build(board, round);
            (board.schedule().faults() > 0.0, ticks(board.schedule().makespan()), round)
        })
    });
    boards.with(|board| {
        build(board, shortest.unwrap_or(0));
        board.finish()
    })
}

fn construct(board: &mut Board, mut waiting: Waiting, alpha: f64, rng: &mut impl Rng) {
    board.reset();
    let (mut ready, mut candidates) = (waiting.entries(), Vec::new());
    while !ready.is_empty() {
        let task = ready.swap_remove(rng.random_range(0..ready.len()));
        candidates.clear();
        board.candidates(task, None, |candidate| candidates.push(candidate));
        candidates.retain(|candidate| candidate.has_room && candidate.timing.end.is_finite());
        let ends = || candidates.iter().map(|candidate| candidate.timing.end);
        let (least, greatest) = (ends().fold(f64::INFINITY, f64::min), ends().fold(0.0, f64::max));
        candidates.retain(|candidate| candidate.timing.end <= least + alpha * (greatest - least) + EPSILON);
        // The first slot of a pool that is not leased stands for all those after it.
        let weight = |&Candidate { slot, .. }: &Candidate| match board.is_leased(slot) {
            true => 1,
            false => board.slots.of_pool(board.slots.pool(slot)).end - slot,
        };
        let drawn = candidates.choose_weighted(rng, weight).map_or_else(|_| board.best(task), |drawn| *drawn);
        board.place(task, drawn.slot);
        ready.extend(waiting.release(task));
    }
}
