//! Writes a result as plain objects, which any client can read.
//!
//! Every object is tagged with its run and dataset. So a delivery that is repeated, after a restart or by
//! another batch, tells its own leftovers from someone else's data.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::path::Path;
use object_store::{Attribute, Attributes, PutMode, PutOptions, PutPayload};

use super::allowance::Permit;
use super::manifest::Offsets;
use super::own::Own;
use super::transfer::{WIDTH, runs};
use super::{
    BatchId, CHUNK_SIZE, Chunk, Entry, Error, Kind, Location, Manifest, Note, Replica, Result, Site, lock,
};
use crate::api::Id;

/// The name of the empty object that stands for an empty directory.
pub(super) const KEEP: &str = ".stowage-keep";
/// Keys of an object's metadata. Azure allows no dash in them.
const OWNER: &str = "stowageowner";
const MODE: &str = "mode";
/// The longest key that S3, GCS and Azure all take.
const LONGEST_KEY: usize = 1024;
const PARALLEL_REQUESTS: usize = 16;

/// Where a result goes.
pub struct Destination {
    pub(super) batch: BatchId,
    pub(super) id: Id,
    at: Location,
    owner: String,
    pub(super) overwrite: bool,
}

impl Destination {
    /// `run` is the Workflow's UID, and `name` the dataset's.
    pub fn new(batch: BatchId, id: Id, run: &str, name: &str, url: &str, overwrite: bool) -> Result<Self> {
        let owner = format!("{run}-{}", &blake3::hash(name.as_bytes()).to_hex()[..16]);
        Ok(Self { batch, id, at: url.parse()?, owner, overwrite })
    }
}

/// One object of a result.
pub(super) struct Object {
    pub at: Location,
    /// Where its bytes lie in the dataset's stream.
    pub span: Range<u64>,
    /// A link's target, which takes the place of those bytes.
    target: Option<Bytes>,
    /// With the file's type, as `stat` gives it.
    mode: u32,
}

pub(super) struct Delivery<'a> {
    pub site: Site<'a>,
    pub to: &'a Destination,
    manifest: Arc<Manifest>,
    chunks: Offsets,
}

impl Site<'_> {
    /// Fails with [`Error::Taken`] unless the result may be written there.
    pub async fn check_destination(&self, to: &Destination) -> Result<()> {
        self.leftovers(to).await.map(drop)
    }

    /// Writes a dataset to its destination, and removes whatever else is there.
    pub async fn deliver(&self, replica: &Replica, to: &Destination) -> Result<()> {
        let manifest = self.catalog.manifest(replica).await?;
        if manifest.home.parse().is_ok_and(|home: Location| to.at.contains(&home) || home.contains(&to.at)) {
            return Err(Error::Taken(format!("{} overlaps the dataset's source", to.at)));
        }
        let objects = &objects(&manifest, &to.at)?;
        let store = self.catalog.store();
        let leftovers = self.leftovers(to).await?;
        if to.overwrite {
            let keys: HashSet<&str> = objects.iter().map(|object| to.at.relative(&object.at.key)).collect();
            if !keys.contains("") {
                self.persist(|| store.delete(&to.at)).await?;
            }
            self.persist(|| store.delete_below(&to.at, |path| keys.contains(path))).await?;
        } else if !leftovers.is_empty() {
            self.persist(|| store.delete_keys(&to.at, leftovers.clone())).await?;
        }
        let chunks = Offsets::new(manifest.chunks.iter().map(Chunk::size));
        let delivery = &Delivery { site: *self, to, manifest, chunks };
        let write = |run: Range<usize>| async move {
            match &objects[run.start] {
                large if large.size() > CHUNK_SIZE as u64 => delivery.write_in_parts(large).await,
                _ => delivery.write_small(&objects[run]).await,
            }
        };
        stream::iter(runs(objects.iter().map(Object::size)))
            .map(write)
            .buffer_unordered(WIDTH / 2)
            .try_collect()
            .await
    }

    /// What earlier tries at this delivery left. Anything else there is [`Error::Taken`].
    async fn leftovers(&self, to: &Destination) -> Result<Vec<Path>> {
        if to.at.key.is_root() || to.at.contains(self.catalog.prefix()) {
            return Err(Error::Taken(format!("{} is a whole bucket, or holds Stowage's own data", to.at)));
        }
        if to.overwrite {
            return Ok(Vec::new());
        }
        let ours = |key: Path| async move {
            let at = Location { key, ..to.at.clone() };
            Ok(self.is_ours(to, &at).await?.then_some(at.key))
        };
        self.persist(|| async {
            let below = self.catalog.store().list(&to.at).await?.map_ok(|object| object.location);
            let keys = stream::iter([Ok(to.at.key.clone())]).chain(below);
            keys.map_ok(ours)
                .try_buffer_unordered(PARALLEL_REQUESTS)
                .try_filter_map(future::ok)
                .try_collect()
                .await
        })
        .await
    }

    /// Whether we wrote the object, or else there is none. Someone else's is [`Error::Taken`].
    pub(super) async fn is_ours(&self, to: &Destination, at: &Location) -> Result<bool> {
        let Some(found) = self.catalog.store().head(at).await? else { return Ok(false) };
        let begun = |note: &Note| matches!(note, Note::Multipart { url, .. } if *url == at.to_string());
        let ours = match found.attributes.get(&Attribute::Metadata(OWNER.into())) {
            Some(owner) => owner.as_ref() == to.owner,
            None => !at.tags_multipart() && self.catalog.notes(to.batch, to.id).iter().any(begun),
        };
        if ours {
            Ok(true)
        } else {
            Err(Error::Taken(format!("{at} already exists; set `overwrite: true` to replace it")))
        }
    }
}

