//! Makes workflows of known shapes, at any size, from a seed.

mod science;
mod synthetic;

use anyhow::ensure;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::api::{Dataset, Duration, Quantity, Task, Workflow, WorkflowSpec};

pub const MAX_TASKS: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Shape {
    /// Chains side by side, between one entry and one exit.
    Parallel,
    /// Forks, each closed by a join that opens the next.
    ForkJoin,
    /// Each task follows up to half the width of earlier ones, drawn at random.
    Random,
    /// Sky mosaics: many short tasks, and two points where all the data meets.
    Montage,
    /// Seismic hazard: a few huge inputs, each fanning out to short tasks.
    Cybershake,
    /// Genome mapping: long pipelines side by side, bound by compute.
    Epigenomics,
}

/// A workflow of exactly `tasks` tasks. `width` applies to the first three shapes, and defaults to a tenth
/// of the tasks.
pub fn generate(shape: Shape, tasks: usize, width: Option<usize>, seed: u64) -> anyhow::Result<Workflow> {
    type Build = fn(&mut Graph, usize, usize) -> anyhow::Result<()>;
    let (name, fewest, build): (_, _, Build) = match shape {
        Shape::Parallel => ("parallel", 3, synthetic::parallel),
        Shape::ForkJoin => ("fork-join", 1, synthetic::fork_join),
        Shape::Random => ("random", 1, synthetic::random),
        Shape::Montage => ("montage", 11, |graph, tasks, _| science::montage(graph, tasks)),
        Shape::Cybershake => ("cybershake", 5, |graph, tasks, _| science::cybershake(graph, tasks)),
        Shape::Epigenomics => ("epigenomics", 8, |graph, tasks, _| science::epigenomics(graph, tasks)),
    };
    ensure!(
        (fewest..=MAX_TASKS).contains(&tasks),
        "{name} needs from {fewest} to {MAX_TASKS} tasks, not {tasks}"
    );
    let has_width = matches!(shape, Shape::Parallel | Shape::ForkJoin | Shape::Random);
    ensure!(has_width || width.is_none(), "the width of {name} follows from its number of tasks");
    let mut graph = Graph { spec: WorkflowSpec::default(), rng: Pcg64::seed_from_u64(seed) };
    build(&mut graph, tasks, width.unwrap_or(tasks / 10).clamp(1, tasks))?;
    Ok(Workflow::new(&format!("{name}-{tasks}"), graph.spec))
}

/// A workflow under construction. Tasks are joined through the indices of the datasets that they write.
struct Graph {
    spec: WorkflowSpec,
    rng: Pcg64,
}

/// A quantity drawn uniformly from between two values.
type Range = std::ops::RangeInclusive<f64>;

impl Graph {
    fn dataset(&mut self, name: String, bytes: Range) -> usize {
        let size = Some(Quantity::from_bytes(self.rng.random_range(bytes) as u64));
        self.spec.datasets.push(Dataset { name, size, ..Default::default() });
        self.spec.datasets.len() - 1
    }

    fn input(&mut self, kind: &str, bytes: Range) -> usize {
        self.dataset(format!("{kind}{}", self.spec.datasets.len()), bytes)
    }

    /// Adds a task with one output.
    fn task(&mut self, kind: &str, seconds: Range, bytes: Range, inputs: &[usize]) -> usize {
        self.spec.tasks.push(Task {
            name: format!("{kind}{}", self.spec.tasks.len()),
            runtime: Some(Duration::rounded(self.rng.random_range(seconds))),
            inputs: inputs.iter().map(|input| self.spec.datasets[*input].name.clone()).collect(),
            ..Default::default()
        });
        self.output(bytes)
    }

    /// Gives the last task one more output.
    fn output(&mut self, bytes: Range) -> usize {
        let last = self.spec.tasks.len() - 1;
        let task = &mut self.spec.tasks[last];
        let name = format!("{}.{}", task.name, task.outputs.len());
        task.outputs.push(name.clone());
        self.dataset(name, bytes)
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;
    use itertools::Itertools;

    use super::*;

    #[test]
    fn synthetic_shapes_have_the_papers_edge_counts() {
        for (shape, expected) in
            [(Shape::Parallel, [53, 108, 218, 328]), (Shape::ForkJoin, [81, 180, 378, 578])]
        {
            let edges = [50, 100, 200, 300].map(|tasks| {
                let spec = generate(shape, tasks, None, 0).unwrap().spec;
                spec.tasks.iter().map(|task| task.inputs.len()).sum::<usize>()
            });
            assert_eq!(edges, expected);
        }
    }

    #[test]
    fn every_shape_has_exactly_the_tasks_asked_for() {
        for (shape, count) in
            Shape::value_variants().iter().cartesian_product((11..60).chain([100, 200, 300]))
        {
            let spec = generate(*shape, count, None, 1).unwrap().spec;
            assert_eq!(spec.tasks.iter().map(|task| &task.name).unique().count(), count, "{shape:?}");
            assert!(spec.tasks.iter().all(|task| task.inputs.iter().all_unique()), "{shape:?} {count}");
        }
    }

    #[test]
    fn a_random_task_has_from_one_parent_to_half_the_width() {
        let spec = generate(Shape::Random, 100, None, 0).unwrap().spec;
        assert_eq!(spec.tasks[1..].iter().map(|task| task.inputs.len()).minmax().into_option(), Some((1, 5)));
    }

    #[test]
    fn the_seed_alone_decides() {
        let spec = |seed| generate(Shape::Random, 40, None, seed).unwrap().spec;
        assert_eq!(spec(1), spec(1));
        assert_ne!(spec(1), spec(2));
    }
}
