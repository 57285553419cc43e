//! Shares pools and stores between runs.
//!
//! A run gets all that its plan needs or nothing, so two runs never hold half each. Runs wait by priority and
//! then by age, and none overtakes one that waits for the same thing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use rustc_hash::FxHashSet;

use super::{Run, Shortfall};
use crate::api::Quantity;
use crate::model::{PoolId, SiteId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Instances { site: String, pool: String },
    Bytes { site: String },
}

/// A run's use of one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Demand {
    /// What it has, whatever the arbiter says.
    held: u64,
    /// What its plan cannot do without.
    least: u64,
    /// What it could use.
    most: u64,
    limit: u64,
}

/// What a run needs of the resources that runs share.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    epoch: u32,
    turn: (Reverse<i32>, i64),
    demands: BTreeMap<Resource, Demand>,
    /// The run has ended, and gives up its data when another needs the room.
    yields: bool,
}

/// What a run may use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    /// What the namespace's [`super::Purse`] says.
    pub shortfall: Option<Shortfall>,
    pub(super) epoch: u32,
    pub(super) answers: Option<Claim>,
    /// Why the run's plan cannot start.
    pub(super) waiting_for: Option<String>,
    /// Whether another run waits for something that this one holds.
    pub(super) contended: bool,
    /// The stores that it uses and that are overfull, or in which a run waits for room.
    crowded: BTreeSet<Resource>,
    amounts: BTreeMap<Resource, u64>,
    /// What other runs hold, and would not give up.
    taken: BTreeMap<Resource, u64>,
}

#[derive(Default)]
pub struct Arbiter {
    runs: BTreeMap<String, Entry>,
    /// What each waiting run needs is kept from later ones.
    awaited: BTreeSet<Resource>,
    used: BTreeMap<Resource, u64>,
    /// The bytes among those that ended runs hold.
    yielded: BTreeMap<Resource, u64>,
}

#[derive(Default)]
struct Entry {
    claim: Claim,
    amounts: BTreeMap<Resource, u64>,
    lacking: Option<Resource>,
    contended: bool,
    crowded: BTreeSet<Resource>,
}

impl Entry {
    fn amount(&self, resource: &Resource) -> u64 {
        self.amounts.get(resource).copied().unwrap_or(0)
    }

    /// Keeps what was granted if that still serves, and otherwise only what cannot be given back.
    fn set(&mut self, claim: Claim) {
        let kept =
            |resource: &Resource, demand: &Demand| self.amount(resource).min(demand.most).max(demand.held);
        let served = claim.demands.iter().all(|(resource, demand)| kept(resource, demand) >= demand.least);
        let amounts = (claim.demands.iter()).map(|(resource, demand)| {
            (resource.clone(), if served { kept(resource, demand) } else { demand.held })
        });
        (self.amounts, self.claim) = (amounts.collect(), claim);
    }
}

impl Arbiter {
    /// Takes in the runs that were under way before, all at once, so that none is given what another holds.
    pub fn restore(claims: impl IntoIterator<Item = (String, Claim)>) -> Self {
        let mut arbiter = Self::default();
        for (run, claim) in claims {
            arbiter.runs.entry(run).or_default().set(claim);
        }
        arbiter.share();
        arbiter
    }

    /// Notes a run's claim. Returns the runs whose grants have changed.
    pub fn claim(&mut self, run: &str, claim: Claim) -> Vec<String> {
        if self.runs.get(run).is_some_and(|entry| entry.claim == claim) {
            return Vec::new();
        }
        self.runs.entry(run.to_owned()).or_default().set(claim);
        self.share()
    }

    /// Forgets a run. Returns the runs whose grants have changed.
    pub fn leave(&mut self, run: &str) -> Vec<String> {
        self.runs.remove(run).map_or_else(Vec::new, |_| self.share())
    }

    pub fn grant(&self, run: &str) -> Grant {
        let Some(entry) = self.runs.get(run) else { return Grant::default() };
        let others = self.used.iter().map(|(resource, used)| {
            let yielded = self.yielded.get(resource).filter(|_| !entry.claim.yields).unwrap_or(&0);
            (resource.clone(), used - entry.amount(resource) - yielded)
        });
        Grant {
            shortfall: None,
            epoch: entry.claim.epoch,
            answers: Some(entry.claim.clone()),
            waiting_for: entry
                .lacking
                .as_ref()
                .map(|resource| Shortage(resource, entry.claim.demands[resource]).to_string()),
            contended: entry.contended,
            crowded: entry.crowded.clone(),
            amounts: entry.amounts.clone(),
            taken: others.collect(),
        }
    }

