//! TaskBinding: a batch of tasks, bound to a DataCenter, a pool and a planned instance.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Duration, EnvVar, ExtendedResources, Id, LocalRef, Orders, Quantity, Report, Resources, RunRef,
    SecurityContext, is_default,
};

/// Stowage's own binary, as every lane has it.
pub const RUNNER: &str = "/stowage/tools/stowage";
/// The command of a task that splits its input. It writes the part that its nth argument names as its nth output.
pub const SPLIT: [&str; 4] = [RUNNER, "worker", "split", "--"];

/// Tasks that can share containers, and the instance that they run on.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "stowage.dev", version = "v1alpha1", kind = "TaskBinding", namespaced, category = "stowage")]
#[kube(status = "Report", derive = "PartialEq")]
#[kube(doc = "A batch of a Workflow's tasks. The hub writes it, and the site's agent runs it in pods.")]
#[kube(printcolumn(name = "Workflow", type_ = "string", json_path = ".spec.run.workflow"))]
#[kube(printcolumn(name = "Pool", type_ = "string", json_path = ".spec.instance.pool"))]
#[kube(printcolumn(name = "Instance", type_ = "string", json_path = ".spec.instance.name"))]
#[kube(printcolumn(name = "Progress", type_ = "string", json_path = ".status.progress"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Obstacle", type_ = "string", json_path = ".status.obstacle", priority = "1"))]
pub struct TaskBindingSpec {
    /// The run and the site.
    pub run: RunRef,
    /// The planned instance. Bindings that name the same one share its room.
    pub instance: BoundInstance,
    /// The containers that the tasks run in.
    pub lanes: Lanes,
    /// In planned order. A task starts when it is not held, its inputs are at this site, and its `after` have
    /// committed here. A task in two bindings has a backup: the first to commit wins.
    #[schemars(length(max = super::BATCH_LIMIT))]
    pub tasks: Vec<BoundTask>,
    /// What the hub wants now.
    #[serde(default)]
    pub orders: Orders,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BoundInstance {
    /// Unique within the run, and usable in a label.
    pub name: String,
    /// The pool's name.
    pub pool: String,
    /// The most CPU that the instance's pods may request together.
    pub cpu: Quantity,
    /// The most memory that they may request together.
    pub memory: Quantity,
    /// The most devices that they may request together.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extended_resources: ExtendedResources,
    /// The scratch space that they may use together. Unlimited if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk: Option<Quantity>,
    /// How long a node of the pool takes to come up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub startup_time: Duration,
    /// A pod that has had nothing to run for this long exits, and the next starts when a task can. If left out,
    /// it waits without limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patience: Option<Duration>,
    /// The pool's node selector.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_selector: BTreeMap<String, String>,
    /// The pool's tolerations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// The pool's pod annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_annotations: BTreeMap<String, String>,
}

/// A lane is a container of the user's image that runs one task at a time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lanes {
    /// The most lanes that are worth running at once.
    pub count: u32,
    /// The tasks' image.
    pub image: String,
    /// The requests and limits of each lane.
    pub resources: Resources,
    /// The devices of each lane.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extended_resources: ExtendedResources,
    /// The ephemeral storage that a pod requests: what the datasets of its largest task are known to take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scratch: Option<Quantity>,
    /// Whom the tasks run as.
    #[serde(default, skip_serializing_if = "is_default")]
    pub security_context: SecurityContext,
    /// Variables that come from Secrets and ConfigMaps, by the names of their copies in this namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<EnvVar>,
    /// Secrets in this namespace with which to pull the image.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<LocalRef>,
    /// Each attempt gets a fresh container. Tasks with no command always have this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub isolate: bool,
    /// Whether the hub wants the digest of `image`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_check: Option<ImageCheck>,
}

/// `Report`: tell the digest that the pods run. `LookUp`: run no task, and tell the digest that the tag names now.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ImageCheck {
    Report,
    LookUp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BoundTask {
    /// The task's id in this run.
    pub id: Id,
    /// The task's name in the Workflow.
    pub name: String,
    /// Its place in the plan. Of an instance's tasks that could start, the lowest goes first.
    pub rank: u32,
    /// The program and its arguments. If empty, the image's entrypoint runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// Further arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// Variables with plain values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// The working directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub working_dir: Option<String>,
    /// What appears under `/stowage/in`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Mount>,
    /// What is taken from `/stowage/out`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<Mount>,
    /// Where inputs are also linked, and where outputs are copied from, by their names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paths: BTreeMap<String, String>,
    /// Variables that hold the content of an input, each with that input's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: BTreeMap<String, String>,
    /// Patterns over its outputs, such as `shards/*.csv`, whose items are reported when it is done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lists: Vec<String>,
    /// Tasks at this site that must commit first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Id>,
    /// How many times the task runs again after a failure of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u32,
    /// How long it should take on this pool, if that is known and not guessed. It tells how many lanes pay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Duration>,
    /// The longest that one attempt may run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
}

/// A dataset as a task sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    /// The dataset's id in this run.
    pub id: Id,
    /// Its file name. That of an input may be a relative path.
    pub name: String,
}
