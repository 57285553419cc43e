//! Which datasets already lie on which instances, and so need no staging.
//!
//! Each dataset that is worth tracking has a small hash table of instances, and all tables share one array.

use crate::model::{EPSILON, Problem, TaskId};
use crate::planner::Context;

/// Staging that takes less than this share of a task's runtime is always counted, which saves tracking it.
const NEGLIGIBLE: f64 = 1e-4;

/// A dataset that several tasks use, and the place of its table.
#[derive(Clone, Copy, Debug)]
pub struct Shared {
    pub bytes: f64,
    offset: u32,
    mask: u32,
}

/// The table of each dataset that has one, and the length of all together.
pub fn lay_out(problem: &Problem) -> (Vec<Option<Shared>>, usize) {
    let slowest = problem.sites.iter().map(|site| site.staging_speed).fold(f64::INFINITY, f64::min);
    let mut length = 0;
    let tables = problem.datasets.iter().map(|data| {
        let (bytes, users) = (data.size as f64, data.readers.len() + usize::from(data.producer.is_some()));
        let matters =
            data.readers.iter().any(|&task| bytes / slowest > NEGLIGIBLE * problem.tasks[task].runtime);
        (users > 1 && matters).then(|| {
            let size = (users + users / 2).next_power_of_two();
            length += size;
            Shared { bytes, offset: (length - size) as u32, mask: size as u32 - 1 }
        })
    });
    (tables.collect(), length)
}

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    /// The instance's index plus the epoch. Entries of earlier epochs are empty.
    key: u64,
    since: f64,
}

#[derive(Clone, Debug)]
pub struct Staged {
    entries: Vec<Entry>,
    epoch: u64,
}

impl Staged {
    const EPOCH: u64 = 1 << 32;

    pub fn new(length: usize) -> Self {
        Self { entries: vec![Entry::default(); length], epoch: Self::EPOCH }
    }

    pub fn clear(&mut self) {
        self.epoch += Self::EPOCH;
    }

    /// The entry that is, or could become, that of `instance`.
    fn find(&self, data: Shared, instance: usize) -> Option<usize> {
        for step in 0..data.mask + 1 {
            let place = (data.offset + ((instance as u32 + step) & data.mask)) as usize;
            let key = self.entries[place].key;
            if key < self.epoch || key == self.epoch + instance as u64 {
                return Some(place);
            }
        }
        None
    }

    /// The bytes that `task` stages if it starts on `instance` at `start`.
    #[inline]
    pub fn bytes_for(&self, cx: &Context, task: TaskId, instance: usize, start: f64) -> f64 {
        let missing = cx.shared_inputs(task).iter().filter(|&&data| !self.holds(data, instance, start));
        missing.fold(cx.jobs[task].always_staged, |bytes, data| bytes + data.bytes)
    }

    /// Whether a task on `instance` has finished with `data` by `time`.
    fn holds(&self, data: Shared, instance: usize, time: f64) -> bool {
        let entry = self.find(data, instance).map(|place| self.entries[place]);
        entry.is_some_and(|entry| entry.key >= self.epoch && entry.since <= time + EPSILON)
    }

    /// Notes that a task on `instance` finishes with `data` at `time`. Backups can fill a table, and then
    /// the dataset is simply staged again.
    pub fn note(&mut self, data: Shared, instance: usize, time: f64) {
        if let Some(place) = self.find(data, instance) {
            let entry = &mut self.entries[place];
            if entry.key < self.epoch || time < entry.since {
                *entry = Entry { key: self.epoch + instance as u64, since: time };
            }
        }
    }
}
