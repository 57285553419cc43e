//! Checks a plan against every rule of the model, with none of the builder's code or of the price function.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use stowage::model::{Origin, Plan, Problem, Run};
use stowage::planner::Start;

/// Seconds of rounding that are forgiven in every comparison of times.
const SLACK: f64 = 1e-3;
const GIB: f64 = 1024.0 * 1024.0 * 1024.0;

macro_rules! require {
    ($holds:expr, $($rule:tt)*) => {
        match $holds {
            true => {}
            false => return Err(format!($($rule)*)),
        }
    };
}

/// The most that `(start, end, amount)` spans hold at once.
pub fn peak(spans: &[(f64, f64, f64)]) -> f64 {
    let level =
        |time: f64| spans.iter().filter(|span| span.0 <= time && time < span.1).map(|span| span.2).sum();
    spans.iter().map(|span| level(span.0 + SLACK)).fold(0.0, f64::max)
}

/// The first rule that a plan for a fresh run breaks, the goal included.
pub fn check(problem: &Problem, plan: &Plan) -> Result<(), String> {
    check_rules(problem, &Start::default(), plan)?;
    let goal = problem.goal;
    require!(
        goal.deadline.is_none_or(|limit| plan.makespan <= limit.seconds() + SLACK),
        "misses the deadline"
    );
    require!(goal.budget.is_none_or(|limit| plan.cost.total() <= limit), "exceeds the budget");
    require!(goal.reliability.is_none_or(|limit| plan.reliability >= limit), "is not reliable enough");
    Ok(())
}

/// The first rule other than the goal that a plan from `start` breaks.
pub fn check_rules(problem: &Problem, start: &Start, plan: &Plan) -> Result<(), String> {
    let mut runs = plan.runs.clone();
    for running in &start.running {
        let lease = plan.leases.iter().position(|lease| lease.continues == Some(running.lease));
        let lease = lease.ok_or("a running task loses its lease")?;
        runs.push(Run { task: running.task, lease, start: start.now, end: running.end });
    }
    let judge = Judge { problem, start, plan, runs };
    judge.coverage()?;
    judge.leases()?;
    plan.runs.iter().try_for_each(|run| judge.run(run))?;
    judge.replicas()?;
    judge.limits()?;
    judge.results()?;
    judge.totals()
}

struct Judge<'a> {
    problem: &'a Problem,
    start: &'a Start,
    plan: &'a Plan,
    /// The plan's runs, and those under way at the start.
    runs: Vec<Run>,
}

