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

use super::calls::{NOT_FOUND, timely, unless};
use super::lock;
use super::metrics::Metrics;
use super::records::{PART, config_map};
use super::statement::Statement;
use crate::run::Identity;

const ARCHIVE: &str = "costs";
const ARCHIVES_OF_A_NAMESPACE: u8 = 8;
/// Beyond this, the older statements of an archive are folded into one.
const ARCHIVE_BYTES: usize = 256 << 10;

pub struct Accounts {
    api: Api<ConfigMap>,
    metrics: Arc<Metrics>,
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
        live: Vec<Statement>,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
        let archives = timely(api.list(&ListParams::default().labels(&format!("{PART}={ARCHIVE}")))).await?;
        let archived = archives.iter().map(|archive| anyhow::Ok((archive.name_any(), read(archive)?)));
        let books = Books {
            live: live.into_iter().map(|statement| (statement.identity.run.clone(), statement)).collect(),
            archived: archived.try_collect()?,
        };
        books.all().for_each(|statement| metrics.count(None, statement));
        Ok(Self { api, metrics, books: Mutex::new(books), archiving: Default::default() })
    }

    /// The statements of one namespace or of all, deleted Workflows included, in the order of admission.
    pub fn statements(&self, namespace: Option<&str>) -> Vec<Statement> {
        let books = lock(&self.books);
        let wanted =
            books.all().filter(|it| namespace.is_none_or(|namespace| namespace == it.identity.namespace));
        wanted.cloned().sorted_by_key(|statement| statement.identity.admitted_at).collect()
    }

    /// Brings the totals up to a statement that has been stored.
    pub fn count(&self, statement: &Statement) {
        let mut books = lock(&self.books);
        let before = books.live.insert(statement.identity.run.clone(), statement.clone());
        self.metrics.count(before.as_ref(), statement);
    }

    /// Keeps a statement whose record is about to be deleted. Doing so twice changes nothing.
    pub async fn archive(&self, statement: &Statement) -> anyhow::Result<()> {
        if statement.lines.is_empty() {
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
    pub fn close(&self, run: &str) {
        lock(&self.books).live.remove(run);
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
