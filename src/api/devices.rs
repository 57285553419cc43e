//! GPUs and other extended resources.

use std::collections::BTreeMap;

/// Whole numbers of devices, by the names under which nodes advertise them.
pub type ExtendedResources = BTreeMap<String, u32>;

/// All devices of an instance. Every usual number of devices divides it.
pub const ALL_DEVICES: u64 = 1_441_440_000;

/// How much of [`ALL_DEVICES`] a task takes: its share of the kind that it needs most of, or more than all if
/// the instance has too few. Tasks whose shares fit together find enough of every kind.
pub fn device_share(needed: &ExtendedResources, offered: &ExtendedResources) -> u64 {
    let shares = needed.iter().map(|(name, &count)| match offered.get(name).copied().unwrap_or(0) {
        have if have < count => ALL_DEVICES + 1,
        have => (u64::from(count) * ALL_DEVICES).div_ceil(u64::from(have.max(1))),
    });
    shares.max().unwrap_or(0)
}

/// Kubernetes keeps the names with no domain, and those in its own, for resources that are not devices.
pub fn is_extended_resource(name: &str) -> bool {
    name.split_once('/').is_some_and(|(domain, _)| !domain.is_empty() && !domain.ends_with("kubernetes.io"))
}
