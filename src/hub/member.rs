//! One DataCenter's cluster: what the hub sees there, and what it writes there.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{ApiResource, DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::core::{NamespaceResourceScope, Object};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Semaphore;

use super::calls::{CONFLICT, FIELD_MANAGER, NOT_FOUND, timely, unless};
use crate::api::{API_VERSION, DatasetReplica, Orders, Report, TaskBinding, labels};
use crate::run::{BatchKind, Sighting};

/// More would only queue in the API server, ahead of its other clients.
const WRITES_AT_ONCE: usize = 16;

/// A batch of either kind, without the bulk of its spec, which the hub wrote itself.
pub type SeenBatch = Object<OrdersOnly, Report>;

#[derive(Clone, Debug, Deserialize)]
pub struct OrdersOnly {
    #[serde(default)]
    orders: Orders,
}

pub fn resource(kind: BatchKind) -> ApiResource {
    match kind {
        BatchKind::Tasks => ApiResource::erase::<TaskBinding>(&()),
        BatchKind::Datasets => ApiResource::erase::<DatasetReplica>(&()),
    }
}

/// One run's batches of one kind.
#[derive(Default)]
pub struct Batches {
    pub namespace: String,
    by_name: BTreeMap<String, Arc<Sighting>>,
}

/// The batches of one kind, by run.
#[derive(Default)]
pub struct Cache(HashMap<String, Batches>);

impl Cache {
    /// Takes in a change, and returns the run that it concerns. A batch that is being deleted counts as gone.
    pub fn apply(&mut self, object: SeenBatch, deleted: bool) -> Option<String> {
        let (name, run) = (object.name_any(), object.labels().get(labels::RUN)?.clone());
        let batches = self.0.entry(run.clone()).or_default();
        if deleted || object.metadata.deletion_timestamp.is_some() {
            batches.by_name.remove(&name);
        } else {
            batches.namespace = object.namespace().unwrap_or_default();
            let sighting = Sighting {
                name: name.clone(),
                generation: object.metadata.generation.unwrap_or_default(),
                orders: object.spec.orders,
                report: Arc::new(object.status.unwrap_or_default()),
            };
            batches.by_name.insert(name, Arc::new(sighting));
        }
        if batches.by_name.is_empty() {
            self.0.remove(&run);
        }
        Some(run)
    }
}

pub struct Member {
    pub data_center: String,
    pub client: Client,
    hub: String,
    /// For each [`BatchKind`], once it has been listed.
    caches: Mutex<[Option<Cache>; 2]>,
    prepared: Mutex<HashSet<String>>,
    writes: Semaphore,
}

impl Member {
    pub fn new(data_center: String, client: Client, hub: String) -> Self {
        Self {
            data_center,
            client,
            hub,
            caches: Mutex::default(),
            prepared: Mutex::default(),
            writes: Semaphore::new(WRITES_AT_ONCE),
        }
    }

    /// The labels of everything that this hub makes for this DataCenter.
    pub fn labels(&self) -> BTreeMap<String, String> {
        [(labels::HUB, self.hub.clone()), (labels::DATA_CENTER, labels::shorten(&self.data_center))]
            .map(|(key, value)| (key.to_owned(), value))
            .into()
    }

    pub fn selector(&self) -> String {
        self.labels().iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
    }

    pub fn with_cache<T>(&self, kind: BatchKind, change: impl FnOnce(&mut Option<Cache>) -> T) -> T {
        change(&mut super::lock(&self.caches)[kind as usize])
    }

    /// All of a run's batches here, or `None` until both kinds have been listed.
    pub fn sightings(&self, run: &str) -> Option<Vec<Arc<Sighting>>> {
        let mut sightings = Vec::new();
        for cache in super::lock(&self.caches).iter() {
            sightings
                .extend(cache.as_ref()?.0.get(run).into_iter().flat_map(|run| run.by_name.values().cloned()));
        }
        Some(sightings)
    }

    /// The runs that have batches here, each with its namespace.
    pub fn runs(&self) -> HashMap<String, String> {
        let caches = super::lock(&self.caches);
        let runs = caches.iter().flatten().flat_map(|cache| &cache.0);
        runs.map(|(run, batches)| (run.clone(), batches.namespace.clone())).collect()
    }

    /// Whether any run has work or data here.
    pub fn is_in_use(&self) -> bool {
        let caches = super::lock(&self.caches);
        let runs = caches.iter().flatten().flat_map(|cache| cache.0.values());
        let mut reports = runs.flat_map(|run| run.by_name.values()).map(|batch| &batch.report);
        reports.any(|report| !report.settled || report.usage.stored_bytes > 0)
    }

