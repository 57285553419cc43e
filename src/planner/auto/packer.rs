//! Plays a draft into the builder, choosing an instance wherever the draft leaves that open.

use super::aim::{Aim, Score, nearly_saved};
use super::draft::{Berth, Draft, Step};
use super::guide::{Guide, Taste, lost_seconds};
use crate::api::Objective;
use crate::model::{Plan, PoolId, SiteId, TaskId};
use crate::planner::builder::{Arrival, InstanceId, Route, Schedule, Timing, Way};
use crate::planner::{Context, Refusal};

/// How many changes of an instance's load back a task may look for a gap.
const LOOKBACK: usize = 192;
/// What a second past a berth's closing, and one that makes the deadline impossible, weigh in a choice.
const PAST_CLOSING: f64 = 30.0;
const PAST_DEADLINE: f64 = 1000.0;
/// Outweighs any time, but leaves times to break ties.
const NO_ROOM: f64 = 1e12;
/// A task that is let go from its site in a search for the least cost should go where it adds least.
const ROAMING_THRIFT: f64 = 10.0;
const TASTES: [Taste; 3] = [Taste::Cheap, Taste::Fast, Taste::Small];

/// The pools of each site in each order in which new instances are tried.
pub struct Offers(Vec<[Vec<PoolId>; 3]>);

impl Offers {
    pub fn new(guide: &Guide, aim: &Aim) -> Self {
        let span = aim.deadline - guide.cx.start.now;
        Self((0..guide.pools.len()).map(|site| TASTES.map(|taste| guide.ranked(site, taste, span))).collect())
    }

    pub fn at(&self, site: SiteId) -> &[Vec<PoolId>] {
        &self.0[site]
    }
}

pub struct Packer<'a> {
    cx: &'a Context<'a>,
    guide: &'a Guide<'a>,
    pub aim: Aim,
    pub offers: &'a Offers,
    schedule: Schedule<'a>,
    way: Way,
    berths_at: Vec<Vec<InstanceId>>,
    /// How many berths each pool has.
    leased: Vec<usize>,
    /// The berths that the task in hand already runs on.
    taken: Vec<InstanceId>,
    /// A count of steps that stands in for time, so that a search stops at the same point on any machine.
    pub work: u64,
}

#[derive(Clone, Copy)]
enum Place {
    Berth(InstanceId),
    New(PoolId),
}

/// The best place so far, and its weight in seconds.
struct Choice {
    place: Option<Place>,
    weight: f64,
}

impl Choice {
    fn offer(&mut self, place: Place, weight: f64) {
        if weight < self.weight - crate::model::EPSILON || self.place.is_none() {
            *self = Self { place: Some(place), weight };
        }
    }
}

impl<'a> Packer<'a> {
    pub fn new(guide: &'a Guide<'a>, offers: &'a Offers, aim: Aim) -> Self {
        let cx = guide.cx;
        Self {
            cx,
            guide,
            aim,
            offers,
            schedule: Schedule::new(cx, Some(LOOKBACK)),
            way: Way::default(),
            berths_at: vec![Vec::new(); cx.problem.sites.len()],
            leased: vec![0; cx.problem.pools.len()],
            taken: Vec::new(),
            work: 0,
        }
    }

