use std::io::{self, IsTerminal, Write};
use std::pin::pin;

use futures::StreamExt;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use kube::api::ListParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde::Serialize;

use super::connection::{Connection, Session, workflow_name};
use super::output::{self, Format, tame};
use super::planning::{money, time};
use crate::api::{CostSummary, Goal, Phase, TaskCounts, Workflow, WorkflowStatus, labels};
use crate::service::now_ms;

const TICK: std::time::Duration = std::time::Duration::from_millis(120);
const PAGE: u32 = 50;

/// Show a Workflow's progress, cost, forecast and what it waits for, or list them all.
///
/// For one Workflow, the exit code is 3 if its run has failed, and 4 if it was cancelled or deleted.
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "WORKFLOW", value_parser = workflow_name)]
    name: Option<String>,
    /// Keep showing changes until the run ends.
    #[arg(short, long, requires = "name")]
    watch: bool,
    /// List the Workflows of every namespace.
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// List only the Workflows with these labels, such as team=genomics.
    #[arg(short = 'l', long, conflicts_with = "name")]
    selector: Option<String>,
    /// How to print the status. With --watch, JSON is one line for each change.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

/// A run that did not succeed. It has been shown, so only the exit code is left to give.
#[derive(Debug, thiserror::Error)]
#[error("the run did not succeed")]
pub struct Unsuccessful(pub u8);

const FAILED: Unsuccessful = Unsuccessful(3);
const CANCELLED: Unsuccessful = Unsuccessful(4);

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        self.connection.run(None, async |hub| {
            let Some(name) = &self.name else { return self.list(hub).await };
            let workflow = hub.workflow(name).await?;
            if self.watch {
                return watch(hub, workflow, self.output).await;
            }
            let brief = Brief::of(&workflow);
            match self.output {
                Format::Text => output::table(|out| brief.describe(out))?,
                Format::Json => output::json(&brief)?,
            }
            brief.outcome()
        })
    }

    async fn list(&self, hub: &Session) -> anyhow::Result<()> {
        let api = if self.all_namespaces { Api::all(hub.client.clone()) } else { hub.workflows() };
        let mut params =
            ListParams { label_selector: self.selector.clone(), ..ListParams::default() }.limit(PAGE);
        let mut briefs = Vec::new();
        loop {
            let page = hub.call(api.list(&params)).await?;
            briefs.extend(page.iter().map(Brief::of));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
        if self.output == Format::Json {
            return output::json(&serde_json::json!({"items": briefs}));
        }
        if briefs.is_empty() {
            eprintln!("No Workflows found.");
            return Ok(());
        }
        output::table(|out| {
            let first = |text: &str| if self.all_namespaces { format!("{text}\t") } else { String::new() };
            writeln!(out, "{}NAME\tPHASE\tTASKS\tTIME\tMETERED\tFORECAST\tPLANNED", first("NAMESPACE"))?;
            briefs.iter().try_for_each(|brief| {
                let Brief { namespace, name, status, .. } = brief;
                let total = |cost: CostSummary| cost.total;
                let planned = status.plan.as_ref().map(|plan| plan.cost.total);
                let costs = [status.cost.map(total), status.forecast.map(|it| it.cost), planned];
                let costs = costs.map(|cost| cost.map_or("-".into(), money)).join("\t");
                let (phase, elapsed) = (brief.phase(), time(brief.elapsed()));
                writeln!(
                    out,
                    "{}{name}\t{phase:?}\t{}\t{elapsed}\t{costs}",
                    first(namespace),
                    status.progress
                )
            })
        })
    }
}

/// Shows a Workflow until its run ends. It outlasts a lost connection.
pub async fn watch(hub: &Session, workflow: Workflow, format: Format) -> anyhow::Result<()> {
    let mut changes = pin!(watcher::watch_object(hub.workflows(), &workflow.name_any()).default_backoff());
    let bar = match format == Format::Text && io::stdout().is_terminal() {
        true => ProgressBar::no_length().with_finish(ProgressFinish::AndClear),
        false => ProgressBar::hidden(),
    };
    bar.set_style(ProgressStyle::with_template("{spinner:.cyan} {bar:32.cyan/dim} {prefix}\n{msg}")?);
    bar.enable_steady_tick(TICK);
    let (mut brief, mut shown) = (Brief::of(&workflow), String::new());
    loop {
        let line = if format == Format::Json { serde_json::to_string(&brief)? } else { brief.line() };
        if !bar.is_hidden() {
            let tasks = brief.status.tasks.unwrap_or_default();
            bar.set_length(tasks.total.max(1).into());
            bar.set_position(tasks.succeeded.into());
            bar.set_prefix(format!("{:?}", brief.phase()));
            bar.set_message(
                brief.vitals().iter().map(|(name, text)| format!("  {name:<10}{text}")).join("\n"),
            );
        } else if line != shown {
            let stamp = if format == Format::Text {
                format!("{:<7}", time(brief.elapsed()).to_string())
            } else {
                String::new()
            };
            writeln!(io::stdout(), "{stamp}{line}")?;
            shown = line;
        }
        if brief.has_ended {
            break;
        }
        match changes.next().await {
            Some(Ok(Some(seen))) if seen.uid() == workflow.uid() => brief = Brief::of(&seen),
            Some(Err(error)) if is_refusal(&error) => anyhow::bail!("cannot watch the Workflow: {error}"),
            Some(Err(error)) => bar.suspend(|| eprintln!("warning: trying again: {error}")),
            _ => {
                bar.suspend(|| eprintln!("Workflow {} was deleted", brief.name));
                return Err(CANCELLED.into());
            }
        }
    }
    drop(bar);
    if format == Format::Text {
        output::table(|out| writeln!(out).and_then(|()| brief.describe(out)))?;
    }
    brief.outcome()
}

