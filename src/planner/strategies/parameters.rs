//! The parameters that several searches have, each with the default of its own paper.

use super::Parameter;

pub const fn population(default: f64) -> Parameter {
    Parameter {
        name: "population",
        default,
        min: 2.0,
        max: 2000.0,
        summary: "Candidates in the swarm or generation",
    }
}

pub const fn iterations(default: f64) -> Parameter {
    Parameter { name: "iterations", default, min: 1.0, max: 100_000.0, summary: "Rounds of the search" }
}

pub const fn share(name: &'static str, default: f64, summary: &'static str) -> Parameter {
    Parameter { name, default, min: 0.0, max: 1.0, summary }
}

pub const fn crossover(default: f64) -> Parameter {
    share("crossover", default, "The chance that two parents are crossed")
}

pub const MUTATION: Parameter = share("mutation", 0.5, "The chance that a child has a gene redrawn");

pub const OWN_PULL: Parameter =
    Parameter { name: "c1", default: 2.0, min: 0.0, max: 4.0, summary: "The pull of a particle's own best" };

pub const SWARM_PULL: Parameter =
    Parameter { name: "c2", summary: "The pull of the swarm's best", ..OWN_PULL };
