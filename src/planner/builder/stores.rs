//! The replicas of a schedule: where each comes from, when it is ready, and how long it stays.

use super::Timing;
use super::network::Network;
use super::profile::peak;
use super::room::Room;
use crate::model::{DatasetId, Origin, Replica, SiteId};
use crate::planner::Context;
use crate::planner::paths::{Path, precedes};

/// How a dataset gets to the sites that need it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub way: Way,
    /// It goes here before it goes anywhere else. An input with no source lies here from the start.
    pub home: Option<SiteId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Way {
    /// Straight from its home or else its original. Only a link with no price is relayed around.
    #[default]
    Direct,
    /// From whichever replica, and through whichever relays, costs least.
    Cheapest,
    /// From whichever replica, and through whichever relays, arrives first.
    Fastest,
}

impl Way {
    /// The path that `dataset` takes between two sites.
    pub(in crate::planner) fn path(self, cx: &Context, dataset: DatasetId, from: SiteId, to: SiteId) -> Path {
        match self {
            Self::Cheapest => cx.paths(dataset).cheapest(from, to),
            Self::Fastest => cx.paths(dataset).fastest(from, to),
            Self::Direct => Some(Path::direct(cx.problem, from, to))
                .filter(|link| link.exists() && cx.usable.contains(to))
                .unwrap_or_else(|| cx.paths(dataset).fastest(from, to)),
        }
    }
}

/// When data could be at a site, and what bringing it would cost. Both are infinite if it cannot be.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arrival {
    pub ready: f64,
    pub price: f64,
}

impl Arrival {
    const NEVER: Self = Self { ready: f64::INFINITY, price: f64::INFINITY };
}

const NONE: u32 = u32::MAX;

/// A source or a replica. Those of one dataset form a list.
#[derive(Clone, Copy, Debug)]
struct Held {
    dataset: u32,
    site: u32,
    next: u32,
    /// What it is copied from.
    parent: u32,
    kind: Kind,
    /// A result, which stays until the end.
    kept: bool,
    start: f64,
    ready: f64,
    first_use: f64,
    last_use: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Source,
    Existing,
    Free,
    Written,
    Copy,
}

#[derive(Clone, Debug)]
pub struct Stores {
    held: Vec<Held>,
    /// The latest entry of `held` for each dataset.
    heads: Vec<u32>,
    /// For each site, if any has a capacity.
    rooms: Vec<Option<Room>>,
    network: Network,
    /// Whether some room was used without a sure reservation, so that only an exact count can tell.
    doubtful: bool,
    /// How each dataset travels. A reset leaves it alone.
    pub routes: Vec<Route>,
    /// The datasets that had no way to a site that needs them.
    pub stranded: Vec<(DatasetId, SiteId)>,
    /// When the last result arrives.
    pub delivered: f64,
}

impl Stores {
    /// Stores that hold the sources and the existing replicas.
    pub fn new(cx: &Context) -> Self {
        let (datasets, now) = (cx.problem.datasets.len(), cx.start.now);
        let limited = cx.capacities.iter().any(Option::is_some);
        let mut stores = Self {
            held: Vec::new(),
            heads: vec![NONE; datasets],
            rooms: cx.capacities.iter().filter(|_| limited).map(|bytes| bytes.map(Room::new)).collect(),
            network: Network::new(cx.problem),
            doubtful: false,
            routes: vec![Route::default(); datasets],
            stranded: Vec::new(),
            delivered: now,
        };
        stores.network.reset(now);
        for &(dataset, site) in &cx.holdings {
            let is_source = cx.problem.datasets[dataset].source_site() == Some(site);
            if !is_source {
                stores.reserve(site, cx.sizes[dataset]);
            }
            stores.push(
                dataset,
                site,
                if is_source { Kind::Source } else { Kind::Existing },
                Timing::at(now),
            );
        }
        stores
    }

