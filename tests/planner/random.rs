//! Seeded random problems that use every rule at once, and are solvable by construction.
//!
//! Each task is first given a pool. That hidden plan, the witness, is timed, and the pins, residency, disks,
//! capacities and goal are then drawn so that it just satisfies them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use stowage::api::{self, CloudProvider, DataCenter, Duration, Objective, Quantity, WorkflowSpec};
use stowage::model::{Lease, Origin, Plan, Problem, Replica, Run};

use crate::check::peak;

const GIB: u64 = 1 << 30;

/// Manifests that can be run as well as planned.
#[derive(Clone, Debug)]
pub struct Case {
    pub providers: Vec<CloudProvider>,
    pub data_centers: Vec<DataCenter>,
    pub spec: WorkflowSpec,
    /// A plan that obeys every rule and meets the goal.
    pub witness: Plan,
}

impl Case {
    pub fn problem(&self) -> Problem {
        Problem::new(&self.providers, &self.data_centers, &self.spec, "default", "random").unwrap()
    }
}

/// A problem of 1 to 24 tasks on 2 to 5 sites.
pub fn case(seed: u64) -> Case {
    sized(seed, 1 + seed as usize % 24, 2 + seed as usize / 24 % 4)
}

pub fn sized(seed: u64, tasks: usize, sites: usize) -> Case {
    let case = Case {
        providers: Vec::new(),
        data_centers: Vec::new(),
        spec: WorkflowSpec::default(),
        witness: Plan::default(),
    };
    let mut maker =
        Maker { rng: Pcg64Mcg::seed_from_u64(seed), case, pools: Vec::new(), holders: Vec::new() };
    (0..2).for_each(|index| maker.add_provider(index));
    (0..sites).for_each(|index| maker.add_site(index));
    (0..tasks).for_each(|index| maker.add_task(index));
    maker.restrict_data();
    maker.time_witness();
    maker.set_limits();
    maker.case
}

struct Maker {
    rng: Pcg64Mcg,
    case: Case,
    /// The site, and the pool within it, of each task in the witness.
    pools: Vec<(usize, usize)>,
    /// The sites that hold each dataset in the witness, the original's first.
    holders: Vec<Vec<usize>>,
}

fn seconds(seconds: f64) -> Duration {
    Duration::rounded(seconds)
}

fn site_name(site: usize) -> String {
    format!("site-{site}")
}

impl Maker {
    fn chance(&mut self, chance: f64) -> bool {
        self.rng.random_bool(chance)
    }

    fn pick<T: Copy>(&mut self, values: &[T]) -> T {
        *values.choose(&mut self.rng).unwrap()
    }

    fn maybe<T: Copy>(&mut self, chance: f64, values: &[T]) -> Option<T> {
        self.chance(chance).then(|| self.pick(values))
    }

    fn add_provider(&mut self, index: usize) {
        let instance_types = [1, 2, 8].map(|cpus: u64| api::InstanceType {
            extended_resources: Default::default(),
            name: format!("cpu{cpus}"),
            cpu: Quantity::from_millis(cpus * 1000),
            memory: Quantity::from_bytes(cpus * self.pick(&[2, 4]) * GIB),
            disk: None,
            speed: self.maybe(0.5, &[0.5, 1.3, 2.0]),
            price_per_hour: cpus as f64 * self.rng.random_range(0.03..0.08),
            failures: self
                .maybe(0.3, &[(4, 1.0), (10, 2.0), (50, 0.7)])
                .map(|(hours, shape)| api::Failures { scale: Duration::from_secs(hours * 3600), shape }),
        });
        let spec = api::CloudProviderSpec {
            billing: api::Billing {
                increment: self.maybe(0.5, &[60.0, 3600.0]).map(seconds),
                minimum: self.maybe(0.5, &[60.0, 600.0]).map(seconds),
            },
            storage_price_per_gib_month: self.pick(&[0.0, 0.023, 5.0]),
            transfer: api::TransferPrices {
                inter_region_price_per_gib: self.maybe(0.8, &[0.0, 0.02]),
                egress_price_per_gib: self.maybe(0.8, &[0.05, 0.09]),
                ingress_price_per_gib: self.pick(&[0.0, 0.01]),
            },
            instance_types: instance_types.into(),
        };
        self.case.providers.push(CloudProvider::new(&format!("cloud-{index}"), spec));
    }

