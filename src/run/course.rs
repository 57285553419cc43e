//! Chooses what a run does at each step: look its sources up, follow its plan, pause, or end.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::batch::{Batch, Life, State, Urgency, Work};
use super::progress::{Progress, TaskState};
use super::record::index_of;
use super::{Outcome, Record, Run, Wishes};
use crate::api::{FailureReason, Phase};

impl Run {
    pub(super) fn take_course(&mut self) {
        self.retry_if_asked();
        if self.record.outcome.is_none() {
            self.grow();
            self.look_up();
        }
        self.progress = Progress::of(self);
        for site in 0..self.sites.len() {
            if let Some(since) = self.sites[site].outage.as_ref().map(|outage| outage.since) {
                self.reached(since + self.policy.grace);
            }
        }
        if self.record.outcome.is_none() {
            self.drop_damaged();
        }
        if self.record.outcome.is_none() {
            self.judge();
        }
        if self.record.outcome.is_none() {
            self.enforce_ban();
        }
        if self.record.outcome.is_none() {
            self.end_if_stalled();
        }
        if self.record.outcome.is_some() {
            return self.close();
        }
        self.release_replaced();
        self.follow_funding();
        self.look_ahead();
        if !self.is_suspended() && !self.replan_if_needed() {
            self.steer();
        }
        if self.record.outcome.is_some() {
            return self.close();
        }
        self.keep_to_budget();
        if self.is_suspended() {
            self.suspend();
        }
    }

    pub(super) fn is_suspended(&self) -> bool {
        let Record { wishes, over_budget, shortfall, .. } = &self.record;
        wishes.suspend || over_budget.is_some() || shortfall.is_some() || self.ban.is_some()
    }

    pub(super) fn follow_wishes(&mut self, wishes: Wishes) {
        if wishes == self.record.wishes {
            return;
        }
        if wishes.goal != self.record.wishes.goal {
            self.problem.goal = wishes.goal;
            self.record.over_budget = None;
            self.planning.ask("the goal was changed");
        }
        if self.record.outcome.is_none() {
            self.record.retried.clone_from(&wishes.retry);
        }
        self.record.wishes = wishes;
        self.unsaved = true;
    }

    fn is_asked_to_retry(&self) -> bool {
        let Record { outcome, wishes, retried, .. } = &self.record;
        outcome.as_ref().is_some_and(|end| end.final_at.is_some() && end.phase != Phase::Succeeded)
            && wishes.retry != *retried
            && !wishes.cancel
    }

    /// Failed tasks get new ids, which leaves them without a place until the next plan.
    fn retry_if_asked(&mut self) {
        if self.is_asked_to_retry() {
            let record = &mut self.record;
            for task in self.progress.tasks.iter().positions(|&state| state == TaskState::Failed) {
                record.generations[task] += 1;
            }
            record.retried.clone_from(&record.wishes.retry);
            (record.outcome, record.over_budget, record.shortfall) = (None, None, None);
            self.planning = Default::default();
            self.renew_patience_with_ban();
            self.unsaved = true;
            self.notify(false, "Retrying", "the run goes on from where it stopped".into());
        }
    }

