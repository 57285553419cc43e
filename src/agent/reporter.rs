//! Writes a batch's status: the whole report, only when it differs, at once after a quiet spell and then paced.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus::IntCounter;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::patch::Target;
use super::{Agent, Kind};
use crate::api::Report;
use crate::service::{MESSAGE_LIMIT, clean, now_ms};
use crate::storage::{Account, backoff, lock};

/// How often the usage of a batch that only stores data is brought up to date.
pub const STORAGE_REFRESH: Duration = Duration::from_secs(300);
/// How many writes a quiet batch may make before it is paced.
const BURST: u32 = 6;
/// Lets changes with one cause share a write.
const GATHER: Duration = Duration::from_millis(1);

/// A driver's handle on its batch's status.
#[derive(Clone)]
pub struct Reporter(Arc<Shared>);

struct Shared {
    draft: Mutex<Draft>,
    changed: Notify,
}

struct Draft {
    report: Report,
    /// What the frame is waiting out. It goes before the driver's obstacle.
    obstacle: Option<String>,
    account: Option<watch::Receiver<Account>>,
    journal_bytes: Option<watch::Receiver<u64>>,
    meter: Meter,
    heartbeat: bool,
}

/// Sums stored bytes over time.
struct Meter {
    stored_bytes: u64,
    byte_seconds: f64,
    at: i64,
}

impl Draft {
    fn advance(&mut self) {
        let (meter, now) = (&mut self.meter, now_ms());
        meter.byte_seconds += meter.stored_bytes as f64 * (now - meter.at).max(0) as f64 / 1000.0;
        meter.at = now;
        if let Some(account) = &self.account {
            meter.stored_bytes = account.borrow().stored_bytes;
        }
    }

    fn settled(&self) -> bool {
        self.report.settled && self.account.as_ref().is_none_or(|account| account.borrow().due == 0)
    }
}

impl Reporter {
    /// Carries on from the batch's last status.
    pub fn new(last: Report) -> Self {
        let meter = Meter {
            stored_bytes: last.usage.stored_bytes,
            byte_seconds: last.usage.byte_seconds,
            at: last.reported_at,
        };
        let report = Report { obstacle: None, obstacle_expires: false, ..last };
        let draft =
            Draft { report, obstacle: None, account: None, journal_bytes: None, meter, heartbeat: false };
        Self(Arc::new(Shared { draft: Mutex::new(draft), changed: Notify::new() }))
    }

    /// Changes the report. `sequence`, `reportedAt` and the storage in `usage` are not the driver's to set.
    pub fn update<T>(&self, change: impl FnOnce(&mut Report) -> T) -> T {
        self.edit(|draft| change(&mut draft.report))
    }

    /// The report as the driver has left it.
    pub fn current(&self) -> Report {
        lock(&self.0.draft).report.clone()
    }

    /// Has the report written even if nothing in it has changed.
    pub(super) fn heartbeat(&self) {
        self.edit(|draft| draft.heartbeat = true);
    }

    pub(super) fn obstruct(&self, obstacle: Option<String>) {
        self.edit(|draft| draft.obstacle = obstacle);
    }

    /// Meters the batch by this account. Called again whenever the account changes.
    pub(super) fn meter(&self, account: &watch::Receiver<Account>) {
        self.edit(|draft| {
            draft.account = Some(account.clone());
            draft.advance();
        });
    }

    /// Has every report tell the journal's size. Its growth alone causes none.
    pub(super) fn meter_journal(&self, bytes: watch::Receiver<u64>) {
        lock(&self.0.draft).journal_bytes = Some(bytes);
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Draft) -> T) -> T {
        let outcome = change(&mut lock(&self.0.draft));
        self.0.changed.notify_one();
        outcome
    }

    /// The report to follow `last`, if there is anything to tell.
    fn next(&self, last: &Report) -> Option<Report> {
        let mut draft = lock(&self.0.draft);
        draft.advance();
        let mut next = draft.report.clone();
        next.settled = draft.settled();
        next.obstacle =
            (draft.obstacle.as_ref().or(next.obstacle.as_ref())).map(|text| clean(text, MESSAGE_LIMIT));
        next.obstacle_expires &= draft.obstacle.is_none();
        next.usage.stored_bytes = draft.meter.stored_bytes;
        next.usage.journal_bytes = last.usage.journal_bytes;
        (next.sequence, next.reported_at, next.usage.byte_seconds) =
            (last.sequence, last.reported_at, last.usage.byte_seconds);
        if !std::mem::take(&mut draft.heartbeat) && next == *last {
            return None;
        }
        (next.sequence, next.reported_at, next.usage.byte_seconds) =
            (last.sequence + 1, draft.meter.at, draft.meter.byte_seconds);
        draft.journal_bytes.iter().for_each(|bytes| next.usage.journal_bytes = *bytes.borrow());
        Some(next)
    }
}

