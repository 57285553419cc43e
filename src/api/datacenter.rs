//! DataCenter: one Kubernetes cluster and one object store.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, Duration, Failures, Quantity, is_default};

/// Where the site is, what it can run and store, and how it is linked to the others.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[kube(
    group = "stowage.dev",
    version = "v1alpha1",
    kind = "DataCenter",
    shortname = "sdc",
    category = "stowage"
)]
#[kube(status = "DataCenterStatus", derive = "PartialEq")]
#[kube(doc = "A site where tasks run and data is stored: one Kubernetes cluster and one object store.")]
#[kube(printcolumn(name = "Provider", type_ = "string", json_path = ".spec.provider"))]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].status"
))]
#[kube(printcolumn(
    name = "Reason",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].reason"
))]
#[kube(printcolumn(name = "Storage", type_ = "string", json_path = ".spec.storage.url"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct DataCenterSpec {
    /// The CloudProvider whose prices apply here.
    #[schemars(length(min = 1, max = 253))]
    pub provider: String,
    /// How the hub reaches the cluster. If left out, it is the hub's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Cluster>,
    /// The site's object store.
    pub storage: Storage,
    /// The groups of nodes that tasks can run on. With none, the site only stores data.
    #[schemars(length(max = 2000))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<Pool>,
    /// The speed of one copy, in Mbit/s. A link gets the lower of its two ends. Defaults to 1000.
    #[schemars(range(min = 0.000001), extend("exclusiveMinimum" = true))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bandwidth_mbps: Option<f64>,
    /// The speed of all copies together, each way, in Mbit/s. Unlimited if left out.
    #[schemars(range(min = 0.000001), extend("exclusiveMinimum" = true))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uplink_mbps: Option<f64>,
    /// Speeds and prices of copies to particular sites, in place of the defaults.
    #[schemars(length(max = 2000), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["to"]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
    /// The only namespaces whose Workflows may use this site. If left out, all may.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Vec<String>>,
    /// Plan no new tasks here. The site's data can still be read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cordon: bool,
    /// As `cordon`, and also move the tasks of live runs that have not started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drain: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Cluster {
    /// A Secret in the hub's namespace, with the member's kubeconfig under the key `kubeconfig`.
    /// `stowage join` makes it.
    pub kubeconfig_secret_ref: LocalRef,
}

/// An object in a namespace that the context implies.
#[derive(Eq, PartialOrd, Ord, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LocalRef {
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.secretRef) && has(self.workloadIdentity) && self.workloadIdentity)",
    "message": "set secretRef or workloadIdentity, not both",
}]))]
pub struct Storage {
    /// The bucket and prefix, as `s3://`, `gs://` or `az://`. A namespace's data lies under
    /// `<url>/<namespace>/`.
    #[schemars(length(max = 1024), pattern(r"^(s3|gs|az)://[^/]+"))]
    pub url: String,
    /// The store's address within this site, if it is not the provider's public one.
    #[schemars(length(max = 1024), pattern(r"^https?://"))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// The store's address for other sites, if it differs from `endpoint`.
    #[schemars(length(max = 1024), pattern(r"^https?://"))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_endpoint: Option<String>,
    /// The region of an S3 bucket. Defaults to us-east-1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The Secret with the store's credentials, in the namespace of this site's agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<LocalRef>,
    /// Use the cloud identity of the agent's service account in place of a Secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workload_identity: bool,
    /// The most that runs may store here at once. Unlimited if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capacity: Option<Quantity>,
    /// The speed between the store and an instance, in Mbit/s. If left out, staging takes no time.
    #[schemars(range(min = 0.000001), extend("exclusiveMinimum" = true))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bandwidth_mbps: Option<f64>,
    /// The price of storing one GiB for a month, in place of the provider's.
    #[serde(rename = "pricePerGiBMonth")]
    #[schemars(range(min = 0))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price_per_gib_month: Option<f64>,
    /// Existing buckets at this site that a dataset's `url` may name.
    #[schemars(length(max = 1000))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Grant>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Grant {
    /// The bucket or prefix that is granted.
    #[schemars(length(max = 1024), pattern(r"^(s3|gs|az)://[^/]+"))]
    pub url: String,
    /// The namespaces whose Workflows may use it.
    pub namespaces: Vec<String>,
    /// Whether results may be written there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub writable: bool,
    /// Where sources under it may be copied. No Workflow can lift this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub residency: Option<Residency>,
}

/// Selects the DataCenters that may hold some data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Residency {
    /// Labels that a DataCenter must all have. With none, every DataCenter qualifies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub match_labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Pool {
    /// Unique within the DataCenter. Defaults to `instanceType`.
    #[schemars(length(min = 1, max = 253))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// One of the provider's instance types.
    #[schemars(length(min = 1, max = 253))]
    pub instance_type: String,
    /// The most instances that may be leased at once.
    pub max_instances: u32,
    /// In place of the instance type's `cpu`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Quantity>,
    /// In place of the instance type's `memory`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Quantity>,
    /// In place of the instance type's `extendedResources`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extended_resources: Option<super::ExtendedResources>,
    /// In place of the instance type's `disk`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk: Option<Quantity>,
    /// In place of the instance type's `speed`.
    #[schemars(range(min = 0.000001), extend("exclusiveMinimum" = true))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speed: Option<f64>,
    /// In place of the instance type's `pricePerHour`.
    #[schemars(range(min = 0))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price_per_hour: Option<f64>,
    /// In place of the instance type's `failures`. This is how spot capacity is described.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failures: Option<Failures>,
    /// Billed before an instance's first task. Defaults to 0s.
    #[serde(default, skip_serializing_if = "is_default")]
    pub startup_time: Duration,
    /// Billed after an instance's last task, until the autoscaler removes the node. Defaults to 0s.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle_time: Duration,
    /// Selects the pool's nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_selector: BTreeMap<String, String>,
    /// Given to the pods that run in this pool.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// Given to the pods that run in this pool.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_annotations: BTreeMap<String, String>,
}

impl DataCenterSpec {
    pub fn is_open_to(&self, namespace: &str) -> bool {
        self.namespaces.as_ref().is_none_or(|names| names.iter().any(|name| name == namespace))
    }
}

impl Pool {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.instance_type)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Link {
    /// The DataCenter that receives the copies. The other direction is set there.
    #[schemars(length(min = 1, max = 253))]
    pub to: String,
    /// The speed of one copy, in Mbit/s.
    #[schemars(range(min = 0.000001), extend("exclusiveMinimum" = true))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bandwidth_mbps: Option<f64>,
    /// The whole price of one GiB.
    #[serde(rename = "pricePerGiB")]
    #[schemars(range(min = 0))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price_per_gib: Option<f64>,
}

/// The site's health, as the hub sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DataCenterStatus {
    /// `Ready` says whether the cluster, its agent and its store all answer. `PoolsFit` says whether the
    /// pools' nodes are as large as stated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// The version of the site's agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_version: Option<String>,
    /// What running here has taken lately. New Workflows are planned with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub measured: Measured,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Measured {
    /// From asking for an instance's first pod until it can run a task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_start: Option<Duration>,
    /// How much longer than its program a task holds its lane.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_overhead: Option<Duration>,
    /// The speed of one large copy to this site, in Mbit/s, by the DataCenter that it comes from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inbound_mbps: BTreeMap<String, f64>,
}
