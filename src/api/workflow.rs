//! Workflow: tasks, the datasets between them, and a goal.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, ValidationRule,
};
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Duration, ExtendedResources, List, LocalRef, Packed, Quantity, Residency, TaskDefaults, WorkflowStatus,
    is_default,
};

/// What to run, on what data, and to what end.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[kube(group = "stowage.dev", version = "v1alpha1", kind = "Workflow", namespaced, shortname = "swf")]
#[kube(category = "stowage", status = "WorkflowStatus", derive = "PartialEq")]
#[kube(
    doc = "A graph of tasks and datasets, run across DataCenters for the least money within its deadline."
)]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Progress", type_ = "string", json_path = ".status.progress"))]
#[kube(printcolumn(name = "Planned", type_ = "string", json_path = ".status.columns.planned"))]
#[kube(printcolumn(name = "Metered", type_ = "string", json_path = ".status.columns.metered"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1"))]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.tasks) || has(self.packed)",
    "message": "a Workflow needs at least one task",
    "fieldPath": ".tasks",
    "reason": "FieldValueRequired",
}]))]
pub struct WorkflowSpec {
    /// What to minimise, and within which limits. It may be changed during a run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub goal: Goal,
    /// The planning strategy. Defaults to `auto`.
    #[schemars(length(max = 63))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strategy: Option<String>,
    /// Settings of the strategy, by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strategy_parameters: BTreeMap<String, f64>,
    /// Seeds the strategy's random choices. Defaults to 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seed: u32,
    /// Stop everything when a task fails. By default, the tasks that do not depend on it finish first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fail_fast: bool,
    /// Start no more tasks until this is unset. Running tasks finish, and their work is kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// When runs wait for instances or storage, a higher priority goes first, then the older run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i32,
    /// Delete the Workflow this long after it has ended, however it ended. Its results stay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_after_finished: Option<Duration>,
    /// Reuse the outputs of tasks that ran in this namespace within this time, and keep this run's for as long after
    /// it has ended, even if the Workflow is deleted. It may be changed later: `0s` frees all that the run keeps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_for: Option<Duration>,
    /// Values by name: `{{name}}` in tasks and datasets, and `$name` in scripts. `--parameter` sets them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: BTreeMap<String, String>,
    /// What tasks and datasets fan out over, by name. An item is `{{name}}`, and a cell `{{name.column}}`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lists: BTreeMap<String, List>,
    /// What every task has, unless it or its template states otherwise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: TaskDefaults,
    /// Tasks that do not run, but that others build on with `template`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub templates: Vec<Task>,
    /// Sources, results and estimates. A dataset that tasks only pass on needs no entry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub datasets: Vec<Dataset>,
    /// The work. A task starts once its inputs exist and the tasks in `after` have ended.
    #[schemars(length(min = 1))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<Task>,
    /// In place of `tasks`, `datasets` and `lists`, where those are too large for etcd.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packed: Option<Packed>,
}

/// The fields of the spec that a run cannot follow once it has a plan.
const FIXED_FIELDS: [&str; 10] = [
    "tasks",
    "packed",
    "datasets",
    "parameters",
    "lists",
    "defaults",
    "templates",
    "strategy",
    "strategyParameters",
    "seed",
];

/// The definition, with the rules that span spec and status.
pub(super) fn crd() -> CustomResourceDefinition {
    let rules = FIXED_FIELDS.map(|field| ValidationRule {
        // Written with has(), since the API server cannot bound the cost of comparing optional values.
        rule: format!(
            "!has(oldSelf.status) || !has(oldSelf.status.plan) || (has(self.spec.{field}) && has(oldSelf.spec.{field}) \
             ? self.spec.{field} == oldSelf.spec.{field} : has(self.spec.{field}) == has(oldSelf.spec.{field}))"
        ),
        message: Some(format!("spec.{field} cannot change once the run has started; create a new Workflow")),
        ..ValidationRule::default()
    });
    let mut crd = Workflow::crd();
    let schemas = crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut());
    for schema in schemas.filter_map(|schema| schema.open_api_v3_schema.as_mut()) {
        schema.x_kubernetes_validations = Some(rules.to_vec());
    }
    crd
}

#[derive(Copy, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Goal {
    /// `Cost` (the default) or `Time`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub minimize: Objective,
    /// The time within which all results must have arrived, counted from admission.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Duration>,
    /// The most that the run may cost.
    #[schemars(range(min = 0))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<f64>,
    /// The least chance that every task succeeds with no retry, given the pools' `failures`.
    #[schemars(range(min = 0, max = 1))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reliability: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Objective {
    #[default]
    Cost,
    Time,
}

