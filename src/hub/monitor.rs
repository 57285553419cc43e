//! Watches one member: its batches, its agent's heartbeat, and what past runs left there.
//!
//! A watch takes minutes to notice a dead connection, so health is judged by the heartbeat, and silence
//! starts the watches afresh.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, stream};
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams};
use kube::core::DeserializeGuard;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep, sleep_until};

use super::Hub;
use super::calls::{FIELD_MANAGER, timely};
use super::member::{self, Cache, Member, SeenBatch};
use super::pools::{self, Promise};
use crate::api::{DatasetReplica, DatasetReplicaSpec, Report, Role, RunRef, StoreRef, labels};
use crate::run::BatchKind;

/// The agent reports every five seconds.
const SILENCE: Duration = Duration::from_secs(20);
const RECONNECT: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_secs(5);
const CHECK_POOLS_EVERY: Duration = Duration::from_secs(300);

/// What a monitor has found out.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Ready {
        agent_version: Option<String>,
    },
    Unready {
        reason: &'static str,
        message: String,
    },
    /// Describes a pool that is smaller than stated, if there is one.
    Pools(Option<String>),
}

pub struct Monitor<F> {
    pub hub: Arc<Hub>,
    pub member: Arc<Member>,
    pub store: StoreRef,
    pub promises: Vec<Promise>,
    pub report: F,
}

fn probe_name(member: &Member) -> String {
    labels::shorten(&format!("probe-{}", member.data_center))
}

/// Stops the heartbeat of a DataCenter that was deleted, if its cluster answers.
pub async fn remove_probe(member: Arc<Member>) {
    let api = Api::<DatasetReplica>::default_namespaced(member.client.clone());
    let _ = timely(api.delete(&probe_name(&member), &DeleteParams::default())).await;
}

impl<F: Fn(Finding) + Sync> Monitor<F> {
    pub async fn run(self) {
        tokio::join!(self.keep_watching(), self.keep_sweeping(), self.keep_checking_pools());
    }

    async fn keep_watching(&self) {
        loop {
            let (reason, message) = match self.place_probe().await {
                Ok(placed) => ("AgentSilent", self.watch(placed).await),
                Err(error) => ("ClusterUnreachable", format!("{error:#}")),
            };
            (self.report)(Finding::Unready { reason, message });
            sleep(RECONNECT).await;
        }
    }

