//! Computes a Workflow's status, in one place, and writes it only when it differs.

use std::sync::Arc;
use std::time::Duration as Pause;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::ObjectMeta;
use kube::{Api, Resource};
use tokio::time::Instant;

use super::Hub;
use super::calls::{condition, time, write_status};
use super::workflows::Subject;
use crate::api::{
    CostColumns, CostSummary, Duration, ForecastSummary, Phase, TaskFailure, Workflow, WorkflowStatus, labels,
};
use crate::model::words::money;
use crate::run::{Run, Summary};
use crate::service::{clean, now_ms};

const LONGEST_MESSAGE: usize = 2000;
/// Each write sends the whole Workflow to everyone who watches it, so mere progress is paced by its size.
const PACE: Pause = Pause::from_secs(1);
const TASKS_FOR_EACH_PACE: usize = 2000;
const SLOWEST_PACE: u32 = 10;

pub fn retry_token(meta: &ObjectMeta) -> &str {
    meta.annotations
        .as_ref()
        .and_then(|annotations| annotations.get(labels::RETRY))
        .map_or("", String::as_str)
}

pub fn is_cancelled(meta: &ObjectMeta) -> bool {
    let value = meta.annotations.as_ref().and_then(|annotations| annotations.get(labels::CANCEL));
    value.is_some_and(|value| value == "true")
}

/// Speaks for one Workflow.
pub struct Reporter {
    hub: Arc<Hub>,
    about: ObjectReference,
    written: WorkflowStatus,
    written_at: Option<Instant>,
}

impl Reporter {
    pub fn new(hub: Arc<Hub>, uid: &str, subject: &Subject) -> Self {
        let workflow = subject.as_ref().and_then(|object| object.0.as_ref().ok());
        let about = subject.as_ref().map(|object| object.object_ref(&())).unwrap_or_default();
        let written = workflow.and_then(|workflow| workflow.status.clone()).unwrap_or_default();
        Self { hub, about: ObjectReference { uid: Some(uid.to_owned()), ..about }, written, written_at: None }
    }

    /// Whether the status has ever shown a plan.
    pub fn has_started(&self) -> bool {
        self.written.plan.is_some()
    }

    pub fn notify(&self, warning: bool, reason: &str, message: &str) {
        if self.about.name.is_some() {
            self.hub.notify(self.about.clone(), warning, reason, message);
        }
    }

    pub async fn pending(&mut self, meta: &ObjectMeta, message: &str) -> anyhow::Result<()> {
        let status = self.stamped(WorkflowStatus::default(), meta, Phase::Pending, "Pending", message);
        self.write(status).await
    }

    /// Ends a Workflow that has no run.
    pub async fn refuse(&mut self, meta: &ObjectMeta, reason: &str, message: &str) -> anyhow::Result<()> {
        let phase = if reason == "Cancelled" { Phase::Cancelled } else { Phase::Failed };
        let finished_at = self.written.finished_at.clone().or_else(|| Some(time(now_ms())));
        let known = if self.has_started() { self.written.clone() } else { WorkflowStatus::default() };
        let cost = known.cost.or(Some(CostSummary::default()));
        let mut status =
            self.stamped(WorkflowStatus { finished_at, cost, ..known }, meta, phase, reason, message);
        // A Workflow that cannot be parsed does not show its own status, so each write of a new time would
        // bring it back here.
        if reason == "Invalid" {
            let created = meta.creation_timestamp.clone().unwrap_or_else(|| time(0));
            status
                .conditions
                .0
                .iter_mut()
                .for_each(|condition| condition.last_transition_time = created.clone());
            status.finished_at = Some(created);
        }
        if status != self.written {
            self.write(status).await?;
            self.notify(true, "Refused", message);
        }
        Ok(())
    }

    /// Shows what keeps the hub itself from going on. The next status replaces it.
    pub async fn stalled(&mut self, error: &str) {
        if !self.written.phase.is_some_and(Phase::is_final) {
            let message = clean(&format!("the hub is trying again: {error}"), LONGEST_MESSAGE);
            let _ = self.write(WorkflowStatus { message, ..self.written.clone() }).await;
        }
    }

