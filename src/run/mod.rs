//! The state of a running Workflow, with no client and no clock: events go in, and actions come out.
//!
//! A [`Run`] stores only its decisions (the [`Record`]) and the newest report of each batch. Every
//! [`Run::step`] derives all else from those and says what should now be true, so an event that is lost,
//! late or repeated does no harm, and a restart is no special case. Decisions are saved before anything is
//! done about them. The hub and the simulator both drive this code.

mod activity;
mod adapt;
mod batch;
mod budget;
mod chronicle;
mod claims;
mod cloud;
mod course;
mod dispatch;
mod estimates;
mod forecast;
mod gates;
mod growth;
mod history;
mod ledger;
mod measured;
mod outbox;
mod progress;
mod purse;
mod record;
mod render;
mod replan;
mod reuse;
pub mod sim;
mod stalls;
mod steer;
mod summary;
mod usage;

use std::sync::Arc;

pub use batch::{BatchKind, Sighting};
pub use budget::{REACTION, Shortfall};
pub use chronicle::{Chronicle, Trail};
pub use claims::{Arbiter, Claim, Grant};
pub use cloud::Cloud;
pub use forecast::Forecast;
pub use history::History;
pub use purse::{MonthlyBudget, Purse};
pub use record::{Comparison, Outcome, Record, RecordError, Wishes};
pub use render::{BatchObject, SecretCopy, SecretOrigin};
pub use replan::{Answer, Request};
pub use reuse::Shelves;
pub use summary::Summary;
pub use usage::{SiteUsage, Usage};

use crate::api::{Orders, WorkflowSpec};
use crate::model::{Invalid, Problem, SiteId};
use crate::planner::Options;
use progress::Progress;

/// A name for a value, which no other value has.
fn digest(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_vec(value).expect("only maps with other keys than text have no JSON");
    blake3::hash(&json).to_hex()[..32].to_owned()
}

/// How long a run waits for things, in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    /// A site that is down for longer is planned around.
    pub grace: f64,
    /// A run that no plan can carry on for this long fails.
    pub give_up: f64,
    /// A failed run keeps the data that a retry needs for this long.
    pub keep_failed: f64,
    /// What a pod takes to start on a node that is up.
    pub pod_start: f64,
    /// The least time between two plans that the run could do without.
    pub cool_down: f64,
    /// Orders that only delete data are gathered for this long.
    pub release_pace: f64,
    /// Whether to plan again when the run departs from its plan.
    pub adapt: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            grace: 120.0,
            give_up: 3600.0,
            keep_failed: 86400.0,
            pod_start: 3.0,
            cool_down: 30.0,
            release_pace: 5.0,
            adapt: true,
        }
    }
}

/// Something that the run is told. Each kind states what is now so, and may be repeated.
pub enum Event {
    /// All of the run's batches that exist at a site.
    Seen { site: SiteId, batches: Vec<Arc<Sighting>> },
    /// Why a site cannot be used, or `None` if it can.
    Health { site: SiteId, outage: Option<Outage> },
    /// The administrator's resources.
    Cloud(Cloud),
    /// What the user has asked for.
    Wishes(Wishes),
    /// The answer to [`Action::Plan`].
    Planned(Box<Answer>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    /// On the run's clock.
    pub since: f64,
    pub cause: String,
}

/// Something to do, in the order given. Only `Save` must succeed: the run repeats what had no effect.
pub enum Action {
    /// Store [`Run::record`] before going on.
    Save,
    /// Solve the request, and answer with [`Event::Planned`].
    Plan(Box<Request>),
    /// Create a batch, unless it exists.
    Create { site: SiteId, object: Box<BatchObject>, secrets: Vec<SecretCopy> },
    /// Replace a batch's orders.
    Order { site: SiteId, kind: BatchKind, name: String, orders: Orders },
    /// Tell the user.
    Notify { warning: bool, reason: &'static str, message: String },
}

/// One Workflow, from its admission until nothing of it is left to do or to meter.
pub struct Run {
    record: Record,
    problem: Problem,
    options: Options,
    policy: Policy,
    sites: Vec<SiteView>,
    progress: Progress,
    /// The tasks that wait for a list.
    deferred: Vec<crate::model::TaskId>,
    planning: replan::Planning,
    ban: Option<cloud::Ban>,
    grant: Grant,
    room: gates::Room,
    kept: reuse::Kept,
    forecast: Option<Forecast>,
    /// Seconds since admission, at the last event or step.
    now: f64,
    wake: f64,
    unsaved: bool,
    actions: Vec<Action>,
}

#[derive(Clone, Default)]
struct SiteView {
    /// Whether this process has seen the batches there.
    listed: bool,
    outage: Option<Outage>,
}

/// What names a run.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// Distinct for every admission of every Workflow, and usable as a label.
    pub run: String,
    pub namespace: String,
    pub name: String,
    /// When the Workflow was admitted, in Unix milliseconds.
    pub admitted_at: i64,
}

impl Identity {
    /// The time on the run's clock.
    pub fn seconds_at(&self, unix_millis: i64) -> f64 {
        (unix_millis - self.admitted_at) as f64 / 1e3
    }
}

impl Run {
    /// Admits a Workflow, or refuses it for a fault that shows without a cluster.
    ///
    /// `spec` is as it was written, with the lists over sources filled.
    pub fn admit(
        identity: Identity,
        spec: WorkflowSpec,
        cloud: Cloud,
        policy: Policy,
    ) -> Result<Self, Invalid> {
        let (spec, growth) = growth::Growth::expand(spec, &identity.name)?;
        Self::begin(Record { growth, ..Record::new(identity, spec, cloud) }, policy)
    }

