//! Query and TaskLog: short-lived questions, whose answers come page by page in their status.
//!
//! They are two kinds because the hub's cluster may also be a member: a tenant can ask the hub, and only a hub
//! can ask an agent.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Id, is_default};

/// What the command line wants to know.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "stowage.dev", version = "v1alpha1", kind = "Query", plural = "queries", namespaced)]
#[kube(status = "Page", doc = "A question from the stowage command to the hub, about its own namespace.")]
pub struct QuerySpec {
    /// What is asked for.
    pub topic: Topic,
    /// For a run or a log: the Workflow's name.
    #[schemars(length(max = 253))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub workflow: String,
    /// For a log: the task's name.
    #[schemars(length(max = 253))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: String,
    /// For a log: which of the task's output.
    #[serde(default)]
    pub attempt: Attempt,
    /// The page of the answer that is wanted. Raise it by one after each.
    #[serde(default)]
    pub page: u32,
}

/// `Sites`: the DataCenters that are open to the namespace, and their prices. `Run`: a Workflow's plan, and what
/// happened. `Log`: a task's output. `Costs`: the cost of the namespace's runs. `AllCosts`: that of every
/// namespace's, which is answered only in the hub's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Topic {
    #[default]
    Sites,
    Run,
    Log,
    Costs,
    AllCosts,
}

/// `Latest`: the newest attempt, as far as it has come. `Previous`: the one before. `Follow`: the newest and all
/// later ones, until the task ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Attempt {
    #[default]
    Latest,
    Previous,
    Follow,
}

/// Which task's output a hub wants.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "stowage.dev", version = "v1alpha1", kind = "TaskLog", namespaced)]
#[kube(status = "Page", doc = "A question from the hub to a site's agent, for the output of one task.")]
pub struct TaskLogSpec {
    /// A TaskBinding in this namespace.
    pub binding: String,
    /// The id of one of its tasks.
    pub task: Id,
    /// Which of the task's output.
    #[serde(default)]
    pub attempt: Attempt,
    /// The page of the answer that is wanted. Raise it by one after each.
    #[serde(default)]
    pub page: u32,
}

/// One page of an answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    /// Counted from 0.
    pub number: u32,
    /// The next bytes of the answer, compressed with zstd, in base64. There may be none yet.
    pub data: String,
    /// No page follows.
    pub last: bool,
    /// Why the answer ends early, or empty.
    pub error: String,
}
