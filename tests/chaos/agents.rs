//! Pods, nodes and agents that fail in ways that take a while to notice.

use serde_json::json;
use stowage::api::{FailureReason, Report};

use crate::harness::admin::{freeze, set_agent, stop_agent};
use crate::harness::bindings::{SITE, Site, done, failure, producer, retries, task};
use crate::harness::specs::GATE;
use crate::harness::{Tenant, sandbox, wait_until};

fn alone(name: &str) -> Site {
    Site::of(Tenant::exclusive(name), "baseline")
}

fn was_repeated(report: &Report) -> bool {
    !report.retries.is_empty()
}

#[test]
fn an_image_or_a_node_that_stays_missing_fails_its_tasks_after_the_bound_and_costs_nothing() {
    let site = alone("lasting");
    let _bound = set_agent(SITE, "STOWAGE_START_TIMEOUT", "3s");
    let imageless = site.bind("a", [task(0, &[], "true")], json!({"lanes": {"image": "localhost/absent:1"}}));
    let huge =
        json!({"instance": {"name": "i1", "cpu": "99"}, "lanes": {"resources": {"requests": {"cpu": 99}}}});
    let nodeless = site.bind("b", [task(1, &[], "true")], huge);
    for (id, binding, cause) in [(0, imageless, "localhost/absent"), (1, nodeless, "Insufficient cpu")] {
        let report = binding.settled();
        assert_eq!((failure(&report, id).reason, report.usage.spans.len()), (FailureReason::CannotStart, 0));
        assert!(failure(&report, id).message.contains(cause), "{report:#?}");
    }
}

#[test]
fn a_pod_that_was_given_up_before_its_task_could_start_shortens_no_later_wait() {
    let site = alone("ahead");
    let _bound = set_agent(SITE, "STOWAGE_START_TIMEOUT", "20s");
    let env = json!([{"name": "S", "valueFrom": {"secretKeyRef": {"name": "late", "key": "k"}}}]);
    let changes = json!({"lanes": {"env": env}, "orders": {"held": "0"}});
    let binding = site.bind("b", [task(0, &[], "true")], changes);
    binding.wait("an obstacle", |report| report.obstacle.is_some());
    wait_until("the pod to be given up", || site.pods().is_empty());
    binding.order(json!({"held": ""}));
    binding.wait("the obstacle again", |report| report.obstacle.is_some());
    site.kubectl("create secret generic late --from-literal k=v").text();
    binding.succeeds([0]);
}

#[test]
fn a_pod_on_a_dead_node_is_replaced_without_a_word_from_its_kubelet() {
    let site = alone("dead");
    let _bound = set_agent(SITE, "STOWAGE_SILENCE_TIMEOUT", "10s");
    let binding = site.bind("b", [task(0, &[], GATE)], json!({}));
    binding.wait("a start", |report| report.running.contains(&0));
    site.kubectl("wait pod/b-0 --for condition=Ready").text();
    let address = site.kubectl("get pod b-0 --output jsonpath={.status.podIP}").text();
    let dead = freeze(SITE, "kubelet");
    sandbox(&format!("enter {SITE} ip -all netns exec ip address flush to {address}/32")).text();
    binding.wait("the loss", was_repeated);
    drop(dead);
    site.open_gate("b-1");
    assert_eq!(retries(&binding.succeeds([0])), [("Infrastructure", 1)]);
}

#[test]
fn a_pod_that_is_deleted_while_it_uploads_commits_nothing_and_uses_no_retry() {
    let site = alone("uploading");
    let script = format!("{GATE}; yes $(hostname) | head -c 100000 >/stowage/out/o; echo written");
    let binding = site.bind("b", [producer(0, &[], &script)], json!({}));
    binding.wait("a start", |report| report.running.contains(&0));
    let frozen = freeze(SITE, "minio");
    site.open_gate("b-0");
    // Logs are refused until the kubelet has published that the container runs.
    let log = || site.kubectl("logs b-0").outcome().unwrap_or_default();
    wait_until("the output", || String::from_utf8_lossy(&log()).contains("\nwritten"));
    site.kubectl("delete pod b-0").text();
    drop(frozen);
    site.open_gate("b-1");
    assert_eq!(retries(&binding.succeeds([0])), [("Infrastructure", 1)]);
    site.bind("c", [task(1, &[0], "test $(head -n 1 /stowage/in/0) = b-1")], json!({})).succeeds([1]);
}

#[test]
fn a_new_agent_repeats_what_lost_its_pod_meanwhile_and_nothing_that_an_outdated_status_omits() {
    let site = alone("outdated");
    let finished = site.bind("a", [task(0, &[], "true")], json!({}));
    let cut_short = site.bind("b", [task(1, &[], GATE)], json!({}));
    let before = finished.succeeds([0]);
    cut_short.wait("a start", |report| report.running.contains(&1));

    let stopped = stop_agent(SITE);
    site.kubectl("delete pods --all").text();
    let outdated = json!({"status": {"done": null, "settled": null, "running": "0"}}).to_string();
    site.kubectl("patch taskbinding a --subresource status --type merge --patch").arg(outdated).text();
    drop(stopped);

    site.0.open_gate(SITE);
    assert_eq!((finished.succeeds([0]).done, done(&cut_short.settled())), (before.done, [1].into()));
    assert_eq!(site.kubectl("get events --field-selector reason=Scheduled").items().len(), 3);
}

#[test]
fn a_task_that_fills_its_disk_is_evicted_and_repeated() {
    let site = Site::new("disk");
    let fill = producer(0, &[], "head -c 20000000 /dev/zero >/stowage/out/o; sleep 999");
    let binding = site.bind("b", [fill], json!({"instance": {"disk": "10Mi"}}));
    assert_eq!(retries(&binding.wait("an eviction", was_repeated)), [("Infrastructure", 1)]);
}
