//! The tasks of one instance in turn, timed and priced without regard to the others.

use super::windows::Windows;
use crate::model::{EPSILON, PoolId, TaskId};
use crate::planner::Context;
use crate::planner::auto::aim::nearly_saved;
use crate::planner::auto::guide::{Guide, lost_seconds};
use crate::planner::builder::staging::Staged;

/// The share of the price of idle CPUs that a soft price leaves out.
const IDLE_FORGIVEN: f64 = 0.6;

/// One task's place in a roster.
#[derive(Clone, Copy)]
pub struct Turn {
    pub task: TaskId,
    pub start: f64,
    pub end: f64,
    /// The turn that takes over its room. It is out of range if none does.
    heir: usize,
}

impl Turn {
    pub fn new(task: TaskId) -> Self {
        Self { task, start: 0.0, end: 0.0, heir: usize::MAX }
    }
}

#[derive(Clone, Default)]
pub struct Roster {
    pub pool: PoolId,
    /// Which open lease this is.
    pub continues: Option<usize>,
    /// No task starts before this.
    pub opens: f64,
    /// In the order of their starts.
    pub turns: Vec<Turn>,
    /// The end of the last task.
    pub last: f64,
    /// The seconds that the tasks would take if they kept the instance full.
    pub busy: f64,
}

/// How far a roster's price is bent to reward steps towards a saving.
#[derive(Clone, Copy)]
pub struct Softness {
    /// From 0, for the real price, to 1.
    pub share: f64,
    /// The most seconds for which an instance could be busy.
    pub span: f64,
}

impl Roster {
    /// As `clone_from`, without allocating.
    pub fn copy(&mut self, other: &Self) {
        let mut turns = std::mem::take(&mut self.turns);
        turns.clone_from(&other.turns);
        *self = Self { turns, ..*other };
    }

    /// The first turn that starts at `time` or later.
    pub fn turn_at(&self, time: f64) -> usize {
        self.turns.partition_point(|turn| turn.start < time)
    }

    /// Its price, less a part of its idle CPUs and, the emptier it is, of its start-up. The first rewards taking
    /// a task away before that shortens the lease, and the second drains short leases into long ones.
    pub fn value(&self, guide: &Guide, softness: Softness) -> f64 {
        let (cx, pool) = (guide.cx, &guide.cx.problem.pools[self.pool]);
        let (began, from) = match (self.continues, self.turns.first()) {
            (Some(open), _) => (cx.start.leases[open].start, cx.start.now),
            (None, Some(turn)) => (turn.start - pool.startup, turn.start),
            (None, None) => return 0.0,
        };
        let seconds_until = |last: f64| {
            let length = last + pool.idle - began;
            pool.billed(length) - nearly_saved(pool, length)
        };
        let (actual, full) = (seconds_until(self.last), seconds_until(from + self.busy));
        let emptiness = (1.0 - self.busy / softness.span).max(0.0);
        let forgiven = IDLE_FORGIVEN * (actual - full) + (from - began).min(pool.startup) * emptiness.powi(2);
        let at_risk = self.turns.iter().take_while(|_| guide.counts_losses && pool.failures.is_some());
        let machine = &cx.machines[self.pool];
        let lost: f64 = at_risk
            .map(|turn| {
                machine.share(&cx.jobs[turn.task]) * lost_seconds(pool, turn.start - began, turn.end - began)
            })
            .sum();
        machine.price * (actual + lost - softness.share * forgiven)
    }

    /// Notes in `delays` how much later each task could run, without lengthening the lease.
    pub fn note_leeway(&self, windows: &Windows, delays: &mut [f64]) {
        let mut next_start = f64::INFINITY;
        for turn in self.turns.iter().rev() {
            let handover = self.turns.get(turn.heir).map_or(self.last, |heir| heir.start + delays[heir.task]);
            let leeway = handover.min(windows.of(turn.task).until) - turn.end;
            delays[turn.task] = leeway.min(next_start - turn.start).max(0.0);
            next_start = turn.start + delays[turn.task];
        }
    }
}

