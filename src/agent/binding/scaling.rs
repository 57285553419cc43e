//! Starts the pods that a binding's tasks are worth, and ends those that have served their turn.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use kube::api::{Patch, PatchParams, PostParams};
use tokio::time::{sleep, timeout};

use super::dispatch::Load;
use super::fleet::{Pod, Setback};
use super::graph::{PodNumber, Queue};
use super::health::{Health, Hope, Obstacle};
use super::pod::{self, Blueprint, Shape};
use super::room::{Claim, Verdict, Want};
use super::run::{Event, Run};
use super::schedule::{Phase, State};
use super::sizing::{self, Demand, LONG};
use crate::agent::patch::API_TIMEOUT;
use crate::api::Id;
use crate::service::now_ms;
use crate::worker::stream::ToStager;

/// How long a pod that has done its work stays for the kubelet to tell its image, if the hub wants that.
const IMAGE_LAG: Duration = Duration::from_secs(10);

impl Run {
    /// Starts the pods that are worth it and have room, and ends those that are not.
    pub fn scale(&mut self) {
        let capacity = sizing::capacity(&self.binding.spec);
        loop {
            let loads = self.loads();
            let next = self.next_pod(&loads);
            if let Some((want, shape)) =
                next.filter(|(want, _)| !want.ahead && capacity.holds(want.lane) == 0)
            {
                let why = format!("it requests {}, and its instance has {capacity}", want.lane);
                if self.fail_waiting(shape.only, &why) {
                    continue;
                }
            }
            if next.is_none() && self.fleet.pods.values().all(|pod| pod.leaving || pod.up_since.is_some()) {
                // The pod that could not start is no longer missed, and a later one gets its full time.
                self.fleet.clear_setback();
            }
            let next = next.filter(|_| self.fleet.next_try.is_none_or(|at| at <= self.now));
            let mut claim = Claim { want: next.map(|(want, _)| want), ..Claim::default() };
            for (number, pod) in &self.fleet.pods {
                let part = if self.is_idle(pod, &loads[number]) { &mut claim.idle } else { &mut claim.busy };
                *part = *part + pod.health.room();
            }
            let verdict = self.site.board.claim(&self.uid, capacity, claim);
            match next {
                Some((_, shape)) if verdict.lanes > 0 => self.create(Shape { lanes: verdict.lanes, ..shape }),
                _ => return loads.iter().for_each(|(&pod, load)| self.review(pod, load, verdict)),
            }
        }
    }

    fn is_idle(&self, pod: &Pod, load: &Load) -> bool {
        let has_work = || match pod.shape.only.and_then(|id| self.schedule.index(id)) {
            Some(task) => self.schedule.graph.is_waiting(task, Queue::Solo),
            None => self.schedule.graph.waiting(Queue::Shared).len() > 0,
        };
        pod.leaving || (load.attempts == 0 && (pod.closing || !has_work()))
    }

