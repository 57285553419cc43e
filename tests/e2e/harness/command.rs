//! Runs a program, and fails the test with its output if it does not end as expected.

use std::env;
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::process::{Command, Output};

use serde_json::Value;

#[must_use = "nothing runs until the outcome is asked for"]
pub struct Cmd(Command);

impl Cmd {
    pub fn new(program: &str) -> Self {
        // These tests change clusters, so they must never fall back to a developer's own kubeconfig.
        let sandbox = env::var("STOWAGE_SANDBOX").expect("run `make sandbox-up`, then `. .sandbox/env`");
        let mut command = Command::new(program);
        command.env("KUBECONFIG", format!("{sandbox}/kubeconfig"));
        Self(command)
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub fn words(mut self, arguments: &str) -> Self {
        self.0.args(arguments.split_whitespace());
        self
    }

    pub fn stdin(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref()).and_then(|()| file.rewind()).unwrap();
        self.0.stdin(file);
        self
    }

    /// Standard output on success, and all output on failure.
    pub fn outcome(mut self) -> Result<Vec<u8>, String> {
        let Output { status, stdout, stderr } =
            self.0.output().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.0));
        if status.success() {
            return Ok(stdout);
        }
        Err(format!("{}{}", String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr)))
    }

    /// The exit code.
    pub fn code(mut self) -> Option<i32> {
        self.0.output().unwrap().status.code()
    }

    #[track_caller]
    pub fn bytes(self) -> Vec<u8> {
        let command = format!("{:?}", self.0);
        match self.outcome() {
            Ok(stdout) => stdout,
            Err(output) => panic!("{command} failed:\n{output}"),
        }
    }

    #[track_caller]
    pub fn text(self) -> String {
        String::from_utf8(self.bytes()).unwrap()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_slice(&self.bytes()).unwrap()
    }

    /// The `items` of a list that kubectl prints as JSON.
    #[track_caller]
    pub fn items(self) -> Vec<Value> {
        serde_json::from_value(self.words("--output json").json()["items"].take()).unwrap()
    }

    /// The same, or `None` if the API server is away.
    pub fn try_items(self) -> Option<Vec<Value>> {
        let list = self.words("--output json --request-timeout 5s").outcome().ok()?;
        serde_json::from_value(serde_json::from_slice::<Value>(&list).ok()?["items"].take()).ok()
    }

    #[track_caller]
    pub fn assert_refused(self, cause: &str) {
        let command = format!("{:?}", self.0);
        match self.outcome() {
            Ok(stdout) => {
                panic!("{command} succeeded, not refused with {cause:?}:\n{}", stdout.escape_ascii())
            }
            Err(output) => assert!(output.contains(cause), "{command} failed without {cause:?}:\n{output}"),
        }
    }
}
