//! What one run has at one site: its datasets, its committed tasks and its batches' notes.
//!
//! A change shows here only once the journal has it. Changes that come while a page is being written
//! share the next one.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex};

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::error::reread;
use super::journal::Journal;
use super::ledger::{Ledger, Record};
use super::{
    Account, Audience, BatchId, Chunk, Commit, Error, Key, Location, Manifest, Note, Replica, Result, Store,
    Upload, codec, lock, persist,
};
use crate::api::{Id, RunRef};

/// A manifest larger than this goes into an object of its own.
const HEAVIEST_MANIFEST: usize = 32 << 10;
/// So does every manifest, while those in memory weigh this much together.
const HEAVIEST_CATALOG: usize = 32 << 20;
/// A page takes no further changes once it has this many.
const PAGE_CHANGES: usize = 512;
const PARALLEL_DELETES: usize = 16;

pub struct Catalog {
    store: Arc<Store>,
    prefix: Location,
    ledger: Mutex<Ledger>,
    queue: Mutex<Queue>,
    obstacle: watch::Sender<Option<String>>,
    journal_bytes: watch::Sender<u64>,
    closed: CancellationToken,
    fenced: CancellationToken,
    background: TaskTracker,
}

struct Queue {
    changes: Vec<(Vec<Record>, oneshot::Sender<()>)>,
    /// Away while a task writes with it.
    journal: Option<Journal>,
}

