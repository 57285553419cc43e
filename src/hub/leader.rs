//! Only one hub replica acts at a time.
//!
//! A Lease does not fence, so two leaders can overlap briefly. That is safe: run records are written
//! with their `resourceVersion`, batches have fixed names, and their orders are numbered.

use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

/// The Lease's name.
pub const LEASE: &str = "stowage-hub";
const LEASE_SECONDS: u64 = 12;
/// The lease is renewed this long before it ends.
const GRACE_SECONDS: u64 = 8;
const POLL: Duration = Duration::from_secs(1);
/// A leader that has seen no renewal for this long stands down, before another replica can take its place.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(LEASE_SECONDS - 2);

pub struct Election {
    leases: Api<Lease>,
    identity: String,
    leading: watch::Receiver<bool>,
    renewal: JoinHandle<kube_lease_manager::Result<LeaseManager>>,
}

impl Election {
    /// Waits for as long as the API server is away.
    pub async fn join(client: Client, namespace: &str, identity: &str) -> Self {
        let manager = loop {
            let builder = LeaseManagerBuilder::new(client.clone(), LEASE)
                .with_namespace(namespace)
                .with_identity(identity)
                .with_duration(LEASE_SECONDS)
                .with_grace(GRACE_SECONDS);
            match timeout(RENEWAL_DEADLINE, builder.build()).await {
                Ok(Ok(manager)) => break manager,
                Ok(Err(error)) => tracing::warn!("cannot join the leader election: {error}"),
                Err(_) => tracing::warn!("cannot join the leader election: the API server does not answer"),
            }
            sleep(POLL).await;
        };
        let (leading, renewal) = manager.watch().await;
        Self { leases: Api::namespaced(client, namespace), identity: identity.to_owned(), leading, renewal }
    }

    pub async fn until_leading(&mut self) -> anyhow::Result<()> {
        self.leading.wait_for(|leading| *leading).await.map(drop).context("the leader election ended")
    }

    /// Says why this replica must stop leading. The lease manager tells only of a rival that it has seen, and
    /// stays silent while the API server does, so the renewals are watched here too.
    pub async fn until_deposed(&mut self) -> &'static str {
        let Self { leases, identity, leading, .. } = self;
        let mut seen = None;
        let mut next_renewal = async || loop {
            sleep(POLL).await;
            let lease = leases.get(LEASE).await.ok().and_then(|lease| lease.spec).unwrap_or_default();
            if lease.holder_identity.as_ref() == Some(identity) && lease.renew_time != seen {
                seen = lease.renew_time;
                return;
            }
        };
        tokio::select! {
            _ = leading.wait_for(|leading| !leading) => "another replica has taken the lead",
            () = async { while timeout(RENEWAL_DEADLINE, next_renewal()).await.is_ok() {} } => {
                "the lease could not be renewed"
            }
        }
    }

    /// Gives the lease up, so that another replica need not wait for it to end.
    pub async fn leave(self) {
        drop(self.leading);
        let _ = timeout(Duration::from_secs(2), self.renewal).await;
    }
}
