//! One run's cost by day and DataCenter, small enough to be read without its record.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::model::Cost;
use crate::run::{Identity, Run};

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

impl Statement {
    pub fn new(identity: Identity) -> Self {
        Self { format: FORMAT, identity, labels: BTreeMap::new(), over: false, lines: Vec::new() }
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

    /// Books to `today` what the run has cost beyond the lines so far.
    pub fn follow(&mut self, run: &Run, today: Date) {
        self.over = run.is_over();
        for (site, &metered) in run.problem().sites.iter().zip(run.costs()) {
            let lines = self.lines.iter().filter(|line| line.data_center == site.name);
            let cost = metered.combine(lines.map(|line| line.cost).sum(), |metered, booked| {
                if metered - booked > ROUNDING * metered { metered - booked } else { 0.0 }
            });
            if cost.total() > 0.0 {
                let (data_center, provider) = (site.name.clone(), site.provider.clone());
                self.book([Line { day: today, data_center, provider, cost }]);
            }
        }
    }

    /// Adds another run's cost to this statement.
    pub fn absorb(&mut self, other: Self) {
        self.book(other.lines);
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
