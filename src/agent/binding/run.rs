//! One binding's loop: it takes in everything that has happened, then acts once, then reports.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use tokio::sync::mpsc::{self, UnboundedSender};

use super::fleet::{Fleet, Link};
use super::graph::{Index, PodNumber};
use super::health::{Ending, Health};
use super::outcomes::{Overheads, Runtimes};
use super::schedule::{Phase, Schedule};
use super::{Site, access};
use crate::agent::{Batch, Reporter};
use crate::api::{BoundTask, Failed, Id, NodeSpan, TaskBinding};
use crate::service::now_ms;
use crate::storage::{self, BatchId, Catalog, Key, Replica};
use crate::worker::stream::{Answer, Hello, Ticket, ToAgent, ToStager};

/// How often a binding that has pods or wants one looks at the time.
const TICK: Duration = Duration::from_millis(250);
/// How often the report says that pods are still running.
const SPAN_REFRESH: Duration = Duration::from_secs(10);

pub enum Event {
    Pod(Arc<Health>),
    PodGone(Arc<Health>),
    /// Room on the instance may have changed hands.
    Room,
    Connected {
        connection: u64,
        hello: Hello,
        sender: UnboundedSender<ToStager>,
    },
    Said(u64, ToAgent),
    Disconnected(u64),
    Created(PodNumber, kube::Result<String>),
    Deleted(PodNumber),
    Answered {
        connection: u64,
        question: u64,
        answer: storage::Result<Answer>,
    },
    Kept(Ticket, storage::Result<Vec<Replica>>),
    Committed(Ticket),
    /// A failure is in the journal.
    Noted {
        task: Index,
        ticket: Option<Ticket>,
        failed: Failed,
        again: bool,
    },
    /// The catalog no longer serves an input that this attempt found damaged.
    Discarded(Ticket),
    /// An unwrapped task's container has ended, with this log.
    Exited(Ticket, Ending, Bytes),
    /// Someone wants a task's output.
    Locate(Id, tokio::sync::oneshot::Sender<super::logs::Whereabouts>),
    Fenced,
}

pub struct Run {
    pub site: Arc<Site>,
    pub api: Api<Pod>,
    pub uid: String,
    pub batch: BatchId,
    pub binding: Arc<TaskBinding>,
    pub tasks: Arc<[BoundTask]>,
    pub catalog: Arc<Catalog>,
    pub report: Reporter,
    pub schedule: Schedule,
    pub fleet: Fleet,
    pub runtimes: Runtimes,
    pub overheads: Overheads,
    pub now: Instant,
    /// Requests to the API server and the store. They end with the run.
    errands: FuturesUnordered<BoxFuture<'static, Event>>,
    spans_reported: Instant,
}

impl Drop for Run {
    fn drop(&mut self) {
        self.site.board.leave(&self.uid);
    }
}

impl Run {
    pub async fn drive(site: Arc<Site>, mut batch: Batch<TaskBinding>) -> anyhow::Result<()> {
        let (sender, mut inbox) = mpsc::unbounded_channel();
        let binding = batch.object.borrow_and_update().clone();
        let mut run = Self::new(site, &batch, binding, sender);
        let mut arrivals = batch.catalog.subscribe();
        run.schedule.graph.keys().for_each(|key| arrivals.watch(key));
        loop {
            // A commit's arrivals precede the news of it, so its successors are ready before its pod looks idle.
            while let Some(key) = arrivals.try_next() {
                run.arrived(key);
            }
            let wake = run.step();
            let alarm = tokio::time::sleep_until(wake.unwrap_or(run.now).into());
            let mut event = tokio::select! {
                Some(event) = inbox.recv() => Some(event),
                Some(event) = run.errands.next() => Some(event),
                key = arrivals.next() => {
                    run.arrived(key);
                    None
                }
                Ok(()) = batch.object.changed() => {
                    run.obey(batch.object.borrow_and_update().clone());
                    None
                }
                () = alarm, if wake.is_some() => None,
            };
            run.now = Instant::now();
            while let Some(now) = event {
                run.handle(now)?;
                event = inbox.try_recv().ok().or_else(|| run.errands.next().now_or_never().flatten());
            }
        }
    }

    fn new(
        site: Arc<Site>,
        batch: &Batch<TaskBinding>,
        binding: Arc<TaskBinding>,
        inbox: UnboundedSender<Event>,
    ) -> Self {
        let (spec, uid, now) = (&binding.spec, binding.uid().unwrap_or_default(), Instant::now());
        let tasks: Arc<[BoundTask]> = spec.tasks.clone().into();
        let pods = site.board.join(&uid, (spec.run.uid.clone(), spec.instance.name.clone()), inbox);
        let mut run = Self {
            api: Api::namespaced(site.client.clone(), &binding.namespace().unwrap_or_default()),
            // No agent hands out a thousand tickets in a millisecond, so these are above all earlier ones.
            schedule: Schedule::new(tasks.clone(), spec.lanes.isolate, now_ms().unsigned_abs() * 1000),
            fleet: Fleet::new(pods, &batch.report.current().usage.spans, now),
            runtimes: Runtimes::of(&tasks),
            overheads: Overheads::default(),
            batch: batch.id,
            binding: binding.clone(),
            catalog: batch.catalog.clone(),
            report: batch.report.clone(),
            errands: FuturesUnordered::new(),
            spans_reported: now,
            site,
            uid,
            tasks,
            now,
        };
        run.recover();
        run.obey(binding);
        run
    }

