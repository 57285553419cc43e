//! Results as plain objects.

use http::Method;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpRequest, HttpRequestBody};
use stowage::api::{FailureReason, Orders, ReplicaItem, Role};
use stowage::storage::{Audience, BatchId};

use crate::files::{LARGE, assortment, noise};
use crate::proxy::Fault;
use crate::server::{PASSWORD, USER, client};
use crate::site::{Site, eventually, is_azure, send};

async fn mode(site: &Site, key: &str) -> String {
    let url = site.direct.sign(Method::GET, &site.at(key), Audience::ThisSite).await.unwrap();
    let header = if is_azure() { "x-ms-meta-mode" } else { "x-amz-meta-mode" };
    client().get(url).send().await.unwrap().headers()[header].to_str().unwrap().into()
}

/// How many multipart uploads of an object are open. `object_store` has no call for it.
async fn open_uploads(site: &Site, key: &str) -> usize {
    let url =
        format!("{}/{}?uploads=&prefix={key}", site.inside.endpoint, &site.run.store.url["s3://".len()..]);
    let mut request: HttpRequest = http::Request::get(&url).body(HttpRequestBody::empty()).unwrap();
    let credential = AwsCredential { key_id: USER.into(), secret_key: PASSWORD.into(), token: None };
    AwsAuthorizer::new(&credential, "s3", "us-east-1").try_authorize(&mut request, None).unwrap();
    send(&request).await.text().await.unwrap().matches("<Upload>").count()
}

#[tokio::test]
async fn a_tree_arrives_with_nothing_dropped() {
    let site = Site::new().await;
    let root = site.path();
    assortment(&root, LARGE);
    site.produce(0, &root).await;
    site.inside.spoil(Method::PUT, "/out/bin", Fault::LoseAnswer, 1);
    // Azure's client sends no checksum with a result, and relies on TLS.
    let alterations = usize::from(!is_azure());
    site.inside.spoil(Method::PUT, "/out/odd", Fault::AlterRequest, alterations);
    site.inside.spoil(Method::PUT, "partNumber=2", Fault::AlterRequest, alterations);
    let report = site.settle("result", Role::Result, site.item(0, "out")).await;

    let keys =
        ["bin/run", "dangling", "data", "empty", "hollow/inner/.stowage-keep", "link", "odd %41 #?*~[é]+&"];
    assert_eq!(
        (site.keys("out").await, site.inside.faults()),
        (keys.map(String::from).into(), 1 + 2 * alterations)
    );
    assert!(site.get("out/data").await.unwrap() == noise(LARGE));
    assert_eq!(site.get("out/odd %41 #?*~[é]+&").await.unwrap(), b"odd");
    assert_eq!(site.get("out/link").await.unwrap(), b"bin/run");
    assert_eq!([mode(&site, "out/link").await, mode(&site, "out/bin/run").await], ["120777", "100755"]);

    let batch = BatchId::of("result");
    assert_eq!(site.catalog.account(batch).borrow().stored_bytes, report.done[0].sizes[0]);
    site.catalog.release(batch, &[0].into());
    site.catalog.delete_released(batch).await.unwrap();
    assert_eq!(site.catalog.account(batch).borrow().stored_bytes, 0);
    assert_eq!(site.keys("out").await.len(), keys.len());
}

#[tokio::test]
async fn the_first_report_refuses_taken_destinations_although_they_are_held() {
    let site = Site::new().await;
    site.put("file", "theirs").await;
    site.put("directory/file", "theirs").await;
    let everything = ReplicaItem { overwrite: true, ..site.item(3, "tenant") };
    let items = vec![site.item(0, "file"), site.item(1, "directory"), site.item(2, "dir"), everything];
    let orders = Orders { held: (0..4).collect(), ..Orders::default() };
    let mut failed = site.start("result", Role::Result, items, orders).until(|_| true).await.failed;
    failed.sort_by_key(|failed| failed.id);
    assert_eq!(failed.iter().map(|failed| failed.id).collect::<Vec<_>>(), [0, 1, 3]);
    assert!(failed.iter().all(|failed| failed.reason == FailureReason::DestinationTaken));
}

