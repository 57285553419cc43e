//! Feeds one run with what the hub sees, and carries out its actions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kube::{Resource, ResourceExt};
use tokio::sync::watch;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{Instant, sleep, sleep_until};

use super::fleet::{Fleet, Health};
use super::member::Member;
use super::metrics::{Metric, Standing};
use super::statement::Statement;
use super::status::{Reporter, is_cancelled, retry_token};
use super::workflows::Subject;
use super::writes::{Change, Trouble, Write, Writes};
use super::{Hub, lifecycle};
use crate::model::SiteId;
use crate::run::{Action, Answer, Cloud, Event, Outage, Run, Usage, Wishes};
use crate::service::now_ms;

/// Progress can be read back from the members, so it is saved only this often, or less for a large record.
const SAVE_EVERY: Duration = Duration::from_secs(5);
/// A run rests this many times as long as its last step or save took, which bounds its share of a core.
const STEP_REST: u32 = 9;
const SAVE_REST: u32 = 100;
/// Steps of a larger run are moved off the threads that serve the others.
const LARGE: usize = 2000;

pub enum Exit {
    /// The run has ended, and its status says so.
    Over,
    /// The Workflow was edited before it had a plan, and is to be admitted anew.
    Edited,
    /// The Workflow is being deleted, and the run has stopped.
    Deleted,
}

pub struct Driver<'a> {
    hub: &'a Arc<Hub>,
    uid: &'a str,
    run: Run,
    reporter: &'a mut Reporter,
    plans: JoinSet<anyhow::Result<Box<Answer>>>,
    writes: Writes,
    fleet: Option<Arc<Fleet>>,
    cloud: Option<Arc<Cloud>>,
    /// Sites whose DataCenter is gone, since when.
    missing: HashMap<SiteId, f64>,
    /// The generation of the Workflow that was last compared with the record.
    generation: Option<i64>,
    statement: Statement,
    saved: Option<(Statement, u32)>,
    next_save: Instant,
    has_ended: bool,
    /// How many lists were open when its destinations were last reserved.
    open_lists: usize,
    /// The Workflow has been let go, and the run stays for the data that it keeps.
    outlives: bool,
}

impl<'a> Driver<'a> {
    pub fn new(hub: &'a Arc<Hub>, uid: &'a str, run: Run, reporter: &'a mut Reporter) -> Self {
        let identity = &run.record().identity;
        let stored = hub.records.statement(uid).filter(|stored| stored.identity == *identity);
        Self {
            statement: stored.unwrap_or_else(|| Statement::new(identity.clone())),
            open_lists: run.record().open_lists().count(),
            has_ended: run.record().outcome.is_some(),
            writes: Writes::new(hub.clone(), identity.clone()),
            hub,
            uid,
            run,
            reporter,
            plans: JoinSet::new(),
            fleet: None,
            cloud: None,
            missing: HashMap::new(),
            generation: None,
            saved: None,
            outlives: false,
            next_save: Instant::now() + SAVE_EVERY,
        }
    }

    pub async fn drive(mut self, subject: &mut watch::Receiver<Subject>) -> anyhow::Result<Exit> {
        let (bell, mut fleets) = (self.hub.registry.enter(&self.run), self.hub.fleet.subscribe());
        self.visit_shelves();
        loop {
            self.fleet = fleets.wait_for(Option::is_some).await?.clone();
            let seen = subject.borrow_and_update().clone();
            let leaving = seen.as_ref().is_none_or(|object| object.meta().deletion_timestamp.is_some());
            if !leaving && self.is_edited(&seen) {
                self.hub.registry.leave(&self.run.record().identity.run);
                return Ok(Exit::Edited);
            }
            self.feed(&seen, leaving);
            let rest = self.step().await?;

            let is_final =
                self.run.record().outcome.as_ref().is_some_and(|outcome| outcome.final_at.is_some());
            let unsaved = self.save_progress(self.run.is_over() || (leaving && is_final)).await?;
            let unshown = match seen.as_ref().filter(|_| !leaving) {
                Some(object) => self.reporter.show(object.meta(), &self.run).await,
                None => None,
            };
            if leaving && is_final && self.run.is_keeping() {
                self.outlive(&seen).await?;
            } else if (self.run.is_over() && unshown.is_none()) || (leaving && is_final) {
                self.hub.registry.leave(&self.run.record().identity.run);
                return Ok(if leaving { Exit::Deleted } else { Exit::Over });
            }

            if rest > Duration::from_millis(1) {
                sleep(rest).await;
            }
            let waits = self
                .run
                .next_step()
                .into_iter()
                .chain(self.writes.next_pardon())
                .map(|at| (at - self.now()).clamp(0.0, 86400.0));
            let alarm = waits
                .map(|wait| Instant::now() + Duration::from_secs_f64(wait))
                .chain(unsaved)
                .chain(unshown)
                .min();
            tokio::select! {
                () = bell.notified() => {}
                changed = fleets.changed() => changed?,
                changed = subject.changed() => changed?,
                () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {}
                Some(answer) = self.plans.join_next() => self.take_answer(answer?),
                Some(trouble) = self.writes.trouble() => self.take_trouble(trouble),
            }
        }
    }

