//! One leased instance: when it has room, and what it costs.

use itertools::Itertools;

use super::Timing;
use super::profile::Profile;
use crate::model::{Lease, PoolId, TaskId};
use crate::planner::Context;

/// How many changes of load an instance remembers when no gap is filled.
const KEPT_WITHOUT_GAPS: usize = 512;

/// An instance and the tasks that have been put on it.
#[derive(Clone, Debug, Default)]
pub struct Instance {
    pub pool: PoolId,
    /// Which open lease this is.
    pub continues: Option<usize>,
    /// The start of its first task, or for an open lease the end of its start-up.
    pub first: f64,
    /// The end of its last task.
    pub last: f64,
    /// How many tasks it runs.
    pub runs: usize,
    /// CPU, memory and devices.
    load: Profile<3>,
    /// Its tasks by end, kept only where the disk could fill.
    on_disk: Vec<(TaskId, Timing)>,
}

impl Instance {
    /// Makes this a new instance of `pool`, which runs nothing before `not_before`.
    pub(super) fn reset(&mut self, cx: &Context, pool: PoolId, not_before: f64) {
        (self.pool, self.continues, self.runs) = (pool, None, 0);
        (self.first, self.last) = (f64::INFINITY, f64::NEG_INFINITY);
        self.load.reset(not_before.max(cx.start.now + cx.problem.pools[pool].startup));
        self.on_disk.clear();
    }

    /// Makes this the open lease `index`.
    pub(super) fn resume(&mut self, cx: &Context, index: usize) {
        let open = cx.start.leases[index];
        self.reset(cx, open.pool, 0.0);
        self.continues = Some(index);
        self.first = open.start + cx.problem.pools[open.pool].startup;
        self.load.reset(self.first.max(cx.start.now));
    }

    /// No further task can start before this.
    pub fn floor(&self) -> f64 {
        self.load.floor()
    }

    /// The first time from `from` at which there is room for `task` for `duration`.
    pub(super) fn earliest(&self, cx: &Context, task: TaskId, from: f64, duration: f64) -> f64 {
        let (machine, most) = (&cx.machines[self.pool], cx.beside(self.pool, cx.request(task, self.pool)));
        let mut start = self.load.earliest(from, duration, most);
        while let Some(later) =
            machine.disk.and_then(|disk| self.wait_for_disk(cx, disk, task, start, duration))
        {
            start = self.load.earliest(later, duration, most);
        }
        start
    }

    /// The first time from `from` after which there is always room for `task`.
    pub(super) fn free_for_good(&self, cx: &Context, task: TaskId, from: f64) -> f64 {
        self.load.free_for_good(from, cx.beside(self.pool, cx.request(task, self.pool)))
    }

    /// When to try again, if the datasets of `task` and of all that overlap it do not fit the disk.
    fn wait_for_disk(&self, cx: &Context, disk: u64, task: TaskId, start: f64, duration: f64) -> Option<f64> {
        let unfinished = &self.on_disk[self.on_disk.partition_point(|(_, run)| run.end <= start)..];
        let overlapping =
            || unfinished.iter().filter(|(_, run)| run.start <= start || run.start < start + duration);
        let tasks = || overlapping().map(|&(task, _)| task).chain([task]);
        if tasks().map(|task| cx.jobs[task].footprint).sum::<f64>() <= disk as f64 {
            return None;
        }
        let datasets = tasks().flat_map(|task| cx.problem.tasks[task].datasets()).sorted_unstable().dedup();
        let bytes: f64 = datasets.map(|dataset| cx.sizes[dataset]).sum();
        overlapping().next().filter(|_| bytes > disk as f64).map(|(_, run)| run.end)
    }

    /// Gives `task` its room. Later tasks may use gaps among the last `lookback` changes of load.
    pub(super) fn add(&mut self, cx: &Context, task: TaskId, timing: Timing, lookback: Option<usize>) {
        let machine = &cx.machines[self.pool];
        self.load.add(timing.start.max(self.floor()), timing.end, cx.request(task, self.pool));
        let most = cx.beside(self.pool, [cx.least_request[0], cx.least_request[1], 0.0]);
        if lookback.is_none() {
            let full_until = self.load.free_for_good(timing.start, most);
            if full_until > timing.start {
                self.load.close_before(full_until);
            }
        }
        self.load.close_full(lookback.unwrap_or(KEPT_WITHOUT_GAPS), most);
        if machine.disk.is_some() {
            let index = self.on_disk.partition_point(|(_, run)| run.end <= timing.end);
            self.on_disk.insert(index, (task, timing));
        }
        if self.continues.is_none() {
            self.first = self.first.min(timing.start);
        }
        self.last = self.last.max(timing.end);
        self.runs += 1;
    }

    fn lease_over(&self, cx: &Context, first: f64, last: f64) -> Lease {
        let pool = &cx.problem.pools[self.pool];
        let start = match self.continues {
            Some(open) => cx.start.leases[open].start,
            None => (first - pool.startup).max(cx.start.now),
        };
        Lease { pool: self.pool, start, end: last + pool.idle, continues: self.continues }
    }

    /// The lease that its tasks need. It has meaning only if there are some.
    pub fn lease(&self, cx: &Context) -> Lease {
        self.lease_over(cx, self.first, self.last)
    }

    /// What it adds to the bill.
    pub fn price(&self, cx: &Context) -> f64 {
        if self.runs == 0 { 0.0 } else { cx.problem.lease_price_after(&self.lease(cx), cx.start.now) }
    }

    /// What a further task at `timing` would add to its price.
    pub fn added_price(&self, cx: &Context, timing: Timing) -> f64 {
        if timing.start >= self.first && timing.end <= self.last {
            return 0.0;
        }
        let longer = self.lease_over(cx, self.first.min(timing.start), self.last.max(timing.end));
        cx.problem.lease_price_after(&longer, cx.start.now) - self.price(cx)
    }
}
