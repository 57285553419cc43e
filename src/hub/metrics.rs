//! What the hub exports to Prometheus.

use std::sync::atomic::{AtomicBool, Ordering};

use prometheus::{CounterVec, Opts, Registry, TextEncoder};

use super::statement::Statement;
use crate::model::Cost;

pub struct Metrics {
    registry: Registry,
    cost: CounterVec,
    exporting: AtomicBool,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let help = "Metered cost of all runs, deleted ones included. A copy counts where it was sent from.";
        let cost = CounterVec::new(
            Opts::new("stowage_cost_total", help),
            &["tenant", "datacenter", "provider", "kind"],
        )?;
        registry.register(Box::new(cost.clone()))?;
        Ok(Self { registry, cost, exporting: AtomicBool::new(false) })
    }

    /// Until this is called nothing is exported: a counter that is half restored would read as a reset.
    pub fn start_exporting(&self) {
        self.exporting.store(true, Ordering::Release);
    }

    pub fn text(&self) -> String {
        let families =
            if self.exporting.load(Ordering::Acquire) { self.registry.gather() } else { Vec::new() };
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }

    /// Counts the rise from one statement of a run to the next.
    pub fn count(&self, before: Option<&Statement>, after: &Statement) {
        let mut rises = std::collections::HashMap::<_, Cost>::new();
        for (sign, statement) in [(-1.0, before), (1.0, Some(after))] {
            for line in statement.iter().flat_map(|statement| &statement.lines) {
                let rise = rises.entry((&line.data_center, &line.provider)).or_default();
                *rise = rise.combine(line.cost, |rise, cost| rise + sign * cost);
            }
        }
        for ((data_center, provider), rise) in rises {
            for (kind, rise) in
                [("compute", rise.compute), ("transfer", rise.transfer), ("storage", rise.storage)]
            {
                let labels = [after.identity.namespace.as_str(), data_center, provider, kind];
                self.cost.with_label_values(&labels).inc_by(rise.max(0.0));
            }
        }
    }
}
