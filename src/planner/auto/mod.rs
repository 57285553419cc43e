//! The default strategy, which chooses sites, copy routes, instances, order and backups together.
//!
//! It first places tasks with time left out ([`placement`]) and sizes a fleet for each placement ([`seeds`]).
//! It then anneals the best of those drafts ([`moves`]), judging each by the builder's own times and prices,
//! and where there are many instances has them [`trade`] tasks, which is far quicker to judge.

mod aim;
mod anneal;
mod draft;
mod effort;
mod groups;
mod guide;
mod layout;
mod moves;
mod packer;
mod placement;
mod previous;
mod search;
mod seeds;
mod tariff;
mod trade;

use self::aim::Aim;
use self::guide::Guide;
use self::packer::{Offers, Packer};
use self::search::{Scope, Searcher};
use self::seeds::Candidate;
use super::strategies::{Settings, Strategy};
use super::{Context, Refusal};
use crate::api::Objective;
use crate::model::{EPSILON, Plan, SingleSite};

pub const STRATEGY: Strategy = Strategy {
    name: "auto",
    aliases: &[],
    summary: "Searches sites, copies, instances and order together, for the goal asked",
    parameters: &[],
    plan,
};

/// With no deadline, the fastest plan within this factor of the cheapest is taken.
const PATIENCE: f64 = 1.02;
/// A goal that is missed is searched for again with this much more work, and again.
const PERSISTENCE: f64 = 8.0;

fn plan(cx: &Context, settings: &Settings) -> Result<Plan, Refusal> {
    let mut guide = Guide::new(cx);
    let mut work = effort::budget(&guide, settings.options.effort);
    let aim = Aim::new(cx, cx.problem.goal.minimize);
    let searcher = Searcher::new(&guide, settings, work);
    let is_fresh = cx.tasks.len() == cx.problem.tasks.len() && cx.start.leases.is_empty();
    let single =
        is_fresh.then(|| searcher.search(opening(&guide, aim), Scope::OneSite, 0.08, None)).flatten();
    let mut best = solve(&searcher, aim, single.as_ref());

    // A refusal costs the user far more than a longer search, unless the bounds show that it is due.
    let may_be_met = cx.makespan_bound() <= aim.deadline && cx.cost_bound() <= aim.budget;
    while may_be_met && !aim.is_met(&best.score) {
        if guide.counts_losses && best.score.outcome.cost.total() > aim.budget {
            // The budget limits the planned cost, so instances that may fail could still meet it.
            guide.counts_losses = false;
        } else {
            work = (work as f64 * PERSISTENCE) as u64;
            if work == 0 || work > effort::ceiling(settings.options.effort) {
                break;
            }
        }
        let again = solve(&Searcher::new(&guide, settings, work), aim, None);
        best = if aim.prefers(&again.score, &best.score) { again } else { best };
    }

    let plan = Packer::new(&guide, &Offers::new(&guide, &aim), aim).plan(&mut best.draft)?;
    let singles = [Some(&best), single.as_ref()]
        .into_iter()
        .flatten()
        .filter(|single| is_fresh && aim.is_met(&single.score));
    let mut singles = singles.filter_map(|single| {
        let outcome = single.score.outcome;
        Some(SingleSite {
            site: single.draft.only_site()?,
            cost: outcome.cost.total(),
            makespan: outcome.makespan,
        })
    });
    Ok(Plan { best_single_site: singles.next(), ..plan })
}

/// What to search for first. Where nothing has a price, only time is left.
fn opening(guide: &Guide, aim: Aim) -> Aim {
    let is_free = guide.cpu_price.is_infinite() && !guide.cx.data_has_a_price;
    if is_free { Aim::new(guide.cx, Objective::Time) } else { aim }
}

/// Searches for `aim`, and then for the other objective among the plans that are as good.
fn solve(searcher: &Searcher, aim: Aim, known: Option<&Candidate>) -> Candidate {
    let search = |aim, share, known: Option<&Candidate>| {
        searcher
            .search(aim, Scope::Anywhere, share, known)
            .expect("a search with no limit on sites has drafts")
    };
    let (cx, aim) = (searcher.guide.cx, opening(searcher.guide, aim));
    let other = match aim.minimize {
        Objective::Cost => Aim { budget: f64::INFINITY, ..Aim::new(cx, Objective::Time) },
        Objective::Time => Aim { deadline: f64::INFINITY, ..Aim::new(cx, Objective::Cost) },
    };
    let has_ties = match aim.minimize {
        Objective::Cost => aim.deadline.is_infinite(),
        Objective::Time => searcher.guide.cpu_price.is_finite() || cx.data_has_a_price,
    };
    let mut best = search(aim, if has_ties { 0.55 } else { 0.92 }, known);
    if aim.miss(&best.score) > 0.0 {
        // The limit that pulls against the objective is missed, so see how near it can be got.
        let nearest = search(other, 0.4, Some(&best));
        if aim.miss(&nearest.score) > 0.0 {
            return if aim.prefers(&best.score, &nearest.score) { best } else { nearest };
        }
        best = search(aim, 0.4, Some(&nearest));
    }
    let (cost, makespan) = (best.score.outcome.cost.total(), best.score.outcome.makespan);
    let second = match aim.minimize {
        Objective::Cost if (has_ties || cost == 0.0) && cost <= aim.budget => {
            Aim { budget: aim.budget, expected_budget: best.score.expected_cost * PATIENCE, ..other }
        }
        Objective::Time if cost > 0.0 => {
            Aim { deadline: aim.deadline.max(makespan).min(makespan + EPSILON), ..other }
        }
        _ => return best,
    };
    search(second, 0.37, Some(&best))
}