    /// Goes back to `initial`, without allocating.
    pub fn reset(&mut self, cx: &Context, initial: &Self) {
        self.held.clone_from(&initial.held);
        self.heads.clone_from(&initial.heads);
        self.rooms.clone_from(&initial.rooms);
        self.network.reset(cx.start.now);
        self.stranded.clear();
        (self.doubtful, self.delivered) = (initial.doubtful, initial.delivered);
    }

    fn all_of(&self, dataset: DatasetId) -> impl Iterator<Item = usize> {
        let some = |index: u32| (index != NONE).then_some(index as usize);
        std::iter::successors(some(self.heads[dataset]), move |&index| some(self.held[index].next))
    }

    pub fn find(&self, dataset: DatasetId, site: SiteId) -> Option<usize> {
        let mut index = self.heads[dataset] as usize;
        while let Some(held) = self.held.get(index) {
            if held.site as usize == site {
                return Some(index);
            }
            index = held.next as usize;
        }
        None
    }

    pub fn ready(&self, replica: usize) -> f64 {
        self.held[replica].ready
    }

    /// Adds a replica that takes room from `timing.start` and is complete at `timing.end`.
    pub fn push(&mut self, dataset: DatasetId, site: SiteId, kind: Kind, timing: Timing) -> usize {
        self.held.push(Held {
            dataset: dataset as u32,
            site: site as u32,
            next: std::mem::replace(&mut self.heads[dataset], self.held.len() as u32),
            parent: NONE,
            kind,
            kept: false,
            start: timing.start,
            ready: timing.end,
            first_use: f64::INFINITY,
            last_use: timing.end,
        });
        self.held.len() - 1
    }

    /// Adds an output. If a task has several runs at one site, the first to end writes it.
    pub fn write(&mut self, dataset: DatasetId, site: SiteId, time: f64) {
        match self.find(dataset, site).map(|replica| &mut self.held[replica]) {
            Some(held) if held.kind == Kind::Written && time < held.ready => {
                (held.start, held.ready, self.doubtful) = (time, time, true);
            }
            Some(_) => {}
            None => _ = self.push(dataset, site, Kind::Written, Timing::at(time)),
        }
    }

    /// Holds `replica` for a task that reads it during `timing`.
    pub fn read(&mut self, replica: usize, timing: Timing) {
        let held = &mut self.held[replica];
        held.first_use = held.first_use.min(timing.start);
        held.last_use = held.last_use.max(timing.end);
    }

    /// Takes room at `site`, and says from when it is there.
    pub fn reserve(&mut self, site: SiteId, bytes: f64) -> f64 {
        let Some(Some(room)) = self.rooms.get_mut(site).filter(|_| bytes > 0.0) else { return 0.0 };
        let from = room.reserve(bytes);
        self.doubtful |= room.is_overdrawn();
        from
    }

    pub fn room(&self, site: SiteId) -> Option<&Room> {
        self.rooms.get(site)?.as_ref()
    }

    /// Says that replicas may be used after their room was given back.
    pub fn doubt(&mut self) {
        self.doubtful = true;
    }

    fn path(&self, cx: &Context, dataset: DatasetId, from: SiteId, to: SiteId) -> Path {
        self.routes[dataset].way.path(cx, dataset, from, to)
    }

    /// The arrival at `to` of a dataset that is at `from` by `origin`.
    fn travel(&self, cx: &Context, dataset: DatasetId, origin: Arrival, from: SiteId, to: SiteId) -> Arrival {
        let (path, bytes) = (self.path(cx, dataset, from, to), cx.sizes[dataset]);
        if !path.exists() || !origin.ready.is_finite() {
            return Arrival::NEVER;
        }
        let ready = match self.network.is_limited() && from != to {
            true => {
                let before = self.travel(cx, dataset, origin, from, path.last_hop);
                self.network.quote(cx.problem, path.last_hop, to, bytes, before.ready).end
            }
            false => origin.ready + bytes * path.pace,
        };
        Arrival { ready, price: origin.price + bytes * path.price }
    }

