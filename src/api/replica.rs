//! DatasetReplica: a batch of datasets in one store, and where they come from or go.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Id, Orders, Report, RunRef, is_default};

/// Datasets, and what the agent does with them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "stowage.dev",
    version = "v1alpha1",
    kind = "DatasetReplica",
    namespaced,
    category = "stowage"
)]
#[kube(status = "Report", derive = "PartialEq")]
#[kube(
    doc = "A batch of a Workflow's datasets in one store. The hub writes it, and the site's agent acts on it."
)]
#[kube(printcolumn(name = "Workflow", type_ = "string", json_path = ".spec.run.workflow"))]
#[kube(printcolumn(name = "Role", type_ = "string", json_path = ".spec.role"))]
#[kube(printcolumn(name = "Peer", type_ = "string", json_path = ".spec.peer"))]
#[kube(printcolumn(name = "Progress", type_ = "string", json_path = ".status.progress"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Obstacle", type_ = "string", json_path = ".status.obstacle", priority = "1"))]
pub struct DatasetReplicaSpec {
    /// The run and the site.
    pub run: RunRef,
    /// What is done with the datasets.
    pub role: Role,
    /// The DataCenter at the other end of an offer or a copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    /// For a loan: the earlier run that keeps the datasets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lender: Option<String>,
    /// In planned order.
    #[schemars(length(max = super::BATCH_LIMIT))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub datasets: Vec<ReplicaItem>,
    /// What the hub wants now.
    #[serde(default)]
    pub orders: Orders,
}

/// `Source`: list the objects at each `url`, and take them as the dataset. `Offer`: once each dataset is at this
/// site, give the peer access to it, until it is revoked. `Copy`: pull each dataset once the peer offers it.
/// `Result`: check that each `url` is free before the first report, and write the dataset there as plain
/// objects once it is at this site. `Probe`: belongs to no run; try the store and report, as a heartbeat.
/// A probe with items instead tries once to read each `url`, and with `overwrite` to write below it.
/// `Loan`: take each dataset from an earlier run at this site, in place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    #[default]
    Source,
    Offer,
    Copy,
    Result,
    Loan,
    Probe,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaItem {
    /// The dataset's id in this run.
    pub id: Id,
    /// The dataset's name in the Workflow.
    pub name: String,
    /// For a source or a result: the object or prefix, which the hub has checked against the grants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// For a result: replace what is there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overwrite: bool,
    /// For a loan: the dataset's id in the lender's run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lent_as: Option<Id>,
}
