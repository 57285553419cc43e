//! Several runs of one cloud, played against sites that do at once whatever they can.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::api::{Done, Failed, Id, ImageCheck, NodeSpan, Orders, Report, Role, WorkflowSpec};
use crate::model::SiteId;
use crate::run::{
    Action, Arbiter, BatchObject, Cloud, Event, History, Identity, Policy, Record, Run, SecretOrigin,
    Shelves, Sighting, Summary, Wishes,
};

pub const MIB: u64 = 1 << 20;

/// A dataset of a run at a site.
type Place = (String, SiteId, Id);

struct Object {
    site: SiteId,
    spec: BatchObject,
    orders: Orders,
    report: Report,
}

#[derive(Default)]
pub struct Stage {
    pub now: f64,
    /// The capacity of each store.
    pub capacity: Option<u64>,
    pub west_has_a_pool: bool,
    /// What every tag names, and the version of every Secret.
    pub digest: String,
    pub secret: String,
    /// The fingerprints of the sources that have changed, by name.
    pub changed: HashMap<String, String>,
    /// A task with this name never ends.
    pub stuck: Option<String>,
    /// The tasks that ran, and the datasets that crossed a link, since the last submission.
    pub ran: Vec<String>,
    pub copied: Vec<String>,
    /// Each dataset's size, and the place that really holds its bytes.
    pub stores: HashMap<Place, (u64, Place)>,
    history: History,
    runs: BTreeMap<String, (Run, BTreeMap<String, Object>)>,
    arbiter: Arbiter,
    shelves: Shelves,
}

fn parse(spec: Value) -> WorkflowSpec {
    WorkflowSpec { strategy: Some("heft".into()), ..serde_json::from_value(spec).unwrap() }
}

impl Stage {
    pub fn new() -> Self {
        Self { digest: "sha256:1".into(), ..Self::default() }
    }

    fn cloud(&self) -> Cloud {
        let provider = json!({
            "storagePricePerGiBMonth": 1, "transfer": {"interRegionPricePerGiB": 1},
            "instanceTypes": [{"name": "i", "cpu": 1, "memory": "1Gi", "pricePerHour": 1}],
        });
        let sites = [("east", true), ("west", self.west_has_a_pool)].map(|(name, has_a_pool)| {
            let storage = json!({"url": format!("s3://{name}"), "capacity": self.capacity});
            let pools = Vec::from_iter(has_a_pool.then(|| json!({"instanceType": "i", "maxInstances": 9})));
            let spec = json!({"provider": "p", "storage": storage, "pools": pools});
            let mut center = crate::api::DataCenter::new(name, serde_json::from_value(spec).unwrap());
            center.metadata.labels = Some([("zone".into(), name.into())].into());
            center
        });
        Cloud::new(
            vec![crate::api::CloudProvider::new("p", serde_json::from_value(provider).unwrap())],
            sites.into(),
        )
    }

    /// Plays `namespace/name` as far as it gets.
    pub fn submit(&mut self, run: &str, spec: Value) -> Summary {
        let (namespace, name) = run.split_once('/').map(|(a, b)| (a.into(), b.into())).unwrap();
        let identity = Identity { run: run.into(), namespace, name, admitted_at: (self.now * 1e3) as i64 };
        let mut admitted = Run::admit(identity, parse(spec), self.cloud(), Policy::default()).unwrap();
        let named = admitted.record.spec.tasks.iter().flat_map(SecretOrigin::of);
        let versions = named.map(|origin| (origin, self.secret.clone())).collect();
        admitted.recall(&self.history);
        admitted.share(versions);
        self.runs.insert(run.into(), (admitted, BTreeMap::new()));
        (self.ran, self.copied) = Default::default();
        self.wait(0.0);
        self.history.learn(self.run(run).history());
        self.run(run).summary()
    }

    pub fn run(&self, run: &str) -> &Run {
        &self.runs[run].0
    }

