//! Heterogeneous Earliest Finish Time, of Topcuoglu, Hariri and Wu.

use itertools::Itertools;

use super::Strategy;
use crate::model::{EPSILON, PoolId, TaskId};
use crate::planner::slots::{Board, Gaps, Slots};

pub const STRATEGY: Strategy = Strategy {
    name: "heft",
    aliases: &[],
    summary: "Tasks by upward rank, each where it finishes first, filling gaps",
    parameters: &[],
    plan: |cx, _| schedule(&Slots::new(cx)).finish(),
};

/// Places every task, by falling rank, where it finishes first.
pub(in crate::planner) fn schedule<'a>(slots: &'a Slots<'a>) -> Board<'a> {
    let mut board = Board::new(slots, Gaps::Fill);
    for task in order(slots) {
        board.place(task, board.best(task).slot);
    }
    board
}

/// The tasks to plan by falling rank. Ties keep their topological order.
pub(super) fn order(slots: &Slots) -> Vec<TaskId> {
    let ranks = ranks(slots);
    slots.cx.tasks.iter().copied().sorted_by_key(|&task| -(ranks[task] / EPSILON).round() as i128).collect()
}

/// For each task, the mean length of the longest path from its start to the end of the workflow.
pub(super) fn ranks(slots: &Slots) -> Vec<f64> {
    let (cx, pace) = (slots.cx, mean_pace(slots));
    let weight = |pool: PoolId| slots.of_pool(pool).len() as f64;
    let per_unit = cx.eligibility.classes.iter().map(|class| {
        let mean = |runtime, bytes| {
            let total: f64 = class
                .pools
                .iter()
                .map(|&pool| weight(pool) * cx.machines[pool].seconds(runtime, bytes))
                .sum();
            total / class.pools.iter().map(|&pool| weight(pool)).sum::<f64>()
        };
        (mean(1.0, 0.0), mean(0.0, 1.0))
    });
    let per_unit = per_unit.collect_vec();
    let (mut ranks, mut bytes_to) = (vec![0.0; cx.jobs.len()], vec![0.0; cx.jobs.len()]);
    for &task in cx.tasks.iter().rev() {
        for &output in &cx.problem.tasks[task].outputs {
            cx.readers(output).for_each(|reader| bytes_to[reader] += cx.sizes[output]);
        }
        let onward =
            cx.children(task).map(|child| std::mem::take(&mut bytes_to[child]) * pace + ranks[child]);
        let (job, (per_second, per_byte)) = (&cx.jobs[task], per_unit[cx.eligibility.class_of[task]]);
        ranks[task] = job.runtime * per_second + job.footprint * per_byte + onward.fold(0.0, f64::max);
    }
    ranks
}

/// The seconds that a byte takes between two distinct slots, on average.
fn mean_pace(slots: &Slots) -> f64 {
    let problem = slots.cx.problem;
    let counts = problem
        .sites
        .iter()
        .map(|site| site.pools.clone().map(|pool| slots.of_pool(pool).len() as f64).sum());
    let counts: Vec<f64> = counts.collect();
    let pairs = (0..counts.len()).cartesian_product(0..counts.len());
    let total: f64 = pairs.map(|(from, to)| counts[from] * counts[to] / problem.link(from, to).speed).sum();
    total / (slots.count() * slots.count().saturating_sub(1)).max(1) as f64
}
