//! What each run has cost, kept after its Workflow is gone.
//!
//! A live run's [`Statement`] is stored with its record. On deletion it moves to one of its namespace's few
//! archives, which are ConfigMaps. Every total is a sum of statements as they were stored, so it carries on where
//! it was after a restart.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use anyhow::Context;
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, PostParams};
use kube::{Api, Client, ResourceExt};

use super::budgets::Budgets;
use super::calls::{NOT_FOUND, timely, unless};
use super::lock;
use super::metrics::Metrics;
use super::records::{PART, config_map};
use super::statement::Statement;
use crate::run::Identity;
use crate::service::now_ms;

const ARCHIVE: &str = "costs";
const ARCHIVES_OF_A_NAMESPACE: u8 = 8;
/// Beyond this, the older statements of an archive are folded into one.
const ARCHIVE_BYTES: usize = 256 << 10;

pub struct Accounts {
    api: Api<ConfigMap>,
    metrics: Arc<Metrics>,
    budgets: Arc<Budgets>,
    books: Mutex<Books>,
    archiving: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Books {
    /// Of the runs that still have a record, by run.
    live: HashMap<String, Statement>,
    /// By the archive's name.
    archived: HashMap<String, Vec<Statement>>,
}

impl Books {
    fn all(&self) -> impl Iterator<Item = &Statement> {
        // A statement is archived before its record is deleted, so it can be in both.
        let archived = self.archived.values().flatten();
        self.live
            .values()
            .chain(archived.filter(|statement| !self.live.contains_key(&statement.identity.run)))
    }
}

impl Accounts {
    pub async fn open(
        client: &Client,
        namespace: &str,
        mut live: Vec<Statement>,
        metrics: Arc<Metrics>,
        budgets: Arc<Budgets>,
    ) -> anyhow::Result<Self> {
        let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
        let archives = timely(api.list(&ListParams::default().labels(&format!("{PART}={ARCHIVE}")))).await?;
        let archived = archives.iter().map(|archive| anyhow::Ok((archive.name_any(), read(archive)?)));
        live.iter_mut().for_each(|statement| statement.accrue(now_ms()));
        let books = Books {
            live: live.into_iter().map(|statement| (statement.identity.run.clone(), statement)).collect(),
            archived: archived.try_collect()?,
        };
        for statement in books.all() {
            metrics.count(&BTreeMap::new(), statement.counters());
            budgets.carry_over(statement, books.live.contains_key(&statement.identity.run));
        }
        Ok(Self { api, metrics, budgets, books: Mutex::new(books), archiving: Default::default() })
    }

    /// The statements of one namespace or of all, deleted Workflows included, in the order of admission.
    pub fn statements(&self, namespace: Option<&str>) -> Vec<Statement> {
        let books = lock(&self.books);
        let wanted =
            books.all().filter(|it| namespace.is_none_or(|namespace| namespace == it.identity.namespace));
        wanted.cloned().sorted_by_key(|statement| statement.identity.admitted_at).collect()
    }

    /// The bytes that ended runs keep, by DataCenter.
    pub fn journal_bytes(&self) -> HashMap<String, u64> {
        let books = lock(&self.books);
        let sums = books.live.values().flat_map(Statement::journal_bytes).into_grouping_map().sum();
        sums.into_iter().map(|(site, bytes)| (site.clone(), bytes)).collect()
    }

    /// Brings the totals up to a statement that has been stored.
    pub fn count(&self, statement: &Statement) {
        let mut books = lock(&self.books);
        let live = books.live.entry(statement.identity.run.clone());
        let counted = live.or_insert_with(|| Statement::new(statement.identity.clone()));
        self.change(counted, |counted| counted.clone_from(statement));
    }

    /// Brings the totals up to what the journals have cost by now.
    pub fn accrue(&self) {
        let mut books = lock(&self.books);
        let keeping = books.live.values_mut().filter(|statement| statement.journal_bytes().next().is_some());
        keeping.for_each(|statement| self.change(statement, |_| {}));
    }

    fn change(&self, statement: &mut Statement, change: impl FnOnce(&mut Statement)) {
        let before = statement.counters();
        change(statement);
        statement.accrue(now_ms());
        self.metrics.count(&before, statement.counters());
        self.budgets.count(statement);
    }

