//! Reconciles CloudProviders and DataCenters into the [`Fleet`] that runs use, and into their statuses.

mod measured;
mod site;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::core::DeserializeGuard;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};

use super::Hub;
use super::calls::{condition, write_status};
use super::member::Member;
use crate::api::{CloudProvider, CloudProviderStatus, Conditions, DataCenter, Measured};
use crate::model::{check_data_center, check_provider};
use crate::run::Cloud;
use site::Site;

const RETRY: Duration = Duration::from_secs(2);

/// The valid resources, and the state of each site.
pub struct Fleet {
    pub cloud: Arc<Cloud>,
    /// Every DataCenter, valid or not, and deleted ones that runs have yet to leave.
    pub sites: BTreeMap<String, SiteState>,
}

#[derive(Clone)]
pub struct SiteState {
    pub member: Option<Arc<Member>>,
    pub health: Health,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    /// The first heartbeat is still awaited.
    Connecting,
    Ready,
    /// `since` is in Unix milliseconds.
    Down {
        since: i64,
        reason: &'static str,
        message: String,
    },
}

/// The objects of one kind, by name.
struct Mirror<K> {
    events: BoxStream<'static, watcher::Result<watcher::Event<DeserializeGuard<K>>>>,
    objects: Option<BTreeMap<String, DeserializeGuard<K>>>,
    listing: BTreeMap<String, DeserializeGuard<K>>,
}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static> Mirror<K> {
    fn new(api: Api<DeserializeGuard<K>>, config: watcher::Config) -> Self {
        Self {
            events: watcher(api, config).default_backoff().boxed(),
            objects: None,
            listing: BTreeMap::new(),
        }
    }

    /// Waits for one event. Dropping the future loses nothing.
    async fn follow(&mut self) {
        match self.events.next().await {
            Some(Ok(watcher::Event::Init)) => self.listing.clear(),
            Some(Ok(watcher::Event::InitApply(object))) => _ = self.listing.insert(object.name_any(), object),
            Some(Ok(watcher::Event::InitDone)) => self.objects = Some(std::mem::take(&mut self.listing)),
            Some(Ok(watcher::Event::Apply(object))) => {
                _ = self.objects.get_or_insert_default().insert(object.name_any(), object)
            }
            Some(Ok(watcher::Event::Delete(object))) => {
                _ = self.objects.get_or_insert_default().remove(&object.name_any())
            }
            Some(Err(error)) => tracing::warn!(kind = %K::kind(&()), "cannot watch: {error}"),
            None => std::future::pending().await,
        }
    }
}

/// Keeps one object's status at the newest value that it is given, however often a write fails.
struct StatusWriter<S> {
    uid: String,
    wanted: watch::Sender<S>,
}

impl<S: Clone + PartialEq + serde::Serialize + Send + Sync + 'static> StatusWriter<S> {
    fn new<K>(hub: &Hub, object: &DeserializeGuard<K>, stored: S) -> Self
    where
        K: Resource<DynamicType = ()> + Clone + Send + Sync + 'static,
    {
        let (api, name, uid) =
            (Api::<K>::all(hub.client.clone()), object.name_any(), object.uid().unwrap_or_default());
        let (wanted, mut changes) = watch::channel(stored);
        let writer = Self { uid: uid.clone(), wanted };
        tokio::spawn(async move {
            while changes.changed().await.is_ok() {
                let status = changes.borrow_and_update().clone();
                if let Err(error) = write_status(&api, &name, &uid, &status).await {
                    tracing::warn!(kind = %K::kind(&()), name, "cannot write the status: {error:#}");
                    tokio::time::sleep(RETRY).await;
                    if changes.has_changed().is_ok() {
                        changes.mark_changed();
                    }
                }
            }
        });
        writer
    }

    fn update(&self, change: impl FnOnce(&mut S)) {
        self.wanted.send_if_modified(|status| {
            let before = status.clone();
            change(status);
            *status != before
        });
    }
}

fn set_ready(conditions: &mut Conditions, fault: Option<(&str, &str)>, generation: Option<i64>) {
    let (reason, message) = fault.unwrap_or(("Ready", ""));
    conditions.set(condition("Ready", fault.is_none(), reason, message, generation));
}

/// What a run has measured, by DataCenter.
pub type Measurements = BTreeMap<String, Measured>;

