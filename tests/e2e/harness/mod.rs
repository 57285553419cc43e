//! What the tests share: commands against the sandbox, and a [`Tenant`] for each test.

pub mod admin;
pub mod bindings;
mod command;
pub mod specs;
mod tenant;
mod turn;
mod user;

use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::{Value, json};
use stowage::api::API_VERSION;

pub use command::Cmd;
pub use tenant::{Run, Tenant};
pub use user::User;

/// The DataCenters, each with a kubectl context of its name. The first is in the hub's cluster.
pub const SITES: [&str; 3] = ["us-east", "us-west", "eu-central"];
/// The kubectl context of the hub.
pub const HUB: &str = "hub";

/// Long enough for a loaded machine. It bounds a test that hangs, and measures nothing.
const PATIENCE: Duration = Duration::from_secs(240);

/// `kubectl` in one cluster, with the words of `arguments`.
pub fn kubectl(context: &str, arguments: &str) -> Cmd {
    Cmd::new("kubectl").words(&format!("--context {context} {arguments}"))
}

/// A request to a cluster's API server, such as `GET /api/v1/namespaces`. Tests poll with it, since it takes a fraction
/// of kubectl's CPU time.
pub fn api(site: &str, method: &str, path: &str) -> Cmd {
    let keys = format!("{}/{site}", env::var("STOWAGE_SANDBOX").unwrap());
    let kubeconfig = fs::read_to_string(format!("{keys}/kubeconfig")).unwrap();
    let server = kubeconfig.split('"').find(|text| text.starts_with("https://")).unwrap();
    let curl = Cmd::new("curl").words(&format!("-sS --fail-with-body --request {method} {server}{path}"));
    [("--cacert", "ca.crt"), ("--cert", "admin.crt"), ("--key", "admin.key")]
        .into_iter()
        .fold(curl, |curl, (option, file)| curl.arg(option).arg(format!("{keys}/{file}")))
}

/// One of Stowage's resources, such as `datacenters/us-west`.
#[track_caller]
pub fn resource(site: &str, path: &str) -> Value {
    api(site, "GET", &format!("/apis/{API_VERSION}/{path}")).json()
}

/// Returns the new namespace's name.
#[track_caller]
fn create_namespace(site: &str, metadata: Value) -> String {
    let create = api(site, "POST", "/api/v1/namespaces")
        .words("--header content-type:application/json --data")
        .arg(json!({"metadata": metadata}).to_string());
    create.json()["metadata"]["name"].as_str().unwrap().to_owned()
}

fn delete_namespace(site: &str, name: &str) {
    api(site, "DELETE", &format!("/api/v1/namespaces/{name}")).outcome().ok();
}

/// `rclone`. The remote `SITE:` is a DataCenter's `storage.url`, and `SITE-s3:` its whole store.
pub fn rclone(arguments: &str) -> Cmd {
    Cmd::new("rclone").arg("--quiet").words(arguments)
}

/// `stowage`, as built for these tests.
pub fn stowage(arguments: &str) -> Cmd {
    Cmd::new(env!("CARGO_BIN_EXE_stowage")).words(arguments)
}

/// The sandbox's own commands, such as `cut us-west` or `image NAME DIR`.
pub fn sandbox(arguments: &str) -> Cmd {
    Cmd::new("deploy/sandbox/sandbox").words(arguments)
}

/// The sum of the series that a query gives now, or `None` if it gives none.
pub fn prometheus(query: &str) -> Option<f64> {
    let url = format!("{}/api/v1/query", env::var("PROMETHEUS_URL").unwrap());
    let answer =
        Cmd::new("curl").words("-fsS --data-urlencode").arg(format!("query={query}")).arg(url).json();
    let value = |series: &Value| series["value"][1].as_str().unwrap().parse::<f64>().unwrap();
    answer["data"]["result"].as_array().unwrap().iter().map(value).reduce(|a, b| a + b)
}

/// Polls until `attempt` gives a value. `what` completes "timed out waiting for".
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "timed out waiting for {what}");
        thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(200), Duration::from_secs(1)));
    }
}

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, || condition().then_some(()));
}

/// Waits until every DataCenter is Ready. A test that disturbs the sandbox ends with this.
#[track_caller]
pub fn await_sites() {
    let seconds = PATIENCE.as_secs();
    kubectl(HUB, &format!("wait datacenters --all --for condition=Ready --timeout {seconds}s")).text();
}
