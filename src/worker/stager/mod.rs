//! The stager: Stowage's container in a task pod. It fetches inputs ahead, keeps the lanes busy with the jobs
//! that the agent has sent, and uploads outputs behind. It holds no credentials but its pod's token.

mod cache;
mod connection;
mod jobs;
mod lanes;
mod transfers;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use tokio::sync::{mpsc, oneshot};

use super::layout::{SCRATCH, Scratch};
use super::stream::{Answer, Job, Question, Ticket, ToAgent, ToStager};
use crate::api::Id;
use crate::storage::{Error, Manifest};
pub use connection::Dialer;
use jobs::Jobs;
use lanes::{Outcome, Work};

/// An unwrapped task has no runner, and a stager before it and another beside it.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Part {
    /// Serve runners.
    All,
    /// Put one job's inputs in place, and exit.
    Inputs,
    /// Upload that job's outputs.
    Outputs,
}

type Reply = oneshot::Sender<Result<Answer, Error>>;

enum Event {
    Connected(mpsc::UnboundedSender<ToAgent>),
    Agent(ToStager),
    Ask(Question, Reply),
    Obstacle(Option<String>),
    LaneUp(u32, mpsc::UnboundedSender<Work>),
    LaneDown(u32),
    Fetched(Id, PathBuf, Result<(), Error>),
    Ran {
        lane: u32,
        ticket: Ticket,
        outcome: Outcome,
    },
    Uploaded(Ticket, Result<Vec<Arc<Manifest>>, Error>),
    /// The inputs of an unwrapped task are in place.
    Staged(Ticket),
}

#[derive(Clone)]
struct Events(mpsc::UnboundedSender<Event>);

impl Events {
    /// The receiver is gone only while the process exits.
    fn send(&self, event: Event) {
        let _ = self.0.send(event);
    }
}

/// What is said while there is no connection is lost, and made up for by the next snapshot.
#[derive(Default)]
struct Uplink(Option<mpsc::UnboundedSender<ToAgent>>);

impl Uplink {
    fn say(&self, message: ToAgent) {
        let _ = self.0.as_ref().map(|sender| sender.send(message));
    }
}

/// Serves the pod until it is told to stop.
pub async fn run(lanes: u32, part: Part) -> anyhow::Result<()> {
    let scratch = Scratch(SCRATCH.into());
    if part != Part::Outputs {
        scratch.lay_out(lanes).context("cannot lay out the pod's volume")?;
    }
    let (sender, inbox) = mpsc::unbounded_channel();
    let events = Events(sender);
    let mut jobs = Jobs::new(scratch.clone(), events.clone());
    let handover = scratch.0.join("job");
    match part {
        Part::All => {}
        Part::Inputs => lanes::stage_only(&scratch, &events),
        Part::Outputs => jobs.resume(super::stream::decode(&std::fs::read(&handover)?)?),
    }
    let runners = (0..lanes).filter(|_| part == Part::All);
    let runners = runners.map(|lane| lanes::serve(lane, scratch.clone(), events.clone()));
    tokio::spawn(Dialer::from_env()?.stay_connected(events.clone()));
    tokio::select! {
        staged = react(jobs, inbox) => Ok(std::fs::write(handover, super::stream::encode(&staged?)?)?),
        Err(error) = futures::future::try_join_all(runners) => Err(error).context("cannot serve a lane"),
        // An init container that succeeded would let the task start without its inputs.
        _ = crate::service::terminated() => match part {
            Part::Inputs => anyhow::bail!("stopped before the inputs were in place"),
            _ => Ok(()),
        },
    }
}

/// Handles events for ever, or until an unwrapped task's job is staged.
async fn react(mut jobs: Jobs, mut inbox: mpsc::UnboundedReceiver<Event>) -> anyhow::Result<Job> {
    let mut questions: BTreeMap<u64, (Question, Reply)> = BTreeMap::new();
    let mut asked = 0;
    let mut obstacle = None;
    while let Some(event) = inbox.recv().await {
        match event {
            Event::Connected(sender) => {
                jobs.connected(Uplink(Some(sender)));
                questions.retain(|_, (_, reply)| !reply.is_closed());
                questions
                    .iter()
                    .for_each(|(&id, (question, _))| jobs.uplink.say(ToAgent::Ask(id, *question)));
                jobs.uplink.say(ToAgent::Obstacle(obstacle.clone()));
            }
            Event::Ask(question, reply) => {
                asked += 1;
                questions.insert(asked, (question, reply));
                jobs.uplink.say(ToAgent::Ask(asked, question));
            }
            Event::Obstacle(now) if now != obstacle => {
                obstacle = now;
                jobs.uplink.say(ToAgent::Obstacle(obstacle.clone()));
            }
            Event::Obstacle(_) => {}
            Event::Agent(ToStager::Answer(id, answer)) => {
                questions.remove(&id).map(|(_, reply)| reply.send(answer));
            }
            Event::Agent(ToStager::Run(job)) => jobs.add(job),
            Event::Agent(ToStager::Recall(ticket)) => jobs.recall(ticket),
            Event::Agent(ToStager::Drop(tickets)) => tickets.into_iter().for_each(|t| jobs.forget(t, false)),
            Event::Agent(ToStager::Committed(ticket)) => jobs.forget(ticket, true),
            Event::Agent(ToStager::Collect(ticket)) => jobs.collect(ticket),
            Event::Agent(ToStager::Evict(datasets)) => {
                datasets.into_iter().for_each(|id| jobs.cache.evict(id))
            }
            Event::Agent(ToStager::Disk(bytes)) => jobs.cache.budget = bytes,
            Event::Agent(ToStager::Sync) => jobs.uplink.say(ToAgent::Synced),
            Event::LaneUp(lane, sender) => jobs.lane_up(lane, sender),
            Event::LaneDown(lane) => jobs.lane_down(lane),
            Event::Fetched(dataset, path, result) => jobs.fetched(dataset, path, result),
            Event::Ran { lane, ticket, outcome } => jobs.ran(lane, ticket, outcome),
            Event::Uploaded(ticket, result) => jobs.uploaded(ticket, result),
            Event::Staged(ticket) => {
                return jobs.job(ticket).context("the job was dropped while it was staged");
            }
        }
        if inbox.is_empty() {
            jobs.advance();
        }
    }
    anyhow::bail!("the stager's events have ended")
}
