//! The state from which a plan begins.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{DatasetId, Plan, PoolId, SiteId, TaskId};

/// How far a run has come. The default is a run that has not begun.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Start {
    /// The seconds since the Workflow was admitted.
    pub now: f64,
    /// The money spent so far, with each open lease priced as if it ended now.
    pub spent: f64,
    /// Tasks whose outputs are committed. Each output that is still needed must be among `replicas`.
    pub finished: Vec<TaskId>,
    /// Tasks that failed or were skipped. Neither they nor their descendants are planned.
    pub abandoned: Vec<TaskId>,
    pub running: Vec<Running>,
    /// The complete replicas, other than sources.
    pub replicas: Vec<(DatasetId, SiteId)>,
    /// The results that need no further copy or storage.
    pub delivered: Vec<DatasetId>,
    /// The instances that are leased. The plan ends those that it does not continue.
    pub leases: Vec<OpenLease>,
    /// Sites where nothing can be run, read or written.
    pub unusable: Vec<SiteId>,
    /// The instances that other runs leave to this one, its open leases included.
    pub instance_limits: BTreeMap<PoolId, u32>,
    /// The bytes that other runs leave to this one, its replicas included.
    pub capacities: BTreeMap<SiteId, u64>,
    /// The plan that the run was following. It is only a hint, and may be out of date in any way.
    pub previous: Option<Arc<Plan>>,
}

/// A task that has started, and stays where it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Running {
    pub task: TaskId,
    /// An index into [`Start::leases`].
    pub lease: usize,
    /// When it is expected to end.
    pub end: f64,
}

/// An instance that is already being paid for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OpenLease {
    pub pool: PoolId,
    /// When its start-up began.
    pub start: f64,
}
