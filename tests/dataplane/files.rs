//! Local trees to store, and a way to compare them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use stowage::storage::CHUNK_SIZE;

/// Enough for two chunks and a bit.
pub const LARGE: usize = 2 * CHUNK_SIZE + 1234;

/// Bytes that depend on their place, and on their number.
pub fn noise(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    blake3::Hasher::new().update(&size.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

pub fn write(path: &Path, bytes: &[u8], mode: u32) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// One of everything that a dataset can hold, with a file of `size` bytes.
pub fn assortment(root: &Path, size: usize) {
    write(&root.join("empty"), b"", 0o644);
    write(&root.join("bin/run"), b"#!/bin/sh\n", 0o755);
    write(&root.join("data"), &noise(size), 0o644);
    write(&root.join("odd %41 #?*~[é]+&"), b"odd", 0o444);
    fs::create_dir_all(root.join("hollow/inner")).unwrap();
    symlink("bin/run", root.join("link")).unwrap();
    symlink("../nowhere", root.join("dangling")).unwrap();
}

/// The kind, mode and content of everything at `root`.
pub fn snapshot(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut seen, mut paths) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = paths.pop() {
        let meta = path.symlink_metadata().unwrap();
        let what = if meta.is_symlink() {
            format!("link to {:?}", path.read_link().unwrap())
        } else if meta.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|child| child.unwrap().path()));
            "directory".into()
        } else {
            format!("{:o} {}", meta.permissions().mode(), blake3::hash(&fs::read(&path).unwrap()))
        };
        seen.insert(path.strip_prefix(root).unwrap().to_owned(), what);
    }
    seen
}
