//! Offers: how one site gives another expiring access to some datasets, with no talk between their agents.
//!
//! The origin writes pages into its own store. A page holds manifests and signed URLs, and leads to the pages
//! before it. Before those URLs expire, the origin starts a new chain with everything that is still on offer.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, future, stream};
use http::Method;
use serde::{Deserialize, Serialize};

use super::error::reread;
use super::own::Own;
use super::transfer::{WIDTH, name, object_md5};
use super::{
    Audience, BatchId, Chunk, Error, Location, Manifest, Replica, Result, Site, Transfer, Upload, codec,
};
use crate::api::{Id, Offer};

/// How often an offer is renewed. Temporary credentials may have only five minutes left when they sign.
pub const RENEWAL: Duration = Duration::from_secs(240);
/// How many URLs of a large dataset share one object.
pub(super) const SHEET: usize = 1024;
/// How many of the pages before it a page leads to, so that a reader who is behind catches up in few steps.
const BACK_LINKS: usize = 8;
/// Keeps a page within a few megabytes.
const PAGE_ITEMS: usize = 128;

#[derive(Serialize, Deserialize)]
struct Page {
    sequence: u64,
    earlier: VecDeque<String>,
    items: Vec<Offered>,
}

/// A dataset as the receiving site sees it.
#[derive(Serialize, Deserialize)]
pub struct Offered {
    pub id: Id,
    /// The origin's replica. It differs if the origin has had to get the dataset again.
    pub origin: Upload,
    pub(super) access: Access,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Access {
    /// With a URL for each chunk, which is empty for an inline one.
    Here { manifest: Arc<Manifest>, links: Vec<String> },
    /// The URLs of the manifest, and of the sheets that hold the chunks' URLs.
    Apart { manifest: String, sheets: Vec<String> },
}

/// A dataset that is ready to be published.
#[derive(Clone)]
pub struct Offering {
    id: Id,
    origin: Upload,
    replica: Replica,
}

impl Site<'_> {
    /// Readies a replica for an offer. Where nothing else would guard a source's bytes on their way, neither
    /// TLS nor an ETag, it reads them here for a checksum, so that they need cross the priced link only once.
    pub async fn prepare_offer(&self, batch: BatchId, id: Id, replica: Replica) -> Result<Offering> {
        let manifest = self.catalog.manifest(&replica).await?;
        let unguarded = |&index: &usize| match &manifest.chunks[index] {
            Chunk::Range { offset, len, etag, .. } => object_md5(*offset, *len, etag).is_none(),
            _ => false,
        };
        let unguarded: Vec<usize> = (0..manifest.chunks.len()).filter(unguarded).collect();
        let origin = replica.upload;
        if unguarded.is_empty() || !self.catalog.store().is_plain_outside() {
            return Ok(Offering { id, origin, replica });
        }
        let (chunks, links) = (&manifest.chunks, &Own::Read(self.catalog, &manifest));
        let witness = |index: usize| async move {
            match self.persist(|| self.transfer.witness(&chunks[index], index, links)).await {
                // The receiver will find that out for itself, and has the means to say so.
                Err(Error::SourceChanged(_)) => Ok((index, None)),
                outcome => outcome.map(|hash| (index, hash)),
            }
        };
        let hashes: Vec<_> =
            stream::iter(unguarded).map(witness).buffer_unordered(WIDTH).try_collect().await?;
        let mut witnessed = Manifest::clone(&manifest);
        for (index, hash) in hashes {
            if let Chunk::Range { witness, .. } = &mut witnessed.chunks[index] {
                *witness = hash;
            }
        }
        Ok(Offering {
            id,
            origin,
            replica: self.catalog.replica(Upload::new(batch), witnessed, false).await?,
        })
    }
}

/// Writes the pages of one offer.
pub struct Publisher {
    /// The prefix of the current chain.
    chain: Upload,
    /// The chain before it, which a reader may still be following.
    previous: Option<Upload>,
    objects: u64,
    earlier: VecDeque<String>,
    sequence: u64,
}

impl Publisher {
    /// `sequence` is that of the last page that was reported.
    pub fn new(batch: BatchId, sequence: u64) -> Self {
        Self { chain: Upload::new(batch), previous: None, objects: 0, earlier: VecDeque::new(), sequence }
    }

