//! Walks the tasks to plan, each after its parents.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;

use crate::model::{EPSILON, TaskId};
use crate::planner::Context;

/// A time as a whole number, so that times that differ only by rounding tie.
pub fn ticks(seconds: f64) -> i64 {
    (seconds / EPSILON).round() as i64
}

/// Counts the parents that each task still waits for.
#[derive(Clone)]
pub struct Waiting<'a> {
    cx: &'a Context<'a>,
    parents: Vec<u32>,
}

impl<'a> Waiting<'a> {
    pub fn new(cx: &'a Context<'a>) -> Self {
        let mut parents = vec![0; cx.problem.tasks.len()];
        cx.tasks.iter().for_each(|&task| parents[task] = cx.parents(task).count() as u32);
        Self { cx, parents }
    }

    /// The tasks that are ready before any is placed.
    pub fn entries(&self) -> Vec<TaskId> {
        self.cx.tasks.iter().copied().filter(|&task| self.parents[task] == 0).collect()
    }

    /// Notes that `task` is placed, and gives the children that are now ready.
    pub fn release(&mut self, task: TaskId) -> impl Iterator<Item = TaskId> {
        self.cx.children(task).filter(|&child| {
            self.parents[child] -= 1;
            self.parents[child] == 0
        })
    }

    /// All tasks, always taking the ready one with the least key and then the lowest index.
    pub fn by_key<K: Ord>(mut self, key: impl Fn(TaskId) -> K) -> impl Iterator<Item = TaskId> {
        let entry = move |task| Reverse((key(task), task));
        let mut ready: BinaryHeap<_> = self.entries().into_iter().map(&entry).collect();
        std::iter::from_fn(move || {
            let Reverse((_, task)) = ready.pop()?;
            self.release(task).for_each(|child| ready.push(entry(child)));
            Some(task)
        })
    }
}

/// The parents of `task` that are to be planned, in rising order, with the bytes that each sends it.
pub fn weighted_parents(cx: &Context, task: TaskId) -> Vec<(TaskId, f64)> {
    let mut parents = cx.parents(task).map(|parent| (parent, 0.0)).collect_vec();
    for &input in &cx.problem.tasks[task].inputs {
        let producer = cx.problem.datasets[input].producer;
        if let Ok(index) = parents.binary_search_by_key(&producer, |&(parent, _)| Some(parent)) {
            parents[index].1 += cx.sizes[input];
        }
    }
    parents
}