#[tokio::test]
async fn a_destination_taken_after_the_check_is_not_overwritten() {
    let site = Site::new().await;
    let result = site.start("result", Role::Result, vec![site.item(0, "out")], Orders::default());
    assert_eq!(result.until(|_| true).await.failed, []);
    site.put("out", "theirs").await;
    site.produce_file(0, b"ours").await;
    assert_eq!(result.settled().await.failed[0].reason, FailureReason::DestinationTaken);
    assert_eq!(site.get("out").await.unwrap(), b"theirs");
}

#[tokio::test]
async fn overwriting_leaves_nothing_of_the_older_result() {
    let site = Site::new().await;
    site.put("out/stale", "old").await;
    site.put("out-beside", "theirs").await;
    let root = site.path();
    crate::files::write(&root.join("fresh"), b"new", 0o644);
    site.produce(0, &root).await;
    site.produce_file(1, b"file").await;
    for (step, id) in [0, 1, 0].into_iter().enumerate() {
        site.settle(&step.to_string(), Role::Result, ReplicaItem { overwrite: true, ..site.item(id, "out") })
            .await;
        let expected =
            if id == 0 { (vec!["fresh".to_owned()], None) } else { (vec![], Some(b"file".to_vec())) };
        assert_eq!((site.keys("out").await, site.get("out").await), expected);
    }
    assert!(site.get("out-beside").await.is_some());
}

#[tokio::test]
async fn on_s3_an_interrupted_delivery_leaves_no_parts_and_is_taken_up_again() {
    let mut site = Site::new().await;
    let root = site.path();
    assortment(&root, LARGE);
    site.produce(0, &root).await;
    site.inside.spoil(Method::PUT, "partNumber=3", Fault::Hang, 1);
    let result = site.start("result", Role::Result, vec![site.item(0, "out")], Orders::default());
    eventually(async || (site.inside.faults() == 1 && site.get("out/bin/run").await.is_some()).then_some(()))
        .await
        .unwrap();
    assert_eq!(open_uploads(&site, "out/data").await, 1);
    drop(result);
    assert!(eventually(async || (open_uploads(&site, "out/data").await == 0).then_some(())).await.is_some());

    site.restart().await;
    assert_eq!(site.settle("result", Role::Result, site.item(0, "out")).await.progress, "1/1");
    assert!(site.get("out/data").await.unwrap() == noise(LARGE));
}

#[tokio::test]
async fn on_s3_parts_that_an_agent_could_not_abort_are_removed_by_the_next() {
    let mut site = Site::new().await;
    site.produce_file(0, &noise(LARGE)).await;
    site.inside.spoil(Method::PUT, "partNumber=1", Fault::Hang, 1);
    site.inside.spoil(Method::DELETE, "uploadId", Fault::Refuse, 1);
    let result = site.start("result", Role::Result, vec![site.item(0, "out")], Orders::default());
    eventually(async || (site.inside.faults() == 1).then_some(())).await.unwrap();
    drop(result);
    eventually(async || (site.inside.faults() == 2).then_some(())).await.unwrap();
    assert_eq!(open_uploads(&site, "out").await, 1);

    site.restart().await;
    site.settle("result", Role::Result, site.item(0, "out")).await;
    assert_eq!(open_uploads(&site, "out").await, 0);
}

#[tokio::test]
async fn damaged_data_is_reported_lost_and_never_delivered() {
    let mut site = Site::new().await;
    site.produce_file(0, &noise(20_000)).await;
    site.direct.put(&site.manifest(0).await.locate(0).unwrap(), vec![0; 20_000].into()).await.unwrap();
    for _ in 0..2 {
        let result = site.start("result", Role::Result, vec![site.item(0, "out")], Orders::default());
        assert!(!result.until(|report| report.lost.contains(&0)).await.settled);
        assert_eq!((site.get("out").await, site.catalog.dataset(0)), (None, None));
        result.order(|orders| orders.revoked = [0].into_iter().collect());
        assert!(result.settled().await.lost.is_empty());
        site.restart().await;
    }
}
