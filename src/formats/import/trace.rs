//! Jobs that name the files they use, as WfFormat and DAX have them, and their repair into a Workflow.
//!
//! A dataset has one writer and one size, but in real traces a file may have several of each.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, bail, ensure};
use itertools::Itertools;

use super::Repairs;
use crate::api::{Dataset, Duration, Quantity, Task, Workflow, WorkflowSpec};
use crate::formats::names::{Names, object_name};

#[derive(Default)]
pub struct Trace {
    pub name: String,
    pub jobs: Vec<Job>,
    /// The ids of a parent and its child.
    pub edges: Vec<(String, String)>,
}

#[derive(Default)]
pub struct Job {
    pub id: String,
    pub seconds: Option<f64>,
    pub cores: Option<f64>,
    pub memory_bytes: Option<f64>,
    pub inputs: Vec<File>,
    pub outputs: Vec<File>,
}

#[derive(Clone)]
pub struct File {
    pub path: String,
    pub bytes: Option<f64>,
}

/// The jobs that write each path.
type Writers<'a> = HashMap<&'a str, BTreeSet<usize>>;

impl Trace {
    pub fn into_workflow(self, repairs: &mut Repairs) -> anyhow::Result<Workflow> {
        ensure!(!self.jobs.is_empty(), "it has no tasks");
        let parents = self.parents()?;
        let mut writers = Writers::new();
        for (index, job) in self.jobs.iter().enumerate() {
            for file in &job.outputs {
                writers.entry(&file.path).or_default().insert(index);
            }
        }
        for _ in writers.values().filter(|jobs| jobs.len() > 1) {
            repairs.count("files with several writers, split into one dataset for each");
        }
        let position = self.positions(&parents, &writers)?;

        let mut names = Names::default();
        let names: Vec<_> = self.jobs.iter().map(|job| names.claim(&job.id)).collect();
        let mut datasets = Datasets::default();
        let mut tasks = Vec::new();
        for (index, job) in self.jobs.iter().enumerate() {
            let mut task =
                job.task(names[index].clone(), repairs).with_context(|| format!("task {:?}", job.id))?;
            let mut feeders = BTreeSet::new();
            for file in job.inputs.iter().unique_by(|file| &file.path) {
                let written = writers.get(&*file.path);
                let mut origins = written.map(|all| origins(index, all, &parents[index])).unwrap_or_default();
                origins.retain(|writer| position[*writer] < position[index]);
                if origins.is_empty() {
                    if written.is_some() {
                        repairs.count("reads of a file that no earlier task is known to write, made inputs");
                    }
                    task.inputs.push(datasets.read(file, None));
                }
                task.inputs.extend(origins.iter().map(|writer| datasets.read(file, Some(*writer))));
                feeders.extend(origins);
            }
            let outputs = job.outputs.iter().unique_by(|file| &file.path);
            task.outputs = outputs.map(|file| datasets.write(file, index)).collect();
            task.after = parents[index].difference(&feeders).map(|parent| names[*parent].clone()).collect();
            for _ in feeders.difference(&parents[index]) {
                repairs.count("edges that a file implies but the trace does not declare, added");
            }
            tasks.push(task);
        }
        let spec = WorkflowSpec { tasks, datasets: datasets.finish(repairs)?, ..Default::default() };
        Ok(Workflow::new(&object_name(&self.name), spec))
    }

    fn parents(&self) -> anyhow::Result<Vec<BTreeSet<usize>>> {
        let mut indices = HashMap::new();
        for (index, job) in self.jobs.iter().enumerate() {
            ensure!(indices.insert(&job.id, index).is_none(), "two tasks have the id {:?}", job.id);
        }
        let mut parents = vec![BTreeSet::new(); self.jobs.len()];
        for (parent, child) in &self.edges {
            let index = |id| {
                let missing = || format!("the edge from {parent:?} to {child:?}: there is no task {id:?}");
                indices.get(id).copied().with_context(missing)
            };
            parents[index(child)?].insert(index(parent)?);
        }
        Ok(parents)
    }