    /// Makes the namespace for a tenant's work, unless it is there.
    pub async fn prepare(&self, tenant: &str) -> anyhow::Result<()> {
        if super::lock(&self.prepared).contains(tenant) {
            return Ok(());
        }
        let (api, name) = (Api::<Namespace>::all(self.client.clone()), labels::member_namespace(tenant));
        let marks = [(labels::TENANT, tenant), ("pod-security.kubernetes.io/enforce", "baseline")];
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            labels: Some(marks.map(|(key, value)| (key.to_owned(), value.to_owned())).into()),
            ..ObjectMeta::default()
        };
        let wanted = Namespace { metadata, ..Namespace::default() };
        if unless(CONFLICT, timely(api.create(&PostParams::default(), &wanted)).await)?.is_none() {
            let found = timely(api.get(&name)).await?;
            ensure!(
                found.labels().get(labels::TENANT).is_some_and(|owner| owner == tenant),
                "namespace {name} exists, but lacks the label {}={tenant}",
                labels::TENANT
            );
        }
        super::lock(&self.prepared).insert(tenant.to_owned());
        Ok(())
    }

    /// Creates an object in a tenant's namespace. One that exists is left as it is.
    pub async fn create<K>(&self, tenant: &str, mut object: K) -> anyhow::Result<()>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
            + Clone
            + Debug
            + Serialize
            + DeserializeOwned,
    {
        let _turn = self.writes.acquire().await?;
        self.prepare(tenant).await?;
        object.labels_mut().extend(self.labels());
        let api = Api::<K>::namespaced(self.client.clone(), &labels::member_namespace(tenant));
        let created = unless(CONFLICT, timely(api.create(&PostParams::default(), &object)).await);
        if created.is_err() {
            // Someone may have deleted the namespace.
            super::lock(&self.prepared).remove(tenant);
        }
        created.map(drop).with_context(|| format!("cannot create {} {}", K::kind(&()), object.name_any()))
    }

    /// Has Kubernetes delete a Secret together with a binding.
    pub async fn adopt_secret(&self, tenant: &str, secret: &str, binding: &str) -> anyhow::Result<()> {
        let bindings = self.batches(BatchKind::Tasks, &labels::member_namespace(tenant));
        let uid = timely(bindings.get_metadata(binding)).await?.uid();
        let owner =
            json!({"apiVersion": API_VERSION, "kind": TaskBinding::kind(&()), "name": binding, "uid": uid});
        let patch = Patch::Merge(json!({"metadata": {"ownerReferences": [owner]}}));
        timely(self.secrets(tenant).patch_metadata(secret, &PatchParams::default(), &patch)).await.map(drop)
    }

    pub async fn order(
        &self,
        tenant: &str,
        kind: BatchKind,
        name: &str,
        orders: &Orders,
    ) -> anyhow::Result<()> {
        let _turn = self.writes.acquire().await?;
        // A merge patch keeps what it does not name, so every field is named.
        let Orders { serial, held, revoked, released, offer } = orders;
        let patch = json!({"spec": {"orders": {
            "serial": serial, "held": held, "revoked": revoked, "released": released, "offer": offer,
        }}});
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let api = self.batches(kind, &labels::member_namespace(tenant));
        let answer = timely(api.patch_metadata(name, &params, &Patch::Merge(patch))).await;
        unless(NOT_FOUND, answer).map(drop).with_context(|| format!("cannot update {name}"))
    }

    /// Deletes a run's batches, and Secrets that no binding came to own. The agent then removes pods and data.
    pub async fn sweep(&self, run: &str, namespace: &str) -> anyhow::Result<()> {
        let (selector, secrets) =
            (self.selector_of(run), Api::<Secret>::namespaced(self.client.clone(), namespace));
        timely(secrets.delete_collection(&DeleteParams::default(), &selector)).await?;
        for kind in BatchKind::ALL {
            timely(self.batches(kind, namespace).delete_collection(&DeleteParams::default(), &selector))
                .await?;
        }
        Ok(())
    }

    /// Whether the agent has yet to finish with any of a run's batches.
    pub async fn has_remains(&self, run: &str, namespace: &str) -> anyhow::Result<bool> {
        let selector = self.selector_of(run).limit(1);
        for kind in BatchKind::ALL {
            if !timely(self.batches(kind, namespace).list_metadata(&selector)).await?.items.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn selector_of(&self, run: &str) -> ListParams {
        ListParams::default().labels(&format!("{},{}={run}", self.selector(), labels::RUN))
    }

    pub async fn delete_secret(&self, tenant: &str, name: &str) -> anyhow::Result<()> {
        unless(NOT_FOUND, timely(self.secrets(tenant).delete(name, &DeleteParams::default())).await).map(drop)
    }

    fn secrets(&self, tenant: &str) -> Api<Secret> {
        Api::namespaced(self.client.clone(), &labels::member_namespace(tenant))
    }

    fn batches(&self, kind: BatchKind, namespace: &str) -> Api<SeenBatch> {
        Api::namespaced_with(self.client.clone(), namespace, &resource(kind))
    }
}