    fn add_site(&mut self, index: usize) {
        let pools = if index > 0 && self.chance(0.2) { 0 } else { self.rng.random_range(1..=2) };
        let pools =
            ["cpu1", "cpu2", "cpu8"].into_iter().sample(&mut self.rng, pools).into_iter().map(|kind| {
                api::Pool {
                    instance_type: kind.into(),
                    max_instances: self.rng.random_range(1..=3),
                    startup_time: seconds(self.pick(&[0.0, 45.0])),
                    idle_time: seconds(self.pick(&[0.0, 30.0])),
                    ..Default::default()
                }
            });
        let spec = api::DataCenterSpec {
            pools: pools.collect(),
            provider: format!("cloud-{}", self.rng.random_range(0..2)),
            storage: api::Storage {
                url: format!("s3://store-{index}"),
                bandwidth_mbps: self.maybe(0.7, &[1000.0, 4000.0]),
                ..Default::default()
            },
            bandwidth_mbps: self.maybe(0.5, &[200.0, 5000.0]),
            uplink_mbps: self.maybe(0.4, &[300.0, 1500.0]),
            ..Default::default()
        };
        let mut center = DataCenter::new(&site_name(index), spec);
        center.metadata.labels = Some([("jurisdiction".into(), self.pick(&["eu", "us"]).into())].into());
        self.case.data_centers.push(center);
    }

    fn add_dataset(&mut self, site: usize) -> usize {
        let id = self.holders.len();
        let size =
            self.pick(&[0, 1 << 10, 1 << 20, 100 << 20, GIB, GIB, 4 * GIB]) * self.rng.random_range(1..=3);
        self.case.spec.datasets.push(api::Dataset {
            name: format!("d{id}"),
            size: Some(Quantity::from_bytes(size)),
            ..Default::default()
        });
        self.holders.push(vec![site]);
        id
    }

    /// Has the witness copy `dataset` from its original to `site`, and gives that link a price if it has none.
    fn bring(&mut self, dataset: usize, site: usize) {
        if self.holders[dataset].contains(&site) {
            return;
        }
        self.holders[dataset].push(site);
        let link = api::Link {
            to: site_name(site),
            bandwidth_mbps: self.maybe(0.3, &[100.0, 3000.0]),
            price_per_gib: Some(self.pick(&[0.0, 0.02, 0.12])),
        };
        let links = &mut self.case.data_centers[self.holders[dataset][0]].spec.links;
        if links.iter().all(|other| other.to != link.to) {
            links.push(link);
        }
    }

