//! The weighted clustering coefficient, by which fragments are split and merged.

use rustc_hash::FxHashSet;

use crate::model::TaskId;

/// Which tasks exchange data, whichever way, and how many bytes.
pub struct Neighbours {
    /// By task, in rising order.
    all: Vec<Vec<(TaskId, f64)>>,
    /// Each edge once, at its end that has fewer. So no walk goes through all the edges of a hub.
    onward: Vec<Vec<TaskId>>,
}

impl Neighbours {
    pub fn new(tasks: usize, edges: impl Iterator<Item = (TaskId, TaskId, f64)>) -> Self {
        let mut all = vec![Vec::new(); tasks];
        for (parent, child, bytes) in edges.filter(|&(.., bytes)| bytes > 0.0) {
            all[parent].push((child, bytes));
            all[child].push((parent, bytes));
        }
        all.iter_mut().for_each(|edges| edges.sort_by_key(|&(task, _)| task));
        let key = |task: TaskId| (all[task].len(), task);
        let onward =
            |task: TaskId| all[task].iter().map(|edge| edge.0).filter(|&to| key(to) > key(task)).collect();
        Self { onward: (0..tasks).map(onward).collect(), all }
    }

    pub fn of(&self, task: TaskId) -> impl Iterator<Item = (TaskId, f64)> + Clone {
        self.all[task].iter().copied()
    }

    /// The paper's LC: how closely knit the neighbours of `task` within `set` are, weighted by its bytes.
    fn coefficient(&self, task: TaskId, set: &FxHashSet<TaskId>) -> f64 {
        let near = self.of(task).filter(|(other, _)| set.contains(other));
        let bytes: f64 = near.clone().map(|(_, bytes)| bytes).sum();
        let near: FxHashSet<_> = near.map(|(other, _)| other).collect();
        let among = near.iter().flat_map(|&other| &self.onward[other]).filter(|to| near.contains(to)).count();
        if among == 0 { 0.0 } else { among as f64 * bytes / (near.len() * (near.len() - 1)) as f64 }
    }

    /// The mean coefficient within `tasks`.
    pub fn intra(&self, tasks: &[TaskId]) -> f64 {
        let set = tasks.iter().copied().collect();
        tasks.iter().map(|&task| self.coefficient(task, &set)).sum::<f64>() / tasks.len() as f64
    }

    /// The mean coefficient within `own` and those of `other` that touch it.
    pub fn inter(&self, own: &[TaskId], other: &[TaskId]) -> f64 {
        let set: FxHashSet<_> = own.iter().collect();
        let touching = other.iter().filter(|&&task| self.of(task).any(|(near, _)| set.contains(&near)));
        self.intra(&Vec::from_iter(own.iter().chain(touching).copied()))
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Tasks 0, 1, 2 and tasks 3, 4, 5, with a thin edge between them.
    pub fn two_triangles() -> Neighbours {
        let sides = [(0, 1), (0, 2), (1, 2), (3, 4), (3, 5), (4, 5)].map(|(from, to)| (from, to, 10.0));
        Neighbours::new(6, sides.into_iter().chain([(2, 3, 1.0)]))
    }

    #[test]
    fn two_triangles_have_the_coefficients_worked_by_hand() {
        let (graph, all) = (two_triangles(), [0, 1, 2, 3, 4, 5]);
        let (a, b) = all.split_at(3);
        assert_eq!(
            all.map(|task| graph.coefficient(task, &all.into_iter().collect())),
            [10.0, 10.0, 3.5, 3.5, 10.0, 10.0]
        );
        assert_eq!([graph.intra(&all), graph.intra(a)], [47.0 / 6.0, 10.0]);
        assert_eq!([graph.inter(a, b), graph.inter(b, a)], [5.875; 2]);
    }
}
