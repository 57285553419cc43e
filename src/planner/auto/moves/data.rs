//! Moves that change how data travels, and which tasks run more than once.

use itertools::Itertools;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::{Edit, Move, Phase};
use crate::planner::Context;
use crate::planner::auto::aim::Aim;
use crate::planner::auto::draft::{Draft, Step};
use crate::planner::builder::{Route, Schedule, Way};

pub(super) fn moves(cx: &Context, aim: &Aim) -> Vec<(Move, usize)> {
    let has_relays =
        cx.usable.iter().nth(2).is_some() || (0..cx.sizes.len()).any(|dataset| cx.is_free(dataset));
    let has_twins = cx.tasks.iter().any(|&task| cx.problem.tasks[task].deterministic);
    let (twins, backups) = (usize::from(has_twins), usize::from(cx.can_fail && aim.reliability > 0.0));
    vec![
        (reroute, 3 * usize::from(has_relays)),
        (add_twin, 4 * twins),
        (add_backup, 8 * backups),
        (drop_spare, 3 * twins + 8 * backups),
        (|edit| drop_spare(edit).and_then(|()| add_backup(edit)), 8 * backups),
        (move_spare, 2 * twins + 15 * backups),
        (renew, 4 * backups),
    ]
}

fn reroute(edit: &mut Edit) -> Option<()> {
    let way = *[Way::Cheapest, Way::Fastest, Way::Direct].choose(edit.rng)?;
    if edit.chance(0.1) && (way != edit.draft.way || !edit.draft.routes.is_empty()) {
        edit.draft.routes.clear();
        edit.draft.way = way;
        return Some(());
    }
    let index = edit.pressing_step();
    let step = edit.draft.steps[index];
    let travels = |&dataset: &usize| {
        let data = &edit.cx.problem.datasets[dataset];
        let written = data
            .producer
            .filter(|&task| edit.cx.is_pending(task))
            .map(|task| edit.draft.steps[edit.positions[task]].site());
        written.or(data.source_site()) != Some(step.site())
            || data.destination_site().is_some_and(|site| site != step.site())
    };
    let dataset = edit.cx.problem.tasks[step.task()].datasets().filter(travels).choose(edit.rng)?;
    let home =
        if edit.chance(0.4) { edit.cx.problem.datasets[dataset].sites.iter().choose(edit.rng) } else { None };
    let before = edit.draft.routes.len();
    edit.draft.routes.retain(|&(other, _)| other != dataset);
    if way != edit.draft.way || home.is_some() {
        edit.draft.routes.push((dataset, Route { way, home }));
    } else if edit.draft.routes.len() == before {
        return None;
    }
    Some(())
}

fn add_spare(edit: &mut Edit, spare: Step) -> Option<()> {
    let spares = edit.draft.spares_of(spare.task());
    (spares.len() + 1 < Draft::MOST_RUNS).then(|| edit.draft.spares.insert(spares.end, spare))?;
    if edit.chance(0.2)
        && let Some(pool) = edit.spare_pool(spare.site())
    {
        let berth = edit.add_berth(pool);
        edit.draft.spares[spares.end].assign(berth);
    }
    settle(edit, spare)
}

fn settle(edit: &mut Edit, changed: Step) -> Option<()> {
    if edit.phase == Phase::Pack { edit.repack(changed.site()) } else { Some(()) }
}

/// Runs a deterministic task also where one of its children runs, or where its result must go.
fn add_twin(edit: &mut Edit) -> Option<()> {
    let (cx, steps) = (edit.cx, &edit.draft.steps);
    let step = *steps.iter().filter(|step| cx.problem.tasks[step.task()].deterministic).choose(edit.rng)?;
    let readers = cx.children(step.task()).flat_map(|child| {
        edit.draft.spares[edit.draft.spares_of(child)]
            .iter()
            .chain([&steps[edit.positions[child]]])
            .map(Step::site)
    });
    let site = readers
        .filter(|&site| site != step.site() && cx.sites_for(step.task()).contains(site))
        .choose(edit.rng)?;
    add_spare(edit, Step::new(step.task(), Some(site)))
}

fn add_backup(edit: &mut Edit) -> Option<()> {
    let index = edit.any_step();
    let step = edit.draft.steps[index];
    let roams = edit.cx.problem.tasks[step.task()].deterministic && edit.chance(0.3);
    let site = if roams { edit.other_site(step.task())? } else { step.site() };
    add_spare(edit, Step::new(step.task(), Some(site)))
}

fn drop_spare(edit: &mut Edit) -> Option<()> {
    let index = (0..edit.draft.spares.len()).choose(edit.rng)?;
    let spare = edit.draft.spares.remove(index);
    if edit.chance(0.3) {
        // The spare stays, and the first run goes.
        edit.draft.steps[edit.positions[spare.task()]].settle(spare.site(), spare.berth());
    }
    settle(edit, spare)
}

fn move_spare(edit: &mut Edit) -> Option<()> {
    let index = (0..edit.draft.spares.len()).choose(edit.rng)?;
    let berth = edit.berth_at(edit.draft.spares[index].site())?;
    (berth != edit.draft.spares[index].berth()).then(|| edit.draft.spares[index].assign(berth))
}

/// Hands the later tasks of an instance to a new one that follows it, since an older instance may fail more often.
fn renew(edit: &mut Edit) -> Option<()> {
    let index = edit.any_step();
    let (berth, from) = (edit.draft.steps[index].berth(), edit.draft.steps[index].start);
    let id = edit.draft.fleet[berth].pool;
    let pool = &edit.cx.problem.pools[id];
    pool.failures.filter(|law| law.shape > 1.0)?;
    let earlier = edit.draft.runs().filter(|run| run.berth() == berth && run.start < from);
    let opens = earlier.map(|run| run.end).reduce(f64::max)? + pool.idle + pool.startup;
    let heir = edit.add_berth(id);
    edit.draft.fleet[heir].opens = opens;
    edit.draft
        .runs_mut()
        .filter(|run| run.berth() == berth && run.start >= from)
        .for_each(|run| run.assign(heir));
    Some(())
}

/// Adds backups to the riskiest tasks of `draft`, whose schedule is given, until `goal` should be met. Says
/// whether it added any.
pub fn insure(cx: &Context, schedule: &Schedule, draft: &mut Draft, goal: f64) -> bool {
    let reliability = schedule.reliability();
    if reliability >= goal {
        return false;
    }
    // For each task, the chance that all its runs fail, and the chance that one more would.
    let mut risks = vec![(1.0, 0.0); cx.jobs.len()];
    for run in schedule.runs() {
        let risk = cx.problem.risk(&schedule.instances()[run.lease].lease(cx), run);
        risks[run.task] = (risks[run.task].0 * risk, risk);
    }
    let hazard = |risk: f64| -(-risk).ln_1p();
    // Backups age their instances, so aim a little beyond the goal.
    let mut excess = cx.tasks.iter().map(|&task| hazard(risks[task].0)).sum::<f64>() + 0.9 * goal.ln();
    let mut backups = Vec::new();
    for step in draft.steps.iter().sorted_by(|a, b| risks[b.task()].0.total_cmp(&risks[a.task()].0)) {
        let (all, next) = risks[step.task()];
        if excess > 0.0 && all > 0.0 && draft.spares_of(step.task()).len() + 1 < Draft::MOST_RUNS {
            excess -= hazard(all) - hazard(all * next);
            backups.push(Step::new(step.task(), Some(step.site())));
        }
    }
    draft.spares.extend(&backups);
    draft.spares.sort_by_key(Step::task);
    !backups.is_empty()
}
