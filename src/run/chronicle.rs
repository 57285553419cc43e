//! What a tenant may see of its run, and of the sites.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Item, Life, State, Work};
use super::progress::TaskState;
use super::{Cloud, Identity, Run};
use crate::api::{Goal, Id, Phase, WorkflowSpec};
use crate::model::{Cost, Invalid, Machine, Problem, SiteId, Standing, Stint, TaskId, Timeline};

/// A run's plan, and what has happened so far.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chronicle {
    pub identity: Identity,
    pub spec: Arc<WorkflowSpec>,
    pub goal: Goal,
    pub cloud: Cloud,
    /// For each dataset, its size unless that is still a guess.
    pub sizes: Vec<Option<u64>>,
    pub phase: Phase,
    pub message: String,
    /// The plan in force. After a replan it holds only the work that remained.
    pub planned: Timeline,
    pub replans: u32,
    /// What had been spent when that plan was made.
    pub spent_before: Cost,
    pub actual: Timeline,
}

impl Chronicle {
    /// The Workflow with the sizes that were measured.
    pub fn problem(&self) -> Result<Problem, Invalid> {
        let (Cloud { providers, data_centers }, Identity { namespace, name, .. }) =
            (&self.cloud, &self.identity);
        let mut problem = Problem::new(providers, data_centers, &self.spec, namespace, name)?;
        problem.goal = self.goal;
        for (data, size) in problem.datasets.iter_mut().zip(&self.sizes) {
            size.iter().for_each(|&bytes| data.set_size(bytes));
        }
        Ok(problem)
    }
}

/// Where to ask for a task's output.
pub struct Trail {
    pub site: SiteId,
    pub binding: String,
    pub id: Id,
    /// Whether the site has the binding.
    pub exists: bool,
    /// Whether the task was last seen waiting to start, or for a retry.
    pub waits: bool,
}

impl Cloud {
    /// What planning for `namespace` needs. It leaves out closed sites, other tenants' names, and how clusters and
    /// stores are reached.
    pub fn seen_by(&self, namespace: &str) -> Self {
        let own = |names: &mut Vec<String>| {
            names.retain(|name| name == namespace);
            !names.is_empty()
        };
        let mut centers = self.data_centers.clone();
        centers.retain_mut(|center| center.spec.namespaces.as_mut().is_none_or(own));
        let open: Vec<_> = centers.iter().map(ResourceExt::name_any).collect();
        // Planning only compares the addresses of stores.
        let mut addresses = BTreeMap::new();
        for center in &mut centers {
            let (spec, next) = (&mut center.spec, addresses.len());
            spec.links.retain(|link| open.contains(&link.to));
            spec.storage.grants.retain_mut(|grant| own(&mut grant.namespaces));
            let address = spec.storage.external_endpoint.take().or(spec.storage.endpoint.take());
            spec.storage.endpoint =
                address.map(|it| format!("store-{}", addresses.entry(it).or_insert(next)));
            (spec.cluster, spec.storage.secret_ref) = (None, None);
            for pool in &mut spec.pools {
                (pool.node_selector, pool.tolerations, pool.pod_annotations) = Default::default();
            }
        }
        let mut providers = self.providers.clone();
        providers.retain(|provider| centers.iter().any(|center| center.spec.provider == provider.name_any()));
        Self::new(providers, centers)
    }
}

impl Run {
    /// `None` until the run has a plan.
    pub fn chronicle(&self) -> Option<Chronicle> {
        let (record, summary) = (&self.record, self.summary());
        let adopted = record.plan.as_ref()?;
        Some(Chronicle {
            identity: record.identity.clone(),
            spec: record.spec.clone(),
            goal: self.problem.goal,
            cloud: record.cloud.seen_by(&record.identity.namespace),
            sizes: self.problem.datasets.iter().map(|data| (!data.guessed).then_some(data.size)).collect(),
            phase: summary.phase,
            message: summary.message,
            planned: self.as_planned(&adopted.plan, adopted.from),
            replans: record.epoch - 1,
            spent_before: adopted.spent,
            actual: self.as_happened(),
        })
    }

    /// Sizes have been measured since, so the rows are scaled back to the totals that the plan had.
    fn as_planned(&self, plan: &crate::model::Plan, from: f64) -> Timeline {
        let mut timeline = Timeline::of(&self.problem, plan, from);
        let (then, now) = (plan.cost, timeline.cost());
        let scale = |then: f64, now: f64| if now > 0.0 { then / now } else { 0.0 };
        for cost in timeline.costs.values_mut() {
            cost.compute *= scale(then.compute, now.compute);
            cost.transfer *= scale(then.transfer, now.transfer);
            cost.storage *= scale(then.storage, now.storage);
        }
        timeline
    }