/// A task that holds part of the instance.
struct Holder {
    end: f64,
    request: [f64; 3],
    turn: usize,
}

/// The tasks on an instance, and the data that they have left there.
struct Holders {
    /// The last to end comes first.
    queue: Vec<Holder>,
    free: [f64; 3],
    staged: Staged,
}

impl Holders {
    fn clear(&mut self, cx: &Context, pool: PoolId) {
        self.queue.clear();
        self.staged.clear();
        self.free = cx.beside(pool, [0.0; 3]);
    }

    /// Lets the first holder to end go, unless there is room for `request` already.
    fn make_room(&mut self, request: [f64; 3]) -> Option<Holder> {
        let done = self.queue.pop_if(|_| (0..3).any(|kind| self.free[kind] < request[kind]))?;
        self.free = std::array::from_fn(|kind| self.free[kind] + done.request[kind]);
        Some(done)
    }

    fn add(&mut self, cx: &Context, task: TaskId, holder: Holder) {
        self.free = std::array::from_fn(|kind| self.free[kind] - holder.request[kind]);
        cx.shared_data(task).iter().for_each(|&data| self.staged.note(data, 0, holder.end));
        let place = self.queue.iter().take_while(|other| other.end > holder.end).count();
        self.queue.insert(place, holder);
    }
}

/// Times rosters. Unlike the builder it fills no gaps and ignores the disk, which makes it far quicker.
pub struct Timer<'a> {
    cx: &'a Context<'a>,
    /// The tasks that are running on each open lease.
    running: Vec<Vec<TaskId>>,
    holders: Holders,
    pub work: u64,
}

impl<'a> Timer<'a> {
    pub fn new(cx: &'a Context<'a>) -> Self {
        let mut running = vec![Vec::new(); cx.start.leases.len()];
        cx.start.running.iter().for_each(|run| running[run.lease].push(run.task));
        let holders = Holders { queue: Vec::new(), free: [0.0; 3], staged: Staged::new(cx.staging_entries) };
        Self { cx, running, holders, work: 0 }
    }

    /// Starts each task of `roster` as soon as it can. Gives up once one overruns its window by over `grace`.
    pub fn time(&mut self, roster: &mut Roster, windows: &Windows, grace: f64) -> Option<()> {
        let (cx, machine) = (self.cx, &self.cx.machines[roster.pool]);
        self.holders.clear(cx, roster.pool);
        let mut now = roster.opens;
        (roster.last, roster.busy) = (cx.start.now, 0.0);
        for &task in roster.continues.map_or(&[][..], |open| &self.running[open]) {
            roster.last = roster.last.max(cx.ends[task]);
            roster.busy += (cx.ends[task] - cx.start.now) * machine.share(&cx.jobs[task]);
            self.holders.add(
                cx,
                task,
                Holder { end: cx.ends[task], request: cx.request(task, roster.pool), turn: usize::MAX },
            );
        }
        for turn in 0..roster.turns.len() {
            let task = roster.turns[turn].task;
            let (job, window) = (&cx.jobs[task], windows.of(task));
            now = now.max(window.from);
            let request = cx.request(task, roster.pool);
            while let Some(done) = self.holders.make_room(request) {
                now = now.max(done.end);
                if let Some(done) = roster.turns.get_mut(done.turn) {
                    done.heir = turn;
                }
            }
            let end = now + machine.seconds(job.runtime, self.holders.staged.bytes_for(cx, task, 0, now));
            self.work += 2 + cx.shared_data(task).len() as u64 / 2;
            if end > window.until + grace + EPSILON / 2.0 {
                return None;
            }
            roster.turns[turn] = Turn { start: now, end, ..Turn::new(task) };
            roster.last = roster.last.max(end);
            roster.busy += (end - now) * machine.share(job);
            self.holders.add(cx, task, Holder { end, request, turn });
        }
        Some(())
    }
}
