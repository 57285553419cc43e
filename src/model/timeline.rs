//! What runs where and when, in one form for a plan and for what really happened.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Cost, Origin, Plan, PoolId, Problem, SiteId};

/// Sites and pools go by name, so it holds for any [`Problem`] with the same Workflow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    pub makespan: f64,
    /// By DataCenter. A copy is charged to the one that sends it.
    pub costs: BTreeMap<String, Cost>,
    pub machines: Vec<Machine>,
    /// Each is a task on one of `machines`.
    pub runs: Vec<Stint>,
    pub flows: Vec<Flow>,
    /// Each is a dataset in one of `flows`.
    pub copies: Vec<Stint>,
}

/// An instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    pub data_center: String,
    pub pool: String,
    /// From when until when it was held.
    pub held: Vec<(f64, f64)>,
    pub cost: f64,
}

/// All that is copied over one link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    pub from: String,
    pub to: String,
    pub bytes: u64,
    pub cost: f64,
}

/// The time that a task spends on a machine, or a dataset in a flow.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stint {
    pub item: usize,
    pub place: usize,
    pub start: f64,
    pub end: f64,
    pub standing: Standing,
}

/// Only `Done` has measured times. The others have planned ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Standing {
    Planned,
    Failed,
    Running,
    Done,
}

impl Timeline {
    /// Of a plan that was made at `now`.
    pub fn of(problem: &Problem, plan: &Plan, now: f64) -> Self {
        let mut timeline = Self { makespan: plan.makespan, ..Self::default() };
        let stint = |item, place, start, end| Stint { item, place, start, end, standing: Standing::Planned };
        for lease in &plan.leases {
            let compute = problem.lease_price_after(lease, now);
            timeline.charge(problem, problem.pools[lease.pool].site, Cost { compute, ..Cost::default() });
            let held = vec![(lease.start, lease.end)];
            timeline.machines.push(Machine { held, cost: compute, ..Machine::of(problem, lease.pool) });
        }
        timeline.runs = plan.runs.iter().map(|run| stint(run.task, run.lease, run.start, run.end)).collect();
        let mut links = BTreeMap::new();
        for replica in &plan.replicas {
            let Cost { transfer, storage, .. } = problem.replica_cost(replica);
            timeline.charge(problem, replica.site, Cost { storage, ..Cost::default() });
            if let Origin::Copy(from) = replica.origin {
                timeline.charge(problem, from, Cost { transfer, ..Cost::default() });
                let size = problem.datasets[replica.dataset].size;
                let flow = timeline.carry(problem, &mut links, (from, replica.site), size);
                timeline.copies.push(stint(replica.dataset, flow, replica.start, replica.ready));
            }
        }
        timeline
    }

    pub fn cost(&self) -> Cost {
        self.costs.values().copied().sum()
    }

    pub(crate) fn charge(&mut self, problem: &Problem, site: SiteId, cost: Cost) {
        if cost.total() > 0.0 {
            *self.costs.entry(problem.sites[site].name.clone()).or_default() += cost;
        }
    }

    /// Adds bytes to a link's flow, and returns that. `links` remembers which flow each link has.
    pub(crate) fn carry(
        &mut self,
        problem: &Problem,
        links: &mut BTreeMap<(SiteId, SiteId), usize>,
        (from, to): (SiteId, SiteId),
        bytes: u64,
    ) -> usize {
        let index = *links.entry((from, to)).or_insert(self.flows.len());
        if index == self.flows.len() {
            let [from, to] = [from, to].map(|site| problem.sites[site].name.clone());
            self.flows.push(Flow { from, to, bytes: 0, cost: 0.0 });
        }
        let flow = &mut self.flows[index];
        flow.bytes = flow.bytes.saturating_add(bytes);
        flow.cost += problem.copy_price(from, to, bytes);
        index
    }
}

impl Machine {
    /// One that has not been held yet.
    pub(crate) fn of(problem: &Problem, pool: PoolId) -> Self {
        let pool = &problem.pools[pool];
        let data_center = problem.sites[pool.site].name.clone();
        Self { data_center, pool: pool.name.clone(), held: Vec::new(), cost: 0.0 }
    }
}
