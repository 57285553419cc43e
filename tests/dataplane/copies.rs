//! Offers and copies between two sites, with the test as their hub.

use std::time::Duration;

use http::Method;
use stowage::api::{Id, Orders, Role};
use stowage::storage::BatchId;
use tokio_util::task::AbortOnDropHandle;

use crate::files::{LARGE, assortment, noise, snapshot};
use crate::proxy::Fault;
use crate::site::{Running, Site, binding, eventually, order};

pub struct Link {
    pub offer: Running,
    pub copy: Running,
    _hub: AbortOnDropHandle<()>,
}

/// Starts an offer and a copy, and passes each new page from one to the other.
pub fn link(from: &Site, to: &Site, name: &str, ids: &[Id]) -> Link {
    let items: Vec<_> = ids.iter().map(|&id| from.item(id, "")).collect();
    let offer = from.start(&format!("offer-{name}"), Role::Offer, items.clone(), Orders::default());
    let copy = to.start(name, Role::Copy, items, Orders::default());
    let (report, generations) = (offer.report.clone(), copy.generations.clone());
    let hub = tokio::spawn(async move {
        loop {
            let offer = report.current().offer;
            if offer != generations.borrow().spec.orders.offer {
                order(&generations, |orders| orders.offer = offer);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    });
    Link { offer, copy, _hub: AbortOnDropHandle::new(hub) }
}

#[tokio::test]
async fn datasets_cross_unchanged_as_they_appear() {
    let (here, there) = (Site::new().await, Site::new().await);
    let link = link(&here, &there, "copy", &[0, 1]);
    let mut total = 0;
    for (id, size) in [(0, 10), (1, LARGE)] {
        let root = here.path();
        assortment(&root, size);
        here.produce(id, &root).await;
        total += here.manifest(id).await.size();
        let report = link.copy.until(|report| report.done.len() == id as usize + 1).await;
        assert_eq!((report.usage.transferred_bytes, report.settled), (total, id == 1));
        assert_eq!(snapshot(&there.stage(id).await.unwrap()), snapshot(&root));
    }
    assert_eq!(link.offer.settled().await.progress, "2/2");
}

#[tokio::test]
async fn a_late_reader_finds_every_page_of_an_offer() {
    let (here, there) = (Site::new().await, Site::new().await);
    let items: Vec<_> = (0..20).map(|id| here.item(id, "")).collect();
    let offer = here.start("offer", Role::Offer, items.clone(), Orders::default());
    for id in 0..20 {
        here.produce_file(id, &noise(id as usize)).await;
        offer.until(|report| report.done.len() > id as usize).await;
    }
    here.outside.spoil(Method::GET, "", Fault::Alter, 3);
    let orders = Orders { offer: offer.report.current().offer, ..Orders::default() };
    assert_eq!(there.start("copy", Role::Copy, items, orders).settled().await.progress, "20/20");
    assert_eq!(there.read(7).await, noise(7));
}

#[tokio::test]
async fn spoiled_transfers_are_redone_and_metered() {
    let (here, there) = (Site::new().await, Site::new().await);
    here.put("in", noise(LARGE)).await;
    here.settle("source", Role::Source, here.item(0, "in")).await;
    here.outside.spoil(Method::GET, "/in?", Fault::Alter, 2);
    here.outside.spoil(Method::GET, "/in?", Fault::Shorten, 1);
    there.inside.spoil(Method::PUT, "/data/", Fault::AlterRequest, 2);
    let report = link(&here, &there, "copy", &[0]).copy.settled().await;
    assert!(there.read(0).await == noise(LARGE));
    assert_eq!(report.usage.transferred_bytes, here.outside.bytes_served("/in?"));
    assert!(report.usage.transferred_bytes > LARGE as u64);
    assert_eq!((here.outside.faults(), there.inside.faults(), report.obstacle), (3, 2, None));
}

#[tokio::test]
async fn a_source_crosses_a_sound_link_once() {
    let (here, there) = (Site::new().await, Site::new().await);
    here.put("in", noise(LARGE)).await;
    here.settle("source", Role::Source, here.item(0, "in")).await;
    link(&here, &there, "copy", &[0]).copy.settled().await;
    assert_eq!(here.outside.bytes_served("/in?"), LARGE as u64);
}

#[tokio::test]
async fn a_store_that_throttles_is_full_or_rejects_the_clock_is_named_and_waited_out() {
    let errors = [(503, "SlowDown"), (507, "XMinioStorageFull"), (403, "RequestTimeTooSkewed")];
    let cases = errors.into_iter().flat_map(|error| [(error, Method::GET), (error, Method::PUT)]);
    let trials = cases.map(async |((status, code), method)| {
        let (here, there) = (Site::new().await, Site::new().await);
        here.produce_file(0, &noise(20_000)).await;
        let proxy = if method == Method::GET { &here.outside } else { &there.inside };
        proxy.spoil(method, "/data/", Fault::Error(status, code), usize::MAX);
        let link = link(&here, &there, "copy", &[0]);
        link.copy.until(|report| report.obstacle.as_ref().is_some_and(|text| text.contains(code))).await;
        proxy.heal();
        assert_eq!(link.copy.settled().await.failed, []);
        assert_eq!(there.read(0).await, noise(20_000));
    });
    futures::future::join_all(trials).await;
}

#[tokio::test]
async fn a_copy_that_a_killed_agent_committed_and_never_reported_is_metered() {
    let (here, mut there) = (Site::new().await, Site::new().await);
    here.produce_file(0, &noise(20_000)).await;
    link(&here, &there, "copy", &[0]).copy.settled().await;
    there.restart().await;
    assert_eq!(there.settle("copy", Role::Copy, here.item(0, "")).await.usage.transferred_bytes, 20_000);
}

#[tokio::test]
async fn an_outage_is_shown_and_waited_out() {
    let (here, there) = (Site::new().await, Site::new().await);
    here.produce_file(0, &noise(20_000)).await;
    there.inside.spoil(Method::PUT, "/data/", Fault::Refuse, usize::MAX);
    let link = link(&here, &there, "copy", &[0]);
    let obstacle = link.copy.until(|report| report.obstacle.is_some()).await.obstacle.unwrap();
    assert!(
        obstacle.contains("dataset-0") && obstacle.contains("403") && !obstacle.contains("Signature"),
        "{obstacle}"
    );
    eventually(async || (there.inside.faults() > 7).then_some(())).await.unwrap();
    assert_eq!(link.copy.report.current().usage.transferred_bytes, 20_000);
    there.inside.heal();
    assert_eq!(link.copy.settled().await.obstacle, None);
    assert_eq!(there.read(0).await, noise(20_000));
}

#[tokio::test]
async fn a_revoked_copy_leaves_no_dataset_and_no_chunk() {
    let (here, there) = (Site::new().await, Site::new().await);
    here.produce_file(0, &noise(LARGE)).await;
    there.inside.spoil(Method::PUT, "/2?", Fault::Hang, 1);
    let link = link(&here, &there, "copy", &[0]);
    eventually(async || (there.data().await.len() == 2).then_some(())).await.unwrap();
    link.copy.order(|orders| orders.revoked = [0].into_iter().collect());
    let report = link.copy.settled().await;
    assert_eq!((report.done.len(), report.running.len(), there.catalog.dataset(0)), (0, 0, None));
    assert!(eventually(async || there.data().await.is_empty().then_some(())).await.is_some());
}

#[tokio::test]
async fn a_held_copy_waits() {
    let (here, there) = (Site::new().await, Site::new().await);
    let link = link(&here, &there, "copy", &[0, 1]);
    link.copy.order(|orders| orders.held = [0].into_iter().collect());
    here.produce_file(0, b"held").await;
    here.produce_file(1, b"free").await;
    let report = link.copy.until(|report| !report.done.is_empty()).await;
    assert_eq!((report.done[0].id, report.running.len(), report.settled), (1, 0, false));
    link.copy.order(|orders| orders.held.clear());
    assert_eq!(link.copy.settled().await.progress, "2/2");
}

#[tokio::test]
async fn a_bad_origin_is_reported_lost_and_the_copy_ends_once_it_is_mended() {
    let (first, second, third) = (Site::new().await, Site::new().await, Site::new().await);
    first.produce_file(0, &noise(20_000)).await;
    second.produce_file(0, &noise(20_000)).await;
    second.direct.put(&second.manifest(0).await.locate(0).unwrap(), vec![0; 20_000].into()).await.unwrap();
    let onward = link(&second, &third, "onward", &[0]);
    let report = onward.copy.until(|report| report.lost.contains(&0)).await;
    assert!(!report.settled && report.running.is_empty() && third.catalog.dataset(0).is_none());

    link(&first, &second, "mend", &[0]).copy.settled().await;
    second.catalog.release(binding(), &[0].into());
    second.catalog.delete_released(binding()).await.unwrap();
    assert!(onward.copy.settled().await.lost.is_empty());
    assert_eq!(third.read(0).await, noise(20_000));
    assert_eq!(second.catalog.dataset(0).unwrap().upload.batch, BatchId::of("mend"));
}

#[tokio::test]
async fn a_copy_from_a_silent_site_does_not_hold_up_other_batches() {
    let (far, site) = (Site::new().await, Site::new().await);
    site.produce_file(1, &noise(20_000)).await;
    far.put("in", noise(2 * LARGE)).await;
    far.settle("source", Role::Source, far.item(0, "in")).await;
    far.outside.spoil(Method::GET, "/in?", Fault::Hang, usize::MAX);
    let _stalled = link(&far, &site, "copy", &[0]);
    eventually(async || (far.outside.faults() == 2).then_some(())).await.unwrap();

    assert_eq!(site.settle("result", Role::Result, site.item(1, "out")).await.progress, "1/1");
    assert_eq!(far.outside.faults(), 2, "the result had to wait until the copy's requests were given up");
}
