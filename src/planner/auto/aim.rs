//! What one search is after, and how it ranks what it finds.

use crate::api::Objective;
use crate::model::Pool;
use crate::planner::Context;
use crate::planner::builder::Outcome;
use crate::planner::paths::precedes;

/// A goal with every limit filled in. The budget is what is left of it.
#[derive(Clone, Copy, Debug)]
pub struct Aim {
    pub minimize: Objective,
    pub deadline: f64,
    pub budget: f64,
    /// A limit on the cost with expected losses.
    pub expected_budget: f64,
    pub reliability: f64,
    /// No plan has a lower value.
    pub bound: f64,
}

/// What a draft comes to, whatever the aim.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    pub outcome: Outcome,
    /// The seconds from the start of planning to the end.
    pub span: f64,
    /// The cost, with that of the work that failures are expected to destroy.
    pub expected_cost: f64,
    /// The part of the cost that is only rounding, and that a small change could win back.
    pub nearly_saved: f64,
    /// A mean of the instances' ends that leans to the latest. It shows progress that the makespan hides.
    pub soft_span: f64,
    /// How late all tasks are together, as a share of the span. It falls when any late task gains.
    pub tardiness: f64,
}

/// Relative differences below this are rounding.
const ROUNDING: f64 = 1e-9;

impl Aim {
    pub fn new(cx: &Context, minimize: Objective) -> Self {
        let goal = cx.problem.goal;
        Self {
            minimize,
            deadline: goal.deadline.map_or(f64::INFINITY, |deadline| deadline.seconds()),
            budget: goal.budget.map_or(f64::INFINITY, |budget| budget - cx.start.spent),
            expected_budget: f64::INFINITY,
            reliability: goal.reliability.unwrap_or(0.0),
            bound: match minimize {
                Objective::Cost => cx.cost_bound(),
                Objective::Time => cx.makespan_bound() - cx.start.now,
            },
        }
    }

    /// What is minimised, and what breaks ties.
    pub fn values(&self, score: &Score) -> (f64, f64) {
        match self.minimize {
            Objective::Cost => (score.expected_cost, score.span),
            Objective::Time => (score.span, score.expected_cost),
        }
    }

    fn lateness(&self, score: &Score) -> f64 {
        share_over(score.outcome.makespan - self.deadline, score.span)
    }

    fn overspend(&self, score: &Score) -> f64 {
        let cost = score.outcome.cost.total();
        share_over(cost - self.budget, cost)
            + share_over(score.expected_cost - self.expected_budget, score.expected_cost)
    }

    /// How far `score` is from the rules and from the limits that pull against the objective.
    pub fn miss(&self, score: &Score) -> f64 {
        let hazard = |reliability: f64| -reliability.max(f64::MIN_POSITIVE).ln() + ROUNDING.powi(2);
        let unreliable = match score.outcome.reliability < self.reliability {
            true => 0.1 * (hazard(score.outcome.reliability) / hazard(self.reliability)).ln() + ROUNDING,
            false => 0.0,
        };
        let opposed = match self.minimize {
            Objective::Cost => self.lateness(score),
            Objective::Time => self.overspend(score),
        };
        score.outcome.faults + unreliable + opposed
    }

    /// As [`Self::miss`], but smoothed.
    pub fn strain(&self, score: &Score) -> f64 {
        self.miss(score) + if self.minimize == Objective::Cost { 0.3 * score.tardiness } else { 0.0 }
    }

    /// How far `score` is from the limit on the objective itself.
    fn shortfall(&self, score: &Score) -> f64 {
        match self.minimize {
            Objective::Cost => self.overspend(score),
            Objective::Time => self.lateness(score),
        }
    }

    /// Whether `a` is the better answer.
    pub fn prefers(&self, a: &Score, b: &Score) -> bool {
        let limits = |score: &Score| (score.outcome.faults, self.miss(score), self.shortfall(score));
        limits(a) < limits(b) || (limits(a) == limits(b) && precedes(self.values(a), self.values(b)))
    }

    /// Whether so little is left to gain that the search should stop.
    pub fn is_reached(&self, score: &Score) -> bool {
        self.is_met(score) && self.values(score).0 <= self.bound * 1.001
    }

    /// The logarithm of the objective, smoothed so that a search can feel its way across plateaus.
    pub fn energy(&self, score: &Score) -> f64 {
        let smoothed = match self.minimize {
            // The slight weight on time keeps a walk from drifting to later starts that gain nothing.
            Objective::Cost => (score.expected_cost - score.nearly_saved) * score.span.powf(5e-4),
            Objective::Time => score.span + 0.3 * score.soft_span,
        };
        smoothed.max(f64::MIN_POSITIVE).ln()
    }

    /// How good a start `score` is for a search, which can mend a narrow miss. Lower is better.
    pub fn promise(&self, score: &Score) -> f64 {
        self.values(score).0.max(f64::MIN_POSITIVE).ln()
            + 1.5 * self.miss(score)
            + 10.0 * score.outcome.faults
    }

    /// Whether `score` obeys the rules and meets every limit.
    pub fn is_met(&self, score: &Score) -> bool {
        self.miss(score) + self.shortfall(score) == 0.0
    }
}

fn share_over(excess: f64, whole: f64) -> f64 {
    if excess > 0.0 { excess / whole.max(excess) } else { 0.0 }
}

/// The billed seconds of a lease that count as won back. The less of its last increment it uses, the more.
pub fn nearly_saved(pool: &Pool, length: f64) -> f64 {
    let billed = pool.billed(length);
    let step = if billed > pool.minimum { pool.increment } else { billed.max(pool.increment) };
    0.5 * step * (1.0 - (1.0 - (billed - length) / step).max(0.0).sqrt())
}
