//! What the hub exports to Prometheus.

use std::sync::atomic::{AtomicBool, Ordering};

use prometheus::{CounterVec, Opts, Registry, TextEncoder};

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

    /// Counts the rise from one metered cost to the next.
    pub fn spend(&self, tenant: &str, data_center: &str, provider: &str, before: Cost, after: Cost) {
        let rises = [
            ("compute", after.compute - before.compute),
            ("transfer", after.transfer - before.transfer),
            ("storage", after.storage - before.storage),
        ];
        for (kind, rise) in rises {
            self.cost.with_label_values(&[tenant, data_center, provider, kind]).inc_by(rise.max(0.0));
        }
    }
}
