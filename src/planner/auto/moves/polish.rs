//! Moves of a few tasks between given instances. The steps are in the order of their starts.

use itertools::Itertools;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{Edit, Move};
use crate::api::Objective;
use crate::planner::Context;
use crate::planner::auto::draft::{Berth, Draft};
use crate::planner::builder::InstanceId;

/// Each move with its weight, which differs between the search for cost and that for time.
pub(super) fn moves(minimize: Objective) -> Vec<(Move, usize)> {
    let weighted: [(Move, usize, usize); 11] = [
        (relocate, 22, 22),
        (swap, 30, 25),
        (reorder, 12, 12),
        (gather, 5, 14),
        (swap_clusters, 2, 8),
        (cross, 8, 6),
        (retype, 2, 1),
        (open, 5, 0),
        (refill, 8, 8),
        (super::pack::disperse, 4, 0),
        (|edit| split_at_pauses(edit.cx, edit.draft).then_some(()), 1, 0),
    ];
    weighted
        .map(|(change, cost, time)| (change, if minimize == Objective::Cost { cost } else { time }))
        .into()
}

/// Another berth for the step at `index`: a neighbour's, one at its site, any, or a new one.
fn other_berth(edit: &mut Edit, index: usize) -> Option<InstanceId> {
    let step = edit.draft.steps[index];
    let at_home = if edit.aim.minimize == Objective::Cost { 0.85 } else { 0.3 };
    let differs = |berth: &InstanceId| *berth != step.berth();
    if edit.chance(0.25) {
        return edit
            .neighbour(step.task())
            .map(|task| edit.draft.steps[edit.positions[task]].berth())
            .filter(differs);
    }
    let site =
        if edit.chance(at_home) { step.site() } else { edit.other_site(step.task()).unwrap_or(step.site()) };
    let known = edit.berth_at(site).filter(differs).filter(|_| edit.chance(0.95));
    known.or_else(|| edit.spare_pool(site).map(|pool| edit.add_berth(pool)))
}

/// Moves the step at `index` to anywhere between its parents and children, or a little way.
fn jiggle(edit: &mut Edit, index: usize) {
    let (first, last) = edit.leeway(index);
    let to = if edit.chance(0.5) {
        edit.rng.random_range(first..=last)
    } else {
        edit.near(index).clamp(first, last)
    };
    edit.shift(index, to);
}

fn relocate(edit: &mut Edit) -> Option<()> {
    let index = edit.pressing_step();
    let berth = other_berth(edit, index)?;
    edit.draft.steps[index].assign(berth);
    if edit.chance(0.5) {
        jiggle(edit, index);
    }
    Some(())
}

/// Two tasks take each other's instance and, if they can, each other's turn.
fn swap(edit: &mut Edit) -> Option<()> {
    let first = edit.pressing_step();
    let (one, (low, high)) = (edit.draft.steps[first], edit.leeway(first));
    let anywhere = edit.aim.minimize == Objective::Time || edit.chance(0.1);
    // Of a few partners, the one nearest in length disturbs least.
    let tries = 1 + edit.small(12);
    let partners = (0..tries)
        .map(|_| if edit.chance(0.5) { edit.near(first) } else { edit.rng.random_range(low..=high) })
        .collect_vec();
    let steps = &edit.draft.steps;
    let unlike =
        |index: usize| (edit.cx.jobs[steps[index].task()].runtime - edit.cx.jobs[one.task()].runtime).abs();
    let partners = partners.into_iter().filter(|&index| {
        steps[index].berth() != one.berth() && (anywhere || steps[index].site() == one.site())
    });
    let second = partners.min_by(|&a, &b| unlike(a).total_cmp(&unlike(b)))?;
    let (other, (other_low, other_high)) = (steps[second], edit.leeway(second));
    edit.draft.steps[first].assign(other.berth());
    edit.draft.steps[second].assign(one.berth());
    if (low..=high).contains(&second) && (other_low..=other_high).contains(&first) && edit.chance(0.85) {
        edit.draft.steps.swap(first, second);
    }
    Some(())
}

fn reorder(edit: &mut Edit) -> Option<()> {
    let from = edit.pressing_step();
    let (berth, skip, steps) = (
        edit.draft.steps[from].berth(),
        edit.small(edit.draft.steps.len() / edit.draft.fleet.len() + 2),
        &edit.draft.steps,
    );
    let shares = |&index: &usize| steps[index].berth() == berth;
    let (before, after) = (
        (0..from).rev().filter(shares).take(skip + 1).last(),
        (from + 1..steps.len()).filter(shares).take(skip + 1).last(),
    );
    let to = if edit.chance(0.6) { before.or(after) } else { after.or(before) }?;
    edit.shift(from, to);
    Some(())
}