impl Judge<'_> {
    fn site(&self, run: &Run) -> usize {
        self.problem.pools[self.plan.leases[run.lease].pool].site
    }

    fn size(&self, dataset: usize) -> f64 {
        self.problem.datasets[dataset].size as f64
    }

    fn runs_of(&self, task: usize) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.task == task)
    }

    fn is_held(&self, dataset: usize, site: usize, from: f64, to: f64) -> bool {
        let mut here =
            self.plan.replicas.iter().filter(|replica| (replica.dataset, replica.site) == (dataset, site));
        !self.start.unusable.contains(&site)
            && (self.problem.datasets[dataset].source_site() == Some(site)
                || here.any(|replica| replica.ready <= from + SLACK && replica.end >= to - SLACK))
    }

    fn coverage(&self) -> Result<(), String> {
        let mut dropped: BTreeSet<_> = self.start.abandoned.iter().copied().collect();
        for &id in &self.problem.order {
            let task = &self.problem.tasks[id];
            if task.parents.iter().any(|parent| dropped.contains(parent)) {
                dropped.insert(id);
            }
            let wanted = !dropped.contains(&id) && !self.start.finished.contains(&id);
            require!(
                wanted == self.runs_of(id).next().is_some(),
                "{} runs when it should not, or the reverse",
                task.name
            );
            require!(
                self.runs_of(id).map(|run| run.lease).all_unique(),
                "{} runs twice on one instance",
                task.name
            );
            require!(
                task.deterministic || self.runs_of(id).map(|run| self.site(run)).all_equal(),
                "{} runs at two sites",
                task.name
            );
        }
        Ok(())
    }

    fn leases(&self) -> Result<(), String> {
        for (id, lease) in self.plan.leases.iter().enumerate() {
            let (pool, runs) = (
                &self.problem.pools[lease.pool],
                self.runs.iter().filter(|run| run.lease == id).collect_vec(),
            );
            match lease.continues.map(|open| self.start.leases[open]) {
                Some(open) => require!(
                    (open.pool, open.start) == (lease.pool, lease.start),
                    "lease {id} is not the one it continues"
                ),
                None => require!(lease.start >= self.start.now - SLACK, "lease {id} starts in the past"),
            }
            let most = |amount: &dyn Fn(usize) -> u64| {
                peak(&runs.iter().map(|run| (run.start, run.end, amount(run.task) as f64)).collect_vec())
            };
            require!(
                most(&|task| self.problem.tasks[task].cpu) <= pool.cpu as f64,
                "lease {id} has too little CPU"
            );
            require!(
                most(&|task| self.problem.tasks[task].memory) <= pool.memory as f64,
                "lease {id} has too little memory"
            );
            for run in &runs {
                let moment = run.start + SLACK;
                let active = runs.iter().filter(|other| other.start <= moment && moment < other.end);
                let datasets = active.flat_map(|other| self.problem.tasks[other.task].datasets()).unique();
                let bytes: f64 = datasets.map(|dataset| self.size(dataset)).sum();
                require!(pool.disk.is_none_or(|disk| bytes <= disk as f64), "lease {id} has too little disk");
                require!(
                    run.start >= lease.start + pool.startup - SLACK,
                    "lease {id} works during its start-up"
                );
                require!(run.end + pool.idle <= lease.end + SLACK, "lease {id} works during its idle time");
            }
        }
        Ok(())
    }

    fn run(&self, run: &Run) -> Result<(), String> {
        let (task, site) = (&self.problem.tasks[run.task], self.site(run));
        let name = &task.name;
        require!(run.start >= self.start.now - SLACK, "{name} starts in the past");
        require!(
            !self.problem.sites[site].cordoned && !self.start.unusable.contains(&site),
            "{name} runs at a closed site"
        );
        for &parent in task.after.iter().filter(|parent| !self.start.finished.contains(parent)) {
            require!(
                self.runs_of(parent).any(|other| other.end <= run.start + SLACK),
                "{name} does not wait for `after`"
            );
        }
        require!(
            task.inputs.iter().all(|&input| self.is_held(input, site, run.start, run.end)),
            "{name} lacks an input"
        );
        require!(
            task.outputs.iter().all(|&output| self.problem.datasets[output].sites.contains(site)),
            "{name} writes where it may not"
        );
        let earlier =
            self.runs.iter().filter(|other| other.lease == run.lease && other.end <= run.start + SLACK);
        let on_disk: BTreeSet<_> =
            earlier.flat_map(|other| self.problem.tasks[other.task].datasets()).collect();
        let staged = task.inputs.iter().filter(|input| !on_disk.contains(input)).chain(&task.outputs);
        let bytes: f64 = staged.map(|&dataset| self.size(dataset)).sum();
        let speed = self.problem.pools[self.plan.leases[run.lease].pool].speed;
        let least = task.runtime / speed + bytes / self.problem.sites[site].staging_speed;
        require!(run.end - run.start >= least - SLACK, "{name} is given too little time");
        Ok(())
    }

    fn replicas(&self) -> Result<(), String> {
        let mut seen = BTreeSet::new();
        for replica in &self.plan.replicas {
            let (id, site, data) = (replica.dataset, replica.site, &self.problem.datasets[replica.dataset]);
            let times = [self.start.now, replica.start, replica.ready, replica.end];
            require!(times.is_sorted_by(|a, b| *a <= b + SLACK), "{replica:?} has its times out of order");
            require!(
                data.sites.contains(site) && !self.start.unusable.contains(&site),
                "{replica:?} is where it may not be"
            );
            let is_true = match replica.origin {
                Origin::Existing => self.start.replicas.contains(&(id, site)),
                Origin::Free => {
                    data.producer.is_none()
                        && data.source.is_none()
                        && !seen.iter().any(|&(other, _)| other == id)
                }
                Origin::Written => data.producer.into_iter().flat_map(|task| self.runs_of(task)).any(|run| {
                    self.site(run) == site
                        && replica.start - SLACK <= run.end
                        && run.end <= replica.ready + SLACK
                }),
                Origin::Copy(from) => {
                    let link = self.problem.link(from, site);
                    (seen.contains(&(id, from)) || data.source_site() == Some(from))
                        && self.is_held(id, from, replica.start, replica.ready)
                        && link.price_per_gib.is_some()
                        && replica.ready - replica.start >= self.size(id) / link.speed - SLACK
                }
            };
            require!(is_true, "{replica:?} cannot come from its origin");
            require!(
                seen.insert((id, site)) && data.source_site() != Some(site),
                "{replica:?} is the second there"
            );
        }
        Ok(())
    }

    fn limits(&self) -> Result<(), String> {
        for (id, pool) in self.problem.pools.iter().enumerate() {
            let leases = self.plan.leases.iter().filter(|lease| lease.pool == id);
            let limit = self
                .start
                .instance_limits
                .get(&id)
                .map_or(pool.max_instances, |&left| left.min(pool.max_instances));
            require!(
                peak(&leases.map(|lease| (lease.start, lease.end, 1.0)).collect_vec()) <= limit.into(),
                "{} has too many leases",
                pool.name
            );
        }
        let (mut stored, mut flows) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for replica in &self.plan.replicas {
            let size = self.size(replica.dataset);
            stored.entry(replica.site).or_default().push((replica.start, replica.end, size));
            if let Origin::Copy(from) = replica.origin {
                let flow = (replica.start, replica.ready, size / (replica.ready - replica.start + SLACK));
                [(from, "out of"), (replica.site, "into")]
                    .into_iter()
                    .for_each(|end| flows.entry(end).or_default().push(flow));
            }
        }
        for (id, spans) in stored {
            let site = &self.problem.sites[id];
            let mut capacities = site.capacity.iter().chain(self.start.capacities.get(&id));
            require!(
                capacities.all(|&capacity| peak(&spans) <= capacity as f64),
                "{} is overfull",
                site.name
            );
        }
        for ((id, way), spans) in flows {
            let site = &self.problem.sites[id];
            require!(
                peak(&spans) <= site.uplink_speed * (1.0 + 1e-6),
                "copies {way} {} exceed its uplink",
                site.name
            );
        }
        Ok(())
    }

    fn results(&self) -> Result<(), String> {
        let end = self.plan.makespan;
        let in_time = |run: &Run| self.runs_of(run.task).any(|run| run.end <= end + SLACK);
        require!(self.runs.iter().all(in_time), "a task ends after the makespan");
        for (id, data) in self.problem.datasets.iter().enumerate() {
            let is_made = |task| self.start.finished.contains(&task) || self.runs_of(task).next().is_some();
            if data.is_result() && data.producer.is_some_and(is_made) && !self.start.delivered.contains(&id) {
                let mut homes = (0..self.problem.sites.len())
                    .filter(|&site| data.destination_site().is_none_or(|to| to == site));
                require!(
                    homes.any(|site| self.is_held(id, site, end, end)),
                    "result {} is not there at the end",
                    data.name
                );
            }
        }
        Ok(())
    }

    fn totals(&self) -> Result<(), String> {
        let mut total = 0.0;
        for lease in &self.plan.leases {
            let pool = &self.problem.pools[lease.pool];
            let price = |end: f64| {
                let increments = ((end - lease.start - SLACK) / pool.increment).ceil();
                (increments * pool.increment).max(pool.minimum) * pool.price_per_hour / 3600.0
            };
            total += price(lease.end) - lease.continues.map_or(0.0, |_| price(self.start.now));
        }
        for replica in &self.plan.replicas {
            let months = (replica.end - replica.start) / (730.0 * 3600.0);
            let copy = match replica.origin {
                Origin::Copy(from) => self.problem.link(from, replica.site).price_per_gib.unwrap(),
                _ => 0.0,
            };
            total += self.size(replica.dataset) / GIB
                * (copy + months * self.problem.sites[replica.site].price_per_gib_month);
        }
        require!(
            (total - self.plan.cost.total()).abs() <= 1e-9 * total.max(1.0),
            "claims {:?}, but costs {total}",
            self.plan.cost
        );

        let fails = |run: &Run| {
            let lease = &self.plan.leases[run.lease];
            let Some(law) = self.problem.pools[lease.pool].failures else { return 0.0 };
            let hazard = |time: f64| ((time - lease.start).max(0.0) / law.scale).powf(law.shape);
            1.0 - (hazard(run.start) - hazard(run.end)).exp()
        };
        let by_task = self.plan.runs.iter().into_group_map_by(|run| run.task);
        let reliability: f64 =
            by_task.into_values().map(|runs| 1.0 - runs.into_iter().map(fails).product::<f64>()).product();
        require!(
            (reliability - self.plan.reliability).abs() < 1e-9,
            "claims a reliability that is not {reliability}"
        );
        Ok(())
    }
}
