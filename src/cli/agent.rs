use crate::agent::{self, Settings};
use crate::service;

/// Run a member cluster's agent, which carries out its TaskBindings and DatasetReplicas.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    settings: Settings,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        service::init_logging();
        service::trim_memory();
        tokio::runtime::Runtime::new()?.block_on(agent::run(self.settings))
    }
}