    fn as_happened(&self) -> Timeline {
        let (problem, end) = (&self.problem, self.record.outcome.as_ref().map(|outcome| outcome.decided_at));
        let mut timeline = Timeline { makespan: end.unwrap_or(self.now), ..Timeline::default() };
        self.costs().iter().enumerate().for_each(|(site, &cost)| timeline.charge(problem, site, cost));
        let (mut slots, mut links) = (BTreeMap::new(), BTreeMap::new());
        for batch in self.record.batches.iter().filter(|batch| batch.life != Life::Planned) {
            match &batch.work {
                Work::Tasks(placement) => {
                    let place = *slots.entry(placement.slot).or_insert(timeline.machines.len());
                    if place == timeline.machines.len() {
                        timeline.machines.push(Machine::of(problem, placement.slot.0));
                    }
                    let spans = batch.report.usage.spans.iter();
                    (timeline.machines[place].held)
                        .extend(spans.map(|it| (self.clock(it.start), self.clock(it.end))));
                    timeline.runs.extend(self.stints(batch, place, timeline.makespan));
                }
                &Work::Copy { from }
                    if batch.report.usage.transferred_bytes > 0 || !batch.report.done.is_empty() =>
                {
                    let bytes = batch.report.usage.transferred_bytes;
                    let place = timeline.carry(problem, &mut links, (from, batch.site), bytes);
                    timeline.copies.extend(self.stints(batch, place, timeline.makespan));
                }
                _ => {}
            }
        }
        for tenancy in self.tenancies() {
            let price = tenancy.leases.iter().map(|&seconds| problem.lease_price(tenancy.slot.0, seconds));
            slots.get(&tenancy.slot).inspect(|&&place| timeline.machines[place].cost += price.sum::<f64>());
        }
        timeline
    }

    /// An agent's time, on the run's clock.
    fn clock(&self, unix_millis: i64) -> f64 {
        ((unix_millis - self.record.identity.admitted_at) as f64 / 1e3).max(0.0)
    }

    fn stints<'a>(&'a self, batch: &'a Batch, place: usize, now: f64) -> impl Iterator<Item = Stint> + 'a {
        let done: FxHashMap<_, _> = batch.report.done.iter().map(|done| (done.id, done)).collect();
        batch.items.iter().filter_map(move |item| {
            let (start, end, standing) = match (done.get(&item.id), item.state) {
                (Some(done), _) => (self.clock(done.start), self.clock(done.end), Standing::Done),
                (None, State::Running(_)) => (item.start.min(now), now, Standing::Running),
                (None, State::Failed) => (item.start.min(now), item.end.min(now), Standing::Failed),
                (None, _) => return None,
            };
            Some(Stint { item: item.index(), place, start, end, standing })
        })
    }

    /// The binding with the newest word on a task, if any plan has placed it and it was not skipped.
    pub fn trail(&self, task: TaskId) -> Option<Trail> {
        if self.progress.tasks.get(task) == Some(&TaskState::Skipped) {
            return None;
        }
        let bindings =
            self.record.batches.iter().enumerate().filter(|(_, batch)| batch.placement().is_some());
        let runs =
            bindings.flat_map(|(index, batch)| batch.items.iter().map(move |item| (index, batch, item)));
        let relevance = |item: &Item| match item.state {
            State::Done => 4,
            State::Running(_) => 3,
            State::Waiting if !item.revoked => 2,
            State::Failed => 1,
            State::Waiting => 0,
        };
        let (index, batch, item) = runs
            .filter(|(_, _, item)| item.index() == task)
            .max_by_key(|(_, _, item)| (item.id, relevance(item)))?;
        Some(Trail {
            site: batch.site,
            binding: self.batch_name(index),
            id: item.id,
            exists: batch.life == Life::Exists,
            waits: item.is_open() && !item.is_running(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tenant_sees_no_closed_site_no_other_tenant_and_no_address() {
        let center = |name: &str, provider: &str, namespaces: &[&str]| {
            let grants = json!([{"url": "s3://hidden/", "namespaces": ["hidden"]}, {"url": "s3://x/", "namespaces": ["us", "hidden"]}]);
            let spec = json!({
                "provider": provider, "namespaces": namespaces, "links": [{"to": "hidden"}],
                "cluster": {"kubeconfigSecretRef": {"name": "hidden"}},
                "storage": {"url": "s3://b", "endpoint": "http://hidden", "secretRef": {"name": "hidden"}, "grants": grants},
            });
            crate::api::DataCenter::new(name, serde_json::from_value(spec).unwrap())
        };
        let providers = ["p", "hidden"].map(|name| crate::api::CloudProvider::new(name, Default::default()));
        let centers = vec![center("shared", "p", &["us", "hidden"]), center("hidden", "hidden", &["hidden"])];
        let seen = serde_json::to_string(&Cloud::new(providers.into(), centers).seen_by("us")).unwrap();
        assert!(seen.contains("shared") && seen.contains("s3://x/") && !seen.contains("hidden"), "{seen}");
    }
}
