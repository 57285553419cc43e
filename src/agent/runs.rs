//! What batches share: a store for each DataCenter, and a catalog for each run at a site.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use futures::FutureExt;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::patch::API_TIMEOUT;
use crate::api::{RunRef, StoreRef};
use crate::storage::{BatchId, Catalog, Error, Keys, Result, Store, lock, persist};

pub struct Runs {
    secrets: Api<Secret>,
    fenced: CancellationToken,
    /// By DataCenter and URL.
    stores: Mutex<HashMap<(String, String), Weak<Store>>>,
    /// By UID and DataCenter.
    runs: Mutex<HashMap<(String, String), Weak<Run>>>,
}

/// A run at one site.
struct Run {
    spec: RunRef,
    store: Arc<Store>,
    fenced: CancellationToken,
    /// The batches that may have data here, and whether each is being deleted.
    members: Mutex<HashMap<BatchId, bool>>,
    /// It lives while a batch works with it. The lock also keeps a wipe apart from all else.
    catalog: tokio::sync::Mutex<Weak<Catalog>>,
    /// What opening or wiping is waiting out.
    obstacle: watch::Sender<Option<String>>,
}

/// A batch's place in its run. The run's data is kept until every member has left.
pub struct Member {
    pub id: BatchId,
    run: Arc<Run>,
}

impl Runs {
    pub fn new(client: Client, namespace: &str, fenced: CancellationToken) -> Self {
        Self {
            secrets: Api::namespaced(client, namespace),
            fenced,
            stores: Mutex::default(),
            runs: Mutex::default(),
        }
    }

    /// A batch's settings are those of the time it was made. The DataCenter's probe brings them up to date.
    pub fn store(&self, data_center: &str, settings: &StoreRef) -> Arc<Store> {
        shared(&self.stores, (data_center.to_owned(), settings.url.clone()), || {
            let secrets = self.secrets.clone();
            Store::new(settings.clone(), Box::new(move |name| read_keys(secrets.clone(), name).boxed()))
        })
    }

    pub fn join(&self, spec: &RunRef, id: BatchId) -> Member {
        let run = shared(&self.runs, (spec.uid.clone(), spec.data_center.clone()), || Run {
            spec: spec.clone(),
            store: self.store(&spec.data_center, &spec.store),
            fenced: self.fenced.clone(),
            members: Mutex::default(),
            catalog: tokio::sync::Mutex::default(),
            obstacle: watch::Sender::new(None),
        });
        lock(&run.members).insert(id, false);
        Member { id, run }
    }
}

/// The value that others are using under this key, or else a new one.
fn shared<K: Eq + std::hash::Hash, V>(
    map: &Mutex<HashMap<K, Weak<V>>>,
    key: K,
    make: impl FnOnce() -> V,
) -> Arc<V> {
    let mut map = lock(map);
    map.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
        if map.len() == map.capacity() {
            map.retain(|_, value| value.strong_count() > 0);
        }
        let value = Arc::new(make());
        map.insert(key, Arc::downgrade(&value));
        value
    })
}

async fn read_keys(secrets: Api<Secret>, name: Option<String>) -> Result<Keys> {
    let Some(name) = name else { return Ok(Keys::new()) };
    let action = format!("read the Secret {name}");
    let secret = (tokio::time::timeout(API_TIMEOUT, secrets.get_opt(&name)).await)
        .map_err(|error| Error::unavailable(&action, &error))?
        .map_err(|error| Error::unavailable(&action, &error))?
        .ok_or_else(|| Error::Missing(format!("the agent's namespace has no Secret {name}")))?;
    let values = secret.data.unwrap_or_default().into_iter();
    Ok(values.filter_map(|(key, value)| Some((key, String::from_utf8(value.0).ok()?))).collect())
}

impl Run {
    async fn open(&self, slot: &mut Weak<Catalog>) -> Result<Arc<Catalog>> {
        if let Some(catalog) = slot.upgrade() {
            return Ok(catalog);
        }
        let catalog =
            Catalog::open(self.store.clone(), &self.spec, self.fenced.clone(), |error| self.show(error))
                .await?;
        self.show(None);
        *slot = Arc::downgrade(&catalog);
        Ok(catalog)
    }

    fn show(&self, error: Option<&Error>) {
        self.obstacle.send_replace(error.map(Error::to_string));
    }
}

impl Member {
    pub async fn catalog(&self) -> Result<Arc<Catalog>> {
        self.run.open(&mut *self.run.catalog.lock().await).await
    }

    pub fn obstacle(&self) -> watch::Receiver<Option<String>> {
        self.run.obstacle.subscribe()
    }

    /// Tells the other members that this one is being deleted.
    pub fn give_notice(&self) {
        lock(&self.run.members).entry(self.id).and_modify(|leaving| *leaving = true);
    }

    /// Deletes the batch's data, or the run's whole prefix if no other batch is left.
    pub async fn leave(&self) -> Result<()> {
        let run = &*self.run;
        // Nothing can have been stored under a prefix that is not valid.
        let Ok(prefix) = run.store.run_prefix(&run.spec) else { return Ok(()) };
        let mut slot = run.catalog.lock().await;
        let others: Vec<bool> = lock(&run.members)
            .iter()
            .filter(|(id, _)| **id != self.id)
            .map(|(_, leaving)| *leaving)
            .collect();
        if others.is_empty() {
            if let Some(catalog) = std::mem::take(&mut *slot).upgrade() {
                catalog.close().await;
            }
            persist(|error| run.show(error), || run.store.delete_below(&prefix, |_| false)).await?;
        } else if others.contains(&false) {
            run.open(&mut slot).await?.drop_batch(self.id).await?;
        }
        // Otherwise all are leaving, and the last will wipe the prefix.
        self.resign();
        Ok(())
    }

    pub fn resign(&self) {
        lock(&self.run.members).remove(&self.id);
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.resign();
    }
}
