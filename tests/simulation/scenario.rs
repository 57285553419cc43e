//! Seeded Workflows and clouds that use every rule that a run must keep.

use itertools::Itertools;
use rand::seq::index::sample;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};
use stowage::planner::Options;
use stowage::run::Cloud;
use stowage::run::sim::{SetupError, Simulation};

pub const SITES: usize = 3;

/// Manifests as JSON, for a test to adjust.
pub struct Scenario {
    pub provider: Value,
    pub sites: Vec<Value>,
    pub spec: Value,
}

impl Scenario {
    /// Three sites with no limits but `maxInstances`, and no tasks.
    pub fn plain() -> Self {
        let provider = json!({
            "storagePricePerGiBMonth": 20,
            "transfer": {"interRegionPricePerGiB": 0.02},
            "instanceTypes": [
                {"name": "small", "cpu": 2, "memory": "8Gi", "pricePerHour": 0.1},
                {"name": "fast", "cpu": 4, "memory": "16Gi", "speed": 2, "pricePerHour": 0.6},
            ],
        });
        let pool = |kind: &str| json!({"instanceType": kind, "maxInstances": 4});
        let site = |index| json!({"provider": "p", "storage": {"url": format!("s3://s{index}")}, "pools": [pool("small"), pool("fast")]});
        Self { provider, sites: (0..SITES).map(site).collect(), spec: json!({}) }
    }

    pub fn random(seed: u64) -> Self {
        let (mut rng, mut scenario) = (Pcg64::seed_from_u64(seed), Self::plain());
        scenario.provider["billing"] =
            json!({"increment": (["1s", "1m"][rng.random_range(0..2)]), "minimum": "1m"});
        for site in &mut scenario.sites {
            site["storage"]["bandwidthMbps"] = json!(2000);
            site["storage"]["capacity"] =
                json!(rng.random_bool(0.4).then(|| format!("{}Gi", rng.random_range(3..8))));
            site["uplinkMbps"] = json!(rng.random_bool(0.3).then_some(1000));
            for pool in site["pools"].as_array_mut().unwrap() {
                pool["maxInstances"] = json!(rng.random_range(1..3));
                pool["startupTime"] = json!(format!("{}s", rng.random_range(0..3) * 20));
                pool["idleTime"] = json!(format!("{}s", rng.random_range(0..2) * 10));
                pool["pricePerHour"] = json!(rng.random_range(0.1..0.6));
                pool["failures"] = json!(rng.random_bool(0.3).then(|| json!({"scale": "1h", "shape": 1.5})));
            }
        }
        let (mut datasets, mut tasks) = (Vec::new(), Vec::new());
        let size = |rng: &mut Pcg64| rng.random_range(0..900u64 << 20);
        for site in 0..SITES {
            let source = json!({"dataCenter": format!("s{site}"), "path": "in"});
            let residency =
                (site == 2 && rng.random_bool(0.5)).then(|| json!({"matchLabels": {"zone": "b"}}));
            datasets.push(json!({"name": format!("d{site}"), "size": size(&mut rng), "source": source, "residency": residency, "pinned": site == 1 && rng.random_bool(0.5)}));
        }
        for task in 0..rng.random_range(3..14usize) {
            let count = rng.random_range(1..3);
            let inputs =
                sample(&mut rng, datasets.len(), count).iter().map(|input| format!("d{input}")).collect_vec();
            let outputs =
                (0..rng.random_range(0..3)).map(|extra| format!("d{}", datasets.len() + extra)).collect_vec();
            for name in &outputs {
                let destination = rng
                    .random_bool(0.25)
                    .then(|| json!({"dataCenter": format!("s{}", rng.random_range(1..SITES)), "path": name}));
                datasets.push(json!({"name": name, "size": size(&mut rng), "destination": destination}));
            }
            let after = (task > 0 && rng.random_bool(0.3)).then(|| format!("t{}", rng.random_range(0..task)));
            tasks.push(json!({
                "name": format!("t{task}"),
                "runtime": format!("{}s", rng.random_range(1..200)),
                "inputs": inputs,
                "outputs": outputs,
                "after": after.into_iter().collect_vec(),
                "deterministic": rng.random_bool(0.4),
                "image": format!("image-{}", rng.random_range(0..2)),
                "command": ["work"],
                "resources": {"requests": {"cpu": rng.random_range(1..3), "memory": format!("{}Gi", rng.random_range(1..7))}},
            }));
        }
        let goal = match rng.random_range(0..4) {
            0 => json!({"minimize": "Time"}),
            1 => json!({"deadline": "20m"}),
            2 => json!({"reliability": 0.98}),
            _ => json!({}),
        };
        scenario.spec = json!({"goal": goal, "datasets": datasets, "tasks": tasks});
        scenario
    }

    pub fn cloud(&self) -> Cloud {
        let object = |kind: &str, metadata: Value, spec: &Value| json!({"apiVersion": "stowage.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec});
        let provider =
            serde_json::from_value(object("CloudProvider", json!({"name": "p"}), &self.provider)).unwrap();
        let sites = self.sites.iter().enumerate().map(|(index, spec)| {
            let metadata =
                json!({"name": format!("s{index}"), "labels": {"zone": if index == 0 { "a" } else { "b" }}});
            serde_json::from_value(object("DataCenter", metadata, spec)).unwrap()
        });
        Cloud::new(vec![provider], sites.collect())
    }

    pub fn simulation(&self, strategy: &str) -> Result<Simulation, SetupError> {
        let options = Options { strategy: strategy.into(), effort: 0.0, ..Options::default() };
        let spec = serde_json::from_value(self.spec.clone()).unwrap();
        Simulation::new("default", "w", spec, self.cloud(), options)
    }
}

/// `width` chains of `length` tasks of 100 s, each passing 100 MiB on.
pub fn chains(width: usize, length: usize, goal: Value) -> Scenario {
    let tasks = (0..width).cartesian_product(0..length).map(|(chain, step)| {
        let inputs = step.checked_sub(1).map(|before| format!("d{chain}-{before}")).into_iter().collect_vec();
        json!({"name": format!("t{chain}-{step}"), "runtime": "100s", "inputs": inputs, "outputs": [format!("d{chain}-{step}")], "command": ["work"]})
    });
    let tasks = tasks.collect_vec();
    let datasets =
        tasks.iter().map(|task| json!({"name": task["outputs"][0], "size": "100Mi"})).collect_vec();
    let mut scenario =
        Scenario { spec: json!({"goal": goal, "datasets": datasets, "tasks": tasks}), ..Scenario::plain() };
    scenario.sites[0]["pools"][0]["pricePerHour"] = json!(0.05);
    scenario
}