    pub fn edit(&mut self, run: &str, spec: Value) {
        self.runs.get_mut(run).unwrap().0.observe(0.0, Event::Wishes(Wishes::from(&parse(spec))));
        self.wait(0.0);
    }

    /// As a new hub would, from the records alone.
    pub fn restart(&mut self) {
        self.shelves = Shelves::default();
        for (run, _) in self.runs.values_mut() {
            let record = Record::decode(&run.record().encode().unwrap()).unwrap();
            *run = Run::resume(record, Policy::default()).unwrap();
            self.shelves.restore(run, run.record().identity.seconds_at((self.now * 1e3) as i64));
        }
        self.wait(0.0);
    }

    /// The bytes in the stores that belong to a run.
    pub fn bytes_of(&self, run: &str) -> u64 {
        let own = self.stores.iter().filter(|(place, (_, holder))| place.0 == run && *place == holder);
        own.map(|(_, (size, _))| size).sum()
    }

    /// Lets time pass, and then as many rounds of a second as the longest test needs.
    pub fn wait(&mut self, seconds: f64) {
        let mut elapsed = seconds + 1.0;
        for _ in 0..30 {
            self.now += elapsed;
            for name in self.runs.keys().cloned().collect_vec() {
                let (mut run, mut objects) = self.runs.remove(&name).unwrap();
                objects.values_mut().for_each(|object| self.work(&name, object, elapsed));
                self.step(&name, &mut run, &mut objects);
                self.runs.insert(name, (run, objects));
            }
            elapsed = 1.0;
        }
    }

    fn step(&mut self, name: &str, run: &mut Run, objects: &mut BTreeMap<String, Object>) {
        let now = run.record().identity.seconds_at((self.now * 1e3) as i64);
        self.shelves.visit(run, now);
        for site in 0..run.problem().sites.len() {
            let batches = objects.iter().filter(|(_, it)| it.site == site).map(|(name, it)| {
                let (orders, report) = (it.orders.clone(), Arc::new(it.report.clone()));
                Arc::new(Sighting { name: name.clone(), generation: orders.serial as i64, orders, report })
            });
            run.observe(now, Event::Seen { site, batches: batches.collect() });
        }
        let actions = run.step(now, |run| {
            self.arbiter.claim(name, run.claim());
            self.arbiter.grant(name)
        });
        self.shelves.visit(run, now);
        for action in actions {
            match action {
                Action::Plan(request) => run.observe(now, Event::Planned(request.solve())),
                Action::Order { name, orders, .. } => objects.get_mut(&name).unwrap().orders = orders,
                Action::Create { site, object, .. } => {
                    let orders = match &*object {
                        BatchObject::Tasks(binding) => binding.spec.orders.clone(),
                        BatchObject::Datasets(replica) => replica.spec.orders.clone(),
                    };
                    objects.insert(
                        object.name(),
                        Object { site, spec: *object, orders, report: Report::default() },
                    );
                }
                Action::Save | Action::Notify { .. } => {}
            }
        }
    }

    fn size(&self, run: &str, site: SiteId, id: Id) -> Option<u64> {
        let (size, holder) = self.stores.get(&(run.into(), site, id))?;
        assert!(self.stores.contains_key(holder), "{run} reads {holder:?}, which was deleted");
        Some(*size)
    }

    fn store(&mut self, run: &str, site: SiteId, id: Id, size: u64) {
        self.stores.insert((run.into(), site, id), (size, (run.into(), site, id)));
    }

