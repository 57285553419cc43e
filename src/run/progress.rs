//! Where a run stands, derived afresh from its batches at every step.

use rustc_hash::FxHashMap;

use super::Run;
use super::batch::{Batch, Item, Life, State, Work};
use super::record::{index_of, output_id};
use crate::api::Id;
use crate::model::{DatasetId, Problem, SiteId, TaskId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TaskState {
    /// No batch will run it.
    #[default]
    Unplanned,
    Failed,
    Waiting,
    Running,
    Skipped,
    /// It waits for a list to be filled.
    Deferred,
    Succeeded,
}

impl TaskState {
    /// Whether plans leave it out, and keep its inputs for a later one.
    pub fn is_abandoned(self) -> bool {
        matches!(self, Self::Failed | Self::Skipped | Self::Deferred)
    }
}

/// The sites that were ever given a task under its present id.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Home {
    #[default]
    None,
    One(SiteId),
    Several,
}

/// A set of (dataset, site) pairs.
#[derive(Clone, Debug, Default)]
pub(super) struct Places {
    sites: usize,
    bits: Vec<u64>,
}

impl Places {
    pub fn new(problem: &Problem) -> Self {
        let sites = problem.sites.len();
        Self { sites, bits: vec![0; (problem.datasets.len() * sites).div_ceil(64)] }
    }

    pub fn contains(&self, dataset: DatasetId, site: SiteId) -> bool {
        let bit = dataset * self.sites + site;
        self.bits[bit / 64] >> (bit % 64) & 1 == 1
    }

    /// Says whether the pair is new.
    pub fn insert(&mut self, dataset: DatasetId, site: SiteId) -> bool {
        let (new, bit) = (!self.contains(dataset, site), dataset * self.sites + site);
        self.bits[bit / 64] |= 1 << (bit % 64);
        new
    }
}

/// A batch's index, and an item's position in it.
pub(super) type ItemRef = (usize, usize);

/// A dataset that a batch has stored and not released.
#[derive(Clone, Copy, Debug)]
pub(super) struct Holding {
    pub batch: usize,
    pub site: SiteId,
    pub id: Id,
    /// False for what an attempt wrote that has since been replaced.
    pub current: bool,
}

#[derive(Default)]
pub(super) struct Progress {
    pub tasks: Vec<TaskState>,
    pub homes: Vec<Home>,
    pub holdings: Vec<Holding>,
    /// Holdings and sources that can be read.
    pub present: Places,
    /// What open items will read.
    pub needed: Places,
    /// For each dataset, the batch that has delivered it as a result.
    pub delivered: Vec<Option<usize>>,
    /// Open items that serve no purpose any more.
    pub unwanted: Vec<ItemRef>,
    /// Something that must happen, and that no open item will bring about.
    pub gap: Option<String>,
}

impl Progress {
    pub fn of(run: &Run) -> Self {
        let problem = &run.problem;
        let mut progress = Self {
            tasks: vec![TaskState::default(); problem.tasks.len()],
            homes: vec![Home::default(); problem.tasks.len()],
            present: Places::new(problem),
            needed: Places::new(problem),
            delivered: vec![None; problem.datasets.len()],
            ..Self::default()
        };
        run.reused().for_each(|task| progress.tasks[task] = TaskState::Succeeded);
        for (index, batch) in run.record.batches.iter().enumerate() {
            progress.take_stock(run, index, batch);
        }
        progress.skip_after_failures(problem);
        for &task in &run.deferred {
            if progress.tasks[task] == TaskState::Unplanned {
                progress.tasks[task] = TaskState::Deferred;
            }
        }
        progress.trace_needs(run);
        progress
    }

    pub fn count(&self, state: TaskState) -> usize {
        self.tasks.iter().filter(|&&other| other == state).count()
    }

    /// The results that are still to arrive, leaving out those of tasks that will not run.
    pub fn awaited<'a>(&'a self, problem: &'a Problem) -> impl Iterator<Item = DatasetId> + 'a {
        (0..problem.datasets.len()).filter(|&dataset| self.is_awaited(problem, dataset))
    }

    fn is_awaited(&self, problem: &Problem, dataset: DatasetId) -> bool {
        let data = &problem.datasets[dataset];
        data.is_result()
            && self.delivered[dataset].is_none()
            && data.producer.is_some_and(|task| !self.tasks[task].is_abandoned())
    }

    /// Whether all that `task` waits for is done and at `site`.
    pub fn is_ready(&self, problem: &Problem, task: TaskId, site: SiteId) -> bool {
        let task = &problem.tasks[task];
        task.inputs.iter().all(|&input| self.present.contains(input, site))
            && task.after.iter().all(|&other| self.tasks[other] == TaskState::Succeeded)
    }

    fn take_stock(&mut self, run: &Run, index: usize, batch: &Batch) {
        for item in &batch.items {
            let (current, done) = (run.is_current(batch, item), item.state == State::Done);
            match batch.work {
                Work::Tasks(_) => {
                    if current {
                        self.note_run(batch.site, item);
                    }
                    for &output in run.problem.tasks[item.index()].outputs.iter().filter(|_| done) {
                        self.note_holding(index, batch, output_id(item.id, output), current);
                    }
                }
                Work::Copy { .. } | Work::Loan { .. } if done => {
                    self.note_holding(index, batch, item.id, current)
                }
                Work::Source if done && batch.life == Life::Exists => {
                    self.present.insert(item.index(), batch.site);
                }
                Work::Result if done && current => self.delivered[item.index()] = Some(index),
                _ => {}
            }
        }
    }

