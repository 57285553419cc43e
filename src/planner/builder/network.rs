//! Copies that share the uplinks of their sites.

use super::Timing;
use super::profile::Profile;
use crate::model::{Problem, SiteId};

/// How many changes of load back a copy may look for a gap.
const LOOKBACK: usize = 256;
/// Sums of rates carry rounding errors below this share.
const TOLERANCE: f64 = 1e-9;

/// The load on each limited uplink, out of its site and into it.
#[derive(Clone, Debug)]
pub struct Network {
    load: Vec<[Profile<1>; 2]>,
}

impl Network {
    pub fn new(problem: &Problem) -> Self {
        let limited = problem.sites.iter().any(|site| site.uplink_speed.is_finite());
        Self { load: vec![Default::default(); if limited { problem.sites.len() } else { 0 }] }
    }

    pub fn reset(&mut self, now: f64) {
        self.load.iter_mut().flatten().for_each(|profile| profile.reset(now));
    }

    /// Whether any copy can delay another.
    pub fn is_limited(&self) -> bool {
        !self.load.is_empty()
    }

    /// The limited ends of a link: the site, the direction, and its speed.
    pub fn ends(problem: &Problem, from: SiteId, to: SiteId) -> impl Iterator<Item = (SiteId, usize, f64)> {
        let ends = [(from, 0), (to, 1)].map(|(site, way)| (site, way, problem.sites[site].uplink_speed));
        ends.into_iter().filter(|(.., speed)| speed.is_finite())
    }

    /// The copy that ends first: at full speed when there is room for that, or at the speed left over now.
    pub fn quote(&self, problem: &Problem, from: SiteId, to: SiteId, bytes: f64, ready: f64) -> Timing {
        if !self.is_limited() {
            return Timing { start: ready, end: ready + bytes / problem.copy_speed(from, to) };
        }
        let ends = || Self::ends(problem, from, to);
        let at_speed = |speed: f64| {
            let mut start = ready;
            loop {
                let later = ends().fold(start, |start, (site, way, limit)| {
                    self.load[site][way].earliest(start, bytes / speed, [limit * (1.0 + TOLERANCE) - speed])
                });
                if later == start {
                    return Timing { start, end: start + bytes / speed };
                }
                start = later;
            }
        };
        let speed = problem.copy_speed(from, to);
        let full = at_speed(speed);
        if full.start == ready {
            return full;
        }
        let spare = ends()
            .map(|(site, way, limit)| limit - self.load[site][way].used_at(ready)[0])
            .fold(speed, f64::min);
        let slower = (spare < speed && spare > speed * TOLERANCE).then(|| at_speed(spare));
        slower.filter(|slower| slower.end < full.end).unwrap_or(full)
    }

    pub fn reserve(&mut self, problem: &Problem, from: SiteId, to: SiteId, bytes: f64, timing: Timing) {
        for (site, way, limit) in Self::ends(problem, from, to) {
            let (load, speed) = (&mut self.load[site][way], bytes / (timing.end - timing.start));
            load.add(timing.start, timing.end, [speed.min(limit)]);
            load.close_full(LOOKBACK, [limit * (1.0 - TOLERANCE)]);
        }
    }
}
