//! Finds out what a choice or a limit is worth, by planning again with it changed.

use indicatif::ProgressBar;
use itertools::Itertools;
use serde::Serialize;

use crate::api::Objective;
use crate::model::{DatasetId, Plan, Problem, SiteId, SiteSet, TaskId};
use crate::planner::{self, Options, Refusal, Start};

/// The search is a heuristic, so a smaller share of the objective may be its noise.
const NOISE: f64 = 0.01;
/// How many times as many instances the trial without `maxInstances` may have.
const MORE_INSTANCES: u32 = 10;

type Change<'a> = &'a dyn Fn(&mut Problem);

/// The best plan that was found for one form of the problem.
#[derive(Clone, Default, Serialize)]
pub struct Trial {
    pub cost: Option<f64>,
    pub makespan: Option<f64>,
    /// Why there is no plan, or which limit the nearest one misses.
    pub obstacle: Option<String>,
}

#[derive(Serialize)]
pub struct Limit {
    pub name: &'static str,
    pub binds: bool,
    pub without: Trial,
}

impl Trial {
    fn barred(why: String) -> Self {
        Self { obstacle: Some(why), ..Self::default() }
    }

    fn of(outcome: &Result<Plan, Refusal>) -> Self {
        let figures = |plan: &Plan| Self {
            cost: Some(plan.cost.total()),
            makespan: Some(plan.makespan),
            obstacle: None,
        };
        match outcome {
            Ok(plan) => figures(plan),
            Err(Refusal::GoalMissed { limit, nearest }) => {
                Self { obstacle: Some(limit.to_string()), ..figures(nearest) }
            }
            Err(refusal) => Self::barred(refusal.to_string()),
        }
    }

    /// What the goal minimises, if the plan meets the goal.
    pub fn value(&self, objective: Objective) -> Option<f64> {
        if objective == Objective::Cost { self.cost } else { self.makespan }
            .filter(|_| self.obstacle.is_none())
    }
}

pub struct Trials<'a> {
    problem: &'a Problem,
    options: &'a Options,
    progress: &'a ProgressBar,
    /// With nothing changed. If no plan meets the goal, the nearest.
    pub plan: Plan,
    pub base: Trial,
}

impl<'a> Trials<'a> {
    pub fn new(
        problem: &'a Problem,
        options: &'a Options,
        progress: &'a ProgressBar,
    ) -> Result<Self, Refusal> {
        let outcome = planner::plan(problem, &Start::default(), options);
        let base = Trial::of(&outcome);
        let plan = outcome.or_else(|refusal| match refusal {
            Refusal::GoalMissed { nearest, .. } => Ok(*nearest),
            other => Err(other),
        })?;
        Ok(Self { problem, options, progress, plan, base })
    }

    fn with(&self, change: impl FnOnce(&mut Problem)) -> Trial {
        let mut problem = self.problem.clone();
        change(&mut problem);
        self.progress.inc(1);
        Trial::of(&planner::plan(&problem, &Start::default(), self.options))
    }

    fn sites(&self, keep: impl FnMut(SiteId) -> bool) -> SiteSet {
        SiteSet::from_fn(self.problem.sites.len(), keep)
    }

    pub fn task_at(&self, id: TaskId, site: SiteId) -> Trial {
        let (problem, task) = (self.problem, &self.problem.tasks[id]);
        let mut datasets = task.datasets().map(|dataset| &problem.datasets[dataset]);
        let mut runs = self.plan.runs.iter().filter(|run| run.task == id);
        if runs.all(|run| self.plan.site_of(problem, run) == site) {
            self.base.clone()
        } else if let Some(data) = datasets.find(|data| !data.sites.contains(site)) {
            Trial::barred(format!(
                "a pin or residency keeps {:?} in {}",
                data.name,
                problem.site_names(&data.sites)
            ))
        } else if !problem.pools[problem.sites[site].pools.clone()].iter().any(|pool| pool.fits(task, 0)) {
            Trial::barred("no pool there has the CPU and memory".into())
        } else {
            self.with(|problem| problem.tasks[id].sites = self.sites(|other| other == site))
        }
    }

