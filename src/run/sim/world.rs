//! The simulated sites: their objects, stores and instances, and the truth about what happened there.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use rand::RngExt;
use rand::seq::IteratorRandom;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Conditions, Sabotage, Simulation};
use crate::api::{DatasetReplicaSpec, Id, Orders, Report, Role, TaskBindingSpec};
use crate::model::{DatasetId, PoolId, Problem, SiteId, TaskId};
use crate::run::record::index_of;
use crate::run::{BatchObject, Sighting};

/// Stands for the bytes of a dataset: equal contents have equal values.
pub type Content = u64;

#[expect(clippy::large_enum_variant, reason = "there is one for each batch")]
pub enum Spec {
    Tasks(TaskBindingSpec),
    Datasets(DatasetReplicaSpec),
}

/// A TaskBinding or DatasetReplica, and what its agent knows of it.
pub struct Object {
    pub name: String,
    pub site: SiteId,
    pub spec: Arc<Spec>,
    pub orders: Orders,
    pub generation: i64,
    pub report: Report,
    /// The positions of the items that are neither done, failed nor revoked.
    pub open: Vec<usize>,
    /// For a binding: its instance, and its pod.
    pub instance: usize,
    pub pod: Option<Pod>,
    pub had_pod: bool,
    pub deleted: bool,
    /// The last moment up to which stored bytes were counted.
    pub counted_until: f64,
    pub published: Arc<Sighting>,
    pub published_at: f64,
    pub changed: bool,
}

pub struct Pod {
    /// When it can first run a task.
    pub ready: f64,
    pub idle_since: f64,
    /// Its entry in the report's spans, once it is ready.
    pub span: Option<usize>,
}

#[derive(Default)]
pub struct Instance {
    pub name: String,
    pub pool: PoolId,
    /// When its present lease began, and when it could first run a task.
    pub booted: f64,
    pub ready: f64,
    pub pods: u32,
    /// When the autoscaler takes it, if it has no pod.
    pub kept_until: f64,
    pub on_disk: FxHashSet<Id>,
    /// When its pods could run tasks.
    pub spans: Vec<(f64, f64)>,
}

pub struct Replica {
    /// The object that holds it.
    pub holder: usize,
    pub content: Content,
    pub bytes: u64,
    pub damaged: bool,
    /// Plain objects at a destination, which are metered and never read.
    pub is_result: bool,
    pub since: f64,
}

/// A task that runs, or a copy under way.
pub struct Activity {
    pub object: usize,
    pub position: usize,
    pub start: f64,
    pub end: f64,
    /// Whether its instance fails at `end`.
    pub doomed: bool,
    /// What it reads.
    pub inputs: Vec<Content>,
}

/// A run of a task that committed.
pub struct Commit {
    pub id: Id,
    pub site: SiteId,
    pub start: f64,
    pub end: f64,
    pub inputs: Vec<Content>,
    pub content: Content,
}

#[derive(Default)]
pub struct Site {
    pub store: FxHashMap<Id, Vec<Replica>>,
    pub committed: FxHashSet<Id>,
    pub stored_bytes: u64,
    pub cut_off: u32,
}

pub struct World<'a> {
    pub problem: &'a Problem,
    pub conditions: Conditions,
    pub sabotage: Option<Sabotage>,
    /// What each task really takes at speed 1.
    pub runtimes: Vec<f64>,
    pub failing: Vec<TaskId>,
    pub rng: Pcg64,
    /// Apart from `rng`, so that the load does not depend on what runs.
    load_rng: Pcg64,
    pub now: f64,
    /// When the planner was last asked.
    pub planned_at: f64,
    /// How often usage is reported while pods run.
    pub report_every: f64,
    pub items: &'a [String],
    pub objects: Vec<Object>,
    pub sites: Vec<Site>,
    pub instances: Vec<Instance>,
    /// For each pool, the thousandths of a CPU that others take on each instance.
    pub load: Vec<u64>,
    pub activities: Vec<Activity>,
    pub commits: Vec<Commit>,
    pub results: BTreeMap<(DatasetId, SiteId), Content>,
    /// Bytes moved from one site to another, and byte-seconds stored at each.
    pub moved: BTreeMap<(SiteId, SiteId), u64>,
    pub byte_seconds: Vec<f64>,
    pub violations: Vec<String>,
}