    fn add_task(&mut self, index: usize) {
        let centers = &self.case.data_centers;
        let sites = centers.len();
        let pools =
            (0..sites).flat_map(|site| (0..centers[site].spec.pools.len()).map(move |pool| (site, pool)));
        let (site, pool) = pools.choose(&mut self.rng).unwrap();
        self.pools.push((site, pool));
        let cpus: u64 = centers[site].spec.pools[pool].instance_type["cpu".len()..].parse().unwrap();

        let count = self.rng.random_range(0..=3);
        let mut inputs = (0..self.holders.len()).sample(&mut self.rng, count);
        if inputs.is_empty() || self.chance(0.3) {
            let home = if self.chance(0.5) { site } else { self.rng.random_range(0..sites) };
            let id = self.add_dataset(home);
            self.case.spec.datasets[id].source =
                Some(api::Source { data_center: site_name(home), path: Some(format!("in/{id}")), url: None });
            inputs.push(id);
        }
        inputs.iter().for_each(|&input| self.bring(input, site));
        let outputs = (0..self.pick(&[0, 1, 1, 1, 2])).map(|_| self.add_dataset(site)).collect_vec();
        for &output in &outputs {
            if self.chance(0.3) {
                let to = self.rng.random_range(0..sites);
                self.bring(output, to);
                self.case.spec.datasets[output].destination =
                    Some(api::Destination { data_center: site_name(to), ..Default::default() });
            }
        }
        let names = |ids: Vec<usize>| ids.into_iter().map(|id| format!("d{id}")).collect();
        let requests = api::ResourceAmounts {
            cpu: Some(Quantity::from_millis(self.pick(&[500, 1000, 1000, 2000, 6000]).min(cpus * 1000))),
            memory: self.maybe(0.5, &[GIB, 2 * cpus * GIB]).map(Quantity::from_bytes),
        };
        let task = api::Task {
            name: format!("t{index}"),
            runtime: Some(seconds(
                self.pick(&[0.0, 0.4, 20.0, 100.0, 300.0, 1500.0]) * self.rng.random_range(0.5..1.5),
            )),
            inputs: names(inputs),
            outputs: names(outputs),
            after: (index > 0 && self.chance(0.2))
                .then(|| format!("t{}", self.rng.random_range(0..index)))
                .into_iter()
                .collect(),
            resources: api::Resources { requests, ..Default::default() },
            deterministic: Some(self.chance(0.3)),
            image: Some("busybox:1.37".into()),
            command: vec!["true".into()],
            ..Default::default()
        };
        self.case.spec.tasks.push(task);
    }

    /// Adds pins and residency that the witness obeys, and releases what it could not inherit.
    fn restrict_data(&mut self) {
        let mut inherited = vec![BTreeSet::new(); self.holders.len()];
        for id in 0..self.holders.len() {
            let mut labels = self.holders[id]
                .iter()
                .map(|&site| self.case.data_centers[site].metadata.labels.clone().unwrap());
            let common = labels.all_equal_value().ok();
            let (pin, state) = (self.chance(0.4), self.chance(0.4));
            let data = &mut self.case.spec.datasets[id];
            data.pinned =
                pin && self.holders[id].len() == 1 && (data.source.is_some() || data.destination.is_some());
            let producer = self.case.spec.tasks.iter().find(|task| task.outputs.contains(&data.name));
            let inputs =
                producer.iter().flat_map(|task| &task.inputs).map(|name| name[1..].parse::<usize>().unwrap());
            let rules: BTreeSet<BTreeMap<_, _>> = inputs.flat_map(|input| inherited[input].clone()).collect();
            if state || rules.iter().any(|rule| Some(rule) != common.as_ref()) {
                data.residency = Some(api::Residency { match_labels: common.clone().unwrap_or_default() });
                inherited[id].extend(common);
            } else {
                inherited[id] = rules;
            }
        }
    }

