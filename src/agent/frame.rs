//! Watches one kind of batch, and keeps a task running for each batch that has something to do.
//!
//! A settled batch rests: it keeps only its name and its place in its run, until its orders change.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::DeserializeGuard;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tracing::Instrument;

use super::patch::{API_TIMEOUT, Target, finalizer};
use super::reporter::{STORAGE_REFRESH, Writer};
use super::runs::Member;
use super::{Agent, Reporter, lifecycle};
use crate::api::{DatasetReplica, Orders, Report, Role, RunRef, TaskBinding};
use crate::service::{MESSAGE_LIMIT, clean};
use crate::storage::{BatchId, Catalog};

/// A batch can be a megabyte, so a list comes in small pages.
const PAGE_SIZE: u32 = 50;

/// TaskBinding or DatasetReplica.
pub trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    fn run(&self) -> &RunRef;
    fn orders(&self) -> &Orders;
    fn report(&self) -> Option<&Report>;
    fn role(&self) -> Option<Role>;

    /// The batch, if it is a probe with items to try.
    fn as_check(&self) -> Option<&DatasetReplica> {
        None
    }
}

impl Kind for TaskBinding {
    fn run(&self) -> &RunRef {
        &self.spec.run
    }

    fn orders(&self) -> &Orders {
        &self.spec.orders
    }

    fn report(&self) -> Option<&Report> {
        self.status.as_ref()
    }

    fn role(&self) -> Option<Role> {
        None
    }
}

impl Kind for DatasetReplica {
    fn run(&self) -> &RunRef {
        &self.spec.run
    }

    fn orders(&self) -> &Orders {
        &self.spec.orders
    }

    fn report(&self) -> Option<&Report> {
        self.status.as_ref()
    }

    fn role(&self) -> Option<Role> {
        Some(self.spec.role)
    }

    fn as_check(&self) -> Option<&DatasetReplica> {
        Some(self).filter(|_| self.spec.role == Role::Probe && !self.spec.datasets.is_empty())
    }
}

/// Does the work of one kind of batch. The frame sees to the finalizer, releases, storage metering and the
/// writing of reports.
pub trait Driver: Send + Sync + 'static {
    type Object: Kind;

    /// Works on a batch until it is dropped, which happens when the batch is deleted or comes to rest, or the
    /// agent stops. An error becomes the batch's obstacle, and it is run again.
    fn run(&self, batch: Batch<Self::Object>) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// Removes what a deleted batch has in the cluster, and waits until that can write no more data.
    fn stop(&self, object: &Self::Object) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// Whether the batch needs no more attention once it is settled.
    fn can_rest(&self, _object: &Self::Object) -> bool {
        true
    }
}

/// What a driver works with.
pub struct Batch<K> {
    pub id: BatchId,
    /// Changes with each generation, once its releases are in force.
    pub object: watch::Receiver<Arc<K>>,
    pub catalog: Arc<Catalog>,
    pub report: Reporter,
}

/// The newest state of a batch, and whether it has left the API server.
pub(super) struct Sighting<K> {
    pub object: Arc<K>,
    pub gone: bool,
}

impl<K: Kind> Sighting<K> {
    pub fn deleted(&self) -> bool {
        self.gone || self.object.meta().deletion_timestamp.is_some()
    }
}

struct Slot<K> {
    /// A probe belongs to no run.
    member: Option<Arc<Member>>,
    state: State<K>,
}

enum State<K> {
    Live(watch::Sender<Sighting<K>>),
    /// If it stores anything: its namespace, its name, and when its usage is next refreshed.
    Resting(Option<(String, String, Instant)>),
    /// Cleaned up, and held by someone else's finalizer.
    Ended,
}

struct Frame<D: Driver> {
    agent: Arc<Agent>,
    driver: Arc<D>,
    slots: HashMap<BatchId, Slot<D::Object>>,
    tasks: FuturesUnordered<futures::future::BoxFuture<'static, (BatchId, Option<lifecycle::End>)>>,
}

/// Drives every batch of the driver's kind, in all namespaces, for ever.
pub async fn serve<D: Driver>(agent: Arc<Agent>, driver: D) {
    let api = Api::<DeserializeGuard<D::Object>>::all(agent.client.clone());
    let mut events = pin!(watcher(api, watcher::Config::default().page_size(PAGE_SIZE)).default_backoff());
    let mut frame =
        Frame { agent, driver: Arc::new(driver), slots: HashMap::new(), tasks: FuturesUnordered::new() };
    let (mut listed, mut first_list) = (HashSet::new(), true);
    let mut tick = tokio::time::interval(STORAGE_REFRESH / 10);
    loop {
        tokio::select! {
            Some(event) = events.next() => match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => {
                    listed.insert(id(object.meta()));
                    frame.see(object, false);
                }
                Ok(Event::InitDone) => {
                    frame.keep_only(&std::mem::take(&mut listed));
                    frame.agent.listed.send_modify(|kinds| *kinds += usize::from(std::mem::take(&mut first_list)));
                }
                Ok(Event::Apply(object)) => frame.see(object, false),
                Ok(Event::Delete(object)) => frame.see(object, true),
                Err(error) => tracing::warn!(kind = %D::Object::kind(&()), %error, "cannot watch"),
            },
            Some((id, end)) = frame.tasks.next() => frame.ended(id, end),
            _ = tick.tick() => frame.refresh_usage(),
        }
    }
}

fn id(meta: &ObjectMeta) -> BatchId {
    BatchId::of(meta.uid.as_deref().unwrap_or_default())
}

