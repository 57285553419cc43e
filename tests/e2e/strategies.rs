//! The papers' strategies drive real runs.

use std::fs;

use serde_json::json;

use crate::harness::{Cmd, SITES, Tenant, rclone};

const RESULT: &str = "lambda/variants.vcf";

/// Header lines hold dates, so they are left out.
fn calls(tenant: &Tenant) -> Vec<String> {
    let variants = String::from_utf8(tenant.get("us-east", RESULT)).unwrap();
    variants.lines().filter(|line| !line.starts_with("##")).map(str::to_owned).collect()
}

#[test]
fn the_demo_calls_the_same_variants_under_one_strategy_of_each_paper() {
    let demo = Tenant::new("papers");
    let (rows, sheet) =
        (fs::read_to_string(crate::demo::SHEET).unwrap(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&sheet, rows.split_inclusive('\n').take(7).collect::<String>()).unwrap();
    Cmd::new("examples/variant-calling/demo.sh").arg(&demo.namespace).arg(sheet.path()).text();
    let mut spec = demo.run("variant-calling").kubectl("get", "--output json").json()["spec"].take();
    spec["cacheFor"] = json!("0s");

    // Each has a namespace of its own, so that it can take over nothing from another.
    let tenants = ["two-stage", "cwfs-impso", "rnsga2", "dcp"].map(|strategy| {
        let (tenant, mut spec) = (demo.neighbour(strategy), spec.clone());
        for site in SITES {
            let [from, to] = [&demo, &tenant].map(|it| format!("{site}:{}", it.namespace));
            rclone(&format!("copy {from} {to} --exclude /{RESULT} --exclude /.stowage/**")).text();
        }
        spec["strategy"] = json!(strategy);
        tenant.submit("w", spec);
        (strategy, tenant)
    });
    for (strategy, tenant) in tenants {
        assert_eq!(tenant.run("w").succeeded().plan.unwrap().strategy, strategy);
        assert_eq!(calls(&tenant), calls(&demo), "{strategy}");
    }
    crate::reuse::purge(&demo);
}