    /// Each job's place in an order that keeps every declared edge, and those that files imply unless
    /// they would close a cycle.
    fn positions(&self, parents: &[BTreeSet<usize>], writers: &Writers) -> anyhow::Result<Vec<usize>> {
        let count = self.jobs.len();
        // The declared and the implied edges that each job still waits for.
        let mut waits = vec![[0; 2]; count];
        let mut children = vec![Vec::new(); count];
        for (child, job) in self.jobs.iter().enumerate() {
            let written = job.inputs.iter().filter_map(|file| writers.get(&*file.path));
            let implied = written.flat_map(|all| origins(child, all, &parents[child])).map(|job| (job, 1));
            for (parent, kind) in parents[child].iter().map(|job| (*job, 0)).chain(implied) {
                waits[child][kind] += 1;
                children[parent].push((child, kind));
            }
        }
        let mut queue: BTreeSet<_> = waits.iter().copied().zip(0..).collect();
        let mut position = vec![0; count];
        while let Some(([declared, _], job)) = queue.pop_first() {
            if declared > 0 {
                bail!("its edges form a cycle, which task {:?} is in or comes after", self.jobs[job].id);
            }
            position[job] = count - queue.len();
            for &(child, kind) in &children[job] {
                if queue.remove(&(waits[child], child)) {
                    waits[child][kind] -= 1;
                    queue.insert((waits[child], child));
                }
            }
        }
        Ok(position)
    }
}

/// Whose version of a file `reader` gets: its only other writer's, or those of the reader's parents.
fn origins(reader: usize, writers: &BTreeSet<usize>, parents: &BTreeSet<usize>) -> Vec<usize> {
    match writers.iter().filter(|writer| **writer != reader).exactly_one() {
        Ok(writer) => vec![*writer],
        Err(_) => writers.intersection(parents).copied().collect(),
    }
}

impl Job {
    fn task(&self, name: String, repairs: &mut Repairs) -> anyhow::Result<Task> {
        match self.seconds {
            None => repairs.count("tasks with no runtime, left without an estimate"),
            Some(seconds) if seconds < 0.0 => repairs.count("negative runtimes, set to 0"),
            Some(_) => {}
        }
        let mut request = |amount: Option<f64>, field: &'static str| {
            if amount.is_some_and(|amount| amount < 0.0) {
                repairs.count("negative core counts and memory sizes, left out");
            }
            let amount = amount.filter(|amount| *amount > 0.0).map(Quantity::new);
            amount.transpose().map_err(anyhow::Error::msg).context(field)
        };
        let runtime = self.seconds.map(|seconds| Duration::new(seconds.max(0.0))).transpose();
        let mut task = Task { name, runtime: runtime.map_err(anyhow::Error::msg)?, ..Default::default() };
        task.resources.requests.cpu = request(self.cores, "cores")?;
        task.resources.requests.memory = request(self.memory_bytes, "memory")?;
        Ok(task)
    }
}

/// One dataset for each path and writer, in order of first use.
#[derive(Default)]
struct Datasets<'a> {
    names: Names,
    indices: HashMap<(&'a str, Option<usize>), usize>,
    versions: Vec<Version>,
}

#[derive(Default)]
struct Version {
    name: String,
    written: Option<f64>,
    read: Vec<f64>,
}

impl<'a> Datasets<'a> {
    fn version(&mut self, file: &'a File, writer: Option<usize>) -> &mut Version {
        let index = *self.indices.entry((&file.path, writer)).or_insert_with(|| {
            self.versions.push(Version { name: self.names.claim_file(&file.path), ..Default::default() });
            self.versions.len() - 1
        });
        &mut self.versions[index]
    }

    fn read(&mut self, file: &'a File, writer: Option<usize>) -> String {
        let version = self.version(file, writer);
        version.read.extend(file.bytes);
        version.name.clone()
    }

    fn write(&mut self, file: &'a File, writer: usize) -> String {
        let version = self.version(file, Some(writer));
        version.written = file.bytes;
        version.name.clone()
    }

    fn finish(self, repairs: &mut Repairs) -> anyhow::Result<Vec<Dataset>> {
        let dataset = |Version { name, written, read }| {
            let bytes = written.or_else(|| read.iter().copied().reduce(f64::max));
            if read.iter().any(|size| Some(*size) != bytes) {
                repairs.count("files with several sizes, given their writer's or else the largest");
            }
            match bytes {
                None => repairs.count("files with no size, left without an estimate"),
                Some(bytes) if bytes < 0.0 => repairs.count("negative sizes, set to 0"),
                Some(_) => {}
            }
            let size = bytes.map(|bytes| Quantity::new(bytes.max(0.0).ceil())).transpose();
            let size =
                size.map_err(anyhow::Error::msg).with_context(|| format!("the size of file {name:?}"))?;
            Ok(Dataset { name, size, ..Default::default() })
        };
        self.versions.into_iter().map(dataset).collect()
    }
}
