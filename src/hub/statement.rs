//! One run's cost by day and DataCenter, small enough to be read without its record.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::metrics::{Metric, Sample, Series};
use crate::api::Phase;
use crate::model::Cost;
use crate::run::{Identity, Run, Usage};

const FORMAT: u32 = 1;
const MOST_LABELS: usize = 32;
/// Beyond this, the oldest days are merged into months, and then the oldest months into years.
const MOST_LINES: usize = 400;
/// A smaller share of a sum is the error of adding it up in another order.
const ROUNDING: f64 = 1e-12;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    format: u32,
    /// The name is empty in a statement that sums up many old runs of a namespace.
    #[serde(flatten)]
    pub identity: Identity,
    /// The Workflow's, as last seen.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Whether nothing is left to do or to meter.
    pub over: bool,
    /// Oldest first.
    pub lines: Vec<Line>,
    /// What the run adds to the counters, besides its cost.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tallies: Vec<Sample>,
    /// By DataCenter.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    journals: BTreeMap<String, Journal>,
}

/// What an ended run keeps at a site until it is deleted. Its cost follows from the time, so nothing has to be
/// written while it lies there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Journal {
    provider: String,
    bytes: u64,
    price_per_second: f64,
    /// What the lines hold of it, and up to when, in Unix milliseconds.
    booked: f64,
    until: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Line {
    /// The day in UTC on which it was metered. A merged line has the first day of its month or year.
    #[serde(default)]
    pub day: Date,
    pub data_center: String,
    pub provider: String,
    #[serde(flatten)]
    pub cost: Cost,
}

/// The day in UTC.
pub fn day_of(unix_millis: i64) -> Date {
    TimeZone::UTC.to_datetime(jiff::Timestamp::from_millisecond(unix_millis).unwrap_or_default()).date()
}

/// When the month after that of this time begins.
fn next_month(unix_millis: i64) -> i64 {
    let first = day_of(unix_millis).last_of_month().tomorrow().and_then(|day| day.to_zoned(TimeZone::UTC));
    first.map_or(i64::MAX, |first| first.timestamp().as_millisecond())
}

impl Statement {
    pub fn new(identity: Identity) -> Self {
        Self {
            format: FORMAT,
            identity,
            labels: BTreeMap::new(),
            over: false,
            lines: Vec::new(),
            tallies: Vec::new(),
            journals: BTreeMap::new(),
        }
    }

    pub fn parse(json: &str) -> anyhow::Result<Self> {
        let statement: Self = serde_json::from_str(json)?;
        anyhow::ensure!(
            statement.format <= FORMAT,
            "it has format {}, and this release reads up to {FORMAT}",
            statement.format
        );
        Ok(statement)
    }

    pub fn set_labels(&mut self, labels: &BTreeMap<String, String>) {
        self.labels = labels.clone().into_iter().take(MOST_LABELS).collect();
    }

    pub fn total(&self) -> f64 {
        self.total_since(Date::MIN)
    }

    pub fn total_since(&self, day: Date) -> f64 {
        self.lines.iter().filter(|line| line.day >= day).map(|line| line.cost.total()).sum()
    }

    /// What the run adds to each counter.
    pub fn counters(&self) -> BTreeMap<Series, f64> {
        let mut counters: BTreeMap<_, _> = self.tallies.iter().cloned().collect();
        for Line { data_center, provider, cost, .. } in &self.lines {
            for (kind, amount) in
                [("compute", cost.compute), ("transfer", cost.transfer), ("storage", cost.storage)]
            {
                let series = Metric::Cost.of(&[&self.identity.namespace, data_center, provider, kind]);
                *counters.entry(series).or_default() += amount;
            }
        }
        counters
    }

    /// The size of each journal that is being metered, by DataCenter.
    pub fn journal_bytes(&self) -> impl Iterator<Item = (&String, u64)> {
        self.journals.iter().map(|(site, journal)| (site, journal.bytes)).filter(|&(_, bytes)| bytes > 0)
    }

