//! The state of a binding's tasks and of their attempts. It does no I/O: what stagers must hear goes to `outbox`.
//!
//! An attempt may follow others of its pod that have not committed. It then commits after them, and is dropped
//! with any of them, so nothing commits that was computed from an output that did not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::graph::{Graph, Index, PodNumber, Queue, Source, products};
use crate::api::{BoundTask, FailureReason, Id, Orders};
use crate::storage::{Key, Replica};
use crate::worker::stream::{self, Ticket, ToStager};

/// How often a task is repeated after faults that are not its own.
pub const MOST_FAULTS: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Waiting,
    Active(Ticket),
    /// It failed with no attempt, and that is on its way to the journal.
    Recording,
    /// It waits for its retry.
    Paused,
    /// Done, failed, revoked, or beaten by its backup.
    Ended,
}

#[derive(Debug, Default)]
pub struct Task {
    pub state: State,
    held: bool,
    pub revoked: bool,
    /// Failures that count against its retries.
    pub failures: u32,
    pub faults: u32,
    pub memory_kills: u32,
    isolated: bool,
}

impl Task {
    /// Counts a failure, and says whether the task runs again.
    pub fn count(&mut self, reason: FailureReason, retries: u32) -> bool {
        if reason == FailureReason::Infrastructure {
            self.faults += 1;
            return self.faults <= MOST_FAULTS;
        }
        self.failures += 1;
        self.memory_kills += u32::from(reason == FailureReason::OutOfMemory);
        self.failures <= retries && reason != FailureReason::SourceChanged
    }

    pub fn is_solo(&self) -> bool {
        self.isolated || self.memory_kills > 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// Sent ahead.
    Queued,
    Recalled,
    Running {
        lane: u32,
    },
    /// Its lane is gone or its container has exited, and the rest of the story is awaited.
    Stopped {
        lane: u32,
        since: Instant,
    },
    Uploading,
    /// The manifests are being checked.
    Uploaded,
    /// It waits for the attempts that it follows.
    Kept,
    /// Its commit or failure is on its way to the journal, and nothing can take that back.
    Recording,
}

#[derive(Debug)]
pub struct Attempt {
    pub task: Index,
    pub pod: PodNumber,
    pub phase: Phase,
    /// When it began, in Unix milliseconds, once it has.
    pub start: Option<i64>,
    pub outputs: Vec<Replica>,
    /// The items of the lists over those outputs.
    pub lists: Vec<Vec<String>>,
    pub log: Bytes,
    /// It may have written to the store.
    pub has_objects: bool,
    /// Its unwrapped container has exited with 0.
    pub exited: bool,
    /// What its pod may take from it, because the catalog did not have it.
    provides: Vec<Key>,
    followers: Vec<Ticket>,
    /// How many of the attempts that it follows have yet to commit.
    awaited: usize,
}

impl Attempt {
    /// Whether it still depends on its pod.
    pub fn may_upload(&self) -> bool {
        !matches!(self.phase, Phase::Uploaded | Phase::Kept | Phase::Recording)
    }
}

pub struct Schedule {
    pub graph: Graph,
    pub tasks: Vec<Task>,
    pub attempts: BTreeMap<Ticket, Attempt>,
    /// The tasks that have not ended.
    pub remaining: usize,
    pub outbox: Vec<(PodNumber, ToStager)>,
    /// Datasets that no remaining task reads, and pods may still have.
    pub unneeded: Vec<Id>,
    /// Attempts that were dropped, and the tasks that they were for. They may have uploaded something.
    pub abandoned: Vec<(Ticket, Index)>,
    specs: Arc<[BoundTask]>,
    index: FxHashMap<Id, Index>,
    pauses: BTreeSet<(Instant, Index)>,
    orders: Orders,
    last_ticket: Ticket,
}

impl Schedule {
    /// Tickets start above `last_ticket`.
    pub fn new(specs: Arc<[BoundTask]>, isolate: bool, last_ticket: Ticket) -> Self {
        let task =
            |spec: &BoundTask| Task { isolated: isolate || spec.command.is_empty(), ..Task::default() };
        let mut schedule = Self {
            graph: Graph::new(&specs),
            tasks: specs.iter().map(task).collect(),
            attempts: BTreeMap::new(),
            remaining: specs.len(),
            outbox: Vec::new(),
            unneeded: Vec::new(),
            abandoned: Vec::new(),
            index: specs.iter().enumerate().map(|(index, spec)| (spec.id, index)).collect(),
            specs,
            pauses: BTreeSet::new(),
            orders: Orders::default(),
            last_ticket,
        };
        (0..schedule.tasks.len()).for_each(|task| schedule.set_state(task, State::Waiting));
        schedule
    }

