//! The papers' view of the builder: a fixed list of slots, each an instance that could be leased.

use std::ops::Range;
use std::sync::OnceLock;

use super::builder::{InstanceId, Outcome, Route, Schedule, Timing};
use super::{Context, Refusal};
use crate::model::{DatasetId, EPSILON, Plan, PoolId, SiteId, TaskId};

/// An index into [`Slots`].
pub type SlotId = usize;

/// Pools offer fewer slots than they could, if there would be more than this in all.
const MOST_SLOTS: usize = 1 << 20;
/// The runs of one task, backups included, that a pool has slots for.
const MOST_RUNS: usize = 3;
/// How many changes of an instance's load back a task may look for a gap.
const LOOKBACK: usize = 2048;

/// Every slot, by pool. A pool's open leases are its first slots.
pub struct Slots<'a> {
    pub cx: &'a Context<'a>,
    pool_of: Vec<PoolId>,
    of_pool: Vec<Range<SlotId>>,
    /// The slot of each open lease.
    open: Vec<SlotId>,
    /// For each class of tasks.
    eligible: Vec<OnceLock<Vec<SlotId>>>,
}

impl<'a> Slots<'a> {
    pub fn new(cx: &'a Context<'a>) -> Self {
        let most = cx.tasks.len().max(MOST_RUNS).min(MOST_SLOTS / cx.limits.len().max(1)).max(1);
        let (mut pool_of, mut of_pool, mut open) = (Vec::new(), Vec::new(), vec![0; cx.start.leases.len()]);
        for (pool, &limit) in cx.limits.iter().enumerate() {
            let first = pool_of.len();
            for (slot, _) in open.iter_mut().zip(&cx.start.leases).filter(|(_, lease)| lease.pool == pool) {
                *slot = pool_of.len();
                pool_of.push(pool);
            }
            pool_of.resize((first + limit).min(pool_of.len() + most), pool);
            of_pool.push(first..pool_of.len());
        }
        let eligible = cx.eligibility.classes.iter().map(|_| OnceLock::new()).collect();
        Self { cx, pool_of, of_pool, open, eligible }
    }

    /// How many slots there are.
    pub fn count(&self) -> usize {
        self.pool_of.len()
    }

    pub fn pool(&self, slot: SlotId) -> PoolId {
        self.pool_of[slot]
    }

    pub fn site(&self, slot: SlotId) -> SiteId {
        self.cx.machines[self.pool_of[slot]].site
    }

    pub fn of_pool(&self, pool: PoolId) -> Range<SlotId> {
        self.of_pool[pool].clone()
    }

    /// The slots that can run `task`, in rising order. There is at least one.
    pub fn eligible(&self, task: TaskId) -> &[SlotId] {
        self.eligible[self.cx.eligibility.class_of[task]]
            .get_or_init(|| self.cx.pools_for(task).iter().flat_map(|&pool| self.of_pool(pool)).collect())
    }
}

/// Whether a task may use CPUs that one put on its slot earlier needs later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gaps {
    Fill,
    Skip,
}

/// A slot for a task, with its earliest start and finish there.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub slot: SlotId,
    pub timing: Timing,
    /// Whether the site's store will have room. If not, the schedule will probably be refused.
    pub has_room: bool,
}

/// A schedule whose instances are slots.
#[derive(Clone)]
pub struct Board<'a> {
    pub slots: &'a Slots<'a>,
    schedule: Schedule<'a>,
    instance_of: Vec<Option<u32>>,
    slot_of: Vec<SlotId>,
    /// For each pool, one past its last leased slot.
    frontier: Vec<SlotId>,
}

impl<'a> Board<'a> {
    pub fn new(slots: &'a Slots<'a>, gaps: Gaps) -> Self {
        let mut board = Self {
            slots,
            schedule: Schedule::new(slots.cx, (gaps == Gaps::Fill).then_some(LOOKBACK)),
            instance_of: vec![None; slots.count()],
            slot_of: Vec::new(),
            frontier: slots.of_pool.iter().map(|slots| slots.start).collect(),
        };
        board.reset();
        board
    }

    /// Takes back every placement. Homes stay.
    pub fn reset(&mut self) {
        self.schedule.reset();
        for slot in self.slot_of.drain(..) {
            self.instance_of[slot] = None;
            self.frontier[self.slots.pool(slot)] = self.slots.of_pool[self.slots.pool(slot)].start;
        }
        self.slots.open.iter().for_each(|&slot| self.bind(slot));
    }

    /// Gives `slot` the schedule's next instance.
    fn bind(&mut self, slot: SlotId) {
        self.instance_of[slot] = Some(self.slot_of.len() as u32);
        self.slot_of.push(slot);
        let frontier = &mut self.frontier[self.slots.pool(slot)];
        *frontier = (slot + 1).max(*frontier);
    }

    fn instance(&self, slot: SlotId) -> Option<InstanceId> {
        self.instance_of[slot].map(|instance| instance as usize)
    }

    /// The slot of a run's `lease`.
    pub fn slot_of(&self, instance: InstanceId) -> SlotId {
        self.slot_of[instance]
    }

