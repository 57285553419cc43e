//! The model, the planner and the simulator, tested through their public interfaces.

mod check;
mod choices;
mod properties;
mod random;
mod refusals;
mod scenario;