impl<'a> World<'a> {
    pub fn new(
        simulation: &'a Simulation,
        conditions: Conditions,
        runtimes: Vec<f64>,
        mut rng: Pcg64,
    ) -> Self {
        let problem = &simulation.problem;
        Self {
            problem,
            conditions,
            sabotage: None,
            runtimes,
            failing: Vec::new(),
            load_rng: rand::SeedableRng::seed_from_u64(rng.random()),
            rng,
            now: 0.0,
            planned_at: 0.0,
            report_every: (simulation.plan.makespan / 100.0).max(10.0),
            items: &simulation.items,
            objects: Vec::new(),
            sites: problem.sites.iter().map(|_| Site::default()).collect(),
            instances: Vec::new(),
            load: vec![0; problem.pools.len()],
            activities: Vec::new(),
            commits: Vec::new(),
            results: BTreeMap::new(),
            moved: BTreeMap::new(),
            byte_seconds: vec![0.0; problem.sites.len()],
            violations: Vec::new(),
        }
    }

    fn find(&mut self, name: &str) -> Option<&mut Object> {
        self.objects.iter_mut().find(|object| object.name == name && !object.deleted)
    }

    pub fn create(&mut self, site: SiteId, object: BatchObject) {
        let (name, orders, count, spec) = match object {
            BatchObject::Tasks(it) => {
                (it.metadata.name, it.spec.orders.clone(), it.spec.tasks.len(), Spec::Tasks(it.spec))
            }
            BatchObject::Datasets(it) => {
                (it.metadata.name, it.spec.orders.clone(), it.spec.datasets.len(), Spec::Datasets(it.spec))
            }
        };
        let name = name.unwrap_or_default();
        if self.objects.iter().any(|object| object.name == name) {
            return;
        }
        let instance = match &spec {
            Spec::Tasks(binding) => self.instance(site, binding),
            Spec::Datasets(_) => 0,
        };
        let published = Arc::new(Sighting {
            name: name.clone(),
            generation: 1,
            orders: orders.clone(),
            report: Arc::default(),
        });
        self.objects.push(Object {
            name,
            site,
            spec: Arc::new(spec),
            orders,
            generation: 1,
            report: Report::default(),
            open: (0..count).collect(),
            instance,
            pod: None,
            had_pod: false,
            deleted: false,
            counted_until: self.now,
            published,
            published_at: self.now,
            changed: true,
        });
    }

    fn instance(&mut self, site: SiteId, binding: &TaskBindingSpec) -> usize {
        let name = &binding.instance.name;
        self.instances.iter().position(|instance| instance.name == *name).unwrap_or_else(|| {
            let mut pools = self.problem.sites[site].pools.clone();
            let pool = pools
                .find(|&pool| self.problem.pools[pool].name == binding.instance.pool)
                .unwrap_or_default();
            self.instances.push(Instance {
                name: name.clone(),
                pool,
                kept_until: f64::NEG_INFINITY,
                ..Instance::default()
            });
            self.instances.len() - 1
        })
    }

    /// As the API server does, which refuses orders older than those in force.
    pub fn order(&mut self, name: &str, orders: Orders) {
        if let Some(object) =
            self.find(name).filter(|object| orders.serial >= object.orders.serial && orders != object.orders)
        {
            (object.orders, object.generation, object.changed) = (orders, object.generation + 1, true);
        }
    }

    pub fn sightings(&self, site: SiteId) -> Vec<Arc<Sighting>> {
        let here = self.objects.iter().filter(|object| object.site == site && !object.deleted);
        here.map(|object| object.published.clone()).collect()
    }

