//! Carries out DatasetReplicas. Each open item has a task, whose work depends on the batch's role.

mod board;
mod copy;
mod loan;
mod offer;
mod result;

use std::collections::HashMap;
use std::sync::Arc;

use tokio::task::JoinSet;

use self::board::{Board, Item};
use super::{Batch, Driver};
use crate::api::{DatasetReplica, Id, Role};
use crate::storage::{Note, Result, Transfer};

pub struct Replicas {
    transfer: Arc<Transfer>,
}

impl Replicas {
    pub fn new(transfer: Arc<Transfer>) -> Self {
        Self { transfer }
    }
}

impl Driver for Replicas {
    type Object = DatasetReplica;

    async fn run(&self, batch: Batch<DatasetReplica>) -> anyhow::Result<()> {
        let board = Board::new(batch, self.transfer.share());
        match board.object().spec.role {
            Role::Source => work_through(&board, list_source).await,
            Role::Offer => offer::run(&board).await,
            Role::Copy => copy::run(&board).await,
            Role::Result => result::run(&board).await,
            Role::Loan => loan::run(&board).await,
            Role::Probe => anyhow::bail!("a probe belongs to no run"),
        }
    }

    async fn stop(&self, _: &DatasetReplica) -> anyhow::Result<()> {
        Ok(())
    }

    /// An offer has to be renewed for as long as anything in it is wanted.
    fn can_rest(&self, DatasetReplica { spec, .. }: &DatasetReplica) -> bool {
        spec.role != Role::Offer || spec.datasets.iter().all(|item| spec.orders.revoked.contains(&item.id))
    }
}

/// Runs `work` for each item until it ends or is revoked, and follows the orders.
async fn work_through<F>(board: &Arc<Board>, work: impl Fn(Item) -> F) -> anyhow::Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let mut generations = board.generations();
    let mut tasks = JoinSet::new();
    let mut revocations: HashMap<Id, _> = HashMap::new();
    loop {
        let object = generations.borrow_and_update().clone();
        let orders = &object.spec.orders;
        // Dropping the sender stops the item.
        revocations.retain(|id, _| !orders.revoked.contains(id));
        for (index, dataset) in object.spec.datasets.iter().enumerate() {
            if !orders.revoked.contains(&dataset.id)
                && !revocations.contains_key(&dataset.id)
                && board.open(dataset.id)
            {
                let (revoke, revoked) = tokio::sync::oneshot::channel::<()>();
                revocations.insert(dataset.id, revoke);
                let item = board.item(index);
                let work = work(item.clone());
                tasks.spawn(async move {
                    let outcome = tokio::select! {
                        biased;
                        _ = revoked => Ok(()),
                        outcome = work => outcome,
                    };
                    item.conclude(outcome).await
                });
            }
        }
        board.observe(&object);
        loop {
            tokio::select! {
                changed = generations.changed() => break changed?,
                Some(ended) = tasks.join_next() => ended??,
            }
        }
    }
}

async fn list_source(item: Item) -> Result<()> {
    let turn = item.begin().await;
    let (replica, fingerprint) = item.site().list_source(item.batch(), item.url()).await?;
    drop(item.catalog().note(item.batch(), item.id(), Note::Listed { fingerprint }));
    let arrival = item.catalog().arrive(item.id(), replica, turn.start);
    drop(turn);
    arrival.await
}
