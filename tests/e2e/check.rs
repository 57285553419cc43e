//! `stowage check`.

use serde_json::{Value, json};

use crate::harness::admin::{add_site, data_center, edit};
use crate::harness::{HUB, Tenant, await_sites, kubectl, stowage};

#[test]
fn a_sound_installation_passes_and_is_left_as_it_was() {
    let _turn = Tenant::new("check");
    await_sites();
    let findings = stowage("check --output json").json();
    let findings = findings.as_array().unwrap();
    assert!(findings.iter().all(|finding| finding["result"] == "ok"), "{findings:#?}");
    let count = |verb| findings.iter().filter(|it| it["check"].as_str().unwrap().starts_with(verb)).count();
    assert_eq!(["cluster", "write", "read", "copy from"].map(count), [3, 6, 3, 6]);
    assert!(!Value::from(&findings[..]).to_string().contains("Signature"));
    assert_eq!(kubectl("us-west", "--namespace stowage get datasetreplicas").items().len(), 1);
    stowage("check mars").assert_refused("no DataCenter \"mars\"");
}

#[test]
fn each_mistake_fails_its_own_row() {
    let _turn = Tenant::exclusive("mistakes");
    let elsewhere = data_center("us-east")["spec"]["storage"]["endpoint"].take();
    let grants = json!([{"url": "s3://absent/", "namespaces": ["default"]}]);
    let pools = json!([{"instanceType": "e2-standard-4", "maxInstances": 1, "cpu": 999}]);
    let storage = json!({"externalEndpoint": elsewhere, "grants": grants});
    let _edit = edit("us-west", json!({"storage": storage, "pools": pools}));
    kubectl(HUB, "wait datacenter/us-west --for condition=PoolsFit=False --timeout 240s").text();
    let mut spec = data_center("eu-central")["spec"].take();
    spec["cluster"]["kubeconfigSecretRef"]["name"] = "absent".into();
    let _site = add_site("keyless", &spec);

    let table = stowage("check").outcome().unwrap_err();
    let rows = table.lines().map(|row| Vec::from_iter(row.split_whitespace()).join(" "));
    let failed: Vec<_> = rows.filter_map(|row| Some(row.split_once(" FAILED")?.0.to_owned())).collect();
    let expected = [
        "eu-central copy from us-west",
        "keyless status",
        "keyless cluster",
        "us-east copy from us-west",
        "us-west status",
        "us-west read s3://absent/",
    ];
    assert_eq!(failed, expected, "{table}");
    assert!(
        ["NoSuchBucket", "999 CPUs", "skipped", "6 of"].iter().all(|part| table.contains(part)),
        "{table}"
    );
    stowage("check us-east eu-central").text();
}
