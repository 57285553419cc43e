//! A stretch of time for each task, such that tasks that keep within theirs never wait for each other.

use crate::model::{DatasetId, SiteId, TaskId};
use crate::planner::auto::draft::Draft;
use crate::planner::auto::tariff::Tariff;
use crate::planner::builder::{Schedule, Way};

#[derive(Clone, Copy, Default)]
pub struct Window {
    pub site: SiteId,
    pub from: f64,
    pub until: f64,
}

pub struct Windows<'a> {
    tariff: &'a Tariff<'a>,
    way: Way,
    deadline: f64,
    all: Vec<Window>,
    /// How much later each task's data came than its links alone explain, such as for a busy uplink.
    lags: Vec<f64>,
}

impl<'a> Windows<'a> {
    /// Windows that just hold the steps of `draft`, whose schedule is given.
    pub fn new(tariff: &'a Tariff<'a>, draft: &Draft, schedule: &Schedule, deadline: f64) -> Self {
        let tasks = tariff.cx.jobs.len();
        let (all, lags) = (vec![Window::default(); tasks], vec![0.0; tasks]);
        let mut windows = Self { tariff, way: draft.way, deadline, all, lags };
        for step in &draft.steps {
            let (task, site) = (step.task(), step.site());
            windows.all[task] = Window { site, from: step.start, until: step.end };
            windows.lags[task] = (schedule.arrival(task, site).ready - windows.ready(task, site)).max(0.0);
        }
        windows
    }

    pub fn of(&self, task: TaskId) -> Window {
        self.all[task]
    }

    pub fn set(&mut self, task: TaskId, window: Window) {
        self.all[task] = window;
    }

    /// All the time that the windows of its parents and children leave to `task` at `site`.
    pub fn widest(&self, task: TaskId, site: SiteId) -> Window {
        Window { site, from: self.ready(task, site), until: self.due(task, site) }
    }

    /// Shares out the time between windows: `share` of each gap goes to the task before it, and the rest to the next.
    pub fn widen(&mut self, share: f64) {
        let tasks = &self.tariff.cx.tasks;
        for &task in tasks {
            let Window { site, until, .. } = self.all[task];
            let share = if self.tariff.cx.children(task).next().is_some() { share } else { 1.0 };
            self.all[task].until += share * (self.due(task, site) - until).max(0.0);
        }
        for &task in tasks {
            let Window { site, from, .. } = self.all[task];
            self.all[task].from = from.min(self.ready(task, site));
        }
    }

    fn copy_seconds(&self, dataset: DatasetId, from: SiteId, to: SiteId) -> f64 {
        let cx = self.tariff.cx;
        match from == to {
            true => 0.0,
            // An empty dataset cannot cross a missing link either.
            false => cx.sizes[dataset].max(1.0) * self.way.path(cx, dataset, from, to).pace,
        }
    }

    fn ready(&self, task: TaskId, site: SiteId) -> f64 {
        let cx = self.tariff.cx;
        let end = |task: TaskId| if cx.is_pending(task) { self.all[task].until } else { cx.ends[task] };
        let arrivals = cx.problem.tasks[task].inputs.iter().map(|&input| {
            let producer = cx.problem.datasets[input].producer;
            let written = producer.filter(|&task| cx.is_pending(task)).map(|task| self.all[task].site);
            let origins = self.tariff.origins[input].iter().copied().chain(written);
            let copy = origins.map(|from| self.copy_seconds(input, from, site)).reduce(f64::min);
            producer.map_or(cx.start.now, end) + copy.unwrap_or(0.0)
        });
        let ends = cx.problem.tasks[task].after.iter().map(|&parent| end(parent));
        arrivals.chain(ends).fold(cx.start.now, f64::max) + self.lags[task]
    }

    fn due(&self, task: TaskId, site: SiteId) -> f64 {
        let cx = self.tariff.cx;
        let start = |task: TaskId| self.all[task].from - self.lags[task];
        let departures = cx.problem.tasks[task].outputs.iter().flat_map(|&output| {
            let readers = cx.readers(output).map(|reader| (self.all[reader].site, start(reader)));
            let needs = readers.chain(cx.destination(output).map(|to| (to, self.deadline)));
            needs.map(move |(to, time)| time - self.copy_seconds(output, site, to))
        });
        departures.chain(cx.children(task).map(start)).fold(self.deadline, f64::min)
    }
}
