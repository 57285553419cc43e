//! What each run has cost, kept after its Workflow is gone.
//!
//! A live run's [`Statement`] is stored with its record. On deletion it moves to one of a few ConfigMaps. The
//! cost counter is the sum of all statements as they were stored, so it carries on where it was after a restart.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use anyhow::Context;
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};

use super::calls::{NOT_FOUND, timely, unless};
use super::metrics::Metrics;
use super::records::{PART, config_map};
use crate::model::Cost;
use crate::run::{Identity, Run};

const FORMAT: u32 = 1;
const ARCHIVE: &str = "costs";
/// Beyond this, the oldest statements of a ConfigMap are folded into one for each tenant.
const ARCHIVE_BYTES: usize = 700 << 10;

/// One run's cost, small enough to be read without its record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    pub format: u32,
    #[serde(flatten)]
    pub identity: Identity,
    /// Whether nothing is left to do or to meter.
    pub over: bool,
    pub lines: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Line {
    pub data_center: String,
    pub provider: String,
    #[serde(flatten)]
    pub cost: Cost,
}

impl Statement {
    pub fn of(run: &Run) -> Self {
        let sites = run.problem().sites.iter().zip(run.costs()).filter(|(_, cost)| cost.total() > 0.0);
        let lines = sites.map(|(site, &cost)| Line {
            data_center: site.name.clone(),
            provider: site.provider.clone(),
            cost,
        });
        Self {
            format: FORMAT,
            identity: run.record().identity.clone(),
            over: run.is_over(),
            lines: lines.collect(),
        }
    }

    pub fn parse(json: &str) -> anyhow::Result<Self> {
        let statement: Self = serde_json::from_str(json)?;
        anyhow::ensure!(
            statement.format <= FORMAT,
            "it has format {}, and this release reads up to {FORMAT}",
            statement.format
        );
        Ok(statement)
    }

    fn absorb(&mut self, other: Self) {
        for line in other.lines {
            let same =
                |own: &&mut Line| (&own.data_center, &own.provider) == (&line.data_center, &line.provider);
            match self.lines.iter_mut().find(same) {
                Some(own) => own.cost += line.cost,
                None => self.lines.push(line),
            }
        }
    }
}

pub struct Accounts {
    api: Api<ConfigMap>,
    metrics: Arc<Metrics>,
    /// What the counter holds of each run that still has a record.
    counted: Mutex<HashMap<String, Vec<Line>>>,
    archiving: tokio::sync::Mutex<()>,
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
        let accounts = Self { api, metrics, counted: Mutex::default(), archiving: Default::default() };
        live.iter().for_each(|statement| accounts.count(statement));
        for archive in archives {
            for (key, json) in archive.data.iter().flatten() {
                // A hub may have stopped between archiving a statement and deleting its record.
                if !super::lock(&accounts.counted).contains_key(key) {
                    let statement = Statement::parse(json)
                        .with_context(|| format!("ConfigMap {}: {key}", archive.name_any()))?;
                    accounts.spend(&statement, &[]);
                }
            }
        }
        Ok(accounts)
    }

    /// Brings the counter up to a statement that has been stored.
    pub fn count(&self, statement: &Statement) {
        let mut counted = super::lock(&self.counted);
        let before = counted.insert(statement.identity.run.clone(), statement.lines.clone());
        self.spend(statement, &before.unwrap_or_default());
    }

    fn spend(&self, statement: &Statement, before: &[Line]) {
        for line in &statement.lines {
            let before = before.iter().find(|old| old.data_center == line.data_center).map(|old| old.cost);
            let tenant = &statement.identity.namespace;
            self.metrics.spend(
                tenant,
                &line.data_center,
                &line.provider,
                before.unwrap_or_default(),
                line.cost,
            );
        }
    }

    /// Keeps a statement whose record is about to be deleted. Doing so twice changes nothing.
    pub async fn archive(&self, statement: &Statement) -> anyhow::Result<()> {
        let run = &statement.identity.run;
        if !statement.lines.is_empty() {
            let _turn = self.archiving.lock().await;
            let name = format!("stowage-{ARCHIVE}-{}", &blake3::hash(run.as_bytes()).to_hex()[..1]);
            let found = unless(NOT_FOUND, timely(self.api.get(&name)).await)?;
            let (exists, mut archive) =
                (found.is_some(), found.unwrap_or_else(|| config_map(&name, ARCHIVE)));
            let rows = archive.data.get_or_insert_default();
            fold_oldest(rows, run, ARCHIVE_BYTES)?;
            rows.insert(run.clone(), serde_json::to_string(statement)?);
            let params = PostParams::default();
            match exists {
                true => timely(self.api.replace(&name, &params, &archive)).await?,
                false => timely(self.api.create(&params, &archive)).await?,
            };
        }
        Ok(())
    }

    /// Forgets a run whose record is gone. The counter keeps its cost.
    pub fn close(&self, run: &str) {
        super::lock(&self.counted).remove(run);
    }
}

/// Folds the older half of the rows, other than `except`, into one for each tenant once they pass `limit` bytes.
fn fold_oldest(rows: &mut BTreeMap<String, String>, except: &str, limit: usize) -> anyhow::Result<()> {
    if rows.iter().map(|(key, row)| key.len() + row.len()).sum::<usize>() <= limit {
        return Ok(());
    }
    let mut statements: Vec<_> = rows.values().map(|row| Statement::parse(row)).try_collect()?;
    statements.retain(|statement| statement.identity.run != except);
    statements.sort_by_key(|statement| (!statement.identity.name.is_empty(), statement.identity.admitted_at));
    let folded = statements.iter().filter(|statement| statement.identity.name.is_empty()).count();
    statements.truncate(folded + (statements.len() - folded).div_ceil(2));
    let mut totals = BTreeMap::<String, Statement>::new();
    for statement in statements {
        rows.remove(&statement.identity.run);
        let run = format!("older.{}", statement.identity.namespace);
        let identity = Identity { run: run.clone(), name: String::new(), ..statement.identity.clone() };
        totals
            .entry(run)
            .or_insert(Statement { format: FORMAT, identity, over: true, lines: Vec::new() })
            .absorb(statement);
    }
    for (run, total) in totals {
        rows.insert(run, serde_json::to_string(&total)?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_stays_bounded_and_keeps_each_tenants_total() {
        let mut rows = BTreeMap::new();
        for number in 0..500 {
            let (run, namespace) = (format!("run-{number}"), format!("tenant-{}", number % 2));
            let identity = Identity { run: run.clone(), namespace, name: "w".into(), admitted_at: number };
            let cost = Cost { compute: 1.0, ..Cost::default() };
            let lines = vec![Line { data_center: "east".into(), provider: "a".into(), cost }];
            fold_oldest(&mut rows, &run, 4000).unwrap();
            rows.insert(
                run,
                serde_json::to_string(&Statement { format: FORMAT, identity, over: true, lines }).unwrap(),
            );
        }
        let statements = rows.values().map(|row| Statement::parse(row).unwrap());
        let totals = statements
            .map(|row| (row.identity.namespace, row.lines[0].cost.compute))
            .into_grouping_map()
            .sum();
        assert!(rows.len() < 30, "{}", rows.len());
        assert_eq!(totals, [("tenant-0".to_owned(), 250.0), ("tenant-1".to_owned(), 250.0)].into());
    }
}