    /// The schedule of the draft that was last scored.
    pub fn schedule(&self) -> &Schedule<'a> {
        &self.schedule
    }

    /// Completes `draft`, drops the berths that it leaves unused, and scores it.
    pub fn score(&mut self, draft: &mut Draft) -> Score {
        self.pack(draft);
        let score = self.judge();
        draft.retain_berths(self.cx, |berth| self.schedule.instances()[berth].runs > 0);
        score
    }

    pub fn plan(&mut self, draft: &mut Draft) -> Result<Plan, Refusal> {
        self.pack(draft);
        self.schedule.finish()
    }

    fn pack(&mut self, draft: &mut Draft) {
        for instance in self.schedule.instances() {
            self.leased[instance.pool] = 0;
            self.berths_at[self.cx.machines[instance.pool].site].clear();
        }
        self.schedule.reset();
        let usual = Route { way: draft.way, home: None };
        if std::mem::replace(&mut self.way, draft.way) != draft.way {
            self.schedule.routes_mut().fill(usual);
        }
        draft.routes.iter().for_each(|&(dataset, route)| self.schedule.routes_mut()[dataset] = route);
        draft.fleet.iter().enumerate().for_each(|(id, berth)| self.enlist(id, berth));
        for index in 0..draft.steps.len() {
            self.taken.clear();
            let mut step = draft.steps[index];
            self.run(draft, &mut step, None);
            if !draft.spares.is_empty() {
                self.run_spares(draft, &mut step);
            }
            self.schedule.complete(step.task());
            draft.steps[index] = step;
        }
        draft.routes.iter().for_each(|&(dataset, _)| self.schedule.routes_mut()[dataset] = usual);
        self.work += 40 + 4 * draft.fleet.len() as u64 + self.cx.sizes.len() as u64 * 2;
    }

    fn enlist(&mut self, id: InstanceId, berth: &Berth) {
        if id >= self.cx.start.leases.len() {
            self.schedule.lease(berth.pool, berth.opens);
        }
        self.leased[berth.pool] += 1;
        self.berths_at[self.cx.machines[berth.pool].site].push(id);
    }

    /// Adds the further runs of the task of `first`, and drops those that have no instance to go to.
    fn run_spares(&mut self, draft: &mut Draft, first: &mut Step) {
        let bound_to = Some(first.site()).filter(|_| !self.cx.problem.tasks[first.task()].deterministic);
        for index in draft.spares_of(first.task()).rev() {
            let mut spare = draft.spares[index];
            if self.run(draft, &mut spare, bound_to) {
                first.start = first.start.min(spare.start);
                draft.spares[index] = spare;
            } else {
                draft.spares.remove(index);
            }
        }
    }

    fn run(&mut self, draft: &mut Draft, step: &mut Step, bound_to: Option<SiteId>) -> bool {
        let (cx, task) = (self.cx, step.task());
        let suits = |berth: &Berth| {
            cx.can_run(task, berth.pool) && bound_to.is_none_or(|site| site == cx.machines[berth.pool].site)
        };
        let place =
            match draft.fleet.get(step.berth()).is_some_and(suits) && !self.taken.contains(&step.berth()) {
                true => Some(Place::Berth(step.berth())),
                false => self.choose(draft, task, bound_to.unwrap_or(step.site())),
            };
        let berth = match place {
            None => return false,
            Some(Place::Berth(berth)) => berth,
            Some(Place::New(pool)) => {
                self.enlist(draft.fleet.len(), &Berth::new(pool));
                draft.fleet.push(Berth::new(pool));
                draft.fleet.len() - 1
            }
        };
        Timing { start: step.start, end: step.end } = self.schedule.add_run(task, berth);
        step.settle(self.schedule.site_of(berth), berth);
        self.taken.push(berth);
        self.work +=
            8 + (cx.inputs(task).len() + cx.after(task).len() + 2 * cx.shared_data(task).len()) as u64;
        true
    }

    /// The best place for `task` at `site`, or anywhere if it cannot run there.
    fn choose(&mut self, draft: &Draft, task: TaskId, site: SiteId) -> Option<Place> {
        let (sites, mut choice) = (self.cx.sites_for(task), Choice { place: None, weight: f64::INFINITY });
        if sites.contains(site) {
            self.weigh_site(
                draft,
                task,
                site,
                Arrival { price: 0.0, ..self.schedule.arrival(task, site) },
                draft.grow,
                &mut choice,
            );
        } else {
            for site in sites.iter() {
                let mut arrival = self.schedule.arrival(task, site);
                arrival.price += self.delivery_price(task, site);
                self.weigh_site(draft, task, site, arrival, true, &mut choice);
            }
        }
        choice.place
    }

    fn delivery_price(&self, task: TaskId, site: SiteId) -> f64 {
        let prices = self.cx.problem.tasks[task].outputs.iter().filter_map(|&output| {
            let destination = self.cx.problem.datasets[output].destination_site()?;
            Some(self.cx.problem.copy_price(site, destination, self.cx.problem.datasets[output].size))
        });
        prices.sum()
    }

    /// Offers the places at `site`, each at what it adds to the bill if `billed`, or else to its lease.
    fn weigh_site(
        &mut self,
        draft: &Draft,
        task: TaskId,
        site: SiteId,
        arrival: Arrival,
        billed: bool,
        choice: &mut Choice,
    ) {
        let (cx, schedule) = (self.cx, &self.schedule);
        let room = schedule.room_for(task, site);
        let ready = arrival.ready.max(room.unwrap_or(0.0)).min(NO_ROOM);
        let thrift = if billed && !draft.grow && self.aim.minimize == Objective::Cost {
            ROAMING_THRIFT
        } else {
            draft.thrift
        };
        let (per_money, due) = (thrift / self.guide.cpu_price, self.aim.deadline - self.guide.tails[task]);
        let base = if room.is_some() { 0.0 } else { NO_ROOM } + per_money * arrival.price.min(NO_ROOM);
        let weigh = |end: f64, closes: f64, price: f64| {
            base + end
                + per_money * price
                + PAST_CLOSING * (end - closes).max(0.0)
                + PAST_DEADLINE * (end - due).max(0.0)
        };
        let (mut served, mut fits) = (false, 1);
        for &berth in &self.berths_at[site] {
            let instance = &schedule.instances()[berth];
            if !cx.can_run(task, instance.pool) || self.taken.contains(&berth) {
                continue;
            }
            served = true;
            // In a fleet that is given, rounding and start-up are paid for anyway.
            let (machine, closes) = (&cx.machines[instance.pool], draft.fleet[berth].closes);
            let longer =
                |start: f64, end: f64| (end - if instance.runs > 0 { instance.last } else { start }).max(0.0);
            let start = ready.max(instance.floor());
            let end = start + machine.seconds(cx.jobs[task].runtime, cx.jobs[task].always_staged);
            let least = if billed { 0.0 } else { machine.price * longer(start, end) };
            if weigh(end, closes, least) >= choice.weight && choice.place.is_some() {
                continue;
            }
            fits += 1;
            let timing = schedule.fit(task, berth, ready);
            let price = match billed {
                true => instance.added_price(cx, timing),
                false => {
                    machine.price
                        * (longer(timing.start, timing.end)
                            + (instance.first.min(instance.last) - timing.start).max(0.0))
                }
            };
            choice.offer(Place::Berth(berth), weigh(timing.end, closes, price));
        }
        for pools in self.offers.at(site).iter().filter(|_| draft.grow || !served) {
            let available = |&&pool: &&PoolId| self.leased[pool] < cx.limits[pool] && cx.can_run(task, pool);
            if let Some(&id) = pools.iter().find(available) {
                let (timing, pool) = (schedule.fit_new(task, id, ready), &cx.problem.pools[id]);
                let price = pool.price(pool.startup + timing.end - timing.start + pool.idle);
                choice.offer(Place::New(id), weigh(timing.end, f64::INFINITY, price));
                fits += 1;
            }
        }
        self.work += (self.berths_at[site].len()
            + 2 * cx.inputs(task).len()
            + fits * (3 + cx.shared_inputs(task).len())) as u64;
    }

    fn judge(&mut self) -> Score {
        let (cx, outcome) = (self.cx, self.schedule.outcome());
        let span = outcome.makespan - cx.start.now;
        let (mut rounding, mut powers, mut used) = (0.0, 0.0, 0.0);
        for instance in self.schedule.instances().iter().filter(|instance| instance.runs > 0) {
            let (lease, pool) = (instance.lease(cx), &cx.problem.pools[instance.pool]);
            rounding += cx.machines[instance.pool].price * nearly_saved(pool, lease.end - lease.start);
            powers += ((instance.last - cx.start.now) / span.max(f64::MIN_POSITIVE)).powi(4);
            used += 1.0;
        }
        let runs = self.schedule.runs().iter().take_while(|_| outcome.makespan > self.aim.deadline);
        let late =
            runs.map(|run| (run.end + self.guide.tails[run.task] - self.aim.deadline).max(0.0).powi(2));
        let tardiness = late.sum::<f64>().sqrt() / span.max(self.guide.shortest);
        let soft_span = span * (powers / used).powf(0.25);
        Score {
            outcome,
            span,
            expected_cost: outcome.cost.total() + self.losses(),
            nearly_saved: rounding,
            soft_span,
            tardiness,
        }
    }

    /// The price of the work that failures are expected to destroy.
    fn losses(&self) -> f64 {
        let runs = self.schedule.runs().iter().take_while(|_| self.guide.counts_losses);
        runs.fold(0.0, |sum, run| {
            let instance = &self.schedule.instances()[run.lease];
            let (pool, machine, job) = (
                &self.cx.problem.pools[instance.pool],
                &self.cx.machines[instance.pool],
                &self.cx.jobs[run.task],
            );
            let born = instance.first - pool.startup;
            sum + machine.price * machine.share(job) * lost_seconds(pool, run.start - born, run.end - born)
        })
    }
}
