use std::net::SocketAddr;

use crate::api::Duration;
use crate::hub::{Ending, Settings};
use crate::run::Policy;
use crate::service;

/// Run the hub, which plans Workflows and drives them across the DataCenters.
#[derive(clap::Args)]
pub struct Args {
    /// The namespace for the hub's lease, run records and member kubeconfigs.
    #[arg(long, env = "POD_NAMESPACE")]
    namespace: String,
    /// This replica's name in the leader election.
    #[arg(long, env = "POD_NAME")]
    identity: String,
    /// Where to serve /metrics, /healthz and /readyz.
    #[arg(long, default_value = service::ADDRESS)]
    address: SocketAddr,
    /// Plan around a DataCenter that has not been ready for this long.
    #[arg(long, env = "STOWAGE_OUTAGE_GRACE", default_value_t = Duration::rounded(Policy::default().grace))]
    outage_grace: Duration,
    /// Fail a run that no plan has been able to carry on for this long.
    #[arg(long, env = "STOWAGE_GIVE_UP_AFTER", default_value_t = Duration::rounded(Policy::default().give_up))]
    give_up_after: Duration,
    /// Keep the data that a retry of a failed run needs for this long.
    #[arg(long, env = "STOWAGE_KEEP_FAILED", default_value_t = Duration::rounded(Policy::default().keep_failed))]
    keep_failed: Duration,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        service::init_logging();
        let policy = Policy {
            grace: self.outage_grace.seconds(),
            give_up: self.give_up_after.seconds(),
            keep_failed: self.keep_failed.seconds(),
            ..Policy::default()
        };
        let settings =
            Settings { namespace: self.namespace, identity: self.identity, address: self.address, policy };
        // A deposed leader starts afresh here. Were it to exit, the kubelet would keep it down for longer each time.
        loop {
            let runtime = tokio::runtime::Runtime::new()?;
            let ended = runtime.block_on(crate::hub::run(&settings));
            // A plan in progress is not worth waiting for.
            runtime.shutdown_background();
            if ended? == Ending::Stopped {
                return Ok(());
            }
        }
    }
}
