//! The problems on which the strategies' tests are worked.

use serde_json::{Value, from_value, json};

use crate::api::{CloudProvider, DataCenter, WorkflowSpec};
use crate::formats::generate::{Shape, generate};
use crate::formats::manifests;
use crate::model::{GIB, Problem};

#[track_caller]
pub fn assert_near<const N: usize>(found: [f64; N], expected: [f64; N]) {
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?} is not {expected:?}");
}

fn from_manifests(text: &str) -> Problem {
    let all = manifests::parse(text).unwrap();
    Problem::new(&all.providers, &all.data_centers, &all.workflows[0].spec, "default", "example").unwrap()
}

pub fn data_layout() -> Problem {
    from_manifests(include_str!("../../../examples/papers/data-layout.yaml"))
}

pub fn critical_path() -> Problem {
    from_manifests(include_str!("../../../examples/papers/critical-path.yaml"))
}

/// One site for each of `pools`, billed by the hour, with 160 Mbit/s at 0.09 a GB between them.
fn problem(pools: &[Value], staging_mbps: Option<f64>, spec: &WorkflowSpec) -> Problem {
    let provider = json!({
        "billing": {"increment": "1h"},
        "storagePricePerGiBMonth": 0.02,
        "transfer": {"interRegionPricePerGiB": 0.09 * GIB / 1e9},
        "instanceTypes": [{"name": "vm", "cpu": 1, "memory": "1Gi", "pricePerHour": 0.6}],
    });
    let site = |(index, pool): (usize, &Value)| {
        let mut pool = pool.clone();
        pool["instanceType"] = "vm".into();
        let storage = json!({"url": format!("s3://site{index}"), "bandwidthMbps": staging_mbps});
        let spec = json!({"provider": "cloud", "storage": storage, "bandwidthMbps": 160, "pools": [pool]});
        DataCenter::new(&format!("site{index}"), from_value(spec).unwrap())
    };
    let sites: Vec<_> = pools.iter().enumerate().map(site).collect();
    Problem::new(
        &[CloudProvider::new("cloud", from_value(provider).unwrap())],
        &sites,
        spec,
        "default",
        "example",
    )
    .unwrap()
}

/// Tasks as `(inputs, outputs)` and datasets as `(name, size)`, with one character for each name.
fn workflow(runtime: &str, tasks: &[(&str, &str)], sizes: &[(&str, &str)]) -> WorkflowSpec {
    let names = |names: &str| names.chars().collect::<Vec<_>>();
    let tasks = tasks.iter().enumerate().map(|(index, (inputs, outputs))| {
        json!({"name": format!("t{index}"), "runtime": runtime, "inputs": names(inputs), "outputs": names(outputs)})
    });
    let datasets = sizes
        .iter()
        .flat_map(|(group, size)| group.chars().map(move |name| json!({"name": name, "size": size})));
    from_value(json!({"tasks": Value::from_iter(tasks), "datasets": Value::from_iter(datasets)})).unwrap()
}

/// The small example of Shang and Liu.
pub fn shared_bytes() -> Problem {
    let spec = workflow(
        "1h",
        &[("12", "3"), ("2356", "4"), ("456", "7")],
        &[("2", "5Gi"), ("3", "6Gi"), ("14567", "1Gi")],
    );
    problem(&[json!({"maxInstances": 1})], None, &spec)
}

/// Two triangles of 10 GB edges with one of 1 GB between them, and two fast instances.
pub fn two_triangles() -> Problem {
    let tasks = [("", "a"), ("a", "b"), ("ab", "c"), ("c", "d"), ("d", "e"), ("de", "")];
    let pool = json!({"maxInstances": 1, "speed": 26, "pricePerHour": 1});
    problem(&[pool.clone(), pool], None, &workflow("2600s", &tasks, &[("abde", "10G"), ("c", "1G")]))
}

/// Two tasks of an hour in a row, on instances that fail by a Weibull law of this shape and a scale of 10h.
pub fn two_hours(shape: Option<f64>) -> Problem {
    let pool =
        json!({"maxInstances": 4, "failures": shape.map(|shape| json!({"scale": "10h", "shape": shape}))});
    problem(&[pool], None, &workflow("1h", &[("", "a"), ("a", "")], &[("a", "0")]))
}

/// A generated workflow on three unlike sites.
pub fn generated(shape: Shape, tasks: usize, seed: u64) -> Problem {
    let pools = [
        json!({"maxInstances": 3, "startupTime": "30s"}),
        json!({"maxInstances": 2, "cpu": 2, "speed": 1.5, "pricePerHour": 2}),
        json!({"maxInstances": 1, "cpu": 4, "speed": 0.8, "pricePerHour": 1}),
    ];
    problem(&pools, Some(2000.0), &generate(shape, tasks, None, seed).unwrap().spec)
}

#[test]
fn the_baselines_give_the_worked_makespans_on_the_critical_path_example() {
    use crate::planner::slots::Slots;
    use crate::planner::{Context, Options, Start, plan};

    let (problem, start) = (critical_path(), Start::default());
    let makespan = |strategy: &str, seed| {
        plan(&problem, &start, &Options { strategy: strategy.into(), seed, ..Options::default() })
            .unwrap()
            .makespan
    };
    let heuristics = ["dcp", "heft", "max-min", "myopic", "min-min"];
    assert_near(heuristics.map(|strategy| makespan(strategy, 0)), [750.0, 750.0, 750.0, 992.5, 992.5]);
    (0..10)
        .for_each(|seed| assert_near(["grasp", "ga"].map(|strategy| makespan(strategy, seed)), [750.0; 2]));
    let ranks = super::heft::ranks(&Slots::new(&Context::new(&problem, &start).unwrap()));
    assert_near(ranks.try_into().unwrap(), [1123.75, 361.25, 931.25, 321.25, 56.25]);
}
