//! The model, the planner and the simulator, tested through their public interfaces.

mod check;
mod random;
