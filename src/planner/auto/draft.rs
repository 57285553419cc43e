//! The decisions that `auto` searches over.

use crate::model::{DatasetId, PoolId, SiteId, TaskId};
use crate::planner::Context;
use crate::planner::builder::{InstanceId, Route, Way};

/// Which instances there are, and which task goes to which in what order. Whatever is left open, or cannot
/// be, the packer decides and writes back, so a draft that has been scored is complete.
#[derive(Debug, Default)]
pub struct Draft {
    /// One for each task, after those of its parents.
    pub steps: Vec<Step>,
    /// Further runs, by task: backups, and twins at other sites.
    pub spares: Vec<Step>,
    /// The open leases come first, and always stay.
    pub fleet: Vec<Berth>,
    /// How datasets travel, but for those in `routes`.
    pub way: Way,
    pub routes: Vec<(DatasetId, Route)>,
    /// How many seconds of delay the packer accepts to save the price of one CPU for a second.
    pub thrift: f64,
    /// Whether the packer may add to the fleet when it does not have to.
    pub grow: bool,
}

/// One run of a task.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    task: u32,
    site: u32,
    berth: u32,
    /// As last packed.
    pub start: f64,
    pub end: f64,
}

/// An instance, and the times between which it is meant to work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Berth {
    pub pool: PoolId,
    pub opens: f64,
    /// The packer avoids running tasks past this.
    pub closes: f64,
}

const OPEN: u32 = u32::MAX;

impl Step {
    pub fn new(task: TaskId, site: Option<SiteId>) -> Self {
        Self {
            task: task as u32,
            site: site.map_or(OPEN, |site| site as u32),
            berth: OPEN,
            start: 0.0,
            end: 0.0,
        }
    }

    pub fn task(&self) -> TaskId {
        self.task as usize
    }

    /// Out of range if any site will do.
    pub fn site(&self) -> SiteId {
        self.site as usize
    }

    /// Out of range if the packer is to choose.
    pub fn berth(&self) -> InstanceId {
        self.berth as usize
    }

    pub fn assign(&mut self, berth: InstanceId) {
        self.berth = berth as u32;
    }

    /// Lets the packer choose an instance at the step's site.
    pub fn release(&mut self) {
        self.berth = OPEN;
    }

    /// Lets the packer choose an instance at `site`, or anywhere.
    pub fn send(&mut self, site: Option<SiteId>) {
        *self = Self { start: self.start, end: self.end, ..Self::new(self.task(), site) };
    }

    pub fn settle(&mut self, site: SiteId, berth: InstanceId) {
        (self.site, self.berth) = (site as u32, berth as u32);
    }
}

impl Berth {
    pub fn new(pool: PoolId) -> Self {
        Self { pool, opens: 0.0, closes: f64::INFINITY }
    }
}

impl Clone for Draft {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.clone_from(self);
        copy
    }

    /// Every move starts with this, so it must not allocate.
    fn clone_from(&mut self, other: &Self) {
        self.steps.clone_from(&other.steps);
        self.spares.clone_from(&other.spares);
        self.fleet.clone_from(&other.fleet);
        self.routes.clone_from(&other.routes);
        (self.way, self.thrift, self.grow) = (other.way, other.thrift, other.grow);
    }
}

impl Draft {
    /// The most runs that one task gets.
    pub const MOST_RUNS: usize = 4;

    /// A draft with only the open leases, in which every instance is left to the packer.
    pub fn new(cx: &Context, steps: Vec<Step>, way: Way, thrift: f64) -> Self {
        let fleet = cx.start.leases.iter().map(|lease| Berth::new(lease.pool)).collect();
        Self { steps, fleet, way, thrift, ..Self::default() }
    }

    pub fn runs(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().chain(&self.spares)
    }

    pub fn runs_mut(&mut self) -> impl Iterator<Item = &mut Step> {
        self.steps.iter_mut().chain(&mut self.spares)
    }

    /// Where the spares of `task` are.
    pub fn spares_of(&self, task: TaskId) -> std::ops::Range<usize> {
        let first = self.spares.partition_point(|spare| spare.task() < task);
        first..first + self.spares[first..].iter().take_while(|spare| spare.task() == task).count()
    }

    /// The site of all runs, if they have the same one.
    pub fn only_site(&self) -> Option<SiteId> {
        let site = self.steps.first()?.site();
        self.runs().all(|run| run.site() == site).then_some(site)
    }

    /// Drops the berths that `keep` refuses, and leaves their runs to the packer.
    pub fn retain_berths(&mut self, cx: &Context, mut keep: impl FnMut(InstanceId) -> bool) {
        let (mut renamed, mut kept) = (Vec::with_capacity(self.fleet.len()), 0);
        for berth in 0..self.fleet.len() {
            let stays = berth < cx.start.leases.len() || keep(berth);
            renamed.push(if stays { kept as u32 } else { OPEN });
            self.fleet[kept] = self.fleet[berth];
            kept += usize::from(stays);
        }
        if kept < self.fleet.len() {
            self.fleet.truncate(kept);
            self.runs_mut().for_each(|run| run.berth = renamed.get(run.berth()).copied().unwrap_or(OPEN));
        }
    }

    /// Puts the steps, which must each come after their parents', in the order of starts that are only estimates.
    pub fn sort_by_intended_start(&mut self, cx: &Context) {
        let mut starts = vec![0.0_f64; cx.jobs.len()];
        for step in &mut self.steps {
            step.start = cx.parents(step.task()).fold(step.start, |start, parent| start.max(starts[parent]));
            starts[step.task()] = step.start;
        }
        self.sort_by_start();
    }

    /// Puts the steps in the order in which they started.
    pub fn sort_by_start(&mut self) {
        self.steps.sort_by(|a, b| a.start.total_cmp(&b.start));
    }
}
