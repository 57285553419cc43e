//! What the hub exports to Prometheus.
//!
//! Counters are sums of stored statements, so a new leader carries on from the same values. Gauges are read at each
//! scrape, and only live Workflows have series of their own.

mod catalogue;
mod standing;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use itertools::Itertools;
use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, TextEncoder, proto};

pub use catalogue::{Definition, Kind, Metric, Sample, Series};
pub use standing::Standing;

use super::fleet::Health;
use super::{Hub, lock};
use crate::run::Identity;
use crate::service::now_ms;

/// `increase()` misses what a series has at its first sample. So a new counter is 0 in this many scrapes, one for
/// each server of a pair, unless they take longer than this many milliseconds to come.
const SCRAPES_AT_ZERO: u32 = 2;
const LONGEST_AT_ZERO: i64 = 120_000;
/// A new hub adds up the same statements in another order. Prometheus would take a fall in the last bit for a reset,
/// and count the whole sum again, so counters are rounded to this many digits.
const DIGITS: usize = 9;

type Gauges = Box<dyn Fn() -> Vec<Sample> + Send + Sync>;

pub struct Metrics {
    counters: Mutex<BTreeMap<Series, Counter>>,
    histograms: BTreeMap<Metric, Histogram>,
    /// By namespace and name.
    workflows: Mutex<HashMap<(String, String), Arc<Standing>>>,
    gauges: OnceLock<Gauges>,
}

struct Counter {
    sum: f64,
    /// What is exported, as the sum can dip while a statement is replaced.
    peak: f64,
    scrapes_at_zero: u32,
    born: i64,
}

impl Counter {
    fn scrape(&mut self, now: i64) -> f64 {
        let is_new = self.scrapes_at_zero > 0 && now < self.born + LONGEST_AT_ZERO;
        self.scrapes_at_zero = if is_new { self.scrapes_at_zero - 1 } else { 0 };
        if is_new { 0.0 } else { format!("{:.*e}", DIGITS - 1, self.peak).parse().unwrap_or(self.peak) }
    }
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let mut histograms = BTreeMap::new();
        for &metric in Metric::ALL {
            if let Definition { kind: Kind::Histogram, name, help, .. } = metric.definition() {
                let buckets = prometheus::exponential_buckets(0.000_25, 2.0, 21)?;
                histograms
                    .insert(metric, Histogram::with_opts(HistogramOpts::new(name, help).buckets(buckets))?);
            }
        }
        Ok(Self {
            histograms,
            counters: Mutex::default(),
            workflows: Mutex::default(),
            gauges: OnceLock::new(),
        })
    }

    /// Until this is called nothing is exported: a counter that is half restored would read as a reset.
    pub fn start_exporting(&self, gauges: impl Fn() -> Vec<Sample> + Send + Sync + 'static) {
        self.gauges.get_or_init(|| Box::new(gauges));
    }

    /// Counts the rise from one set of a run's totals to the next.
    pub fn count(&self, before: &BTreeMap<Series, f64>, after: BTreeMap<Series, f64>) {
        let scrapes_at_zero = self.gauges.get().map_or(0, |_| SCRAPES_AT_ZERO);
        let (mut counters, born) = (lock(&self.counters), now_ms());
        for (series, value) in after {
            let rise = value - before.get(&series).unwrap_or(&0.0);
            let counter =
                counters.entry(series).or_insert(Counter { sum: 0.0, peak: 0.0, scrapes_at_zero, born });
            counter.sum += rise;
            counter.peak = counter.peak.max(counter.sum);
        }
    }

    pub fn observe(&self, metric: Metric, took: Duration) {
        self.histograms[&metric].observe(took.as_secs_f64());
    }

    pub async fn time<T>(&self, metric: Metric, work: impl Future<Output = T>) -> T {
        let _timer = self.histograms[&metric].start_timer();
        work.await
    }

    pub fn show(&self, standing: Standing) {
        let Identity { namespace, name, .. } = &standing.identity;
        lock(&self.workflows).insert((namespace.clone(), name.clone()), Arc::new(standing));
    }

    /// For a run whose Workflow is gone. It only adds to the DataCenters' gauges, and leaves its name to another.
    pub fn show_deleted(&self, mut standing: Standing) {
        self.hide(&standing.identity);
        (standing.is_deleted, standing.identity.name) = (true, standing.identity.run.clone());
        self.show(standing);
    }

    /// Drops the gauges of a run that is deleted.
    pub fn hide(&self, identity: &Identity) {
        let mut workflows = lock(&self.workflows);
        for key in [&identity.name, &identity.run].map(|name| (identity.namespace.clone(), name.clone())) {
            if workflows.get(&key).is_some_and(|shown| shown.identity.run == identity.run) {
                workflows.remove(&key);
            }
        }
    }

    /// Forgets the runs that ended a while ago.
    pub fn prune(&self, now: i64) {
        lock(&self.workflows).retain(|_, standing| standing.matters(now));
    }

    /// Answers a scrape at `now`, in Unix milliseconds.
    pub fn text(&self, now: i64) -> String {
        let Some(gauges) = self.gauges.get() else { return String::new() };
        let mut samples = gauges();
        let standings = lock(&self.workflows).values().cloned().collect_vec();
        for standing in standings {
            standing.sample(now, &mut samples);
        }
        samples.extend(lock(&self.counters).iter_mut().map(|(series, it)| (series.clone(), it.scrape(now))));

        let mut by_metric = BTreeMap::<_, Vec<_>>::new();
        for (Series(metric, labels), value) in samples {
            by_metric.entry(metric).or_default().push(row(metric, labels, value));
        }
        let families = by_metric.into_iter().map(|(metric, rows)| family(metric, rows));
        let families = families.chain(self.histograms.values().flat_map(Histogram::collect)).collect_vec();
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }
}

