//! A test's own namespace, with its Workflows and its objects in the stores.

use std::{env, thread};

use serde_json::{Value, json};
use stowage::api::{API_VERSION, Phase, WorkflowStatus, labels};

use super::turn::Turn;
use super::{
    Cmd, HUB, SITES, create_namespace, delete_namespace, eventually, kubectl, prometheus, rclone, resource,
    wait_until,
};

/// A fresh hub namespace. It is deleted with this value, unless `KEEP` is set in the environment.
pub struct Tenant {
    pub namespace: String,
    _turn: Option<Turn>,
}

impl Tenant {
    /// For a test that runs beside others. A second tenant in one test comes from [`Self::neighbour`].
    pub fn new(name: &str) -> Self {
        Self::create(name, Some(Turn::shared()))
    }

    /// For a test that restarts, cuts off or reconfigures something that all tests use.
    pub fn exclusive(name: &str) -> Self {
        Self::create(name, Some(Turn::alone()))
    }

    pub fn neighbour(&self, name: &str) -> Self {
        Self::create(name, None)
    }

    /// A namespace that is there already, and stays.
    pub fn existing(&self, namespace: &str) -> std::mem::ManuallyDrop<Self> {
        std::mem::ManuallyDrop::new(Self { namespace: namespace.to_owned(), _turn: None })
    }

    fn create(name: &str, turn: Option<Turn>) -> Self {
        Self {
            namespace: create_namespace(SITES[0], json!({"generateName": format!("{name}-")})),
            _turn: turn,
        }
    }

    /// `kubectl` on the hub, in this namespace.
    pub fn kubectl(&self, arguments: &str) -> Cmd {
        kubectl(HUB, &format!("--namespace {} {arguments}", self.namespace))
    }

    /// `kubectl` in the namespace where a site runs this tenant's work.
    pub fn member(&self, site: &str, arguments: &str) -> Cmd {
        kubectl(site, &format!("--namespace {} {arguments}", labels::member_namespace(&self.namespace)))
    }

    /// Creates or updates a Workflow, from its spec in YAML or JSON. The text may be indented.
    #[track_caller]
    pub fn apply(&self, name: &str, spec: &str) -> Run<'_> {
        self.submit(name, serde_saphyr::from_str(spec).unwrap())
    }

    /// Creates or updates a Workflow.
    #[track_caller]
    pub fn submit(&self, name: &str, spec: Value) -> Run<'_> {
        let manifest =
            json!({"apiVersion": API_VERSION, "kind": "Workflow", "metadata": {"name": name}, "spec": spec});
        self.kubectl("apply --server-side --filename -").stdin(manifest.to_string()).text();
        self.run(name)
    }

    /// A Workflow that exists.
    pub fn run(&self, name: &str) -> Run<'_> {
        Run { tenant: self, name: name.to_owned() }
    }

    /// Writes an object where a source's `path` finds it.
    #[track_caller]
    pub fn put(&self, site: &str, path: &str, bytes: impl AsRef<[u8]>) {
        rclone("rcat").arg(self.remote(site, path)).stdin(bytes).text();
    }

    /// Reads an object where a destination's `path` puts it.
    #[track_caller]
    pub fn get(&self, site: &str, path: &str) -> Vec<u8> {
        assert!(self.objects(site).iter().any(|object| object == path), "{site} has no object {path}");
        rclone("cat").arg(self.remote(site, path)).bytes()
    }

    /// The paths of all objects under `<storage.url>/<namespace>/`, sorted.
    #[track_caller]
    pub fn objects(&self, site: &str) -> Vec<String> {
        let listing = rclone("lsf --recursive --files-only").arg(self.remote(site, "")).text();
        itertools::sorted(listing.lines().map(str::to_owned)).collect()
    }

    fn remote(&self, site: &str, path: &str) -> String {
        format!("{site}:{}/{path}", self.namespace)
    }

    /// The sites at which a pod of this tenant's Workflows has come up. Kubelets' Events can be late or dropped.
    pub fn sites_with_pods(&self) -> Vec<&'static str> {
        let path = format!("namespaces/{}/taskbindings", labels::member_namespace(&self.namespace));
        let had_pod = |binding: &Value| {
            ["/status/running", "/status/done", "/status/usage/spans"]
                .iter()
                .any(|sign| binding.pointer(sign).is_some())
        };
        SITES
            .into_iter()
            .filter(|site| resource(site, &path)["items"].as_array().unwrap().iter().any(had_pod))
            .collect()
    }

    /// Lets go the task that waits at a `GATE` in one pod at this site, and returns the pod's name.
    #[track_caller]
    pub fn open_gate(&self, site: &str) -> String {
        eventually(&format!("a lane to enter in {site}"), || {
            let pods = self.member(site, "get pods --field-selector status.phase=Running").items();
            let mut names = pods.iter().filter_map(|pod| pod["metadata"]["name"].as_str());
            let enter =
                |name: &&str| self.member(site, &format!("exec {name} -- touch /bin/go")).outcome().is_ok();
            names.find(enter).map(str::to_owned)
        })
    }

    /// Waits until Prometheus's total for this tenant is `total`.
    #[track_caller]
    pub fn await_cost_metric(&self, total: f64) {
        let query = format!("stowage_cost_total{{tenant=\"{}\"}}", self.namespace);
        let agrees = |metric: f64| (metric - total).abs() <= 1e-9 + total * 1e-6;
        wait_until(&format!("{query} to reach {total}"), || prometheus(&query).is_some_and(agrees));
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        if thread::panicking() {
            let hub = self.kubectl("get workflows,events --output wide");
            let members =
                SITES.map(|site| self.member(site, "get taskbindings,datasetreplicas,pods --output wide"));
            for listing in [hub].into_iter().chain(members).filter_map(|command| command.outcome().ok()) {
                eprintln!("{}", String::from_utf8_lossy(&listing));
            }
        }
        if env::var_os("KEEP").is_none() {
            delete_namespace(SITES[0], &self.namespace);
        }
    }
}

