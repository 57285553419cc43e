//! Packing and unpacking, as a stager does them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use http::Method;
use stowage::storage::{Error, INLINE_LIMIT, Tree, Upload};

use crate::files::{LARGE, assortment, noise, snapshot, write};
use crate::proxy::Fault;
use crate::site::{Puts, Site, binding};

#[tokio::test]
async fn every_kind_of_dataset_comes_back_as_it_was() {
    let site = Site::new().await;
    let root = site.path();
    assortment(&root, LARGE);
    for (id, name) in (0..).zip(["", "empty", "bin", "bin/run", "hollow", "hollow/inner", "link", "data"]) {
        let path = root.join(name).components().as_path().to_owned();
        site.produce(id, &path).await;
        assert_eq!(snapshot(&site.stage(id).await.unwrap()), snapshot(&path), "{name:?}");
    }
}

#[tokio::test]
async fn a_small_dataset_needs_no_object() {
    let site = Site::new().await;
    site.produce_file(0, &noise(INLINE_LIMIT)).await;
    let requests = site.inside.requests();
    assert_eq!(site.read(0).await, noise(INLINE_LIMIT));
    assert_eq!((site.inside.requests(), site.data().await), (requests, vec![]));
}

#[tokio::test]
async fn many_small_files_are_one_chunk_and_a_manifest() {
    let site = Site::new().await;
    let root = site.path();
    (0..3000).for_each(|index| {
        write(&root.join(format!("{}/file-{index}", index % 7)), &noise(index % 50), 0o644)
    });
    site.produce(0, &root).await;
    assert_eq!(site.data().await.len(), 2);
    assert_eq!(snapshot(&site.stage(0).await.unwrap()), snapshot(&root));
}

#[test]
fn what_cannot_be_stored_is_refused_by_name() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().join("out");
    assert_eq!(Tree::scan(&root).err(), Some(Error::Missing("\"out\" was not written".into())));

    fs::create_dir_all(root.join("deep")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, root.join("deep/pipe"), 0o644.into()).unwrap();
    assert!(matches!(Tree::scan(&root), Err(Error::Unsupported(text)) if text.contains("out/deep/pipe")));

    fs::remove_file(root.join("deep/pipe")).unwrap();
    fs::write(root.join(OsStr::from_bytes(b"bad\xff")), "").unwrap();
    assert!(matches!(Tree::scan(&root), Err(Error::Unsupported(text)) if text.contains("bad")));
}

#[tokio::test]
async fn a_directory_that_becomes_a_link_is_not_followed() {
    let site = Site::new().await;
    let (root, elsewhere) = (site.path(), site.path());
    write(&root.join("inner/file"), b"mine", 0o644);
    write(&elsewhere.join("file"), b"else", 0o644);
    let tree = Tree::scan(&root).unwrap();
    fs::remove_dir_all(root.join("inner")).unwrap();
    symlink(&elsewhere, root.join("inner")).unwrap();
    let packed = site.transfer.pack_tree(tree, &Puts(&site.catalog, Upload::new(binding()))).await;
    assert!(matches!(packed, Err(Error::Unsupported(text)) if text.contains("inner/file")));
}

#[tokio::test]
async fn chunks_that_are_spoiled_on_their_way_are_sent_again() {
    let site = Site::new().await;
    site.inside.spoil(Method::PUT, "/data/", Fault::AlterRequest, 2);
    site.inside.spoil(Method::PUT, "/data/", Fault::Refuse, 2);
    site.inside.spoil(Method::GET, "/data/", Fault::Alter, 2);
    site.inside.spoil(Method::GET, "/data/", Fault::Shorten, 2);
    site.produce_file(0, &noise(LARGE)).await;
    assert!(site.read(0).await == noise(LARGE));
    assert_eq!(site.inside.faults(), 8);
}

#[tokio::test]
async fn an_altered_or_missing_chunk_is_lost_and_no_signature_is_told() {
    let site = Site::new().await;
    site.produce_file(0, &noise(100_000)).await;
    let chunk = site.manifest(0).await.locate(0).unwrap();
    site.direct.put(&chunk, vec![0; 100_000].into()).await.unwrap();
    assert!(
        matches!(site.stage(0).await, Err(Error::Lost(text)) if text.contains("checksum") && !text.contains('?'))
    );
    site.direct.delete(&chunk).await.unwrap();
    assert!(matches!(site.stage(0).await, Err(Error::Lost(text)) if text.contains("missing")));
}

#[test]
fn an_output_that_waits_for_its_upload_holds_no_file_open() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("output");
    crate::files::write(&path.join("file"), b"x", 0o644);
    let tree = stowage::storage::Tree::scan(&path).unwrap();
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    let mut open = descriptors.filter_map(|descriptor| descriptor.path().read_link().ok());
    assert_eq!((tree.size(), open.find(|open| open.starts_with(directory.path()))), (1, None));
}
