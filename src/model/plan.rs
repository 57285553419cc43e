//! A timed and priced answer to a [`Problem`].

use serde::{Deserialize, Serialize};

use super::{Cost, DatasetId, PoolId, Problem, SiteId, TaskId};
use crate::api::Objective;

/// Which instances are leased, which tasks run on them, and where data lies, all with their times.
///
/// A plan that is made in the middle of a run holds only the work that remains, on the run's clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// When all tasks have ended and all results have arrived.
    pub makespan: f64,
    /// What the plan adds to the money that was already spent.
    pub cost: Cost,
    /// The chance that each task in `runs` has one that succeeds.
    pub reliability: f64,
    /// The share of `cost`, from 0 to 1, that rests on guessed sizes and runtimes.
    pub guessed_share: f64,
    /// No plan that meets the goal has a lower cost or, if the goal minimises time, a lower makespan.
    pub lower_bound: f64,
    /// The best plan found that meets the goal with every task in one DataCenter.
    pub best_single_site: Option<SingleSite>,
    pub leases: Vec<Lease>,
    /// By start, and each after those that it depends on. Tasks that are already running have no row.
    pub runs: Vec<Run>,
    /// At most one for each dataset and site, and each after its origin. Sources have no row.
    pub replicas: Vec<Replica>,
}

/// One instance, from the start of its start-up to the end of its idle time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub pool: PoolId,
    pub start: f64,
    pub end: f64,
    /// Which of the leases that were open at planning this one prolongs.
    pub continues: Option<usize>,
}

/// One run of a task, staging included. A task with several has backups.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub task: TaskId,
    /// An index into [`Plan::leases`].
    pub lease: usize,
    pub start: f64,
    pub end: f64,
}

/// A dataset in a site's store. It takes room from `start` to `end`, and can be read from `ready`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replica {
    pub dataset: DatasetId,
    pub site: SiteId,
    pub origin: Origin,
    pub start: f64,
    pub ready: f64,
    pub end: f64,
}

/// How a replica comes to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// A run of the dataset's producer writes it at this site.
    Written,
    /// It is copied from the source or replica at another site.
    Copy(SiteId),
    /// It was there when the plan was made.
    Existing,
    /// It is the free original of an input with no source, in what-if planning.
    Free,
}

/// What the workflow would take with every task in one DataCenter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SingleSite {
    pub site: SiteId,
    pub cost: f64,
    pub makespan: f64,
}

impl Plan {
    /// The site where `run` takes place.
    pub fn site_of(&self, problem: &Problem, run: &Run) -> SiteId {
        problem.pools[self.leases[run.lease].pool].site
    }

    /// The bytes that are copied between sites.
    pub fn bytes_moved(&self, problem: &Problem) -> u64 {
        let copies = self.replicas.iter().filter(|replica| matches!(replica.origin, Origin::Copy(_)));
        copies.fold(0, |sum, replica| sum.saturating_add(problem.datasets[replica.dataset].size))
    }

    /// The cost or the makespan, whichever the goal minimises.
    pub fn value(&self, problem: &Problem) -> f64 {
        match problem.goal.minimize {
            Objective::Cost => self.cost.total(),
            Objective::Time => self.makespan,
        }
    }

    /// The share of the cost that rests on guesses. A lease is split by the time that its tasks take.
    pub(crate) fn share_of_guesses(&self, problem: &Problem, now: f64) -> f64 {
        let mut seconds = vec![(0.0, 0.0); self.leases.len()];
        for run in &self.runs {
            let (guessed, all) = &mut seconds[run.lease];
            *all += run.end - run.start;
            *guessed += if problem.tasks[run.task].guessed { run.end - run.start } else { 0.0 };
        }
        let compute = (self.leases.iter().zip(seconds).filter(|(_, (guessed, _))| *guessed > 0.0))
            .map(|(lease, (guessed, all))| problem.lease_price_after(lease, now) * guessed / all);
        let data = (self.replicas.iter().filter(|replica| problem.datasets[replica.dataset].guessed))
            .map(|replica| problem.replica_cost(replica).total());
        let guessed: f64 = compute.chain(data).sum();
        if guessed > 0.0 { (guessed / self.cost.total()).min(1.0) } else { 0.0 }
    }
}
