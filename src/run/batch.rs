//! A TaskBinding or DatasetReplica, as the run keeps it: what it holds, what is wanted, and what was seen.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::record::index_of;
use crate::api::{Id, IdSet, Offer, Orders, Report};
use crate::model::{PoolId, SiteId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchKind {
    Tasks,
    Datasets,
}

impl BatchKind {
    pub const ALL: [Self; 2] = [Self::Tasks, Self::Datasets];
}

/// A batch as it is in its cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub name: String,
    pub generation: i64,
    pub orders: Orders,
    pub report: Arc<Report>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Batch {
    pub site: SiteId,
    pub work: Work,
    /// The plan that it belongs to, or 0 if it came before the first.
    pub epoch: u32,
    pub items: Vec<Item>,
    pub orders: Orders,
    pub report: Arc<Report>,
    pub life: Life,
    #[serde(skip)]
    pub link: Link,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Work {
    Tasks(Placement),
    Source,
    /// The origin's side of the copy batch that comes next.
    Offer,
    Copy {
        from: SiteId,
    },
    Result,
    /// Datasets that an earlier run keeps at the site. `ids` are that run's, in the order of the items.
    Loan {
        lender: String,
        ids: Vec<Id>,
    },
    /// Finds out what a tag names. Its one item is an output of a task that has the tag.
    Image(Placement),
}

/// An instance: a pool, and one of its `maxInstances` places. Leases that follow each other share a place, so
/// the agent, which never overfills an instance, keeps the run within its claim.
pub(super) type Slot = (PoolId, u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Placement {
    pub slot: Slot,
    /// An index into the plan's leases.
    pub lease: usize,
    /// When the plan needs its first pod, start-up of the instance included.
    pub opens: f64,
    pub lanes: u32,
    /// The memory that each lane requests.
    pub memory: u64,
    pub patience: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Life {
    #[default]
    Planned,
    Exists,
    /// Someone else deleted it, and its data with it.
    Gone,
}

/// A task or a dataset in a batch, with its planned times.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Item {
    pub id: Id,
    pub start: f64,
    pub end: f64,
    /// For a task: its place in the plan, and the seconds of it that are staging.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<(u32, f32)>,
    /// For a copy: the plan starts it later than it could.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub put_off: bool,
    #[serde(skip)]
    pub state: State,
    #[serde(skip)]
    pub held: bool,
    #[serde(skip)]
    pub revoked: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum State {
    #[default]
    Waiting,
    /// Since this time on the run's clock, as far as the hub saw.
    Running(f64),
    Done,
    Failed,
}

/// How far the cluster has followed the orders. None of it outlives the process.
#[derive(Clone, Debug, Default)]
pub(super) struct Link {
    pub seen: Option<Arc<Sighting>>,
    /// When the newest report came.
    pub heard_at: Option<f64>,
    /// An earlier hub may have created the batch, and its site has not been listed since.
    pub unconfirmed: bool,
    /// The batch should exist by now.
    pub due: bool,
    /// The orders have changed since they got their serial.
    pub changed: Option<Urgency>,
    pub sent_at: Option<f64>,
    pub sent_serial: u64,
    pub resends: u32,
    /// The released datasets that the agent has dropped.
    pub freed: IdSet,
    pub stall: Option<super::stalls::Stall>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    Lazy,
    Prompt,
}

pub(super) fn index_in_name(name: &str) -> Option<usize> {
    name.rsplit('-').next()?.parse().ok()
}

impl Item {
    pub fn new(id: Id, start: f64, end: f64) -> Self {
        Self { id, start, end, ..Self::default() }
    }

    pub fn index(&self) -> usize {
        index_of(self.id)
    }

    pub fn rank(&self) -> u32 {
        self.run.map_or(0, |(rank, _)| rank)
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running(_))
    }

    /// Whether it is still to be done.
    pub fn is_open(&self) -> bool {
        !self.revoked && matches!(self.state, State::Waiting | State::Running(_))
    }
}

impl Batch {
    pub fn new(site: SiteId, work: Work, epoch: u32, items: Vec<Item>) -> Self {
        let (orders, report, life, link) = Default::default();
        Self { site, work, epoch, items, orders, report, life, link }
    }

    pub fn kind(&self) -> BatchKind {
        if self.pods().is_some() { BatchKind::Tasks } else { BatchKind::Datasets }
    }

    /// Whether the run pays for storing what the batch has. A source is the user's, and a loan the lender's.
    pub fn owns_its_data(&self) -> bool {
        !matches!(self.work, Work::Source | Work::Loan { .. })
    }

    /// Where its pods go, whether or not they run tasks.
    pub fn pods(&self) -> Option<&Placement> {
        match &self.work {
            Work::Tasks(placement) | Work::Image(placement) => Some(placement),
            _ => None,
        }
    }

    pub fn placement(&self) -> Option<&Placement> {
        match &self.work {
            Work::Tasks(placement) => Some(placement),
            _ => None,
        }
    }

    /// The items that are still to be done, with their positions.
    pub fn open(&self) -> impl Iterator<Item = (usize, &Item)> {
        self.items.iter().enumerate().filter(|(_, item)| item.is_open())
    }

    /// Whether the agent has acted on the newest orders, so that its report accounts for them.
    pub fn is_acknowledged(&self) -> bool {
        match (self.life, &self.link.seen) {
            (Life::Planned, _) => self.link.sent_at.is_none() && !self.link.unconfirmed,
            (Life::Gone, _) => true,
            (Life::Exists, seen) => seen.as_ref().is_some_and(|seen| {
                self.link.changed.is_none()
                    && seen.orders.serial == self.orders.serial
                    && seen.report.observed_generation == seen.generation
            }),
        }
    }

    /// Whether nothing of it runs, or will.
    pub fn is_settled(&self) -> bool {
        self.is_acknowledged() && (self.life != Life::Exists || self.report.settled)
    }

    /// Whether it may have a pod, as far as the last report tells.
    pub fn may_have_pods(&self) -> bool {
        match self.life {
            Life::Planned => self.link.sent_at.is_some(),
            Life::Exists => !self.report.settled,
            Life::Gone => false,
        }
    }

    pub fn hold(&mut self, position: usize, held: bool) {
        let item = &mut self.items[position];
        if std::mem::replace(&mut item.held, held) != held {
            let _ = if held { self.orders.held.insert(item.id) } else { self.orders.held.remove(&item.id) };
            self.change(Urgency::Prompt);
        }
    }

    pub fn revoke(&mut self, position: usize) {
        let item = &mut self.items[position];
        if !std::mem::replace(&mut item.revoked, true) {
            self.orders.revoked.insert(item.id);
            self.change(if self.work == Work::Offer { Urgency::Lazy } else { Urgency::Prompt });
        }
    }

    /// Revokes the open items for which `unwanted` holds.
    pub fn revoke_open(&mut self, unwanted: impl Fn(&Item) -> bool) {
        for position in 0..self.items.len() {
            if self.items[position].is_open() && unwanted(&self.items[position]) {
                self.revoke(position);
            }
        }
    }

    pub fn release(&mut self, dataset: Id, urgency: Urgency) {
        if self.orders.released.insert(dataset) {
            self.change(urgency);
        }
    }

    pub fn pass_offer(&mut self, offer: &Offer) {
        if self.orders.offer.as_ref().is_none_or(|known| known.sequence < offer.sequence) {
            self.orders.offer = Some(offer.clone());
            self.change(Urgency::Prompt);
        }
    }

    fn change(&mut self, urgency: Urgency) {
        self.link.changed = self.link.changed.max(Some(urgency));
    }

    /// Takes in how the batch is in its cluster, and says whether there is a new report.
    pub fn see(&mut self, sighting: Option<&Arc<Sighting>>, now: f64) -> bool {
        self.link.unconfirmed = false;
        let Some(sighting) = sighting else {
            if self.life == Life::Exists {
                (self.life, self.link.seen) = (Life::Gone, None);
                self.revoke_open(|_| true);
            }
            return false;
        };
        let known = self.link.seen.as_ref();
        if known.is_some_and(|known| Arc::ptr_eq(known, sighting) || sighting.generation < known.generation) {
            return false;
        }
        self.link.seen = Some(sighting.clone());
        if self.life == Life::Planned {
            self.life = Life::Exists;
        }
        self.merge_orders(&sighting.orders);
        if sighting.report.observed_generation == sighting.generation {
            self.link.freed.clone_from(&sighting.orders.released);
        }
        let newer = sighting.report.sequence > self.report.sequence;
        if newer {
            (self.report, self.link.heard_at) = (sighting.report.clone(), Some(now));
            self.read_report(now);
        }
        newer
    }

    /// An earlier hub may have given orders that it did not live to save. What it revoked or released stays so.
    fn merge_orders(&mut self, seen: &Orders) {
        if seen.serial > self.orders.serial {
            self.orders.serial = seen.serial;
            self.orders.revoked.extend(seen.revoked.iter());
            self.orders.released.extend(seen.released.iter());
            seen.offer.iter().for_each(|offer| self.pass_offer(offer));
            self.read_orders();
        }
        if seen.serial == self.orders.serial {
            self.link.resends = 0;
            if self.link.changed.is_none() && *seen != self.orders {
                self.change(Urgency::Prompt);
            }
        }
    }

    /// Fills in what is not stored.
    pub fn restore(&mut self) {
        self.link.unconfirmed = self.life == Life::Planned;
        self.read_orders();
        self.read_report(f64::NAN);
    }

    fn read_orders(&mut self) {
        for item in &mut self.items {
            (item.held, item.revoked) =
                (self.orders.held.contains(&item.id), self.orders.revoked.contains(&item.id));
        }
    }

    /// `now` is NaN for a stored report, whose running items are taken to have started as planned.
    fn read_report(&mut self, now: f64) {
        let Report { done, failed, running, .. } = &*self.report;
        let failed = failed.iter().map(|failed| (failed.id, State::Failed));
        let ended: FxHashMap<_, _> = failed.chain(done.iter().map(|done| (done.id, State::Done))).collect();
        for item in &mut self.items {
            item.state = match (ended.get(&item.id), running.contains(&item.id), item.state) {
                (Some(&state), ..) => state,
                (None, true, State::Running(since)) => State::Running(since),
                (None, true, _) => State::Running(if now.is_nan() { item.start } else { now }),
                (None, false, _) => State::Waiting,
            };
        }
    }
}
