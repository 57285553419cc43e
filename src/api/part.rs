//! WorkflowPart: a piece of a Workflow that is too large for etcd.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Says that the tasks, datasets and lists lie in WorkflowParts. `stowage submit` writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Packed {
    /// How many parts there are. They are named after the Workflow's UID, with `-0`, `-1` and so on.
    pub parts: u32,
    /// The BLAKE3 hash of their data, joined.
    #[schemars(length(max = 64))]
    pub digest: String,
}

/// Bytes of a packed Workflow.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "stowage.dev", version = "v1alpha1", kind = "WorkflowPart", namespaced)]
#[kube(doc = "A piece of a large Workflow. The stowage command writes it, and it goes with its Workflow.")]
pub struct WorkflowPartSpec {
    /// In base64. Joined, the parts are JSON that is compressed with zstd.
    pub data: String,
}

impl WorkflowPart {
    pub fn name(workflow_uid: &str, index: usize) -> String {
        format!("{workflow_uid}-{index}")
    }
}
