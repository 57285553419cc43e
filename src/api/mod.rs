//! The resources of `stowage.dev/v1alpha1`: their fields, schemas and nothing else.
//!
//! Administrators write [`CloudProvider`] and [`DataCenter`], and tenants write [`Workflow`]. The hub
//! writes [`TaskBinding`] and [`DatasetReplica`] into member clusters, where agents carry them out.
//! [`Query`], [`TaskLog`], [`DataQuery`] and [`StoreQuery`] carry the command line's questions.
//! Doc comments on fields are what `kubectl explain` shows.

#![allow(clippy::duplicated_attributes, reason = "printer columns repeat their types")]

mod authoring;
mod batch;
mod binding;
mod data_query;
mod datacenter;
mod devices;
mod duration;
mod ids;
pub mod labels;
mod part;
mod pattern;
mod provider;
mod quantity;
mod query;
mod replica;
mod workflow;
mod workflow_status;

pub use authoring::*;
pub use batch::*;
pub use binding::*;
pub use data_query::*;
pub use datacenter::*;
pub use devices::*;
pub use duration::Duration;
pub use ids::{Id, IdSet};
pub use part::*;
pub use pattern::*;
pub use provider::*;
pub use quantity::Quantity;
pub use query::*;
pub use replica::*;
pub use workflow::*;
pub use workflow_status::*;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// The `apiVersion` of every resource.
pub const API_VERSION: &str = "stowage.dev/v1alpha1";

/// The definitions of all resources.
pub fn crds() -> [CustomResourceDefinition; 10] {
    [
        CloudProvider::crd(),
        DataCenter::crd(),
        workflow::crd(),
        TaskBinding::crd(),
        DatasetReplica::crd(),
        Query::crd(),
        TaskLog::crd(),
        DataQuery::crd(),
        StoreQuery::crd(),
        WorkflowPart::crd(),
    ]
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
