//! Takes a user's existing objects as a dataset. They are listed and pinned by ETag, and never written.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;

use super::deliver::KEEP;
use super::manifest::{check_count, spans};
use super::{
    Audience, BatchId, CHUNK_SIZE, Chunk, Entry, Error, Kind, Location, Manifest, Replica, Result, Site,
    Store, Upload,
};

const PARALLEL_LOOKUPS: usize = 32;

/// By path, which puts a directory before what it holds. `None` is a directory.
type Listing = BTreeMap<String, Option<Version>>;

struct Version {
    size: u64,
    etag: Option<String>,
}

impl From<ObjectMeta> for Version {
    fn from(object: ObjectMeta) -> Self {
        Self { size: object.size, etag: object.e_tag }
    }
}

impl Site<'_> {
    /// The object at `url`, or else the objects below it. A final slash asks for the latter. It comes with a
    /// fingerprint of the store's address and of the objects' URLs, sizes and ETags.
    pub async fn list_source(&self, batch: BatchId, url: &str) -> Result<(Replica, String)> {
        let home: Location = url.parse()?;
        let listing = self.persist(|| look_up(self.catalog.store(), &home, url.ends_with('/'))).await?;
        let manifest = describe(&home, listing)?;
        let described =
            super::codec::encode(&(self.catalog.store().endpoint(Audience::OtherSites), &manifest))?;
        let fingerprint = blake3::hash(&described).to_hex()[..32].to_owned();
        Ok((self.catalog.replica(Upload::new(batch), manifest, false).await?, fingerprint))
    }
}

impl Store {
    /// One try at listing `url` as a source, for a reader that belongs to no run.
    pub async fn describe(&self, url: &str) -> Result<Manifest> {
        let home: Location = url.parse()?;
        describe(&home, look_up(self, &home, url.ends_with('/')).await?)
    }
}

async fn look_up(store: &Store, home: &Location, directory: bool) -> Result<Listing> {
    let object =
        if directory { None } else { store.head(home).await?.map(|found| Version::from(found.meta)) };
    // An empty object may be how some tool marked a directory.
    let below = match &object {
        Some(object) if object.size > 0 => Listing::new(),
        _ => match list(store, home).await {
            Err(Error::Unavailable(cause))
                if cause.ends_with("NoSuchBucket") || cause.ends_with("ContainerNotFound") =>
            {
                return Err(Error::Missing(format!("the bucket of {home} does not exist")));
            }
            outcome => outcome?,
        },
    };
    match object {
        _ if !below.is_empty() => Ok(below),
        Some(object) => Ok(Listing::from([(String::new(), Some(object))])),
        None => Err(Error::Missing(format!("there is no object at or below {home}"))),
    }
}

async fn list(store: &Store, home: &Location) -> Result<Listing> {
    let (mut listing, mut files) = (Listing::new(), Vec::new());
    let mut objects = store.list(home).await?;
    while let Some(object) = objects.try_next().await? {
        let path = home.relative(&object.location).to_owned();
        for parent in path.match_indices('/').map(|(end, _)| &path[..end]).chain([""]) {
            if !listing.contains_key(parent) {
                listing.insert(parent.to_owned(), None);
            }
        }
        if object.size > 0 || object.location.filename() != Some(KEEP) {
            files.push((path, Version::from(object)));
        }
        check_count(listing.len() + files.len())?;
    }
    if let Some((path, _)) = files.iter().find(|(path, file)| file.size > 0 && listing.contains_key(path)) {
        return Err(Error::Unsupported(format!("{home}/{path} is both an object and a directory")));
    }
    files.retain(|(path, _)| !listing.contains_key(path));
    // The folder marker `a/` is listed as `a`, just as an empty file is. Only the file can be looked up.
    let sort_out = |(path, file): (String, Version)| async move {
        let is_file = file.size > 0 || store.head(&home.join(&path)?).await?.is_some();
        Ok((path, is_file.then_some(file)))
    };
    stream::iter(files)
        .map(sort_out)
        .buffer_unordered(PARALLEL_LOOKUPS)
        .try_fold(listing, |mut listing, (path, file)| async move {
            listing.insert(path, file);
            Ok(listing)
        })
        .await
}

fn describe(home: &Location, listing: Listing) -> Result<Manifest> {
    let mut manifest = Manifest { home: home.to_string(), ..Manifest::default() };
    for (entry, (path, file)) in (0..).zip(listing) {
        let Some(Version { size, etag }) = file else {
            manifest.entries.push(Entry { path, kind: Kind::Directory { mode: 0o755 } });
            continue;
        };
        let etag =
            etag.ok_or_else(|| Error::Unsupported(format!("{home}/{path} has no ETag to pin it by")))?;
        manifest.entries.push(Entry { path, kind: Kind::File { size, mode: 0o644 } });
        manifest.chunks.extend(spans(size, CHUNK_SIZE as u64).map(|span| {
            let len = (span.end - span.start) as u32;
            Chunk::Range { entry, offset: span.start, len, etag: etag.clone(), witness: None }
        }));
    }
    Ok(manifest)
}
