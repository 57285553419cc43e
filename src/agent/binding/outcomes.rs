//! How attempts end: commits and failures go to the journal first, and then to the stager and the hub.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;

use super::graph::{Index, PodNumber};
use super::health::Ending;
use super::run::{Event, Run};
use super::schedule::{Phase, State};
use crate::api::{BoundTask, Done, Duration, Failed, FailureReason, Id, Report};
use crate::service::{MESSAGE_LIMIT, clean, now_ms};
use crate::storage::{self, Commit, Manifest, Note, Replica, Upload};
use crate::worker::stream::{Failure, Progress, Stage, Ticket, ToStager};
use crate::worker::{LOG_TAIL, layout};

/// How many of a binding's failures are reported with their text.
const EXPLAINED: usize = 5;
const LAST_LINES: usize = 20;

/// How long a binding's tasks take, in seconds.
#[derive(Default)]
pub struct Runtimes {
    stated: Option<f64>,
    seen: f64,
    count: u32,
}

impl Runtimes {
    pub fn of(tasks: &[BoundTask]) -> Self {
        let total = tasks.iter().filter_map(|task| Some(task.runtime?.seconds())).reduce(|a, b| a + b);
        Self { stated: total.map(|total| total / tasks.len() as f64), ..Self::default() }
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.seen / f64::from(self.count)).or(self.stated)
    }
}

/// What a binding's tasks take beyond their programs.
#[derive(Default)]
pub struct Overheads(Vec<std::time::Duration>);

impl Overheads {
    /// Returns the median whenever the count has doubled. The first task alone finds every cache cold.
    fn add(&mut self, overhead: std::time::Duration) -> Option<Duration> {
        self.0.push(overhead);
        let count = Some(self.0.len()).filter(|&count| count > 2 && count.is_power_of_two())?;
        Some(Duration::rounded(self.0.select_nth_unstable(count / 2).1.as_secs_f64()))
    }
}

impl Run {
    /// Reads back from the journal what became of each task, and fails those that can never start.
    pub fn recover(&mut self) {
        let mut report = Report::default();
        for (index, spec) in self.tasks.clone().iter().enumerate() {
            let mut ended = false;
            for note in self.catalog.notes(self.batch, spec.id) {
                if let Note::Failure { failed, last, .. } = note {
                    self.schedule.tasks[index].count(failed.reason, spec.retries);
                    tally(&mut report, failed, !last);
                    ended |= last;
                }
            }
            let commit = self.catalog.task(spec.id);
            ended |= commit.is_some();
            report.done.extend(commit.filter(|commit| commit.batch == self.batch).map(done));
            self.schedule.set_state(index, if ended { State::Ended } else { State::Waiting });
            let misnamed =
                (spec.inputs.iter().find(|mount| !mount.name.split('/').all(layout::is_file_name)))
                    .or(spec.outputs.iter().find(|mount| !layout::is_file_name(&mount.name)));
            if let Some(mount) = misnamed.filter(|_| !ended) {
                self.give_up(index, format!("the dataset name {:?} is not a file name", mount.name));
            }
        }
        report.done.sort_by_key(|done| done.end);
        self.report.update(|old| {
            old.running.retain(|&id| {
                self.schedule.index(id).is_some_and(|i| self.schedule.tasks[i].state != State::Ended)
            });
            (old.done, old.failed, old.retries) = (report.done, report.failed, report.retries);
        });
    }

    pub fn progress(&mut self, pod: PodNumber, ticket: Ticket, Progress { age, stage }: Progress) {
        let Some(attempt) = self.schedule.attempts.get_mut(&ticket).filter(|attempt| attempt.pod == pod)
        else {
            return;
        };
        // After a new connection, a stager repeats what the agent may have acted on.
        let stopped = matches!(attempt.phase, Phase::Stopped { .. });
        if !attempt.may_upload()
            || (stopped && matches!(stage, Stage::Running { .. } | Stage::LaneDied { .. }))
        {
            return;
        }
        if let (Phase::Running { .. }, Stage::Uploading { overhead }) = (attempt.phase, &stage) {
            if let Some(median) = overhead.and_then(|overhead| self.overheads.add(overhead)) {
                self.report.update(|report| report.measured.task_overhead = Some(median));
            }
            self.runtimes.seen += age.as_secs_f64();
            self.runtimes.count += 1;
        }
        match stage {
            Stage::Queued => return,
            Stage::Returned => return self.schedule.cancel(ticket),
            Stage::InputLost(dataset) => return self.discard(ticket, dataset),
            Stage::Failed(failure) => return self.fail(ticket, failure),
            Stage::Running { lane } => attempt.phase = Phase::Running { lane },
            Stage::Uploading { .. } => attempt.phase = Phase::Uploading,
            Stage::LaneDied { lane, log } => {
                (attempt.phase, attempt.log) = (Phase::Stopped { lane, since: self.now }, log)
            }
            Stage::Uploaded { manifests, log } => {
                attempt.phase = Phase::Uploaded;
                if !log.is_empty() {
                    attempt.log = log;
                }
                match super::lists::items(&self.tasks[attempt.task], &manifests) {
                    Ok(lists) => attempt.lists = lists,
                    Err(why) => return self.fail(ticket, Failure::new(FailureReason::BadOutput, why)),
                }
                self.keep(ticket, manifests);
            }
        }
        self.schedule.started(ticket, now_ms().saturating_sub(age.as_millis().try_into().unwrap_or(0)));
    }

