//! The rosters of all instances, and the trades of tasks between them.

use std::ops::Range;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg;

use super::roster::{Roster, Softness, Timer, Turn};
use super::windows::{Window, Windows};
use crate::model::TaskId;
use crate::planner::Context;
use crate::planner::auto::draft::Draft;
use crate::planner::auto::guide::Guide;
use crate::planner::auto::placement::Placement;
use crate::planner::auto::tariff::Tariff;
use crate::planner::builder::{InstanceId, Schedule};

/// How many turns in a row are given, and how many taken for them. Each entry is as likely as the next.
#[rustfmt::skip]
const DEALS: [(usize, usize); 16] = [
    (1, 0), (1, 0), (1, 0), (1, 0), (1, 0),
    (1, 1), (1, 1), (1, 1), (1, 1), (1, 1), (1, 1), (1, 1),
    (1, 2), (2, 0), (2, 2), (usize::MAX, usize::MAX),
];

/// A draft as rosters and windows, which trades keep consistent.
pub struct Market<'a> {
    cx: &'a Context<'a>,
    guide: &'a Guide<'a>,
    rosters: Vec<Roster>,
    values: Vec<f64>,
    berths_at: Vec<Vec<InstanceId>>,
    berth_of: Vec<InstanceId>,
    windows: Windows<'a>,
    placement: Placement<'a>,
    timer: Timer<'a>,
    softness: Softness,
    /// The two rosters as the trade in hand would leave them.
    offers: [Roster; 2],
    /// The tasks that it sends to another site, each with its old window.
    emigrants: Vec<(TaskId, Window)>,
    delays: Vec<f64>,
}

impl<'a> Market<'a> {
    /// Takes over `draft`, whose schedule is given and whose steps are in the order of their starts.
    pub fn new(tariff: &'a Tariff<'a>, draft: &Draft, schedule: &Schedule, deadline: f64) -> Self {
        let cx = tariff.cx;
        let rosters = draft.fleet.iter().enumerate().map(|(id, berth)| Roster {
            pool: berth.pool,
            continues: (id < cx.start.leases.len()).then_some(id),
            opens: berth.opens,
            ..Roster::default()
        });
        let mut market = Self {
            cx,
            guide: tariff.guide,
            rosters: rosters.collect(),
            values: Vec::new(),
            berths_at: vec![Vec::new(); cx.problem.sites.len()],
            berth_of: vec![0; cx.jobs.len()],
            windows: Windows::new(tariff, draft, schedule, deadline),
            placement: Placement::of(tariff, draft),
            timer: Timer::new(cx),
            softness: Softness { share: 0.0, span: deadline - cx.start.now },
            offers: Default::default(),
            emigrants: Vec::new(),
            delays: vec![0.0; cx.jobs.len()],
        };
        for step in &draft.steps {
            market.berth_of[step.task()] = step.berth();
            market.rosters[step.berth()].turns.push(Turn::new(step.task()));
        }
        for (id, roster) in market.rosters.iter_mut().enumerate() {
            roster.opens = roster.opens.max(earliest(cx, roster));
            market.berths_at[cx.machines[roster.pool].site].push(id);
        }
        market.retime();
        market
    }

    /// Writes the rosters back into the draft that they came from.
    pub fn settle(self, draft: &mut Draft) {
        let mut starts = vec![0.0; self.cx.jobs.len()];
        for (berth, roster) in draft.fleet.iter_mut().zip(&self.rosters) {
            (berth.opens, berth.closes) =
                (roster.turns.first().map_or(0.0, |turn| turn.start), f64::INFINITY);
            roster.turns.iter().for_each(|turn| starts[turn.task] = turn.start);
        }
        for step in &mut draft.steps {
            step.settle(self.windows.of(step.task()).site, self.berth_of[step.task()]);
            step.start = starts[step.task()];
        }
        draft.sort_by_intended_start(self.cx);
    }

    /// The work done so far.
    pub fn work(&self) -> u64 {
        self.timer.work + self.placement.work
    }

    fn retime(&mut self) {
        for roster in &mut self.rosters {
            self.timer.time(roster, &self.windows, f64::INFINITY);
        }
        self.values = self.rosters.iter().map(|roster| roster.value(self.guide, self.softness)).collect();
    }

    /// Draws new windows around the tasks, so that over many rounds spare time can get to where it is of use.
    pub fn redraw(&mut self, softness: f64, rng: &mut Pcg64Mcg) {
        let mut share = || rng.random_range(-0.5..1.5_f64).clamp(0.0, 1.0);
        let (lateness, to_parents) = (share(), share());
        for roster in &mut self.rosters {
            roster.note_leeway(&self.windows, &mut self.delays);
            let site = self.cx.machines[roster.pool].site;
            for turn in &roster.turns {
                let delay = lateness * self.delays[turn.task];
                self.windows
                    .set(turn.task, Window { site, from: turn.start + delay, until: turn.end + delay });
            }
            roster.opens = roster.turns.first().map_or(roster.opens, |turn| turn.start);
        }
        self.windows.widen(to_parents);
        self.softness.share = softness;
        self.timer.work += self.guide.packing_work / 8;
        self.retime();
    }

