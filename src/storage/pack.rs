//! Turns a local file or tree into chunks. A task wrote it, so no link in it is ever followed.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, open, openat, readlinkat, statat};
use rustix::io::Errno;

use super::buffer::Buffers;
use super::manifest::{LONGEST_PATH, Offsets, check_count, spans};
use super::transfer::WIDTH;
use super::{
    CHUNK_SIZE, Chunk, Entry, Error, INLINE_LIMIT, Kind, Links, Manifest, Result, Transfer, blocking, persist,
};

/// A local file, link or tree that has been listed and found fit to store.
pub struct Tree {
    /// The caller trusts the directories above it. None is held open, since a task may have thousands of outputs.
    root: PathBuf,
    name: String,
    entries: Vec<Entry>,
}

impl Tree {
    /// Lists what is at `path`, and reads no file. It blocks.
    pub fn scan(path: &Path) -> Result<Self> {
        let Some(name) = path.file_name().and_then(|name| name.to_str()) else {
            return Err(Error::Unsupported(format!("{} is not a dataset's path", path.display())));
        };
        if statat(CWD, path, AtFlags::SYMLINK_NOFOLLOW).is_err_and(|error| error == Errno::NOENT) {
            return Err(Error::Missing(format!("{name:?} was not written")));
        }
        let mut tree = Self { root: path.to_owned(), name: name.to_owned(), entries: Vec::new() };
        tree.entries.push(tree.describe(CWD, path, String::new())?);
        let mut next = 0;
        while let Some(entry) = tree.entries.get(next) {
            if matches!(entry.kind, Kind::Directory { .. }) {
                let children = tree.list(&entry.path)?;
                tree.entries.extend(children);
            }
            next += 1;
        }
        Ok(tree)
    }

    pub fn size(&self) -> u64 {
        self.entries.iter().map(Entry::size).sum()
    }

    fn list(&self, path: &str) -> Result<Vec<Entry>> {
        let unreadable = |error: Errno| self.unreadable(path, error.into());
        let directory = self.open(path).map_err(unreadable)?;
        let mut children = Vec::new();
        for child in Dir::read_from(&directory).map_err(unreadable)? {
            let child = child.map_err(unreadable)?;
            let Ok(name) = child.file_name().to_str() else {
                return Err(
                    self.refuse(path, &format!("holds {:?}, whose name is not UTF-8", child.file_name()))
                );
            };
            if !matches!(name, "." | "..") {
                let path = if path.is_empty() { name.to_owned() } else { format!("{path}/{name}") };
                children.push(self.describe(&directory, Path::new(name), path)?);
                check_count(self.entries.len() + children.len())?;
            }
        }
        children.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(children)
    }

    fn describe(&self, directory: impl AsFd, name: &Path, path: String) -> Result<Entry> {
        if path.len() > LONGEST_PATH {
            return Err(self.refuse(
                &name.to_string_lossy(),
                &format!("lies at a path of more than {LONGEST_PATH} bytes"),
            ));
        }
        let unreadable = |error: Errno| self.unreadable(&path, error.into());
        let stat = statat(&directory, name, AtFlags::SYMLINK_NOFOLLOW).map_err(unreadable)?;
        let mode = stat.st_mode & 0o777;
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Kind::File { size: stat.st_size as u64, mode },
            FileType::Directory => Kind::Directory { mode },
            FileType::Symlink => match readlinkat(&directory, name, []).map_err(unreadable)?.into_string() {
                Ok(target) => Kind::Symlink { target },
                Err(_) => return Err(self.refuse(&path, "links to a name that is not UTF-8")),
            },
            other => {
                return Err(self.refuse(&path, &format!("is a {other:?}, not a file, directory or link")));
            }
        };
        Ok(Entry { path, kind })
    }

    /// Goes down one name at a time, so that a directory that has become a link since the scan is an error.
    fn open(&self, path: &str) -> Result<OwnedFd, Errno> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let root = open(&self.root, flags, Mode::empty())?;
        path.split_terminator('/')
            .try_fold(root, |directory, name| openat(directory, name, flags, Mode::empty()))
    }

    fn read(&self, buffers: &Buffers, offsets: &Offsets, span: Range<u64>) -> Result<Bytes> {
        let size = (span.end - span.start) as usize;
        let mut buffer = buffers.take(size)?;
        for part in offsets.overlaps(span) {
            let path = &self.entries[part.index].path;
            (self.open(path).map_err(io::Error::from))
                .and_then(|file| {
                    File::from(file).read_exact_at(&mut buffer.as_mut()[part.within], part.offset)
                })
                .map_err(|error| self.unreadable(path, error))?;
        }
        Ok(buffer.freeze(size))
    }

    fn unreadable(&self, path: &str, error: io::Error) -> Error {
        let refusal = self.refuse(path, &format!("cannot be read: {error}"));
        match Errno::from_io_error(&error) {
            Some(Errno::IO | Errno::MFILE | Errno::NFILE | Errno::NOMEM) => Error::Local(refusal.to_string()),
            _ => refusal,
        }
    }

    fn refuse(&self, path: &str, cause: &str) -> Error {
        Error::Unsupported(format!("{:?} {cause}", format!("{}/{path}", self.name).trim_end_matches('/')))
    }
}

impl Transfer {
    /// Stores what is at `path` through `links`, which sign PUTs. It waits out every outage.
    pub async fn pack(&self, path: &Path, links: &impl Links) -> Result<Manifest> {
        let path = path.to_owned();
        self.pack_tree(blocking(move || Tree::scan(&path)).await?, links).await
    }

    /// As [`Self::pack`], for a tree that is already scanned.
    pub async fn pack_tree(&self, tree: Tree, links: &impl Links) -> Result<Manifest> {
        let size = tree.size();
        let offsets = Offsets::new(tree.entries.iter().map(Entry::size));
        let local = &Arc::new((tree, offsets));
        let store = move |index, span: Range<u64>| async move {
            let _room = self.reserve(span.end - span.start).await?;
            let (local, buffers) = (local.clone(), self.buffers.clone());
            let bytes = blocking(move || local.0.read(&buffers, &local.1, span)).await?;
            match size <= INLINE_LIMIT as u64 {
                true => Ok(Chunk::Inline(bytes)),
                false => self.put(bytes, index, links).await,
            }
        };
        let chunks = stream::iter(spans(size, CHUNK_SIZE as u64).enumerate())
            .map(|(index, span)| persist(|error| links.obstacle(error), move || store(index, span.clone())))
            .buffered(WIDTH)
            .try_collect()
            .await?;
        Ok(Manifest { home: String::new(), entries: local.0.entries.clone(), chunks })
    }
}
