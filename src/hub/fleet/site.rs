//! One DataCenter: its connection, its monitor and its status.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use kube::core::DeserializeGuard;
use kube::{Client, Resource, ResourceExt};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{Health, SiteState, StatusWriter, measured, set_ready};
use crate::api::{CloudProvider, DataCenter, DataCenterStatus, Measured, StoreRef};
use crate::hub::calls::condition;
use crate::hub::member::Member;
use crate::hub::monitor::{self, Finding, Monitor};
use crate::hub::pools::Promise;
use crate::hub::{Hub, kubeconfig};
use crate::service::now_ms;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A DataCenter's name, which of its monitors speaks, and what that has found.
pub type Findings = mpsc::UnboundedSender<(String, u64, Finding)>;

/// All that a monitor is made from. It is replaced when any of it changes.
#[derive(PartialEq)]
struct Settings {
    /// The kubeconfig's Secret and its version, or `None` for the hub's own cluster.
    kubeconfig: Option<(String, Option<String>)>,
    store: StoreRef,
    promises: Vec<Promise>,
}

pub struct Site {
    about: ObjectReference,
    generation: Option<i64>,
    status: StatusWriter<DataCenterStatus>,
    /// The status lags behind it.
    measured: Measured,
    health: Health,
    settings: Option<Settings>,
    connection: Option<(Arc<Member>, AbortOnDropHandle<()>)>,
    epoch: u64,
    deleted_at: Option<Instant>,
}

impl Site {
    pub fn new(hub: &Hub, object: &DeserializeGuard<DataCenter>) -> Self {
        let stored: DataCenterStatus =
            object.0.as_ref().ok().and_then(|center| center.status.clone()).unwrap_or_default();
        Self {
            about: object.object_ref(&()),
            generation: None,
            measured: stored.measured.clone(),
            status: StatusWriter::new(hub, object, stored),
            health: Health::Connecting,
            settings: None,
            connection: None,
            epoch: 0,
            deleted_at: None,
        }
    }

    pub fn is_for(&self, object: &DeserializeGuard<DataCenter>) -> bool {
        self.about.uid == object.uid()
    }

    pub fn state(&self) -> SiteState {
        SiteState {
            member: self.connection.as_ref().map(|(member, _)| member.clone()),
            health: self.health.clone(),
        }
    }

    /// Notes that the DataCenter is gone, and says whether to keep the connection for now: runs need it to stop
    /// their work here and to drop their data.
    pub fn lingers(&mut self, patience: Duration) -> bool {
        if self.deleted_at.is_none() {
            (self.deleted_at, self.epoch) = (Some(Instant::now()), self.epoch + 1);
            let since = if let Health::Down { since, .. } = self.health { since } else { now_ms() };
            self.health = Health::Down { since, reason: "Deleted", message: "it was deleted".into() };
        }
        self.deleted_at.is_some_and(|at| at.elapsed() < patience)
            && self.connection.as_ref().is_some_and(|(member, _)| member.is_in_use())
    }

    pub fn is_deleted(&self) -> bool {
        self.deleted_at.is_some()
    }

    pub fn retire(self) {
        if let Some((member, _)) = self.connection {
            tokio::spawn(monitor::remove_probe(member));
        }
    }

    /// Brings the connection and the status into line with the DataCenter, or with why that is invalid.
    pub async fn follow(
        &mut self,
        hub: &Arc<Hub>,
        object: &DeserializeGuard<DataCenter>,
        checked: Result<&DataCenter, String>,
        providers: &[CloudProvider],
        secrets: &BTreeMap<String, DeserializeGuard<Secret>>,
        findings: &Findings,
    ) {
        self.generation = object.meta().generation;
        let center = match checked {
            Ok(center) => center,
            Err(message) => {
                // Live runs keep the connection, so that they can still stop their work here.
                (self.settings, self.epoch) = (None, self.epoch + 1);
                return self.set_health(hub, Some(("Invalid", message)));
            }
        };
        let name = center.spec.cluster.as_ref().map(|cluster| &cluster.kubeconfig_secret_ref.name);
        let secret = name.and_then(|name| secrets.get(name)?.0.as_ref().ok());
        let settings = Settings {
            kubeconfig: name.map(|name| (name.clone(), secret.and_then(ResourceExt::resource_version))),
            store: (&center.spec.storage).into(),
            promises: promises(center, providers),
        };
        if self.settings.as_ref() != Some(&settings) {
            self.epoch += 1;
            match connect(hub, name, secret).await {
                Ok(client) => self.start_monitor(hub, client, &settings, findings),
                Err(error) => {
                    self.connection = None;
                    self.set_health(hub, Some(("BadKubeconfig", format!("{error:#}"))));
                }
            }
            self.settings = Some(settings);
        }
        self.write_health();
    }

