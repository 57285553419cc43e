//! Pulls an offered dataset into this site's store. The small objects of a source are packed on the way.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::error::{TRIES, reread};
use super::offer::{Access, SHEET};
use super::own::Own;
use super::transfer::{WIDTH, runs};
use super::{
    BatchId, Catalog, Chunk, Error, INLINE_LIMIT, Links, Manifest, Offered, Replica, Result, Site, Upload,
    backoff,
};

/// Links to another site's chunks, from the newest renewal of its offer.
struct Remote<'a, F> {
    site: Site<'a>,
    newest: F,
    /// The sheets in use, by their URL.
    sheets: Mutex<VecDeque<(String, Vec<String>)>>,
}

impl<F: Fn() -> Arc<Offered> + Sync> Remote<'_, F> {
    async fn manifest(&self) -> Result<Arc<Manifest>> {
        match &(self.newest)().access {
            Access::Here { manifest, .. } => Ok(manifest.clone()),
            Access::Apart { manifest, .. } => reread(|| self.site.transfer.document(manifest)).await,
        }
    }

    async fn look_up(&self, sheet: &str, line: usize) -> Result<Option<String>> {
        let mut sheets = self.sheets.lock().await;
        if !sheets.iter().any(|(url, _)| url == sheet) {
            let links = self
                .site
                .transfer
                .document(sheet)
                .await
                .map_err(|error| Error::Unavailable(error.to_string()))?;
            sheets.truncate(WIDTH);
            sheets.push_front((sheet.to_owned(), links));
        }
        Ok(sheets.iter().find(|(url, _)| url == sheet).and_then(|(_, links)| links.get(line).cloned()))
    }
}

impl<F: Fn() -> Arc<Offered> + Sync> Links for Remote<'_, F> {
    async fn link(&self, chunk: usize) -> Result<String> {
        let link = match &(self.newest)().access {
            Access::Here { links, .. } => links.get(chunk).cloned(),
            Access::Apart { sheets, .. } => match sheets.get(chunk / SHEET) {
                Some(sheet) => self.look_up(sheet, chunk % SHEET).await?,
                None => None,
            },
        };
        link.ok_or_else(|| Error::Lost(format!("the offer has no URL for chunk {chunk}")))
    }

    fn received(&self, bytes: u64) {
        self.site.observer.crossed(bytes);
    }
}

/// Abandons an upload, unless it is defused.
struct Unfinished<'a>(&'a Arc<Catalog>, Option<Upload>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if let Some(upload) = self.1 {
            self.0.abandon(upload);
        }
    }
}

impl Site<'_> {
    /// Copies a dataset and verifies it. `newest` gives its latest offer, always of the same replica.
    /// [`Error::Lost`] means that the origin's copy is bad.
    pub async fn copy(&self, batch: BatchId, newest: impl Fn() -> Arc<Offered> + Sync) -> Result<Replica> {
        let remote = &Remote { site: *self, newest, sheets: Mutex::default() };
        let origin = &self.persist(|| remote.manifest()).await?;
        origin.validate()?;
        let inline = origin.chunks.iter().filter(|chunk| matches!(chunk, Chunk::Inline(_)));
        self.observer.crossed(inline.map(Chunk::size).sum());

        let upload = Upload::new(batch);
        let stored = origin.size() > INLINE_LIMIT as u64;
        let mut unfinished = Unfinished(self.catalog, stored.then_some(upload));
        let own = &Own::Write(self.catalog, upload);
        let carry = |(index, run): (usize, Range<usize>)| async move {
            loop {
                let attempt = || async {
                    let size: u64 = origin.chunks[run.clone()].iter().map(Chunk::size).sum();
                    let _room = self.transfer.reserve(if run.len() > 1 { 2 * size } else { size }).await?;
                    let pieces = self.transfer.fetch(&origin.chunks, run.clone(), remote).await?;
                    let bytes = self.transfer.buffers.join(pieces)?;
                    if stored {
                        self.store_chunk(bytes, index, own).await
                    } else {
                        Ok(Some(Chunk::Inline(bytes)))
                    }
                };
                if let Some(chunk) = self.persist(attempt).await? {
                    return Ok(chunk);
                }
                // Bytes cost money to fetch, so fetch no more of them until our store takes writes again.
                self.persist(|| self.transfer.put(Bytes::new(), index, own)).await?;
            }
        };
        let runs = runs(origin.chunks.iter().map(Chunk::size)).into_iter().enumerate();
        let chunks = stream::iter(runs).map(carry).buffered(WIDTH).try_collect().await?;
        let manifest = Manifest { home: String::new(), entries: origin.entries.clone(), chunks };
        let replica = self.catalog.keep(upload, manifest).await?;
        unfinished.1 = None;
        Ok(replica)
    }

    /// Gives up after some seconds, since the bytes take memory that other runs may need.
    async fn store_chunk(&self, bytes: Bytes, index: usize, links: &Own<'_>) -> Result<Option<Chunk>> {
        for (tries, pause) in backoff().take(TRIES as usize).enumerate() {
            match self.transfer.put(bytes.clone(), index, links).await {
                Err(error @ Error::Unavailable(_)) => self.observer.obstacle(Some(&error)),
                outcome => {
                    if tries > 0 {
                        self.observer.obstacle(None);
                    }
                    return outcome.map(Some);
                }
            }
            sleep(pause).await;
        }
        Ok(None)
    }
}
