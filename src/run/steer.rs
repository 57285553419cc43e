//! Follows the plan: opens batches when they are due, holds items back, and drops what is no longer needed.
//!
//! Agents start whatever can start, so most items need no order at all. The plan's clock matters only where
//! starting early would cost money or take another task's place. That clock jumps forward whenever the run is
//! ahead of it, so a generous estimate never makes a run wait.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Run;
use super::batch::{Batch, Item, Life, Slot, State, Urgency, Work};
use super::progress::{Home, ItemRef, Progress, TaskState};
use super::record::index_of;
use crate::model::EPSILON;

/// A task that is planned to take less is not worth keeping in order.
const LONG_TASK_IN_POD_STARTS: f64 = 3.0;

/// What may go ahead at one time on the plan's clock.
#[derive(Default)]
struct Traffic {
    holds: Vec<(ItemRef, bool)>,
    due: Vec<usize>,
    /// Whether anything is running, or free to.
    moving: bool,
    /// The next time at which the clock alone changes something.
    next: Option<f64>,
    /// The next time at which the clock alone lets something start.
    next_start: Option<f64>,
}

impl Traffic {
    fn wait_until(&mut self, time: f64, could_start: bool) {
        let earliest = |known: Option<f64>| Some(known.map_or(time, |known| known.min(time)));
        self.next = earliest(self.next);
        if could_start {
            self.next_start = earliest(self.next_start);
        }
    }
}

impl Run {
    pub(super) fn steer(&mut self) {
        if self.progress.gap.is_none() {
            if !self.progress.unwanted.is_empty() {
                for (batch, position) in std::mem::take(&mut self.progress.unwanted) {
                    self.record.batches[batch].revoke(position);
                }
                self.progress = Progress::of(self);
            }
            let for_retry = !self.room.is_short;
            self.release_unneeded(
                |state| state == TaskState::Deferred || (for_retry && state.is_abandoned()),
                true,
            );
        }
        self.pass_offers();
        let Some(mut clock) = self.advance_clock() else { return };

        let without_room = self.without_room();
        let mut traffic = self.survey(clock, &without_room);
        if let Some(time) = traffic.next_start.filter(|_| !traffic.moving) {
            // A copy that goes early gains no time for the tasks, nor does a pod on an instance that starts now
            // or has started. An instance that starts early does.
            let batches = &self.record.batches;
            let slot = |batch: usize| batches[batch].placement().map(|placement| placement.slot);
            let underway =
                batches.iter().positions(|batch| batch.is_underway() && batch.open().next().is_some());
            let started = underway.chain(traffic.due).filter_map(slot).collect_vec();
            traffic = self.survey(time, &without_room);
            if traffic.due.iter().filter_map(|&batch| slot(batch)).any(|slot| !started.contains(&slot)) {
                clock = time;
            }
        }
        if let Some(adopted) = &mut self.record.plan {
            adopted.ahead = clock - self.now;
        }
        if let Some(time) = traffic.next {
            self.reached(self.now + time - clock);
        }
        for ((batch, position), held) in traffic.holds {
            self.record.batches[batch].hold(position, held);
        }
        for batch in traffic.due {
            self.record.batches[batch].link.due = true;
        }
        if !traffic.moving && !without_room.is_empty() {
            self.make_room(&without_room);
        }
    }

    /// The time on the plan's clock, or `None` while other runs leave no room for the plan.
    fn advance_clock(&mut self) -> Option<f64> {
        let (epoch, adopted) = (self.record.epoch, self.record.plan.as_mut()?);
        if !adopted.granted {
            if self.grant.epoch != epoch || self.grant.waiting_for.is_some() {
                return None;
            }
            (adopted.granted, adopted.ahead) = (true, adopted.from - self.now);
            self.unsaved = true;
        }
        let bindings =
            self.record.batches.iter().filter(|batch| batch.epoch == epoch && batch.placement().is_some());
        let done = bindings.flat_map(|batch| &batch.items).filter(|item| item.state == State::Done);
        Some(done.fold(self.now + adopted.ahead, |clock, item| clock.max(item.end)))
    }

    fn survey(&self, clock: f64, without_room: &rustc_hash::FxHashSet<ItemRef>) -> Traffic {
        let (batches, lead) = (&self.record.batches, self.policy.pod_start);
        let has_come = |time: f64| time - lead <= clock + EPSILON;
        let blockers = self.first_blocked();
        // A pod starts ahead of its inputs only while the work before it keeps to the plan.
        let timed = batches.iter().filter(|batch| matches!(batch.work, Work::Tasks(_) | Work::Copy { .. }));
        let first_end = timed.flat_map(Batch::open).map(|(_, item)| item.end).fold(f64::INFINITY, f64::min);

        let mut traffic = Traffic::default();
        for (index, batch) in batches.iter().enumerate() {
            let opens = batch.placement().map(|placement| placement.opens).filter(|_| !batch.is_underway());
            let is_open = opens.is_none_or(has_come);
            let (mut any, mut any_free) = (false, false);
            for (position, item) in batch.open().filter(|_| batch.work != Work::Offer) {
                let ready = self.can_start(batch, position);
                let barred =
                    without_room.contains(&(index, position)) || self.waits_for_other_site(batch, item);
                let early = !item.is_running()
                    && !has_come(item.start)
                    && self.keeps_its_time(batch, item, &blockers);
                if early {
                    traffic.wait_until(item.start - lead, ready && !barred);
                }
                traffic.holds.push(((index, position), barred || early));
                any = true;
                any_free |= item.is_running() || (ready && !barred && !early);
            }
            traffic.moving |= any_free && is_open;
            let on_time = opens.is_none_or(|opens| opens - lead <= first_end + EPSILON);
            match opens {
                _ if !any => {}
                _ if is_open && (any_free || on_time) => traffic.due.push(index),
                Some(opens) if !is_open => traffic.wait_until(opens - lead, any_free),
                _ => {}
            }
            if any && matches!(batch.work, Work::Copy { .. }) {
                traffic.due.push(index - 1);
            }
        }
        traffic
    }