    /// Shows how a run stands. Returns when to call again, if the write was put off or failed.
    pub async fn show(&mut self, meta: &ObjectMeta, run: &Run) -> Option<Instant> {
        let status = self.status_of(meta, run, run.summary());
        let phase = status.phase.unwrap_or_default();
        let paces = 1 + (run.problem().tasks.len() / TASKS_FOR_EACH_PACE).min(SLOWEST_PACE as usize) as u32;
        let due = *self.written_at.get_or_insert_with(Instant::now) + PACE * paces;
        // The stages before a run starts are usually over within milliseconds.
        let prompt = phase.is_final() || (status.phase != self.written.phase && phase >= Phase::Running);
        if status == self.written {
            None
        } else if prompt || due <= Instant::now() {
            let error = self.write(status).await.err()?;
            tracing::warn!(uid = self.about.uid, "cannot write the status: {error:#}");
            self.written_at = Some(Instant::now());
            Some(Instant::now() + PACE * paces)
        } else {
            Some(due)
        }
    }

    fn status_of(&self, meta: &ObjectMeta, run: &Run, summary: Summary) -> WorkflowStatus {
        let admitted_at = run.record().identity.admitted_at;
        let failures = summary.failures.into_iter();
        let status = WorkflowStatus {
            progress: format!("{}/{}", summary.tasks.succeeded, summary.tasks.total),
            tasks: Some(summary.tasks),
            plan: summary.plan.map(|plan| crate::api::PlanSummary { cost: rounded(plan.cost), ..plan }),
            cost: Some(rounded(summary.cost.into())),
            forecast: run.forecast().map(|forecast| ForecastSummary {
                cost: round(forecast.cost),
                makespan: Duration::rounded(forecast.finish.ceil()),
            }),
            failures: failures
                .map(|failure| TaskFailure { message: clean(&failure.message, LONGEST_MESSAGE), ..failure })
                .collect(),
            results: summary.results,
            started_at: Some(time(admitted_at)),
            finished_at: summary.finished_at.map(|seconds| time(admitted_at + (seconds * 1e3) as i64)),
            ..WorkflowStatus::default()
        };
        let mut status = self.stamped(status, meta, summary.phase, &summary.reason, &summary.message);
        if let Some((end, late)) = summary.deadline {
            let (reason, message) = match (late, summary.phase.is_final()) {
                (false, _) => ("OnTime", String::new()),
                (true, true) => ("Missed", format!("the run ended after {}", Duration::rounded(end.ceil()))),
                (true, false) => (
                    "Late",
                    format!(
                        "the run goes on, and is expected to end after {}",
                        Duration::rounded(end.ceil())
                    ),
                ),
            };
            status.conditions.set(condition("DeadlineAtRisk", late, reason, &message, meta.generation));
        }
        status
    }

    fn stamped(
        &self,
        status: WorkflowStatus,
        meta: &ObjectMeta,
        phase: Phase,
        reason: &str,
        message: &str,
    ) -> WorkflowStatus {
        let mut conditions = self.written.conditions.clone();
        let mut set = |kind, holds, reason, message| {
            conditions.set(condition(kind, holds, reason, message, meta.generation))
        };
        match status.plan {
            Some(_) => set("Planned", true, "Planned", ""),
            None => set("Planned", false, reason, ""),
        }
        set("Succeeded", phase == Phase::Succeeded, reason, if phase.is_final() { message } else { "" });
        set("Failed", phase == Phase::Failed, reason, if phase == Phase::Failed { message } else { "" });
        WorkflowStatus {
            phase: Some(phase),
            message: clean(message, LONGEST_MESSAGE),
            observed_generation: meta.generation,
            // A retry waits until the cancellation is lifted.
            observed_retry: if is_cancelled(meta) { &self.written.observed_retry } else { retry_token(meta) }
                .to_owned(),
            conditions,
            columns: CostColumns {
                planned: status.plan.as_ref().map(|plan| money(plan.cost.total)),
                metered: status.cost.map(|cost| money(cost.total)),
            },
            ..status
        }
    }

    async fn write(&mut self, status: WorkflowStatus) -> anyhow::Result<()> {
        if let ObjectReference { namespace: Some(namespace), name: Some(name), uid: Some(uid), .. } =
            &self.about
            && status != self.written
        {
            write_status(
                &Api::<Workflow>::namespaced(self.hub.client.clone(), namespace),
                name,
                uid,
                &status,
            )
            .await?;
        }
        (self.written, self.written_at) = (status, Some(Instant::now()));
        Ok(())
    }
}

/// To a billionth, which drops the noise of adding up.
fn round(amount: f64) -> f64 {
    (amount * 1e9).round() / 1e9
}

fn rounded(cost: CostSummary) -> CostSummary {
    CostSummary {
        compute: round(cost.compute),
        transfer: round(cost.transfer),
        storage: round(cost.storage),
        total: round(cost.total),
    }
}
