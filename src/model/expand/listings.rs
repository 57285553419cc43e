//! Lists of a dataset's files, whose items only a site can tell.
//!
//! Until it is filled, such a list has one item, which stands in for the rest. So the whole Workflow can be checked
//! before anything runs, and filling the list is no more than expanding again.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::limits::MOST_FILE_LISTS;
use super::scope::{Globals, Scope};
use crate::api::{List, Pattern, Source, Task, WorkflowSpec};
use crate::model::Invalid;
use crate::model::invalid::{Subject, unknown};

/// A list that has yet to be filled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub list: String,
    pub pattern: Pattern,
}

pub(super) fn stand_in(list: &str) -> String {
    format!("{{{{{list}}}}}")
}

/// Those of a Workflow as it is written.
pub fn listings(spec: &WorkflowSpec, name: &str) -> Result<Vec<Listing>, Invalid> {
    let subject = Subject::new("Workflow", name);
    if spec.lists.values().filter(|list| list.files.is_some()).count() > MOST_FILE_LISTS {
        return Err(subject.invalid("spec.lists", format!("at most {MOST_FILE_LISTS} lists may have files")));
    }
    let globals = Globals::new(&subject, spec.parameters.clone(), Default::default(), true)?;
    let listing = |(list, mut files): (&String, String)| {
        let pattern = Scope::new(&globals, Vec::new()).fill([&mut files]).and_then(|()| files.parse());
        let pattern = pattern.map_err(|cause| subject.invalid(format!("spec.lists.{list}.files"), cause))?;
        Ok(Listing { list: list.clone(), pattern })
    };
    spec.lists.iter().filter_map(|(name, list)| Some((name, list.files.clone()?))).map(listing).collect()
}

/// Those over a source, each with where that lies.
pub fn source_listings(spec: &WorkflowSpec, name: &str) -> Result<Vec<(Listing, Source)>, Invalid> {
    let listings = listings(spec, name)?;
    let datasets = if listings.is_empty() { Vec::new() } else { super::expand(spec.clone(), name)?.datasets };
    let with_source = |listing: Listing| {
        let source = datasets.iter().find(|data| data.name == listing.pattern.dataset)?.source.clone()?;
        Some((listing, source))
    };
    Ok(listings.into_iter().filter_map(with_source).collect())
}

impl Listing {
    pub fn invalid(&self, workflow: &str, cause: impl Display) -> Invalid {
        Subject::new("Workflow", workflow).invalid(format!("spec.lists.{}.files", self.list), cause)
    }

    /// Gives the list its items, in the Workflow as it is written.
    pub fn fill(&self, spec: &mut WorkflowSpec, name: &str, values: Vec<String>) -> Result<(), Invalid> {
        if values.is_empty() {
            return Err(self.invalid(name, format!("nothing matches {}", self.pattern)));
        }
        let list = spec.lists.entry(self.list.clone()).or_default();
        *list = List { values, limit: list.limit, ..List::default() };
        Ok(())
    }

    /// The task of the expanded Workflow that writes the dataset.
    pub fn writer(&self, flat: &WorkflowSpec) -> Option<usize> {
        flat.tasks.iter().position(|task| task.outputs.contains(&self.pattern.dataset))
    }

    /// Whether a name or an argument will change once the list is filled.
    pub fn is_in(&self, word: &str) -> bool {
        word.contains("{{") && word.contains(&stand_in(&self.list))
    }

    /// Whether a task will. Its other fields can refer only to the lists in its name.
    pub fn shapes(&self, task: &Task) -> bool {
        let words = [&task.args, &task.inputs, &task.outputs, &task.after].into_iter().flatten();
        words.chain([&task.name]).any(|word| self.is_in(word))
    }

    /// Makes the tasks that the list shapes wait for the one that writes its dataset, so that a cycle shows.
    pub(super) fn order(&self, flat: &mut WorkflowSpec, name: &str) -> Result<(), Invalid> {
        let dataset = &self.pattern.dataset;
        let Some(writer) = self.writer(flat) else {
            if flat.datasets.iter().any(|data| data.name == *dataset && data.source.is_some()) {
                return Ok(());
            }
            let sources = flat.datasets.iter().filter(|data| data.source.is_some()).map(|data| &data.name);
            let known = sources.chain(flat.tasks.iter().flat_map(|task| &task.outputs));
            return Err(self.invalid(name, unknown("source or output", dataset, known.map(String::as_str))));
        };
        let writer = flat.tasks[writer].name.clone();
        flat.tasks
            .iter_mut()
            .filter(|task| self.shapes(task))
            .for_each(|task| task.after.push(writer.clone()));
        Ok(())
    }
}