    /// Releases the replicas that their readers found missing or damaged, which leaves a gap to plan for.
    fn drop_damaged(&mut self) {
        let mut damaged = Vec::new();
        let batches = self.record.batches.iter().enumerate();
        for (index, batch) in batches.filter(|(_, batch)| !batch.report.lost.is_empty()) {
            for (position, _) in batch.open() {
                let (site, datasets) = self.reads(batch, position);
                let ids = datasets.map(|dataset| self.record.dataset_id(&self.problem, dataset));
                let lost = ids.filter(|id| batch.report.lost.contains(id));
                damaged.extend(lost.map(|id| (id, site, (index, position))));
            }
        }
        if damaged.is_empty() {
            return;
        }
        let mut dropped = FxHashSet::default();
        for (id, site, (index, position)) in damaged {
            // A delivery outlives its plan, so it may have read what a later one made. It gives way to a new one.
            let reader = &mut self.record.batches[index];
            let epoch = if reader.work == Work::Result { u32::MAX } else { reader.epoch };
            if reader.work == Work::Result {
                reader.revoke(position);
            }
            let data = &self.problem.datasets[index_of(id)];
            let what =
                format!("dataset {:?} is missing or damaged in {}", data.name, self.problem.sites[site].name);
            if data.source_site() == Some(site) {
                return self.end(Phase::Failed, "SourceChanged", format!("{what}, where its source lies"));
            }
            // A replica that a later plan made is not the one that was complained of.
            let bad = (self.progress.holdings.iter()).find(|held| {
                (held.id, held.site) == (id, site) && self.record.batches[held.batch].epoch <= epoch
            });
            if let Some(bad) = bad.filter(|_| dropped.insert((id, site))) {
                self.record.batches[bad.batch].release(id, Urgency::Prompt);
                self.notify(true, "DataLost", what);
            }
        }
        self.progress = Progress::of(self);
    }

    /// Decides the outcome, if there is one yet.
    fn judge(&mut self) {
        let Progress { tasks, .. } = &self.progress;
        let work_left = tasks.iter().any(|state| !state.is_abandoned() && *state != TaskState::Succeeded)
            || self.progress.awaited(&self.problem).next().is_some();
        let failed = self.progress.count(TaskState::Failed);
        if failed == 0 && !work_left {
            let message = match (tasks.len(), self.reused().count()) {
                (1, 0) => "its task succeeded".into(),
                (1, _) => "its task succeeded in an earlier run".into(),
                (count, 0) => format!("all {count} tasks succeeded"),
                (count, reused) => format!("all {count} tasks succeeded, {reused} of them in earlier runs"),
            };
            self.end(Phase::Succeeded, "Succeeded", message);
        } else if self.record.wishes.cancel {
            self.end(Phase::Cancelled, "Cancelled", "the run was cancelled".into());
        } else if let Some((reason, message)) = self.dataset_fault() {
            self.end(Phase::Failed, &format!("{reason:?}"), message);
        } else if failed > 0 && (self.record.wishes.fail_fast || !work_left) {
            let message = self.describe_failures(failed);
            self.end(Phase::Failed, "TaskFailed", message);
        }
    }

    /// A source that is missing or has changed, or a destination that is taken.
    fn dataset_fault(&self) -> Option<(FailureReason, String)> {
        // What cannot be borrowed is made again.
        let is_vital = |batch: &&Batch| batch.pods().is_none() && !matches!(batch.work, Work::Loan { .. });
        let batches = self.record.batches.iter().filter(is_vital);
        let (batch, failed) = (batches
            .flat_map(|batch| batch.report.failed.iter().map(move |failed| (batch, failed))))
        .find(|(batch, failed)| !batch.orders.revoked.contains(&failed.id))?;
        let (data, site) =
            (&self.problem.datasets[index_of(failed.id)], &self.problem.sites[batch.site].name);
        let what = match failed.reason {
            FailureReason::MissingSource => format!("its source is missing in {site}"),
            FailureReason::SourceChanged => "its source has changed since the run began".into(),
            FailureReason::DestinationTaken => format!("its destination in {site} is already taken"),
            _ => format!("it cannot be stored in {site}"),
        };
        let detail = if failed.message.is_empty() { String::new() } else { format!(": {}", failed.message) };
        Some((failed.reason, format!("dataset {:?}: {what}{detail}", data.name)))
    }

    /// Fails the run for a cause that lies outside it, unless it has ended already.
    pub fn refuse(&mut self, reason: &str, message: String) {
        if self.record.outcome.is_none() {
            self.end(Phase::Failed, reason, message);
            self.wake = self.now;
        }
    }

