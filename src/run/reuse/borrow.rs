//! Finds what earlier runs have done of a new one's work, and borrows the datasets that the rest needs.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::keys::Keys;
use super::{Execution, Loan, Shelf, Stage};
use crate::api::{BATCH_LIMIT, Id};
use crate::model::{DatasetId, SiteId, TaskId};
use crate::run::Run;
use crate::run::batch::{Batch, Item, Life, Placement, State, Work};
use crate::run::progress::Progress;

/// An earlier execution that can stand for a task.
struct Hit<'a> {
    lender: &'a str,
    site: SiteId,
    execution: &'a Execution,
}

/// By lender and site: each dataset, with its id in the lender's run.
type Wanted<'a> = BTreeMap<(&'a str, SiteId), Vec<(DatasetId, Id)>>;

impl Run {
    /// Once the sources and the images' tags have been looked up, settles what the run reuses.
    pub(super) fn browse(&mut self, shelves: &BTreeMap<String, Shelf>) {
        if !self.is_browsing() || self.record.outcome.is_some() {
            return;
        }
        if !shelves.is_empty() {
            self.look_up();
            let is_asked = |batch: &&Batch| matches!(batch.work, Work::Source | Work::Image(_));
            let mut asked = self.record.batches.iter().filter(is_asked);
            if self.is_suspended()
                || asked.any(|batch| batch.open().next().is_some() && !self.is_lost(batch.site))
            {
                return;
            }
            let newest_first = shelves.iter().sorted_by_key(|(_, shelf)| -shelf.ended_at).collect_vec();
            let hits = self.hits(&newest_first);
            (self.unsaved, self.wake) = (true, self.now);
            // Either changes what there is to match, so the next visit begins again.
            if self.ask_for_images(&hits) || self.recall_list(|task| Some(&hits.get(&task)?.execution.lists))
            {
                self.progress = Progress::of(self);
                return;
            }
            let wanted = self.wanted(&hits, &newest_first);
            self.borrow(&hits, wanted);
        }
        (self.record.reuse.stage, self.wake) = (Stage::Settled, self.now);
    }

    /// A tag that has not been looked up is taken to be unchanged, so that only those that matter are.
    fn hits<'a>(&self, shelves: &[(&'a String, &'a Shelf)]) -> BTreeMap<TaskId, Hit<'a>> {
        let (mut keys, mut hits, images) = (Keys::new(self), BTreeMap::new(), self.images());
        let oldest = self.record.wishes.cache_for.map_or(0.0, |time| self.now - time.seconds());
        let oldest = self.record.identity.admitted_at + (oldest * 1e3) as i64;
        for &task in &self.problem.order {
            let Some(key) = keys.of(task) else { continue };
            let mut candidates =
                shelves.iter().filter(|(_, it)| it.ended_at >= oldest).filter_map(|(lender, shelf)| {
                    let execution = shelf.executions.get(&key)?;
                    Some(Hit { lender, site: self.problem.site_named(&execution.data_center)?, execution })
                });
            let fits = |Hit { site, execution, .. }: &Hit| {
                let now = images.get(&(self.image_of(task), *site));
                self.problem.tasks[task].outputs.iter().all(|&output| self.may_borrow(output, *site))
                    && now.is_none_or(|now| *now == execution.image.as_deref())
                    && self.agrees_with_lists(task, &execution.lists)
            };
            if let Some(hit) = candidates.find(fits) {
                keys.stamps[task] = Some(hit.execution.stamp.clone());
                hits.insert(task, hit);
            }
        }
        hits
    }

    /// This Workflow's pins and residency hold, whatever those of the lender were.
    fn may_borrow(&self, dataset: DatasetId, site: SiteId) -> bool {
        self.problem.datasets[dataset].sites.contains(site)
            && self.sites[site].outage.is_none()
            && !self.record.cloud.data_centers[site].spec.drain
    }

    fn image_of(&self, task: TaskId) -> &str {
        self.record.spec.tasks[task].image.as_deref().unwrap_or_default()
    }

    /// Each tag that was looked up at a site, with the digest if one was found.
    fn images(&self) -> HashMap<(&str, SiteId), Option<&str>> {
        let lookups = self.record.batches.iter().filter(|batch| matches!(batch.work, Work::Image(_)));
        lookups.map(|batch| ((self.image_of(self.model_task(batch)), batch.site), batch.image())).collect()
    }

    /// The task whose image, requests and Secrets a binding's pods are made from.
    pub(in crate::run) fn model_task(&self, batch: &Batch) -> TaskId {
        let first = batch.items[0].index();
        match batch.work {
            Work::Image(_) => self.problem.datasets[first].producer.unwrap_or_default(),
            _ => first,
        }
    }