fn is_refusal(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => matches!(status.code, 401 | 403),
        _ => false,
    }
}

/// A Workflow without its graph.
#[derive(Serialize)]
pub struct Brief {
    namespace: String,
    name: String,
    goal: Goal,
    #[serde(flatten)]
    status: WorkflowStatus,
    /// A final phase counts only once the hub has seen the newest edit and retry.
    #[serde(skip)]
    pub has_ended: bool,
}

impl Brief {
    pub fn of(workflow: &Workflow) -> Self {
        let status = workflow.status.clone().unwrap_or_default();
        let retry = workflow.annotations().get(labels::RETRY).map_or("", String::as_str);
        let is_current =
            status.observed_generation == workflow.metadata.generation && status.observed_retry == retry;
        Self {
            namespace: workflow.namespace().unwrap_or_default(),
            name: workflow.name_any(),
            goal: workflow.spec.goal,
            has_ended: is_current && status.phase.is_some_and(Phase::is_final),
            status,
        }
    }

    /// A run that is about to be retried is pending.
    pub fn phase(&self) -> Phase {
        self.status.phase.filter(|phase| self.has_ended || !phase.is_final()).unwrap_or_default()
    }

    fn outcome(&self) -> anyhow::Result<()> {
        match self.phase() {
            Phase::Failed => Err(FAILED.into()),
            Phase::Cancelled => Err(CANCELLED.into()),
            _ => Ok(()),
        }
    }

    fn elapsed(&self) -> f64 {
        let end = self.status.finished_at.as_ref().map_or(now_ms() / 1000, |at| at.0.as_second());
        self.status.started_at.as_ref().map_or(0, |at| end - at.0.as_second()).max(0) as f64
    }

    fn message(&self) -> Option<String> {
        match &self.status {
            WorkflowStatus { phase: None, .. } => Some("waiting for the hub".into()),
            status if status.message.is_empty() || status.phase != Some(self.phase()) => None,
            status => Some(tame(&status.message)),
        }
    }

    fn line(&self) -> String {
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
    fn vitals(&self) -> Vec<(&'static str, String)> {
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
            let again =
                Some(format!(", replans {}", plan.replans)).filter(|_| plan.replans > 0).unwrap_or_default();
            format!(
                "{} in {}, by {}{again}",
                money(plan.cost.total),
                time(plan.makespan.seconds()),
                plan.strategy
            )
        });
        let rows = [
            ("Tasks:", status.tasks.map(counts)),
            ("Metered:", status.cost.map(cost)),
            ("Forecast:", status.forecast.map(|it| format!("{} in {}", money(it.cost), it.makespan))),
            ("Planned:", plan),
            ("Limits:", Some(limits.into_iter().flatten().join(", ")).filter(|text| !text.is_empty())),
            ("Late:", risk.map(|risk| tame(&risk.message))),
            (if self.has_ended { "Outcome:" } else { "Now:" }, self.message()),
        ];
        rows.into_iter().filter_map(|(name, text)| Some((name, text?))).collect()
    }

    fn describe(&self, out: &mut impl Write) -> io::Result<()> {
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
                "\nTask {:?} failed in {}: {}",
                failure.task,
                failure.data_center,
                tame(&failure.message)
            )?;
            failure.last_lines.lines().try_for_each(|line| writeln!(out, "  | {}", tame(line)))?;
        }
        Ok(())
    }
}

fn counts(tasks: TaskCounts) -> String {
    let others = [(tasks.running, "running"), (tasks.failed, "failed"), (tasks.skipped, "skipped")];
    let others =
        others.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!(", {count} {state}"));
    format!("{}/{} succeeded{}", tasks.succeeded, tasks.total, others.collect::<String>())
}
