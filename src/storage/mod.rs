//! Datasets on object stores. `docs/storage.md` gives the layout and the formats.
//!
//! A dataset is a [`Manifest`] over a byte stream that is cut into chunks. A [`Transfer`] moves chunks through
//! signed URLs and needs no credentials. A [`Store`] has them, and signs. A run's [`Catalog`] says which
//! datasets and task commits exist at a site, and is backed by a journal in the store. Nothing here knows
//! Kubernetes.

mod allowance;
mod azure;
mod browse;
mod buffer;
mod catalog;
mod codec;
mod copy;
mod credentials;
mod deliver;
mod error;
mod journal;
mod ledger;
mod loan;
mod location;
mod logs;
mod manifest;
mod multipart;
mod offer;
mod own;
mod pack;
mod probe;
mod source;
mod store;
mod transfer;
mod unpack;

pub use catalog::{Arrivals, Catalog};
pub use credentials::{Credentials, Keys};
pub use deliver::Destination;
pub use error::{Error, Result, backoff, persist};
pub use ledger::{Account, BatchId, Commit, Key, Note, Replica, Upload};
pub use loan::Lender;
pub use location::Location;
pub use logs::KeptLog;
pub use manifest::{CHUNK_SIZE, Chunk, Entry, INLINE_LIMIT, Kind, MOST_ENTRIES, Manifest};
pub use multipart::part_size;
pub use offer::{OfferReader, Offered, Offering, Publisher, RENEWAL};
pub use own::{Observer, Site};
pub use pack::Tree;
pub use store::{Audience, LINK_LIFETIME, Store};
pub use transfer::{Links, Transfer};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex whose holders never leave its value half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs disk or CPU work off the async threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Local(error.to_string()))?
}
