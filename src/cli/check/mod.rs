//! `stowage check`: has the agents try their stores, their grants and the paths between sites.

mod site;

use std::io::Write;

use anyhow::{Context, bail, ensure};
use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt};
use serde::Serialize;

use super::connection::{Connection, Session};
use super::output::{self, Format, tame};
use crate::api::{DataCenter, Duration};
use crate::hub::LEASE;
use site::{Site, Trial};

const TAKEOVER_SECONDS: u32 = 20;

/// Try every cluster, store, grant and site-to-site path. Exits with 1 if any fails.
///
/// It needs an administrator's rights on the hub, and reaches the members with the hub's own kubeconfigs. It starts
/// no pod.
#[derive(clap::Args)]
pub struct Args {
    /// Only these DataCenters, and the paths between them.
    #[arg(value_name = "DATACENTER")]
    names: Vec<String>,
    /// The namespace in which the hub is installed.
    #[arg(long, value_name = "NAMESPACE", default_value = "stowage")]
    hub_namespace: String,
    /// How long to wait for an agent's findings.
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    timeout: Duration,
    /// How to print the findings.
    #[arg(short, long, default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    Failed,
    /// It depends on something that failed.
    Skipped,
}

#[derive(Serialize)]
struct Finding {
    site: String,
    check: String,
    result: Verdict,
    detail: String,
}

impl Finding {
    fn new(site: &str, check: &str, outcome: anyhow::Result<String>) -> Self {
        let (result, detail) = match outcome {
            Ok(detail) => (Verdict::Ok, detail),
            Err(error) => (Verdict::Failed, format!("{error:#}")),
        };
        Self { site: site.to_owned(), check: check.to_owned(), result, detail }
    }

    fn skipped(site: &str, check: &str, cause: String) -> Self {
        Self { result: Verdict::Skipped, ..Self::new(site, check, Ok(cause)) }
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let findings = self.connection.run(None, async |hub| self.examine(hub).await)?;
        match self.output {
            Format::Json => output::json(&findings)?,
            Format::Text => print(&findings)?,
        }
        let failed = findings.iter().filter(|finding| finding.result == Verdict::Failed).count();
        ensure!(failed == 0, "{failed} of {} checks failed", findings.len());
        Ok(())
    }

    async fn examine(&self, hub: &Session) -> anyhow::Result<Vec<Finding>> {
        let centers = self.data_centers(hub).await?;
        let mut findings =
            vec![Finding::new("(hub)", "leader", await_leader(hub, &self.hub_namespace).await)];
        let sites = centers.into_iter().map(|center| Site::examine(hub, center, self));
        let mut sites = join_all(sites).await;

        let beacons: Vec<_> = sites.iter().map(|site| (site.name.clone(), site.beacon.clone())).collect();
        let paths = sites.iter_mut().map(async |site| {
            let mut trials = Vec::new();
            for (origin, beacon) in &beacons {
                let check = format!("copy from {origin}");
                match beacon.clone() {
                    _ if *origin == site.name => {}
                    Some(url) => trials.push(Trial { check, url, write: false }),
                    None => site.skip(&check, format!("{origin} has nothing to offer")),
                }
            }
            site.try_all(&trials).await;
        });
        join_all(paths).await;
        findings.extend(sites.into_iter().flat_map(|site| site.findings));
        Ok(findings)
    }

    async fn data_centers(&self, hub: &Session) -> anyhow::Result<Vec<DataCenter>> {
        let api = Api::<DataCenter>::all(hub.client.clone());
        let mut centers =
            hub.call(api.list(&Default::default())).await.context("cannot list the DataCenters")?.items;
        for name in &self.names {
            ensure!(
                centers.iter().any(|center| center.name_any() == *name),
                "there is no DataCenter {name:?}"
            );
        }
        centers.retain(|center| self.names.is_empty() || self.names.contains(&center.name_any()));
        ensure!(!centers.is_empty(), "there is no DataCenter: add one with `stowage join`");
        Ok(centers)
    }
}

/// Without a leader, what the DataCenters' statuses say is stale.
async fn await_leader(hub: &Session, namespace: &str) -> anyhow::Result<String> {
    for _ in 0..TAKEOVER_SECONDS {
        if let Some(holder) = leader(hub, namespace).await? {
            return Ok(holder);
        }
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
    bail!("no hub replica has held the lease for {TAKEOVER_SECONDS} s")
}

async fn leader(hub: &Session, namespace: &str) -> anyhow::Result<Option<String>> {
    let lease = hub.call(Api::<Lease>::namespaced(hub.client.clone(), namespace).get_opt(LEASE)).await?;
    let lease = lease.and_then(|lease| lease.spec);
    let lease =
        lease.with_context(|| format!("no hub has run in namespace {namespace}; see --hub-namespace"))?;
    let age = lease.renew_time.map(|time| jiff::Timestamp::now().duration_since(time.0).as_secs());
    let live = age.zip(lease.lease_duration_seconds).is_some_and(|(age, term)| age <= term.into());
    Ok(lease.holder_identity.filter(|_| live))
}

fn print(findings: &[Finding]) -> anyhow::Result<()> {
    output::table(|out| {
        writeln!(out, "SITE\tCHECK\tRESULT\tDETAIL")?;
        findings.iter().try_for_each(|Finding { site, check, result, detail }| {
            let result = match result {
                Verdict::Ok => "ok",
                Verdict::Failed => "FAILED",
                Verdict::Skipped => "skipped",
            };
            writeln!(out, "{site}\t{}\t{result}\t{}", tame(check), tame(detail))
        })
    })
}
