//! Reads the ends of tasks' logs back from a run's journal, without taking it over.

use bytes::Bytes;

use super::journal::Journal;
use super::ledger::Record;
use super::{BatchId, Note, Result, Store};
use crate::api::{Id, RunRef};

/// What is kept of an attempt that has ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeptLog {
    /// Unknown for an attempt that printed nothing.
    pub attempt: Option<u64>,
    pub tail: Bytes,
}

impl Store {
    /// One for each ended attempt of a task in a batch, oldest first.
    pub async fn logs(&self, run: &RunRef, batch: BatchId, task: Id) -> Result<Vec<KeptLog>> {
        let (mut ended, mut printed) = (Vec::new(), KeptLog::default());
        // An attempt's log comes just before its commit or its failure.
        let take = |record| match record {
            Record::Log { batch: of, task: id, attempt, tail } if (of, id) == (batch, task) => {
                printed = KeptLog { attempt: Some(attempt), tail };
            }
            Record::Commit(commit, _) if (commit.batch, commit.task) == (batch, task) => {
                ended.push(std::mem::take(&mut printed));
            }
            Record::Note(of, id, Note::Failure { .. }) if (of, id) == (batch, task) => {
                ended.push(std::mem::take(&mut printed));
            }
            _ => {}
        };
        Journal::peek(self, self.run_prefix(run)?.join("journal")?, take).await?;
        Ok(ended)
    }
}