/// Puts a cluster on one instance.
fn gather(edit: &mut Edit) -> Option<()> {
    let cluster = edit.cluster();
    let member = *cluster.choose(edit.rng)?;
    let berth = other_berth(edit, member)?;
    cluster.into_iter().for_each(|index| edit.draft.steps[index].assign(berth));
    Some(())
}

/// Within two clusters, two instances take each other's tasks.
fn swap_clusters(edit: &mut Edit) -> Option<()> {
    let clusters = [edit.cluster(), edit.cluster()];
    let [one, other] = [0, 1].map(|side| edit.draft.steps[clusters[side][0]].berth());
    (one != other).then_some(())?;
    for index in clusters.into_iter().flatten().sorted_unstable().dedup() {
        let step = &mut edit.draft.steps[index];
        step.assign(if step.berth() == one {
            other
        } else if step.berth() == other {
            one
        } else {
            step.berth()
        });
    }
    Some(())
}

/// Two instances exchange their tasks over a stretch of time, or one takes the other's.
fn cross(edit: &mut Edit) -> Option<()> {
    let index = edit.any_step();
    let (one, other, count) =
        (edit.draft.steps[index].berth(), other_berth(edit, index)?, edit.draft.steps.len());
    let stretch = match edit.below(6) {
        0 => 0..count,
        1 => 0..index + 1,
        2 | 3 => index..count,
        _ => index..count.min(index + 2 + edit.small(count)),
    };
    let both_ways = edit.chance(0.65);
    for step in &mut edit.draft.steps[stretch] {
        if step.berth() == one {
            step.assign(other);
        } else if step.berth() == other && both_ways {
            step.assign(one);
        }
    }
    Some(())
}

fn retype(edit: &mut Edit) -> Option<()> {
    let berth = edit.own_berth()?;
    let task = edit.draft.runs().find(|run| run.berth() == berth)?.task();
    let site = if edit.chance(0.3) { edit.other_site(task)? } else { edit.site_of(berth) };
    edit.draft.fleet[berth].pool =
        edit.spare_pool(site).filter(|&pool| pool != edit.draft.fleet[berth].pool)?;
    Some(())
}

fn open(edit: &mut Edit) -> Option<()> {
    let berth = edit.own_berth()?;
    edit.reopen(berth)
}

/// Leaves the later tasks of a site to the packer, perhaps with one instance closing earlier.
fn refill(edit: &mut Edit) -> Option<()> {
    let index = edit.pressing_step();
    let step = edit.draft.steps[index];
    if edit.aim.minimize == Objective::Time {
        let (count, only) = (2 + edit.small(edit.draft.steps.len()), edit.only);
        jiggle(edit, index);
        edit.draft.steps[index..].iter_mut().take(count).for_each(|step| step.send(only));
        return Some(());
    }
    for berth in 0..edit.draft.fleet.len() {
        edit.draft.fleet[berth].closes = f64::INFINITY;
    }
    if edit.chance(0.6) {
        edit.close_earlier(step.berth())?;
    }
    let first = edit.near(index).min(index);
    edit.draft.steps[first..]
        .iter_mut()
        .filter(|other| other.site() == step.site())
        .for_each(|other| other.release());
    Some(())
}

/// Ends each lease at every pause for which a new one is cheaper, and says whether there was one.
pub fn split_at_pauses(cx: &Context, draft: &mut Draft) -> bool {
    // For each berth: the one that now takes its runs, and when that one's tasks first start and last end.
    let mut heirs = vec![None; draft.fleet.len()];
    let mut fleet = std::mem::take(&mut draft.fleet);
    let ends = draft.runs().fold(vec![0.0_f64; fleet.len()], |mut ends, run| {
        ends[run.berth()] = ends[run.berth()].max(run.end);
        ends
    });
    for run in draft.runs_mut().sorted_by(|a, b| a.start.total_cmp(&b.start)) {
        let (id, end) = (fleet[run.berth()].pool, ends[run.berth()]);
        let (heir, first, last) = heirs[run.berth()].get_or_insert((run.berth(), run.start, run.end));
        let pool = &cx.problem.pools[id];
        let price = |first: f64, last: f64| pool.price(pool.startup + last - first + pool.idle);
        if run.start - *last > pool.startup + pool.idle
            && price(*first, *last) + price(run.start, end) < price(*first, end)
        {
            fleet[*heir].closes = *last;
            (*heir, *first) = (fleet.len(), run.start);
            fleet.push(Berth { opens: run.start, ..Berth::new(id) });
        }
        *last = last.max(run.end);
        run.assign(*heir);
    }
    draft.fleet = fleet;
    draft.fleet.len() > heirs.len()
}