    /// Ends a pod that is of no more use, and tells one that stays its share of the disk.
    fn review(&mut self, number: PodNumber, load: &Load, verdict: Verdict) {
        let idle = self.is_idle(&self.fleet.pods[&number], load);
        let (instance, runtime) = (&self.binding.spec.instance, self.runtime());
        let Some(pod) = self.fleet.pods.get_mut(&number).filter(|pod| !pod.leaving) else { return };
        pod.idle_since = (idle && (pod.up_since.is_some() || pod.health.staging_inputs))
            .then(|| pod.idle_since.unwrap_or(self.now));
        let bored = pod
            .idle_since
            .zip(instance.patience)
            .is_some_and(|(since, most)| self.now - since >= Duration::from(most));
        let finished = match pod.shape.only.and_then(|id| self.schedule.index(id)) {
            Some(task) => self.schedule.tasks[task].state == State::Ended,
            None => self.schedule.remaining == 0,
        };
        let owes_image = self.binding.spec.lanes.image_check.is_some()
            && pod.health.image.is_none()
            && pod.up_since.is_some()
            && pod.idle_since.is_some_and(|since| self.now < since + IMAGE_LAG);
        if idle
            && !owes_image
            && (pod.closing || finished || bored || verdict.crowded)
            && !pod.health.uid.is_empty()
        {
            if pod.up_since.is_none() {
                self.fleet.clear_setback();
            }
            return self.remove(number, now_ms());
        }
        if verdict.crowded && pod.closing {
            return self.shed(number);
        }
        // A pod that is mostly idle makes way: it takes no more tasks, and then sheds its idle lanes.
        let sparse = pod.lanes() == pod.shape.lanes && (1..=pod.shape.lanes / 2).contains(&load.lanes());
        if verdict.crowded && sparse && runtime.is_some_and(|runtime| runtime >= LONG) {
            return self.close(number);
        }
        let share = pod.health.room().cpu.max(1) as f64 / verdict.cpu_held.max(1) as f64;
        let disk = instance.disk.map(|disk| (disk.value() * share.min(1.0)) as u64);
        if let Some(bytes) = disk.filter(|_| std::mem::replace(&mut pod.disk, disk) != disk) {
            pod.say(ToStager::Disk(bytes));
        }
    }

    /// Gives back the room of a closing pod's idle lanes. A cluster that cannot resize pods refuses, and the pod
    /// then keeps its room until its last task ends.
    fn shed(&mut self, number: PodNumber) {
        let mut busy = HashSet::new();
        for attempt in self.schedule.attempts.values().filter(|attempt| attempt.pod == number) {
            match attempt.phase {
                // It may yet start, in any lane.
                Phase::Queued | Phase::Recalled => return,
                Phase::Running { lane } => _ = busy.insert(lane),
                _ => {}
            }
        }
        // No resize takes a device from a container.
        let can_shed = !busy.is_empty() && self.binding.spec.lanes.extended_resources.is_empty();
        let Some(pod) = self.fleet.pods.get_mut(&number).filter(|_| can_shed) else { return };
        let fresh = |lane: &u32| !busy.contains(lane) && pod.shed.insert(*lane);
        let lanes: Vec<_> = (0..pod.health.shape.lanes).filter(fresh).collect();
        if lanes.is_empty() {
            return;
        }
        let (api, name, patch) =
            (self.api.clone(), pod.health.name.clone(), Patch::Strategic(pod::shed(&lanes)));
        self.errand(async move {
            if let Ok(Err(error)) =
                timeout(API_TIMEOUT, api.patch_resize(&name, &PatchParams::default(), &patch)).await
            {
                tracing::info!(pod = name, %error, "cannot give back the room of idle lanes");
            }
            Event::Room
        });
    }

    /// A task that has run for some time may be expected to run as long again.
    fn runtime(&self) -> Option<f64> {
        let running = self.schedule.attempts.values().filter(|a| matches!(a.phase, Phase::Running { .. }));
        let youngest = running.filter_map(|attempt| attempt.start).max();
        let elapsed = youngest.map(|start| 2.0 * (now_ms() - start) as f64 / 1000.0);
        self.runtimes.mean().into_iter().chain(elapsed).reduce(f64::max)
    }