impl Catalog {
    /// Replays the run's journal and takes it over. It waits out every outage, and tells `obstacle`.
    /// `fenced` is cancelled if another agent takes the journal over in turn.
    pub async fn open(
        store: Arc<Store>,
        run: &RunRef,
        fenced: CancellationToken,
        obstacle: impl Fn(Option<&Error>),
    ) -> Result<Arc<Self>> {
        let prefix = store.run_prefix(run)?;
        let mut ledger = Ledger::default();
        let journal =
            Journal::open(&store, prefix.join("journal")?, &obstacle, |record| ledger.apply(record)).await?;
        Ok(Arc::new(Self {
            store,
            prefix,
            journal_bytes: watch::Sender::new(journal.bytes),
            ledger: Mutex::new(ledger),
            queue: Mutex::new(Queue { changes: Vec::new(), journal: Some(journal) }),
            obstacle: watch::Sender::new(None),
            closed: CancellationToken::new(),
            fenced,
            background: TaskTracker::new(),
        }))
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Where the run's private data lies.
    pub fn prefix(&self) -> &Location {
        &self.prefix
    }

    pub fn dataset(&self, id: Id) -> Option<Replica> {
        lock(&self.ledger).dataset(id).cloned()
    }

    /// Whether the dataset was here, turned out missing or damaged, and has not arrived again.
    pub fn is_lost(&self, id: Id) -> bool {
        lock(&self.ledger).lost.contains(&id)
    }

    pub fn task(&self, id: Id) -> Option<Commit> {
        lock(&self.ledger).tasks.get(&id).cloned()
    }

    /// The batch whose commit of a task wins, even if the journal does not have it yet.
    pub fn winner(&self, task: Id) -> Option<BatchId> {
        let ledger = lock(&self.ledger);
        ledger.tasks.get(&task).map(|commit| commit.batch).or_else(|| ledger.claims.get(&task).copied())
    }

    /// In the order in which they were made.
    pub fn notes(&self, batch: BatchId, id: Id) -> Vec<Note> {
        lock(&self.ledger).holdings(batch).notes.get(&id).cloned().unwrap_or_default()
    }

    pub fn account(&self, batch: BatchId) -> watch::Receiver<Account> {
        lock(&self.ledger).holdings(batch).account.subscribe()
    }

    /// The size of the journal, which holds the tasks' logs and outlasts the run.
    pub fn journal_bytes(&self) -> watch::Receiver<u64> {
        self.journal_bytes.subscribe()
    }

    /// The error that the catalog's own reads and writes are waiting out.
    pub fn obstacle(&self) -> watch::Receiver<Option<String>> {
        self.obstacle.subscribe()
    }

    pub fn subscribe(self: &Arc<Self>) -> Arrivals {
        let (sender, receiver) = mpsc::unbounded_channel();
        Arrivals { catalog: self.clone(), sender, receiver, keys: HashSet::new() }
    }

    pub async fn manifest(&self, replica: &Replica) -> Result<Arc<Manifest>> {
        if let Some(manifest) = &replica.manifest {
            return Ok(manifest.clone());
        }
        let at = self.manifest_object(replica.upload)?;
        let read =
            || async { codec::decode(&self.store.get(&at).await?.unwrap_or_default(), &at.to_string()) };
        self.persist(|| reread(read)).await
    }

    /// A URL for this site from which to read a chunk.
    pub async fn get_link(&self, manifest: &Manifest, chunk: usize) -> Result<String> {
        self.store.sign(Method::GET, &manifest.locate(chunk)?, Audience::ThisSite).await
    }

    /// A URL for this site to which to write a chunk.
    pub async fn put_link(&self, upload: Upload, chunk: usize) -> Result<String> {
        self.store.sign(Method::PUT, &self.home(upload)?.join(chunk)?, Audience::ThisSite).await
    }

    /// Checks the manifest of a finished upload, and readies it for a commit.
    pub async fn keep(&self, upload: Upload, mut manifest: Manifest) -> Result<Replica> {
        if manifest.chunks.iter().any(|chunk| matches!(chunk, Chunk::Range { .. })) {
            return Err(Error::Unsupported("an upload may only name its own chunks".into()));
        }
        let stored = manifest.chunks.iter().any(|chunk| matches!(chunk, Chunk::Object { .. }));
        manifest.home = if stored { self.home(upload)?.to_string() } else { String::new() };
        self.replica(upload, manifest, stored).await
    }

    pub(super) async fn replica(
        &self,
        upload: Upload,
        manifest: Manifest,
        has_objects: bool,
    ) -> Result<Replica> {
        manifest.validate()?;
        let (size, bytes) = (manifest.size(), codec::encode(&manifest)?);
        if bytes.len() <= HEAVIEST_MANIFEST && lock(&self.ledger).weight < HEAVIEST_CATALOG {
            let (manifest, weight) = (Some(Arc::new(manifest)), bytes.len() as u32);
            return Ok(Replica { upload, size, manifest, weight, has_objects });
        }
        let at = self.manifest_object(upload)?;
        self.persist(|| self.store.put(&at, bytes.clone())).await?;
        Ok(Replica { upload, size, manifest: None, weight: 0, has_objects: true })
    }

    /// Commits a task with its outputs, unless another commit of it came first. Like every change, it takes
    /// its place in the journal at the call, and the future only waits for it to be written.
    pub fn commit(
        self: &Arc<Self>,
        commit: Commit,
        outputs: Vec<(Id, Replica)>,
    ) -> impl Future<Output = Result<()>> + use<> {
        let mut ledger = lock(&self.ledger);
        if ledger.tasks.contains_key(&commit.task) || ledger.claims.contains_key(&commit.task) {
            (outputs.iter().filter(|(_, lost)| lost.has_objects))
                .for_each(|(_, lost)| self.abandon(lost.upload));
            return self.record(Vec::new());
        }
        ledger.claims.insert(commit.task, commit.batch);
        self.record(vec![Record::Commit(commit, outputs)])
    }

    /// Adds a source or a copy, which began at `start`, and notes it as done.
    pub fn arrive(
        self: &Arc<Self>,
        id: Id,
        replica: Replica,
        start: i64,
    ) -> impl Future<Output = Result<()>> + use<> {
        let done = Note::Arrived { start, end: crate::service::now_ms(), size: replica.size };
        self.record(vec![Record::Note(replica.upload.batch, id, done), Record::Arrival(id, replica)])
    }

    pub fn note(
        self: &Arc<Self>,
        batch: BatchId,
        id: Id,
        note: Note,
    ) -> impl Future<Output = Result<()>> + use<> {
        self.record(vec![Record::Note(batch, id, note)])
    }

    /// Keeps the end of what an attempt of a task printed.
    pub fn log(self: &Arc<Self>, batch: BatchId, task: Id, attempt: u64, tail: bytes::Bytes) {
        if !tail.is_empty() {
            drop(self.record(vec![Record::Log { batch, task, attempt, tail }]));
        }
    }

    /// Stops serving a replica that a reader found missing or damaged.
    pub fn discard(self: &Arc<Self>, id: Id, replica: &Replica) -> impl Future<Output = Result<()>> + use<> {
        self.record(vec![Record::Lost(id, replica.upload)])
    }

    /// Waits until every earlier change is written.
    pub fn flush(self: &Arc<Self>) -> impl Future<Output = Result<()>> + use<> {
        self.record(Vec::new())
    }

    /// Deletes the chunks of an upload that will never be committed. What this misses is left to a sweep.
    pub fn abandon(self: &Arc<Self>, upload: Upload) {
        let catalog = self.clone();
        self.spawn(async move {
            if let Err(error) = catalog.delete(upload).await {
                tracing::warn!(%error, "cannot delete an abandoned upload yet");
            }
        });
    }

    /// Stops serving these datasets of a batch at once, and those that arrive later when they do.
    pub fn release(&self, batch: BatchId, ids: &BTreeSet<Id>) {
        lock(&self.ledger).release(batch, ids);
    }

    /// Deletes what a batch has released so far.
    pub async fn delete_released(self: &Arc<Self>, batch: BatchId) -> Result<()> {
        let (ids, uploads): (Vec<Id>, Vec<Upload>) = {
            let mut ledger = lock(&self.ledger);
            let holdings = ledger.holdings(batch);
            let replicas = holdings.due.iter().filter_map(|id| holdings.replicas.get(id));
            let uploads = replicas.filter(|replica| replica.has_objects).map(|replica| replica.upload);
            (holdings.due.iter().copied().collect(), uploads.collect())
        };
        stream::iter(uploads)
            .map(|upload| self.persist(move || self.delete(upload)))
            .buffer_unordered(PARALLEL_DELETES)
            .try_collect::<()>()
            .await?;
        self.record(vec![Record::Released(batch, ids)]).await
    }

    /// Deletes what a batch wrote and never committed. The batch must have no upload under way.
    pub async fn sweep(self: &Arc<Self>, batch: BatchId) -> Result<()> {
        self.flush().await?;
        let kept: HashSet<String> = lock(&self.ledger)
            .holdings(batch)
            .replicas
            .values()
            .map(|replica| replica.upload.name())
            .collect();
        let keep = |path: &str| path.split_once('/').is_some_and(|(upload, _)| kept.contains(upload));
        self.store.delete_below(&batch.home(&self.prefix)?, keep).await
    }

    /// Deletes all that a batch stored. Datasets that it had not released count as lost.
    pub async fn drop_batch(self: &Arc<Self>, batch: BatchId) -> Result<()> {
        self.record(vec![Record::Dropped(batch)]).await?;
        let prefix = batch.home(&self.prefix)?;
        self.persist(|| self.store.delete_below(&prefix, |_| false)).await
    }

    /// Ends all writing, so that the run's prefix can be wiped.
    pub async fn close(&self) {
        self.closed.cancel();
        lock(&self.queue).changes.clear();
        self.background.close();
        self.background.wait().await;
    }

    pub(super) fn home(&self, upload: Upload) -> Result<Location> {
        upload.home(&self.prefix)
    }

    pub(super) fn manifest_object(&self, upload: Upload) -> Result<Location> {
        upload.manifest_object(&self.prefix)
    }

    async fn delete(&self, upload: Upload) -> Result<()> {
        self.store.delete_below(&self.home(upload)?, |_| false).await
    }

    pub(super) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.background.spawn(self.closed.clone().run_until_cancelled_owned(work));
    }

