//! Stowage as installed in the sandbox, through kubectl, Helm, S3 and Prometheus.
//!
//! `make test-e2e` starts a sandbox for these tests. To use one that is up:
//! `. .sandbox/env; cargo test --release --test e2e`.

pub mod harness;

mod authoring;
mod bindings;
mod budgets;
mod check;
mod cli;
mod containers;
mod data;
mod demo;
mod examples;
mod failures;
mod fanout;
mod install;
mod join;
mod manual;
mod metrics;
mod obstacles;
mod rbac;
mod refusals;
mod restarts;
mod reuse;
mod runs;
mod schema;
mod sharing;
mod strategies;
mod trust;