    /// The pod that the binding would start next, with the most lanes that it could use.
    fn next_pod(&self, loads: &BTreeMap<PodNumber, Load>) -> Option<(Want, Shape)> {
        let (spec, graph) = (&self.binding.spec, &self.schedule.graph);
        let live = || self.fleet.pods.values().filter(|pod| !pod.leaving);
        let ahead = !self.fleet.has_started
            && graph.waiting(Queue::Shared).len() + graph.waiting(Queue::Solo).len() == 0;
        let first =
            ahead.then(|| self.schedule.tasks.iter().position(|task| task.state == State::Waiting)).flatten();
        let first = first.map(|task| (self.tasks[task].rank, task));
        let shape = |rank, lanes, kills, only: Option<usize>| {
            let (lane, memory_limit) = sizing::lane(spec, kills);
            let unwrapped = only.is_some_and(|task| self.tasks[task].command.is_empty());
            let only = only.map(|task| self.tasks[task].id);
            (
                Want { ahead, rank, lane, lanes },
                Shape { number: 0, lanes, lane, memory_limit, only, unwrapped },
            )
        };

        let taken: HashSet<_> = live().filter(|pod| !pod.closing).filter_map(|pod| pod.shape.only).collect();
        let alone = live().filter(|pod| pod.shape.only.is_some());
        let busy_alone = alone.filter(|pod| !self.is_idle(pod, &loads[&pod.shape.number])).count();
        let solo = (graph.waiting(Queue::Solo).find(|&(_, task)| !taken.contains(&self.tasks[task].id)))
            .or(first.filter(|&(_, task)| self.schedule.tasks[task].is_solo()))
            .filter(|_| busy_alone < spec.lanes.count.max(1) as usize)
            .map(|(rank, task)| shape(rank, 1, self.schedule.tasks[task].memory_kills, Some(task)));

        let (mut lanes, mut draining, mut load, mut queued) = (0, 0, 0, None);
        for pod in live().filter(|pod| pod.shape.only.is_none()) {
            let its = &loads[&pod.shape.number];
            match pod.closing {
                true => draining += its.running,
                false => (lanes, load) = (lanes + pod.shape.lanes, load + its.lanes()),
            }
            queued = queued.or(its.queued.last().map(|ticket| self.schedule.attempts[ticket].task));
        }
        let waiting = (graph.waiting(Queue::Shared).next())
            .or(queued.map(|task| (self.tasks[task].rank, task)))
            .or(first.filter(|&(_, task)| !self.schedule.tasks[task].is_solo()));
        let shared = waiting.and_then(|(rank, _)| {
            let ready = if ahead { graph.roots } else { graph.waiting(Queue::Shared).len() as u32 };
            let demand = Demand {
                allowed: spec.lanes.count.max(1).saturating_sub(lanes + draining),
                lanes,
                backlog: (ready + load).saturating_sub(lanes),
                remaining: self.schedule.remaining as u32,
                width: graph.width,
                runtime: self.runtime(),
            };
            Some(shape(rank, demand.next_pod(), 0, None)).filter(|(want, _)| want.lanes > 0)
        });
        solo.into_iter().chain(shared).min_by_key(|(want, _)| want.rank)
    }

    fn create(&mut self, shape: Shape) {
        let shape = Shape { number: self.fleet.next_number, ..shape };
        let name = pod::name(&self.binding, shape.number);
        let task = shape.only.and_then(|id| self.schedule.index(id));
        let spec = Blueprint {
            binding: &self.binding,
            shape,
            stager: &self.site.stager,
            token: self.site.identity.token(&self.uid, &name).to_string(),
            attempt: task.map_or(0, |task| self.schedule.tasks[task].failures + 1),
            restricted: self.fleet.restricted,
        }
        .build();
        self.fleet.next_number += 1;
        self.fleet.has_started = true;
        self.fleet
            .pods
            .insert(shape.number, Pod::new(Arc::new(Health { name, shape, ..Health::default() }), self.now));
        let api = self.api.clone();
        self.errand(async move {
            let create = async {
                let spec = spec.map_err(kube::Error::SerdeError)?;
                let created = timeout(API_TIMEOUT, api.create(&PostParams::default(), &spec)).await;
                Ok(created
                    .map_err(|late| kube::Error::Service(late.into()))??
                    .metadata
                    .uid
                    .unwrap_or_default())
            };
            Event::Created(shape.number, create.await)
        });
    }

