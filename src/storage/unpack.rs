//! Turns chunks back into a local file or tree.

use std::fs::{self, File, Permissions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::manifest::Offsets;
use super::transfer::{WIDTH, runs};
use super::{Chunk, Entry, Error, Kind, Links, Manifest, Result, Transfer, blocking, persist};

/// A dataset on its way to the local disk.
struct Target {
    manifest: Arc<Manifest>,
    root: PathBuf,
    files: Offsets,
    chunks: Offsets,
}

impl Target {
    fn create(manifest: Arc<Manifest>, root: PathBuf) -> Result<Self> {
        manifest.validate()?;
        let files = Offsets::new(manifest.entries.iter().map(Entry::size));
        let chunks = Offsets::new(manifest.chunks.iter().map(Chunk::size));
        let target = Self { manifest, root, files, chunks };
        for entry in &target.manifest.entries {
            target.at(entry, |path| match &entry.kind {
                Kind::File { .. } => File::create_new(path).map(drop),
                Kind::Directory { .. } => fs::create_dir(path),
                Kind::Symlink { target } => symlink(target, path),
            })?;
        }
        Ok(target)
    }

    fn write(&self, run: Range<usize>, chunks: &[Bytes]) -> Result<()> {
        for (index, bytes) in run.zip(chunks) {
            for part in self.files.overlaps(self.chunks.span(index..index + 1)) {
                self.at(&self.manifest.entries[part.index], |path| {
                    File::options().write(true).open(path)?.write_all_at(&bytes[part.within], part.offset)
                })?;
            }
        }
        Ok(())
    }

    /// Tasks run as other users, who must be able to read, and the stager must be able to remove the tree.
    fn set_modes(&self) -> Result<()> {
        self.manifest.entries.iter().try_for_each(|entry| {
            let mode = match entry.kind {
                Kind::File { mode, .. } if mode & 0o100 != 0 => mode | 0o555,
                Kind::File { mode, .. } => mode | 0o444,
                Kind::Directory { mode } => mode | 0o755,
                Kind::Symlink { .. } => return Ok(()),
            };
            self.at(entry, |path| fs::set_permissions(path, Permissions::from_mode(mode & 0o777)))
        })
    }

    fn at(&self, entry: &Entry, action: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        // Joining an empty path would add a slash, which names a directory.
        let path = if entry.path.is_empty() { self.root.clone() } else { self.root.join(&entry.path) };
        action(&path).map_err(|error| Error::Local(format!("cannot write {}: {error}", path.display())))
    }
}

impl Transfer {
    /// Writes a dataset at `path`, through `links`, which sign GETs. It waits out every outage.
    ///
    /// `path` must not exist, in a directory that no task can write. After a failure the caller removes it.
    pub async fn unpack(&self, manifest: &Arc<Manifest>, path: &Path, links: &impl Links) -> Result<()> {
        let (shared, path) = (manifest.clone(), path.to_owned());
        let target = Arc::new(blocking(move || Target::create(shared, path)).await?);
        let place = |run: Range<usize>| {
            let target = target.clone();
            async move {
                let span = target.chunks.span(run.clone());
                let _room = self.reserve(span.end - span.start).await?;
                let chunks = self.fetch(&manifest.chunks, run.clone(), links).await?;
                blocking(move || target.write(run, &chunks)).await
            }
        };
        stream::iter(runs(manifest.chunks.iter().map(Chunk::size)))
            .map(|run| persist(|error| links.obstacle(error), move || place(run.clone())))
            .buffer_unordered(WIDTH)
            .try_collect::<()>()
            .await?;
        blocking(move || target.set_modes()).await
    }
}
