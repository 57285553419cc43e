//! One batch's task: add the finalizer, run the driver and report, and then rest or clean up.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use futures::FutureExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Resource, ResourceExt};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::frame::Sighting;
use super::patch::{API_TIMEOUT, Target, finalizer};
use super::reporter::Writer;
use super::runs::Member;
use super::{Agent, Batch, Driver, Kind, Reporter};
use crate::api::{Report, Role};
use crate::service::{MESSAGE_LIMIT, clean};
use crate::storage::{Catalog, backoff};

/// How long a settled batch stays awake, since its releases tend to follow soon.
const LINGER: Duration = Duration::from_secs(30);
/// The time between the reports of a busy batch.
const PACE: Duration = Duration::from_secs(1);
/// The same for an offer, whose reports another site is waiting for.
const OFFER_PACE: Duration = Duration::from_millis(200);
/// How long a clean-up that has run out of time still spends on the data.
const LAST_TRY: Duration = Duration::from_secs(5);
const HEARTBEAT: Duration = Duration::from_secs(5);
/// A store that takes longer over a probe counts as failing.
const PROBE_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(PartialEq)]
pub enum End {
    Paused,
    Cleaned,
}

type Sightings<K> = watch::Receiver<Sighting<K>>;

/// Whether a batch with this report has nothing left to do.
pub fn rests<D: Driver>(driver: &D, object: &D::Object, report: &Report) -> bool {
    report.settled && Some(report.observed_generation) == object.meta().generation && driver.can_rest(object)
}

pub async fn live<D: Driver>(
    agent: Arc<Agent>,
    driver: Arc<D>,
    member: Option<Arc<Member>>,
    sightings: Sightings<D::Object>,
) -> End {
    let newest = || sightings.borrow().object.clone();
    let target = Target::new::<D::Object>(&agent.client, newest().meta());
    let mut writer = Writer::of(&agent, &*newest());
    let (report, mut deletion) = (writer.reporter(), sightings.clone());
    let pace = if newest().role() == Some(Role::Offer) { OFFER_PACE } else { PACE };
    // It outlives the driver, so that the sweep does not have to replay the journal.
    let mut catalog = None;
    let work = async {
        let Some(member) = &member else { return keep_probing(&agent, sightings.clone(), &report).await };
        if finalizer(newest().meta()).is_none() {
            let add = |meta: ObjectMeta| {
                let target = &target;
                async move { if finalizer(&meta).is_some() { Ok(()) } else { target.add_finalizer(&meta).await } }
            };
            insist(&sightings, add).await;
        }
        drive(&*driver, member, &mut catalog, &sightings, &report).await
    };
    let rested = tokio::select! {
        biased;
        _ = deletion.wait_for(Sighting::deleted).map(drop) => false,
        () = agent.stopping.cancelled() => false,
        () = writer.run(pace, LINGER, |last| rests(&*driver, &newest(), last)) => true,
        never = work => match never {},
    };
    if !sightings.borrow().deleted() {
        if let (Some(member), Some(catalog), true) = (&member, &catalog, rested) {
            sweep(catalog, member).await;
        }
        writer.write().await.ok();
        return End::Paused;
    }
    if let Some(member) = &member {
        clean_up(&agent, &*driver, member, &newest()).await;
    }
    insist(&sightings, |meta| {
        let target = &target;
        async move { target.remove_finalizer(&meta).await }
    })
    .await;
    End::Cleaned
}

/// Repeats a write, each time from the newest metadata, until it works or the batch is gone.
async fn insist<K: Kind, F: Future<Output = anyhow::Result<()>>>(
    sightings: &Sightings<K>,
    write: impl Fn(ObjectMeta) -> F,
) {
    for pause in backoff() {
        let meta = Some(sightings.borrow()).filter(|seen| !seen.gone).map(|seen| seen.object.meta().clone());
        let Some(meta) = meta else { return };
        match write(meta).await {
            Ok(()) => return,
            Err(error) => tracing::warn!("{error:#}"),
        }
        sleep(pause).await;
    }
}

/// Runs the driver, and runs it again whenever it fails.
async fn drive<D: Driver>(
    driver: &D,
    member: &Member,
    opened: &mut Option<Arc<Catalog>>,
    sightings: &Sightings<D::Object>,
    report: &Reporter,
) -> Infallible {
    let mut pauses = backoff();
    loop {
        let attempt = async {
            let catalog = tokio::select! {
                biased;
                catalog = member.catalog() => catalog?,
                never = show(member.obstacle(), report) => match never {},
            };
            *opened = Some(catalog.clone());
            // An earlier run of the driver may have left changes on their way.
            catalog.flush().await?;
            let mut sightings = sightings.clone();
            let first = sightings.borrow_and_update().object.clone();
            catalog.release(member.id, &first.orders().released);
            report.meter(&catalog.account(member.id));
            report.meter_journal(catalog.journal_bytes());
            let (generations, object) = watch::channel(first);
            let batch = Batch { id: member.id, object, catalog: catalog.clone(), report: report.clone() };
            tokio::select! {
                outcome = driver.run(batch) => outcome,
                outcome = follow_orders(sightings, generations, &catalog, member) => outcome,
                outcome = delete_released(&catalog, member, report) => outcome,
                never = show(catalog.obstacle(), report) => match never {},
            }
        };
        let error = match AssertUnwindSafe(attempt).catch_unwind().await {
            Ok(Ok(())) => anyhow!("the batch's driver ended early"),
            Ok(Err(error)) => error,
            Err(_) => anyhow!("the batch's driver panicked; see the agent's log"),
        };
        let message = clean(&format!("{error:#}"), MESSAGE_LIMIT);
        tracing::warn!(error = message, "batch failed, and will be run again");
        report.obstruct(Some(message));
        sleep(pauses.next().unwrap_or_default()).await;
    }
}

