//! Estimates of what work and copies cost, quick enough to search placements with.

use itertools::Itertools;

use super::aim::Aim;
use super::guide::{Guide, Taste};
use crate::api::Objective;
use crate::model::{DatasetId, SiteId, SiteSet, TaskId};
use crate::planner::Context;

/// The price of a copy that has no way, and so the most that anything costs here.
const FORBIDDEN: f64 = 1e9;
/// How many times dearer work is that a site cannot finish in time.
const OVERLOAD: f64 = 50.0;
/// How many early, and how many late, stretches of time a site's load is counted in.
const STRETCHES: usize = 4;

/// The work at a site: all of it, that which must end within each early stretch of time, and that which
/// cannot start before each late one. The most crowded stretch sets the size of the fleet.
#[derive(Clone, Copy, Default)]
pub struct Load {
    work: [f64; 1 + 2 * STRETCHES],
    tasks: isize,
}

impl Load {
    /// With `times` times `other` added.
    pub fn plus(self, other: Self, times: isize) -> Self {
        let work = std::array::from_fn(|stretch| self.work[stretch] + times as f64 * other.work[stretch]);
        Self { work, tasks: self.tasks + times * other.tasks }
    }
}

/// The instances of one pool together.
struct Tier {
    power: f64,
    /// For one second of one unit of power.
    price: f64,
    /// The seconds of a lease that do no work, and the fewest that are billed.
    overhead: f64,
    least: f64,
}

struct Fleet {
    /// From the cheapest.
    tiers: Vec<Tier>,
    /// The share of a stretch's work that must be done in each second.
    paces: [f64; 1 + 2 * STRETCHES],
    /// The waste that comes with using the site at all.
    entry_fee: f64,
}

/// What a tariff assumes.
#[derive(Clone, Copy)]
pub struct Terms {
    /// The seconds within which all must be done.
    pub span: f64,
    /// The share of the time in which instances will work.
    pub efficiency: f64,
    /// A second of copying weighs as much as this many CPUs.
    pub impatience: f64,
}

impl Terms {
    /// Three sets of assumptions, from the likeliest. Each leads to other placements.
    pub fn for_aim(guide: &Guide, aim: &Aim) -> [Self; 3] {
        let (shortest, allowed) = (guide.shortest, (aim.deadline - guide.cx.start.now).max(guide.shortest));
        let terms = match aim.minimize {
            Objective::Cost => [(allowed, 0.95, 0.0), (allowed, 0.75, 0.02), (allowed, 0.5, 0.3)],
            Objective::Time if aim.budget.min(aim.expected_budget).is_finite() => {
                [(f64::INFINITY, 0.9, 0.0), (3.0 * shortest, 0.8, 0.1), (1.5 * shortest, 0.8, 1.0)]
            }
            Objective::Time => {
                [(1.2 * shortest, 0.9, 30.0), (2.0 * shortest, 0.9, 3.0), (5.0 * shortest, 0.9, 1.0)]
            }
        };
        terms.map(|(span, efficiency, impatience)| Self { span, efficiency, impatience })
    }
}

pub struct Tariff<'a> {
    pub guide: &'a Guide<'a>,
    pub cx: &'a Context<'a>,
    /// For each dataset, the sites where it lies at the start.
    pub origins: Vec<Vec<SiteId>>,
    /// The sites that can run tasks, by the price of work.
    pub by_price: Vec<SiteId>,
    fleets: Vec<Fleet>,
    /// The time that is closed to the tasks of each early stretch, and of each late one.
    closed: [[f64; STRETCHES]; 2],
    impatience: f64,
}

