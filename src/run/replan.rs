//! Makes the first plan and every later one.
//!
//! The run holds everything that has not started, and waits until the agents confirm it. It then plans from
//! what is done, what is running and where data lies. All other tasks get new ids, so whatever an old attempt
//! still does, at a site that was cut off for instance, is paid for and never used.

mod snapshot;

use itertools::Itertools;

use super::batch::{Life, State, Urgency, Work};
use super::progress::{Progress, TaskState};
use super::{Action, Run};
use crate::api::{Duration, Goal, Phase};
use crate::model::words::{count, money};
use crate::model::{Plan, Problem};
use crate::planner::{self, Missed, Options, Refusal, Start};
use snapshot::Snapshot;

/// A plan must be better than the one in force by this share to replace it.
const WORTHWHILE: f64 = 0.02;

#[derive(Default)]
pub(super) struct Planning {
    /// Why a new plan is wanted, and whether the run can go on without one.
    wish: Option<(String, Need)>,
    in_flight: bool,
    /// Since when and why no plan can be made, and when to try again.
    pub blocked: Option<Blocked>,
    /// When the planner last answered.
    pub last: f64,
    pub cloud_changed: bool,
    /// The last budget that a plan was questioned for, and the last plan that was questioned for a saving.
    pub for_budget: Option<f64>,
    pub for_saving: Option<u32>,
    /// How many tasks had succeeded when the run last found no room, and how often in a row.
    stuck: (usize, u32),
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Optional,
    Required,
}

pub(super) struct Blocked {
    since: f64,
    retry_at: f64,
    pub why: String,
    /// The sites that were down, so that the return of one is acted on at once.
    unusable: Vec<usize>,
}

impl Planning {
    pub fn ask(&mut self, why: impl Into<String>) {
        self.wish.get_or_insert((why.into(), Need::Optional));
    }

    pub fn insist(&mut self, why: String) {
        self.wish = Some((why, Need::Required));
    }

    pub fn is_busy(&self) -> bool {
        self.in_flight
    }
}

/// A planning problem that can be solved anywhere, such as on another thread.
pub struct Request {
    problem: Problem,
    start: Start,
    options: Options,
    snapshot: Snapshot,
    why: String,
    need: Need,
    /// The goal as the user stated it. The problem's deadline may have a margin.
    goal: Goal,
    first: bool,
}

pub struct Answer {
    request: Request,
    result: Result<Plan, Refusal>,
    /// Whether the cause of a refusal may go away by itself.
    passing: bool,
}

impl Request {
    /// A first plan must meet the goal. A run that has begun keeps its budget, and comes as near to the rest as
    /// it can.
    pub fn solve(mut self) -> Box<Answer> {
        let mut result = planner::plan(&self.problem, &self.start, &self.options);
        while let (false, Err(Refusal::GoalMissed { nearest, .. })) = (self.first, &result) {
            let goal = &mut self.problem.goal;
            if goal.budget.is_none_or(|budget| self.start.spent + nearest.cost.total() <= budget) {
                result = Ok((**nearest).clone());
            } else if goal.deadline.take().is_some() | goal.reliability.take().is_some() {
                result = planner::plan(&self.problem, &self.start, &self.options);
            } else {
                break;
            }
        }
        let passing = result.is_err() && self.is_passing();
        Box::new(Answer { request: self, result, passing })
    }

    /// Whether there would be a plan if every site were up and uncordoned, and other runs stored nothing.
    fn is_passing(&self) -> bool {
        // What a site that is down holds is left out of the start, so only its return can tell.
        if !self.first && !self.start.unusable.is_empty() {
            return true;
        }
        let start = Start { unusable: Vec::new(), capacities: Default::default(), ..self.start.clone() };
        let mut problem = self.problem.clone();
        problem.sites.iter_mut().for_each(|site| site.cordoned = false);
        if !self.first {
            problem.goal = Goal::default();
        }
        (start != self.start || problem.sites != self.problem.sites)
            && planner::plan(&problem, &start, &self.options).is_ok()
    }

    /// Answers with a plan that was made for the same request before.
    pub fn answer(self, result: Result<Plan, Refusal>) -> Box<Answer> {
        Box::new(Answer { request: self, result, passing: false })
    }

    pub fn is_first(&self) -> bool {
        self.first
    }
}

impl Run {
    /// Works towards a new plan, if one is wanted, and says whether the run is paused for it.
    pub(super) fn replan_if_needed(&mut self) -> bool {
        let wish = self.necessity().map(|why| (why, Need::Required)).or(self.planning.wish.clone());
        // A plan that the run can do without is not worth pausing for until a site answers.
        let in_doubt = self.record.batches.iter().any(|batch| self.is_in_doubt(batch));
        let wish = wish.filter(|(_, need)| *need == Need::Required || !in_doubt);
        let Some((why, need)) = wish.or(self.planning.in_flight.then(|| (String::new(), Need::Optional)))
        else {
            self.planning.blocked = None;
            return false;
        };
        self.hold_all();
        self.pass_offers();
        let quiet = self.record.batches.iter().all(|batch| {
            self.is_lost(batch.site)
                || (batch.is_acknowledged() && !self.is_in_doubt(batch) && !is_looking_up(batch))
        });
        if quiet && !self.is_browsing() && !self.planning.in_flight && self.may_try_again() {
            self.request_plan(why, need);
        }
        true
    }

