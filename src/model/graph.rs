//! Turns a Workflow's names into an acyclic graph of tasks and datasets.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use itertools::Itertools;

use super::invalid::{Subject, unknown};
use super::task_spec::{self, LONGEST_NAME};
use super::{DEFAULT_RUNTIME, DEFAULT_SIZE, Dataset, Invalid, SiteSet, Task, TaskId};
use crate::api::{self, Quantity, WorkflowSpec};

/// The longest file name of common file systems, in bytes.
const LONGEST_FILE_NAME: usize = 255;
/// How many tasks of a cycle a message shows.
const SHOWN: usize = 12;

/// Tasks and datasets with their edges. Their sites and endpoints are still empty.
pub(super) struct Graph {
    pub tasks: Vec<Task>,
    pub datasets: Vec<Dataset>,
    pub order: Vec<TaskId>,
}

type Names<'a> = HashMap<&'a str, usize>;

impl Graph {
    pub fn new(subject: &Subject, spec: &WorkflowSpec) -> Result<Self, Invalid> {
        if spec.tasks.is_empty() {
            return Err(subject.invalid("spec.tasks", "a Workflow needs at least one task"));
        }
        if !super::expand::is_flat(spec) {
            return Err(subject.invalid("spec", "it must be expanded before it is planned"));
        }
        let task_ids = index(subject, "tasks", spec.tasks.iter().map(|task| task.name.as_str()))?;
        let mut dataset_ids =
            index(subject, "datasets", spec.datasets.iter().map(|data| data.name.as_str()))?;
        let mut graph = Self { tasks: Vec::new(), datasets: Vec::new(), order: Vec::new() };
        for data in &spec.datasets {
            (graph.add_dataset(&data.name, data.size))
                .map_err(|cause| subject.entry("datasets", &data.name, "name", cause))?;
        }
        for task in &spec.tasks {
            task_spec::check(subject, task)?;
            (graph.add_task(spec, task, &task_ids, &mut dataset_ids))
                .map_err(|(field, cause)| subject.entry("tasks", &task.name, field, cause))?;
        }
        graph.check_writers(subject, spec)?;
        graph.connect();
        graph.sort();
        match graph.cycle() {
            Some(cycle) => Err(subject.invalid("spec.tasks", format!("there is a cycle: {cycle}"))),
            None => Ok(graph),
        }
    }

    fn add_dataset(&mut self, name: &str, size: Option<Quantity>) -> Result<(), String> {
        if name.split('/').any(|segment| matches!(segment, "" | "." | "..")) || name.contains('\0') {
            return Err(format!("{name:?} cannot be used as a file name"));
        }
        if name.len() > LONGEST_FILE_NAME || name.chars().count() > LONGEST_NAME {
            return Err(format!(
                "a file name has at most {LONGEST_NAME} characters and {LONGEST_FILE_NAME} bytes"
            ));
        }
        self.datasets.push(Dataset {
            name: name.to_owned(),
            size: size.map_or(DEFAULT_SIZE, Quantity::bytes),
            guessed: size.is_none(),
            producer: None,
            readers: Vec::new(),
            source: None,
            destination: None,
            sites: SiteSet::default(),
        });
        Ok(())
    }

