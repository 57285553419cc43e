//! The three shapes of Liu et al. Each task writes one dataset, which has the task's index.

use anyhow::ensure;
use rand::RngExt;
use rand::seq::index::sample;

use super::Graph;

const MAX_EDGES: usize = 10_000_000;

fn add(graph: &mut Graph, parents: &[usize]) -> usize {
    graph.task("t", 100.0..=500.0, 1e9..=5e9, parents)
}

pub fn parallel(graph: &mut Graph, tasks: usize, width: usize) -> anyhow::Result<()> {
    let exit = tasks - 1;
    add(graph, &[]);
    for task in 1..exit {
        add(graph, &[task.saturating_sub(width)]);
    }
    add(graph, &Vec::from_iter(exit.saturating_sub(width).max(1)..exit));
    Ok(())
}

pub fn fork_join(graph: &mut Graph, tasks: usize, width: usize) -> anyhow::Result<()> {
    let mut join = add(graph, &[]);
    while join + 1 < tasks {
        let fork: Vec<_> = (0..width.min(tasks - join - 2)).map(|_| add(graph, &[join])).collect();
        join = if fork.is_empty() { add(graph, &[join]) } else { add(graph, &fork) };
    }
    Ok(())
}

pub fn random(graph: &mut Graph, tasks: usize, width: usize) -> anyhow::Result<()> {
    let widest = 4 * MAX_EDGES / tasks;
    ensure!(width <= widest, "that would make over {MAX_EDGES} edges: choose a width of at most {widest}");
    add(graph, &[]);
    for task in 1..tasks {
        let count = graph.rng.random_range(1..=(width / 2).clamp(1, task));
        let mut parents = sample(&mut graph.rng, task, count).into_vec();
        parents.sort_unstable();
        add(graph, &parents);
    }
    Ok(())
}
