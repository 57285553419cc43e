//! Only one hub replica acts at a time.
//!
//! A Lease does not fence, so two leaders can overlap briefly. That is safe: run records are written
//! with their `resourceVersion`, batches have fixed names, and their orders are numbered.

use anyhow::Context;
use kube::Client;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::sync::watch;
use tokio::task::JoinHandle;

const LEASE_SECONDS: u64 = 12;
/// The lease is renewed this long before it ends.
const GRACE_SECONDS: u64 = 8;

pub struct Election {
    leading: watch::Receiver<bool>,
    renewal: JoinHandle<kube_lease_manager::Result<LeaseManager>>,
}

impl Election {
    pub async fn join(client: Client, namespace: &str, identity: &str) -> anyhow::Result<Self> {
        let manager = LeaseManagerBuilder::new(client, "stowage-hub")
            .with_namespace(namespace)
            .with_identity(identity)
            .with_duration(LEASE_SECONDS)
            .with_grace(GRACE_SECONDS);
        let (leading, renewal) =
            manager.build().await.context("cannot join the leader election")?.watch().await;
        Ok(Self { leading, renewal })
    }

    pub async fn until_leading(&mut self, wanted: bool) -> anyhow::Result<()> {
        self.leading
            .wait_for(|leading| *leading == wanted)
            .await
            .map(drop)
            .context("the leader election ended")
    }

    /// Gives the lease up, so that another replica need not wait for it to end.
    pub async fn leave(self) {
        drop(self.leading);
        let _ = tokio::time::timeout(std::time::Duration::from_secs(2), self.renewal).await;
    }
}
