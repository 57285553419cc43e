//! The one builder. Strategies tell a [`Schedule`] what goes where, and it times everything by the rules.
//!
//! Tasks are placed one at a time, each after its parents, as early as their data and their instance allow.
//! What timing cannot mend (a store that stays too full, data with no way to its reader, too many leases at
//! once) is counted in [`Outcome::faults`], and a schedule with faults gives no plan.

mod finish;
mod instance;
mod network;
mod profile;
mod room;
pub(super) mod staging;
mod stores;

pub use finish::Outcome;
pub use instance::Instance;
pub use stores::{Arrival, Route, Way};

use self::staging::Staged;
use self::stores::Stores;
use super::Context;
use crate::model::{PoolId, Run, SiteId, TaskId};

/// An index into [`Schedule::instances`]. The open leases of the start come first.
pub type InstanceId = usize;

/// When something starts and ends.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Timing {
    pub start: f64,
    pub end: f64,
}

impl Timing {
    fn at(time: f64) -> Self {
        Self { start: time, end: time }
    }
}

/// A plan in the making. It is built to be reset and filled again many thousands of times.
#[derive(Clone)]
pub struct Schedule<'a> {
    cx: &'a Context<'a>,
    /// How many changes of an instance's load back a task may look for a gap. With `None` it fills no gap:
    /// it only takes CPUs that no task placed earlier needs later.
    pub lookback: Option<usize>,
    /// Those past `leased` are spare, and keep their memory.
    instances: Vec<Instance>,
    leased: usize,
    runs: Vec<Run>,
    /// When each task first ends, or infinity if it has not been placed.
    ends: Vec<f64>,
    last_end: f64,
    /// The readers of each dataset that are yet to be placed.
    readers_left: Vec<u32>,
    staged: Staged,
    stores: Stores,
    initial_stores: Stores,
    /// Whether the deliveries that were due at the start have been planned.
    begun: bool,
    scratch_replicas: Vec<usize>,
    scratch_times: Vec<f64>,
}

impl<'a> Schedule<'a> {
    pub fn new(cx: &'a Context<'a>, lookback: Option<usize>) -> Self {
        let stores = Stores::new(cx);
        let mut schedule = Self {
            cx,
            lookback,
            instances: vec![Instance::default(); cx.start.leases.len()],
            leased: 0,
            runs: Vec::new(),
            ends: Vec::new(),
            last_end: 0.0,
            readers_left: Vec::new(),
            staged: Staged::new(cx.staging_entries),
            initial_stores: stores.clone(),
            stores,
            begun: false,
            scratch_replicas: Vec::new(),
            scratch_times: Vec::new(),
        };
        schedule.reset();
        schedule
    }

    pub fn context(&self) -> &'a Context<'a> {
        self.cx
    }

    /// Takes back every lease and placement. Routes stay.
    pub fn reset(&mut self) {
        let cx = self.cx;
        self.leased = cx.start.leases.len();
        (0..self.leased).for_each(|open| self.instances[open].resume(cx, open));
        self.runs.clear();
        self.ends.clone_from(&cx.ends);
        self.readers_left.clone_from(&cx.readers_left);
        self.staged.clear();
        self.stores.reset(cx, &self.initial_stores);
        (self.last_end, self.begun) = (cx.start.now, false);
        for running in &cx.start.running {
            let timing = Timing { start: cx.start.now, end: cx.ends[running.task] };
            let site = self.site_of(running.lease);
            self.scratch_replicas.clear();
            let inputs = cx.problem.tasks[running.task].inputs.iter();
            self.scratch_replicas.extend(inputs.filter_map(|&input| self.stores.find(input, site)));
            self.stores.reserve(site, cx.jobs[running.task].written);
            self.occupy(running.task, running.lease, timing);
        }
    }

    /// How each dataset travels. Set these before placing the first task.
    pub fn routes_mut(&mut self) -> &mut [Route] {
        &mut self.stores.routes
    }

    /// Adds an instance of `pool` that runs nothing before `not_before`. It costs nothing until it is used.
    pub fn lease(&mut self, pool: PoolId, not_before: f64) -> InstanceId {
        if self.leased == self.instances.len() {
            self.instances.push(Instance::default());
        }
        self.instances[self.leased].reset(self.cx, pool, not_before);
        self.leased += 1;
        self.leased - 1
    }

    pub fn instances(&self) -> &[Instance] {
        &self.instances[..self.leased]
    }

    /// The runs in the order of their placing. A run's `lease` is an [`InstanceId`].
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub fn site_of(&self, instance: InstanceId) -> SiteId {
        self.cx.machines[self.instances[instance].pool].site
    }

    /// When `task` first ends, if it is placed, running or finished.
    pub fn end_of(&self, task: TaskId) -> Option<f64> {
        Some(self.ends[task]).filter(|end| end.is_finite())
    }

    fn after_ends(&self, task: TaskId) -> f64 {
        self.cx
            .after(task)
            .iter()
            .fold(self.cx.start.now, |time, &parent| time.max(self.ends[parent as usize]))
    }

    /// When `task`, whose parents must be placed, could start at `site` for all its data, and what the
    /// copies would cost. It is exact unless they must wait for each other, or for room.
    pub fn arrival(&self, task: TaskId, site: SiteId) -> Arrival {
        let mut all = Arrival { ready: self.after_ends(task), price: 0.0 };
        for &input in self.cx.inputs(task) {
            let one = self.stores.quote(self.cx, input as usize, site);
            all = Arrival { ready: all.ready.max(one.ready), price: all.price + one.price };
        }
        all
    }

