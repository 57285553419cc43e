//! The cheapest and the fastest ways between sites, through relays that may hold the data.

use crate::model::{GIB, Problem, SiteId, SiteSet};

/// A way from one site to another. Price and time both grow with size, so one path serves all sizes.
#[derive(Clone, Copy, Debug)]
pub struct Path {
    /// Per byte. Infinite if there is no way.
    pub price: f64,
    /// Seconds per byte, as each relay stores the whole before it sends.
    pub pace: f64,
    /// The site from which the last copy is made.
    pub last_hop: SiteId,
}

impl Path {
    /// The link itself.
    pub fn direct(problem: &Problem, from: SiteId, to: SiteId) -> Self {
        match problem.link(from, to).price_per_gib {
            _ if from == to => Self { price: 0.0, pace: 0.0, last_hop: from },
            Some(price) => {
                Self { price: price / GIB, pace: 1.0 / problem.copy_speed(from, to), last_hop: from }
            }
            None => Self::NONE,
        }
    }

    const NONE: Self = Self { price: f64::INFINITY, pace: f64::INFINITY, last_hop: 0 };

    pub fn exists(&self) -> bool {
        self.price.is_finite()
    }
}

/// Whether `a` comes before `b`, where a difference that is only rounding is none.
pub fn precedes(a: (f64, f64), b: (f64, f64)) -> bool {
    const SAME: f64 = 1.0 - 1e-9;
    a.0 < b.0 * SAME || (a.0 * SAME <= b.0 && a.1 < b.1 * SAME)
}

/// The best paths between all pairs of sites, for data that must stay within a set of them.
#[derive(Debug)]
pub struct Paths {
    sites: usize,
    cheapest: Vec<Path>,
    fastest: Vec<Path>,
}

impl Paths {
    pub fn new(problem: &Problem, within: &SiteSet) -> Self {
        Self {
            sites: problem.sites.len(),
            cheapest: floyd_warshall(problem, within, |path| (path.price, path.pace)),
            fastest: floyd_warshall(problem, within, |path| (path.pace, path.price)),
        }
    }

    pub fn cheapest(&self, from: SiteId, to: SiteId) -> Path {
        self.cheapest[from * self.sites + to]
    }

    pub fn fastest(&self, from: SiteId, to: SiteId) -> Path {
        self.fastest[from * self.sites + to]
    }
}

fn floyd_warshall(problem: &Problem, within: &SiteSet, key: impl Fn(Path) -> (f64, f64)) -> Vec<Path> {
    let (sites, members) = (problem.sites.len(), within.iter().collect::<Vec<_>>());
    let mut paths = vec![Path::NONE; sites * sites];
    for (&from, &to) in itertools::iproduct!(&members, &members) {
        paths[from * sites + to] = Path::direct(problem, from, to);
    }
    for (&via, &from) in itertools::iproduct!(&members, &members) {
        let first = paths[from * sites + via];
        for &to in &members {
            let second = paths[via * sites + to];
            let both = Path { price: first.price + second.price, pace: first.pace + second.pace, ..second };
            if precedes(key(both), key(paths[from * sites + to])) {
                paths[from * sites + to] = both;
            }
        }
    }
    paths
}