    /// The content of a dataset at a site: `None` if it is not there, and an error if it is damaged.
    pub fn read(&self, site: SiteId, id: Id) -> Option<Result<Content, ()>> {
        let store = &self.sites[site].store;
        let confused = |_: &_| self.sabotage == Some(Sabotage::IgnoreGenerations);
        let replicas = store.get(&(index_of(id) as Id)).filter(confused).or(store.get(&id))?;
        let mut readable = replicas.iter().filter(|replica| !replica.is_result).peekable();
        readable.peek()?;
        Some(readable.find(|replica| !replica.damaged).map(|replica| replica.content).ok_or(()))
    }

    pub fn store(&mut self, holder: usize, id: Id, content: Content, bytes: u64) {
        let (site, data) = (self.objects[holder].site, &self.problem.datasets[index_of(id)]);
        let is_result =
            matches!(&*self.objects[holder].spec, Spec::Datasets(replica) if replica.role == Role::Result);
        if !data.sites.contains(site) {
            self.violations
                .push(format!("dataset {:?} was stored in {}", data.name, self.problem.sites[site].name));
        }
        self.count_storage(holder);
        self.objects[holder].report.usage.stored_bytes += bytes;
        self.sites[site].stored_bytes += bytes;
        self.sites[site].store.entry(id).or_default().push(Replica {
            holder,
            content,
            bytes,
            damaged: false,
            is_result,
            since: self.now,
        });
    }

    /// Drops the replicas that `holder` has of the datasets for which `released` holds.
    pub fn drop_replicas(&mut self, holder: usize, released: impl Fn(&Orders, Id) -> bool) {
        self.count_storage(holder);
        let object = &mut self.objects[holder];
        let site = &mut self.sites[object.site];
        let mut gone = Vec::new();
        site.store.retain(|&id, replicas| {
            gone.extend(
                replicas.extract_if(.., |replica| replica.holder == holder && released(&object.orders, id)),
            );
            !replicas.is_empty()
        });
        for replica in gone {
            object.report.usage.stored_bytes -= replica.bytes;
            site.stored_bytes -= replica.bytes;
            self.byte_seconds[object.site] += replica.bytes as f64 * (self.now - replica.since);
        }
    }

    pub fn count_storage(&mut self, object: usize) {
        let object = &mut self.objects[object];
        object.report.usage.byte_seconds +=
            object.report.usage.stored_bytes as f64 * (self.now - object.counted_until);
        object.counted_until = self.now;
    }

    pub fn damage_a_replica(&mut self) {
        let stored = self.sites.iter_mut().flat_map(|site| site.store.values_mut().flatten());
        if let Some(replica) = stored.filter(|replica| replica.bytes > 0).choose(&mut self.rng) {
            replica.damaged = true;
        }
    }

    /// Deletes one of the objects whose names `may_go`, and returns its site. What it used since its last report
    /// is lost with it.
    pub fn delete_an_object(&mut self, may_go: impl Fn(&str) -> bool) -> Option<SiteId> {
        let candidates = self.objects.iter().positions(|object| !object.deleted && may_go(&object.name));
        let index = candidates.choose(&mut self.rng)?;
        self.activities.retain(|activity| activity.object != index);
        self.drop_replicas(index, |_, _| true);
        self.end_pod(index);
        self.objects[index].deleted = true;
        self.objects[index].open.clear();
        Some(self.objects[index].site)
    }

    pub fn change_load(&mut self) {
        for (load, pool) in self.load.iter_mut().zip(&self.problem.pools) {
            let cpus = (pool.cpu / 1000) as f64;
            let drawn = cpus / 2.0 + cpus / 4.0 * self.load_rng.sample::<f64, _>(StandardNormal);
            *load = drawn.round().clamp(0.0, cpus) as u64 * 1000;
        }
    }
}
