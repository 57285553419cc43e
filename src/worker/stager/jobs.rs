//! The jobs that a stager holds, from their arrival until the agent lets go of them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::cache::{self, Cache};
use super::lanes::{self, Outcome, Work, failure};
use super::transfers::Transfers;
use super::{Event, Events, Uplink};
use crate::api::Id;
use crate::storage::{Error, Manifest};
use crate::worker::layout::Scratch;
use crate::worker::stream::{Failure, Job, Progress, Stage, Ticket, ToAgent};

struct Held {
    job: Job,
    stage: Stage,
    began: Instant,
    /// Its inputs are held in the cache.
    reading: bool,
    /// Where its outputs go in the cache, once it has started.
    outputs: Vec<(String, PathBuf)>,
    log: Bytes,
    dropped: CancellationToken,
}

impl Held {
    fn progress(&self) -> Progress {
        Progress { age: self.began.elapsed(), stage: self.stage.clone() }
    }
}

pub struct Jobs {
    pub uplink: Uplink,
    pub cache: Cache,
    scratch: Scratch,
    events: Events,
    transfers: Transfers,
    held: BTreeMap<Ticket, Held>,
    /// Jobs that have not started, by rank. The agent keeps this short.
    queue: BTreeSet<(u32, Ticket)>,
    /// How many jobs hold inputs.
    readers: usize,
    lanes: BTreeMap<u32, mpsc::UnboundedSender<Work>>,
    idle: BTreeSet<u32>,
    dead: u32,
    /// The outputs of the job in each lane, which it may still write after it was dropped.
    writing: BTreeMap<u32, Vec<(String, PathBuf)>>,
}

impl Jobs {
    pub fn new(scratch: Scratch, events: Events) -> Self {
        Self {
            uplink: Uplink::default(),
            cache: Cache::new(scratch.clone()),
            transfers: Transfers::new(events.clone()),
            scratch,
            events,
            held: BTreeMap::new(),
            queue: BTreeSet::new(),
            readers: 0,
            lanes: BTreeMap::new(),
            idle: BTreeSet::new(),
            dead: 0,
            writing: BTreeMap::new(),
        }
    }

    pub fn connected(&mut self, uplink: Uplink) {
        self.uplink = uplink;
        let jobs = self.held.values().map(|held| (held.job.attempt.clone(), held.progress()));
        self.uplink.say(ToAgent::Snapshot(jobs.collect()));
        self.count_lanes();
    }

    pub fn job(&self, ticket: Ticket) -> Option<Job> {
        self.held.get(&ticket).map(|held| held.job.clone())
    }

    pub fn add(&mut self, job: Job) {
        self.queue.insert((job.rank, job.attempt.ticket));
        let (began, dropped) = (Instant::now(), CancellationToken::new());
        let held = Held {
            job,
            stage: Stage::Queued,
            began,
            reading: false,
            outputs: vec![],
            log: Bytes::new(),
            dropped,
        };
        self.held.insert(held.job.attempt.ticket, held);
    }

    /// Takes over the job of an unwrapped task, whose container starts beside this one.
    pub fn resume(&mut self, job: Job) {
        let ticket = job.attempt.ticket;
        self.add(job);
        self.begin(ticket, 0);
    }

    pub fn recall(&mut self, ticket: Ticket) {
        if self.held.get(&ticket).is_some_and(|held| matches!(held.stage, Stage::Queued)) {
            self.set(ticket, Stage::Returned);
        }
    }

    pub fn forget(&mut self, ticket: Ticket, committed: bool) {
        self.release_inputs(ticket);
        let Some(held) = self.held.remove(&ticket) else { return };
        self.queue.remove(&(held.job.rank, ticket));
        held.dropped.cancel();
        for (output, (_, path)) in held.job.outputs.iter().zip(&held.outputs) {
            match committed {
                _ if self.cache.path(output.dataset) != Some(path) => cache::discard(path.clone()),
                true => self.cache.release(output.dataset),
                false => self.cache.remove(output.dataset),
            }
        }
    }

    pub fn lane_up(&mut self, lane: u32, sender: mpsc::UnboundedSender<Work>) {
        self.lanes.insert(lane, sender);
        self.idle.insert(lane);
        self.count_lanes();
    }

    pub fn lane_down(&mut self, lane: u32) {
        self.lanes.remove(&lane);
        self.idle.remove(&lane);
        self.dead += 1;
        self.count_lanes();
    }

    fn count_lanes(&self) {
        self.uplink.say(ToAgent::Lanes { up: self.lanes.len() as u32 + self.dead, dead: self.dead });
    }

    /// Fetches ahead as far as the disk allows, and gives idle lanes the first jobs that can start.
    pub fn advance(&mut self) {
        let mut full = false;
        for (_, ticket) in self.queue.clone() {
            full = full || !self.hold_inputs(ticket);
            if let Some(&lane) = self.idle.first().filter(|_| self.can_start(ticket)) {
                self.start(ticket, lane);
            }
        }
    }

    fn hold_inputs(&mut self, ticket: Ticket) -> bool {
        let Some(held) = self.held.get_mut(&ticket).filter(|held| !held.reading) else { return true };
        // A job that is too large for the pod's share goes alone, or it would wait for ever.
        if !self.cache.make_room(&held.job.inputs) && self.readers > 0 {
            return false;
        }
        held.reading = true;
        self.readers += 1;
        for input in &held.job.inputs {
            let Some((path, unwanted)) = self.cache.read(input) else { continue };
            let (dataset, transfers, events) = (input.dataset, self.transfers.clone(), self.events.clone());
            tokio::spawn(async move {
                let result = unwanted.run_until_cancelled(transfers.fetch(dataset, path.clone())).await;
                events.send(Event::Fetched(dataset, path, result.unwrap_or(Err(Error::Fenced))));
            });
        }
        true
    }

