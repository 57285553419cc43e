//! kubectl's habits, and completion.

use std::process::Command;

use crate::stowage;

/// Runs the binary through a link of this name.
fn linked(name: &str, arguments: &[&str]) -> String {
    let directory = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_stowage"), directory.path().join(name)).unwrap();
    String::from_utf8(Command::new(directory.path().join(name)).args(arguments).output().unwrap().stdout)
        .unwrap()
}

#[test]
fn as_a_plugin_it_names_itself_and_completes_as_kubectl_expects() {
    assert!(linked("kubectl-stowage", &["logs", "--help"]).contains("Usage: kubectl stowage logs"));
    assert_eq!(linked("kubectl_complete-stowage", &["su"]), "submit\nsuspend\n:4\n");
    assert_eq!(linked("kubectl_complete-stowage", &["logs", "w", "--fo"]), "--follow\n:4\n");
    assert_eq!(linked("kubectl_complete-stowage", &["-n", "a", "status", "-o", ""]), "text\njson\n:4\n");
    assert_eq!(linked("kubectl_complete-stowage", &["generate", "m"]), "montage\n:4\n");
    assert_eq!(linked("kubectl_complete-stowage", &["plan", "-f", ""]), ":0\n");
}

#[test]
fn bash_completes_a_flag() {
    let script = format!(
        "{}\nCOMP_WORDS=(stowage submit --wa) COMP_CWORD=2; _stowage stowage --wa submit; echo $COMPREPLY",
        stowage("completion bash", "").success()
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    assert_eq!(Command::new("bash").arg(file.path()).output().unwrap().stdout, b"--watch\n");
}

#[test]
fn flags_may_come_before_the_command() {
    let workflow = "{apiVersion: stowage.dev/v1alpha1, kind: Workflow, metadata: {name: w, namespace: a}, \
                    spec: {tasks: [{name: t}]}}";
    for flags in ["-n plan", "-nplan", "--namespace=plan", "--context c --namespace plan"] {
        stowage(&format!("{flags} plan -f examples/sites -"), workflow)
            .assert_refused("the manifest names namespace a, and --namespace names plan");
    }
}

#[test]
fn an_unknown_context_is_refused_with_those_that_exist() {
    let kubeconfig =
        "{apiVersion: v1, kind: Config, contexts: [{name: hub, context: {cluster: c, user: u}}]}";
    for command in ["status --context nope", "join x --hub-context nope"] {
        stowage(&format!("{command} --kubeconfig /dev/stdin"), kubeconfig)
            .assert_refused("no context nope: it has hub");
    }
}

#[test]
fn a_plan_with_neither_sites_nor_a_cluster_says_so() {
    stowage("plan -f examples/hello.yaml", "")
        .assert_refused("the files hold no DataCenter, and the hub's cannot be read");
}

#[test]
fn what_cannot_name_a_workflow_is_bad_usage() {
    assert_eq!(stowage("status ../secrets/x", "").code, Some(2));
}
