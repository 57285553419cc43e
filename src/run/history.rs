//! What tasks of each kind have taken and written, by the size of their inputs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::api;

/// Inputs whose sizes differ by less than this share cannot tell a fixed part from one that grows.
const LEAST_SPREAD: f64 = 0.1;
/// A toy input says little of a real one, and too high a guess would refuse a Workflow that meets its goal.
const MOST_GROWTH: f64 = 1000.0;
/// A task's further outputs share the trend of the last of these.
const OUTPUTS: usize = 8;
/// Keeps a history well within one ConfigMap.
const MOST_KINDS: usize = 500;

/// A straight line through measurements `y` over input bytes `x`, as the sums that least squares needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Trend {
    count: f64,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
}

impl Trend {
    fn of(x: f64, y: f64) -> Self {
        Self { count: 1.0, x, y, xx: x * x, xy: x * y }
    }

    fn add(&mut self, other: Self, weight: f64) {
        self.count += weight * other.count;
        self.x += weight * other.x;
        self.y += weight * other.y;
        self.xx += weight * other.xx;
        self.xy += weight * other.xy;
    }

    /// Until inputs of different sizes show otherwise, `y` is taken to be proportional to `x`.
    fn at(&self, x: f64) -> f64 {
        let (mean_x, mean_y) = (self.x / self.count, self.y / self.count);
        if mean_x <= 0.0 {
            return mean_y;
        }
        let variance = (self.xx / self.count - mean_x * mean_x).max(0.0);
        let covariance = self.xy / self.count - mean_x * mean_y;
        let (proportional, doubt) = (mean_y / mean_x, (LEAST_SPREAD * mean_x).powi(2));
        let slope = ((covariance + doubt * proportional) / (variance + doubt)).clamp(0.0, proportional);
        (mean_y + slope * (x - mean_x)).clamp(0.0, MOST_GROWTH * mean_y)
    }
}

/// What is known of one kind of task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Profile {
    runtime: Trend,
    outputs: Vec<Trend>,
    /// When the last run that measured it was admitted, in Unix milliseconds.
    measured_at: i64,
}

impl Profile {
    /// In seconds at speed 1.
    pub fn runtime(&self, input_bytes: f64) -> f64 {
        self.runtime.at(input_bytes)
    }

    /// The bytes of the output at `place`.
    pub fn size(&self, place: usize, input_bytes: f64) -> Option<u64> {
        self.outputs.get(place).or(self.outputs.last()).map(|trend| trend.at(input_bytes).round() as u64)
    }

    fn add_output(&mut self, place: usize, trend: Trend, weight: f64) {
        let place = place.min(OUTPUTS - 1);
        self.outputs.resize(self.outputs.len().max(place + 1), Trend::default());
        self.outputs[place].add(trend, weight);
    }

    /// Takes in what was known before, as worth at most `most` measurements.
    fn recall(&mut self, older: &Self, most: f64) {
        let weight = (most / older.runtime.count).min(1.0);
        self.runtime.add(older.runtime, weight);
        older.outputs.iter().enumerate().for_each(|(place, &trend)| self.add_output(place, trend, weight));
        self.measured_at = self.measured_at.max(older.measured_at);
    }
}

/// The profiles of a namespace or of a run, by the names that [`Kinds`] gives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History(BTreeMap<String, Profile>);

impl History {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes in a later run's measurements, which count at least twice as much as all before them.
    pub fn learn(&mut self, later: Self) {
        for (kind, mut profile) in later.0 {
            self.0.get(&kind).inspect(|older| profile.recall(older, profile.runtime.count / 2.0));
            self.0.insert(kind, profile);
        }
        if self.0.len() > MOST_KINDS {
            let worth = |it: &Profile| Reverse((it.measured_at, it.runtime.count as u64));
            let ranked = std::mem::take(&mut self.0).into_iter().sorted_by_key(|(_, it)| worth(it));
            self.0 = ranked.take(MOST_KINDS).collect();
        }
    }

    /// The part that concerns these kinds.
    pub(super) fn about(&self, kinds: &Kinds) -> Self {
        Self(kinds.names.iter().filter_map(|name| Some((name.clone(), self.0.get(name)?.clone()))).collect())
    }
}

/// Sorts tasks into kinds. Each has a broad one, and a narrow one that also has the same command.
///
/// The broad kind is the step's name, the image without its version, and the CPUs requested. So an edit of a script
/// or a new tag loses nothing, and yet two programs that share a name are told apart once both have run.
pub(super) struct Kinds {
    /// For each task: its narrow kind and its broad one, as indices into `names`.
    of_task: Vec<[usize; 2]>,
    names: Vec<String>,
}

impl Kinds {
    pub fn new(tasks: &[api::Task]) -> Self {
        let (mut indices, mut names) = (FxHashMap::default(), Vec::new());
        let of_task = tasks.iter().map(|task| {
            let cpu = task.resources.requests.cpu.map(api::Quantity::millis);
            [Some(&task.command), None].map(|command| {
                let kind = (step(&task.name), task.image.as_deref().map(repository), cpu, command);
                *indices.entry(kind).or_insert_with_key(|kind| {
                    names.push(super::digest(kind));
                    names.len() - 1
                })
            })
        });
        Self { of_task: of_task.collect(), names }
    }

    pub fn broad(&self, task: usize) -> usize {
        self.of_task[task][1]
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }
}

