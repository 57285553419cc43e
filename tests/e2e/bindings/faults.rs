//! Pods and agents that die under running tasks.

use serde_json::json;
use stowage::api::FailureReason;

use super::{SITE, Site, done, failure, merged, producer, retries, task};
use crate::harness::specs::GATE;
use crate::harness::{Tenant, await_sites, kubectl, sandbox, wait_until};

fn release(site: &Site, pod: &str) {
    wait_until("a lane to enter", || site.kubectl(&format!("exec {pod} -- touch /bin/go")).outcome().is_ok());
}

fn agent(arguments: &str) {
    kubectl(SITE, &format!("--namespace stowage {arguments}")).text();
}

/// Returns once the agent that ran before is gone.
fn reconfigure_agent(verb: &str, arguments: &str) {
    agent(&format!("{verb} deployment/stowage-agent {arguments}"));
    agent("rollout status deployment/stowage-agent");
}

#[test]
fn a_deleted_pod_repeats_only_what_had_not_committed_and_uses_no_retry() {
    let site = Site::new("deleted");
    let tasks =
        [producer(0, &[], "echo a >/stowage/out/o"), task(1, &[0], &format!("{GATE}; cat /stowage/in/0"))];
    let binding = site.bind("b", tasks, json!({"lanes": {"count": 1}}));
    let before =
        binding.wait("the second task", |report| report.done.len() == 1 && report.running.contains(&1));
    site.kubectl("delete pod b-0").text();
    release(&site, "b-1");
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
    reconfigure_agent("scale", "--replicas 0");
    agent("wait pods --selector app.kubernetes.io/component=agent --for delete");
    release(&site, "b-0");
    reconfigure_agent("scale", "--replicas 1");

    let report = binding.settled();
    assert_eq!((done(&report), failure(&report, 0).attempts), ([1, 2, 3].into(), 5));
    assert_eq!((retries(&report), report.usage.spans.len()), (vec![("Error", 4)], 1));
    let started = site.kubectl("get events --field-selector reason=Scheduled").items();
    assert_eq!(started.len(), 1);
    await_sites();
}

#[test]
fn an_image_that_stays_missing_fails_its_tasks_after_the_bound() {
    let site = Site::of(Tenant::exclusive("no-image"), "baseline");
    reconfigure_agent("set env", "STOWAGE_START_TIMEOUT=3s");
    let binding = site.bind("b", [task(0, &[], "true")], json!({"lanes": {"image": "localhost/absent:1"}}));
    let report = binding.settled();
    reconfigure_agent("set env", "STOWAGE_START_TIMEOUT-");
    assert_eq!((failure(&report, 0).reason, report.usage.spans.len()), (FailureReason::CannotStart, 0));
    assert!(failure(&report, 0).message.contains("localhost/absent"), "{report:#?}");
    await_sites();
}

#[test]
fn a_pod_that_was_given_up_before_its_task_could_start_shortens_no_later_wait() {
    let site = Site::of(Tenant::exclusive("ahead"), "baseline");
    reconfigure_agent("set env", "STOWAGE_START_TIMEOUT=10s");
    let env = json!([{"name": "S", "valueFrom": {"secretKeyRef": {"name": "late", "key": "k"}}}]);
    let changes = json!({"lanes": {"env": env}, "orders": {"held": "0"}});
    let binding = site.bind("b", [task(0, &[], "true")], changes);
    binding.wait("an obstacle", |report| report.obstacle.is_some());
    wait_until("the pod to be given up", || site.pods().is_empty());
    binding.order(json!({"held": ""}));
    binding.wait("the obstacle again", |report| report.obstacle.is_some());
    site.kubectl("create secret generic late --from-literal k=v").text();
    let report = binding.settled();
    reconfigure_agent("set env", "STOWAGE_START_TIMEOUT-");
    assert_eq!(done(&report), [0].into(), "{report:#?}");
    await_sites();
}

#[test]
fn a_pod_that_falls_silent_is_replaced() {
    let site = Site::of(Tenant::exclusive("silent"), "baseline");
    reconfigure_agent("set env", "STOWAGE_SILENCE_TIMEOUT=5s");
    let binding = site.bind("b", [task(0, &[], GATE)], json!({}));
    binding.wait("a start", |report| report.running.contains(&0));
    site.kubectl("wait pod/b-0 --for condition=Ready").text();
    let address = site.kubectl("get pod b-0 --output jsonpath={.status.podIP}").text();
    sandbox(&format!("enter {SITE} ip -all netns exec ip address flush to {address}/32")).text();
    release(&site, "b-1");
    let report = binding.succeeds([0]);
    reconfigure_agent("set env", "STOWAGE_SILENCE_TIMEOUT-");
    assert_eq!(retries(&report), [("Infrastructure", 1)]);
    await_sites();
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
