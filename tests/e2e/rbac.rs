//! What the chart's accounts and roles may do, asked of real API servers by impersonation.

use serde_json::json;

use crate::harness::admin::Undo;
use crate::harness::{Cmd, HUB, Tenant, kubectl, wait_until};

const MEMBER: &str = "us-west";
const OUTSIDE: &str = "Stowage may write only in stowage-* namespaces";

fn acting_as(context: &str, account: &str, arguments: &str) -> Cmd {
    kubectl(context, &format!("--as system:serviceaccount:stowage:stowage-{account} {arguments}"))
}

fn create_namespace(name: &str, labels: serde_json::Value) -> Cmd {
    let manifest =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
    acting_as(MEMBER, "member", "create --filename -").stdin(manifest.to_string())
}

#[test]
fn the_hub_and_the_agent_write_only_in_tenants_namespaces() {
    let tenant = Tenant::new("rbac");
    let ours = format!("stowage-{}", tenant.namespace);
    let unlabelled = format!("{ours}-unlabelled");
    let level = "pod-security.kubernetes.io/enforce";
    let labels = json!({"stowage.dev/tenant": tenant.namespace, level: "baseline"});
    create_namespace(&tenant.namespace, labels.clone()).assert_refused("only stowage-* namespaces");
    create_namespace(&ours, json!({level: "baseline"})).assert_refused("stowage.dev/tenant");
    create_namespace(&ours, json!({"stowage.dev/tenant": "x"})).assert_refused("Pod Security");
    create_namespace(&ours, labels).text();
    kubectl(MEMBER, &format!("create namespace {unlabelled}")).text();
    for namespace in [&ours, &unlabelled] {
        kubectl(MEMBER, &format!("--namespace {namespace} wait --for create serviceaccount/default")).text();
    }

    let writes = [("member", "create secret generic s"), ("agent", "run p --image i")];
    for (account, write) in writes {
        let attempt = |namespace| {
            acting_as(MEMBER, account, &format!("--namespace {namespace} {write} --dry-run=server"))
        };
        attempt(ours.as_str()).text();
        attempt("default").assert_refused(OUTSIDE);
        attempt(&unlabelled).assert_refused(OUTSIDE);
    }
    let pod = acting_as(MEMBER, "agent", &format!("--namespace {ours} run p --image i --dry-run=server"));
    pod.arg(r#"--overrides={"spec": {"hostNetwork": true}}"#).assert_refused("violates PodSecurity");
    kubectl(MEMBER, &format!("delete namespace {ours} {unlabelled} --wait=false")).text();
}

#[test]
fn a_hub_can_neither_read_nor_change_a_members_storage_credentials() {
    let attempt = |arguments| acting_as(MEMBER, "member", &format!("--namespace stowage {arguments}"));
    attempt("get secret storage").assert_refused("cannot get");
    attempt("get secrets").assert_refused("cannot list");
    attempt("delete secret storage --dry-run=server").assert_refused(OUTSIDE);

    // A patch answers with the object. Server-side apply sends one without reading first.
    let nothing = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "storage"}});
    attempt("apply --server-side --dry-run=server --filename -")
        .stdin(nothing.to_string())
        .assert_refused(OUTSIDE);
}

#[test]
fn an_agent_that_is_told_its_secrets_cannot_read_the_members_kubeconfigs() {
    let _turn = Tenant::new("named-secrets");
    let get = |name| acting_as(HUB, "agent", &format!("--namespace stowage get secret {name}"));
    get("storage").text();
    get("us-west-kubeconfig").assert_refused("cannot get");
}

#[test]
fn a_hub_that_is_told_its_tenants_cannot_get_the_secret_of_an_agent_beside_it() {
    let tenant = Tenant::new("beside");
    let namespace = &tenant.namespace;
    kubectl(MEMBER, &format!("create namespace {namespace}")).text();
    let helm = |arguments: &str| {
        Cmd::new("helm").words(&format!("--kube-context {MEMBER} -n {namespace} {arguments}"))
    };
    let _release = Undo::with([
        helm("uninstall hub"),
        kubectl(MEMBER, &format!("delete namespace {namespace} --wait=false")),
    ]);
    let values = "agent.enabled=false,crds.install=false,hub.replicas=0,hub.secretNamespaces={default}";
    helm(&format!("install hub charts/stowage --set {values}")).text();

    let get = |secret| {
        kubectl(MEMBER, &format!("--as system:serviceaccount:{namespace}:stowage-hub get secret {secret}"))
    };
    get("absent --namespace default").assert_refused("not found");
    get("storage --namespace stowage").assert_refused("cannot get");
}

#[test]
fn in_their_own_namespace_the_accounts_write_only_their_own_state() {
    let _turn = Tenant::new("own-state");
    let attempt =
        |account, write| acting_as(HUB, account, &format!("--namespace stowage {write} --dry-run=server"));
    attempt("hub", "create configmap c").text();
    attempt("agent", "create secret generic s").text();
    attempt("hub", "create secret generic s").assert_refused(OUTSIDE);
    attempt("member", "create secret generic s").assert_refused(OUTSIDE);

    let token = json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token",
        "metadata": {"name": "t", "annotations": {"kubernetes.io/service-account.name": "stowage-hub"}}});
    attempt("agent", "create --filename -").stdin(token.to_string()).assert_refused("service account tokens");
}

#[test]
fn tenants_write_workflows_and_viewers_read_them_in_their_namespace_alone() {
    let tenant = Tenant::new("roles");
    for role in ["tenant", "viewer"] {
        tenant
            .kubectl(&format!("create rolebinding {role} --clusterrole stowage-{role} --user {role}"))
            .text();
    }
    let can = |user, action| tenant.kubectl(&format!("auth can-i --as {user} {action}")).outcome().is_ok();
    wait_until("the bindings", || can("viewer", "list workflows"));
    assert!(can("tenant", "create workflows") && can("tenant", "delete workflows"));
    for action in
        ["patch workflows --subresource status", "create taskbindings", "get workflows --namespace default"]
    {
        assert!(!can("tenant", action), "{action}");
    }
    assert!(!can("viewer", "create workflows"));
}

#[test]
fn no_role_has_a_wildcard() {
    let _turn = Tenant::new("wildcards");
    let roles =
        kubectl(HUB, "get clusterroles,roles --all-namespaces --selector app.kubernetes.io/name=stowage")
            .items();
    assert_eq!(roles.len(), 9);
    for role in roles {
        assert!(!role["rules"].to_string().contains('*'), "{role}");
    }
}
