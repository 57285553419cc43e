//! The administrator's resources, as one run knows them.

use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::Run;
use crate::api::{self, CloudProvider, DataCenter};

/// CloudProviders and DataCenters in order of name, with only what decides a plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cloud {
    pub providers: Vec<CloudProvider>,
    /// By [`crate::model::SiteId`].
    pub data_centers: Vec<DataCenter>,
}

impl Cloud {
    pub fn new(mut providers: Vec<CloudProvider>, mut data_centers: Vec<DataCenter>) -> Self {
        let bare = |meta: &mut ObjectMeta| {
            *meta = ObjectMeta { name: meta.name.take(), labels: meta.labels.take(), ..ObjectMeta::default() }
        };
        for provider in &mut providers {
            bare(&mut provider.metadata);
            provider.status = None;
        }
        for center in &mut data_centers {
            bare(&mut center.metadata);
            center.status = None;
        }
        providers.sort_by_key(ResourceExt::name_any);
        data_centers.sort_by_key(ResourceExt::name_any);
        Self { providers, data_centers }
    }

    /// The same sites, pools and stores, with all else as it is in `newer`.
    fn updated(&self, newer: &Self) -> Self {
        let data_centers = self.data_centers.iter().map(|old| {
            let same = newer.data_centers.iter().find(|new| new.metadata.name == old.metadata.name);
            let mut center = same.unwrap_or(old).clone();
            let pools = old.spec.pools.iter().map(|pool| {
                let same = center.spec.pools.iter().find(|new| new.name() == pool.name());
                same.cloned().unwrap_or_else(|| api::Pool { max_instances: 0, ..pool.clone() })
            });
            center.spec.pools = pools.collect();
            center.spec.storage.url.clone_from(&old.spec.storage.url);
            center
        });
        let kept = self
            .providers
            .iter()
            .filter(|old| newer.providers.iter().all(|new| new.metadata.name != old.metadata.name));
        Self::new(kept.chain(&newer.providers).cloned().collect(), data_centers.collect())
    }
}

impl Run {
    /// Takes over edits of prices and limits. An edit under which the Workflow would be refused is left out.
    pub(super) fn follow_cloud(&mut self, newer: &Cloud) {
        let cloud = self.record.cloud.updated(newer);
        if cloud == self.record.cloud {
            return;
        }
        let Ok(problem) = self.record.problem(&cloud) else { return };
        self.meter();
        let (before, old) = (self.usage_prices(), std::mem::replace(&mut self.problem, problem));
        let after = self.usage_prices();
        self.record.ledger.reprice(&before, &after);
        self.record.cloud = cloud;
        self.learn_sizes(0..self.record.batches.len());
        self.unsaved = true;
        if old != self.problem {
            self.planning.cloud_changed = true;
        }
    }
}
