//! `stowage join`.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::harness::admin::Undo;
use crate::harness::{HUB, Tenant, kubectl, stowage};

const FLAGS: &str = "--provider gcp --storage-url s3://us-west/annex --storage-secret storage";

fn get(object: &str) -> Value {
    kubectl(HUB, &format!("--namespace stowage get {object} --output json")).json()
}

/// Removes the DataCenter even if the test fails, so that no other test plans with it.
struct Annex;

impl Drop for Annex {
    fn drop(&mut self) {
        let objects = "datacenter/annex secret/annex-kubeconfig";
        kubectl(HUB, &format!("--namespace stowage delete {objects} --ignore-not-found")).outcome().ok();
    }
}

#[test]
fn a_site_joins_from_flags_and_joining_again_changes_only_what_is_named() {
    let (_turn, _annex) = (Tenant::exclusive("join"), Annex);
    let endpoint = get("datacenter/us-west")["spec"]["storage"]["endpoint"].take();
    let join = format!(
        "join annex --context us-west {FLAGS} --storage-endpoint {} --label tier=cold --pool few=e2-standard-4:1",
        endpoint.as_str().unwrap()
    );
    stowage(&join).text();
    let (site, secret) = (get("datacenter/annex"), get("secret/annex-kubeconfig"));
    stowage(&join).text();
    assert_eq!(get("datacenter/annex")["metadata"]["generation"], site["metadata"]["generation"]);
    assert_eq!(get("secret/annex-kubeconfig"), secret);

    stowage("join annex --pool few=e2-standard-4:2").text();
    let (mut expected, changed) = (site["spec"].clone(), get("datacenter/annex"));
    expected["pools"] = json!([{"name": "few", "instanceType": "e2-standard-4", "maxInstances": 2}]);
    assert_eq!(changed["spec"], expected);
    assert_eq!(changed["metadata"]["labels"]["tier"], "cold");
    kubectl(HUB, "wait datacenter/annex --for condition=Ready --timeout 120s").text();
}

#[test]
fn the_hub_gets_the_member_accounts_token_and_nothing_of_the_administrators() {
    let encoded = get("secret/us-west-kubeconfig")["data"]["kubeconfig"].take();
    let text = BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap();
    let kubeconfig: Value = serde_json::from_slice(&text).unwrap();
    assert_eq!(Vec::from_iter(kubeconfig["users"][0]["user"].as_object().unwrap().keys()), ["token"]);
    assert_eq!(kubeconfig["contexts"][0]["context"]["namespace"], "stowage");

    let who = kubectl("member", "--kubeconfig /dev/stdin auth whoami --output json").stdin(text).json();
    assert_eq!(who["status"]["userInfo"]["username"], "system:serviceaccount:stowage:stowage-member");
}

#[test]
fn a_mistake_is_named_and_leaves_nothing_behind() {
    let join = |arguments: &str| stowage(&format!("join mistake {arguments}"));
    join("--context us-west").assert_refused("needs --provider");
    join(&format!("{FLAGS} --pool e2-standard-4")).assert_refused("TYPE:MAX");
    join(&format!("{FLAGS} --context mars")).assert_refused("no context mars");
    join(&format!("{FLAGS} --context us-west --agent-namespace default"))
        .assert_refused("is the agent installed");
    join(&format!("{FLAGS} --context us-west --storage-endpoint nowhere"))
        .assert_refused("spec.storage.endpoint");
    join("--filename examples/sites").assert_refused("eu-central, us-east, us-west");
    for object in ["datacenter/mistake", "secret/mistake-kubeconfig"] {
        kubectl(HUB, &format!("--namespace stowage get {object}")).assert_refused("not found");
    }
}

#[test]
fn pools_are_proposed_from_the_nodes_of_known_types() {
    let _turn = Tenant::exclusive("proposal");
    let propose = || stowage(&format!("join proposal --context us-west {FLAGS} --dry-run"));
    propose().assert_refused("no node makes a pool");
    let label = |label: &str| {
        kubectl("us-west", &format!("label nodes --all node.kubernetes.io/instance-type{label}"))
    };
    let _undo = Undo::with([label("-")]);
    label("=e2-standard-4").text();

    let site = stowage::formats::manifests::parse(&propose().text()).unwrap().data_centers.remove(0);
    let [pool] = &site.spec.pools[..] else { panic!("{site:?}") };
    assert_eq!((pool.name(), pool.max_instances), ("e2-standard-4", 1));
    assert!(pool.cpu.is_some_and(|cpu| cpu.millis() > 0) && !pool.node_selector.is_empty(), "{pool:?}");
    kubectl(HUB, "get datacenter proposal").assert_refused("not found");
}