    fn keep(&mut self, ticket: Ticket, manifests: Vec<Arc<Manifest>>) {
        let (catalog, batch) = (self.catalog.clone(), self.batch);
        self.errand(async move {
            let keep = |(output, manifest)| {
                catalog.keep(Upload::of(batch, ticket, output), Arc::unwrap_or_clone(manifest))
            };
            Event::Kept(ticket, try_join_all(manifests.into_iter().enumerate().map(keep)).await)
        });
    }

    pub fn kept(&mut self, ticket: Ticket, outputs: storage::Result<Vec<Replica>>) {
        let Some(attempt) = self.schedule.attempts.get_mut(&ticket).filter(|a| a.phase == Phase::Uploaded)
        else {
            return;
        };
        match outputs {
            Ok(outputs) if outputs.len() == self.tasks[attempt.task].outputs.len() => {
                (attempt.phase, attempt.outputs) = (Phase::Kept, outputs);
            }
            Ok(_) => return self.fail(ticket, Failure::infrastructure("the stager sent the wrong outputs")),
            Err(error) => {
                return self.fail(ticket, Failure::new(FailureReason::BadOutput, error.to_string()));
            }
        }
        let mut next = vec![ticket];
        while let Some(ticket) = next.pop() {
            if self.schedule.may_commit(ticket) {
                next.extend(self.commit(ticket));
            }
        }
    }

    /// Returns the attempts that were waiting for this one.
    fn commit(&mut self, ticket: Ticket) -> Vec<Ticket> {
        let Some(attempt) = self.schedule.attempts.get_mut(&ticket) else { return Vec::new() };
        let (task, spec, end) = (attempt.task, &self.tasks[attempt.task], now_ms());
        let sizes = attempt.outputs.iter().map(|replica| replica.size).collect();
        let start = attempt.start.unwrap_or(end).min(end);
        let lists = std::mem::take(&mut attempt.lists);
        let commit = Commit { batch: self.batch, task: spec.id, attempt: ticket, start, end, sizes, lists };
        let outputs = spec.outputs.iter().map(|output| output.id).zip(std::mem::take(&mut attempt.outputs));
        self.catalog.log(self.batch, spec.id, ticket, tail(&attempt.log));
        let written = self.catalog.commit(commit, outputs.collect());
        if self.catalog.winner(spec.id) != Some(self.batch) {
            self.schedule.concede(task);
            return Vec::new();
        }
        self.once_written(written, Event::Committed(ticket));
        self.schedule.committing(ticket)
    }

    pub fn committed(&mut self, ticket: Ticket) {
        let task = self.schedule.attempts.get(&ticket).map(|attempt| self.tasks[attempt.task].id);
        if let Some(commit) = task.and_then(|id| self.catalog.task(id)) {
            self.report.update(|report| {
                report.running.remove(&commit.task);
                report.done.push(done(commit));
            });
        }
        self.schedule.committed(ticket);
    }

    pub fn fail(&mut self, ticket: Ticket, failure: Failure) {
        let Some(attempt) = self.schedule.attempts.get(&ticket).filter(|a| a.phase != Phase::Recording)
        else {
            return;
        };
        let log = if failure.log.is_empty() { attempt.log.clone() } else { failure.log.clone() };
        let (task, retries) = (attempt.task, self.tasks[attempt.task].retries);
        let again = self.schedule.tasks[task].count(failure.reason, retries);
        self.schedule.failing(ticket);
        self.catalog.log(self.batch, self.tasks[task].id, ticket, tail(&log));
        self.note(task, Failure { log, ..failure }, again, Some(ticket));
    }

