//! Keeps a run within the room that it has in each store.
//!
//! Writes are let in strictly in planned order. The plan shows that this order fits, so it cannot deadlock
//! unless datasets turn out larger than planned; then the run plans again with their real sizes. A task
//! waits for the room of its outputs before it starts, so in a tight store a run is slower than its plan.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Run;
use super::batch::{Life, State, Work};
use super::progress::ItemRef;
use super::record::{index_of, output_id};
use crate::api::Id;
use crate::model::{DatasetId, SiteId};

/// What a run has done about a full store.
#[derive(Default)]
pub(super) struct Room {
    /// It keeps no more data for a retry or for later runs.
    pub is_short: bool,
    let_in: Option<ItemRef>,
}

/// Bytes that an open item will add to a store.
struct Write {
    item: ItemRef,
    /// When the plan has them take room.
    time: f64,
    bytes: u64,
    /// What a task reads. The plan may free that at the moment when it stores the outputs.
    replaces: u64,
    running: bool,
}

impl Run {
    /// The open items that must wait for room in their store.
    pub(super) fn without_room(&self) -> FxHashSet<ItemRef> {
        let mut barred = FxHashSet::default();
        for site in (0..self.sites.len()).filter(|&site| self.problem.sites[site].capacity.is_some()) {
            let (room, writes) = (self.granted_bytes(site), self.writes(site));
            let running = writes.iter().filter(|write| write.running).map(|write| write.bytes);
            let mut used = running.fold(self.stored_bytes(site), u64::saturating_add);
            let mut full = false;
            for (place, write) in writes.iter().enumerate().filter(|(_, write)| !write.running) {
                used = used.saturating_add(write.bytes);
                full |= used.saturating_sub(if place == 0 { write.replaces } else { 0 }) > room;
                if full && self.room.let_in != Some(write.item) {
                    barred.insert(write.item);
                }
            }
        }
        barred
    }

    /// The bytes that the run has in a store, counting released ones until the agent has dropped them.
    pub(super) fn stored_bytes(&self, site: SiteId) -> u64 {
        let mut stored = FxHashSet::<Id>::default();
        for batch in
            self.record.batches.iter().filter(|batch| batch.site == site && batch.life == Life::Exists)
        {
            let done = batch.items.iter().filter(|item| item.state == State::Done);
            let kept = |id: &Id| !batch.link.freed.contains(id) && !self.has_lent(site, *id);
            match batch.work {
                Work::Tasks(_) => stored.extend(
                    done.flat_map(|item| {
                        self.problem.tasks[item.index()].outputs.iter().map(|&data| output_id(item.id, data))
                    })
                    .filter(kept),
                ),
                Work::Copy { .. } | Work::Result | Work::Loan { .. } => {
                    stored.extend(done.map(|item| item.id).filter(kept))
                }
                Work::Source | Work::Offer | Work::Image(_) => {}
            }
        }
        self.bytes_of(stored.into_iter().map(index_of))
    }

    /// The bytes that open items will add to a store.
    pub(super) fn coming_bytes(&self, site: SiteId) -> u64 {
        self.writes(site).iter().fold(0, |sum, write| sum.saturating_add(write.bytes))
    }

    fn bytes_of(&self, datasets: impl IntoIterator<Item = DatasetId>) -> u64 {
        datasets.into_iter().fold(0, |sum, dataset| sum.saturating_add(self.problem.datasets[dataset].size))
    }

    fn writes(&self, site: SiteId) -> Vec<Write> {
        let mut writes = Vec::new();
        for (index, batch) in self.record.batches.iter().enumerate().filter(|(_, batch)| batch.site == site) {
            for (position, item) in batch.open() {
                let (time, written, read) = match batch.work {
                    Work::Tasks(_) => {
                        let task = &self.problem.tasks[item.index()];
                        (item.end, task.outputs.clone(), &task.inputs[..])
                    }
                    Work::Copy { .. } => (item.start, vec![item.index()], &[][..]),
                    _ => continue,
                };
                let stored = read
                    .iter()
                    .copied()
                    .filter(|&input| self.problem.datasets[input].source_site() != Some(site));
                let (replaces, running) = (self.bytes_of(stored), item.is_running());
                let time = if batch.epoch == self.record.epoch { time } else { f64::NEG_INFINITY };
                writes.push((Write { item: (index, position), time, bytes: 0, replaces, running }, written));
            }
        }
        writes.sort_by(|a, b| a.0.time.total_cmp(&b.0.time));
        // A backup writes what its primary does.
        let mut counted = FxHashSet::default();
        let sized = writes.into_iter().map(|(write, written)| {
            let new = written
                .into_iter()
                .filter(|&data| !self.progress.present.contains(data, site) && counted.insert(data));
            Write { bytes: self.bytes_of(new), ..write }
        });
        sized.filter(|write| write.bytes > 0).collect()
    }

    /// Nothing can move for want of room. Once the stores have caught up, data kept for a retry goes first. If
    /// datasets have outgrown their estimates, only a new plan can help. Otherwise the plan counts on writing
    /// and freeing at the same moment, as for its last results, and the first write is let in.
    pub(super) fn make_room(&mut self, barred: &FxHashSet<ItemRef>) {
        let (batches, Some(adopted)) = (&self.record.batches, &self.record.plan) else { return };
        if !batches.iter().all(|batch| batch.is_acknowledged()) || self.grant.answers != Some(self.claim()) {
            return;
        }
        self.wake = self.now;
        let outgrown = adopted.plan.replicas.iter().zip(&adopted.sizes).find(|&(replica, &planned)| {
            let data = &self.problem.datasets[replica.dataset];
            !data.guessed
                && data.size > planned
                && barred.iter().any(|&(batch, _)| batches[batch].site == replica.site)
        });
        if !std::mem::replace(&mut self.room.is_short, true) {
        } else if let Some((replica, _)) = outgrown {
            let (dataset, site) =
                (&self.problem.datasets[replica.dataset].name, &self.problem.sites[replica.site].name);
            self.planning.insist(format!(
                "dataset {dataset:?} has outgrown its estimate, and the store of {site} is full"
            ));
        } else {
            let sites = barred.iter().map(|&(batch, _)| batches[batch].site).sorted().dedup();
            let writes =
                sites.flat_map(|site| self.writes(site)).filter(|write| barred.contains(&write.item));
            self.room.let_in = writes.min_by(|a, b| a.time.total_cmp(&b.time)).map(|write| write.item);
        }
    }
}