    fn note_run(&mut self, site: SiteId, item: &Item) {
        let state = match item.state {
            State::Done => TaskState::Succeeded,
            State::Failed => TaskState::Failed,
            _ if item.revoked => TaskState::Unplanned,
            State::Running(_) => TaskState::Running,
            State::Waiting => TaskState::Waiting,
        };
        // The order of the states makes a task fail only when none of its runs is left.
        self.tasks[item.index()] = self.tasks[item.index()].max(state);
        let home = &mut self.homes[item.index()];
        *home = if [Home::None, Home::One(site)].contains(home) { Home::One(site) } else { Home::Several };
    }

    fn note_holding(&mut self, index: usize, batch: &Batch, id: Id, current: bool) {
        if batch.life == Life::Exists && !batch.orders.released.contains(&id) {
            self.holdings.push(Holding { batch: index, site: batch.site, id, current });
            if current {
                self.present.insert(index_of(id), batch.site);
            }
        }
    }

    fn skip_after_failures(&mut self, problem: &Problem) {
        if !self.tasks.contains(&TaskState::Failed) {
            return;
        }
        for &task in &problem.order {
            let blocked = problem.tasks[task].parents.iter().any(|&parent| self.tasks[parent].is_abandoned());
            if blocked && !matches!(self.tasks[task], TaskState::Succeeded | TaskState::Failed) {
                self.tasks[task] = TaskState::Skipped;
            }
        }
    }

    /// Works back from the tasks and results that are left, to the copies and second runs that they rely on.
    fn trace_needs(&mut self, run: &Run) {
        let (problem, batches) = (&run.problem, &run.record.batches);
        let mut wanted = Vec::new();
        let mut coming = Places::new(problem);
        let mut has_delivery = vec![false; problem.datasets.len()];
        // Items that are wanted only if something reads what they bring.
        let mut on_demand = FxHashMap::<(DatasetId, SiteId), ItemRef>::default();
        let mut idle = rustc_hash::FxHashSet::default();
        for (index, batch) in batches.iter().enumerate() {
            for (position, item) in batch.open() {
                let (here, at) = ((index, position), item.index());
                match batch.work {
                    Work::Source | Work::Offer | Work::Loan { .. } | Work::Image(_) => {}
                    _ if !run.is_current(batch, item) => self.unwanted.push(here),
                    Work::Tasks(_) if self.tasks[at] == TaskState::Skipped => self.unwanted.push(here),
                    Work::Tasks(_) if self.tasks[at] == TaskState::Succeeded => {
                        on_demand.extend(
                            problem.tasks[at].outputs.iter().map(|&output| ((output, batch.site), here)),
                        );
                        idle.insert(here);
                    }
                    Work::Tasks(_) => {
                        problem.tasks[at]
                            .outputs
                            .iter()
                            .for_each(|&output| _ = coming.insert(output, batch.site));
                        wanted.push(here);
                    }
                    Work::Copy { .. } if batches[index - 1].life == Life::Gone => self.unwanted.push(here),
                    Work::Copy { .. } => {
                        on_demand.insert((at, batch.site), here);
                        idle.insert(here);
                    }
                    Work::Result if self.is_awaited(problem, at) => {
                        has_delivery[at] = true;
                        wanted.push(here);
                    }
                    Work::Result => self.unwanted.push(here),
                }
            }
        }
        let mut missing = None;
        while let Some((index, position)) = wanted.pop() {
            let (site, datasets) = run.reads(&batches[index], position);
            for dataset in datasets {
                let sought = self.needed.insert(dataset, site)
                    && !self.present.contains(dataset, site)
                    && !coming.contains(dataset, site);
                match on_demand.get(&(dataset, site)).filter(|_| sought) {
                    Some(supplier) => wanted.extend(idle.take(supplier)),
                    None if sought => missing = Some((dataset, site)),
                    None => {}
                }
            }
        }
        self.unwanted.extend(idle);

        let unplanned = self.tasks.iter().position(|&state| state == TaskState::Unplanned);
        let undelivered = self.awaited(problem).find(|&dataset| !has_delivery[dataset]);
        let name = |dataset: DatasetId| &problem.datasets[dataset].name;
        self.gap = (unplanned.map(|task| format!("task {:?} has no place to run", problem.tasks[task].name)))
            .or(missing.map(|(dataset, site)| {
                format!("dataset {:?} is missing in {}", name(dataset), problem.sites[site].name)
            }))
            .or(undelivered
                .map(|dataset| format!("result {:?} has no way to its destination", name(dataset))));
    }
}

impl Run {
    /// Whether an item still has the id of the task or dataset that it stands for.
    pub(super) fn is_current(&self, batch: &Batch, item: &Item) -> bool {
        item.id
            == match batch.work {
                Work::Tasks(_) => self.record.task_id(item.index()),
                _ => self.record.dataset_id(&self.problem, item.index()),
            }
    }

    /// The datasets that an item reads, and where.
    pub(super) fn reads(
        &self,
        batch: &Batch,
        position: usize,
    ) -> (SiteId, impl Iterator<Item = DatasetId> + use<'_>) {
        let at = batch.items[position].index();
        let (site, inputs, itself) = match batch.work {
            Work::Tasks(_) => (batch.site, &self.problem.tasks[at].inputs[..], None),
            Work::Copy { from } => (from, &[][..], Some(at)),
            Work::Result | Work::Offer => (batch.site, &[][..], Some(at)),
            Work::Source | Work::Loan { .. } | Work::Image(_) => (batch.site, &[][..], None),
        };
        (site, inputs.iter().copied().chain(itself))
    }
}
