//! Writes a large file of a result in parts, and leaves none behind if it fails.

use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::PutMultipartOptions;

use super::deliver::{Delivery, Object};
use super::manifest::spans;
use super::transfer::WIDTH;
use super::{BatchId, CHUNK_SIZE, Error, Location, Note, Result, Site, Store};
use crate::api::Id;

/// The most parts that S3 and GCS take.
const MOST_PARTS: u64 = 10_000;

/// Parts are equal, as R2 demands, and a whole number of chunks.
pub fn part_size(size: u64) -> u64 {
    size.div_ceil(MOST_PARTS).next_multiple_of(CHUNK_SIZE as u64)
}

impl Location {
    /// `object_store` can set no metadata on an Azure blob whose parts it hands to the caller.
    pub(super) fn tags_multipart(&self) -> bool {
        !self.is_azure()
    }

    pub(super) fn is_azure(&self) -> bool {
        self.bucket.starts_with("az:")
    }
}

/// Aborts an upload, unless it is defused.
struct Unfinished {
    store: Arc<Store>,
    upload: Option<(Location, String)>,
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some((at, upload)) = self.upload.take() {
            let store = self.store.clone();
            tokio::spawn(async move {
                if let Err(error) = store.abort_upload(&at, &upload).await {
                    tracing::warn!(%error, "the parts of an upload are left behind");
                }
            });
        }
    }
}

impl Store {
    pub async fn abort_upload(&self, at: &Location, upload: &String) -> Result<()> {
        match self.bucket(at).await?.abort_multipart(&at.key, upload).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failure("abort the upload of", at, &error)),
        }
    }
}

impl Site<'_> {
    /// Tries once to abort the uploads of a delivery that an agent's death cut short.
    pub async fn abort_uploads(&self, batch: BatchId, id: Id) {
        for note in self.catalog.notes(batch, id) {
            if let Note::Multipart { url, upload } = note
                && let Ok(at) = url.parse()
                && let Err(error) = self.catalog.store().abort_upload(&at, &upload).await
            {
                tracing::warn!(%error, "the parts of an upload may be left behind");
            }
        }
    }
}

impl Delivery<'_> {
    pub async fn write_in_parts(&self, object: &Object) -> Result<()> {
        self.site.persist(|| self.upload(object)).await
    }

    /// [`Error::Unavailable`] means that the upload has to begin again.
    async fn upload(&self, object: &Object) -> Result<()> {
        let (site, at) = (&self.site, &object.at);
        let store = site.catalog.store();
        let failure = |error| match error {
            object_store::Error::NotFound { .. } => {
                Error::Missing(format!("the store has dropped the upload of {at}"))
            }
            error => store.failure("write", at, &error),
        };
        let attributes = if at.tags_multipart() { self.attributes(object) } else { Default::default() };
        let options = PutMultipartOptions { attributes, ..Default::default() };
        let created = store.bucket(at).await?.create_multipart_opts(&at.key, options).await;
        let upload = &created.map_err(|error| store.failure("write", at, &error))?;
        let mut unfinished = Unfinished { store: store.clone(), upload: Some((at.clone(), upload.clone())) };
        let note = Note::Multipart { url: at.to_string(), upload: upload.clone() };
        site.catalog.note(self.to.batch, self.to.id, note).await?;

        let write_part = |index: usize, part: Range<u64>| async move {
            let span = object.span.start + part.start..object.span.start + part.end;
            let window = self.read(span.clone()).await?;
            store
                .bucket(at)
                .await?
                .put_part(&at.key, upload, index, window.payload(span))
                .await
                .map_err(failure)
        };
        let write = async {
            let parts: Vec<_> = stream::iter(spans(object.size(), part_size(object.size())).enumerate())
                .map(|(index, part)| site.persist(move || write_part(index, part.clone())))
                .buffered(WIDTH)
                .try_collect()
                .await?;
            site.persist(|| async {
                // Completing cannot be made conditional, so look once more.
                if !self.to.overwrite && site.is_ours(self.to, at).await? {
                    return Ok(());
                }
                store
                    .bucket(at)
                    .await?
                    .complete_multipart(&at.key, upload, parts.clone())
                    .await
                    .map(drop)
                    .map_err(failure)
            })
            .await
        };
        match write.await {
            Err(Error::Missing(cause)) => return Err(Error::Unavailable(cause)),
            outcome => outcome?,
        }
        unfinished.upload = None;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_grow_so_that_no_file_needs_too_many() {
        let chunk = CHUNK_SIZE as u64;
        assert_eq!(part_size(chunk * MOST_PARTS), chunk);
        for size in [chunk + 1, chunk * MOST_PARTS + 1, 5 << 40] {
            assert!(size.div_ceil(part_size(size)) <= MOST_PARTS);
            assert!((5 << 20..5 << 30).contains(&part_size(size)));
        }
    }
}