    /// Books what the run has cost and used beyond what the statement has. `now` is in Unix milliseconds.
    pub fn follow(&mut self, run: &Run, usage: &Usage, now: i64) {
        self.over = run.is_over();
        for (site, &metered) in run.problem().sites.iter().zip(run.costs()) {
            let lines = self.lines.iter().filter(|line| line.data_center == site.name);
            let mut booked: Cost = lines.map(|line| line.cost).sum();
            booked.storage -= self.journals.get(&site.name).map_or(0.0, |journal| journal.booked);
            let noise = ROUNDING * metered.total();
            let cost = metered.combine(booked, |metered, booked| match metered - booked {
                rise if rise > noise => rise,
                _ => 0.0,
            });
            if cost.total() > 0.0 {
                let (data_center, provider) = (site.name.clone(), site.provider.clone());
                self.book([Line { day: day_of(now), data_center, provider, cost }]);
            }
        }
        self.follow_tallies(run, usage);
        self.follow_journals(run, usage, now);
    }

    fn follow_tallies(&mut self, run: &Run, usage: &Usage) {
        let (problem, record, tenant) = (run.problem(), run.record(), &self.identity.namespace);
        let mut tallies: BTreeMap<_, _> = self.tallies.drain(..).collect();
        for (&(from, to), &bytes) in &usage.copied_bytes {
            let link = [problem.sites[from].name.as_str(), &problem.sites[to].name];
            let counted = tallies.entry(Metric::LinkBytes.of(&link)).or_default();
            let rise = bytes.saturating_sub(*counted as u64);
            *counted += rise as f64;
            *tallies.entry(Metric::LinkCost.of(&link)).or_default() += problem.copy_price(from, to, rise);
        }
        let mut raise = |series, value: f64| {
            let tally = tallies.entry(series).or_default();
            *tally = value.max(*tally);
        };
        for (site, used) in problem.sites.iter().zip(&usage.sites) {
            if used.paid_core_seconds > 0.0 {
                raise(Metric::PaidCores.of(&[&site.name]), used.paid_core_seconds);
                raise(Metric::UsedCores.of(&[&site.name]), used.used_core_seconds);
            }
            for (reason, &count) in &used.retries {
                raise(Metric::Retries.of(&[&site.name, reason]), count.into());
            }
        }
        if let Some(outcome) = record.outcome.as_ref().filter(|_| record.has_started()) {
            raise(Metric::Runs.of(&[tenant, &format!("{:?}", outcome.phase)]), 1.0);
            if let Some(plans) = record.comparison.filter(|_| outcome.phase == Phase::Succeeded) {
                raise(Metric::ComparedCost.of(&[tenant, "chosen"]), plans.chosen);
                raise(Metric::ComparedCost.of(&[tenant, "single_datacenter"]), plans.single_site);
            }
        }
        self.tallies = tallies.into_iter().collect();
    }

    fn follow_journals(&mut self, run: &Run, usage: &Usage, now: i64) {
        let has_ended = run.record().outcome.as_ref().is_some_and(|outcome| outcome.final_at.is_some());
        for (id, (site, used)) in run.problem().sites.iter().zip(&usage.sites).enumerate() {
            let bytes = if has_ended { used.journal_bytes } else { 0 };
            if bytes != self.journals.get(&site.name).map_or(0, |journal| journal.bytes) {
                self.accrue(now);
                let journal = self.journals.entry(site.name.clone()).or_default();
                (journal.provider, journal.bytes, journal.until) = (site.provider.clone(), bytes, now);
                journal.price_per_second = run.problem().storage_price(id, bytes as f64);
            }
        }
    }

    /// Books what the journals have cost up to `now`, in at most one new line for each month and DataCenter.
    pub fn accrue(&mut self, now: i64) {
        let mut lines = Vec::new();
        for (site, journal) in self.journals.iter_mut().filter(|(_, it)| it.price_per_second > 0.0) {
            while journal.until < now {
                let (month, end) =
                    (day_of(journal.until).first_of_month(), next_month(journal.until).min(now));
                let storage = journal.price_per_second * (end - journal.until) as f64 / 1e3;
                (journal.until, journal.booked) = (end, journal.booked + storage);
                lines.push(Line {
                    day: self
                        .lines
                        .last()
                        .map_or(day_of(self.identity.admitted_at), |line| line.day)
                        .max(month),
                    data_center: site.clone(),
                    provider: journal.provider.clone(),
                    cost: Cost { storage, ..Cost::default() },
                });
            }
        }
        self.book(lines);
    }