    pub(super) fn end(&mut self, phase: Phase, reason: &str, message: String) {
        let (reason, decided_at) = (reason.to_owned(), self.now);
        self.record.outcome = Some(Outcome { phase, reason, message, decided_at, final_at: None });
        self.unsaved = true;
    }

    /// Lets what runs finish, and sends the rest away, so that no instance is kept waiting.
    fn suspend(&mut self) {
        self.hold_all();
        let spent_out = self.is_spent_out();
        for batch in &mut self.record.batches {
            if matches!(batch.work, Work::Tasks(_) | Work::Copy { .. }) {
                let exact = batch.is_acknowledged();
                batch.revoke_open(|item| spent_out || (exact && !item.is_running()));
            }
        }
    }

    pub(super) fn hold_all(&mut self) {
        let batches = self.record.batches.iter_mut();
        for batch in
            batches.filter(|batch| matches!(batch.work, Work::Tasks(_) | Work::Copy { .. } | Work::Result))
        {
            for position in 0..batch.items.len() {
                if batch.items[position].is_open() {
                    batch.hold(position, true);
                }
            }
        }
    }

    /// Stops everything, and makes the outcome final once every site has said what it used.
    fn close(&mut self) {
        let Some(Outcome { phase, decided_at, final_at, .. }) = self.record.outcome else { return };
        for batch in &mut self.record.batches {
            let is_tasks = batch.placement().is_some();
            for position in 0..batch.items.len() {
                let item = &batch.items[position];
                // A failure of a dataset is revoked too, so that a retry tries it again.
                if item.is_open() || (item.state == State::Failed && !is_tasks) {
                    batch.revoke(position);
                } else if item.state == State::Done && batch.work == Work::Result {
                    batch.release(item.id, Urgency::Prompt);
                }
            }
        }
        let for_retry = phase == Phase::Failed
            && !self.record.wishes.cancel
            && !self.grant.contended
            && !self.reached(decided_at + self.policy.keep_failed);
        self.release_unneeded(|state| for_retry && state != TaskState::Succeeded, false);
        self.pass_offers();

        let waiting =
            self.record.batches.iter().any(|batch| !batch.is_settled() && !self.is_lost(batch.site));
        if final_at.is_none() && (!waiting || self.reached(decided_at + self.policy.grace)) {
            self.finish();
        }
    }

    fn finish(&mut self) {
        let Some(outcome) = &mut self.record.outcome else { return };
        outcome.final_at = Some(self.now);
        self.unsaved = true;
        let (warning, reason) = match outcome.phase {
            Phase::Succeeded => (false, "Succeeded"),
            Phase::Cancelled => (false, "Cancelled"),
            _ if self.record.epoch == 0 => (true, "Refused"),
            _ => (true, "Failed"),
        };
        let message = outcome.message.clone();
        self.notify(warning, reason, message);
        if self.is_asked_to_retry() {
            self.wake = self.now;
        }
        if let Some(sites) = self.left_behind() {
            self.notify(
                true,
                "LeftBehind",
                format!("pods or data may remain in {sites} until the site answers again"),
            );
        }
    }

    /// The sites that have not confirmed that the run has stopped.
    fn left_behind(&self) -> Option<String> {
        let sites = self.record.batches.iter().filter(|batch| !batch.is_settled()).map(|batch| batch.site);
        Some(sites.unique().map(|site| &self.problem.sites[site].name).join(", "))
            .filter(|names| !names.is_empty())
    }

    /// Whether the run has ended, holds no data and has been metered in full. Only a retry can revive it.
    pub fn is_over(&self) -> bool {
        self.record.outcome.as_ref().is_some_and(|outcome| outcome.final_at.is_some())
            && !self.is_asked_to_retry()
            && self.progress.holdings.is_empty()
            && self.record.batches.iter().all(|batch| batch.life == Life::Gone || batch.is_settled())
    }
}
