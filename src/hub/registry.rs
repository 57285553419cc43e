//! What live runs must know of each other: who holds which instances, storage and destinations, and who keeps what.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use itertools::Itertools;
use tokio::sync::Notify;

use super::admission::uid_of;
use super::budgets::Budgets;
use super::records::Records;
use crate::model::location;
use crate::run::{Arbiter, Grant, Policy, Run, Shelves};
use crate::service::now_ms;

pub struct Registry(Mutex<Inner>);

struct Inner {
    arbiter: Arbiter,
    shelves: Shelves,
    /// By run id.
    runs: HashMap<String, Entry>,
}

#[derive(Default)]
struct Entry {
    bell: Arc<Notify>,
    places: Vec<Place>,
    /// The namespace and the name.
    workflow: (String, String),
}

/// A source or a destination.
struct Place {
    /// The store's address and the URL within it, as one path.
    path: String,
    dataset: String,
    written: bool,
}

fn places(run: &Run) -> Vec<Place> {
    let places = run.problem().datasets.iter().filter_map(|data| {
        let endpoint = data.source.as_ref().or(data.destination.as_ref())?;
        let storage = &run.record().cloud.data_centers[endpoint.site].spec.storage;
        let store = storage.external_endpoint.as_deref().or(storage.endpoint.as_deref()).unwrap_or_default();
        let path = format!("{store} {}", endpoint.url.as_deref()?.trim_end_matches('/'));
        Some(Place { path, dataset: data.name.clone(), written: data.destination.is_some() })
    });
    places.collect()
}

fn entry(run: &Run) -> Entry {
    let identity = &run.record().identity;
    let places = if run.record().outcome.is_none() { places(run) } else { Vec::new() };
    Entry { places, workflow: (identity.namespace.clone(), identity.name.clone()), ..Entry::default() }
}

impl Registry {
    /// Enters every run that was under way, before any new one can take what it holds.
    pub async fn restore(records: &Records, budgets: &Budgets, policy: Policy) -> anyhow::Result<Self> {
        let (mut claims, mut runs, mut shelves) = (Vec::new(), HashMap::new(), Shelves::default());
        for uid in records.uids().into_iter().filter(|uid| records.statement(uid).is_some_and(|it| !it.over))
        {
            // A record that cannot be read is reported on its Workflow.
            if let Some(mut run) =
                records.load(&uid).await?.and_then(|record| Run::resume(record.ok()?, policy).ok())
            {
                let now = run.record().identity.seconds_at(now_ms());
                shelves.restore(&mut run, now);
                budgets.restore(&run);
                claims.push((run.record().identity.run.clone(), run.claim()));
                runs.insert(run.record().identity.run.clone(), entry(&run));
            }
        }
        Ok(Self(Mutex::new(Inner { arbiter: Arbiter::restore(claims), shelves, runs })))
    }

    /// Enters a run that has a record, and returns the bell that rings when it should take a step.
    pub fn enter(&self, run: &Run) -> Arc<Notify> {
        let runs = &mut super::lock(&self.0).runs;
        runs.entry(run.record().identity.run.clone()).or_insert_with(|| entry(run)).bell.clone()
    }

    /// Reserves a run's sources and destinations, unless a live run writes there, or reads what this one writes.
    pub fn reserve(&self, run: &Run) -> Result<(), String> {
        let (identity, own) = (&run.record().identity, places(run));
        let by_path: BTreeMap<_, _> = own.iter().map(|place| (place.path.as_str(), place)).collect();
        let mut inner = super::lock(&self.0);
        for (_, other) in inner.runs.iter().filter(|(id, _)| !own.is_empty() && **id != identity.run) {
            for theirs in &other.places {
                let above = theirs.path.match_indices('/').map(|(end, _)| &theirs.path[..end]);
                let below = by_path
                    .range(theirs.path.as_str()..)
                    .take_while(|(path, _)| path.starts_with(&theirs.path));
                let near = above.filter_map(|path| by_path.get(path)).chain(below.map(|(_, place)| place));
                let mut clashes = near.filter(|ours| location::overlaps(&ours.path, &theirs.path));
                if let Some(ours) = clashes.find(|ours| ours.written || theirs.written) {
                    return Err(describe_clash(ours, theirs, &other.workflow, &identity.namespace));
                }
            }
        }
        inner.runs.entry(identity.run.clone()).or_insert_with(|| entry(run)).places = own;
        Ok(())
    }

    /// Frees the sources and destinations of a run that has ended.
    pub fn release_places(&self, run: &str) {
        if let Some(entry) = super::lock(&self.0).runs.get_mut(run) {
            entry.places = Vec::new();
        }
    }

    pub fn claim(&self, run: &Run) -> Grant {
        let (id, claim) = (&run.record().identity.run, run.claim());
        let mut inner = super::lock(&self.0);
        let changed = inner.arbiter.claim(id, claim);
        inner.ring(changed.iter().filter(|other| *other != id));
        inner.arbiter.grant(id)
    }

    /// See [`Shelves::visit`].
    pub fn visit_shelves(&self, run: &mut Run, now: f64) {
        let mut inner = super::lock(&self.0);
        let lenders = inner.shelves.visit(run, now);
        inner.ring(&lenders);
    }

    pub fn leave(&self, run: &str) {
        let mut inner = super::lock(&self.0);
        inner.runs.remove(run);
        let changed = [inner.arbiter.leave(run), inner.shelves.leave(run)].concat();
        inner.ring(&changed);
    }

    /// Forgets whatever runs a Workflow had, saved or not.
    pub fn leave_all_of(&self, uid: &str) {
        let runs = super::lock(&self.0).runs.keys().filter(|run| uid_of(run) == uid).cloned().collect_vec();
        runs.iter().for_each(|run| self.leave(run));
    }

    pub fn ring(&self, run: &String) {
        super::lock(&self.0).ring([run]);
    }

    pub fn ring_all(&self) {
        super::lock(&self.0).runs.values().for_each(|entry| entry.bell.notify_one());
    }
}

impl Inner {
    fn ring<'a>(&self, runs: impl IntoIterator<Item = &'a String>) {
        runs.into_iter().filter_map(|run| self.runs.get(run)).for_each(|entry| entry.bell.notify_one());
    }
}

/// Another tenant's names are not given away.
fn describe_clash(
    ours: &Place,
    theirs: &Place,
    (namespace, name): &(String, String),
    tenant: &str,
) -> String {
    let role = |place: &Place| if place.written { "destination" } else { "source" };
    let other = if namespace == tenant {
        format!("Workflow {name}")
    } else {
        "a Workflow of another namespace".into()
    };
    let taken = if ours.written { "is already taken: it " } else { "" };
    format!(
        "dataset {:?}: its {} {taken}overlaps a {} of {other}, which is still running",
        ours.dataset,
        role(ours),
        role(theirs)
    )
}
