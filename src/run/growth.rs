//! Grows the graph when a task's output fills a list.
//!
//! Until then, the tasks that the list shapes and all that follow them are deferred: no plan has them, and their
//! inputs are kept. The Workflow is then expanded again. Whatever keeps its name keeps its index, and so its id.
//! What loses its name was a stand-in, which no batch ever held.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Record, Run};
use crate::api::{self, Id, Phase, WorkflowSpec};
use crate::model::{self, DatasetId, Invalid, Listing, Problem, TaskId};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Growth {
    /// The Workflow before its expansion, with the lists that have been filled.
    written: Arc<WorkflowSpec>,
    lists: Vec<Awaited>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Awaited {
    listing: Listing,
    writer: TaskId,
    /// The id under which the writer last gave the items.
    given_by: Option<Id>,
}

impl Growth {
    /// Expands a Workflow, and says what is needed to do so again, if any list waits for a task.
    pub fn expand(written: WorkflowSpec, name: &str) -> Result<(WorkflowSpec, Option<Self>), Invalid> {
        let listings = model::listings(&written, name)?;
        if listings.is_empty() {
            return Ok((model::expand(written, name)?, None));
        }
        let flat = model::expand(written.clone(), name)?;
        let awaited = listings.into_iter().map(|listing| match listing.writer(&flat) {
            Some(writer) => Ok(Awaited { listing, writer, given_by: None }),
            None => Err(listing.invalid(name, "the files of a source are listed before a run is admitted")),
        });
        let lists = awaited.collect::<Result<_, _>>()?;
        Ok((flat, Some(Self { written: Arc::new(written), lists })))
    }
}

impl Record {
    fn lists(&self) -> impl Iterator<Item = &Awaited> {
        self.growth.iter().flat_map(|growth| &growth.lists)
    }

    /// The lists that have yet to be filled.
    pub fn open_lists(&self) -> impl Iterator<Item = &Listing> {
        self.lists().filter(|list| list.given_by.is_none()).map(|list| &list.listing)
    }

    /// The patterns whose items a task reports.
    pub(super) fn patterns_of(&self, task: TaskId) -> Vec<String> {
        self.lists().filter(|list| list.writer == task).map(|list| list.listing.pattern.to_string()).collect()
    }

    /// The tasks that wait for a list.
    pub(super) fn deferred(&self, problem: &Problem) -> Vec<TaskId> {
        if self.open_lists().next().is_none() {
            return Vec::new();
        }
        let mut waits = vec![false; problem.tasks.len()];
        for &task in &problem.order {
            waits[task] = problem.tasks[task].parents.iter().any(|&parent| waits[parent])
                || self.open_lists().any(|listing| listing.shapes(&self.spec.tasks[task]));
        }
        (0..waits.len()).filter(|&task| waits[task]).collect()
    }
}

impl Run {
    pub(super) fn is_stand_in(&self, dataset: DatasetId) -> bool {
        self.record.open_lists().any(|listing| listing.is_in(&self.problem.datasets[dataset].name))
    }

    /// Takes in the items that tasks have reported.
    pub(super) fn grow(&mut self) {
        for index in 0..self.record.lists().count() {
            if let Some((id, items)) = self.news_of(index)
                && let Err(invalid) = self.take_items(index, id, items)
            {
                return self.end(Phase::Failed, "Invalid", invalid.to_string());
            }
        }
    }

    fn news_of(&self, index: usize) -> Option<(Id, Vec<String>)> {
        let list = self.record.lists().nth(index)?;
        let id = Some(self.record.task_id(list.writer)).filter(|&id| list.given_by != Some(id))?;
        let bindings = self.record.batches.iter().filter(|batch| batch.placement().is_some());
        let done = bindings.flat_map(|batch| &batch.report.done).find(|done| done.id == id)?;
        Some((id, self.items_of(index, list.writer, &done.lists)))
    }

    /// A list's items, among those of all lists that its writer has filled.
    fn items_of(&self, index: usize, writer: TaskId, filled: &[Vec<String>]) -> Vec<String> {
        let place = self.record.lists().take(index).filter(|other| other.writer == writer).count();
        filled.get(place).cloned().unwrap_or_default()
    }

    /// Whether an execution of `writer` gave the items that its lists already have.
    pub(super) fn agrees_with_lists(&self, writer: TaskId, filled: &[Vec<String>]) -> bool {
        let Some(Growth { written, lists }) = &self.record.growth else { return true };
        let mut given =
            lists.iter().enumerate().filter(|(_, it)| it.writer == writer && it.given_by.is_some());
        given
            .all(|(index, it)| written.lists[&it.listing.list].values == self.items_of(index, writer, filled))
    }

    /// Fills one open list whose writer an earlier run has `filled` for, and says whether there was any.
    pub(super) fn recall_list<'a>(
        &mut self,
        filled: impl Fn(TaskId) -> Option<&'a Vec<Vec<String>>>,
    ) -> bool {
        let mut open = self.record.lists().enumerate().filter(|(_, list)| list.given_by.is_none());
        let recalled =
            open.find_map(|(index, it)| Some((index, self.items_of(index, it.writer, filled(it.writer)?))));
        drop(open);
        let Some((index, items)) = recalled else { return false };
        // No task has this id, so if the writer runs after all, its items are compared with these.
        if let Err(invalid) = self.take_items(index, Id::MAX, items) {
            self.end(Phase::Failed, "Invalid", invalid.to_string());
        }
        true
    }

    pub(super) fn take_items(&mut self, index: usize, id: Id, items: Vec<String>) -> Result<(), Invalid> {
        let Some(mut growth) = self.record.growth.clone() else { return Ok(()) };
        let (name, list) = (self.record.identity.name.clone(), &mut growth.lists[index]);
        if list.given_by.replace(id).is_none() {
            let message = format!("list {} has {} items", list.listing.list, items.len());
            list.listing.fill(Arc::make_mut(&mut growth.written), &name, items)?;
            self.replace_spec(model::expand((*growth.written).clone(), &name)?, &list.listing)?;
            self.notify(
                false,
                "Expanded",
                format!("{message}, and the run {} tasks", self.problem.tasks.len()),
            );
        } else if growth.written.lists[&list.listing.list].values != items {
            let writer = &self.problem.tasks[list.writer].name;
            let cause =
                format!("task {writer:?} had to run again, and wrote other files than the first time");
            return Err(list.listing.invalid(&name, cause));
        }
        // A writer may have been a stand-in itself.
        for list in &mut growth.lists {
            list.writer = list.listing.writer(&self.record.spec).unwrap_or(list.writer);
        }
        (self.record.growth, self.unsaved) = (Some(growth), true);
        self.deferred = self.record.deferred(&self.problem);
        self.look_up_sources();
        Ok(())
    }

    fn replace_spec(&mut self, mut spec: WorkflowSpec, listing: &Listing) -> Result<(), Invalid> {
        let (cloud, old) = (&self.record.cloud, &self.problem);
        let grown = Problem::new(&cloud.providers, &cloud.data_centers, &spec, &old.namespace, &old.name)?;
        grown.check_runnable(&spec)?;
        // A dataset with an entry has that entry's index.
        let unlisted = grown.datasets.into_iter().skip(spec.datasets.len());
        spec.datasets
            .extend(unlisted.map(|data| api::Dataset { name: data.name, ..api::Dataset::default() }));
        let tasks = in_place(old.tasks.iter().map(|task| &*task.name), spec.tasks, |task| &task.name);
        let datasets =
            in_place(old.datasets.iter().map(|data| &*data.name), spec.datasets, |data| &data.name);
        (spec.tasks, spec.datasets) = (tasks.zip(datasets))
            .ok_or_else(|| listing.invalid(&old.name, "an item gives a dataset the name of another"))?;

        self.record.generations.resize(spec.tasks.len(), 0);
        self.record.spec = Arc::new(spec);
        self.problem = self.record.problem(&self.record.cloud)?;
        self.learn_sizes(0..self.record.batches.len());
        Ok(())
    }
}

/// `entries`, with each of the `old` names where it was. The others fill the gaps and then follow, unless they are
/// too few for that.
fn in_place<'a, T>(
    old: impl Iterator<Item = &'a str>,
    entries: Vec<T>,
    name: impl Fn(&T) -> &String,
) -> Option<Vec<T>> {
    let places: FxHashMap<_, _> = old.zip(0..).collect();
    let (mut slots, mut new) = (Vec::from_iter((0..places.len()).map(|_| None)), Vec::new());
    for entry in entries {
        match places.get(name(&entry).as_str()) {
            Some(&place) => slots[place] = Some(entry),
            None => new.push(entry),
        }
    }
    let mut new = new.into_iter();
    let kept: Vec<T> =
        slots.into_iter().map(|slot: Option<T>| slot.or_else(|| new.next())).collect::<Option<_>>()?;
    Some(kept.into_iter().chain(new).collect())
}
