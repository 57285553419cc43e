//! Plays the rest of the plan forward at the measured speeds.

use std::array::from_fn;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Run;
use super::batch::{Batch, Item, Placement, Slot, State, Work};
use super::estimates::Estimates;
use crate::model::{Cost, DatasetId, SiteId};

/// What has overrun is expected to need this share of its time so far again.
const OVERRUN: f64 = 0.25;

/// How the run will end if it keeps its plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    /// When it was made, on the run's clock.
    pub at: f64,
    pub finish: f64,
    /// Of the whole run.
    pub cost: f64,
    pub by_kind: Cost,
    /// How far runtimes scatter about their estimates, as a share of them.
    pub scatter: f64,
}

struct Projection<'a> {
    run: &'a Run,
    estimates: &'a Estimates,
    arrivals: FxHashMap<(DatasetId, SiteId), f64>,
    ends: Vec<f64>,
    /// For each instance, the end, CPU and memory of the tasks that are on it.
    busy: FxHashMap<Slot, Vec<(f64, [u64; 3])>>,
    /// For each plan and lease: its instance, first start and last end.
    leases: FxHashMap<(u32, usize), (Slot, f64, f64)>,
    /// For each instance that is up, the seconds for which it has been leased.
    up: FxHashMap<Slot, f64>,
}

impl Run {
    /// A suspended run starts nothing, so only what runs counts.
    pub(super) fn project(&self, estimates: &Estimates) -> Forecast {
        let mut projection = Projection {
            run: self,
            estimates,
            arrivals: FxHashMap::default(),
            ends: vec![self.now; self.problem.tasks.len()],
            busy: FxHashMap::default(),
            leases: FxHashMap::default(),
            up: self.open_leases(),
        };
        let items =
            self.record.batches.iter().flat_map(|batch| batch.open().map(move |(_, item)| (batch, item)));
        let counts = |item: &Item| item.is_running() || !self.is_suspended();
        let in_order = items.filter(|(_, item)| counts(item)).sorted_by(|(_, a), (_, b)| {
            b.is_running()
                .cmp(&a.is_running())
                .then(a.start.total_cmp(&b.start))
                .then(a.rank().cmp(&b.rank()))
        });
        let (mut finish, mut cost) = (self.now, self.owed());
        for (batch, item) in in_order {
            match &batch.work {
                Work::Tasks(placement) => finish = finish.max(projection.task(batch, placement, item)),
                Work::Copy { from } => finish = finish.max(projection.copy(*from, batch.site, item)),
                _ => {}
            }
        }
        cost.compute += projection.compute_cost();
        cost.transfer += self.record.batches.iter().map(|batch| self.copy_cost(batch, counts)).sum::<f64>();
        if let Some(adopted) =
            self.record.plan.as_ref().filter(|adopted| adopted.plan.makespan > adopted.from)
        {
            cost.storage +=
                adopted.plan.cost.storage * (finish - self.now) / (adopted.plan.makespan - adopted.from);
        }
        Forecast { at: self.now, finish, cost: cost.total(), by_kind: cost, scatter: estimates.scatter }
    }

    /// The instances that are up, with the seconds that each would be billed for if it ended now.
    pub(super) fn open_leases(&self) -> FxHashMap<Slot, f64> {
        let open = self.tenancies().into_iter().filter(|tenancy| tenancy.open);
        open.filter_map(|tenancy| Some((tenancy.slot, *tenancy.leases.last()?))).collect()
    }

    /// For each instance with running tasks, the seconds since its last report. It is billed for those too.
    pub(super) fn unreported(&self) -> FxHashMap<Slot, f64> {
        let busy = self.record.batches.iter().filter(|batch| batch.open().any(|(_, item)| item.is_running()));
        let ages = busy.filter_map(|batch| Some((batch.placement()?.slot, self.now - batch.link.heard_at?)));
        ages.sorted_by(|a, b| b.1.total_cmp(&a.1)).collect()
    }

    /// The seconds that a run of a task is expected to take.
    pub(super) fn duration(&self, estimates: &Estimates, placement: &Placement, item: &Item) -> f64 {
        let speed = self.problem.pools[placement.slot.0].speed
            * estimates.pace.get(&placement.slot.0).unwrap_or(&1.0);
        estimates.runtimes[item.index()] / speed + item.run.map_or(0.0, |(_, staging)| f64::from(staging))
    }

