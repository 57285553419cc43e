//! Why there is no plan.

use std::fmt;

use crate::api::Duration;
use crate::model::{EPSILON, Plan, Problem};

/// The reason that a problem gets no plan.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    /// The strategy, one of its parameters or the effort is unknown or out of range.
    #[error("{0}")]
    BadOptions(String),
    /// No plan was found that obeys the rules, whatever the goal.
    #[error("{0}")]
    Impossible(String),
    /// Plans exist, but none that was found meets the goal.
    #[error("{limit}{}", if .nearest.guessed_share > 0.0 { GUESSES } else { "" })]
    GoalMissed {
        limit: Missed,
        /// The plan that comes closest. It obeys every other rule.
        nearest: Box<Plan>,
    },
}

const GUESSES: &str = "; it rests on defaults for sizes or runtimes that were left out";

/// A limit of the goal, and the nearest value that a plan reached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Missed {
    Deadline {
        limit: f64,
        reached: f64,
    },
    /// `reached` includes what was already spent.
    Budget {
        limit: f64,
        reached: f64,
    },
    Reliability {
        limit: f64,
        reached: f64,
    },
}

impl Missed {
    /// The first limit of the goal that `plan` breaks, after `spent` has been paid.
    pub fn by(plan: &Plan, problem: &Problem, spent: f64) -> Option<Self> {
        let goal = problem.goal;
        let deadline = goal.deadline.map(Duration::seconds).filter(|limit| plan.makespan > limit + EPSILON);
        let budget = goal.budget.filter(|&limit| spent + plan.cost.total() > limit);
        let reliability = goal.reliability.filter(|&limit| plan.reliability < limit);
        (deadline.map(|limit| Self::Deadline { limit, reached: plan.makespan }))
            .or(reliability.map(|limit| Self::Reliability { limit, reached: plan.reliability }))
            .or(budget.map(|limit| Self::Budget { limit, reached: spent + plan.cost.total() }))
    }
}

impl fmt::Display for Missed {
    /// Nearest values are rounded so that they would be met if written into the goal.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Deadline { limit, reached } => {
                let steps = if reached < 60.0 { 1e3 } else { 1.0 };
                let (limit, reached) =
                    (Duration::rounded(limit), Duration::rounded((reached * steps).ceil() / steps));
                write!(f, "goal.deadline of {limit} cannot be met: the nearest plan takes {reached}")
            }
            Self::Budget { limit, reached } => {
                let reached = (reached * 1e6).ceil() / 1e6;
                write!(f, "goal.budget of {limit} cannot be met: the nearest plan costs {reached}")
            }
            Self::Reliability { limit, reached } => {
                let reached = (reached * 1e9).floor() / 1e9;
                write!(f, "goal.reliability of {limit} cannot be met: the nearest plan reaches {reached}")
            }
        }
    }
}
