//! The agent's own metrics. Cost and progress are the hub's.

use prometheus::{IntCounter, IntGauge, Registry, TextEncoder};

#[derive(Clone)]
pub struct Metrics {
    registry: Registry,
    pub live_batches: IntGauge,
    pub status_writes: IntCounter,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let live_batches =
            IntGauge::new("stowage_agent_live_batches", "Batches that the agent is working on.")?;
        let status_writes =
            IntCounter::new("stowage_agent_status_writes_total", "Writes of a batch's status.")?;
        let registry = Registry::new();
        registry.register(Box::new(live_batches.clone()))?;
        registry.register(Box::new(status_writes.clone()))?;
        Ok(Self { registry, live_batches, status_writes })
    }

    pub fn text(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}
