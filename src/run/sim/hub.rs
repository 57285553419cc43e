//! The simulated hub, and the network between it and the sites.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::RngExt;
use rand_pcg::Pcg64;

use super::world::World;
use super::{Fault, Faults, Simulation, Trial};
use crate::api::{Phase, Quantity};
use crate::model::SiteId;
use crate::run::batch::{Life, index_in_name};
use crate::run::{
    Action, Answer, Arbiter, Cloud, Event, MonthlyBudget, Outage, Policy, Purse, Record, Run, Sighting,
    Wishes,
};

/// The seconds that the hub takes to notice a partition, and to come back after a crash.
const NOTICE: f64 = 20.0;
const RESTART: f64 = 12.0;
/// A trial that takes more events than this for each task is going round in circles.
const MOST_EVENTS: usize = 5000;

enum Happening {
    Write(SiteId, Action),
    /// For the hub of this life.
    View(u32, SiteId, Vec<Arc<Sighting>>),
    Answer(u32, Box<Answer>),
    Restart,
    Begin(Fault),
    End(Fault),
    Notice(SiteId),
    Load(f64),
    Edit,
}

pub(super) struct Hub<'a> {
    simulation: &'a Simulation,
    policy: Policy,
    faults: &'a Faults,
    world: World<'a>,
    rng: Pcg64,
    now: f64,
    /// By the bits of a time, which for positive numbers are in order, and then by arrival.
    queue: BTreeMap<(u64, usize), Happening>,
    events: usize,
    run: Option<Run>,
    life: u32,
    saved: Option<Record>,
    arbiter: Arbiter,
    purse: Purse,
    monthly_budget: Option<MonthlyBudget>,
    outages: Vec<Option<Outage>>,
    /// When each site's last view arrives. A watch keeps its order.
    views_until: Vec<f64>,
    wishes: Wishes,
    suspensions: u32,
    cloud: Option<Cloud>,
    drains: Vec<u32>,
}

impl<'a> Hub<'a> {
    pub fn new(
        simulation: &'a Simulation,
        policy: Policy,
        faults: &'a Faults,
        mut world: World<'a>,
        rng: Pcg64,
    ) -> Self {
        (world.sabotage, world.failing) = (faults.sabotage, faults.failing.clone());
        let sites = simulation.problem.sites.len();
        Self {
            simulation,
            policy,
            faults,
            world,
            rng,
            now: 0.0,
            queue: BTreeMap::new(),
            events: 0,
            run: None,
            life: 0,
            saved: None,
            arbiter: Default::default(),
            purse: Purse::default(),
            monthly_budget: None,
            outages: vec![None; sites],
            views_until: vec![0.0; sites],
            wishes: Wishes::from(&simulation.spec),
            suspensions: 0,
            cloud: None,
            drains: vec![0; sites],
        }
    }

    pub fn play(mut self) -> Trial {
        self.at(0.0, Happening::Restart);
        self.world
            .conditions
            .load_period
            .into_iter()
            .for_each(|period| self.at(0.0, Happening::Load(period)));
        self.faults.schedule.iter().for_each(|&(time, fault)| self.at(time, Happening::Begin(fault)));
        self.faults.edits.iter().for_each(|&(time, _)| self.at(time, Happening::Edit));
        let most = MOST_EVENTS * (self.simulation.problem.tasks.len() + 10);
        while !self.has_ended() && self.events < most {
            let queued = self.queue.first_key_value().map(|((bits, _), _)| f64::from_bits(*bits));
            let times = [queued, self.world.next_event(), self.run.as_ref().and_then(Run::next_step)];
            let Some(time) = times.into_iter().flatten().min_by(f64::total_cmp) else { break };
            (self.now, self.events) = (time.max(self.now), self.events + 1);
            self.world.now = self.now;
            let mut heard = self.run.as_ref().and_then(Run::next_step).is_some_and(|time| time <= self.now);
            while let Some(due) =
                self.queue.first_entry().filter(|due| f64::from_bits(due.key().0) <= self.now)
            {
                let happening = due.remove();
                heard |= !matches!(happening, Happening::Write(..));
                self.take(happening);
            }
            let changed = self.world.advance(self.now);
            self.world.check_limits();
            changed.into_iter().for_each(|site| self.show(site));
            // What takes no time reaches the hub before its next step.
            let on_the_way = self.queue.first_key_value().is_some_and(|((bits, _), it)| {
                f64::from_bits(*bits) <= self.now && matches!(it, Happening::View(..))
            });
            if heard && !on_the_way {
                self.step();
            }
        }
        self.verdict()
    }