async fn show(mut obstacle: watch::Receiver<Option<String>>, report: &Reporter) -> Infallible {
    loop {
        report.obstruct(obstacle.borrow_and_update().clone());
        if obstacle.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}

/// Hands each new generation to the driver, once what it releases is no longer served.
async fn follow_orders<K: Kind>(
    mut sightings: Sightings<K>,
    generations: watch::Sender<Arc<K>>,
    catalog: &Catalog,
    member: &Member,
) -> anyhow::Result<()> {
    while sightings.changed().await.is_ok() {
        let object = sightings.borrow_and_update().object.clone();
        if object.meta().generation > generations.borrow().meta().generation {
            catalog.release(member.id, &object.orders().released);
            generations.send_replace(object);
        }
    }
    std::future::pending().await
}

async fn delete_released(catalog: &Arc<Catalog>, member: &Member, report: &Reporter) -> anyhow::Result<()> {
    let mut account = catalog.account(member.id);
    loop {
        let due = account.borrow_and_update().due;
        report.meter(&account);
        match due {
            0 => account.changed().await?,
            _ => catalog.delete_released(member.id).await?,
        }
    }
}

/// Deletes the uploads of attempts that died before they could be abandoned.
async fn sweep(catalog: &Arc<Catalog>, member: &Member) {
    if !matches!(timeout(API_TIMEOUT, catalog.sweep(member.id)).await, Ok(Ok(()))) {
        tracing::warn!("cannot sweep unfinished uploads; they stay until the batch is deleted");
    }
}

/// Removes a deleted batch's pods and data, or after a time gives up and says so.
async fn clean_up<D: Driver>(agent: &Agent, driver: &D, member: &Member, object: &D::Object) {
    let mut cause = None;
    let work = async {
        agent.all_listed().await;
        for pause in backoff() {
            let attempt = async {
                driver.stop(object).await?;
                anyhow::Ok(member.leave().await?)
            };
            match attempt.await {
                Ok(()) => return,
                Err(error) => cause = Some(format!("{error:#}")),
            }
            sleep(pause).await;
        }
    };
    let seconds = agent.settings.cleanup_seconds;
    if timeout(Duration::from_secs(seconds), work).await.is_ok() {
        return;
    }
    // If it is the pods that will not go, as on a dead node, the data still can.
    if *agent.listed.borrow() >= super::KINDS {
        timeout(LAST_TRY, member.leave()).await.ok();
    }
    member.resign();
    let cause = cause.or_else(|| member.obstacle().borrow().clone());
    let run = object.run();
    let note = format!(
        "Gave up cleaning up after {seconds} s. Data may be left under {}/{}/.stowage/runs/{}/: {}",
        run.store.url.trim_end_matches('/'),
        run.namespace,
        run.uid,
        cause.as_deref().unwrap_or("the store or the batch's pods did not answer"),
    );
    let note = clean(&note, MESSAGE_LIMIT);
    tracing::warn!(note);
    let (reason, action) = ("LeftBehind".into(), "CleanUp".into());
    let event = Event { type_: EventType::Warning, reason, note: Some(note), action, secondary: None };
    let recorder = Recorder::new(agent.client.clone(), "stowage-agent".into());
    if let Ok(Err(error)) = timeout(API_TIMEOUT, recorder.publish(&event, &object.object_ref(&()))).await {
        tracing::warn!(%error, "cannot record an Event");
    }
}

/// Starts the probe afresh whenever its spec changes, as it does when the DataCenter's storage is edited.
async fn keep_probing<K: Kind>(agent: &Agent, mut sightings: Sightings<K>, report: &Reporter) -> Infallible {
    loop {
        let object = sightings.borrow().object.clone();
        let edited = sightings.wait_for(|seen| seen.object.meta().generation > object.meta().generation);
        tokio::select! {
            true = edited.map(|seen| seen.is_ok()) => {}
            never = probe(agent, &*object, report) => match never {},
        }
    }
}

/// Tries the store over and over, and reports on time even while a try hangs.
async fn probe(agent: &Agent, object: &impl Kind, report: &Reporter) -> Infallible {
    if let Some(object) = object.as_check() {
        super::check::run(agent, object, report).await;
        return std::future::pending().await;
    }
    let store = agent.runs.store(&object.run().data_center, &object.run().store);
    store.reconfigure(&object.run().store).await;
    let name = object.uid().unwrap_or_default();
    let mut tick = tokio::time::interval(HEARTBEAT);
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut beating = false;
    loop {
        tick.tick().await;
        let mut attempt = std::pin::pin!(timeout(PROBE_TIMEOUT, store.probe(&name)));
        let outcome = loop {
            tokio::select! {
                outcome = &mut attempt => break outcome,
                // The first report must not vouch for a store that has not answered.
                _ = tick.tick(), if beating => report.heartbeat(),
            }
        };
        report.update(|report| {
            report.observed_generation = object.meta().generation.unwrap_or_default();
            report.agent_version = Some(env!("CARGO_PKG_VERSION").into());
            report.obstacle = match outcome {
                Ok(outcome) => outcome.err().map(|error| error.to_string()),
                Err(_) => Some(format!("{} did not answer within {PROBE_TIMEOUT:?}", object.run().store.url)),
            };
        });
        report.heartbeat();
        beating = true;
    }
}
