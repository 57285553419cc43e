//! Answers TaskLogs: from a lane's container log while the task runs, and from the journal afterwards.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use kube::{Api, ResourceExt};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::run::{Event, Run};
use super::schedule::{Phase, State};
use super::{Site, pod};
use crate::agent::Agent;
use crate::agent::patch::API_TIMEOUT;
use crate::api::{Attempt, Id, TaskBinding, TaskLog};
use crate::exchange::{Sink, plain};
use crate::storage::{BatchId, KeptLog};
use crate::worker::lane::{self, LOG_TAIL, TASK_BEGINS, TASK_ENDED};
use crate::worker::stream::Ticket;

const LOOK_AGAIN: Duration = Duration::from_millis(250);
/// How long a followed log may be silent before its attempt is looked for again.
const SILENCE: Duration = Duration::from_secs(2);
/// Enough of a log to tell how it begins.
const HEAD_BYTES: i64 = 64;

#[derive(PartialEq)]
pub enum Whereabouts {
    Waiting,
    Running(Lane),
    /// Its program has ended, and the journal does not have that yet.
    Ending,
    Ended,
}

#[derive(Clone, PartialEq)]
pub struct Lane {
    ticket: Ticket,
    pod: String,
    number: u32,
    /// The line with which the attempt begins, unless it has the container to itself.
    banner: Option<String>,
}

impl Run {
    pub fn locate(&self, id: Id) -> Whereabouts {
        let Some(index) = self.schedule.index(id) else { return Whereabouts::Ended };
        let task = &self.schedule.tasks[index];
        let ticket = match task.state {
            State::Active(ticket) => ticket,
            State::Waiting | State::Paused => return Whereabouts::Waiting,
            State::Recording => return Whereabouts::Ending,
            State::Ended => return Whereabouts::Ended,
        };
        let Some(attempt) = self.schedule.attempts.get(&ticket) else { return Whereabouts::Waiting };
        match (attempt.phase, self.fleet.pods.get(&attempt.pod)) {
            (Phase::Running { lane: number }, Some(pod)) => {
                let title = lane::title(&self.tasks[index].name, task.failures + 1);
                let banner = (!pod.shape.unwrapped).then(|| lane::banner(&title));
                Whereabouts::Running(Lane { ticket, pod: pod.health.name.clone(), number, banner })
            }
            (Phase::Queued | Phase::Recalled, _) => Whereabouts::Waiting,
            _ => Whereabouts::Ending,
        }
    }
}

struct Reader {
    site: Arc<Site>,
    pods: Api<Pod>,
    /// The binding's UID.
    binding: String,
    task: Id,
    sink: Sink,
}

/// The binding is looked up in the question's own namespace, so no other tenant's can be named.
pub async fn answer(agent: Arc<Agent>, site: Arc<Site>, question: TaskLog, sink: Sink) -> anyhow::Result<()> {
    let (namespace, wanted) = (question.namespace().unwrap_or_default(), question.spec.attempt);
    let bindings = Api::<TaskBinding>::namespaced(site.client.clone(), &namespace);
    let binding = timeout(API_TIMEOUT, bindings.get_opt(&question.spec.binding)).await?.map_err(plain)?;
    let binding = binding.context("the task's output is no longer kept")?;
    let (run, uid, task) = (&binding.spec.run, binding.uid().unwrap_or_default(), question.spec.task);
    let (store, batch) = (agent.runs.store(&run.data_center, &run.store), BatchId::of(&uid));
    let pods = Api::namespaced(site.client.clone(), &namespace);
    let reader = Reader { site, pods, binding: uid, task, sink };

    let (mut shown, mut is_running) = (None, false);
    loop {
        match (reader.locate().await, wanted) {
            (Whereabouts::Running(_), Attempt::Previous) => is_running = true,
            (Whereabouts::Running(lane), Attempt::Latest) => {
                // A container that cannot be read yet, or any more, has nothing to show.
                if reader.relay(&lane, false).await? || reader.locate().await == Whereabouts::Running(lane) {
                    return Ok(());
                }
                continue;
            }
            (Whereabouts::Running(lane), Attempt::Follow) if shown != Some(lane.ticket) => {
                shown = reader.relay(&lane, true).await?.then_some(lane.ticket).or(shown);
                sleep(LOOK_AGAIN).await;
                continue;
            }
            (Whereabouts::Ending, _) | (Whereabouts::Running(_) | Whereabouts::Waiting, Attempt::Follow) => {
                sleep(LOOK_AGAIN).await;
                continue;
            }
            (Whereabouts::Waiting | Whereabouts::Ended, _) => {}
        }
        break;
    }

    let mut ended = store.logs(run, batch, task).await?;
    if wanted == Attempt::Previous && !is_running {
        ended.pop();
    }
    match ended.pop() {
        Some(KeptLog { attempt, tail }) if attempt != shown => {
            if tail.len() >= LOG_TAIL {
                let note = format!("stowage: only the last {} KiB of the output were kept\n", LOG_TAIL >> 10);
                reader.sink.send(note.as_bytes()).await?;
            }
            reader.sink.send(&tail).await
        }
        None if wanted == Attempt::Previous => bail!("the task has no previous attempt"),
        None if shown.is_none() => bail!("no attempt of the task is running or has ended"),
        _ => Ok(()),
    }
}

