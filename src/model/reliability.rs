//! The chance that every task has a planned run that succeeds.

use super::{Lease, Problem, Run};
use crate::api::Failures;

/// How the instances of a pool fail. A fault ends one run, and does not reset the instance's age.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weibull {
    /// In seconds.
    pub scale: f64,
    pub shape: f64,
}

impl From<Failures> for Weibull {
    fn from(failures: Failures) -> Self {
        Self { scale: failures.scale.seconds(), shape: failures.shape }
    }
}

impl Weibull {
    /// The expected number of faults between two ages of an instance.
    pub fn hazard(self, from: f64, to: f64) -> f64 {
        let cumulative = |age: f64| (age.max(0.0) / self.scale).powf(self.shape).min(f64::MAX);
        cumulative(to) - cumulative(from)
    }

    /// The chance of a fault between two ages of an instance.
    pub fn risk(self, from: f64, to: f64) -> f64 {
        -(-self.hazard(from, to)).exp_m1()
    }
}

impl Problem {
    /// The chance that `run` fails on `lease`.
    pub fn risk(&self, lease: &Lease, run: &Run) -> f64 {
        let law = self.pools[lease.pool].failures;
        law.map_or(0.0, |law| law.risk(run.start - lease.start, run.end - lease.start))
    }

    /// The chance that each task among `runs` has one that succeeds.
    pub fn reliability(&self, leases: &[Lease], runs: &[Run]) -> f64 {
        if leases.iter().all(|lease| self.pools[lease.pool].failures.is_none()) {
            return 1.0;
        }
        let mut all_fail = vec![None; self.tasks.len()];
        for run in runs {
            *all_fail[run.task].get_or_insert(1.0) *= self.risk(&leases[run.lease], run);
        }
        all_fail.into_iter().flatten().map(|risk: f64| (-risk).ln_1p()).sum::<f64>().exp()
    }
}
