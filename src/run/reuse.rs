//! Reuse of tasks' outputs, and of copies of sources, between the runs of a namespace.
//!
//! There is no cache apart from the runs. One that has ended goes on holding what it was asked to keep, so that is
//! metered and takes room like any replica, and puts it on its namespace's [`Shelves`]. A later run borrows from
//! there before its first plan, and from then on is like one that has done that work itself. So if a borrowed
//! dataset turns out lost, it is made again as any other would be.

mod borrow;
mod keep;
mod keys;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

pub(super) use keep::Kept;

use super::{Run, SecretOrigin};
use crate::api::Id;
use crate::model::TaskId;

/// What a run's record holds about reuse. What it has borrowed is in its batches.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reuse {
    stage: Stage,
    /// Of each Secret and ConfigMap that tasks name, at admission. A version never comes back, so a later run that
    /// finds the same knows that the object did not change in between.
    versions: Vec<(SecretOrigin, String)>,
    /// The tasks that an earlier run did, each with the stamp of that execution.
    hits: BTreeMap<TaskId, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Stage {
    /// It meets no other runs, as in a simulation.
    #[default]
    Alone,
    Browsing,
    Settled,
}

/// What one ended run offers.
#[derive(Default)]
struct Shelf {
    /// In Unix milliseconds.
    ended_at: i64,
    /// By the task's key.
    executions: HashMap<String, Execution>,
    /// By the source's fingerprint: each DataCenter with a copy, and the copy's id.
    copies: HashMap<String, Vec<(String, Id)>>,
}

/// A task that succeeded, with all its outputs still where it wrote them.
struct Execution {
    /// Tells it from every other execution, whose outputs may be other bytes.
    stamp: String,
    /// The digest of the image that it ran in, unless its spec names that.
    image: Option<String>,
    data_center: String,
    outputs: Vec<Id>,
    /// The items of the lists that its outputs fill.
    lists: Vec<Vec<String>>,
}

/// Datasets of another run that a run relies on.
#[derive(PartialEq)]
struct Loan {
    lender: String,
    data_center: String,
    ids: BTreeSet<Id>,
}

/// What the runs of each namespace offer and have borrowed. All of it follows from their records.
#[derive(Default)]
pub struct Shelves(HashMap<String, Namespace>);

/// Both are by run.
#[derive(Default)]
struct Namespace {
    shelves: BTreeMap<String, Shelf>,
    loans: BTreeMap<String, Vec<Loan>>,
}

impl Shelves {
    /// Takes in a run that was under way before. All must be taken in before any pays a visit.
    pub fn restore(&mut self, run: &mut Run, now: f64) {
        run.now = run.now.max(now);
        let namespace = self.0.entry(run.record.identity.namespace.clone()).or_default();
        namespace.note_loans(run);
        run.restock(namespace);
    }

    /// Lets a run borrow, give back, offer and withdraw. A run frees a dataset only after a visit has found it
    /// neither on offer nor lent, so it must pay one before its first step and after each. Returns the runs that
    /// should take a step.
    pub fn visit(&mut self, run: &mut Run, now: f64) -> Vec<String> {
        run.now = run.now.max(now);
        let namespace = self.0.entry(run.record.identity.namespace.clone()).or_default();
        run.browse(&namespace.shelves);
        let lenders = namespace.note_loans(run);
        run.restock(namespace);
        lenders
    }

    /// Forgets a run. Returns the runs that had lent to it.
    pub fn leave(&mut self, run: &str) -> Vec<String> {
        let mut lenders = Vec::new();
        self.0.retain(|_, Namespace { shelves, loans }| {
            shelves.remove(run);
            lenders.extend(loans.remove(run).into_iter().flatten().map(|loan| loan.lender));
            !shelves.is_empty() || !loans.is_empty()
        });
        lenders
    }
}

impl Namespace {
    /// Returns the lenders whom that may concern.
    fn note_loans(&mut self, run: &Run) -> Vec<String> {
        let (borrower, new) = (&run.record.identity.run, run.loans());
        let old = self.loans.remove(borrower).unwrap_or_default();
        let changed = old.iter().chain(&new).filter(|_| old != new).map(|loan| loan.lender.clone()).collect();
        if !new.is_empty() {
            self.loans.insert(borrower.clone(), new);
        }
        changed
    }
}

impl Run {
    /// Has a run that was just admitted take part in reuse. It then makes no plan before [`Shelves::visit`] lets it.
    pub fn share(&mut self, versions: Vec<(SecretOrigin, String)>) {
        self.record.reuse = Reuse { stage: Stage::Browsing, versions, hits: BTreeMap::new() };
    }

    /// Whether it has yet to settle what it reuses.
    pub fn is_browsing(&self) -> bool {
        self.record.reuse.stage == Stage::Browsing
    }

    /// Whether an earlier run's execution stands for a task. A task that must run after all gets a new id.
    pub fn is_reused(&self, task: TaskId) -> bool {
        self.record.reuse.hits.contains_key(&task) && self.record.generations[task] == 0
    }

    pub(super) fn reused(&self) -> impl Iterator<Item = TaskId> {
        self.record.reuse.hits.keys().copied().filter(|&task| self.is_reused(task))
    }
}