/// One file or one directory tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Dataset {
    /// The name under `/stowage/in` and `/stowage/out`. It must be usable as a file name. If it refers to lists,
    /// the entry stands for one dataset for each item.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// An estimate. A source's size is looked up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Quantity>,
    /// Where the dataset already lies. Stowage never writes or deletes it there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// Where the dataset is delivered as plain objects, which outlive the Workflow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination: Option<Destination>,
    /// The dataset never leaves its source's DataCenter, or for a result its destination's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pinned: bool,
    /// For a source: keep its copies in other DataCenters this long after the run, for later Workflows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_for: Option<Duration>,
    /// Where the dataset may be. An output inherits that of its task's inputs, unless it states its own;
    /// `{}` releases it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub residency: Option<Residency>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Source {
    /// The DataCenter whose store holds the dataset.
    #[schemars(length(min = 1, max = 253))]
    pub data_center: String,
    /// An object or a prefix under `<storage.url>/<namespace>/`. Set this or `url`.
    #[schemars(length(max = 1024))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// An object or a prefix under one of the DataCenter's grants. Set this or `path`.
    #[schemars(length(max = 1024))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Destination {
    /// The DataCenter whose store receives the result.
    #[schemars(length(min = 1, max = 253))]
    pub data_center: String,
    /// An object or a prefix under `<storage.url>/<namespace>/`. With neither this nor `url`, the result
    /// goes under `results/` there.
    #[schemars(length(max = 1024))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// An object or a prefix under one of the DataCenter's writable grants.
    #[schemars(length(max = 1024))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Replace what is there. By default a destination that is taken refuses the Workflow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overwrite: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Task {
    /// Any text, unique within the Workflow.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Makes one task, named `name[item]`, for each item of these lists, or each value of a `list.column`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub for_each: Vec<String>,
    /// The entry of `spec.templates` that gives the fields which this task leaves out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// Parameters for this task alone. In a template, their defaults.
    #[serde(default, skip_serializing_if = "is_default")]
    pub with: BTreeMap<String, String>,
    /// An estimate, at speed 1 and with the CPUs requested.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Duration>,
    /// The datasets that appear at `/stowage/in/<name>`, read-only. `dataset/path` takes one part of a directory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<String>,
    /// The datasets that the task writes to `/stowage/out/<name>`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
    /// Paths of the task's own choosing, by dataset: an input is linked there, and an output is copied from there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paths: BTreeMap<String, String>,
    /// Tasks that must end first, though they pass no data to this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// The CPU and memory that the task needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Resources,
    /// GPUs and other devices that the task needs to itself, such as `nvidia.com/gpu: 1`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extended_resources: ExtendedResources,
    /// The task runs only in DataCenters with these labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_center_selector: Option<Residency>,
    /// The same inputs always give the same bytes, so the task may run in two DataCenters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deterministic: Option<bool>,
    /// `false` runs the task, and all that depends on it, every time, in spite of `spec.cacheFor`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache: Option<bool>,
    /// The container image. A task needs one to run, but not to be planned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The program and its arguments, passed byte for byte. Without it, the image's entrypoint runs in a
    /// container of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// A program for `sh -eu`, or the last word of `command` if there is one. Values reach it as variables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    /// Further arguments, after `command` or the image's entrypoint.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// Environment variables, passed byte for byte.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<EnvVar>,
    /// The working directory. Defaults to the image's, or to an empty directory if that is `/`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub working_dir: Option<String>,
    /// Secrets in the Workflow's namespace with which to pull the image.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<LocalRef>,
    /// Whom the task runs as, in place of its image's user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub security_context: Option<SecurityContext>,
    /// Run in a fresh container, in place of one that other tasks of this Workflow have used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub isolate: Option<bool>,
    /// How many times to run the task again after it fails. Lost pods and nodes do not count.
    #[schemars(range(max = 100))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
    /// An attempt that takes longer is killed, and counts as a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
}

impl Task {
    /// Whether each attempt needs a container of its own. Between tasks, a shared one is cleared only in part.
    pub fn is_isolated(&self) -> bool {
        let is_cleared = |path: &String| path.starts_with("/tmp/") || path.starts_with("/stowage/work/");
        self.isolate == Some(true) || self.command.is_empty() || !self.paths.values().all(is_cleared)
    }

    /// The variables that hold the content of an input, each with that input.
    pub fn values(&self) -> impl Iterator<Item = (&String, &String)> {
        self.env
            .iter()
            .filter_map(|variable| Some((&variable.name, variable.value_from.as_ref()?.dataset.as_ref()?)))
    }
}

#[derive(Copy, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Resources {
    /// What is set aside for the task. Defaults to 1 CPU and no memory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: ResourceAmounts,
    /// What the task cannot exceed. Unlimited by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: ResourceAmounts,
}

#[derive(Copy, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ResourceAmounts {
    /// CPUs, such as 2, 0.5 or 500m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Quantity>,
    /// Memory, such as 16Gi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Quantity>,
}

/// The fields of a container's that can grant no privilege.
#[derive(
    Eq, PartialOrd, Ord, Hash, Copy, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SecurityContext {
    /// The user's number.
    #[schemars(range(max = 2147483647))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_as_user: Option<u32>,
    /// The group's number.
    #[schemars(range(max = 2147483647))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_as_group: Option<u32>,
    /// Only `/tmp`, `/dev/shm`, `/stowage/out` and `/stowage/work` can be written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only_root_filesystem: bool,
}

#[derive(Eq, PartialOrd, Ord, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EnvVar {
    /// The variable's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Its value. `$(NAME)` is not expanded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// Takes the value from a Secret or a ConfigMap in the Workflow's namespace, or from an input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_from: Option<EnvSource>,
}

#[derive(Eq, PartialOrd, Ord, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EnvSource {
    /// A key of a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_key_ref: Option<KeyRef>,
    /// A key of a ConfigMap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
    /// One of the task's inputs: a file of up to 64 KiB, less one final newline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dataset: Option<String>,
}

impl EnvSource {
    /// Every name and key in it.
    pub fn names_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let keys = self.secret_key_ref.iter_mut().chain(&mut self.config_map_key_ref);
        keys.flat_map(|key| [&mut key.name, &mut key.key]).chain(&mut self.dataset)
    }
}

#[derive(Eq, PartialOrd, Ord, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KeyRef {
    /// The object's name.
    pub name: String,
    /// The key within it.
    pub key: String,
}
