//! What keeps tenants from each other's data, and credentials where they belong. All credentials are dummies.

use std::{env, fs};

use serde_json::{Value, json};
use stowage::api::FailureReason;

use crate::harness::admin::{add_secret, add_site, await_unready, data_center};
use crate::harness::specs::{GATE, anchor, result, source, task};
use crate::harness::{HUB, SITES, Tenant, kubectl, rclone};

/// All that Stowage shows in the three clusters, apart from the Secrets in its own namespace.
fn everything_shown(tenant: &Tenant) -> String {
    let own = "--namespace stowage logs --selector app.kubernetes.io/name=stowage --tail -1";
    let hub = "get --raw /api/v1/namespaces/stowage/services/stowage-hub:metrics/proxy/metrics";
    let mut commands =
        vec![kubectl(HUB, "get datacenters,workflows --all-namespaces --output json"), kubectl(HUB, hub)];
    for site in SITES {
        commands.extend([
            kubectl(site, own),
            kubectl(site, "get pods,events,taskbindings,datasetreplicas --all-namespaces --output json"),
            tenant.member(site, "logs --selector stowage.dev/workflow --all-containers --tail -1"),
        ]);
    }
    commands.into_iter().map(|command| command.text()).collect()
}

#[test]
fn a_stores_key_reaches_no_task_pod_log_status_or_stored_object() {
    let tenant = Tenant::new("keys");
    tenant.put("us-west", "here", "");
    tenant.put("eu-central", "far", vec![1; 100_000]);
    let show = "env; tr '\\0' '\\n' </proc/1/environ || true; cat /proc/mounts; find /stowage /run /var -type f || true";
    let script = format!("({show}) 2>&1 | tee /stowage/out/seen; {GATE}");
    let run = tenant.submit(
        "w",
        json!({
            "datasets": [anchor("here", "us-west"), source("far", "eu-central"), result("seen", "us-west")],
            "tasks": [task("print", &script, json!({"inputs": ["here", "far"], "outputs": ["seen"]}))],
        }),
    );
    run.running(1);
    let pod = tenant.member("us-west", "get pods").items().remove(0);
    assert_eq!(pod["spec"]["automountServiceAccountToken"], false);
    assert!(SITES.iter().all(|site| tenant.member(site, "get secrets").items().is_empty()));
    let mut shown = everything_shown(&tenant);
    tenant.open_gate("us-west");
    run.succeeded();

    let seen = String::from_utf8(tenant.get("us-west", "seen")).unwrap();
    assert!(seen.contains("STOWAGE_TASK=print") && !seen.contains("serviceaccount"), "{seen}");
    assert!(!seen.contains("TOKEN") && !seen.contains("Signature"), "{seen}");
    for site in ["us-west", "eu-central"] {
        shown += &rclone(&format!("cat {site}:{}", tenant.namespace)).bytes().escape_ascii().to_string();
    }
    for site in SITES {
        let key =
            fs::read_to_string(format!("{}/{site}/store.key", env::var("STOWAGE_SANDBOX").unwrap())).unwrap();
        assert!(!shown.contains(key.trim()), "the key of {site} has spread");
    }
}

#[test]
fn a_refused_login_is_reported_without_its_credentials() {
    let tenant = Tenant::exclusive("login");
    let keys = json!({"AWS_ACCESS_KEY_ID": "DUMMYMARKERID", "AWS_SECRET_ACCESS_KEY": "DUMMYMARKERKEY"});
    let _secret = add_secret("us-west", "refused", keys);
    let mut spec = data_center("us-west")["spec"].take();
    spec["storage"]["secretRef"]["name"] = "refused".into();
    let _site = add_site("refused", &spec);
    assert!(await_unready("refused", "StoreUnavailable").contains("InvalidAccessKeyId"));
    assert!(!everything_shown(&tenant).contains("DUMMYMARKER"));
}

#[test]
fn a_kubeconfig_that_runs_a_command_or_reads_a_file_is_refused() {
    let _turn = Tenant::exclusive("kubeconfig");
    let mut spec = data_center("us-west")["spec"].take();
    spec["cluster"]["kubeconfigSecretRef"]["name"] = "unsafe".into();
    let mut kubeconfig = kubectl("us-west", "config view --minify --output json").json();
    for (field, value) in [("exec", json!({"command": "dummy"})), ("tokenFile", json!("dummy"))] {
        kubeconfig["clusters"][0]["cluster"].as_object_mut().unwrap().remove("certificate-authority-data");
        kubeconfig["users"][0]["user"] = json!({field: value});
        let _secret = add_secret(HUB, "unsafe", json!({"kubeconfig": kubeconfig.to_string()}));
        let _site = add_site("unsafe", &spec);
        assert!(await_unready("unsafe", "BadKubeconfig").contains(&format!("sets {field}")));
    }
}

