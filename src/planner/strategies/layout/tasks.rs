//! Groups tasks into sites by the bytes that they share. Copies take no time here, and compute has no limit.

use itertools::Itertools;

use crate::model::{SiteId, TaskId};
use crate::planner::Context;
use crate::planner::builder::Timing;
use crate::planner::strategies::walk::{Waiting, ticks};

pub struct TaskLayout {
    /// By start, then by index.
    pub order: Vec<TaskId>,
    /// The paper's `st` and `et`.
    pub times: Vec<Timing>,
    pub sites: Vec<SiteId>,
}

impl TaskLayout {
    pub fn new(cx: &Context) -> Self {
        let mut times = vec![Timing::default(); cx.problem.tasks.len()];
        for &task in &cx.tasks {
            let start = cx.parents(task).map(|parent| times[parent].end).fold(0.0, f64::max);
            times[task] = Timing { start, end: start + cx.problem.tasks[task].runtime };
        }
        let order = Waiting::new(cx).by_key(|task| ticks(times[task].start)).collect_vec();
        Self { sites: assign(cx, &order), order, times }
    }
}

/// Adds the paper's `tdm(task, other)` to `sums[other]`, for each other task.
fn add_shared_bytes(cx: &Context, task: TaskId, sums: &mut [f64]) {
    for dataset in cx.problem.tasks[task].datasets() {
        let data = &cx.problem.datasets[dataset];
        for &other in data.readers.iter().chain(&data.producer).filter(|&&other| other != task) {
            sums[other] += cx.sizes[dataset];
        }
    }
}

fn assign(cx: &Context, order: &[TaskId]) -> Vec<SiteId> {
    let (tasks, all_sites) = (cx.problem.tasks.len(), 0..cx.problem.sites.len());
    let only_site = |task: TaskId| cx.sites_for(task).iter().exactly_one().ok();
    let (fixed, mut flexible): (Vec<_>, Vec<_>) = order.iter().partition_map(|&task| match only_site(task) {
        Some(site) => itertools::Either::Left((task, site)),
        None => itertools::Either::Right(task),
    });
    let working =
        all_sites.clone().filter(|&site| order.iter().any(|&task| cx.sites_for(task).contains(site)));
    let turns = fixed.iter().map(|&(_, site)| site).chain(working).unique().collect_vec();

    let (mut sites, mut shared) = (vec![0; tasks], vec![vec![0.0; tasks]; all_sites.len()]);
    let mut put = |task: TaskId, site: SiteId, shared: &mut [Vec<f64>]| {
        sites[task] = site;
        add_shared_bytes(cx, task, &mut shared[site]);
    };
    fixed.iter().for_each(|&(task, site)| put(task, site, &mut shared));
    let quota = flexible.len() / turns.len();
    for (turn, &site) in turns.iter().enumerate() {
        if turn + 1 == turns.len() {
            let taken = flexible.extract_if(.., |task| cx.sites_for(*task).contains(site));
            taken.for_each(|task| put(task, site, &mut shared));
            break;
        }
        for _ in 0..quota {
            let eligible =
                flexible.iter().enumerate().filter(|&(_, &task)| cx.sites_for(task).contains(site));
            let nearest = eligible.min_by(|a, b| shared[site][*b.1].total_cmp(&shared[site][*a.1]));
            let Some((index, _)) = nearest else { break };
            put(flexible.remove(index), site, &mut shared);
        }
    }
    for task in flexible {
        let nearest = cx.sites_for(task).iter().min_by(|&a, &b| shared[b][task].total_cmp(&shared[a][task]));
        put(task, nearest.unwrap_or_default(), &mut shared);
    }
    sites
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::GIB;
    use crate::planner::Start;
    use crate::planner::strategies::examples;

    #[test]
    fn tasks_are_paired_by_bytes_and_not_by_files() {
        let (problem, start) = (examples::shared_bytes(), Start::default());
        let cx = Context::new(&problem, &start).unwrap();
        let matrix = [0, 1, 2].map(|task| {
            let mut row = [0.0; 3];
            add_shared_bytes(&cx, task, &mut row);
            row.map(|bytes| bytes / GIB)
        });
        assert_eq!(matrix, [[0.0, 11.0, 0.0], [11.0, 0.0, 3.0], [0.0, 3.0, 0.0]]);
    }

    #[test]
    fn the_papers_example_gives_its_times_and_layout() {
        let (problem, start) = (examples::data_layout(), Start::default());
        let layout = TaskLayout::new(&Context::new(&problem, &start).unwrap());
        let hours = layout.times.iter().map(|time| time.start / 3600.0).collect_vec();
        assert_eq!(hours, [0.0, 1.0, 1.0, 2.0, 2.0, 2.0, 2.5, 3.0, 4.0, 5.0]);
        assert_eq!(layout.sites, [0, 0, 0, 1, 2, 2, 2, 1, 1, 2]);
    }
}