    /// Returns the probe's generation, and the sequence of a report that may be stale.
    async fn place_probe(&self) -> anyhow::Result<(i64, u64)> {
        let (member, name) = (&self.member, probe_name(&self.member));
        let run = RunRef {
            data_center: member.data_center.clone(),
            store: self.store.clone(),
            ..RunRef::default()
        };
        let probe = DatasetReplica {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                labels: Some(member.labels()),
                ..ObjectMeta::default()
            },
            spec: DatasetReplicaSpec { run, role: Role::Probe, ..DatasetReplicaSpec::default() },
            status: None,
        };
        let api = Api::<DatasetReplica>::default_namespaced(member.client.clone());
        let placed =
            timely(api.patch(&name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(probe))).await;
        let placed = placed.context("cannot write to its cluster")?;
        Ok((
            placed.metadata.generation.unwrap_or_default(),
            placed.status.map_or(0, |report| report.sequence),
        ))
    }

    /// Keeps the member's caches current until the heartbeat stops, and says what went wrong.
    async fn watch(&self, (generation, mut sequence): (i64, u64)) -> String {
        let watches = BatchKind::ALL.map(|kind| {
            let api = Api::<DeserializeGuard<SeenBatch>>::all_with(
                self.member.client.clone(),
                &member::resource(kind),
            );
            let config = watcher::Config::default().labels(&self.member.selector()).page_size(50);
            watcher(api, config).default_backoff().map(move |event| (kind, event)).boxed()
        });
        let mut events = stream::select_all(watches);
        let (mut listing, mut listed) = ([None, None], [false; 2]);
        let (mut deadline, mut heartbeat) = (Instant::now() + SILENCE, None);
        let mut trouble = format!("its cluster or its agent has been silent for {SILENCE:?}");
        loop {
            let (kind, event) = tokio::select! {
                Some(event) = events.next() => event,
                () = sleep_until(deadline) => return trouble,
            };
            let (object, deleted) = match event {
                Ok(watcher::Event::Init) => {
                    listing[kind as usize] = Some(Cache::default());
                    continue;
                }
                Ok(watcher::Event::InitDone) => {
                    self.member.with_cache(kind, |cache| *cache = listing[kind as usize].take());
                    listed[kind as usize] = true;
                    self.hub.registry.ring_all();
                    (None, false)
                }
                Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => {
                    (Some(object), false)
                }
                Ok(watcher::Event::Delete(object)) => (Some(object), true),
                Err(error) => {
                    trouble = format!("cannot watch its cluster: {error}");
                    continue;
                }
            };
            match object {
                Some(DeserializeGuard(Ok(object))) if object.name_any() == probe_name(&self.member) => {
                    let fresh = |report: &Report| {
                        report.sequence != sequence && report.observed_generation >= generation
                    };
                    if let Some(report) = object.status.filter(fresh) {
                        (sequence, deadline) = (report.sequence, Instant::now() + SILENCE);
                        heartbeat = Some(finding(report));
                    }
                }
                Some(DeserializeGuard(Ok(object))) => {
                    self.note(kind, listing[kind as usize].as_mut(), object, deleted)
                }
                Some(DeserializeGuard(Err(invalid))) => {
                    let name = invalid.metadata.name.unwrap_or_default();
                    return format!(
                        "the hub cannot read {name}, which a newer agent may have written: {}",
                        invalid.error
                    );
                }
                None => {}
            }
            if let Some(finding) = heartbeat.take_if(|_| listed == [true; 2]) {
                (self.report)(finding);
            }
        }
    }

    fn note(&self, kind: BatchKind, listing: Option<&mut Cache>, object: SeenBatch, deleted: bool) {
        let run = match listing {
            Some(cache) => cache.apply(object, deleted),
            None => self.member.with_cache(kind, |cache| cache.as_mut()?.apply(object, deleted)),
        };
        run.iter().for_each(|run| self.hub.registry.ring(run));
    }

    /// Deletes the batches of runs whose records are gone, as after a deletion that this site missed.
    async fn keep_sweeping(&self) {
        loop {
            sleep(SWEEP_EVERY).await;
            for (run, namespace) in self.member.runs() {
                let (records, uid) = (&self.hub.records, super::admission::uid_of(&run));
                let owns = |statement: Option<super::statement::Statement>| {
                    statement.is_some_and(|it| it.identity.run == run)
                };
                // A new leader may have admitted a run that this one has not heard of.
                if !owns(records.statement(uid))
                    && records.stored_statement(uid).await.is_ok_and(|stored| !owns(stored))
                    && let Err(error) = self.member.sweep(&run, &namespace).await
                {
                    tracing::debug!(run, data_center = self.member.data_center, "cannot sweep: {error:#}");
                    break;
                }
            }
        }
    }

    async fn keep_checking_pools(&self) {
        loop {
            let checked = pools::first_overstated(&self.member.client, &self.promises).await;
            let pause = if checked.is_ok() { CHECK_POOLS_EVERY } else { SILENCE };
            checked.into_iter().for_each(|overstated| (self.report)(Finding::Pools(overstated)));
            sleep(pause).await;
        }
    }
}

fn finding(report: Report) -> Finding {
    match report.obstacle {
        Some(obstacle) => {
            Finding::Unready { reason: "StoreUnavailable", message: format!("its store fails: {obstacle}") }
        }
        None => Finding::Ready { agent_version: report.agent_version },
    }
}
