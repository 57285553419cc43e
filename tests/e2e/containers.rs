//! What a task's container is given: devices, a user and scratch space.

use serde_json::json;

use crate::harness::admin::{Undo, data_center, edit};
use crate::harness::{Tenant, eventually, kubectl};

#[test]
fn tasks_take_turns_at_a_device_as_the_user_that_they_ask_for() {
    let tenant = Tenant::exclusive("devices");
    let node = kubectl("us-west", "get nodes --output name").text();
    let advertise = |count: Option<&str>| {
        let amounts = json!({"example.org/gpu": count});
        let patch = json!({"status": {"capacity": amounts, "allocatable": amounts}});
        kubectl("us-west", &format!("patch {node} --subresource status --type merge --patch {patch}"))
    };
    let _node = Undo::with([advertise(None)]);
    advertise(Some("1")).text();
    let mut pools = data_center("us-west")["spec"]["pools"].take();
    (pools[0]["extendedResources"], pools[0]["maxInstances"]) = (json!({"example.org/gpu": 1}), json!(1));
    let _pool = edit("us-west", json!({"pools": pools}));

    tenant.put("us-west", "in", [0; 4096]);
    let run = tenant.submit(
        "w",
        json!({
            "lists": {"item": {"range": "1..3"}},
            "datasets": [{"name": "in", "source": {"dataCenter": "us-west", "path": "in"}}],
            "tasks": [{
                "name": "t", "forEach": ["item"], "image": "busybox:1.37", "inputs": ["in"],
                "resources": {"requests": {"cpu": "100m"}},
                "extendedResources": {"example.org/gpu": 1},
                "securityContext": {"runAsUser": 1234, "runAsGroup": 56, "readOnlyRootFilesystem": true},
                "script": "test $(id -u):$(id -g) = 1234:56; grep -q ' / [^ ]* ro,' /proc/mounts; sleep 1",
            }],
        }),
    );
    let pod = eventually("a pod", || tenant.member("us-west", "get pods").items().pop());
    let [stager, lane] = &pod["spec"]["containers"].as_array().unwrap()[..] else { panic!("{pod}") };
    assert_eq!(lane["resources"]["limits"]["example.org/gpu"], "1");
    assert_eq!(stager["resources"]["requests"]["ephemeral-storage"], "4096");
    assert_eq!(run.succeeded().progress, "3/3");
}
