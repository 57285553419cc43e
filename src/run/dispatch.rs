//! Cuts a plan into batches.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Run;
use super::batch::{Batch, Item, Life, Placement, Slot, State, Work};
use super::record::{Adopted, Comparison};
use crate::api::{self, BATCH_LIMIT};
use crate::model::{self, DatasetId, EPSILON, Origin, Plan, Problem, SiteId, TaskId};

/// The most bytes of tasks in one binding, which leaves room for its report within etcd's limit.
const BATCH_BYTES: usize = 384 << 10;
/// A pod waits at least this many seconds for a late input.
const LEAST_PATIENCE: f64 = 30.0;

impl Run {
    /// Asks the sites about every source and destination that no batch accounts for.
    pub(super) fn look_up(&mut self) {
        let is_first = self.record.batches.is_empty();
        if is_first || self.lookups().any(|(batch, item)| is_void(batch, item)) {
            self.look_up_sources();
        }
        if is_first {
            let datasets = self.problem.datasets.iter().enumerate();
            let destinations = (datasets.filter(|&(dataset, _)| !self.is_stand_in(dataset)))
                .filter_map(|(dataset, data)| Some((data.destination_site()?, dataset)));
            self.add_datasets(Work::Result, destinations.collect());
        }
        for batch in
            self.record.batches.iter_mut().filter(|batch| batch.work == Work::Source || batch.epoch == 0)
        {
            batch.link.due = true;
        }
    }

    fn lookups(&self) -> impl Iterator<Item = (&Batch, &Item)> {
        let batches = self.record.batches.iter().filter(|batch| batch.work == Work::Source);
        batches.flat_map(|batch| batch.items.iter().map(move |item| (batch, item)))
    }

    pub(super) fn look_up_sources(&mut self) {
        let mut known = vec![false; self.problem.datasets.len()];
        self.lookups()
            .filter(|(batch, item)| !is_void(batch, item))
            .for_each(|(_, item)| known[item.index()] = true);
        let datasets = self.problem.datasets.iter().enumerate();
        let sources = datasets
            .filter(|&(dataset, data)| {
                !known[dataset] && !data.readers.is_empty() && !self.is_stand_in(dataset)
            })
            .filter_map(|(dataset, data)| Some((data.source_site()?, dataset)));
        self.add_datasets(Work::Source, sources.collect());
    }

    /// Adds the batches of a plan. `open` are the instances that its leases may continue, with the times until
    /// which they are busy.
    pub(super) fn dispatch(&mut self, plan: Plan, planned: &Problem, from: f64, open: &[(Slot, f64)]) {
        self.record.epoch += 1;
        let slots = assign_slots(&plan, open);
        let mut by_lease = vec![Vec::new(); plan.leases.len()];
        for (rank, run) in plan.runs.iter().enumerate() {
            by_lease[run.lease].push((rank as u32, *run));
        }
        for (lease, runs) in by_lease.iter().enumerate().filter(|(_, runs)| !runs.is_empty()) {
            self.add_lease(planned, &plan.leases[lease], lease, slots[lease], runs);
        }
        self.add_copies(&plan, from);
        self.add_results(&plan);
        let peaks = (0..planned.sites.len()).map(|site| {
            let replicas = plan.replicas.iter().filter(|replica| replica.site == site);
            peak(replicas.map(|replica| (replica.start, replica.end, planned.datasets[replica.dataset].size)))
        });
        let sizes = plan.replicas.iter().map(|replica| planned.datasets[replica.dataset].size).collect();
        let (peaks, spent) = (peaks.collect(), self.owed());
        if let Some(single) = plan.best_single_site.filter(|_| self.record.epoch == 1) {
            self.record.comparison = Some(Comparison { chosen: plan.cost.total(), single_site: single.cost });
        }
        self.record.plan =
            Some(Adopted { plan: Arc::new(plan), from, spent, sizes, peaks, granted: false, ahead: 0.0 });
        self.assume_planned_sizes();
        self.unsaved = true;
    }

