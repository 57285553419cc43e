//! Dynamic critical path scheduling (CWS-DCP), of Liu, Wang, Yuan and Wu.
//!
//! The paper recomputes every task's earliest and latest start after each placement. The same choices take
//! far less. Nothing after an unplaced task is placed, so its `tail`, the longest path from its start to the
//! end, never changes, and its slack is `DCPL - (AEST + tail)`. Only earliest starts change, and those are
//! recomputed when they are asked for.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;

use super::Strategy;
use super::walk::{Waiting, ticks, weighted_parents};
use crate::model::{SiteId, TaskId};
use crate::planner::slots::{Board, Candidate, Gaps, Slots};

pub const STRATEGY: Strategy = Strategy {
    name: "dcp",
    aliases: &[],
    summary: "Follows the critical path as it changes, and looks one child ahead",
    parameters: &[],
    plan: |cx, _| {
        let slots = Slots::new(cx);
        let mut dcp = Dcp::new(&slots);
        while dcp.place_next().is_some() {}
        dcp.board.finish()
    },
};

/// Greater for less slack, then for an earlier start, then for a lower index.
type Urgency = (i64, Reverse<i64>, Reverse<TaskId>);

#[derive(Clone, Default)]
struct Node {
    /// The parents that are not placed, with the bytes that they send.
    parents: Vec<(TaskId, f64)>,
    children: Vec<(TaskId, f64)>,
    /// AET: its time on the fastest eligible pool.
    fastest: f64,
    tail: f64,
    /// Its earliest start for its placed parents alone, wherever it may go.
    released: f64,
    /// When the data of its placed parents could be at each site.
    arrivals: Vec<f64>,
    /// AEST. If it is unknown, so are those of its descendants.
    earliest: Option<f64>,
}

struct Dcp<'a> {
    board: Board<'a>,
    nodes: Vec<Node>,
    /// Seconds per byte on the fastest link out of each site, and on the fastest of all.
    pace_from: Vec<f64>,
    pace: f64,
    waiting: Waiting<'a>,
    ready: BinaryHeap<Urgency>,
}

impl<'a> Dcp<'a> {
    fn new(slots: &'a Slots<'a>) -> Self {
        let (cx, board) = (slots.cx, Board::new(slots, Gaps::Skip));
        let sites = cx.problem.sites.len();
        let fastest_from = |from| {
            let paces = (0..sites).filter(|&to| to != from).map(|to| 1.0 / cx.problem.link(from, to).speed);
            paces.reduce(f64::min).unwrap_or(0.0)
        };
        let pace_from = (0..sites).map(fastest_from).collect_vec();
        let pace = pace_from.iter().copied().fold(f64::INFINITY, f64::min);

        let mut nodes = vec![Node::default(); cx.problem.tasks.len()];
        for &task in cx.tasks.iter().rev() {
            let fastest =
                cx.pools_for(task).iter().map(|&pool| cx.exec(task, pool)).fold(f64::INFINITY, f64::min);
            let children = std::mem::take(&mut nodes[task].children);
            let onward = children.iter().map(|&(child, bytes)| bytes * pace + nodes[child].tail);
            let tail = fastest + onward.fold(0.0, f64::max);
            let begun =
                cx.problem.tasks[task].parents.iter().filter_map(|&parent| board.schedule().end_of(parent));
            let released = begun.fold(cx.start.now, f64::max);
            let parents = weighted_parents(cx, task);
            parents.iter().for_each(|&(parent, bytes)| nodes[parent].children.push((task, bytes)));
            let arrivals = vec![released; sites];
            nodes[task] = Node { parents, children, fastest, tail, released, arrivals, earliest: None };
        }
        let mut dcp =
            Self { board, nodes, pace_from, pace, waiting: Waiting::new(cx), ready: BinaryHeap::new() };
        dcp.ready = dcp.waiting.entries().into_iter().map(|task| dcp.urgency(task)).collect();
        dcp
    }

    /// AEST of an unplaced task.
    fn earliest(&mut self, task: TaskId) -> f64 {
        let mut unknown = vec![task];
        while let Some(&next) = unknown.last() {
            let (node, depth) = (&self.nodes[next], unknown.len());
            let mut start = node.earliest.unwrap_or(node.released);
            for &(parent, bytes) in node.parents.iter().take_while(|_| node.earliest.is_none()) {
                match self.sent(parent, bytes) {
                    Some(arrival) => start = start.max(arrival),
                    None => unknown.push(parent),
                }
            }
            if unknown.len() == depth {
                self.nodes[next].earliest = Some(start);
                unknown.pop();
            }
        }
        self.nodes[task].earliest.unwrap_or_default()
    }

    /// AEST + AET + ADTT of an unplaced parent, if its AEST is known.
    fn sent(&self, parent: TaskId, bytes: f64) -> Option<f64> {
        Some(self.nodes[parent].earliest? + self.nodes[parent].fastest + bytes * self.pace)
    }

    fn urgency(&mut self, task: TaskId) -> Urgency {
        let start = self.earliest(task);
        (ticks(start + self.nodes[task].tail), Reverse(ticks(start)), Reverse(task))
    }

