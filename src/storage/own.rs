//! The agent's access to its own store, by the same signed URLs as a stager's.

use std::sync::Arc;

use super::{Catalog, Error, Links, Manifest, Result, Transfer, Upload, persist};

/// Hears how the work on one dataset goes.
pub trait Observer: Sync {
    /// An error that is being waited out, or the end of it.
    fn obstacle(&self, error: Option<&Error>);

    /// Bytes of the dataset came from another site.
    fn crossed(&self, bytes: u64);
}

/// What it takes to list, offer, copy or deliver a dataset here. Each of those waits out every outage.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub catalog: &'a Arc<Catalog>,
    pub transfer: &'a Transfer,
    pub observer: &'a dyn Observer,
}

impl Site<'_> {
    pub(super) async fn persist<T, F: Future<Output = Result<T>>>(
        &self,
        attempt: impl FnMut() -> F,
    ) -> Result<T> {
        persist(|error| self.observer.obstacle(error), attempt).await
    }
}

pub(super) enum Own<'a> {
    Read(&'a Catalog, &'a Manifest),
    Write(&'a Catalog, Upload),
}

impl Links for Own<'_> {
    async fn link(&self, chunk: usize) -> Result<String> {
        match *self {
            Self::Read(catalog, manifest) => catalog.get_link(manifest, chunk).await,
            Self::Write(catalog, upload) => catalog.put_link(upload, chunk).await,
        }
    }
}