    /// Adds a task, and the datasets that it is the first to mention. An error is a field and a cause.
    fn add_task<'a>(
        &mut self,
        spec: &WorkflowSpec,
        task: &'a api::Task,
        task_ids: &Names,
        dataset_ids: &mut Names<'a>,
    ) -> Result<(), (&'static str, String)> {
        let id = self.tasks.len();
        let mut resolve = |field, names: &'a [String]| -> Result<Vec<_>, _> {
            let ids = names.iter().map(|name| {
                let dataset = *dataset_ids.entry(name).or_insert(self.datasets.len());
                if dataset == self.datasets.len() {
                    self.add_dataset(name, None).map_err(|cause| (field, cause))?;
                }
                Ok(dataset)
            });
            ids.collect()
        };
        let (inputs, outputs) = (resolve("inputs", &task.inputs)?, resolve("outputs", &task.outputs)?);
        for &input in &inputs {
            let data = &mut self.datasets[input];
            if data.readers.last() == Some(&id) {
                return Err(("inputs", format!("{:?} appears twice", data.name)));
            }
            data.readers.push(id);
        }
        for &output in &outputs {
            let data = &mut self.datasets[output];
            match data.producer.replace(id) {
                Some(other) if other == id => {
                    return Err(("outputs", format!("{:?} appears twice", data.name)));
                }
                Some(other) => {
                    let (name, other) = (&data.name, &spec.tasks[other].name);
                    return Err((
                        "outputs",
                        format!("dataset {name:?} has two writers: task {other:?} writes it too"),
                    ));
                }
                None => {}
            }
        }
        let after = task.after.iter().map(|name| {
            let missing = || ("after", unknown("task", name, task_ids.keys().copied()));
            task_ids.get(name.as_str()).copied().ok_or_else(missing)
        });
        self.tasks.push(Task {
            name: task.name.clone(),
            runtime: task.runtime.map_or(DEFAULT_RUNTIME, api::Duration::seconds),
            guessed: task.runtime.is_none(),
            cpu: task_spec::cpu_request(task),
            memory: task.resources.requests.memory.map_or(0, Quantity::bytes),
            devices: task.extended_resources.clone().into_iter().filter(|(_, count)| *count > 0).collect(),
            deterministic: task.deterministic.unwrap_or_default(),
            inputs,
            outputs,
            after: after.try_collect()?,
            parents: Vec::new(),
            children: Vec::new(),
            sites: SiteSet::default(),
        });
        Ok(())
    }

    fn check_writers(&self, subject: &Subject, spec: &WorkflowSpec) -> Result<(), Invalid> {
        for (id, data) in self.datasets.iter().enumerate() {
            let invalid = |field, cause: String| Err(subject.entry("datasets", &data.name, field, cause));
            match (spec.datasets.get(id), data.producer) {
                (None, None) => {
                    let cause =
                        unknown("dataset", &data.name, self.datasets.iter().map(|data| data.name.as_str()));
                    let cause = format!("{cause}: no task writes it, and it has no entry with a source");
                    return Err(subject.entry("tasks", &self.tasks[data.readers[0]].name, "inputs", cause));
                }
                (Some(entry), Some(task)) if entry.source.is_some() => {
                    let task = &self.tasks[task].name;
                    return invalid(
                        "source",
                        format!("a source is never written, but task {task:?} writes it"),
                    );
                }
                (Some(entry), _) if entry.keep_for.is_some() && entry.source.is_none() => {
                    return invalid("keepFor", "only a source has it; spec.cacheFor keeps outputs".into());
                }
                (Some(entry), None) if entry.destination.is_some() => {
                    return invalid("destination", "no task writes this dataset".into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn connect(&mut self) {
        for id in 0..self.tasks.len() {
            let task = &self.tasks[id];
            let producers = task.inputs.iter().filter_map(|&input| self.datasets[input].producer);
            let parents = producers.chain(task.after.iter().copied()).sorted_unstable().dedup().collect_vec();
            for &parent in &parents {
                self.tasks[parent].children.push(id);
            }
            self.tasks[id].parents = parents;
        }
    }

    /// Orders the tasks, leaving out those in or after a cycle.
    fn sort(&mut self) {
        let mut waiting = self.tasks.iter().map(|task| task.parents.len()).collect_vec();
        let mut ready: BinaryHeap<_> = waiting.iter().positions(|&count| count == 0).map(Reverse).collect();
        while let Some(Reverse(task)) = ready.pop() {
            self.order.push(task);
            for &child in &self.tasks[task].children {
                waiting[child] -= 1;
                if waiting[child] == 0 {
                    ready.push(Reverse(child));
                }
            }
        }
    }

    /// Names the tasks of one cycle, if `sort` left any out.
    fn cycle(&self) -> Option<String> {
        let mut stuck = vec![true; self.tasks.len()];
        self.order.iter().for_each(|&task| stuck[task] = false);
        let (mut path, mut step_of) = (Vec::new(), HashMap::new());
        let mut task = stuck.iter().position(|&stuck| stuck)?;
        while !step_of.contains_key(&task) {
            step_of.insert(task, path.len());
            path.push(task);
            task = *self.tasks[task].parents.iter().find(|&&parent| stuck[parent])?;
        }
        let cycle = &path[step_of[&task]..];
        let name = |&task: &TaskId| format!("{:?}", self.tasks[task].name);
        let elided = (cycle.len() > SHOWN).then(|| format!("{} more", cycle.len() - SHOWN));
        Some(cycle.iter().take(SHOWN).map(name).chain(elided).chain([name(&task)]).join(" waits for "))
    }
}

pub(super) fn index<'a>(
    subject: &Subject,
    list: &str,
    names: impl Iterator<Item = &'a str>,
) -> Result<Names<'a>, Invalid> {
    let mut ids = Names::with_capacity(names.size_hint().0);
    for (id, name) in names.enumerate() {
        if ids.insert(name, id).is_some() {
            return Err(subject.entry(list, name, "name", format!("duplicate name: two {list} have it")));
        }
    }
    Ok(ids)
}