    /// Starts a new chain. Everything that is still on offer must be published again.
    pub fn renew(&mut self, site: Site) {
        let ended = self.chain;
        self.chain = Upload::new(ended.batch);
        if let Some(stale) = self.previous.replace(ended) {
            site.catalog.abandon(stale);
        }
        self.earlier.clear();
    }

    /// Returns the offer as it now stands, if it has a page. A dataset whose manifest has gone is left out.
    pub async fn publish(&mut self, site: Site<'_>, offerings: &[Offering]) -> Result<Option<Offer>> {
        for offerings in offerings.chunks(PAGE_ITEMS) {
            let mut items = Vec::new();
            for Offering { id, origin, replica } in offerings {
                match self.access(site, replica).await {
                    Ok(access) => items.push(Offered { id: *id, origin: *origin, access }),
                    Err(Error::Lost(_)) => site.catalog.discard(*id, replica).await?,
                    Err(error) => return Err(error),
                }
            }
            self.sequence += 1;
            let url = self
                .write(site, &Page { sequence: self.sequence, earlier: self.earlier.clone(), items })
                .await?;
            self.earlier.push_front(url);
            self.earlier.truncate(BACK_LINKS);
        }
        Ok(self.earlier.front().map(|url| Offer { url: url.clone(), sequence: self.sequence }))
    }

    async fn access(&mut self, site: Site<'_>, replica: &Replica) -> Result<Access> {
        let manifest = site.catalog.manifest(replica).await?;
        let count = manifest.chunks.len();
        if replica.manifest.is_some() {
            return Ok(Access::Here { links: sign_chunks(site, &manifest, 0..count).await?, manifest });
        }
        let mut sheets = Vec::new();
        for first in (0..count).step_by(SHEET) {
            sheets.push(
                self.write(site, &sign_chunks(site, &manifest, first..count.min(first + SHEET)).await?)
                    .await?,
            );
        }
        Ok(Access::Apart {
            manifest: sign(site, site.catalog.manifest_object(replica.upload)?).await?,
            sheets,
        })
    }

    async fn write(&mut self, site: Site<'_>, value: &impl Serialize) -> Result<String> {
        let (at, bytes) = (site.catalog.home(self.chain)?.join(self.objects)?, codec::encode(value)?);
        self.objects += 1;
        site.persist(|| site.catalog.store().put(&at, bytes.clone())).await?;
        sign(site, at).await
    }
}

async fn sign(site: Site<'_>, at: Location) -> Result<String> {
    site.persist(|| site.catalog.store().sign(Method::GET, &at, Audience::OtherSites)).await
}

async fn sign_chunks(site: Site<'_>, manifest: &Manifest, which: Range<usize>) -> Result<Vec<String>> {
    let link = |index: usize| async move {
        match manifest.chunks[index] {
            Chunk::Inline(_) => Ok(String::new()),
            _ => sign(site, manifest.locate(index)?).await,
        }
    };
    // With workload identity, GCS takes a request for each signature.
    stream::iter(which).map(link).buffered(WIDTH).try_collect().await
}

/// Follows another site's offer, and reads each page once.
#[derive(Default)]
pub struct OfferReader {
    seen: HashSet<String>,
}

impl OfferReader {
    /// One try at the pages that are new. Returns their datasets, oldest first.
    pub async fn read(&mut self, transfer: &Transfer, offer: &Offer) -> Result<Vec<Offered>> {
        let (mut pages, mut found, mut next) = (Vec::new(), HashSet::new(), vec![offer.url.clone()]);
        while !next.is_empty() {
            next.retain(|url| !self.seen.contains(name(url)) && found.insert(name(url).to_owned()));
            let reads = next.iter().map(|url| reread(|| transfer.document::<Page>(url)));
            let read =
                future::try_join_all(reads).await.map_err(|error| Error::Unavailable(error.to_string()))?;
            next = read.iter().flat_map(|page| page.earlier.iter().cloned()).collect();
            pages.extend(read);
        }
        self.seen.extend(found);
        pages.sort_by_key(|page| page.sequence);
        Ok(pages.into_iter().flat_map(|page| page.items).collect())
    }
}