    async fn outlive(&mut self, seen: &Subject) -> anyhow::Result<()> {
        if !std::mem::replace(&mut self.outlives, true) {
            self.show_standing(&self.run.usage());
            if let Some(object) = seen {
                lifecycle::set_finalizer(self.hub, object.meta(), false).await?;
            }
        }
        Ok(())
    }

    fn show_standing(&self, usage: &Usage) {
        match self.outlives {
            true => self.hub.metrics.show_deleted(Standing::of(&self.run, usage)),
            false => self.hub.metrics.show(Standing::of(&self.run, usage)),
        }
    }

    fn visit_shelves(&mut self) {
        let (now, hub) = (self.now(), self.hub);
        self.compute(|run| hub.registry.visit_shelves(run, now));
    }

    /// Seconds since admission.
    fn now(&self) -> f64 {
        self.seconds(now_ms())
    }

    fn seconds(&self, unix_millis: i64) -> f64 {
        self.run.record().identity.seconds_at(unix_millis)
    }

    /// Whether a run that has spent nothing should give way to a new one.
    fn is_edited(&mut self, seen: &Subject) -> bool {
        let (record, Some(Ok(workflow))) = (self.run.record(), seen.as_deref().map(|object| &object.0))
        else {
            return false;
        };
        if record.has_started() {
            return false;
        }
        let Wishes { goal, retry, suspend, .. } = &record.wishes;
        // What it would reuse must match the sources and Secrets as they are now.
        if *suspend && !workflow.spec.suspend && self.run.is_browsing() {
            return true;
        }
        if record.outcome.is_some() && (retry != retry_token(workflow.meta()) || workflow.spec.goal != *goal)
        {
            return true;
        }
        if std::mem::replace(&mut self.generation, workflow.metadata.generation)
            == workflow.metadata.generation
        {
            return false;
        }
        super::admission::digest(&workflow.spec) != record.digest
    }

    fn feed(&mut self, seen: &Subject, leaving: bool) {
        let now = self.now();
        let workflow = seen.as_ref().and_then(|object| object.0.as_ref().ok());
        let mut wishes = workflow.map_or_else(
            || self.run.record().wishes.clone(),
            |workflow| Wishes {
                cancel: is_cancelled(workflow.meta()),
                retry: retry_token(workflow.meta()).to_owned(),
                ..Wishes::from(&workflow.spec)
            },
        );
        wishes.cancel |= leaving;
        seen.iter().for_each(|object| self.statement.set_labels(object.labels()));
        self.run.observe(now, Event::Wishes(wishes));

        let Some(fleet) = self.fleet.clone() else { return };
        if self.cloud.replace(fleet.cloud.clone()).is_none_or(|known| !Arc::ptr_eq(&known, &fleet.cloud)) {
            self.run.observe(now, Event::Cloud((*fleet.cloud).clone()));
        }
        self.writes.pardon();
        for site in 0..self.run.problem().sites.len() {
            let outage =
                match fleet.sites.get(&self.run.problem().sites[site].name).map(|state| &state.health) {
                    Some(Health::Ready) => self.writes.refusal(site),
                    Some(Health::Connecting) => {
                        Some(Outage { since: now, cause: "the hub is connecting to it".into() })
                    }
                    Some(Health::Down { since, message, .. }) => {
                        Some(Outage { since: self.seconds(*since), cause: message.clone() })
                    }
                    None => Some(Outage {
                        since: *self.missing.entry(site).or_insert(now),
                        cause: "it was deleted".into(),
                    }),
                };
            self.run.observe(now, Event::Health { site, outage });
            if let Some(batches) =
                self.member(site).and_then(|member| member.sightings(&self.run.record().identity.run))
            {
                self.run.observe(now, Event::Seen { site, batches });
            }
        }
    }

    fn member(&self, site: SiteId) -> Option<Arc<Member>> {
        self.fleet.as_ref()?.sites.get(&self.run.problem().sites[site].name)?.member.clone()
    }