    /// Fails a task that waits, because it cannot be started.
    pub fn give_up(&mut self, task: Index, why: String) {
        self.schedule.set_state(task, State::Recording);
        self.note(task, Failure::new(FailureReason::CannotStart, why), false, None);
    }

    fn note(&mut self, task: Index, failure: Failure, again: bool, ticket: Option<Ticket>) {
        let spec = &self.tasks[task];
        let failed = Failed {
            id: spec.id,
            reason: failure.reason,
            exit_code: failure.exit_code,
            attempts: self.schedule.tasks[task].failures,
            message: clean(&failure.message, MESSAGE_LIMIT),
            last_lines: if again { String::new() } else { last_lines(&failure.log) },
        };
        tracing::info!(task = spec.name, reason = ?failed.reason, cause = failed.message, again, "a task failed");
        let counted = ticket.is_some() && failed.reason != FailureReason::Infrastructure;
        let written = self.catalog.note(
            self.batch,
            spec.id,
            Note::Failure { failed: failed.clone(), counted, last: !again },
        );
        self.once_written(written, Event::Noted { task, ticket, failed, again });
    }

    pub fn noted(&mut self, task: Index, ticket: Option<Ticket>, failed: Failed, again: bool) {
        self.report.update(|report| {
            report.running.remove(&failed.id);
            tally(report, failed, again);
        });
        self.schedule.failed(task, ticket, again, self.now);
    }

    /// Takes a damaged input out of the catalog. The task waits until the hub has had it replaced.
    fn discard(&mut self, ticket: Ticket, dataset: Id) {
        let pod = self.fleet.pods.get(&self.schedule.attempts[&ticket].pod);
        match pod.and_then(|pod| pod.datasets.get(&dataset)?.reading.clone()) {
            Some(read) => {
                self.once_written(self.catalog.discard(dataset, &read.replica), Event::Discarded(ticket))
            }
            None => self.schedule.cancel(ticket),
        }
    }

    /// An unwrapped task's container has ended.
    pub fn exited(&mut self, ticket: Ticket, ending: &Ending, log: Bytes) {
        let Some(attempt) = self.schedule.attempts.get_mut(&ticket) else { return };
        attempt.log = log;
        let failure = match ending.code {
            0 => {
                attempt.exited = true;
                return self.schedule.outbox.push((attempt.pod, ToStager::Collect(ticket)));
            }
            _ if ending.never_started() => Failure::new(FailureReason::CannotStart, &ending.message),
            _ if let Some(limit) =
                self.tasks[attempt.task].timeout.filter(|_| ending.reason == Ending::TIMEOUT) =>
            {
                Failure::timeout(limit.into())
            }
            code if ending.is_out_of_memory() => Failure::out_of_memory(code),
            code => Failure::exited(code),
        };
        self.fail(ticket, failure);
    }
}

fn done(commit: Commit) -> Done {
    Done {
        id: commit.task,
        start: commit.start,
        end: commit.end,
        sizes: commit.sizes,
        lists: commit.lists,
        fingerprint: None,
    }
}

fn tally(report: &mut Report, failed: Failed, again: bool) {
    match again {
        true => *report.retries.entry(format!("{:?}", failed.reason)).or_default() += 1,
        false if report.failed.len() < EXPLAINED => report.failed.push(failed),
        false => report.failed.push(Failed { message: String::new(), last_lines: String::new(), ..failed }),
    }
}

fn tail(log: &Bytes) -> Bytes {
    log.slice(log.len().saturating_sub(LOG_TAIL)..)
}

fn last_lines(log: &[u8]) -> String {
    let text = String::from_utf8_lossy(log);
    let text = text.trim_end();
    let lines = text.rmatch_indices('\n').nth(LAST_LINES - 1).map_or(0, |(at, _)| at + 1);
    clean(
        &text[lines.max(text.ceil_char_boundary(text.len().saturating_sub(MESSAGE_LIMIT)))..],
        MESSAGE_LIMIT,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_lines_are_the_end_of_the_log_and_bounded() {
        let log: String = (1..=30).map(|line| format!("{line}\n")).collect();
        assert!(
            last_lines(log.as_bytes()).starts_with("11\n") && last_lines(log.as_bytes()).ends_with("\n30")
        );
        let long = last_lines(format!("{}end", "é".repeat(5000)).as_bytes());
        assert!(long.ends_with("éend") && long.len() <= MESSAGE_LIMIT);
    }
}
