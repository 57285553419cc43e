//! Myopic, min-min and max-min. Each places all the ready tasks before it looks for more.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Strategy;
use super::walk::{Waiting, ticks};
use crate::model::{Plan, SiteId, TaskId};
use crate::planner::slots::{Board, Gaps, SlotId, Slots};
use crate::planner::{Context, Refusal};

pub const MYOPIC: Strategy = Strategy {
    name: "myopic",
    aliases: &[],
    summary: "Ready tasks in plain order, each where it finishes first",
    parameters: &[],
    plan: |cx, _| plan(cx, myopic),
};

pub const MIN_MIN: Strategy = Strategy {
    name: "min-min",
    summary: "Of the ready tasks, the one that can finish soonest goes first",
    plan: |cx, _| plan(cx, min_min),
    ..MYOPIC
};

pub const MAX_MIN: Strategy = Strategy {
    name: "max-min",
    summary: "Of the ready tasks, the one whose best finish is latest goes first",
    plan: |cx, _| plan(cx, max_min),
    ..MYOPIC
};

fn plan(cx: &Context, place_all: impl Fn(&mut Board, &[TaskId])) -> Result<Plan, Refusal> {
    let slots = Slots::new(cx);
    let (mut board, mut waiting) = (Board::new(&slots, Gaps::Skip), Waiting::new(cx));
    let mut batch = waiting.entries();
    while !batch.is_empty() {
        batch.sort_unstable();
        place_all(&mut board, &batch);
        for task in std::mem::take(&mut batch) {
            batch.extend(waiting.release(task));
        }
    }
    board.finish()
}

fn myopic(board: &mut Board, batch: &[TaskId]) {
    for &task in batch {
        board.place(task, board.best(task).slot);
    }
}

/// When `task` would finish on `slot`, which is no sooner than its best finish.
fn finish_on(board: &Board, task: TaskId, slot: SlotId) -> i64 {
    let eligible = board.slots.cx.can_run(task, board.slots.pool(slot));
    if eligible { ticks(board.estimate(task, slot).end) } else { i64::MAX }
}

/// A finish of `task` that no slot beats. Its data arrives no sooner than it would have before.
fn finish_bound(board: &Board, task: TaskId, arrivals: &[(SiteId, f64)]) -> i64 {
    let mut least = f64::INFINITY;
    for &(site, ready) in arrivals {
        if ready < least {
            board.distinct_slots(task, site, |slot| {
                least = least.min(board.estimate_from(task, slot, ready).end)
            });
        }
    }
    ticks(least)
}

/// Keeps a lower bound on each task's best finish, and tightens only the least.
fn min_min(board: &mut Board, batch: &[TaskId]) {
    let cx = board.slots.cx;
    let arrivals = |task| {
        cx.sites_for(task).iter().map(|site| (site, board.schedule().arrival(task, site).ready)).collect_vec()
    };
    let mut left: FxHashMap<_, _> = batch.iter().map(|&task| (task, (i64::MIN, arrivals(task)))).collect();
    let mut queue: BinaryHeap<_> = batch.iter().map(|&task| Reverse((i64::MIN, task))).collect();
    while let Some(Reverse((queued, task))) = queue.pop() {
        let Some((bound, arrivals)) = left.get_mut(&task).filter(|(bound, _)| *bound == queued) else {
            continue;
        };
        let rough = finish_bound(board, task, arrivals);
        let best = (rough <= queued).then(|| board.best(task));
        *bound = best.map_or(rough, |best| ticks(best.timing.end));
        let Some(best) = best.filter(|_| *bound <= queued) else {
            queue.push(Reverse((*bound, task)));
            continue;
        };
        left.remove(&task);
        board.place(task, best.slot);
        // A placement only delays the others, unless it stages an input that they share.
        let stages = cx.problem.sites[board.slots.site(best.slot)].staging_speed.is_finite();
        for reader in
            cx.problem.tasks[task].inputs.iter().filter(|_| stages).flat_map(|&input| cx.readers(input))
        {
            let Some((bound, _)) = left.get_mut(&reader) else { continue };
            let finish = finish_on(board, reader, best.slot);
            if finish < *bound {
                *bound = finish;
                queue.push(Reverse((finish, reader)));
            }
        }
    }
}

/// Rules most tasks out with one estimate: on the leading task's slot, or on their own last best.
fn max_min(board: &mut Board, batch: &[TaskId]) {
    let ranked =
        batch.iter().map(|&task| (task, board.best(task))).sorted_by_key(|(_, best)| -ticks(best.timing.end));
    let mut left = ranked.map(|(task, best)| (task, best.slot)).collect_vec();
    loop {
        let mut leader = None;
        for (index, (task, hint)) in left.iter_mut().enumerate() {
            let beats_leader = |finish| leader.is_none_or(|(key, _, _)| (finish, Reverse(*task)) > key);
            let mut probes = leader.into_iter().flat_map(|(_, _, slot)| [slot, *hint]);
            if probes.all(|slot| beats_leader(finish_on(board, *task, slot))) {
                let best = board.best(*task);
                *hint = best.slot;
                if beats_leader(ticks(best.timing.end)) {
                    leader = Some(((ticks(best.timing.end), Reverse(*task)), index, best.slot));
                }
            }
        }
        let Some((_, index, slot)) = leader else { return };
        board.place(left.remove(index).0, slot);
    }
}

#[cfg(test)]
mod tests {
    use super::super::examples;
    use super::*;
    use crate::formats::generate::Shape;
    use crate::planner::Start;

    /// The definition: every best finish is recomputed after each placement.
    fn by_definition(sign: i64) -> impl Fn(&mut Board, &[TaskId]) {
        move |board, batch| {
            let mut left = batch.to_vec();
            while let Some(index) =
                left.iter().position_min_by_key(|&task| sign * ticks(board.best(task).timing.end))
            {
                myopic(board, &[left.remove(index)]);
            }
        }
    }

    #[test]
    fn the_shortcuts_change_no_plan() {
        let shapes = [Shape::Random, Shape::ForkJoin, Shape::Montage, Shape::Cybershake, Shape::Epigenomics];
        for (shape, seed) in shapes.into_iter().cartesian_product(0..4) {
            let (problem, start) = (examples::generated(shape, 120, seed), Start::default());
            let cx = Context::new(&problem, &start).unwrap();
            assert!(plan(&cx, min_min) == plan(&cx, by_definition(1)), "{shape:?} {seed}");
            assert!(plan(&cx, max_min) == plan(&cx, by_definition(-1)), "{shape:?} {seed}");
        }
    }
}
