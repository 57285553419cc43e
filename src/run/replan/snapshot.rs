//! What a new plan can build on, and what must be done again.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{DatasetId, SiteId, TaskId};
use crate::planner::{OpenLease, Running, Start};
use crate::run::Run;
use crate::run::batch::{Life, Slot, State, Work};
use crate::run::estimates::Estimates;
use crate::run::progress::{ItemRef, Places, TaskState};
use crate::run::record::index_of;

pub(super) struct Snapshot {
    pub epoch: u32,
    /// The running items that carry on.
    pub kept: FxHashSet<ItemRef>,
    /// The tasks that are planned anew.
    pub renewed: Vec<TaskId>,
    /// By [`Start::leases`]: each instance, and until when it is busy.
    pub leases: Vec<(Slot, f64)>,
}

/// What survives at the sites that can be used.
struct Salvage {
    /// Replicas that are complete, or on their way in one of `transfers`.
    replicas: Vec<(DatasetId, SiteId)>,
    /// Running copies and deliveries.
    transfers: Vec<(DatasetId, ItemRef)>,
    /// One running item for each task that has any.
    runs: FxHashMap<TaskId, ItemRef>,
    delivered: Vec<bool>,
}

impl Run {
    pub(super) fn snapshot(&self, estimates: &Estimates) -> (Snapshot, Start) {
        let (problem, states) = (&self.problem, &self.progress.tasks);
        let salvage = self.salvage();
        let renew = self.to_renew(&salvage);
        let survives =
            |dataset: DatasetId| problem.datasets[dataset].producer.is_none_or(|task| !renew[task]);
        let tasks = |keep: fn(TaskState) -> bool| {
            (0..states.len()).filter(|&task| !renew[task] && keep(states[task])).collect()
        };
        let mut start = Start {
            now: self.now,
            spent: self.owed().total(),
            finished: tasks(|state| state == TaskState::Succeeded),
            abandoned: tasks(TaskState::is_abandoned),
            replicas: salvage
                .replicas
                .into_iter()
                .filter(|&(dataset, _)| survives(dataset))
                .sorted()
                .dedup()
                .collect(),
            delivered: (0..problem.datasets.len())
                .filter(|&data| salvage.delivered[data] && survives(data))
                .collect(),
            previous: self.record.plan.as_ref().map(|adopted| adopted.plan.clone()),
            ..Start::default()
        };
        let transfers = salvage.transfers.into_iter().filter(|&(dataset, _)| survives(dataset));
        let mut kept: FxHashSet<_> = transfers.map(|(_, item)| item).collect();

        let usable = |(pool, _): Slot| self.sites[problem.pools[pool].site].outage.is_none();
        let mut leases = Vec::new();
        for (slot, length) in
            self.open_leases().into_iter().filter(|&(slot, _)| usable(slot)).sorted_by_key(|lease| lease.0)
        {
            leases.push((slot, self.now));
            start
                .leases
                .push(OpenLease { pool: slot.0, start: self.now - length + problem.pools[slot.0].idle });
        }
        for (task, (index, position)) in salvage.runs.into_iter().filter(|&(task, _)| !renew[task]).sorted() {
            let (batch, item) = (&self.record.batches[index], &self.record.batches[index].items[position]);
            let (Some(placement), State::Running(since)) = (batch.placement(), item.state) else { continue };
            let lease = leases.iter().position(|&(slot, _)| slot == placement.slot).unwrap_or_else(|| {
                let pool = placement.slot.0;
                start
                    .leases
                    .push(OpenLease { pool, start: since.min(self.now) - problem.pools[pool].startup });
                leases.push((placement.slot, self.now));
                leases.len() - 1
            });
            let end = self.expected_end(since, self.duration(estimates, placement, item));
            leases[lease].1 = leases[lease].1.max(end);
            start.running.push(Running { task, lease, end });
            kept.insert((index, position));
        }
        let renewed = renew.iter().positions(|&renew| renew).collect();
        (Snapshot { epoch: self.record.epoch, kept, renewed, leases }, start)
    }