impl<D: Driver> Frame<D> {
    fn see(&mut self, object: DeserializeGuard<D::Object>, gone: bool) {
        match object.0 {
            Ok(mut object) => {
                object.meta_mut().managed_fields = None;
                self.place(Sighting { object: Arc::new(object), gone });
            }
            Err(invalid) if gone => self.lose_sight(id(&invalid.metadata)),
            Err(invalid) => self.refuse(invalid.metadata, &invalid.error),
        }
    }

    fn place(&mut self, sighting: Sighting<D::Object>) {
        let object = sighting.object.clone();
        let id = id(object.meta());
        let slot = self.slots.entry(id).or_insert_with(|| Slot {
            member: (object.role() != Some(Role::Probe))
                .then(|| Arc::new(self.agent.runs.join(object.run(), id))),
            state: State::Resting(None),
        });
        if let Some(member) = slot.member.as_ref().filter(|_| sighting.deleted()) {
            member.give_notice();
        }
        let settled = object.report().filter(|report| lifecycle::rests(&*self.driver, &object, report));
        match (&slot.state, settled) {
            (State::Live(sender), _) => drop(sender.send_replace(sighting)),
            (State::Ended, _) if sighting.gone => drop(self.slots.remove(&id)),
            (State::Ended, _) => {}
            (State::Resting(_), Some(report)) if !sighting.deleted() => {
                let due = || {
                    (
                        object.namespace().unwrap_or_default(),
                        object.name_any(),
                        Instant::now() + STORAGE_REFRESH,
                    )
                };
                slot.state = State::Resting((report.usage.stored_bytes > 0).then(due));
            }
            (State::Resting(_), _) => {
                let (sender, sightings) = watch::channel(sighting);
                slot.state = State::Live(sender);
                let span =
                    tracing::info_span!("batch", namespace = object.namespace(), name = object.name_any());
                let life =
                    lifecycle::live(self.agent.clone(), self.driver.clone(), slot.member.clone(), sightings);
                let task: JoinHandle<_> = self.agent.batches.spawn(life.instrument(span));
                self.agent.metrics.live_batches.inc();
                self.tasks.push(task.map(move |end| (id, end.ok())).boxed());
            }
        }
    }

    /// Looks at a batch afresh, since it may have changed while its task was ending.
    fn ended(&mut self, id: BatchId, end: Option<lifecycle::End>) {
        self.agent.metrics.live_batches.dec();
        let Some(slot) = self.slots.get_mut(&id) else { return };
        let state = if end == Some(lifecycle::End::Cleaned) { State::Ended } else { State::Resting(None) };
        if let State::Live(sender) = std::mem::replace(&mut slot.state, state) {
            let (object, gone) = (sender.borrow().object.clone(), sender.borrow().gone);
            self.place(Sighting { object, gone });
        }
    }

    /// Catches up with the deletions that a broken watch missed.
    fn keep_only(&mut self, listed: &HashSet<BatchId>) {
        let missed: Vec<BatchId> = self.slots.keys().filter(|id| !listed.contains(id)).copied().collect();
        missed.into_iter().for_each(|id| self.lose_sight(id));
    }

    fn lose_sight(&mut self, id: BatchId) {
        match self.slots.get(&id).map(|slot| &slot.state) {
            Some(State::Live(sender)) => sender.send_modify(|sighting| sighting.gone = true),
            _ => drop(self.slots.remove(&id)),
        }
    }

    /// A batch that cannot be read says why in its status, and can be deleted.
    fn refuse(&mut self, meta: ObjectMeta, error: &str) {
        let obstacle = clean(
            &format!("agent {} cannot read this batch: {error}", env!("CARGO_PKG_VERSION")),
            MESSAGE_LIMIT,
        );
        tracing::warn!(namespace = meta.namespace, name = meta.name, obstacle);
        let deleted = meta.deletion_timestamp.is_some();
        if deleted {
            self.lose_sight(id(&meta));
        }
        let target = Target::new::<D::Object>(&self.agent.client, &meta);
        tokio::spawn(async move {
            // Writing the same obstacle again changes nothing, and so brings no further event.
            let outcome = match deleted && finalizer(&meta).is_some() {
                true => target.remove_finalizer(&meta).await,
                false => target.set_obstacle(&obstacle).await,
            };
            outcome.unwrap_or_else(|error| tracing::warn!("{error:#}"));
        });
    }

    /// Brings the storage usage of resting batches up to date, from their status alone.
    fn refresh_usage(&mut self) {
        let now = Instant::now();
        let due = self.slots.values_mut().filter_map(|slot| match &mut slot.state {
            State::Resting(Some((namespace, name, due))) if *due <= now => {
                *due = now + STORAGE_REFRESH;
                Some((Api::<D::Object>::namespaced(self.agent.client.clone(), namespace), name.clone()))
            }
            _ => None,
        });
        let (due, agent): (Vec<_>, _) = (due.collect(), self.agent.clone());
        tokio::spawn(async move {
            for (api, name) in due {
                let refresh = async {
                    let object = tokio::time::timeout(API_TIMEOUT, api.get(&name)).await??;
                    if object
                        .report()
                        .is_some_and(|report| Some(report.observed_generation) == object.meta().generation)
                    {
                        let mut writer = Writer::of(&agent, &object);
                        writer.reporter().heartbeat();
                        writer.write().await?;
                    }
                    anyhow::Ok(())
                };
                refresh.await.unwrap_or_else(|error| tracing::warn!(name, "cannot refresh usage: {error:#}"));
            }
        });
    }
}
