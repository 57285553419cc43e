//! The hub: it reconciles CloudProviders, DataCenters and Workflows, and carries out what [`crate::run`] decides.

mod accounts;
mod admission;
mod budgets;
mod calls;
mod driver;
mod expiry;
mod fleet;
mod histories;
mod intake;
pub mod kubeconfig;
mod leader;
mod lifecycle;
mod member;
pub mod metrics;
mod monitor;
mod planners;
mod pools;
mod queries;
mod records;
mod registry;
mod secrets;
pub mod statement;
mod status;
mod stores;
mod workflows;
mod writes;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use kube::{Client, Config};
use tokio::sync::{mpsc, watch};

use crate::run::Policy;
use crate::service::{self, Health, MESSAGE_LIMIT};
use accounts::Accounts;
use budgets::Budgets;
use fleet::Fleet;
use histories::Histories;
use leader::Election;
pub use leader::LEASE;
use metrics::Metrics;
use planners::Planners;
use records::Records;
use registry::Registry;

pub struct Settings {
    /// Where the hub keeps its lease, its run records and the members' kubeconfigs.
    pub namespace: String,
    /// Tells this replica from the others.
    pub identity: String,
    pub address: SocketAddr,
    pub policy: Policy,
}

/// What the leader's tasks share.
struct Hub {
    client: Client,
    namespace: String,
    /// Marks what this installation makes in member clusters.
    id: String,
    policy: Policy,
    fleet: watch::Sender<Option<Arc<Fleet>>>,
    measurements: mpsc::UnboundedSender<fleet::Measurements>,
    registry: Registry,
    records: Records,
    accounts: Accounts,
    histories: Histories,
    budgets: Arc<Budgets>,
    metrics: Arc<Metrics>,
    planners: Planners,
    recorder: Recorder,
}

#[derive(PartialEq)]
pub enum Ending {
    Stopped,
    /// The replica may no longer lead. The caller must end every task that it has spawned.
    Deposed,
}

/// Stands by, and then leads, until it is told to stop or loses the lease.
pub async fn run(settings: &Settings) -> anyhow::Result<Ending> {
    let mut config = Config::infer().await.context("cannot find the hub's cluster")?;
    config.default_retry = false;
    let client = Client::try_from(config)?;
    let (health, metrics) = (Health::default(), Arc::new(Metrics::new()?));
    let exported = metrics.clone();
    let serving = service::serve(settings.address, health.clone(), move || exported.text(service::now_ms()));
    let mut election = None;
    let acting = async {
        let election =
            election.insert(Election::join(client.clone(), &settings.namespace, &settings.identity).await);
        health.set_ready(true);
        election.until_leading().await?;
        tracing::info!("leading");
        tokio::select! {
            failed = lead(client, settings, metrics) => failed.map(|()| Ending::Stopped),
            why = election.until_deposed() => {
                tracing::warn!("standing down: {why}");
                Ok(Ending::Deposed)
            }
        }
    };
    let ended = tokio::select! {
        failed = serving => failed.map(|()| Ending::Stopped),
        ended = acting => ended,
        stopped = service::terminated() => stopped.map(|()| Ending::Stopped),
    };
    if let Some(election) = election.filter(|_| !matches!(ended, Ok(Ending::Deposed))) {
        election.leave().await;
    }
    ended
}

async fn lead(client: Client, settings: &Settings, metrics: Arc<Metrics>) -> anyhow::Result<()> {
    let namespace = settings.namespace.clone();
    let records = Records::open(&client, &namespace).await.context("cannot read the run records")?;
    let budgets = Arc::new(Budgets::open(&client).await?);
    let accounts =
        Accounts::open(&client, &namespace, records.statements(), metrics.clone(), budgets.clone()).await;
    let reporter =
        Reporter { controller: calls::FIELD_MANAGER.into(), instance: Some(settings.identity.clone()) };
    let (measurements, measured) = mpsc::unbounded_channel();
    let hub = Arc::new(Hub {
        id: records.installation().await?,
        registry: Registry::restore(&records, &budgets, settings.policy).await?,
        accounts: accounts.context("cannot read the costs of deleted Workflows")?,
        histories: Histories::open(&client, &namespace).await.context("cannot read the histories")?,
        policy: settings.policy,
        fleet: watch::Sender::new(None),
        planners: Planners::new()?,
        recorder: Recorder::new(client.clone(), reporter),
        measurements,
        metrics,
        budgets,
        records,
        namespace,
        client,
    });
    let exported = hub.clone();
    hub.metrics.start_exporting(move || exported.gauges());
    tokio::try_join!(
        fleet::follow(hub.clone(), measured),
        budgets::follow(hub.clone()),
        queries::follow(hub.clone()),
        stores::follow(hub.clone()),
        hub.histories.keep_saving(),
        workflows::follow(hub.clone())
    )
    .map(drop)
}

impl Hub {
    /// Logs something, and tells the user through an Event. Nothing waits for that.
    fn notify(&self, about: ObjectReference, warning: bool, reason: &str, message: &str) {
        let note = service::clean(message, MESSAGE_LIMIT);
        tracing::info!(kind = about.kind, namespace = about.namespace, name = about.name, reason, "{note}");
        let event = Event {
            type_: if warning { EventType::Warning } else { EventType::Normal },
            reason: reason.to_owned(),
            note: Some(note),
            // The recorder folds Events that differ only in their note.
            action: format!("{reason}-{}", &blake3::hash(message.as_bytes()).to_hex()[..8]),
            secondary: None,
        };
        let recorder = self.recorder.clone();
        tokio::spawn(async move {
            if let Err(error) = calls::timely(recorder.publish(&event, &about)).await {
                tracing::debug!("cannot publish an Event: {error:#}");
            }
        });
    }
}

/// Nothing that the hub locks is left half changed by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