    fn compute<T>(&mut self, work: impl FnOnce(&mut Run) -> T) -> T {
        match self.run.problem().tasks.len() > LARGE || self.open_lists > 0 {
            true => block_in_place(|| work(&mut self.run)),
            false => work(&mut self.run),
        }
    }

    /// Returns how long to rest.
    async fn step(&mut self) -> anyhow::Result<Duration> {
        let (began, now, hub) = (Instant::now(), self.now(), self.hub);
        let actions = self.compute(|run| run.step(now, |run| hub.arbitrate(run)));
        self.visit_shelves();
        let usage = self.run.usage();
        self.statement.follow(&self.run, &usage, now_ms());
        self.show_standing(&usage);
        let rest = began.elapsed() * STEP_REST;
        self.follow_places();
        if actions.iter().any(|action| matches!(action, Action::Save)) {
            self.save().await?;
        }
        actions.into_iter().for_each(|action| self.start(action));
        hub.metrics.observe(Metric::Reconcile, began.elapsed());
        Ok(rest)
    }

    /// An ended run says what it measured, and gives up its destinations and the copies of its Secrets. A retried
    /// or grown one takes them anew.
    fn follow_places(&mut self) {
        let has_ended = self.run.record().outcome.as_ref().is_some_and(|outcome| outcome.final_at.is_some());
        let open_lists = self.run.record().open_lists().count();
        let has_grown = std::mem::replace(&mut self.open_lists, open_lists) != open_lists;
        if std::mem::replace(&mut self.has_ended, has_ended) == has_ended && !has_grown {
            return;
        }
        if !has_ended {
            if let Err(clash) = self.hub.registry.reserve(&self.run) {
                self.run.refuse("DestinationTaken", clash);
            }
            return;
        }
        _ = self.hub.measurements.send(self.run.measured());
        self.hub.histories.learn(&self.run);
        self.hub.registry.release_places(&self.run.record().identity.run);
        for (site, name) in self.run.copied_secrets() {
            let (member, tenant) = (self.member(site), self.run.record().identity.namespace.clone());
            // One that this misses goes with its binding.
            tokio::spawn(async move { member?.delete_secret(&tenant, &name).await.ok() });
        }
    }

    async fn save(&mut self) -> anyhow::Result<()> {
        let (began, statement) = (Instant::now(), self.statement.clone());
        let bytes = self.compute(|run| run.record().encode())?;
        self.next_save = Instant::now() + SAVE_EVERY.max(began.elapsed() * SAVE_REST);
        self.hub
            .records
            .save(self.uid, statement.clone(), &bytes)
            .await
            .context("cannot save the run record")?;
        self.hub.accounts.count(&statement);
        self.saved = Some((statement, self.run.summary().tasks.succeeded));
        Ok(())
    }

    /// Returns when to call again, if saving was put off.
    async fn save_progress(&mut self, at_once: bool) -> anyhow::Result<Option<Instant>> {
        if self.saved == Some((self.statement.clone(), self.run.summary().tasks.succeeded)) {
            Ok(None)
        } else if at_once || self.next_save <= Instant::now() {
            self.save().await.map(|()| None)
        } else {
            Ok(Some(self.next_save))
        }
    }

    fn start(&mut self, action: Action) {
        match action {
            Action::Save => {}
            Action::Notify { warning, reason, message } => self.reporter.notify(warning, reason, &message),
            Action::Plan(request) => {
                let (hub, tasks) = (self.hub.clone(), self.run.problem().tasks.len());
                self.plans.spawn(async move {
                    hub.metrics.time(Metric::Planning, hub.planners.solve(request, tasks)).await
                });
            }
            Action::Create { site, object, secrets } => self.write(site, Change::Create(object, secrets)),
            Action::Order { site, kind, name, orders } => self.write(site, Change::Order(kind, name, orders)),
        }
    }

    fn write(&mut self, site: SiteId, change: Change) {
        if let Some(member) = self.member(site) {
            self.writes.send(Write { site, member, change });
        }
    }

    fn take_answer(&mut self, answer: anyhow::Result<Box<Answer>>) {
        match answer {
            Ok(answer) => self.run.observe(self.now(), Event::Planned(answer)),
            // The same request would fail again.
            Err(error) => self.run.refuse("PlannerFailed", format!("{error:#}")),
        }
    }

    fn take_trouble(&mut self, trouble: Trouble) {
        match trouble {
            Trouble::Refusals => {}
            Trouble::SecretMissing { message, lasting: true } => self.run.refuse("MissingSecret", message),
            Trouble::SecretMissing { message, .. } => self.reporter.notify(true, "MissingSecret", &message),
        }
    }
}