impl Object {
    pub fn size(&self) -> u64 {
        self.span.end - self.span.start
    }
}

/// The objects that stand for a dataset, in the order of its stream.
fn objects(manifest: &Manifest, root: &Location) -> Result<Vec<Object>> {
    let parents: HashSet<&str> = manifest
        .entries
        .iter()
        .skip(1)
        .map(|entry| entry.path.rsplit_once('/').map_or("", |(parent, _)| parent))
        .collect();
    let files = Offsets::new(manifest.entries.iter().map(Entry::size));
    let mut objects = Vec::new();
    for (index, Entry { path, kind }) in manifest.entries.iter().enumerate() {
        let (at, target, mode) = match kind {
            Kind::File { mode, .. } => (root.join(path)?, None, 0o100_000 | mode),
            Kind::Symlink { target } => (root.join(path)?, Some(Bytes::from(target.clone())), 0o120_777),
            Kind::Directory { .. } if parents.contains(path.as_str()) => continue,
            Kind::Directory { .. } => (root.join(path)?.join(KEEP)?, None, 0o100_644),
        };
        if at.key.as_ref().len() > LONGEST_KEY {
            return Err(Error::Unsupported(format!(
                "{path:?} would get a key of more than {LONGEST_KEY} bytes"
            )));
        }
        objects.push(Object { at, span: files.span(index..index + 1), target, mode });
    }
    Ok(objects)
}

/// Whole chunks, verified, with the room that they take.
pub(super) struct Window<'a> {
    delivery: &'a Delivery<'a>,
    first: usize,
    chunks: Vec<Bytes>,
    _room: Permit<'a>,
}

impl Window<'_> {
    pub fn payload(&self, span: Range<u64>) -> PutPayload {
        let parts = self.delivery.chunks.overlaps(span);
        parts
            .map(|part| {
                self.chunks[part.index - self.first].slice(part.offset as usize..).slice(..part.within.len())
            })
            .collect()
    }
}

impl Delivery<'_> {
    /// One try at the chunks that cover a span.
    pub async fn read(&self, span: Range<u64>) -> Result<Window<'_>> {
        let which =
            self.chunks.overlaps(span).map(|part| part.index..part.index + 1).reduce(|a, b| a.start..b.end);
        let which = which.unwrap_or_default();
        let covered = self.chunks.span(which.clone());
        let room = self.site.transfer.reserve(covered.end - covered.start).await?;
        let links = Own::Read(self.site.catalog, &self.manifest);
        let chunks = self.site.transfer.fetch(&self.manifest.chunks, which.clone(), &links).await?;
        Ok(Window { delivery: self, first: which.start, chunks, _room: room })
    }

    pub fn attributes(&self, object: &Object) -> Attributes {
        let values = [(OWNER, self.to.owner.clone()), (MODE, format!("{:o}", object.mode))];
        values.into_iter().map(|(key, value)| (Attribute::Metadata(key.into()), value)).collect()
    }

    /// Writes neighbours from one reading of their chunks. A retry takes only those that are still to do.
    async fn write_small(&self, objects: &[Object]) -> Result<()> {
        let remaining = &Mutex::new((0..objects.len()).collect::<Vec<_>>());
        let attempt = || async move {
            let indices = lock(remaining).clone();
            let (Some(&first), Some(&last)) = (indices.first(), indices.last()) else { return Ok(()) };
            let window = &self.read(objects[first].span.start..objects[last].span.end).await?;
            let write = |index: usize| async move {
                self.write_whole(&objects[index], window).await?;
                lock(remaining).retain(|&other| other != index);
                Ok(())
            };
            stream::iter(indices).map(write).buffer_unordered(PARALLEL_REQUESTS).try_collect::<()>().await
        };
        loop {
            // An attempt that got somewhere is not an outage, and starts the pauses afresh.
            let before = lock(remaining).len();
            let step = || async move {
                attempt().await.or_else(|error| match error {
                    Error::Unavailable(_) if lock(remaining).len() < before => Ok(()),
                    _ => Err(error),
                })
            };
            self.site.persist(step).await?;
            if lock(remaining).is_empty() {
                return Ok(());
            }
        }
    }

    async fn write_whole(&self, object: &Object, window: &Window<'_>) -> Result<()> {
        let body =
            object.target.clone().map_or_else(|| window.payload(object.span.clone()), PutPayload::from);
        let mode = if self.to.overwrite { PutMode::Overwrite } else { PutMode::Create };
        let options = PutOptions { mode, attributes: self.attributes(object), ..PutOptions::default() };
        match self.site.catalog.store().put_with(&object.at, body, options).await {
            // It is ours if an earlier try arrived and its answer did not.
            Err(Error::Taken(cause)) => match self.site.is_ours(self.to, &object.at).await? {
                true => Ok(()),
                false => Err(Error::Unavailable(cause)),
            },
            outcome => outcome,
        }
    }
}
