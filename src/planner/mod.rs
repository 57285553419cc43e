//! Decides where each task runs and where each dataset is copied.

mod options;
mod refusal;
mod start;

pub use options::{Options, Progress};
pub use refusal::{Missed, Refusal};
pub use start::{OpenLease, Running, Start};

use crate::model::{Plan, Problem};

/// Plans the work that remains after `start`.
pub fn plan(_problem: &Problem, _start: &Start, options: &Options) -> Result<Plan, Refusal> {
    Err(Refusal::BadOptions(format!("there is no strategy {:?}", options.strategy)))
}
