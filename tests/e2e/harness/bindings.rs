//! TaskBindings written by hand, with the test as their hub.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use stowage::api::{API_VERSION, Failed, Id, Report, labels};

use super::admin::data_center;
use super::{Cmd, SITES, Tenant, create_namespace, delete_namespace, eventually, resource, wait_until};

pub const SITE: &str = SITES[1];
pub const BUSYBOX: &str = "busybox:1.37";

/// One run at one site, in a member namespace of its own.
pub struct Site(pub Tenant);

impl Site {
    pub fn new(name: &str) -> Self {
        Self::of(Tenant::new(name), "baseline")
    }

    pub fn of(tenant: Tenant, level: &str) -> Self {
        let labels = json!({labels::TENANT: tenant.namespace, "pod-security.kubernetes.io/enforce": level});
        create_namespace(
            SITE,
            json!({"name": labels::member_namespace(&tenant.namespace), "labels": labels}),
        );
        Self(tenant)
    }

    pub fn kubectl(&self, arguments: &str) -> Cmd {
        self.0.member(SITE, arguments)
    }

    /// Creates a binding of busybox tasks on a 4-CPU instance. `changes` are merged into its spec.
    pub fn bind(&self, name: &str, tasks: impl IntoIterator<Item = Value>, changes: Value) -> Binding<'_> {
        let storage = data_center(SITE)["spec"]["storage"].take();
        let store = json!({"url": storage["url"], "endpoint": storage["endpoint"], "secret": "storage"});
        let tenant = &self.0.namespace;
        let spec = json!({
            "run": {"uid": tenant, "namespace": tenant, "workflow": "w", "dataCenter": SITE, "store": store},
            "instance": {"name": "i0", "pool": "p", "cpu": "4", "memory": "1Gi"},
            "lanes": {"count": 2, "image": BUSYBOX, "resources": {}},
            "tasks": Vec::from_iter(tasks),
        });
        let manifest = json!({
            "apiVersion": API_VERSION,
            "kind": "TaskBinding",
            "metadata": {"name": name, "labels": {labels::WORKFLOW: "w"}, "finalizers": [labels::FINALIZER]},
            "spec": merged(spec, changes),
        });
        self.kubectl("create --filename -").stdin(manifest.to_string()).text();
        Binding { site: self, name: name.to_owned() }
    }

    /// Lets go the task that waits at a `GATE` in this pod, once that runs.
    #[track_caller]
    pub fn open_gate(&self, pod: &str) {
        wait_until("a lane to enter", || {
            self.kubectl(&format!("exec {pod} -- touch /bin/go")).outcome().is_ok()
        });
    }

    pub fn pods(&self) -> Vec<Value> {
        self.kubectl("get pods").items()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        delete_namespace(SITE, &labels::member_namespace(&self.0.namespace));
    }
}

pub struct Binding<'a> {
    site: &'a Site,
    name: String,
}

impl Binding<'_> {
    pub fn report(&self) -> Report {
        let namespace = labels::member_namespace(&self.site.0.namespace);
        let status =
            resource(SITE, &format!("namespaces/{namespace}/taskbindings/{}", self.name))["status"].take();
        serde_json::from_value::<Option<_>>(status).unwrap().unwrap_or_default()
    }

    #[track_caller]
    pub fn wait(&self, what: &str, condition: impl Fn(&Report) -> bool) -> Report {
        let ended = |report: &Report| condition(report) || report.settled;
        let report = eventually(&format!("{}: {what}", self.name), || Some(self.report()).filter(ended));
        assert!(condition(&report), "{} settled without {what}: {report:#?}", self.name);
        report
    }

    #[track_caller]
    pub fn settled(&self) -> Report {
        self.wait("an end", |report| report.settled)
    }

    /// Waits until exactly these tasks are done, and none has failed.
    #[track_caller]
    pub fn succeeds(&self, tasks: impl IntoIterator<Item = Id>) -> Report {
        let report = self.wait("an end", |report| report.settled || !report.failed.is_empty());
        assert_eq!(report.failed, []);
        assert_eq!(done(&report), tasks.into_iter().collect());
        assert_eq!(report.done.len(), done(&report).len());
        report
    }

    /// Changes the orders, and waits until they are in force.
    #[track_caller]
    pub fn order(&self, orders: Value) -> Report {
        let patch =
            self.site.kubectl(&format!("patch taskbinding {} --type merge --output json --patch", self.name));
        let patched = patch.arg(json!({"spec": {"orders": orders}}).to_string()).json();
        let generation = patched["metadata"]["generation"].as_i64().unwrap();
        let in_force = |report: &Report| report.observed_generation == generation;
        eventually("the orders to be in force", || Some(self.report()).filter(in_force))
    }
}

pub fn merged(mut base: Value, changes: Value) -> Value {
    let (Value::Object(fields), Value::Object(changed)) = (&mut base, changes.clone()) else {
        return changes;
    };
    for (name, change) in changed {
        let field = fields.entry(name).or_insert(Value::Null);
        *field = merged(field.take(), change);
    }
    base
}

/// A shell task. It reads the outputs of the tasks in `reads` as `/stowage/in/ID`.
pub fn task(id: Id, reads: &[Id], script: &str) -> Value {
    let inputs: Vec<_> = reads.iter().map(|id| json!({"id": id, "name": id.to_string()})).collect();
    json!({"id": id, "name": format!("t{id}"), "rank": id, "command": ["sh", "-exc", script], "inputs": inputs})
}

/// A shell task that also writes `/stowage/out/o`.
pub fn producer(id: Id, reads: &[Id], script: &str) -> Value {
    merged(task(id, reads, script), json!({"outputs": [{"id": id, "name": "o"}]}))
}

pub fn done(report: &Report) -> BTreeSet<Id> {
    report.done.iter().map(|done| done.id).collect()
}

#[track_caller]
pub fn failure(report: &Report, id: Id) -> &Failed {
    report
        .failed
        .iter()
        .find(|failed| failed.id == id)
        .unwrap_or_else(|| panic!("{id} did not fail: {report:#?}"))
}

pub fn retries(report: &Report) -> Vec<(&str, u32)> {
    report.retries.iter().map(|(reason, count)| (reason.as_str(), *count)).collect()
}