    /// The user retries a run that failed by its tasks, once they are mended.
    fn has_ended(&mut self) -> bool {
        let Some(run) = &self.run else { return false };
        let outcome = run.record().outcome.as_ref().filter(|outcome| outcome.final_at.is_some());
        if outcome.is_some_and(|outcome| outcome.reason == "TaskFailed") && !self.world.failing.is_empty() {
            self.world.failing.clear();
            self.wishes.retry = "mended".into();
            self.step();
            return false;
        }
        // Waiting for a raise that does not come would never end.
        let stopped = (run.record().over_budget.is_some() || run.record().shortfall.is_some())
            && self.world.activities.is_empty()
            && !self.queue.values().any(|happening| matches!(happening, Happening::Begin(_)));
        if stopped && !self.wishes.cancel {
            self.wishes.cancel = true;
            self.step();
            return false;
        }
        run.is_over()
            && !self
                .queue
                .values()
                .any(|happening| matches!(happening, Happening::Write(..) | Happening::View(..)))
    }

    fn verdict(mut self) -> Trial {
        let run = self.run.as_ref();
        let outcome = run.and_then(|run| run.record().outcome.clone());
        match run.filter(|run| run.is_over()) {
            Some(run) => self.world.audit(run, self.faults),
            None => self.world.violations.push(format!("the run did not end: {:?}", run.map(Run::summary))),
        }
        Trial {
            phase: outcome.as_ref().map_or(Phase::Running, |outcome| outcome.phase),
            makespan: outcome.as_ref().map_or(self.now, |outcome| outcome.decided_at),
            message: outcome.map(|outcome| outcome.message).unwrap_or_default(),
            cost: run.map(|run| run.record().ledger.total()).unwrap_or_default(),
            replans: run.map_or(0, |run| run.record().epoch.saturating_sub(1)),
            violations: self.world.violations,
        }
    }

    fn at(&mut self, time: f64, happening: Happening) {
        self.events += 1;
        self.queue.insert((time.to_bits(), self.events), happening);
    }

    fn soon(&mut self) -> f64 {
        self.now + self.faults.latency * self.rng.random::<f64>().powi(3)
    }

    fn show(&mut self, site: SiteId) {
        if self.world.sites[site].cut_off == 0 {
            self.views_until[site] = self.soon().max(self.views_until[site]);
            self.at(self.views_until[site], Happening::View(self.life, site, self.world.sightings(site)));
        }
    }

    fn tell(&mut self, event: Event) {
        if let Some(run) = &mut self.run {
            run.observe(self.now, event);
        }
    }

    fn take(&mut self, happening: Happening) {
        match happening {
            Happening::Write(site, _) if self.world.sites[site].cut_off > 0 => {}
            Happening::Write(site, Action::Create { object, .. }) => self.world.create(site, *object),
            Happening::Write(_, Action::Order { name, orders, .. }) => self.world.order(&name, orders),
            Happening::View(life, site, batches) if life == self.life => {
                self.tell(Event::Seen { site, batches })
            }
            Happening::Answer(life, answer) if life == self.life => self.tell(Event::Planned(answer)),
            Happening::Write(..) | Happening::View(..) | Happening::Answer(..) => {}
            Happening::Restart => self.restart(),
            Happening::Begin(fault) => self.begin(fault),
            Happening::End(fault) => self.end(fault),
            Happening::Notice(site) if self.world.sites[site].cut_off > 0 => {
                self.outages[site].get_or_insert(Outage { since: self.now, cause: "it is cut off".into() });
            }
            Happening::Notice(_) => {}
            Happening::Edit => self.publish_cloud(),
            Happening::Load(period) => {
                self.world.change_load();
                self.publish_cloud();
                self.at(self.now + period, Happening::Load(period));
            }
        }
    }

    fn begin(&mut self, fault: Fault) {
        match fault {
            Fault::Partition(site, _) => {
                self.world.sites[site].cut_off += 1;
                self.at(self.now + NOTICE, Happening::Notice(site));
            }
            Fault::Evict(site) => self.world.evict(site),
            Fault::Damage => self.world.damage_a_replica(),
            Fault::Delete => {
                let record = self.saved.as_ref().or(self.run.as_ref().map(Run::record));
                let life = |name: &str| Some(record?.batches.get(index_in_name(name)?)?.life);
                let deleted = self.world.delete_an_object(|name| life(name) == Some(Life::Exists));
                deleted.into_iter().for_each(|site| self.show(site));
            }
            Fault::Drain(site, _) => {
                self.drains[site] += 1;
                self.publish_cloud();
            }
            Fault::Suspend(_) => self.suspensions += 1,
            Fault::Cancel => self.wishes.cancel = true,
            Fault::Budget(budget) => self.wishes.goal.budget = Some(budget),
            Fault::MonthlyBudget(budget) => self.monthly_budget = Some(Ok(budget)),
        }
        if let Fault::Partition(_, length) | Fault::Drain(_, length) | Fault::Suspend(length) = fault {
            self.at(self.now + length, Happening::End(fault));
        }
    }

