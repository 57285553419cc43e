//! What reuse needs of a site: datasets that one run takes from another, and fingerprints of sources.

use stowage::api::{FailureReason, Orders, ReplicaItem, Role};
use stowage::storage::BatchId;

use crate::files::{LARGE, noise, snapshot, write};
use crate::site::Site;

#[tokio::test]
async fn a_later_run_reads_an_earlier_ones_datasets_in_place_and_deletes_none() {
    let mut site = Site::new().await;
    // So many names put the manifest into an object of its own.
    let tree = site.path();
    (0..300).for_each(|index| write(&tree.join(format!("{index:0200}")), &noise(100), 0o644));
    site.produce(0, &tree).await;
    site.produce_file(1, &noise(LARGE)).await;
    let (lender, kept) = (site.catalog.clone(), site.data().await);
    assert!(kept.iter().any(|key| key.ends_with("/manifest")));

    site.run.uid = "later".into();
    site.restart().await;
    let item = |id| ReplicaItem { id: id + 10, lent_as: Some(id), ..ReplicaItem::default() };
    let report =
        site.start("loan", Role::Loan, (0..3).map(item).collect(), Orders::default()).settled().await;
    assert_eq!(
        (report.done.len(), report.failed[0].id, report.failed[0].reason),
        (2, 12, FailureReason::DataLost)
    );
    assert_eq!(snapshot(&site.stage(10).await.unwrap()), snapshot(&tree));
    assert!(site.read(11).await == noise(LARGE));
    assert_eq!(site.keys("tenant/.stowage/runs/later/dc/data").await.len(), 1, "the manifest alone");

    site.catalog.release(BatchId::of("loan"), &[10, 11].into());
    site.catalog.delete_released(BatchId::of("loan")).await.unwrap();
    assert_eq!(site.data().await, kept);
    // The lender still has its journal to itself.
    lender.discard(1, &lender.dataset(1).unwrap()).await.unwrap();
}

#[tokio::test]
async fn a_fingerprint_changes_with_any_object_of_a_source_and_with_nothing_else() {
    let site = Site::new().await;
    let fingerprint = async |batch| {
        site.settle(batch, Role::Source, site.item(0, "in/")).await.done.remove(0).fingerprint.unwrap()
    };
    site.put("in/a", "one").await;
    let first = fingerprint("first").await;
    site.put("in-other", "").await;
    assert_eq!(fingerprint("same").await, first);
    site.put("in/a", "two").await;
    let edited = fingerprint("edited").await;
    site.put("in/b", "").await;
    assert!(edited != first && fingerprint("added").await != edited);
}
