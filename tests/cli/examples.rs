//! The examples can be planned with no cluster.

use crate::stowage;

fn plan(workflow: &str) -> serde_json::Value {
    let output = stowage(&format!("plan -o json -f examples/sites examples/{workflow}"), "");
    serde_json::from_str(output.success()).unwrap()
}

#[test]
fn hello_takes_one_instance() {
    assert_eq!(plan("hello.yaml")["instances"].as_array().unwrap().len(), 1);
}

#[test]
fn variant_calling_keeps_the_eus_reads_and_their_alignments_there() {
    let plan = plan("variant-calling/workflow.yaml");
    let sites = |dataset: &str| -> Vec<_> {
        let replicas = plan["replicas"].as_array().unwrap().iter();
        replicas
            .filter(|replica| replica["dataset"] == dataset)
            .map(|replica| &replica["dataCenter"])
            .collect()
    };
    assert!(sites("s03.fq.gz").is_empty());
    assert_eq!(sites("s03.bam"), ["eu-central"]);
    assert!(sites("variants").iter().any(|site| *site == "us-east"));
}
