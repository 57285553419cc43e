//! What can be made to break in a simulation.

use crate::model::{SiteId, TaskId};
use crate::run::Cloud;

/// The default breaks nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Faults {
    /// The chance that the hub crashes before any one write, and that it does so just after saving.
    pub crash: f64,
    /// The chance that a write to a site is lost, and that it arrives twice.
    pub loss: f64,
    /// Each message and each plan takes up to this many seconds. Writes can overtake each other.
    pub latency: f64,
    /// The hub's [`crate::run::Policy::pod_start`] and [`crate::run::Policy::keep_failed`].
    pub pod_start: f64,
    pub keep_failed: f64,
    /// Tasks that fail until the user retries the run.
    pub failing: Vec<TaskId>,
    /// What happens at which second.
    pub schedule: Vec<(f64, Fault)>,
    /// What the administrator's resources become at which second.
    pub edits: Vec<(f64, Cloud)>,
    pub sabotage: Option<Sabotage>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Nothing reaches or leaves a site for this many seconds. It goes on with what it has.
    Partition(SiteId, f64),
    /// Every task that runs at a site loses its pod.
    Evict(SiteId),
    /// One stored replica is damaged.
    Damage,
    /// Someone deletes a batch that the run's record knows to exist, and its data with it.
    Delete,
    /// The administrator drains a site for this many seconds.
    Drain(SiteId, f64),
    /// The user suspends the run for this many seconds.
    Suspend(f64),
    Cancel,
    /// The user sets `goal.budget`.
    Budget(f64),
    /// The administrator sets the namespace's monthly budget.
    MonthlyBudget(f64),
}

/// A broken rule, with which to show that the audit notices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    /// Agents start what is held.
    IgnoreHolds,
    /// Agents keep what is released.
    IgnoreReleases,
    /// Agents leave copies out of their usage.
    HideTransfers,
    /// Agents keep the first attempt's output, and take it for the one that they are asked for.
    IgnoreGenerations,
}
