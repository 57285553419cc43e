//! Names a task by all that decides its outputs, without reading any data.
//!
//! A source counts by its fingerprint. An output counts by the very execution that wrote it, and not by its task's
//! key, so what was computed from one execution's bytes is never paired with those of another.

use std::collections::BTreeMap;

use crate::api::{self, Resources};
use crate::model::TaskId;
use crate::run::batch::Work;
use crate::run::record::index_of;
use crate::run::{Run, SecretOrigin, digest};

pub(super) struct Keys<'a> {
    run: &'a Run,
    versions: BTreeMap<&'a SecretOrigin, &'a str>,
    /// For each dataset that is a source and has been looked up.
    pub fingerprints: Vec<Option<&'a str>>,
    /// For each task, the execution that stands for it. Those of its parents must be set before its key is taken.
    pub stamps: Vec<Option<String>>,
}

/// Whether an image is named by its digest, and so cannot change.
pub(super) fn is_pinned(task: &api::Task) -> bool {
    task.image.as_ref().is_some_and(|image| image.contains('@'))
}

impl Run {
    /// A task with no outputs is run for what else it does.
    pub(super) fn is_cacheable(&self, task: TaskId) -> bool {
        let spec = &self.record.spec.tasks[task];
        self.record.wishes.cache_for.is_some_and(|time| time.seconds() > 0.0)
            && spec.cache != Some(false)
            && !spec.outputs.is_empty()
    }

    /// Whether the task's pods must tell which image they run.
    pub(in crate::run) fn needs_digest(&self, task: TaskId) -> bool {
        self.is_cacheable(task) && !is_pinned(&self.record.spec.tasks[task])
    }
}

impl<'a> Keys<'a> {
    pub fn new(run: &'a Run) -> Self {
        let mut listed = vec![None; run.problem.datasets.len()];
        let lookups = run.record.batches.iter().filter(|batch| batch.work == Work::Source);
        for done in lookups.flat_map(|batch| &batch.report.done) {
            // If a source was listed twice and had changed, it is not known which version a task read.
            if let Some(known) = listed.get_mut(index_of(done.id)) {
                let new = done.fingerprint.as_deref();
                *known = Some(new.filter(|_| known.is_none_or(|old| old == new)));
            }
        }
        Self {
            run,
            versions: run.record.reuse.versions.iter().map(|(origin, it)| (origin, it.as_str())).collect(),
            fingerprints: listed.into_iter().map(Option::flatten).collect(),
            stamps: vec![None; run.problem.tasks.len()],
        }
    }

    /// `None` if the task, or anything that it depends on, cannot be reused.
    pub fn of(&self, id: TaskId) -> Option<String> {
        if !self.run.is_cacheable(id) {
            return None;
        }
        let (problem, spec) = (&self.run.problem, &self.run.record.spec.tasks[id]);
        let inputs = problem.tasks[id].inputs.iter().map(|&input| match problem.datasets[input].producer {
            Some(producer) => self.stamps[producer].as_deref(),
            None => self.fingerprints[input],
        });
        let after = problem.tasks[id].after.iter().map(|&other| self.stamps[other].as_deref());
        let named = SecretOrigin::of(spec).filter(|origin| !matches!(origin, SecretOrigin::PullSecret(_)));
        let versions = named.map(|origin| self.versions.get(&origin).copied());
        let context: Vec<&str> = inputs.chain(after).chain(versions).collect::<Option<_>>()?;
        // Every field counts but these, so one that is added later cannot be forgotten.
        let essence = api::Task {
            runtime: None,
            resources: Resources::default(),
            deterministic: None,
            cache: None,
            image_pull_secrets: Vec::new(),
            isolate: None,
            retries: None,
            timeout: None,
            ..spec.clone()
        };
        Some(digest(&(essence, context, self.run.record.patterns_of(id))))
    }
}