    /// Why the run cannot go on without a new plan.
    fn necessity(&self) -> Option<String> {
        let Some(adopted) = &self.record.plan else { return Some("there is no plan yet".into()) };
        for batch in self
            .record
            .batches
            .iter()
            .filter(|batch| batch.work != Work::Offer && batch.open().next().is_some())
        {
            let origin = if let Work::Copy { from } = batch.work { from } else { batch.site };
            if let Some(site) = [batch.site, origin].into_iter().find(|&site| self.is_lost(site)) {
                return Some(self.describe_outage(site));
            }
        }
        if !adopted.granted && self.planning.cloud_changed {
            return Some("prices, pools or links have changed".into());
        }
        // What a site has done since the record was saved may close the gap.
        let unheard = |site: usize| !self.sites[site].listed && !self.is_lost(site);
        self.progress.gap.clone().filter(|_| !self.record.batches.iter().any(|batch| unheard(batch.site)))
    }

    pub(super) fn describe_outage(&self, site: usize) -> String {
        let cause = self.sites[site].outage.as_ref().map_or("", |outage| &outage.cause);
        format!("DataCenter {} is not ready: {cause}", self.problem.sites[site].name)
    }

    /// Whether a batch has work or data at a site that is down, but may yet return.
    fn is_in_doubt(&self, batch: &super::batch::Batch) -> bool {
        let site = &self.sites[batch.site];
        let matters =
            batch.life == Life::Exists && (!batch.report.settled || batch.report.usage.stored_bytes > 0);
        (site.outage.is_some() || !site.listed)
            && !self.is_lost(batch.site)
            && (matters || batch.link.unconfirmed || batch.work == Work::Source)
    }

    fn unusable(&self) -> Vec<usize> {
        self.sites.iter().positions(|site| site.outage.is_some()).collect()
    }

    fn may_try_again(&mut self) -> bool {
        let Some(blocked) = &self.planning.blocked else { return true };
        let (retry_at, changed) = (blocked.retry_at, blocked.unusable != self.unusable());
        changed || self.planning.cloud_changed || self.reached(retry_at)
    }

    fn request_plan(&mut self, why: String, need: Need) {
        let estimates = self.estimates();
        let (snapshot, mut start) = self.snapshot(&estimates);
        start.unusable = self.unusable();
        for (site, capacity) in
            self.problem.sites.iter().enumerate().filter_map(|(id, site)| Some((id, site.capacity?)))
        {
            // Two runs that hold data must not each wait for the other's room.
            if self.stored_bytes(site) > 0 {
                start.capacities.insert(site, capacity.saturating_sub(self.bytes_of_others(site)));
            }
        }
        // A run that can do without the plan must not give up its instances to queue for others.
        if need == Need::Optional {
            start.instance_limits = self.instances_left_by_others();
        }
        let (first, mut problem) = (!self.record.has_started(), self.as_measured(&estimates));
        problem.goal.deadline = self.aim(estimates.scatter).map(|aim| Duration::new(aim).unwrap_or_default());
        // Nothing tells how much of the time the tasks that wait for a list will need.
        if problem.goal.deadline.is_some() && !self.deferred.is_empty() {
            problem.goal.minimize = crate::api::Objective::Time;
        }
        let (options, goal) = (self.options.clone(), self.problem.goal);
        self.actions.push(Action::Plan(Box::new(Request {
            problem,
            start,
            options,
            snapshot,
            why,
            need,
            goal,
            first,
        })));
        // What is insisted on stands until a plan is adopted.
        self.planning.wish.take_if(|(_, need)| *need == Need::Optional);
        (self.planning.in_flight, self.planning.cloud_changed) = (true, false);
    }

    pub(super) fn take_answer(&mut self, Answer { request, result, passing }: Answer) {
        (self.planning.in_flight, self.planning.last) = (false, self.now);
        self.progress = Progress::of(self);
        let outdated = request.snapshot.epoch != self.record.epoch
            || request.goal != self.problem.goal
            || request.start.unusable.iter().any(|&site| self.sites[site].outage.is_none());
        if outdated || self.record.outcome.is_some() || self.is_suspended() {
            return;
        }
        match result {
            Ok(plan) if request.need == Need::Required || self.improves(&plan, &request) => {
                self.adopt(plan, request)
            }
            Ok(_) => {}
            Err(Refusal::GoalMissed { limit: Missed::Budget { limit, reached }, .. }) if !request.first => {
                let forecast = self.forecast.filter(|_| request.need == Need::Optional);
                if forecast.is_none_or(|forecast| self.is_out_of_reach(limit, forecast)) {
                    self.stop_for_budget(&format!(
                        "the cheapest way to finish would bring the cost to {}",
                        money(reached)
                    ));
                }
            }
            Err(refusal) if request.need == Need::Required => self.block(&refusal, passing, request),
            Err(_) => {}
        }
    }