    fn share(&mut self) -> Vec<String> {
        let Self { runs, awaited, used, yielded } = self;
        awaited.clear();
        used.values_mut().for_each(|total| *total = 0);
        for (resource, amount) in runs.values().flat_map(|entry| &entry.amounts) {
            match used.get_mut(resource) {
                Some(total) => *total += amount,
                None => _ = used.insert(resource.clone(), *amount),
            }
        }
        let mut queue: Vec<_> = runs.iter_mut().collect();
        queue.sort_by_key(|(_, entry)| entry.claim.turn);
        let mut changed = BTreeSet::new();
        for (run, entry) in &mut queue {
            let Entry { claim, amounts, lacking, .. } = &mut **entry;
            // A run that holds data goes ahead of the queue, which may be waiting for that very room.
            let holds = claim.demands.values().any(|demand| demand.held > 0);
            let free = |resource: &Resource, demand: &Demand| match awaited.contains(resource) && !holds {
                true => 0,
                false => demand.limit.saturating_sub(used[resource]),
            };
            let missing =
                |resource: &Resource, demand: &Demand| demand.least.saturating_sub(amounts[resource]);
            // Name what has really run out, before what is only being kept for an earlier run.
            let short = (claim.demands.iter())
                .filter(|(resource, demand)| missing(resource, demand) > free(resource, demand))
                .min_by_key(|(resource, demand)| {
                    missing(resource, demand) <= demand.limit.saturating_sub(used[*resource])
                })
                .map(|(resource, _)| resource);
            if short != lacking.as_ref() {
                *lacking = short.cloned();
                changed.insert(*run);
            }
            for (resource, demand) in &claim.demands {
                let (Some(amount), Some(total)) = (amounts.get_mut(resource), used.get_mut(resource)) else {
                    continue;
                };
                let wanted = if awaited.contains(resource) { demand.least } else { demand.most };
                let more = wanted.saturating_sub(*amount).min(demand.limit.saturating_sub(*total));
                if short.is_some() && demand.least > *amount && !awaited.contains(resource) {
                    awaited.insert(resource.clone());
                } else if short.is_none() && more > 0 {
                    (*amount, *total) = (*amount + more, *total + more);
                    changed.insert(*run);
                }
            }
        }
        let short: BTreeSet<_> = queue.iter().filter_map(|(_, entry)| entry.lacking.clone()).collect();
        yielded.clear();
        for (run, entry) in &mut queue {
            let stores = entry.claim.demands.iter().filter(|(it, _)| matches!(it, Resource::Bytes { .. }));
            for (store, _) in stores.clone().filter(|_| entry.claim.yields) {
                *yielded.entry(store.clone()).or_default() += entry.amount(store);
            }
            let crowded =
                stores.filter(|(store, demand)| short.contains(store) || used[*store] > demand.limit);
            let crowded: BTreeSet<_> = crowded.map(|(store, _)| store.clone()).collect();
            if std::mem::replace(&mut entry.crowded, crowded) != entry.crowded {
                changed.insert(*run);
            }
            let contended =
                entry.amounts.iter().any(|(resource, &amount)| amount > 0 && short.contains(resource));
            if std::mem::replace(&mut entry.contended, contended) != contended {
                changed.insert(*run);
            }
        }
        changed.into_iter().cloned().collect()
    }
}

struct Shortage<'a>(&'a Resource, Demand);

impl fmt::Display for Shortage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Demand { least, limit, .. } = self.1;
        match self.0 {
            Resource::Instances { site, pool } => {
                write!(f, "{least} of the {limit} instances of pool {pool} in {site}")
            }
            Resource::Bytes { site } => {
                write!(
                    f,
                    "{} of the {} of storage in {site}",
                    Quantity::from_bytes(least),
                    Quantity::from_bytes(limit)
                )
            }
        }
    }
}

impl Run {
    /// What to ask the [`Arbiter`] for, after a step.
    pub fn claim(&self) -> Claim {
        let (problem, record) = (&self.problem, &self.record);
        let plan = record.plan.as_ref().filter(|_| record.outcome.is_none());
        let granted = plan.is_some_and(|plan| plan.granted);
        let mut demands = BTreeMap::<Resource, Demand>::new();

        let (mut in_use, mut planned) = (FxHashSet::default(), FxHashSet::default());
        for batch in record.batches.iter().filter(|batch| !self.is_lost(batch.site)) {
            let Some(placement) = batch.placement() else { continue };
            if batch.may_have_pods() {
                in_use.insert(placement.slot);
            }
            if batch.may_have_pods() || batch.open().next().is_some() {
                planned.insert(placement.slot);
            }
        }
        for slot in planned {
            let pool = &problem.pools[slot.0];
            let demand = demands.entry(self.instances(slot.0)).or_default();
            let (held, least) =
                (demand.held + u64::from(granted || in_use.contains(&slot)), demand.least + 1);
            *demand = Demand { held, least, most: least, limit: pool.max_instances.into() };
        }

        for (site, limit) in
            problem.sites.iter().enumerate().filter_map(|(id, site)| Some((id, site.capacity?)))
        {
            let stored = if self.is_lost(site) { 0 } else { self.stored_bytes(site) };
            let most = stored.saturating_add(self.coming_bytes(site));
            let least = plan.map_or(0, |plan| plan.peaks[site].min(most).min(limit)).max(stored);
            if most > 0 {
                demands.insert(
                    self.store(site),
                    Demand { held: if granted { least } else { stored }, least, most, limit },
                );
            }
        }
        Claim {
            epoch: record.epoch,
            turn: (Reverse(record.wishes.priority), record.identity.admitted_at),
            demands,
            yields: record.outcome.is_some(),
        }
    }

