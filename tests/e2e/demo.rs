//! The examples, as the README runs them.

use std::fs;

use serde_json::json;
use stowage::api::WorkflowStatus;

use crate::harness::{Cmd, Tenant};

pub const SHEET: &str = "examples/variant-calling/samples.csv";

/// The script fails if the calls differ from those of the same commands on this machine.
fn demo(tenant: &Tenant, sheet: &str) -> WorkflowStatus {
    Cmd::new("examples/variant-calling/demo.sh").arg(&tenant.namespace).arg(sheet).text();
    tenant.run("variant-calling").succeeded()
}

/// Checks how many tasks a later run has run, and that its one plan rested on measurements and was right.
#[track_caller]
fn check_later_run(status: WorkflowStatus, ran: u32) {
    let (tasks, plan, cost) = (status.tasks.unwrap(), status.plan.unwrap(), status.cost.unwrap());
    println!("{tasks:?}: planned {}, metered {}", plan.cost.total, cost.total);
    assert_eq!((tasks.total - tasks.reused, plan.guessed_share), (ran, 0.0));
    assert!((plan.cost.total / cost.total - 1.0).abs() < 0.15, "{plan:?} {cost:?}");
}

#[test]
fn variants_called_across_clusters_equal_those_of_one_machine_and_later_runs_repeat_only_what_changed() {
    let tenant = Tenant::new("demo");
    let cost = demo(&tenant, SHEET).cost.unwrap();
    let variants = || String::from_utf8(tenant.get("us-east", "lambda/variants.vcf")).unwrap();
    let samples =
        || variants().lines().find(|line| line.starts_with("#CHROM")).unwrap().matches("\ts").count();
    assert_eq!(samples(), 50);
    assert!(variants().lines().filter(|line| !line.starts_with('#')).count() > 50, "{}", variants());
    assert!(tenant.sites_with_pods().contains(&"eu-central"), "the reads of the EU are aligned there");
    assert!(cost.compute > 0.0 && cost.transfer > 0.0, "{cost:?}");
    tenant.await_cost_metric(cost.total);

    let mut spec = tenant.run("variant-calling").kubectl("get", "--output json").json()["spec"].take();
    let last = &mut spec["tasks"][4]["script"];
    *last = json!(format!("{}; echo edited >>/stowage/out/variants", last.as_str().unwrap()));
    check_later_run(tenant.submit("edited", spec).succeeded(), 1);
    assert!(variants().ends_with("edited\n"));

    // Of the alignments only the new ones run. Nine calls, three merges and the last step follow from them.
    let (mut rows, longer) = (fs::read_to_string(SHEET).unwrap(), tempfile::NamedTempFile::new().unwrap());
    let sites = ["us-east,us", "us-west,us", "eu-central,eu"];
    rows.extend((51..=70).map(|number| format!("s{number},{}\n", sites[number % 3])));
    fs::write(&longer, rows).unwrap();
    check_later_run(demo(&tenant, longer.path().to_str().unwrap()), 20 + 13);
    assert_eq!(samples(), 70);
    crate::reuse::purge(&tenant);
}

#[test]
fn hello_runs_with_no_set_up_and_says_where_its_result_is() {
    let tenant = Tenant::new("hello");
    tenant.kubectl("apply --filename examples/hello.yaml").text();
    let status = tenant.run("hello").succeeded();
    tenant.kubectl("wait --for condition=Succeeded swf/hello --timeout 0s").text();

    let [result] = &status.results[..] else { panic!("{status:#?}") };
    let (_, path) = result.url.split_once(&format!("/{}/", tenant.namespace)).unwrap();
    assert_eq!(tenant.get(&result.data_center, path), b"hello\n");
}
