use std::io::{self, Write};

use super::connection::{Connection, Session, workflow_name};
use crate::api::{Attempt, QuerySpec, Topic};

/// Print a task's output, from whichever DataCenter it runs or ran in.
///
/// A running task's output is whole. Of one that has ended, the last 16 KiB are kept until its Workflow is deleted.
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "WORKFLOW", value_parser = workflow_name)]
    workflow: String,
    task: String,
    /// Wait for the task to start, and print its output as it comes, through its retries, until it ends.
    #[arg(short, long)]
    follow: bool,
    /// Print the attempt before the newest.
    #[arg(short, long, conflicts_with = "follow")]
    previous: bool,
    /// Print only the last lines of the output so far.
    #[arg(long, value_name = "LINES")]
    tail: Option<usize>,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        self.connection.run(None, async |hub| {
            let newest = if self.previous { Attempt::Previous } else { Attempt::Latest };
            let Some(lines) = self.tail else {
                return self.read(hub, if self.follow { Attempt::Follow } else { newest }, print).await;
            };
            let mut older = Vec::new();
            let so_far = self.read(hub, newest, |bytes| older.write_all(bytes)).await;
            let last = older.split_off(start_of_last(lines, &older));
            if !self.follow {
                return so_far.and_then(|()| Ok(print(&last)?));
            }
            // A task that has not started has no output yet. Any other error comes again.
            let mut skipper = Skipper { prefix: older, seen: 0 };
            self.read(hub, Attempt::Follow, |bytes| print(&skipper.pass(bytes))).await
        })
    }

    async fn read(
        &self,
        hub: &Session,
        attempt: Attempt,
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let (workflow, task) = (self.workflow.clone(), self.task.clone());
        let query = QuerySpec { topic: Topic::Log, workflow, task, attempt, ..QuerySpec::default() };
        let mut asked = hub.ask(query).await?;
        while let Some(bytes) = asked.next().await? {
            take(&bytes)?;
        }
        Ok(())
    }
}

fn print(bytes: &[u8]) -> io::Result<()> {
    io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())
}

fn start_of_last(lines: usize, log: &[u8]) -> usize {
    log.len() - log.split_inclusive(|&byte| byte == b'\n').rev().take(lines).map(<[u8]>::len).sum::<usize>()
}

/// Drops a prefix from a stream. One that begins otherwise, as that of a newer attempt may, passes whole.
struct Skipper {
    prefix: Vec<u8>,
    seen: usize,
}

impl Skipper {
    fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        let (seen, expected) = self.prefix.split_at(self.seen);
        let (head, rest) = bytes.split_at(expected.len().min(bytes.len()));
        if expected.starts_with(head) {
            self.seen += head.len();
            return rest.to_vec();
        }
        let whole = [seen, bytes].concat();
        self.seen = self.prefix.len();
        whole
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_followed_log_loses_the_older_lines_and_nothing_of_another_attempt() {
        let so_far = b"one\ntwo\nthr";
        for (stream, shown) in
            [("one\ntwo\nthree\none\n", "three\none\n"), ("one\nten\none\n", "one\nten\none\n")]
        {
            for size in 1..stream.len() {
                let mut skipper = Skipper { prefix: so_far[..start_of_last(1, so_far)].to_vec(), seen: 0 };
                let passed: Vec<_> = stream.as_bytes().chunks(size).flat_map(|it| skipper.pass(it)).collect();
                assert_eq!(passed, shown.as_bytes(), "pieces of {size}");
            }
        }
    }
}
