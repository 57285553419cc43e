//! The registry of strategies. A new one is a module with a `Strategy`, and a line in [`ALL`].

mod batches;
mod cwfs;
mod dcp;
#[cfg(test)]
mod examples;
mod ga;
mod grasp;
mod heft;
mod layout;
mod mapping;
mod parameters;
mod rnsga2;
mod search;
mod walk;

pub use layout::published_cost;

use itertools::Itertools;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::{Context, Options, Refusal};
use crate::model::Plan;

/// Every strategy, in the order in which they are listed to users.
pub const ALL: &[Strategy] = &[
    super::auto::STRATEGY,
    layout::TWO_STAGE,
    layout::PSO,
    cwfs::CWFS_IMPSO,
    cwfs::CWFS_GA,
    cwfs::PLAIN_IMPSO,
    cwfs::PLAIN_GA,
    rnsga2::STRATEGY,
    dcp::STRATEGY,
    batches::MYOPIC,
    batches::MIN_MIN,
    batches::MAX_MIN,
    heft::STRATEGY,
    grasp::STRATEGY,
    ga::STRATEGY,
];

/// A way to decide where tasks run and data goes.
pub struct Strategy {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// One line for users.
    pub summary: &'static str,
    pub parameters: &'static [Parameter],
    /// Fills a schedule and finishes it. The caller checks the goal.
    pub(super) plan: fn(&Context, &Settings) -> Result<Plan, Refusal>,
}

/// A number that users may set.
pub struct Parameter {
    pub name: &'static str,
    pub default: f64,
    pub min: f64,
    pub max: f64,
    /// One line for users.
    pub summary: &'static str,
}

/// The options of one planning, checked against its strategy.
pub struct Settings<'a> {
    pub strategy: &'static Strategy,
    pub options: &'a Options,
}

const MOST_EFFORT: f64 = 1000.0;

impl<'a> Settings<'a> {
    /// Refuses an unknown strategy or parameter, and a value out of range.
    pub fn new(options: &'a Options) -> Result<Self, Refusal> {
        let refuse = |message| Err(Refusal::BadOptions(message));
        let name = options.strategy.as_str();
        let Some(strategy) = ALL.iter().find(|known| known.name == name || known.aliases.contains(&name))
        else {
            let known = ALL.iter().map(|known| known.name).join(", ");
            return refuse(format!("there is no strategy {name:?}: choose from {known}"));
        };
        for (key, value) in &options.parameters {
            match strategy.parameters.iter().find(|parameter| parameter.name == key) {
                Some(Parameter { min, max, .. }) if !(min..=max).contains(&value) => {
                    return refuse(format!(
                        "parameter {key} of strategy {name} must be from {min} to {max}, not {value}"
                    ));
                }
                Some(_) => {}
                None => {
                    let known = strategy.parameters.iter().map(|parameter| parameter.name).join(", ");
                    let known = if known.is_empty() { "none" } else { &known };
                    return refuse(format!("strategy {name} has no parameter {key:?}: it has {known}"));
                }
            }
        }
        if !(0.0..=MOST_EFFORT).contains(&options.effort) {
            return refuse(format!("the effort must be from 0 to {MOST_EFFORT}, not {}", options.effort));
        }
        Ok(Self { strategy, options })
    }

    /// The value of one of the strategy's parameters.
    pub fn get(&self, parameter: &Parameter) -> f64 {
        self.options.parameters.get(parameter.name).copied().unwrap_or(parameter.default)
    }

    /// The value of a parameter that counts something.
    pub fn count(&self, parameter: &Parameter) -> usize {
        self.get(parameter).round() as usize
    }

    /// Random numbers that depend on the seed and on `stream` alone.
    pub fn rng(&self, stream: u64) -> Pcg64Mcg {
        Pcg64Mcg::seed_from_u64(self.options.seed ^ stream.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    /// Tells the caller what share of the search is done.
    pub fn report(&self, done: f64) {
        if let Some(progress) = &self.options.progress {
            progress(done);
        }
    }
}
