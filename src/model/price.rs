//! The one price function. Plans and the meter both call it, so that they cannot disagree.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

use super::{Lease, Origin, Pool, PoolId, Problem, Replica, SiteId};
use crate::api::CostSummary;

/// The unit in which data is priced.
pub const GIB: f64 = (1u64 << 30) as f64;
const MONTH: f64 = 730.0 * 3600.0;
/// A lease that passes an increment by less than this many seconds does so only by rounding.
const ROUNDING: f64 = 1e-3;

/// Money, by what it is spent on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub compute: f64,
    pub transfer: f64,
    pub storage: f64,
}

impl Cost {
    pub fn total(self) -> f64 {
        self.compute + self.transfer + self.storage
    }

    /// Applies `with` to each kind of the two.
    pub fn combine(self, other: Self, with: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            compute: with(self.compute, other.compute),
            transfer: with(self.transfer, other.transfer),
            storage: with(self.storage, other.storage),
        }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            compute: self.compute + other.compute,
            transfer: self.transfer + other.transfer,
            storage: self.storage + other.storage,
        }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

impl From<Cost> for CostSummary {
    fn from(cost: Cost) -> Self {
        Self { compute: cost.compute, transfer: cost.transfer, storage: cost.storage, total: cost.total() }
    }
}

impl Pool {
    /// The seconds that are paid for in a lease of this length.
    pub fn billed(&self, seconds: f64) -> f64 {
        (((seconds - ROUNDING) / self.increment).ceil() * self.increment).max(self.minimum) + 0.0
    }

    /// The price of a lease of this length, start-up and idle time included.
    pub fn price(&self, seconds: f64) -> f64 {
        self.billed(seconds) * self.price_per_hour / 3600.0
    }
}

impl Problem {
    /// The price of one lease of this length, start-up and idle time included.
    pub fn lease_price(&self, pool: PoolId, seconds: f64) -> f64 {
        self.pools[pool].price(seconds)
    }

    /// The price of copying `bytes`. No plan uses a link without a price, which counts as 0 here.
    pub fn copy_price(&self, from: SiteId, to: SiteId, bytes: u64) -> f64 {
        self.link(from, to).price_per_gib.unwrap_or(0.0) * bytes as f64 / GIB
    }

    /// The price of keeping data in a site's store.
    pub fn storage_price(&self, site: SiteId, byte_seconds: f64) -> f64 {
        self.sites[site].price_per_gib_month * byte_seconds / (GIB * MONTH)
    }

    /// What `lease` adds to the bill after `now`.
    pub fn lease_price_after(&self, lease: &Lease, now: f64) -> f64 {
        let paid = lease.continues.map_or(0.0, |_| self.lease_price(lease.pool, now - lease.start));
        self.lease_price(lease.pool, lease.end - lease.start) - paid
    }

    /// What it costs to make `replica` and to keep it.
    pub fn replica_cost(&self, replica: &Replica) -> Cost {
        let size = self.datasets[replica.dataset].size;
        let transfer = match replica.origin {
            Origin::Copy(from) => self.copy_price(from, replica.site, size),
            Origin::Written | Origin::Free | Origin::Existing => 0.0,
        };
        let storage = self.storage_price(replica.site, size as f64 * (replica.end - replica.start));
        Cost { compute: 0.0, transfer, storage }
    }

    /// What a plan that is made at `now` adds to the bill.
    pub fn price(&self, leases: &[Lease], replicas: &[Replica], now: f64) -> Cost {
        let compute = leases.iter().fold(0.0, |sum, lease| sum + self.lease_price_after(lease, now));
        Cost { compute, ..replicas.iter().map(|replica| self.replica_cost(replica)).sum() }
    }
}