    /// The last form of the statement, for a run that is deleted at `now`.
    pub fn closed(mut self, now: i64) -> Self {
        self.accrue(now);
        Self { over: true, journals: BTreeMap::new(), ..self }
    }

    /// Adds another run's cost and usage to this statement.
    pub fn absorb(&mut self, other: Self) {
        self.book(other.lines);
        let mut tallies = BTreeMap::<_, f64>::new();
        for (series, value) in self.tallies.drain(..).chain(other.tallies) {
            *tallies.entry(series).or_default() += value;
        }
        self.tallies = tallies.into_iter().collect();
    }

    fn book(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.lines.extend(lines);
        self.merge();
        for first_day in [Date::first_of_month, Date::first_of_year] {
            // The newest month is never merged into its year, as the monthly budget counts it.
            let month = self.lines.last().map(|line| line.day.first_of_month()).unwrap_or_default();
            let can_merge = |day: Date| first_day(day) != day && (day < month || first_day(day) == month);
            while self.lines.len() > MOST_LINES
                && let Some(oldest) = self.lines.iter().map(|line| line.day).find(|&day| can_merge(day))
            {
                let merged = self.lines.iter_mut().filter(|line| can_merge(line.day));
                merged
                    .filter(|line| first_day(line.day) == first_day(oldest))
                    .for_each(|line| line.day = first_day(oldest));
                self.merge();
            }
        }
    }

    fn merge(&mut self) {
        let key = |line: &Line| (line.day, line.data_center.clone(), line.provider.clone());
        self.lines.sort_by_cached_key(key);
        self.lines.dedup_by(|later, earlier| {
            let same = key(later) == key(earlier);
            if same {
                earlier.cost += later.cost;
            }
            same
        });
    }
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;
    use jiff::civil::date;

    use super::*;

    fn noon(day: Date) -> i64 {
        day.at(12, 0, 0, 0).to_zoned(TimeZone::UTC).unwrap().timestamp().as_millisecond()
    }

    #[test]
    fn years_of_spending_stay_bounded_and_keep_the_total_and_the_last_month() {
        let mut statement = Statement::new(Identity::default());
        for day in date(2024, 1, 20).series(1.day()).take_while(|&day| day <= date(2027, 1, 15)) {
            let cost = Cost { compute: 1.0, ..Cost::default() };
            statement.book((0..15).map(|site| Line {
                day,
                data_center: site.to_string(),
                provider: "p".into(),
                cost,
            }));
            assert!(statement.lines.len() <= MOST_LINES);
            let days = if day < date(2024, 2, 1) { day.day() - 19 } else { day.day() };
            assert_eq!(statement.total_since(day.first_of_month()), 15.0 * f64::from(days), "{day}");
        }
        assert_eq!(statement.total(), 15.0 * 1092.0);
    }

    #[test]
    fn a_journal_costs_each_month_its_share_however_often_it_is_booked() {
        let (ended, deleted) = (noon(date(2027, 1, 30)), noon(date(2027, 3, 2)));
        let mut once = Statement::new(Identity { admitted_at: ended, ..Identity::default() });
        let journal = Journal { bytes: 1, price_per_second: 1.0, until: ended, ..Journal::default() };
        once.journals.insert("east".into(), journal);
        let mut hourly = once.clone();
        (ended..deleted).step_by(3_600_000).for_each(|now| hourly.accrue(now));

        let mut once = once.closed(deleted);
        assert_eq!(once, hourly.closed(deleted));
        once.accrue(deleted + 1000);
        let days: Vec<_> = once.lines.iter().map(|line| (line.day, line.cost.storage / 86400.0)).collect();
        assert_eq!(days, [(date(2027, 1, 30), 1.5), (date(2027, 2, 1), 28.0), (date(2027, 3, 1), 1.5)]);
    }
}
