//! `cancel`, `retry`, `suspend` and `resume`. Each is one patch, which kubectl could make as well.

use std::io::{self, Write};

use anyhow::{bail, ensure};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::connection::{Connection, Session, reference, workflow_name};
use super::status::Brief;
use crate::api::{Phase, labels};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Stop a run. Its status, cost and logs stay, and it can be retried.
    Cancel(Args),
    /// Carry on a failed or cancelled run from where it stopped.
    Retry(Args),
    /// Start no more tasks. Those that are running finish, and their work is kept.
    Suspend(Args),
    /// Carry on a suspended run.
    Resume(Args),
}

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "WORKFLOW", required = true, value_parser = workflow_name)]
    names: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Command {
    /// Like kubectl, it goes on after an error with one Workflow.
    pub fn run(&self) -> anyhow::Result<()> {
        let (Self::Cancel(args) | Self::Retry(args) | Self::Suspend(args) | Self::Resume(args)) = self;
        args.connection.run(None, async |hub| {
            let mut outcome = Ok(());
            for name in &args.names {
                if let Err(error) = self.apply(hub, name).await
                    && let Err(earlier) = std::mem::replace(&mut outcome, Err(error))
                {
                    eprintln!("error: {earlier:#}");
                }
            }
            outcome
        })
    }

    async fn apply(&self, hub: &Session, name: &str) -> anyhow::Result<()> {
        let workflow = hub.workflow(name).await?;
        let phase = Brief::of(&workflow).phase();
        let annotate = |annotations: Value| json!({"metadata": {"annotations": annotations}});
        let (patch, done) = match self {
            Self::Retry(_) => {
                let can = matches!(phase, Phase::Failed | Phase::Cancelled);
                ensure!(can, "Workflow {name} is {phase:?}: only a failed or cancelled run can be retried");
                (annotate(json!({labels::RETRY: jiff::Timestamp::now(), labels::CANCEL: null})), "retried")
            }
            Self::Cancel(_) if phase == Phase::Cancelled => (json!({}), "cancelled"),
            _ if phase.is_final() => bail!("Workflow {name} has already ended as {phase:?}"),
            Self::Cancel(_) => (annotate(json!({labels::CANCEL: "true"})), "cancelled"),
            Self::Suspend(_) => (json!({"spec": {"suspend": true}}), "suspended"),
            Self::Resume(_) if phase == Phase::Suspended && !workflow.spec.suspend => {
                let message = workflow.status.map(|status| status.message).unwrap_or_default();
                bail!("Workflow {name} is not held by spec.suspend: {message}")
            }
            Self::Resume(_) => (json!({"spec": {"suspend": null}}), "resumed"),
        };
        hub.call(hub.workflows().patch_metadata(name, &PatchParams::default(), &Patch::Merge(patch))).await?;
        Ok(writeln!(io::stdout(), "{} {done}", reference(&workflow))?)
    }
}
