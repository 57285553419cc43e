//! An input such as `reads/a.fq` is a part of the dataset `reads`, and becomes a dataset of its own.
//!
//! A part of a source is a source. The parts of an output are the outputs of an added task, which splits it. So
//! each is planned, copied, staged, priced and recovered like any other dataset.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use serde::Serialize;

use super::limits::{Allowance, MOST_DATASETS, MOST_TASKS};
use crate::api::{Dataset, Quantity, ResourceAmounts, Resources, SPLIT, Task, WorkflowSpec};
use crate::model::invalid::{Subject, unknown};
use crate::model::{Invalid, location};

/// The task that splits an output names each part twice.
const MOST_PARTS: usize = 9_990;

pub fn separate(subject: &Subject, spec: &mut WorkflowSpec) -> Result<(), Invalid> {
    let inputs = || spec.tasks.iter().flat_map(|task| task.inputs.iter().map(move |input| (task, input)));
    if !inputs().any(|(_, input)| input.contains('/')) {
        return Ok(());
    }
    let entries: HashMap<_, _> = spec.datasets.iter().map(|data| (data.name.as_str(), data)).collect();
    let writers: HashMap<_, _> = spec
        .tasks
        .iter()
        .flat_map(|task| task.outputs.iter().map(move |name| (name.as_str(), task)))
        .collect();
    let (mut wholes, mut seen) = (BTreeMap::<&str, Vec<&str>>::new(), HashSet::new());
    for (task, input) in inputs() {
        let is_separate = entries.contains_key(input.as_str()) || writers.contains_key(input.as_str());
        let Some((whole, _)) = input.split_once('/').filter(|_| !is_separate && seen.insert(input)) else {
            continue;
        };
        if !entries.contains_key(whole) && !writers.contains_key(whole) {
            let cause = unknown("dataset", whole, entries.keys().chain(writers.keys()).copied());
            return Err(subject.entry("tasks", &task.name, "inputs", format!("{input:?}: {cause}")));
        }
        wholes.entry(whole).or_default().push(input);
    }
    if spec.datasets.len() + seen.len() > MOST_DATASETS {
        return Err(
            subject.invalid("spec.tasks", format!("a Workflow may have at most {MOST_DATASETS} datasets"))
        );
    }

    let (mut datasets, mut tasks, allowance) = (Vec::new(), Vec::new(), Allowance::for_workflow());
    for (whole, parts) in wholes {
        let (entry, invalid) =
            (entries.get(whole), |field, cause: &str| subject.entry("datasets", whole, field, cause));
        let size = entry
            .and_then(|entry| entry.size)
            .map(|size| Quantity::from_bytes(size.bytes() / parts.len() as u64));
        let repeated = match writers.get(whole) {
            Some(writer) => {
                weight(&(&writer.image, &writer.image_pull_secrets, &writer.data_center_selector))
            }
            None => weight(entries[whole]).saturating_mul(parts.len()),
        };
        allowance.spend(0, repeated).map_err(|cause| invalid("name", &cause))?;
        let Some(writer) = writers.get(whole) else {
            datasets.extend(parts.iter().map(|part| Dataset { size, ..part_of_input(entries[whole], part) }));
            continue;
        };
        if entry.is_some_and(|entry| entry.pinned) {
            return Err(invalid("pinned", "the parts of an output cannot be pinned: give it a residency"));
        }
        if parts.len() > MOST_PARTS {
            let cause = format!("tasks read {} parts of it, and may read at most {MOST_PARTS}", parts.len());
            return Err(invalid("name", &cause));
        }
        datasets.extend(parts.iter().map(|&part| Dataset { name: part.into(), size, ..Dataset::default() }));
        tasks.push(splitter(writer, whole, &parts));
    }
    if spec.tasks.len() + tasks.len() > MOST_TASKS {
        return Err(subject.invalid("spec.tasks", format!("a Workflow may have at most {MOST_TASKS} tasks")));
    }
    spec.datasets.extend(datasets);
    spec.tasks.extend(tasks);
    Ok(())
}

fn weight(fields: &impl Serialize) -> usize {
    serde_json::to_vec(fields).map_or(0, |json| json.len())
}

fn part_of_input(whole: &Dataset, name: &str) -> Dataset {
    let mut part = Dataset { name: name.to_owned(), ..whole.clone() };
    for base in part.source.iter_mut().flat_map(|source| source.path.iter_mut().chain(&mut source.url)) {
        *base = location::join(base, &name[whole.name.len() + 1..]);
    }
    part
}

/// It runs Stowage's own program, in an image that is known to start where the writer ran.
fn splitter(writer: &Task, whole: &str, parts: &[&str]) -> Task {
    let parts = parts.iter().map(|&part| part.to_owned()).collect_vec();
    let cpu = Some(Quantity::from_millis(crate::model::task_spec::cpu_request(writer).min(1000)));
    Task {
        name: format!("stowage:split[{whole}]"),
        inputs: vec![whole.to_owned()],
        outputs: parts.clone(),
        resources: Resources { requests: ResourceAmounts { cpu, memory: None }, ..Resources::default() },
        deterministic: Some(true),
        image: writer.image.clone(),
        image_pull_secrets: writer.image_pull_secrets.clone(),
        security_context: writer.security_context,
        data_center_selector: writer.data_center_selector.clone(),
        command: SPLIT.map(str::to_owned).into(),
        args: parts,
        ..Task::default()
    }
}
