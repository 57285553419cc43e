//! `stowage worker`: the processes in a task's pod. Only the agent's pod specs call it.

use anyhow::Context;

use crate::worker::layout::{self, SCRATCH, Scratch};
use crate::worker::{runner, stager};

/// Runs inside a task's pod.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    role: Role,
}

#[derive(clap::Subcommand)]
enum Role {
    /// Makes what the lanes need before they start.
    Prepare {
        #[arg(long)]
        lanes: u32,
    },
    /// Moves data for the lanes.
    Stager {
        #[arg(long)]
        lanes: u32,
        #[arg(long)]
        part: stager::Part,
    },
    /// Starts tasks in a lane.
    Runner,
    /// Takes a directory apart, as a task.
    Split { parts: Vec<String> },
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        match self.role {
            Role::Prepare { lanes } => (Scratch(SCRATCH.into()).lay_out(lanes))
                .and_then(|()| layout::install_runner())
                .context("cannot prepare the pod's volumes"),
            Role::Runner => runner::run(),
            Role::Split { parts } => runner::split(&parts),
            Role::Stager { lanes, part } => {
                crate::service::init_logging();
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                let result = runtime.block_on(stager::run(lanes, part));
                runtime.shutdown_background();
                result
            }
        }
    }
}
