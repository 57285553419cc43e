//! Stops a run before it passes its own budget or its namespace's.
//!
//! A run is stopped in two stages. First nothing new starts. Only if even the work under way would pass the limit
//! is that stopped too. What has finished is kept either way.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Item, Life, State, Work};
use super::{Forecast, Run};
use crate::model::Cost;

/// The seconds until an order that is not given now would act: the next report, and the way to the pod.
pub const REACTION: f64 = 30.0;
/// A sum that passes a limit by less than this share does so only by rounding.
const ROUNDING: f64 = 1e-9;
/// A forecast this little above the budget is left to the stop at the budget itself.
const DOUBT: f64 = 1.02;
/// How many times their measured scatter the remaining tasks may yet turn out quicker than forecast.
const LUCK: f64 = 2.0;

/// Why the namespace's monthly budget does not carry a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    /// What must be left of the budget for the run to go on.
    pub(super) needs: f64,
    /// Whether even the work under way would pass it.
    pub(super) at_once: bool,
    pub(super) message: String,
}

impl Run {
    /// What the whole run will cost, as far as is known.
    pub fn expected_cost(&self) -> Cost {
        let planned = self.record.plan.as_ref().map(|adopted| adopted.spent + adopted.plan.cost);
        let expected = self.forecast.map(|forecast| forecast.by_kind).or(planned);
        let expected = expected.filter(|_| self.record.outcome.is_none()).unwrap_or_default();
        expected.combine(self.record.ledger.total(), f64::max)
    }

    /// Takes over the verdict on the namespace's budget, once there is one.
    pub(super) fn follow_funding(&mut self) {
        if self.grant.answers.is_none() || self.grant.shortfall == self.record.shortfall {
            return;
        }
        let before = std::mem::replace(&mut self.record.shortfall, self.grant.shortfall.clone());
        if let (None, Some(shortfall)) = (before, &self.record.shortfall) {
            self.notify(true, "OverMonthlyBudget", shortfall.message.clone());
        }
        self.unsaved = true;
    }

    /// Comes after the run has decided what to start, and before any of that is ordered.
    pub(super) fn keep_to_budget(&mut self) {
        if self.record.over_budget.is_none() && self.would_pass_budget() {
            self.stop_for_budget("the next seconds of work would pass it");
        }
    }

    /// Whether the run would pass `budget` even with luck. Only then is it stopped with money left, as a few slow
    /// tasks can raise the forecast of a run that fits.
    pub(super) fn is_out_of_reach(&self, budget: f64, forecast: Forecast) -> bool {
        let spent = self.record.ledger.total().total();
        spent + (forecast.cost - spent) / (1.0 + LUCK * forecast.scatter) > budget * DOUBT
    }

    pub(super) fn stop_for_budget(&mut self, why: &str) {
        let budget = self.problem.goal.budget.unwrap_or_default();
        let message =
            format!("suspended at its budget of {budget}, as {why}; raise spec.goal.budget to go on");
        self.record.over_budget = Some(message.clone());
        self.unsaved = true;
        self.notify(true, "OverBudget", message);
    }

    /// Whether a suspended run must also stop the work that is under way.
    pub(super) fn is_spent_out(&self) -> bool {
        self.record.shortfall.as_ref().is_some_and(|shortfall| shortfall.at_once) || self.would_pass_budget()
    }

    fn would_pass_budget(&self) -> bool {
        self.problem.goal.budget.is_some_and(|budget| self.would_pass(budget))
    }

    /// Whether the cost would pass `limit` before a later order could stop it. A run that is expected to end
    /// within the limit is let finish, so that a budget needs no margin above the plan.
    pub(super) fn would_pass(&self, limit: f64) -> bool {
        let (limit, committed) = (limit * (1.0 + ROUNDING), self.committed());
        committed > 0.0
            && self.owed().total() + committed > limit
            && self.project(&self.estimates()).cost > limit
    }

    /// What the work that has been ordered adds to the bill within [`REACTION`], and by ending its copies.
    pub(super) fn committed(&self) -> f64 {
        let ordered = self.record.batches.iter().filter(|batch| batch.life == Life::Exists || batch.link.due);
        let (mut working, mut cost) = (FxHashSet::default(), 0.0);
        for batch in ordered.filter(|batch| batch.open().next().is_some()) {
            match &batch.work {
                Work::Tasks(placement) => _ = working.insert(placement.slot),
                &Work::Copy { from } => {
                    let can_start =
                        |item: &Item| !item.held && self.progress.present.contains(item.index(), from);
                    cost += self.copy_cost(batch, |item| item.is_running() || can_start(item));
                }
                _ => {}
            }
        }
        let (up, unreported) = (self.open_leases(), self.unreported());
        let leases = working.into_iter().map(|slot| {
            let pool = &self.problem.pools[slot.0];
            match up.get(&slot) {
                Some(&paid) => {
                    pool.price(paid + unreported.get(&slot).unwrap_or(&0.0) + REACTION) - pool.price(paid)
                }
                None => pool.price(pool.startup + pool.idle + REACTION),
            }
        });
        cost + leases.sum::<f64>()
    }

    /// What the open copies of a batch for which `counts` holds have yet to add to the bill.
    pub(super) fn copy_cost(&self, batch: &Batch, counts: impl Fn(&Item) -> bool) -> f64 {
        let Work::Copy { from } = batch.work else { return 0.0 };
        let bytes = |which: &dyn Fn(&Item) -> bool| {
            let sizes = batch.items.iter().filter(|item| which(item));
            sizes.map(|item| self.problem.datasets[item.index()].size).fold(0, u64::saturating_add)
        };
        let unfinished =
            batch.report.usage.transferred_bytes.saturating_sub(bytes(&|it| it.state == State::Done));
        let arrived = unfinished.min(bytes(&|item| item.is_open() && item.is_running()));
        let left = bytes(&|item| item.is_open() && counts(item)).saturating_sub(arrived);
        self.problem.copy_price(from, batch.site, left)
    }
}
