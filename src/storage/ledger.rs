//! The records of a run's journal, and the state that they add up to. Nothing here does I/O.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

use super::{Location, Manifest, Result};
use crate::api::{Failed, Id};

/// Stands for one TaskBinding or DatasetReplica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BatchId(u64);

impl BatchId {
    /// From the object's UID.
    pub fn of(uid: &str) -> Self {
        let mut bytes = [0; 8];
        blake3::Hasher::new().update(uid.as_bytes()).finalize_xof().fill(&mut bytes);
        Self(u64::from_le_bytes(bytes))
    }

    pub(super) fn home(self, run: &Location) -> Result<Location> {
        run.join(format_args!("data/{self}"))
    }
}

impl fmt::Display for BatchId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// One attempt at writing one dataset. Each has a prefix of its own, so a slow one cannot harm the winner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Upload {
    pub batch: BatchId,
    nonce: u64,
}

impl Upload {
    pub fn new(batch: BatchId) -> Self {
        Self { batch, nonce: rand::random() }
    }

    /// For an output of a task's attempt. A restarted agent arrives at the same.
    pub fn of(batch: BatchId, attempt: u64, output: usize) -> Self {
        Self { batch, nonce: BatchId::of(&format!("{attempt}/{output}")).0 }
    }

    pub(super) fn name(&self) -> String {
        format!("{:016x}", self.nonce)
    }

    /// Where its objects lie, given its run's prefix.
    pub(super) fn home(&self, run: &Location) -> Result<Location> {
        self.batch.home(run)?.join(self.name())
    }

    pub(super) fn manifest_object(&self, run: &Location) -> Result<Location> {
        self.home(run)?.join("manifest")
    }
}

/// A dataset as one batch stored it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replica {
    pub upload: Upload,
    pub size: u64,
    /// The manifest, unless it lies in an object of its own.
    pub(super) manifest: Option<Arc<Manifest>>,
    /// What the manifest takes of the memory.
    pub(super) weight: u32,
    /// Whether anything lies under the upload's prefix.
    pub(super) has_objects: bool,
}

/// A task's successful attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub batch: BatchId,
    pub task: Id,
    /// Tells it from the batch's other attempts of the task.
    pub attempt: u64,
    /// In Unix milliseconds.
    pub start: i64,
    pub end: i64,
    /// Of the outputs, in their order.
    pub sizes: Vec<u64>,
    /// The items of each of the task's `lists`.
    pub lists: Vec<Vec<String>>,
}

/// What a batch must remember about one of its items across a restart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Note {
    /// An attempt failed. It may have `counted` against the retries, and been the `last`.
    Failure {
        #[serde(with = "as_json")]
        failed: Failed,
        counted: bool,
        last: bool,
    },
    /// A source was listed, or a copy arrived.
    Arrived { start: i64, end: i64, size: u64 },
    /// A result is at its destination.
    Delivered { start: i64, end: i64, size: u64 },
    /// A multipart upload began, which has to be aborted if its delivery ends early.
    Multipart { url: String, upload: String },
    /// What a source was, just before it arrived.
    Listed { fingerprint: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Record {
    Commit(Commit, Vec<(Id, Replica)>),
    /// A source or a copy.
    Arrival(Id, Replica),
    Note(BatchId, Id, Note),
    Released(BatchId, Vec<Id>),
    Lost(Id, Upload),
    /// The batch was deleted, with its data.
    Dropped(BatchId),
    /// The end of what an attempt of a task printed. It is kept in the journal alone.
    Log {
        batch: BatchId,
        task: Id,
        attempt: u64,
        tail: bytes::Bytes,
    },
}

/// What can be waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Dataset(Id),
    Task(Id),
}

/// What one batch has in the store.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Account {
    pub stored_bytes: u64,
    /// How many released datasets are yet to be deleted.
    pub due: usize,
}

#[derive(Default)]
pub(super) struct Holdings {
    /// Everything that takes room in the store, whether or not it is still served.
    pub replicas: HashMap<Id, Replica>,
    /// The sizes of delivered results, which are metered until they are released.
    delivered: HashMap<Id, u64>,
    released: HashSet<Id>,
    pub due: BTreeSet<Id>,
    pub notes: HashMap<Id, Vec<Note>>,
    stored_bytes: u64,
    pub account: watch::Sender<Account>,
}

impl Holdings {
    fn publish(&self) {
        let account = Account { stored_bytes: self.stored_bytes, due: self.due.len() };
        self.account.send_if_modified(|old| std::mem::replace(old, account) != account);
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    pub batches: HashMap<BatchId, Holdings>,
    /// The batches that serve each dataset. The last is preferred.
    served: HashMap<Id, Vec<BatchId>>,
    pub lost: HashSet<Id>,
    pub tasks: HashMap<Id, Commit>,
    /// Commits on their way to the journal.
    pub claims: HashMap<Id, BatchId>,
    /// The memory that manifests take.
    pub weight: usize,
    pub watchers: HashMap<Key, Vec<mpsc::UnboundedSender<Key>>>,
}

impl Ledger {
    pub fn dataset(&self, id: Id) -> Option<&Replica> {
        self.batches.get(self.served.get(&id)?.last()?)?.replicas.get(&id)
    }

