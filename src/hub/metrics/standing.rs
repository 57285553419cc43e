//! The gauges of one Workflow.

use super::{Metric, Sample};
use crate::api::{CostSummary, Goal};
use crate::run::{Identity, Run, Summary, Usage};

/// An ended Workflow is exported for this many seconds more, so that its final values are scraped.
const LINGER: f64 = 120.0;

/// A run as of its last step.
#[derive(Clone)]
pub struct Standing {
    pub identity: Identity,
    summary: Summary,
    forecast: CostSummary,
    goal: Goal,
    saving: Option<f64>,
    running_copies: usize,
    is_over: bool,
    pub(super) is_deleted: bool,
    /// By DataCenter.
    pub(super) stored_bytes: Vec<(String, u64)>,
}

impl Standing {
    pub fn of(run: &Run, usage: &Usage) -> Self {
        let sites = run.problem().sites.iter().zip(&usage.sites).filter(|(_, used)| used.stored_bytes > 0);
        Self {
            identity: run.record().identity.clone(),
            summary: run.summary(),
            forecast: run.expected_cost().into(),
            goal: run.problem().goal,
            saving: run.record().comparison.map(|plans| plans.single_site - plans.chosen),
            running_copies: usage.running_copies,
            is_over: run.is_over(),
            is_deleted: false,
            stored_bytes: sites.map(|(site, used)| (site.name.clone(), used.stored_bytes)).collect(),
        }
    }

    fn age(&self, now: i64) -> f64 {
        (now - self.identity.admitted_at) as f64 / 1e3
    }

    fn is_shown(&self, now: i64) -> bool {
        !self.is_deleted && self.summary.finished_at.is_none_or(|finished| self.age(now) < finished + LINGER)
    }

    /// Whether it has gauges of its own, or adds to those of a DataCenter.
    pub(super) fn matters(&self, now: i64) -> bool {
        !self.is_over || self.is_shown(now)
    }

    pub(super) fn sample(&self, now: i64, samples: &mut Vec<Sample>) {
        if !self.is_shown(now) {
            return;
        }
        let Self { identity, summary, goal, .. } = self;
        let mut add = |metric: Metric, more: &[&str], value: Option<f64>| {
            let labels =
                [identity.namespace.as_str(), &identity.name].into_iter().chain(more.iter().copied());
            samples.extend(
                value.map(|value| (super::Series(metric, labels.map(str::to_owned).collect()), value)),
            );
        };
        add(Metric::Status, &[&format!("{:?}", summary.phase), &summary.reason], Some(1.0));
        let costs = [
            (Metric::Metered, Some(summary.cost.into())),
            (Metric::Planned, summary.plan.as_ref().map(|plan| plan.cost)),
            (Metric::Forecast, summary.plan.as_ref().map(|_| self.forecast)),
        ];
        for (metric, cost) in costs {
            add(metric, &["compute"], cost.map(|cost| cost.compute));
            add(metric, &["transfer"], cost.map(|cost| cost.transfer));
            add(metric, &["storage"], cost.map(|cost| cost.storage));
        }
        add(Metric::Budget, &[], goal.budget);
        add(Metric::Saving, &[], self.saving);

        let elapsed = summary.finished_at.unwrap_or(self.age(now));
        let deadline = goal.deadline.map(|deadline| deadline.seconds());
        // A suspended run takes no steps, and its end moves on all the same.
        let end = summary.deadline.map(|(end, _)| end);
        let end = if summary.finished_at.is_some() { end } else { Some(end.unwrap_or(0.0).max(elapsed)) };
        add(Metric::Elapsed, &[], Some(elapsed));
        add(Metric::Deadline, &[], deadline);
        add(Metric::Slack, &[], deadline.zip(end).map(|(deadline, end)| deadline - end));

        let tasks = summary.tasks;
        let begun = [
            ("running", tasks.running),
            ("succeeded", tasks.succeeded),
            ("failed", tasks.failed),
            ("skipped", tasks.skipped),
        ];
        let waiting = begun.iter().fold(tasks.total, |left, (_, count)| left.saturating_sub(*count));
        for (state, count) in [("waiting", waiting)].into_iter().chain(begun) {
            add(Metric::Tasks, &[state], Some(count.into()));
        }
        add(Metric::Copies, &[], Some(self.running_copies as f64));
    }
}
