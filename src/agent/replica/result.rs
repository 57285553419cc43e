//! Checks each result's destination, and delivers the dataset once it is here.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::board::{Board, Item, PARALLEL_ITEMS};
use super::work_through;
use crate::service::now_ms;
use crate::storage::{Destination, Error, Note, Result};

pub async fn run(board: &Arc<Board>) -> anyhow::Result<()> {
    // The hub takes the first report that has observed a generation as the outcome of the checks.
    stream::iter(0..board.object().spec.datasets.len())
        .map(|index| check(board, board.item(index)))
        .buffer_unordered(PARALLEL_ITEMS)
        .try_collect::<()>()
        .await?;
    work_through(board, deliver).await
}

fn destination(item: &Item) -> Result<Destination> {
    Destination::new(
        item.batch(),
        item.id(),
        item.run(),
        &item.spec().name,
        item.url(),
        item.spec().overwrite,
    )
}

/// It runs even for an item that is held.
async fn check(board: &Board, item: Item) -> Result<()> {
    if board.has_ended(item.id()) {
        return Ok(());
    }
    item.site().abort_uploads(item.batch(), item.id()).await;
    let mut generations = board.generations();
    let outcome = tokio::select! {
        biased;
        _ = generations.wait_for(|object| object.spec.orders.revoked.contains(&item.id())) => Ok(()),
        outcome = async { item.site().check_destination(&destination(&item)?).await } => outcome,
    };
    item.conclude(outcome).await
}

async fn deliver(item: Item) -> Result<()> {
    let (to, mut arrivals) = (destination(&item)?, item.watch());
    loop {
        item.arrival(&mut arrivals).await;
        let turn = item.begin().await;
        // Another replica may have taken its place while the item was held.
        let Some(replica) = item.catalog().dataset(item.id()) else {
            item.pause();
            continue;
        };
        match item.site().deliver(&replica, &to).await {
            Err(Error::Lost(cause)) => {
                tracing::warn!(dataset = item.spec().name, cause, "a result's data is lost");
                item.catalog().discard(item.id(), &replica).await?;
                item.pause();
            }
            outcome => {
                outcome?;
                let note = Note::Delivered { start: turn.start, end: now_ms(), size: replica.size };
                drop(turn);
                return item.catalog().note(item.batch(), item.id(), note).await;
            }
        }
    }
}
