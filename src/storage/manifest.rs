//! What a dataset holds, and where its bytes are.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Error, Location, Result};

/// The most bytes in one chunk.
pub const CHUNK_SIZE: usize = 8 << 20;
/// A dataset of at most this many bytes lies inside its manifest.
pub const INLINE_LIMIT: usize = 16 << 10;
/// The most files, directories and links in one dataset.
pub const MOST_ENTRIES: usize = 500_000;
/// The longest path within a dataset. It leaves room below `PATH_MAX` for the directory that it is put in.
pub(super) const LONGEST_PATH: usize = 3000;
const LONGEST_NAME: usize = 255;

pub(super) type Hash = [u8; blake3::OUT_LEN];

/// A file, a link or a tree. The files' bytes, in the order of `entries`, form one stream, which is cut
/// into `chunks` with no regard to where files end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The URL under which the chunks lie. Only the agent sets it, so a stager can name no object.
    pub home: String,
    /// The root, whose path is empty, comes first, and a directory comes before what it holds.
    pub entries: Vec<Entry>,
    pub chunks: Vec<Chunk>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub path: String,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    File { size: u64, mode: u32 },
    Directory { mode: u32 },
    Symlink { target: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Chunk {
    Inline(Bytes),
    /// The object `<home>/<index of the chunk>`.
    Object {
        len: u32,
        hash: Hash,
    },
    /// Part of the user's object `<home>/<path of the entry>`. `witness` is the hash of an earlier reading.
    Range {
        entry: u32,
        offset: u64,
        len: u32,
        etag: String,
        witness: Option<Hash>,
    },
}

impl Entry {
    pub fn size(&self) -> u64 {
        match self.kind {
            Kind::File { size, .. } => size,
            _ => 0,
        }
    }
}

impl Chunk {
    pub fn size(&self) -> u64 {
        match self {
            Self::Inline(bytes) => bytes.len() as u64,
            Self::Object { len, .. } | Self::Range { len, .. } => u64::from(*len),
        }
    }
}

impl Manifest {
    pub fn size(&self) -> u64 {
        self.chunks.iter().map(Chunk::size).sum()
    }

    /// The object that holds a chunk.
    pub fn locate(&self, chunk: usize) -> Result<Location> {
        let home = || self.home.parse::<Location>();
        match self.chunks.get(chunk) {
            Some(Chunk::Object { .. }) => home()?.join(chunk),
            Some(Chunk::Range { entry, .. }) => home()?.join(&self.entries[*entry as usize].path),
            _ => Err(Error::Unsupported(format!("the dataset has no stored chunk {chunk}"))),
        }
    }

    /// Checks a manifest that another process made. One that passes can be unpacked without leaving its
    /// root: every entry lies directly in a directory of the manifest, and never behind a link.
    pub fn validate(&self) -> Result<()> {
        let bad = |cause: String| Err(Error::Unsupported(cause));
        check_count(self.entries.len())?;
        if !self.entries.first().is_some_and(|root| root.path.is_empty()) {
            return bad("the manifest has no root".into());
        }
        let mut is_directory = HashMap::with_capacity(self.entries.len());
        for (index, Entry { path, kind }) in self.entries.iter().enumerate() {
            let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
            let named = !matches!(name, "" | "." | "..") && !name.contains('\0') && !path.starts_with('/');
            if index > 0 && !(named && is_directory.get(parent) == Some(&true)) {
                return bad(format!("{path:?} does not lie in a directory of the dataset"));
            }
            if path.len() > LONGEST_PATH || name.len() > LONGEST_NAME {
                return bad(format!(
                    "{name:?} is over {LONGEST_NAME} bytes, or its path over {LONGEST_PATH}"
                ));
            }
            if is_directory.insert(path.as_str(), matches!(kind, Kind::Directory { .. })).is_some() {
                return bad(format!("{path:?} occurs twice"));
            }
        }
        let sound = |chunk: &Chunk| {
            (1..=CHUNK_SIZE as u64).contains(&chunk.size())
                && !matches!(chunk, Chunk::Range { entry, .. } if *entry as usize >= self.entries.len())
        };
        let files = self.entries.iter().try_fold(0u64, |sum, entry| sum.checked_add(entry.size()));
        if !self.chunks.iter().all(sound) || files != Some(self.size()) {
            return bad("the manifest's chunks do not match its files".into());
        }
        Ok(())
    }
}

pub(super) fn check_count(entries: usize) -> Result<()> {
    match entries > MOST_ENTRIES {
        true => Err(Error::Unsupported(format!(
            "a dataset may hold at most {MOST_ENTRIES} files and directories"
        ))),
        false => Ok(()),
    }
}

/// Where each of a row of items, files or chunks, lies in the stream.
pub(super) struct Offsets(Vec<u64>);

/// The part of one item that lies within a span of the stream.
pub(super) struct Overlap {
    pub index: usize,
    /// Where the part starts within the item.
    pub offset: u64,
    /// Where it lies within the span.
    pub within: Range<usize>,
}

impl Offsets {
    pub fn new(sizes: impl Iterator<Item = u64>) -> Self {
        let ends = sizes.scan(0, |end, size| {
            *end += size;
            Some(*end)
        });
        Self(std::iter::once(0).chain(ends).collect())
    }

    /// The bytes of these items.
    pub fn span(&self, items: Range<usize>) -> Range<u64> {
        self.0[items.start]..self.0[items.end]
    }

    /// The items that have bytes within `span`.
    pub fn overlaps(&self, span: Range<u64>) -> impl Iterator<Item = Overlap> {
        let first = self.0.partition_point(|&start| start <= span.start) - 1;
        (first..self.0.len() - 1).take_while(move |&index| self.0[index] < span.end).filter_map(
            move |index| {
                let (start, end) = (self.0[index].max(span.start), self.0[index + 1].min(span.end));
                let within = (start - span.start) as usize..(end - span.start) as usize;
                (start < end).then(|| Overlap { index, offset: start - self.0[index], within })
            },
        )
    }
}

/// Cuts a stream of `size` bytes into spans of `step`.
pub(super) fn spans(size: u64, step: u64) -> impl Iterator<Item = Range<u64>> {
    (0..size.div_ceil(step)).map(move |index| index * step..size.min((index + 1) * step))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(entries: &[(&str, Kind)]) -> Manifest {
        let root = [("", Kind::Directory { mode: 0o755 })];
        let entries =
            root.iter().chain(entries).map(|(path, kind)| Entry { path: (*path).into(), kind: kind.clone() });
        Manifest { entries: entries.collect(), ..Manifest::default() }
    }

    #[test]
    fn refuses_entries_that_would_leave_the_root() {
        let (file, link) = (Kind::File { size: 0, mode: 0o644 }, Kind::Symlink { target: "..".into() });
        assert_eq!(tree(&[("a", file.clone()), ("b", link.clone())]).validate(), Ok(()));
        for path in ["..", "../a", "/a", "link/a", "link", "", "missing/a"] {
            assert!(tree(&[("link", link.clone()), (path, file.clone())]).validate().is_err(), "{path:?}");
        }
    }

    #[test]
    fn refuses_files_without_bytes() {
        assert!(tree(&[("a", Kind::File { size: 1, mode: 0o644 })]).validate().is_err());
    }

    #[test]
    fn finds_the_parts_of_items_within_a_span() {
        let offsets = Offsets::new([0, 5, 0, 3, 4].into_iter());
        let parts: Vec<_> =
            offsets.overlaps(3..9).map(|part| (part.index, part.offset, part.within)).collect();
        assert_eq!(parts, [(1, 3, 0..2), (3, 0, 2..5), (4, 0, 5..6)]);
    }
}
