//! Takes datasets that an earlier run keeps at this site as a later run's own. No byte of them is copied.

use std::collections::HashMap;

use super::journal::Journal;
use super::ledger::Ledger;
use super::{BatchId, Error, Replica, Result, Site, Upload, codec};
use crate::api::{Id, RunRef};

/// What an earlier run had at this site when its journal was read.
pub struct Lender {
    run: RunRef,
    datasets: HashMap<Id, Replica>,
}

impl Site<'_> {
    /// Reads the journal of `run`, without taking it over.
    pub async fn lender(&self, run: RunRef, wanted: &[Id]) -> Result<Lender> {
        let store = self.catalog.store();
        let read = || async {
            let mut ledger = Ledger::default();
            Journal::peek(store, store.run_prefix(&run)?.join("journal")?, |record| ledger.apply(record))
                .await?;
            Ok(wanted.iter().filter_map(|&id| Some((id, ledger.dataset(id)?.clone()))).collect())
        };
        let datasets = self.persist(read).await?;
        Ok(Lender { run, datasets })
    }

    /// A replica whose chunks stay under the lender's prefix, so releasing it deletes none of them.
    pub async fn borrow(&self, batch: BatchId, lender: &Lender, id: Id) -> Result<Replica> {
        let gone = || Error::Lost(format!("run {} no longer keeps it", lender.run.uid));
        let (store, kept) = (self.catalog.store(), lender.datasets.get(&id).ok_or_else(gone)?);
        let manifest = match &kept.manifest {
            Some(manifest) => (**manifest).clone(),
            None => {
                let at = kept.upload.manifest_object(&store.run_prefix(&lender.run)?)?;
                let bytes = self.persist(|| store.get(&at)).await?.ok_or_else(gone)?;
                codec::decode(&bytes, &at.to_string())?
            }
        };
        self.catalog.replica(Upload::new(batch), manifest, false).await
    }
}
