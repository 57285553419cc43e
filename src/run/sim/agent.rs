//! What agents do with their batches, by the contract in [`crate::api`].

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use itertools::Itertools;
use rand::RngExt;
use rand_distr::Exp1;

use super::Sabotage;
use super::world::{Activity, Commit, Content, Pod, Spec, World};
use crate::api::{
    BoundTask, DatasetReplicaSpec, Done, Failed, FailureReason, Id, NodeSpan, Offer, Role, TaskBindingSpec,
};
use crate::model::{EPSILON, SiteId};
use crate::run::Sighting;
use crate::run::record::index_of;

fn millis(seconds: f64) -> i64 {
    (seconds * 1e3).round() as i64
}

impl Spec {
    fn id(&self, position: usize) -> Id {
        match self {
            Self::Tasks(binding) => binding.tasks[position].id,
            Self::Datasets(replica) => replica.datasets[position].id,
        }
    }
}

impl World<'_> {
    /// When something next happens by itself.
    pub fn next_event(&self) -> Option<f64> {
        let pods = self.objects.iter().enumerate().filter_map(|(index, object)| {
            let (pod, Spec::Tasks(binding)) = (object.pod.as_ref()?, &*object.spec) else { return None };
            let idle = self.activities.iter().all(|activity| activity.object != index);
            let leaves = binding
                .instance
                .patience
                .filter(|_| idle)
                .map(|patience| pod.idle_since + patience.seconds());
            let reports = object.published_at + self.report_every;
            Some(if pod.span.is_none() {
                pod.ready
            } else {
                leaves.map_or(reports, |leaves| leaves.min(reports))
            })
        });
        self.activities.iter().map(|activity| activity.end).chain(pods).min_by(f64::total_cmp)
    }

    /// Does all that can be done at `now`, and returns the sites whose objects have changed.
    pub fn advance(&mut self, now: f64) -> Vec<SiteId> {
        self.now = now;
        for index in 0..self.objects.len() {
            if self.objects[index].changed && !self.objects[index].deleted {
                self.obey(index);
            }
        }
        loop {
            let ended =
                self.activities.extract_if(.., |activity| activity.end <= now + EPSILON).collect_vec();
            let mut moved = !ended.is_empty();
            ended.into_iter().for_each(|activity| self.finish(activity));
            moved |= self.start_transfers();
            moved |= self.start_tasks();
            if !moved {
                break;
            }
        }
        (0..self.objects.len()).filter_map(|index| self.publish(index)).sorted().dedup().collect()
    }

    /// Every task that runs at a site starts again.
    pub fn evict(&mut self, site: SiteId) {
        let objects = &self.objects;
        let evicted = |activity: &mut Activity| {
            objects[activity.object].site == site && matches!(*objects[activity.object].spec, Spec::Tasks(_))
        };
        for activity in self.activities.extract_if(.., evicted).collect_vec() {
            self.stop(&activity);
        }
    }

    fn obey(&mut self, index: usize) {
        let (spec, revoked) = (self.objects[index].spec.clone(), self.objects[index].orders.revoked.clone());
        self.close_items(index, |position| revoked.contains(&spec.id(position)));
        if !matches!(self.sabotage, Some(Sabotage::IgnoreReleases | Sabotage::IgnoreGenerations))
            && !self.objects[index].orders.released.is_empty()
        {
            self.drop_replicas(index, |orders, id| orders.released.contains(&id));
        }
    }

    /// Takes items off an object's list, and stops those that run.
    fn close_items(&mut self, index: usize, closed: impl Fn(usize) -> bool) {
        let stopped = |activity: &mut Activity| activity.object == index && closed(activity.position);
        for activity in self.activities.extract_if(.., stopped).collect_vec() {
            self.stop(&activity);
        }
        let object = &mut self.objects[index];
        let before = object.open.len();
        object.open.retain(|&position| !closed(position));
        object.changed |= object.open.len() < before;
    }

    fn stop(&mut self, activity: &Activity) {
        let object = &mut self.objects[activity.object];
        let id = object.spec.id(activity.position);
        object.report.running.remove(&id);
        object.changed = true;
        object.pod.iter_mut().for_each(|pod| pod.idle_since = self.now);
        let spec = object.spec.clone();
        if let Spec::Datasets(replica) = &*spec {
            let share = if activity.end > self.now + EPSILON {
                (self.now - activity.start) / (activity.end - activity.start)
            } else {
                1.0
            };
            let bytes = (self.problem.datasets[index_of(id)].size as f64 * share) as u64;
            if self.sabotage != Some(Sabotage::HideTransfers) {
                object.report.usage.transferred_bytes += bytes;
            }
            let link = (self.peer(replica), self.objects[activity.object].site);
            *self.moved.entry(link).or_default() += bytes;
        }
    }

    fn peer(&self, replica: &DatasetReplicaSpec) -> SiteId {
        replica.peer.as_ref().and_then(|name| self.problem.site_named(name)).unwrap_or_default()
    }

    fn finish(&mut self, activity: Activity) {
        self.stop(&activity);
        let (index, position, spec) =
            (activity.object, activity.position, self.objects[activity.object].spec.clone());
        let (id, site, size) =
            (spec.id(position), self.objects[index].site, |id| self.problem.datasets[index_of(id)].size);
        let Spec::Tasks(binding) = &*spec else {
            let bytes = size(id);
            self.store(index, id, activity.inputs[0], bytes);
            return self.done(index, position, activity.start, vec![bytes]);
        };
        let task = &binding.tasks[position];
        let sizes = task.outputs.iter().map(|output| size(output.id)).collect_vec();
        let reason = if activity.doomed { FailureReason::Infrastructure } else { FailureReason::Error };
        if self.sites[site].committed.contains(&id) || (activity.doomed && self.conditions.retries) {
            return;
        }
        if activity.doomed || self.failing.contains(&index_of(id)) {
            self.objects[index].report.failed.push(Failed { id, reason, attempts: 1, ..Failed::default() });
            return self.close_items(index, |other| other == position);
        }
        let mut hasher = DefaultHasher::new();
        let luck = (!self.problem.tasks[index_of(id)].deterministic).then_some(self.commits.len());
        (index_of(id), &activity.inputs, luck).hash(&mut hasher);
        let content = hasher.finish();
        for (output, &bytes) in task.outputs.iter().zip(&sizes) {
            self.store(index, output.id, content, bytes);
        }
        let on_disk = task.inputs.iter().chain(&task.outputs).map(|mount| mount.id);
        self.instances[self.objects[index].instance].on_disk.extend(on_disk);
        self.sites[site].committed.insert(id);
        self.commits.push(Commit {
            id,
            site,
            start: activity.start,
            end: self.now,
            inputs: activity.inputs,
            content,
        });
        self.done(index, position, activity.start, sizes);
    }

    fn done(&mut self, index: usize, position: usize, start: f64, sizes: Vec<u64>) {
        let object = &mut self.objects[index];
        object.report.done.push(Done {
            fingerprint: None,
            id: object.spec.id(position),
            start: millis(start),
            end: millis(self.now),
            sizes,
            lists: match &*object.spec {
                Spec::Tasks(binding) => vec![self.items.to_vec(); binding.tasks[position].lists.len()],
                Spec::Datasets(_) => Vec::new(),
            },
        });
        object.open.retain(|&other| other != position);
        object.changed = true;
    }

    /// The open items of an object that may start, and have not.
    fn startable(&self, index: usize) -> Vec<usize> {
        let object = &self.objects[index];
        let free = |id: Id| {
            !object.report.running.contains(&id)
                && (!object.orders.held.contains(&id) || self.sabotage == Some(Sabotage::IgnoreHolds))
        };
        object.open.iter().copied().filter(|&position| free(object.spec.id(position))).collect()
    }

    /// Reads datasets for an object, which reports those that are damaged.
    fn fetch(&mut self, index: usize, site: SiteId, ids: impl Iterator<Item = Id>) -> Option<Vec<Content>> {
        let found: Vec<_> = ids.map(|id| Some((id, self.read(site, id)?))).collect::<Option<_>>()?;
        for (id, _) in found.iter().filter(|(_, content)| content.is_err()) {
            self.objects[index].changed |= self.objects[index].report.lost.insert(*id);
        }
        found.into_iter().map(|(_, content)| content.ok()).collect()
    }

    fn start_transfers(&mut self) -> bool {
        let mut moved = false;
        for index in 0..self.objects.len() {
            let (spec, site) = (self.objects[index].spec.clone(), self.objects[index].site);
            let Spec::Datasets(replica) = &*spec else { continue };
            for position in self.startable(index) {
                let (id, dataset) = (spec.id(position), index_of(spec.id(position)));
                let size = self.problem.datasets[dataset].size;
                match replica.role {
                    Role::Source => self.store(index, id, dataset as Content, 0),
                    Role::Offer if self.read(site, id).is_some() => {
                        let object = &mut self.objects[index];
                        object.report.offer = Some(Offer {
                            url: index.to_string(),
                            sequence: object.report.done.len() as u64 + 1,
                        });
                    }
                    Role::Result => {
                        let Some(content) = self.fetch(index, site, [id].into_iter()) else { continue };
                        self.results.insert((dataset, site), content[0]);
                        self.store(index, id, content[0], size);
                    }
                    Role::Copy => {
                        moved |= self.start_copy(index, position, self.peer(replica));
                        continue;
                    }
                    _ => continue,
                }
                self.done(index, position, self.now, vec![size]);
                moved = true;
            }
        }
        moved
    }

    fn start_copy(&mut self, index: usize, position: usize, from: SiteId) -> bool {
        let object = &self.objects[index];
        let (id, to) = (object.spec.id(position), object.site);
        let offered = object.orders.offer.as_ref().is_some_and(|offer| {
            let pages = offer.url.parse().ok().and_then(|origin: usize| self.objects.get(origin));
            pages.is_some_and(|origin| {
                origin.report.done.iter().take(offer.sequence as usize).any(|done| done.id == id)
            })
        });
        if !offered || self.sites[from].cut_off + self.sites[to].cut_off > 0 {
            return false;
        }
        let speed = self.problem.copy_speed(from, to);
        let (mut leaving, mut arriving) = (speed, speed);
        for activity in &self.activities {
            if let Spec::Datasets(other) = &*self.objects[activity.object].spec {
                let (origin, target) = (self.peer(other), self.objects[activity.object].site);
                leaving += if origin == from { self.problem.copy_speed(origin, target) } else { 0.0 };
                arriving += if target == to { self.problem.copy_speed(origin, target) } else { 0.0 };
            }
        }
        let over = |rate: f64, site: SiteId| rate > self.problem.sites[site].uplink_speed * (1.0 + EPSILON);
        let size = self.problem.datasets[index_of(id)].size;
        if size > 0 && (over(leaving, from) || over(arriving, to)) {
            return false;
        }
        // The offer of a source leads to the user's own objects, which outlive every batch.
        let is_source = self.problem.datasets[index_of(id)].source_site() == Some(from);
        if !is_source && self.read(from, id).is_none() {
            self.objects[index].changed |= self.objects[index].report.lost.insert(id);
        }
        let inputs = match is_source {
            true => Some(vec![index_of(id) as Content]),
            false => self.fetch(index, from, [id].into_iter()),
        };
        let Some(inputs) = inputs else { return false };
        self.begin(Activity {
            object: index,
            position,
            start: self.now,
            end: self.now + size as f64 / speed,
            doomed: false,
            inputs,
        });
        true
    }

    fn begin(&mut self, activity: Activity) {
        let object = &mut self.objects[activity.object];
        object.report.running.insert(object.spec.id(activity.position));
        object.changed = true;
        self.activities.push(activity);
    }

    fn start_tasks(&mut self) -> bool {
        let mut candidates = Vec::new();
        for index in 0..self.objects.len() {
            let (spec, site) = (self.objects[index].spec.clone(), self.objects[index].site);
            let Spec::Tasks(binding) = &*spec else { continue };
            let committed = |world: &Self, id: &Id| world.sites[site].committed.contains(id);
            let beaten = self.objects[index]
                .open
                .iter()
                .copied()
                .filter(|&at| committed(self, &spec.id(at)))
                .collect_vec();
            if !beaten.is_empty() {
                self.close_items(index, |position| beaten.contains(&position));
            }
            let before = candidates.len();
            for position in self.startable(index) {
                let task = &binding.tasks[position];
                if task.after.iter().all(|id| committed(self, id))
                    && let Some(inputs) = self.fetch(index, site, task.inputs.iter().map(|input| input.id))
                {
                    candidates.push((task.rank, index, position, inputs));
                }
            }
            self.tend_pod(index, binding, candidates.len() > before);
        }
        candidates.sort_by_key(|candidate| (candidate.0, candidate.1));
        // As in the agent, no task overtakes an earlier one for which its instance has no room.
        let (mut moved, mut full) = (false, Vec::new());
        for (_, index, position, inputs) in candidates {
            let (spec, instance) = (self.objects[index].spec.clone(), self.objects[index].instance);
            let Spec::Tasks(binding) = &*spec else { continue };
            if full.contains(&instance) || !self.has_lane(index, binding) {
                continue;
            }
            if self.has_room(index, binding, &binding.tasks[position]) {
                self.start_task(index, position, &binding.tasks[position], inputs);
                moved = true;
            } else {
                full.push(instance);
            }
        }
        moved
    }

    fn tend_pod(&mut self, index: usize, binding: &TaskBindingSpec, runnable: bool) {
        let (now, object) = (self.now, &mut self.objects[index]);
        let (instance, busy) = (&mut self.instances[object.instance], !object.report.running.is_empty());
        if object.pod.is_none() && !object.open.is_empty() && (runnable || !object.had_pod) {
            if instance.pods == 0 && now > instance.kept_until + EPSILON {
                (instance.booted, instance.ready) = (now, now + self.problem.pools[instance.pool].startup);
                instance.on_disk.clear();
            }
            instance.pods += 1;
            let ready = instance.ready.max(now);
            (object.pod, object.had_pod, object.changed) =
                (Some(Pod { ready, idle_since: ready, span: None }), true, true);
        }
        let Some(pod) = &mut object.pod else { return };
        if pod.span.is_none() && pod.ready <= now + EPSILON {
            pod.span = Some(object.report.usage.spans.len());
            object.report.usage.spans.push(NodeSpan {
                node: instance.name.clone(),
                start: millis(now),
                end: millis(now),
            });
            object.changed = true;
        }
        if runnable {
            pod.idle_since = pod.idle_since.max(now);
        }
        let tired = binding
            .instance
            .patience
            .is_some_and(|patience| pod.idle_since + patience.seconds() <= now + EPSILON);
        if object.open.is_empty() || (tired && !busy) {
            self.end_pod(index);
        }
    }

    pub fn end_pod(&mut self, index: usize) {
        let object = &mut self.objects[index];
        let Some(pod) = object.pod.take() else { return };
        let instance = &mut self.instances[object.instance];
        instance.pods -= 1;
        object.changed = true;
        if let Some(span) = pod.span {
            object.report.usage.spans[span].end = millis(self.now);
            instance.spans.push((pod.ready, self.now));
            instance.kept_until = self.now + self.problem.pools[instance.pool].idle;
        }
    }

    fn has_lane(&self, index: usize, binding: &TaskBindingSpec) -> bool {
        let object = &self.objects[index];
        object.pod.as_ref().is_some_and(|pod| pod.span.is_some())
            && object.report.running.len() < binding.lanes.count as usize
    }

    fn has_room(&self, index: usize, binding: &TaskBindingSpec, task: &BoundTask) -> bool {
        let object = &self.objects[index];
        let pool = self.instances[object.instance].pool;
        let others =
            self.activities.iter().filter_map(|activity| match &*self.objects[activity.object].spec {
                Spec::Tasks(other) if other.instance.name == binding.instance.name => {
                    Some((other, &other.tasks[activity.position]))
                }
                _ => None,
            });
        let all = others.chain([(binding, task)]).collect_vec();
        let requests = || all.iter().map(|(binding, _)| binding.lanes.resources.requests);
        let cpu: u64 = requests().map(|request| request.cpu.unwrap_or_default().millis()).sum();
        let memory: u64 = requests().map(|request| request.memory.unwrap_or_default().bytes()).sum();
        let fits_disk = |disk: u64| {
            let datasets = all
                .iter()
                .flat_map(|(_, task)| task.inputs.iter().chain(&task.outputs))
                .map(|mount| mount.id)
                .unique();
            datasets.map(|id| self.problem.datasets[index_of(id)].size).sum::<u64>() <= disk
        };
        cpu + self.load[pool] <= self.problem.pools[pool].cpu
            && memory <= self.problem.pools[pool].memory
            && self.problem.pools[pool].disk.is_none_or(fits_disk)
    }

    fn start_task(&mut self, index: usize, position: usize, task: &BoundTask, inputs: Vec<Content>) {
        let instance = &self.instances[self.objects[index].instance];
        let pool = &self.problem.pools[instance.pool];
        let staged =
            task.inputs.iter().filter(|input| !instance.on_disk.contains(&input.id)).chain(&task.outputs);
        let staged: u64 = staged.map(|mount| self.problem.datasets[index_of(mount.id)].size).sum();
        let end = self.now
            + self.runtimes[index_of(task.id)] / pool.speed
            + staged as f64 / self.problem.sites[pool.site].staging_speed;
        // The age at which the hazard since the task's start reaches an exponential draw.
        let failure = pool.failures.map(|law| {
            let hazard = law.hazard(0.0, self.now - instance.booted) + self.rng.sample::<f64, _>(Exp1);
            instance.booted + law.scale * hazard.powf(law.shape.recip())
        });
        let failure = failure.filter(|&failure| failure < end);
        let (end, doomed) = (failure.unwrap_or(end), failure.is_some());
        self.begin(Activity { object: index, position, start: self.now, end, doomed, inputs });
    }

    /// Writes an object's report if it has changed or is due, and then returns its site.
    fn publish(&mut self, index: usize) -> Option<SiteId> {
        let object = &self.objects[index];
        let due = object.pod.as_ref().is_some_and(|pod| pod.span.is_some())
            && object.published_at + self.report_every <= self.now + EPSILON;
        if object.deleted || !(object.changed || due) {
            return None;
        }
        self.count_storage(index);
        let object = &mut self.objects[index];
        let is_offer = matches!(&*object.spec, Spec::Datasets(replica) if replica.role == Role::Offer);
        let renewing =
            is_offer && object.report.done.iter().any(|done| !object.orders.revoked.contains(&done.id));
        let report = &mut object.report;
        if let Some(span) = object.pod.as_ref().and_then(|pod| pod.span) {
            report.usage.spans[span].end = millis(self.now);
        }
        report.settled = object.open.is_empty() && object.pod.is_none() && !renewing;
        (report.observed_generation, report.sequence) = (object.generation, report.sequence + 1);
        let (name, generation, orders) = (object.name.clone(), object.generation, object.orders.clone());
        object.published = Arc::new(Sighting { name, generation, orders, report: Arc::new(report.clone()) });
        (object.published_at, object.changed) = (self.now, false);
        Some(object.site)
    }
}