    /// Keeps a statement whose record is about to be deleted. Doing so twice counts nothing twice.
    pub async fn archive(&self, statement: &Statement) -> anyhow::Result<()> {
        let statement = statement.clone().closed(now_ms());
        // From here on its journals must not accrue, or the totals would pass what is stored.
        self.count(&statement);
        if statement.counters().is_empty() {
            return Ok(());
        }
        let Identity { run, namespace, .. } = &statement.identity;
        let shard = blake3::hash(run.as_bytes()).as_bytes()[0] % ARCHIVES_OF_A_NAMESPACE;
        let name = format!("{ARCHIVE}-{namespace}-{shard}");
        let _turn = self.archiving.lock().await;
        let found = unless(NOT_FOUND, timely(self.api.get(&name)).await)?;
        let (exists, mut archive) = (found.is_some(), found.unwrap_or_else(|| config_map(&name, ARCHIVE)));
        let mut statements = read(&archive)?;
        if archive.data.iter().flatten().map(|(key, row)| key.len() + row.len()).sum::<usize>()
            > ARCHIVE_BYTES
        {
            let books = lock(&self.books);
            statements = fold_older(statements, |run| books.live.contains_key(run));
        }
        statements.retain(|archived| archived.identity.run != *run);
        statements.push(statement.clone());
        let rows =
            statements.iter().map(|it| anyhow::Ok((it.identity.run.clone(), serde_json::to_string(it)?)));
        archive.data = Some(rows.try_collect::<_, BTreeMap<_, _>, _>()?);
        let params = PostParams::default();
        match exists {
            true => timely(self.api.replace(&name, &params, &archive)).await?,
            false => timely(self.api.create(&params, &archive)).await?,
        };
        lock(&self.books).archived.insert(name, statements);
        Ok(())
    }

    /// Notes that a run's record is gone. The totals keep its cost.
    pub fn close(&self, identity: &Identity) {
        lock(&self.books).live.remove(&identity.run);
        self.budgets.close(identity);
        self.metrics.hide(identity);
    }
}

fn read(archive: &ConfigMap) -> anyhow::Result<Vec<Statement>> {
    let parse = |(key, row): (&String, &String)| {
        Statement::parse(row).with_context(|| format!("ConfigMap {}: {key}", archive.name_any()))
    };
    archive.data.iter().flatten().map(parse).collect()
}

/// Folds the older half of a namespace's statements into one. One that is live may be archived again, so it stays.
fn fold_older(mut statements: Vec<Statement>, is_live: impl Fn(&str) -> bool) -> Vec<Statement> {
    statements.sort_by_key(|statement| statement.identity.admitted_at);
    let newer = statements.split_off(statements.len().div_ceil(2));
    let (live, older): (Vec<_>, Vec<_>) = statements.into_iter().partition(|it| is_live(&it.identity.run));
    let total = older.first().map(|first| Identity {
        run: "older".into(),
        name: String::new(),
        ..first.identity.clone()
    });
    let total = total.map(Statement::new).map(|mut total| {
        total.over = true;
        older.into_iter().for_each(|statement| total.absorb(statement));
        total
    });
    total.into_iter().chain(live).chain(newer).collect()
}

#[cfg(test)]
mod tests {
    use super::super::statement::{Line, day_of};
    use super::*;
    use crate::model::Cost;

    #[test]
    fn folding_keeps_every_total_and_the_statements_of_live_runs() {
        let mut statements = Vec::new();
        for number in 0..500 {
            let identity = Identity {
                run: number.to_string(),
                name: "w".into(),
                admitted_at: number,
                ..Identity::default()
            };
            let (mut statement, cost) = (Statement::new(identity), Cost { compute: 1.0, ..Cost::default() });
            statement.lines.push(Line {
                day: day_of(0),
                data_center: "east".into(),
                provider: "a".into(),
                cost,
            });
            statements.push(statement);
            if statements.len() > 20 {
                statements = fold_older(statements, |run| run == "3");
            }
        }
        assert_eq!(statements.iter().map(Statement::total).sum::<f64>(), 500.0);
        assert!(statements.iter().map(|statement| &statement.identity.run).all_unique());
        assert!(statements.iter().any(|statement| statement.identity.run == "3"));
    }
}