    /// A source `NAME-N` has N MiB. A task writes as much as it reads, and takes 100 s for each MiB. A
    /// directory that it writes has the files `x` and `y`.
    fn work(&mut self, run: &str, Object { site, spec, orders, report }: &mut Object, elapsed: f64) {
        let (site, now) = (*site, (self.now * 1e3) as i64);
        let ended =
            report.done.iter().map(|it| it.id).chain(report.failed.iter().map(|it| it.id)).collect_vec();
        let is_open = |id: &Id| !ended.contains(id) && !orders.revoked.contains(id);
        let is_free = |id: &Id| is_open(id) && !orders.held.contains(id);
        let (ids, stored): (Vec<Id>, Vec<Id>) = match spec {
            BatchObject::Tasks(binding) => {
                let (tasks, check) = (&binding.spec.tasks, binding.spec.lanes.image_check);
                for task in tasks.iter().filter(|task| is_free(&task.id)) {
                    let read: Option<u64> = task.inputs.iter().map(|it| self.size(run, site, it.id)).sum();
                    let Some(read) = read.filter(|_| self.stuck.as_ref() != Some(&task.name)) else {
                        continue;
                    };
                    if task.command.iter().any(|script| script == "false") {
                        report.failed.push(Failed { id: task.id, ..Failed::default() });
                        continue;
                    }
                    task.outputs.iter().for_each(|output| self.store(run, site, output.id, read));
                    let (end, sizes) = (now + (read / MIB * 100_000) as i64, vec![read; task.outputs.len()]);
                    let lists = vec![vec!["x".into(), "y".into()]; task.lists.len()];
                    report.done.push(Done { id: task.id, start: now, end, sizes, lists, fingerprint: None });
                    report.usage.spans.push(NodeSpan { node: task.name.clone(), start: now, end });
                    report.images.extend(check.map(|_| self.digest.clone()));
                    self.ran.extend((check != Some(ImageCheck::LookUp)).then(|| task.name.clone()));
                }
                let outputs = tasks.iter().flat_map(|task| &task.outputs);
                (tasks.iter().map(|task| task.id).collect(), outputs.map(|output| output.id).collect())
            }
            BatchObject::Datasets(replica) => {
                let (items, role) = (&replica.spec.datasets, replica.spec.role);
                for item in items.iter().filter(|item| is_free(&item.id)) {
                    let (id, mut fingerprint) = (item.id, None);
                    match role {
                        Role::Source => {
                            let size = item.name.rsplit('-').next().unwrap().parse::<u64>().unwrap() * MIB;
                            self.store("", site, size, size);
                            self.stores.insert((run.into(), site, id), (size, (String::new(), site, size)));
                            fingerprint = Some(self.changed.get(&item.name).unwrap_or(&item.name).clone());
                        }
                        Role::Copy => {
                            let Some(size) = self.size(run, 1 - site, id) else { continue };
                            self.store(run, site, id, size);
                            self.copied.push(item.name.clone());
                            report.usage.transferred_bytes += size;
                        }
                        Role::Loan => {
                            let kept = (replica.spec.lender.clone().unwrap(), site, item.lent_as.unwrap());
                            match self.stores.get(&kept).cloned() {
                                Some(kept) => _ = self.stores.insert((run.into(), site, id), kept),
                                None => report.failed.push(Failed { id, ..Failed::default() }),
                            }
                        }
                        _ => {}
                    }
                    let sizes = self.size(run, site, id).map(|size| vec![size]);
                    report.done.extend(sizes.map(|sizes| Done {
                        id,
                        start: now,
                        end: now,
                        sizes,
                        fingerprint,
                        lists: Vec::new(),
                    }));
                }
                let ids = items.iter().map(|item| item.id).collect_vec();
                (ids.clone(), if matches!(role, Role::Offer | Role::Result) { Vec::new() } else { ids })
            }
        };
        report.usage.byte_seconds += report.usage.stored_bytes as f64 * elapsed;
        for id in stored.iter().filter(|id| orders.released.contains(id)) {
            self.stores.remove(&(run.into(), site, *id));
        }
        let sizes = stored.iter().filter_map(|&id| self.stores.get(&(run.into(), site, id)));
        report.usage.stored_bytes = sizes.map(|(size, _)| size).sum();
        (report.settled, report.observed_generation) = (!ids.iter().any(is_open), orders.serial as i64);
        report.sequence += 1;
    }
}
