//! The work that remains and the means that are left, laid out for the builder's inner loops.

use std::borrow::Cow;
use std::sync::OnceLock;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::builder::staging::{self, Shared};
use super::eligibility::Eligibility;
use super::paths::Paths;
use super::{Refusal, Start, bound};
use crate::model::{DatasetId, PoolId, Problem, SiteId, SiteSet, TaskId};

/// A problem as it stands at a start. Every strategy and every thread reads the same one.
pub struct Context<'a> {
    pub problem: &'a Problem,
    pub start: &'a Start,
    /// The tasks to plan, in topological order.
    pub tasks: Vec<TaskId>,
    pending: Vec<bool>,
    /// The sites that can be read and written.
    pub usable: SiteSet,
    /// How many instances each pool may have at once.
    pub limits: Vec<usize>,
    /// The bytes that each store may hold, if that could matter.
    pub capacities: Vec<Option<f64>>,
    /// The sources and replicas that exist.
    pub holdings: Vec<(DatasetId, SiteId)>,
    /// Whether each dataset is a result that is still to be delivered.
    pub to_deliver: Vec<bool>,
    /// Whether any pool has `failures`.
    pub can_fail: bool,
    pub sizes: Vec<f64>,
    pub(super) data_has_a_price: bool,
    pub(super) jobs: Vec<Job>,
    pub(super) machines: Vec<Machine>,
    /// The least CPU and the least memory that any task requests.
    pub(super) least_request: [f64; 2],
    /// When each finished or running task ends, and infinity for the others.
    pub(super) ends: Vec<f64>,
    /// How many of the tasks to plan read each dataset.
    pub(super) readers_left: Vec<u32>,
    /// The datasets that exist or are being written, and that no task to plan reads.
    pub(super) retired: Vec<DatasetId>,
    pub(super) staging_entries: usize,
    pub(super) eligibility: Eligibility,
    edges: Vec<u32>,
    shared: Vec<Shared>,
    /// Datasets that may be in the same sites share their paths.
    regions: Vec<(SiteSet, OnceLock<Paths>)>,
    region_of: Vec<u32>,
    cost_bound: OnceLock<f64>,
}

/// A task's figures.
pub(super) struct Job {
    pub runtime: f64,
    pub cpu: f64,
    pub memory: f64,
    has_devices: bool,
    /// The bytes of its inputs and outputs.
    pub footprint: f64,
    /// The bytes of its outputs.
    pub written: f64,
    /// The bytes that it stages even when its shared inputs are on the instance.
    pub always_staged: f64,
    /// Where its inputs, outputs and `after` begin in `edges`, and where those end.
    edges: [u32; 4],
    /// Where its shared inputs and outputs begin in `shared`, and where those end.
    shared: [u32; 3],
}

/// A pool's figures.
pub(super) struct Machine {
    pub site: SiteId,
    pub cpu: f64,
    pub memory: f64,
    /// Only if tasks could fill it.
    pub disk: Option<u64>,
    /// For a second.
    pub price: f64,
    /// The share that one unit of CPU, and one of memory, is.
    per_unit: [f64; 2],
    slowness: f64,
    staging_pace: f64,
}

impl Machine {
    /// The length of a run that stages `bytes`.
    pub fn seconds(&self, runtime: f64, bytes: f64) -> f64 {
        runtime * self.slowness + bytes * self.staging_pace
    }

    /// The share of an instance that `job` takes.
    pub fn share(&self, job: &Job) -> f64 {
        (job.cpu * self.per_unit[0]).max(job.memory * self.per_unit[1])
    }
}

