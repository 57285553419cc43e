//! The logic of a run, against simulated sites. `HISTORIES=10000` plays more than the default thousand.

mod budgets;
mod edits;
mod growth;
mod histories;
mod scenario;
mod trials;
