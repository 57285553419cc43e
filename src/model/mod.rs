//! What is planned and what a plan is: the validated [`Problem`], the [`Plan`], prices and reliability.
//!
//! Everything here is indexed by integers. Times are seconds since the Workflow was admitted, sizes are
//! bytes, and CPUs are thousandths.

mod cloud;
mod expand;
mod graph;
mod invalid;
pub mod location;
mod measured;
mod named;
mod placement;
mod plan;
mod price;
mod problem;
mod reliability;
mod site_set;
mod stores;
mod task_spec;
mod timeline;
pub mod words;

pub use cloud::{BYTES_PER_MEGABIT, Link, Pool, Site, check_data_center, check_provider};
pub use expand::{Listing, expand, listings, packing, source_listings};
pub use invalid::Invalid;
pub(crate) use invalid::unknown;
pub use named::NamedPlan;
pub use plan::{Lease, Origin, Plan, Replica, Run, SingleSite};
pub use price::{Cost, GIB};
pub use problem::{DEFAULT_RUNTIME, DEFAULT_SIZE, Dataset, Endpoint, Problem, Task, check_workflow};
pub use reliability::Weibull;
pub use site_set::SiteSet;
pub use stores::Stores;
pub use timeline::{Flow, Machine, Standing, Stint, Timeline};

/// An index into [`Problem::tasks`].
pub type TaskId = usize;
/// An index into [`Problem::datasets`].
pub type DatasetId = usize;
/// An index into [`Problem::sites`].
pub type SiteId = usize;
/// An index into [`Problem::pools`].
pub type PoolId = usize;

/// Times closer than this, in seconds, are equal.
pub const EPSILON: f64 = 1e-6;