    pub fn created(&mut self, number: PodNumber, result: kube::Result<String>) {
        let Some(pod) = self.fleet.pods.get_mut(&number).filter(|pod| pod.health.uid.is_empty()) else {
            return;
        };
        let error = match result {
            Ok(uid) => return Arc::make_mut(&mut pod.health).uid = uid,
            Err(error) => error,
        };
        // If the pod came to exist all the same, the watch will bring it.
        let shape = pod.shape;
        self.fleet.pods.remove(&number);
        self.fleet.has_started = number > 0;
        if let kube::Error::Api(status) = &error {
            if status.code == 409 {
                return;
            }
            if status.code < 500 && self.fleet.next_number == number + 1 {
                self.fleet.next_number = number;
            }
            if status.message.contains("violates PodSecurity \"restricted") && !self.fleet.restricted {
                return self.fleet.restricted = true;
            }
        }
        self.fleet.hinder(Obstacle::refusal(&error), self.now);
        self.fleet.back_off(self.now);
        self.give_up_if_due(shape);
    }

    /// Fails the tasks that wait for a pod of this shape, if such pods have not started for too long.
    pub fn give_up_if_due(&mut self, shape: Shape) -> bool {
        let Some(Setback { since, obstacle }) = &self.fleet.setback else { return false };
        let limit = Duration::from(self.site.limits.start_timeout);
        let limit = match obstacle.hope {
            Hope::None => Duration::ZERO,
            Hope::Some => limit,
            Hope::Much => 5 * limit + Duration::from(self.binding.spec.instance.startup_time),
        };
        if self.now < *since + limit {
            return false;
        }
        let why = obstacle.message.clone();
        self.schedule.tickets(shape.number).into_iter().for_each(|ticket| self.schedule.cancel(ticket));
        // While another pod works, the tasks have that to wait for.
        let works = |pod: &Pod| pod.up_since.is_some() && !pod.leaving && pod.shape.only.is_none();
        if shape.only.is_some() || !self.fleet.pods.values().any(works) {
            self.fail_waiting(shape.only, &why);
        }
        true
    }

    /// Says whether there were any.
    fn fail_waiting(&mut self, only: Option<Id>, why: &str) -> bool {
        let graph = &self.schedule.graph;
        let tasks: Vec<_> = match only {
            Some(id) => self
                .schedule
                .index(id)
                .into_iter()
                .filter(|&task| graph.is_waiting(task, Queue::Solo))
                .collect(),
            None => graph.waiting(Queue::Shared).map(|(_, task)| task).collect(),
        };
        tasks.iter().for_each(|&task| self.give_up(task, why.to_owned()));
        !tasks.is_empty()
    }

    /// Lets a pod finish what it has started, and gives its other tasks to others.
    pub fn close(&mut self, number: PodNumber) {
        self.fleet.pods.entry(number).and_modify(|pod| pod.closing = true);
        self.schedule.tickets(number).into_iter().for_each(|ticket| self.schedule.recall(ticket));
    }

    /// Fences a pod, which could run tasks until `end`, and deletes it once the journal has what happened in it.
    pub fn remove(&mut self, number: PodNumber, end: i64) {
        let attempts = self.schedule.tickets(number);
        for ticket in &attempts {
            if self.schedule.attempts.get(ticket).is_some_and(|attempt| attempt.may_upload()) {
                self.schedule.cancel(*ticket);
            }
        }
        self.report_span(self.fleet.pods.get(&number).and_then(|pod| pod.span(end)));
        let Some(pod) = self.fleet.pods.get_mut(&number) else { return };
        (pod.link, pod.closing, pod.leaving, pod.unconfirmed) = (None, true, true, 0);
        self.fleet.awaited.remove(&number);
        self.fleet.deleted.insert(pod.health.uid.clone());
        let (api, name) = (self.api.clone(), pod.health.name.clone());
        let recorded = (!attempts.is_empty()).then(|| self.catalog.flush());
        self.errand(async move {
            futures::future::OptionFuture::from(recorded).await;
            let mut pauses = crate::storage::backoff();
            while let Err(error) = super::delete(&api, &name).await {
                tracing::warn!("{error:#}");
                sleep(pauses.next().unwrap_or_default()).await;
            }
            Event::Deleted(number)
        });
    }
}
