//! The state of a DatasetReplica's items, and the report that shows it.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use tokio::sync::{Semaphore, SemaphorePermit, watch};

use crate::agent::{Batch, Reporter};
use crate::api::{DatasetReplica, Done, Failed, FailureReason, Id, ReplicaItem, Report, Role};
use crate::service::{MESSAGE_LIMIT, clean, now_ms};
use crate::storage::{
    Arrivals, BatchId, Catalog, Error, Key, Note, Observer, Replica, Result, Site, Transfer, lock,
};

/// How many items of one batch are under way at once.
pub const PARALLEL_ITEMS: usize = 32;
/// How many failed items keep their message in the report.
const MESSAGES: usize = 10;

pub struct Board {
    batch: Batch<DatasetReplica>,
    /// As it was when the driver started. Only its orders can have changed.
    object: Arc<DatasetReplica>,
    transfer: Transfer,
    turns: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Neither done, failed nor revoked.
    open: HashSet<Id>,
    /// Done or failed.
    ended: HashSet<Id>,
    /// By item. `None` is the batch as a whole.
    obstacles: BTreeMap<Option<Id>, String>,
}

impl Board {
    /// Takes up where the journal left off.
    pub fn new(batch: Batch<DatasetReplica>, transfer: Transfer) -> Arc<Self> {
        let object = batch.object.borrow().clone();
        let board =
            Self { batch, object, transfer, turns: Semaphore::new(PARALLEL_ITEMS), state: Mutex::default() };
        board.change(|state, report| {
            state.ended = report
                .done
                .iter()
                .map(|done| done.id)
                .chain(report.failed.iter().map(|failed| failed.id))
                .collect();
            (report.running, report.lost) = Default::default();
            board.object.spec.datasets.iter().for_each(|dataset| board.recall(dataset.id, state, report));
            if board.object.spec.role == Role::Copy {
                // An agent that was killed may have committed copies that it never got to report.
                let arrived = report.done.iter().flat_map(|done| &done.sizes).sum();
                report.usage.transferred_bytes = report.usage.transferred_bytes.max(arrived);
            }
        });
        Arc::new(board)
    }

    pub fn object(&self) -> &DatasetReplica {
        &self.object
    }

    pub fn generations(&self) -> watch::Receiver<Arc<DatasetReplica>> {
        self.batch.object.clone()
    }

    pub fn id(&self) -> BatchId {
        self.batch.id
    }

    pub fn report(&self) -> &Reporter {
        &self.batch.report
    }

    pub fn site(&self) -> Site<'_> {
        Site { catalog: &self.batch.catalog, transfer: &self.transfer, observer: self }
    }

    pub fn item(self: &Arc<Self>, index: usize) -> Item {
        Item { board: self.clone(), index }
    }

    pub fn has_ended(&self, id: Id) -> bool {
        lock(&self.state).ended.contains(&id)
    }

    pub fn is_revoked(&self, id: Id) -> bool {
        self.batch.object.borrow().spec.orders.revoked.contains(&id)
    }

    /// Counts an item as open unless it has ended, and returns whether it needs a task. An offer's does even
    /// then, to keep it on offer.
    pub fn open(&self, id: Id) -> bool {
        let mut state = lock(&self.state);
        if state.ended.contains(&id) {
            return self.object.spec.role == Role::Offer;
        }
        state.open.insert(id);
        true
    }

    /// Reports that these orders are in force.
    pub fn observe(&self, object: &DatasetReplica) {
        self.change(|state, report| {
            report.observed_generation = object.metadata.generation.unwrap_or_default();
            report.settled = state.open.is_empty();
            report.lost.retain(|id| !object.spec.orders.revoked.contains(id));
        });
    }

    /// Reports the end that the journal has for an item, if it has one.
    fn recall(&self, id: Id, state: &mut State, report: &mut Report) {
        let mut notes = self.batch.catalog.notes(self.id(), id);
        match notes.pop() {
            Some(Note::Arrived { start, end, size } | Note::Delivered { start, end, size })
                if state.ended.insert(id) =>
            {
                let fingerprint = match notes.pop() {
                    Some(Note::Listed { fingerprint }) => Some(fingerprint),
                    _ => None,
                };
                report.done.push(Done { id, start, end, sizes: vec![size], fingerprint, ..Done::default() });
            }
            Some(Note::Failure { mut failed, .. }) if state.ended.insert(id) => {
                if report.failed.len() >= MESSAGES {
                    failed.message.clear();
                }
                report.failed.push(failed);
            }
            _ => {}
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut State, &mut Report) -> T) -> T {
        let mut state = lock(&self.state);
        self.batch.report.update(|report| {
            let outcome = change(&mut state, report);
            report.progress = format!("{}/{}", report.done.len(), self.object.spec.datasets.len());
            report.obstacle = state.obstacles.values().next().cloned();
            outcome
        })
    }

    fn obstruct(&self, id: Option<Id>, obstacle: Option<String>) {
        self.change(|state, _| match obstacle {
            Some(obstacle) => state.obstacles.insert(id, obstacle),
            None => state.obstacles.remove(&id),
        });
    }
}