    pub fn holdings(&mut self, batch: BatchId) -> &mut Holdings {
        self.batches.entry(batch).or_default()
    }

    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Commit(commit, outputs) => {
                let task = commit.task;
                self.claims.remove(&task);
                if let Entry::Vacant(first) = self.tasks.entry(task) {
                    first.insert(commit);
                    outputs.into_iter().for_each(|(id, replica)| self.add(id, replica, false));
                    self.announce(Key::Task(task));
                }
            }
            // A copy goes before a local output, which may be that of a backup that lost elsewhere.
            Record::Arrival(id, replica) => self.add(id, replica, true),
            Record::Note(batch, id, note) => {
                let holdings = self.holdings(batch);
                holdings.notes.entry(id).or_default().push(note.clone());
                if let Note::Delivered { size, .. } = note
                    && !holdings.released.contains(&id)
                {
                    holdings.stored_bytes += size;
                    holdings.stored_bytes -= holdings.delivered.insert(id, size).unwrap_or(0);
                    holdings.publish();
                }
            }
            Record::Log { .. } => {}
            Record::Released(batch, ids) => ids.into_iter().for_each(|id| self.remove(batch, id)),
            Record::Lost(id, upload) => {
                if self.holdings(upload.batch).replicas.get(&id).is_some_and(|held| held.upload == upload) {
                    self.lose(upload.batch, id);
                }
            }
            Record::Dropped(batch) => {
                let ids: Vec<Id> = self.holdings(batch).replicas.keys().copied().collect();
                for id in ids {
                    self.lose(batch, id);
                    self.remove(batch, id);
                }
                self.batches.remove(&batch);
            }
        }
    }

    /// Stops serving these datasets of a batch, now or whenever they arrive, and marks them for deletion.
    pub fn release(&mut self, batch: BatchId, ids: &BTreeSet<Id>) {
        let holdings = self.holdings(batch);
        let fresh: Vec<Id> = ids.iter().copied().filter(|&id| holdings.released.insert(id)).collect();
        let held = |id: &&Id| holdings.replicas.contains_key(id) || holdings.delivered.contains_key(id);
        let due: Vec<Id> = fresh.iter().filter(held).copied().collect();
        holdings.due.extend(&due);
        holdings.publish();
        for id in due {
            self.withdraw(batch, id);
        }
    }

    fn add(&mut self, id: Id, replica: Replica, preferred: bool) {
        let batch = replica.upload.batch;
        if self.holdings(batch).replicas.contains_key(&id) {
            return;
        }
        self.weight += replica.weight as usize;
        let holdings = self.holdings(batch);
        holdings.stored_bytes += replica.size;
        holdings.replicas.insert(id, replica);
        let released = holdings.released.contains(&id);
        holdings.due.extend(released.then_some(id));
        holdings.publish();
        if !released {
            let servers = self.served.entry(id).or_default();
            servers.insert(if preferred { servers.len() } else { 0 }, batch);
            self.lost.remove(&id);
            self.announce(Key::Dataset(id));
        }
    }

    /// Returns whether the batch was serving the dataset.
    fn withdraw(&mut self, batch: BatchId, id: Id) -> bool {
        let Some(servers) = self.served.get_mut(&id).filter(|servers| servers.contains(&batch)) else {
            return false;
        };
        servers.retain(|&server| server != batch);
        if servers.is_empty() {
            self.served.remove(&id);
        }
        self.announce(Key::Dataset(id));
        true
    }

    fn lose(&mut self, batch: BatchId, id: Id) {
        if self.withdraw(batch, id) && self.dataset(id).is_none() {
            self.lost.insert(id);
        }
    }

    fn remove(&mut self, batch: BatchId, id: Id) {
        self.withdraw(batch, id);
        let holdings = self.holdings(batch);
        let (size, weight) =
            holdings.replicas.remove(&id).map_or((0, 0), |replica| (replica.size, replica.weight));
        holdings.stored_bytes -= size + holdings.delivered.remove(&id).unwrap_or(0);
        holdings.due.remove(&id);
        holdings.publish();
        self.weight -= weight as usize;
    }

    fn announce(&mut self, key: Key) {
        if let Some(watchers) = self.watchers.get_mut(&key) {
            watchers.retain(|watcher| watcher.send(key).is_ok());
        }
    }
}

/// API types leave out empty fields, which postcard cannot read back.
mod as_json {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    pub fn serialize<S: Serializer>(value: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&serde_json::to_string(value).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, T: de::DeserializeOwned, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}