impl Reader {
    /// A binding that is not being run has come to rest.
    async fn locate(&self) -> Whereabouts {
        let (sender, answer) = oneshot::channel();
        let _ =
            self.site.board.inbox(&self.binding).map(|inbox| inbox.send(Event::Locate(self.task, sender)));
        answer.await.unwrap_or(Whereabouts::Ended)
    }

    /// Sends on an attempt's part of its container's log, and says whether that was found.
    async fn relay(&self, lane: &Lane, follow: bool) -> anyhow::Result<bool> {
        let params = LogParams { container: Some(pod::lane_name(lane.number)), ..LogParams::default() };
        let head = LogParams { limit_bytes: Some(HEAD_BYTES), ..params.clone() };
        let Ok(head) = timeout(API_TIMEOUT, self.pods.log_stream(&lane.pod, &head)).await? else {
            return Ok(false);
        };
        let mut first = Vec::new();
        timeout(API_TIMEOUT, pin!(head).read_to_end(&mut first)).await??;
        let rotated = !first.is_empty() && !first.starts_with(TASK_BEGINS.as_bytes());

        let mut cutter = Cutter::new(lane.banner.as_deref());
        if rotated && lane.banner.is_some() {
            // The kubelet serves only the newest file. If no task ends in it, all of it is this attempt's.
            let mut search = Cutter::new(None);
            self.read(lane, &params, &mut search, false).await?;
            cutter.awaited.take_if(|_| !search.ended);
        }
        let opened = self.read(lane, &LogParams { follow, ..params }, &mut cutter, true).await?;
        let found = opened && cutter.awaited.is_none();
        if found && !cutter.ended {
            self.sink.send(&cutter.held).await?;
        }
        Ok(found)
    }

    async fn read(
        &self,
        lane: &Lane,
        params: &LogParams,
        cutter: &mut Cutter,
        send: bool,
    ) -> anyhow::Result<bool> {
        let Ok(log) = timeout(API_TIMEOUT, self.pods.log_stream(&lane.pod, params)).await? else {
            return Ok(false);
        };
        let (mut log, mut buffer) = (pin!(log), vec![0; LOG_TAIL]);
        while !cutter.ended {
            match timeout(SILENCE, log.read(&mut buffer)).await {
                Ok(Ok(0)) => break,
                Ok(length) => {
                    let own = cutter.push(&buffer[..length.context("the container's log broke off")?]);
                    self.sink.send(if send { &own } else { &[] }).await?;
                }
                Err(_) if self.locate().await != Whereabouts::Running(lane.clone()) => break,
                Err(_) => {}
            }
        }
        Ok(true)
    }
}

/// Cuts one attempt's output from the log of a lane, in whatever pieces that arrives.
struct Cutter {
    /// The banner, until it is seen.
    awaited: Option<Vec<u8>>,
    /// What may turn out to be the start of the banner or of the closing line.
    held: Vec<u8>,
    ended: bool,
}

impl Cutter {
    fn new(banner: Option<&str>) -> Self {
        Self { awaited: banner.map(Vec::from), held: Vec::new(), ended: false }
    }

    fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend(bytes);
        if let Some(banner) = self.awaited.take() {
            let (_, found) = self.take_until(&banner);
            if !found {
                self.awaited = Some(banner);
                return Vec::new();
            }
        }
        let own;
        (own, self.ended) = self.take_until(TASK_ENDED.as_bytes());
        own
    }

    /// Removes what comes before `mark`, and `mark` too if it is whole.
    fn take_until(&mut self, mark: &[u8]) -> (Vec<u8>, bool) {
        let agrees = |&at: &usize| self.held[at..].iter().zip(mark).all(|(ours, theirs)| ours == theirs);
        let at = (0..self.held.len()).find(agrees).unwrap_or(self.held.len());
        let before = self.held.drain(..at).collect();
        let whole = self.held.starts_with(mark);
        self.held.drain(..if whole { mark.len() } else { 0 });
        (before, whole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_gets_its_own_output_alone_however_the_log_is_cut() {
        let banner = |name, number| lane::banner(&lane::title(name, number));
        let outputs =
            [("a", 1, "other\n"), ("b", 1, "failed"), ("b", 2, "one\nstowage: two"), ("c", 1, "next\n")];
        let log = outputs.map(|(name, number, text)| banner(name, number) + text + TASK_ENDED).concat();
        for size in 1..log.len() {
            let (mut cutter, mut own) = (Cutter::new(Some(&banner("b", 2))), Vec::new());
            for piece in log.as_bytes().chunks(size) {
                if !cutter.ended {
                    own.extend(cutter.push(piece));
                }
            }
            assert_eq!((&*own, cutter.ended), (&b"one\nstowage: two"[..], true), "pieces of {size}");
        }
    }
}
