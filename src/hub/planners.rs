//! Threads for planning, so that a long plan holds up neither the hub nor small Workflows.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, anyhow};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{Semaphore, oneshot};

use crate::run::{Answer, Request};

/// A Workflow with more tasks than this waits for the other large ones.
const SMALL: usize = 200;
const MOST_THREADS: usize = 4;

struct Lane {
    threads: ThreadPool,
    /// Plans take turns in order of arrival, which the pool alone would not promise.
    turns: Semaphore,
}

pub struct Planners {
    small: Lane,
    large: Lane,
}

impl Planners {
    pub fn new() -> anyhow::Result<Self> {
        let count = std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
        let lane = |at_once| {
            let threads =
                ThreadPoolBuilder::new().num_threads(count).thread_name(|_| "planner".into()).build()?;
            anyhow::Ok(Lane { threads, turns: Semaphore::new(at_once) })
        };
        Ok(Self { small: lane(count)?, large: lane(1)? })
    }

    pub async fn solve(&self, request: Box<Request>, tasks: usize) -> anyhow::Result<Box<Answer>> {
        let lane = if tasks <= SMALL { &self.small } else { &self.large };
        let _turn = lane.turns.acquire().await?;
        let (sender, answer) = oneshot::channel();
        // A panic in the pool would end the process, and with it every other run.
        lane.threads.spawn(move || _ = sender.send(catch_unwind(AssertUnwindSafe(|| request.solve()))));
        answer.await.context("the planner stopped")?.map_err(|_| anyhow!("the planner panicked"))
    }
}