    fn salvage(&self) -> Salvage {
        let (progress, usable) = (&self.progress, |site: SiteId| self.sites[site].outage.is_none());
        let holdings = progress.holdings.iter().filter(|holding| holding.current && usable(holding.site));
        let mut salvage = Salvage {
            replicas: holdings.map(|holding| (index_of(holding.id), holding.site)).collect(),
            transfers: Vec::new(),
            runs: FxHashMap::default(),
            delivered: progress.delivered.iter().map(Option::is_some).collect(),
        };
        for (index, batch) in self.record.batches.iter().enumerate().filter(|(_, batch)| usable(batch.site)) {
            for (position, item) in
                batch.open().filter(|(_, item)| item.is_running() && self.is_current(batch, item))
            {
                let (at, here) = (item.index(), (index, position));
                match batch.work {
                    Work::Tasks(_) if progress.tasks[at] == TaskState::Running => {
                        _ = salvage.runs.entry(at).or_insert(here)
                    }
                    Work::Copy { from }
                        if usable(from)
                            && progress.present.contains(at, from)
                            && self.record.batches[index - 1].life != Life::Gone =>
                    {
                        salvage.replicas.push((at, batch.site));
                        salvage.transfers.push((at, here));
                    }
                    Work::Result if progress.present.contains(at, batch.site) => {
                        salvage.delivered[at] = true;
                        salvage.transfers.push((at, here));
                    }
                    _ => {}
                }
            }
        }
        salvage
    }

    /// For each task, whether it must be run from the start.
    ///
    /// A task runs again if an output of it is needed and has no replica left. Unless it is deterministic, its
    /// new outputs may differ from the old, so all that was computed from those runs again too.
    fn to_renew(&self, salvage: &Salvage) -> Vec<bool> {
        let (problem, states) = (&self.problem, &self.progress.tasks);
        let (mut at_site, mut anywhere) = (Places::new(problem), vec![false; problem.datasets.len()]);
        for &(dataset, site) in &salvage.replicas {
            at_site.insert(dataset, site);
            anywhere[dataset] = true;
        }
        let running_at =
            |task: TaskId| salvage.runs.get(&task).map(|&(batch, _)| self.record.batches[batch].site);
        let is_settled = |task: TaskId| states[task] == TaskState::Succeeded || states[task].is_abandoned();
        let mut renew =
            (0..states.len()).map(|task| !is_settled(task) && running_at(task).is_none()).collect_vec();
        let mut differs = vec![false; states.len()];
        loop {
            let before = renew.clone();
            for &id in problem.order.iter().rev().filter(|&&id| states[id] == TaskState::Succeeded) {
                renew[id] |=
                    problem.tasks[id].outputs.iter().filter(|&&output| !anywhere[output]).any(|&output| {
                        let data = &problem.datasets[output];
                        (data.is_result() && !salvage.delivered[output])
                            || data.readers.iter().any(|&reader| renew[reader])
                    });
            }
            for &id in problem.order.iter().filter(|&&id| !states[id].is_abandoned()) {
                let task = &problem.tasks[id];
                let inputs = || task.inputs.iter().map(|&input| (input, &problem.datasets[input]));
                let other_inputs =
                    inputs().any(|(_, data)| data.producer.is_some_and(|producer| differs[producer]));
                let cut_off = running_at(id).is_some_and(|site| {
                    let at_hand = |(input, data): (DatasetId, &crate::model::Dataset)| match data.producer {
                        Some(producer) => {
                            !renew[producer]
                                && (at_site.contains(input, site) || running_at(producer) == Some(site))
                        }
                        None => at_site.contains(input, site) || self.progress.present.contains(input, site),
                    };
                    !inputs().all(at_hand) || task.after.iter().any(|&other| renew[other])
                });
                renew[id] |= other_inputs || cut_off;
                differs[id] = renew[id] && (other_inputs || !task.deterministic);
            }
            if renew == before {
                return renew;
            }
        }
    }
}