    /// Scores a slot for `task`: its finish there, plus when its critical child could start there too.
    fn scorer(&mut self, task: TaskId) -> impl Fn(&Candidate) -> f64 + use<'a> {
        let children = self.nodes[task].children.iter().map(|&(child, _)| child).collect_vec();
        let critical = children.into_iter().max_by_key(|&child| self.urgency(child));
        let child_ready = critical.map(|child| {
            let others = self.nodes[child].parents.iter().filter(|&&(parent, _)| parent != task);
            let unplaced = others.filter_map(|&(parent, bytes)| self.sent(parent, bytes)).fold(0.0, f64::max);
            self.nodes[child].arrivals.iter().map(|placed| placed.max(unplaced)).collect_vec()
        });
        let slots = self.board.slots;
        move |&Candidate { slot, timing, .. }| {
            timing.end + child_ready.as_ref().map_or(0.0, |ready| ready[slots.site(slot)].max(timing.end))
        }
    }

    /// Places the most urgent ready task, if there is one.
    fn place_next(&mut self) -> Option<TaskId> {
        let (_, _, Reverse(task)) = self.ready.pop()?;
        let score = self.scorer(task);
        let key = |candidate: &Candidate| (!candidate.has_room, ticks(score(candidate)));
        let mut best = None;
        self.board.candidates(task, None, |new| {
            let wins = |old: Candidate| {
                key(&new) < key(&old) || (key(&new) == key(&old) && self.board.prefers(&new, &old))
            };
            if best.is_none_or(wins) {
                best = Some(new);
            }
        });
        let slot = best?.slot;
        let end = self.board.place(task, slot).end;
        self.tell_children(task, self.board.slots.site(slot), end);
        for child in self.waiting.release(task).collect_vec() {
            let urgency = self.urgency(child);
            self.ready.push(urgency);
        }
        Some(task)
    }

    fn tell_children(&mut self, task: TaskId, site: SiteId, end: f64) {
        let (problem, mut changed) = (self.board.slots.cx.problem, Vec::new());
        for (child, bytes) in std::mem::take(&mut self.nodes[task].children) {
            let node = &mut self.nodes[child];
            node.parents.retain(|&(parent, _)| parent != task);
            node.released = node.released.max(end + bytes * self.pace_from[site]);
            for (to, arrival) in node.arrivals.iter_mut().enumerate() {
                *arrival = arrival.max(end + bytes / problem.link(site, to).speed);
            }
            changed.push(child);
        }
        while let Some(task) = changed.pop() {
            if self.nodes[task].earliest.take().is_some() {
                changed.extend(self.nodes[task].children.iter().map(|&(child, _)| child));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::examples;
    use super::*;
    use crate::formats::generate::Shape;
    use crate::planner::{Context, Start};

    impl Dcp<'_> {
        fn unplaced(&self) -> Vec<TaskId> {
            let tasks = self.board.slots.cx.tasks.iter().copied();
            tasks.filter(|&task| self.board.schedule().end_of(task).is_none()).collect()
        }

        /// DCPL as the paper defines it, from earliest starts and not from tails.
        fn length(&mut self) -> f64 {
            let placed = self.board.schedule().makespan();
            let ends = self.unplaced().into_iter().map(|task| self.earliest(task) + self.nodes[task].fastest);
            ends.fold(placed, f64::max)
        }
    }

    #[test]
    fn the_papers_example_gives_its_table() {
        let (problem, start) = (examples::critical_path(), Start::default());
        let cx = Context::new(&problem, &start).unwrap();
        let slots = Slots::new(&cx);
        let mut dcp = Dcp::new(&slots);
        let tasks = [0, 1, 2, 3, 4];
        assert_eq!(tasks.map(|task| dcp.nodes[task].fastest.round()), [100.0, 200.0, 400.0, 200.0, 50.0]);
        assert_eq!(tasks.map(|task| dcp.earliest(task).round()), [0.0, 140.0, 140.0, 620.0, 840.0]);
        assert_eq!(
            tasks.map(|task| (dcp.length() - dcp.nodes[task].tail).round()),
            [0.0, 600.0, 140.0, 620.0, 840.0]
        );

        // The task, its scores on R1 and R2, its resource, its start and end, and DCPL afterwards.
        let table = [
            (0, [200.0, 250.0], 0, [0.0, 100.0, 890.0]),
            (2, [1000.0, 1360.0], 0, [100.0, 500.0, 850.0]),
            (3, [1400.0, 1820.0], 0, [500.0, 700.0, 770.0]),
            (1, [1800.0, 1170.0], 1, [180.0, 430.0, 770.0]),
            (4, [750.0, 802.5], 0, [700.0, 750.0, 750.0]),
        ];
        for (task, expected_scores, slot, times) in table {
            let (score, mut scores) = (dcp.scorer(task), Vec::new());
            dcp.board.candidates(task, None, |candidate| scores.push(ticks(score(&candidate))));
            assert_eq!((dcp.place_next(), scores), (Some(task), expected_scores.map(ticks).to_vec()));
            let run = *dcp.board.schedule().runs().last().unwrap();
            assert_eq!(dcp.board.slot_of(run.lease), slot);
            assert_eq!([run.start, run.end, dcp.length()].map(ticks), times.map(ticks));
        }
    }

    #[test]
    fn slack_is_never_negative_and_the_last_length_is_the_makespan() {
        for shape in [Shape::Random, Shape::ForkJoin, Shape::Montage] {
            let (problem, start) = (examples::generated(shape, 60, 1), Start::default());
            let cx = Context::new(&problem, &start).unwrap();
            let slots = Slots::new(&cx);
            let mut dcp = Dcp::new(&slots);
            while dcp.place_next().is_some() {
                let length = ticks(dcp.length());
                let remembered = dcp.unplaced().into_iter().map(|task| dcp.urgency(task)).collect_vec();
                assert!(remembered.iter().all(|(through, ..)| *through <= length + 1));
                dcp.nodes.iter_mut().for_each(|node| node.earliest = None);
                assert_eq!(
                    remembered,
                    dcp.unplaced().into_iter().map(|task| dcp.urgency(task)).collect_vec()
                );
            }
            assert_eq!(dcp.length(), dcp.board.finish().unwrap().makespan);
        }
    }
}
