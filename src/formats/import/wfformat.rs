//! WfCommons' WfFormat, schema 1.0 to 1.5.

use std::collections::HashMap;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;

use super::trace::{File, Job, Trace};
use super::{Format, Repairs};
use crate::api::Workflow;
use crate::formats::json;

pub const FORMAT: Format =
    Format { name: "WfFormat", recognises: |text| text.trim_start().starts_with('{'), read };

fn read(text: &str, repairs: &mut Repairs) -> anyhow::Result<Workflow> {
    let Instance { name, schema_version, workflow } = json::parse(text)?;
    let known = ["1.0", "1.1", "1.2", "1.3", "1.4", "1.5"];
    ensure!(known.contains(&&*schema_version), "schemaVersion: {schema_version:?} is not 1.0 to 1.5");
    let mut trace = Trace { name, ..Default::default() };
    match workflow {
        Body { specification: Some(specification), execution, .. } => {
            add_split(&mut trace, specification, execution)?;
        }
        Body { tasks: Some(tasks), .. } => add_whole(&mut trace, tasks)?,
        _ => bail!("workflow: it has none of `specification`, `tasks` and `jobs`"),
    }
    trace.into_workflow(repairs)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Instance {
    #[serde(default)]
    name: String,
    schema_version: String,
    workflow: Body,
}

#[derive(Deserialize)]
struct Body {
    #[serde(alias = "jobs")]
    tasks: Option<Vec<Record>>,
    specification: Option<Specification>,
    #[serde(default)]
    execution: Execution,
}

#[derive(Deserialize)]
struct Specification {
    tasks: Vec<Record>,
    #[serde(default)]
    files: Vec<SizedFile>,
}

#[derive(Default, Deserialize)]
struct Execution {
    tasks: Vec<Record>,
}

/// What any version says of a task, in any section.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    id: Option<String>,
    name: Option<String>,
    parents: Vec<String>,
    children: Vec<String>,
    files: Vec<UsedFile>,
    input_files: Vec<String>,
    output_files: Vec<String>,
    runtime_in_seconds: Option<f64>,
    runtime: Option<f64>,
    core_count: Option<f64>,
    cores: Option<f64>,
    memory_in_bytes: Option<f64>,
    /// In kB.
    memory: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SizedFile {
    id: String,
    size_in_bytes: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UsedFile {
    link: Link,
    name: String,
    path: Option<String>,
    size_in_bytes: Option<f64>,
    /// The schema says kB, but published traces hold bytes.
    size: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Link {
    Input,
    Output,
}

impl Record {
    fn job(&self, id: String) -> Job {
        Job {
            id,
            seconds: self.runtime_in_seconds.or(self.runtime),
            cores: self.core_count.or(self.cores),
            memory_bytes: self.memory_in_bytes.or(self.memory.map(|kilobytes| kilobytes * 1e3)),
            ..Default::default()
        }
    }

    fn edges<'a>(&'a self, id: &'a String) -> impl Iterator<Item = (&'a String, &'a String)> {
        let from_parents = self.parents.iter().map(move |parent| (parent, id));
        from_parents.chain(self.children.iter().map(move |child| (id, child)))
    }
}

/// Up to 1.4, one record holds all of a task, and edges name tasks that may also have ids.
fn add_whole(trace: &mut Trace, records: Vec<Record>) -> anyhow::Result<()> {
    let namesakes = records.iter().filter_map(|record| record.name.as_ref()).counts();
    let keys = records.iter().enumerate().map(|(index, record)| match (&record.name, &record.id) {
        (Some(name), Some(id)) if namesakes[name] > 1 => Ok(format!("{name}_{id}")),
        (Some(key), _) | (None, Some(key)) => Ok(key.clone()),
        (None, None) => bail!("task {index} has no name"),
    });
    let keys: Vec<_> = keys.try_collect()?;
    let by_id: HashMap<_, _> =
        records.iter().zip(&keys).filter_map(|(r, key)| Some((r.id.as_ref()?, key))).collect();
    let resolve = |reference: &String| match (namesakes.get(reference), by_id.get(reference)) {
        (Some(2..), None) => bail!("an edge names {reference:?}, and several tasks have that name"),
        (None | Some(2..), Some(key)) => Ok((*key).clone()),
        _ => Ok(reference.clone()),
    };
    for (record, key) in records.iter().zip(&keys) {
        let mut job = record.job(key.clone());
        for used in &record.files {
            let directory = used.path.as_deref().unwrap_or_default().trim_end_matches('/');
            let file =
                File { path: format!("{directory}/{}", used.name), bytes: used.size_in_bytes.or(used.size) };
            match used.link {
                Link::Input => job.inputs.push(file),
                Link::Output => job.outputs.push(file),
            }
        }
        trace.jobs.push(job);
        for (parent, child) in record.edges(key) {
            trace.edges.push((resolve(parent)?, resolve(child)?));
        }
    }
    Ok(())
}

/// From 1.5, the graph, the files and the measurements are separate lists, joined by id.
fn add_split(trace: &mut Trace, specification: Specification, execution: Execution) -> anyhow::Result<()> {
    let sizes: HashMap<_, _> =
        specification.files.iter().map(|file| (&file.id, file.size_in_bytes)).collect();
    let measured: HashMap<_, _> = execution.tasks.iter().map(|record| (&record.id, record)).collect();
    let file = |id: &String| File { path: id.clone(), bytes: sizes.get(id).copied().flatten() };
    for (index, record) in specification.tasks.iter().enumerate() {
        let id =
            record.id.as_ref().with_context(|| format!("workflow.specification.tasks[{index}] has no id"))?;
        trace.jobs.push(Job {
            inputs: record.input_files.iter().map(file).collect(),
            outputs: record.output_files.iter().map(file).collect(),
            ..measured.get(&record.id).unwrap_or(&record).job(id.clone())
        });
        trace.edges.extend(record.edges(id).map(|(parent, child)| (parent.clone(), child.clone())));
    }
    Ok(())
}
