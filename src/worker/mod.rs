//! What runs inside a task's pod.
//!
//! ```text
//! agent ◀─ stream ─▶ stager ◀─ lane ─▶ runner ─▶ task     one runner in each lane
//!                      └─ signed URLs ─▶ store
//! ```
//!
//! The agent decides what runs where, and what counts. The stager moves data and keeps its lanes busy. The
//! runner starts processes in the user's container. Trust falls in that order.

pub mod lane;
pub mod layout;
pub mod runner;
pub mod stager;
pub mod stream;

pub use lane::{LOG_TAIL, Program};
