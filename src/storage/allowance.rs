//! A bound on memory or requests that several users share, and that none of them can fill alone.

use std::sync::Arc;

use tokio::sync::{AcquireError, Semaphore, SemaphorePermit};

use super::{Error, Result};

pub(super) struct Allowance {
    most: usize,
    /// It covers what waits for the common bound too, so one user cannot fill the queue either.
    own: Semaphore,
    common: Arc<Semaphore>,
}

pub(super) type Permit<'a> = [SemaphorePermit<'a>; 2];

impl Allowance {
    /// Each user may have `most`, and all together a third more.
    pub fn new(most: usize) -> Self {
        Self { most, own: Semaphore::new(most), common: Arc::new(Semaphore::new(most + most / 3)) }
    }

    /// For another user.
    pub fn share(&self) -> Self {
        Self { most: self.most, own: Semaphore::new(self.most), common: self.common.clone() }
    }

    /// Waits for `amount`, or for all that a user may have if that is less.
    pub async fn take(&self, amount: u64) -> Result<Permit<'_>> {
        let amount = amount.min(self.most as u64) as u32;
        let closed = |error: AcquireError| Error::Local(error.to_string());
        let own = self.own.acquire_many(amount).await.map_err(closed)?;
        Ok([own, self.common.acquire_many(amount).await.map_err(closed)?])
    }
}