    /// The site from which the dataset's route would bring it to `site`, and its arrival.
    fn best_origin(&self, cx: &Context, dataset: DatasetId, site: SiteId) -> Option<(SiteId, Arrival)> {
        let Route { way, home } = self.routes[dataset];
        let home = home.and_then(|home| self.find(dataset, home));
        let key = |arrival: Arrival| match way {
            Way::Cheapest => (arrival.price, arrival.ready),
            Way::Fastest | Way::Direct => (arrival.ready, arrival.price),
        };
        let is_aside = |index: usize| {
            way == Way::Direct && home.map_or(self.held[index].kind == Kind::Copy, |home| home != index)
        };
        let best_of = |aside: bool| {
            let mut best = None;
            for index in self.all_of(dataset).filter(|&index| is_aside(index) == aside) {
                let (held, from) = (&self.held[index], self.held[index].site as usize);
                let arrival = self.travel(cx, dataset, Arrival { ready: held.ready, price: 0.0 }, from, site);
                if arrival.ready.is_finite() && best.is_none_or(|(_, best)| precedes(key(arrival), key(best)))
                {
                    best = Some((from, arrival));
                }
            }
            best
        };
        best_of(false).or_else(|| best_of(true))
    }

    /// The dataset's home, if it has a usable one that it has not reached yet.
    fn home_ahead(&self, cx: &Context, dataset: DatasetId) -> Option<SiteId> {
        let allowed =
            |&home: &SiteId| cx.usable.contains(home) && cx.problem.datasets[dataset].sites.contains(home);
        self.routes[dataset].home.filter(|&home| self.find(dataset, home).is_none()).filter(allowed)
    }

    fn is_unplaced(&self, cx: &Context, dataset: DatasetId) -> bool {
        self.heads[dataset] == NONE && cx.is_free(dataset)
    }

    /// What [`Self::fetch`] would give, but for waits for room and for other copies that are not planned yet.
    pub fn quote(&self, cx: &Context, dataset: DatasetId, site: SiteId) -> Arrival {
        if let Some(replica) = self.find(dataset, site) {
            return Arrival { ready: self.held[replica].ready, price: 0.0 };
        }
        let at = |site| match self.is_unplaced(cx, dataset) {
            true => Some(Arrival { ready: cx.start.now, price: 0.0 }),
            false => self.best_origin(cx, dataset, site).map(|(_, arrival)| arrival),
        };
        let by_home = self
            .home_ahead(cx, dataset)
            .and_then(|home| Some(self.travel(cx, dataset, at(home)?, home, site)));
        by_home.or_else(|| at(site)).unwrap_or(Arrival::NEVER)
    }

    /// Plans the copies that bring `dataset` to `site`, and returns the replica there.
    pub fn fetch(&mut self, cx: &Context, dataset: DatasetId, site: SiteId) -> Option<usize> {
        if let Some(replica) = self.find(dataset, site) {
            return Some(replica);
        }
        if let Some(home) = self.home_ahead(cx, dataset) {
            self.bring(cx, dataset, home);
        }
        let replica = self.bring(cx, dataset, site);
        if replica.is_none() {
            self.stranded.push((dataset, site));
        }
        replica
    }

    fn bring(&mut self, cx: &Context, dataset: DatasetId, site: SiteId) -> Option<usize> {
        if self.is_unplaced(cx, dataset) {
            let time = self.reserve(site, cx.sizes[dataset]).max(cx.start.now);
            return Some(self.push(dataset, site, Kind::Free, Timing::at(time)));
        }
        let (from, _) = self.best_origin(cx, dataset, site)?;
        Some(self.copy_along(cx, dataset, from, site))
    }