    pub fn errand(&mut self, errand: impl Future<Output = Event> + Send + 'static) {
        self.errands.push(errand.boxed());
    }

    /// Reports `event` once the journal has a change.
    pub fn once_written(
        &mut self,
        change: impl Future<Output = storage::Result<()>> + Send + 'static,
        event: Event,
    ) {
        self.errand(async { change.await.map_or(Event::Fenced, |()| event) });
    }

    fn obey(&mut self, binding: Arc<TaskBinding>) {
        self.deliver();
        self.schedule.obey(&binding.spec.orders);
        self.binding = binding;
        // A task that was already being recalled may yet turn out to have started.
        let recalled = self.schedule.attempts.values().filter(|a| a.phase == Phase::Recalled).map(|a| a.pod);
        let told: BTreeSet<_> = self.schedule.outbox.iter().map(|(pod, _)| *pod).chain(recalled).collect();
        told.into_iter().for_each(|pod| self.sync(pod));
        self.report_losses();
    }

    /// Has a stager confirm all that it has been told.
    pub fn sync(&mut self, number: PodNumber) {
        if let Some(pod) = self.fleet.pods.get_mut(&number) {
            pod.unconfirmed += 1;
            self.schedule.outbox.push((number, ToStager::Sync));
        }
    }

    fn arrived(&mut self, key: Key) {
        match key {
            Key::Dataset(id) => {
                self.schedule.set_stored(key, self.catalog.dataset(id).is_some());
                let lost = self.catalog.is_lost(id) && self.schedule.graph.is_needed(id);
                self.report
                    .update(|report| if lost { report.lost.insert(id) } else { report.lost.remove(&id) });
            }
            Key::Task(id) => {
                let Some(commit) = self.catalog.task(id) else { return };
                self.schedule.set_stored(key, true);
                if let Some(task) = self.schedule.index(id).filter(|_| commit.batch != self.batch) {
                    self.schedule.concede(task);
                }
            }
        }
    }

    fn report_losses(&self) {
        let lost = |&id: &Id| self.schedule.graph.is_needed(id) && self.catalog.is_lost(id);
        let still = self.report.update(|report| report.lost.clone()).iter().copied().filter(lost).collect();
        self.report.update(|report| report.lost = still);
    }

    fn handle(&mut self, event: Event) -> anyhow::Result<()> {
        match event {
            Event::Pod(health) => self.fleet.see(health, self.now),
            Event::PodGone(health) => self.pod_gone(&health),
            Event::Room => {}
            Event::Connected { connection, hello, sender } => {
                self.connected(&hello, Link { connection, sender, greeted: false });
            }
            Event::Said(connection, message) => {
                if let Some(number) = self.fleet.on(connection) {
                    self.hear(number, connection, message);
                }
            }
            Event::Disconnected(connection) => self.fleet.disconnected(connection, self.now),
            Event::Created(number, result) => self.created(number, result),
            Event::Deleted(number) => drop(self.fleet.pods.remove(&number)),
            Event::Answered { connection, question, answer } => {
                let pod = self.fleet.on(connection);
                self.schedule.outbox.extend(pod.map(|pod| (pod, ToStager::Answer(question, answer))));
            }
            Event::Kept(ticket, outputs) => self.kept(ticket, outputs),
            Event::Committed(ticket) => self.committed(ticket),
            Event::Noted { task, ticket, failed, again } => self.noted(task, ticket, failed, again),
            Event::Discarded(ticket) => self.schedule.cancel(ticket),
            Event::Exited(ticket, ending, log) => self.exited(ticket, &ending, log),
            Event::Locate(task, asker) => drop(asker.send(self.locate(task))),
            Event::Fenced => return Err(storage::Error::Fenced.into()),
        }
        Ok(())
    }

    fn hear(&mut self, number: PodNumber, connection: u64, message: ToAgent) {
        let Some(pod) = self.fleet.pods.get_mut(&number) else { return };
        match message {
            ToAgent::Snapshot(jobs) => self.snapshot(number, jobs),
            ToAgent::Progress(ticket, progress) => self.progress(number, ticket, progress),
            ToAgent::Lanes { .. } if pod.shape.unwrapped => {}
            ToAgent::Lanes { up, dead } => (pod.lanes_up, pod.lanes_dead) = (up.min(pod.shape.lanes), dead),
            ToAgent::Synced => pod.unconfirmed = pod.unconfirmed.saturating_sub(1),
            ToAgent::Obstacle(obstacle) => pod.obstacle = obstacle,
            ToAgent::Ask(question, what) => {
                let answer = access::answer(self, number, what);
                self.errand(async move { Event::Answered { connection, question, answer: answer.await } });
            }
        }
    }

