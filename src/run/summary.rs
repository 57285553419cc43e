//! A run in the few words and numbers that its Workflow's status has room for.

use itertools::Itertools;

use super::Run;
use super::batch::{Batch, Life, Work};
use super::progress::TaskState;
use super::record::index_of;
use crate::api::{DeliveredResult, Duration, Phase, PlanSummary, TaskCounts, TaskFailure};
use crate::model::Cost;

const SHOWN_FAILURES: usize = 3;
const SHOWN_RESULTS: usize = 5;

/// Its size does not depend on the size of the graph.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub phase: Phase,
    /// One word for `message`, as conditions need.
    pub reason: String,
    pub message: String,
    pub tasks: TaskCounts,
    pub plan: Option<PlanSummary>,
    pub cost: Cost,
    pub failures: Vec<TaskFailure>,
    pub results: Vec<DeliveredResult>,
    /// On the run's clock.
    pub finished_at: Option<f64>,
    /// With a deadline: the expected or real end, and whether that is too late.
    pub deadline: Option<(f64, bool)>,
}

impl Run {
    pub fn summary(&self) -> Summary {
        let (phase, reason, message) = self.standing();
        let count = |state| self.progress.count(state) as u32;
        let outcome = self.record.outcome.as_ref();
        let end = match outcome {
            Some(outcome) => Some(outcome.decided_at).filter(|_| outcome.phase == Phase::Succeeded),
            None => self.forecast.map(|forecast| forecast.finish.max(self.now)),
        };
        let results = self.progress.delivered.iter().enumerate().filter_map(|(dataset, batch)| {
            let site = self.record.batches[(*batch)?].site;
            Some(DeliveredResult {
                dataset: self.problem.datasets[dataset].name.clone(),
                data_center: self.problem.sites[site].name.clone(),
                url: self.url_of(dataset, site),
            })
        });
        Summary {
            phase,
            reason: reason.to_owned(),
            message,
            tasks: TaskCounts {
                total: self.progress.tasks.len() as u32,
                running: count(TaskState::Running),
                succeeded: count(TaskState::Succeeded),
                reused: self.reused().count() as u32,
                failed: count(TaskState::Failed),
                skipped: count(TaskState::Skipped),
            },
            plan: self.record.plan.as_ref().map(|adopted| PlanSummary {
                strategy: self.options.strategy.clone(),
                cost: (adopted.spent + adopted.plan.cost).into(),
                makespan: Duration::rounded(adopted.plan.makespan),
                guessed_share: adopted.plan.guessed_share,
                replans: self.record.epoch - 1,
            }),
            cost: self.record.ledger.total(),
            failures: self.failures().take(SHOWN_FAILURES).collect(),
            results: results.take(SHOWN_RESULTS).collect(),
            finished_at: outcome.and_then(|outcome| outcome.final_at),
            deadline: end
                .zip(self.problem.goal.deadline)
                .map(|(end, deadline)| (end, end > deadline.seconds() + 1e-3)),
        }
    }

    fn standing(&self) -> (Phase, &str, String) {
        let record = &self.record;
        let under_way = if record.has_started() { Phase::Running } else { Phase::Pending };
        let outage = || {
            let mut waiting = record.batches.iter().filter(|batch| batch.open().next().is_some());
            waiting
                .find(|batch| self.sites[batch.site].outage.is_some())
                .map(|batch| self.describe_outage(batch.site))
        };
        let queued = record.plan.as_ref().is_some_and(|plan| !plan.granted);
        if let Some(outcome) = &record.outcome {
            match outcome.final_at {
                Some(_) => (outcome.phase, &outcome.reason, outcome.message.clone()),
                None => (under_way, "Ending", format!("{}; cleaning up", outcome.message)),
            }
        } else if let Some(ban) = &self.ban {
            (Phase::Suspended, "NotAllowed", ban.why.clone())
        } else if let Some(message) = &record.over_budget {
            (Phase::Suspended, "OverBudget", message.clone())
        } else if let Some(shortfall) = &record.shortfall {
            (Phase::Suspended, "OverMonthlyBudget", shortfall.message.clone())
        } else if record.wishes.suspend {
            (Phase::Suspended, "Suspended", "suspended by spec.suspend".into())
        } else if let Some(blocked) = &self.planning.blocked {
            (under_way, "Blocked", blocked.why.clone())
        } else if self.planning.is_busy() {
            (
                if record.has_started() { Phase::Running } else { Phase::Planning },
                "Planning",
                "planning".into(),
            )
        } else if let Some(what) = self.grant.waiting_for.as_ref().filter(|_| queued) {
            let phase = if record.epoch == 1 { Phase::Pending } else { Phase::Running };
            (phase, "Queued", format!("waiting for {what}, behind other runs"))
        } else if let Some(message) =
            outage().or_else(|| record.batches.iter().find_map(|batch| self.obstacle(batch)))
        {
            (under_way, "Waiting", message)
        } else if record.has_started() {
            (Phase::Running, "Running", self.activity().unwrap_or_default())
        } else {
            (Phase::Pending, "LookingUp", "looking up sources and destinations".into())
        }
    }

    pub(super) fn obstacle(&self, batch: &Batch) -> Option<String> {
        let obstacle = batch.report.obstacle.as_ref().filter(|_| batch.life == Life::Exists)?;
        let (_, item) = batch.open().next()?;
        let what = match batch.work {
            Work::Tasks(_) => format!("task {:?}", self.problem.tasks[item.index()].name),
            _ => format!("dataset {:?}", self.problem.datasets[item.index()].name),
        };
        Some(format!("{what} waits in {}: {obstacle}", self.problem.sites[batch.site].name))
    }

    /// Those with a message come first.
    fn failures(&self) -> impl Iterator<Item = TaskFailure> {
        let bindings = self.record.batches.iter().filter(|batch| batch.placement().is_some());
        let failed =
            bindings.flat_map(|batch| batch.report.failed.iter().map(move |failed| (batch.site, failed)));
        let failed = failed.filter(|(_, failed)| {
            let task = index_of(failed.id);
            self.progress.tasks.get(task) == Some(&TaskState::Failed)
                && self.record.task_id(task) == failed.id
        });
        let failed =
            failed.sorted_by_key(|(_, failed)| failed.message.is_empty()).unique_by(|(_, failed)| failed.id);
        failed.map(|(site, failed)| TaskFailure {
            task: self.problem.tasks[index_of(failed.id)].name.clone(),
            data_center: self.problem.sites[site].name.clone(),
            reason: failed.reason,
            exit_code: failed.exit_code,
            attempts: failed.attempts,
            message: failed.message.clone(),
            last_lines: failed.last_lines.clone(),
        })
    }

    pub(super) fn describe_failures(&self, count: usize) -> String {
        let Some(first) = self.failures().next() else { return format!("{count} tasks failed") };
        let code = first.exit_code.map(|code| format!(" with exit code {code}")).unwrap_or_default();
        let cause = match first.reason {
            crate::api::FailureReason::Error => String::new(),
            reason => format!(" ({reason:?}: {})", first.message),
        };
        let others = if count > 1 { format!(", as did {} more", count - 1) } else { String::new() };
        let line = first.last_lines.lines().rfind(|line| !line.trim().is_empty());
        let line = line.map(|line| format!("; its last line: {line}")).unwrap_or_default();
        format!("task {:?} failed in {}{code}{cause}{others}{line}", first.task, first.data_center)
    }
}
