//! What a run keeps for later ones, and for how long.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::keys::{Keys, is_pinned};
use super::{Execution, Namespace, Shelf, Stage};
use crate::api::{Duration, Id};
use crate::model::{EPSILON, SiteId};
use crate::run::batch::{Batch, Work};
use crate::run::progress::Holding;
use crate::run::record::{index_of, output_id};
use crate::run::{Run, digest};

type Replicas = BTreeSet<(SiteId, Id)>;

/// What the last visit to the shelves has settled.
#[derive(Default)]
pub(in crate::run) struct Kept {
    /// What the shelf was stocked from, or `None` if the run had not ended.
    stock: Option<Replicas>,
    offered: Replicas,
    lent: Replicas,
    /// Whether there ever was any of either.
    any: bool,
}

impl Run {
    /// Whether a replica must stay for the sake of other runs.
    pub(in crate::run) fn keeps(&self, holding: &Holding) -> bool {
        let (Kept { stock, offered, lent, .. }, replica) = (&self.kept, (holding.site, holding.id));
        offered.contains(&replica)
            || lent.contains(&replica)
            || (stock.is_none() && self.expiry(holding).is_some())
    }

    /// A replica that is lent takes its room in the borrower's name, which would otherwise wait for that room.
    pub(in crate::run) fn has_lent(&self, site: SiteId, id: Id) -> bool {
        self.kept.lent.contains(&(site, id))
    }

    /// Whether the run must outlive its Workflow: it keeps data for others, or has yet to free and meter that.
    pub fn is_keeping(&self) -> bool {
        let is_busy = |batch: &Batch| !batch.is_settled() && !self.is_lost(batch.site);
        self.kept.any && (!self.progress.holdings.is_empty() || self.record.batches.iter().any(is_busy))
    }

    /// Until when a replica is worth keeping, if it still is.
    fn expiry(&self, holding: &Holding) -> Option<f64> {
        let (dataset, site) = (index_of(holding.id), holding.site);
        let (data, cache_for) = (&self.problem.datasets[dataset], self.record.wishes.cache_for);
        let time = match (&self.record.batches[holding.batch].work, data.producer) {
            (Work::Tasks(_), Some(task)) => cache_for.filter(|_| self.is_cacheable(task))?,
            (Work::Copy { .. }, None) if cache_for != Some(Duration::default()) => {
                self.record.spec.datasets.get(dataset)?.keep_for?
            }
            _ => return None,
        };
        let end = self.record.outcome.as_ref().map_or(f64::INFINITY, |outcome| outcome.decided_at);
        let may_stay = self.record.reuse.stage != Stage::Alone
            && self.ban.is_none()
            && holding.current
            && data.sites.contains(site)
            && !self.is_crowded(site);
        Some(end + time.seconds()).filter(|&expiry| may_stay && self.now < expiry - EPSILON)
    }

    pub(super) fn restock(&mut self, namespace: &mut Namespace) {
        let has_ended = self.record.outcome.as_ref().is_some_and(|outcome| outcome.final_at.is_some());
        let holdings = self.progress.holdings.iter().filter(|_| has_ended);
        let (stock, expiries): (Replicas, Vec<_>) =
            holdings.filter_map(|it| Some(((it.site, it.id), self.expiry(it)?))).unzip();
        self.wake = expiries.into_iter().fold(self.wake, f64::min);

        let (run, stock) = (self.record.identity.run.clone(), has_ended.then_some(stock));
        if stock != self.kept.stock {
            let (shelf, offered) = stock.as_ref().map(|stock| self.shelf(stock)).unwrap_or_default();
            match offered.is_empty() {
                true => namespace.shelves.remove(&run),
                false => namespace.shelves.insert(run.clone(), shelf),
            };
            (self.kept.stock, self.kept.offered, self.wake) = (stock, offered, self.now);
        }
        let loans = namespace.loans.values().flatten().filter(|loan| loan.lender == run);
        let loans = loans.filter_map(|loan| Some((self.problem.site_named(&loan.data_center)?, &loan.ids)));
        let lent: Replicas = loans.flat_map(|(site, ids)| ids.iter().map(move |&id| (site, id))).collect();
        if lent != self.kept.lent {
            (self.kept.lent, self.wake) = (lent, self.now);
        }
        self.kept.any |= !self.kept.offered.is_empty() || !self.kept.lent.is_empty();
    }

    /// All that a later run could use of `stock`, and the replicas which that takes.
    fn shelf(&self, stock: &Replicas) -> (Shelf, Replicas) {
        let (mut shelf, mut offered) = (Shelf::default(), Replicas::new());
        let Some(outcome) = self.record.outcome.as_ref().filter(|_| !stock.is_empty()) else {
            return (shelf, offered);
        };
        let (identity, mut keys) = (&self.record.identity, Keys::new(self));
        shelf.ended_at = identity.admitted_at + (outcome.decided_at * 1e3) as i64;
        let name = |site: SiteId| self.problem.sites[site].name.clone();
        for &(site, id) in stock {
            if let Some(fingerprint) = keys.fingerprints[index_of(id)] {
                shelf.copies.entry(fingerprint.to_owned()).or_default().push((name(site), id));
                offered.insert((site, id));
            }
        }

        let bindings = self.record.batches.iter().filter(|batch| batch.placement().is_some());
        let done = bindings.flat_map(|batch| batch.report.done.iter().map(move |it| (it.id, (batch, it))));
        let ran_in: HashMap<_, _> = done.collect();
        for &task in &self.problem.order {
            if self.is_reused(task) {
                keys.stamps[task] = self.record.reuse.hits.get(&task).cloned();
                continue;
            }
            let id = self.record.task_id(task);
            let Some(((batch, done), key)) = ran_in.get(&id).zip(keys.of(task)) else { continue };
            let outputs = self.problem.tasks[task].outputs.iter().map(|&it| output_id(id, it)).collect_vec();
            let pinned = is_pinned(&self.record.spec.tasks[task]);
            let image = batch.image().filter(|_| !pinned).map(str::to_owned);
            if (pinned || image.is_some()) && outputs.iter().all(|&it| stock.contains(&(batch.site, it))) {
                offered.extend(outputs.iter().map(|&output| (batch.site, output)));
                let stamp = keys.stamps[task].insert(digest(&(&identity.run, id))).clone();
                let (data_center, lists) = (name(batch.site), done.lists.clone());
                shelf.executions.insert(key, Execution { stamp, image, data_center, outputs, lists });
            }
        }
        (shelf, offered)
    }
}

impl Batch {
    /// The digest of the one image that all of a binding's pods had, if they had one.
    pub(super) fn image(&self) -> Option<&str> {
        self.report.images.iter().exactly_one().ok().map(String::as_str).filter(|digest| !digest.is_empty())
    }
}