impl Hub {
    /// The gauges that belong to no one Workflow.
    pub(super) fn gauges(&self) -> Vec<Sample> {
        let mut samples = self.budgets.gauges();
        samples.push((Metric::Leader.of(&[]), 1.0));
        let (journals, mut datasets) = (self.accounts.journal_bytes(), HashMap::<String, u64>::new());
        for (site, bytes) in lock(&self.metrics.workflows).values().flat_map(|it| &it.stored_bytes) {
            *datasets.entry(site.clone()).or_default() += bytes;
        }
        let fleet = self.fleet.borrow().clone();
        for (name, site) in fleet.iter().flat_map(|fleet| &fleet.sites) {
            samples.push((Metric::Ready.of(&[name]), f64::from(site.health == Health::Ready)));
            for (content, bytes) in [("datasets", &datasets), ("journals", &journals)] {
                samples
                    .push((Metric::StoredBytes.of(&[name, content]), *bytes.get(name).unwrap_or(&0) as f64));
            }
        }
        samples
    }
}

fn row(metric: Metric, values: Vec<String>, value: f64) -> proto::Metric {
    let Definition { kind, labels, .. } = metric.definition();
    let pairs = labels.iter().zip(values).map(|(&name, value)| {
        let mut pair = proto::LabelPair::default();
        pair.set_name(name.to_owned());
        pair.set_value(value);
        pair
    });
    let mut row = proto::Metric::from_label(pairs.collect());
    if kind == Kind::Counter {
        let mut counter = proto::Counter::default();
        counter.set_value(value);
        row.set_counter(counter);
    } else {
        let mut gauge = proto::Gauge::default();
        gauge.set_value(value);
        row.set_gauge(gauge);
    }
    row
}

fn family(metric: Metric, rows: Vec<proto::Metric>) -> proto::MetricFamily {
    let (Definition { kind, name, help, .. }, mut family) =
        (metric.definition(), proto::MetricFamily::default());
    family.set_name(name.to_owned());
    family.set_help(help.to_owned());
    family.set_field_type(if kind == Kind::Counter {
        proto::MetricType::COUNTER
    } else {
        proto::MetricType::GAUGE
    });
    family.set_metric(rows);
    family
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(metrics: &Metrics, tenant: &str) {
        metrics.count(&BTreeMap::new(), [(Metric::Runs.of(&[tenant, "Failed"]), 3.0)].into());
    }

    fn scrape(metrics: &Metrics, now: i64) -> Vec<String> {
        let text = metrics.text(now);
        let rows = text.lines().filter(|line| line.starts_with("stowage_runs_total"));
        rows.map(|row| row.rsplit(' ').next().unwrap().to_owned()).collect()
    }

    #[test]
    fn a_new_counter_starts_at_zero_and_a_restored_one_does_not() {
        let metrics = Metrics::new().unwrap();
        count(&metrics, "a-restored");
        assert_eq!(metrics.text(now_ms()), "");
        metrics.start_exporting(Vec::new);
        count(&metrics, "b-new");
        assert_eq!([(); 3].map(|()| scrape(&metrics, now_ms())), [["3", "0"], ["3", "0"], ["3", "3"]]);

        count(&metrics, "c-long-unscraped");
        assert_eq!(scrape(&metrics, now_ms() + LONGEST_AT_ZERO), ["3", "3", "3"]);
    }

    #[test]
    fn a_restart_lowers_no_counter_whatever_steps_led_to_it() {
        let exported = |steps: &[(f64, f64)]| {
            let metrics = Metrics::new().unwrap();
            let totals = |value| BTreeMap::from([(Metric::Runs.of(&["a", "Failed"]), value)]);
            steps.iter().for_each(|&(before, after)| metrics.count(&totals(before), totals(after)));
            metrics.start_exporting(Vec::new);
            scrape(&metrics, now_ms())
        };
        assert_eq!(
            exported(&[(0.0, 0.1), (0.0, 0.2), (0.0, 0.3)]),
            exported(&[(0.0, 0.3), (0.0, 0.2), (0.0, 0.1)])
        );
        assert_eq!(exported(&[(0.0, 2.0), (2.0, 1.0)]), ["2"]);
        assert_eq!(exported(&[(0.0, 2.0), (2.0, 1.0), (1.0, 3.0)]), ["3"]);
    }
}