    async fn persist<T, F: Future<Output = Result<T>>>(&self, attempt: impl FnMut() -> F) -> Result<T> {
        persist(|error| self.show(error), attempt).await
    }

    fn show(&self, error: Option<&Error>) {
        let text = error.map(Error::to_string);
        self.obstacle.send_if_modified(|shown| std::mem::replace(shown, text.clone()) != text);
    }

    fn record(self: &Arc<Self>, records: Vec<Record>) -> impl Future<Output = Result<()>> + use<> {
        let (written, wait) = oneshot::channel();
        let mut queue = lock(&self.queue);
        if !self.closed.is_cancelled() {
            queue.changes.push((records, written));
            if let Some(journal) = queue.journal.take() {
                self.background.spawn(self.clone().write(journal));
            }
        }
        async { wait.await.map_err(|_| Error::Fenced) }
    }

    async fn write(self: Arc<Self>, mut journal: Journal) {
        loop {
            let (records, waiters): (Vec<_>, Vec<_>) = {
                let mut queue = lock(&self.queue);
                if queue.changes.is_empty() {
                    queue.journal = Some(journal);
                    return;
                }
                let count = queue.changes.len().min(PAGE_CHANGES);
                queue.changes.drain(..count).unzip()
            };
            let records: Vec<Record> = records.into_iter().flatten().collect();
            if !records.is_empty() {
                // A put that is under way is let finish, or its page could appear after a wipe.
                let (failing, mut is_failing) = watch::channel(false);
                let obstacle = |error: Option<&Error>| {
                    failing.send_replace(true);
                    self.show(error);
                };
                let given_up = async {
                    self.closed.cancelled().await;
                    is_failing.wait_for(|&failing| failing).await.is_ok()
                };
                let outcome = tokio::select! {
                    outcome = journal.append(&self.store, &records, &obstacle) => outcome,
                    _ = given_up => return,
                };
                if let Err(error) = outcome {
                    tracing::error!(%error, run = %self.prefix, "cannot write the journal");
                    self.closed.cancel();
                    self.fenced.cancel();
                    return lock(&self.queue).changes.clear();
                }
                self.show(None);
                self.journal_bytes.send_replace(journal.bytes);
                let mut ledger = lock(&self.ledger);
                records.into_iter().for_each(|record| ledger.apply(record));
            }
            for waiter in waiters {
                waiter.send(()).ok();
            }
        }
    }
}

