//! Borrows datasets from an earlier run of the same namespace, at the same site.

use std::sync::Arc;

use super::board::{Board, Item};
use super::work_through;
use crate::api::RunRef;
use crate::storage::{Lender, Result};

pub async fn run(board: &Arc<Board>) -> anyhow::Result<()> {
    let spec = &board.object().spec;
    let run = RunRef { uid: spec.lender.clone().unwrap_or_default(), ..spec.run.clone() };
    let open = spec.datasets.iter().filter(|item| !board.has_ended(item.id) && !board.is_revoked(item.id));
    let wanted: Vec<_> = open.filter_map(|item| item.lent_as).collect();
    // Read once, and only if an item needs it. An order to revoke must not wait for that.
    let shared = Arc::new((tokio::sync::OnceCell::new(), run, wanted));
    let work = |item: Item| {
        let shared = shared.clone();
        async move {
            let ((lender, run, wanted), site) = (&*shared, item.site());
            borrow(&item, lender.get_or_try_init(|| site.lender(run.clone(), wanted)).await?).await
        }
    };
    work_through(board, work).await
}

async fn borrow(item: &Item, lender: &Lender) -> Result<()> {
    let turn = item.begin().await;
    let replica = item.site().borrow(item.batch(), lender, item.spec().lent_as.unwrap_or_default()).await?;
    let arrival = item.catalog().arrive(item.id(), replica, turn.start);
    drop(turn);
    arrival.await
}
