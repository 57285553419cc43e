//! Stowage runs workflows whose data lies in several clouds, for the least money within their deadline.
//!
//! Imports point one way: `api ← model ← planner ← run ← hub`, `api ← formats` and
//! `storage ← agent, worker`, with `cli` on top. `model`, `planner` and `run` are pure: they have no
//! client, no clock and no unseeded randomness.

pub mod agent;
pub mod api;
pub mod cli;
pub mod exchange;
pub mod formats;
pub mod hub;
pub mod model;
pub mod planner;
pub mod run;
pub mod service;
pub mod storage;
pub mod worker;