    /// The dataset stays out of the site, and so do the tasks that touch it.
    pub fn dataset_not_at(&self, id: DatasetId, site: SiteId) -> Trial {
        let (data, others) = (&self.problem.datasets[id], self.sites(|other| other != site));
        if [data.source_site(), data.destination_site()].contains(&Some(site)) {
            return Trial::barred("the Workflow puts it there".into());
        }
        let users = || data.producer.iter().chain(&data.readers);
        let has_no_choice = |task: &&TaskId| {
            let task = &self.problem.tasks[**task];
            !self
                .problem
                .pools
                .iter()
                .any(|pool| pool.site != site && task.sites.contains(pool.site) && pool.fits(task, 0))
        };
        if let Some(&task) = users().find(has_no_choice) {
            return Trial::barred(format!("task {:?} can run nowhere else", self.problem.tasks[task].name));
        }
        self.with(|problem| {
            problem.datasets[id].sites = data.sites.intersection(&others);
            users().for_each(|&task| {
                problem.tasks[task].sites = problem.tasks[task].sites.intersection(&others)
            });
        })
    }

    pub fn no_task_at(&self, site: SiteId) -> Trial {
        let mut tasks = self.problem.tasks.iter();
        match tasks.find(|task| task.sites.iter().eq([site])) {
            Some(task) => Trial::barred(format!("task {:?} can run nowhere else", task.name)),
            None => self.with(|problem| problem.sites[site].cordoned = true),
        }
    }

    /// Lifts each limit that is in force, one at a time.
    pub fn limits(&self) -> Vec<Limit> {
        let (problem, goal) = (self.problem, self.problem.goal);
        let open = self.sites(|site| problem.sites[site].open);
        let leases = self.plan.leases.iter().counts_by(|lease| lease.pool);
        let is_full =
            leases.iter().any(|(&pool, &count)| count >= problem.pools[pool].max_instances as usize);
        let release = |problem: &mut Problem| {
            problem.datasets.iter_mut().for_each(|data| data.sites = open.clone());
            problem.tasks.iter_mut().for_each(|task| task.sites = open.clone());
        };
        let widen = |problem: &mut Problem| {
            problem
                .pools
                .iter_mut()
                .for_each(|pool| pool.max_instances = pool.max_instances.saturating_mul(MORE_INSTANCES))
        };
        let unbound = |problem: &mut Problem| problem.sites.iter_mut().for_each(|site| site.capacity = None);
        let lifts: [(_, _, Change); 6] = [
            ("goal.deadline", goal.deadline.is_some(), &|problem| problem.goal.deadline = None),
            ("goal.budget", goal.budget.is_some(), &|problem| problem.goal.budget = None),
            ("goal.reliability", goal.reliability.is_some(), &|problem| problem.goal.reliability = None),
            ("pins and residency", problem.datasets.iter().any(|data| data.sites != open), &release),
            ("maxInstances", is_full, &widen),
            ("storage.capacity", problem.sites.iter().any(|site| site.capacity.is_some()), &unbound),
        ];
        let limits = lifts.into_iter().filter(|(_, in_force, _)| *in_force).map(|(name, _, lift)| {
            let without = self.with(lift);
            let gains = without.value(goal.minimize).is_some_and(|free| {
                self.base.value(goal.minimize).is_none_or(|bound| free < bound * (1.0 - NOISE))
            });
            // A limit of the goal that the better plan keeps anyway was not in its way.
            let is_kept = match name {
                "goal.deadline" => without.makespan <= goal.deadline.map(|limit| limit.seconds()),
                "goal.budget" => without.cost <= goal.budget,
                _ => false,
            };
            Limit { name, binds: gains && !is_kept, without }
        });
        limits.collect()
    }
}