    fn begin(record: Record, policy: Policy) -> Result<Self, Invalid> {
        let mut run = Self::resume(record, policy)?;
        run.sites.fill(SiteView { listed: true, outage: None });
        run.unsaved = true;
        Ok(run)
    }

    /// Carries on from a stored record.
    pub fn resume(mut record: Record, policy: Policy) -> Result<Self, Invalid> {
        let problem = record.problem(&record.cloud)?;
        record.batches.iter_mut().for_each(batch::Batch::restore);
        let mut run = Self {
            options: Options::from(&*record.spec),
            sites: vec![SiteView::default(); problem.sites.len()],
            progress: Progress::default(),
            deferred: record.deferred(&problem),
            planning: replan::Planning::default(),
            ban: None,
            grant: Grant::default(),
            room: gates::Room::default(),
            kept: reuse::Kept::default(),
            forecast: None,
            now: 0.0,
            wake: f64::INFINITY,
            unsaved: false,
            actions: Vec::new(),
            record,
            problem,
            policy,
        };
        run.learn_sizes(0..run.record.batches.len());
        run.assume_planned_sizes();
        run.progress = Progress::of(&run);
        Ok(run)
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    /// The Workflow as it was admitted, with the sizes that have been measured since.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// Notes what the Workflow was when it was admitted, so that an edit can be told.
    pub fn set_digest(&mut self, digest: String) {
        self.record.digest = digest;
    }

    /// Replaces the strategy and settings that the Workflow's spec gives.
    pub fn set_options(&mut self, options: Options) {
        self.options = options;
    }

    /// Takes in an event at `now` seconds since admission. Nothing follows from it until the next step.
    pub fn observe(&mut self, now: f64, event: Event) {
        self.now = self.now.max(now);
        match event {
            Event::Seen { site, batches } => self.see(site, &batches),
            Event::Health { site, outage } => self.sites[site].outage = outage,
            Event::Cloud(cloud) => self.follow_cloud(&cloud),
            Event::Wishes(wishes) => self.follow_wishes(wishes),
            Event::Planned(answer) => self.take_answer(*answer),
        }
    }

    /// Decides what to do at `now`. `arbitrate` puts [`Run::claim`] to the [`Arbiter`], and returns its grant.
    pub fn step(&mut self, now: f64, mut arbitrate: impl FnMut(&Self) -> Grant) -> Vec<Action> {
        (self.now, self.wake) = (self.now.max(now), f64::INFINITY);
        loop {
            self.meter();
            self.take_course();
            let grant = arbitrate(self);
            if std::mem::replace(&mut self.grant, grant) == self.grant {
                self.send_orders();
                let save = std::mem::take(&mut self.unsaved).then_some(Action::Save);
                return save.into_iter().chain(self.actions.drain(..)).collect();
            }
        }
    }

    /// When the next step is due even if nothing happens.
    pub fn next_step(&self) -> Option<f64> {
        self.wake.is_finite().then_some(self.wake)
    }

    fn see(&mut self, site: SiteId, sightings: &[Arc<Sighting>]) {
        self.sites[site].listed = true;
        let mut by_index = vec![None; self.record.batches.len()];
        for sighting in sightings {
            if let Some(slot) = batch::index_in_name(&sighting.name).and_then(|index| by_index.get_mut(index))
            {
                *slot = Some(sighting);
            }
        }
        let batches = self.record.batches.iter_mut().zip(by_index).enumerate();
        let changed: Vec<_> = (batches.filter(|(_, (batch, _))| batch.site == site))
            .filter_map(|(index, (batch, sighting))| batch.see(sighting, self.now).then_some(index))
            .collect();
        self.learn_sizes(changed);
    }

    /// Asks for a step at `time`, if that is still to come, and says whether it has come.
    fn reached(&mut self, time: f64) -> bool {
        let reached = self.now >= time - crate::model::EPSILON;
        if !reached {
            self.wake = self.wake.min(time);
        }
        reached
    }

    /// Whether a site has been down for longer than the grace.
    fn is_lost(&self, site: SiteId) -> bool {
        let outage = self.sites[site].outage.as_ref();
        outage.is_some_and(|outage| self.now >= outage.since + self.policy.grace - crate::model::EPSILON)
    }

    fn notify(&mut self, warning: bool, reason: &'static str, message: String) {
        self.actions.push(Action::Notify { warning, reason, message });
    }
}
