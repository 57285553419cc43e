//! Writes local files as plain objects, the large ones in parts.

use std::collections::HashSet;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};

use super::Remote;
use super::links::{MEMORY, Signer};
use crate::api::{Listed, Piece, REQUEST_LIMIT, StoreRequest, Verb};
use crate::cli::connection::Session;
use crate::storage::{CHUNK_SIZE, Links, MOST_ENTRIES, Transfer, part_size, persist};

struct File {
    local: PathBuf,
    /// Relative to the target.
    path: String,
    size: u64,
    /// The id of its upload, if that is in parts.
    upload: Option<String>,
}

impl File {
    fn piece(&self, part: usize) -> Piece {
        Piece { path: self.path.clone(), upload: self.upload.clone(), part: part as u32 }
    }

    /// An empty file has one.
    fn parts(&self) -> impl Iterator<Item = Range<u64>> {
        let step = part_size(self.size.max(1));
        (0..self.size.max(1)).step_by(step as usize).map(move |start| start..self.size.min(start + step))
    }

    async fn read(&self, span: &Range<u64>) -> anyhow::Result<bytes::Bytes> {
        let (local, start, mut bytes) =
            (self.local.clone(), span.start, vec![0; (span.end - span.start) as usize]);
        let read = move || fs::File::open(local)?.read_exact_at(&mut bytes, start).map(|()| bytes.into());
        tokio::task::spawn_blocking(read)
            .await?
            .with_context(|| format!("cannot read {}", self.local.display()))
    }
}

/// Returns the size of each file.
pub async fn upload(hub: &Session, from: &Path, mut to: Remote, overwrite: bool) -> anyhow::Result<Vec<u64>> {
    let mut files = scan(from)?;
    if to.path.is_empty() || (to.path.ends_with('/') && !from.is_dir()) {
        to.path +=
            from.file_name().and_then(|name| name.to_str()).context("name the target, as DATACENTER:PATH")?;
    }
    let there: Vec<Listed> = to.ask(hub, Verb::ListAll.into()).await?;
    check_target(&files, &there, &to, overwrite)?;

    let outcome = async {
        let mut large: Vec<_> = files.iter_mut().filter(|file| file.size > CHUNK_SIZE as u64).collect();
        for batch in large.chunks_mut(REQUEST_LIMIT) {
            let objects = batch.iter().map(|file| file.piece(0)).collect();
            let ids: Vec<String> = to.ask(hub, StoreRequest { objects, ..Verb::Begin.into() }).await?;
            batch.iter_mut().zip(ids).for_each(|(file, id)| file.upload = Some(id));
        }
        send(hub, &to, &files).await
    };
    if let Err(error) = outcome.await {
        // A store bills the parts of an upload until it is aborted. Aborting a complete one does nothing.
        let begun: Vec<_> =
            files.iter().filter(|file| file.upload.is_some()).map(|file| file.piece(0)).collect();
        for batch in begun.chunks(REQUEST_LIMIT) {
            let request = StoreRequest { objects: batch.to_vec(), ..Verb::Abort.into() };
            if to.ask::<Vec<String>>(hub, request).await.is_err() {
                break;
            }
        }
        return Err(error);
    }
    Ok(files.iter().map(|file| file.size).collect())
}

/// Follows links, as a store has none.
fn scan(root: &Path) -> anyhow::Result<Vec<File>> {
    let (mut files, mut rest) = (Vec::new(), vec![(root.to_owned(), String::new())]);
    while let Some((local, path)) = rest.pop() {
        let unreadable = || format!("cannot read {}", local.display());
        let metadata = fs::metadata(&local).with_context(unreadable)?;
        if metadata.is_file() {
            files.push(File { local, path, size: metadata.len(), upload: None });
            continue;
        }
        ensure!(metadata.is_dir(), "{} is neither a file nor a directory", local.display());
        for entry in fs::read_dir(&local).with_context(unreadable)? {
            let entry = entry.with_context(unreadable)?;
            let inner = Path::new(&path).join(entry.file_name()).into_os_string().into_string().ok();
            let inner = inner.with_context(|| format!("the name of {:?} is not UTF-8", entry.path()))?;
            crate::model::location::check_path(&inner).map_err(anyhow::Error::msg)?;
            rest.push((entry.path(), inner));
        }
        ensure!(files.len() + rest.len() <= MOST_ENTRIES, "one copy takes at most {MOST_ENTRIES} files");
    }
    ensure!(!files.is_empty(), "{} holds no file", root.display());
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

/// A store would let a file and a directory share a name, and no source could then be made of them.
fn check_target(files: &[File], there: &[Listed], to: &Remote, overwrite: bool) -> anyhow::Result<()> {
    fn above(path: &str) -> impl Iterator<Item = &str> {
        path.match_indices('/').map(|(end, _)| &path[..end]).chain((!path.is_empty()).then_some(""))
    }
    let objects: HashSet<_> = there.iter().map(|object| object.path.as_str()).collect();
    // An empty object may only mark a directory.
    let filled: HashSet<_> =
        there.iter().filter(|it| it.size != Some(0)).map(|it| it.path.as_str()).collect();
    let directories: HashSet<_> = there.iter().flat_map(|object| above(&object.path)).collect();
    for File { local, path, .. } in files {
        if directories.contains(path.as_str()) || above(path).any(|directory| filled.contains(directory)) {
            bail!("{} would make one name in {to} both a file and a directory", local.display());
        }
        if !overwrite && objects.contains(path.as_str()) {
            bail!("{} is in {to} already: add --overwrite to replace it", local.display());
        }
    }
    Ok(())
}

async fn send(hub: &Session, to: &Remote, files: &[File]) -> anyhow::Result<()> {
    let parts: Vec<_> = files
        .iter()
        .flat_map(|file| file.parts().enumerate().map(move |(part, span)| (file, part, span)))
        .collect();
    let pieces = parts.iter().map(|(file, part, _)| file.piece(*part)).collect();
    let signer = &Signer::new(hub, to, Verb::Write, pieces, files.iter().map(|file| file.size).sum());
    let (transfer, largest) =
        (&Transfer::new(MEMORY), files.iter().map(|file| part_size(file.size.max(1))).max());
    let width = (MEMORY as u64 / largest.unwrap_or(1)).max(1) as usize;

    let written = stream::iter(parts.iter().enumerate()).map(|(index, (file, _, span))| async move {
        let bytes = &file.read(span).await?;
        let attempt = || async move { transfer.upload(bytes.clone(), &signer.link(index).await?).await };
        let etag = persist(|error| signer.obstacle(error), attempt).await?;
        signer.received(bytes.len() as u64);
        anyhow::Ok((*file, span.end == file.size, etag))
    });
    let mut etags = Vec::new();
    let joined = written.buffered(width).map_ok(|(file, is_last, etag)| {
        etags.push(etag);
        let etags = if is_last { std::mem::take(&mut etags) } else { Vec::new() };
        async move {
            if is_last && file.upload.is_some() {
                let request = StoreRequest { objects: vec![file.piece(0)], etags, ..Verb::Complete.into() };
                to.ask::<Vec<String>>(hub, request).await?;
            }
            Ok(())
        }
    });
    signer.supervise(joined.try_buffer_unordered(width).try_collect()).await
}
