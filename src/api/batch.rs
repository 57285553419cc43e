//! What TaskBinding and DatasetReplica share. Each is a batch of one run's work at one site.
//!
//! The hub steers a batch through its [`Orders`]. The agent's status is cumulative, so the newest one
//! tells everything, and a hub that missed or repeats an update loses nothing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Id, IdSet, LocalRef, Measured, Storage, is_default};

/// The most tasks or datasets in one batch.
pub const BATCH_LIMIT: usize = 1000;

/// A run at one site. Batches with the same `uid` and `dataCenter` share their datasets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunRef {
    /// The Workflow's UID.
    pub uid: String,
    /// The Workflow's namespace on the hub.
    pub namespace: String,
    /// The Workflow's name.
    pub workflow: String,
    /// This site.
    pub data_center: String,
    /// This site's store.
    pub store: StoreRef,
}

/// How an agent reaches its store. It names credentials and never holds them.
#[derive(Eq, Hash, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoreRef {
    /// The DataCenter's `storage.url`.
    pub url: String,
    /// The DataCenter's `storage.endpoint`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// The DataCenter's `storage.externalEndpoint`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_endpoint: Option<String>,
    /// The DataCenter's `storage.region`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The Secret with the credentials, in the agent's namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// The DataCenter's `storage.workloadIdentity`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workload_identity: bool,
}

impl From<&Storage> for StoreRef {
    fn from(storage: &Storage) -> Self {
        Self {
            url: storage.url.clone(),
            endpoint: storage.endpoint.clone(),
            external_endpoint: storage.external_endpoint.clone(),
            region: storage.region.clone(),
            secret: storage.secret_ref.as_ref().map(|LocalRef { name }| name.clone()),
            workload_identity: storage.workload_identity,
        }
    }
}

/// The only part of a batch's spec that changes. Items are a TaskBinding's tasks, or a DatasetReplica's
/// datasets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.serial >= oldSelf.serial",
    "message": "these orders are older than those in force",
}]))]
pub struct Orders {
    /// Grows with every change, so that a delayed write cannot bring older orders back.
    #[serde(default)]
    pub serial: u64,
    /// Items that may not start yet. One that has started goes on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: IdSet,
    /// Items that are no longer wanted. One that has started is stopped, and one that is done stays done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revoked: IdSet,
    /// Datasets that this batch stored and that nothing here needs any more. They are deleted, and one that
    /// arrives later is deleted at once. Sources and results are never deleted, and only stop being metered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub released: IdSet,
    /// For a copy: where the origin offers its datasets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offer: Option<Offer>,
}

/// Expiring access to the datasets that a site offers to one other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    /// A signed URL of the newest page of the offer, which leads to the earlier ones.
    pub url: String,
    /// Grows with every new page.
    pub sequence: u64,
}

/// What a batch has done so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(oldSelf.sequence) || (has(self.sequence) && self.sequence >= oldSelf.sequence)",
    "message": "this report is older than the one in force",
}]))]
pub struct Report {
    /// The generation of the spec whose orders are in force.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Grows with every report on this batch, across restarts of the agent too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sequence: u64,
    /// When the report was made, in Unix milliseconds on the agent's clock. `usage` is counted up to then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reported_at: i64,
    /// Every item is done, failed or revoked, the batch has no pod, and what was released is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settled: bool,
    /// Done items out of all, such as `3/10`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: String,
    /// Items that have started and are not yet done, failed or waiting for a retry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub running: IdSet,
    /// Items that are done, each once. A task is done when its outputs are committed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub done: Vec<Done>,
    /// Items that failed for good, each once. Only the first few carry a message.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<Failed>,
    /// Datasets at this site that the batch needed, and found missing or damaged. Their readers wait.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost: IdSet,
    /// What is in the way, such as an image that cannot be pulled or a store that does not answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
    /// The obstacle keeps a pod from starting, and the agent gives that up in time. Any other it waits out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub obstacle_expires: bool,
    /// How many attempts were repeated, by reason.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: std::collections::BTreeMap<String, u32>,
    /// What the batch has used, failed attempts included.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// For a binding: what its pods and tasks took beyond their programs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub measured: Measured,
    /// For an offer: where the receiving site finds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offer: Option<Offer>,
    /// For a binding with `imageCheck`: the digests of its pods' image. An empty one stands for a pod that never told.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: std::collections::BTreeSet<String>,
    /// For a probe: the agent's version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_version: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Done {
    /// The task or dataset.
    pub id: Id,
    /// When the successful attempt began, staging included, in Unix milliseconds on the agent's clock.
    pub start: i64,
    /// When it was committed, likewise.
    pub end: i64,
    /// In bytes: the task's outputs in their order, or the dataset.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<u64>,
    /// The items of each of the task's `lists`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lists: Vec<Vec<String>>,
    /// For a source: changes whenever any of its objects does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failed {
    /// The task or dataset.
    pub id: Id,
    /// The kind of failure.
    pub reason: FailureReason,
    /// The program's exit code, or 128 plus the signal that killed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// How many attempts counted against the task's retries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// The cause, in a sentence.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// The end of the task's output.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_lines: String,
}

/// `Error`: the program exited with another code than 0. `OutOfMemory`, `Timeout`: it was killed.
/// `MissingOutput`, `BadOutput`: an output was not written, or holds what cannot be stored. `CannotStart`:
/// the program, its image or its pod could not be started. `Infrastructure`: pods, nodes or stores failed too
/// often. `MissingSource`, `SourceChanged`, `DestinationTaken`, `DataLost`: a dataset is at fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum FailureReason {
    #[default]
    Error,
    OutOfMemory,
    Timeout,
    MissingOutput,
    BadOutput,
    CannotStart,
    Infrastructure,
    MissingSource,
    SourceChanged,
    DestinationTaken,
    DataLost,
}

/// A failed task, as the Workflow's status shows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskFailure {
    /// The task's name.
    pub task: String,
    /// Where it ran.
    pub data_center: String,
    /// The kind of failure.
    pub reason: FailureReason,
    /// The program's exit code, or 128 plus the signal that killed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// How many attempts counted against the task's retries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// The cause, in a sentence.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// The end of the task's output.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_lines: String,
}

/// Amounts that only grow. The hub prices them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// When the batch's pods held nodes. Overlapping spans on one node are joined.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spans: Vec<NodeSpan>,
    /// Bytes received from another site.
    #[serde(default, skip_serializing_if = "is_default")]
    pub transferred_bytes: u64,
    /// Stored bytes, summed over time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub byte_seconds: f64,
    /// Bytes stored now. This alone can shrink.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stored_bytes: u64,
    /// The size of the run's whole journal at this site, with its logs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub journal_bytes: u64,
}

/// From when a pod could first run a task until it could run no more. Waiting to start is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeSpan {
    /// The node's name.
    pub node: String,
    /// In Unix milliseconds on the agent's clock.
    pub start: i64,
    /// Likewise. While the pod runs, this is the time of the report.
    pub end: i64,
}
