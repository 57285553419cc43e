//! Corrects sizes, runtimes and link speeds by what this run and earlier ones have measured.

use rustc_hash::FxHashMap;

use super::Run;
use super::batch::Work;
use super::history::{History, Kinds, Profiles};
use super::record::index_of;
use crate::model::{PoolId, Problem, SiteId, TaskId};

/// A shorter task says more about overheads than about its estimate.
const SHORTEST: f64 = 0.05;
/// A smaller copy says more about latency than about its link.
const SMALLEST_COPY: u64 = 8 << 20;
/// How many measurements a stated or remembered estimate is worth.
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
    /// For each dataset.
    sizes: Vec<u64>,
    /// For each task, whether any of its kind has been measured.
    informed: Vec<bool>,
}

/// A task that has finished.
struct Sample<'a> {
    task: TaskId,
    pool: PoolId,
    /// At speed 1, without staging.
    seconds: f64,
    sizes: &'a [u64],
}

impl Run {
    /// Tells a run that has just been admitted what its namespace's earlier runs measured.
    pub fn recall(&mut self, history: &History) {
        self.record.history = history.about(&Kinds::new(&self.record.spec.tasks));
    }

    /// What this run has to add to its namespace's history.
    pub fn history(&self) -> History {
        let kinds = Kinds::new(&self.record.spec.tasks);
        self.profiles(&kinds, &self.measurements().0).into_history(self.record.identity.admitted_at)
    }

    /// Takes each size that is still a guess to be what the plan assumes, so that forecasts agree with the plan.
    pub(super) fn assume_planned_sizes(&mut self) {
        let Some(adopted) = &self.record.plan else { return };
        for (replica, &bytes) in adopted.plan.replicas.iter().zip(&adopted.sizes) {
            let data = &mut self.problem.datasets[replica.dataset];
            if data.guessed {
                data.size = bytes;
            }
        }
    }

    /// Notes the real sizes that these batches report.
    pub(super) fn learn_sizes(&mut self, batches: impl IntoIterator<Item = usize>) {
        for batch in batches.into_iter().map(|index| &self.record.batches[index]) {
            for done in &batch.report.done {
                let at = index_of(done.id);
                let datasets = match batch.work {
                    Work::Tasks(_) if self.problem.tasks.len() > at => self.problem.tasks[at].outputs.clone(),
                    Work::Source | Work::Loan { .. } if self.problem.datasets.len() > at => vec![at],
                    _ => break,
                };
                for (dataset, &bytes) in datasets.into_iter().zip(&done.sizes) {
                    self.problem.datasets[dataset].set_size(bytes);
                }
            }
        }
    }

    pub(super) fn estimates(&self) -> Estimates {
        let (Problem { tasks, datasets, order, .. }, kinds) =
            (&self.problem, Kinds::new(&self.record.spec.tasks));
        let (samples, link_speeds) = self.measurements();

        let (mut stated, mut by_kind) = (Ratio::default(), vec![Ratio::default(); kinds.count()]);
        for &Sample { task, seconds, .. } in samples.iter().filter(|sample| !tasks[sample.task].guessed) {
            by_kind[kinds.broad(task)].add(seconds, tasks[task].runtime.max(SHORTEST));
            stated.add(seconds, tasks[task].runtime.max(SHORTEST));
        }
        let overall = stated.blend(1.0, TRUST);

        // What was left out follows from the tasks of its kind, and an output's size feeds its readers' estimates.
        let mut profiles = self.profiles(&kinds, &samples);
        profiles.recall(&self.record.history, TRUST);
        let mut sizes: Vec<u64> = datasets.iter().map(|data| data.size).collect();
        let mut runtimes = vec![0.0; tasks.len()];
        for &id in order {
            let (task, profile) = (&tasks[id], profiles.of(id));
            let read: f64 = task.inputs.iter().map(|&input| sizes[input] as f64).sum();
            runtimes[id] = match task.guessed {
                true => profile.map_or(task.runtime, |profile| profile.runtime(read).max(SHORTEST)),
                false => task.runtime * by_kind[kinds.broad(id)].blend(overall, 2.0 * TRUST),
            };
            let splits = self.record.spec.tasks[id].command == crate::api::SPLIT;
            for (place, &output) in task.outputs.iter().enumerate().filter(|(_, it)| datasets[**it].guessed) {
                sizes[output] = match splits {
                    true => read as u64 / task.outputs.len() as u64,
                    false => profile.and_then(|profile| profile.size(place, read)).unwrap_or(sizes[output]),
                };
            }
        }
        let informed = (0..tasks.len()).map(|task| profiles.of(task).is_some()).collect();

        let (mut by_pool, mut error) = (FxHashMap::<PoolId, Ratio>::default(), Ratio::default());
        for &Sample { task, pool, seconds, .. } in &samples {
            let corrected = runtimes[task].max(SHORTEST);
            by_pool.entry(pool).or_default().add(seconds, corrected);
            error.add((seconds - corrected).abs(), corrected);
        }
        let pace =
            by_pool.into_iter().map(|(pool, ratio)| (pool, 1.0 / ratio.blend(1.0, 4.0 * TRUST))).collect();
        Estimates { runtimes, pace, link_speeds, scatter: error.blend(0.0, 0.0), sizes, informed }
    }

    fn profiles<'a>(&self, kinds: &'a Kinds, samples: &[Sample]) -> Profiles<'a> {
        let (Problem { tasks, datasets, .. }, mut profiles) = (&self.problem, Profiles::new(kinds));
        for &Sample { task, seconds, sizes, .. } in samples {
            let read = tasks[task].inputs.iter().map(|&input| datasets[input].size as f64).sum();
            profiles.measure(task, read, seconds, sizes);
        }
        profiles
    }

    /// The tasks that have finished, and the speeds of links.
    fn measurements(&self) -> (Vec<Sample<'_>>, LinkSpeeds) {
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
                        let (task, seconds) = (item.index(), work.max(SHORTEST));
                        samples.push(Sample { task, pool, seconds, sizes: &done.sizes });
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
}

impl Estimates {
    /// The problem as it now looks.
    pub fn applied_to(&self, problem: &Problem) -> Problem {
        let mut problem = problem.clone();
        for (id, task) in problem.tasks.iter_mut().enumerate() {
            (task.runtime, task.guessed) = (self.runtimes[id], task.guessed && !self.informed[id]);
        }
        for (data, &bytes) in problem.datasets.iter_mut().zip(&self.sizes) {
            data.size = bytes;
            data.guessed &= !data.producer.is_some_and(|task| self.informed[task]);
        }
        self.pace.iter().for_each(|(&pool, pace)| problem.pools[pool].speed *= pace);
        self.link_speeds.iter().for_each(|(&(from, to), &speed)| problem.link_mut(from, to).speed = speed);
        problem
    }
}
