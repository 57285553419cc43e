//! The default strategy, which chooses sites, copy routes, instances, order and backups together.
//!
//! It first places tasks with time left out ([`placement`]) and sizes a fleet for each placement ([`seeds`]).
//! It then anneals the best of those drafts ([`moves`]), judging each by the builder's own times and prices.

mod aim;
mod anneal;
mod draft;
mod groups;
mod guide;
mod moves;
mod packer;
mod placement;
mod search;
mod seeds;
mod tariff;

use self::aim::Aim;
use self::guide::Guide;
use self::packer::{Offers, Packer};
use self::search::{Scope, Searcher};
use self::seeds::Candidate;
use super::strategies::{Settings, Strategy};
use super::{Context, Refusal};
use crate::api::Objective;
use crate::model::{Plan, SingleSite};

pub const STRATEGY: Strategy = Strategy {
    name: "auto",
    aliases: &[],
    summary: "Searches sites, copies, instances and order together, for the goal asked",
    parameters: &[],
    plan,
};

/// With no deadline, the fastest plan within this factor of the cheapest is taken.
const PATIENCE: f64 = 1.02;
/// The work of each lane that takes about a second.
const USUAL_WORK: f64 = 1.0e8;
/// A small problem whose goal is missed is searched again with this much more work, up to the usual.
const PERSISTENCE: f64 = 8.0;
/// Smaller workflows than this have so few plans that they get less.
const FULL_SIZE: f64 = 25.0;
const LEAST_WORK: f64 = 1.0e5;
/// However large a workflow is, each lane can pack it this many times.
const LEAST_PACKINGS: f64 = 100.0;

fn plan(cx: &Context, settings: &Settings) -> Result<Plan, Refusal> {
    let guide = Guide::new(cx);
    let searcher = Searcher { guide: &guide, settings, budget: budget(cx, settings), spent: 0.into() };
    let aim = Aim::new(cx, cx.problem.goal.minimize);
    let mut best = solve(&searcher, aim, Scope::Anywhere, 0.9);
    // A refusal costs the user far more than a longer search, unless the bounds show that it is due.
    let may_be_met = guide.shortest <= aim.deadline - cx.start.now && cx.cost_bound() <= aim.budget;
    let mut share = PERSISTENCE;
    while may_be_met
        && share * searcher.budget as f64 <= USUAL_WORK
        && settings.options.effort > 0.0
        && let Some(missed) = best.take_if(|best| !aim.is_met(&best.score))
    {
        best = solve(&searcher, aim, Scope::Anywhere, share)
            .filter(|again| aim.prefers(&again.score, &missed.score))
            .or(Some(missed));
        share *= PERSISTENCE;
    }
    let mut single = best.clone().filter(|best| best.draft.only_site().is_some());
    if single.is_none() && cx.start.now == 0.0 {
        single = solve(&searcher, aim, Scope::OneSite, 0.1);
        let beats = |single: &Candidate, best: &Candidate| {
            aim.prefers(&single.score, &best.score)
                && (aim.deadline.is_finite()
                    || single.score.span <= best.score.span
                    || single.score.expected_cost * PATIENCE < best.score.expected_cost)
        };
        if single.as_ref().zip(best.as_ref()).is_some_and(|(single, best)| beats(single, best)) {
            best.clone_from(&single);
        }
    }
    let mut best = best.expect("a search with no limit on sites has drafts");
    let plan = Packer::new(&guide, &Offers::new(&guide, &aim), aim).plan(&mut best.draft)?;
    dump();
    let best_single_site = single.filter(|single| aim.miss(&single.score) == 0.0).and_then(|single| {
        let outcome = single.score.outcome;
        Some(SingleSite {
            site: single.draft.only_site()?,
            cost: outcome.cost.total(),
            makespan: outcome.makespan,
        })
    });
    Ok(Plan { best_single_site, ..plan })
}

