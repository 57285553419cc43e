//! What the searches for a mapping of tasks to slots share: their genes, and boards to try them on.

use std::sync::{Arc, Mutex, PoisonError};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::search::Gene;
use crate::model::{PoolId, TaskId};
use crate::planner::Context;
use crate::planner::slots::{Board, Gaps, SlotId, Slots};

/// The pools that can run every one of `tasks`.
pub fn common_pools(cx: &Context, tasks: &[TaskId]) -> Vec<PoolId> {
    let pools = cx.pools_for(tasks[0]).iter().copied();
    pools.filter(|&pool| tasks.iter().all(|&task| cx.can_run(task, pool))).collect()
}

/// One gene for each group of tasks, which names the slot of the whole group.
pub struct Genome {
    /// By group, in rising order.
    eligible: Vec<Arc<[SlotId]>>,
    group_of: Vec<usize>,
}

impl Genome {
    /// Each group must have a pool that can run all its tasks.
    pub fn new(slots: &Slots, groups: &[Vec<TaskId>]) -> Self {
        let cx = slots.cx;
        let offered = |&pool: &PoolId| slots.of_pool(pool).take(groups.len() + cx.start.leases.len());
        let mut known = FxHashMap::<_, Arc<[SlotId]>>::default();
        let mut group_of = vec![0; cx.problem.tasks.len()];
        let eligible = groups.iter().enumerate().map(|(group, tasks)| {
            tasks.iter().for_each(|&task| group_of[task] = group);
            let entry = known.entry(common_pools(cx, tasks));
            entry.or_insert_with_key(|pools| pools.iter().flat_map(offered).collect()).clone()
        });
        Self { eligible: eligible.collect(), group_of }
    }

    /// One group for each task to plan, by index.
    pub fn singles(cx: &Context) -> Vec<Vec<TaskId>> {
        cx.tasks.iter().sorted().map(|&task| vec![task]).collect()
    }

    /// How many values each gene can take.
    pub fn choices(&self) -> impl Iterator<Item = usize> {
        self.eligible.iter().map(|slots| slots.len())
    }

    pub fn group_of(&self, task: TaskId) -> usize {
        self.group_of[task]
    }

    pub fn slot(&self, group: usize, gene: Gene) -> SlotId {
        self.eligible[group][gene as usize]
    }

    /// The genes that stand for the slots of the tasks on `board`.
    pub fn encode(&self, board: &Board) -> Vec<Gene> {
        let mut genes = vec![0; self.eligible.len()];
        for run in board.schedule().runs() {
            let group = self.group_of[run.task];
            genes[group] = self.eligible[group].binary_search(&board.slot_of(run.lease)).unwrap_or(0) as Gene;
        }
        genes
    }

    /// Starts `board` again, and places the tasks of `order` as `genes` say.
    pub fn decode(&self, genes: &[Gene], order: &[TaskId], board: &mut Board) {
        let slot = |group: usize| self.slot(group, genes[group]);
        board.replay(order.iter().map(|&task| (task, slot(self.group_of[task]))));
    }
}

/// Boards that threads borrow, as refilling one is much faster than making one.
pub struct Boards<'a> {
    slots: &'a Slots<'a>,
    gaps: Gaps,
    spare: Mutex<Vec<Board<'a>>>,
}

impl<'a> Boards<'a> {
    pub fn new(slots: &'a Slots<'a>, gaps: Gaps) -> Self {
        Self { slots, gaps, spare: Mutex::default() }
    }

    /// Lends a board, which may hold earlier placements.
    pub fn with<T>(&self, work: impl FnOnce(&mut Board<'a>) -> T) -> T {
        let spare = || self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        let board = spare().pop();
        let mut board = board.unwrap_or_else(|| Board::new(self.slots, self.gaps));
        let result = work(&mut board);
        spare().push(board);
        result
    }
}

/// The seconds by which a plan of this makespan misses the deadline.
pub fn lateness(cx: &Context, makespan: f64) -> f64 {
    let late = cx.problem.goal.deadline.map_or(0.0, |deadline| makespan - deadline.seconds());
    if late > crate::model::EPSILON { late } else { 0.0 }
}
