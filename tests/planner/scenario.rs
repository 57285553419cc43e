//! Small problems written as YAML, on three sites whose settings a test can override.

use serde_json::{Value, json};
use stowage::formats::manifests;
use stowage::model::{Invalid, Plan, Problem};
use stowage::planner::{self, Options, Refusal, Start};

use crate::check::check;

/// Merges `patch` into `base`. A null removes a field.
fn merge(base: &mut Value, patch: &Value) {
    match (base, patch) {
        (Value::Object(base), Value::Object(patch)) => {
            for (key, value) in patch {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
            base.retain(|_, value| !value.is_null());
        }
        (base, patch) => *base = patch.clone(),
    }
}

/// Sites `a`, `b` (in the EU) and `c` of provider `cloud` have four instances each of one CPU, at 3.6 an hour.
/// Copies cost 0.1 per GiB. `overrides` holds changes to their specs by name.
pub fn problem(overrides: &str, workflow: &str) -> Result<Problem, Invalid> {
    let yaml = |text: &str| serde_saphyr::from_str::<Value>(text).unwrap();
    let site = |name: &str| json!({"provider": "cloud", "storage": {"url": format!("s3://{name}/root")}, "pools": [{"instanceType": "one", "maxInstances": 4}]});
    let mut specs = json!({
        "cloud": {
            "transfer": {"interRegionPricePerGiB": 0.1},
            "instanceTypes": [{"name": "one", "cpu": 1, "memory": "4Gi", "pricePerHour": 3.6}],
        },
        "a": site("a"), "b": site("b"), "c": site("c"),
        "test": yaml(workflow),
    });
    merge(&mut specs, &yaml(overrides));
    let kinds = [
        ("CloudProvider", "cloud"),
        ("DataCenter", "a"),
        ("DataCenter", "b"),
        ("DataCenter", "c"),
        ("Workflow", "test"),
    ];
    let items = kinds.map(|(kind, name)| {
        let metadata = json!({"name": name, "labels": {"eu": if name == "b" { "yes" } else { "no" }}});
        json!({"apiVersion": stowage::api::API_VERSION, "kind": kind, "metadata": metadata, "spec": specs[name]})
    });
    let files =
        manifests::parse(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).unwrap();
    Problem::new(&files.providers, &files.data_centers, &files.workflows[0].spec, "team", "test")
}

/// The plan of `auto`, once it has passed the checker.
pub fn plan(problem: &Problem) -> Result<Plan, Refusal> {
    let plan = planner::plan(problem, &Start::default(), &Options::default())?;
    assert_eq!(check(problem, &plan), Ok(()));
    Ok(plan)
}
