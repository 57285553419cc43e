//! The datasets on the pod's disk. Each is fetched once, stays while a job uses it, and goes when the agent says
//! that no task will, or when its space is needed.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::api::Id;
use crate::worker::layout::{self, Scratch};
use crate::worker::stream::File;

struct Entry {
    path: PathBuf,
    size: u64,
    /// The jobs that read or write it.
    users: usize,
    /// It goes with its last user.
    unwanted: bool,
    /// Since when it is being fetched, and what stops that.
    fetch: Option<(Instant, DropGuard)>,
    /// How long the fetch took, until a job has counted that as its own.
    staging: Duration,
}

impl Drop for Entry {
    fn drop(&mut self) {
        discard(std::mem::take(&mut self.path));
    }
}

/// Removes a tree in the background.
pub fn discard(path: PathBuf) {
    tokio::task::spawn_blocking(move || {
        if let Err(error) = layout::remove(&path) {
            tracing::warn!(?path, "cannot remove staged data: {error}");
        }
    });
}

pub struct Cache {
    scratch: Scratch,
    entries: FxHashMap<Id, Entry>,
    used: u64,
    serial: u64,
    pub budget: u64,
}

impl Cache {
    pub fn new(scratch: Scratch) -> Self {
        Self { scratch, entries: FxHashMap::default(), used: 0, serial: 0, budget: u64::MAX }
    }

    /// Whether `inputs` fit beside what is in use. Unused datasets make way.
    pub fn make_room(&mut self, inputs: &[File]) -> bool {
        let missing = inputs.iter().filter(|input| !self.entries.contains_key(&input.dataset));
        let needed: u64 = missing.filter_map(|input| input.stored).sum();
        if needed > 0 && self.used.saturating_add(needed) > self.budget {
            let own: rustc_hash::FxHashSet<_> = inputs.iter().map(|input| input.dataset).collect();
            let mut unused: Vec<_> = (self.entries.iter())
                .filter(|(id, entry)| entry.users == 0 && !own.contains(id))
                .map(|(&id, entry)| (entry.size, id))
                .collect();
            unused.sort_unstable();
            while self.used.saturating_add(needed) > self.budget {
                let Some((_, largest)) = unused.pop() else { return false };
                self.remove(largest);
            }
        }
        true
    }

    /// Holds an input. If it has to be fetched, this says where to, and gives a token that calls the fetch off.
    pub fn read(&mut self, input: &File) -> Option<(PathBuf, CancellationToken)> {
        if let Some(entry) = self.entries.get_mut(&input.dataset) {
            entry.users += 1;
            return None;
        }
        let token = CancellationToken::new();
        let entry = self.insert(input.dataset, input.stored.unwrap_or(0));
        entry.fetch = Some((Instant::now(), token.clone().drop_guard()));
        Some((entry.path.clone(), token))
    }

    /// Holds the place of an output. One that the store has already is kept apart, as readers get the store's.
    pub fn write(&mut self, output: &File) -> PathBuf {
        match output.stored {
            None => self.insert(output.dataset, 0).path.clone(),
            Some(_) => self.new_path(output.dataset),
        }
    }

    fn new_path(&mut self, dataset: Id) -> PathBuf {
        self.serial += 1;
        self.scratch.dataset(dataset, self.serial)
    }

    fn insert(&mut self, dataset: Id, size: u64) -> &mut Entry {
        self.remove(dataset);
        self.used += size;
        let path = self.new_path(dataset);
        let entry = Entry { path, size, users: 1, unwanted: false, fetch: None, staging: Duration::ZERO };
        self.entries.entry(dataset).or_insert(entry)
    }

    pub fn set_size(&mut self, dataset: Id, size: u64) {
        if let Some(entry) = self.entries.get_mut(&dataset) {
            self.used = self.used - std::mem::replace(&mut entry.size, size) + size;
        }
    }

    pub fn fetched(&mut self, dataset: Id) {
        if let Some(entry) = self.entries.get_mut(&dataset) {
            entry.staging = entry.fetch.take().map(|(since, _)| since.elapsed()).unwrap_or_default();
        }
    }

    pub fn is_fetching(&self, dataset: Id) -> bool {
        self.entries.get(&dataset).is_some_and(|entry| entry.fetch.is_some())
    }

    pub fn path(&self, dataset: Id) -> Option<&PathBuf> {
        self.entries.get(&dataset).map(|entry| &entry.path)
    }

    pub fn take_staging_time(&mut self, dataset: Id) -> Duration {
        self.entries.get_mut(&dataset).map(|entry| std::mem::take(&mut entry.staging)).unwrap_or_default()
    }

    pub fn release(&mut self, dataset: Id) {
        let Some(entry) = self.entries.get_mut(&dataset) else { return };
        entry.users = entry.users.saturating_sub(1);
        if entry.users == 0 && (entry.unwanted || entry.fetch.is_some()) {
            self.remove(dataset);
        }
    }

    pub fn evict(&mut self, dataset: Id) {
        match self.entries.get_mut(&dataset) {
            Some(entry) if entry.users > 0 => entry.unwanted = true,
            _ => self.remove(dataset),
        }
    }

    pub fn remove(&mut self, dataset: Id) {
        self.used -= self.entries.remove(&dataset).map_or(0, |entry| entry.size);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(dataset: Id, size: u64) -> File {
        File { dataset, stored: Some(size), name: dataset.to_string() }
    }

    #[tokio::test]
    async fn only_unused_data_makes_way() {
        let directory = tempfile::tempdir().unwrap();
        let mut cache = Cache::new(Scratch(directory.path().into()));
        cache.budget = 100;
        assert!(cache.read(&file(1, 60)).is_some());
        cache.fetched(1);
        assert!(!cache.make_room(&[file(2, 60)]));
        cache.release(1);
        assert!(cache.make_room(&[file(1, 60), file(3, 40)]));
        assert!(cache.path(1).is_some());
        assert!(cache.make_room(&[file(2, 60)]));
        assert!(cache.path(1).is_none());
    }

    #[tokio::test]
    async fn a_dataset_is_fetched_once_and_evicted_after_its_last_user() {
        let directory = tempfile::tempdir().unwrap();
        let mut cache = Cache::new(Scratch(directory.path().into()));
        assert!(cache.read(&file(1, 5)).is_some());
        assert!(cache.read(&file(1, 5)).is_none());
        cache.fetched(1);
        cache.evict(1);
        cache.release(1);
        assert!(cache.path(1).is_some());
        cache.release(1);
        assert!(cache.path(1).is_none());
    }
}
