//! What is stored of a run, and its format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::batch::Batch;
use super::growth::Growth;
use super::ledger::Ledger;
use super::reuse::Reuse;
use super::{Cloud, History, Identity, Shortfall};
use crate::api::{Duration, Goal, Id, Phase, WorkflowSpec};
use crate::model::{Cost, DatasetId, Invalid, Plan, Problem, TaskId};

/// The first byte of a stored record. The rest is JSON, compressed with zstd.
const FORMAT: u8 = 1;
const INDEX_BITS: u32 = 32;

/// A run's decisions, and the last that it heard of each.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub identity: Identity,
    /// Expanded. Later edits reach the run only through `wishes`.
    pub spec: Arc<WorkflowSpec>,
    /// Of the Workflow as it was written.
    pub digest: String,
    pub(super) growth: Option<Growth>,
    /// The sites and pools are those at admission, so their indices hold. Their prices and limits follow edits.
    pub cloud: Cloud,
    pub wishes: Wishes,
    /// What earlier runs had measured of its kinds of task, at admission.
    #[serde(default)]
    pub(super) history: History,
    #[serde(default)]
    pub(super) reuse: Reuse,
    /// The last value of [`Wishes::retry`] that was acted on.
    pub(super) retried: String,
    /// How many plans have been adopted.
    pub(super) epoch: u32,
    pub(super) plan: Option<Adopted>,
    /// For each task, how often its id was replaced.
    pub(super) generations: Vec<u32>,
    /// Only ever appended to: a batch's name ends in its index.
    pub(super) batches: Vec<Batch>,
    pub(super) ledger: Ledger,
    /// Why the run is stopped until its goal changes.
    pub(super) over_budget: Option<String>,
    /// Why it is stopped until its namespace has money.
    pub(super) shortfall: Option<Shortfall>,
    pub comparison: Option<Comparison>,
    pub outcome: Option<Outcome>,
}

/// The cost of the first plan, and of the best one found with every task in one DataCenter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub chosen: f64,
    pub single_site: f64,
}

/// What a user may change during a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wishes {
    pub goal: Goal,
    pub priority: i32,
    pub fail_fast: bool,
    pub suspend: bool,
    pub cache_for: Option<Duration>,
    pub cancel: bool,
    /// Each new value asks for one retry of a run that failed or was cancelled.
    pub retry: String,
}

impl From<&WorkflowSpec> for Wishes {
    fn from(spec: &WorkflowSpec) -> Self {
        let WorkflowSpec { goal, priority, fail_fast, suspend, cache_for, .. } = *spec;
        Self { goal, priority, fail_fast, suspend, cache_for, ..Self::default() }
    }
}

/// The plan in force.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Adopted {
    pub plan: Arc<Plan>,
    /// The time from which it was planned.
    pub from: f64,
    /// What had been spent by then.
    pub spent: Cost,
    /// The bytes that it assumes for each of its replicas.
    pub sizes: Vec<u64>,
    /// For each site, the most bytes that it stores at once.
    pub peaks: Vec<u64>,
    /// Whether other runs have made room for it, so that its batches may be created.
    pub granted: bool,
    /// By how many seconds the run leads the plan's clock.
    pub ahead: f64,
}

/// How a run ends. It is decided first, and final once the sites have stopped and reported what they used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub phase: Phase,
    pub reason: String,
    pub message: String,
    pub decided_at: f64,
    pub final_at: Option<f64>,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("the run record has format {0}, and this release reads up to {FORMAT}")]
    Newer(u8),
    #[error("the run record is damaged")]
    Damaged(#[from] std::io::Error),
}

/// The task or dataset that an id stands for.
pub(super) fn index_of(id: Id) -> usize {
    (id % (1 << INDEX_BITS)) as usize
}

impl Record {
    pub(super) fn new(identity: Identity, spec: WorkflowSpec, cloud: Cloud) -> Self {
        Self {
            identity,
            wishes: Wishes::from(&spec),
            generations: vec![0; spec.tasks.len()],
            spec: Arc::new(spec),
            digest: String::new(),
            growth: None,
            cloud,
            history: History::default(),
            reuse: Reuse::default(),
            retried: String::new(),
            epoch: 0,
            plan: None,
            batches: Vec::new(),
            ledger: Ledger::default(),
            over_budget: None,
            shortfall: None,
            comparison: None,
            outcome: None,
        }
    }

    pub fn encode(&self) -> Result<Vec<u8>, RecordError> {
        let json = serde_json::to_vec(self).map_err(std::io::Error::from)?;
        Ok([vec![FORMAT], zstd::bulk::compress(&json, 1)?].concat())
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, RecordError> {
        match bytes {
            [FORMAT, rest @ ..] => {
                Ok(serde_json::from_slice(&zstd::decode_all(rest)?).map_err(std::io::Error::from)?)
            }
            [format, ..] => Err(RecordError::Newer(*format)),
            [] => Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into()),
        }
    }

    /// Whether any plan was adopted. Until then nothing has been spent.
    pub fn has_started(&self) -> bool {
        self.epoch > 0
    }

    pub(super) fn problem(&self, cloud: &Cloud) -> Result<Problem, Invalid> {
        let Identity { namespace, name, .. } = &self.identity;
        let mut problem = Problem::new(&cloud.providers, &cloud.data_centers, &self.spec, namespace, name)?;
        problem.goal = self.wishes.goal;
        Ok(problem)
    }

    pub(super) fn task_id(&self, task: TaskId) -> Id {
        Id::from(self.generations[task]) << INDEX_BITS | task as Id
    }

    /// An output's id is replaced together with its producer's.
    pub(super) fn dataset_id(&self, problem: &Problem, dataset: DatasetId) -> Id {
        let generation = problem.datasets[dataset].producer.map_or(0, |task| self.generations[task]);
        Id::from(generation) << INDEX_BITS | dataset as Id
    }
}

/// The id of an output of the task `task`, whatever its generation.
pub(super) fn output_id(task: Id, dataset: DatasetId) -> Id {
    task >> INDEX_BITS << INDEX_BITS | dataset as Id
}
