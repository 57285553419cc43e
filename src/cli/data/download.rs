//! Fetches objects as a stager fetches a source: in ranges, pinned by ETag and verified.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};

use super::Remote;
use super::links::{MEMORY, Signer};
use crate::api::{Piece, Verb};
use crate::cli::connection::Session;
use crate::storage::{Chunk, Entry, Kind, Manifest, Transfer};

/// Returns the size of each file. Nothing appears at `to` until all has arrived.
pub async fn download(hub: &Session, from: &Remote, to: &str, overwrite: bool) -> anyhow::Result<Vec<u64>> {
    let manifest: Arc<Manifest> = from.ask(hub, Verb::Describe.into()).await?;
    manifest.validate()?;
    let is_file = |entry: &&Entry| matches!(entry.kind, Kind::File { .. });
    let (files, directories): (Vec<_>, Vec<_>) = manifest.entries.iter().partition(is_file);
    let mut to = std::path::absolute(to)?;
    if directories.is_empty() && (to.is_dir() || to.as_os_str().as_encoded_bytes().ends_with(b"/")) {
        to.push(from.name());
    }
    for path in files.iter().map(|file| below(&to, file)).filter(|_| !overwrite) {
        ensure!(path.symlink_metadata().is_err(), "{} exists: add --overwrite to replace it", path.display());
    }

    // Within the target's file system, so that files can be renamed into place.
    let near = if to.is_dir() { &to } else { to.parent().unwrap_or(&to) };
    let staging =
        fs::create_dir_all(near).and_then(|()| tempfile::TempDir::with_prefix_in(".stowage-", near));
    let staging = staging.with_context(|| format!("cannot write in {}", near.display()))?;
    let staged = staging.path().join("data");
    let piece = |chunk: &Chunk| match *chunk {
        Chunk::Range { entry, .. } => {
            Piece { path: manifest.entries[entry as usize].path.clone(), ..Piece::default() }
        }
        _ => Piece::default(),
    };
    let signer =
        Signer::new(hub, from, Verb::Read, manifest.chunks.iter().map(piece).collect(), manifest.size());
    signer.supervise(async { Ok(Transfer::new(MEMORY).unpack(&manifest, &staged, &signer).await?) }).await?;

    for entry in &manifest.entries {
        let path = below(&to, entry);
        let placed = if is_file(&entry) {
            fs::rename(below(&staged, entry), &path)
        } else {
            fs::create_dir_all(&path)
        };
        placed.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(files.into_iter().map(Entry::size).collect())
}

/// Joining an empty path would add a slash, which names a directory.
fn below(root: &Path, entry: &Entry) -> PathBuf {
    if entry.path.is_empty() { root.to_owned() } else { root.join(&entry.path) }
}
