//! Plans count on what a DataCenter's status says that running takes there.

use serde_json::{Value, json};

use crate::stowage;

/// Of one task of 10 s, whose input of 125 MB lies at a site that only stores.
fn makespan(measured: Value) -> f64 {
    let object = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "stowage.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let types = json!([{"name": "one", "cpu": 1, "memory": "1Gi", "pricePerHour": 1}]);
    let provider = json!({"transfer": {"interRegionPricePerGiB": 0}, "instanceTypes": types});
    let site = |name, pools| {
        object(
            "DataCenter",
            name,
            json!({"provider": "p", "storage": {"url": format!("s3://{name}")}, "pools": pools}),
        )
    };
    let mut compute = site("compute", json!([{"instanceType": "one", "maxInstances": 1}]));
    compute["status"] = json!({"measured": measured});
    let workflow = json!({
        "datasets": [{"name": "in", "size": "125M", "source": {"dataCenter": "store", "path": "in"}}],
        "tasks": [{"name": "t", "runtime": "10s", "inputs": ["in"]}],
    });
    let items = [
        object("CloudProvider", "p", provider),
        site("store", json!([])),
        compute,
        object("Workflow", "w", workflow),
    ];
    let plan =
        stowage("plan -o json -f -", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    serde_json::from_str::<Value>(plan.success()).unwrap()["makespan"].as_f64().unwrap().round()
}

#[test]
fn each_measurement_lengthens_the_plan_by_what_it_says() {
    assert_eq!(makespan(json!({})), 11.0);
    assert_eq!(makespan(json!({"podStart": "5s"})), 15.0);
    assert_eq!(makespan(json!({"taskOverhead": "2s"})), 13.0);
    assert_eq!(makespan(json!({"inboundMbps": {"store": 100, "gone": 1}})), 20.0);
}