    fn release_inputs(&mut self, ticket: Ticket) {
        if let Some(held) = self.held.get_mut(&ticket).filter(|held| held.reading) {
            held.reading = false;
            self.readers -= 1;
            held.job.inputs.iter().for_each(|input| self.cache.release(input.dataset));
        }
    }

    fn can_start(&self, ticket: Ticket) -> bool {
        // The agent drops a job no later than those that it follows, so one that is gone has committed.
        let succeeded = |ticket| {
            self.held
                .get(ticket)
                .is_none_or(|held| matches!(held.stage, Stage::Uploading { .. } | Stage::Uploaded { .. }))
        };
        self.held.get(&ticket).is_some_and(|Held { reading, job, .. }| {
            *reading
                && job.attempt.follows.iter().all(succeeded)
                && !job.inputs.iter().any(|input| self.cache.is_fetching(input.dataset))
        })
    }

    fn start(&mut self, ticket: Ticket, lane: u32) {
        self.begin(ticket, lane);
        let (Some(held), Some(sender)) = (self.held.get(&ticket), self.lanes.get(&lane)) else { return };
        let place = |dataset| self.cache.path(dataset).cloned().unwrap_or_default();
        let _ = sender.send(Work {
            ticket,
            program: held.job.program.clone(),
            timeout: held.job.timeout,
            retried: held.job.retried,
            inputs: held.job.inputs.iter().map(|input| (input.name.clone(), place(input.dataset))).collect(),
            outputs: held.outputs.clone(),
            dropped: held.dropped.clone(),
        });
    }

    fn begin(&mut self, ticket: Ticket, lane: u32) {
        let Some(held) = self.held.get_mut(&ticket) else { return };
        let staging = held.job.inputs.iter().map(|input| self.cache.take_staging_time(input.dataset)).max();
        held.began = held.began.max(Instant::now() - staging.unwrap_or_default());
        let outputs = held.job.outputs.iter();
        held.outputs = outputs.map(|output| (output.name.clone(), self.cache.write(output))).collect();
        self.writing.insert(lane, held.outputs.clone());
        self.idle.remove(&lane);
        self.set(ticket, Stage::Running { lane });
    }

    pub fn fetched(&mut self, dataset: Id, path: PathBuf, result: Result<(), Error>) {
        if self.cache.path(dataset) != Some(&path) {
            return cache::discard(path);
        }
        let stage = match result {
            Ok(()) => return self.cache.fetched(dataset),
            Err(Error::Lost(_)) => Stage::InputLost(dataset),
            Err(error) => Stage::Failed(failure(error)),
        };
        for (_, ticket) in self.queue.clone() {
            if self.held[&ticket].job.inputs.iter().any(|input| input.dataset == dataset) {
                self.set(ticket, stage.clone());
            }
        }
    }

    /// Takes the outputs of an unwrapped task.
    pub fn collect(&mut self, ticket: Ticket) {
        let Some(outputs) = self.writing.remove(&0) else { return };
        // Its container has exited, so they can stay where they are, which needs no right to write.
        let from = self.scratch.outputs(0);
        let outputs: Vec<_> = outputs.into_iter().map(|(name, _)| (name.clone(), from.join(name))).collect();
        let outcome = match lanes::take(&outputs, &from) {
            Ok(trees) => Outcome::Succeeded { trees, overhead: None, log: Bytes::new() },
            Err(failure) => Outcome::Failed(failure),
        };
        self.ran(0, ticket, outcome);
    }

    pub fn ran(&mut self, lane: u32, ticket: Ticket, outcome: Outcome) {
        if self.lanes.contains_key(&lane) {
            self.idle.insert(lane);
        }
        let written = self.writing.remove(&lane).unwrap_or_default();
        self.release_inputs(ticket);
        let Some(held) = self.held.get_mut(&ticket) else {
            return written.into_iter().for_each(|(_, path)| cache::discard(path));
        };
        match outcome {
            Outcome::Failed(failure) => self.set(ticket, Stage::Failed(failure)),
            Outcome::LaneDied { log } => self.set(ticket, Stage::LaneDied { lane, log }),
            Outcome::Succeeded { trees, overhead, log } => {
                held.log = log;
                let (transfers, events) = (self.transfers.clone(), self.events.clone());
                tokio::spawn(held.dropped.clone().run_until_cancelled_owned(async move {
                    events.send(Event::Uploaded(ticket, transfers.upload(ticket, trees).await));
                }));
                self.set(ticket, Stage::Uploading { overhead });
            }
        }
    }

    pub fn uploaded(&mut self, ticket: Ticket, result: Result<Vec<Arc<Manifest>>, Error>) {
        let Some(held) = self.held.get_mut(&ticket) else { return };
        let log = std::mem::take(&mut held.log);
        let stage = match result {
            Err(error) => Stage::Failed(Failure { log, ..failure(error) }),
            Ok(manifests) => {
                let sizes = held.job.outputs.iter().zip(&manifests);
                sizes.for_each(|(output, manifest)| self.cache.set_size(output.dataset, manifest.size()));
                Stage::Uploaded { manifests, log }
            }
        };
        self.set(ticket, stage);
    }

    fn set(&mut self, ticket: Ticket, stage: Stage) {
        if !matches!(stage, Stage::Running { .. }) {
            self.release_inputs(ticket);
        }
        let Some(held) = self.held.get_mut(&ticket) else { return };
        self.queue.remove(&(held.job.rank, ticket));
        held.stage = stage;
        self.uplink.say(ToAgent::Progress(ticket, held.progress()));
    }
}
