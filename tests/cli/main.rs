//! The commands that need no cluster, through the real binary.

mod argo;
mod authoring;
mod compare;
mod examples;
mod explain;
mod fuzz;
mod generate;
mod generated;
mod import;
mod listings;
mod manual;
mod measured;
mod plan;
mod plugin;
mod reference;
mod report;
mod simulate;
mod stored;
mod validate;

use std::io::{Seek, Write};
use std::process::Command;

use stowage::api::WorkflowSpec;
use stowage::formats::manifests;

struct Output {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

/// Runs `stowage` with the words of `arguments`, and `stdin` as its standard input.
fn stowage(arguments: &str, stdin: impl AsRef<[u8]>) -> Output {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(stdin.as_ref()).and_then(|()| input.rewind()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_stowage"));
    // No test here may reach a developer's own cluster.
    command.env("KUBECONFIG", "tests/cli/no-kubeconfig").env_remove("KUBERNETES_SERVICE_HOST");
    let output = command.args(arguments.split_whitespace()).stdin(input).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Output {
    #[track_caller]
    fn success(&self) -> &str {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        &self.stdout
    }

    #[track_caller]
    fn workflow(&self) -> WorkflowSpec {
        manifests::parse(self.success()).unwrap().workflows.remove(0).spec
    }

    #[track_caller]
    fn assert_refused(&self, cause: &str) {
        assert_eq!((self.code, &*self.stdout), (Some(1), ""), "{}", self.stderr);
        assert!(self.stderr.contains(cause), "{}", self.stderr);
    }
}
