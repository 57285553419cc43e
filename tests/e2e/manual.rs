//! The tutorial runs as it is written.

#[path = "../support/markdown.rs"]
mod markdown;

use std::fs;

use itertools::Itertools;

use crate::harness::{Cmd, HUB, Tenant, kubectl};
use markdown::Page;

#[test]
fn getting_started_prints_what_it_says() {
    let tenant = Tenant::new("tutorial");
    let page = Page::read("docs/getting-started.md");
    // The first block starts the sandbox, and the last removes it.
    let steps = page.blocks("sh").skip(1).collect_vec().into_iter().dropping_back(1).join("");
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("kubeconfig"), kubectl(HUB, "config view --raw --minify").text())
        .unwrap();
    let script = format!(
        "cd \"$0\"; export KUBECONFIG=$PWD/kubeconfig; namespace={namespace}
        kubectl config set-context --current --namespace $namespace
        {}",
        steps.replace(":default/", ":$namespace/").replace("namespace default", "namespace $namespace"),
        namespace = tenant.namespace,
    );
    let output =
        Cmd::new("timeout").words("480 bash -euo pipefail -c").arg(script).arg(directory.path()).text();
    for promised in page.blocks("text") {
        assert!(output.contains(promised), "the tutorial does not print\n{promised}but\n{output}");
    }
}