    fn copy_along(&mut self, cx: &Context, dataset: DatasetId, from: SiteId, to: SiteId) -> usize {
        if let Some(replica) = self.find(dataset, to) {
            return replica;
        }
        let (hop, bytes) = (self.path(cx, dataset, from, to).last_hop, cx.sizes[dataset]);
        let parent = self.copy_along(cx, dataset, from, hop);
        let ready = self.held[parent].ready.max(self.reserve(to, bytes));
        let timing = self.network.quote(cx.problem, hop, to, bytes, ready);
        self.network.reserve(cx.problem, hop, to, bytes, timing);
        self.held[parent].last_use = self.held[parent].last_use.max(timing.end);
        let replica = self.push(dataset, to, Kind::Copy, timing);
        self.held[replica].parent = parent as u32;
        replica
    }

    /// Delivers a dataset whose readers are all planned, if it is a result, and gives back its other room.
    pub fn retire(&mut self, cx: &Context, dataset: DatasetId) {
        if cx.to_deliver[dataset] {
            let result = match cx.problem.datasets[dataset].destination_site() {
                Some(destination) => self.fetch(cx, dataset, destination),
                None => self.all_of(dataset).last(),
            };
            if let Some(held) = result.map(|result| &mut self.held[result]) {
                held.kept = true;
                self.delivered = self.delivered.max(held.ready);
            }
        }
        let mut index = if self.rooms.is_empty() { NONE } else { self.heads[dataset] } as usize;
        while let Some(held) = self.held.get(index) {
            if let Some(room) =
                self.rooms[held.site as usize].as_mut().filter(|_| !held.kept && held.kind != Kind::Source)
            {
                room.release(held.last_use, cx.sizes[dataset]);
            }
            index = held.next as usize;
        }
    }

    /// Gives every replica with its final times, each before its origin. A copy is made as late as it can
    /// be without holding its origin longer, as storage costs money and room.
    pub fn settle(&self, cx: &Context, makespan: f64, needed: &mut Vec<f64>, mut each: impl FnMut(Replica)) {
        needed.clear();
        needed.extend(self.held.iter().map(|held| held.first_use));
        let end_of = |held: &Held| match held.kind {
            Kind::Source => f64::INFINITY,
            _ if held.kept => held.last_use.max(makespan),
            _ => held.last_use,
        };
        for (index, held) in self.held.iter().enumerate().rev() {
            let (site, end) = (held.site as usize, end_of(held));
            let latest = needed[index].min(held.last_use);
            let (origin, ready) = match held.kind {
                Kind::Source => continue,
                Kind::Existing => (Origin::Existing, held.ready),
                Kind::Written => (Origin::Written, held.ready),
                Kind::Free => (Origin::Free, latest),
                Kind::Copy => {
                    let parent = &self.held[held.parent as usize];
                    let from = parent.site as usize;
                    let storing_costs =
                        cx.problem.sites[site].price_per_gib_month > 0.0 || cx.capacities[site].is_some();
                    let movable =
                        storing_costs && !held.kept && Network::ends(cx.problem, from, site).next().is_none();
                    (Origin::Copy(from), if movable { latest.min(end_of(parent)) } else { held.ready })
                }
            };
            let start = (held.start + (ready - held.ready)).min(ready);
            if let Some(needed) = needed.get_mut(held.parent as usize) {
                *needed = needed.min(start);
            }
            each(Replica { dataset: held.dataset as usize, site, origin, start, ready, end });
        }
    }

    /// Each store that the replicas overfill, with the most bytes that it would hold.
    pub fn overfull(&self, cx: &Context, makespan: f64) -> Vec<(SiteId, f64)> {
        if !self.doubtful || self.rooms.is_empty() {
            return Vec::new();
        }
        let mut spans = vec![Vec::new(); self.rooms.len()];
        self.settle(cx, makespan, &mut Vec::new(), |replica| {
            spans[replica.site].push((replica.start, replica.end, cx.sizes[replica.dataset]));
        });
        let overfull = spans.into_iter().enumerate().filter_map(|(site, spans)| {
            let (capacity, most) = (cx.capacities[site]?, peak(spans.into_iter()));
            (most > capacity).then_some((site, most))
        });
        overfull.collect()
    }
}