    /// Tasks that can share containers go into one binding.
    fn add_lease(
        &mut self,
        planned: &Problem,
        lease: &model::Lease,
        index: usize,
        slot: Slot,
        runs: &[(u32, model::Run)],
    ) {
        let (spec, pool) = (self.record.spec.clone(), &planned.pools[lease.pool]);
        let shapes =
            runs.iter().map(|(_, run)| shape(&spec.tasks[run.task], &planned.tasks[run.task])).collect_vec();
        let memories = lane_memories(planned, pool.memory, runs, &shapes);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for ((run, shape), memory) in runs.iter().zip(&shapes).zip(memories) {
            groups.entry((shape, memory)).or_default().push(run);
        }
        // A binding opens as the work before it ends, so that the node is not given up in between.
        let ends = runs
            .iter()
            .scan(f64::NEG_INFINITY, |end, (_, run)| Some(std::mem::replace(end, end.max(run.end))));
        let work_before: FxHashMap<u32, f64> = runs.iter().map(|(rank, _)| *rank).zip(ends).collect();
        for ((_, memory), group) in groups {
            let lanes = peak(group.iter().map(|(_, run)| (run.start, run.end, 1))).max(1) as u32;
            for chunk in chunks(&group, |(_, run)| {
                let reported =
                    if self.record.patterns_of(run.task).is_empty() { 0 } else { api::REPORTED_BYTES };
                weight(&spec.tasks[run.task]) + reported
            }) {
                let (first_rank, first) = chunk[0];
                let opens = work_before[first_rank].clamp(lease.start.min(first.start), first.start);
                let (_, longest_wait) =
                    chunk.iter().fold((opens, 0.0_f64), |(busy_until, longest), (_, run)| {
                        (busy_until.max(run.end), longest.max(run.start - busy_until))
                    });
                let patience = longest_wait + LEAST_PATIENCE.max(pool.startup + pool.idle);
                let items = chunk.iter().map(|(rank, run)| {
                    let staging =
                        (run.end - run.start - planned.tasks[run.task].runtime / pool.speed).max(0.0);
                    Item {
                        run: Some((*rank, staging as f32)),
                        ..Item::new(self.record.task_id(run.task), run.start, run.end)
                    }
                });
                let placement = Placement { slot, lease: index, opens, lanes, memory, patience };
                let batch = Batch::new(pool.site, Work::Tasks(placement), self.record.epoch, items.collect());
                self.record.batches.push(batch);
            }
        }
    }

    fn add_copies(&mut self, plan: &Plan, from: f64) {
        let ready: FxHashMap<_, _> =
            plan.replicas.iter().map(|replica| ((replica.dataset, replica.site), replica.ready)).collect();
        let mut links = BTreeMap::<_, Vec<_>>::new();
        for replica in &plan.replicas {
            if let Origin::Copy(origin) = replica.origin {
                let could_start = ready.get(&(replica.dataset, origin)).copied().unwrap_or(from);
                let id = self.record.dataset_id(&self.problem, replica.dataset);
                let put_off = replica.start > could_start + self.policy.pod_start + EPSILON;
                links
                    .entry((origin, replica.site))
                    .or_default()
                    .push(Item { put_off, ..Item::new(id, replica.start, replica.ready) });
            }
        }
        for ((from, to), mut items) in links {
            items.sort_by(|a, b| a.start.total_cmp(&b.start));
            for chunk in items.chunks(BATCH_LIMIT) {
                self.record.batches.push(Batch::new(from, Work::Offer, self.record.epoch, chunk.to_vec()));
                self.record.batches.push(Batch::new(
                    to,
                    Work::Copy { from },
                    self.record.epoch,
                    chunk.to_vec(),
                ));
            }
        }
    }

    /// A result with no destination stays where the plan keeps it longest.
    fn add_results(&mut self, plan: &Plan) {
        let count = self.problem.datasets.len();
        let (mut covered, mut kept) = (vec![false; count], vec![None::<(f64, SiteId)>; count]);
        for batch in self.record.batches.iter().filter(|batch| batch.work == Work::Result) {
            for item in &batch.items {
                covered[item.index()] |=
                    self.is_current(batch, item) && (item.is_open() || item.state == State::Done);
            }
        }
        for replica in &plan.replicas {
            if kept[replica.dataset].is_none_or(|(end, _)| end < replica.end) {
                kept[replica.dataset] = Some((replica.end, replica.site));
            }
        }
        let results = (self.problem.datasets.iter().enumerate())
            .filter(|(dataset, data)| data.is_result() && !covered[*dataset])
            .filter_map(|(dataset, data)| {
                Some((data.destination_site().unwrap_or(kept[dataset]?.1), dataset))
            });
        self.add_datasets(Work::Result, results.collect());
    }

    fn add_datasets(&mut self, work: Work, datasets: Vec<(SiteId, DatasetId)>) {
        for (site, group) in datasets.into_iter().into_group_map().into_iter().sorted() {
            for chunk in chunks(&group, |&dataset| {
                self.url_of(dataset, site).len() + self.problem.datasets[dataset].name.len()
            }) {
                let items = chunk
                    .iter()
                    .map(|&dataset| Item::new(self.record.dataset_id(&self.problem, dataset), 0.0, 0.0));
                self.record.batches.push(Batch::new(site, work.clone(), self.record.epoch, items.collect()));
                self.unsaved = true;
            }
        }
    }
}

/// Whether the look-up of a source has to be made again.
fn is_void(batch: &Batch, item: &Item) -> bool {
    batch.life == Life::Gone || (item.revoked && item.state != State::Done)
}

