//! CloudProvider: a price list.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, ExtendedResources, Quantity, is_default};

/// What a provider charges. Prices are plain numbers, in one currency across all providers.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[kube(group = "stowage.dev", version = "v1alpha1", kind = "CloudProvider", category = "stowage")]
#[kube(status = "CloudProviderStatus", derive = "PartialEq")]
#[kube(doc = "A price list, shared by the DataCenters of one cloud or site.")]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].status"
))]
#[kube(printcolumn(name = "Egress/GiB", type_ = "number", json_path = ".spec.transfer.egressPricePerGiB"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct CloudProviderSpec {
    /// How the length of a lease is rounded for billing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub billing: Billing,
    /// The price of storing one GiB for a month of 730 hours. Defaults to 0.
    #[serde(rename = "storagePricePerGiBMonth")]
    #[schemars(range(min = 0))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub storage_price_per_gib_month: f64,
    /// The prices of moving data. Nothing is copied over a link with no price: write 0 for free.
    #[serde(default, skip_serializing_if = "is_default")]
    pub transfer: TransferPrices,
    /// The machines that pools can lease.
    #[schemars(length(max = 2000), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instance_types: Vec<InstanceType>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Billing {
    /// A lease is rounded up to a multiple of this. Defaults to 1s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub increment: Option<Duration>,
    /// The shortest lease that is billed. Defaults to 0s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub minimum: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TransferPrices {
    /// Per GiB sent to another DataCenter of the same provider.
    #[serde(rename = "interRegionPricePerGiB")]
    #[schemars(range(min = 0))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inter_region_price_per_gib: Option<f64>,
    /// Per GiB sent to a DataCenter of another provider, which adds its ingress price.
    #[serde(rename = "egressPricePerGiB")]
    #[schemars(range(min = 0))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub egress_price_per_gib: Option<f64>,
    /// Per GiB received from another provider, such as a NAT gateway's fee. Defaults to 0.
    #[serde(rename = "ingressPricePerGiB")]
    #[schemars(range(min = 0))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub ingress_price_per_gib: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InstanceType {
    /// The name by which pools refer to this type.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The CPUs that tasks can request: the node's allocatable, less DaemonSets.
    pub cpu: Quantity,
    /// The memory that tasks can request: the node's allocatable, less DaemonSets.
    pub memory: Quantity,
    /// GPUs and other devices, such as `nvidia.com/gpu: 4`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extended_resources: ExtendedResources,
    /// Scratch space for the datasets that running tasks read and write. Unlimited if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk: Option<Quantity>,
    /// A task takes its runtime divided by this. Defaults to 1.
    #[schemars(range(min = 0.000001), extend("exclusiveMinimum" = true))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speed: Option<f64>,
    /// The price of one instance for an hour.
    #[schemars(range(min = 0))]
    pub price_per_hour: f64,
    /// How often instances fail. Without it they never do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failures: Option<Failures>,
}

/// A Weibull law: an instance reaches age `a` with probability `exp(-(a / scale) ^ shape)`.
#[derive(Copy, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Failures {
    /// The age by which 63% of instances have failed.
    pub scale: Duration,
    /// 1 for a steady rate of failure, and more if instances fail more often with age.
    #[schemars(range(min = 0.01, max = 100), extend("exclusiveMinimum" = true))]
    pub shape: f64,
}

/// Whether the price list can be used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CloudProviderStatus {
    /// `Ready` is false, with the reason, if the price list is invalid.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: super::Conditions,
}
