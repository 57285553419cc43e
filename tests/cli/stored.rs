//! What a release stored opens in every later one. The files in `tests/fixtures` are never made anew.

use stowage::api::Phase;
use stowage::run::{Policy, Record, Run};

#[test]
fn a_run_record_that_release_0_1_stored_opens_whole() {
    let record = Record::decode(&std::fs::read("tests/fixtures/0.1.0.record").unwrap()).unwrap();
    let run = Run::resume(record, Policy::default()).unwrap();
    let summary = run.summary();
    assert_eq!((summary.phase, summary.tasks.succeeded), (Phase::Succeeded, 2));
    assert_eq!((&*summary.results[0].dataset, &*summary.results[0].data_center), ("count", "eu-central"));
    assert_eq!(run.problem().datasets.iter().find(|data| data.name == "tree").unwrap().size, 60_000);
    assert!(summary.cost.compute > 0.0 && summary.cost.transfer > 0.0 && summary.plan.is_some());
}
