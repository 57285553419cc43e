//! Holds, revocations, backups, and bindings that share an instance.

use serde_json::json;

use super::{Site, done, merged, producer, task};
use crate::harness::wait_until;

#[test]
fn a_hold_takes_back_tasks_that_were_sent_ahead_and_a_revocation_stops_one() {
    let site = Site::new("orders");
    let tasks = [task(0, &[], "sleep 999"), task(1, &[], "true"), task(2, &[], "true")];
    let binding = site.bind("b", tasks, json!({"lanes": {"count": 1}}));
    binding.wait("a start", |report| report.running.contains(&0));
    assert_eq!(binding.order(json!({"held": "0-1"})).running.to_string(), "0");
    binding.order(json!({"revoked": "0"}));
    let report = binding.wait("the task that is not held", |report| !report.done.is_empty());
    assert_eq!((done(&report), report.running.len()), ([2].into(), 0));
    binding.order(json!({"held": ""}));
    binding.succeeds([1, 2]);
}

#[test]
fn the_first_of_two_backups_wins_and_its_output_is_the_one_read() {
    let site = Site::new("backup");
    let reader = task(1, &[0], "test $(cat /stowage/in/0) = fast");
    let slow = site.bind("a", [producer(0, &[], "echo slow >/stowage/out/o; sleep 999"), reader], json!({}));
    slow.wait("a start", |report| report.running.contains(&0));
    let fast =
        site.bind("b", [producer(0, &[], "echo fast >/stowage/out/o")], json!({"instance": {"name": "i1"}}));
    fast.succeeds([0]);
    slow.succeeds([1]);
}

#[test]
fn bindings_that_depend_on_each_other_take_turns_on_a_full_instance() {
    let site = Site::new("turns");
    let step = |id: u64| merged(task(id, &[], "true"), json!({"after": Vec::from_iter(id.checked_sub(1))}));
    let small = json!({"instance": {"cpu": "1"}});
    let odd = site.bind("odd", [1, 3].map(step), small.clone());
    wait_until("a pod ahead of its tasks", || site.pods().len() == 1);
    let even = site.bind("even", [0, 2].map(step), small);
    odd.wait("an end", |report| {
        assert!(site.pods().len() <= 1);
        report.settled
    });
    odd.succeeds([1, 3]);
    even.succeeds([0, 2]);
}

#[test]
fn an_idle_pod_leaves_when_its_patience_ends() {
    let site = Site::new("patience");
    let binding = site.bind(
        "b",
        [task(0, &[], "true")],
        json!({"instance": {"patience": "1s"}, "orders": {"held": "0"}}),
    );
    binding.wait("a pod to come and go", |report| !report.usage.spans.is_empty());
    wait_until("no pod", || site.pods().is_empty());
    binding.order(json!({"held": ""}));
    assert_eq!(binding.succeeds([0]).usage.spans.len(), 2);
}

#[test]
fn long_tasks_get_more_lanes_up_to_the_ceiling() {
    let site = Site::new("growth");
    let changes = json!({"instance": {"cpu": "8"}, "lanes": {"count": 6}});
    let binding = site.bind("b", (0..8).map(|id| task(id, &[], "sleep 999")), changes);
    binding.wait("six tasks at once", |report| report.running.len() == 6);
    let lanes = site.pods().into_iter().map(|pod| pod["spec"]["containers"].as_array().unwrap().len() - 1);
    assert_eq!(lanes.collect::<Vec<_>>(), [4, 2]);
    binding.order(json!({"revoked": "0-7"}));
    binding.succeeds([]);
}

#[test]
fn idle_lanes_beside_a_long_task_give_their_room_to_another_binding() {
    let site = Site::new("shed");
    let instance = json!({"instance": {"cpu": "2"}});
    let long = site.bind("a", [task(0, &[], "sleep 999"), task(1, &[], "true")], instance.clone());
    long.wait("one task of two", |report| report.done.len() == 1 && report.running.contains(&0));
    site.bind("b", [task(2, &[], "true")], instance).succeeds([2]);
    let report = long.report();
    assert!(report.running.contains(&0) && report.retries.is_empty(), "{report:#?}");
}
