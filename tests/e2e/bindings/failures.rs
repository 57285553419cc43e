//! Tasks that fail, and pods that cannot start.

use serde_json::json;
use stowage::api::FailureReason::*;

use super::{Site, done, failure, merged, producer, retries, task};

#[test]
fn each_failure_has_its_reason_and_stops_only_its_dependants() {
    let site = Site::new("reasons");
    let tasks = [
        merged(producer(0, &[], "touch /stowage/out/o; echo last words; exit 3"), json!({"retries": 2})),
        producer(1, &[], "true"),
        producer(2, &[], "mkdir /stowage/out/o; mkfifo /stowage/out/o/pipe"),
        merged(task(3, &[], "sleep 999"), json!({"timeout": "1s"})),
        merged(task(4, &[], ""), json!({"command": ["no-such-program"]})),
        task(5, &[], "kill -SEGV $$"),
        task(6, &[0], "true"),
        task(7, &[2], "true"),
        task(8, &[], "true"),
    ];
    let binding = site.bind("b", tasks, json!({}));
    let report = binding.wait("six failures", |report| report.failed.len() == 6);
    let outcome =
        |id| (failure(&report, id).reason, failure(&report, id).exit_code, failure(&report, id).attempts);
    assert_eq!(outcome(0), (Error, Some(3), 3));
    assert_eq!(outcome(1), (MissingOutput, Some(0), 1));
    assert_eq!(outcome(2), (BadOutput, Some(0), 1));
    assert_eq!(outcome(3), (Timeout, Some(137), 1));
    assert_eq!(outcome(4), (CannotStart, None, 1));
    assert_eq!(outcome(5), (Error, Some(139), 1));
    assert!(failure(&report, 2).message.contains("/stowage/out/o/pipe"), "{report:#?}");
    assert_eq!(retries(&report), [("Error", 2)]);
    binding.order(json!({"revoked": "6-7"}));
    assert_eq!(done(&binding.settled()), [8].into());
}

#[test]
fn a_retry_starts_with_nothing_from_the_last_attempt() {
    let site = Site::new("retry");
    let script = "echo half >>/stowage/out/o; test $STOWAGE_ATTEMPT = 2";
    let tasks = [
        merged(producer(0, &[], script), json!({"retries": 1})),
        task(1, &[0], "test $(cat /stowage/in/0) = half"),
    ];
    assert_eq!(retries(&site.bind("b", tasks, json!({})).succeeds(0..2)), [("Error", 1)]);
}

#[test]
fn a_retry_finds_nothing_that_the_last_attempt_left_elsewhere_in_its_container() {
    let site = Site::new("soiled");
    let litter =
        |id, end| merged(producer(id, &[], &format!("mkdir /etc/{id}; {end}")), json!({"retries": 1}));
    let tasks = [
        litter(0, "test $STOWAGE_ATTEMPT = 2; touch /stowage/out/o"),
        litter(1, "test $STOWAGE_ATTEMPT = 1 || touch /stowage/out/o"),
    ];
    let report = site.bind("b", tasks, json!({"lanes": {"count": 1}})).succeeds(0..2);
    assert_eq!(retries(&report), [("Error", 1), ("MissingOutput", 1)]);
}

#[test]
fn a_task_that_runs_out_of_memory_is_retried_with_more() {
    let site = Site::new("memory");
    let hungry = |id, retries| {
        merged(task(id, &[], "dd if=/dev/zero of=/dev/null bs=80M count=1"), json!({"retries": retries}))
    };
    let lanes = json!({"instance": {"cpu": "1"}, "lanes": {"resources": {"limits": {"memory": "64Mi"}}}});
    let report = site.bind("b", [hungry(0, 0), hungry(1, 1), task(2, &[], "true")], lanes).settled();
    assert_eq!((failure(&report, 0).reason, failure(&report, 0).exit_code), (OutOfMemory, Some(137)));
    assert_eq!((done(&report), retries(&report)), ([1, 2].into(), vec![("OutOfMemory", 1)]));
}

#[test]
fn an_unwrapped_task_fails_with_its_code_and_last_lines() {
    let site = Site::new("unwrapped");
    let unwrapped =
        |id, script: &str| merged(task(id, &[], ""), json!({"command": [], "args": ["sh", "-c", script]}));
    let slow = merged(unwrapped(1, "sleep 999"), json!({"timeout": "1s"}));
    let report = site.bind("b", [unwrapped(0, "echo last words; exit 7"), slow], json!({})).settled();
    assert_eq!(
        (failure(&report, 0).exit_code, failure(&report, 0).last_lines.as_str()),
        (Some(7), "last words")
    );
    assert_eq!(failure(&report, 1).reason, Timeout);
}

#[test]
fn what_can_never_start_fails_at_once_and_costs_nothing() {
    let site = Site::new("hopeless");
    let malformed = site.bind("a", [task(0, &[], "true")], json!({"lanes": {"image": "Not An/Image"}}));
    let large =
        site.bind("b", [task(1, &[], "true")], json!({"lanes": {"resources": {"requests": {"cpu": 5}}}}));
    for (id, report, cause) in [(0, malformed.settled(), "InvalidImageName"), (1, large.settled(), "5 CPUs")]
    {
        assert_eq!((failure(&report, id).reason, report.usage.spans.len()), (CannotStart, 0));
        assert!(failure(&report, id).message.contains(cause), "{report:#?}");
    }
}

#[test]
fn a_passing_obstacle_is_shown_and_waited_out() {
    let site = Site::new("obstacle");
    site.kubectl("create quota none --hard pods=0").text();
    let env = json!([{"name": "S", "valueFrom": {"secretKeyRef": {"name": "late", "key": "k"}}}]);
    let binding = site.bind("b", [task(0, &[], "test $S = v")], json!({"lanes": {"env": env}}));
    let shows = |cause| {
        binding.wait(cause, |report| report.obstacle.as_ref().is_some_and(|text| text.contains(cause)))
    };
    shows("quota");
    site.kubectl("delete quota none").text();
    assert_eq!(shows("secret \"late\" not found").usage.spans, []);
    site.kubectl("delete pods --all").text();
    site.kubectl("create secret generic late --from-literal k=v").text();
    let report = binding.succeeds([0]);
    assert_eq!((retries(&report), &report.obstacle), (vec![], &None));
}

/// With no large process to pick, the kernel goes on until it has killed the runner, as cgroup v2 always does.
#[test]
fn a_kill_that_takes_the_whole_lane_is_still_out_of_memory() {
    let site = Site::new("lane-killed");
    let fill =
        task(0, &[], "echo last words; while :; do head -c 99999999 /dev/zero >>/dev/shm/x || :; done");
    let lanes = json!({"lanes": {"count": 1, "resources": {"limits": {"memory": "64Mi"}}}});
    let report = site.bind("b", [fill, task(1, &[], "true")], lanes).settled();
    assert_eq!((failure(&report, 0).reason, done(&report)), (OutOfMemory, [1].into()));
    assert!(failure(&report, 0).last_lines.contains("last words"), "{report:#?}");
}
