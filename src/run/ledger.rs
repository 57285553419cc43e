//! Prices what the agents report, with the function that prices plans.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Run;
use super::batch::{Slot, Work};
use crate::model::{Cost, Pool};

/// Between two pods on one node, this many pod starts are no reason to call the lease ended.
pub(super) const JOINED_POD_STARTS: f64 = 5.0;

/// What a run has cost at each site. A copy is charged to the site that sends it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// Never falls, so that it can feed a counter.
    pub sites: Vec<Cost>,
    /// What keeps past usage at the prices that held at the time.
    corrections: Vec<Cost>,
}

impl Ledger {
    pub fn total(&self) -> Cost {
        self.sites.iter().copied().sum()
    }

    /// The cost at each site, given all usage at today's prices.
    fn raised_to(&self, prices: Vec<Cost>) -> Vec<Cost> {
        let at = |costs: &[Cost], site: usize| costs.get(site).copied().unwrap_or_default();
        let raise =
            |(site, price)| at(&self.sites, site).combine(price + at(&self.corrections, site), f64::max);
        prices.into_iter().enumerate().map(raise).collect()
    }

    /// Notes that the usage so far, which cost `before`, would cost `after` at the new prices.
    pub fn reprice(&mut self, before: &[Cost], after: &[Cost]) {
        self.corrections.resize(before.len(), Cost::default());
        for ((correction, before), after) in self.corrections.iter_mut().zip(before).zip(after) {
            *correction += before.combine(*after, |before, after| before - after);
        }
    }
}

/// The use of one node by one instance.
pub(super) struct Tenancy {
    pub slot: Slot,
    /// The length of each lease in seconds, start-up and idle time included, oldest first.
    pub leases: Vec<f64>,
    /// The seconds in which it had pods.
    covered: f64,
    /// Whether the instance may still have pods.
    pub open: bool,
}

impl Tenancy {
    /// The leases that are billed whatever is still reported. A late report can join two, so until none can come
    /// this is the least that they may amount to.
    pub fn certain(&self, pool: &Pool) -> Vec<f64> {
        if self.open { vec![self.covered + pool.startup + pool.idle] } else { self.leases.clone() }
    }
}

impl Run {
    pub(super) fn meter(&mut self) {
        self.record.ledger.sites = self.record.ledger.raised_to(self.usage_prices());
    }

    /// What the run would cost if everything stopped now.
    pub(super) fn owed(&self) -> Cost {
        self.record.ledger.raised_to(self.prices(|tenancy, _| tenancy.leases.clone())).into_iter().sum()
    }

    /// What has been metered at each site.
    pub fn costs(&self) -> &[Cost] {
        &self.record.ledger.sites
    }

    /// All usage so far at today's prices, by site.
    pub(super) fn usage_prices(&self) -> Vec<Cost> {
        self.prices(Tenancy::certain)
    }

    fn prices(&self, leases: impl Fn(&Tenancy, &Pool) -> Vec<f64>) -> Vec<Cost> {
        let mut costs = vec![Cost::default(); self.problem.sites.len()];
        for batch in self.record.batches.iter().filter(|batch| batch.owns_its_data()) {
            let usage = &batch.report.usage;
            costs[batch.site].storage += self.problem.storage_price(batch.site, usage.byte_seconds);
            if let Work::Copy { from } = batch.work {
                costs[from].transfer += self.problem.copy_price(from, batch.site, usage.transferred_bytes);
            }
        }
        for tenancy in self.tenancies() {
            let pool = &self.problem.pools[tenancy.slot.0];
            costs[pool.site].compute +=
                leases(&tenancy, pool).into_iter().map(|it| pool.price(it)).sum::<f64>();
        }
        costs
    }

    pub(super) fn tenancies(&self) -> Vec<Tenancy> {
        let mut spans = BTreeMap::<(Slot, &str), Vec<(i64, i64)>>::new();
        let mut open = rustc_hash::FxHashSet::default();
        for batch in &self.record.batches {
            let Some(placement) = batch.pods() else { continue };
            // The first plan may go on with the instance on which an image was looked up.
            if batch.may_have_pods() || !(self.record.has_started() || self.record.outcome.is_some()) {
                open.insert(placement.slot);
            }
            for span in &batch.report.usage.spans {
                spans
                    .entry((placement.slot, &span.node))
                    .or_default()
                    .push((span.start, span.end.max(span.start)));
            }
        }
        let tenancies = spans.into_iter().map(|((slot, _), mut spans)| {
            spans.sort_unstable();
            let pool = &self.problem.pools[slot.0];
            let margins = pool.startup + pool.idle;
            let leases = joined(&spans, margins + JOINED_POD_STARTS * self.policy.pod_start);
            Tenancy {
                slot,
                leases: leases.into_iter().map(|length| length + margins).collect(),
                covered: joined(&spans, 0.0).into_iter().sum(),
                open: open.contains(&slot),
            }
        });
        tenancies.collect()
    }
}

/// The lengths in seconds of sorted spans, once those less than `gap` seconds apart are joined.
fn joined(spans: &[(i64, i64)], gap: f64) -> Vec<f64> {
    use itertools::Itertools;
    // A millisecond is lost in reporting each end.
    let near = |end: i64, start: i64| start <= end || (start - end + 2) as f64 <= gap * 1e3;
    let spans = spans
        .iter()
        .copied()
        .coalesce(|a, b| if near(a.1, b.0) { Ok((a.0, a.1.max(b.1))) } else { Err((a, b)) });
    spans.map(|(start, end)| (end - start) as f64 / 1e3).collect()
}
