//! Sends one run's writes to the members, and keeps track of why they fail.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use kube::ResourceExt;
use tokio::task::JoinSet;

use super::member::Member;
use super::metrics::Metric;
use super::{Hub, secrets};
use crate::api::Orders;
use crate::model::SiteId;
use crate::run::{BatchKind, BatchObject, Identity, Outage, SecretCopy};
use crate::service::{MESSAGE_LIMIT, clean, now_ms};

/// Writes to a site that have stopped failing for this many seconds are no longer held against it.
const FORGIVEN_AFTER: f64 = 45.0;

pub struct Write {
    pub site: SiteId,
    pub member: Arc<Member>,
    pub change: Change,
}

pub enum Change {
    Create(Box<BatchObject>, Vec<SecretCopy>),
    Order(BatchKind, String, Orders),
}

/// What the run must hear of.
pub enum Trouble {
    /// [`Writes::refusal`] has changed for some site.
    Refusals,
    /// It is `lasting` once it has been missing for as long as a site may be down.
    SecretMissing { message: String, lasting: bool },
}

/// Whose doing a failure is. Only a site's own count against it.
enum Fault {
    Site(anyhow::Error),
    Hub(anyhow::Error),
}

pub struct Writes {
    hub: Arc<Hub>,
    run: Identity,
    under_way: JoinSet<(SiteId, String, Result<(), Fault>)>,
    /// The batches that have a write under way, each with the newest that came since. Every write is complete, so
    /// those in between can be dropped, and none pile up at a site that does not answer.
    next: HashMap<String, Option<Write>>,
    /// Sites that refuse the writes, and when they last did.
    refusing: HashMap<SiteId, (Outage, f64)>,
    /// Batches that lack a Secret, since when.
    lacking: HashMap<String, f64>,
}

impl Writes {
    pub fn new(hub: Arc<Hub>, run: Identity) -> Self {
        let (under_way, next, refusing, lacking) = Default::default();
        Self { hub, run, under_way, next, refusing, lacking }
    }

    pub fn send(&mut self, write: Write) {
        let batch = match &write.change {
            Change::Create(object, _) => object.name(),
            Change::Order(_, name, _) => name.clone(),
        };
        match self.next.entry(batch.clone()) {
            Entry::Occupied(mut waiting) => _ = waiting.insert(Some(write)),
            Entry::Vacant(free) => {
                free.insert(None);
                let (hub, tenant, site) = (self.hub.clone(), self.run.namespace.clone(), write.site);
                self.under_way.spawn(async move {
                    (site, batch, hub.metrics.time(Metric::Dispatch, write.carry_out(&hub, &tenant)).await)
                });
            }
        }
    }

    /// Follows the writes until one matters to the run, or none is left. Dropping the future loses nothing.
    pub async fn trouble(&mut self) -> Option<Trouble> {
        loop {
            let ended = self.under_way.join_next().await?;
            let (site, batch, outcome) =
                ended.unwrap_or_else(|it| std::panic::resume_unwind(it.into_panic()));
            if let Some(write) = self.next.remove(&batch).flatten() {
                self.send(write);
            }
            if let Some(trouble) = self.note(site, batch, outcome) {
                return Some(trouble);
            }
        }
    }

    fn note(&mut self, site: SiteId, batch: String, outcome: Result<(), Fault>) -> Option<Trouble> {
        let now = self.run.seconds_at(now_ms());
        match outcome {
            Ok(()) => {
                self.lacking.remove(&batch);
                self.refusing.remove(&site).map(|_| Trouble::Refusals)
            }
            Err(Fault::Site(error)) => {
                let cause = clean(&format!("{error:#}"), MESSAGE_LIMIT);
                tracing::warn!(run = self.run.run, batch, "{cause}");
                let since = self.refusing.get(&site).map_or(now, |(outage, _)| outage.since);
                self.refusing.insert(site, (Outage { since, cause }, now));
                Some(Trouble::Refusals)
            }
            Err(Fault::Hub(error)) if error.is::<secrets::Missing>() => {
                let lasting = now - *self.lacking.entry(batch).or_insert(now) >= self.hub.policy.grace;
                Some(Trouble::SecretMissing { message: format!("{error:#}"), lasting })
            }
            Err(Fault::Hub(error)) => {
                tracing::warn!(run = self.run.run, batch, "cannot read a Secret: {error:#}");
                None
            }
        }
    }

    /// Why a site refuses this run's writes, if it does.
    pub fn refusal(&self, site: SiteId) -> Option<Outage> {
        self.refusing.get(&site).map(|(outage, _)| outage.clone())
    }

    /// Forgets the refusals that are long past.
    pub fn pardon(&mut self) {
        let now = self.run.seconds_at(now_ms());
        self.refusing.retain(|_, (_, last)| now < *last + FORGIVEN_AFTER);
    }

    /// When [`Self::pardon`] will next have something to forget, on the run's clock.
    pub fn next_pardon(&self) -> Option<f64> {
        self.refusing.values().map(|(_, last)| last + FORGIVEN_AFTER).reduce(f64::min)
    }
}

impl Write {
    async fn carry_out(self, hub: &Hub, tenant: &str) -> Result<(), Fault> {
        let Self { member, change, .. } = self;
        let (binding, copies) = match change {
            Change::Order(kind, name, orders) => {
                return member.order(tenant, kind, &name, &orders).await.map_err(Fault::Site);
            }
            Change::Create(object, copies) => match *object {
                BatchObject::Datasets(replica) => {
                    return member.create(tenant, replica).await.map_err(Fault::Site);
                }
                BatchObject::Tasks(binding) => (binding, copies),
            },
        };
        // Secrets go first, so that no pod waits for them.
        for copy in &copies {
            let mut secret = secrets::read(&hub.client, tenant, copy).await.map_err(Fault::Hub)?;
            secret.metadata.labels.clone_from(&binding.metadata.labels);
            member.create(tenant, secret).await.map_err(Fault::Site)?;
        }
        let name = binding.name_any();
        member.create(tenant, binding).await.map_err(Fault::Site)?;
        for copy in &copies {
            member.adopt_secret(tenant, &copy.name, &name).await.map_err(Fault::Site)?;
        }
        Ok(())
    }
}
