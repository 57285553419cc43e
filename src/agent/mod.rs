//! The agent of a member cluster. It carries out the batches that the hub writes there.
//!
//! [`frame`] watches one kind of batch and gives each live one a task, in which `lifecycle` runs the kind's
//! [`Driver`] between the finalizer's coming and going. `reporter` writes the status of both kinds.

mod binding;
mod check;
pub mod frame;
mod lifecycle;
mod metrics;
mod patch;
mod queries;
pub mod replica;
mod reporter;
mod runs;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use kube::Client;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use frame::{Batch, Driver, Kind};
pub use reporter::Reporter;

use crate::service::{self, Health};
use crate::storage::Transfer;

/// The dataset bytes that one batch holds at once. All together hold at most a third more.
pub const MEMORY_BUDGET: usize = 96 << 20;
/// How many kinds of batch are watched.
const KINDS: usize = 2;
/// How long a stopping agent tries to write its last reports.
const LAST_REPORTS: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// The agent's namespace, which holds the stores' Secrets.
    #[arg(long, env = "POD_NAMESPACE")]
    pub namespace: String,
    /// The agent's pod.
    #[arg(long, env = "POD_NAME")]
    pub pod: String,
    /// Stowage's image, for the stagers.
    #[arg(long, env = "STOWAGE_IMAGE")]
    pub image: String,
    /// The pull policy for that image.
    #[arg(long, env = "STOWAGE_IMAGE_PULL_POLICY", default_value = "IfNotPresent")]
    pub image_pull_policy: String,
    /// The Service through which stagers reach the agent.
    #[arg(long, env = "STOWAGE_SERVICE")]
    pub service: String,
    /// Where to serve /healthz, /readyz and /metrics.
    #[arg(long, default_value = service::ADDRESS)]
    pub listen: SocketAddr,
    /// For how many seconds a deleted batch waits for its pods and data to go, before it leaves them behind.
    #[arg(long, env = "STOWAGE_CLEANUP_SECONDS", default_value_t = 300)]
    pub cleanup_seconds: u64,
    #[command(flatten)]
    pub limits: binding::Limits,
}

/// What all of an agent's batches share.
pub struct Agent {
    pub client: Client,
    pub settings: Settings,
    pub transfer: Arc<Transfer>,
    runs: runs::Runs,
    metrics: metrics::Metrics,
    /// How many kinds have been listed. Until all are, a run may have batches that the agent has not seen.
    listed: watch::Sender<usize>,
    stopping: CancellationToken,
    batches: TaskTracker,
}

impl Agent {
    async fn all_listed(&self) {
        self.listed.subscribe().wait_for(|&kinds| kinds >= KINDS).await.ok();
    }
}

/// Runs the agent until it is told to stop, or another takes its place.
pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let client = Client::try_default().await.context("cannot find the cluster")?;
    let fenced = CancellationToken::new();
    let agent = Arc::new(Agent {
        runs: runs::Runs::new(client.clone(), &settings.namespace, fenced.clone()),
        client,
        settings,
        transfer: Arc::new(Transfer::new(MEMORY_BUDGET)),
        metrics: metrics::Metrics::new()?,
        listed: watch::Sender::new(0),
        stopping: CancellationToken::new(),
        batches: TaskTracker::new(),
    });
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "agent starting");

    let health = Health::default();
    let metrics = agent.metrics.clone();
    let served = service::serve(agent.settings.listen, health.clone(), move || metrics.text());
    let ready = async {
        agent.all_listed().await;
        health.set_ready(true);
    };
    let work = async {
        let replicas = frame::serve(agent.clone(), replica::Replicas::new(agent.transfer.clone()));
        let answer = |query, sink| queries::answer(agent.clone(), query, sink);
        tokio::join!(
            ready,
            replicas,
            crate::exchange::serve(agent.client.clone(), answer),
            binding::serve(agent.clone())
        )
    };
    tokio::select! {
        outcome = served => outcome?,
        outcome = service::terminated() => outcome?,
        _ = work => bail!("the watches ended"),
        () = fenced.cancelled() => bail!("another agent has taken over this cluster's runs"),
    }
    agent.stopping.cancel();
    agent.batches.close();
    tokio::time::timeout(LAST_REPORTS, agent.batches.wait()).await.ok();
    Ok(())
}