/// All that a lane's container is made from, but for the memory that it requests.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Shape<'a> {
    image: Option<&'a str>,
    cpu: u64,
    limits: (Option<u64>, Option<u64>),
    references: Vec<(&'a str, &'a str, &'a str, bool)>,
    pull_secrets: Vec<&'a str>,
    isolate: bool,
    devices: &'a api::ExtendedResources,
    security: Option<api::SecurityContext>,
}

fn shape<'a>(spec: &'a api::Task, task: &model::Task) -> Shape<'a> {
    let references =
        super::render::references(spec).map(|(name, key, secret)| (name, &*key.name, &*key.key, secret));
    Shape {
        image: spec.image.as_deref(),
        cpu: task.cpu,
        limits: (
            spec.resources.limits.cpu.map(api::Quantity::millis),
            spec.resources.limits.memory.map(api::Quantity::bytes),
        ),
        references: references.collect(),
        pull_secrets: spec.image_pull_secrets.iter().map(|secret| &*secret.name).collect(),
        isolate: spec.is_isolated(),
        devices: &spec.extended_resources,
        security: spec.security_context,
    }
}

/// The memory of each run's lane. Tasks of one shape that ask for different amounts share lanes of the largest,
/// as coarsely as still lets the plan fit the instance.
fn lane_memories(problem: &Problem, room: u64, runs: &[(u32, model::Run)], shapes: &[Shape]) -> Vec<u64> {
    let memory = |task: TaskId| problem.tasks[task].memory;
    let classes: [fn(u64) -> u64; 3] = [|_| 0, |bytes| bytes.leading_zeros().into(), |bytes| bytes];
    let mut memories = Vec::new();
    for class in classes {
        let keys = || {
            runs.iter()
                .zip(shapes)
                .map(|((_, run), shape)| ((shape, class(memory(run.task))), memory(run.task)))
        };
        let largest = keys().into_grouping_map().max();
        memories = keys().map(|(key, _)| largest[&key]).collect();
        if peak(runs.iter().zip(&memories).map(|((_, run), &bytes)| (run.start, run.end, bytes))) <= room {
            break;
        }
    }
    memories
}

/// Gives each lease the lowest place in its pool that is free when it starts.
fn assign_slots(plan: &Plan, open: &[(Slot, f64)]) -> Vec<Slot> {
    let mut busy_until: BTreeMap<Slot, f64> = open.iter().copied().collect();
    let mut slots = vec![(0, 0); plan.leases.len()];
    let by_start = plan.leases.iter().enumerate().sorted_by(|(_, a), (_, b)| {
        b.continues.is_some().cmp(&a.continues.is_some()).then(a.start.total_cmp(&b.start))
    });
    for (index, lease) in by_start {
        let is_free = |slot: &Slot| busy_until.get(slot).is_none_or(|&until| until <= lease.start + EPSILON);
        let continued = lease.continues.map(|lease| open[lease].0);
        slots[index] =
            continued.or_else(|| (0..).map(|place| (lease.pool, place)).find(is_free)).unwrap_or_default();
        busy_until.insert(slots[index], lease.end);
    }
    slots
}

/// The most that is held at once by (start, end, amount) spans.
fn peak(spans: impl Iterator<Item = (f64, f64, u64)>) -> u64 {
    let changes = spans.flat_map(|(start, end, amount)| {
        let start = start + EPSILON;
        [(start, i128::from(amount)), (end.max(start), -i128::from(amount))]
    });
    let levels =
        changes.sorted_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))).scan(0, |level, (_, change)| {
            *level += change;
            Some(*level)
        });
    levels.max().unwrap_or(0).clamp(0, u64::MAX.into()) as u64
}

/// About the bytes that a task takes in a binding.
fn weight(task: &api::Task) -> usize {
    let values =
        task.env.iter().flat_map(|variable| [Some(&variable.name), variable.value.as_ref()]).flatten();
    let words = [&task.command, &task.args, &task.inputs, &task.outputs, &task.after].into_iter().flatten();
    let pairs = task.paths.iter().chain(task.values()).flat_map(|(key, value)| [key, value]);
    words.chain(values).chain(pairs).chain([&task.name]).map(|word| word.len() + word.len() / 4 + 24).sum()
}

/// Cuts a list into pieces that each fit a batch.
fn chunks<T>(mut rest: &[T], weight: impl Fn(&T) -> usize) -> Vec<&[T]> {
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        let totals = rest.iter().take(BATCH_LIMIT).scan(0, |total, item| {
            *total += weight(item);
            Some(*total)
        });
        let (piece, after) = rest.split_at(totals.take_while(|&total| total <= BATCH_BYTES).count().max(1));
        pieces.push(piece);
        rest = after;
    }
    pieces
}