    /// Tries one random trade, and makes it if it adds less than `allowance` to the cost.
    pub fn trade(&mut self, allowance: f64, rng: &mut Pcg64Mcg) {
        let task = self.cx.tasks[rng.random_range(0..self.cx.tasks.len())];
        let from = self.berth_of[task];
        let to = match rng.random_range(0..10) {
            0 | 1 => from,
            2..5 => rng.random_range(0..self.rosters.len()),
            _ => *self.berths_at[self.windows.of(task).site].choose(rng).unwrap_or(&from),
        };
        let berths = &[to, from][..if to == from { 1 } else { 2 }];
        self.offers.iter_mut().zip(berths).for_each(|(offer, &berth)| offer.copy(&self.rosters[berth]));
        self.timer.work += 14 + self.offers[0].turns.len() as u64 / 4;
        let offered = if to == from { self.rearrange(task, rng) } else { self.hand_over(task, rng) };
        if offered.and_then(|()| self.accept(berths, allowance)).is_none() {
            self.emigrants.iter().for_each(|&(task, window)| self.windows.set(task, window));
        }
        self.emigrants.clear();
    }

    /// Gives `task` another turn on its instance, or opens that at another time.
    fn rearrange(&mut self, task: TaskId, rng: &mut Pcg64Mcg) -> Option<()> {
        let offer = &mut self.offers[0];
        let old = offer.turns.iter().position(|turn| turn.task == task)?;
        if rng.random_bool(0.4) {
            let shift =
                (offer.turns[old].end - offer.turns[old].start) * rng.random_range(-1.0..1.0_f64).powi(3);
            offer.opens = (offer.turns[0].start + shift).max(earliest(self.cx, offer));
        } else {
            let turn = offer.turns.remove(old);
            let new = offer.turn_at(some_start(self.windows.of(task), turn, offer, rng));
            offer.turns.insert(new, turn);
            (new != old).then_some(())?;
        }
        Some(())
    }

    /// Moves `task` from the second offer to the first, for nothing or for other tasks.
    fn hand_over(&mut self, task: TaskId, rng: &mut Pcg64Mcg) -> Option<()> {
        let (cx, [taker, giver]) = (self.cx, &mut self.offers);
        let old = giver.turns.iter().position(|turn| turn.task == task)?;
        let turn = giver.turns[old];
        let start = if rng.random_bool(0.3) {
            turn.start
        } else {
            some_start(self.windows.of(task), turn, taker, rng)
        };
        let new = taker.turn_at(start);
        let &(given, taken) = DEALS.choose(rng)?;
        let new = if taken == 1 && rng.random_bool(0.5) { new.saturating_sub(1) } else { new };
        let (given, taken) = (
            old..giver.turns.len().min(old.saturating_add(given)),
            new..taker.turns.len().min(new.saturating_add(taken)),
        );
        let [to_taker, to_giver] =
            [(&giver.turns[given.clone()], taker.pool), (&taker.turns[taken.clone()], giver.pool)];
        for (turns, pool) in [to_taker, to_giver] {
            for task in turns.iter().map(|turn| turn.task) {
                cx.can_run(task, pool).then_some(())?;
                let (site, window) = (cx.machines[pool].site, self.windows.of(task));
                if site != window.site {
                    self.emigrants.push((task, window));
                    self.windows.set(task, self.windows.widest(task, site));
                    self.timer.work +=
                        2 * (cx.inputs(task).len() + cx.problem.tasks[task].children.len()) as u64;
                }
            }
        }
        exchange([(&mut giver.turns, given), (&mut taker.turns, taken)]);
        if start < taker.opens || rng.random_bool(0.1) {
            let sooner = taker.opens - (turn.end - turn.start) * rng.random::<f64>();
            taker.opens = sooner.min(start).max(earliest(cx, taker));
        }
        Some(())
    }

    /// Puts the offers in place of the rosters of `berths`, if they keep their windows and add little enough.
    fn accept(&mut self, berths: &[InstanceId], allowance: f64) -> Option<()> {
        for offer in &mut self.offers[..berths.len()] {
            self.timer.time(offer, &self.windows, 0.0)?;
        }
        let (mut values, mut rise) = ([0.0; 2], 0.0);
        for (side, &berth) in berths.iter().enumerate() {
            values[side] = self.offers[side].value(self.guide, self.softness);
            rise += values[side] - self.values[berth];
        }
        self.timer.work += 10;
        for &(task, _) in &self.emigrants {
            rise += self.placement.send(task, self.windows.of(task).site);
        }
        if rise >= allowance {
            self.emigrants.iter().for_each(|&(task, window)| self.placement.set(task, Some(window.site)));
            return None;
        }
        for (side, &berth) in berths.iter().enumerate() {
            std::mem::swap(&mut self.rosters[berth], &mut self.offers[side]);
            self.values[berth] = values[side];
            self.rosters[berth].turns.iter().for_each(|turn| self.berth_of[turn.task] = berth);
        }
        Some(())
    }
}

/// Exchanges a stretch of one list for a stretch of another, whatever their lengths.
fn exchange(mut sides: [(&mut Vec<Turn>, Range<usize>); 2]) {
    sides.sort_by_key(|(_, stretch)| stretch.len());
    let [(one, short), (other, long)] = sides;
    let rest = long.start + short.len()..long.end;
    one[short.clone()].swap_with_slice(&mut other[long.start..rest.start]);
    one.splice(short.end..short.end, other.drain(rest));
}

/// When the instance of `roster` can first run a task.
fn earliest(cx: &Context, roster: &Roster) -> f64 {
    let began = roster.continues.map_or(cx.start.now, |open| cx.start.leases[open].start);
    (began + cx.problem.pools[roster.pool].startup).max(cx.start.now)
}

/// A random start for `turn` within `window`, and as far as can be within the lease of `roster`.
fn some_start(window: Window, turn: Turn, roster: &Roster, rng: &mut Pcg64Mcg) -> f64 {
    let length = turn.end - turn.start;
    let within = |time: f64| time.min(window.until - length).max(window.from);
    let (first, last) = (within(roster.opens - length / 4.0), within(roster.last));
    first + (last - first) * rng.random::<f64>()
}
