//! The checks of one DataCenter: what the hub says of it, what the hub may do there, and what its agent reaches.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::{Args, Finding};
use crate::api::{
    BATCH_LIMIT, DataCenter, DatasetReplica, DatasetReplicaSpec, ReplicaItem, Report, Role, RunRef,
};
use crate::cli::connection::Session;
use crate::hub::kubeconfig;

const POLL: Duration = Duration::from_millis(250);
const BATCH_VERBS: &[&str] = &["list", "watch", "create", "patch", "deletecollection"];
/// What a hub does in a member's cluster: API group, resource and verbs.
const RIGHTS: [(&str, &str, &[&str]); 6] = [
    ("stowage.dev", "taskbindings", BATCH_VERBS),
    ("stowage.dev", "datasetreplicas", BATCH_VERBS),
    ("stowage.dev", "tasklogs", &["watch", "create", "patch", "delete"]),
    ("", "namespaces", &["get", "create"]),
    ("", "secrets", &["create", "patch", "delete"]),
    ("", "nodes", &["list"]),
];

/// Something for an agent to read: a prefix of its store, or another site's beacon.
pub struct Trial {
    pub check: String,
    pub url: String,
    pub write: bool,
}

pub struct Site<'a> {
    pub name: String,
    pub findings: Vec<Finding>,
    /// A signed URL that other sites should be able to read.
    pub beacon: Option<String>,
    hub: &'a Session,
    args: &'a Args,
    run: RunRef,
    /// The agent's namespace, unless the cluster or the agent has failed to answer.
    probes: Option<Api<DatasetReplica>>,
}

impl<'a> Site<'a> {
    /// Makes every check that needs no other site.
    pub async fn examine(hub: &'a Session, center: DataCenter, args: &'a Args) -> Self {
        let (name, storage) = (center.name_any(), &center.spec.storage);
        let run = RunRef { data_center: name.clone(), store: storage.into(), ..RunRef::default() };
        let mut site = Self { name, findings: Vec::new(), beacon: None, hub, args, run, probes: None };
        site.note("status", status(&center));
        let connected = site.connect(&center).await;
        site.note("cluster", connected);

        let store = Trial { check: format!("write {}", storage.url), url: storage.url.clone(), write: true };
        let grants = storage.grants.iter().map(|grant| Trial {
            check: format!("{} {}", if grant.writable { "write" } else { "read" }, grant.url),
            url: grant.url.clone(),
            write: grant.writable,
        });
        site.try_all(&Vec::from_iter([store].into_iter().chain(grants))).await;
        site
    }

    fn note(&mut self, check: &str, outcome: anyhow::Result<String>) {
        self.findings.push(Finding::new(&self.name, check, outcome));
    }

    pub fn skip(&mut self, check: &str, cause: String) {
        self.findings.push(Finding::skipped(&self.name, check, cause));
    }

    async fn connect(&mut self, center: &DataCenter) -> anyhow::Result<String> {
        let (hub, namespace) = (self.hub, &self.args.hub_namespace);
        let Some(cluster) = &center.spec.cluster else {
            self.probes = Some(Api::namespaced(hub.client.clone(), namespace));
            return Ok("the hub's own".into());
        };
        let name = &cluster.kubeconfig_secret_ref.name;
        let secret = hub.call(Api::<Secret>::namespaced(hub.client.clone(), namespace).get(name)).await?;
        let config =
            kubeconfig::config(&secret).await.with_context(|| format!("Secret {namespace}/{name}"))?;
        let (server, client) = (config.cluster_url.to_string(), Client::try_from(config)?);
        let lacking = self.lacking_rights(&client).await.with_context(|| format!("cannot ask {server}"))?;
        ensure!(lacking.is_empty(), "the hub may not {}", lacking.join(", "));
        self.probes = Some(Api::default_namespaced(client));
        Ok(server)
    }

    async fn lacking_rights(&self, client: &Client) -> anyhow::Result<Vec<String>> {
        let (api, mut lacking) = (Api::<SelfSubjectAccessReview>::all(client.clone()), Vec::new());
        for (group, resource, verbs) in RIGHTS {
            for verb in verbs {
                let action = json!({"group": group, "resource": resource, "verb": verb});
                let review =
                    serde_json::from_value(json!({"metadata": {}, "spec": {"resourceAttributes": action}}))?;
                let review = self.hub.call(api.create(&PostParams::default(), &review)).await?;
                if !review.status.is_some_and(|status| status.allowed) {
                    lacking.push(format!("{verb} {resource}"));
                }
            }
        }
        Ok(lacking)
    }

    pub async fn try_all(&mut self, trials: &[Trial]) {
        for trials in trials.chunks(BATCH_LIMIT) {
            let report = match self.probes.clone() {
                Some(api) => self.ask(&api, trials).await.map(Some),
                None => Ok(None),
            };
            let report = report.unwrap_or_else(|error| {
                self.probes = None;
                self.note("agent", Err(error));
                None
            });
            for (id, Trial { check, .. }) in (0..).zip(trials) {
                let Some(report) = &report else {
                    self.skip(check, "its agent cannot be asked".into());
                    continue;
                };
                let failure = report.failed.iter().find(|failed| failed.id == id);
                let done = report.done.iter().find(|done| done.id == id);
                let outcome = done.map(|done| format!("{} ms", done.end - done.start));
                self.note(check, outcome.ok_or_else(|| anyhow!("{}", failure.map_or("", |it| &it.message))));
            }
            self.beacon = report.and_then(|report| report.offer).map(|offer| offer.url);
        }
    }

    /// Has the agent carry out one probe, and removes it again.
    async fn ask(&self, api: &Api<DatasetReplica>, trials: &[Trial]) -> anyhow::Result<Report> {
        let items = (0..).zip(trials).map(|(id, trial)| ReplicaItem {
            lent_as: None,
            id,
            name: trial.check.clone(),
            url: Some(trial.url.clone()),
            overwrite: trial.write,
        });
        let (run, datasets) = (self.run.clone(), items.collect());
        let spec = DatasetReplicaSpec { run, role: Role::Probe, datasets, ..DatasetReplicaSpec::default() };
        let name = format!("check-{:08x}", rand::random::<u32>());
        self.hub.call(api.create(&PostParams::default(), &DatasetReplica::new(&name, spec))).await?;
        let answer = async {
            loop {
                match self.hub.call(api.get(&name)).await?.status {
                    Some(report) if report.settled => return anyhow::Ok(report),
                    _ => tokio::time::sleep(POLL).await,
                }
            }
        };
        let report = tokio::time::timeout(self.args.timeout.into(), answer).await;
        self.hub.call(api.delete(&name, &DeleteParams::default())).await?;
        report.ok().with_context(|| format!("it did not answer within {}", self.args.timeout))?
    }
}

/// The hub's view, which covers its way to the cluster, the price list, the pools and the agent's version.
fn status(center: &DataCenter) -> anyhow::Result<String> {
    let status = center.status.clone().unwrap_or_default();
    if let Some(fault) = status.conditions.0.iter().find(|condition| condition.status != "True") {
        bail!("{}: {}", fault.reason, fault.message);
    }
    ensure!(status.conditions.is_true("Ready"), "the hub has not looked at it yet");
    Ok(format!("Ready, with agent {}", status.agent_version.unwrap_or_default()))
}
