//! Each namespace's [`History`], in a ConfigMap of the hub's. One that is lost costs only worse estimates.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use tokio::sync::Notify;

use super::calls::{FIELD_MANAGER, timely};
use super::lock;
use super::records::{PART, config_map};
use crate::run::{History, Run};

const HISTORY: &str = "history";
/// It names the format.
const KEY: &str = "v1";
/// Runs that end within this time share a write.
const PACE: Duration = Duration::from_secs(5);

pub struct Histories {
    api: Api<ConfigMap>,
    /// By namespace.
    known: Mutex<HashMap<String, History>>,
    unsaved: Mutex<BTreeSet<String>>,
    changed: Notify,
}

fn name_of(namespace: &str) -> String {
    format!("{HISTORY}-{namespace}")
}

impl Histories {
    pub async fn open(client: &Client, namespace: &str) -> anyhow::Result<Self> {
        let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
        let stored = timely(api.list(&ListParams::default().labels(&format!("{PART}={HISTORY}")))).await?;
        let known = stored.iter().filter_map(|object| {
            let history = serde_json::from_str(object.data.as_ref()?.get(KEY)?).ok()?;
            Some((object.name_any().strip_prefix(&name_of(""))?.to_owned(), history))
        });
        Ok(Self {
            api,
            known: Mutex::new(known.collect()),
            unsaved: Mutex::default(),
            changed: Notify::new(),
        })
    }

    pub fn of(&self, namespace: &str) -> History {
        lock(&self.known).get(namespace).cloned().unwrap_or_default()
    }

    /// Takes in a run that has ended. The next run of its namespace knows at once.
    pub fn learn(&self, run: &Run) {
        let (measured, namespace) = (run.history(), &run.record().identity.namespace);
        if !measured.is_empty() {
            lock(&self.known).entry(namespace.clone()).or_default().learn(measured);
            self.mark(namespace.clone());
        }
    }

    fn mark(&self, namespace: String) {
        lock(&self.unsaved).insert(namespace);
        self.changed.notify_one();
    }

    pub async fn keep_saving(&self) -> anyhow::Result<()> {
        loop {
            self.changed.notified().await;
            let unsaved = std::mem::take(&mut *lock(&self.unsaved));
            for namespace in unsaved {
                if let Err(error) = self.save(&namespace).await {
                    tracing::warn!(namespace, "cannot save its history: {error:#}");
                    self.mark(namespace);
                }
            }
            tokio::time::sleep(PACE).await;
        }
    }

    async fn save(&self, namespace: &str) -> anyhow::Result<()> {
        let (name, json) = (name_of(namespace), serde_json::to_string(&self.of(namespace))?);
        let object = ConfigMap { data: Some([(KEY.to_owned(), json)].into()), ..config_map(&name, HISTORY) };
        let params = PatchParams::apply(FIELD_MANAGER).force();
        timely(self.api.patch_metadata(&name, &params, &Patch::Apply(object))).await.map(drop)
    }
}
