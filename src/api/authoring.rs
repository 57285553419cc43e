//! The parts of a Workflow that stand for many tasks at once. `model::expand` writes them out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, EnvVar, LocalRef, Residency, Resources, SecurityContext, is_default};

/// Items to fan out over. Set one of `values`, `range`, `sheet` and `files`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct List {
    /// The items themselves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// Whole numbers, with both ends, such as `1..100` or `1..{{shards}}`. `001..100` pads them with zeros.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<String>,
    /// CSV or TSV: a row that names the columns, then one for each item. `--sheet` reads it from a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    /// A source or an output, and a path in it with one `*`, such as `reads/*.fq`. An item is what the `*` matches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<String>,
    /// Take only this many items, from the start. `stowage submit --limit` sets it.
    #[schemars(range(min = 1))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
}

/// What every task has, unless it or its template states otherwise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TaskDefaults {
    /// The container image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// An estimate, at speed 1 and with the CPUs requested.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Duration>,
    /// CPU and memory. A task overrides each amount on its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Resources,
    /// Environment variables. A task overrides each by its name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<EnvVar>,
    /// The working directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub working_dir: Option<String>,
    /// Secrets in the Workflow's namespace with which to pull images.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<LocalRef>,
    /// Whom tasks run as, in place of their image's user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub security_context: Option<SecurityContext>,
    /// Tasks run only in DataCenters with these labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_center_selector: Option<Residency>,
    /// How many times to run a task again after it fails.
    #[schemars(range(max = 100))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
    /// An attempt that takes longer is killed, and counts as a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
}