    fn end(&mut self, fault: Fault) {
        match fault {
            Fault::Partition(site, _) => {
                self.world.sites[site].cut_off -= 1;
                self.outages[site].take_if(|_| self.world.sites[site].cut_off == 0);
                self.show(site);
            }
            Fault::Drain(site, _) => {
                self.drains[site] -= 1;
                self.publish_cloud();
            }
            _ => self.suspensions -= 1,
        }
    }

    /// A hub that plans again is told how much of each instance the load leaves.
    fn publish_cloud(&mut self) {
        let edited = self.faults.edits.iter().rfind(|(time, _)| *time <= self.now).map(|(_, cloud)| cloud);
        let (problem, mut cloud) =
            (&self.simulation.problem, edited.unwrap_or(&self.simulation.cloud).clone());
        for (site, center) in cloud.data_centers.iter_mut().enumerate() {
            center.spec.drain |= self.drains[site] > 0;
            for (pool, spec) in problem.sites[site].pools.clone().zip(&mut center.spec.pools) {
                if self.world.conditions.replan && self.world.load[pool] > 0 && self.now > 0.0 {
                    spec.cpu = Some(Quantity::from_millis(problem.pools[pool].cpu - self.world.load[pool]));
                }
            }
        }
        self.cloud = Some(cloud.clone());
        self.tell(Event::Cloud(cloud));
    }

    fn restart(&mut self) {
        let stored =
            self.saved.as_ref().map(|record| record.encode().and_then(|bytes| Record::decode(&bytes)));
        let run = match stored {
            None => self.simulation.admit(self.policy).map_err(|invalid| invalid.to_string()),
            Some(Ok(record)) => Run::resume(record, self.policy).map_err(|invalid| invalid.to_string()),
            Some(Err(error)) => Err(error.to_string()),
        };
        let mut run = match run {
            Ok(run) => run,
            Err(error) => return self.world.violations.push(format!("the hub cannot start: {error}")),
        };
        run.set_options(self.simulation.options.clone());
        self.arbiter = Arbiter::restore([(String::new(), run.claim())]);
        (self.run, self.life) = (Some(run), self.life + 1);
        self.cloud.clone().into_iter().for_each(|cloud| self.tell(Event::Cloud(cloud)));
        (0..self.outages.len()).for_each(|site| self.show(site));
    }

    /// Says whether the hub crashes here.
    fn crashes(&mut self) -> bool {
        let crashes = self.faults.crash > 0.0 && self.rng.random_bool(self.faults.crash);
        if crashes {
            (self.run, self.life) = (None, self.life + 1);
            self.at(self.now + RESTART, Happening::Restart);
        }
        crashes
    }

    fn step(&mut self) {
        let Some(run) = &mut self.run else { return };
        let suspend = self.wishes.suspend || self.suspensions > 0;
        run.observe(self.now, Event::Wishes(Wishes { suspend, ..self.wishes.clone() }));
        for (site, outage) in self.outages.iter().enumerate() {
            run.observe(self.now, Event::Health { site, outage: outage.clone() });
        }
        let actions = run.step(self.now, |run| {
            self.arbiter.claim("", run.claim());
            let mut grant = self.arbiter.grant("");
            grant.shortfall = self.purse.fund(run, self.monthly_budget.as_ref());
            grant
        });
        // The hub also saves its progress now and then.
        let saves = actions.iter().any(|action| matches!(action, Action::Save)) || self.rng.random_bool(0.05);
        if saves && self.faults.crash > 0.0 {
            if self.crashes() {
                return;
            }
            self.saved = self.run.as_ref().map(|run| run.record().clone());
            if self.crashes() {
                return;
            }
        }
        for action in actions {
            match action {
                Action::Save | Action::Notify { .. } => {}
                Action::Plan(request) => {
                    self.world.planned_at = self.now;
                    let fresh = request.is_first()
                        && self.simulation.items.is_empty()
                        && self.now == 0.0
                        && self.cloud.as_ref().is_none_or(|cloud| *cloud == self.simulation.cloud);
                    let answer = if fresh {
                        request.answer(Ok(self.simulation.plan.clone()))
                    } else {
                        request.solve()
                    };
                    let time = self.soon();
                    self.at(time, Happening::Answer(self.life, answer));
                }
                Action::Create { .. } | Action::Order { .. } if self.crashes() => return,
                Action::Create { site, ref object, .. } => {
                    let again = Action::Create { site, object: object.clone(), secrets: Vec::new() };
                    self.send(site, action, again);
                }
                Action::Order { site, kind, ref name, ref orders } => {
                    let again = Action::Order { site, kind, name: name.clone(), orders: orders.clone() };
                    self.send(site, action, again);
                }
            }
        }
    }

    fn send(&mut self, site: SiteId, write: Action, again: Action) {
        for (write, chance) in [(write, 1.0 - self.faults.loss), (again, self.faults.loss)] {
            if self.rng.random_bool(chance) {
                let time = self.soon();
                self.at(time, Happening::Write(site, write));
            }
        }
    }
}