    fn instances(&self, pool: PoolId) -> Resource {
        let pool = &self.problem.pools[pool];
        Resource::Instances { site: self.problem.sites[pool.site].name.clone(), pool: pool.name.clone() }
    }

    pub(super) fn instances_left_by_others(&self) -> BTreeMap<PoolId, u32> {
        let left = self.problem.pools.iter().enumerate().filter_map(|(id, pool)| {
            let taken = *self.grant.taken.get(&self.instances(id)).filter(|&&taken| taken > 0)?;
            Some((id, u64::from(pool.max_instances).saturating_sub(taken) as u32))
        });
        left.collect()
    }

    fn store(&self, site: SiteId) -> Resource {
        Resource::Bytes { site: self.problem.sites[site].name.clone() }
    }

    /// Whether a store has no room for data that is only kept for later.
    pub(super) fn is_crowded(&self, site: SiteId) -> bool {
        self.problem.sites[site].capacity.is_some()
            && (self.room.is_short || self.grant.crowded.contains(&self.store(site)))
    }

    pub(super) fn granted_bytes(&self, site: SiteId) -> u64 {
        self.grant.amounts.get(&self.store(site)).copied().unwrap_or(0)
    }

    /// The bytes that other runs have in a store.
    pub(super) fn bytes_of_others(&self, site: SiteId) -> u64 {
        self.grant.taken.get(&self.store(site)).copied().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    const LIMIT: u64 = 4;

    fn pool(index: usize) -> Resource {
        Resource::Instances { site: "east".into(), pool: index.to_string() }
    }

    fn claim(priority: i32, admitted_at: i64, instances: &[u64]) -> Claim {
        let demand = |(index, &least)| (pool(index), Demand { held: 0, least, most: least, limit: LIMIT });
        let demands = instances.iter().enumerate().filter(|(_, count)| **count > 0).map(demand);
        Claim { epoch: 1, turn: (Reverse(priority), admitted_at), demands: demands.collect(), yields: false }
    }

    fn served(arbiter: &Arbiter) -> Vec<String> {
        arbiter.runs.keys().filter(|run| arbiter.grant(run).waiting_for.is_none()).cloned().collect()
    }

    #[test]
    fn runs_wait_by_priority_and_age_and_a_small_one_does_not_overtake() {
        let mut arbiter = Arbiter::default();
        arbiter.claim("first", claim(0, 0, &[3]));
        arbiter.claim("large", claim(0, 1, &[4]));
        arbiter.claim("small", claim(0, 2, &[1]));
        arbiter.claim("elsewhere", claim(0, 3, &[0, 1]));
        arbiter.claim("urgent", claim(1, 4, &[4]));
        assert_eq!(served(&arbiter), ["elsewhere", "first"]);
        assert_eq!(arbiter.grant("large").waiting_for.unwrap(), "4 of the 4 instances of pool 0 in east");
        for (leaving, next) in [("first", "urgent"), ("urgent", "large"), ("large", "small")] {
            assert!(arbiter.leave(leaving).contains(&next.to_owned()));
            assert_eq!(served(&arbiter), ["elsewhere", next]);
        }
    }

    #[test]
    fn runs_together_stay_within_the_limits_and_all_get_their_turn() {
        for seed in 0..100 {
            let (mut rng, mut arbiter) = (rand_pcg::Pcg64::seed_from_u64(seed), Arbiter::default());
            let mut arrivals = 0..30;
            while !arrivals.is_empty() || !arbiter.runs.is_empty() {
                let running = served(&arbiter);
                assert!(arbiter.runs.is_empty() || !running.is_empty(), "seed {seed}: deadlock");
                for resource in (0..3).map(pool) {
                    let needs =
                        running.iter().filter_map(|run| arbiter.runs[run].claim.demands.get(&resource));
                    assert!(needs.map(|demand| demand.least).sum::<u64>() <= LIMIT, "seed {seed}");
                }
                if let Some(run) =
                    (running.is_empty() || rng.random_bool(0.7)).then(|| arrivals.next()).flatten()
                {
                    let instances = [(); 3].map(|()| rng.random_range(0..=LIMIT));
                    arbiter.claim(&run.to_string(), claim(rng.random_range(0..2), run, &instances));
                } else {
                    arbiter.leave(&running[rng.random_range(0..running.len())]);
                }
            }
        }
    }
}