    /// When something that began at `since`, and should take `duration`, is expected to end.
    pub(super) fn expected_end(&self, since: f64, duration: f64) -> f64 {
        match since + duration {
            end if end >= self.now => end,
            _ => self.now + OVERRUN * (self.now - since),
        }
    }
}

impl Projection<'_> {
    fn arrival(&self, dataset: DatasetId, site: SiteId) -> f64 {
        self.arrivals.get(&(dataset, site)).copied().unwrap_or(self.run.now)
    }

    /// When the plan's clock will show `time`.
    fn when(&self, time: f64) -> f64 {
        time - self.run.record.plan.as_ref().filter(|plan| plan.granted).map_or(0.0, |plan| plan.ahead)
    }

    fn copy(&mut self, from: SiteId, to: SiteId, item: &Item) -> f64 {
        let problem = &self.run.problem;
        let speed =
            self.estimates.link_speeds.get(&(from, to)).copied().unwrap_or(problem.copy_speed(from, to));
        let duration = problem.datasets[item.index()].size as f64 / speed;
        let end = match item.state {
            State::Running(since) => self.run.expected_end(since, duration),
            _ if item.put_off => self.arrival(item.index(), from).max(self.when(item.start)) + duration,
            _ => self.arrival(item.index(), from) + duration,
        };
        self.arrivals.insert((item.index(), to), end);
        end
    }

    fn task(&mut self, batch: &Batch, placement: &Placement, item: &Item) -> f64 {
        let (run, slot) = (self.run, placement.slot);
        let (task, pool) = (&run.problem.tasks[item.index()], &run.problem.pools[slot.0]);
        let duration = run.duration(self.estimates, placement, item);
        let inputs = task.inputs.iter().map(|&input| self.arrival(input, batch.site));
        let mut start =
            inputs.chain(task.after.iter().map(|&other| self.ends[other])).fold(run.now, f64::max);
        if !self.up.contains_key(&slot) {
            start = start.max(self.when(placement.opens.min(item.start - pool.startup)) + pool.startup);
        }
        let (request, room) = (
            [task.cpu, task.memory, pool.device_share(task)],
            [pool.cpu, pool.memory, crate::api::ALL_DEVICES],
        );
        let busy = self.busy.entry(slot).or_default();
        let end = if let State::Running(since) = item.state {
            run.expected_end(since, duration)
        } else {
            busy.sort_by(|a, b| b.0.total_cmp(&a.0));
            let mut used = busy.iter().fold(request, |sum, (_, held)| from_fn(|kind| sum[kind] + held[kind]));
            while let Some((end, freed)) =
                busy.pop_if(|_| (0..room.len()).any(|kind| used[kind] > room[kind]))
            {
                (start, used) = (start.max(end), from_fn(|kind| used[kind] - freed[kind]));
            }
            start + duration
        };
        if request != [0; 3] {
            busy.push((end, request));
        }
        let lease = self.leases.entry((batch.epoch, placement.lease)).or_insert((slot, start, end));
        (lease.1, lease.2) = (lease.1.min(start), lease.2.max(end));
        self.ends[item.index()] = end;
        self.arrivals.extend(task.outputs.iter().map(|&output| ((output, batch.site), end)));
        end
    }

    /// What the leases will add to the bill.
    fn compute_cost(mut self) -> f64 {
        let (now, unreported, mut cost) = (self.run.now, self.run.unreported(), 0.0);
        let by_instance = self.leases.into_values().sorted_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let joined = by_instance.coalesce(|a, b| match a.0 == b.0 && b.1 <= a.2 {
            true => Ok((a.0, a.1, a.2.max(b.2))),
            false => Err((a, b)),
        });
        for (slot, start, end) in joined {
            let pool = &self.run.problem.pools[slot.0];
            cost += match self.up.remove(&slot) {
                Some(paid) => {
                    pool.price(paid + unreported.get(&slot).unwrap_or(&0.0) + end - now) - pool.price(paid)
                }
                None => pool.price(end - start + pool.startup + pool.idle),
            };
        }
        cost
    }
}