    /// Looks up the tags that these hits rest on, each where its task ran. Says whether there were any.
    fn ask_for_images(&mut self, hits: &BTreeMap<TaskId, Hit>) -> bool {
        let (images, problem) = (self.images(), &self.problem);
        let tagged = hits.iter().filter(|(_, hit)| hit.execution.image.is_some());
        let unknown = (tagged.map(|(&task, hit)| (task, hit.site)))
            .unique_by(|&(task, site)| (self.image_of(task), site))
            .filter(|&(task, site)| !images.contains_key(&(self.image_of(task), site)));
        let lookups = unknown.map(|(task, site)| {
            let open =
                problem.sites[site].pools.clone().filter(|&pool| problem.pools[pool].max_instances > 0);
            let fitting = open.filter(|&pool| problem.pools[pool].fits(&problem.tasks[task], 0));
            let pool =
                fitting.min_by(|&a, &b| problem.lease_price(a, 0.0).total_cmp(&problem.lease_price(b, 0.0)));
            let slot = (pool.unwrap_or_default(), 0);
            let placement = Placement { slot, lease: 0, opens: 0.0, lanes: 1, memory: 0, patience: 0.0 };
            // The item is an output, so that it passes for a dataset and never for a run of the task.
            let item = Item::new(self.record.dataset_id(problem, problem.tasks[task].outputs[0]), 0.0, 0.0);
            let mut batch = Batch::new(site, Work::Image(placement), 0, vec![item]);
            // Where no pod can be started the answer is none, and the task runs again.
            batch.revoke_open(|_| pool.is_none() || problem.sites[site].cordoned);
            batch
        });
        let lookups = lookups.collect_vec();
        let any = !lookups.is_empty();
        self.record.batches.extend(lookups);
        any
    }

    /// The outputs that are results or that a task which must run reads, and the copies of such tasks' sources.
    fn wanted<'a>(
        &self,
        hits: &BTreeMap<TaskId, Hit<'a>>,
        shelves: &[(&'a String, &'a Shelf)],
    ) -> Wanted<'a> {
        let (datasets, mut wanted) = (&self.problem.datasets, Wanted::new());
        let is_read =
            |dataset: DatasetId| datasets[dataset].readers.iter().any(|task| !hits.contains_key(task));
        for (&task, hit) in hits {
            let outputs =
                self.problem.tasks[task].outputs.iter().copied().zip(hit.execution.outputs.iter().copied());
            let needed = outputs.filter(|&(output, _)| datasets[output].is_result() || is_read(output));
            wanted.entry((hit.lender, hit.site)).or_default().extend(needed);
        }
        for (dataset, fingerprint) in Keys::new(self).fingerprints.into_iter().enumerate() {
            let Some(fingerprint) = fingerprint.filter(|_| is_read(dataset)) else { continue };
            let copies = shelves.iter().flat_map(|&(lender, shelf)| {
                let copies = shelf.copies.get(fingerprint).into_iter().flatten();
                copies.filter_map(move |(site, id)| Some((lender, self.problem.site_named(site)?, *id)))
            });
            for (lender, site, id) in copies.unique_by(|&(_, site, _)| site) {
                if self.may_borrow(dataset, site) && datasets[dataset].source_site() != Some(site) {
                    wanted.entry((lender, site)).or_default().push((dataset, id));
                }
            }
        }
        wanted
    }

    fn borrow(&mut self, hits: &BTreeMap<TaskId, Hit>, wanted: Wanted) {
        for ((lender, site), datasets) in wanted {
            for chunk in datasets.chunks(BATCH_LIMIT) {
                let item = |dataset| Item::new(self.record.dataset_id(&self.problem, dataset), 0.0, 0.0);
                let (items, ids) = chunk.iter().map(|&(dataset, id)| (item(dataset), id)).unzip();
                self.record.batches.push(Batch::new(
                    site,
                    Work::Loan { lender: lender.into(), ids },
                    0,
                    items,
                ));
            }
        }
        self.record.reuse.hits =
            hits.iter().map(|(&task, hit)| (task, hit.execution.stamp.clone())).collect();
        self.progress = Progress::of(self);
    }

    /// What the run has asked to borrow, and has not given back.
    pub(super) fn loans(&self) -> Vec<Loan> {
        let loans = self.record.batches.iter().filter(|batch| batch.life != Life::Gone).filter_map(|batch| {
            let Work::Loan { lender, ids } = &batch.work else { return None };
            let is_held =
                |item: &Item| item.state == State::Done && !batch.orders.released.contains(&item.id);
            let items = batch.items.iter().zip(ids).filter(|(item, _)| item.is_open() || is_held(item));
            let data_center = self.problem.sites[batch.site].name.clone();
            Some(Loan { lender: lender.clone(), data_center, ids: items.map(|(_, &id)| id).collect() })
        });
        loans.filter(|loan| !loan.ids.is_empty()).collect()
    }
}
