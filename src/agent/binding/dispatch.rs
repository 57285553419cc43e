//! Sends tasks to pods, a little ahead of their lanes, and takes up again with a stager that reconnects.

use std::collections::{BTreeMap, HashSet};

use super::graph::{Index, PodNumber, Queue};
use super::pod::task_env;
use super::run::Run;
use super::schedule::{Phase, State};
use crate::api::Mount;
use crate::worker::Program;
use crate::worker::stream::{Attempt, File, Job, Progress, Ticket, ToStager};

/// A pod with this many attempts that have not committed gets no more, so a slow store slows the lanes down.
const MOST_UNCOMMITTED: usize = 256;

/// What a pod has been sent.
#[derive(Clone, Debug, Default)]
pub struct Load {
    pub attempts: usize,
    pub running: u32,
    /// Queued attempts that any pod could run, in the order in which they were sent.
    pub queued: Vec<Ticket>,
    /// Queued attempts that need what this pod is making.
    pub behind: u32,
    pub recalled: u32,
}

impl Load {
    /// The lanes that it could use now.
    pub fn lanes(&self) -> u32 {
        self.running + self.queued.len() as u32
    }
}

impl Run {
    pub fn loads(&self) -> BTreeMap<PodNumber, Load> {
        let mut loads: BTreeMap<_, _> = self.fleet.pods.keys().map(|&pod| (pod, Load::default())).collect();
        for (&ticket, attempt) in &self.schedule.attempts {
            let Some(load) = loads.get_mut(&attempt.pod) else { continue };
            load.attempts += 1;
            match attempt.phase {
                Phase::Queued if self.schedule.graph.is_free(attempt.task) => load.queued.push(ticket),
                Phase::Queued => load.behind += 1,
                Phase::Recalled => load.recalled += 1,
                Phase::Running { .. } => load.running += 1,
                _ => {}
            }
        }
        loads
    }

    pub fn dispatch(&mut self) {
        let mut loads = self.loads();
        let mut shared = Vec::new();
        let open = self.fleet.pods.iter().filter(|(_, pod)| pod.takes_tasks());
        for (number, only, lanes) in
            open.map(|(&n, pod)| (n, pod.shape.only, pod.lanes())).collect::<Vec<_>>()
        {
            match only.and_then(|id| self.schedule.index(id)) {
                Some(task) if self.schedule.graph.is_waiting(task, Queue::Solo) => {
                    self.send(task, number);
                }
                Some(_) => {}
                None => shared.extend(loads.remove(&number).map(|load| (number, lanes, load))),
            }
        }

        // Free lanes come first. Then each lane gets a task to follow, whose inputs are fetched meanwhile.
        for depth in [1, 2] {
            for (number, lanes, load) in &mut shared {
                while load.lanes() < (depth * *lanes).max(depth - 1)
                    && let Some(ticket) = self.send_next(Queue::Shared, *number, load)
                {
                    load.queued.push(ticket);
                }
            }
        }
        for (number, lanes, load) in &mut shared {
            while load.behind < 2 * *lanes && self.send_next(Queue::Behind(*number), *number, load).is_some()
            {
                load.behind += 1;
            }
        }

        // A task does not wait in one pod while a lane is free in another.
        let has_room = shared.iter().filter(|(.., load)| load.attempts < MOST_UNCOMMITTED);
        let free: u32 =
            has_room.map(|(_, lanes, load)| lanes.saturating_sub(load.lanes() + load.behind.min(1))).sum();
        let coming: u32 = shared.iter().map(|(.., load)| load.recalled).sum();
        let surplus = shared.iter().flat_map(|(_, lanes, load)| {
            load.queued.iter().rev().take(load.lanes().saturating_sub(*lanes) as usize)
        });
        surplus.take(free.saturating_sub(coming) as usize).for_each(|&ticket| self.schedule.recall(ticket));
    }

    fn send_next(&mut self, queue: Queue, number: PodNumber, load: &mut Load) -> Option<Ticket> {
        let (_, task) =
            self.schedule.graph.waiting(queue).next().filter(|_| load.attempts < MOST_UNCOMMITTED)?;
        load.attempts += 1;
        Some(self.send(task, number))
    }