    pub fn index(&self, task: Id) -> Option<Index> {
        self.index.get(&task).copied()
    }

    pub fn set_state(&mut self, index: Index, state: State) {
        let task = &mut self.tasks[index];
        if task.state == State::Ended {
            return;
        }
        task.state = if task.revoked && state == State::Waiting { State::Ended } else { state };
        let queue = if task.is_solo() { Queue::Solo } else { Queue::Shared };
        self.graph.set_open(index, (task.state == State::Waiting && !task.held).then_some(queue));
        if task.state == State::Ended {
            self.remaining -= 1;
            self.graph.end(index);
            let datasets =
                self.specs[index].inputs.iter().chain(&self.specs[index].outputs).map(|mount| mount.id);
            self.unneeded.extend(datasets.filter(|&id| !self.graph.is_needed(id)));
        }
    }

    pub fn obey(&mut self, orders: &Orders) {
        let old = std::mem::replace(&mut self.orders, orders.clone());
        for id in old.held.symmetric_difference(&orders.held).chain(orders.revoked.difference(&old.revoked)) {
            let Some(index) = self.index(*id) else { continue };
            let task = &mut self.tasks[index];
            task.held = orders.held.contains(id);
            task.revoked |= orders.revoked.contains(id);
            match task.state {
                State::Waiting => self.set_state(index, State::Waiting),
                State::Active(ticket) => self.enforce(ticket),
                State::Paused if task.revoked => self.set_state(index, State::Ended),
                State::Paused | State::Recording | State::Ended => {}
            }
        }
    }

    /// Applies the orders to an attempt.
    pub fn enforce(&mut self, ticket: Ticket) {
        let Some(attempt) = self.attempts.get(&ticket) else { return };
        match self.tasks[attempt.task] {
            Task { revoked: true, .. } => self.cancel(ticket),
            Task { held: true, .. } => self.recall(ticket),
            _ => {}
        }
    }

    pub fn recall(&mut self, ticket: Ticket) {
        if let Some(attempt) = self.attempts.get_mut(&ticket).filter(|attempt| attempt.phase == Phase::Queued)
        {
            attempt.phase = Phase::Recalled;
            self.outbox.push((attempt.pod, ToStager::Recall(ticket)));
        }
    }

    /// Notes whether the catalog has something.
    pub fn set_stored(&mut self, key: Key, stored: bool) {
        if stored {
            // The pod's own version may differ from the catalog's, and must not be read.
            if let Some(State::Active(ticket)) = self.graph.maker(key).map(|maker| self.tasks[maker].state)
                && self.attempts[&ticket].provides.contains(&key)
            {
                self.cancel(ticket);
            }
            self.graph.set_source(key, Source::Catalog);
        } else if self.graph.source(key) == Source::Catalog {
            self.graph.set_source(key, Source::Nowhere);
        }
    }

    /// Ends a task that another binding has committed.
    pub fn concede(&mut self, task: Index) {
        if let State::Active(ticket) = self.tasks[task].state {
            self.cancel(ticket);
        }
        self.set_state(task, State::Ended);
    }

    /// Makes a new attempt of a task that waits.
    pub fn assign(&mut self, task: Index, pod: PodNumber) -> stream::Attempt {
        let attempt = stream::Attempt {
            ticket: self.last_ticket + 1,
            task: self.specs[task].id,
            number: self.tasks[task].failures + 1,
            follows: self.graph.follows(task),
        };
        self.adopt(task, pod, &attempt);
        attempt
    }

    /// Takes on an attempt. Those that it follows are taken on already, or have committed.
    pub fn adopt(&mut self, task: Index, pod: PodNumber, attempt: &stream::Attempt) {
        let mut awaited = 0;
        for ticket in &attempt.follows {
            if let Some(leader) =
                self.attempts.get_mut(ticket).filter(|leader| leader.phase != Phase::Recording)
            {
                leader.followers.push(attempt.ticket);
                awaited += 1;
            }
        }
        let provides = products(&self.specs[task]).filter(|&key| self.graph.source(key) == Source::Nowhere);
        let new = Attempt {
            task,
            pod,
            phase: Phase::Queued,
            start: None,
            outputs: Vec::new(),
            lists: Vec::new(),
            log: Bytes::new(),
            has_objects: false,
            exited: false,
            provides: provides.collect(),
            followers: Vec::new(),
            awaited,
        };
        self.attempts.insert(attempt.ticket, new);
        self.last_ticket = self.last_ticket.max(attempt.ticket);
        self.set_state(task, State::Active(attempt.ticket));
    }

