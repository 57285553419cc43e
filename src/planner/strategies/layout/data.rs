//! The paper's account of data, once the tasks have their sites: who needs what, its cost, and room.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;

use super::tasks::TaskLayout;
use crate::model::{DatasetId, SiteId};
use crate::planner::Context;
use crate::planner::paths::Path;
use crate::planner::strategies::walk::ticks;

/// A dataset that the remaining tasks read or write.
pub struct Item {
    pub dataset: DatasetId,
    pub bytes: f64,
    /// Where it already lies. If anywhere, the first of these is its home.
    pub lies_at: Vec<SiteId>,
    /// Where it is generated, if it is not initial.
    pub written_at: Option<SiteId>,
    /// By first reader.
    pub demands: Vec<Demand>,
    /// From when, and until when, it takes room.
    pub life: (f64, f64),
}

/// The readers of one dataset in one site.
pub struct Demand {
    pub site: SiteId,
    pub readers: usize,
    /// The earliest start and the latest end among them.
    pub span: (f64, f64),
}

/// The initial datasets by first reader, then the generated ones as they are produced.
pub fn items(cx: &Context, layout: &TaskLayout) -> Vec<Item> {
    let tasks = &cx.problem.tasks;
    let mut demands: Vec<Vec<Demand>> = cx.sizes.iter().map(|_| Vec::new()).collect();
    for &task in &layout.order {
        let (site, time) = (layout.sites[task], layout.times[task]);
        for &input in &tasks[task].inputs {
            match demands[input].iter_mut().find(|demand| demand.site == site) {
                Some(demand) => {
                    (demand.readers, demand.span.1) = (demand.readers + 1, demand.span.1.max(time.end))
                }
                None => demands[input].push(Demand { site, readers: 1, span: (time.start, time.end) }),
            }
        }
    }
    let producer =
        |dataset: DatasetId| cx.problem.datasets[dataset].producer.filter(|&task| cx.is_pending(task));
    let inputs = layout.order.iter().flat_map(|&task| &tasks[task].inputs);
    let initial = inputs.filter(|&&input| producer(input).is_none()).unique();
    let by_end = layout.order.iter().sorted_by_key(|&&task| ticks(layout.times[task].end));
    let mut origins = cx.origins();
    let items = initial.chain(by_end.flat_map(|&task| &tasks[task].outputs)).map(|&dataset| {
        let demands = std::mem::take(&mut demands[dataset]);
        let last_read = demands.iter().map(|demand| demand.span.1).reduce(f64::max);
        let born = producer(dataset).map_or(0.0, |task| layout.times[task].end);
        Item {
            dataset,
            bytes: cx.sizes[dataset],
            lies_at: std::mem::take(&mut origins[dataset]),
            written_at: producer(dataset).map(|task| layout.sites[task]),
            life: (born, last_read.unwrap_or(f64::INFINITY)),
            demands,
        }
    });
    items.collect()
}

impl Item {
    /// The sites that may be its home.
    pub fn homes(&self, cx: &Context) -> Vec<SiteId> {
        match self.lies_at.first() {
            Some(&site) => vec![site],
            None => cx.problem.datasets[self.dataset].sites.intersection(&cx.usable).iter().collect(),
        }
    }

    /// The room that it needs at its home. A source is not the run's to store.
    pub fn home_bytes(&self, cx: &Context) -> f64 {
        if cx.problem.datasets[self.dataset].source.is_some() { 0.0 } else { self.bytes }
    }

    /// DT: the price of one transfer.
    pub fn transfer(&self, cx: &Context, from: SiteId, to: SiteId) -> f64 {
        let direct = Some(Path::direct(cx.problem, from, to)).filter(Path::exists);
        let path = direct.unwrap_or_else(|| cx.paths(self.dataset).fastest(from, to));
        match path.exists() {
            _ if self.lies_at.contains(&to) => 0.0,
            true => self.bytes * path.price,
            false => f64::INFINITY,
        }
    }

    /// DS: the price of keeping a replica for the readers of one site.
    pub fn storage(&self, cx: &Context, demand: &Demand) -> f64 {
        cx.problem.storage_price(demand.site, self.bytes * (demand.span.1 - demand.span.0))
    }

    /// The paper's Cost, in which each reader pays for its own transfer unless its site keeps a replica.
    pub fn cost(&self, cx: &Context, home: SiteId, replicas: &[SiteId]) -> f64 {
        let reads = self.demands.iter().map(|demand| match replicas.contains(&demand.site) {
            true => self.transfer(cx, home, demand.site) + self.storage(cx, demand),
            false => self.transfer(cx, home, demand.site) * demand.readers as f64,
        });
        let homing = self.written_at.map(|site| self.transfer(cx, site, home));
        let delivery =
            cx.problem.datasets[self.dataset].destination_site().map(|site| self.transfer(cx, home, site));
        reads.chain(homing).chain(delivery).sum()
    }
}

/// The free bytes of each site, as time passes.
pub struct Space {
    pub free: Vec<f64>,
    /// When room comes back, at which site, and how many bytes.
    returns: BinaryHeap<Reverse<(i64, SiteId, u64)>>,
}

impl Space {
    pub fn new(cx: &Context) -> Self {
        let free = cx.capacities.iter().map(|bytes| bytes.unwrap_or(f64::INFINITY)).collect();
        Self { free, returns: BinaryHeap::new() }
    }

    pub fn take(&mut self, site: SiteId, bytes: f64, until: f64) {
        if self.free[site].is_finite() {
            self.free[site] -= bytes;
            self.returns.push(Reverse((ticks(until), site, bytes as u64)));
        }
    }

    pub fn advance_to(&mut self, time: f64) {
        while let Some(&Reverse((_, site, bytes))) =
            self.returns.peek().filter(|next| next.0.0 <= ticks(time))
        {
            self.free[site] += bytes as f64;
            self.returns.pop();
        }
    }
}
