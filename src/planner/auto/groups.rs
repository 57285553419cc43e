//! Nested groups of tasks that share much data, and so are best moved together.

use std::ops::Range;

use itertools::Itertools;

use crate::model::TaskId;
use crate::planner::Context;

/// A group is kept only if the next one around it is this much larger, so each task is in few.
const GROWTH: f64 = 1.25;

/// The clusters that form as datasets, from the tightest bond to the loosest, join their tasks.
pub struct Groups {
    /// The tasks, with each group's side by side.
    tasks: Vec<TaskId>,
    /// From the largest to the single tasks.
    ranges: Vec<Range<usize>>,
    /// How many groups have several tasks.
    pub plural: usize,
}

/// Disjoint sets whose members are linked in a list. Joining appends, so a set stays a stretch of the list.
struct Forest {
    parent: Vec<TaskId>,
    next: Vec<Option<TaskId>>,
    last: Vec<TaskId>,
    size: Vec<usize>,
}

impl Forest {
    /// The first of the set's list.
    fn root(&mut self, mut task: TaskId) -> TaskId {
        while self.parent[task] != task {
            self.parent[task] = self.parent[self.parent[task]];
            task = self.parent[task];
        }
        task
    }

    fn append(&mut self, root: TaskId, other: TaskId) {
        self.next[self.last[root]] = Some(other);
        (self.parent[other], self.last[root]) = (root, self.last[other]);
        self.size[root] += self.size[other];
    }
}

impl Groups {
    pub fn new(cx: &Context) -> Self {
        let count = cx.jobs.len();
        let users = |dataset: usize| {
            cx.readers(dataset)
                .chain(cx.problem.datasets[dataset].producer.filter(|&task| cx.is_pending(task)))
        };
        let bonds = (0..cx.sizes.len()).filter_map(|dataset| {
            let others = users(dataset).count().checked_sub(1).filter(|&others| others > 0)?;
            Some((cx.sizes[dataset] / others as f64, dataset))
        });
        let mut forest = Forest {
            parent: (0..count).collect(),
            next: vec![None; count],
            last: (0..count).collect(),
            size: vec![1; count],
        };
        let mut found = Vec::new();
        let mut join = |forest: &mut Forest, members: &mut dyn Iterator<Item = TaskId>| {
            let roots = members.map(|task| forest.root(task)).sorted_unstable().dedup().collect_vec();
            let joined: usize = roots.iter().map(|&root| forest.size[root]).sum();
            let parts = roots.iter().map(|&root| (root, forest.size[root]));
            found.extend(parts.filter(|&(_, size)| size > 1 && size as f64 * GROWTH <= joined as f64));
            roots[1..].iter().for_each(|&other| forest.append(roots[0], other));
            roots[0]
        };
        for (_, dataset) in bonds.sorted_by(|a, b| b.0.total_cmp(&a.0)) {
            join(&mut forest, &mut users(dataset));
        }
        let root = join(&mut forest, &mut cx.tasks.iter().copied());
        found.extend(Some((root, cx.tasks.len())).filter(|&(_, size)| size > 1));

        let tasks = std::iter::successors(Some(root), |&task| forest.next[task]).collect_vec();
        let mut place = vec![0; count];
        tasks.iter().enumerate().for_each(|(index, &task)| place[task] = index);
        found.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
        let plural = found.iter().map(|&(first, size)| place[first]..place[first] + size);
        Self {
            ranges: plural.chain((0..tasks.len()).map(|index| index..index + 1)).collect(),
            plural: found.len(),
            tasks,
        }
    }

    pub fn count(&self) -> usize {
        self.ranges.len()
    }

    pub fn get(&self, group: usize) -> &[TaskId] {
        &self.tasks[self.ranges[group].clone()]
    }
}
