//! What is said of one Workflow, and the exit code that goes with it.

use std::io::{self, Write};

use itertools::Itertools;
use kube::ResourceExt;
use serde::Serialize;

use crate::api::{CostSummary, Goal, Phase, TaskCounts, Workflow, WorkflowStatus, labels};
use crate::cli::output::tame;
use crate::model::words::{count, money, time};
use crate::service::now_ms;

/// A run that did not succeed. It has been shown, so only the exit code is left to give.
#[derive(Debug, thiserror::Error)]
#[error("the run did not succeed")]
pub struct Unsuccessful(pub u8);

const FAILED: Unsuccessful = Unsuccessful(3);
pub(super) const CANCELLED: Unsuccessful = Unsuccessful(4);

/// A Workflow without its graph.
#[derive(Serialize)]
pub struct Brief {
    pub(super) namespace: String,
    pub(super) name: String,
    goal: Goal,
    #[serde(flatten)]
    pub(super) status: WorkflowStatus,
}

impl Brief {
    pub fn of(workflow: &Workflow) -> Self {
        let mut status = workflow.status.clone().unwrap_or_default();
        let retry = workflow.annotations().get(labels::RETRY).map_or("", String::as_str);
        let is_current =
            status.observed_generation == workflow.metadata.generation && status.observed_retry == retry;
        // An ended run may go on, once the hub has seen the newest edit or retry.
        if status.phase.is_none_or(|phase| phase.is_final() && !is_current) {
            status = WorkflowStatus {
                phase: Some(Phase::Pending),
                message: "waiting for the hub".into(),
                cost: status.cost,
                started_at: status.started_at,
                ..WorkflowStatus::default()
            };
        }
        let namespace = workflow.namespace().unwrap_or_default();
        Self { namespace, name: workflow.name_any(), goal: workflow.spec.goal, status }
    }

    pub fn phase(&self) -> Phase {
        self.status.phase.unwrap_or_default()
    }

    pub(super) fn outcome(&self) -> anyhow::Result<()> {
        match self.phase() {
            Phase::Failed => Err(FAILED.into()),
            Phase::Cancelled => Err(CANCELLED.into()),
            _ => Ok(()),
        }
    }

    pub(super) fn elapsed(&self) -> f64 {
        let end = self.status.finished_at.as_ref().map_or(now_ms() / 1000, |at| at.0.as_second());
        self.status.started_at.as_ref().map_or(0, |at| end - at.0.as_second()).max(0) as f64
    }

    fn message(&self) -> Option<String> {
        Some(tame(&self.status.message)).filter(|message| !message.is_empty())
    }

    pub(super) fn line(&self) -> String {
        let status = &self.status;
        let parts = [
            status.tasks.map(counts),
            status.cost.map(|cost| format!("cost {}", money(cost.total))),
            status.forecast.map(|it| format!("forecast {} in {}", money(it.cost), it.makespan)),
            self.message(),
        ];
        format!("{:<10} {}", format!("{:?}", self.phase()), parts.into_iter().flatten().join("; "))
    }

    /// What changes as the run goes on.
    pub(super) fn vitals(&self) -> Vec<(&'static str, String)> {
        let Self { status, goal, .. } = self;
        let limits =
            [goal.budget.map(|it| format!("budget {it}")), goal.deadline.map(|it| format!("deadline {it}"))];
        let risk = status.conditions.get("DeadlineAtRisk").filter(|risk| risk.status == "True");
        let cost = |cost: CostSummary| {
            let [total, compute, transfer, storage] =
                [cost.total, cost.compute, cost.transfer, cost.storage].map(money);
            format!("{total} (compute {compute}, transfer {transfer}, storage {storage})")
        };
        let plan = status.plan.as_ref().map(|plan| {
            let (cost, makespan) = (money(plan.cost.total), time(plan.makespan.seconds()));
            let notes = [
                Some(format!("{cost} in {makespan}, by {}", plan.strategy)),
                (plan.replans > 0).then(|| format!("after {}", count(plan.replans as usize, "earlier plan"))),
                (plan.guessed_share >= 0.005)
                    .then(|| format!("with {:.0}% of the cost guessed", plan.guessed_share * 100.0)),
            ];
            notes.into_iter().flatten().join(", ")
        });
        let rows = [
            ("Tasks:", status.tasks.map(counts)),
            ("Metered:", status.cost.map(cost)),
            ("Forecast:", status.forecast.map(|it| format!("{} in {}", money(it.cost), it.makespan))),
            ("Planned:", plan),
            ("Limits:", Some(limits.into_iter().flatten().join(", ")).filter(|text| !text.is_empty())),
            ("Late:", risk.map(|risk| tame(&risk.message))),
            (if self.phase().is_final() { "Outcome:" } else { "Now:" }, self.message()),
        ];
        rows.into_iter().filter_map(|(name, text)| Some((name, text?))).collect()
    }

    pub(super) fn describe(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { namespace, name, status, .. } = self;
        writeln!(out, "Workflow:\t{namespace}/{name}")?;
        writeln!(out, "Phase:\t{:?}, after {}", self.phase(), time(self.elapsed()))?;
        self.vitals().iter().try_for_each(|(name, text)| writeln!(out, "{name}\t{text}"))?;
        for result in &status.results {
            writeln!(
                out,
                "Result:\t{} in {}, at {}",
                tame(&result.dataset),
                result.data_center,
                tame(&result.url)
            )?;
        }
        for failure in &status.failures {
            writeln!(
                out,
                "\nTask {:?} failed in {}, after {}: {}",
                failure.task,
                failure.data_center,
                count(failure.attempts as usize, "attempt"),
                tame(&failure.message)
            )?;
            failure.last_lines.lines().try_for_each(|line| writeln!(out, "  | {}", tame(line)))?;
        }
        Ok(())
    }
}

fn counts(tasks: TaskCounts) -> String {
    let others = [
        (tasks.reused, "reused"),
        (tasks.running, "running"),
        (tasks.failed, "failed"),
        (tasks.skipped, "skipped"),
    ];
    let others =
        others.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!(", {count} {state}"));
    format!("{}/{} succeeded{}", tasks.succeeded, tasks.total, others.collect::<String>())
}
