//! Corrects sizes, runtimes and link speeds by what the run has measured.

use rustc_hash::FxHashMap;

use super::Run;
use super::batch::Work;
use super::record::index_of;
use crate::model::{PoolId, Problem, SiteId, TaskId};

/// A shorter task says more about overheads than about its estimate.
const SHORTEST: f64 = 0.05;
/// A smaller copy says more about latency than about its link.
const SMALLEST_COPY: u64 = 8 << 20;
/// How many measurements a stated estimate is worth.
const TRUST: f64 = 2.0;

type LinkSpeeds = FxHashMap<(SiteId, SiteId), f64>;

/// How measurements compare with estimates.
#[derive(Clone, Copy, Default)]
struct Ratio {
    measured: f64,
    expected: f64,
    count: f64,
}

impl Ratio {
    fn add(&mut self, measured: f64, expected: f64) {
        *self = Self {
            measured: self.measured + measured,
            expected: self.expected + expected,
            count: self.count + 1.0,
        };
    }

    /// Starts at `prior`, which is worth `trust` measurements.
    fn blend(self, prior: f64, trust: f64) -> f64 {
        match self.expected > 0.0 {
            true => (self.count * self.measured / self.expected + trust * prior) / (self.count + trust),
            false => prior,
        }
    }
}

pub(super) struct Estimates {
    /// For each task, at speed 1.
    pub runtimes: Vec<f64>,
    /// For each pool, its measured speed over its stated one.
    pub pace: FxHashMap<PoolId, f64>,
    pub link_speeds: LinkSpeeds,
    /// How far runtimes scatter about their corrected estimates, as a share of them.
    pub scatter: f64,
    /// For each task, a number that is the same for the items of one step.
    kinds: Vec<usize>,
    /// For each task, whether its outputs are parts of its input.
    splits: Vec<bool>,
}

impl Run {
    /// Notes the real sizes that these batches report.
    pub(super) fn learn_sizes(&mut self, batches: impl IntoIterator<Item = usize>) {
        for batch in batches.into_iter().map(|index| &self.record.batches[index]) {
            for done in &batch.report.done {
                let at = index_of(done.id);
                let datasets = match batch.work {
                    Work::Tasks(_) if self.problem.tasks.len() > at => self.problem.tasks[at].outputs.clone(),
                    Work::Source if self.problem.datasets.len() > at => vec![at],
                    _ => break,
                };
                for (dataset, &bytes) in datasets.into_iter().zip(&done.sizes) {
                    self.problem.datasets[dataset].set_size(bytes);
                }
            }
        }
    }

    pub(super) fn estimates(&self) -> Estimates {
        let (tasks, kinds) = (&self.problem.tasks, self.kinds());
        let (samples, link_speeds) = self.measurements();
        let expected = |task: TaskId| tasks[task].runtime.max(SHORTEST);

        // A guess tells nothing, and so gives way to the first measurement of its kind.
        let (mut stated, mut by_kind) = (Ratio::default(), vec![Ratio::default(); tasks.len()]);
        for &(task, _, seconds) in &samples {
            by_kind[kinds[task]].add(seconds, expected(task));
            if !tasks[task].guessed {
                stated.add(seconds, expected(task));
            }
        }
        let overall = stated.blend(1.0, TRUST);
        let runtimes: Vec<f64> = (tasks.iter().enumerate())
            .map(|(id, task)| match task.guessed {
                true => task.runtime * by_kind[kinds[id]].blend(1.0, 0.0),
                false => task.runtime * by_kind[kinds[id]].blend(overall, 2.0 * TRUST),
            })
            .collect();

        let (mut by_pool, mut error) = (FxHashMap::<PoolId, Ratio>::default(), Ratio::default());
        for &(task, pool, seconds) in &samples {
            let corrected = runtimes[task].max(SHORTEST);
            by_pool.entry(pool).or_default().add(seconds, corrected);
            error.add((seconds - corrected).abs(), corrected);
        }
        let pace =
            by_pool.into_iter().map(|(pool, ratio)| (pool, 1.0 / ratio.blend(1.0, 4.0 * TRUST))).collect();
        let splits = self.record.spec.tasks.iter().map(|task| task.command == crate::api::SPLIT).collect();
        Estimates { runtimes, pace, link_speeds, scatter: error.blend(0.0, 0.0), kinds, splits }
    }