    fn start_monitor(&mut self, hub: &Arc<Hub>, client: Client, settings: &Settings, findings: &Findings) {
        let (name, epoch, findings) =
            (self.about.name.clone().unwrap_or_default(), self.epoch, findings.clone());
        let member = Arc::new(Member::new(name.clone(), client, hub.id.clone()));
        let monitor = Monitor {
            hub: hub.clone(),
            member: member.clone(),
            store: settings.store.clone(),
            promises: settings.promises.clone(),
            report: move |finding| _ = findings.send((name.clone(), epoch, finding)),
        };
        self.connection = Some((member, AbortOnDropHandle::new(tokio::spawn(monitor.run()))));
    }

    /// Takes in what a monitor has found, and says whether the site's health has changed.
    pub fn take(&mut self, hub: &Hub, epoch: u64, finding: Finding) -> bool {
        let (before, generation) = (self.health.clone(), self.generation);
        match finding {
            _ if epoch != self.epoch => {}
            Finding::Ready { agent_version } => {
                let theirs = agent_version.as_deref().unwrap_or_default();
                let (reason, message) = match theirs == VERSION {
                    true => ("SameVersion", String::new()),
                    false => (
                        "VersionMismatch",
                        format!("the agent runs {theirs} and the hub {VERSION}; upgrade the older"),
                    ),
                };
                let current = condition("AgentCurrent", theirs == VERSION, reason, &message, generation);
                self.status.update(|status| {
                    status.conditions.set(current);
                    status.agent_version = agent_version;
                });
                self.set_health(hub, None);
            }
            Finding::Unready { reason, message } => self.set_health(hub, Some((reason, message))),
            Finding::Pools(overstated) => {
                let reason = if overstated.is_some() { "NodesTooSmall" } else { "PoolsFit" };
                let fit = condition(
                    "PoolsFit",
                    overstated.is_none(),
                    reason,
                    &overstated.unwrap_or_default(),
                    generation,
                );
                self.status.update(|status| status.conditions.set(fit));
            }
        }
        self.health != before
    }

    pub fn learn(&mut self, measured: &Measured) {
        measured::blend(&mut self.measured, measured);
        self.status.update(|status| {
            if measured::is_news(&status.measured, &self.measured) {
                status.measured = self.measured.clone();
            }
        });
    }

    fn set_health(&mut self, hub: &Hub, fault: Option<(&'static str, String)>) {
        self.health = match (fault, &self.health) {
            (None, Health::Down { .. }) => {
                hub.notify(self.about.clone(), false, "Ready", "the cluster, its agent and its store answer");
                Health::Ready
            }
            (None, _) => Health::Ready,
            // A message may name a request or a time, and would then rewrite the status at every heartbeat.
            (Some((new, _)), Health::Down { reason, .. }) if new == *reason && new == "StoreUnavailable" => {
                return;
            }
            (Some((reason, message)), Health::Down { since, .. }) => {
                Health::Down { since: *since, reason, message }
            }
            (Some((reason, message)), _) => {
                hub.notify(self.about.clone(), true, reason, &message);
                Health::Down { since: now_ms(), reason, message }
            }
        };
        self.write_health();
    }

    /// While a restarted hub connects, the status keeps what the last one found.
    fn write_health(&self) {
        self.status.update(|status| match &self.health {
            Health::Connecting if status.conditions.get("Ready").is_some() => {}
            Health::Connecting => {
                set_ready(
                    &mut status.conditions,
                    Some(("Connecting", "waiting for its agent")),
                    self.generation,
                );
            }
            Health::Ready => set_ready(&mut status.conditions, None, self.generation),
            Health::Down { reason, message, .. } => {
                set_ready(&mut status.conditions, Some((reason, message)), self.generation)
            }
        });
    }
}

async fn connect(hub: &Hub, name: Option<&String>, secret: Option<&Secret>) -> anyhow::Result<Client> {
    let Some(name) = name else { return Ok(hub.client.clone()) };
    let what = || format!("spec.cluster.kubeconfigSecretRef: Secret {}/{name}", hub.namespace);
    let config = kubeconfig::config(secret.context("it does not exist").with_context(what)?)
        .await
        .with_context(what)?;
    Client::try_from(config).with_context(what)
}

fn promises(center: &DataCenter, providers: &[CloudProvider]) -> Vec<Promise> {
    let provider = providers.iter().find(|provider| provider.name_any() == center.spec.provider);
    let promises = center.spec.pools.iter().filter_map(|pool| {
        let kind = provider?.spec.instance_types.iter().find(|kind| kind.name == pool.instance_type)?;
        Some(Promise {
            pool: pool.name().to_owned(),
            nodes: pool.node_selector.iter().map(|(key, value)| format!("{key}={value}")).join(","),
            cpu: pool.cpu.unwrap_or(kind.cpu),
            memory: pool.memory.unwrap_or(kind.memory),
        })
    });
    promises.collect()
}