#[test]
fn a_workflow_in_one_of_stowages_namespaces_cannot_name_secrets() {
    let member = Tenant::new("stowage-reserved");
    let (own, name) = (member.existing("stowage"), &member.namespace);
    let from =
        |kind: &str| json!({"env": [{"name": "V", "valueFrom": {kind: {"name": "dummy", "key": "k"}}}]});
    for tenant in [&member, &*own] {
        for more in
            [from("secretKeyRef"), from("configMapKeyRef"), json!({"imagePullSecrets": [{"name": "dummy"}]})]
        {
            let run = tenant.submit(name, json!({"tasks": [task("a", "true", more)]}));
            let message = run.failed().message;
            run.delete();
            assert!(message.contains("is Stowage's own"), "{message}");
        }
    }
}

#[test]
fn no_name_path_or_url_leads_to_another_namespaces_data() {
    let tenant = Tenant::new("paths");
    let other = &tenant.neighbour("paths-other").namespace;
    let at = |end: &str, key: &str, place: String| {
        let role = if end == "source" { "inputs" } else { "outputs" };
        let dataset = json!({"name": "x", end: {"dataCenter": "us-west", key: place}});
        json!({"datasets": [dataset], "tasks": [task("a", "true", json!({role: ["x"]}))]})
    };
    let places = [
        ("path", format!("../{other}/x")),
        ("path", format!("a/../../{other}/x")),
        ("path", ".stowage/runs".into()),
        ("url", format!("s3://us-west/stowage/{other}/x")),
        ("url", "s3://us-west/delivery/x".into()),
    ];
    let mut specs: Vec<Value> = (places.iter())
        .flat_map(|(key, place)| ["source", "destination"].map(|end| at(end, key, place.clone())))
        .collect();
    specs.extend(
        ["..", "../x", "a/b"].map(|name| json!({"tasks": [task("a", "true", json!({"outputs": [name]}))]})),
    );
    let runs: Vec<_> =
        specs.into_iter().zip(0..).map(|(spec, n)| tenant.submit(&format!("w{n}"), spec)).collect();
    for run in runs {
        let status = run.failed();
        assert_eq!(status.conditions.get("Failed").unwrap().reason, "Invalid", "{}: {status:?}", run.name);
    }
}

#[test]
fn an_output_that_is_a_link_is_stored_as_one_and_not_followed() {
    let tenant = Tenant::new("links");
    let run = tenant.submit(
        "w",
        json!({
            "datasets": [result("link", "us-east")],
            "tasks": [
                task("link", "ln -s /bin/busybox /stowage/out/link", json!({"outputs": ["link"]})),
                task("pipe", "mkfifo /stowage/out/pipe", json!({"outputs": ["pipe"]})),
            ],
        }),
    );
    assert_eq!(run.failed().failures[0].reason, FailureReason::BadOutput);
    assert_eq!(tenant.get("us-east", "link"), b"/bin/busybox");
}

#[test]
fn the_longest_names_stay_apart_within_and_between_namespaces_and_when_used_again() {
    let long = |last: &str| format!("{}{last}", "n".repeat(253 - last.len()));
    let one = Tenant::new(&"t".repeat(57));
    let two = one.neighbour(&"t".repeat(57));
    let submit = |tenant: &Tenant, workflow: &str, text: &str| {
        let (first, second) = (format!("-{}", &long("a")[1..]), format!("-{}", &long("b")[1..]));
        let make = format!("printf {text} >/stowage/out/{first}; printf . >/stowage/out/{second}");
        let join = format!("cat /stowage/in/* >/stowage/out/{text}");
        tenant.submit(
            &long(workflow),
            json!({
                "datasets": [result(text, "eu-central")],
                "tasks": [
                    task(&long("a"), &make, json!({"outputs": [first, second]})),
                    task(&long("b"), &join, json!({"inputs": [first, second], "outputs": [text]})),
                ],
            }),
        );
    };
    let check = |tenant: &Tenant, workflow: &str, text: &str| {
        tenant.run(&long(workflow)).succeeded();
        assert_eq!(tenant.get("eu-central", text), format!("{text}.").as_bytes());
    };
    let cases = [(&one, "a", "first"), (&one, "b", "second"), (&two, "a", "third")];
    cases.iter().for_each(|(tenant, workflow, text)| submit(tenant, workflow, text));
    check(&one, "a", "first");
    one.run(&long("a")).delete();
    submit(&one, "a", "again");
    cases[1..].iter().for_each(|(tenant, workflow, text)| check(tenant, workflow, text));
    check(&one, "a", "again");
}