pub async fn follow(hub: Arc<Hub>, mut runs: mpsc::UnboundedReceiver<Measurements>) -> anyhow::Result<()> {
    let all = watcher::Config::default;
    let mut providers = Mirror::<CloudProvider>::new(Api::all(hub.client.clone()), all());
    let mut centers = Mirror::<DataCenter>::new(Api::all(hub.client.clone()), all());
    // Helm keeps each of its large release records in a Secret here.
    let not_helm = all().fields("type!=helm.sh/release.v1");
    let mut secrets = Mirror::<Secret>::new(Api::namespaced(hub.client.clone(), &hub.namespace), not_helm);
    let (found, mut findings) = mpsc::unbounded_channel();
    let mut price_lists = BTreeMap::<String, StatusWriter<CloudProviderStatus>>::new();
    let mut sites = BTreeMap::<String, Site>::new();
    loop {
        tokio::select! {
            () = providers.follow() => {}
            () = centers.follow() => {}
            () = secrets.follow() => {}
            () = tokio::time::sleep(RETRY), if sites.values().any(Site::is_deleted) => {}
            Some(measurements) = runs.recv() => {
                for (name, measured) in measurements {
                    sites.get_mut(&name).into_iter().for_each(|site| site.learn(&measured));
                }
                continue;
            }
            Some((name, epoch, finding)) = findings.recv() => {
                if !sites.get_mut::<String>(&name).is_some_and(|site| site.take(&hub, epoch, finding)) {
                    continue;
                }
            }
        }
        while [providers.follow().now_or_never(), centers.follow().now_or_never()].contains(&Some(())) {}
        let (Some(providers), Some(centers), Some(secrets)) =
            (&providers.objects, &centers.objects, &secrets.objects)
        else {
            continue;
        };

        let valid_providers = check_providers(&hub, providers, &mut price_lists);
        let mut valid_centers = Vec::new();
        // A DataCenter that is made again under its name takes over the probe.
        sites.retain(|name, site| centers.get(name).is_none_or(|center| site.is_for(center)));
        let patience = Duration::from_secs_f64(hub.policy.give_up);
        let gone = sites.extract_if(.., |name, site| !centers.contains_key(name) && !site.lingers(patience));
        gone.for_each(|(_, site)| site.retire());
        for (name, object) in centers {
            let checked = object.0.as_ref().map_err(|invalid| invalid.error.clone()).and_then(|center| {
                check_data_center(center, &valid_providers)
                    .map(|()| center)
                    .map_err(|invalid| invalid.to_string())
            });
            valid_centers.extend(checked.iter().map(|&center| center.clone()));
            let site = sites.entry(name.clone()).or_insert_with(|| Site::new(&hub, object));
            site.follow(&hub, object, checked, &valid_providers, secrets, &found).await;
        }
        publish(&hub, Cloud::new(valid_providers, valid_centers), &sites);
    }
}

/// Reports on each price list, and returns the valid ones.
fn check_providers(
    hub: &Hub,
    providers: &BTreeMap<String, DeserializeGuard<CloudProvider>>,
    writers: &mut BTreeMap<String, StatusWriter<CloudProviderStatus>>,
) -> Vec<CloudProvider> {
    writers.retain(|name, writer| {
        providers.get(name).is_some_and(|object| object.uid().as_ref() == Some(&writer.uid))
    });
    let valid = providers.iter().filter_map(|(name, object)| {
        let fault = match &object.0 {
            Ok(provider) => check_provider(provider).err().map(|invalid| invalid.to_string()),
            Err(invalid) => Some(invalid.error.clone()),
        };
        let stored =
            || object.0.as_ref().ok().and_then(|provider| provider.status.clone()).unwrap_or_default();
        let writer = writers.entry(name.clone()).or_insert_with(|| StatusWriter::new(hub, object, stored()));
        let (reason, generation) =
            (fault.as_deref().map(|message| ("Invalid", message)), object.meta().generation);
        writer.update(|status| set_ready(&mut status.conditions, reason, generation));
        object.0.clone().ok().filter(|_| fault.is_none())
    });
    valid.collect()
}

/// Every run wakes for a new fleet, so one that says nothing new is not sent.
fn publish(hub: &Hub, cloud: Cloud, sites: &BTreeMap<String, Site>) {
    let sites: BTreeMap<_, _> = sites.iter().map(|(name, site)| (name.clone(), site.state())).collect();
    let outline = |(name, state): (&String, &SiteState)| {
        (name.clone(), state.member.as_ref().map(Arc::as_ptr), state.health.clone())
    };
    hub.fleet.send_if_modified(|fleet| {
        let same_cloud = fleet.as_ref().map(|old| old.cloud.clone()).filter(|old| **old == cloud);
        let same_sites =
            fleet.as_ref().is_some_and(|old| old.sites.iter().map(outline).eq(sites.iter().map(outline)));
        let changed = same_cloud.is_none() || !same_sites;
        if changed {
            *fleet = Some(Arc::new(Fleet { cloud: same_cloud.unwrap_or_else(|| Arc::new(cloud)), sites }));
        }
        changed
    });
}