impl<'a> Context<'a> {
    /// Refuses a problem in which some task can run nowhere.
    pub fn new(problem: &'a Problem, start: &'a Start) -> Result<Self, Refusal> {
        let (ends, pending) = progress(problem, start);
        let usable = SiteSet::from_fn(problem.sites.len(), |site| !start.unusable.contains(&site));
        let mut cx = Self {
            problem,
            start,
            tasks: problem.order.iter().copied().filter(|&task| pending[task]).collect(),
            limits: limits(problem, start),
            capacities: Vec::new(),
            holdings: holdings(problem, start, &usable),
            to_deliver: Vec::new(),
            can_fail: problem.pools.iter().any(|pool| pool.failures.is_some()),
            sizes: problem.datasets.iter().map(|data| data.size as f64).collect(),
            data_has_a_price: (0..problem.sites.len()).any(|from| {
                problem.storage_price(from, 1.0) > 0.0
                    || (0..problem.sites.len()).any(|to| problem.copy_price(from, to, 1) > 0.0)
            }),
            jobs: Vec::new(),
            machines: Vec::new(),
            least_request: [0.0; 2],
            readers_left: (problem.datasets.iter())
                .map(|data| data.readers.iter().filter(|&&task| pending[task]).count() as u32)
                .collect(),
            retired: Vec::new(),
            staging_entries: 0,
            eligibility: Eligibility::default(),
            edges: Vec::new(),
            shared: Vec::new(),
            regions: Vec::new(),
            region_of: Vec::new(),
            cost_bound: OnceLock::new(),
            ends,
            pending,
            usable,
        };
        cx.lay_out_tasks();
        cx.lay_out_pools();
        cx.lay_out_data();
        cx.eligibility = Eligibility::new(&cx).map_err(Refusal::Impossible)?;
        Ok(cx)
    }

    fn lay_out_tasks(&mut self) {
        let (tables, entries) = staging::lay_out(self.problem);
        self.staging_entries = entries;
        for task in &self.problem.tasks {
            let (mut edges, mut shared) = ([self.edges.len() as u32; 4], [self.shared.len() as u32; 3]);
            for (index, ids) in [&task.inputs, &task.outputs, &task.after].into_iter().enumerate() {
                self.edges.extend(ids.iter().map(|&id| id as u32));
                edges[index + 1] = self.edges.len() as u32;
            }
            for (index, datasets) in [&task.inputs, &task.outputs].into_iter().enumerate() {
                self.shared.extend(datasets.iter().filter_map(|&dataset| tables[dataset]));
                shared[index + 1] = self.shared.len() as u32;
            }
            let written: f64 = task.outputs.iter().map(|&output| self.sizes[output]).sum();
            let unshared = task.inputs.iter().filter(|&&input| tables[input].is_none());
            self.jobs.push(Job {
                runtime: task.runtime,
                cpu: task.cpu as f64,
                memory: task.memory as f64,
                has_devices: !task.devices.is_empty(),
                footprint: task.datasets().map(|dataset| self.sizes[dataset]).sum(),
                written,
                always_staged: unshared.fold(written, |bytes, &input| bytes + self.sizes[input]),
                edges,
                shared,
            });
        }
        let least = |amount: fn(&Job) -> f64| self.jobs.iter().map(amount).fold(f64::INFINITY, f64::min);
        self.least_request = [least(|job| job.cpu), least(|job| job.memory)];
    }

    /// The CPU, memory and share of devices that `task` takes on an instance of `pool`.
    pub(super) fn request(&self, task: TaskId, pool: PoolId) -> [f64; 3] {
        let job = &self.jobs[task];
        let devices = if job.has_devices {
            self.problem.pools[pool].device_share(&self.problem.tasks[task])
        } else {
            0
        };
        [job.cpu, job.memory, devices as f64]
    }

    /// What an instance of `pool` has left beside a [`Self::request`].
    pub(super) fn beside(&self, pool: PoolId, [cpu, memory, devices]: [f64; 3]) -> [f64; 3] {
        [
            self.machines[pool].cpu - cpu,
            self.machines[pool].memory - memory,
            crate::api::ALL_DEVICES as f64 - devices,
        ]
    }

    fn lay_out_pools(&mut self) {
        let largest = self.jobs.iter().map(|job| job.footprint).fold(0.0, f64::max);
        let machines = self.problem.pools.iter().map(|pool| Machine {
            site: pool.site,
            cpu: pool.cpu as f64,
            memory: pool.memory as f64,
            disk: pool.disk.filter(|&disk| {
                (disk as f64) < largest * (pool.cpu as f64 / self.least_request[0]).max(1.0)
                    || self.least_request[0] == 0.0
            }),
            price: pool.price_per_hour / 3600.0,
            per_unit: [pool.cpu, pool.memory].map(|amount| 1.0 / amount.max(1) as f64),
            slowness: 1.0 / pool.speed,
            staging_pace: 1.0 / self.problem.sites[pool.site].staging_speed,
        });
        self.machines = machines.collect();
    }

