//! Notices when a run has departed from its plan far enough to plan again.

use super::progress::TaskState;
use super::{Forecast, Run};
use crate::api::{Duration, Objective};
use crate::model::words::money;

/// A forecast is made this many times in each cool-down.
const LOOKS: f64 = 6.0;
/// A run that keeps to its plan is looked at about this many times.
const LOOKS_IN_A_PLAN: f64 = 50.0;
/// The time kept in hand before the deadline, for each unit of scatter, as a share of the time that is left.
const MARGIN: f64 = 0.75;
const WIDEST_MARGIN: f64 = 0.3;
/// A run that will use less than this share of the time that its plan took could be cheaper.
const WELL_AHEAD: f64 = 0.6;

impl Run {
    /// The newest forecast, while the run follows a plan.
    pub fn forecast(&self) -> Option<Forecast> {
        self.forecast.filter(|_| self.record.outcome.is_none())
    }

    pub(super) fn look_ahead(&mut self) {
        let Some(adopted) = self.record.plan.as_ref().filter(|adopted| adopted.granted) else { return };
        let (length, planned_end) = (adopted.plan.makespan - adopted.from, adopted.plan.makespan);
        let interval = (self.policy.cool_down / LOOKS)
            .max(length / LOOKS_IN_A_PLAN / LOOKS)
            .min(2.0 * self.policy.cool_down);
        let due = self.forecast.map_or(0.0, |forecast| forecast.at + interval);
        if self.progress.gap.is_some() || self.is_suspended() || !self.reached(due) {
            return;
        }
        let forecast = self.project(&self.estimates());
        self.forecast = Some(forecast);
        self.reached(self.now + interval);

        let goal = self.problem.goal;
        let rested = self.now - self.planning.last >= self.policy.cool_down.max(length / LOOKS_IN_A_PLAN);
        let over = goal.budget.filter(|&budget| forecast.cost > budget);
        if let Some(budget) = over.filter(|_| rested || self.planning.for_budget != goal.budget) {
            self.planning.for_budget = goal.budget;
            return self
                .planning
                .ask(format!("the run would cost {}, above its budget of {budget}", money(forecast.cost)));
        }
        if !rested || !self.progress.tasks.contains(&TaskState::Waiting) {
            return;
        }
        if let Some(site) = self.draining_site() {
            self.planning.ask(format!("DataCenter {site} is being drained"));
        } else if !self.policy.adapt || forecast.finish - self.now < self.policy.cool_down {
        } else if self.planning.cloud_changed {
            self.planning.ask("prices, pools or links have changed");
        } else if let Some(aim) = self.aim(forecast.scatter / 2.0) {
            let finish = Duration::rounded(forecast.finish.round());
            if forecast.finish > aim + 1e-3 * length {
                self.planning.ask(format!(
                    "at the measured speeds the run would end after {finish}, which threatens its deadline"
                ));
            } else if goal.minimize == Objective::Cost
                && forecast.finish - self.now < WELL_AHEAD * (planned_end - self.now)
                && self.planning.for_saving != Some(self.record.epoch)
            {
                self.planning.for_saving = Some(self.record.epoch);
                self.planning.ask(format!(
                    "at the measured speeds the run would end after {finish}, so it could be cheaper"
                ));
            }
        }
    }

    /// The time by which to aim to end, so that runtimes with this scatter still keep the deadline.
    pub(super) fn aim(&self, scatter: f64) -> Option<f64> {
        let deadline = self.problem.goal.deadline?.seconds();
        Some(deadline - (deadline - self.now).max(0.0) * (MARGIN * scatter).min(WIDEST_MARGIN))
    }

    pub(super) fn draining_site(&self) -> Option<&str> {
        let mut drained = (self.record.batches.iter()).filter(|batch| {
            batch.placement().is_some() && self.record.cloud.data_centers[batch.site].spec.drain
        });
        let batch = drained.find(|batch| batch.open().any(|(_, item)| !item.is_running()))?;
        Some(&self.problem.sites[batch.site].name)
    }
}