    /// From now on, tasks that need only this pod's work may be sent there.
    pub fn started(&mut self, ticket: Ticket, start: i64) {
        if let Some(attempt) = self.attempts.get_mut(&ticket).filter(|attempt| attempt.start.is_none()) {
            attempt.start = Some(start);
            attempt
                .provides
                .iter()
                .for_each(|&key| self.graph.set_source(key, Source::Pod(attempt.pod, ticket)));
        }
    }

    /// Whether the attempt's turn to commit has come.
    pub fn may_commit(&self, ticket: Ticket) -> bool {
        self.attempts.get(&ticket).is_some_and(|attempt| attempt.phase == Phase::Kept && attempt.awaited == 0)
    }

    /// Notes that the attempt has won its place in the journal, and returns those that follow it.
    pub fn committing(&mut self, ticket: Ticket) -> Vec<Ticket> {
        let Some(attempt) = self.attempts.get_mut(&ticket) else { return Vec::new() };
        attempt.phase = Phase::Recording;
        let followers = std::mem::take(&mut attempt.followers);
        for follower in &followers {
            self.attempts.entry(*follower).and_modify(|follower| follower.awaited -= 1);
        }
        followers
    }

    /// The journal has the attempt's commit.
    pub fn committed(&mut self, ticket: Ticket) {
        self.retract(ticket);
        if let Some(attempt) = self.attempts.remove(&ticket) {
            self.outbox.push((attempt.pod, ToStager::Committed(ticket)));
            self.set_state(attempt.task, State::Ended);
        }
    }

    /// Drops what follows a failed attempt. The stager keeps the attempt itself until the journal has it.
    pub fn failing(&mut self, ticket: Ticket) {
        self.retract(ticket);
        let Some(attempt) = self.attempts.get_mut(&ticket) else { return };
        attempt.phase = Phase::Recording;
        std::mem::take(&mut attempt.followers).into_iter().for_each(|follower| self.cancel(follower));
    }

    /// The journal has a task's failure. It runs `again` after a pause, or ends.
    pub fn failed(&mut self, task: Index, ticket: Option<Ticket>, again: bool, now: Instant) {
        if let Some((ticket, attempt)) = ticket.and_then(|ticket| self.attempts.remove_entry(&ticket)) {
            self.outbox.push((attempt.pod, ToStager::Drop(vec![ticket])));
            self.abandoned.extend(attempt.has_objects.then_some((ticket, task)));
        }
        let Task { failures, faults, revoked, .. } = self.tasks[task];
        if !again || revoked {
            return self.set_state(task, State::Ended);
        }
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow((failures + faults).saturating_sub(1)));
        self.pauses.insert((now + pause.min(LONGEST_PAUSE), task));
        self.set_state(task, State::Paused);
    }

    /// Ends the pauses that are over, and says when the next one will be.
    pub fn wake(&mut self, now: Instant) -> Option<Instant> {
        while let Some(&(until, task)) = self.pauses.first().filter(|(until, _)| *until <= now) {
            self.pauses.remove(&(until, task));
            self.set_state(task, State::Waiting);
        }
        self.pauses.first().map(|&(until, _)| until)
    }

    /// Drops an attempt and all that follow it. Their tasks wait again, and no failure is counted.
    pub fn cancel(&mut self, ticket: Ticket) {
        let Some(pod) = self.attempts.get(&ticket).map(|attempt| attempt.pod) else { return };
        let (mut rest, mut dropped) = (vec![ticket], Vec::new());
        while let Some(ticket) = rest.pop() {
            if self.attempts.get(&ticket).is_some_and(|attempt| attempt.phase == Phase::Recording) {
                continue;
            }
            self.retract(ticket);
            let Some(attempt) = self.attempts.remove(&ticket) else { continue };
            rest.extend(attempt.followers);
            dropped.push(ticket);
            self.abandoned.extend(attempt.has_objects.then_some((ticket, attempt.task)));
            self.set_state(attempt.task, State::Waiting);
        }
        if !dropped.is_empty() {
            self.outbox.push((pod, ToStager::Drop(dropped)));
        }
    }

    /// No further task may count on the attempt's pod for its outputs.
    fn retract(&mut self, ticket: Ticket) {
        let Some(attempt) = self.attempts.get(&ticket) else { return };
        for &key in &attempt.provides {
            if self.graph.source(key) == Source::Pod(attempt.pod, ticket) {
                self.graph.set_source(key, Source::Nowhere);
            }
        }
    }

    /// The tickets of a pod's attempts, each before those that follow it.
    pub fn tickets(&self, pod: PodNumber) -> Vec<Ticket> {
        self.attempts.iter().filter(|(_, attempt)| attempt.pod == pod).map(|(&ticket, _)| ticket).collect()
    }
}

#[cfg(test)]
mod tests;