    fn lay_out_data(&mut self) {
        let (problem, start) = (self.problem, self.start);
        let made = |task: TaskId| self.pending[task] || self.ends[task].is_finite();
        self.to_deliver =
            problem.datasets.iter().map(|data| data.is_result() && data.producer.is_some_and(made)).collect();
        start.delivered.iter().for_each(|&dataset| self.to_deliver[dataset] = false);
        let exists = |dataset: DatasetId| {
            problem.datasets[dataset].producer.is_none_or(|task| self.ends[task].is_finite())
        };
        self.retired = (0..problem.datasets.len())
            .filter(|&data| self.readers_left[data] == 0 && exists(data))
            .collect();

        // What is there already cannot be refused, even if the capacity has shrunk below it.
        let mut held = vec![0.0; problem.sites.len()];
        start.replicas.iter().for_each(|&(dataset, site)| held[site] += self.sizes[dataset]);
        for running in &start.running {
            held[problem.pools[start.leases[running.lease].pool].site] += self.jobs[running.task].written;
        }
        let everything: f64 = self.sizes.iter().sum();
        let capacities = problem.sites.iter().zip(held).enumerate().map(|(id, (site, held))| {
            let capacity = site.capacity.into_iter().chain(start.capacities.get(&id).copied()).min()?;
            Some(held.max(capacity as f64)).filter(|&capacity| capacity < everything)
        });
        self.capacities = capacities.collect();

        self.lay_out_regions();
    }

    fn lay_out_regions(&mut self) {
        let (problem, mut regions) = (self.problem, FxHashMap::default());
        let smallest = self.capacities.iter().flatten().copied().fold(f64::INFINITY, f64::min);
        for (id, data) in problem.datasets.iter().enumerate() {
            // A store that could never take the dataset is no relay for it.
            let may_hold = |site: SiteId| {
                self.capacities[site].is_none_or(|capacity| capacity >= self.sizes[id])
                    || [data.source_site(), data.destination_site()].contains(&Some(site))
            };
            let sites = match self.sizes[id] > smallest {
                true => Cow::Owned(data.sites.intersection(&SiteSet::from_fn(problem.sites.len(), may_hold))),
                false => Cow::Borrowed(&data.sites),
            };
            self.region_of.push(*regions.entry(sites).or_insert_with_key(|sites| {
                self.regions.push((sites.intersection(&self.usable), OnceLock::new()));
                self.regions.len() as u32 - 1
            }));
        }
    }

    /// Whether `task` is one of those to plan.
    pub fn is_pending(&self, task: TaskId) -> bool {
        self.pending[task]
    }

    /// The parents of `task` that are to be planned.
    pub fn parents(&self, task: TaskId) -> impl Iterator<Item = TaskId> {
        self.problem.tasks[task].parents.iter().copied().filter(|&parent| self.pending[parent])
    }

    /// The children of `task` that are to be planned.
    pub fn children(&self, task: TaskId) -> impl Iterator<Item = TaskId> {
        self.problem.tasks[task].children.iter().copied().filter(|&child| self.pending[child])
    }

    /// The tasks to plan that read `dataset`.
    pub fn readers(&self, dataset: DatasetId) -> impl Iterator<Item = TaskId> {
        self.problem.datasets[dataset].readers.iter().copied().filter(|&task| self.pending[task])
    }

    /// The pools that can run `task`, in rising order. There is at least one.
    pub fn pools_for(&self, task: TaskId) -> &[PoolId] {
        &self.eligibility.class(task).pools
    }

    /// The sites of those pools.
    pub fn sites_for(&self, task: TaskId) -> &SiteSet {
        &self.eligibility.class(task).sites
    }

    pub fn can_run(&self, task: TaskId, pool: PoolId) -> bool {
        self.eligibility.class(task).has_pool[pool]
    }

    /// The length of a run of `task` in `pool` that stages all its data.
    pub fn exec(&self, task: TaskId, pool: PoolId) -> f64 {
        self.machines[pool].seconds(self.jobs[task].runtime, self.jobs[task].footprint)
    }

