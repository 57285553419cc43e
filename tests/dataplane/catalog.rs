//! The journal and what it keeps true.

use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::try_join_all;
use http::Method;
use stowage::api::Failed;
use stowage::storage::{Account, BatchId, Error, Key, Note, Store, Upload};

use crate::files::{noise, write};
use crate::proxy::Fault;
use crate::server::{PASSWORD, keys};
use crate::site::{Puts, Site, binding, commit, eventually};

const JOURNAL: &str = "tenant/.stowage/runs/run/dc/journal";

#[tokio::test]
async fn a_new_agent_replays_everything_and_fences_the_old_one_out() {
    let mut site = Site::new().await;
    site.produce_file(1, b"kept").await;
    let failure = Note::Failure {
        failed: Failed { id: 2, exit_code: Some(3), ..Failed::default() },
        counted: true,
        last: false,
    };
    site.catalog.note(binding(), 2, failure.clone()).await.unwrap();

    let old = site.restart().await;
    assert_eq!(site.read(1).await, b"kept");
    assert_eq!(site.catalog.notes(binding(), 2), [failure]);
    assert_eq!(old.commit(commit(binding(), 2), Vec::new()).await, Err(Error::Fenced));
    assert!(site.fenced.is_cancelled());
    site.restart().await;
    assert_eq!((old.task(2), site.catalog.task(2)), (None, None));
}

#[tokio::test]
async fn the_journal_knows_its_size_across_a_restart() {
    let mut site = Site::new().await;
    site.produce_file(0, &noise(1000)).await;
    site.restart().await;
    site.produce_file(1, &noise(2000)).await;
    let mut stored = 0;
    for page in site.keys(JOURNAL).await {
        stored += site.get(&format!("{JOURNAL}/{page}")).await.unwrap().len() as u64;
    }
    assert_eq!(*site.catalog.journal_bytes().borrow(), stored);
}

#[tokio::test]
async fn the_first_commit_wins_and_commits_share_pages() {
    let mut site = Site::new().await;
    let backup = BatchId::of("backup");
    let both = (0..500).flat_map(|task| [commit(binding(), task), commit(backup, task)]);
    try_join_all(both.map(|commit| site.catalog.commit(commit, Vec::new())).collect::<Vec<_>>())
        .await
        .unwrap();
    assert!(site.keys(JOURNAL).await.len() <= 4);
    site.restart().await;
    assert!((0..500).all(|task| site.catalog.winner(task) == Some(binding())));
}

#[tokio::test]
async fn a_page_whose_answer_was_lost_is_not_mistaken_for_another_agents() {
    let site = Site::new().await;
    site.inside.spoil(Method::PUT, "/journal/", Fault::LoseAnswer, 1);
    site.produce_file(0, b"once").await;
    assert_eq!((site.inside.faults(), site.keys(JOURNAL).await.len()), (1, 2));
}

#[tokio::test]
async fn a_dataset_exists_only_once_the_journal_has_it() {
    let site = Site::new().await;
    let mut arrivals = site.catalog.subscribe();
    arrivals.watch(Key::Dataset(0));
    site.inside.spoil(Method::PUT, "/journal/", Fault::Refuse, usize::MAX);
    let outage = async {
        site.catalog
            .obstacle()
            .wait_for(|obstacle| obstacle.as_ref().is_some_and(|text| text.contains("403")))
            .await
            .unwrap();
        assert_eq!((site.catalog.dataset(0), arrivals.try_next()), (None, None));
        site.inside.heal();
        assert_eq!(arrivals.next().await, Key::Dataset(0));
    };
    tokio::join!(site.produce_file(0, b"late"), outage);
    assert_eq!(*site.catalog.obstacle().borrow(), None);
}

#[tokio::test]
async fn a_release_deletes_only_that_batchs_data_even_if_it_arrives_later() {
    let mut site = Site::new().await;
    site.produce_file(0, &noise(20_000)).await;
    site.produce_file(1, &noise(30_000)).await;
    site.catalog.release(BatchId::of("another"), &[1].into());
    site.catalog.release(binding(), &[0, 2, 99].into());
    site.produce_file(2, &noise(40_000)).await;
    assert_eq!((site.catalog.dataset(0), site.catalog.dataset(2)), (None, None));
    assert_eq!(*site.catalog.account(binding()).borrow(), Account { stored_bytes: 90_000, due: 2 });

    site.catalog.delete_released(binding()).await.unwrap();
    site.restart().await;
    assert_eq!(*site.catalog.account(binding()).borrow(), Account { stored_bytes: 30_000, due: 0 });
    assert_eq!((site.data().await.len(), site.read(1).await), (1, noise(30_000)));
}

#[tokio::test]
async fn a_sweep_takes_only_uploads_that_were_never_committed() {
    let site = Site::new().await;
    site.produce_file(0, &noise(20_000)).await;
    let path = site.path();
    write(&path, &noise(30_000), 0o644);
    site.transfer.pack(&path, &Puts(&site.catalog, Upload::new(binding()))).await.unwrap();
    assert_eq!(site.data().await.len(), 2);
    site.catalog.sweep(binding()).await.unwrap();
    assert_eq!((site.data().await.len(), site.read(0).await), (1, noise(20_000)));

    site.catalog.drop_batch(binding()).await.unwrap();
    assert!(site.catalog.is_lost(0) && site.data().await.is_empty());
}

#[tokio::test]
async fn on_s3_a_rotated_secret_is_picked_up_and_never_told() {
    let site = Site::new().await;
    let password = Arc::new(Mutex::new("MARKER"));
    let secret = password.clone();
    let store = Store::new(
        site.run.store.clone(),
        Box::new(move |_| std::future::ready(Ok(keys(&secret.lock().unwrap()))).boxed()),
    );
    let refusal = store.probe("p").await.unwrap_err().to_string();
    assert!(refusal.ends_with("SignatureDoesNotMatch") && !refusal.contains("MARKER"), "{refusal}");

    *password.lock().unwrap() = PASSWORD;
    assert!(eventually(async || store.probe("p").await.ok()).await.is_some());
    assert_eq!(site.keys(".stowage-probe").await, [""; 0]);
}