    /// Whether a plan serves the goal better than carrying on.
    fn improves(&self, plan: &Plan, request: &Request) -> bool {
        let Some(forecast) = self.forecast.filter(|_| self.draining_site().is_none()) else { return true };
        let (spent, now) = (request.start.spent, request.start.now);
        let cheaper = plan.cost.total() < (forecast.cost - spent) * (1.0 - WORTHWHILE);
        let sooner = plan.makespan - now < (forecast.finish - now) * (1.0 - WORTHWHILE);
        let aim = request.problem.goal.deadline.map_or(f64::INFINITY, Duration::seconds);
        match self.problem.goal {
            Goal { budget: Some(budget), .. } if forecast.cost > budget => true,
            Goal { minimize: crate::api::Objective::Time, .. } => sooner,
            _ if forecast.finish > aim => sooner,
            _ => cheaper && plan.makespan <= aim,
        }
    }

    /// No plan exists. That is final, unless a site may return or be uncordoned, or other runs make room.
    fn block(&mut self, refusal: &Refusal, passing: bool, request: Request) {
        let down =
            request.start.unusable.iter().map(|&site| format!("; {}", self.describe_outage(site))).join("");
        let since = self.planning.blocked.as_ref().map_or(self.now, |blocked| blocked.since);
        let why = if request.first {
            format!("{refusal}{down}")
        } else {
            format!("{}, and no plan can go on: {refusal}", request.why)
        };
        if !passing || self.now - since >= self.policy.give_up {
            return self.end(Phase::Failed, if request.first { "Refused" } else { "NoPlan" }, why);
        }
        if self.planning.blocked.is_none() && !request.first {
            self.notify(true, "Blocked", why.clone());
        }
        let retry_at =
            (self.now + self.policy.cool_down.max((self.now - since) / 4.0)).min(since + self.policy.give_up);
        self.planning.blocked = Some(Blocked { since, retry_at, why, unusable: request.start.unusable });
    }

    fn adopt(&mut self, plan: Plan, request: Request) {
        let Request { problem, start, snapshot, why, need, first, .. } = request;
        let succeeded = self.progress.count(TaskState::Succeeded);
        let (at, times) = self.planning.stuck;
        let was_tried = need == Need::Required && self.record.plan.as_ref().is_some_and(|old| old.granted);
        self.planning.stuck = (succeeded, if at == succeeded { times + u32::from(was_tried) } else { 0 });
        if self.planning.stuck.1 > MOST_PLANS_WITHOUT_PROGRESS {
            return self.end(Phase::Failed, "NoProgress", format!("{why}, and planning again did not help"));
        }

        for (index, batch) in self.record.batches.iter_mut().enumerate() {
            let lost = start.unusable.contains(&batch.site);
            for position in 0..batch.items.len() {
                let item = &batch.items[position];
                let kept = match batch.work {
                    Work::Source | Work::Offer => true,
                    Work::Result if self.problem.datasets[item.index()].destination.is_some() => !lost,
                    _ => snapshot.kept.contains(&(index, position)),
                };
                if item.is_open() && !kept {
                    batch.revoke(position);
                }
            }
        }
        for holding in self.progress.holdings.iter().filter(|holding| start.unusable.contains(&holding.site))
        {
            self.record.batches[holding.batch].release(holding.id, Urgency::Prompt);
        }
        for task in snapshot.renewed {
            self.record.generations[task] += u32::from(!first || self.is_reused(task));
        }
        let outline = format!(
            "{} on {}, to end after {} and cost {}",
            count(plan.runs.iter().map(|run| run.task).unique().count(), "task"),
            count(plan.leases.len(), "instance"),
            Duration::rounded(plan.makespan.ceil()),
            money(start.spent + plan.cost.total()),
        );
        self.dispatch(plan, &problem, start.now, &snapshot.leases);
        (self.planning.blocked, self.forecast) = (None, None);
        self.planning.wish.take_if(|(_, need)| *need == Need::Required);
        if self.planning.cloud_changed {
            self.keep_to_limits();
        }
        match first {
            true => self.notify(false, "Planned", outline),
            false => self.notify(false, "Replanned", format!("{why}; now {outline}")),
        }
    }
}

/// A run that needs one plan after another and finishes no task is going round in circles.
const MOST_PLANS_WITHOUT_PROGRESS: u32 = 20;

/// Whether a site has yet to look up, check or lend something that the first plan depends on.
fn is_looking_up(batch: &super::batch::Batch) -> bool {
    match batch.work {
        Work::Source | Work::Loan { .. } | Work::Image(_) => {
            batch.items.iter().any(|item| item.is_open() && item.state != State::Done)
        }
        _ => batch.epoch == 0 && batch.life == Life::Planned && batch.open().next().is_some(),
    }
}
