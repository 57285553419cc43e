use std::io::{self, Write};

use super::connection::{Connection, workflow_name};
use crate::api::{Attempt, QuerySpec, Topic};

/// Print a task's output, from whichever DataCenter it runs or ran in.
///
/// A running task's output is whole. Of one that has ended, the last 16 KiB are kept until its Workflow is deleted.
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = workflow_name)]
    workflow: String,
    task: String,
    /// Wait for the task to start, and print its output as it comes, through its retries, until it ends.
    #[arg(short, long)]
    follow: bool,
    /// Print the attempt before the newest.
    #[arg(short, long, conflicts_with = "follow")]
    previous: bool,
    /// Print only the last lines.
    #[arg(long, value_name = "LINES", conflicts_with = "follow")]
    tail: Option<usize>,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let attempt = match (self.follow, self.previous) {
            (true, _) => Attempt::Follow,
            (_, true) => Attempt::Previous,
            _ => Attempt::Latest,
        };
        let query =
            QuerySpec { topic: Topic::Log, workflow: self.workflow, task: self.task, attempt, page: 0 };
        self.connection.run(None, async |hub| {
            let (mut asked, mut out, mut unprinted) = (hub.ask(query).await?, io::stdout(), Vec::new());
            while let Some(bytes) = asked.next().await? {
                match self.tail {
                    None => out.write_all(&bytes).and_then(|()| out.flush())?,
                    Some(lines) => {
                        unprinted.extend(bytes);
                        let last = unprinted.split_inclusive(|&byte| byte == b'\n').rev().take(lines);
                        let kept: usize = last.map(<[u8]>::len).sum();
                        unprinted.drain(..unprinted.len() - kept);
                    }
                }
            }
            Ok(out.write_all(&unprinted).and_then(|()| out.flush())?)
        })
    }
}