    fn can_start(&self, batch: &Batch, position: usize) -> bool {
        match batch.work {
            Work::Tasks(_) => {
                self.progress.is_ready(&self.problem, batch.items[position].index(), batch.site)
            }
            _ => {
                let (site, mut datasets) = self.reads(batch, position);
                datasets.all(|dataset| self.progress.present.contains(dataset, site))
            }
        }
    }

    /// An agent sees only the commits at its own site.
    fn waits_for_other_site(&self, batch: &Batch, item: &Item) -> bool {
        let Progress { tasks, homes, .. } = &self.progress;
        batch.placement().is_some()
            && (self.problem.tasks[item.index()].after.iter())
                .any(|&other| tasks[other] != TaskState::Succeeded && homes[other] != Home::One(batch.site))
    }

    /// For each instance, the rank of its first task that cannot start yet.
    fn first_blocked(&self) -> FxHashMap<Slot, u32> {
        let mut first = FxHashMap::default();
        for batch in self.record.batches.iter().filter(|batch| batch.epoch == self.record.epoch) {
            let Some(placement) = batch.placement() else { continue };
            let blocked = |(position, item): &(usize, &Item)| {
                !(item.is_running() || (batch.is_underway() && self.can_start(batch, *position)))
            };
            if let Some((_, item)) = batch.open().find(blocked) {
                let rank = first.entry(placement.slot).or_insert(u32::MAX);
                *rank = item.rank().min(*rank);
            }
        }
        first
    }

    /// Whether an item must not start before its planned time: a long task that would take the place of an
    /// earlier one, or a copy that the plan puts off to spare an uplink or a store.
    fn keeps_its_time(&self, batch: &Batch, item: &Item, blockers: &FxHashMap<Slot, u32>) -> bool {
        batch.epoch == self.record.epoch
            && match &batch.work {
                Work::Tasks(placement) => {
                    !self.problem.tasks[item.index()].guessed
                        && item.end - item.start >= LONG_TASK_IN_POD_STARTS * self.policy.pod_start
                        && blockers.get(&placement.slot).is_some_and(|&first| first < item.rank())
                }
                Work::Copy { .. } => item.put_off,
                _ => false,
            }
    }

    /// Hands each offer to its copy, and withdraws what the copy no longer needs.
    pub(super) fn pass_offers(&mut self) {
        for index in 1..self.record.batches.len() {
            let [offer, copy] = &mut self.record.batches[index - 1..=index] else { continue };
            if offer.work == Work::Offer {
                for position in (0..copy.items.len()).filter(|&position| !copy.items[position].is_open()) {
                    offer.revoke(position);
                }
                if let Some(page) = offer.report.offer.as_ref().filter(|_| copy.open().next().is_some()) {
                    copy.pass_offer(page);
                }
            }
        }
    }

    /// Releases what attempts wrote that have since been replaced.
    pub(super) fn release_replaced(&mut self) {
        for stale in self.progress.holdings.iter().filter(|holding| !holding.current) {
            if !self.keeps(stale) {
                self.record.batches[stale.batch].release(stale.id, Urgency::Lazy);
            }
        }
    }

    /// Releases replicas, but for those that open items read, if `for_open_items`, and one of each dataset
    /// that a retry would need because a reader is in a state that `may_retry`.
    pub(super) fn release_unneeded(&mut self, may_retry: impl Fn(TaskState) -> bool, for_open_items: bool) {
        let Progress { holdings, needed, tasks, delivered, .. } = &self.progress;
        let mut replicas = vec![0u32; self.problem.datasets.len()];
        holdings
            .iter()
            .filter(|holding| holding.current)
            .for_each(|holding| replicas[index_of(holding.id)] += 1);
        for holding in holdings {
            if self.keeps(holding) {
                continue;
            }
            let (dataset, data) = (index_of(holding.id), &self.problem.datasets[index_of(holding.id)]);
            if holding.current {
                let undelivered =
                    data.is_result() && delivered[dataset].is_none() && may_retry(TaskState::Failed);
                let is_last = replicas[dataset] == 1 && data.source.is_none();
                // A loan cannot be taken again once the readers exist.
                let awaits_list = matches!(self.record.batches[holding.batch].work, Work::Loan { .. })
                    && data.readers.iter().any(|&task| tasks[task] == TaskState::Deferred);
                if (for_open_items && (awaits_list || needed.contains(dataset, holding.site)))
                    || (is_last && (undelivered || data.readers.iter().any(|&task| may_retry(tasks[task]))))
                {
                    continue;
                }
                replicas[dataset] -= 1;
            }
            let awaited = self.problem.sites[holding.site].capacity.is_some();
            self.record.batches[holding.batch]
                .release(holding.id, if awaited { Urgency::Prompt } else { Urgency::Lazy });
        }
    }
}

impl Batch {
    /// Whether it exists or has been asked for.
    fn is_underway(&self) -> bool {
        self.life != Life::Planned || self.link.due
    }
}
