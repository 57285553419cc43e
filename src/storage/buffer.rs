//! Memory for chunks. Large buffers come straight from the kernel, since the allocator would keep them
//! long after a transfer has ended.

use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use memmap2::MmapMut;

use super::{CHUNK_SIZE, Error, Result, lock};

const LARGEST_ON_HEAP: usize = 128 << 10;
/// How many used buffers of a whole chunk wait for the next, which spares it its page faults.
const SPARES: usize = 2;

type Spares = Mutex<Vec<MmapMut>>;

/// Only buffers in use keep the spares alive, so an idle process has none.
#[derive(Default)]
pub(super) struct Buffers(Mutex<Weak<Spares>>);

enum Memory {
    Heap(Vec<u8>),
    Mapped(MmapMut, Option<Arc<Spares>>),
}

impl Buffers {
    /// A buffer of `size` bytes, which may still hold an earlier chunk.
    pub fn take(&self, size: usize) -> Result<Buffer> {
        if size <= LARGEST_ON_HEAP {
            return Ok(Buffer(Memory::Heap(vec![0; size])));
        }
        let spares = (size == CHUNK_SIZE).then(|| {
            let mut shared = lock(&self.0);
            let spares = shared.upgrade().unwrap_or_default();
            *shared = Arc::downgrade(&spares);
            spares
        });
        let map =
            spares.as_ref().and_then(|spares| lock(spares).pop()).map_or_else(|| MmapMut::map_anon(size), Ok);
        let map = map.map_err(|error| Error::Local(format!("cannot get {size} bytes of memory: {error}")))?;
        Ok(Buffer(Memory::Mapped(map, spares)))
    }

    pub fn join(&self, pieces: Vec<Bytes>) -> Result<Bytes> {
        if let [whole] = &pieces[..] {
            return Ok(whole.clone());
        }
        let (mut buffer, mut filled) = (self.take(pieces.iter().map(Bytes::len).sum())?, 0);
        for piece in pieces {
            buffer.as_mut()[filled..][..piece.len()].copy_from_slice(&piece);
            filled += piece.len();
        }
        Ok(buffer.freeze(filled))
    }
}

pub(super) struct Buffer(Memory);

impl Buffer {
    /// The first `filled` bytes.
    pub fn freeze(self, filled: usize) -> Bytes {
        Bytes::from_owner(self).slice(..filled)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Memory::Mapped(map, Some(spares)) = std::mem::replace(&mut self.0, Memory::Heap(Vec::new())) {
            let mut spares = lock(&spares);
            if spares.len() < SPARES {
                spares.push(map);
            }
        }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        match &self.0 {
            Memory::Heap(bytes) => bytes,
            Memory::Mapped(map, _) => map,
        }
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Memory::Heap(bytes) => bytes,
            Memory::Mapped(map, _) => map,
        }
    }
}
