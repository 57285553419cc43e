//! The origin's side of a copy: publishes each dataset once it is here, and renews the offer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::board::{Board, Item};
use super::work_through;
use crate::api::{BATCH_LIMIT, Id};
use crate::storage::{Error, Offering, Publisher, RENEWAL, Result};

/// How often it is checked whether the offer is due for renewal, or was signed with keys that were rotated.
const CHECK: Duration = Duration::from_secs(10);

struct Request {
    id: Id,
    offering: Offering,
    published: oneshot::Sender<()>,
}

pub async fn run(board: &Arc<Board>) -> anyhow::Result<()> {
    let (requests, inbox) = mpsc::unbounded_channel();
    tokio::select! {
        outcome = work_through(board, |item| offer(item, requests.clone())) => outcome,
        outcome = publish(board, inbox) => Ok(outcome?),
    }
}

/// Publishes a dataset, and does so again whenever another replica takes its place.
async fn offer(item: Item, requests: mpsc::UnboundedSender<Request>) -> Result<()> {
    let (id, mut arrivals, mut offered) = (item.id(), item.watch(), None);
    loop {
        let replica = item.arrival(&mut arrivals).await;
        if offered.replace(replica.upload) == Some(replica.upload) {
            arrivals.next().await;
            continue;
        }
        let turn = item.begin().await;
        let offering = match item.site().prepare_offer(item.batch(), id, replica.clone()).await {
            Err(Error::Lost(_)) => {
                item.catalog().discard(id, &replica).await?;
                item.pause();
                continue;
            }
            outcome => outcome?,
        };
        let (start, (published, wait)) = (turn.start, oneshot::channel());
        drop(turn);
        requests.send(Request { id, offering, published }).ok();
        if wait.await.is_ok() {
            item.published(start, replica.size);
        }
    }
}

/// Requests that come while a page is being written share the next one.
async fn publish(board: &Board, mut inbox: mpsc::UnboundedReceiver<Request>) -> Result<()> {
    let site = board.site();
    let mut publisher =
        Publisher::new(board.id(), board.report().current().offer.map_or(0, |offer| offer.sequence));
    let mut on_offer = BTreeMap::new();
    let (mut signed_at, mut edition) = (Instant::now(), site.catalog.store().edition().await);
    let mut check = tokio::time::interval(CHECK);
    loop {
        let mut requests = Vec::new();
        tokio::select! {
            _ = inbox.recv_many(&mut requests, BATCH_LIMIT) => {}
            _ = check.tick() => {}
        }
        on_offer.extend(requests.iter().map(|request| (request.id, request.offering.clone())));
        let mut offerings: Vec<Offering> = requests.iter().map(|request| request.offering.clone()).collect();
        let newest = site.catalog.store().edition().await;
        if signed_at.elapsed() >= RENEWAL || newest != edition {
            (signed_at, edition) = (Instant::now(), newest);
            publisher.renew(site);
            on_offer.retain(|&id, _| !board.is_revoked(id) && site.catalog.dataset(id).is_some());
            offerings = on_offer.values().cloned().collect();
        }
        if let Some(offer) = publisher.publish(site, &offerings).await? {
            board.report().update(|report| report.offer = Some(offer));
        }
        for request in requests {
            request.published.send(()).ok();
        }
    }
}
