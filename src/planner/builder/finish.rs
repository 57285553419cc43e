//! Judges a schedule, and turns one without faults into a plan.

use itertools::Itertools;

use super::Schedule;
use super::profile::peak;
use crate::api::Quantity;
use crate::model::{Cost, Plan, PoolId, Run};
use crate::planner::Refusal;

/// What a schedule comes to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outcome {
    pub makespan: f64,
    pub cost: Cost,
    pub reliability: f64,
    /// Zero if the schedule obeys every rule but the goal, and larger the further it is from that.
    pub faults: f64,
}

impl Schedule<'_> {
    /// The chance that each task placed so far has a run that succeeds.
    pub fn reliability(&self) -> f64 {
        if !self.cx.can_fail {
            return 1.0;
        }
        let leases = self.instances().iter().map(|instance| instance.lease(self.cx)).collect_vec();
        self.cx.problem.reliability(&leases, &self.runs)
    }

    /// Each pool that has too many leases at once, with the excess.
    fn overbooked(&self) -> Vec<(PoolId, f64)> {
        let cx = self.cx;
        let used = self.instances().iter().filter(|instance| instance.runs > 0);
        let mut leases = used.map(|instance| (instance.pool, instance)).collect_vec();
        leases.sort_unstable_by_key(|&(pool, _)| pool);
        let crowded =
            leases.chunk_by(|a, b| a.0 == b.0).filter(|leases| leases.len() > cx.limits[leases[0].0]);
        let excess = crowded.map(|leases| {
            let spans = leases
                .iter()
                .map(|(_, instance)| instance.lease(cx))
                .map(|lease| (lease.start, lease.end, 1.0));
            (leases[0].0, peak(spans) - cx.limits[leases[0].0] as f64)
        });
        excess.filter(|&(_, excess)| excess > 0.0).collect()
    }

    /// The makespan, price and faults of the tasks placed so far.
    pub fn outcome(&mut self) -> Outcome {
        self.begin();
        let (cx, makespan) = (self.cx, self.makespan());
        let mut cost = Cost { compute: self.compute_cost(), ..Cost::default() };
        if cx.data_has_a_price {
            let add = |replica| cost += cx.problem.replica_cost(&replica);
            self.stores.settle(cx, makespan, &mut self.scratch_times, add);
        }
        Outcome { makespan, cost, reliability: self.reliability(), faults: self.faults() }
    }

    /// [`Outcome::faults`] alone, which takes less time.
    pub fn faults(&self) -> f64 {
        let cx = self.cx;
        let overfull = self.stores.overfull(cx, self.makespan());
        self.stores.stranded.len() as f64
            + overfull
                .iter()
                .map(|&(site, most)| 1.1 - cx.capacities[site].unwrap_or(most) / most)
                .sum::<f64>()
            + self.overbooked().iter().map(|&(_, excess)| excess).sum::<f64>()
    }

    /// The first rule that the schedule breaks.
    fn fault(&self) -> Option<String> {
        let (cx, problem) = (self.cx, self.cx.problem);
        if let Some(&task) = cx.tasks.iter().find(|&&task| self.end_of(task).is_none()) {
            return Some(format!("the strategy found no place for task {:?}", problem.tasks[task].name));
        }
        if let Some(&(dataset, site)) = self.stores.stranded.first() {
            let holder = (0..problem.sites.len()).find(|&site| self.stores.find(dataset, site).is_some());
            return Some(crate::planner::eligibility::no_way(problem, dataset, holder, site));
        }
        if let Some(&(site, most)) = self.stores.overfull(cx, self.makespan()).first() {
            let bytes = |bytes: f64| Quantity::from_bytes(bytes as u64);
            return Some(format!(
                "no plan was found within the storage.capacity of DataCenter {}: {} is free, and the nearest plan needs {}",
                problem.sites[site].name,
                bytes(cx.capacities[site].unwrap_or_default()),
                bytes(most),
            ));
        }
        let pool = &problem.pools[self.overbooked().first()?.0];
        let site = &problem.sites[pool.site].name;
        Some(format!("no plan was found within the maxInstances of pool {} in DataCenter {site}", pool.name))
    }

    /// The plan, once every task is placed. It obeys every rule but perhaps the goal.
    pub fn finish(&mut self) -> Result<Plan, Refusal> {
        self.begin();
        if let Some(fault) = self.fault() {
            return Err(Refusal::Impossible(fault));
        }
        let (cx, makespan) = (self.cx, self.makespan());
        let used = self.instances().iter().enumerate().filter(|(_, instance)| instance.runs > 0);
        let (mut leases, mut lease_of) = (Vec::new(), vec![0; self.leased]);
        for (id, instance) in used.sorted_by(|(_, a), (_, b)| a.first.total_cmp(&b.first)) {
            lease_of[id] = leases.len();
            leases.push(instance.lease(cx));
        }
        let mut runs = self.runs.iter().map(|run| Run { lease: lease_of[run.lease], ..*run }).collect_vec();
        runs.sort_by(|a, b| a.start.total_cmp(&b.start));
        let mut replicas = Vec::new();
        self.stores.settle(cx, makespan, &mut self.scratch_times, |replica| replicas.push(replica));
        replicas.reverse();
        Ok(Plan {
            makespan,
            cost: cx.problem.price(&leases, &replicas, cx.start.now),
            reliability: cx.problem.reliability(&leases, &runs),
            leases,
            runs,
            replicas,
            ..Plan::default()
        })
    }
}
