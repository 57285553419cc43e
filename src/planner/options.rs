//! How to plan, as opposed to what.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::WorkflowSpec;

/// Is told the share of the search that is done, from 0 to 1. Any thread may call it.
pub type Progress = Arc<dyn Fn(f64) + Send + Sync>;

/// The strategy and its settings. The same problem and options always give the same plan.
#[derive(Clone)]
pub struct Options {
    pub strategy: String,
    /// Values in place of the defaults of the strategy's parameters.
    pub parameters: BTreeMap<String, f64>,
    pub seed: u64,
    /// Scales the number of plans that `auto` tries. The default is 1.
    pub effort: f64,
    pub progress: Option<Progress>,
}

impl Default for Options {
    fn default() -> Self {
        Self { strategy: "auto".into(), parameters: BTreeMap::new(), seed: 0, effort: 1.0, progress: None }
    }
}

impl From<&WorkflowSpec> for Options {
    fn from(spec: &WorkflowSpec) -> Self {
        let defaults = Self::default();
        Self {
            strategy: spec.strategy.clone().unwrap_or(defaults.strategy),
            parameters: spec.strategy_parameters.clone(),
            seed: spec.seed.into(),
            ..defaults
        }
    }
}
