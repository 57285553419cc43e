//! First drafts that carry on with the plan that a run was following, so that a new plan is never far worse.

use itertools::Itertools;

use super::draft::{Berth, Draft, Step};
use super::packer::Packer;
use super::seeds::{Candidate, THRIFTS};
use crate::model::Plan;
use crate::planner::Context;
use crate::planner::builder::{InstanceId, Way};

/// The rest of `plan`, with data sent either way, and new instances opening as planned or as soon as they can.
pub fn carry_on(cx: &Context, packer: &mut Packer, plan: &Plan) -> Vec<Candidate> {
    let rest = rest_of(cx, plan);
    let variants =
        itertools::iproduct!([Way::Cheapest, Way::Fastest], [false, true]).map(|(way, hurries)| {
            let mut draft = Draft { way, ..rest.clone() };
            draft.fleet.iter_mut().filter(|_| hurries).for_each(|berth| berth.opens = 0.0);
            Candidate { score: packer.score(&mut draft), draft }
        });
    variants.collect()
}

/// Tasks and pools may have changed since `plan` was made. What it does not settle is left to the packer.
fn rest_of(cx: &Context, plan: &Plan) -> Draft {
    let mut draft = Draft::new(cx, Vec::new(), Way::Cheapest, THRIFTS[1]);
    let (mut berths, mut steps) = (open_berths(cx, plan), vec![None; cx.jobs.len()]);
    for run in plan.runs.iter().filter(|run| run.task < cx.jobs.len() && cx.is_pending(run.task)) {
        let pool = plan.leases[run.lease].pool;
        let Some(machine) = cx.machines.get(pool) else { continue };
        let berth = *berths[run.lease].get_or_insert_with(|| {
            draft.fleet.push(Berth { opens: run.start, ..Berth::new(pool) });
            draft.fleet.len() - 1
        });
        let mut step = Step::new(run.task, None);
        step.settle(machine.site, berth);
        step.start = run.start;
        match steps[run.task] {
            None => steps[run.task] = Some(step),
            Some(_) => draft.spares.push(step),
        }
    }
    draft.steps = cx.tasks.iter().map(|&task| steps[task].unwrap_or(Step::new(task, None))).collect();
    draft.sort_by_intended_start(cx);
    draft.spares.sort_by_key(Step::task);
    draft
}

/// For each lease of `plan`, the open lease that it has become: that of a task of its, or else one of its pool.
fn open_berths(cx: &Context, plan: &Plan) -> Vec<Option<InstanceId>> {
    let (mut berths, mut taken) = (vec![None; plan.leases.len()], vec![false; cx.start.leases.len()]);
    let running = cx.start.running.iter().map(|running| (running.task, running.lease)).into_group_map();
    let by_task = plan.runs.iter().filter_map(|run| Some((run.lease, running.get(&run.task)?[0])));
    let open = cx.start.leases.iter().enumerate().map(|(berth, lease)| (lease.pool, berth)).into_group_map();
    let lasting = plan.leases.iter().enumerate().filter(|(_, lease)| lease.end > cx.start.now);
    let by_pool = lasting
        .flat_map(|(id, lease)| open.get(&lease.pool).into_iter().flatten().map(move |&berth| (id, berth)));
    for (lease, berth) in by_task.chain(by_pool) {
        if berths[lease].is_none() && !taken[berth] {
            (berths[lease], taken[berth]) = (Some(berth), true);
        }
    }
    berths
}