    /// The times, runs and prices so far.
    pub fn schedule(&self) -> &Schedule<'a> {
        &self.schedule
    }

    /// Makes `dataset` go to `home` first, and from there to other sites. An input with no source lies there
    /// from the start. Set homes before placing the first task.
    pub fn set_home(&mut self, dataset: DatasetId, home: Option<SiteId>) {
        self.schedule.routes_mut()[dataset] = Route { home, ..Route::default() };
    }

    pub fn is_leased(&self, slot: SlotId) -> bool {
        self.instance_of[slot].is_some()
    }

    /// When all the data of `task` could be at `site`, or infinity if it cannot.
    pub fn ready(&self, task: TaskId, site: SiteId) -> f64 {
        self.schedule.arrival(task, site).ready.max(self.schedule.room_for(task, site).unwrap_or(0.0))
    }

    /// The earliest start and finish of `task` on `slot`, given when it is [`Self::ready`] at that site.
    pub fn estimate_from(&self, task: TaskId, slot: SlotId, ready: f64) -> Timing {
        match self.instance(slot) {
            Some(instance) => self.schedule.fit(task, instance, ready),
            None => self.schedule.fit_new(task, self.slots.pool(slot), ready),
        }
    }

    /// The earliest start and finish of `task`, whose parents must be placed, on an eligible `slot`.
    pub fn estimate(&self, task: TaskId, slot: SlotId) -> Timing {
        self.estimate_from(task, slot, self.ready(task, self.slots.site(slot)))
    }

    /// What a run at `timing` would add to the price of the lease of `slot`.
    pub fn added_price(&self, slot: SlotId, timing: Timing) -> f64 {
        let (cx, pool) = (self.slots.cx, &self.slots.cx.problem.pools[self.slots.pool(slot)]);
        match self.instance(slot) {
            Some(instance) => self.schedule.instances()[instance].added_price(cx, timing),
            None => pool.price(pool.startup + timing.end - timing.start + pool.idle),
        }
    }

    /// Gives `each` the eligible slots of `task`, at `only` one site or at all. Of a pool's slots that are
    /// not leased, which are all alike, it gives only the first.
    pub fn candidates(&self, task: TaskId, only: Option<SiteId>, mut each: impl FnMut(Candidate)) {
        for site in self.slots.cx.sites_for(task).iter().filter(|&site| only.is_none_or(|only| only == site))
        {
            let (ready, has_room) = (self.ready(task, site), self.schedule.room_for(task, site).is_some());
            self.distinct_slots(task, site, |slot| {
                each(Candidate { slot, timing: self.estimate_from(task, slot, ready), has_room });
            });
        }
    }

    /// Gives `each` the slots of `site` that [`Self::candidates`] would.
    pub fn distinct_slots(&self, task: TaskId, site: SiteId, mut each: impl FnMut(SlotId)) {
        let cx = self.slots.cx;
        for pool in cx.problem.sites[site].pools.clone().filter(|&pool| cx.can_run(task, pool)) {
            let (slots, mut new_seen) = (self.slots.of_pool(pool), false);
            for slot in slots.start..slots.end.min(self.frontier[pool] + 1) {
                if self.is_leased(slot) || !std::mem::replace(&mut new_seen, true) {
                    each(slot);
                }
            }
        }
    }

    /// Whether `a` finishes before `b`. Among equals, a leased slot comes first, then the cheaper.
    pub fn prefers(&self, a: &Candidate, b: &Candidate) -> bool {
        if a.has_room != b.has_room {
            return a.has_room;
        }
        if (a.timing.end - b.timing.end).abs() > EPSILON {
            return a.timing.end < b.timing.end;
        }
        let key =
            |slot| (!self.is_leased(slot), self.slots.cx.problem.pools[self.slots.pool(slot)].price_per_hour);
        key(a.slot) < key(b.slot)
    }

    /// The slot where `task` finishes first, at `only` one site or at any. There is none only if that site
    /// cannot run it.
    pub fn best_at(&self, task: TaskId, only: Option<SiteId>) -> Option<Candidate> {
        let mut best: Option<Candidate> = None;
        self.candidates(task, only, |candidate| {
            if best.is_none_or(|best| self.prefers(&candidate, &best)) {
                best = Some(candidate);
            }
        });
        best
    }

    /// The slot where `task` finishes first.
    pub fn best(&self, task: TaskId) -> Candidate {
        self.best_at(task, None).expect("every task to plan has an eligible slot")
    }

    /// Runs `task`, whose parents must be placed, on an eligible `slot`. Placing a task again, on another
    /// slot of the same site, adds a backup.
    pub fn place(&mut self, task: TaskId, slot: SlotId) -> Timing {
        let instance = self.instance(slot).unwrap_or_else(|| {
            self.bind(slot);
            self.schedule.lease(self.slots.pool(slot), 0.0)
        });
        self.schedule.place(task, instance)
    }

    /// Starts again, and places each task on its slot in turn.
    pub fn replay(&mut self, placements: impl IntoIterator<Item = (TaskId, SlotId)>) {
        self.reset();
        for (task, slot) in placements {
            self.place(task, slot);
        }
    }

    /// The makespan, full price and faults of the tasks placed so far.
    pub fn outcome(&mut self) -> Outcome {
        self.schedule.outcome()
    }

    /// The plan, once every task is placed.
    pub fn finish(&mut self) -> Result<Plan, Refusal> {
        self.schedule.finish()
    }
}