/// One Workflow of a tenant.
pub struct Run<'a> {
    tenant: &'a Tenant,
    pub name: String,
}

impl Run<'_> {
    /// `kubectl VERB workflow NAME ARGUMENTS`.
    pub fn kubectl(&self, verb: &str, arguments: &str) -> Cmd {
        self.tenant.kubectl(&format!("{verb} workflows.stowage.dev {} {arguments}", self.name))
    }

    #[track_caller]
    pub fn status(&self) -> WorkflowStatus {
        let path = format!("namespaces/{}/workflows/{}", self.tenant.namespace, self.name);
        let status = resource(SITES[0], &path)["status"].take();
        serde_json::from_value::<Option<_>>(status).unwrap().unwrap_or_default()
    }

    /// The first status for which `condition` holds. Fails at once if the run ends without one.
    #[track_caller]
    pub fn wait(&self, what: &str, condition: impl Fn(&WorkflowStatus) -> bool) -> WorkflowStatus {
        let status = eventually(&format!("{}: {what}", self.name), || {
            Some(self.status())
                .filter(|status| condition(status) || status.phase.is_some_and(Phase::is_final))
        });
        assert!(condition(&status), "{} ended without {what}: {status:#?}", self.name);
        status
    }

    #[track_caller]
    pub fn succeeded(&self) -> WorkflowStatus {
        self.wait("success", |status| status.phase == Some(Phase::Succeeded))
    }

    #[track_caller]
    pub fn failed(&self) -> WorkflowStatus {
        self.wait("failure", |status| status.phase == Some(Phase::Failed))
    }

    /// Waits until this many tasks run at once.
    #[track_caller]
    pub fn running(&self, count: u32) -> WorkflowStatus {
        self.wait("running tasks", |status| status.tasks.is_some_and(|tasks| tasks.running >= count))
    }

    /// The messages of the Workflow's Events with this reason.
    pub fn events(&self, reason: &str) -> Vec<String> {
        let selector = format!("--field-selector involvedObject.name={},reason={reason}", self.name);
        let events = self.tenant.kubectl(&format!("get events {selector}")).items();
        events.iter().map(|event| event["message"].as_str().unwrap().to_owned()).collect()
    }

    /// Returns once the Workflow is gone, and so cleaned up.
    #[track_caller]
    pub fn delete(&self) {
        self.kubectl("delete", "--timeout 240s").text();
    }
}