    /// The seconds at speed 1 that finished tasks took, with their pools, and the speeds of links.
    fn measurements(&self) -> (Vec<(TaskId, PoolId, f64)>, LinkSpeeds) {
        let (mut samples, mut links) = (Vec::new(), FxHashMap::<_, Ratio>::default());
        for batch in self.record.batches.iter().filter(|batch| !batch.report.done.is_empty()) {
            let items: FxHashMap<_, _> = batch.items.iter().map(|item| (item.id, item)).collect();
            for (done, item) in batch.report.done.iter().filter_map(|done| Some((done, items.get(&done.id)?)))
            {
                let seconds = (done.end - done.start) as f64 / 1e3;
                match &batch.work {
                    Work::Tasks(placement) => {
                        let (pool, staging) =
                            (placement.slot.0, item.run.map_or(0.0, |(_, staging)| staging.into()));
                        let work = (seconds - staging).max(seconds / 2.0) * self.problem.pools[pool].speed;
                        samples.push((item.index(), pool, work.max(SHORTEST)));
                    }
                    Work::Copy { from } if self.problem.datasets[item.index()].size >= SMALLEST_COPY => {
                        let bytes = self.problem.datasets[item.index()].size as f64;
                        links.entry((*from, batch.site)).or_default().add(bytes, seconds.max(SHORTEST));
                    }
                    _ => {}
                }
            }
        }
        let speeds = links
            .into_iter()
            .map(|((from, to), ratio)| ((from, to), ratio.blend(self.problem.link(from, to).speed, 0.5)));
        (samples, speeds.collect())
    }

    /// Tasks are of one kind if their images, and their names without digits and `[item]`, are the same.
    fn kinds(&self) -> Vec<usize> {
        let mut first = FxHashMap::default();
        let kind = |(id, task): (usize, &crate::api::Task)| {
            let stem: String =
                task.name.chars().take_while(|&c| c != '[').filter(|c| !c.is_ascii_digit()).collect();
            *first.entry((stem, task.image.clone(), task.runtime.is_none())).or_insert(id)
        };
        self.record.spec.tasks.iter().enumerate().map(kind).collect()
    }
}

impl Estimates {
    /// The problem as it now looks.
    pub fn applied_to(&self, problem: &Problem) -> Problem {
        let mut problem = problem.clone();
        let mut outputs = FxHashMap::<(usize, usize), Ratio>::default();
        let places = |id: TaskId, outputs: &[usize]| {
            outputs
                .iter()
                .enumerate()
                .map(|(place, &data)| ((self.kinds[id], place), data))
                .collect::<Vec<_>>()
        };
        for (id, task) in problem.tasks.iter_mut().enumerate() {
            task.runtime = self.runtimes[id];
            for (place, data) in
                places(id, &task.outputs).into_iter().filter(|(_, data)| !problem.datasets[*data].guessed)
            {
                outputs.entry(place).or_default().add(problem.datasets[data].size as f64, 1.0);
            }
        }
        for (id, task) in problem.tasks.iter().enumerate() {
            for (place, data) in places(id, &task.outputs) {
                if let Some(mean) = outputs.get(&place).filter(|_| problem.datasets[data].guessed) {
                    problem.datasets[data].size = mean.blend(0.0, 0.0) as u64;
                }
            }
        }
        for (task, _) in problem.tasks.iter().zip(&self.splits).filter(|(_, splits)| **splits) {
            let whole: u64 = task.inputs.iter().map(|&input| problem.datasets[input].size).sum();
            for &part in &task.outputs {
                if problem.datasets[part].guessed {
                    problem.datasets[part].size = whole / task.outputs.len() as u64;
                }
            }
        }
        self.pace.iter().for_each(|(&pool, pace)| problem.pools[pool].speed *= pace);
        self.link_speeds.iter().for_each(|(&(from, to), &speed)| problem.link_mut(from, to).speed = speed);
        problem
    }
}
