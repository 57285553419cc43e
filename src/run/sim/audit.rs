//! Checks a simulated run against what the sites themselves saw.

use itertools::Itertools;

use super::world::{Commit, Content, Replica, World};
use super::{Fault, Faults};
use crate::api::Phase;
use crate::model::{Cost, EPSILON};
use crate::run::Run;
use crate::run::ledger::JOINED_POD_STARTS;
use crate::run::record::index_of;

/// Agents report to the millisecond.
const ROUNDING: f64 = 2e-3;

impl World<'_> {
    /// The limits that hold at every moment.
    pub fn check_limits(&mut self) {
        let problem = self.problem;
        let leased =
            self.instances.iter().filter(|instance| instance.pods > 0).counts_by(|instance| instance.pool);
        for (pool, _) in
            leased.into_iter().filter(|&(pool, count)| count > problem.pools[pool].max_instances as usize)
        {
            self.violate(format!("pool {} had more than its maxInstances", problem.pools[pool].name));
        }
        for (site, capacity) in
            problem.sites.iter().enumerate().filter_map(|(id, site)| Some((id, site.capacity?)))
        {
            // The model frees a task's inputs at the moment when it stores the outputs. A store needs a moment for that.
            let overlap = (0..problem.tasks.len()).map(|task| problem.footprint(task)).max().unwrap_or(0);
            // A result that an earlier plan delivered is the user's, as a source is.
            let counts = |replica: &&Replica| !replica.is_result || replica.since > self.planned_at;
            let datasets = self.sites[site]
                .store
                .values()
                .filter_map(|replicas| Some(replicas.iter().find(counts)?.bytes));
            if datasets.sum::<u64>() > capacity + overlap {
                self.violate(format!("the store of {} was overfull", problem.sites[site].name));
            }
        }
    }

    fn violate(&mut self, rule: String) {
        if !self.violations.contains(&rule) {
            self.violations.push(rule);
        }
    }

    /// What must hold once the run is over.
    pub fn audit(&mut self, run: &Run, faults: &Faults) {
        let happened = |kind: fn(&Fault) -> bool| faults.schedule.iter().any(|(_, fault)| kind(fault));
        if self.objects.iter().any(|object| object.pod.is_some()) || !self.activities.is_empty() {
            self.violate("a pod or a copy was left running".into());
        }
        if self.sites.iter().any(|site| site.stored_bytes > 0) {
            self.violate("data was left behind".into());
        }
        self.audit_order();
        if run.record().outcome.as_ref().is_some_and(|outcome| outcome.phase == Phase::Succeeded) {
            self.audit_winners(run);
        }
        let lost_work = !faults.failing.is_empty()
            || happened(|fault| matches!(fault, Fault::Damage | Fault::Delete))
            || faults
                .schedule
                .iter()
                .any(|(_, fault)| matches!(fault, Fault::Partition(..)) && run.record().epoch > 1);
        let ids = self.commits.iter().map(|commit| commit.id).unique().counts_by(index_of);
        if let Some((task, _)) = ids.into_iter().find(|&(_, count)| count > 1 && !lost_work) {
            self.violate(format!("task {:?} ran again after it had finished", self.problem.tasks[task].name));
        }
        if !happened(|fault| *fault == Fault::Delete) {
            self.audit_ledger(run, faults);
        }
    }

    fn audit_order(&mut self) {
        let first_end = self
            .commits
            .iter()
            .map(|commit| (index_of(commit.id), commit.end))
            .into_grouping_map()
            .reduce(|a, _, b| a.min(b));
        let misplaced = self.commits.iter().find(|commit| {
            let task = &self.problem.tasks[index_of(commit.id)];
            !task.sites.contains(commit.site)
                || task
                    .parents
                    .iter()
                    .any(|parent| first_end.get(parent).is_none_or(|&end| end > commit.start + EPSILON))
        });
        if let Some(commit) = misplaced {
            self.violate(format!(
                "task {:?} ran too early or in the wrong place",
                self.problem.tasks[index_of(commit.id)].name
            ));
        }
    }

    /// Each task has one content that counts, and all that counts was computed from those.
    fn audit_winners(&mut self, run: &Run) {
        let problem = self.problem;
        let winners =
            self.commits.iter().filter(|commit| commit.id == run.record().task_id(index_of(commit.id)));
        let winners = winners.into_group_map_by(|commit| index_of(commit.id));
        let content = |dataset: usize| match problem.datasets[dataset].producer {
            Some(task) => winners.get(&task).map(|commits| commits[0].content),
            None => Some(dataset as Content),
        };
        let mut broken = Vec::new();
        for (id, task) in problem.tasks.iter().enumerate() {
            let commits: &[&Commit] = winners.get(&id).map_or(&[], Vec::as_slice);
            let expected = task.inputs.iter().map(|&input| content(input)).collect_vec();
            if commits.is_empty() || !commits.iter().map(|commit| commit.content).all_equal() {
                broken.push(format!("task {:?} has not exactly one winning output", task.name));
            } else if !commits[0].inputs.iter().copied().map(Some).eq(expected) {
                broken.push(format!("task {:?} read the output of an attempt that did not win", task.name));
            }
        }
        for (dataset, data) in problem.datasets.iter().enumerate().filter(|(_, data)| data.is_result()) {
            let site = run.progress.delivered[dataset].map(|batch| run.record().batches[batch].site);
            let arrived = site.filter(|&site| data.destination_site().is_none_or(|wanted| wanted == site));
            if arrived.and_then(|site| self.results.get(&(dataset, site)).copied()) != content(dataset) {
                broken.push(format!("result {:?} is missing or not the winner's", data.name));
            }
        }
        self.violations.extend(broken);
    }

    /// Counts the cost again, from the sites' own clocks and stores.
    fn audit_ledger(&mut self, run: &Run, faults: &Faults) {
        let problem = self.problem;
        let compute = |error: f64| {
            let mut total = 0.0;
            for instance in &self.instances {
                let pool = &problem.pools[instance.pool];
                let margins = pool.startup + pool.idle;
                let mut leases: Vec<(f64, f64)> = Vec::new();
                for &(start, end) in instance.spans.iter().sorted_by(|a, b| a.0.total_cmp(&b.0)) {
                    let gap = (margins + JOINED_POD_STARTS * faults.pod_start - ROUNDING).max(ROUNDING / 4.0);
                    match leases.last_mut().filter(|last| start - last.1 <= gap) {
                        Some(last) => last.1 = last.1.max(end),
                        None => leases.push((start, end)),
                    }
                }
                total +=
                    leases.iter().map(|(start, end)| pool.price(end - start + margins + error)).sum::<f64>();
            }
            total
        };
        let transfer =
            self.moved.iter().map(|(&(from, to), &bytes)| problem.copy_price(from, to, bytes)).sum();
        let storage = self
            .byte_seconds
            .iter()
            .enumerate()
            .map(|(site, &stored)| problem.storage_price(site, stored))
            .sum();
        let (least, most) = (Cost { compute: compute(-ROUNDING), transfer, storage }, compute(ROUNDING));
        let ledger = run.record().ledger.total();
        let within = |metered: f64, low: f64, high: f64| {
            low * (1.0 - 1e-6) - 1e-12 <= metered && metered <= high * (1.0 + 1e-6) + 1e-12
        };
        if !(within(ledger.compute, least.compute, most)
            && within(ledger.transfer, transfer, transfer)
            && within(ledger.storage, storage, storage))
        {
            self.violate(format!("the ledger says {ledger:?}, and the sites {least:?}"));
        }
    }
}