/// Sends a [`Reporter`]'s reports to the API server.
pub struct Writer {
    reporter: Reporter,
    target: Target,
    writes: IntCounter,
    last: Report,
    /// `last` was sent, and may not have arrived.
    unconfirmed: bool,
}

impl Writer {
    pub fn of<K: Kind>(agent: &Agent, object: &K) -> Self {
        let (target, writes) =
            (Target::new::<K>(&agent.client, object.meta()), agent.metrics.status_writes.clone());
        let last = object.report().cloned().unwrap_or_default();
        Self { reporter: Reporter::new(last.clone()), target, writes, last, unconfirmed: false }
    }

    pub fn reporter(&self) -> Reporter {
        self.reporter.clone()
    }

    /// Writes reports, one for each `pace` on average, until none has been due for `quiet` and `may_end`
    /// accepts the last.
    pub async fn run(&mut self, pace: Duration, quiet: Duration, may_end: impl Fn(&Report) -> bool) {
        let shared = self.reporter.0.clone();
        // When the writes so far would have been made, had each waited for its turn.
        let mut paid_until = Instant::now();
        loop {
            if timeout(quiet, shared.changed.notified()).await.is_err() {
                if may_end(&self.last) {
                    return;
                }
                let age = now_ms().abs_diff(self.last.reported_at);
                if self.last.usage.stored_bytes == 0 || Duration::from_millis(age) < STORAGE_REFRESH {
                    continue;
                }
                self.reporter.heartbeat();
            }
            let turn = paid_until.checked_sub(pace * BURST).unwrap_or_else(Instant::now);
            while !self.settles()
                && timeout_at(turn, shared.changed.notified()).await.is_ok()
                && Instant::now() < turn
            {}
            sleep(GATHER).await;
            let sequence = self.last.sequence;
            let mut pauses = backoff();
            while let Err(error) = self.write().await {
                tracing::warn!(error = clean(&format!("{error:#}"), MESSAGE_LIMIT), "cannot report");
                sleep(pauses.next().unwrap_or_default()).await;
            }
            if self.last.sequence > sequence {
                paid_until = paid_until.max(Instant::now()) + pace;
            }
        }
    }

    /// One try at writing what there is to tell.
    pub async fn write(&mut self) -> anyhow::Result<()> {
        if self.unconfirmed {
            lock(&self.reporter.0.draft).heartbeat = true;
        }
        let Some(next) = self.reporter.next(&self.last) else { return Ok(()) };
        if let (None, Some(obstacle)) = (&self.last.obstacle, &next.obstacle) {
            tracing::warn!(obstacle, "batch is held up");
        }
        (self.last, self.unconfirmed) = (next, true);
        self.writes.inc();
        self.target.set_status(&self.last).await?;
        self.unconfirmed = false;
        Ok(())
    }

    /// The hub waits for the report in which a batch settles, so that one does not wait for its turn.
    fn settles(&self) -> bool {
        let draft = lock(&self.reporter.0.draft);
        draft.settled()
            && (!self.last.settled || self.last.observed_generation != draft.report.observed_generation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Usage;

    #[test]
    fn time_alone_is_no_news_and_usage_carries_on_over_a_restart() {
        let usage = Usage { stored_bytes: 10, byte_seconds: 5.0, transferred_bytes: 3, ..Usage::default() };
        let last = Report { sequence: 7, reported_at: now_ms() - 100_000, usage, ..Report::default() };
        let reporter = Reporter::new(last.clone());
        reporter.meter_journal(watch::channel(900).1);
        assert_eq!(reporter.next(&last), None);

        reporter.update(|report| report.obstacle = Some("https://store/key?signature=secret refused".into()));
        let next = reporter.next(&last).unwrap();
        assert_eq!((next.sequence, next.usage.transferred_bytes, next.usage.journal_bytes), (8, 3, 900));
        assert_eq!(next.obstacle.as_deref(), Some("https://store/key refused"));
        let seconds = (next.reported_at - last.reported_at) as f64 / 1000.0;
        assert!((next.usage.byte_seconds - (5.0 + 10.0 * seconds)).abs() < 1e-6);
    }

    #[test]
    fn a_batch_is_not_settled_while_released_data_remains() {
        let reporter = Reporter::new(Report::default());
        let (account, receiver) = watch::channel(Account { stored_bytes: 4, due: 1 });
        reporter.meter(&receiver);
        reporter.update(|report| report.settled = true);
        assert!(!reporter.next(&Report::default()).unwrap().settled);
        account.send_replace(Account::default());
        assert!(reporter.next(&Report::default()).unwrap().settled);
    }
}