    fn send(&mut self, task: Index, number: PodNumber) -> Ticket {
        let attempt = self.schedule.assign(task, number);
        self.grant(task, number);
        let (spec, ticket) = (&self.tasks[task], attempt.ticket);
        let file = |mount: &Mount| File {
            dataset: mount.id,
            name: mount.name.clone(),
            stored: self.catalog.dataset(mount.id).map(|replica| replica.size),
        };
        let job = Job {
            rank: spec.rank,
            program: Program {
                task: crate::worker::lane::title(&spec.name, attempt.number),
                argv: spec.command.iter().chain(&spec.args).cloned().collect(),
                env: task_env(spec, attempt.number),
                working_dir: spec.working_dir.clone(),
                paths: spec.paths.clone(),
                values: spec.values.clone(),
            },
            timeout: spec.timeout.map(Into::into),
            retried: attempt.number <= spec.retries && !self.schedule.tasks[task].is_solo(),
            inputs: spec.inputs.iter().map(file).collect(),
            outputs: spec.outputs.iter().map(file).collect(),
            attempt,
        };
        self.schedule.outbox.push((number, ToStager::Run(job)));
        ticket
    }

    fn grant(&mut self, task: Index, number: PodNumber) {
        let Some(pod) = self.fleet.pods.get_mut(&number) else { return };
        pod.closing |= pod.shape.only.is_some();
        self.tasks[task]
            .inputs
            .iter()
            .for_each(|input| pod.datasets.entry(input.id).or_default().readable = true);
        self.tasks[task].outputs.iter().for_each(|output| _ = pod.datasets.entry(output.id).or_default());
    }

    /// Brings the agent's view of a pod and the stager's into line.
    pub fn snapshot(&mut self, number: PodNumber, jobs: Vec<(Attempt, Progress)>) {
        self.deliver();
        let Some(pod) = self.fleet.pods.get_mut(&number) else { return };
        let inherited = pod.greet();

        let listed: HashSet<_> = jobs.iter().map(|(job, _)| job.ticket).collect();
        for ticket in self.schedule.tickets(number).into_iter().filter(|ticket| !listed.contains(ticket)) {
            self.schedule.cancel(ticket);
        }
        let (mut void, mut live) = (HashSet::new(), Vec::new());
        for (job, progress) in jobs {
            let won =
                |commit: crate::storage::Commit| (commit.batch, commit.attempt) == (self.batch, job.ticket);
            if self.schedule.attempts.contains_key(&job.ticket) {
                live.push((job.ticket, progress));
            } else if self.catalog.task(job.task).is_some_and(won) {
                self.schedule.outbox.push((number, ToStager::Committed(job.ticket)));
            } else if let Some(task) = self.heir(&job).filter(|_| inherited)
                && !job.follows.iter().any(|ticket| void.contains(ticket))
            {
                self.schedule.adopt(task, number, &job);
                self.schedule.attempts.entry(job.ticket).and_modify(|attempt| attempt.has_objects = true);
                self.grant(task, number);
                live.push((job.ticket, progress));
            } else {
                void.insert(job.ticket);
            }
        }
        self.schedule.outbox.push((number, ToStager::Drop(void.into_iter().collect())));
        for (ticket, progress) in live {
            // A recall may have been lost with the connection.
            if let Some(attempt) = self.schedule.attempts.get(&ticket).filter(|a| a.phase == Phase::Recalled)
            {
                self.schedule.outbox.push((attempt.pod, ToStager::Recall(ticket)));
            }
            self.progress(number, ticket, progress);
            self.schedule.enforce(ticket);
        }
        self.sync(number);
    }

    /// The task of an earlier agent's job, if that job is still the attempt that it needs.
    fn heir(&self, job: &Attempt) -> Option<Index> {
        let index = self.schedule.index(job.task)?;
        let task = &self.schedule.tasks[index];
        let superseded =
            self.tasks[index].outputs.iter().any(|output| self.catalog.dataset(output.id).is_some());
        (task.state == State::Waiting && job.number == task.failures + 1 && !superseded).then_some(index)
    }
}