    /// Each task has a lease to itself, each pool one lease at a time, and all sites one copy at a time.
    fn time_witness(&mut self) {
        let (problem, plan) = (self.case.problem(), &mut self.case.witness);
        let (mut pool_free, mut network_free) = (vec![0.0; problem.pools.len()], 0.0_f64);
        let mut hold = |replicas: &mut Vec<Replica>, dataset: usize, site: usize, until: f64| {
            let find = |replicas: &[Replica], site| {
                replicas.iter().position(|replica| (replica.dataset, replica.site) == (dataset, site))
            };
            let from = self.holders[dataset][0];
            if site != from && find(replicas, site).is_none() {
                let start =
                    network_free.max(find(replicas, from).map_or(0.0, |origin| replicas[origin].ready));
                network_free = start + problem.datasets[dataset].size as f64 / problem.copy_speed(from, site);
                find(replicas, from)
                    .into_iter()
                    .for_each(|origin| replicas[origin].end = replicas[origin].end.max(network_free));
                replicas.push(Replica {
                    dataset,
                    site,
                    origin: Origin::Copy(from),
                    start,
                    ready: network_free,
                    end: network_free,
                });
            }
            find(replicas, site).map_or(0.0, |replica| {
                replicas[replica].end = replicas[replica].end.max(until);
                replicas[replica].ready
            })
        };
        for (id, (task, &(site, pool))) in problem.tasks.iter().zip(&self.pools).enumerate() {
            let pool_id = problem.sites[site].pools.start + pool;
            let pool = &problem.pools[pool_id];
            let data_ready = task
                .inputs
                .iter()
                .map(|&input| hold(&mut plan.replicas, input, site, 0.0))
                .fold(0.0, f64::max);
            let start = task
                .after
                .iter()
                .map(|&parent| plan.runs[parent].end)
                .fold(data_ready.max(pool_free[pool_id] + pool.startup), f64::max);
            let end = start
                + task.runtime / pool.speed
                + problem.footprint(id) as f64 / problem.sites[site].staging_speed;
            pool_free[pool_id] = end + pool.idle;
            plan.leases.push(Lease {
                pool: pool_id,
                start: start - pool.startup,
                end: end + pool.idle,
                continues: None,
            });
            plan.runs.push(Run { task: id, lease: id, start, end });
            plan.makespan = plan.makespan.max(end);
            task.inputs.iter().for_each(|&input| _ = hold(&mut plan.replicas, input, site, end));
            for &dataset in &task.outputs {
                plan.replicas.push(Replica {
                    dataset,
                    site,
                    origin: Origin::Written,
                    start: end,
                    ready: end,
                    end,
                });
                if let Some(to) = problem.datasets[dataset].destination_site() {
                    plan.makespan = plan.makespan.max(hold(&mut plan.replicas, dataset, to, 0.0));
                }
            }
        }
        for (id, data) in problem.datasets.iter().enumerate().filter(|(_, data)| data.is_result()) {
            hold(
                &mut plan.replicas,
                id,
                data.destination_site().unwrap_or(self.holders[id][0]),
                plan.makespan,
            );
        }
        plan.cost = problem.price(&plan.leases, &plan.replicas, 0.0);
        plan.reliability = problem.reliability(&plan.leases, &plan.runs);
    }

    /// Sets disks, capacities and the goal at or a little above what the witness needs.
    fn set_limits(&mut self) {
        let (problem, witness) = (self.case.problem(), self.case.witness.clone());
        for site in 0..problem.sites.len() {
            let here = witness.replicas.iter().filter(|replica| replica.site == site);
            let spans = here
                .map(|replica| (replica.start, replica.end, problem.datasets[replica.dataset].size as f64))
                .collect_vec();
            // A store must take each replica and each task's data, even if only for an instant.
            let tasks = (0..self.pools.len()).filter(|&task| self.pools[task].0 == site);
            let sizes =
                tasks.map(|task| problem.footprint(task) as f64).chain(spans.iter().map(|span| span.2));
            let brief = sizes.fold(0.0, f64::max);
            let capacity =
                self.maybe(0.5, &[1.0, 1.1, 1.5]).map(|room| (peak(&spans).max(brief) * room) as u64);
            self.case.data_centers[site].spec.storage.capacity = capacity.map(Quantity::from_bytes);
            for pool in 0..problem.sites[site].pools.len() {
                let largest = self
                    .pools
                    .iter()
                    .positions(|&place| place == (site, pool))
                    .map(|task| problem.footprint(task))
                    .max();
                let disk = self.maybe(0.5, &[1, 2]).map(|room| largest.unwrap_or(GIB) * room);
                self.case.data_centers[site].spec.pools[pool].disk = disk.map(Quantity::from_bytes);
            }
        }
        self.case.spec.goal = api::Goal {
            minimize: self.pick(&[Objective::Cost, Objective::Cost, Objective::Time]),
            deadline: self.maybe(0.7, &[1.01, 1.5]).map(|room| seconds(witness.makespan * room + 0.01)),
            budget: self.maybe(0.6, &[1.01, 1.5]).map(|room| witness.cost.total() * room),
            reliability: self.chance(0.5).then_some(witness.reliability * 0.9999),
        };
    }
}
