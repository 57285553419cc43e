//! Decides where each task runs and where each dataset is copied.
//!
//! A [`strategies::Strategy`] only decides. The one [`builder::Schedule`] times its decisions by the rules of
//! the model, and the model's price function prices them.

mod auto;
mod bound;
pub mod builder;
mod context;
mod eligibility;
mod frontier;
mod options;
mod paths;
mod refusal;
pub mod slots;
mod start;
pub mod strategies;

pub use context::Context;
pub use frontier::frontier;
pub use options::{Options, Progress};
pub use refusal::{Missed, Refusal};
pub use start::{OpenLease, Running, Start};

use self::strategies::Settings;
use crate::api::Objective;
use crate::model::{Plan, Problem};

/// Plans the work that remains after `start`.
pub fn plan(problem: &Problem, start: &Start, options: &Options) -> Result<Plan, Refusal> {
    let settings = Settings::new(options)?;
    let cx = Context::new(problem, start)?;
    let mut plan = match cx.tasks.is_empty() {
        true => deliver(&cx)?,
        false => (settings.strategy.plan)(&cx, &settings)?,
    };
    plan.guessed_share = plan.share_of_guesses(problem, start.now);
    plan.lower_bound = match problem.goal.minimize {
        Objective::Cost => cx.cost_bound(),
        Objective::Time => cx.makespan_bound(),
    };
    match Missed::by(&plan, problem, start.spent) {
        Some(limit) => Err(Refusal::GoalMissed { limit, nearest: Box::new(plan) }),
        None => Ok(plan),
    }
}

/// With no task left to place, only results remain to be copied.
fn deliver(cx: &Context) -> Result<Plan, Refusal> {
    let mut schedule = builder::Schedule::new(cx, None);
    schedule.routes_mut().fill(builder::Route { way: builder::Way::Cheapest, home: None });
    schedule.finish()
}