    /// Whether `dataset` is an input with no source, which a plan may put anywhere.
    pub fn is_free(&self, dataset: DatasetId) -> bool {
        let data = &self.problem.datasets[dataset];
        data.producer.is_none() && data.source.is_none()
    }

    /// The site that `dataset` must still be delivered to.
    pub fn destination(&self, dataset: DatasetId) -> Option<SiteId> {
        self.problem.datasets[dataset].destination_site().filter(|_| self.to_deliver[dataset])
    }

    /// The best ways for `dataset` between the sites that may hold it.
    pub fn paths(&self, dataset: DatasetId) -> &Paths {
        let (sites, paths) = &self.regions[self.region_of[dataset] as usize];
        paths.get_or_init(|| Paths::new(self.problem, sites))
    }

    /// For each dataset, the sites where it lies or where a running task is writing it.
    pub fn origins(&self) -> Vec<Vec<SiteId>> {
        let mut origins = vec![Vec::new(); self.sizes.len()];
        self.holdings.iter().for_each(|&(dataset, site)| origins[dataset].push(site));
        for running in &self.start.running {
            let site = self.machines[self.start.leases[running.lease].pool].site;
            self.problem.tasks[running.task].outputs.iter().for_each(|&output| origins[output].push(site));
        }
        origins
    }

    /// No plan that meets the deadline costs less.
    pub fn cost_bound(&self) -> f64 {
        *self.cost_bound.get_or_init(|| bound::cost(self))
    }

    /// No plan ends sooner.
    pub fn makespan_bound(&self) -> f64 {
        bound::makespan(self)
    }

    fn edge_list(&self, task: TaskId, list: usize) -> &[u32] {
        let bounds = &self.jobs[task].edges;
        &self.edges[bounds[list] as usize..bounds[list + 1] as usize]
    }

    pub(super) fn inputs(&self, task: TaskId) -> &[u32] {
        self.edge_list(task, 0)
    }

    pub(super) fn outputs(&self, task: TaskId) -> &[u32] {
        self.edge_list(task, 1)
    }

    pub(super) fn after(&self, task: TaskId) -> &[u32] {
        self.edge_list(task, 2)
    }

    pub(super) fn shared_inputs(&self, task: TaskId) -> &[Shared] {
        let [first, last, _] = self.jobs[task].shared;
        &self.shared[first as usize..last as usize]
    }

    pub(super) fn shared_data(&self, task: TaskId) -> &[Shared] {
        let [first, _, last] = self.jobs[task].shared;
        &self.shared[first as usize..last as usize]
    }
}

/// When each finished or running task ends, and which tasks are left to plan.
fn progress(problem: &Problem, start: &Start) -> (Vec<f64>, Vec<bool>) {
    let mut ends = vec![f64::INFINITY; problem.tasks.len()];
    start.running.iter().for_each(|running| ends[running.task] = running.end.max(start.now));
    start.finished.iter().for_each(|&task| ends[task] = start.now);
    let mut pending = ends.iter().map(|end| end.is_infinite()).collect_vec();
    start.abandoned.iter().for_each(|&task| pending[task] = false);
    for &task in &problem.order {
        pending[task] &=
            problem.tasks[task].parents.iter().all(|&parent| pending[parent] || ends[parent].is_finite());
    }
    (ends, pending)
}

/// A lease that is open stays available, even if the pool's limit has fallen below it.
fn limits(problem: &Problem, start: &Start) -> Vec<usize> {
    let open = start.leases.iter().counts_by(|lease| lease.pool);
    let limits = problem.pools.iter().enumerate().map(|(id, pool)| {
        let limit =
            start.instance_limits.get(&id).map_or(pool.max_instances, |&left| left.min(pool.max_instances));
        (limit as usize).max(open.get(&id).copied().unwrap_or(0))
    });
    limits.collect()
}

fn holdings(problem: &Problem, start: &Start, usable: &SiteSet) -> Vec<(DatasetId, SiteId)> {
    let sources =
        problem.datasets.iter().enumerate().filter_map(|(id, data)| Some((id, data.source_site()?)));
    let all = sources.chain(start.replicas.iter().copied());
    all.filter(|&(_, site)| usable.contains(site)).sorted_unstable().dedup().collect()
}
