//! The slow fault tests, on real clusters.
//!
//! `make chaos` starts a sandbox for them. To use one that is up:
//! `. .sandbox/env; cargo test --release --test chaos -- --nocapture`.

#[path = "../e2e/harness/mod.rs"]
pub mod harness;
#[path = "../dataplane/proxy.rs"]
pub mod proxy;

mod agents;
mod havoc;
mod leader;
mod outages;
mod sizes;
mod storm;
mod upgrade;
