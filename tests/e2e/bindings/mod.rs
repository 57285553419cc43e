//! TaskBindings written by hand, so that the agent, its pods and the store are tested without a hub.

mod failures;
mod faults;
mod frame;
mod lanes;
mod orders;

use crate::harness::bindings::*;
