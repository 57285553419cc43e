//! What waiting saves: the least cost at each of several deadlines.

use std::sync::Arc;

use itertools::Itertools;

use super::{Options, Progress, Refusal, Start, plan};
use crate::api::{Duration, Goal, Objective};
use crate::model::{Plan, Problem};

/// Up to `points` plans from the fastest to the cheapest, each slower and cheaper than the one before. The
/// goal's reliability holds for all, and its deadline and budget are left aside.
pub fn frontier(problem: &Problem, options: &Options, points: usize) -> Result<Vec<Plan>, Refusal> {
    let (mut problem, points) = (problem.clone(), points.max(2));
    let mut plan_point = |point: usize, minimize, deadline| {
        problem.goal = Goal { minimize, deadline, budget: None, ..problem.goal };
        let scaled = |report: Progress| {
            Arc::new(move |done| report((point as f64 + done) / points as f64)) as Progress
        };
        plan(
            &problem,
            &Start::default(),
            &Options { progress: options.progress.clone().map(scaled), ..options.clone() },
        )
    };
    let mut plans = vec![plan_point(0, Objective::Time, None)?, plan_point(1, Objective::Cost, None)?];
    let (shortest, longest) = (plans[0].makespan, plans[1].makespan);
    for point in (2..points).filter(|_| 0.0 < shortest && shortest < longest) {
        // Cost falls most steeply near the shortest time, so the deadlines are densest there.
        let share = ((point - 1) as f64 / (points - 1) as f64).powf(1.5);
        match plan_point(
            point,
            Objective::Cost,
            Some(Duration::rounded(shortest * (longest / shortest).powf(share))),
        ) {
            Ok(plan) => plans.push(plan),
            Err(Refusal::GoalMissed { .. }) => {}
            Err(refusal) => return Err(refusal),
        }
    }
    let by_time = |a: &Plan, b: &Plan| {
        a.makespan.total_cmp(&b.makespan).then(a.cost.total().total_cmp(&b.cost.total()))
    };
    let mut plans = plans.into_iter().sorted_by(by_time).collect_vec();
    plans.dedup_by(|slower, kept| slower.cost.total() >= kept.cost.total());
    Ok(plans)
}