    /// About when the store of `site` would have room for the data of `task`, if ever.
    pub fn room_for(&self, task: TaskId, site: SiteId) -> Option<f64> {
        let Some(room) = self.stores.room(site) else { return Some(0.0) };
        let missing =
            self.cx.problem.tasks[task].datasets().filter(|&data| self.stores.find(data, site).is_none());
        room.quote(missing.map(|data| self.cx.sizes[data]).sum())
    }

    /// The length of a run of `task` on `instance` that starts at `start`.
    fn duration(&self, task: TaskId, instance: InstanceId, start: f64) -> f64 {
        let machine = &self.cx.machines[self.instances[instance].pool];
        machine.seconds(self.cx.jobs[task].runtime, self.staged.bytes_for(self.cx, task, instance, start))
    }

    /// The earliest run of `task` on `instance` that does not start before `ready`.
    pub fn fit(&self, task: TaskId, instance: InstanceId, ready: f64) -> Timing {
        let from = match self.lookback {
            Some(_) => ready.max(self.instances[instance].floor()),
            None => self.instances[instance].free_for_good(self.cx, task, ready),
        };
        let duration = self.duration(task, instance, from);
        let start = self.instances[instance].earliest(self.cx, task, from, duration);
        // By a later start, more of its inputs may be on the instance.
        let shorter = start > from && !self.cx.shared_inputs(task).is_empty();
        Timing { start, end: start + if shorter { self.duration(task, instance, start) } else { duration } }
    }

    /// The earliest run of `task` on a new instance of `pool` that does not start before `ready`.
    pub fn fit_new(&self, task: TaskId, pool: PoolId, ready: f64) -> Timing {
        let start = ready.max(self.cx.start.now + self.cx.problem.pools[pool].startup);
        Timing { start, end: start + self.cx.exec(task, pool) }
    }

    /// Runs `task`, whose parents must be placed, on `instance`, whose pool must be eligible for it. Placing
    /// a task again, on another instance, adds a backup.
    pub fn place(&mut self, task: TaskId, instance: InstanceId) -> Timing {
        let is_backup = self.ends[task].is_finite();
        let timing = self.add_run(task, instance);
        if is_backup {
            self.stores.doubt();
        } else {
            self.complete(task);
        }
        timing
    }

    /// As [`Self::place`], but its data stays until [`Self::complete`], so that further runs can follow.
    pub fn add_run(&mut self, task: TaskId, instance: InstanceId) -> Timing {
        self.begin();
        let (cx, site) = (self.cx, self.site_of(instance));
        let mut ready = self.after_ends(task);
        self.scratch_replicas.clear();
        for &input in cx.inputs(task) {
            if let Some(replica) = self.stores.fetch(cx, input as usize, site) {
                ready = ready.max(self.stores.ready(replica));
                self.scratch_replicas.push(replica);
            }
        }
        if self.stores.room(site).is_some() {
            let new =
                cx.problem.tasks[task].outputs.iter().filter(|&&data| self.stores.find(data, site).is_none());
            let room_from = self.stores.reserve(site, new.map(|&data| cx.sizes[data]).sum());
            ready = ready.max(
                room_from - cx.machines[self.instances[instance].pool].seconds(cx.jobs[task].runtime, 0.0),
            );
        }
        let timing = self.fit(task, instance, ready);
        self.occupy(task, instance, timing);
        self.runs.push(Run { task, lease: instance, start: timing.start, end: timing.end });
        timing
    }

    /// Books a run that reads `scratch_replicas`.
    fn occupy(&mut self, task: TaskId, instance: InstanceId, timing: Timing) {
        let (cx, site) = (self.cx, self.site_of(instance));
        self.instances[instance].add(cx, task, timing, self.lookback);
        self.scratch_replicas.iter().for_each(|&replica| self.stores.read(replica, timing));
        cx.shared_data(task).iter().for_each(|&data| self.staged.note(data, instance, timing.end));
        for &output in cx.outputs(task) {
            self.stores.write(output as usize, site, timing.end);
        }
        self.ends[task] = self.ends[task].min(timing.end);
        self.last_end = self.last_end.max(timing.end);
    }

    /// Says that `task` has all its runs. Data that no further task reads is delivered or dropped.
    pub fn complete(&mut self, task: TaskId) {
        let cx = self.cx;
        for &input in cx.inputs(task) {
            self.readers_left[input as usize] -= 1;
            if self.readers_left[input as usize] == 0 {
                self.stores.retire(cx, input as usize);
            }
        }
        for &output in cx.outputs(task).iter().filter(|&&output| self.readers_left[output as usize] == 0) {
            self.stores.retire(cx, output as usize);
        }
    }

    /// Retires the data that no remaining task reads. This waits for the routes to be set.
    fn begin(&mut self) {
        if !std::mem::replace(&mut self.begun, true) {
            self.cx.retired.iter().for_each(|&dataset| self.stores.retire(self.cx, dataset));
        }
    }

    /// When the tasks placed so far have ended and their results have arrived.
    pub fn makespan(&self) -> f64 {
        self.last_end.max(self.stores.delivered)
    }

    /// The price of the leases so far.
    pub fn compute_cost(&self) -> f64 {
        self.instances().iter().fold(0.0, |sum, instance| sum + instance.price(self.cx))
    }
}