/// `align` for `align[s1]`, and `align-` for `align-12`.
fn step(name: &str) -> String {
    match name.split_once('[') {
        Some((fan_out, _)) => fan_out.to_owned(),
        None => name.replace(|c: char| c.is_ascii_digit(), ""),
    }
}

fn repository(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or(image);
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(repository, _)| repository)
}

/// The profiles of one run's kinds.
pub(super) struct Profiles<'a> {
    kinds: &'a Kinds,
    by_kind: Vec<Option<Profile>>,
}

impl<'a> Profiles<'a> {
    pub fn new(kinds: &'a Kinds) -> Self {
        Self { kinds, by_kind: vec![None; kinds.count()] }
    }

    pub fn measure(&mut self, task: usize, input_bytes: f64, seconds: f64, sizes: &[u64]) {
        for kind in self.kinds.of_task[task] {
            let profile = self.by_kind[kind].get_or_insert_default();
            profile.runtime.add(Trend::of(input_bytes, seconds), 1.0);
            for (place, &bytes) in sizes.iter().enumerate() {
                profile.add_output(place, Trend::of(input_bytes, bytes as f64), 1.0);
            }
        }
    }

    /// Adds what earlier runs measured, as worth at most `most` measurements of each kind.
    pub fn recall(&mut self, history: &History, most: f64) {
        for (name, profile) in self.kinds.names.iter().zip(&mut self.by_kind) {
            history.0.get(name).inspect(|older| profile.get_or_insert_default().recall(older, most));
        }
    }

    /// The profile that fits a task best, if any does.
    pub fn of(&self, task: usize) -> Option<&Profile> {
        self.kinds.of_task[task].into_iter().find_map(|kind| self.by_kind[kind].as_ref())
    }

    pub fn into_history(self, measured_at: i64) -> History {
        let named = self.kinds.names.iter().zip(self.by_kind);
        History(named.filter_map(|(name, it)| Some((name.clone(), Profile { measured_at, ..it? }))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(name: &str, image: &str, command: &str) -> api::Task {
        let (name, image, command) = (name.into(), Some(image.into()), vec![command.into()]);
        api::Task { name, image, command, ..api::Task::default() }
    }

    /// What a run of `task` learns from these (input bytes, seconds).
    fn measured(task: api::Task, at: i64, samples: &[(f64, f64)]) -> History {
        let kinds = Kinds::new(&[task]);
        let mut profiles = Profiles::new(&kinds);
        samples.iter().for_each(|&(bytes, seconds)| profiles.measure(0, bytes, seconds, &[]));
        profiles.into_history(at)
    }

    fn runtime(history: &History, task: api::Task, bytes: f64) -> Option<f64> {
        let kinds = Kinds::new(&[task]);
        let mut profiles = Profiles::new(&kinds);
        profiles.recall(history, 1.0);
        profiles.of(0).map(|profile| profile.runtime(bytes).round())
    }

    #[test]
    fn a_runtime_grows_with_the_input_as_far_as_the_measurements_show() {
        let at = |samples: &[(f64, f64)], bytes| {
            runtime(&measured(task("t", "i", "c"), 0, samples), task("t", "i", "c"), bytes).unwrap()
        };
        assert_eq!(at(&[(100.0, 10.0)], 700.0), 70.0, "one size: in proportion");
        assert_eq!(at(&[(100.0, 30.0), (900.0, 30.0)], 700.0), 30.0, "no matter of size");
        assert_eq!(at(&[(100.0, 30.0), (900.0, 110.0)], 1300.0), 150.0, "20 s and a tenth");
        assert_eq!(at(&[(0.0, 5.0)], 700.0), 5.0, "no input");
        assert_eq!(at(&[(1.0, 1.0)], 1e12), MOST_GROWTH);
    }

    #[test]
    fn an_edit_or_a_new_tag_keeps_the_history_and_another_program_gets_its_own() {
        let mut history = measured(task("align[a]", "host:5000/bwa:1", "old"), 0, &[(0.0, 90.0)]);
        assert_eq!(runtime(&history, task("align[b]", "host:5000/bwa:2@sha256:0", "new"), 0.0), Some(90.0));
        assert_eq!(runtime(&history, task("align[b]", "host:5000/other", "old"), 0.0), None);
        assert_eq!(runtime(&history, task("align2[a]", "host:5000/bwa:1", "old"), 0.0), None);

        history.learn(measured(task("align[a]", "host:5000/bwa:1", "new"), 1, &[(0.0, 30.0)]));
        let of = |command| runtime(&history, task("align[c]", "host:5000/bwa:1", command), 0.0).unwrap();
        assert_eq!([of("old"), of("new"), of("newer")], [90.0, 30.0, 50.0]);
    }

    #[test]
    fn a_full_history_forgets_the_oldest_kinds_and_fits_a_config_map() {
        let mut history = History::default();
        for run in 0..MOST_KINDS as i64 {
            let kinds = Kinds::new(&[task("t", &format!("image-{run}"), "c")]);
            let mut profiles = Profiles::new(&kinds);
            profiles.measure(0, 1e12 / 7.0, 1e4 / 7.0, &[u64::MAX / 7; 100]);
            history.learn(profiles.into_history(run));
        }
        let knows = |run: usize| runtime(&history, task("t", &format!("image-{run}"), "c"), 0.0).is_some();
        assert!(!knows(0) && knows(MOST_KINDS - 1));
        assert!(serde_json::to_string(&history).unwrap().len() < 700 << 10);
    }
}
