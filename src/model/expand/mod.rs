//! Writes out what users write (parameters, lists, defaults, templates, scripts) as flat tasks and datasets.
//!
//! Only the manifest's own text is searched for references, and never a value that was put into it. The result
//! has nothing left to expand, so expanding it again changes nothing.

mod limits;
mod listings;
mod lists;
pub mod packing;
mod parts;
mod references;
mod scope;
mod sheet;
mod tasks;

use std::collections::HashMap;
use std::mem::take;

use itertools::Itertools;

use super::Invalid;
use super::graph::index;
use super::invalid::Subject;
use crate::api::{Dataset, Task, TaskDefaults, WorkflowSpec};
use limits::{MOST_DATASETS, MOST_TASKS};
pub use listings::{Listing, listings, source_listings};
use scope::{FanOut, Globals, Scope};

/// A field of a task or dataset, and what is wrong with it.
type Fault = (&'static str, String);

fn at(field: &'static str) -> impl Fn(String) -> Fault {
    move |cause| (field, cause)
}

/// Whether there is nothing to expand.
pub(super) fn is_flat(spec: &WorkflowSpec) -> bool {
    let is_plain = |task: &Task| {
        task.for_each.is_empty() && task.template.is_none() && task.with.is_empty() && task.script.is_none()
    };
    spec.parameters.is_empty()
        && spec.lists.is_empty()
        && spec.templates.is_empty()
        && spec.defaults == TaskDefaults::default()
        && spec.tasks.iter().all(is_plain)
}

/// The flat form of the Workflow called `name`.
pub fn expand(mut spec: WorkflowSpec, name: &str) -> Result<WorkflowSpec, Invalid> {
    let (subject, listings) = (Subject::new("Workflow", name), listings(&spec, name)?);
    if !is_flat(&spec) {
        write_out(&subject, &mut spec)?;
    }
    parts::separate(&subject, &mut spec)?;
    listings.iter().try_for_each(|listing| listing.order(&mut spec, name))?;
    Ok(spec)
}

fn write_out(subject: &Subject, spec: &mut WorkflowSpec) -> Result<(), Invalid> {
    let has_locals = spec.tasks.iter().chain(&spec.templates).any(|task| !task.with.is_empty());
    let globals = Globals::new(subject, take(&mut spec.parameters), take(&mut spec.lists), has_locals)?;
    let (templates, defaults) = (take(&mut spec.templates), take(&mut spec.defaults));
    let entries = tasks::inherit(subject, take(&mut spec.tasks), &templates, defaults)?;
    spec.tasks = expand_tasks(subject, &globals, &entries)?;
    spec.datasets = expand_datasets(subject, &globals, &spec.datasets)?;
    Ok(())
}

fn expand_tasks(subject: &Subject, globals: &Globals, entries: &[Task]) -> Result<Vec<Task>, Invalid> {
    index(subject, "tasks", entries.iter().map(|task| task.name.as_str()))?;
    let invalid = |task: &Task, (field, cause): Fault| subject.entry("tasks", &task.name, field, cause);
    let (mut fans, mut total) = (Vec::new(), 0);
    for task in entries {
        let keys = task.for_each.iter().map(|key| references::Reference::new(key));
        let fan = FanOut::new(globals, keys).and_then(|fan| fan.counted(&mut total, MOST_TASKS, "tasks"));
        fans.push(fan.map_err(|cause| invalid(task, ("forEach", cause)))?);
    }
    let mut names = HashMap::new();
    for (task, fan) in entries.iter().zip(&fans) {
        let own: Vec<_> = (fan.scopes().map(|scope| scope.name(&task.name)).try_collect())
            .map_err(|cause| invalid(task, ("name", cause)))?;
        names.insert(task.name.as_str(), own);
    }
    let mut flat = Vec::with_capacity(total);
    for (task, fan) in entries.iter().zip(&fans) {
        let recipe = tasks::Recipe::new(task, fan, &names).map_err(|fault| invalid(task, fault))?;
        for (scope, name) in fan.scopes().zip(&names[task.name.as_str()]) {
            flat.push(recipe.make(scope, name).map_err(|fault| invalid(task, fault))?);
        }
    }
    Ok(flat)
}

fn expand_datasets(
    subject: &Subject,
    globals: &Globals,
    entries: &[Dataset],
) -> Result<Vec<Dataset>, Invalid> {
    let (mut flat, mut total) = (Vec::new(), 0);
    for entry in entries {
        let invalid = |(field, cause): Fault| subject.entry("datasets", &entry.name, field, cause);
        let keys = references::find(&entry.name).map(|(_, key)| key).filter(|key| globals.is_list(key.name));
        let fan =
            FanOut::new(globals, keys).and_then(|fan| fan.counted(&mut total, MOST_DATASETS, "datasets"));
        for scope in fan.map_err(|cause| invalid(("name", cause)))?.scopes() {
            flat.push(dataset(entry, &scope).map_err(invalid)?);
        }
    }
    Ok(flat)
}

fn dataset(entry: &Dataset, scope: &Scope) -> Result<Dataset, Fault> {
    let mut data = entry.clone();
    scope.fill([&mut data.name]).map_err(at("name"))?;
    if let Some(from) = &mut data.source {
        let texts = [&mut from.data_center].into_iter().chain(&mut from.path).chain(&mut from.url);
        scope.fill(texts).map_err(at("source"))?;
    }
    if let Some(to) = &mut data.destination {
        let texts = [&mut to.data_center].into_iter().chain(&mut to.path).chain(&mut to.url);
        scope.fill(texts).map_err(at("destination"))?;
    }
    scope.fill_labels(&mut data.residency).map_err(at("residency"))?;
    Ok(data)
}
