//! Changes to an imported or generated Workflow: its scale, where its inputs lie, and a replay that runs.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::names::Names;
use crate::api::{Dataset, Destination, Duration, Quantity, Source, Task, WorkflowSpec};

pub const REPLAY_IMAGE: &str = "busybox:1.37";

/// Takes the seconds to sleep, then the name and size of each output. Names are only ever arguments.
const REPLAY_SCRIPT: &str =
    r#"sleep "$0"; while [ $# -gt 0 ]; do head -c "$2" /dev/urandom >"/stowage/out/$1"; shift 2; done"#;

/// Few enough that large inputs are made in parallel, and enough that small ones do not swamp the graph.
const INPUTS_PER_MAKER: usize = 16;

/// Multiplies every runtime and every size.
pub fn scale(spec: &mut WorkflowSpec, time: f64, size: f64) {
    for runtime in spec.tasks.iter_mut().filter_map(|task| task.runtime.as_mut()).filter(|_| time != 1.0) {
        *runtime = Duration::rounded(runtime.seconds() * time);
    }
    for bytes in spec.datasets.iter_mut().filter_map(|dataset| dataset.size.as_mut()) {
        *bytes = Quantity::from_bytes((bytes.value() * size).ceil() as u64);
    }
}

/// Gives each input a source under `prefix`, so that the DataCenters hold about as many bytes each.
pub fn spread(spec: &mut WorkflowSpec, data_centers: &[String], prefix: &str) {
    let mut held = vec![(0u64, 0usize); data_centers.len()];
    let mut inputs = inputs(spec);
    inputs.sort_by_key(|dataset| Reverse(bytes(dataset)));
    for dataset in inputs {
        let Some(site) = held.iter().position_min() else { return };
        held[site] = (held[site].0.saturating_add(bytes(dataset)), held[site].1 + 1);
        let path = Some(format!("{prefix}/{}", dataset.name));
        dataset.source = Some(Source { data_center: data_centers[site].clone(), path, url: None });
    }
}

/// Makes each task sleep for its runtime and write random outputs of the stated sizes, asking for `cpu`.
/// Further tasks make the inputs, in the DataCenters of their sources, so that no data has to exist.
pub fn replay(spec: &mut WorkflowSpec, cpu: Quantity) {
    add_makers(spec);
    let sizes: HashMap<_, _> = spec.datasets.iter().map(|dataset| (&dataset.name, bytes(dataset))).collect();
    for task in &mut spec.tasks {
        let seconds = task.runtime.get_or_insert_default().seconds();
        let outputs =
            task.outputs.iter().flat_map(|name| [name.clone(), sizes.get(name).unwrap_or(&0).to_string()]);
        task.args = [seconds.to_string()].into_iter().chain(outputs).collect();
        task.command = ["sh", "-ec", REPLAY_SCRIPT].map(String::from).into();
        task.image = Some(REPLAY_IMAGE.into());
        task.resources = Default::default();
        task.resources.requests.cpu = Some(cpu);
    }
    for dataset in &mut spec.datasets {
        dataset.size.get_or_insert_default();
    }
}

fn add_makers(spec: &mut WorkflowSpec) {
    let mut task_names = Names::taken(spec.tasks.iter().map(|task| &task.name));
    let mut dataset_names = Names::taken(spec.datasets.iter().map(|dataset| &dataset.name));
    let site_and_name =
        |input: &mut Dataset| (input.source.take().map(|at| at.data_center), input.name.clone());
    let by_site = inputs(spec).into_iter().map(site_and_name).into_group_map();
    for (site, names) in by_site.into_iter().sorted() {
        for names in names.chunks(INPUTS_PER_MAKER) {
            let mut outputs = names.to_vec();
            // Only data can be pinned, so an empty pinned result holds the task at the site.
            if let Some(data_center) = site.clone() {
                let name = dataset_names.claim("inputs-made");
                let destination = Some(Destination { data_center, ..Default::default() });
                outputs.push(name.clone());
                spec.datasets.push(Dataset { name, destination, pinned: true, ..Default::default() });
            }
            spec.tasks.push(Task { name: task_names.claim("make-inputs"), outputs, ..Default::default() });
        }
    }
}

/// The datasets that no task writes.
fn inputs(spec: &mut WorkflowSpec) -> Vec<&mut Dataset> {
    let written: HashSet<_> = spec.tasks.iter().flat_map(|task| &task.outputs).collect();
    spec.datasets.iter_mut().filter(|dataset| !written.contains(&dataset.name)).collect()
}

fn bytes(dataset: &Dataset) -> u64 {
    dataset.size.map_or(0, Quantity::bytes)
}
