//! What a Workflow reports. Its size does not depend on the size of the graph.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, TaskFailure, is_default};

/// How the run is going and what it has cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkflowStatus {
    /// Where the run stands. It ends as `Succeeded`, `Failed` or `Cancelled`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// What the run is waiting for, or why it ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// Succeeded tasks out of all, such as `3/10`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: String,
    /// How many tasks are in each state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tasks: Option<TaskCounts>,
    /// What the plan predicts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanSummary>,
    /// What has been metered so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<CostSummary>,
    /// The costs as `kubectl get` shows them. Programs should read `plan.cost` and `cost`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub columns: CostColumns,
    /// How a run that is under way is expected to end, at the speeds measured so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forecast: Option<ForecastSummary>,
    /// The first few tasks that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<TaskFailure>,
    /// The first few results that were delivered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<DeliveredResult>,
    /// When the Workflow was admitted. The deadline counts from here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When the run ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The value of the annotation `stowage.dev/retry` that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_retry: String,
    /// `Planned`, `Succeeded` and `Failed`; with a deadline, also `DeadlineAtRisk`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Planning,
    Running,
    Suspended,
    Succeeded,
    Failed,
    Cancelled,
}

impl Phase {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

#[derive(Copy, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskCounts {
    /// All tasks of the Workflow.
    pub total: u32,
    /// Tasks that are running now.
    pub running: u32,
    /// Tasks whose outputs are committed.
    pub succeeded: u32,
    /// Those of the succeeded tasks that did not run, because an earlier run's outputs were reused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reused: u32,
    /// Tasks that failed and have no retries left.
    pub failed: u32,
    /// Tasks that will not run, because one that they depend on failed.
    pub skipped: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlanSummary {
    /// The strategy that made the plan.
    pub strategy: String,
    /// The planned cost of the whole run.
    pub cost: CostSummary,
    /// The planned time from admission until all results have arrived.
    pub makespan: Duration,
    /// The share of the cost, from 0 to 1, that rests on sizes and runtimes that were left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guessed_share: f64,
    /// How many times the rest of the run was planned again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replans: u32,
}

#[derive(Copy, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CostSummary {
    /// Leases of instances.
    pub compute: f64,
    /// Copies between DataCenters.
    pub transfer: f64,
    /// Datasets kept in stores during the run.
    pub storage: f64,
    /// The sum of the three.
    pub total: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CostColumns {
    /// `plan.cost.total`, rounded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned: Option<String>,
    /// `cost.total`, rounded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metered: Option<String>,
}

#[derive(Copy, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ForecastSummary {
    /// The cost of the whole run.
    pub cost: f64,
    /// The time from admission until all results have arrived.
    pub makespan: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeliveredResult {
    /// The dataset's name.
    pub dataset: String,
    /// The DataCenter that holds it.
    pub data_center: String,
    /// The object, or for a directory the prefix.
    pub url: String,
}

/// Standard conditions, one of each type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.type_ == kind)
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.get(kind).is_some_and(|condition| condition.status == "True")
    }

    /// Adds or replaces a condition. Its transition time moves only with its status.
    pub fn set(&mut self, mut new: Condition) {
        match self.0.iter_mut().find(|old| old.type_ == new.type_) {
            Some(old) => {
                if old.status == new.status {
                    new.last_transition_time = old.last_transition_time.clone();
                }
                *old = new;
            }
            None => self.0.push(new),
        }
    }
}