impl<'a> Tariff<'a> {
    pub fn new(guide: &'a Guide<'a>, terms: Terms) -> Self {
        let cx = guide.cx;
        let closed = [&guide.tails, &guide.heads].map(|times| quantiles(guide, times));
        let span = terms
            .span
            .min(guide.shortest + 10.0 * cx.tasks.iter().map(|&task| cx.jobs[task].runtime).sum::<f64>());
        let fleets = (0..guide.pools.len()).map(|site| {
            let pools = guide.ranked(site, Taste::Cheap, span);
            let window = pools.first().map_or(span, |&pool| guide.window(pool, span));
            let mut closed = [0.0].iter().chain(closed.as_flattened());
            let paces = std::array::from_fn(|_| {
                1.0 / (terms.efficiency * (window - closed.next().unwrap_or(&0.0)).max(0.05 * window))
            });
            let tiers = pools.iter().map(|&id| {
                let pool = &cx.problem.pools[id];
                let (overhead, least) = (pool.startup + pool.idle, pool.minimum.max(pool.increment));
                Tier {
                    power: cx.limits[id] as f64 * guide.power(id),
                    price: guide.unit_price(id, f64::INFINITY),
                    overhead,
                    least,
                }
            });
            let fees = pools.iter().map(|&id| match &cx.problem.pools[id] {
                _ if cx.start.leases.iter().any(|lease| lease.pool == id) => 0.0,
                pool => pool.price(pool.startup + pool.idle) * 0.5,
            });
            Fleet { tiers: tiers.collect(), paces, entry_fee: fees.fold(FORBIDDEN, f64::min) }
        });
        let price = |site: SiteId| {
            let pools = guide.pools[site].iter();
            pools.map(|&pool| guide.unit_price(pool, guide.window(pool, span))).fold(f64::INFINITY, f64::min)
        };
        let by_price =
            (0..guide.pools.len()).map(|site| (price(site), site)).filter(|(price, _)| price.is_finite());
        let by_price = by_price.sorted_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, site)| site).collect();
        let impatience = terms.impatience * guide.cpu_price.min(1.0);
        Self { guide, cx, origins: cx.origins(), by_price, fleets: fleets.collect(), closed, impatience }
    }

    pub fn load(&self, task: TaskId) -> Load {
        let mut load = Load { work: [self.guide.work(task); 1 + 2 * STRETCHES], tasks: 1 };
        for (stretch, &closed) in self.closed.as_flattened().iter().enumerate() {
            if [&self.guide.tails, &self.guide.heads][stretch / STRETCHES][task] < closed {
                load.work[1 + stretch] = 0.0;
            }
        }
        load
    }

    fn power_for(&self, site: SiteId, load: Load) -> f64 {
        load.work.iter().zip(self.fleets[site].paces).map(|(work, pace)| work * pace).fold(0.0, f64::max)
    }

    /// Whether `site` could take more than `load`.
    pub fn has_room(&self, site: SiteId, load: Load) -> bool {
        self.power_for(site, load) < self.fleets[site].tiers.iter().map(|tier| tier.power).sum()
    }

    /// The price of the smallest fleet that does `load` in time.
    pub fn compute(&self, site: SiteId, load: Load) -> f64 {
        if load.tasks == 0 {
            return 0.0;
        }
        let (fleet, mut power) = (&self.fleets[site], self.power_for(site, load));
        let seconds = if power > 0.0 { load.work[0].max(0.0) / power } else { 0.0 };
        let (mut cost, mut price) = (fleet.entry_fee, 0.0);
        for tier in &fleet.tiers {
            price = tier.price * (seconds + tier.overhead).max(tier.least);
            cost += power.min(tier.power) * price;
            power -= tier.power;
            if power <= 0.0 {
                return cost;
            }
        }
        cost + power * OVERLOAD * price.max(seconds * self.guide.cpu_price.min(1.0) / 1e3)
    }

    pub fn copy(&self, dataset: DatasetId, from: SiteId, to: SiteId) -> f64 {
        match self.cx.paths(dataset).cheapest(from, to) {
            path if path.exists() => self.cx.sizes[dataset] * (path.price + self.impatience * path.pace),
            _ => FORBIDDEN,
        }
    }

    /// The price of a copy to `to` from the best of `holders`, or nothing if there are none.
    pub fn attach(&self, dataset: DatasetId, holders: impl Iterator<Item = SiteId>, to: SiteId) -> f64 {
        holders.map(|from| self.copy(dataset, from, to)).reduce(f64::min).unwrap_or(0.0)
    }

    /// The sites that could run every task, from the one that seems cheapest.
    pub fn single_sites(&self) -> Vec<SiteId> {
        let cx = self.cx;
        let all =
            cx.eligibility.classes.iter().map(|class| class.sites.clone()).reduce(|a, b| a.intersection(&b));
        let load = cx.tasks.iter().fold(Load::default(), |load, &task| load.plus(self.load(task), 1));
        let inputs = (0..cx.sizes.len())
            .filter(|&data| cx.readers_left[data] > 0 && !self.origins[data].is_empty())
            .collect_vec();
        let results =
            (0..cx.sizes.len()).filter_map(|data| Some((data, cx.destination(data)?))).collect_vec();
        let costs = all.iter().flat_map(SiteSet::iter).map(|site| {
            let inward: f64 =
                inputs.iter().map(|&data| self.attach(data, self.origins[data].iter().copied(), site)).sum();
            let outward: f64 = results.iter().map(|&(data, to)| self.copy(data, site, to)).sum();
            (self.compute(site, load) + inward + outward, site)
        });
        costs.sorted_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, site)| site).collect()
    }
}

/// The `times` that the tasks with a fifth, two fifths and so on of the work reach.
fn quantiles(guide: &Guide, times: &[f64]) -> [f64; STRETCHES] {
    let tasks =
        guide.cx.tasks.iter().copied().sorted_by(|&a, &b| times[b].total_cmp(&times[a])).collect_vec();
    let sums = tasks.iter().scan(0.0, |sum, &task| {
        *sum += guide.work(task);
        Some(*sum)
    });
    let sums = sums.collect_vec();
    std::array::from_fn(|stretch| {
        let share = sums[sums.len() - 1] * (stretch + 1) as f64 / (STRETCHES + 1) as f64;
        times[tasks[sums.partition_point(|&sum| sum < share)]]
    })
}
