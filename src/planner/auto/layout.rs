//! Where a first draft puts its tasks, and how much work that gives each site.

use super::guide::Guide;
use super::placement::Placement;
use super::tariff::Tariff;
use crate::model::{SiteId, TaskId};

/// Where a first draft puts its tasks.
#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    /// Wherever the packer likes, with this thrift.
    Greedy(f64),
    Placed {
        sites: Vec<Option<SiteId>>,
        twins: Vec<(TaskId, SiteId)>,
    },
}

impl Layout {
    pub fn single(guide: &Guide, site: SiteId) -> Self {
        Self::Placed {
            sites: (0..guide.cx.jobs.len()).map(|task| guide.cx.is_pending(task).then_some(site)).collect(),
            twins: Vec::new(),
        }
    }

    /// The load of each site, or none for a greedy layout.
    pub fn loads(&self, guide: &Guide) -> Vec<SiteWork> {
        let Self::Placed { sites, twins } = self else { return Vec::new() };
        let mut tasks = vec![Vec::new(); guide.pools.len()];
        let runs = sites.iter().enumerate().filter_map(|(task, site)| Some((task, (*site)?)));
        runs.chain(twins.iter().copied()).for_each(|(task, site)| tasks[site].push(task));
        tasks.into_iter().enumerate().map(|(site, tasks)| SiteWork::new(guide, site, tasks)).collect()
    }

    /// The best placement found from `hub` within `limit` work, its estimated cost, and the work spent.
    pub fn searched(tariff: &Tariff, hub: Option<SiteId>, limit: u64) -> (Self, f64, u64) {
        let mut placement = Placement::new(tariff, hub);
        placement.descend(limit);
        let (cost, work) = (placement.cost(), placement.work);
        (Self::Placed { sites: placement.sites().to_vec(), twins: placement.twins() }, cost, work)
    }
}

/// The work that a layout gives one site.
#[derive(Clone, Default)]
pub struct SiteWork {
    pub work: f64,
    /// What all its tasks request together.
    pub cpu: f64,
    /// Amounts of the work, each with a time before and after it in which none of it can be done.
    squeezes: Vec<(f64, f64)>,
}

impl SiteWork {
    fn new(guide: &Guide, site: SiteId, mut tasks: Vec<TaskId>) -> Self {
        let (cx, mut squeezes) = (guide.cx, Vec::new());
        let work = |task: TaskId| {
            let job = &cx.jobs[task];
            job.cpu * (job.runtime + job.always_staged / cx.problem.sites[site].staging_speed)
        };
        for (near, far) in [(&guide.heads, &guide.tails), (&guide.tails, &guide.heads)] {
            tasks.sort_by(|&a, &b| near[b].total_cmp(&near[a]));
            squeezes.extend(tasks.iter().scan((0.0, f64::INFINITY), |(sum, least), &task| {
                (*sum, *least) = (*sum + work(task), far[task].min(*least));
                Some((*sum, near[task] + *least))
            }));
        }
        Self {
            work: tasks.iter().map(|&task| work(task)).sum(),
            cpu: tasks.iter().map(|&task| cx.jobs[task].cpu).sum(),
            squeezes,
        }
    }

    /// The work that would need as large a fleet, if it could be spread over all of `window`.
    pub fn pressure(&self, window: f64) -> f64 {
        let squeezed = self.squeezes.iter().map(|&(work, closed)| work / (1.0 - closed / window).max(0.05));
        squeezed.fold(self.work, f64::max)
    }
}
