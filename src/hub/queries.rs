//! Answers Queries. The namespace in which one was made is the only authority that it has.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use kube::{Api, ResourceExt};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::Hub;
use super::calls::{NOT_FOUND, timely, unless};
use super::fleet::{Fleet, Health};
use crate::api::{Attempt, Query, QuerySpec, TaskLog, TaskLogSpec, Topic, Workflow, labels};
use crate::exchange::{self, Asked, Sink};
use crate::model::unknown;
use crate::run::{Event, Run};
use crate::service::now_ms;

/// A large record takes much memory, so few are read at once.
static READING: Semaphore = Semaphore::const_new(2);
/// A wait for a task to start looks again after this long, or after ten times as long as the last look took.
const LOOK_AGAIN: Duration = Duration::from_millis(500);

pub async fn follow(hub: Arc<Hub>) -> anyhow::Result<()> {
    exchange::serve(hub.client.clone(), |query, sink| answer(hub.clone(), query, sink)).await;
    Ok(())
}

async fn answer(hub: Arc<Hub>, query: Query, sink: Sink) -> anyhow::Result<()> {
    let namespace = query.namespace().context("the Query has no namespace")?;
    let json = match query.spec.topic {
        Topic::Log => return relay_log(&hub, &namespace, &query.spec, &sink).await,
        Topic::Sites => serde_json::to_vec(&fleet(&hub).await?.cloud.seen_by(&namespace))?,
        Topic::Costs => serde_json::to_vec(&hub.accounts.statements(Some(&namespace)))?,
        Topic::AllCosts => {
            ensure!(namespace == hub.namespace, "every namespace's costs are told only in the hub's own");
            serde_json::to_vec(&hub.accounts.statements(None))?
        }
        Topic::Run => {
            let name = &query.spec.workflow;
            let json =
                with_run(&hub, &namespace, name, |run| run?.chronicle().map(|it| serde_json::to_vec(&it)));
            json.await?
                .with_context(|| format!("Workflow {name} has no plan: see `stowage status {name}`"))??
        }
    };
    sink.send(&json).await
}

pub async fn fleet(hub: &Hub) -> anyhow::Result<Arc<Fleet>> {
    let fleet = hub.fleet.subscribe().wait_for(Option::is_some).await?.clone();
    fleet.context("the hub knows no DataCenters")
}

/// Gives `look` a private copy of a Workflow's run, brought up to the newest reports, if it was admitted.
async fn with_run<T: Send + 'static>(
    hub: &Hub,
    namespace: &str,
    name: &str,
    look: impl FnOnce(Option<&Run>) -> T + Send + 'static,
) -> anyhow::Result<T> {
    let missing = || format!("namespace {namespace} has no Workflow {name:?}");
    ensure!(labels::is_object_name(name), missing());
    let workflows = Api::<Workflow>::namespaced(hub.client.clone(), namespace);
    let workflow = unless(NOT_FOUND, timely(workflows.get_metadata(name)).await)?.with_context(missing)?;

    let (fleet, policy, _turn) = (fleet(hub).await?, hub.policy, READING.acquire().await?);
    let Some(record) = hub.records.peek(&workflow.uid().unwrap_or_default()).await? else {
        return Ok(look(None));
    };
    ensure!(record.identity.namespace == namespace, missing());
    spawn_blocking(move || {
        let now = (now_ms() - record.identity.admitted_at) as f64 / 1e3;
        let mut run = Run::resume(record, policy)?;
        for site in 0..run.problem().sites.len() {
            let member = fleet.sites.get(&run.problem().sites[site].name).and_then(|it| it.member.as_ref());
            if let Some(batches) = member.and_then(|member| member.sightings(&run.record().identity.run)) {
                run.observe(now, Event::Seen { site, batches });
            }
        }
        Ok(look(Some(&run)))
    })
    .await?
}

async fn relay_log(hub: &Hub, namespace: &str, query: &QuerySpec, sink: &Sink) -> anyhow::Result<()> {
    let follow = query.attempt == Attempt::Follow;
    let (site, trail) = loop {
        let (began, name) = (Instant::now(), query.task.clone());
        let found = with_run(hub, namespace, &query.workflow, move |run| {
            let Some(run) = run else { return Ok((None, false)) };
            let names = || run.problem().tasks.iter().map(|task| task.name.as_str());
            let task =
                names().position(|other| other == name).with_context(|| unknown("task", &name, names()))?;
            ensure!(
                !run.is_reused(task),
                "the task did not run, as the outputs of an earlier run were reused"
            );
            let trail = run.trail(task).map(|trail| (run.problem().sites[trail.site].name.clone(), trail));
            anyhow::Ok((trail, run.record().outcome.is_some()))
        });
        match found.await?? {
            (Some((site, trail)), over) if trail.exists && (over || !follow || !trail.waits) => {
                break (site, trail);
            }
            (None, false) if follow && has_ended(hub, namespace, &query.workflow).await? => {
                bail!("the task never ran")
            }
            (_, false) if follow => tokio::time::sleep(LOOK_AGAIN.max(began.elapsed() * 10)).await,
            (_, false) => bail!("the task has not started; --follow waits for it"),
            (_, true) => bail!("the task never ran"),
        }
    };

    let fleet = fleet(hub).await?;
    let state = fleet.sites.get(&site).filter(|state| !matches!(state.health, Health::Down { .. }));
    let member = state.and_then(|state| state.member.as_ref());
    let member =
        member.with_context(|| format!("the task's output is in DataCenter {site}, which is not ready"))?;
    let spec = TaskLogSpec { binding: trail.binding, task: trail.id, attempt: query.attempt, page: 0 };
    let relayed = async {
        let home = labels::member_namespace(namespace);
        let mut asked = Asked::new(member.client.clone(), &home, TaskLog::new("", spec)).await?;
        while let Some(bytes) = asked.next().await? {
            sink.send(&bytes).await?;
        }
        anyhow::Ok(())
    };
    relayed.await.with_context(|| format!("in DataCenter {site}"))
}

/// A Workflow that was refused has no record to say so.
async fn has_ended(hub: &Hub, namespace: &str, name: &str) -> anyhow::Result<bool> {
    let workflow = timely(Api::<Workflow>::namespaced(hub.client.clone(), namespace).get(name)).await?;
    Ok(workflow.status.and_then(|status| status.phase).is_some_and(|phase| phase.is_final()))
}