impl Observer for Board {
    fn obstacle(&self, error: Option<&Error>) {
        self.obstruct(None, error.map(Error::to_string));
    }

    fn crossed(&self, bytes: u64) {
        self.batch.report.update(|report| report.usage.transferred_bytes += bytes);
    }
}

/// One dataset of a batch.
#[derive(Clone)]
pub struct Item {
    board: Arc<Board>,
    index: usize,
}

/// An item's leave to work.
pub struct Turn<'a> {
    pub start: i64,
    _permit: Option<SemaphorePermit<'a>>,
}

impl Item {
    pub fn spec(&self) -> &ReplicaItem {
        &self.board.object.spec.datasets[self.index]
    }

    pub fn id(&self) -> Id {
        self.spec().id
    }

    pub fn url(&self) -> &str {
        self.spec().url.as_deref().unwrap_or_default()
    }

    pub fn run(&self) -> &str {
        &self.board.object.spec.run.uid
    }

    pub fn batch(&self) -> BatchId {
        self.board.id()
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.board.batch.catalog
    }

    pub fn site(&self) -> Site<'_> {
        Site { observer: self, ..self.board.site() }
    }

    /// Waits until the item is not held and the batch has room, and reports it as running.
    pub async fn begin(&self) -> Turn<'_> {
        let (id, mut generations) = (self.id(), self.board.generations());
        let free = |object: &Arc<DatasetReplica>| !object.spec.orders.held.contains(&id);
        loop {
            if generations.wait_for(free).await.is_err() {
                return std::future::pending().await;
            }
            let permit = self.board.turns.acquire().await.ok();
            // Under the report's lock, so that a report that has observed a hold shows all that began before it.
            let began = self.board.change(|state, report| {
                let began = free(&generations.borrow());
                report.running.extend((began && state.open.contains(&id)).then_some(id));
                began
            });
            if began {
                return Turn { start: now_ms(), _permit: permit };
            }
        }
    }

    /// Tells of every change to the dataset at this site, for [`Self::arrival`].
    pub fn watch(&self) -> Arrivals {
        let mut arrivals = self.catalog().subscribe();
        arrivals.watch(Key::Dataset(self.id()));
        arrivals
    }

    /// Waits until the dataset is at this site, and reports it as lost while it is.
    pub async fn arrival(&self, arrivals: &mut Arrivals) -> Replica {
        loop {
            let replica = self.catalog().dataset(self.id());
            self.set_lost(self.catalog().is_lost(self.id()));
            if let Some(replica) = replica {
                return replica;
            }
            arrivals.next().await;
        }
    }

    /// Reports that the item has gone back to waiting.
    pub fn pause(&self) {
        self.board.change(|state, report| {
            report.running.remove(&self.id());
            state.obstacles.remove(&Some(self.id()));
        });
    }

    pub fn set_lost(&self, lost: bool) {
        let id = self.id();
        self.board.change(|_, report| match lost && !self.board.is_revoked(id) {
            true => report.lost.insert(id),
            false => report.lost.remove(&id),
        });
    }

    /// Reports an offer's item as done. The journal need not know, since publishing twice does no harm.
    pub fn published(&self, start: i64, size: u64) {
        let id = self.id();
        self.board.change(|state, report| {
            if state.ended.insert(id) {
                report.done.push(Done { id, start, end: now_ms(), sizes: vec![size], ..Done::default() });
            }
            self.close(state, report);
        });
    }

    /// Records a failure, and reports how the item ended. Work that was stopped may still have got into the journal.
    pub async fn conclude(&self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Ok(()) => self.catalog().flush().await?,
            Err(error) => self.fail(error).await?,
        }
        self.board.change(|state, report| {
            self.board.recall(self.id(), state, report);
            self.close(state, report);
            state.obstacles.remove(&Some(self.id()));
        });
        Ok(())
    }

    fn close(&self, state: &mut State, report: &mut Report) {
        if state.open.remove(&self.id()) {
            report.settled = state.open.is_empty();
        }
        report.running.remove(&self.id());
        report.lost.remove(&self.id());
    }

    async fn fail(&self, error: Error) -> Result<()> {
        let reason = match error {
            Error::Missing(_) | Error::Unsupported(_) if self.board.object.spec.role == Role::Source => {
                FailureReason::MissingSource
            }
            Error::Unsupported(_) => FailureReason::BadOutput,
            Error::SourceChanged(_) => FailureReason::SourceChanged,
            Error::Taken(_) => FailureReason::DestinationTaken,
            Error::Lost(_) | Error::Missing(_) => FailureReason::DataLost,
            Error::Unavailable(_) | Error::Local(_) | Error::Fenced => return Err(error),
        };
        let message = clean(&error.to_string(), MESSAGE_LIMIT);
        let failed = Failed { id: self.id(), reason, message, ..Failed::default() };
        self.catalog()
            .note(self.batch(), self.id(), Note::Failure { failed, counted: true, last: true })
            .await
    }
}

impl Observer for Item {
    fn obstacle(&self, error: Option<&Error>) {
        self.board
            .obstruct(Some(self.id()), error.map(|error| format!("dataset {:?}: {error}", self.spec().name)));
    }

    fn crossed(&self, bytes: u64) {
        self.board.crossed(bytes);
    }
}