/// Searches for `aim`, and then for the other objective among the plans that are as good.
fn solve(searcher: &Searcher, aim: Aim, scope: Scope, share: f64) -> Option<Candidate> {
    let cx = searcher.guide.cx;
    let other = match aim.minimize {
        Objective::Cost => Aim { budget: f64::INFINITY, ..Aim::new(cx, Objective::Time) },
        Objective::Time => Aim { deadline: f64::INFINITY, ..Aim::new(cx, Objective::Cost) },
    };
    let is_free = searcher.guide.cpu_price.is_infinite() && !cx.data_has_a_price;
    if is_free {
        return searcher.search(if aim.minimize == Objective::Time { aim } else { other }, scope, share, &[]);
    }
    let has_second = aim.minimize == Objective::Time || aim.deadline.is_infinite();
    let mut best = searcher.search(aim, scope, share * if has_second { 0.6 } else { 1.0 }, &[])?;
    if aim.miss(&best.score) > 0.0 {
        // The limit that pulls against the objective is missed, so see how near it can be got.
        let nearest = searcher.search(other, scope, share * 0.5, &[&best])?;
        if aim.miss(&nearest.score) > 0.0 {
            return Some(if aim.prefers(&best.score, &nearest.score) { best } else { nearest });
        }
        best = searcher.search(aim, scope, share * 0.5, &[&nearest])?;
    }
    let (cost, makespan) = (best.score.outcome.cost.total(), best.score.outcome.makespan);
    let second = match aim.minimize {
        Objective::Cost if (has_second || cost == 0.0) && cost <= aim.budget => {
            Aim { budget: aim.budget, expected_budget: best.score.expected_cost * PATIENCE, ..other }
        }
        Objective::Time if cost > 0.0 => Aim { deadline: makespan + crate::model::EPSILON / 2.0, ..other },
        _ => return Some(best),
    };
    searcher.search(second, scope, share * 0.4, &[&best])
}

/// About the work of packing every task once.
fn packing_work(cx: &Context) -> u64 {
    40 + cx
        .tasks
        .iter()
        .map(|&task| 50 + 4 * (cx.inputs(task).len() + cx.after(task).len()) as u64)
        .sum::<u64>()
}

/// The work of each lane.
fn budget(cx: &Context, settings: &Settings) -> u64 {
    let tasks = cx.tasks.len() as f64;
    let by_size = USUAL_WORK * (tasks / FULL_SIZE).powi(7).min(1.0);
    // Polishing a plan whose runtimes are guesses gains nothing real, and a live run is waiting.
    let known = cx.tasks.iter().filter(|&&task| !cx.problem.tasks[task].guessed).count() as f64 / tasks;
    let haste = if cx.start.now > 0.0 { 0.5 } else { 1.0 };
    let work = by_size.max(LEAST_PACKINGS * packing_work(cx) as f64) * known.max(0.05) * haste;
    (work.max(LEAST_WORK) * settings.options.effort) as u64
}

// DEV-BEGIN
pub(crate) fn tune(name: &'static str, default: f64) -> f64 {
    static VALUES: std::sync::LazyLock<Vec<(String, f64)>> = std::sync::LazyLock::new(|| {
        std::env::var("TUNE")
            .unwrap_or_default()
            .split(',')
            .filter_map(|p| p.split_once('='))
            .map(|(k, v)| (k.to_owned(), v.parse().unwrap()))
            .collect()
    });
    VALUES.iter().find(|(k, _)| k == name).map_or(default, |(_, v)| *v)
}
static STATS: std::sync::Mutex<std::collections::BTreeMap<(u8, usize), [f64; 4]>> =
    std::sync::Mutex::new(std::collections::BTreeMap::new());
fn stat(phase: moves::Phase, kind: usize, work: u64, accepted: bool, rise: f64) {
    if tune("STAT", 0.0) > 0.0 {
        let mut stats = STATS.lock().unwrap();
        let e = stats.entry((phase as u8, kind)).or_default();
        e[0] += 1.0;
        e[1] += work as f64;
        e[2] += f64::from(accepted && rise.abs() > 1e-9);
        e[3] += f64::from(rise.abs() <= 1e-9);
    }
}
fn dump() {
    for (k, e) in STATS.lock().unwrap().iter() {
        eprintln!("{k:?} n {} work {:.0} acc {:.3} null {:.3}", e[0], e[1] / e[0], e[2] / e[0], e[3] / e[0]);
    }
}
fn trace(what: &str, field: &[Candidate], work: u64) {
    if tune("TRACE", 0.0) > 0.0 {
        let all: Vec<_> = field
            .iter()
            .map(|c| format!("{:.4}/{:.0}s/{}", c.score.expected_cost, c.score.span, c.draft.fleet.len()))
            .collect();
        eprintln!("{what} {}M {}", work / 1000000, all.join(" "));
    }
}
// DEV-END