/// Tells which of some datasets and tasks have changed. The catalog then says how.
pub struct Arrivals {
    catalog: Arc<Catalog>,
    sender: mpsc::UnboundedSender<Key>,
    receiver: mpsc::UnboundedReceiver<Key>,
    keys: HashSet<Key>,
}

impl Arrivals {
    /// Yields `key` now if it is there or lost, and whenever it arrives, goes or is lost.
    pub fn watch(&mut self, key: Key) {
        let mut ledger = lock(&self.catalog.ledger);
        if self.keys.insert(key) {
            ledger.watchers.entry(key).or_default().push(self.sender.clone());
        }
        let known = match key {
            Key::Dataset(id) => ledger.dataset(id).is_some() || ledger.lost.contains(&id),
            Key::Task(id) => ledger.tasks.contains_key(&id),
        };
        if known {
            self.sender.send(key).ok();
        }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Key {
        self.receiver.recv().await.expect("the channel stays open, since `self` holds a sender")
    }

    pub fn try_next(&mut self) -> Option<Key> {
        self.receiver.try_recv().ok()
    }
}

impl Drop for Arrivals {
    fn drop(&mut self) {
        let watchers = &mut lock(&self.catalog.ledger).watchers;
        for key in &self.keys {
            let others = watchers.entry(*key).or_default();
            others.retain(|watcher| !watcher.same_channel(&self.sender));
            if others.is_empty() {
                watchers.remove(key);
            }
        }
    }
}
