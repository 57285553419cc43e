//! Which of a binding's tasks have what they need, and where. A change costs only the edges that it touches.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::api::{BoundTask, Id};
use crate::storage::Key;
use crate::worker::stream::Ticket;

/// A task's position in its binding.
pub type Index = usize;
/// A pod's number within its binding.
pub type PodNumber = u32;

/// Where a dataset, or the success of a task, is to be had.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Source {
    #[default]
    Nowhere,
    /// From an attempt that has started, and whose commit is not in the catalog.
    Pod(PodNumber, Ticket),
    Catalog,
}

/// The pods that a task may go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Queue {
    /// Any that tasks share.
    Shared,
    /// Only a fresh one of its own.
    Solo,
    /// Only the one that is making what it needs.
    Behind(PodNumber),
}

#[derive(Default)]
struct Need {
    source: Source,
    readers: Vec<Index>,
    /// The readers that have not ended.
    remaining: usize,
    maker: Option<Index>,
}

struct Node {
    rank: u32,
    needs: Vec<Key>,
    /// The needs that are not in the catalog.
    missing: usize,
    /// How many of those each pod is making.
    local: FxHashMap<PodNumber, usize>,
    /// Where it goes once it has all that it needs, if it may start at all.
    open: Option<Queue>,
    filed: Option<Queue>,
}

pub struct Graph {
    nodes: Vec<Node>,
    needs: FxHashMap<Key, Need>,
    queues: FxHashMap<Queue, BTreeSet<(u32, Index)>>,
    /// How many tasks need no other of the binding.
    pub roots: u32,
    /// The most tasks at one depth.
    pub width: u32,
}

/// What a task's commit puts in the catalog.
pub fn products(task: &BoundTask) -> impl Iterator<Item = Key> {
    task.outputs.iter().map(|output| Key::Dataset(output.id)).chain([Key::Task(task.id)])
}

impl Graph {
    pub fn new(tasks: &[BoundTask]) -> Self {
        let (mut nodes, mut needs, mut levels) = (Vec::new(), FxHashMap::<Key, Need>::default(), Vec::new());
        let mut depths = Vec::new();
        for (index, task) in tasks.iter().enumerate() {
            let inputs = task.inputs.iter().map(|input| Key::Dataset(input.id));
            let keys: Vec<_> = inputs.chain(task.after.iter().map(|&id| Key::Task(id))).unique().collect();
            let mut depth = 0;
            for &key in &keys {
                let need = needs.entry(key).or_default();
                need.readers.push(index);
                need.remaining += 1;
                depth = depth.max(need.maker.map_or(0, |maker| depths[maker] + 1));
            }
            depths.push(depth);
            levels.resize(levels.len().max(depth + 1), 0);
            levels[depth] += 1;
            products(task).for_each(|key| needs.entry(key).or_default().maker = Some(index));
            let (missing, local) = (keys.len(), FxHashMap::default());
            nodes.push(Node { rank: task.rank, needs: keys, missing, local, open: None, filed: None });
        }
        let (roots, width) =
            (levels.first().copied().unwrap_or(0), levels.iter().copied().max().unwrap_or(0));
        Self { nodes, needs, roots, width, queues: FxHashMap::default() }
    }

    /// All that the binding's tasks need or make.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.needs.keys().copied()
    }

    pub fn source(&self, key: Key) -> Source {
        self.needs.get(&key).map_or(Source::Nowhere, |need| need.source)
    }

    pub fn maker(&self, key: Key) -> Option<Index> {
        self.needs.get(&key)?.maker
    }

    pub fn is_needed(&self, dataset: Id) -> bool {
        self.needs.get(&Key::Dataset(dataset)).is_some_and(|need| need.remaining > 0)
    }

    /// Whether the task could run in any pod.
    pub fn is_free(&self, task: Index) -> bool {
        self.nodes[task].missing == 0
    }

    /// The attempts that are making what a task needs.
    pub fn follows(&self, task: Index) -> Vec<Ticket> {
        let ticket = |key: &Key| match self.source(*key) {
            Source::Pod(_, ticket) => Some(ticket),
            _ => None,
        };
        self.nodes[task].needs.iter().filter_map(ticket).unique().collect()
    }

    /// The tasks that can start there, lowest rank first.
    pub fn waiting(&self, queue: Queue) -> impl ExactSizeIterator<Item = (u32, Index)> {
        static NONE: BTreeSet<(u32, Index)> = BTreeSet::new();
        self.queues.get(&queue).unwrap_or(&NONE).iter().copied()
    }

    pub fn is_waiting(&self, task: Index, queue: Queue) -> bool {
        self.nodes[task].filed == Some(queue)
    }

    pub fn set_source(&mut self, key: Key, source: Source) {
        let Some(need) = self.needs.get_mut(&key).filter(|need| need.source != source) else { return };
        let old = std::mem::replace(&mut need.source, source);
        for reader in need.readers.clone() {
            let node = &mut self.nodes[reader];
            match old {
                Source::Nowhere => {}
                Source::Catalog => node.missing += 1,
                Source::Pod(pod, _) => *node.local.entry(pod).or_default() -= 1,
            }
            match source {
                Source::Nowhere => {}
                Source::Catalog => node.missing -= 1,
                Source::Pod(pod, _) => *node.local.entry(pod).or_default() += 1,
            }
            node.local.retain(|_, count| *count > 0);
            self.file(reader);
        }
    }

    /// Lets a task start in a shared pod, in one of its own, or not at all.
    pub fn set_open(&mut self, task: Index, open: Option<Queue>) {
        self.nodes[task].open = open;
        self.file(task);
    }

    /// Notes that a task will not run again.
    pub fn end(&mut self, task: Index) {
        self.set_open(task, None);
        for key in &self.nodes[task].needs {
            self.needs.entry(*key).or_default().remaining -= 1;
        }
    }

    fn file(&mut self, task: Index) {
        let node = &mut self.nodes[task];
        let queue = match node.open {
            open if node.missing == 0 => open,
            Some(Queue::Shared) => node
                .local
                .iter()
                .find(|(_, count)| **count == node.missing)
                .map(|(&pod, _)| Queue::Behind(pod)),
            _ => None,
        };
        let (entry, old) = ((node.rank, task), std::mem::replace(&mut node.filed, queue));
        if old != queue {
            old.map(|old| self.queues.entry(old).or_default().remove(&entry));
            queue.map(|queue| self.queues.entry(queue).or_default().insert(entry));
        }
    }
}
