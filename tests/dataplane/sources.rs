//! Users' existing objects as datasets.

use futures::{StreamExt, stream};
use http::Method;
use stowage::api::{FailureReason, Orders, Role};
use stowage::storage::{Audience, BatchId, Error};

use crate::files::{LARGE, noise, snapshot, write};
use crate::proxy::Fault;
use crate::site::Site;

#[tokio::test]
async fn a_prefix_becomes_a_tree_and_is_never_deleted() {
    let site = Site::new().await;
    let expected = site.path();
    for (key, size) in [("a", 5), ("a.b/c", 7), ("empty", 0), ("odd %41#?*", 3), ("sub/large", LARGE)] {
        site.put(&format!("in/{key}"), noise(size)).await;
        write(&expected.join(key), &noise(size), 0o644);
    }
    site.put("in-other/file", "not below the prefix").await;
    site.put("in/hollow/.stowage-keep", "").await;
    std::fs::create_dir(expected.join("hollow")).unwrap();

    let report = site.settle("source", Role::Source, site.item(0, "in")).await;
    assert_eq!(report.done[0].sizes, [LARGE as u64 + 15]);
    assert_eq!(snapshot(&site.stage(0).await.unwrap()), snapshot(&expected));

    let batch = BatchId::of("source");
    site.catalog.release(batch, &[0].into());
    site.catalog.delete_released(batch).await.unwrap();
    site.catalog.drop_batch(batch).await.unwrap();
    assert_eq!(site.keys("in").await.len(), 6);
}

#[tokio::test]
async fn every_page_of_a_long_listing_is_read() {
    let site = &Site::new().await;
    stream::iter(0..1100)
        .for_each_concurrent(8, |index| async move { site.put(&format!("in/{index}"), "x").await })
        .await;
    let report = site.settle("source", Role::Source, site.item(0, "in/")).await;
    assert_eq!(report.done[0].sizes, [1100]);

    let there = Site::new().await;
    let link = crate::copies::link(site, &there, "copy", &[0]);
    assert_eq!(link.copy.settled().await.usage.transferred_bytes, 1100);
    assert_eq!(snapshot(&there.stage(0).await.unwrap()).len(), 1101);
}

#[tokio::test]
async fn an_absent_source_fails_by_name_and_stays_failed_after_a_restart() {
    let mut site = Site::new().await;
    site.put("empty", "").await;
    let mut items = vec![site.item(0, "absent"), site.item(1, "empty"), site.item(2, "")];
    items[2].url = Some(format!("{}-absent/key", site.run.store.url));
    let report = site.start("source", Role::Source, items.clone(), Orders::default()).settled().await;
    assert_eq!((report.done[0].id, report.failed.len()), (1, 2));
    for failed in &report.failed {
        assert_eq!(failed.reason, FailureReason::MissingSource);
        assert!(failed.message.contains("absent"), "{failed:?}");
    }

    site.put("absent", "too late").await;
    site.restart().await;
    let again = site.start("source", Role::Source, items, Orders::default()).settled().await;
    assert_eq!((again.done, again.failed.len()), (report.done, 2));
}

#[tokio::test]
async fn a_source_that_changes_is_never_served() {
    let site = Site::new().await;
    site.put("in", "old").await;
    site.settle("source", Role::Source, site.item(0, "in")).await;
    site.put("in", "new").await;
    assert!(matches!(site.stage(0).await, Err(Error::SourceChanged(_))));

    let there = Site::new().await;
    let report = crate::copies::link(&site, &there, "copy", &[0]).copy.settled().await;
    assert_eq!((report.failed[0].reason, there.catalog.dataset(0)), (FailureReason::SourceChanged, None));
}

#[tokio::test]
async fn a_source_that_is_altered_on_its_way_is_read_again() {
    let site = Site::new().await;
    for (id, size) in [(0, 100), (1, LARGE)] {
        let key = format!("in{id}");
        site.put(&key, noise(size)).await;
        site.settle(&key, Role::Source, site.item(id, &key)).await;
        site.inside.spoil(Method::GET, "/in", Fault::Alter, 2);
        site.inside.spoil(Method::GET, "/in", Fault::Shorten, 1);
        assert!(site.read(id).await == noise(size));
    }
    assert_eq!(site.inside.faults(), 6);
}

#[tokio::test]
async fn on_s3_two_readings_that_are_wrong_alike_do_not_overrule_an_etag() {
    let site = Site::new().await;
    site.put("in", "x").await;
    site.settle("source", Role::Source, site.item(0, "in")).await;
    site.inside.spoil(Method::GET, "/in", Fault::Alter, 3);
    assert_eq!((site.read(0).await, site.inside.faults()), (b"x".into(), 3));
}

#[tokio::test]
async fn a_signed_url_opens_one_object_for_one_method() {
    let site = Site::new().await;
    site.put("one", "1").await;
    site.put("two", "2").await;
    let url = site.direct.sign(Method::GET, &site.at("one"), Audience::OtherSites).await.unwrap();
    let status =
        async |method, url: &str| crate::server::client().request(method, url).send().await.unwrap().status();
    assert_eq!(status(Method::GET, &url).await, 200);
    assert_eq!(status(Method::GET, &url.replace("/one?", "/two?")).await, 403);
    assert_eq!(status(Method::DELETE, &url).await, 403);
}
