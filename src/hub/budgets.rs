//! The namespaces' monthly budgets. Each is an annotation of its Namespace, which tenants have no right to edit.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::StreamExt;
use jiff::civil::Date;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::PartialObjectMeta;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;

use super::metrics::{Metric, Sample};
use super::statement::{Statement, day_of};
use super::{Hub, lock};
use crate::api::labels;
use crate::run::{Grant, Identity, MonthlyBudget, Purse, Run};
use crate::service::now_ms;

/// How often what time alone changes is brought up to date.
const TICK: Duration = Duration::from_secs(30);

type Limits = BTreeMap<String, MonthlyBudget>;

pub struct Budgets {
    /// By namespace.
    limits: watch::Receiver<Limits>,
    books: Mutex<Books>,
}

struct Books {
    /// Its first day.
    month: Date,
    /// By namespace.
    purses: HashMap<String, Purse>,
}

fn this_month() -> Date {
    day_of(now_ms()).first_of_month()
}

fn parse(text: &str) -> MonthlyBudget {
    let amount = text.parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
    amount.ok_or_else(|| {
        format!(
            "the annotation {} must be a number of at least 0, and is {text:.40?}",
            labels::MONTHLY_BUDGET
        )
    })
}

fn limits(namespaces: &Store<PartialObjectMeta<Namespace>>) -> Limits {
    let namespaces = namespaces.state().into_iter();
    namespaces
        .filter_map(|it| Some((it.name_any(), parse(it.annotations().get(labels::MONTHLY_BUDGET)?))))
        .collect()
}

impl Budgets {
    /// Returns once every budget is known.
    pub async fn open(client: &Client) -> anyhow::Result<Self> {
        let (api, (namespaces, writer)) = (Api::all(client.clone()), reflector::store());
        let mut events = watcher(api, watcher::Config::default()).default_backoff().reflect(writer).boxed();
        let (sender, mut receiver) = watch::channel(Limits::new());
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                match event {
                    Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => {}
                    Ok(watcher::Event::InitDone) => _ = sender.send_replace(limits(&namespaces)),
                    Ok(_) => {
                        _ = sender.send_if_modified(|old| std::mem::replace(old, limits(&namespaces)) != *old)
                    }
                    Err(error) => tracing::warn!("cannot watch Namespaces for their budgets: {error}"),
                }
            }
        });
        receiver.changed().await?;
        Ok(Self {
            limits: receiver,
            books: Mutex::new(Books { month: this_month(), purses: HashMap::new() }),
        })
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        let (mut books, month) = (lock(&self.books), this_month());
        if month > books.month {
            books.month = month;
            books.purses.values_mut().for_each(Purse::begin_month);
        }
        books
    }

    fn with_purse<T>(
        &self,
        identity: &Identity,
        act: impl FnOnce(&mut Purse, Option<&MonthlyBudget>) -> T,
    ) -> T {
        let budget = self.limits.borrow().get(&identity.namespace).cloned();
        act(self.books().purses.entry(identity.namespace.clone()).or_default(), budget.as_ref())
    }

    /// Takes in a statement that an earlier hub stored.
    pub fn carry_over(&self, statement: &Statement, is_live: bool) {
        let live = is_live.then(|| (statement.identity.run.as_str(), statement.total()));
        let spent = statement.total_since(self.books().month);
        self.with_purse(&statement.identity, |purse, _| purse.carry_over(spent, live));
    }

    /// Sets aside what a run that was under way needs, before any other can take it.
    pub fn restore(&self, run: &Run) {
        if !run.awaits_funds() {
            self.with_purse(&run.record().identity, |purse, budget| purse.fund(run, budget));
        }
    }

    pub fn count(&self, statement: &Statement) {
        self.with_purse(&statement.identity, |purse, _| {
            purse.count(&statement.identity.run, statement.total())
        });
    }

    pub fn close(&self, identity: &Identity) {
        self.with_purse(identity, |purse, _| purse.close(&identity.run));
    }

    pub fn gauges(&self) -> Vec<Sample> {
        let limits = self.limits.borrow().clone();
        let mut spent: BTreeMap<_, _> = limits.keys().map(|tenant| (tenant.clone(), 0.0)).collect();
        let books = self.books();
        let spending = books.purses.iter().filter(|(_, purse)| purse.spent() > 0.0);
        spent.extend(spending.map(|(tenant, purse)| (tenant.clone(), purse.spent())));
        let spent = spent.into_iter().map(|(tenant, spent)| (Metric::MonthCost.of(&[&tenant]), spent));
        let limits =
            limits.into_iter().map(|(tenant, it)| (Metric::MonthlyBudget.of(&[&tenant]), it.unwrap_or(0.0)));
        spent.chain(limits).collect()
    }
}

impl Hub {
    /// What a run may use of all that runs share: pools, stores and money.
    pub(super) fn arbitrate(&self, run: &Run) -> Grant {
        let (identity, mut grant) = (&run.record().identity, self.registry.claim(run));
        let next = self.budgets.with_purse(identity, |purse, budget| {
            grant.shortfall = purse.fund(run, budget);
            purse.next_in_turn(budget?).cloned()
        });
        next.iter().filter(|next| **next != identity.run).for_each(|next| self.registry.ring(next));
        grant
    }
}

/// Meters what ended runs keep, and wakes the runs when a budget or the month changes.
pub(super) async fn follow(hub: Arc<Hub>) -> anyhow::Result<()> {
    let (mut limits, mut month) = (hub.budgets.limits.clone(), this_month());
    let mut tick = tokio::time::interval(TICK);
    loop {
        let edited = tokio::select! {
            changed = limits.changed() => changed.map(|()| true)?,
            _ = tick.tick() => false,
        };
        if edited | (std::mem::replace(&mut month, this_month()) != month) {
            hub.registry.ring_all();
        }
        hub.accounts.accrue();
        hub.metrics.prune(now_ms());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_a_plain_number() {
        assert_eq!(["250", "0", "1.5e3"].map(parse), [Ok(250.0), Ok(0.0), Ok(1500.0)]);
        for text in ["", "$250", "1,000", "-1", "inf", "NaN"] {
            assert!(parse(text).unwrap_err().contains(labels::MONTHLY_BUDGET), "{text}");
        }
    }
}
