//! The receiving side of a copy: follows the origin's offer, and pulls each dataset in it.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::board::{Board, Item};
use super::work_through;
use crate::api::Id;
use crate::storage::{Error, Observer, OfferReader, Offered, Result, Upload, backoff};

/// The newest offer of one dataset.
type Newest = watch::Sender<Option<Arc<Offered>>>;

pub async fn run(board: &Arc<Board>) -> anyhow::Result<()> {
    let offers: HashMap<Id, Newest> =
        board.object().spec.datasets.iter().map(|item| (item.id, Newest::default())).collect();
    let work = |item: Item| {
        let newest = offers[&item.id()].clone();
        async move {
            let outcome = pull(&item, &newest).await;
            newest.send_replace(None);
            outcome
        }
    };
    tokio::select! {
        outcome = work_through(board, work) => outcome,
        outcome = follow(board, &offers) => outcome,
    }
}

async fn follow(board: &Board, offers: &HashMap<Id, Newest>) -> anyhow::Result<()> {
    let (mut generations, mut reader, mut pauses) = (board.generations(), OfferReader::default(), backoff());
    let wanted = |id: Id| !board.has_ended(id) && !board.is_revoked(id);
    loop {
        let offer = generations.borrow_and_update().spec.orders.offer.clone();
        let outcome = match offer.filter(|_| offers.keys().any(|&id| wanted(id))) {
            Some(offer) => reader.read(board.site().transfer, &offer).await,
            None => Ok(Vec::new()),
        };
        board.obstacle(outcome.as_ref().err());
        let Ok(items) = outcome else {
            tokio::time::timeout(pauses.next().unwrap_or_default(), generations.changed()).await.ok();
            continue;
        };
        for offered in items {
            if let Some(newest) = offers.get(&offered.id).filter(|_| !board.has_ended(offered.id)) {
                newest.send_replace(Some(Arc::new(offered)));
            }
        }
        pauses = backoff();
        generations.changed().await?;
    }
}

/// Copies a dataset. If the origin's replica is bad, it waits until another is offered.
async fn pull(item: &Item, newest: &Newest) -> Result<()> {
    let mut bad = None;
    loop {
        let offered = other_than(newest, bad).await;
        item.pause();
        item.set_lost(false);
        let turn = item.begin().await;
        let renewed = || {
            newest
                .borrow()
                .clone()
                .filter(|now| now.origin == offered.origin)
                .unwrap_or_else(|| offered.clone())
        };
        let site = item.site();
        let outcome = tokio::select! {
            biased;
            _ = other_than(newest, Some(offered.origin)) => continue,
            outcome = site.copy(item.batch(), renewed) => outcome,
        };
        match outcome {
            Err(Error::Lost(cause)) => {
                tracing::warn!(dataset = item.spec().name, cause, "the origin's copy is bad");
                bad = Some(offered.origin);
                item.pause();
                item.set_lost(true);
            }
            outcome => {
                let arrival = item.catalog().arrive(item.id(), outcome?, turn.start);
                drop(turn);
                return arrival.await;
            }
        }
    }
}

async fn other_than(newest: &Newest, origin: Option<Upload>) -> Arc<Offered> {
    let mut offers = newest.subscribe();
    loop {
        if let Some(offered) =
            offers.borrow_and_update().clone().filter(|offered| Some(offered.origin) != origin)
        {
            return offered;
        }
        // The channel stays open, since `newest` is a sender.
        offers.changed().await.ok();
    }
}
