//! The administrator's resources, as one run knows them.

use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::Run;
use super::batch::{Batch, Item, Placement, Work};
use crate::api::{self, CloudProvider, DataCenter, DataCenterStatus, Phase};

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
            let measured = center.status.take().map(|status| status.measured);
            center.status = measured.map(|measured| DataCenterStatus { measured, ..Default::default() });
        }
        providers.sort_by_key(ResourceExt::name_any);
        data_centers.sort_by_key(ResourceExt::name_any);
        Self { providers, data_centers }
    }

    /// The same sites, pools, stores and measurements, with all else as it is in `newer`.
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
            center.status.clone_from(&old.status);
            center
        });
        let kept = self
            .providers
            .iter()
            .filter(|old| newer.providers.iter().all(|new| new.metadata.name != old.metadata.name));
        Self::new(kept.chain(&newer.providers).cloned().collect(), data_centers.collect())
    }

    /// With the pools and instance types of `older`, from which it was updated.
    fn with_pools_of(mut self, older: &Self) -> Self {
        for (center, old) in self.data_centers.iter_mut().zip(&older.data_centers) {
            center.spec.pools.clone_from(&old.spec.pools);
            center.spec.provider.clone_from(&old.spec.provider);
        }
        for provider in &mut self.providers {
            let old = older.providers.iter().find(|old| old.metadata.name == provider.metadata.name);
            old.into_iter().for_each(|old| provider.spec.instance_types.clone_from(&old.spec.instance_types));
        }
        self
    }
}

/// Why the administrator's resources no longer allow a run.
pub(super) struct Ban {
    since: f64,
    pub why: String,
}

impl Run {
    /// Takes over edits of prices and limits. One under which the Workflow would be refused suspends the run.
    pub(super) fn follow_cloud(&mut self, newer: &Cloud) {
        let known = &self.record.cloud;
        let cloud = known.updated(newer);
        if cloud == *known {
            self.ban = None;
            return;
        }
        let check = |cloud: Cloud| self.record.problem(&cloud).map(|problem| (cloud, problem));
        // A task that no longer fits any pool may have run already. If not, its pod will say so.
        let (cloud, problem) = match check(cloud.clone()).or_else(|_| check(cloud.with_pools_of(known))) {
            Ok(checked) => checked,
            Err(invalid) => return self.impose_ban(format!("no longer allowed: {invalid}")),
        };
        self.ban = None;
        self.meter();
        let (before, old) = (self.usage_prices(), std::mem::replace(&mut self.problem, problem));
        let after = self.usage_prices();
        self.record.ledger.reprice(&before, &after);
        self.record.cloud = cloud;
        self.learn_sizes(0..self.record.batches.len());
        self.assume_planned_sizes();
        self.unsaved = true;
        if old != self.problem {
            self.planning.cloud_changed = true;
            self.keep_to_limits();
        }
    }

    fn impose_ban(&mut self, why: String) {
        if self.ban.is_none() && self.record.outcome.is_none() {
            self.notify(true, "NotAllowed", why.clone());
        }
        self.ban = Some(Ban { since: self.ban.as_ref().map_or(self.now, |ban| ban.since), why });
    }

    /// Fails a run whose ban has outlasted its patience, or that has yet to begin.
    pub(super) fn enforce_ban(&mut self) {
        let Some(Ban { since, why }) = &self.ban else { return };
        let (why, until) = (why.clone(), since + self.policy.give_up);
        if !self.record.has_started() || self.reached(until) {
            self.end(Phase::Failed, "NotAllowed", why);
        }
    }

    pub(super) fn renew_patience_with_ban(&mut self) {
        self.ban.iter_mut().for_each(|ban| ban.since = self.now);
    }

    /// Insists on a new plan if work that has not started would break the limits as they now are.
    pub(super) fn keep_to_limits(&mut self) {
        let problem = &self.problem;
        let breaks = |batch: &Batch, item: &Item| match &batch.work {
            Work::Tasks(Placement { slot: (pool, place), .. }) => {
                let (pool, task) = (&problem.pools[*pool], &problem.tasks[item.index()]);
                *place >= pool.max_instances || !task.sites.contains(batch.site)
            }
            Work::Copy { from } => {
                !problem.datasets[item.index()].sites.contains(batch.site)
                    || problem.link(*from, batch.site).price_per_gib.is_none()
            }
            _ => false,
        };
        let mut batches = self.record.batches.iter();
        let broken =
            batches.find(|batch| batch.open().any(|(_, item)| !item.is_running() && breaks(batch, item)));
        if let Some(batch) = broken {
            let site = &problem.sites[batch.site].name;
            self.planning.insist(format!("the limits of DataCenter {site} no longer allow the plan"));
        }
    }
}
