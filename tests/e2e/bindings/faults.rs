//! Pods and agents that die under running tasks.

use serde_json::json;

use super::{SITE, Site, done, failure, merged, producer, retries, task};
use crate::harness::Tenant;
use crate::harness::admin::stop_agent;
use crate::harness::specs::GATE;

#[test]
fn a_deleted_pod_repeats_only_what_had_not_committed_and_uses_no_retry() {
    let site = Site::new("deleted");
    let tasks =
        [producer(0, &[], "echo a >/stowage/out/o"), task(1, &[0], &format!("{GATE}; cat /stowage/in/0"))];
    let binding = site.bind("b", tasks, json!({"lanes": {"count": 1}}));
    let before =
        binding.wait("the second task", |report| report.done.len() == 1 && report.running.contains(&1));
    site.kubectl("delete pod b-0").text();
    site.open_gate("b-1");
    let after = binding.succeeds(0..2);
    assert_eq!((&after.done[0], retries(&after)), (&before.done[0], vec![("Infrastructure", 1)]));
}

#[test]
fn tasks_and_their_counts_outlive_the_agent() {
    let site = Site::of(Tenant::exclusive("restart"), "baseline");
    // Each pause keeps a change to the container from being put down to the next task, which would cost a pod.
    let once = |id| format!("mkdir /bin/ran-{id}; touch /stowage/out/o; sleep 0.1");
    let tasks = [
        merged(task(0, &[], "exit 1"), json!({"retries": 4})),
        producer(1, &[], &format!("sleep 1; {}; {GATE}; sleep 0.1", once(1))),
        producer(2, &[1], &once(2)),
        producer(3, &[2], &once(3)),
    ];
    let binding = site.bind("b", tasks, json!({"lanes": {"count": 1}}));
    binding.wait("a retry", |report| report.running.contains(&1) && !report.retries.is_empty());
    let stopped = stop_agent(SITE);
    site.open_gate("b-0");
    drop(stopped);

    let report = binding.settled();
    assert_eq!((done(&report), failure(&report, 0).attempts), ([1, 2, 3].into(), 5));
    assert_eq!((retries(&report), report.usage.spans.len()), (vec![("Error", 4)], 1));
    let started = site.kubectl("get events --field-selector reason=Scheduled").items();
    assert_eq!(started.len(), 1);
}

#[test]
fn a_damaged_input_is_reported_lost_and_its_reader_waits() {
    let site = Site::new("damaged");
    site.bind("a", [producer(0, &[], "yes | head -c 100000 >/stowage/out/o")], json!({})).succeeds([0]);
    let chunk = site.0.objects(SITE).into_iter().find(|path| path.contains("/data/")).unwrap();
    site.0.put(SITE, &chunk, [0; 100_000]);
    let reader = site.bind("b", [task(1, &[0], "true")], json!({}));
    let report = reader.wait("the loss", |report| report.lost.contains(&0));
    assert_eq!((report.done.len(), report.failed.len(), report.retries.len()), (0, 0, 0));
}