    /// Acts on the present state, and says when to look again if nothing happens.
    fn step(&mut self) -> Option<Instant> {
        self.now = Instant::now();
        let pause = self.schedule.wake(self.now);
        self.watch_pods();
        if !self.fleet.is_recovering() {
            self.dispatch();
            self.deliver();
            self.scale();
        }
        self.deliver();
        self.tell_hub();
        let tick = (!self.fleet.pods.is_empty()).then(|| self.now + TICK);
        [pause, tick, self.fleet.next_try.filter(|&at| at > self.now)].into_iter().flatten().min()
    }

    /// Sends the stagers what the schedule has for them. One that is away learns it from its next snapshot.
    pub fn deliver(&mut self) {
        for (number, message) in self.schedule.outbox.drain(..) {
            self.fleet.pods.get(&number).inspect(|pod| pod.say(message));
        }
        let unneeded = std::mem::take(&mut self.schedule.unneeded);
        for pod in self.fleet.pods.values_mut() {
            let held: Vec<_> =
                unneeded.iter().copied().filter(|id| pod.datasets.remove(id).is_some()).collect();
            if !held.is_empty() {
                pod.say(ToStager::Evict(held));
            }
        }
        for (ticket, task) in self.schedule.abandoned.drain(..) {
            let outputs = 0..self.tasks[task].outputs.len();
            outputs.for_each(|output| self.catalog.abandon(storage::Upload::of(self.batch, ticket, output)));
        }
    }

    fn tell_hub(&mut self) {
        let started = self.schedule.attempts.values().filter(|attempt| attempt.start.is_some());
        let running = started.map(|attempt| self.tasks[attempt.task].id).collect();
        let known = !self.fleet.is_recovering();
        let confirmed = known && self.fleet.pods.values().all(|pod| pod.unconfirmed == 0);
        let recording = self.schedule.attempts.values().any(|attempt| attempt.phase == Phase::Recording);
        let settled = self.schedule.remaining == 0 && self.fleet.pods.is_empty() && !recording;
        let refresh = self.now >= self.spans_reported + SPAN_REFRESH;
        if refresh {
            self.spans_reported = self.now;
        }
        // A pod's first span goes at once, so that it is billed even if the site is never heard from again.
        let due = self.fleet.pods.values_mut().filter(|pod| refresh || !pod.metered);
        let spans: Vec<_> =
            due.filter_map(|pod| pod.span(now_ms()).inspect(|_| pod.metered = true)).collect();
        let [of_transfer, of_start] = [self.fleet.transfer_obstacle(), self.fleet.start_obstacle(self.now)]
            .map(|obstacle| obstacle.filter(|_| self.schedule.remaining > 0));
        self.report.update(|report| {
            if known {
                report.running = running;
            }
            if confirmed {
                report.observed_generation = self.binding.metadata.generation.unwrap_or_default();
            }
            if self.binding.spec.lanes.image_check.is_some() {
                report.images.extend(self.fleet.pods.values().filter_map(super::fleet::Pod::image));
            }
            report.settled = settled;
            report.progress = format!("{}/{}", report.done.len(), self.tasks.len());
            report.obstacle_expires = of_transfer.is_none() && of_start.is_some();
            report.obstacle = of_transfer.or(of_start);
            spans.into_iter().for_each(|span| join(&mut report.usage.spans, span));
        });
    }

    pub fn report_span(&self, span: Option<NodeSpan>) {
        span.into_iter().for_each(|span| self.report.update(|report| join(&mut report.usage.spans, span)));
    }
}

/// Adds a span, as one with those of its node that it overlaps.
fn join(spans: &mut Vec<NodeSpan>, mut new: NodeSpan) {
    spans.retain(|old| {
        let apart = old.node != new.node || old.end < new.start || new.end < old.start;
        if !apart {
            (new.start, new.end) = (new.start.min(old.start), new.end.max(old.end));
        }
        apart
    });
    spans.insert(spans.partition_point(|old| old.start <= new.start), new);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_join_only_where_they_overlap_on_one_node() {
        let span = |node: &str, start, end| NodeSpan { node: node.into(), start, end };
        let mut spans = Vec::new();
        for new in [span("a", 0, 2), span("a", 5, 7), span("b", 1, 6), span("a", 9, 9), span("a", 2, 6)] {
            join(&mut spans, new);
        }
        assert_eq!(spans, [span("a", 0, 7), span("b", 1, 6), span("a", 9, 9)]);
    }
}
