//! Plays a Workflow through the very [`Run`] that the hub drives, against simulated sites.
//!
//! [`Conditions`] say how the world departs from the estimates, and [`Faults`] what breaks on the way. Each
//! trial depends only on its seed. It ends with an audit of what the sites themselves saw.

mod agent;
mod audit;
mod faults;
mod hub;
mod world;

use std::sync::OnceLock;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

pub use faults::{Fault, Faults, Sabotage};

use super::{Cloud, Identity, Policy, Run};
use crate::api::{self, Phase, WorkflowSpec};
use crate::model::{Cost, Invalid, Origin, Plan, Problem};
use crate::planner::{self, Options, Refusal, Start};

/// How the world departs from what the plan assumes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conditions {
    /// Each runtime is off by a factor between this and its inverse, evenly on a log scale.
    pub noise: f64,
    /// Every runtime is longer by this factor too.
    pub slowdown: f64,
    /// Every this many seconds, others take a Gaussian number of each instance's CPUs: half on average, with a
    /// deviation of a quarter. Running tasks are not stopped.
    pub load_period: Option<f64>,
    /// Whether a run that its instance's failure ended is tried again.
    pub retries: bool,
    /// Whether the rest is planned again when the run departs from its plan.
    pub replan: bool,
}

impl Default for Conditions {
    fn default() -> Self {
        Self { noise: 1.0, slowdown: 1.0, load_period: None, retries: true, replan: true }
    }
}

/// How one trial ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    pub phase: Phase,
    pub message: String,
    /// Seconds from admission until the outcome was decided.
    pub makespan: f64,
    pub cost: Cost,
    pub replans: u32,
    /// The guarantees that were broken. Anything here is a fault of Stowage's.
    pub violations: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// A Workflow and its first plan, ready for any number of trials.
pub struct Simulation {
    identity: Identity,
    spec: WorkflowSpec,
    cloud: Cloud,
    options: Options,
    problem: Problem,
    plan: Plan,
    admitted: OnceLock<super::Record>,
    /// What tasks report for every list over their outputs.
    items: Vec<String>,
}

impl Simulation {
    /// An input with no source is given one where the strategy would put it.
    pub fn new(
        namespace: &str,
        name: &str,
        mut spec: WorkflowSpec,
        cloud: Cloud,
        options: Options,
    ) -> Result<Self, SetupError> {
        loop {
            let problem = Problem::new(&cloud.providers, &cloud.data_centers, &spec, namespace, name)?;
            let plan = planner::plan(&problem, &Start::default(), &options)?;
            let mut free = plan.replicas.iter().filter(|replica| replica.origin == Origin::Free).peekable();
            if free.peek().is_none() {
                let (identity, admitted, items) = (identity(namespace, name), OnceLock::new(), Vec::new());
                let options = Options { progress: None, ..options };
                return Ok(Self { identity, spec, cloud, options, problem, plan, admitted, items });
            }
            for replica in free {
                let data_center = problem.sites[replica.site].name.clone();
                spec.datasets[replica.dataset].source =
                    Some(api::Source { data_center, path: None, url: None });
            }
        }
    }

    /// For a Workflow as it is written, whose lists over outputs each turn out to have `items`, one after the other.
    /// The problem and the plan are those of the grown graph, which a run comes to know only as it goes.
    pub fn growing(
        namespace: &str,
        name: &str,
        written: WorkflowSpec,
        items: Vec<String>,
        cloud: Cloud,
        options: Options,
    ) -> Result<Self, SetupError> {
        let mut run = Run::admit(identity(namespace, name), written, cloud.clone(), Policy::default())?;
        let admitted = run.record.clone();
        for list in 0..admitted.open_lists().count() {
            run.take_items(list, 0, items.clone())?;
        }
        let grown = Self::new(namespace, name, (*run.record.spec).clone(), cloud, options)?;
        Ok(Self { admitted: admitted.into(), items, ..grown })
    }

    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// One trial in which nothing breaks but the pools' instances, and messages take no time.
    pub fn trial(&self, conditions: Conditions, seed: u64) -> Trial {
        self.history(conditions, &Faults::default(), seed)
    }

    /// One trial with faults.
    pub fn history(&self, conditions: Conditions, faults: &Faults, seed: u64) -> Trial {
        // Runtimes come first from the seed, so that trials that differ in policy meet the same ones.
        let mut rng = Pcg64::seed_from_u64(seed);
        let spread = conditions.noise.ln().abs();
        let runtimes = (self.problem.tasks.iter())
            .map(|task| task.runtime * conditions.slowdown * (spread * rng.random_range(-1.0..=1.0)).exp())
            .collect();
        let policy = Policy {
            pod_start: faults.pod_start,
            release_pace: 0.0,
            adapt: conditions.replan,
            keep_failed: faults.keep_failed,
            cool_down: conditions.load_period.map_or(Policy::default().cool_down, |period| period / 2.0),
            ..Policy::default()
        };
        let world = world::World::new(self, conditions, runtimes, Pcg64::seed_from_u64(rng.random()));
        hub::Hub::new(self, policy, faults, world, rng).play()
    }

    fn admit(&self, policy: Policy) -> Result<Run, Invalid> {
        let record = self
            .admitted
            .get_or_init(|| super::Record::new(self.identity.clone(), self.spec.clone(), self.cloud.clone()));
        Run::begin(record.clone(), policy)
    }
}

fn identity(namespace: &str, name: &str) -> Identity {
    Identity { run: name.into(), namespace: namespace.into(), name: name.into(), admitted_at: 0 }
}
